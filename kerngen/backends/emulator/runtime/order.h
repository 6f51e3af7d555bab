// Which accesses of a block's threads are ordered before the running thread's: vector clocks on one time line.
#pragma once

#include <stdlib.h>

#include "fibers.h"

namespace emulator::checker {

constexpr int MAX_THREADS = 1024, CHANNELS = 64;

// For each thread, the time up to which its accesses are known to be over.
using Clock = unsigned[MAX_THREADS];

static struct {
    unsigned now;
    unsigned block_start, settled;  // all threads know everything up to the latest block-wide barrier
    unsigned fenced[MAX_THREADS];
    unsigned flagged;               // when a thread last set a flag after a fence
    Clock known[MAX_THREADS];
    Clock flags;
    Clock channels[CHANNELS];       // Hopper's barriers. Two that share one can only hide a race
} order;

static inline bool is_ordered(int thread, unsigned time)
{
    const int self = block->current;
    return time <= order.settled || thread == self || time <= order.known[self][thread];
}

static inline void join(Clock& to, const Clock& from)
{
    for (int t = 0, threads = block->threads; t < threads; ++t) to[t] = to[t] > from[t] ? to[t] : from[t];
}

static void release(Clock& clock, unsigned time)
{
    join(clock, order.known[block->current]);
    if (clock[block->current] < time) clock[block->current] = time;
}

static Clock& channel(const void* barrier)
{
    return order.channels[reinterpret_cast<unsigned long>(barrier) / 8 % CHANNELS];
}

static void signal(const void* barrier) { release(channel(barrier), order.now++); }
static void receive(const void* barrier) { join(order.known[block->current], channel(barrier)); }

static void join_lanes(unsigned mask)
{
    const int first = block->current / 32 * 32;
    Clock& own = order.known[block->current];
    for (int t = first; t < first + 32 && t < block->threads; ++t)
        if (mask >> t % 32 & 1) {
            join(own, order.known[t]);
            own[t] = order.now;
        }
    for (int t = first; t < first + 32 && t < block->threads; ++t)
        if (mask >> t % 32 & 1) join(order.known[t], own);
    order.now += 1;
}

// A fence orders nothing by itself. It takes an atomic or volatile flag that is set after it, and then seen.

static void fence() { order.fenced[block->current] = order.now++; }
static inline bool has_fenced() { return order.fenced[block->current] > order.settled; }

static void set_flag()
{
    if (!has_fenced()) return;
    release(order.flags, order.fenced[block->current]);
    order.flagged = order.now;
}

static void see_flag()
{
    if (order.flagged > order.settled) join(order.known[block->current], order.flags);
}

}  // namespace emulator::checker
