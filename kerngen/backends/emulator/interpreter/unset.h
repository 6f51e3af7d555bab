// Which bits of registers and of memory have no value, and where they came from.
#pragma once

#include "races.h"

constexpr size_t MAX_ORIGINS = 1 << 16;  // after which each instruction's latest stands for its others

// Only for memory and lanes does the thread matter.
__attribute__((noinline)) static u32 add_origin(Launch& launch, Kind kind, Party party)
{
    launch.latest_origins.resize(launch.kernel.code.size());
    u32& latest = launch.latest_origins[party.site.pc];
    if (launch.origins[latest].kind != kind || ((kind == UNSET_MEMORY || kind == ABSENT_LANE) && launch.origins.size() < MAX_ORIGINS)) {
        latest = launch.origins.size();
        party.site = party.site.lasting();
        launch.origins.push_back({kind, party});
    }
    return latest;
}

// Unoptimised code has branches where the GPU only selects, and the optimised shows those that it does take.
__attribute__((noinline)) static void reach(Step& step, int lane, Unset value, Sink sink)
{
    const Origin& origin = step.launch.origins[value.origin];
    const Request& request = step.launch.request;
    if (request.allows(origin.kind) || (sink == BRANCH && !request.is_optimised && origin.kind != UNSET_LOCAL)) return;
    if (!step.cluster.unset.kind) step.cluster.unset = {origin.kind, step.party(lane), origin.party, 0, sink};
}

static inline void report_unset(const Cluster& cluster)
{
    if (cluster.unset.kind) throw cluster.unset;
}

// ---- The planes of a warp's stack.

static inline void clear_marks(Warp& warp, int place, u32 lanes)
{
    Marks& marks = warp.marks[place];
    if (!(marks.lanes & lanes)) return;
    marks.whole &= ~lanes;
    warp.marked_planes -= !(marks.lanes &= ~lanes);
}

static inline void add_marks(Warp& warp, int place, u32 lanes)
{
    warp.marked_planes += !warp.marks[place].lanes;
    warp.marked_end = most(warp.marked_end, place + 1);
    warp.marks[place].lanes |= lanes;
}

static inline void mark_whole(Warp& warp, int place, u32 lanes, u32 origin, u32 group = 0)
{
    if (!lanes) return;
    Marks& marks = warp.marks[place];
    if (marks.origin != origin || marks.group != group) {
        EACH_LANE(lane, marks.whole & ~lanes) warp.details[place][lane] = {~0u, marks.origin};
        marks.whole = 0, marks.origin = origin, marks.group = group;
    }
    add_marks(warp, place, lanes);
    marks.whole |= lanes;
}

static void mark(Warp& warp, int place, int lane, Unset value)
{
    clear_marks(warp, place, 1u << lane);
    if (value.bits) add_marks(warp, place, 1u << lane), warp.details[place][lane] = value;
}

static inline Unset peek_unset(const Warp& warp, int place, int lane)
{
    const Marks& marks = warp.marks[place];
    return !(marks.lanes >> lane & 1) ? Unset{} : marks.whole >> lane & 1 ? Unset{~0u, marks.origin} : warp.details[place][lane];
}

static Unset read_unset(Step& step, int place, int lane)
{
    Unset value = peek_unset(step.warp, place, lane);
    if (value.bits && !value.origin) value.origin = add_origin(step.launch, UNSET_LOCAL, step.party(lane));
    return value;
}

// Of several sources of the present instruction together.
static Unset unset_sources(Step& step, int first, int count, int lane)
{
    Unset all = {};
    for (int number = first + count; step.warp.marked_planes && number-- > first;)
        if (const Unset each = read_unset(step, step.source_place(number), lane); each.bits) all = {all.bits | each.bits, each.origin};
    return all;
}

static void use(Step& step, int place, u32 lanes, Sink sink)
{
    if ((lanes &= step.warp.marks[place].lanes)) reach(step, first_lane(lanes), read_unset(step, place, first_lane(lanes)), sink);
}

__attribute__((noinline)) static void move_some_marks(Step& step, int to, int from, u32 lanes)
{
    Warp& warp = step.warp;
    const Marks source = warp.marks[from];
    EACH_LANE(lane, source.lanes & ~source.whole & lanes) mark(warp, to, lane, read_unset(step, from, lane));
    if (const u32 whole = source.whole & lanes)
        mark_whole(warp, to, whole, source.origin ? source.origin : add_origin(step.launch, UNSET_LOCAL, step.party(first_lane(whole))), source.group);
}

static inline void move_marks(Step& step, int to, int from, u32 lanes)
{
    if (!step.warp.marked_planes) return;
    const u32 unset = step.warp.marks[from].lanes & lanes;
    clear_marks(step.warp, to, lanes & ~unset);
    if (unset) move_some_marks(step, to, from, unset);
}

static inline void move_plane(Step& step, int to, int from, u32 lanes)
{
    blend(step.warp.stack[to], step.warp.stack[from], lanes);
    move_marks(step, to, from, lanes);
}

