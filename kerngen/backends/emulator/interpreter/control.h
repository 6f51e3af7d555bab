// Branches, calls and special registers.
#pragma once

#include <utility>

#include "barriers.h"

constexpr u64 FUNCTION_WINDOW = 0xc0000000ull << 32;  // a function's address is this plus its number

// Sends these lanes elsewhere. The rest of the strand goes on.
static inline void divert(Step& step, u32 lanes, int pc, const Frame* frame)
{
    step.warp.strands[step.warp.strand_count++] = {lanes, pc, frame};
    step.strand.lanes &= ~lanes;
    step.stop = 0;
}

// A loop that polls the same memory again may be waiting for another thread, so the others get their turn first.
OPERATION(branch)
{
    const int target = step.instruction->offset;
    if (target < step.strand.pc && step.warp.polled_addresses) {
        if (step.warp.polled_addresses == step.warp.polled_before) step.warp.polled |= POLLED_MEMORY;
        step.warp.polled_before = std::exchange(step.warp.polled_addresses, 0);
    }
    if (target < step.strand.pc && (step.warp.polled || --step.loops < 0)) {
        step.cluster.polled |= step.warp.polled ? step.warp.polled : RAN_LONG;
        step.warp.polled = 0;
        step.warp.yielded |= step.mask;
        step.stop = 0;
    }
    if (step.mask == step.strand.lanes) step.strand.pc = target;
    else divert(step, step.mask, target, step.strand.frame);
}

// The results and the other sources are the caller's planes for the result and the parameters.
// In the callee's frame those follow one another, from its start.
OPERATION(call, ACCESSES)
{
    const Instruction& call = *step.instruction;
    const Frame* const caller = step.strand.frame;
    Launch& launch = step.launch;
    for (u32 rest = step.mask; rest;) {
        const int first = first_lane(rest);
        const u64 address = step.wide_source(0, first), number = address - FUNCTION_WINDOW;
        u32 lanes = 0;
        EACH_LANE(lane, rest) lanes |= u32(step.wide_source(0, lane) == address) << lane;
        rest &= ~lanes;
        if (number == 0 || number >= launch.kernel.functions.size() || launch.kernel.functions[number].start < 0)
            throw Fault{BAD_CALL, step.party(first, address)};

        const Function& function = launch.kernel.functions[number];
        const int end = caller->end + most(function.planes, call.count - 2);
        if (end > launch.kernel.stack_planes) throw Fault{STACK_OVERFLOW, step.party(first)};
        const u64 key = (u64(caller->number) << 40) ^ (u64(step.strand.pc) << 16) ^ number;
        const Frame*& frame = launch.callees[key];
        if (!frame) {
            if (launch.spare_frames.empty()) launch.spare_frames.push_back(launch.frames.size()), launch.frames.emplace_back();
            const int place = launch.spare_frames.back();
            launch.spare_frames.pop_back();
            frame = &(launch.frames[place] = {caller, place, step.strand.pc - 1, caller->depth + 1, caller->end, end, key, 0});
        }
        frame->lanes += __builtin_popcount(lanes);

        for (int plane = call.results; plane < call.count - 2; ++plane) {
            blend(step.warp.stack[frame->base + plane], step.operand(plane + 2), lanes);
            move_marks(step, frame->base + plane, step.result_place(plane + 2), lanes);
        }
        divert(step, lanes, function.start, frame);
    }
}

OPERATION(exit)
{
    step.warp.live &= ~step.mask;
    step.strand.lanes &= ~step.mask;
    step.stop = 0;
    leave(step);
}

OPERATION(return)
{
    const Frame& frame = *step.strand.frame;
    if (!frame.caller) return run_exit(step);
    const Instruction& call = step.launch.kernel.code[frame.call];
    for (int plane = 0; plane < call.results; ++plane)
        move_plane(step, frame.caller->base + call.operands[plane], frame.base + plane, step.mask);
    divert(step, step.mask, frame.call + 1, frame.caller);
    if ((frame.lanes -= __builtin_popcount(step.mask)) == 0 && frame.number >= LASTING_FRAMES) {
        step.launch.callees.erase(frame.key);
        step.launch.spare_frames.push_back(frame.number);
    }
}

// The kernel's closing brace, which a `return` goes past.
OPERATION(reach_end)
{
    if (step.block.past_end < 0) step.block.past_end = step.party(first_lane(step.mask)).thread;
}

OPERATION(trap) { throw Fault{TRAP, step.party(first_lane(step.mask))}; }
OPERATION(fail_assertion)
{
    const int lane = first_lane(step.mask);
    throw Fault{ASSERTION, step.party(lane, step.wide_source(0, lane))};
}

OPERATION(thread_index) { step.put(0, step.warp.index[step.instruction->mode]); }
OPERATION(launch_value) { step.put(0, step.block.values[step.instruction->mode]); }
OPERATION(active_lanes) { step.put(0, step.mask); }

// It counts instructions, and a loop that reads it is taken to be waiting.
OPERATION(clock)
{
    step.put(0, step.launch.steps), step.put(1, step.launch.steps >> 32);
    step.loops = 0;
}

OPERATION(sleep) { step.loops = 0; }
