// Runs a grid. Clusters, which as a rule are single blocks, run one after another unless they wait for each other.
#pragma once

#include <utility>

#include "barriers.h"
#include "clusters.h"
#include "following.h"

constexpr int LOOPS_PER_TURN = 1 << 14;      // so that even a loop with no poll in it lets other warps run
constexpr int ROUNDS_PER_TURN = 16;          // of a cluster that may be waiting for another
constexpr int SOCIAL_ROUNDS = 1 << 9;        // after which such a cluster gives way even if it does not seem to poll
constexpr int MAX_IDLE_ROUNDS = 1 << 12;     // in which all that run only find mbarriers still closed
constexpr size_t MAX_RESIDENT_THREADS = 160 * 2048;  // about as many as the largest GPU holds
constexpr u32 REORDERED_THREADS = 1 << 16;   // a grid is reordered in pieces of this many, each of which can be resident
constexpr int SHUFFLED_CLUSTERS = 4;         // that run side by side in a shuffled order
constexpr int SHORT_TURNS = 128;             // of each of those
constexpr int WATCHED_ROUNDS = 64;           // in which a cluster that seems to wait may prove it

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
    warp.yielded = 0;
    if (!(warp.live & ~warp.parked)) return false;
    const Kernel& kernel = launch.kernel;
    const Instruction* const code = kernel.code.data();
    Step step{nullptr, nullptr, kernel.constants.data() + kernel.constants.size(), 0, 0, LOOPS_PER_TURN, INT32_MAX, {}, warp, block, cluster, launch};

    while (const u32 ready = warp.live & ~warp.parked & ~warp.yielded) {
        step.strand = take_strand(warp, ready, step.stop);
        step.planes = warp.stack + step.strand.frame->base;
        const u32 lanes = step.strand.lanes;
        do {
            const Instruction& instruction = *(step.instruction = code + step.strand.pc++);
            step.mask = lanes;
            launch.steps += 1;
            if (instruction.guard != NO_GUARD) step.mask &= lanes_where(step.plane(instruction.guard)) ^ instruction.inverted;
            if (warp.marked_planes) follow(step);
            else if (step.mask) instruction.run(step);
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
                    const Party party = {int(warp.first_thread + lane), cluster.number, site};
                    if (fault.first.thread < 0) fault.first = party;
                    if (fault.second.thread < 0 && site != fault.first.site) fault.second = party;
                }
    return fault;
}

// Each of its warps gets a turn. Returns whether any is left.
static bool run_round(Launch& launch, Cluster& cluster)
{
    const u32 warps = launch.block_threads / LANES, count = warps * cluster.blocks.size();
    const u32 draw = launch.request.order == SHUFFLED ? launch.draw() : launch.request.order == BACKWARD;
    bool has_run = false, is_live = false;
    cluster.polled = 0;
    for (u32 turn = 0; turn < count; ++turn) {
        const u32 number = ((draw % 2 ? count - 1 - turn : turn) + draw / 2) % count;
        Block& block = cluster.blocks[number / warps];
        has_run |= run_warp(launch, cluster, block, block.warps[number % warps]);
    }
    for (const Block& block : cluster.blocks) is_live |= block.live_warps != 0;
    cluster.idle_rounds = cluster.polled == POLLED_BARRIER ? cluster.idle_rounds + 1 : 0;
    if (is_live && (!has_run || cluster.idle_rounds > MAX_IDLE_ROUNDS)) throw deadlock(cluster);
    if (!is_live || cluster.polled) report_unset(cluster);
    return is_live;
}

enum Progression { FINISHED, GAVE_WAY, MAY_BE_WAITING };

static Progression run_cluster(Launch& launch, Cluster& cluster)
{
    // Barriers are no reason to let another cluster run, unless this one has dealings with others and goes on for long.
    const auto patience = [&] { return cluster.is_social ? ROUNDS_PER_TURN : ROUNDS_PER_TURN * ROUNDS_PER_TURN; };
    for (int polls = 0; polls < patience(); polls += (cluster.polled & ~POLLED_BARRIER) != 0) {
        if (!run_round(launch, cluster)) return FINISHED;
        if (cluster.short_turns) return --cluster.short_turns, GAVE_WAY;
        // Turns of uneven length, so that no cluster always finds a lock taken.
        if ((cluster.social_rounds += cluster.is_social) > SOCIAL_ROUNDS && launch.draw() % 4 == 0) break;
    }
    return MAY_BE_WAITING;
}

