// Finds two accesses to a byte, one of them a write, that nothing orders.
#pragma once

#include "cells.h"

// Atomics go together within their scope. Volatile accesses count as atomic only where they serve as a flag.
static inline bool go_together(u32 a, u32 b, const Cell& cell)
{
    const auto takes = [](u32 atomic, u32 other) { return atomic & ATOMIC && (other & (ATOMIC | FENCED) || !(other & WRITES)); };
    return a & STRONG && b & STRONG && (cell.is_flag || takes(a, b) || takes(b, a));
}

static inline bool is_update(u32 manner) { return manner & ATOMIC && manner & WRITES; }
static inline bool is_plain_read(u32 manner) { return !(manner & (STRONG | WRITES | COMPLETION)); }

// Nothing orders the two.
__attribute__((noinline)) static void contest(Step& step, const Contender& now, const Cell& cell, u32 earlier, u64 address, u32 size)
{
    Launch& launch = step.launch;
    const Access& other = now.of(earlier);
    const Party own = step.party(now.thread % LANES, address, now.manner), theirs = party_of(launch, earlier, address);
    if (now.is_in_flight(earlier)) throw Fault{UNWAITED, own, theirs, size};

    Fault race = {now.is_shared ? SHARED_RACE : GLOBAL_RACE, own, theirs, size, SYNCHRONISATION};
    // Cooperative groups race harmlessly in the shared memory that is reserved for them.
    if (launch.request.allows(race.kind) || (now.is_shared && address % (1 << OFFSET_BITS) < RESERVED_SHARED)) return;
    if (go_together(now.manner, other.manner, cell)) {
        if (other.cluster == now.cluster.number || !((now.manner | other.manner) & IN_BLOCK)) return;
        race.value = WIDER_SCOPE;
        throw race;
    }
    // In unoptimised code a guess cannot be told from another read.
    const auto guesses = [&](u32 read, u32 atomic) { return is_plain_read(read) && atomic & ATOMIC && (read & GUESSES || !launch.request.is_optimised); };
    if (guesses(now.manner, other.manner) || guesses(other.manner, now.manner)) return;
    for (const Horizon& horizon : clock_of(step.warp, now.thread % LANES).unfenced)
        if (other.time <= time_in(horizon, other.cluster, theirs.thread)) race.value = ACQUIRING_FENCE;
    throw race;
}

// Whether the cell's value is safe to use, although its latest write is not ordered before this access.
__attribute__((noinline)) static bool has_value(const Step& step, const Contender& now, const Cell& cell)
{
    if (now.is_in_flight(cell.write)) return false;
    if (cell.is_repeated && !(now.manner & WRITES) && now.is_own_warp(cell.write)) return true;
    const Access& write = now.of(cell.write);
    for (u32 other : cell.others) {
        const Access& access = now.of(other);
        const bool has_polled = write.manner & STRONG && access.manner & POLLS && access.time >= write.time && !((write.manner | access.manner) & IN_BLOCK && write.cluster != access.cluster);
        const bool has_written = cell.is_repeated && access.manner & WRITES && !(now.manner & WRITES);
        if (now.exists(other) && (has_polled || has_written) && !(now.manner & STRONG) && now.follows(step.warp, other)) return true;
    }
    return false;
}

// Two writes do not race if they store the same value. One that changes nothing is as harmless as a read.
static void repeat_write(Step& step, const Contender& now, Cell& cell, u64 address, u32 size)
{
    if (now.follows(step.warp, cell.write)) return now.note(cell, now.number);
    for (u32 other : cell.others)
        if (!cell.is_repeated && now.of(other).time <= now.of(cell.write).time && !now.follows(step.warp, other)) contest(step, now, cell, other, address, size);
    now.note(cell, cell.write);
    cell.write = now.number, cell.is_repeated = true;
}

// `is_same` says that a write stores what is there.
__attribute__((noinline)) static void check_cell(Step& step, const Contender& now, Cell& cell, u64 address, u32 size, bool is_same)
{
    if (now.manner & (POLLS | LOCKS)) cell.is_flag = true;
    const bool was_written = now.exists(cell.write);
    if (was_written && is_same) return repeat_write(step, now, cell, address, size);
    const bool follows = now.follows(step.warp, cell.write), was_updated = was_written && is_update(now.of(cell.write).manner);
    if (!follows && !has_value(step, now, cell)) contest(step, now, cell, cell.write, address, size);

    // Whoever follows a counter's latest update may reset it. A sum needs all of its updates.
    for (u32& other : cell.others) {
        const bool is_earlier_update = was_updated && now.exists(other) && is_update(now.of(other).manner);
        if (is_earlier_update && now.manner & WRITES && !(now.manner & ATOMIC)) other = 0;
        const bool matters = now.manner & WRITES || (is_earlier_update && is_plain_read(now.manner) && !cell.is_flag && !step.launch.flags.count(address / 4));
        if (other && matters && !now.follows(step.warp, other)) contest(step, now, cell, other, address, size);
    }
    if (!(now.manner & WRITES)) return now.note(cell, now.number);
    if (was_written && (now.is_weaker(cell.write) || (was_updated && !follows && !cell.is_flag))) now.note(cell, cell.write);
    cell.write = now.number, cell.is_repeated = false;
}

// Checks the accesses of one instruction to one memory. Their cells are mostly alike, so it remembers its answers.
class RaceCheck {
    using Words = u32 __attribute__((vector_size(16)));

