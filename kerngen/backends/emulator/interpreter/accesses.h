// The launch's table of accesses, which cells refer to, and the flights of those that are asynchronous.
//
// An asynchronous copy or product has its effect at once. But it stays in flight until it is waited for,
// and is until then ordered before nothing, not even before its own thread's accesses.
#pragma once

#include "order.h"

constexpr size_t FEW_ACCESSES = 1 << 14, MAX_ACCESSES = 1 << 27;
constexpr u32 MAX_GROUPS = 64;  // in flight. An older one is taken to have ended

// Frees those that nothing refers to. The next time comes late enough to pay for the search.
__attribute__((noinline)) static void free_accesses(Launch& launch)
{
    std::vector<const Shadow*> shadows;
    for (const Shadow& shadow : launch.shadows) shadows.push_back(&shadow);
    for (const Cluster& cluster : launch.clusters)
        for (const Block& block : cluster.blocks) shadows.push_back(&block.shadow);
    size_t cells = 0;
    for (const Shadow* shadow : shadows) cells += shadow->cell_count + shadow->parts.size();
    const size_t count = launch.accesses.size();
    if (count >= MAX_ACCESSES) throw std::bad_alloc();
    launch.access_limit = least(most(FEW_ACCESSES, cells / 4), MAX_ACCESSES);
    if (count < launch.access_limit) return;

    std::vector<char> is_needed(count);
    const auto keep_cells = [&](const Cell* cells, size_t size) {
        for (const Cell* cell = cells; cell < cells + size; ++cell)
            for (u32 access : {cell->write, cell->others[0], cell->others[1]}) is_needed[access / LANES] = true;
    };
    const auto keep_flights = [&](const std::vector<Flight>& flights) {
        for (const Flight& flight : flights) is_needed[flight.access] = true;
    };
    for (const Shadow* shadow : shadows) keep_cells(shadow->cells.data(), shadow->cell_count), keep_cells(shadow->parts.data(), shadow->parts.size());
    for (const Cluster& cluster : launch.clusters) {
        for (const auto& [_, channel] : cluster.channels) keep_flights(channel.counted), keep_flights(channel.ended);
        for (const Block& block : cluster.blocks)
            for (const Warp& warp : block.warps) keep_flights(warp.flights);
    }
    for (const auto& latest : launch.latest_accesses) is_needed[latest.access] = true;
    for (u32 access = count; --access;)
        if (!is_needed[access]) launch.spare_accesses.push_back(access);
    launch.access_limit = least(most(launch.access_limit, 2 * (count - launch.spare_accesses.size())), MAX_ACCESSES);
}

__attribute__((noinline)) static u32 add_access(Launch& launch, const Access& access)
{
    if (launch.spare_accesses.empty() && launch.accesses.size() >= launch.access_limit) free_accesses(launch);
    if (launch.spare_accesses.empty()) return launch.accesses.push_back(access), launch.accesses.size() - 1;
    const u32 place = launch.spare_accesses.back();
    launch.spare_accesses.pop_back();
    launch.accesses[place] = access;
    return place;
}

static inline Access access_by(const Step& step, u32 manner)
{
    const Site site = step.site().lasting();
    const u32 in_flight = manner & COMPLETION ? step.mask : 0;
    return {step.launch.now, step.cluster.number, manner, in_flight, site.pc, u16(step.warp.first_thread), u16(site.frame)};
}

// Its place in the table.
static inline u32 present_access(Step& step, u32 manner)
{
    auto& latest = step.launch.latest_accesses[bool(manner & WRITES)];
    if (latest.step != step.launch.steps || latest.manner != manner) {
        latest = {step.launch.steps, manner, add_access(step.launch, access_by(step, manner))};
        if (manner & COMPLETION) step.warp.flights.push_back({latest.access, step.mask, 0});
    }
    return latest.access;
}

static inline Party party_of(const Launch& launch, u32 number, u64 address)
{
    const Access& access = launch.accesses[number / LANES];
    return {int(access.thread + number % LANES), access.cluster, {access.frame, access.pc}, access.manner, address};
}

// Calls `visit` with these lanes' share of each of the warp's flights of one kind. It returns whether to keep that.
template <class Visit>
static void each_flight(Step& step, u32 lanes, u32 completion, Visit visit)
{
    std::vector<Flight> kept;
    for (Flight flight : step.warp.flights) {
        const Access& access = step.launch.accesses[flight.access];
        flight.lanes &= access.in_flight;
        Flight share = {flight.access, (access.manner & COMPLETION) == completion ? flight.lanes & lanes : 0, flight.age};
        if (flight.lanes &= ~share.lanes) kept.push_back(flight);
        if (share.lanes && visit(share)) kept.push_back(share);
    }
    step.warp.flights.swap(kept);
}

// The mode is the completion.
OPERATION(commit_group)
{
    each_flight(step, step.mask, step.instruction->mode, [&](Flight& flight) {
        if (++flight.age > MAX_GROUPS) step.launch.accesses[flight.access].in_flight &= ~flight.lanes;
        return flight.age <= MAX_GROUPS;
    });
    step.warp.product_groups += step.instruction->mode == PRODUCT_GROUP;
}

// The offset is how many of the latest groups stay in flight. The mode also says whether writes end.
OPERATION(wait_group)
{
    const u32 mode = step.instruction->mode;
    each_flight(step, step.mask, mode & COMPLETION, [&](Flight& flight) {
        Access& access = step.launch.accesses[flight.access];
        if (flight.age <= u32(step.instruction->offset) || access.manner & ~mode & WRITES) return true;
        access.in_flight &= ~flight.lanes;
        if (!(access.manner & AWAITED)) access.time = step.launch.now;  // the first lanes to wait may have told others
        access.manner |= AWAITED;
        return false;
    });
}