OPERATION(move, MOVES)
{
    for (int number = 0; number < step.instruction->results; ++number) {
        step.put(number, step.source(number));
        move_marks(step, step.result_place(number), step.source_place(number), step.mask);
    }
}

// Its results have no value yet, nor have `mode` planes of local memory from `offset` on.
OPERATION(poison, OWN)
{
    Plane poison;
    EVERY_LANE(lane) poison[lane] = POISON;
    const Instruction& instruction = *step.instruction;
    for (int number = -int(instruction.mode); number < instruction.results; ++number) {
        const int place = number < 0 ? step.place_of(instruction.offset + ~number) : step.result_place(number);
        step.assign(step.warp.stack[place], poison);
        if (is_checked(step)) mark_whole(step.warp, place, step.mask, 0);
    }
}

// ---- Memory. Each of these takes the word, or the part of one, that lies `at` bytes into an access.

static inline u32 low_bytes(u32 size) { return size >= 4 ? ~0u : (1u << 8 * size) - 1; }

static inline int local_place(const Warp& warp, const Place& place, u32 at)
{
    return (place.at - reinterpret_cast<char*>(warp.stack)) / sizeof(Plane) + at / 4;
}

static inline u32 unset_bits(const Shadow& shadow, u64 offset, u32 size)
{
    u32 bits = 0;
    Place::copy_word(&bits, shadow.changes + offset, size);
    return (bits ^ shadow.starts_unset) & low_bytes(size);
}

static inline bool has_unset(const Place& place, u32 size)
{
    if (!place.shadow || size < 4) return place.shadow && unset_bits(*place.shadow, place.offset, size);
    const char* const changes = place.shadow->changes + place.offset;
    u32 bits = 0;
    for (u32 at = 0, start = place.shadow->starts_unset, word; at < size; at += 4) memcpy(&word, changes + at, 4), bits |= word ^ start;
    return bits;
}

// For whole words.
static inline void store_set(const Place& place, u32 size)
{
    char* const changes = place.shadow->changes + place.offset;
    for (u32 at = 0, start = place.shadow->starts_unset; at < size; at += 4) memcpy(changes + at, &start, 4);
}

static inline Unset load_unset(Step& step, int lane, const Place& place, u32 at, u32 size)
{
    if (place.shadow) {
        const u32 bits = unset_bits(*place.shadow, place.offset + at, size);
        const u32 origin = bits && place.shadow->has_origins ? place.shadow->origins[(place.offset + at) / 4] : 0;
        return {bits, bits && !origin ? add_origin(step.launch, UNSET_MEMORY, step.party(lane, place.address + at)) : origin};
    }
    if (!place.is_local() || !step.warp.marked_planes) return {};
    const Unset word = read_unset(step, local_place(step.warp, place, at), lane);
    return {word.bits >> place.address % 4 * 8 & low_bytes(size), word.origin};
}

__attribute__((noinline)) static void store_origin(Step& step, int lane, const Place& place, u32 at, u32 origin)
{
    Shadow& shadow = *place.shadow;
    if (!shadow.origins.data()) shadow.origins.allocate((shadow.cell_count << shadow.cell_shift) / 4 + 1);
    u32& own = shadow.origins[(place.offset + at) / 4];
    if (shadow.judged && !own) step.launch.leaks.push_back({&shadow, (place.offset + at) / 4 * 4, step.party(lane, (place.address + at) / 4 * 4, WRITES)});
    own = origin, shadow.has_origins = true;
}

static inline void store_unset(Step& step, int lane, const Place& place, u32 at, u32 size, Unset value)
{
    value.bits &= low_bytes(size);
    if (place.shadow) {
        const u32 changes = value.bits ^ place.shadow->starts_unset;
        Place::copy_word(place.shadow->changes + place.offset + at, &changes, size);
        if (value.bits) store_origin(step, lane, place, at, value.origin);
    } else if (place.is_local() && (step.warp.marked_planes || value.bits)) {
        const int plane = local_place(step.warp, place, at), shift = place.address % 4 * 8;
        const Unset word = peek_unset(step.warp, plane, lane);
        mark(step.warp, plane, lane, {(word.bits & ~(low_bytes(size) << shift)) | value.bits << shift, value.bits ? value.origin : word.origin});
    }
}

// The first unset value that the launch stored in an output and left there.
static Fault first_leak(const Launch& launch)
{
    for (const Leak& leak : launch.leaks) {
        const Origin& origin = launch.origins[leak.shadow->origins[leak.offset / 4]];
        for (u32 byte = 0; byte < 4 && !launch.request.allows(origin.kind); ++byte)
            if (leak.shadow->judged[leak.offset + byte] && unset_bits(*leak.shadow, leak.offset + byte, 1)) {
                Party party = leak.party;
                party.address += byte;
                return {origin.kind, party, origin.party, 0, OUTPUT};
            }
    }
    return {};
}
