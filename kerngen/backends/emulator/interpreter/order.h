// Which accesses of a cluster's threads are ordered before a lane's: vector clocks on one time line.
#pragma once

#include "state.h"

static inline bool is_checked(const Step& step) { return step.launch.request.is_checked; }

static inline bool is_ordered(const Step& step, int lane, const Access& earlier)
{
    if (earlier.time <= step.cluster.settled || earlier.thread == step.warp.first_thread + lane) return true;
    for (const Knowledge& group : step.warp.knowledge)
        if (group.lanes >> lane & 1) return !group.clock.empty() && earlier.time <= group.clock[earlier.thread];
    return false;
}

static void join(Clock& to, const Clock& from)
{
    if (to.empty()) to = from;
    else for (size_t t = 0, count = from.size(); t < count; ++t) to[t] = most(to[t], from[t]);
}

// Adds all that these lanes have done up to now, and all that they know.
static void release(Cluster& cluster, const Warp& warp, u32 lanes, Clock& clock, const u32* times = nullptr)
{
    clock.resize(cluster.threads);
    for (const Knowledge& group : warp.knowledge)
        if (group.lanes & lanes) join(clock, group.clock);
    EACH_LANE(lane, lanes) {
        u32& known = clock[warp.first_thread + lane];
        known = most(known, times ? times[lane] : cluster.now);
    }
    cluster.now += 1;
}

static void acquire(Warp& warp, u32 lanes, const Clock& clock)
{
    auto& groups = warp.knowledge;
    for (size_t i = 0, count = groups.size(); i < count; ++i) {
        if (!(groups[i].lanes & lanes)) continue;
        if (groups[i].lanes & ~lanes) groups.push_back({groups[i].lanes & ~lanes, groups[i].clock});
        groups[i].lanes &= lanes;
        join(groups[i].clock, clock);
    }
}

// Afterwards these lanes know the same, so they are one group. Only a __syncwarp orders their own accesses,
// but any operation passes on what they know, as when one lane waits for a flag and tells the others.
static void join_lanes(Cluster& cluster, Warp& warp, u32 lanes, bool orders_them)
{
    auto& groups = warp.knowledge;
    if (!orders_them && groups.size() == 1) return;
    Clock clock;
    if (orders_them) release(cluster, warp, lanes, clock);
    else for (const Knowledge& group : groups)
        if (group.lanes & lanes) join(clock, group.clock);
    for (size_t i = groups.size(); i-- > 0;)
        if (!(groups[i].lanes &= ~lanes)) groups.erase(groups.begin() + i);
    groups.push_back({lanes, std::move(clock)});
}

// Everything so far is ordered before everything to come.
static void settle(Cluster& cluster)
{
    cluster.settled = cluster.now++;
    for (Block& block : cluster.blocks) {
        block.log.clear();
        for (Warp& warp : block.warps) warp.knowledge.assign(1, {ALL_LANES, {}});
    }
}

static void order_block(Cluster& cluster, Block& block)
{
    if (cluster.blocks.size() == 1) return settle(cluster);
    Clock clock;
    for (Warp& warp : block.warps) release(cluster, warp, warp.present, clock);
    for (Warp& warp : block.warps) warp.knowledge.assign(1, {ALL_LANES, clock});
}

// A fence orders nothing by itself. It takes an atomic or volatile flag that is set after it, and then seen.

OPERATION(fence)
{
    step.cluster.is_social = true;
    if (!is_checked(step)) return;
    EACH_LANE(lane, step.mask) step.warp.fenced[lane] = step.cluster.now;
    step.cluster.now += 1;
}

static inline bool has_fenced(const Step& step, int lane) { return step.warp.fenced[lane] > step.cluster.settled; }

static void set_flag(Step& step)
{
    u32 lanes = 0;
    EACH_LANE(lane, step.mask) lanes |= u32(has_fenced(step, lane)) << lane;
    if (!lanes) return;
    release(step.cluster, step.warp, lanes, step.cluster.flags, step.warp.fenced);
    step.cluster.flagged = step.cluster.now;
}

static void see_flag(Step& step)
{
    if (step.cluster.flagged > step.cluster.settled) acquire(step.warp, step.mask, step.cluster.flags);
}
