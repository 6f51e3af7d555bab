// Stops a grid at its first bad access, race or barrier. checker.py mirrors the structs and words the faults.
// The state is the library's, so only one host thread may use it.
#pragma once

#include <string.h>

#include "order.h"

// The library's image, with its constants and __device__ variables. Unless hidden, they could be another's.
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];

namespace emulator::checker {

enum Action { READ, WRITE, VOLATILE_READ, VOLATILE_WRITE };
enum Kind { NONE, OUTSIDE, READ_ONLY, BAD_INDEX, MISALIGNED, RACE, UNWRITTEN, TWO_BARRIERS, SKIPPED_BARRIER, STUCK, NOT_IN_MASK };

struct Party {
    int thread, writes;
    unsigned site;  // an offset in the library, or 0
};

struct Fault {
    Kind kind;
    uint3 block;
    Party first, second;
    unsigned long address, size;
    long long value;  // the index, or the alignment
};

struct Access {
    unsigned time, site;
    unsigned short thread;
    bool atomic;
};

// One byte of shared memory. Two readers are enough for any writer to differ from one.
struct Cell {
    Access write, reads[2];
};

struct Region {
    char* begin;
    unsigned long size;
    const bool* inside;  // for each byte, if not all of them belong to the array
    Cell* cells;         // of shared memory
    bool writable;
};

constexpr unsigned char POISON = 0xff;  // NaN, or -1

static struct {
    const char* stack;
    unsigned long stack_size;
    Region *regions, *end, *latest;
    Fault* fault;
    bool atomic;
    Party at_barrier;
    int past_end;  // a thread that has run off the kernel's end, or -1

