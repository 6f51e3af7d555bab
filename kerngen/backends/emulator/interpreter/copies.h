// Asynchronous copies, which happen at once, and the barriers in shared memory that count them.
#pragma once

#include "addresses.h"

struct MemoryBarrier {
    u64 count : 20, pending : 21, parity : 1;
    s64 bytes : 22;
};

// It must have been set up, which counts as a write. Its other uses count as reads.
static inline MemoryBarrier& barrier_at(Step& step, int lane, u32 address, u32 manner = 0)
{
    return *reinterpret_cast<MemoryBarrier*>(locate(step, lane, shared_address(address), 8, manner | (step.instruction->mode & EXCUSED)).at);
}

static inline Channel& channel_of(Step& step, const MemoryBarrier& barrier)
{
    return step.cluster.channels[reinterpret_cast<const char*>(&barrier)];
}

static void advance(Step& step, int lane, MemoryBarrier& barrier, u32 arrivals, s32 bytes)
{
    if (is_checked(step)) release(step.cluster, step.warp, 1u << lane, channel_of(step, barrier).arrived);
    step.cluster.idle_rounds = 0;
    barrier.pending -= arrivals;
    barrier.bytes += bytes;
    if (barrier.pending || barrier.bytes) return;
    barrier.pending = barrier.count;
    barrier.parity ^= 1;
    if (is_checked(step)) channel_of(step, barrier).passed = channel_of(step, barrier).arrived;
}

OPERATION(mbarrier_init)
{
    EACH_LANE(lane, step.mask) barrier_at(step, lane, step.source(0)[lane], WRITES) = {step.source(1)[lane], step.source(1)[lane], 0, 0};
}

// The sources are the address, the arrivals and the bytes to expect. With the mode set, the arrivals drop out.
// The results are the state before: its parity, and its pending count.
OPERATION(mbarrier_arrive)
{
    Plane parity, pending;
    EACH_LANE(lane, step.mask) {
        MemoryBarrier& barrier = barrier_at(step, lane, step.source(0)[lane]);
        parity[lane] = barrier.parity, pending[lane] = barrier.pending;
        if (step.instruction->mode & 1) barrier.count -= step.source(1)[lane];
        advance(step, lane, barrier, step.source(1)[lane], step.source(2)[lane]);
    }
    step.put(0, parity), step.put(1, pending);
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
        else if (is_checked(step)) acquire(step.warp, lanes, channel_of(step, barrier).passed);
    }
    step.put(0, ended);
}

// The sources are two addresses, to and from, the bytes to write, and how many of them to read. The rest are zeros.
// The mode is the alignment of both.
OPERATION(copy)
{
    const u32 alignment = step.instruction->mode & 0xff, excused = step.instruction->mode & EXCUSED;
    EACH_LANE(lane, step.mask) {
        const u32 size = step.source(4)[lane], read = least(step.source(5)[lane], size);
        if (size % alignment) refuse(MISALIGNED, step, lane, step.wide_source(0, lane) + size, size, WRITES, alignment);
        const Place from = read ? locate(step, lane, step.wide_source(2, lane), read, MAY_BE_UNSET | excused, nullptr, alignment) : Place{};
        if (!size) continue;
        char padded[16] = {};
        if (read && read < size) memcpy(padded, from.at, least(read, 16u));
        const char* const data = read == size ? from.at : padded;
        const Place to = locate(step, lane, step.wide_source(0, lane), size, WRITES, data, alignment);
        if (to.stride != 4 || (read && from.stride != 4)) refuse(OUTSIDE, step, lane, step.wide_source(2, lane), size, 0);
        memmove(to.at, data, size);
    }
}
