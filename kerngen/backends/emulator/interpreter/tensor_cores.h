// Matrix products of a warp, D = A B + C, which happen at once.
//
// Lane 4 g + t holds, with p elements to a register and r counting registers:
//   of A, row g + 8 (r mod M/8), from column 4 p (r div M/8) + p t on
//   of each 8 columns of B, column g, from row 4 p r + p t on
//   of each 8 columns of C and D, row g + 8 (r div 2) and column 2 t + r mod 2
#pragma once

#include "addresses.h"
#include "floats.h"
#include "warps.h"

constexpr int MAX_M = 16, MAX_N = 256, MAX_K = 256, MAX_FLOAT_K = 32;

// The first source, as lowering/products.py fills it in. An integer's format is 1 if it is signed.
struct Product {
    u32 m, n, k, bits, is_float, formats[2];
    u32 group, fraction_bits, result_bits, is_half;  // how floats are summed
    u32 saturates, is_xor;                           // how integers are
    u32 in_shared[2], is_transposed[2], is_negated[2];
};

struct Matrices {
    u32 elements[2][MAX_K * MAX_N / 8];  // A by rows, and B by columns
    u32 sums[MAX_M][MAX_N];
};

// Element `k` of a row of A or a column of B, by a matrix descriptor.
static inline u32 shared_place(u64 descriptor, bool is_transposed, u32 line, u32 byte)
{
    const u32 start = (descriptor & 0x3fff) * 16, leading = (descriptor >> 16 & 0x3fff) * 16, stride = (descriptor >> 32 & 0x3fff) * 16;
    const u32 width = descriptor >> 62 ? 256 >> (descriptor >> 62) : 16, k = byte / 2;
    const u32 place = !is_transposed ? line / 8 * stride + line % 8 * width + (width == 16 ? byte / 16 * leading : byte)
                    : width == 16    ? line / 8 * stride + k % 8 * 16 + k / 8 * leading
                                     : 2 * line / width * leading + 2 * line % width + k % 8 * width + k / 8 * stride;
    return (start + place) ^ ((start + place) >> 3 & (width - 16));
}

template <class Element>
static inline void spread(u32* to, int step, const char* chunk)
{
    Element elements[16 / sizeof(Element)];
    memcpy(elements, chunk, 16);
    for (u32 i = 0; i < 16 / sizeof(Element); ++i) to[i * step] = elements[i];
}

// A line has 32 bytes. The lanes share the checking, 16 bytes each.
static void read_shared(Step& step, const Product& product, int side, u64 descriptor, u32* elements)
{
    const u32 lines = side ? product.n : product.m, first = side ? 0 : step.warp.index[3][0] / LANES % 4 * 16;
    const bool is_transposed = product.is_transposed[side];
    for (u32 part = 0; part < 2 * lines; ++part) {
        const u32 line = is_transposed ? part / 16 * 8 : part / 2, byte = is_transposed ? part % 16 * 2 : part % 2 * 16;
        const u64 address = shared_address(shared_place(descriptor, is_transposed, first + line, byte));
        const char* const chunk = locate(step, part % LANES, address, 16, step.instruction->mode).at;
        u32* const to = elements + line * product.k + byte * 8 / product.bits;
        if (product.bits == 16) spread<u16>(to, is_transposed ? product.k : 1, chunk);
        else if (product.bits == 8) spread<uint8_t>(to, 1, chunk);
        else spread<u32>(to, 1, chunk);
    }
}

// Returns the number of the next source.
static int read_operand(Step& step, const Product& product, int side, int source, u32* elements)
{
    if (product.in_shared[side]) return read_shared(step, product, side, step.wide_source(source, 0), elements), source + 2;
    const u32 bits = product.bits, packed = 32 / bits, blocks = (side ? product.n : product.m) / 8, depth = product.k / (4 * packed);
    for (u32 r = 0; r < blocks * depth; ++r) {
        const Plane& plane = step.source(source + r);
        const u32 block = side ? r / depth : r % blocks, column = (side ? r % depth : r / blocks) * 4 * packed;
        EVERY_LANE(lane)
            for (u32 i = 0; i < packed; ++i)
                elements[(8 * block + lane / 4) * product.k + column + lane % 4 * packed + i] = plane[lane] >> i * bits & ~0u >> (32 - bits);
    }
    return source + blocks * depth;
}

static inline u32& sum_at(Matrices& matrices, const Product& product, int r, int lane)
{
    const int per_tile = product.m / 4;
    return matrices.sums[lane / 4 + r % per_tile / 2 * 8][r / per_tile * 8 + lane % 4 * 2 + r % 2];
}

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
                const s32 a = value(0, row * product.k + k), b = value(1, column * product.k + k);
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

    void set(u32 at, f32 value, s32 least_exponent)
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
        for (int j = 0; j < COLUMNS; ++j) top[j] = most(top[j], a.exponents[k * MAX_M + row] + b.exponents[k * n + column + j]);

    // An integer holds only half of the terms. The plain sum shows infinities and NaNs.
    for (s32 k = first; k < end; k += 2)
        for (int half = 0; half < 2; ++half) {
            const s32 at = (k + half) * n + column, exponent = a.exponents[(k + half) * MAX_M + row] + fraction;
            const f32 significand = a.significands[(k + half) * MAX_M + row];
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

static void multiply_floats(const Product& product, Matrices& matrices)
{
    Factors factors[2];
    for (int side = 0; side < 2; ++side) {
        const Format format{product.formats[side]};
        const u32 lines = side ? product.n : product.m, pitch = side ? lines : MAX_M;
        const u32 unused = product.bits - 1 - format.bits(), sign = product.is_negated[side] << format.bits();
        const u32* const elements = matrices.elements[side];
        for (u32 k = 0; k < product.k; ++k)
            for (u32 line = 0, depth = product.k; line < lines; ++line)
                factors[side].set(k * pitch + line, widen(format.mode, elements[line * depth + k] >> unused ^ sign), format.least_exponent());
    }
    for (u32 row = 0; row < product.m; ++row)
        for (u32 column = 0; column < product.n;) {
            const bool is_wide = column + 32 <= product.n;
            for (u32 first = 0; first < product.k; first += product.group)
                (is_wide ? add_group<32> : add_group<8>)(product, factors[0], row, factors[1], column, first, matrices.sums[row] + column);
            column += is_wide ? 32 : 8;
        }
}

// The sources after the first are whether to add C, and then A, B and C.
OPERATION(multiply)
{
    require_whole_warp(step);
    Product product;
    memcpy(&product, step.source(0).words, sizeof product);
    Matrices matrices;
    const int b = read_operand(step, product, 0, 2, matrices.elements[0]), c = read_operand(step, product, 1, b, matrices.elements[1]);
    const u32 adds = step.source(1)[0];
    for (int r = 0; r < step.instruction->results; ++r) {
        const Plane& plane = step.source(c + r);
        EVERY_LANE(lane) sum_at(matrices, product, r, lane) = plane[lane] & adds;
    }
    product.is_float ? multiply_floats(product, matrices) : multiply_integers(product, matrices);
    for (int r = 0; r < step.instruction->results; ++r) {
        Plane plane;
        EVERY_LANE(lane) plane[lane] = sum_at(matrices, product, r, lane);
        step.put(r, plane);
    }
}
