// What the checker remembers of memory and registers. It grows with the bytes that a kernel touches.
#pragma once

#include <vector>

#include "planes.h"

// How memory is accessed. An instruction's mode has the size and those up to GUESSES. image.py mirrors them.
enum Manner : u32 {
    WINDOWED = 1 << 8,    // the address has 32 bits, and the high word only says which memory it is in
    VOLATILE = 1 << 9,
    ATOMIC = 1 << 10,
    IN_BLOCK = 1 << 11,   // its scope is the block or the cluster
    POLLS = 1 << 12,      // it may be waiting for a flag
    RELAXED = 1 << 13,    // it says that it acquires nothing
    LOCKS = 1 << 14,      // a compare-and-swap that does not say that it acquires
    GUESSES = 1 << 15,    // a load that only prepares an atomic
    WRITES = 1 << 16,
    EXCUSED = 1 << 17,    // the optimiser made this access, and the source does not
    FENCED = 1 << 18,     // a volatile write after a fence, which may set a flag
    AWAITED = 1 << 19,    // some lanes of an asynchronous one have waited for it
    STRONG = VOLATILE | ATOMIC,
};

// What an asynchronous access is waited for with. It is part of the manner.
enum Completion : u32 { COPY_GROUP = 1 << 20, BULK_GROUP = 2 << 20, PRODUCT_GROUP = 3 << 20, SIGNAL = 4 << 20, COMPLETION = 7 << 20 };

// One instruction of one warp. A lane's access is this one's place in the launch's table, times 32, plus the lane.
struct Access {
    u32 time, cluster, manner;
    u32 in_flight;  // the lanes whose asynchronous access has not been waited for
    int pc;
    u16 thread, frame;  // the warp's first
};

// Asynchronous accesses that have not been waited for.
struct Flight {
    u32 access, lanes;
    u32 age;  // the groups that have been committed since
};

// The latest accesses to some bytes. Two beside the write are enough for any thread to differ from one.
struct Cell {
    u32 write, others[2];
    u32 parts : 30;       // once it has been accessed in parts, the place of the first of their cells, plus 1
    u32 is_flag : 1;      // it has been polled
    u32 is_repeated : 1;  // several threads have written its value
};

// Of one array in global memory, or of one block's shared memory.
struct Shadow {
    Pages<Cell> cells;
    std::vector<Cell> parts;
    size_t cell_count = 0;
    u32 cell_shift;

    char* changes;  // a bit is unset if this one differs from `starts_unset`
    u32 starts_unset;
    Pages<char> own_changes;
    Pages<u32> origins;  // once an unset value has been stored, for each word that of its latest
    bool has_origins = false;
    const bool* judged = nullptr;

    void allocate(size_t size, u32 cell_size, char* lasting_changes, bool is_unset)
    {
        cells.allocate(size / cell_size + 1, DENSE);
        if (!lasting_changes) own_changes.allocate(size + 16);
        changes = lasting_changes ? lasting_changes : own_changes.data();
        cell_count = size / cell_size + 1, cell_shift = __builtin_ctz(cell_size), starts_unset = -u32(is_unset);
    }
};

// All that most reads need to know of 16 bytes of shared memory.
struct Summary {
    u32 last_write;
    u32 last_logged_read, unset;  // since that write. A bit for each byte, as the read found them
};

// A warp's read that no write can race with yet. It reaches the cells only if a write comes before a barrier does.
struct LoggedRead {
    Plane offsets;
    Access access;
    u32 lanes, size;
};

// The bits of a word that have no value, and the number of their origin. That is 0 until they are first read.
struct Unset {
    u32 bits, origin;
};

// Of one plane of a warp's stack.
struct Marks {
    u32 lanes;          // that have unset bits
    u32 whole, origin;  // those of them that have no others, and share this origin. The rest have details
    u32 group;          // of the products that will set the whole ones, or 0
};
