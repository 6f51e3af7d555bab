// What a kernel needs from the emulator's runtime, which is compiled once and linked into every library.
#pragma once

struct uint3 {
    unsigned x, y, z;
};

struct dim3 {
    unsigned x, y, z;

    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 other) : dim3(other.x, other.y, other.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};

// Inlined even in a checked build, so that a fault can be traced to the kernel's own line.
#define KERNGEN_INLINE inline __attribute__((always_inline))

#pragma GCC visibility push(hidden)

#ifndef KERNGEN_RUNTIME  // which changes them, but never under a thread's eyes
extern __thread const uint3 threadIdx, blockIdx;
extern __thread const dim3 blockDim, gridDim;
#endif

namespace emulator {

int lane();

// Gives way in a loop of the kernel's own, which may well end.
void pause();
void fence();

// Waits for all threads that have not exited, and returns how many of them voted true.
int barrier(bool vote);

// These wait for all lanes of the mask that have not exited.
void sync_warp(unsigned mask);
unsigned long long shuffle(unsigned mask, unsigned long long bits, int source);
unsigned ballot(unsigned mask, bool vote);

// The texel's address, or null outside the texture.
const void* texel(unsigned long long texture, int index, int size);

// `extents` is the grid, then the block. Returns false if a block is stuck, or the checker stopped it.
bool run_grid(void (*kernel)(const char*), const unsigned* extents, const char* arguments,
              char* stacks, unsigned long stack_size);

#ifdef KERNGEN_CHECKED
void atomically(bool on);
void reach_end();  // of the kernel's body, as opposed to a `return`
#else
static inline void atomically(bool) {}
#endif

template <class To, class From>
static inline To bits_as(From from)
{
    To to = {};
    __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

// Calls a kernel on the same packed bytes that a GPU would get.
struct Arguments {
    const char* bytes;
    unsigned long offset = 0;

    template <class T>
    T next()
    {
        T value;
        offset = (offset + alignof(T) - 1) / alignof(T) * alignof(T);
        __builtin_memcpy(&value, bytes + offset, sizeof(T));
        offset += sizeof(T);
        return value;
    }
};

}  // namespace emulator

#pragma GCC visibility pop

constexpr auto kerngen_run = emulator::run_grid;

template <class... Parameters>
static inline void kerngen_call(void (*kernel)(Parameters...), const char* bytes)
{
    struct InOrder {  // braces fix the order of evaluation, which a plain call does not
        InOrder(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); }
    };
    emulator::Arguments arguments{bytes};
    InOrder{kernel, arguments.next<Parameters>()...};
}

#define KERNGEN_EXPORT extern "C" __attribute__((visibility("default")))

// These come after the user's macros, so they spell no name that one could be.
#define KERNGEN_ENTRY_POINT(symbol, ...)                                                              \
    static void kerngen_call_##symbol(const char* kerngen_bytes)                                      \
    {                                                                                                 \
        kerngen_call(__VA_ARGS__, kerngen_bytes);                                                     \
    }                                                                                                 \
    KERNGEN_EXPORT int run_##symbol(const unsigned* kerngen_extents, const char* kerngen_bytes,       \
                                    char* kerngen_stacks, unsigned long kerngen_stack_size)           \
    {                                                                                                 \
        return kerngen_run(kerngen_call_##symbol, kerngen_extents, kerngen_bytes, kerngen_stacks,     \
                           kerngen_stack_size);                                                       \
    }

#define KERNGEN_CONSTANT(symbol) KERNGEN_EXPORT void* kerngen_constant_##symbol() { return &symbol; }
