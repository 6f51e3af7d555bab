// Runs a grid. Clusters, which as a rule are single blocks, run one after another unless they wait for each other.
#pragma once

#include "barriers.h"

constexpr int LOOPS_PER_TURN = 1 << 14;      // so that even a loop with no poll in it lets other warps run
constexpr int ROUNDS_PER_TURN = 16;          // of a cluster that may be waiting for another
constexpr int MAX_IDLE_ROUNDS = 1 << 12;     // in which all that run only find mbarriers still closed
constexpr size_t MAX_RESIDENT_THREADS = 160 * 2048;  // about as many as the largest GPU holds

// Lanes in a call come first, and then those that are furthest behind, so that branches join again.
static inline bool comes_before(const Strand& a, const Strand& b)
{
    return a.frame != b.frame ? a.frame->depth > b.frame->depth : a.pc < b.pc;
}

// Takes the next lanes to run out of the warp's list. `stop` is where they would catch up with others.
static inline Strand take_strand(Warp& warp, u32 ready, int& stop)
{
    const Strand* first = nullptr;
    for (const Strand* each = warp.strands; each < warp.strands + warp.strand_count; ++each)
        if (each->lanes & ready && (!first || comes_before(*each, *first))) first = each;

    Strand taken = {0, first->pc, first->frame};
    stop = INT32_MAX;
    for (int i = warp.strand_count; i-- > 0;) {
        Strand& each = warp.strands[i];
        if (!(each.lanes & ready) || each.frame != taken.frame) continue;
        if (each.pc != taken.pc) {
            stop = least(stop, each.pc);
            continue;
        }
        taken.lanes |= each.lanes & ready;
        if (!(each.lanes &= ~ready)) each = warp.strands[--warp.strand_count];
    }
    return taken;
}

// Until all its lanes have exited, wait or have given way. Returns whether any could run.
static bool run_warp(Launch& launch, Cluster& cluster, Block& block, Warp& warp)
{
    if (!(warp.live & ~warp.parked)) return false;
    const Kernel& kernel = launch.kernel;
    const Instruction* const code = kernel.code.data();
    Step step{nullptr, nullptr, kernel.constants.data() + kernel.constants.size(), 0, 0, LOOPS_PER_TURN, {}, warp, block, cluster, launch};

    warp.yielded = 0;
    while (const u32 ready = warp.live & ~warp.parked & ~warp.yielded) {
        step.strand = take_strand(warp, ready, step.stop);
        step.planes = warp.stack + step.strand.frame->base;
        const u32 lanes = step.strand.lanes;
        do {
            const Instruction& instruction = *(step.instruction = code + step.strand.pc++);
            step.mask = lanes;
            launch.steps += 1;
            if (instruction.guard != NO_GUARD) step.mask &= lanes_where(step.plane(instruction.guard)) ^ instruction.inverted;
            if (step.mask) instruction.run(step);
        } while (step.strand.pc < step.stop);
        if (step.strand.lanes) warp.strands[warp.strand_count++] = step.strand;
    }
    return true;
}

// Names two threads at different places, if there are such.
static Fault deadlock(const Cluster& cluster)
{
    Fault fault = {STUCK};
    for (const Block& block : cluster.blocks)
        for (const Warp& warp : block.warps)
            EACH_LANE(lane, warp.live)
                for (const Strand* strand = warp.strands; strand < warp.strands + warp.strand_count; ++strand) {
                    if (!(strand->lanes >> lane & 1)) continue;
                    const Site site = warp.parked >> lane & 1 ? Site{strand->frame->number, strand->pc - 1} : warp.poller.site;
                    const Party party = {int(warp.first_thread + lane), false, site};
                    if (fault.first.thread < 0) fault.first = party;
                    if (fault.second.thread < 0 && site != fault.first.site) fault.second = party;
                }
    return fault;
}

