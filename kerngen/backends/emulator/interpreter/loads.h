// Loads and stores. Their mode is the size and the manner, and their first sources are the address.
#pragma once

#include "addresses.h"
#include "flags.h"

constexpr int MAX_WORDS = 8;
constexpr int LOOPS_PER_GLOBAL_FLAG = 64;  // of a turn, since a loop with those may wait for another block without seeming to

static inline u32 size_of(const Step& step) { return step.instruction->mode & 0xff; }

// The usual cases, in which all lanes are aligned and in one array. Idle lanes get a harmless place.
struct Places {
    char* at[LANES];
    Place first;  // its shadow says whether the lanes' accesses have yet to be checked

    Place operator[](int lane) const
    {
        const s64 distance = at[lane] - first.at;
        return {first.address + distance, at[lane], 4, first.shadow, first.offset + distance, first.block};
    }
};

static inline bool locate_in_shared(Step& step, u32 size, bool writes, Places& places)
{
    const Plane& low = step.source(0);
    const u32 mask = step.mask, offset = step.instruction->offset, first = low[first_lane(mask)] + offset, number = first >> OFFSET_BITS;
    const u32* const array = step.launch.request.shared_arrays[number % SHARED_ARRAYS];
    if (number >= SHARED_ARRAYS || array[0] + size > array[1]) return false;
    const u32 begin = array[0], last = array[1] - begin - size, shift = offset - (number << OFFSET_BITS);
    char* const base = step.block.shared.data();
    Plane offsets;
    u32 wrong = 0;
    EVERY_LANE(lane) {
        const u32 at = offsets[lane] = blended(mask, lane, low[lane] + shift, begin);
        wrong |= (at - begin > last) | (at & (size - 1));
        places.at[lane] = base + at;
    }
    if (wrong) return false;
    if (is_checked(step) && (writes || !log_read(step, offsets, size)))
        places.first = shared_place(step, step.block, shared_address(first));
    return true;
}

static inline bool locate_in_global(Step& step, u32 size, bool writes, Places& places)
{
    const Plane &low = step.source(0), &high = step.source(1);
    const u64 mask = step.mask, first = address_of(step, first_lane(mask)), offset = s64(step.instruction->offset);
    const Region* const region = first >> 32 < SHARED_WINDOW ? region_of(step.launch, first, size, writes) : nullptr;
    if (!region || region->size < size || (writes && !region->writable)) return false;
    const u64 begin = region->begin, last = region->size - size;
    u64 wrong = 0;
    EVERY_LANE(lane) {
        const u64 at = mask >> lane & 1 ? (u64(high[lane]) << 32 | low[lane]) + offset : first;
        wrong |= (at - begin > last) | (at & (size - 1));
        places.at[lane] = reinterpret_cast<char*>(at);
    }
    for (u32 word = 0; region->inside && !wrong && word < size; word += 4)
        EVERY_LANE(lane) {
            u32 inside;
            memcpy(&inside, region->inside + (reinterpret_cast<u64>(places.at[lane]) - begin) + word, 4);
            wrong |= inside ^ 0x01010101;
        }
    if (!wrong) places.first = global_place(step.launch, *region, first);
    return !wrong;
}

static inline bool locate_all(Step& step, u32 size, bool writes, Places& places)
{
    const u32 mode = step.instruction->mode;
    if (size < 4 || size > 16 || mode & (STRONG | EXCUSED)) return false;
    if (!(mode & WINDOWED)) return locate_in_global(step, size, writes, places);
    return step.source(1)[0] == SHARED_WINDOW && locate_in_shared(step, size, writes, places);
}

// The usual case of unoptimised code: all lanes use the same words of their local memory, which are planes.
// Returns the place of the first, or else -1.
static inline int locate_planes(Step& step, u32 size, u32 manner)
{
    const int first = first_lane(step.mask);
    const Plane &low = step.source(0), &high = step.source(1);
    if (high[first] < LOCAL_WINDOW || size < 4) return -1;
    Plane differs;
    EVERY_LANE(lane) differs[lane] = (low[lane] ^ low[first]) | (high[lane] ^ high[first]) ? ~0u : 0;
    if (lanes_where(differs) & step.mask) return -1;
    const Place place = find(step, first, address_of(step, first), size, manner);
    return place.is_local() ? local_place(step.warp, place, 0) : -1;
}

// Before an atomic or volatile access. Its lanes see and set flags, and afterwards other warps may get a turn.
static void communicate(Step& step, u32 manner, bool sees, bool sets)
{
    const u32 window = address_of(step, first_lane(step.mask)) >> 32;
    if (window < SHARED_WINDOW) step.loops -= LOOPS_PER_GLOBAL_FLAG;
    if (!is_checked(step) || window >= LOCAL_WINDOW) return;
    step.launch.may_depend_on_order = true;
    if (step.cluster.short_turns && step.launch.draw() % 2) step.warp.yielded = ALL_LANES, step.stop = 0;

    for (u32 rest = step.launch.has_fenced ? step.mask : 0; rest;) {
        const int first = first_lane(rest);
        const u64 address = address_of(step, first);
        u32 lanes = 0, own = manner;
        EACH_LANE(lane, rest) lanes |= u32(address_of(step, lane) == address) << lane;
        rest &= ~lanes;
        const Place place = find(step, first, address, size_of(step), manner);
        if (manner & LOCKS) {  // it takes one if it changes the word
            u64 old = 0;
            place.read(&old, size_of(step));
            if (old == step.wide_source(2, first) && old != step.wide_source(4, first)) own |= RELAXED;
        }
        const u64 name = reinterpret_cast<u64>(place.at) / 4;
        if (sets) set_flag(step, lanes, name, !place.block, own);
        if (sees) see_flag(step, lanes, name, own);
    }
}

