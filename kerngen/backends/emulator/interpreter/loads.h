// Loads, stores and atomics. Their mode is the size and the manner, and their first sources are the address.
#pragma once

#include "addresses.h"
#include "floats.h"

constexpr int MAX_WORDS = 8;

static inline u32 size_of(const Step& step) { return step.instruction->mode & 0xff; }

// The usual cases, in which all lanes are aligned and in one array. Idle lanes get a harmless place.

static inline bool locate_in_shared(Step& step, u32 size, bool writes, char* (&places)[LANES])
{
    const Plane& low = step.source(0);
    const u32 mask = step.mask, offset = step.instruction->offset, number = (low[first_lane(mask)] + offset) >> OFFSET_BITS;
    const u32* const array = step.launch.request.shared_arrays[number % SHARED_ARRAYS];
    if (number >= SHARED_ARRAYS || array[0] + size > array[1]) return false;
    const u32 begin = array[0], last = array[1] - begin - size, shift = offset - (number << OFFSET_BITS);
    char* const base = step.block.shared.data();
    Plane offsets;
    u32 wrong = 0;
    EVERY_LANE(lane) {
        const u32 at = offsets[lane] = blended(mask, lane, low[lane] + shift, begin);
        wrong |= (at - begin > last) | (at & (size - 1));
        places[lane] = base + at;
    }
    return !wrong && (!is_checked(step) || (!writes && !(step.instruction->mode & (GOES_ON | EXCUSED)) && !step.warp.copying_written && log_read(step, offsets, size)));
}

static inline bool locate_in_global(Step& step, u32 size, bool writes, char* (&places)[LANES])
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
        places[lane] = reinterpret_cast<char*>(at);
    }
    for (u32 word = 0; region->inside && !wrong && word < size; word += 4)
        EVERY_LANE(lane) {
            u32 inside;
            memcpy(&inside, region->inside + (reinterpret_cast<u64>(places[lane]) - begin) + word, 4);
            wrong |= inside ^ 0x01010101;
        }
    return !wrong;
}

static inline bool locate_all(Step& step, u32 size, bool writes, char* (&places)[LANES])
{
    const u32 mode = step.instruction->mode;
    if (size < 4 || size > 16 || mode & (VOLATILE | ATOMIC)) return false;
    if (!(mode & WINDOWED)) return locate_in_global(step, size, writes, places);
    return step.source(1)[0] == SHARED_WINDOW && locate_in_shared(step, size, writes, places);
}

// The usual case of unoptimised code: all lanes use the same words of their local memory, which are planes.
static inline Plane* locate_planes(Step& step, u32 size, u32 manner)
{
    const int first = first_lane(step.mask);
    const Plane &low = step.source(0), &high = step.source(1);
    if (high[first] < LOCAL_WINDOW || size < 4) return nullptr;
    Plane differs;
    EVERY_LANE(lane) differs[lane] = (low[lane] ^ low[first]) | (high[lane] ^ high[first]) ? ~0u : 0;
    if (lanes_where(differs) & step.mask) return nullptr;
    const Place place = locate(step, first, address_of(step, first), size, manner);
    return place.stride == sizeof(Plane) ? reinterpret_cast<Plane*>(place.at - 4 * first) : nullptr;
}

template <int WORDS>
static inline void load_rows(Step& step, char* (&places)[LANES])
{
    alignas(64) u32 rows[LANES * WORDS];
    Plane columns[WORDS];
    EVERY_LANE(lane) memcpy(rows + lane * WORDS, places[lane], 4 * WORDS);
    EVERY_LANE(lane)
        for (int word = 0; word < WORDS; ++word) columns[word][lane] = rows[lane * WORDS + word];
    for (int word = 0; word < WORDS; ++word) step.put(word, columns[word]);
}

OPERATION(load)
{
    const u32 size = size_of(step), manner = step.instruction->mode, words = step.instruction->results;
    char* places[LANES];
    if (locate_all(step, size, false, places))
        return size == 4 ? load_rows<1>(step, places) : size == 8 ? load_rows<2>(step, places) : load_rows<4>(step, places);

    Plane values[MAX_WORDS];
    if (const Plane* const planes = locate_planes(step, size, manner)) {
        for (u32 word = 0; word < words; ++word) values[word] = planes[word];
    } else {
        if (manner & (VOLATILE | ATOMIC)) {
            step.warp.polled_addresses += address_of(step, first_lane(step.mask));
            if (is_checked(step)) see_flag(step);
        }
        EACH_LANE(lane, step.mask) {
            u32 row[MAX_WORDS] = {};
            locate(step, lane, address_of(step, lane), size, manner).read(row, size);
            for (u32 word = 0; word < words; ++word) values[word][lane] = row[word];
        }
    }
    for (u32 word = 0; word < words; ++word) step.put(word, values[word]);
}