static u64 hash_of_registers(const Launch& launch, const Cluster& cluster)
{
    u64 hash = 0;
    for (const Block& block : cluster.blocks)
        for (const Warp& warp : block.warps)
            for (int plane = 0; plane < launch.frames[0].end; ++plane)
                EVERY_LANE(lane) hash = (hash + warp.stack[plane][lane]) * 0x9e3779b97f4a7c15;
    return hash;
}

// A cluster that runs alone, and polls with the same registers as a round before, waits for one that has not started.
static Progression watch_cluster(Launch& launch, Cluster& cluster)
{
    for (u64 round = 0, before = 0; round < WATCHED_ROUNDS && cluster.polled & POLLED_MEMORY && !launch.wait.kind; ++round) {
        const u64 hash = hash_of_registers(launch, cluster);
        for (Block& block : cluster.blocks)
            for (Warp& warp : block.warps)
                if (hash == before && warp.yielded && warp.poller.address) launch.wait = {BLOCK_ORDER, warp.poller};
        before = hash;
        if (!run_round(launch, cluster)) return FINISHED;
    }
    return MAY_BE_WAITING;
}

// The clusters of a grid, in the order in which they start.
class Queue {
    Launch& launch;
    const u64 count = volume(launch.request.grid) / volume(launch.request.cluster);
    u64 taken = 0;
    std::vector<u64> piece;  // the last is the next

public:
    const size_t threads = launch.block_threads * volume(launch.request.cluster);

    explicit Queue(Launch& launch) : launch(launch) {}
    bool has_more() const { return taken < count; }
    u64 take()
    {
        const Order order = launch.request.allows(BLOCK_ORDER) ? FORWARD : launch.request.order;
        if (order == FORWARD) return taken++;
        for (u64 i = 0, size = piece.empty() ? least<u64>(REORDERED_THREADS / threads, count - taken) : 0; i < size; ++i) {
            piece.push_back(taken + i);
            if (order == SHUFFLED) std::swap(piece.back(), piece[launch.draw() % piece.size()]);
        }
        const u64 number = piece.back();
        return piece.pop_back(), taken += 1, number;
    }
};

// `current` is left at the cluster that was running, for the report of a fault.
static void run_grid(Launch& launch, Cluster*& current)
{
    const Request& request = launch.request;
    const bool is_shuffled = request.order == SHUFFLED;
    bool watches = request.is_checked && request.is_optimised && !is_shuffled && !request.allows(BLOCK_ORDER);
    std::vector<Cluster*> resident, spare;
    Queue queue(launch);
    for (size_t wanted = 0; queue.has_more() || !resident.empty();) {
        wanted = most<size_t>(wanted, is_shuffled ? SHUFFLED_CLUSTERS : 1);
        while (queue.has_more() && resident.size() < wanted && resident.size() * queue.threads < MAX_RESIDENT_THREADS) {
            resident.push_back(spare.empty() ? &launch.clusters.emplace_back() : spare.back());
            if (!spare.empty()) spare.pop_back();
            start_cluster(launch, *resident.back(), queue.take());
            resident.back()->short_turns = is_shuffled ? SHORT_TURNS : 0;
        }
        size_t kept = 0, waiting = 0;
        for (Cluster* cluster : resident) {
            Progression progression = run_cluster(launch, *(current = cluster));
            if (progression == MAY_BE_WAITING && watches && resident.size() == 1 && queue.has_more() && cluster->polled & POLLED_MEMORY)
                progression = watch_cluster(launch, *cluster), watches = false;
            if (progression == FINISHED) spare.push_back(cluster);
            else resident[kept++] = cluster;
            waiting += progression == MAY_BE_WAITING;
        }
        // If all wait, it may be for one that has not started.
        wanted = waiting == resident.size() ? 2 * kept : kept < resident.size() ? kept + 1 : kept;
        resident.resize(kept);
    }
}
