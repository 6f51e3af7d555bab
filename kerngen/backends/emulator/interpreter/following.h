// Follows unset values through instructions, bit by bit where that is needed to tell that one does no harm.
//
//   USES        its sources must be set, and so are its results
//   ACCESSES    its address must be set, and it follows the rest itself
//   MIXES       any unset bit of a source spoils all of the result
//   CARRIES     it spoils the bits from its own upwards
//   SUBTRACTS   the same, unless both sides have it, as when a scan takes a thread's own sum off again
//   MULTIPLIES  the same, unless the other factor is zero
//   BITWISE     it spoils the bits that change with it
//   MOVES, OWN  the instruction follows them itself
#pragma once

#include "unset.h"

constexpr int MAX_SOURCES = 3, MAX_RESULTS = 2;  // of a bitwise instruction

static Flow flow_of(const Operation& operation)
{
    static const struct {
        Flow flow;
        const char* names;
    } exceptions[] = {
        {CARRIES, " add32 add64 mul64 "},
        {SUBTRACTS, " sub32 sub64 "},
        {MULTIPLIES, " mul32 mad32 "},
        {BITWISE, " bit_and bit_or bit_xor bit_table choose shl32 shl64 shr_u32 shr_u64 shr_s32 shr_s64 "
                  " extract_u extract_s insert reverse permute_bytes widen flush "},
    };
    const size_t length = strlen(operation.name);
    for (const auto& [flow, names] : exceptions)
        for (const char* at = names; (at = strstr(at + 1, operation.name));)
            if (at[-1] == ' ' && at[length] == ' ') return flow;
    return operation.flow;
}

// Runs the instruction with each source's unset bits as zeros and as ones.
static void try_bits(Step& step, u32 lanes, Plane (&changes)[MAX_RESULTS])
{
    static const int slots[] = {0, 1, 2, 3, 4};
    Instruction instruction = *step.instruction;
    const int results = instruction.results, sources = instruction.count - results;
    Plane planes[MAX_RESULTS + MAX_SOURCES], bits[MAX_SOURCES], first[MAX_RESULTS];
    u32 varied = 0;
    for (int number = 0; number < sources; ++number) {
        const int place = step.source_place(number);
        const Marks& marks = step.warp.marks[place];
        EVERY_LANE(lane) bits[number][lane] = blended(marks.whole, lane, ~0u, 0);
        EACH_LANE(lane, marks.lanes & ~marks.whole & lanes) bits[number][lane] = step.warp.details[place][lane].bits;
        varied |= u32(bool(marks.lanes & lanes)) << number;
    }
    Step trial = step;
    instruction.operands = slots, trial.instruction = &instruction, trial.planes = planes, trial.mask = ALL_LANES;
    for (u32 ones = 0; ones <= varied; ++ones) {
        if (ones & ~varied) continue;
        for (int number = 0; number < sources; ++number) {
            const Plane& given = step.source(number);
            EVERY_LANE(lane) planes[results + number][lane] = (given[lane] & ~bits[number][lane]) | (bits[number][lane] & -(ones >> number & 1));
        }
        instruction.run(trial);
        for (int number = 0; number < results; ++number) {
            if (!ones) first[number] = planes[number];
            EVERY_LANE(lane) changes[number][lane] |= planes[number][lane] ^ first[number][lane];
        }
    }
}

static u64 carried_bits(Step& step, int lane)
{
    const Instruction& instruction = *step.instruction;
    const int words = instruction.results;
    const auto bits = [&](int number) {
        const auto word = [&](int at) { return u64(peek_unset(step.warp, step.source_place(words * number + at), lane).bits); };
        return word(0) | (words > 1 ? word(1) << 32 : 0);
    };
    const auto origin = [&](int number) { return unset_sources(step, words * number, words, lane).origin; };
    const auto is_zero = [&](int number) { return !bits(number) && !step.source(number)[lane]; };
    if (instruction.flow == SUBTRACTS && origin(0) == origin(1)) return 0;
    const u64 first = instruction.flow == MULTIPLIES && (is_zero(0) || is_zero(1)) ? 0 : bits(0) | bits(1);
    const u64 all = first | (instruction.count > 3 * words ? bits(2) : 0);
    return all | -all;
}

