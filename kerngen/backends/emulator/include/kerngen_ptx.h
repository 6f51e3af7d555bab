// Twins of the PTX wrappers in templates/lib/hopper.cu.j2. Asynchronous work happens at once.
#pragma once

#include "kerngen_cuda.h"

extern "C" thread_local unsigned char shared_memory[];

namespace ptx {

static inline float from_half(unsigned short half)
{
    const unsigned magnitude = half & 0x7fff;
    const float value = magnitude >= 0x7c00 ? __uint_as_float(0x7f800000 | magnitude << 13)
                      : magnitude < 0x400   ? magnitude * 0x1p-24f
                                            : __uint_as_float((magnitude << 13) + (112 << 23));
    return half >> 15 ? -value : value;
}

static inline unsigned short to_half(float value)
{
    const unsigned sign = __float_as_uint(value) >> 16 & 0x8000;
    const float magnitude = fabsf(value);
    if (value != value) return 0x7fff;
    if (magnitude >= 65520) return sign | 0x7c00;
    const int exponent = max(int(__float_as_uint(magnitude) >> 23) - 127, -14);
    return sign | (((exponent + 14) << 10) + int(rintf(ldexpf(magnitude, 10 - exponent))));
}

static inline unsigned shared_address(const void* pointer)
{
    return static_cast<const unsigned char*>(pointer) - shared_memory;
}

struct Barrier {
    unsigned long long count : 16, pending : 16, parity : 1;
    long long bytes : 31;

    void settle()
    {
        if (pending > 0 || bytes != 0) return;
        pending = count;
        parity ^= 1;
    }
};

static inline Barrier& state(unsigned long long& barrier) { return reinterpret_cast<Barrier&>(barrier); }

static inline void barrier_init(unsigned long long& barrier, unsigned count) { state(barrier) = {count, count, 0, 0}; }

static inline void barrier_arrive_expecting(unsigned long long& barrier, int bytes)
{
    state(barrier).bytes += bytes;
    state(barrier).pending -= 1;
    state(barrier).settle();
}

static inline void barrier_arrive(unsigned long long& barrier) { barrier_arrive_expecting(barrier, 0); }

static inline void barrier_wait(unsigned long long& barrier, int parity)
{
    emulator::wait_until([&] { return state(barrier).parity != parity; });
}

static inline void bulk_copy(void* to, const void* from, int bytes, unsigned long long& barrier)
{
    __builtin_memcpy(to, from, bytes);
    state(barrier).bytes -= bytes;
    state(barrier).settle();
}

// The 16 halves that a matrix descriptor, with the 128-byte swizzle, gives for one line.
static inline void read_line(float (&values)[16], unsigned long long descriptor, int line)
{
    const unsigned start = (descriptor & 0x3fff) * 16 + line / 8 * (descriptor >> 32 & 0x3fff) * 16 + line % 8 * 128;
    for (int chunk = 0; chunk < 2; ++chunk) {
        const unsigned plain = start + 16 * chunk;
        const auto* halves = reinterpret_cast<const unsigned short*>(shared_memory + (plain ^ (plain >> 3 & 0x70)));
        for (int i = 0; i < 8; ++i) values[8 * chunk + i] = from_half(halves[i]);
    }
}

// Tensor cores cut every term off 25 bits below the largest, and then cut the sum to float32.
static inline float truncated_sum(const float (&a)[16], const float (&b)[16], int sign, float start)
{
    unsigned largest = __float_as_uint(start) & 0x7f800000;
    for (int k = 0; k < 16; ++k) largest = max(largest, __float_as_uint(a[k] * b[k]) & 0x7f800000);
    if (largest == 0x7f800000) return NAN;
    if (largest == 0) return 0;

    const float scale = 0x1p25f / __uint_as_float(largest);
    int units = 0;
    for (int k = 0; k < 16; ++k) units += int(a[k] * b[k] * scale);
    const double sum = (double(sign * units) + int(start * scale)) / scale;
    return float(__longlong_as_double(__double_as_longlong(sum) & -(1ll << 29)));
}

template <int SIGN, bool ADD>
__attribute__((noinline)) static void mma(float (&d)[64], unsigned long long a, unsigned long long b)
{
    const int thread = threadIdx.x % 128;
    float rows[2][16], column[16];
    for (int half = 0; half < 2; ++half) read_line(rows[half], a, thread / 32 * 16 + thread % 32 / 4 + 8 * half);
    for (int j = 0; j < 32; ++j) {
        read_line(column, b, j / 2 * 8 + thread % 4 * 2 + j % 2);
        for (int half = 0; half < 2; ++half) {
            float& result = d[j / 2 * 4 + half * 2 + j % 2];
            result = truncated_sum(rows[half], column, SIGN, ADD ? result : 0);
        }
    }
}

// These take a whole warp on the GPU, and kernels rely on that.
static inline void mma_begin() { __syncwarp(); }
static inline void mma_commit() { __syncwarp(); }
static inline void mma_wait(float (&)[64]) { __syncwarp(); }

static inline void fence_async() {}
template <int COUNT>
static inline void release_registers() {}
template <int COUNT>
static inline void claim_registers() {}

}  // namespace ptx
