// The barriers of a block and of a cluster. A thread that has exited counts as arrived, as on a GPU.
#pragma once

#include "warps.h"

// lowering/barriers.py mirrors these. An aligned barrier is one instruction, which the whole block must reach.
enum BarrierMode : u32 { WAITS = 1, ALIGNED = 2 };

static void pass_barrier(Step& step, int number)
{
    Block& block = step.block;
    Barrier& barrier = block.barriers[number];
    const bool is_whole_block = !barrier.expected;
    if (is_checked(step) && is_whole_block) {
        if (block.past_end >= 0 && barrier.first.thread >= 0) throw Fault{SKIPPED_BARRIER, barrier.first, {block.past_end, step.cluster.number}};
        if (step.cluster.blocks.size() == 1) report_unset(step.cluster);
        order_block(step.launch, step.cluster, block);
    }
    EACH_LANE(index, barrier.warps) {
        Warp& warp = block.warps[index];
        const u32 lanes = warp.waiting[number];
        if (is_checked(step) && !is_whole_block) acquire(warp, lanes, barrier.clock);
        Plane votes, threads;
        EVERY_LANE(lane) votes[lane] = barrier.votes, threads[lane] = barrier.threads;
        blend(warp.results[0], votes, lanes), blend(warp.results[1], threads, lanes);
        warp.parked &= ~lanes;
        warp.waiting[number] = 0;
    }
    barrier = {};
    step.cluster.idle_rounds = 0;
}

// Barriers count whole warps. A warp has arrived once all of its live lanes have.
static void count_warp(Step& step, int number)
{
    Warp& warp = step.warp;
    Barrier& barrier = step.block.barriers[number];
    if (warp.at_barrier[number] && !(warp.live & ~warp.at_barrier[number])) {
        barrier.warps |= 1u << (&warp - step.block.warps.data());
        warp.at_barrier[number] = 0;
    }
    const bool has_enough = barrier.expected && u32(__builtin_popcount(barrier.warps)) * LANES >= barrier.expected;
    if (barrier.warps && (has_enough || !(step.block.live_warps & ~barrier.warps))) pass_barrier(step, number);
}

// The sources are the barrier's number, the threads that it expects or else 0, and a vote.
OPERATION(barrier, ACCESSES)
{
    Warp& warp = step.warp;
    const int first = first_lane(step.mask), number = step.source(0)[first] % BARRIERS;
    const u32 mode = step.instruction->mode;
    Barrier& barrier = step.block.barriers[number];
    barrier.expected = step.source(1)[first];
    barrier.threads += __builtin_popcount(step.mask);
    barrier.votes += __builtin_popcount(step.mask & lanes_where(step.source(2)));

    if (warp.marked_planes) use(step, step.source_place(2), step.mask, BRANCH);
    if (is_checked(step) && barrier.expected) release(step.launch, warp, step.mask, barrier.clock);
    if (is_checked(step) && !barrier.expected && !(mode & EXCUSED) && !step.launch.request.allows(TWO_BARRIERS)) {
        if (barrier.first.thread < 0) barrier.first = step.party(first);
        if (mode & ALIGNED && barrier.first.site != step.site()) throw Fault{TWO_BARRIERS, step.party(first), barrier.first};
    }
    warp.at_barrier[number] |= step.mask;
    if (mode & WAITS) warp.waiting[number] |= step.mask, warp.parked |= step.mask;
    count_warp(step, number);
    step.stop = 0;
}

static void count_cluster(Step& step)
{
    Cluster& cluster = step.cluster;
    for (const Block& block : cluster.blocks)
        for (const Warp& warp : block.warps)
            if (warp.live & ~warp.at_cluster_barrier) return;
    cluster.barrier.passed = cluster.barrier.arrived;
    for (Block& block : cluster.blocks)
        for (Warp& warp : block.warps) {
            if (is_checked(step)) acquire(warp, warp.waiting_for_cluster, cluster.barrier.passed);
            warp.parked &= ~warp.waiting_for_cluster;
            warp.at_cluster_barrier = warp.waiting_for_cluster = 0;
        }
    step.stop = 0;
}

OPERATION(cluster_arrive)
{
    if (is_checked(step)) release(step.launch, step.warp, step.mask, step.cluster.barrier.arrived);
    step.warp.at_cluster_barrier |= step.mask;
    count_cluster(step);
}

OPERATION(cluster_wait)
{
    Warp& warp = step.warp;
    const u32 early = step.mask & warp.at_cluster_barrier;
    if (is_checked(step)) acquire(warp, step.mask & ~early, step.cluster.barrier.passed);
    warp.waiting_for_cluster |= early;
    warp.parked |= early;
    step.stop = 0;
}

// Lanes have exited, and others may have been waiting for only them.
static void leave(Step& step)
{
    if (!step.warp.live) step.block.live_warps &= ~(1u << (&step.warp - step.block.warps.data()));
    hold_meetings(step);
    for (int number = 0; number < BARRIERS; ++number)
        if (step.block.barriers[number].threads) count_warp(step, number);
    count_cluster(step);
}
