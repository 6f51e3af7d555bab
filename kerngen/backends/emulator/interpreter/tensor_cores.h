// Matrix products of a warp, D = A B + C.
//
// Lane 4 g + t holds, with p elements to a register and r counting registers:
//   of A, row g + 8 (r mod M/8), from column 4 p (r div M/8) + p t on
//   of each 8 columns of B, column g, from row 4 p r + p t on
//   of each 8 columns of C and D, row g + 8 (r div 2) and column 2 t + r mod 2
#pragma once

#include <optional>

#include "addresses.h"
#include "sums.h"
#include "warps.h"

// Element `k` of a row of A or a column of B, by a matrix descriptor.
static inline u32 described_place(u64 descriptor, bool is_transposed, u32 line, u32 byte)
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

static inline void spread(const Product& product, u32* to, int lines, bool is_transposed, const char* chunk)
{
    if (product.bits == 16) spread<u16>(to, is_transposed ? 1 : lines, chunk);
    else if (product.bits == 8) spread<uint8_t>(to, lines, chunk);
    else spread<u32>(to, lines, chunk);
}

// The unset bits of an operand's elements. They are filled in only once it has an origin.
struct UnsetElements {
    u32 origin = 0;
    u32 bits[MAX_ELEMENTS];

    void found(u32 own)
    {
        if (!origin) origin = own, memset(bits, 0, sizeof bits);
    }
};

// A line has 32 bytes. The lanes share the checking, 16 bytes each.
static void read_shared(Step& step, const Product& product, int side, u64 descriptor, u32* elements, UnsetElements& unset)
{
    const u32 lines = side ? product.n : product.m, first = side ? 0 : step.warp.index[3][0] / LANES % 4 * 16;
    const bool is_transposed = product.is_transposed[side];
    const u32* const array = step.launch.request.shared_arrays[0];
    std::optional<RaceCheck> check;
    if (is_checked(step)) check.emplace(step, PRODUCT_GROUP, true);
    for (u32 part = 0; part < 2 * lines; ++part) {
        const u32 line = is_transposed ? part / 16 * 8 : part / 2, byte = is_transposed ? part % 16 * 2 : part % 2 * 16;
        const u32 offset = described_place(descriptor, is_transposed, first + line, byte);
        if (offset < array[0] || offset + 16 > array[1]) refuse(OUTSIDE, step, part % LANES, shared_address(offset), 16, 0);
        const Place chunk = shared_place(step, step.block, shared_address(offset));
        if (check) check->words<16, false>(part % LANES, chunk, nullptr);
        const u32 at = byte / (product.bits / 8) * lines + line;
        spread(product, elements + at, lines, is_transposed, chunk.at);
        if (!has_unset(chunk, 16)) continue;
        u32 words[4];
        for (int word = 0; word < 4; ++word)
            if (const Unset value = load_unset(step, part % LANES, chunk, 4 * word, 4); (words[word] = value.bits)) unset.found(value.origin);
        spread(product, unset.bits + at, lines, is_transposed, reinterpret_cast<const char*>(words));
    }
}

