// A warp runs one instruction at a time, on all of its lanes. These are the types that it does so with.
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <new>

using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s32 = int32_t;
using s64 = int64_t;
using f32 = float;
using f64 = double;

constexpr int LANES = 32;
constexpr u32 ALL_LANES = ~0u, POISON = ~0u;  // NaN, or -1

#define EVERY_LANE(lane) for (int lane = 0; lane < LANES; ++lane)
// No lane's turn of this loop touches another lane's words, which the compiler could not know.
#ifdef __clang__
#define EVERY_LANE_ALONE(lane) _Pragma("clang loop vectorize(assume_safety)") EVERY_LANE(lane)
#else
#define EVERY_LANE_ALONE(lane) _Pragma("GCC ivdep") EVERY_LANE(lane)
#endif
#define EACH_LANE(lane, mask) \
    for (u32 rest_ = (mask), lane; rest_ && (lane = __builtin_ctz(rest_), true); rest_ &= rest_ - 1)

template <class To, class From>
static inline To bits_as(From from)
{
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class T> static inline T least(T a, T b) { return a < b ? a : b; }
template <class T> static inline T most(T a, T b) { return a > b ? a : b; }
static inline int first_lane(u32 mask) { return __builtin_ctz(mask); }

// One 32-bit word for each lane. A 64-bit register is two planes, and a predicate is 0 or all ones.
// A warp's stack is an array of planes, which holds its local memory as well as its registers.
struct alignas(64) Plane {
    u32 words[LANES];
    u32& operator[](int lane) { return words[lane]; }
    u32 operator[](int lane) const { return words[lane]; }
};

static inline u32 blended(u32 mask, int lane, u32 if_active, u32 if_idle)
{
    const u32 bits = s32(mask << (31 - lane)) >> 31;
    return (if_active & bits) | (if_idle & ~bits);
}

static inline void blend(Plane& to, const Plane& from, u32 mask)
{
    EVERY_LANE_ALONE(lane) to[lane] = blended(mask, lane, from[lane], to[lane]);
}

static inline u32 lanes_where(const Plane& predicate)
{
    u32 mask = 0;
    EVERY_LANE(lane) mask |= predicate[lane] & 1u << lane;
    return mask;
}

enum Use { SPARSE, DENSE, WRITTEN_FIRST };  // all but the last start as zeros

// An array whose pages cost nothing until they are touched, so it may be larger than the machine's memory.
template <class T>
class Pages {
    static constexpr size_t MAX_RESERVED_BYTES = 1 << 25, LEAST_HUGE_BYTES = 1 << 22, MOST_HUGE_BYTES = 1 << 30;
    void* memory = nullptr;
    size_t mapped = 0;

public:
    Pages() = default;
    Pages(const Pages&) = delete;
    ~Pages() { mapped ? void(munmap(memory, mapped)) : free(memory); }
    void allocate(size_t count, Use use = SPARSE)
    {
        const size_t bytes = count * sizeof(T) + 64;
        const bool is_huge = use == DENSE && bytes >= LEAST_HUGE_BYTES && bytes <= MOST_HUGE_BYTES;
        if (bytes <= MAX_RESERVED_BYTES && !is_huge) {
            memory = use == WRITTEN_FIRST ? malloc(bytes) : calloc(bytes, 1);
        } else if (void* const pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0); pages != MAP_FAILED) {
            madvise(memory = pages, mapped = bytes, is_huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
        }
        if (!memory) throw std::bad_alloc();
    }
    T* data() const { return reinterpret_cast<T*>((reinterpret_cast<uintptr_t>(memory) + 63) & -64); }
    T& operator[](size_t at) const { return data()[at]; }
};
