// Vector clocks. A launch has one time line, and a clock says up to when each thread's accesses are known to be over.
#pragma once

#include <memory>
#include <vector>

#include "planes.h"

// For each thread of one cluster. Those past its end have 0.
using Times = std::vector<u32>;

static void join(Times& to, const Times& from)
{
    if (to.size() < from.size()) to.resize(from.size());
    for (size_t t = 0, count = from.size(); t < count; ++t) to[t] = most(to[t], from[t]);
}

struct Progress {
    u32 settled;  // for all threads of the cluster
    Times times;

    u32 of(size_t thread) const { return thread < times.size() ? most(settled, times[thread]) : settled; }
    bool covers(const Progress& other) const
    {
        bool is_later = settled >= other.settled;
        for (size_t t = 0; is_later && t < other.times.size(); ++t) is_later = of(t) >= other.times[t];
        return is_later;
    }
};

// The progress of any number of clusters, as a tree that never changes. Horizons share their branches,
// so a counter that every block of a grid passes costs each of them only one path.
struct Branch;
using Horizon = std::shared_ptr<const Branch>;

struct Branch {
    std::shared_ptr<const Progress> own;
    Horizon next[2];
    u32 latest;      // of all times in it
    bool is_coarse;  // it stands for all that any thread did up to then
};

// Where every thread takes locks, horizons have little in common, and joining them would take quadratic time.
// Past a limit they are therefore made coarse. Only one launch runs at a time.
static struct {
    u64 visits;
    bool is_coarse;
} joining;

// The path to a cluster is its number + 1, read from the lowest bit up to the leading one.
static Horizon horizon_of(u64 path, Progress& progress, u32 now)
{
    Branch branch = {{}, {}, now};
    if (path > 1) branch.next[path & 1] = horizon_of(path >> 1, progress, now);
    else branch.own = std::make_shared<Progress>(std::move(progress));
    return std::make_shared<Branch>(std::move(branch));
}

static inline u32 time_in(const Horizon& horizon, u32 cluster, int thread)
{
    const Branch* branch = horizon.get();
    if (branch && branch->is_coarse) return branch->latest;
    for (u64 path = cluster + 1ull; branch && path > 1; path >>= 1) branch = branch->next[path & 1].get();
    return branch && branch->own ? branch->own->of(thread) : 0;
}

// One of the two, if that has all of the other.
__attribute__((noinline)) static Horizon joined(const Horizon& a, const Horizon& b)
{
    if (!a || !b || a == b) return a ? a : b;
    const Horizon& newer = a->latest > b->latest ? a : b;
    if (joining.is_coarse) return newer->is_coarse ? newer : std::make_shared<Branch>(Branch{{}, {}, newer->latest, true});
    joining.visits += 1;
    Branch both = {a->own, {joined(a->next[0], b->next[0]), joined(a->next[1], b->next[1])}, newer->latest};
    if (!a->own || (b->own && b->own != a->own && b->own->covers(*a->own))) {
        both.own = b->own;
    } else if (b->own && b->own != a->own && !a->own->covers(*b->own)) {
        Progress later = {most(a->own->settled, b->own->settled), a->own->times};
        join(later.times, b->own->times);
        both.own = std::make_shared<Progress>(std::move(later));
    }
    for (const Horizon* each : {&a, &b})
        if (both.own == (*each)->own && both.next[0] == (*each)->next[0] && both.next[1] == (*each)->next[1]) return *each;
    return std::make_shared<Branch>(std::move(both));
}

static inline void join(Horizon& to, const Horizon& from)
{
    if (from && from != to) to = joined(to, from);
}

// A block's scope is taken to be its cluster's.
enum Scope { CLUSTER, DEVICE };

struct Clock {
    Times times;           // known through barriers
    Horizon seen;          // known through flags
    Horizon fenced[2];     // by scope, what a flag would now pass on
    Horizon unfenced[2];   // by scope, what a flag has passed on that is known only after the next fence
};

static inline void join_horizons(Clock& to, const Clock& from)
{
    join(to.seen, from.seen);
    for (Scope scope : {CLUSTER, DEVICE}) join(to.fenced[scope], from.fenced[scope]), join(to.unfenced[scope], from.unfenced[scope]);
}

__attribute__((noinline)) static void join(Clock& to, const Clock& from)
{
    join(to.times, from.times);
    join_horizons(to, from);
}
