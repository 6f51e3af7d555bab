// Hopper's half-precision numbers, barriers, bulk copies and tensor cores. Asynchronous work happens at once.
#pragma once

#include "grid.h"

namespace ptx {

using namespace emulator;

static inline unsigned bits_of(float value) { return bits_as<unsigned>(value); }
static inline float from_bits(unsigned bits) { return bits_as<float>(bits); }

float from_half(unsigned short half)
{
    const unsigned magnitude = half & 0x7fff;
    const float value = magnitude >= 0x7c00 ? from_bits(0x7f800000 | magnitude << 13)
                      : magnitude < 0x400   ? magnitude * 0x1p-24f
                                            : from_bits((magnitude << 13) + (112 << 23));
    return half >> 15 ? -value : value;
}

unsigned short to_half(float value)
{
    const unsigned sign = bits_of(value) >> 16 & 0x8000;
    const float magnitude = __builtin_fabsf(value);
    if (value != value) return 0x7fff;
    if (magnitude >= 65520) return sign | 0x7c00;
    const int exponent = magnitude < 0x1p-14f ? -14 : int(bits_of(magnitude) >> 23) - 127;
    return sign | (((exponent + 14) << 10) + int(__builtin_rintf(__builtin_ldexpf(magnitude, 10 - exponent))));
}

struct Barrier {
    unsigned long long count : 16, pending : 16, parity : 1;
    long long bytes : 31;

    void advance(int arrivals, int expected_bytes)
    {
        KERNGEN_CHECK(signal(this));
        pending -= arrivals;
        bytes += expected_bytes;
        if (pending > 0 || bytes != 0) return;
        pending = count;
        parity ^= 1;
    }
};

static inline Barrier& barrier_in(unsigned long long& word) { return reinterpret_cast<Barrier&>(word); }

void barrier_init(unsigned long long& barrier, unsigned count)
{
    KERNGEN_CHECK(access(&barrier, sizeof barrier, WRITE, KERNGEN_CALLER));
    barrier_in(barrier) = {count, count, 0, 0};
}

void barrier_arrive_expecting(unsigned long long& barrier, int bytes)
{
    KERNGEN_CHECK(access(&barrier, sizeof barrier, READ, KERNGEN_CALLER));  // it must have been set up
    barrier_in(barrier).advance(1, bytes);
}

void barrier_wait(unsigned long long& barrier, int parity)
{
    KERNGEN_CHECK(access(&barrier, sizeof barrier, READ, KERNGEN_CALLER));
    wait_until(KERNGEN_CALLER, [&] { return barrier_in(barrier).parity != parity; });
    KERNGEN_CHECK(receive(&barrier));
}

void bulk_copy(void* to, const void* from, int bytes, unsigned long long& barrier)
{
    KERNGEN_CHECK(access(from, bytes, READ, KERNGEN_CALLER));
    KERNGEN_CHECK(access(to, bytes, WRITE, KERNGEN_CALLER));
    __builtin_memcpy(to, from, bytes);
    barrier_in(barrier).advance(0, -bytes);
}

// The first or second 16 bytes that a matrix descriptor, with the 128-byte swizzle, gives for one line.
static inline const unsigned short* chunk_of(const unsigned char* shared, unsigned long long descriptor, int line, int chunk)
{
    const unsigned start = (descriptor & 0x3fff) * 16 + line / 8 * (descriptor >> 32 & 0x3fff) * 16 + line % 8 * 128;
    const unsigned plain = start + 16 * chunk;
    return reinterpret_cast<const unsigned short*>(shared + (plain ^ (plain >> 3 & 0x70)));
}

static inline void read_line(float (&values)[16], const unsigned char* shared, unsigned long long descriptor, int line)
{
    for (int chunk = 0; chunk < 2; ++chunk) {
        const unsigned short* const halves = chunk_of(shared, descriptor, line, chunk);
        for (int i = 0; i < 8; ++i) values[8 * chunk + i] = from_half(halves[i]);
    }
}

// Tensor cores cut every term off 25 bits below the largest, and then cut the sum to float32.
static inline float truncated_sum(const float (&a)[16], const float (&b)[16], int sign, float start)
{
    unsigned largest = bits_of(start) & 0x7f800000;
    for (int k = 0; k < 16; ++k) {
        const unsigned exponent = bits_of(a[k] * b[k]) & 0x7f800000;
        largest = exponent > largest ? exponent : largest;
    }
    if (largest == 0x7f800000) return __builtin_nanf("");
    if (largest == 0) return 0;

    const float scale = 0x1p25f / from_bits(largest);
    int units = 0;
    for (int k = 0; k < 16; ++k) units += int(a[k] * b[k] * scale);
    const double sum = (double(sign * units) + int(start * scale)) / scale;
    return float(bits_as<double>(bits_as<long long>(sum) & -(1ll << 29)));
}

void multiply(float* d, int count, const unsigned char* shared, unsigned long long a, unsigned long long b, int sign, bool add)
{
    const int thread = threadIdx.x % 128;

    // A warp reads 16 lines of A and all of B as one, so its lanes share the checking.
    KERNGEN_CHECK(access(chunk_of(shared, a, thread / 2, thread % 2), 16, READ, KERNGEN_CALLER));
    for (int part = thread % 32; part < 4 * count; part += 32)
        KERNGEN_CHECK(access(chunk_of(shared, b, part / 2, part % 2), 16, READ, KERNGEN_CALLER));

    float rows[2][16], column[16];
    for (int half = 0; half < 2; ++half) read_line(rows[half], shared, a, thread / 32 * 16 + thread % 32 / 4 + 8 * half);
    for (int j = 0; j < count / 2; ++j) {
        read_line(column, shared, b, j / 2 * 8 + thread % 4 * 2 + j % 2);
        for (int half = 0; half < 2; ++half) {
            float& result = d[j / 2 * 4 + half * 2 + j % 2];
            result = truncated_sum(rows[half], column, sign, add ? result : 0);
        }
    }
}

}  // namespace ptx
