// CUDA's qualifiers, types and built-in functions, for the host's compiler.
#pragma once

#define _GLIBCXX_BITS_SPECFUN_H  // leaves out Bessel functions and their kin, most of <math.h>'s compile time
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kerngen_threads.h"

#ifdef KERNGEN_CHECKED
#define __shared__ thread_local __attribute__((aligned(65536)))  // so that no overrun lands in a neighbour
// Under the names that newer compilers call. Clang copies structs with these, so a macro would not do.
__asm__(".set memcpy, __tsan_memcpy; .set memmove, __tsan_memmove; .set memset, __tsan_memset");
#else
#define __shared__ thread_local
#endif

#define __global__
#define __device__
#define __host__
#define __forceinline__ KERNGEN_INLINE
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

constexpr int warpSize = 32;

// Vector types.

#define KERNGEN_VECTORS(name, T)                                                   \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                             \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };  \
    static KERNGEN_INLINE name##2 make_##name##2(T x, T y) { return {x, y}; }      \
    static KERNGEN_INLINE name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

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

// Barriers and fences.

static KERNGEN_INLINE void __syncthreads() { emulator::barrier(false); }
static KERNGEN_INLINE int __syncthreads_count(int vote) { return emulator::barrier(vote); }
static KERNGEN_INLINE int __syncthreads_or(int vote) { return emulator::barrier(vote) > 0; }
static KERNGEN_INLINE int __syncthreads_and(int vote) { return emulator::barrier(!vote) == 0; }
static KERNGEN_INLINE void __syncwarp(unsigned mask = ~0u) { emulator::sync_warp(mask); }
static inline void __threadfence() { emulator::fence(); }
static inline void __threadfence_block() { emulator::fence(); }
static inline void __nanosleep(unsigned) { emulator::pause(); }

// Shuffles and votes.

namespace emulator {

template <class T>
static KERNGEN_INLINE T from_lane(unsigned mask, T value, int source)
{
    static_assert(sizeof(T) <= 8, "a shuffle moves at most 8 bytes");
    return bits_as<T>(shuffle(mask, bits_as<unsigned long long>(value), source));
}

}  // namespace emulator

template <class T>
static KERNGEN_INLINE T __shfl_sync(unsigned mask, T value, int source, int width = 32)
{
    return emulator::from_lane(mask, value, (emulator::lane() & -width) | (source & (width - 1)));
}

template <class T>
static KERNGEN_INLINE T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32)
{
    const unsigned lane = emulator::lane();
    return emulator::from_lane(mask, value, lane % width >= delta ? lane - delta : lane);
}

template <class T>
static KERNGEN_INLINE T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32)
{
    const unsigned lane = emulator::lane();
    return emulator::from_lane(mask, value, lane % width + delta < width ? lane + delta : lane);
}

template <class T>
static KERNGEN_INLINE T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32)
{
    const int lane = emulator::lane(), source = lane ^ (flip & 31);
    return emulator::from_lane(mask, value, source / width > lane / width ? lane : source);
}

static KERNGEN_INLINE unsigned __ballot_sync(unsigned mask, int vote) { return emulator::ballot(mask, vote); }
static KERNGEN_INLINE int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
static KERNGEN_INLINE int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

// Lanes never run in step here, which CUDA permits.
static inline unsigned __activemask() { return 1u << emulator::lane(); }

// Atomics. One that changes nothing may be a spin, so it gives way.

namespace emulator {

template <class T, class Next>
static KERNGEN_INLINE T update(T* address, Next next)
{
    atomically(true);
    const T old = *address, value = next(old);
    *address = value;
    atomically(false);
    if (old == value) pause();
    return old;
}

}  // namespace emulator

#define KERNGEN_ATOMIC(name, result)                                                 \
    template <class T>                                                               \
    static KERNGEN_INLINE T name(T* address, typename emulator::Same<T>::type value) \
    {                                                                                \
        return emulator::update(address, [=](T old) { return T(result); });          \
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
static KERNGEN_INLINE T atomicCAS(T* address, typename emulator::Same<T>::type expected, typename emulator::Same<T>::type value)
{
    return emulator::update(address, [=](T old) { return old == expected ? value : old; });
}

// Loads. A texture reads as zero outside its bounds.

using cudaTextureObject_t = unsigned long long;

template <class T>
static KERNGEN_INLINE T tex1Dfetch(cudaTextureObject_t texture, int index)
{
    const T* const address = static_cast<const T*>(emulator::texel(texture, index, sizeof(T)));
    return address ? *address : T{};
}

template <class T>
static KERNGEN_INLINE T __ldg(const T* address) { return *address; }
