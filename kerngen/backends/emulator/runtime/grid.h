// Runs a grid: blocks one after another, with their barriers and warp operations.
#pragma once

#include <stdio.h>

#include "fibers.h"

#ifdef KERNGEN_CHECKED
#include "checker.h"
#define KERNGEN_CHECK(event) checker::event
#else
#define KERNGEN_CHECK(event)
#endif

namespace emulator {

int lane() { return block->current % 32; }

void pause()
{
    block->progressed = true;
    yield();
}

// Only one thread runs at a time, so a fence need only let the others run.
void fence()
{
    KERNGEN_CHECK(fence());
    pause();
}

int barrier(bool vote)
{
    Block& b = *block;
    const unsigned long long generation = b.generation;
    KERNGEN_CHECK(arrive_at_barrier(KERNGEN_CALLER));
    b.arrived += 1;
    b.votes += vote;
    wait_until(KERNGEN_CALLER, [&] {
        if (b.generation == generation && b.arrived == b.live) {
            KERNGEN_CHECK(pass_barrier());
            b.tally = b.votes;
            b.arrived = b.votes = 0;
            b.generation += 1;
        }
        return b.generation != generation;
    });
    return b.tally;
}

// Waits until all lanes of the mask that have not exited wait with the same mask.
static inline void meet(const void* site, unsigned mask, bool orders_memory = false)
{
    Warp& w = warp();
    const unsigned self = 1u << lane();
    KERNGEN_CHECK(meet_lanes(site, mask & self));
    w.masks[lane()] = mask;
    w.waiting |= self;
    wait_until(site, [&] {
        const unsigned needed = mask & w.live;
        if (!(w.waiting & self)) return true;
        if ((w.waiting & needed) != needed || !(needed & self)) return false;
        for (int other = 0; other < 32; ++other)
            if ((needed >> other & 1) && w.masks[other] != mask) return false;
        if (orders_memory) KERNGEN_CHECK(join_lanes(mask));
        w.waiting &= ~needed;
        return true;
    });
}

void sync_warp(unsigned mask) { meet(KERNGEN_CALLER, mask, true); }

unsigned long long shuffle(unsigned mask, unsigned long long bits, int source)
{
    warp().values[lane()] = bits;
    meet(KERNGEN_CALLER, mask);
    bits = (mask & warp().live) >> source & 1 ? warp().values[source] : ~0ull;  // undefined, so NaN or -1
    meet(KERNGEN_CALLER, mask);
    return bits;
}

unsigned ballot(unsigned mask, bool vote)
{
    warp().values[lane()] = vote;
    meet(KERNGEN_CALLER, mask);
    unsigned votes = 0;
    for (int other = 0; other < 32; ++other) votes |= unsigned(warp().values[other] & 1) << other;
    votes &= mask & warp().live;
    meet(KERNGEN_CALLER, mask);
    return votes;
}

// A texture object is the address of one of these, or 0 for an empty array.
struct Texture {
    const char* base;
    long long elements;
};

const void* texel(unsigned long long object, int index, int size)
{
    const Texture texture = object ? *reinterpret_cast<const Texture*>(object) : Texture{};
    const char* const address = texture.base + (long long)index * size;
    KERNGEN_CHECK(access(address, size, checker::READ, KERNGEN_CALLER));
    return index >= 0 && index < texture.elements ? address : nullptr;
}

static void run_thread()
{
    Block& b = *block;
    b.kernel(b.arguments);
    fiber().done = true;
    b.live -= 1;
    warp().live &= ~(1u << lane());
    pause();
}

static bool run_block(Block& b, char* stacks, unsigned long stack_size)
{
    b.live = b.threads;
    for (int t = 0; t < b.threads; ++t) {
        b.fibers[t].done = false;
        b.warps[t / 32].live |= 1u << t % 32;
        // Staggered tops keep the stacks from fighting over the same cache sets.
        prepare(b.fibers[t].context, stacks + t * stack_size, stack_size - t % 16 * 192, run_thread);
    }
    KERNGEN_CHECK(start_block());
    do {
        b.progressed = false;
        for (b.current = 0; b.current < b.threads && !b.stopped; ++b.current) {
            if (b.fibers[b.current].done) continue;
            threadIdx = b.fibers[b.current].index;
            KERNGEN_CHECK(start_turn(stacks + b.current * stack_size, stack_size));
            swap(&b.scheduler, &b.fibers[b.current].context);
            KERNGEN_CHECK(end_turn());
        }
    } while (b.live > 0 && b.progressed && !b.stopped);
    KERNGEN_CHECK(end_block());
    return b.live == 0 && !b.stopped;
}

bool run_grid(void (*kernel)(const char*), const unsigned* extents, const char* arguments,
              char* stacks, unsigned long stack_size)
{
    gridDim = {extents[0], extents[1], extents[2]};
    blockDim = {extents[3], extents[4], extents[5]};
    Block b = {};
    b.threads = blockDim.x * blockDim.y * blockDim.z;
    Fiber fibers[b.threads];
    for (unsigned t = 0; t < b.threads; ++t)
        fibers[t].index = {t % blockDim.x, t / blockDim.x % blockDim.y, t / blockDim.x / blockDim.y};
    b.fibers = fibers;
    b.kernel = kernel;
    b.arguments = arguments;
    block = &b;

    bool going = true;
    for (blockIdx.z = 0; going && blockIdx.z < gridDim.z; ++blockIdx.z)
        for (blockIdx.y = 0; going && blockIdx.y < gridDim.y; ++blockIdx.y)
            for (blockIdx.x = 0; going && blockIdx.x < gridDim.x; ++blockIdx.x) going = run_block(b, stacks, stack_size);
    fflush(stdout);
    return going;
}

}  // namespace emulator