// Returns whether it has finished.
static bool run_cluster(Launch& launch, Cluster& cluster)
{
    // Waiting for an mbarrier is no reason to let another cluster run, unless a warp waits for more than that.
    const auto patience = [&] { return cluster.is_social ? ROUNDS_PER_TURN : ROUNDS_PER_TURN * ROUNDS_PER_TURN; };
    for (int rounds = 0; rounds < patience(); rounds += (cluster.polled & ~POLLED_BARRIER) != 0) {
        bool has_run = false, is_live = false;
        cluster.polled = 0;
        for (Block& block : cluster.blocks) {
            EACH_LANE(index, block.live_warps) has_run |= run_warp(launch, cluster, block, block.warps[index]);
            is_live |= block.live_warps != 0;
        }
        if (!is_live) return report_unwritten(cluster), true;
        cluster.idle_rounds = cluster.polled == POLLED_BARRIER ? cluster.idle_rounds + 1 : 0;
        if (!has_run || cluster.idle_rounds > MAX_IDLE_ROUNDS) throw deadlock(cluster);
    }
    return false;
}

static inline u64 volume(const u32 (&extents)[3]) { return u64(extents[0]) * extents[1] * extents[2]; }

static void build_cluster(const Launch& launch, Cluster& cluster)
{
    const Request& request = launch.request;
    const u32 threads = volume(request.block), warps = (threads + LANES - 1) / LANES;
    cluster.block_threads = warps * LANES;
    cluster.threads = cluster.block_threads * volume(request.cluster);
    for (u32 rank = 0; rank < volume(request.cluster); ++rank) {
        Block& block = cluster.blocks.emplace_back();
        block.stacks.allocate(size_t(warps) * launch.kernel.stack_planes);
        block.shared.allocate(request.shared_bytes);
        if (request.is_checked) block.cells.allocate(request.shared_bytes / 16 + 1), block.summaries.allocate(request.shared_bytes / 16 + 1);
        memcpy(block.values, request.values, sizeof block.values);
        block.warps.resize(warps);
        for (u32 index = 0; index < warps; ++index) {
            Warp& warp = block.warps[index];
            warp.stack = block.stacks.data() + size_t(index) * launch.kernel.stack_planes;
            warp.first_thread = rank * cluster.block_threads + index * LANES;
            EVERY_LANE(lane) {
                const u32 thread = index * LANES + lane, row = thread / request.block[0];
                warp.index[0][lane] = thread % request.block[0], warp.index[1][lane] = row % request.block[1];
                warp.index[2][lane] = row / request.block[1], warp.index[3][lane] = thread;
                warp.present |= u32(thread < threads) << lane;
            }
        }
    }
}

static void start_cluster(const Launch& launch, Cluster& cluster, u64 number)
{
    const Request& request = launch.request;
    if (cluster.blocks.empty()) build_cluster(launch, cluster);
    u32 rank = 0;
    for (Block& block : cluster.blocks) {
        u64 outer = number;
        u32 inner = block.values[3] = rank++;
        for (int axis = 0; axis < 3; ++axis) {
            const u32 size = request.cluster[axis], count = request.grid[axis] / size;
            block.values[axis] = outer % count * size + inner % size;
            outer /= count, inner /= size;
        }
        block.live_warps = ~0u >> (LANES - block.warps.size());
        block.past_end = -1;
        memset(block.shared.data(), 0xff, request.shared_bytes);
        memset(block.shared.data(), 0, RESERVED_SHARED);
        for (Warp& warp : block.warps) {
            warp.strands[0] = {warp.live = warp.present, 0, &launch.frames[0]};
            warp.strand_count = 1;
            warp.polled = 0;
        }
    }
    cluster.idle_rounds = 0;
    cluster.is_social = false;
    if (request.is_checked) settle(cluster), cluster.start = cluster.settled;
}

// `current` is left at the cluster that was running, for the report of a fault.
static void run_grid(Launch& launch, std::deque<Cluster>& clusters, Cluster*& current)
{
    const u64 count = volume(launch.request.grid) / volume(launch.request.cluster);
    std::vector<Cluster*> resident, spare;
    for (u64 started = 0; started < count || !resident.empty();) {
        // If none has finished, they may be waiting for one that has not started.
        const size_t wanted = spare.empty() ? 2 * resident.size() : resident.size() + 1;
        while (started < count && (resident.empty() || (resident.size() < wanted && resident.size() * resident[0]->threads < MAX_RESIDENT_THREADS))) {
            resident.push_back(spare.empty() ? &clusters.emplace_back() : spare.back());
            if (!spare.empty()) spare.pop_back();
            start_cluster(launch, *resident.back(), started++);
        }
        size_t kept = 0;
        for (Cluster* cluster : resident) {
            if (run_cluster(launch, *(current = cluster))) spare.push_back(cluster);
            else resident[kept++] = cluster;
        }
        resident.resize(kept);
    }
}