    Step& step;
    const u32 manner, access;
    Contender now;
    Words usual = ~Words{};     // a cell that needs no more than an update, with its lanes only as the same or not
    bool keeps_latest = false;  // of its others, after a read
    u32 past_write = 0;         // that all lanes follow

    bool is_past(u32 earlier) const
    {
        const Access& access = now.of(earlier);
        if (!earlier || access.in_flight) return !earlier;
        const bool is_own = access.cluster == now.cluster.number;
        return ((is_own || now.is_shared) && access.time <= now.cluster.settled) || (is_own && access.thread + earlier % LANES == now.thread);
    }

    void be(int lane) { now.number = access + lane, now.thread = step.warp.first_thread + lane; }

    __attribute__((noinline)) bool is_usual(const Cell& cell, int lane, Words shape)
    {
        be(lane);
        if (cell.parts || manner & STRONG || (cell.others[0] && now.of(cell.write).manner & ATOMIC)) return false;
        if (manner & WRITES) {
            if (!is_past(cell.write) || !is_past(cell.others[0]) || !is_past(cell.others[1])) return false;
        } else {
            const bool is_past_for_all = is_past(cell.write);
            if (!is_past_for_all && cell.write != past_write && !now.follows(step.warp, cell.write)) return false;
            if (shape[1] != usual[1] || shape[2] != usual[2]) keeps_latest = cell.others[0] && now.keeps_latest(cell);
            if (!is_past_for_all) shape[3] = ~0u, past_write = step.warp.knowledge.size() == 1 ? cell.write : 0;
        }
        return usual = shape, true;
    }

    // `is_same` says that a write stores what is there.
    void check(Cell& cell, int lane, u64 address, u32 size, bool writes, bool is_same)
    {
        Words words;
        memcpy(&words, &cell, sizeof words);
        const Words lanes = {LANES - 1, LANES - 1, LANES - 1, 0};
        const Words shape = (words & ~lanes) | (Words((words & lanes) == lane && words != 0) & lanes), change = shape ^ usual;
        const bool is_known = !bits_as<unsigned __int128>(change) || (!writes && past_write && cell.write == past_write && !(change[1] | change[2] | words[3]));
        if (is_same || !(is_known || is_usual(cell, lane, shape))) return be(lane), check_cell(step, now, cell, address, size, is_same);
        if (writes) return cell.write = access + lane, void(cell.is_repeated = false);
        if (keeps_latest) cell.others[1] = cell.others[0];
        cell.others[0] = access + lane;
    }

    void summarise(Block& block, u64 number)
    {
        Summary& summary = block.summaries[number];
        if (summary.last_logged_read > step.cluster.settled) replay_log(step.launch, step.cluster, block);
        summary = {manner & COMPLETION ? IN_FLIGHT : most(summary.last_write, step.launch.now)};
    }

public:
    RaceCheck(Step& step, u32 manner, bool is_shared)
        : step(step), manner(manner), access(present_access(step, manner) * LANES), now{step.launch, step.cluster, 0, manner, 0, is_shared}
    {
    }

    // `data` is what a write is about to store, if that is known.
    __attribute__((noinline)) void operator()(int lane, const Place& place, u32 size, const void* data = nullptr)
    {
        const bool writes = manner & WRITES;
        const u64 end = place.offset + size;
        for (u64 at = place.offset / 16; place.block && writes && at * 16 < end; ++at) summarise(*place.block, at);
        each_cell(*place.shadow, place.offset, end, [&](Cell& cell, u64 at, u32 bytes) {
            const char *const old = place.at + (at - place.offset), *const given = static_cast<const char*>(data) + (at - place.offset);
            check(cell, lane, place.address, size, writes, data && cell.write && *old == *given && !memcmp(old, given, bytes));
        });
    }

    // The same for a load or a store of whole words, which as a rule has one cell, or one for each word.
    template <u32 SIZE, bool WRITING>
    void words(int lane, const Place& place, const u32* data)
    {
        if (WRITING && place.block) summarise(*place.block, place.offset / 16);
        Shadow& shadow = *place.shadow;
        const u32 shift = shadow.cell_shift, within = place.offset & ((1 << shift) - 1);
        Cell* cell = &shadow.cells[place.offset >> shift];
        const bool is_whole = SIZE == 1u << shift && !cell->parts;
        if (shift > 2 && cell->parts && SIZE <= 1u << shift) cell = &shadow.parts[cell->parts - 1 + within / 4];
        else if (!is_whole && shift != 2) return (*this)(lane, place, SIZE, data);
        u32 parts = 0;
        for (u32 word = 0; !is_whole && word < SIZE / 4; ++word) parts |= cell[word].parts;
        if (parts) return (*this)(lane, place, SIZE, data);

        if (is_whole) return check(*cell, lane, place.address, SIZE, WRITING, WRITING && cell->write && !memcmp(place.at, data, SIZE));
        for (u32 word = 0; word < SIZE / 4; ++word)
            check(cell[word], lane, place.address, SIZE, WRITING, WRITING && cell[word].write && !memcmp(place.at + 4 * word, data + word, 4));
    }
};

__attribute__((noinline)) static void check_races(Step& step, int lane, const Place& place, u32 size, u32 manner, const void* data = nullptr)
{
    if (!place.shadow || manner & EXCUSED) return;
    if (manner & WRITES && manner & VOLATILE && clock_of(step.warp, lane).fenced[CLUSTER]) manner |= FENCED;
    RaceCheck(step, manner, place.block)(lane, place, size, data);
}
