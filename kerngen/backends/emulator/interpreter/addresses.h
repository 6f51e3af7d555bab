// Where an address leads. Every access is held against the memory that the kernel was given.
//
// A global address is the host's own. The others are told apart by their high word.
//   Shared: the low word has the offset in 18 bits, then the array's number in 6, then any other block's rank + 1.
//   Local:  the low word is an offset from LOCAL_START. The high one may have its variable's first word and length.
#pragma once

#include "unset.h"

constexpr u32 SHARED_WINDOW = 0xe0000000, LOCAL_WINDOW = 0xf0000000, LOCAL_START = 0x40000000;
constexpr u32 RANK_BIT = 24, EXTENT_BITS = 14;

static inline u64 shared_address(u32 low) { return u64(SHARED_WINDOW) << 32 | low; }

// From three sources on: the low word, the high word and the instruction's offset.
static inline u64 address_of(const Step& step, int lane, int source = 0)
{
    const u64 base = step.wide_source(source, lane), sum = base + step.instruction->offset;
    return step.instruction->mode & WINDOWED ? base >> 32 << 32 | u32(sum) : sum;
}

static inline bool holds(const Region& region, u64 address, u64 size)
{
    return address - region.begin < region.size && size <= region.size - (address - region.begin);
}

// A watched array has the last word on its memory. Other regions may overlap, and any of them will do.
static inline const Region* region_of(Launch& launch, u64 address, u64 size, bool writes)
{
    const auto serves = [&](const Region& region) {
        return region.inside ? holds(region, address, 1) : holds(region, address, size) && (region.writable || !writes);
    };
    if (serves(*launch.latest)) return launch.latest;
    const Region* const regions = launch.request.regions;
    for (const Region* region = regions; region < regions + launch.request.region_count; ++region)
        if (serves(*region)) return launch.latest = region;
    return nullptr;
}

[[noreturn]] __attribute__((noinline)) static void refuse(Kind kind, Step& step, int lane, u64 address, u32 size, u32 manner, s64 value = 0)
{
    throw Fault{kind, step.party(lane, address, manner), {}, size, value};
}

static inline Place global_place(Launch& launch, const Region& region, u64 address)
{
    Place place = {address, reinterpret_cast<char*>(address)};
    if (launch.request.is_checked && region.writable) {
        Shadow& shadow = launch.shadows[&region - launch.request.regions];
        if (!shadow.cell_count) shadow.allocate(region.size, region.item_size, region.changes, region.starts_unset), shadow.judged = region.judged;
        place.shadow = &shadow, place.offset = address - region.begin;
    }
    return place;
}

static inline Place shared_place(const Step& step, Block& block, u64 address)
{
    const u32 offset = address % (1 << OFFSET_BITS);
    return {address, block.shared.data() + offset, 4, is_checked(step) ? &block.shadow : nullptr, offset, &block};
}

// The size of a single access is also its alignment.
static Place find(Step& step, int lane, u64 address, u32 size, u32 manner, u32 alignment = 0)
{
    const u32 low = address, high = address >> 32;
    const Request& request = step.launch.request;
    // An atomic on a byte or a short is made of one on its word, which may stick out of the array.
    const bool may_stick_out = size == 4 && manner & (ATOMIC | GUESSES);
    Place place;

    if (high >= LOCAL_WINDOW) {
        const u64 offset = low - LOCAL_START;
        const u32 first = (high - LOCAL_WINDOW) >> EXTENT_BITS, words = high % (1 << EXTENT_BITS);
        const s64 within = s32(low - LOCAL_START - 4 * first);
        if (words && (within < 0 || within + size > 4 * words)) refuse(BAD_INDEX, step, lane, address, size, manner, within / size);
        if (offset + size > 4u * step.strand.frame->end) refuse(OUTSIDE, step, lane, address, size, manner);
        place = {address, reinterpret_cast<char*>(&step.warp.stack[offset / 4][lane]) + offset % 4, sizeof(Plane)};
    } else if (high == SHARED_WINDOW) {
        const u32 rank = low >> RANK_BIT, offset = low % (1 << OFFSET_BITS);
        const u32* const array = request.shared_arrays[(low >> OFFSET_BITS) % SHARED_ARRAYS];
        if (rank > step.cluster.blocks.size() || offset < array[0] || u64(offset) + (may_stick_out ? 1 : size) > array[1])
            refuse(OUTSIDE, step, lane, address, size, manner);
        place = shared_place(step, rank ? step.cluster.blocks[rank - 1] : step.block, address);
    } else {
        const Region* const region = region_of(step.launch, address, size, manner & WRITES);
        const auto has = [&](bool is_inside) { return bool(memchr(region->inside + (address - region->begin), is_inside, size)); };
        if (!region || !holds(*region, address, size) || (region->inside && has(false) && !(may_stick_out && has(true))))
            refuse(!region && region_of(step.launch, address, size, false) ? READ_ONLY : OUTSIDE, step, lane, address, size, manner);
        if (manner & WRITES && !region->writable) refuse(READ_ONLY, step, lane, address, size, manner);
        if (manner & STRONG) step.cluster.is_social = true;
        place = global_place(step.launch, *region, address);
    }

    alignment = alignment ? alignment : size;
    // The optimiser keeps a local array in registers or aligns it, so a vector there needs only whole words.
    if (high >= LOCAL_WINDOW && !request.is_optimised) alignment = least(alignment, 4u);
    if (low & (alignment - 1)) refuse(MISALIGNED, step, lane, address, size, manner, alignment);
    return place;
}

// Finds it, and checks the access.
static Place locate(Step& step, int lane, u64 address, u32 size, u32 manner, u32 alignment = 0)
{
    const Place place = find(step, lane, address, size, manner, alignment);
    if (place.shadow) check_races(step, lane, place, size, manner);
    return place;
}

// The address of a local variable. The offset is its place in the frame, and the mode is its size, if that is known.
OPERATION(local_address)
{
    const u32 offset = 4 * step.strand.frame->base + step.instruction->offset;
    const u32 first = offset / 4, words = (offset % 4 + step.instruction->mode + 3) / 4;
    const bool has_extent = step.instruction->mode && (first | words) >> EXTENT_BITS == 0;
    step.put(0, LOCAL_START + offset);
    step.put(1, LOCAL_WINDOW | (has_extent ? first << EXTENT_BITS | words : 0));
}

// For a matrix whose elements are then read one by one. The mode is the alignment, and the offset the lanes that count.
OPERATION(require_alignment, OWN)
{
    EACH_LANE(lane, step.mask & ALL_LANES >> (LANES - step.instruction->offset))
        if (step.source(0)[lane] % step.instruction->mode)
            refuse(MISALIGNED, step, lane, step.wide_source(0, lane), 0, 0, step.instruction->mode);
}

// The sources are a distance into a row, the row's bytes, and those of one step.
OPERATION(require_within_row)
{
    EACH_LANE(lane, step.instruction->mode & EXCUSED ? 0 : step.mask) {
        const u64 distance = step.wide_source(0, lane);
        const u32 size = step.source(3)[lane];
        if (distance >= step.source(2)[lane]) refuse(BAD_SUBSCRIPT, step, lane, 0, size, 0, s64(distance) / size);
    }
}
