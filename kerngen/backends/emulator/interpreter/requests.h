// What Python gives and gets. core.py mirrors these.
#pragma once

#include "planes.h"

struct Region {
    u64 begin, size;
    const bool* inside;  // for each byte, if not all of them belong to the array
    const bool* judged;  // for each byte of an output, whether it must end with a value
    char* changes;       // the bits that are no longer as `starts_unset` says, if they last from launch to launch
    u32 writable;
    u16 item_size, starts_unset;
};

enum Addressing : u32 { CLAMP, WRAP, MIRROR, BORDER };

struct Texture {
    u64 base, width, height, pitch;  // a 1-D texture has no height
    u32 channels, channel_bytes, is_signed, is_float, is_linear, addressing, is_normalized, is_scaled;  // the last, to [0, 1] or [-1, 1]
};

enum Kind : int {
    NO_FAULT, OUTSIDE, READ_ONLY, BAD_INDEX, BAD_SUBSCRIPT, MISALIGNED, SHARED_RACE, GLOBAL_RACE, UNWAITED,
    UNSET_LOCAL, UNSET_MEMORY, ABSENT_LANE, UNWAITED_PRODUCT, TWO_BARRIERS, SKIPPED_BARRIER, BLOCK_ORDER,
    STUCK, NOT_IN_MASK, PARTIAL_WARP, TRAP, ASSERTION, BAD_TEXTURE, BAD_CALL, STACK_OVERFLOW, NO_MEMORY,
};

// The value of a race, which says what is missing.
enum Lack : int { SYNCHRONISATION, WIDER_SCOPE, ACQUIRING_FENCE };

// The value of a fault with an unset value, which says what it reached.
enum Sink : int { BRANCH, ADDRESS, OUTPUT };

constexpr int MAX_CHAIN = 48;

struct Finding {
    Kind kind;
    struct {
        int thread;
        u32 block[3], manner;
        int depth, chain[MAX_CHAIN];  // its instruction, and then the calls that led there
        u64 address;
    } parties[2];
    u64 size;
    s64 value;
};

struct Report {
    Finding fault;  // which ended the launch
    Finding leak;   // an unset value that it left in an output
    Finding wait;   // a block that cannot end before another has started
    u64 steps, may_depend_on_order;
};

enum Order : u32 { FORWARD, BACKWARD, SHUFFLED };

constexpr u32 RESERVED_SHARED = 1024;  // the first bytes, which start as zeros
constexpr int LAUNCH_VALUES = 16, SHARED_ARRAYS = 64;

struct Request {
    u32 grid[3], block[3], cluster[3];
    u32 is_checked, is_optimised;
    u32 allowed;  // a bit for each kind of fault
    Order order;
    u32 shared_bytes, region_count, texture_count;
    u64 seed;                             // of a shuffled order
    u32 values[LAUNCH_VALUES];            // of special registers. The first four are filled in for each block
    u32 shared_arrays[SHARED_ARRAYS][2];  // where each begins and ends
    const char* arguments;
    const Region* regions;
    const Texture* textures;

    bool allows(Kind kind) const { return allowed >> kind & 1; }
};