// Returns the number of the next source.
static int read_operand(Step& step, const Product& product, int side, int source, u32* elements, UnsetElements& unset)
{
    if (product.in_shared[side]) {
        if (const Unset descriptor = unset_sources(step, source, 2, 0); descriptor.bits) reach(step, 0, descriptor, ADDRESS);
        return read_shared(step, product, side, step.wide_source(source, 0), elements, unset), source + 2;
    }
    const u32 bits = product.bits, packed = 32 / bits, blocks = (side ? product.n : product.m) / 8, depth = product.k / (4 * packed);
    for (u32 r = 0; r < blocks * depth; ++r) {
        const u32 block = side ? r / depth : r % blocks, column = (side ? r % depth : r / blocks) * 4 * packed;
        const auto scatter = [&](const Plane& plane, u32* to) {
            EVERY_LANE(lane)
                for (u32 i = 0; i < packed; ++i)
                    to[(column + lane % 4 * packed + i) * 8 * blocks + 8 * block + lane / 4] = plane[lane] >> i * bits & ~0u >> (32 - bits);
        };
        scatter(step.source(source + r), elements);
        if (!step.warp.marked_planes || !step.warp.marks[step.source_place(source + r)].lanes) continue;
        Plane words;
        EVERY_LANE(lane)
            if (const Unset value = unset_sources(step, source + r, 1, lane); (words[lane] = value.bits)) unset.found(value.origin);
        scatter(words, unset.bits);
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

// An unset element spoils its row or column of the result, unless it is an integer that meets only zeros.
__attribute__((noinline)) static void follow_product(Step& step, const Product& product, const Matrices& matrices, const UnsetElements (&unset)[2], int c)
{
    u32 origins[2][MAX_N] = {};
    for (int side = 0; side < 2; ++side) {
        const u32 lines = side ? product.n : product.m, across = side ? product.m : product.n;
        for (u32 k = 0; unset[side].origin && k < product.k; ++k) {
            u32 counts = product.is_float | product.is_xor;
            for (u32 at = k * across; at < (k + 1) * across; ++at) counts |= matrices.elements[!side][at] | (unset[!side].origin ? unset[!side].bits[at] : 0);
            for (u32 line = 0; counts && line < lines; ++line)
                if (unset[side].bits[k * lines + line]) origins[side][line] = unset[side].origin;
        }
    }
    for (int r = 0, per_tile = product.m / 4; r < step.instruction->results; ++r) {
        const int result = step.result_place(r);
        if (step.source(1)[0]) move_marks(step, result, step.source_place(c + r), ALL_LANES);
        else clear_marks(step.warp, result, ALL_LANES);
        EACH_LANE(lane, unset[0].origin || unset[1].origin ? ALL_LANES : 0) {
            const u32 row = origins[0][r % per_tile / 2 * 8 + lane / 4], column = origins[1][r / per_tile * 8 + r % 2 + lane % 4 * 2];
            if (row || column) mark(step.warp, result, lane, {~0u, row ? row : column});
        }
    }
}

// The sources after the first are whether to add C, and then A, B and C.
OPERATION(multiply, OWN)
{
    require_whole_warp(step);
    Product product;
    memcpy(&product, step.source(0).words, sizeof product);
    Matrices matrices;
    UnsetElements unset[2];
    const int b = read_operand(step, product, 0, 2, matrices.elements[0], unset[0]);
    const int c = read_operand(step, product, 1, b, matrices.elements[1], unset[1]);
    if (step.warp.marked_planes || unset[0].origin || unset[1].origin) follow_product(step, product, matrices, unset, c);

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

// ---- The sums of an asynchronous product count as unset until it is waited for, but the next may add to them.
// Unoptimised code moves them about meanwhile, so only the optimised is held to this.

static inline void end_product(Warp& warp, int place)
{
    if (warp.marks[place].group) clear_marks(warp, place, warp.marks[place].whole), warp.marks[place].group = 0;
}

// The sources of these two are the sums.
OPERATION(continue_product, OWN)
{
    for (int number = 0; step.warp.marked_planes && number < step.instruction->count; ++number) end_product(step.warp, step.source_place(number));
}

OPERATION(start_product, OWN)
{
    if (!is_checked(step) || !step.launch.request.is_optimised) return;
    Warp& warp = step.warp;
    const u32 origin = add_origin(step.launch, UNWAITED_PRODUCT, step.party(0));
    for (int number = 0; number < step.instruction->count; ++number) {
        const int place = step.source_place(number);
        mark_whole(warp, place, ~warp.marks[place].lanes, origin, warp.product_groups + 1);
    }
}

// The offset is how many of the latest groups stay in flight.
OPERATION(wait_for_products)
{
    Warp& warp = step.warp;
    for (int place = 0; place < warp.marked_end; ++place)
        if (warp.marks[place].group + step.instruction->offset <= warp.product_groups) end_product(warp, place);
}
