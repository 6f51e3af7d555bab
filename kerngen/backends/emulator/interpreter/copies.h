// Asynchronous copies, and the barriers in shared memory that count them.
#pragma once

#include "addresses.h"

struct MemoryBarrier {
    u64 count : 20, pending : 21, parity : 1;
    s64 bytes : 22;
};

// Setting it up counts as a write, and its other uses count as reads.
static inline MemoryBarrier& barrier_at(Step& step, int lane, u32 address)
{
    const Place place = locate(step, lane, shared_address(address), 8, step.instruction->mode & EXCUSED);
    if (const Unset state = load_unset(step, lane, place, 0, 4); state.bits) reach(step, lane, state, BRANCH);
    return *reinterpret_cast<MemoryBarrier*>(place.at);
}

static inline Channel& channel_of(Step& step, const MemoryBarrier& barrier)
{
    return step.cluster.channels[reinterpret_cast<const char*>(&barrier)];
}

// The lanes that arrive at one barrier release together.
static void advance(Step& step, int lane, MemoryBarrier& barrier, u32 arrivals, s32 bytes, u32& released)
{
    Channel* const channel = is_checked(step) ? &channel_of(step, barrier) : nullptr;
    if (channel && !(released >> lane & 1)) {
        u32 alike = 0;
        EVERY_LANE(other) alike |= u32(step.source(0)[other] == step.source(0)[lane]) << other;
        release(step.launch, step.warp, alike & step.mask, channel->arrived);
        released |= alike;
    }
    if (const u32 completion = step.instruction->mode & COMPLETION; completion && channel)
        each_flight(step, 1u << lane, completion, [&](Flight& flight) { return channel->counted.push_back(flight), completion != SIGNAL; });
    step.launch.may_depend_on_order = true;
    step.cluster.idle_rounds = 0;
    barrier.pending -= arrivals;
    barrier.bytes += bytes;
    if (barrier.pending || barrier.bytes) return;
    barrier.pending = barrier.count;
    barrier.parity ^= 1;
    if (!channel) return;
    channel->passed = channel->arrived;
    channel->ended.insert(channel->ended.end(), channel->counted.begin(), channel->counted.end());
    channel->counted.clear();
}

OPERATION(mbarrier_init)
{
    EACH_LANE(lane, step.mask) {
        const MemoryBarrier barrier = {step.source(1)[lane], step.source(1)[lane], 0, 0};
        const Place place = find(step, lane, shared_address(step.source(0)[lane]), 8, WRITES);
        check_races(step, lane, place, 8, WRITES, &barrier);
        place.write(&barrier, 8);
        for (u32 at : {0, 4}) store_unset(step, lane, place, at, 4, {});
    }
}

// The sources are the address, the arrivals and the bytes to expect. With the mode's lowest bit set, the arrivals drop out.
// If the mode has a completion, the phase counts the lane's copies of that kind.
// The results are the state before: its parity, and its pending count.
OPERATION(mbarrier_arrive)
{
    Plane parity, pending;
    u32 released = 0;
    EACH_LANE(lane, step.mask) {
        MemoryBarrier& barrier = barrier_at(step, lane, step.source(0)[lane]);
        parity[lane] = barrier.parity, pending[lane] = barrier.pending;
        if (step.instruction->mode & 1) barrier.count -= step.source(1)[lane];
        advance(step, lane, barrier, step.source(1)[lane], step.source(2)[lane], released);
    }
    step.put(0, parity), step.put(1, pending);
}

static void pass_phase(Step& step, u32 lanes, Channel& channel)
{
    acquire(step.warp, lanes, channel.passed);
    for (const Flight& flight : channel.ended) step.launch.accesses[flight.access].in_flight &= ~flight.lanes;
    channel.ended.clear();
}

// Whether the latest phase of this parity has ended.
OPERATION(mbarrier_test)
{
    Plane ended;
    for (u32 rest = step.mask; rest;) {
        const int first = first_lane(rest);
        const u32 address = step.source(0)[first], parity = step.source(1)[first];
        const MemoryBarrier& barrier = barrier_at(step, first, address);
        const bool has_ended = barrier.parity != (parity & 1);
        u32 lanes = 0;
        EACH_LANE(lane, rest)
            if (step.source(0)[lane] == address && step.source(1)[lane] == parity) lanes |= 1u << lane, ended[lane] = -u32(has_ended);
        rest &= ~lanes;
        if (!has_ended) step.warp.polled |= POLLED_BARRIER, step.warp.poller = step.party(first);
        else if (is_checked(step)) pass_phase(step, lanes, channel_of(step, barrier));
    }
    step.put(0, ended);
}

// The sources are two addresses, to and from, the bytes to write, and how many of them to read. The rest are zeros.
// The mode is the alignment of both, and the completion.
OPERATION(copy, OWN)
{
    const u32 alignment = step.instruction->mode & 0xff, manner = step.instruction->mode & (EXCUSED | COMPLETION);
    EACH_LANE(lane, step.mask) {
        const u32 size = step.source(4)[lane], read = least(step.source(5)[lane], size);
        for (int number = 0; step.warp.marked_planes && number < 6; ++number)
            if (read || number / 2 != 1) use(step, step.source_place(number), 1u << lane, ADDRESS);
        if (size % alignment) refuse(MISALIGNED, step, lane, step.wide_source(0, lane) + size, size, WRITES, alignment);
        const Place from = read ? locate(step, lane, step.wide_source(2, lane), read, manner, alignment) : Place{};
        if (!size) continue;
        char padded[16] = {};
        if (read && read < size) memcpy(padded, from.at, least(read, 16u));
        const char* const data = read == size ? from.at : padded;
        const Place to = find(step, lane, step.wide_source(0, lane), size, WRITES, alignment);
        if (to.is_local() || from.is_local()) refuse(OUTSIDE, step, lane, step.wide_source(2, lane), size, 0);
        check_races(step, lane, to, size, WRITES | (manner & COMPLETION), data);
        memmove(to.at, data, size);
        const bool is_set = read % 4 == 0 && !has_unset(from, read);
        if (to.shadow && is_set) store_set(to, size);
        for (u32 at = 0; to.shadow && !is_set && at < size; at += 4) {
            const Unset value = at < read ? load_unset(step, lane, from, at, 4) : Unset{};
            store_unset(step, lane, to, at, 4, {at < read ? value.bits & low_bytes(read - at) : 0, value.origin});
        }
    }
}
