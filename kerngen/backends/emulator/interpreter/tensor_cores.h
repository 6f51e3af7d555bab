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
    u32 elements[2][MAX_K * MAX_N / 8];  // by k, and then by the row of A or the column of B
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
        u32* const to = elements + byte / (product.bits / 8) * lines + line;
        if (product.bits == 16) spread<u16>(to, is_transposed ? 1 : lines, chunk);
        else if (product.bits == 8) spread<uint8_t>(to, lines, chunk);
        else spread<u32>(to, lines, chunk);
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
                elements[(column + lane % 4 * packed + i) * 8 * blocks + 8 * block + lane / 4] = plane[lane] >> i * bits & ~0u >> (32 - bits);
    }
    return source + blocks * depth;
}

// Where register r of C or D has its first lane. The lanes' places follow from that.
static inline u32* sums_of(Matrices& matrices, const Product& product, int r)
{
    const int per_tile = product.m / 4;
    return &matrices.sums[r % per_tile / 2 * 8][r / per_tile * 8 + r % 2];
}

static inline int place_of(int lane) { return lane / 4 * MAX_N + lane % 4 * 2; }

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

// The sources after the first are whether to add C, and then A, B and C.
OPERATION(multiply)
{
    require_whole_warp(step);
    Product product;
    memcpy(&product, step.source(0).words, sizeof product);
    Matrices matrices;
    const int b = read_operand(step, product, 0, 2, matrices.elements[0]), c = read_operand(step, product, 1, b, matrices.elements[1]);

    // The tiles of small problems are mostly zeros, which leave a sum as it is.
    u32 rows = product.m, columns = product.n;
    if (product.is_float && product.result_bits == 23) {
        bool is_finite = true;
        const u32 used[] = {lines_in_use(product, 0, matrices.elements[0], is_finite), lines_in_use(product, 1, matrices.elements[1], is_finite)};
        if (is_finite) rows = used[0], columns = rows ? (used[1] + 7) / 8 * 8 : 0;
    }

    const u32 adds = step.source(1)[0], is_float = product.is_float;
    const int changed = columns / 8 * product.m / 4, count = step.instruction->results;
    Plane planes[MAX_M * MAX_N / LANES];
    for (int r = 0; r < count; ++r) {
        const Plane& given = step.source(c + r);
        EVERY_LANE_ALONE(lane) planes[r][lane] = (is_float ? bits_as<u32>(add_f32(0, bits_as<f32>(given[lane]), 0)) : given[lane]) & adds;
    }
    for (int r = 0; r < changed; ++r) {
        u32* const sums = sums_of(matrices, product, r);
        EVERY_LANE(lane) sums[place_of(lane)] = planes[r][lane];
    }
    if (changed) is_float ? multiply_floats(product, matrices, rows, columns) : multiply_integers(product, matrices);
    for (int r = 0; r < changed; ++r) {
        const u32* const sums = sums_of(matrices, product, r);
        EVERY_LANE(lane) planes[r][lane] = sums[place_of(lane)];
    }
    for (int r = 0; r < count; ++r) step.result(r) = planes[r];
}
