// Fences, and the atomic or volatile flags that pass on what came before one.
//
// A fence orders nothing by itself. It takes a flag that is set after it, perhaps past a barrier, and then seen.
// CUDA's own samples have no second fence after the flag is seen, so only a lock or a relaxed atomic needs one.
#pragma once

#include "order.h"

constexpr u64 FREE_VISITS = 1 << 21, VISITS_PER_STEP = 4;  // to the branches of horizons

// The mode is the scope. Lanes that fence together do so for one another, as on a GPU.
OPERATION(fence)
{
    step.cluster.is_social = true;
    if (!is_checked(step)) return;
    const u32 scope = step.instruction->mode;
    Clock known, gained;
    release(step.launch, step.warp, step.mask, known);
    gained.seen = joined(known.seen, joined(known.unfenced[CLUSTER], known.unfenced[scope]));
    Progress own = {step.cluster.settled, std::move(known.times)};
    gained.fenced[CLUSTER] = gained.fenced[scope] = joined(gained.seen, horizon_of(step.cluster.number + 1ull, own, step.launch.now - 1));
    acquire(step.warp, step.mask, gained);
    step.launch.has_fenced = true;
    joining.is_coarse |= joining.visits > FREE_VISITS + VISITS_PER_STEP * step.launch.steps;
}

// A flag in shared memory has a name that no global one has.
static void set_flag(Step& step, u32 lanes, u64 name, bool is_global, u32 manner)
{
    for (const Knowledge& group : step.warp.knowledge) {
        const Horizon* const fenced = group.clock.fenced;
        if (!(group.lanes & lanes) || !fenced[CLUSTER]) continue;
        join(step.cluster.flags[name], fenced[CLUSTER]);
        if (fenced[DEVICE] && is_global && !(manner & IN_BLOCK)) join(step.launch.flags[name], fenced[DEVICE]);
    }
}

static void see_flag(Step& step, u32 lanes, u64 name, u32 manner)
{
    for (Scope scope : {CLUSTER, DEVICE}) {
        const auto& flags = scope == CLUSTER ? step.cluster.flags : step.launch.flags;
        const auto found = flags.find(name);
        if (found == flags.end() || (scope == DEVICE && manner & IN_BLOCK)) continue;
        Clock gained;
        (manner & RELAXED ? gained.unfenced[scope] : gained.seen) = found->second;
        acquire(step.warp, lanes, gained);
    }
}
