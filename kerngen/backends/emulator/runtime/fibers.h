// A block's threads as fibers that take turns on one host thread.
#pragma once

#if !defined(__x86_64__) || defined(KERNGEN_PORTABLE_FIBERS)
#include <ucontext.h>
#endif

#define KERNGEN_RUNTIME
#include "kerngen_threads.h"

__thread uint3 threadIdx, blockIdx;
__thread dim3 blockDim, gridDim;

// Where in the kernel the present function was called.
#define KERNGEN_CALLER __builtin_return_address(0)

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
    const void* site;  // of its latest wait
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
    int threads, current, live;
    int arrived, votes, tally;  // of the barrier
    unsigned long long generation;
    bool progressed, stopped;
    void (*kernel)(const char*);
    const char* arguments;
};

static __thread Block* block;

static inline Fiber& fiber() { return block->fibers[block->current]; }
static inline Warp& warp() { return block->warps[block->current / 32]; }
static inline void yield() { swap(&fiber().context, &block->scheduler); }

template <class Condition>
static inline void wait_until(const void* site, Condition holds)
{
    fiber().site = site;
    block->progressed = true;
    while (!holds()) yield();
    block->progressed = true;
}

}  // namespace emulator
