// What a kernel calls when it is compiled with -fsanitize=thread,alignment,bounds, in place of those runtimes.
#pragma once

namespace emulator {

using namespace checker;

void atomically(bool on) { state.atomic = on; }
void reach_end() { state.past_end = state.past_end < 0 ? block->current : state.past_end; }

#define KERNGEN_HOOK(name, size, action) \
    void __tsan_##name##size(void* address) { access(address, size, action, KERNGEN_CALLER); }

#define KERNGEN_HOOKS(size)                                     \
    KERNGEN_HOOK(read, size, READ)                              \
    KERNGEN_HOOK(write, size, WRITE)                            \
    KERNGEN_HOOK(unaligned_read, size, READ)                    \
    KERNGEN_HOOK(unaligned_write, size, WRITE)                  \
    KERNGEN_HOOK(volatile_read, size, VOLATILE_READ)            \
    KERNGEN_HOOK(volatile_write, size, VOLATILE_WRITE)          \
    KERNGEN_HOOK(unaligned_volatile_read, size, VOLATILE_READ)  \
    KERNGEN_HOOK(unaligned_volatile_write, size, VOLATILE_WRITE)

// The records that the compiler leaves for its checks of alignment and of indices.

struct Position {
    const char* file;
    unsigned line, column;
};

struct Type {
    unsigned short kind, info;  // an integer's is twice the logarithm of its bits, plus 1 if it has a sign
};

struct AlignmentCheck {
    Position position;
    const Type* type;
    unsigned char log_alignment;
};

struct IndexCheck {
    Position position;
    const Type *array, *index;
};

extern "C" {

KERNGEN_HOOKS(1)
KERNGEN_HOOKS(2)
KERNGEN_HOOKS(4)
KERNGEN_HOOKS(8)
KERNGEN_HOOKS(16)

void __tsan_read_range(void* address, unsigned long size) { access(address, size, READ, KERNGEN_CALLER); }
void __tsan_write_range(void* address, unsigned long size) { access(address, size, WRITE, KERNGEN_CALLER); }
void __tsan_vptr_update(void*, void*) {}
void __tsan_init() {}

void* __tsan_memcpy(void* to, const void* from, unsigned long size)
{
    access(from, size, READ, KERNGEN_CALLER);
    access(to, size, WRITE, KERNGEN_CALLER);
    return memmove(to, from, size);
}

void* __tsan_memmove(void* to, const void* from, unsigned long size) __attribute__((alias("__tsan_memcpy")));

void* __tsan_memset(void* to, int value, unsigned long size)
{
    access(to, size, WRITE, KERNGEN_CALLER);
    return memset(to, value, size);
}

void __ubsan_handle_type_mismatch_v1(const AlignmentCheck* check, void* address)
{
    Fault fault = finding(MISALIGNED, KERNGEN_CALLER, address);
    fault.value = 1ll << check->log_alignment;
    stop(fault);
}

void __ubsan_handle_out_of_bounds(const IndexCheck* check, unsigned long long index)
{
    const int unused = check->index->info & 1 ? 64 - (1 << (check->index->info >> 1)) : 0;
    Fault fault = finding(BAD_INDEX, KERNGEN_CALLER);
    fault.value = (long long)(index << unused) >> unused;
    stop(fault);
}

}  // extern "C"

}  // namespace emulator
