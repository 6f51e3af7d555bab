// Finds races in shared memory, and reads of bytes that nobody has written.
#pragma once

#include "order.h"

// How memory is accessed. lowering/addresses.py puts all but the last two into an instruction's mode.
enum Manner : u32 {
    WINDOWED = 1 << 8,       // the address has 32 bits, and the high word only says which memory it is in
    VOLATILE = 1 << 9,
    ATOMIC = 1 << 10,
    MAY_BE_UNSET = 1 << 11,  // a part of a matrix or a copy, of which only some may be used
    GOES_ON = 1 << 12,       // with the next load, to copy a struct. Its padding is never written
    EXCUSED = 1 << 13,       // the optimiser made this access, and the source does not
    WRITES = 1 << 14,
};

constexpr size_t MAX_LOGGED_READS = 1 << 14;

// Calls `visit` with each cell of these bytes, its offset and its size. A cell that they cover in part is split.
template <u32 SIZE = 16, class Visit>
static inline void each_cell(Block& block, u32 number, u32 start, u32 begin, u32 end, Visit& visit)
{
    const auto cell = [&]() -> Cell& { return SIZE == 16 ? block.cells.data()[number] : block.part_cells[number]; };
    if (!cell().parts && begin <= start && start + SIZE <= end) return visit(cell(), start, SIZE);
    if constexpr (SIZE > 1) {
        if (!cell().parts) {
            block.part_cells.insert(block.part_cells.end(), 4, Cell(cell()));
            cell().parts = block.part_cells.size() - 1;
        }
        constexpr u32 PART = SIZE / 4;
        for (u32 part = (most(begin, start) - start) / PART, first = cell().parts - 3; part < 4 && start + part * PART < end; ++part)
            each_cell<PART>(block, first + part, start + part * PART, begin, end, visit);
    }
}

// Keeps a reader from another warp if there is one, since a __syncwarp cannot order that.
static inline void note_read(Cell& cell, const Access& now, u32 settled)
{
    Access &latest = cell.reads[0], &other = cell.reads[1];
    if (latest.thread != now.thread && latest.time > settled
        && (latest.thread / LANES != now.thread / LANES || other.thread == now.thread || other.time <= settled))
        other = latest;
    latest = now;
}

static void replay_log(const Cluster& cluster, Block& block)
{
    for (const LoggedRead& read : block.log)
        EACH_LANE(lane, read.lanes) {
            Access access = read.access;
            access.thread += lane;
            auto visit = [&](Cell& cell, u32, u32) { note_read(cell, access, cluster.settled); };
            const u32 offset = read.offsets[lane];
            each_cell(block, offset / 16, offset / 16 * 16, offset, offset + read.size, visit);
            block.summaries.data()[offset / 16].last_logged_read = 0;
        }
    block.log.clear();
}

static inline Access access_by(const Step& step, int lane, bool is_atomic)
{
    const Site site = step.site();
    const u16 thread = step.warp.first_thread + lane, frame = site.frame < LASTING_FRAMES ? site.frame : 0;
    return {step.cluster.now, site.pc, thread, frame, is_atomic};
}

// The usual read, of up to 16 aligned bytes that were written before the latest barrier. Returns whether it is one.
static inline bool log_read(Step& step, const Plane& offsets, u32 size)
{
    Block& block = step.block;
    if (block.log.size() == MAX_LOGGED_READS) replay_log(step.cluster, block);
    const u32 start = step.cluster.start, span = step.cluster.settled - start, now = step.cluster.now;
    Summary* const summaries = block.summaries.data();
    EACH_LANE(lane, step.mask) {
        Summary& summary = summaries[offsets[lane] / 16];
        if (summary.last_write - start - 1 >= span || !(summary.written >> offsets[lane] % 16 & 1)) return false;
        summary.last_logged_read = now;
    }
    block.log.push_back({offsets, access_by(step, 0, false), step.mask, size});
    return true;
}

[[noreturn]] __attribute__((noinline)) static void race(Step& step, int lane, u64 address, u32 size, bool writes, const Access& earlier, bool wrote)
{
    throw Fault{RACE, step.party(lane, writes), {earlier.thread, wrote, {earlier.frame, earlier.pc}}, address, size};
}

// `data` is what a write is about to store, if that is known.
static void check_shared(Step& step, int lane, Block& block, u64 address, u32 offset, u32 size, u32 manner, const char* data)
{
    if (manner & EXCUSED) return;
    Cluster& cluster = step.cluster;
    const bool writes = manner & WRITES;
    const Access now = access_by(step, lane, manner & ATOMIC || (manner & VOLATILE && (!writes || has_fenced(step, lane))));
    const auto conflicts = [&](const Access& earlier) { return !is_ordered(step, lane, earlier) && !(earlier.is_atomic && now.is_atomic); };

    // Two writes do not race if they store the same value. One that changes nothing is as harmless as a read.
    bool is_written = step.warp.copying_written >> lane & 1;
    auto visit = [&](Cell& cell, u32 at, u32 bytes) {
        const bool was_written = cell.write.time > cluster.start, is_unordered = conflicts(cell.write);
        const bool is_same = writes && was_written && data && !memcmp(block.shared.data() + at, data + (at - offset), bytes);
        if (is_unordered && !is_same) race(step, lane, address, size, writes, cell.write, true);
        is_written |= was_written;
        if (!writes || (is_same && !is_unordered && !now.is_atomic)) return note_read(cell, now, cluster.settled);
        for (const Access& read : cell.reads)
            if (conflicts(read)) race(step, lane, address, size, writes, read, false);
        cell.write = now;
    };
    for (u32 start = offset / 16 * 16, end = offset + size; start < end; start += 16) {
        Summary& summary = block.summaries.data()[start / 16];
        if (writes) {
            if (summary.last_logged_read > cluster.settled) replay_log(cluster, block);
            const u32 bytes = (1 << (least(end, start + 16) - start)) - (1 << (most(offset, start) - start));
            summary.written = (summary.last_write > cluster.start ? summary.written : 0) | bytes;
            summary.last_write = cluster.now;
        }
        each_cell(block, start / 16, start, offset, end, visit);
    }

    if (writes || offset < RESERVED_SHARED) return;
    step.warp.copying_written = (step.warp.copying_written & ~(1u << lane)) | u32(is_written && manner & GOES_ON) << lane;
    if (!is_written && !(manner & (MAY_BE_UNSET | GOES_ON)) && !cluster.unwritten.kind)
        cluster.unwritten = {UNWRITTEN, step.party(lane), {}, address, size};
}
