// Integer and bit instructions. Narrower types have been extended to 32 bits.
#pragma once

#include "lanes.h"

LANEWISE(u32, add32, u32 a, u32 b) { return a + b; }
LANEWISE(u32, sub32, u32 a, u32 b) { return a - b; }
LANEWISE(u32, mul32, u32 a, u32 b) { return a * b; }
LANEWISE(u32, mad32, u32 a, u32 b, u32 c) { return a * b + c; }
LANEWISE(u64, add64, u64 a, u64 b) { return a + b; }
LANEWISE(u64, sub64, u64 a, u64 b) { return a - b; }
LANEWISE(u64, mul64, u64 a, u64 b) { return a * b; }
LANEWISE(s64, mul_wide_s32, s32 a, s32 b) { return s64(a) * b; }
LANEWISE(u64, mul_wide_u32, u32 a, u32 b) { return u64(a) * b; }
LANEWISE(s64, mul_high_s64, s64 a, s64 b) { return __int128(a) * b >> 64; }
LANEWISE(u64, mul_high_u64, u64 a, u64 b) { return (unsigned __int128)a * b >> 64; }

#define ORDERED(T)                                                       \
    LANEWISE(T, min_##T, T a, T b) { return least(a, b); }               \
    LANEWISE(T, max_##T, T a, T b) { return most(a, b); }                \
    LANEWISE(u32, compare_##T, T a, T b) { return compare(mode, a, b); }
ORDERED(s32) ORDERED(u32) ORDERED(s64) ORDERED(u64)

// Nothing traps on a GPU, and a division by zero gives all ones. Doubles divide 32-bit numbers exactly.
LANEWISE(u32, div_u32, u32 a, u32 b) { return u32(f64(a) / most(b, 1u)) | (b ? 0 : ~0u); }
LANEWISE(u32, div_s32, s32 a, s32 b)
{
    const u32 quotient = div_u32(0, a < 0 ? -u32(a) : a, b < 0 ? -u32(b) : b);
    return b && (a ^ b) < 0 ? -quotient : quotient;
}
LANEWISE(u64, div_u64, u64 a, u64 b) { return b ? a / b : ~0ull; }
LANEWISE(u64, div_s64, s64 a, s64 b) { return b == 0 ? ~0ull : b == -1 ? -u64(a) : a / b; }
LANEWISE(u32, rem_u32, u32 a, u32 b) { return (a - div_u32(0, a, b) * b) | (b ? 0 : ~0u); }
LANEWISE(u32, rem_s32, u32 a, u32 b) { return (a - div_s32(0, a, b) * b) | (b ? 0 : ~0u); }
LANEWISE(u64, rem_u64, u64 a, u64 b) { return b ? a % b : ~0ull; }
LANEWISE(u64, rem_s64, s64 a, s64 b) { return b == 0 ? ~0ull : b == -1 ? 0 : a % b; }

LANEWISE(u32, bit_and, u32 a, u32 b) { return a & b; }
LANEWISE(u32, bit_or, u32 a, u32 b) { return a | b; }
LANEWISE(u32, bit_xor, u32 a, u32 b) { return a ^ b; }
LANEWISE(u32, bit_table, u32 a, u32 b, u32 c)
{
    const auto row = [&](int bit) { return -(mode >> bit & 1); };
    const auto by_c = [&](int bit) { return (c & row(bit + 1)) | (~c & row(bit)); };
    const auto by_b = [&](int bit) { return (b & by_c(bit + 2)) | (~b & by_c(bit)); };
    return (a & by_b(4)) | (~a & by_b(0));
}

// A shift by the width or more shifts everything out.
LANEWISE(u32, shl32, u32 a, u32 count) { return count < 32 ? a << (count & 31) : 0; }
LANEWISE(u64, shl64, u64 a, u32 count) { return count < 64 ? a << (count & 63) : 0; }
LANEWISE(u32, shr_u32, u32 a, u32 count) { return count < 32 ? a >> (count & 31) : 0; }
LANEWISE(u64, shr_u64, u64 a, u32 count) { return count < 64 ? a >> (count & 63) : 0; }
LANEWISE(s32, shr_s32, s32 a, u32 count) { return a >> least(count, 31u); }
LANEWISE(s64, shr_s64, s64 a, u32 count) { return a >> least(count, 63u); }

// A field at a fixed place. The mode is its first bit, plus 32 times its length.
LANEWISE(u32, extract_u, u32 a) { return a << (32 - mode / 32 - mode % 32) >> (32 - mode / 32); }
LANEWISE(s32, extract_s, u32 a) { return s32(a << (32 - mode / 32 - mode % 32)) >> (32 - mode / 32); }
LANEWISE(u32, insert, u32 into, u32 field)
{
    const u32 bits = ~0u >> (32 - mode / 32) << mode % 32;
    return (into & ~bits) | (field << mode % 32 & bits);
}

LANEWISE(u32, count_ones, u32 a) { return __builtin_popcount(a); }
LANEWISE(u32, leading_zeros, u64 a) { return a ? __builtin_clzll(a) : 64; }
LANEWISE(u32, reverse, u32 a)
{
    a = (a & 0x55555555) << 1 | (a >> 1 & 0x55555555);
    a = (a & 0x33333333) << 2 | (a >> 2 & 0x33333333);
    return __builtin_bswap32((a & 0x0f0f0f0f) << 4 | (a >> 4 & 0x0f0f0f0f));
}

// Each nibble picks a byte, or with its high bit that byte's sign.
LANEWISE(u32, permute_bytes, u32 a, u32 b, u32 picks)
{
    const auto picked = [&](int at) {
        const u32 pick = picks >> 4 * at, byte = (pick & 4 ? b : a) >> (pick & 3) * 8 & 0xff;
        return (pick & 8 ? (byte >> 7) * 0xff : byte) << 8 * at;
    };
    return picked(0) | picked(1) | picked(2) | picked(3);
}

// The place of the nth set bit from `base` on, upwards or downwards.
LANEWISE(u32, find_nth, u32 bits, u32 base, s32 nth)
{
    if (nth == 0) return base < 32 && bits >> base & 1 ? base : ~0u;
    if (nth == INT32_MIN) return 0;
    u32 left = abs(nth);
    for (u32 at = base; at < 32; at += nth < 0 ? -1 : 1)
        if (bits >> at & 1 && --left == 0) return at;
    return ~0u;
}