static inline void note_poll(Step& step, int lane, u64 address)
{
    step.warp.polled_addresses += address;
    step.warp.poller = step.party(lane, address);
}

// A compare-and-swap on a byte or a short passes the rest of its word through, whatever that holds.
static inline bool is_part_of_word(Unset value, u32 size) { return size == 4 && value.bits && value.bits != ~0u; }

__attribute__((noinline)) static void follow_load(Step& step, int lane, const Place& place, u32 size)
{
    for (u32 at = 0; at < size; at += 4) {
        const Unset value = load_unset(step, lane, place, at, size);
        if (value.bits && !(step.instruction->mode & GUESSES && is_part_of_word(value, size))) mark(step.warp, step.result_place(at / 4), lane, value);
    }
}

template <int WORDS>
static inline void load_rows(Step& step, const Places& places)
{
    if (places.first.shadow) {
        RaceCheck check(step, step.instruction->mode, places.first.block);
        EACH_LANE(lane, step.mask) {
            const Place place = places[lane];
            check.words<4 * WORDS, false>(lane, place, nullptr);
            if (has_unset(place, 4 * WORDS)) follow_load(step, lane, place, 4 * WORDS);
        }
    }
    alignas(64) u32 rows[LANES * WORDS];
    Plane columns[WORDS];
    EVERY_LANE(lane) memcpy(rows + lane * WORDS, places.at[lane], 4 * WORDS);
    EVERY_LANE(lane)
        for (int word = 0; word < WORDS; ++word) columns[word][lane] = rows[lane * WORDS + word];
    for (int word = 0; word < WORDS; ++word) step.put(word, columns[word]);
}

template <int WORDS>
static inline void store_rows(Step& step, const Places& places)
{
    const Plane* values[WORDS];
    for (int word = 0; word < WORDS; ++word) values[word] = &step.source(2 + word);
    if (!places.first.shadow) {
        for (int word = 0; word < WORDS; ++word)
            EACH_LANE(lane, step.mask) memcpy(places.at[lane] + 4 * word, &values[word]->words[lane], 4);
        return;
    }
    RaceCheck check(step, step.instruction->mode | WRITES, places.first.block);
    EACH_LANE(lane, step.mask) {
        u32 row[WORDS];
        for (int word = 0; word < WORDS; ++word) row[word] = (*values[word])[lane];
        const Place place = places[lane];
        check.words<4 * WORDS, true>(lane, place, row);
        memcpy(place.at, row, sizeof row);
        store_set(place, sizeof row);
    }
}

OPERATION(load)
{
    const u32 size = size_of(step), manner = step.instruction->mode, words = step.instruction->results;
    Places places;
    if (locate_all(step, size, false, places))
        return size == 4 ? load_rows<1>(step, places) : size == 8 ? load_rows<2>(step, places) : load_rows<4>(step, places);
    if (const int first = locate_planes(step, size, manner); first >= 0) {
        for (u32 word = 0; word < words; ++word) move_plane(step, step.result_place(word), first + word, step.mask);
        return;
    }

    if (manner & STRONG) {
        note_poll(step, first_lane(step.mask), address_of(step, first_lane(step.mask)));
        communicate(step, manner, true, false);
    }
    Plane values[MAX_WORDS];
    EACH_LANE(lane, step.mask) {
        u32 row[MAX_WORDS] = {};
        const Place place = find(step, lane, address_of(step, lane), size, manner);
        if (place.shadow) check_races(step, lane, place, size, manner);
        if (place.shadow ? has_unset(place, size) : step.warp.marked_planes && place.is_local()) follow_load(step, lane, place, size);
        place.read(row, size);
        for (u32 word = 0; word < words; ++word) values[word][lane] = row[word];
    }
    for (u32 word = 0; word < words; ++word) step.put(word, values[word]);
}

OPERATION(store, ACCESSES)
{
    const u32 size = size_of(step), manner = step.instruction->mode | WRITES, words = (size + 3) / 4;
    Places places;
    u32 unset = 0;
    for (u32 word = 0; step.warp.marked_planes && word < words; ++word) unset |= step.warp.marks[step.source_place(2 + word)].lanes & step.mask;
    if (!unset && locate_all(step, size, true, places))
        return size == 4 ? store_rows<1>(step, places) : size == 8 ? store_rows<2>(step, places) : store_rows<4>(step, places);
    if (const int first = locate_planes(step, size, manner); first >= 0) {
        for (u32 word = 0; word < words; ++word) {
            step.assign(step.warp.stack[first + word], step.source(2 + word));
            move_marks(step, first + word, step.source_place(2 + word), step.mask);
        }
        return;
    }

    if (manner & STRONG) communicate(step, manner, false, true);
    EACH_LANE(lane, step.mask) {
        u32 row[MAX_WORDS];
        for (u32 word = 0; word < words; ++word) row[word] = step.source(2 + word)[lane];
        const Place place = find(step, lane, address_of(step, lane), size, manner);
        if (place.shadow) check_races(step, lane, place, size, manner, row);
        place.write(row, size);
        for (u32 word = 0; is_checked(step) && word < words; ++word)
            store_unset(step, lane, place, 4 * word, size, unset >> lane & 1 ? read_unset(step, step.source_place(2 + word), lane) : Unset{});
    }
}

// Words of the kernel's arguments, from the offset on.
OPERATION(argument)
{
    for (int word = 0; word < step.instruction->results; ++word) {
        u32 value;
        memcpy(&value, step.launch.request.arguments + step.instruction->offset + 4 * word, 4);
        step.put(word, value);
    }
}
