// Atomics. Their sources are the address and two values, and they give the old value.
#pragma once

#include "floats.h"
#include "loads.h"

enum Update { EXCHANGE, COUNT, SWAP, MASK, EXTREME };
using Combine = u64 (*)(u64 old, u64 b, u64 c, bool is_shared);

// What is unset after an update, and in its result.
__attribute__((noinline)) static void follow_update(Step& step, int lane, const Place& place, Update kind, Combine combine, u64 old)
{
    const u32 size = size_of(step), words = (size + 3) / 4;
    Unset olds[2] = {}, given[2] = {}, any = {};
    for (u32 word = 0; word < words; ++word) {
        olds[word] = load_unset(step, lane, place, 4 * word, size), given[word] = unset_sources(step, 2 + word, 1, lane);
        for (Unset each : {unset_sources(step, 4 + word, 1, lane), given[word], olds[word]})
            if (each.bits & low_bytes(size)) any = {~0u, each.origin};
    }
    if (kind == SWAP && is_part_of_word(olds[0], size)) return clear_marks(step.warp, step.result_place(0), 1u << lane);
    for (u32 word = 0; word < 2; ++word) {
        Unset value = kind == EXCHANGE ? given[word] : any;
        if (kind == MASK && any.bits) {
            const u32 a = old >> 32 * word, b = step.source(2 + word)[lane];
            value.bits = combine(a | olds[word].bits, b | given[word].bits, 0, false) ^ combine(a & ~olds[word].bits, b & ~given[word].bits, 0, false);
        }
        if (word < words) store_unset(step, lane, place, 4 * word, size, value);
        mark(step.warp, step.result_place(word), lane, olds[word]);
    }
}

// Only one warp runs at a time, so nothing can come between the read and the write.
// One that changes nothing is a read, and may be a poll unless it is a minimum or a maximum.
__attribute__((noinline)) static void update(Step& step, Update kind, Combine combine)
{
    const u32 size = size_of(step), manner = step.instruction->mode;
    communicate(step, manner | WRITES, true, true);
    Plane low, high;
    EACH_LANE(lane, step.mask) {
        u64 old = 0;
        const Place place = find(step, lane, address_of(step, lane), size, manner | WRITES);
        place.read(&old, size);
        const u64 value = combine(old, step.wide_source(2, lane), step.wide_source(4, lane), place.block);
        const bool is_same = !((value ^ old) << (64 - 8 * size)), polls = is_same && kind != EXTREME;
        if (polls) note_poll(step, lane, place.address);
        if (is_checked(step)) {
            const bool is_unset = has_unset(place, size) || unset_sources(step, 2, 4, lane).bits;
            check_races(step, lane, place, size, manner | (!is_same || is_unset ? WRITES : polls ? POLLS : 0));
            if (is_unset || step.warp.marked_planes) follow_update(step, lane, place, kind, combine, old);
        }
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

#define ATOMIC_OPERATION(name, kind, value) \
    OPERATION(atomic_##name, ACCESSES) { update(step, kind, [](u64 a, u64 b, u64 c, bool is_shared) -> u64 { return value; }); }

ATOMIC_OPERATION(exch, EXCHANGE, b)
ATOMIC_OPERATION(cas, SWAP, a == b ? c : a)
ATOMIC_OPERATION(and, MASK, a & b)
ATOMIC_OPERATION(or, MASK, a | b)
ATOMIC_OPERATION(xor, COUNT, a ^ b)
ATOMIC_OPERATION(add, COUNT, a + b)
ATOMIC_OPERATION(inc, COUNT, a >= b ? 0 : a + 1)
ATOMIC_OPERATION(dec, COUNT, a == 0 || a > b ? b : a - 1)
ATOMIC_OPERATION(min, EXTREME, least(a, b))
ATOMIC_OPERATION(max, EXTREME, most(a, b))
ATOMIC_OPERATION(min_s32, EXTREME, least<s32>(a, b))
ATOMIC_OPERATION(max_s32, EXTREME, most<s32>(a, b))
ATOMIC_OPERATION(min_s64, EXTREME, least<s64>(a, b))
ATOMIC_OPERATION(max_s64, EXTREME, most<s64>(a, b))
ATOMIC_OPERATION(add_f32, COUNT, atomic_sum(a, b, is_shared))
ATOMIC_OPERATION(add_f64, COUNT, bits_as<u64>(add_f64(0, bits_as<f64>(is_shared ? b : a), bits_as<f64>(is_shared ? a : b))))
ATOMIC_OPERATION(add_f16, COUNT, on_halves<HALF>(a, b, odd_sum))
ATOMIC_OPERATION(min_f16, EXTREME, on_halves<HALF>(a, b, min_f32))
ATOMIC_OPERATION(max_f16, EXTREME, on_halves<HALF>(a, b, max_f32))
ATOMIC_OPERATION(add_bf16, COUNT, on_halves<BFLOAT>(a, b, odd_sum))
ATOMIC_OPERATION(min_bf16, EXTREME, on_halves<BFLOAT>(a, b, min_f32))
ATOMIC_OPERATION(max_bf16, EXTREME, on_halves<BFLOAT>(a, b, max_f32))
