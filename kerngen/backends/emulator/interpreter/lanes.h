// Turns a function of one lane's numbers into an instruction, as a loop that the compiler vectorises.
#pragma once

#include <utility>

#include "state.h"

template <class T, bool = sizeof(T) == 8>
struct Operand {
    const Plane& plane;
    Operand(const Step& step, int number) : plane(step.operand(number)) {}
    T operator[](int lane) const { return bits_as<T>(plane[lane]); }
};

template <class T>
struct Operand<T, true> {
    const Plane &low, &high;
    Operand(const Step& step, int number) : low(step.operand(number)), high(step.operand(number + 1)) {}
    T operator[](int lane) const { return bits_as<T>(u64(high[lane]) << 32 | low[lane]); }
};

template <class... Types>
constexpr int planes_before(int number)
{
    const int planes[] = {int(sizeof(Types) / 4)...};
    int total = 0;
    for (int i = 0; i < number; ++i) total += planes[i];
    return total;
}

template <auto function, class Result, class... Operands>
static inline void compute(Step& step, Operands... operands)
{
    const u32 mode = step.instruction->mode, mask = step.mask;
    Plane &low = step.result(0), &high = step.result(sizeof(Result) / 8);
    EVERY_LANE_ALONE(lane) {
        const Result result = function(mode, operands[lane]...);
        if constexpr (sizeof(Result) == 4) {
            low[lane] = blended(mask, lane, bits_as<u32>(result), low[lane]);
        } else {
            low[lane] = blended(mask, lane, bits_as<u64>(result), low[lane]);
            high[lane] = blended(mask, lane, bits_as<u64>(result) >> 32, high[lane]);
        }
    }
}

template <auto function, class Result, class... Types, size_t... numbers>
static inline void compute(Step& step, Result (*)(u32, Types...), std::index_sequence<numbers...>)
{
    const int repeats = least(step.instruction->repeats, step.repeats);
    Step own = step;  // which the planes cannot alias
    for (int done = 0; done <= repeats; ++done, ++own.instruction)
        compute<function, Result>(own, Operand<Types>(own, planes_before<Result, Types...>(numbers + 1))...);
    step.strand.pc += repeats;
    step.launch.steps += repeats;
}

template <class Result, class... Types>
constexpr auto numbers_of(Result (*)(u32, Types...)) { return std::index_sequence_for<Types...>(); }

// Defines both the function of one lane, which takes the instruction's mode first, and the instruction.
#define LANEWISE(Result, name, ...)                                          \
    static inline Result name(u32 mode, __VA_ARGS__);                        \
    OPERATION(name, MIXES) { compute<name>(step, name, numbers_of(name)); }  \
    static inline Result name(u32 mode, __VA_ARGS__)

// A comparison's mode has a bit for each outcome that makes it true.
template <class T>
static inline u32 compare(u32 mode, T a, T b)
{
    const u32 outcome = a < b ? 1 : a == b ? 2 : a > b ? 4 : 8;
    return mode & outcome ? ~0u : 0;
}

LANEWISE(u32, choose, u32 a, u32 b, u32 condition) { return condition ? a : b; }
