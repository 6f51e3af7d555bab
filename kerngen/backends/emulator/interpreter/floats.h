// Floating-point instructions and conversions, with the GPU's NaNs.
#pragma once

#include <fenv.h>
#include <math.h>

#include "lanes.h"

enum Rounding : u32 { NEAREST, TOWARD_ZERO, DOWN, UP, NEAREST_AWAY };

// It holds for the arithmetic that follows, up to the next of these.
OPERATION(set_rounding)
{
    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    fesetround(modes[step.instruction->mode]);
}

constexpr u32 NAN32 = 0x7fffffff, INFINITY32 = 0x7f800000, SIGN32 = 0x80000000;
constexpr u64 NAN64 = 0xfff8000000000000, QUIET64 = 1ull << 51;

// Single precision has one NaN. Double precision passes on that of an operand, the first here that is one.
template <class... Operands>
static inline f32 with_nan(f32 result, Operands...) { return result == result ? result : bits_as<f32>(NAN32); }
static inline f64 with_nan(f64 result, f64 a, f64 b = 0, f64 c = 0)
{
    const u64 nan = a != a ? bits_as<u64>(a) : b != b ? bits_as<u64>(b) : c != c ? bits_as<u64>(c) : NAN64;
    return result == result ? result : bits_as<f64>(nan | QUIET64);
}

// -0 is less than 0, and a NaN loses unless the mode is set.
template <class Bits, class T>
static inline T extreme(u32 keeps_nan, T a, T b, bool is_first, Bits tied)
{
    const T found = a == b ? bits_as<T>(tied) : is_first || b != b ? a : b;
    return with_nan(keeps_nan && (a != a || b != b) ? T(NAN) : found, b, a);
}