    // Two findings that must wait. An unwritten byte may turn out to be a race with its writer,
    // and two writes do not race if they store the same value.
    Fault unwritten, overwritten;
    char before[16];
} state;

static inline unsigned offset_of(const void* site) { return static_cast<const char*>(site) - __ehdr_start; }

static Fault finding(Kind kind, const void* site, const void* address = nullptr, unsigned long size = 0, bool writes = false)
{
    return {kind, blockIdx, {block->current, writes, offset_of(site)}, {-1}, reinterpret_cast<unsigned long>(address), size};
}

// What follows from reading garbage is not the cause, so an unwritten read comes before all but a race.
static void record(const Fault& fault)
{
    if (!block->stopped) *state.fault = state.unwritten.kind && fault.kind != RACE ? state.unwritten : fault;
    block->stopped = true;
}

// For a fiber, which never resumes.
static void stop(const Fault& fault)
{
    record(fault);
    yield();
}

static void settle_overwrite()
{
    Fault& fault = state.overwritten;
    if (fault.kind && memcmp(state.before, reinterpret_cast<void*>(fault.address), fault.size)) record(fault);
    fault.kind = NONE;
}

static inline bool conflicts(const Access& earlier, const Access& now)
{
    return !(earlier.atomic && now.atomic) && !is_ordered(earlier.thread, earlier.time);
}

static void access_shared(Cell* cells, const char* address, unsigned long size, Action action, const void* site)
{
    const bool writes = action & WRITE;
    const bool atomic = state.atomic || action == VOLATILE_READ || (action == VOLATILE_WRITE && has_fenced());
    if (atomic) writes ? set_flag() : see_flag();
    if (writes) settle_overwrite();

    const Access now = {order.now, offset_of(site), (unsigned short)block->current, atomic};
    const auto race = [&](const Access& earlier, bool wrote) {
        Fault fault = finding(RACE, site, address, size, writes);
        fault.second = {earlier.thread, wrote, earlier.site};
        return fault;
    };
    bool written = writes;
    for (unsigned long i = 0; i < size; ++i) {
        Cell& cell = cells[i];
        if (conflicts(cell.write, now)) {
            if (!writes || size > sizeof state.before) stop(race(cell.write, true));
            state.overwritten = race(cell.write, true);
            memcpy(state.before, address, size);
        }
        if (writes) {
            for (const Access& read : cell.reads)
                if (conflicts(read, now)) stop(race(read, false));
            cell.write = now;
        } else {
            // The compiler does not report every write, and a struct's padding is never written.
            written |= cell.write.time > order.block_start || (unsigned char)address[i] != POISON;

            // Keeps a reader from another warp if there is one, since a __syncwarp cannot order that.
            Access &latest = cell.reads[0], &other = cell.reads[1];
            if (latest.thread != now.thread && (latest.thread / 32 != now.thread / 32 || other.thread == now.thread || other.time <= order.settled))
                other = latest;
            latest = now;
        }
    }
    if (!written && !state.unwritten.kind) state.unwritten = finding(UNWRITTEN, site, address, size);
}

static inline bool holds(const char* begin, unsigned long size, const void* address)
{
    return (unsigned long)(static_cast<const char*>(address) - begin) < size;
}

__attribute__((noinline)) static void access_memory(const char* address, unsigned long size, Action action, const void* site)
{
    if (action == VOLATILE_READ) pause();  // it may be a spin

    Region* region = state.latest;
    if (!holds(region->begin, region->size, address)) {
        for (region = state.regions; region < state.end && !holds(region->begin, region->size, address);) ++region;
        if (region == state.end) {
            if (size == 0 || holds(__ehdr_start, _end - __ehdr_start, address)) return;
            stop(finding(OUTSIDE, site, address, size, action & WRITE));
        }
        state.latest = region;
    }

    const unsigned long offset = address - region->begin;
    if (size > region->size - offset || (region->inside && memchr(region->inside + offset, false, size)))
        stop(finding(OUTSIDE, site, address, size, action & WRITE));
    if ((action & WRITE) && !region->writable) stop(finding(READ_ONLY, site, address, size, true));
    if (region->cells && size) access_shared(region->cells + offset, address, size, action, site);
}

// Nearly all accesses of an unoptimised kernel are to its own stack.
static inline void access(const void* address, unsigned long size, Action action, const void* site)
{
    if (!holds(state.stack, state.stack_size, address)) access_memory(static_cast<const char*>(address), size, action, site);
}

static void arrive_at_barrier(const void* site)
{
    Fault fault = finding(TWO_BARRIERS, site);
    if (block->arrived == 0) state.at_barrier = fault.first;
    fault.second = state.at_barrier;
    if (fault.first.site != fault.second.site) stop(fault);
}

// A thread that has returned counts as arrived, as on a GPU. One that went round the barrier does not.
static void pass_barrier()
{
    if (state.past_end >= 0) stop({SKIPPED_BARRIER, blockIdx, state.at_barrier, {state.past_end}});
    if (state.unwritten.kind) stop(state.unwritten);
    order.settled = order.now++;
}

static void meet_lanes(const void* site, bool is_in_mask)
{
    if (!is_in_mask) stop(finding(NOT_IN_MASK, site));
}

static void start_block()
{
    order.block_start = order.settled = order.now++;
    state.past_end = -1;
    for (Region* region = state.regions; region < state.end; ++region)
        if (region->cells) memset(region->begin, POISON, region->size);
}

static void start_turn(const char* stack, unsigned long size)
{
    state.stack = stack;
    state.stack_size = size;
}

static void end_turn() { settle_overwrite(); }

static void end_block()
{
    if (state.unwritten.kind) record(state.unwritten);
    Fault fault = {NONE, blockIdx, {-1}, {-1}};
    for (int t = 0; t < block->threads && !block->stopped; ++t) {
        if (block->fibers[t].done) continue;
        const Party party = {t, false, offset_of(block->fibers[t].site)};
        if (!fault.kind) fault = {STUCK, blockIdx, party, {-1}};
        if (party.site != fault.first.site && fault.second.thread < 0) fault.second = party;
    }
    if (fault.kind) record(fault);
}

}  // namespace emulator::checker

// Must come before each launch. Cells start as zeros.
KERNGEN_EXPORT void kerngen_watch(emulator::checker::Region* regions, int count, emulator::checker::Fault* fault)
{
    using namespace emulator::checker;
    state = {nullptr, 0, regions, regions + count, regions, fault};
}

// Shared arrays are thread-local, at known distances from this. Its alignment keeps threadIdx clear of their ends.
__thread char kerngen_anchor __attribute__((aligned(65536)));
KERNGEN_EXPORT void* kerngen_anchor_address() { return &kerngen_anchor; }

#include "hooks.h"
