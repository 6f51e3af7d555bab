// Twins of the PTX wrappers in templates/lib/. runtime/hopper.h does their work.
#pragma once

#include "kerngen_cuda.h"

namespace ptx {

float from_half(unsigned short half);
unsigned short to_half(float value);

static inline unsigned to_halves(float first, float second) { return to_half(first) | unsigned(to_half(second)) << 16; }

void barrier_init(unsigned long long& barrier, unsigned count);
void barrier_arrive_expecting(unsigned long long& barrier, int bytes);
void barrier_wait(unsigned long long& barrier, int parity);
void bulk_copy(void* to, const void* from, int bytes, unsigned long long& barrier);
void multiply(float* d, int count, const unsigned char* shared, unsigned long long a, unsigned long long b, int sign, bool add);

static KERNGEN_INLINE void barrier_arrive(unsigned long long& barrier) { barrier_arrive_expecting(barrier, 0); }

static inline unsigned shared_address(const void* pointer)
{
    return static_cast<const unsigned char*>(pointer) - shared_memory;
}

template <int SIGN, bool ADD, int COUNT>
static KERNGEN_INLINE void mma(float (&d)[COUNT], unsigned long long a, unsigned long long b)
{
    multiply(d, COUNT, shared_memory, a, b, SIGN, ADD);
}

template <class T>
static KERNGEN_INLINE T read_if(unsigned is_wanted, const T* base, long long stride, int count)
{
    return is_wanted ? base[count * stride] : 0;
}

template <class T>
static KERNGEN_INLINE void write_if(unsigned is_wanted, T* base, long long stride, int count, T value)
{
    if (is_wanted) base[count * stride] = value;
}

// These take a whole warp on the GPU, and kernels rely on that.
static KERNGEN_INLINE void mma_begin() { __syncwarp(); }
static KERNGEN_INLINE void mma_commit() { __syncwarp(); }
static KERNGEN_INLINE void mma_wait(float*) { __syncwarp(); }
static KERNGEN_INLINE void mma_wait_for_older(float*) { __syncwarp(); }

static inline void fence_async() {}
static inline void prefetch(const void*) {}
template <int COUNT>
static inline void release_registers() {}
template <int COUNT>
static inline void claim_registers() {}

}  // namespace ptx
