// What a warp's lanes know of other threads' accesses, and how barriers pass that on.
#pragma once

#include "state.h"

static inline const Clock& clock_of(const Warp& warp, int lane)
{
    const Knowledge* group = warp.knowledge.data();
    while (!(group->lanes >> lane & 1)) ++group;
    return group->clock;
}

// Adds all that these lanes have done up to now, and all that they know.
static void release(Launch& launch, const Warp& warp, u32 lanes, Clock& clock)
{
    for (const Knowledge& group : warp.knowledge)
        if (group.lanes & lanes) join(clock, group.clock);
    clock.times.resize(most<size_t>(clock.times.size(), warp.first_thread + LANES - __builtin_clz(lanes)));
    EACH_LANE(lane, lanes) clock.times[warp.first_thread + lane] = launch.now;
    launch.now += 1;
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
static void join_lanes(Launch& launch, Warp& warp, u32 lanes, bool orders_them)
{
    auto& groups = warp.knowledge;
    if (!orders_them && groups.size() == 1) return;
    if (groups[0].lanes == lanes) return orders_them ? release(launch, warp, lanes, groups[0].clock) : void();
    Clock clock;
    if (orders_them) release(launch, warp, lanes, clock);
    else for (const Knowledge& group : groups)
        if (group.lanes & lanes) join(clock, group.clock);
    for (size_t i = groups.size(); i-- > 0;)
        if (!(groups[i].lanes &= ~lanes)) groups.erase(groups.begin() + i);
    groups.push_back({lanes, std::move(clock)});
}

static void share(Block& block, const Clock& clock)
{
    for (Warp& warp : block.warps) warp.knowledge.resize(1), warp.knowledge[0].lanes = ALL_LANES, warp.knowledge[0].clock = clock;
}

// All that the cluster has done is ordered before all that it will do.
static void settle(Launch& launch, Cluster& cluster, const Clock& clock)
{
    cluster.settled = launch.now++;
    for (Block& block : cluster.blocks) block.log.clear(), share(block, clock);
}

static void order_block(Launch& launch, Cluster& cluster, Block& block)
{
    Clock clock;
    if (cluster.blocks.size() > 1) {
        for (Warp& warp : block.warps) release(launch, warp, warp.present, clock);
        return share(block, clock);
    }
    for (size_t index = 0; launch.has_fenced && index < block.warps.size(); ++index)
        for (const Knowledge& group : block.warps[index].knowledge) join_horizons(clock, group.clock);
    settle(launch, cluster, clock);
}
