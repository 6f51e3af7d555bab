// Operations of the lanes in a mask, which wait for one another even if they come by different instructions.
#pragma once

#include "unset.h"

// lowering/warps.py mirrors these.
enum Collective : u32 {
    SYNC, SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_BUTTERFLY, SHUFFLE_INDEX, BALLOT, MATCH,
    SUM, AND, OR, XOR, LEAST, MOST,
};

// Each lane has offered its value, and its `b` and `c` in one word. A lane that is absent gives poison.
static inline void shuffle(Step& step, Collective kind, u32 lanes)
{
    Warp& warp = step.warp;
    const u32 lacking = is_checked(step) ? warp.has_unset_offer | ~lanes : 0;
    EACH_LANE(lane, lanes) {
        const u32 word = warp.offered[1][lane], b = word >> 16 & 31, segment = word >> 8 & 31;
        const int first = lane & segment, last = first | (word & 31 & ~segment);
        const int wanted = kind == SHUFFLE_UP ? lane - b : kind == SHUFFLE_DOWN ? lane + b
                         : kind == SHUFFLE_BUTTERFLY ? lane ^ b : first | (b & ~segment);
        const bool is_in_range = kind == SHUFFLE_UP ? wanted >= last : wanted <= last;
        const int source = is_in_range ? wanted : lane;
        warp.results[0][lane] = lanes >> source & 1 ? warp.offered[0][source] : POISON;
        warp.results[1][lane] = -u32(is_in_range);
        if (!(lacking >> source & 1)) continue;
        const Party shuffler = {warp.first_thread + lane, step.cluster.number, warp.meeting_sites[lane], 0, u64(source)};
        warp.unset_results[lane] = lanes >> source & 1 ? warp.unset_offers[source] : Unset{~0u, add_origin(step.launch, ABSENT_LANE, shuffler)};
        warp.has_unset_result |= 1u << lane;
    }
}

// An unset vote spoils only its own bit of a ballot.
static void follow_offers(Warp& warp, Collective kind, u32 lanes)
{
    const u32 unset = warp.has_unset_offer & lanes;
    EACH_LANE(lane, lanes) warp.unset_results[lane] = {kind == BALLOT ? unset : ~0u, warp.unset_offers[first_lane(unset)].origin};
    warp.has_unset_result |= lanes;
}

static void complete(Step& step, Collective kind, u32 lanes)
{
    Warp& warp = step.warp;
    const Plane &a = warp.offered[0], &b = warp.offered[1];
    if (is_checked(step)) join_lanes(step.launch, warp, lanes, kind == SYNC);
    if (kind == SYNC) return;
    if (kind <= SHUFFLE_INDEX) return shuffle(step, kind, lanes);
    if (warp.has_unset_offer & lanes) follow_offers(warp, kind, lanes);

    u32 total = kind == AND || kind == LEAST ? ~0u : 0;
    EACH_LANE(lane, lanes) {
        const u32 value = a[lane];
        total = kind == SUM ? total + value : kind == AND ? total & value : kind == OR ? total | value
              : kind == XOR ? total ^ value : kind == LEAST ? least(total, value) : kind == MOST ? most(total, value)
              : total | (value & 1u << lane);
    }
    EACH_LANE(lane, lanes) {
        if (kind == MATCH) {
            total = 0;
            EACH_LANE(other, lanes) total |= u32(a[other] == a[lane] && b[other] == b[lane]) << other;
        }
        warp.results[0][lane] = total;
        warp.results[1][lane] = lanes;
    }
}

// An operation takes place once all lanes of its mask that have not exited wait for it, with the same mask.
static void hold_meetings(Step& step)
{
    Warp& warp = step.warp;
    const Plane &masks = warp.offered[2], &kinds = warp.offered[3];
    for (u32 rest = warp.meeting; rest;) {
        const u32 mask = masks[first_lane(rest)], kind = kinds[first_lane(rest)];
        Plane agrees;
        EVERY_LANE(lane) agrees[lane] = (masks[lane] ^ mask) | (kinds[lane] ^ kind) ? 0 : ~0u;
        const u32 lanes = lanes_where(agrees) & rest;
        rest &= ~lanes;
        if (mask & warp.live & ~lanes) continue;
        complete(step, Collective(kind), lanes);
        warp.meeting &= ~lanes;
        warp.parked &= ~lanes;
    }
}

// The sources are two values and the mask. `collect` then gives the outcome.
OPERATION(meet, OWN)
{
    Warp& warp = step.warp;
    if (const u32 left_out = step.mask & ~lanes_where(step.source(2))) throw Fault{NOT_IN_MASK, step.party(first_lane(left_out))};
    Plane kind;
    EVERY_LANE(lane) kind[lane] = step.instruction->mode;
    for (int number = 0; number < 3; ++number) step.assign(warp.offered[number], step.source(number));
    step.assign(warp.offered[3], kind);

    EACH_LANE(lane, is_checked(step) && step.instruction->mode && (step.mask & step.source(2)[0]) != ALL_LANES ? step.mask : 0) warp.meeting_sites[lane] = step.site();
    warp.has_unset_offer &= ~step.mask;
    if (warp.marked_planes) {
        use(step, step.source_place(2), step.mask, ADDRESS);
        EACH_LANE(lane, step.mask & (warp.marks[step.source_place(0)].lanes | warp.marks[step.source_place(1)].lanes)) {
            const Unset second = unset_sources(step, 1, 1, lane);
            if (second.bits && step.instruction->mode <= SHUFFLE_INDEX) reach(step, lane, second, ADDRESS);
            warp.unset_offers[lane] = second.bits ? Unset{~0u, second.origin} : unset_sources(step, 0, 1, lane);
            warp.has_unset_offer |= 1u << lane;
        }
    }

    const u32 parked = warp.parked;
    warp.meeting |= step.mask;
    warp.parked |= step.mask;
    hold_meetings(step);
    if (warp.parked != parked) step.stop = 0;
}

OPERATION(collect)
{
    Warp& warp = step.warp;
    step.put(0, warp.results[0]), step.put(1, warp.results[1]);
    EACH_LANE(lane, warp.has_unset_result & step.mask) mark(warp, step.result_place(0), lane, warp.unset_results[lane]);
    warp.has_unset_result &= ~step.mask;
}

static inline void require_whole_warp(Step& step)
{
    if (step.mask != ALL_LANES) throw Fault{PARTIAL_WARP, step.party(first_lane(step.mask))};
}

// Each lane reads the first source in the lane that the second names.
OPERATION(gather, OWN)
{
    require_whole_warp(step);
    Plane result;
    EVERY_LANE(lane) result[lane] = step.source(0)[step.source(1)[lane] % LANES];
    if (step.warp.marked_planes && step.warp.marks[step.source_place(0)].lanes) {
        Unset unset[LANES];
        EVERY_LANE(lane) unset[lane] = read_unset(step, step.source_place(0), step.source(1)[lane] % LANES);
        EVERY_LANE(lane) mark(step.warp, step.result_place(0), lane, unset[lane]);
    } else if (step.warp.marked_planes) {
        clear_marks(step.warp, step.result_place(0), ALL_LANES);
    }
    step.put(0, result);
}