OPERATION(store)
{
    const u32 size = size_of(step), manner = step.instruction->mode | WRITES, words = (size + 3) / 4;
    char* places[LANES];
    if (locate_all(step, size, true, places)) {
        for (u32 word = 0; word < words; ++word) {
            const Plane& value = step.source(2 + word);
            EACH_LANE(lane, step.mask) memcpy(places[lane] + 4 * word, &value.words[lane], 4);
        }
    } else if (Plane* const planes = locate_planes(step, size, manner)) {
        for (u32 word = 0; word < words; ++word) step.assign(planes[word], step.source(2 + word));
    } else {
        if (manner & (VOLATILE | ATOMIC) && is_checked(step)) set_flag(step);
        EACH_LANE(lane, step.mask) {
            u32 row[MAX_WORDS];
            for (u32 word = 0; word < words; ++word) row[word] = step.source(2 + word)[lane];
            locate(step, lane, address_of(step, lane), size, manner, row).write(row, size);
        }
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

// Only one warp runs at a time, so nothing can come between the read and the write.
static void update(Step& step, bool may_poll, u64 (*combine)(u64 old, u64 b, u64 c, bool is_shared))
{
    const u32 size = size_of(step), manner = step.instruction->mode;
    if (is_checked(step)) set_flag(step), see_flag(step);
    Plane low, high;
    EACH_LANE(lane, step.mask) {
        const u64 address = address_of(step, lane);
        u64 old = 0;
        if (address >> 32 == SHARED_WINDOW && is_checked(step)) locate(step, lane, address, size, manner);
        const Place place = locate(step, lane, address, size, manner | WRITES);
        place.read(&old, size);
        const u64 value = combine(old, step.wide_source(2, lane), step.wide_source(4, lane), address >> 32 == SHARED_WINDOW);
        if (may_poll && !memcmp(&value, &old, size)) step.warp.polled_addresses += address;
        place.write(&value, size);
        low[lane] = old, high[lane] = old >> 32;
    }
    step.put(0, low), step.put(1, high);
}

// Applies a function of two float32 numbers to both 16-bit halves of two words.
template <u32 FORMAT>
static inline u32 on_halves(u32 a, u32 b, f32 (*function)(u32, f32, f32))
{
    const auto one = [&](int shift) { return narrow(FORMAT, function(0, widen(FORMAT, u16(a >> shift)), widen(FORMAT, u16(b >> shift)))); };
    return one(0) | one(16) << 16;
}

static f32 odd_sum(u32, f32 a, f32 b) { return odd_fma(0, a, 1, b); }

// Global memory's adder flushes subnormal numbers to zero, and shared memory's does not.
static inline u32 atomic_sum(u32 a, u32 b, bool is_shared)
{
    const auto flushed = [&](u32 bits) { return is_shared ? bits : flush(INFINITY32, bits); };
    return flushed(bits_as<u32>(add_f32(0, bits_as<f32>(flushed(a)), bits_as<f32>(flushed(b)))));
}

// One that changes nothing may be a poll, but not if it is a minimum or a maximum.
#define ATOMIC_OPERATION(name, value) \
    OPERATION(atomic_##name) { update(step, #name[0] != 'm', [](u64 a, u64 b, u64 c, bool is_shared) -> u64 { return value; }); }

ATOMIC_OPERATION(exch, b)
ATOMIC_OPERATION(cas, a == b ? c : a)
ATOMIC_OPERATION(and, a & b)
ATOMIC_OPERATION(or, a | b)
ATOMIC_OPERATION(xor, a ^ b)
ATOMIC_OPERATION(add, a + b)
ATOMIC_OPERATION(inc, a >= b ? 0 : a + 1)
ATOMIC_OPERATION(dec, a == 0 || a > b ? b : a - 1)
ATOMIC_OPERATION(min, least(a, b))
ATOMIC_OPERATION(max, most(a, b))
ATOMIC_OPERATION(min_s32, least<s32>(a, b))
ATOMIC_OPERATION(max_s32, most<s32>(a, b))
ATOMIC_OPERATION(min_s64, least<s64>(a, b))
ATOMIC_OPERATION(max_s64, most<s64>(a, b))
ATOMIC_OPERATION(add_f32, atomic_sum(a, b, is_shared))
ATOMIC_OPERATION(add_f64, bits_as<u64>(add_f64(0, bits_as<f64>(is_shared ? b : a), bits_as<f64>(is_shared ? a : b))))
ATOMIC_OPERATION(add_f16, on_halves<HALF>(a, b, odd_sum))
ATOMIC_OPERATION(min_f16, on_halves<HALF>(a, b, min_f32))
ATOMIC_OPERATION(max_f16, on_halves<HALF>(a, b, max_f32))
ATOMIC_OPERATION(add_bf16, on_halves<BFLOAT>(a, b, odd_sum))
ATOMIC_OPERATION(min_bf16, on_halves<BFLOAT>(a, b, min_f32))
ATOMIC_OPERATION(max_bf16, on_halves<BFLOAT>(a, b, max_f32))
