// Runs a grid on one host thread: blocks one after another, and a block's threads as fibers that take turns.
#pragma once

#if !defined(__x86_64__) || defined(KERNGEN_PORTABLE_FIBERS)
#include <ucontext.h>
#endif

struct uint3 {
    unsigned x, y, z;
};

struct dim3 {
    unsigned x = 1, y = 1, z = 1;
};

static thread_local uint3 threadIdx, blockIdx;
static thread_local dim3 blockDim, gridDim;

namespace emulator {

#if defined(__x86_64__) && !defined(KERNGEN_PORTABLE_FIBERS)

// About 25 times faster than swapcontext, which makes a system call.
struct Context {
    void** top;
};

__attribute__((naked, noinline, noipa)) static void swap(Context*, Context*)
{
    asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
        "mov %rsp, (%rdi); mov (%rsi), %rsp;"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}

static void prepare(Context& context, char* stack, unsigned long size, void (*start)())
{
    context.top = reinterpret_cast<void**>(stack + size) - 8;  // six registers, `start`, and its caller
    context.top[6] = reinterpret_cast<void*>(start);
    context.top[7] = nullptr;
}

#else

using Context = ucontext_t;

static void swap(Context* from, Context* to) { swapcontext(from, to); }

static void prepare(Context& context, char* stack, unsigned long size, void (*start)())
{
    getcontext(&context);
    context.uc_stack.ss_sp = stack;
    context.uc_stack.ss_size = size;
    context.uc_link = nullptr;
    makecontext(&context, start, 0);
}

#endif

struct Fiber {
    Context context;
    uint3 index;
    bool done;
};

struct Warp {
    unsigned live, waiting;
    unsigned masks[32];
    unsigned long long values[32];
};

struct Block {
    Context scheduler;
    Fiber* fibers;
    Warp warps[32];
    int current, live;
    int arrived, votes, tally;  // of the barrier
    unsigned long long generation;
    bool progressed;
    void (*kernel)(const char*);
    const char* arguments;
};

static thread_local Block* block;

static inline void yield() { swap(&block->fibers[block->current].context, &block->scheduler); }

// Gives way in a loop of the kernel's own, which may well end.
static inline void pause()
{
    block->progressed = true;
    yield();
}

template <class Condition>
static inline void wait_until(Condition holds)
{
    block->progressed = true;
    while (!holds()) yield();
    block->progressed = true;
}

// Waits for all threads that have not exited, and returns how many of them voted true.
static inline int barrier(bool vote)
{
    Block& b = *block;
    const unsigned long long generation = b.generation;
    b.arrived += 1;
    b.votes += vote;
    wait_until([&] {
        if (b.generation == generation && b.arrived == b.live) {
            b.tally = b.votes;
            b.arrived = b.votes = 0;
            b.generation += 1;
        }
        return b.generation != generation;
    });
    return b.tally;
}

static inline int lane() { return block->current % 32; }
static inline Warp& warp() { return block->warps[block->current / 32]; }

// Waits until all lanes of the mask that have not exited wait with the same mask.
static inline void meet(unsigned mask)
{
    Warp& w = warp();
    const unsigned self = 1u << lane();
    w.masks[lane()] = mask;
    w.waiting |= self;
    wait_until([&] {
        const unsigned needed = mask & w.live;
        if (!(w.waiting & self)) return true;
        if ((w.waiting & needed) != needed || !(needed & self)) return false;
        for (int other = 0; other < 32; ++other)
            if ((needed >> other & 1) && w.masks[other] != mask) return false;
        w.waiting &= ~needed;
        return true;
    });
}

// Each lane of the mask offers a value, and `read` sees them all, with the mask of those that took part.
template <class Read>
static inline auto exchange(unsigned mask, unsigned long long value, Read read)
{
    warp().values[lane()] = value;
    meet(mask);
    const auto result = read(warp().values, mask & warp().live);
    meet(mask);
    return result;
}

static void run_thread()
{
    Block& b = *block;
    b.kernel(b.arguments);
    b.fibers[b.current].done = true;
    b.live -= 1;
    warp().live &= ~(1u << lane());
    pause();
}

static bool run_block(Block& b, char* stacks, unsigned long stack_size)
{
    const int threads = b.live = blockDim.x * blockDim.y * blockDim.z;
    for (int t = 0; t < threads; ++t) {
        b.fibers[t].done = false;
        b.warps[t / 32].live |= 1u << t % 32;
        // Staggered tops keep the stacks from fighting over the same cache sets.
        prepare(b.fibers[t].context, stacks + t * stack_size, stack_size - t % 16 * 192, run_thread);
    }
    while (b.live > 0) {
        b.progressed = false;
        for (b.current = 0; b.current < threads; ++b.current) {
            if (b.fibers[b.current].done) continue;
            threadIdx = b.fibers[b.current].index;
            swap(&b.scheduler, &b.fibers[b.current].context);
        }
        if (!b.progressed) return false;
    }
    return true;
}

// `extents` is the grid, then the block. Returns false if a block is stuck.
static bool run_grid(void (*kernel)(const char*), const unsigned* extents, const char* arguments,
                     char* stacks, unsigned long stack_size)
{
    gridDim = {extents[0], extents[1], extents[2]};
    blockDim = {extents[3], extents[4], extents[5]};
    Fiber fibers[blockDim.x * blockDim.y * blockDim.z];
    for (unsigned t = 0; t < blockDim.x * blockDim.y * blockDim.z; ++t)
        fibers[t].index = {t % blockDim.x, t / blockDim.x % blockDim.y, t / blockDim.x / blockDim.y};

    Block b = {};
    b.fibers = fibers;
    b.kernel = kernel;
    b.arguments = arguments;
    block = &b;
    for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z)
        for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
            for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x)
                if (!run_block(b, stacks, stack_size)) return false;
    return true;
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

template <class... Parameters>
static inline void call(void (*kernel)(Parameters...), const char* bytes)
{
    struct InOrder {  // braces fix the order of evaluation, which a plain call does not
        InOrder(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); }
    };
    Arguments arguments{bytes};
    InOrder{kernel, arguments.next<Parameters>()...};
}

}  // namespace emulator

#define KERNGEN_ENTRY_POINT(symbol)                                                             \
    extern "C" __attribute__((visibility("default"))) int run_##symbol(                         \
        const unsigned* extents, const char* arguments, char* stacks, unsigned long stack_size) \
    {                                                                                           \
        const auto kernel = [](const char* bytes) { emulator::call(symbol, bytes); };           \
        return emulator::run_grid(kernel, extents, arguments, stacks, stack_size);              \
    }
