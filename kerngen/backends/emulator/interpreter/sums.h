// How tensor cores add up a product.
#pragma once

#include "floats.h"

constexpr int MAX_M = 16, MAX_N = 256, MAX_K = 256, MAX_FLOAT_K = 32, MAX_ELEMENTS = MAX_K * MAX_N / 8;

// A product's first source, as lowering/products.py fills it in. An integer's format is 1 if it is signed.
struct Product {
    u32 m, n, k, bits, is_float, formats[2];
    u32 group, fraction_bits, result_bits, is_half;  // how floats are summed
    u32 saturates, is_xor;                           // how integers are
    u32 in_shared[2], is_transposed[2], is_negated[2];
};

struct Matrices {
    u32 elements[2][MAX_ELEMENTS];  // by k, and then by the row of A or the column of B
    u32 sums[MAX_M][MAX_N];
};

static void multiply_integers(const Product& product, Matrices& matrices)
{
    const auto value = [&](int side, u32 at) {
        const u32 bits = matrices.elements[side][at], unused = 32 - product.bits;
        return product.formats[side] ? s32(bits << unused) >> unused : s32(bits);
    };
    for (u32 row = 0; row < product.m; ++row)
        for (u32 column = 0; column < product.n; ++column) {
            s32 terms = 0;
            for (u32 k = 0; k < product.k; ++k) {
                const s32 a = value(0, k * product.m + row), b = value(1, k * product.n + column);
                terms += product.is_xor ? a ^ b : a * b;
            }
            const s64 sum = s64(s32(matrices.sums[row][column])) + terms;
            matrices.sums[row][column] = product.saturates ? least<s64>(most<s64>(sum, INT32_MIN), INT32_MAX) : sum;
        }
}

// A factor as a significand and an exponent. A subnormal one keeps its format's least exponent.
struct Factors {
    static constexpr s32 OF_ZERO = -1000;
    f32 significands[MAX_FLOAT_K * MAX_N];
    s32 exponents[MAX_FLOAT_K * MAX_N];

    void set(size_t at, f32 value, s32 least_exponent)
    {
        const s32 biased = most<s32>(bits_as<u32>(value) >> 23 & 0xff, least_exponent);
        significands[at] = value * bits_as<f32>((255 - least(biased, 254)) << 23) * 0.5f;
        exponents[at] = value == 0 ? OF_ZERO : biased - 127;
    }
};

static inline f32 power_of_two(s32 exponent) { return bits_as<f32>(most(exponent + 127, 0) << 23); }

// Tensor cores add a group of products to the total in one step. They cut every term off at a fixed distance
// below the largest exponent, and then cut the sum to float32. A zero has no sign.
// This does so for COLUMNS results of one row.
template <int COLUMNS>
static void add_group(const Product& product, const Factors& a, u32 row, const Factors& b, u32 column, u32 first, u32* sums)
{
    const s32 fraction = product.fraction_bits, n = product.n, end = first + product.group;
    s32 top[COLUMNS], own[COLUMNS], halves[2][COLUMNS] = {};
    f32 totals[COLUMNS], plain[COLUMNS];
    for (int j = 0; j < COLUMNS; ++j) {
        const f32 total = bits_as<f32>(sums[j]);
        const s32 biased = most<s32>(sums[j] >> 23 & 0xff, product.is_half ? Format{HALF}.least_exponent() : 1);
        plain[j] = totals[j] = total * bits_as<f32>((255 - least(biased, 254)) << 23) * 0.5f;
        top[j] = own[j] = total == 0 ? 2 * Factors::OF_ZERO : biased - 127;
    }
    for (s32 k = first; k < end; ++k)
        for (int j = 0; j < COLUMNS; ++j) top[j] = most(top[j], a.exponents[k * product.m + row] + b.exponents[k * n + column + j]);

    // An integer holds only half of the terms. The plain sum shows infinities and NaNs.
    for (s32 k = first; k < end; k += 2)
        for (int half = 0; half < 2; ++half) {
            const s32 at = (k + half) * n + column, exponent = a.exponents[(k + half) * product.m + row] + fraction;
            const f32 significand = a.significands[(k + half) * product.m + row];
            for (int j = 0; j < COLUMNS; ++j) {
                const f32 term = significand * b.significands[at + j];
                plain[j] += term;
                halves[half][j] += u32(s32(term * power_of_two(exponent + b.exponents[at + j] - top[j])));
            }
        }

    const u64 kept = ~0ull << (52 - product.result_bits);
    for (int j = 0; j < COLUMNS; ++j) {
        const f64 units = f64(halves[0][j]) + halves[1][j] + s32(totals[j] * power_of_two(fraction + own[j] - top[j]));
        const f64 exact = units * bits_as<f64>(u64(most(top[j], -500) - fraction + 1023) << 52);
        const f64 cut = product.is_half ? exact : bits_as<f64>(bits_as<u64>(exact) & kept);
        const f32 nearest = cut;
        const u32 bits = bits_as<u32>(nearest) - (fabs(cut) < 0x1p128 && fabs(nearest) > fabs(cut));
        const u32 finite = product.is_half ? bits | (nearest != cut) : bits;
        sums[j] = plain[j] - plain[j] == 0 ? finite * (finite != SIGN32) : bits_as<u32>(with_nan(plain[j]));
    }
    if (product.is_half)
        for (int j = 0; j < COLUMNS; ++j) sums[j] = bits_as<u32>(widen(HALF, narrow(HALF, bits_as<f32>(sums[j]))) + 0);
}

// How many lines there are up to the last that is not all zeros.
static u32 lines_in_use(const Product& product, int side, const u32* elements, bool& is_finite)
{
    const Format format{product.formats[side]};
    const u32 lines = side ? product.n : product.m, unused = product.bits - 1 - format.bits();
    u32 largest[MAX_N] = {}, count = 0;
    for (u32 k = 0; k < product.k; ++k)
        for (u32 line = 0; line < lines; ++line) largest[line] = most(largest[line], elements[k * lines + line] >> unused & format.nan());
    for (u32 line = 0; line < lines; ++line) count = most(count, largest[line] ? line + 1 : 0), is_finite &= largest[line] <= format.largest();
    return count;
}

static void multiply_floats(const Product& product, Matrices& matrices, u32 rows, u32 columns)
{
    Factors factors[2];
    for (int side = 0; side < 2; ++side) {
        const Format format{product.formats[side]};
        const u32 count = product.k * (side ? product.n : product.m), unused = product.bits - 1 - format.bits();
        const u32 sign = product.is_negated[side] << format.bits(), *const elements = matrices.elements[side];
        for (size_t at = 0; at < count; ++at) factors[side].set(at, widen(format.mode, elements[at] >> unused ^ sign), format.least_exponent());
    }
    for (u32 row = 0; row < rows; ++row)
        for (u32 column = 0; column < columns;) {
            const bool is_wide = column + 32 <= columns;
            for (u32 first = 0; first < product.k; first += product.group)
                (is_wide ? add_group<32> : add_group<8>)(product, factors[0], row, factors[1], column, first, matrices.sums[row] + column);
            column += is_wide ? 32 : 8;
        }
}