#define ARITHMETIC(T, Bits, f)                                                                                     \
    LANEWISE(T, add_##T, T a, T b) { return with_nan(a + b, b, a); }                                               \
    LANEWISE(T, sub_##T, T a, T b) { return with_nan(a - b, b, a); }                                               \
    LANEWISE(T, mul_##T, T a, T b) { return with_nan(a * b, b, a); }                                               \
    LANEWISE(T, div_##T, T a, T b) { return with_nan(a / b, a, b); }                                               \
    LANEWISE(T, fma_##T, T a, T b, T c) { return with_nan(__builtin_fma##f(a, b, c), b, c, a); }                   \
    LANEWISE(T, sqrt_##T, T a) { return with_nan(__builtin_sqrt##f(a), a); }                                       \
    LANEWISE(T, abs_##T, T a) { return with_nan(__builtin_fabs##f(a), a); }                                        \
    LANEWISE(T, neg_##T, T a) { return with_nan(-a, a); }                                                          \
    LANEWISE(T, round_##T, T a) { return with_nan(__builtin_nearbyint##f(a), a); }                                 \
    LANEWISE(T, saturate_##T, T a) { return a > 0 ? least(a, T(1)) : 0; }                                          \
    LANEWISE(T, min_##T, T a, T b) { return extreme(mode, a, b, a < b, bits_as<Bits>(a) | bits_as<Bits>(b)); }     \
    LANEWISE(T, max_##T, T a, T b) { return extreme(mode, a, b, a > b, bits_as<Bits>(a) & bits_as<Bits>(b)); }     \
    LANEWISE(u32, compare_##T, T a, T b) { return compare(mode, a, b); }
ARITHMETIC(f32, u32, f)
ARITHMETIC(f64, u64, )

// A number whose exponent bits, which the mode gives, are all zero keeps only its sign.
LANEWISE(u32, flush, u32 a) { return a & mode ? a : a & ~(mode | (mode - 1)); }

// A result is flushed even if only its rounding made it normal. Twice the result, which has one more bit, tells.
LANEWISE(u32, flush_result, u32 a, u32 twice) { return twice & mode & mode << 1 ? a : a & ~(mode | (mode - 1)); }

// The GPU counts an angle's turns in single precision, so a large angle loses its fraction of one.
static inline f32 reduced(f32 angle)
{
    const f32 turns = angle * f32(0.5 / M_PI);
    return (turns - nearbyintf(turns)) * 2 * M_PI;
}

// The GPU's are approximations, and these are nearer the truth.
LANEWISE(f32, approximate_ex2, f32 a) { return with_nan(exp2f(a)); }
LANEWISE(f32, approximate_lg2, f32 a) { return with_nan(log2f(a)); }
LANEWISE(f32, approximate_sin, f32 a) { return with_nan(sinf(reduced(a))); }
LANEWISE(f32, approximate_cos, f32 a) { return with_nan(cosf(reduced(a))); }
LANEWISE(f32, approximate_tanh, f32 a) { return with_nan(tanhf(a)); }

// ---- Conversions.

LANEWISE(f64, f64_from_f32, f32 a) { return a; }
LANEWISE(f32, f32_from_f64, f64 a) { return a; }
LANEWISE(f32, f32_from_s32, s32 a) { return a; }
LANEWISE(f32, f32_from_s64, s64 a) { return a; }
LANEWISE(f64, f64_from_s64, s64 a) { return a; }

// The compiler's own sequences assume rounding to nearest. The last bit stands for the one that is shifted out.
template <class T>
static inline T from_unsigned(u64 a) { return s64(a) >= 0 ? T(s64(a)) : 2 * T(s64(a >> 1 | (a & 1))); }
LANEWISE(f32, f32_from_u64, u64 a) { return from_unsigned<f32>(a); }
LANEWISE(f64, f64_from_u64, u64 a) { return from_unsigned<f64>(a); }

// Cuts toward zero and saturates. The mode is the number of bits, and a NaN gives the second operand.
LANEWISE(s64, signed_from_f64, f64 a, s64 for_nan)
{
    const s64 largest = ~0ull >> (65 - mode);
    const f64 limit = 2 * f64(1ll << (mode - 2));
    return a != a ? for_nan : a >= limit ? largest : a <= -limit ? ~largest : s64(a);
}
LANEWISE(u64, unsigned_from_f64, f64 a, u64 for_nan)
{
    return a != a ? for_nan : a >= 4 * f64(1ll << (mode - 2)) ? ~0ull >> (64 - mode) : a > 0 ? u64(a) : 0;
}

// ---- Formats narrower than float32. lowering/formats.py makes the mode.

struct Format {
    u32 mode;
    u32 exponent_bits() const { return mode & 15; }
    u32 fraction_bits() const { return mode >> 4 & 31; }
    u32 has_infinity() const { return mode >> 9 & 1; }
    u32 saturates() const { return mode >> 10 & 1; }
    u32 keeps_nan() const { return mode >> 11 & 1; }
    u32 rounding() const { return mode >> 12; }
    u32 bits() const { return exponent_bits() + fraction_bits(); }  // without the sign
    u32 nan() const { return (1 << bits()) - 1; }
    u32 largest() const { return nan() - (has_infinity() ? 1 << fraction_bits() : 1); }
    s32 least_exponent() const { return 129 - (1 << (exponent_bits() - 1)); }  // with float32's bias
};

constexpr u32 HALF = 5 | 10 << 4 | 1 << 9, BFLOAT = 8 | 7 << 4 | 1 << 9;

LANEWISE(f32, widen, u32 a)
{
    const Format format{mode};
    const u32 magnitude = a & format.nan(), sign = a >> format.bits() << 31;
    const f32 scale = bits_as<f32>((126 + format.least_exponent()) << 23);
    const u32 moved = magnitude << (23 - format.fraction_bits()), finite = bits_as<u32>(bits_as<f32>(moved) * scale);
    return bits_as<f32>(sign | (magnitude > format.largest() ? INFINITY32 | moved : finite));
}

LANEWISE(u32, narrow, f32 a)
{
    const Format format{mode};
    const u32 magnitude = bits_as<u32>(a) & ~SIGN32, sign = bits_as<u32>(a) >> 31, rounding = format.rounding();
    const s32 biased = most<s32>(magnitude >> 23, 1), exponent = biased - format.least_exponent();
    const u32 significand = magnitude - ((biased - 1) << 23);
    const u32 dropped = least<s32>(23 - format.fraction_bits() + most(-exponent, 0), 26), unit = 1 << dropped;

    const u32 is_nearest = rounding == NEAREST || rounding == NEAREST_AWAY, is_outward = rounding + sign == UP && rounding >= DOWN;
    const u32 tie = (rounding == NEAREST_AWAY) | (significand >> dropped & 1);
    const u32 nudge = is_nearest ? unit / 2 - 1 + tie : is_outward ? unit - 1 : 0;
    const u32 rounded = (most(exponent, 0) << format.fraction_bits()) + ((significand + nudge) >> dropped);
    const u32 overflows = (is_nearest | is_outward | (magnitude == INFINITY32)) & ~format.saturates();
    const u32 own_nan = (magnitude >> (23 - format.fraction_bits()) & format.nan()) - format.saturates();
    const u32 result = sign << format.bits() | (magnitude > INFINITY32 ? own_nan : least(rounded, format.largest() + overflows));
    return magnitude > INFINITY32 && !format.keeps_nan() ? format.nan() : result;
}

// Rounding to odd, after which `narrow` gives what it would for the exact number.
LANEWISE(f32, odd_from_f64, f64 a)
{
    const f32 nearest = a;
    const u32 toward_zero = bits_as<u32>(nearest) - (fabs(nearest) > fabs(a));
    return bits_as<f32>(toward_zero | (nearest != a));
}

// For operands of at most 24 bits together, whose product is exact.
LANEWISE(f32, odd_fma, f32 a, f32 b, f32 c)
{
    const f64 product = f64(a) * b, sum = product + c, share = sum - product;
    const f64 error = (product - (sum - share)) + (c - share);
    const u64 bits = bits_as<u64>(sum), is_inexact = (error < 0) | (error > 0);
    return odd_from_f64(0, bits_as<f64>((bits - (is_inexact & (bits ^ bits_as<u64>(error)) >> 63)) | is_inexact));
}
