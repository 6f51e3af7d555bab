// Sets up a cluster's blocks, which serve for one cluster of the grid after another.
#pragma once

#include "order.h"

static inline u64 volume(const u32 (&extents)[3]) { return u64(extents[0]) * extents[1] * extents[2]; }

__attribute__((cold)) static void build_cluster(const Launch& launch, Cluster& cluster)
{
    const Request& request = launch.request;
    const u32 threads = volume(request.block), warps = launch.block_threads / LANES;
    const size_t planes = launch.kernel.stack_planes;
    for (u32 rank = 0; rank < volume(request.cluster); ++rank) {
        Block& block = cluster.blocks.emplace_back();
        block.stacks.allocate(warps * planes);
        block.shared.allocate(request.shared_bytes);
        if (request.is_checked) {
            block.shadow.allocate(request.shared_bytes, 16, nullptr, true), block.summaries.allocate(request.shared_bytes / 16 + 1);
            block.marks.allocate(warps * (planes + 1)), block.details.allocate(warps * planes, WRITTEN_FIRST);
        }
        memcpy(block.values, request.values, sizeof block.values);
        block.warps.resize(warps);
        for (u32 index = 0; index < warps; ++index) {
            Warp& warp = block.warps[index];
            warp.stack = block.stacks.data() + index * planes;
            if (request.is_checked) warp.marks = block.marks.data() + index * (planes + 1) + 1, warp.details = block.details.data() + index * planes;
            warp.first_thread = rank * launch.block_threads + index * LANES;
            EVERY_LANE(lane) {
                const u32 thread = index * LANES + lane, row = thread / request.block[0];
                warp.index[0][lane] = thread % request.block[0], warp.index[1][lane] = row % request.block[1];
                warp.index[2][lane] = row / request.block[1], warp.index[3][lane] = thread;
                warp.present |= u32(thread < threads) << lane;
            }
        }
    }
}

static void find_block(const Request& request, u64 cluster, u32 rank, u32* index)
{
    for (int axis = 0; axis < 3; ++axis) {
        const u32 size = request.cluster[axis], count = request.grid[axis] / size;
        index[axis] = cluster % count * size + rank % size;
        cluster /= count, rank /= size;
    }
}

// All of its shared memory is unset again, and no register is.
static void forget(const Request& request, Block& block)
{
    Shadow& shadow = block.shadow;
    memset(shadow.changes, 0, request.shared_bytes);
    memset(shadow.changes, 0xff, RESERVED_SHARED);
    if (shadow.has_origins) memset(shadow.origins.data(), 0, request.shared_bytes + 3 & ~3), shadow.has_origins = false;
    for (Warp& warp : block.warps) {
        memset(warp.marks, 0, warp.marked_end * sizeof(Marks));
        warp.marked_planes = warp.marked_end = warp.has_unset_offer = warp.has_unset_result = 0;
        warp.flights.clear();
    }
}

static void start_cluster(Launch& launch, Cluster& cluster, u64 number)
{
    const Request& request = launch.request;
    if (cluster.blocks.empty()) build_cluster(launch, cluster);
    u32 rank = 0;
    for (Block& block : cluster.blocks) {
        find_block(request, number, block.values[3] = rank++, block.values);
        block.live_warps = ~0u >> (LANES - block.warps.size());
        block.past_end = -1;
        memset(block.shared.data(), 0xff, request.shared_bytes);
        memset(block.shared.data(), 0, RESERVED_SHARED);
        for (Warp& warp : block.warps) {
            warp.strands[0] = {warp.live = warp.present, 0, &launch.frames[0]};
            warp.strand_count = 1;
            warp.polled = warp.poller.address = 0;
        }
        if (request.is_checked) forget(request, block);
    }
    cluster.number = number;
    cluster.idle_rounds = cluster.social_rounds = 0;
    cluster.is_social = false;
    if (!request.is_checked) return;
    cluster.barrier = {}, cluster.channels.clear(), cluster.flags.clear();
    settle(launch, cluster, {});
    cluster.start = cluster.settled;
}
