// CUDA's qualifiers, types and built-in functions, for the host's compiler.
#pragma once

#include "kerngen_math.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef KERNGEN_CHECKED
// Under the names that newer compilers call. Clang copies structs with these, so a macro would not do.
__asm__(".set memcpy, __tsan_memcpy; .set memmove, __tsan_memmove; .set memset, __tsan_memset");
#endif

// These pass through the preprocessor for translate.py, which needs to see them.
#define __global__ __global__
#define __device__ __device__
#define __host__ __host__
#define __shared__ __shared__
#define __constant__ __constant__

// Other threads write through these pointers while one waits, and Clang would keep the old values.
#define __restrict__
#define __restrict

#define __forceinline__ KERNGEN_INLINE
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __CUDACC__ 1
#define __NVCC__ 1
#define __CUDA_ARCH__ 900
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#define CUDART_VERSION 13000

extern "C" thread_local unsigned char shared_memory[];

// For the declarations of host code, whose bodies are left out.
enum cudaError_t { cudaSuccess };
using cudaError = cudaError_t;
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;

constexpr int warpSize = 32;

// Vector types.

#define KERNGEN_VECTORS(name, T)                                                            \
    struct name##1 { T x; };                                                                \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                      \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };           \
    static KERNGEN_INLINE name##1 make_##name##1(T x) { return {x}; }                       \
    static KERNGEN_INLINE name##2 make_##name##2(T x, T y) { return {x, y}; }               \
    static KERNGEN_INLINE name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }       \
    static KERNGEN_INLINE name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

#define KERNGEN_ALL_VECTORS(name, T) \
    struct name##3 { T x, y, z; };   \
    KERNGEN_VECTORS(name, T)

KERNGEN_ALL_VECTORS(char, signed char)
KERNGEN_ALL_VECTORS(uchar, unsigned char)
KERNGEN_ALL_VECTORS(short, short)
KERNGEN_ALL_VECTORS(ushort, unsigned short)
KERNGEN_ALL_VECTORS(int, int)
KERNGEN_VECTORS(uint, unsigned)
KERNGEN_ALL_VECTORS(long, long)
KERNGEN_ALL_VECTORS(ulong, unsigned long)
KERNGEN_ALL_VECTORS(longlong, long long)
KERNGEN_ALL_VECTORS(ulonglong, unsigned long long)
KERNGEN_ALL_VECTORS(float, float)
KERNGEN_ALL_VECTORS(double, double)

// Barriers and fences.

static KERNGEN_INLINE void __syncthreads() { emulator::barrier(false); }
static KERNGEN_INLINE int __syncthreads_count(int vote) { return emulator::barrier(vote); }
static KERNGEN_INLINE int __syncthreads_or(int vote) { return emulator::barrier(vote) > 0; }
static KERNGEN_INLINE int __syncthreads_and(int vote) { return emulator::barrier(!vote) == 0; }
static KERNGEN_INLINE void __syncwarp(unsigned mask = ~0u) { emulator::sync_warp(mask); }
static inline void __threadfence() { emulator::fence(); }
static inline void __threadfence_block() { emulator::fence(); }
static inline void __threadfence_system() { emulator::fence(); }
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

template <class T>
static KERNGEN_INLINE unsigned __match_any_sync(unsigned mask, T value)
{
    unsigned alike = 0;
    for (int lane = 0; lane < 32; ++lane) alike |= unsigned(emulator::from_lane(mask, value, lane) == value) << lane;
    return alike & __ballot_sync(mask, 1);
}

#define KERNGEN_REDUCTION(name, joined)                                              \
    template <class T>                                                               \
    static KERNGEN_INLINE T __reduce_##name##_sync(unsigned mask, T own)             \
    {                                                                                \
        unsigned lanes = __ballot_sync(mask, 1);                                     \
        T result = emulator::from_lane(mask, own, __ffs(lanes) - 1);                 \
        while (lanes &= lanes - 1) {                                                 \
            const T value = emulator::from_lane(mask, own, __ffs(lanes) - 1);        \
            result = joined;                                                         \
        }                                                                            \
        return result;                                                               \
    }

KERNGEN_REDUCTION(add, result + value)
KERNGEN_REDUCTION(min, min(result, value))
KERNGEN_REDUCTION(max, max(result, value))
KERNGEN_REDUCTION(and, result & value)
KERNGEN_REDUCTION(or, result | value)
KERNGEN_REDUCTION(xor, result ^ value)

// Lanes never run in step here, which CUDA permits.
static inline unsigned __activemask() { return 1u << emulator::lane(); }

// Atomics. One that changes nothing may be a spin, so it gives way.

namespace emulator {

template <class T>
struct Same {
    using type = T;
};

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
KERNGEN_ATOMIC(atomicAdd_block, old + value)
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

#define __ldca __ldg
#define __ldcg __ldg
#define __ldcs __ldg

template <class T>
static KERNGEN_INLINE void __stwb(T* address, typename emulator::Same<T>::type value) { *address = value; }

#define __stcg __stwb
#define __stcs __stwb
