// The cells of memory, and which earlier accesses they keep.
#pragma once

#include "accesses.h"

constexpr u32 OFFSET_BITS = 18;  // of a shared address. addresses.h has the rest

// Where an address leads.
struct Place {
    u64 address;
    char* at;
    int stride = 4;            // from one word to the next
    Shadow* shadow = nullptr;  // if it is checked, and threads can share and write it
    u64 offset = 0;            // in that
    Block* block = nullptr;    // whose shared memory it is

    bool is_local() const { return stride != 4; }
    void read(void* data, u32 size) const
    {
        for (u32 done = 0; done < size; done += 4) copy_word(static_cast<char*>(data) + done, at + done / 4 * stride, size);
    }
    void write(const void* data, u32 size) const
    {
        for (u32 done = 0; done < size; done += 4) copy_word(at + done / 4 * stride, static_cast<const char*>(data) + done, size);
    }
    static void copy_word(void* to, const void* from, u32 size)
    {
        size >= 4 ? memcpy(to, from, 4) : size == 2 ? memcpy(to, from, 2) : memcpy(to, from, 1);
    }
};

__attribute__((noinline)) static Cell* split(Shadow& shadow, Cell& cell, u32 count)
{
    const Cell whole = cell;
    cell.parts = shadow.parts.size() + 1;
    return &*shadow.parts.insert(shadow.parts.end(), count, whole);
}

// Calls `visit` with each cell of these bytes, its offset and its size. A cell that they cover in part is split.
template <class Visit>
static inline void each_cell(Shadow& shadow, u64 begin, u64 end, Visit visit)
{
    for (u64 at = begin; at < end;) {
        Cell* cell = &shadow.cells[at >> shadow.cell_shift];
        u32 size = 1 << shadow.cell_shift;
        while (cell->parts || at & (size - 1) || at + size > end) {
            const u32 shift = size > 4 ? 2 : 0;
            cell = (cell->parts ? &shadow.parts[cell->parts - 1] : split(shadow, *cell, size >> shift)) + ((at & (size - 1)) >> shift);
            size = 1 << shift;
        }
        visit(*cell, at, size);
        at += size;
    }
}

// One lane's access, held against earlier ones.
struct Contender {
    Launch& launch;
    Cluster& cluster;
    u32 number, manner;
    int thread;
    bool is_shared;

    const Access& of(u32 earlier) const { return launch.accesses[earlier / LANES]; }
    // Shared memory keeps the cells of the block before.
    bool exists(u32 earlier) const { return earlier && !(is_shared && of(earlier).time <= cluster.start); }
    bool is_in_flight(u32 earlier) const { return of(earlier).in_flight >> earlier % LANES & 1; }
    bool is_own_warp(u32 earlier) const { return of(earlier).cluster == cluster.number && of(earlier).thread == thread / LANES * LANES; }

    // Whether more accesses race with that one than with this.
    bool is_weaker(u32 earlier) const { return manner & STRONG && (!(of(earlier).manner & STRONG) || of(earlier).manner & ~manner & (IN_BLOCK | VOLATILE)); }

    __attribute__((noinline)) bool follows(const Warp& warp, u32 earlier) const
    {
        if (!exists(earlier)) return true;
        if (is_in_flight(earlier)) return false;
        const Access& access = of(earlier);
        const size_t theirs = access.thread + earlier % LANES;
        const bool is_own = access.cluster == cluster.number;
        if (is_own && (access.time <= cluster.settled || theirs == thread)) return true;
        const Clock& clock = clock_of(warp, thread % LANES);
        if (is_own && theirs < clock.times.size() && access.time <= clock.times[theirs]) return true;
        return access.time <= time_in(clock.seen, access.cluster, theirs);
    }

    // How likely a later access is to race with that one, and not with this.
    int worth(u32 earlier) const
    {
        if (!exists(earlier)) return 0;
        if (is_in_flight(earlier)) return 8;
        const Access& access = of(earlier);
        const bool is_own = access.cluster == cluster.number, is_settled = is_own && access.time <= cluster.settled;
        if (is_settled && is_shared) return 0;
        return 4 * is_weaker(earlier) + (!is_own ? 3 : is_settled ? 0 : !is_own_warp(earlier) ? 2 : earlier % LANES != thread % LANES);
    }

    __attribute__((noinline)) bool keeps_latest(const Cell& cell) const
    {
        const int latest = worth(cell.others[0]);
        return latest && latest >= worth(cell.others[1]);
    }

    void note(Cell& cell, u32 access) const
    {
        if (cell.others[0] && keeps_latest(cell)) cell.others[1] = cell.others[0];
        cell.others[0] = access;
    }
};

// ---- Most reads of shared memory are only logged.

constexpr size_t MAX_LOGGED_READS = 1 << 14;
constexpr u32 IN_FLIGHT = ~0u;  // as the time of a write

static void replay_log(Launch& launch, Cluster& cluster, Block& block)
{
    for (const LoggedRead& read : block.log) {
        const u32 access = add_access(launch, read.access) * LANES;
        EACH_LANE(lane, read.lanes) {
            const Contender reader = {launch, cluster, access + lane, read.access.manner, int(read.access.thread + lane), true};
            const u32 offset = read.offsets[lane];
            each_cell(block.shadow, offset, offset + read.size, [&](Cell& cell, u64, u32) { reader.note(cell, reader.number); });
            block.summaries[offset / 16].last_logged_read = 0;
        }
    }
    block.log.clear();
}

// Once the copies to 16 bytes have arrived, reads of them can be logged again.
__attribute__((noinline)) static u32 last_write_to(const Launch& launch, Shadow& shadow, u32 offset)
{
    u32 time = 0;
    each_cell(shadow, offset, offset + 16, [&](Cell& cell, u64, u32) {
        const Access& write = launch.accesses[cell.write / LANES];
        time = most(time, write.in_flight ? IN_FLIGHT : write.time);
    });
    return time;
}

// The usual read of shared memory: up to 16 aligned bytes that were set before the latest barrier. Returns whether it is one.
static inline bool log_read(Step& step, const Plane& offsets, u32 size)
{
    Block& block = step.block;
    if (block.log.size() == MAX_LOGGED_READS) replay_log(step.launch, step.cluster, block);
    const u32 start = step.cluster.start, settled = step.cluster.settled, now = step.launch.now, bytes = (1 << size) - 1;
    Summary* const summaries = block.summaries.data();
    EACH_LANE(lane, step.mask) {
        Summary& summary = summaries[offsets[lane] / 16];
        if (summary.last_write > settled) {
            if (summary.last_write == IN_FLIGHT) summary.last_write = last_write_to(step.launch, block.shadow, offsets[lane] / 16 * 16);
            if (summary.last_write > settled) return false;
        }
        if (summary.last_logged_read <= start) {
            const char* const changes = block.shadow.changes + offsets[lane] / 16 * 16;
            u32 unset = 0;
            for (int byte = 0; byte < 16; ++byte) unset |= u32(changes[byte] != char(~0)) << byte;
            summary.unset = unset;
        }
        summary.last_logged_read = now;
        if (summary.unset >> offsets[lane] % 16 & bytes) return false;
    }
    block.log.push_back({offsets, access_by(step, step.instruction->mode), step.mask, size});
    return true;
}
