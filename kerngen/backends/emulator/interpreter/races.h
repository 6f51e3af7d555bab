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

struct SharedAccess {
    Step& step;
    int lane;
    u64 address;
    u32 size, manner;
    Access now;
    bool is_written = false;

    [[noreturn]] __attribute__((noinline)) void race(const Access& earlier, bool wrote) const
    {
        const Party other = {earlier.thread, wrote, {earlier.frame, earlier.pc}};
        throw Fault{RACE, step.party(lane, manner & WRITES), other, address, size};
    }

    bool conflicts(const Access& earlier) const
    {
        return !is_ordered(step, lane, earlier) && !(earlier.is_atomic && now.is_atomic);
    }

    // Two writes do not race if they store the same value. One that changes nothing is as harmless as a read.
    void write(Cell& cell, bool is_same)
    {
        if (is_same && !now.is_atomic && cell.write.time > step.cluster.start && !conflicts(cell.write)) return read(cell);
        if (conflicts(cell.write) && !is_same) race(cell.write, true);
        for (const Access& read : cell.reads)
            if (conflicts(read)) race(read, false);
        cell.write = now;
    }

    void read(Cell& cell)
    {
        if (conflicts(cell.write)) race(cell.write, true);
        is_written |= cell.write.time > step.cluster.start;

        // Keeps a reader from another warp if there is one, since a __syncwarp cannot order that.
        Access &latest = cell.reads[0], &other = cell.reads[1];
        if (latest.thread != now.thread && latest.time > step.cluster.settled
            && (latest.thread / LANES != now.thread / LANES || other.thread == now.thread || other.time <= step.cluster.settled))
            other = latest;
        latest = now;
    }
};

// `data` is what a write is about to store, if that is known.
static void check_shared(Step& step, int lane, Block& block, u64 address, u32 offset, u32 size, u32 manner, const char* data)
{
    if (manner & EXCUSED) return;
    const bool writes = manner & WRITES;
    const bool is_atomic = manner & ATOMIC || (manner & VOLATILE && (!writes || has_fenced(step, lane)));
    const Site site = step.site();
    const u16 thread = step.warp.first_thread + lane, frame = site.frame < 1 << 15 ? site.frame : 0;
    SharedAccess access{step, lane, address, size, manner, {step.cluster.now, site.pc, thread, frame, is_atomic}};

    const auto touch = [&](Cell& cell, u32 at, u32 bytes) {
        if (writes) access.write(cell, data && !memcmp(block.shared.data() + at, data + (at - offset), bytes));
        else access.read(cell);
    };
    for (u32 at = offset, end = offset + size; at < end;) {
        Cell& word = block.cells.data()[at / 4];
        if (!word.bytes && at % 4 == 0 && at + 4 <= end) {
            touch(word, at, 4);
            at += 4;
            continue;
        }
        if (!word.bytes) {
            block.byte_cells.insert(block.byte_cells.end(), 4, word);
            word.bytes = block.byte_cells.size() - 1;
        }
        touch(block.byte_cells[word.bytes - 3 + at % 4], at, 1);
        at += 1;
    }
    if (writes || offset < RESERVED_SHARED) return;
    const bool is_written = access.is_written || step.warp.copying_written >> lane & 1;
    step.warp.copying_written = (step.warp.copying_written & ~(1u << lane)) | u32(is_written && manner & GOES_ON) << lane;
    if (!is_written && !(manner & (MAY_BE_UNSET | GOES_ON)) && !step.cluster.unwritten.kind)
        step.cluster.unwritten = {UNWRITTEN, step.party(lane), {}, address, size};
}