// Before it runs, since a result may take a source's place.
static void follow_arithmetic(Step& step)
{
    Warp& warp = step.warp;
    const Instruction& instruction = *step.instruction;
    const int sources = instruction.count - instruction.results;
    u32 lanes = 0, origin = 0;
    for (int number = 0; number < sources; ++number) lanes |= warp.marks[step.source_place(number)].lanes & step.mask;
    for (int number = 0; number < sources && lanes && !origin && instruction.flow == MIXES; ++number)
        if (const int place = step.source_place(number); !(lanes & ~warp.marks[place].whole)) origin = read_unset(step, place, first_lane(lanes)).origin;

    Plane changes[MAX_RESULTS] = {};
    if (lanes && instruction.flow == BITWISE) try_bits(step, lanes, changes);
    EACH_LANE(lane, origin ? 0 : lanes) {
        const u32 own = unset_sources(step, 0, sources, lane).origin;
        if (instruction.flow != BITWISE) {
            const u64 bits = instruction.flow == MIXES ? ~0ull : carried_bits(step, lane);
            changes[0][lane] = bits, changes[1][lane] = bits >> 32;
        }
        for (int number = 0; number < instruction.results; ++number) mark(warp, step.result_place(number), lane, {changes[number][lane], own});
    }
    for (int number = 0; number < instruction.results; ++number) {
        clear_marks(warp, step.result_place(number), step.mask & ~lanes);
        if (origin) mark_whole(warp, step.result_place(number), lanes, origin);
    }
}

__attribute__((noinline)) static void follow_marks(Step& step)
{
    const Instruction& instruction = *step.instruction;
    const Flow flow = instruction.flow;
    const bool is_pure = flow >= MIXES && flow <= MOVES;
    const int guard = instruction.guard == NO_GUARD ? -1 : step.place_of(instruction.guard);
    const u32 undecided = step.warp.marks[guard].lanes & step.strand.lanes;
    const u32 origin = undecided ? read_unset(step, guard, first_lane(undecided)).origin : 0;
    if (!is_pure) use(step, guard, undecided, BRANCH);

    const int used = flow == USES ? instruction.count - instruction.results : flow == ACCESSES ? 2 : 0;
    for (int number = 0; number < used; ++number) use(step, step.source_place(number), step.mask, ADDRESS);
    for (int number = 0; flow == USES && number < instruction.results; ++number) clear_marks(step.warp, step.result_place(number), step.mask);
    if (is_pure && flow != MOVES) follow_arithmetic(step);
    if (step.mask) instruction.run(step);
    for (int number = 0; is_pure && number < instruction.results; ++number) mark_whole(step.warp, step.result_place(number), undecided, origin);
}

// Runs an instruction of a warp that has unset values. Most touch none of them.
static inline void follow(Step& step)
{
    const Instruction& instruction = *step.instruction;
    // The plane before a frame is a spare one.
    const Marks* const marks = step.warp.marks + step.strand.frame->base;
    const auto is_marked = [&](const Instruction& each) {
        u32 lanes = marks[most(each.guard, -1)].lanes;
        for (int number = 0; number < each.count; ++number) lanes |= marks[most(each.operands[number], -1)].lanes;
        return lanes & step.strand.lanes;
    };
    step.repeats = 0;
    if (is_marked(instruction)) {
        follow_marks(step);
    } else if (step.mask) {
        while (step.repeats < instruction.repeats && !is_marked((&instruction)[step.repeats + 1])) ++step.repeats;
        instruction.run(step);
    }
    step.repeats = INT32_MAX;
}
