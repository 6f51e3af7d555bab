// CUDA's qualifiers, types and built-in functions, for the host's compiler.
#pragma once

#define _GLIBCXX_BITS_SPECFUN_H  // leaves out Bessel functions and their kin, most of <math.h>'s compile time
#include <math.h>
#include <stdlib.h>

#include "kerngen_fibers.h"

#define __global__
#define __device__
#define __host__
#define __shared__ thread_local
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

constexpr int warpSize = 32;

// Vector types.

#define KERNGEN_VECTORS(name, T)                                                   \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                             \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };  \
    static inline name##2 make_##name##2(T x, T y) { return {x, y}; }              \
    static inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

KERNGEN_VECTORS(char, signed char)
KERNGEN_VECTORS(uchar, unsigned char)
KERNGEN_VECTORS(short, short)
KERNGEN_VECTORS(ushort, unsigned short)
KERNGEN_VECTORS(int, int)
KERNGEN_VECTORS(uint, unsigned)
KERNGEN_VECTORS(longlong, long long)
KERNGEN_VECTORS(ulonglong, unsigned long long)
KERNGEN_VECTORS(float, float)
KERNGEN_VECTORS(double, double)

// Bits and arithmetic.

namespace emulator {

template <class To, class From>
static inline To bits_as(From from)
{
    To to = {};
    __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

template <class T>
struct Same {
    using type = T;
};

}  // namespace emulator

static inline int __float_as_int(float x) { return emulator::bits_as<int>(x); }
static inline unsigned __float_as_uint(float x) { return emulator::bits_as<unsigned>(x); }
static inline float __int_as_float(int x) { return emulator::bits_as<float>(x); }
static inline float __uint_as_float(unsigned x) { return emulator::bits_as<float>(x); }
static inline long long __double_as_longlong(double x) { return emulator::bits_as<long long>(x); }
static inline double __longlong_as_double(long long x) { return emulator::bits_as<double>(x); }
static inline double __hiloint2double(int high, int low) { return emulator::bits_as<double>(int2{low, high}); }

static inline int __popc(unsigned x) { return __builtin_popcount(x); }
static inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
static inline int __ffs(int x) { return __builtin_ffs(x); }
static inline int __ffsll(long long x) { return __builtin_ffsll(x); }
static inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
static inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

// As on the GPU, a NaN loses to a number.
template <class A, class B>
static inline auto min(A a, B b) -> decltype(a + b) { return b < a || a != a ? b : a; }
template <class A, class B>
static inline auto max(A a, B b) -> decltype(a + b) { return b > a || a != a ? b : a; }

// Barriers and fences. Only one thread runs at a time, so a fence need only let the others run.

static inline void __syncthreads() { emulator::barrier(false); }
static inline int __syncthreads_count(int vote) { return emulator::barrier(vote); }
static inline int __syncthreads_or(int vote) { return emulator::barrier(vote) > 0; }
static inline int __syncthreads_and(int vote) { return emulator::barrier(!vote) == 0; }
static inline void __syncwarp(unsigned mask = ~0u) { emulator::meet(mask); }
static inline void __threadfence() { emulator::pause(); }
static inline void __threadfence_block() { emulator::pause(); }
static inline void __nanosleep(unsigned) { emulator::pause(); }

// Shuffles and votes.

namespace emulator {

template <class T>
static inline T shuffle(unsigned mask, T value, int source)
{
    static_assert(sizeof(T) <= 8, "a shuffle moves at most 8 bytes");
    const auto read = [&](const unsigned long long* values, unsigned) { return values[source]; };
    return bits_as<T>(exchange(mask, bits_as<unsigned long long>(value), read));
}

}  // namespace emulator

template <class T>
static inline T __shfl_sync(unsigned mask, T value, int source, int width = 32)
{
    return emulator::shuffle(mask, value, (emulator::lane() & -width) | (source & (width - 1)));
}

template <class T>
static inline T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32)
{
    const unsigned lane = emulator::lane();
    return emulator::shuffle(mask, value, lane % width >= delta ? lane - delta : lane);
}

template <class T>
static inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32)
{
    const unsigned lane = emulator::lane();
    return emulator::shuffle(mask, value, lane % width + delta < width ? lane + delta : lane);
}

template <class T>
static inline T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32)
{
    const int lane = emulator::lane(), source = lane ^ (flip & 31);
    return emulator::shuffle(mask, value, source / width > lane / width ? lane : source);
}

static inline unsigned __ballot_sync(unsigned mask, int vote)
{
    return emulator::exchange(mask, vote != 0, [](const unsigned long long* votes, unsigned voters) {
        unsigned ballot = 0;
        for (int lane = 0; lane < 32; ++lane) ballot |= unsigned(votes[lane] & 1) << lane;
        return ballot & voters;
    });
}

static inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
static inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

// Lanes never run in step here, which CUDA permits.
static inline unsigned __activemask() { return 1u << emulator::lane(); }

// Atomics. One that changes nothing may be a spin, so it gives way.

namespace emulator {

template <class T>
static inline T replace(T* address, T value)
{
    const T old = *address;
    *address = value;
    if (old == value) pause();
    return old;
}

}  // namespace emulator

#define KERNGEN_ATOMIC(name, result)                                         \
    template <class T>                                                       \
    static inline T name(T* address, typename emulator::Same<T>::type value) \
    {                                                                        \
        const T old = *address;                                              \
        return emulator::replace<T>(address, result);                        \
    }

KERNGEN_ATOMIC(atomicAdd, old + value)
KERNGEN_ATOMIC(atomicSub, old - value)
KERNGEN_ATOMIC(atomicExch, value)
KERNGEN_ATOMIC(atomicMin, min(old, value))
KERNGEN_ATOMIC(atomicMax, max(old, value))
KERNGEN_ATOMIC(atomicAnd, old & value)
KERNGEN_ATOMIC(atomicOr, old | value)
KERNGEN_ATOMIC(atomicXor, old ^ value)
KERNGEN_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
KERNGEN_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)

template <class T>
static inline T atomicCAS(T* address, typename emulator::Same<T>::type expected, typename emulator::Same<T>::type value)
{
    return emulator::replace<T>(address, *address == expected ? value : *address);
}

// Loads. A texture object is the address of a Texture, and reads as zero outside it.

using cudaTextureObject_t = unsigned long long;

namespace emulator {

struct Texture {
    const void* base;
    long long elements;
};

}  // namespace emulator

template <class T>
static inline T tex1Dfetch(cudaTextureObject_t object, int index)
{
    const auto& texture = *reinterpret_cast<const emulator::Texture*>(object);
    return index >= 0 && index < texture.elements ? static_cast<const T*>(texture.base)[index] : T{};
}

template <class T>
static inline T __ldg(const T* address) { return *address; }
