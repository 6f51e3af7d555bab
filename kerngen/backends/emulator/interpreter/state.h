// The interpreter's data. A warp runs one instruction at a time, on all of its lanes.
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <deque>
#include <map>
#include <vector>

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

// ---- What Python gives and gets. core.py mirrors these.

struct Region {
    u64 begin, size;
    const bool* inside;  // for each byte, if not all of them belong to the array
    u64 writable;
};

enum Addressing : u32 { CLAMP, WRAP, MIRROR, BORDER };

struct Texture {
    u64 base, width, height, pitch;  // a 1-D texture has no height
    u32 channels, channel_bytes, is_signed, is_float, is_linear, addressing, is_normalized, is_scaled;  // the last, to [0, 1] or [-1, 1]
};

enum Kind : int {
    NO_FAULT, OUTSIDE, READ_ONLY, BAD_INDEX, BAD_SUBSCRIPT, MISALIGNED, RACE, UNWRITTEN, TWO_BARRIERS, SKIPPED_BARRIER,
    STUCK, NOT_IN_MASK, PARTIAL_WARP, TRAP, ASSERTION, BAD_TEXTURE, BAD_CALL, STACK_OVERFLOW, NO_MEMORY,
};

constexpr int MAX_CHAIN = 48;

struct Report {
    Kind kind;
    struct {
        int thread, block[3], writes, depth;
        int chain[MAX_CHAIN];  // its instruction, and then the calls that led there
    } parties[2];
    u64 address, size;
    s64 value;
    u64 steps;
};

constexpr u32 RESERVED_SHARED = 1024;  // the first bytes, which start as zeros
constexpr int LAUNCH_VALUES = 16, SHARED_ARRAYS = 64;

struct Request {
    u32 grid[3], block[3], cluster[3];
    u32 is_checked, is_optimised, shared_bytes, region_count, texture_count;
    u32 values[LAUNCH_VALUES];            // of special registers. The first four are filled in for each block
    u32 shared_arrays[SHARED_ARRAYS][2];  // where each begins and ends
    const char* arguments;
    const Region* regions;
    const Texture* textures;
};

// ---- A kernel.

struct Step;
using Handler = void (*)(Step&);

constexpr int NO_GUARD = INT32_MIN;

struct Instruction {
    Handler run;
    const int* operands;  // results first. Each is a plane of the frame or, if negative, a constant
    int guard;
    u32 inverted, mode;
    int offset, results, count;
    int repeats;  // how many of its kind follow, none with a guard. Arithmetic runs them all at one call
};

struct Function {
    int start, planes;
};

struct Kernel {
    std::vector<int> words;
    std::vector<Instruction> code;
    std::vector<Plane> constants;
    std::vector<Function> functions;  // the kernel, and then the module's. One that it cannot reach starts at -1
    int stack_planes;
};

// ---- A launch.

constexpr int LASTING_FRAMES = 1 << 15;  // any later one is used again once it is empty

// One path of calls from the kernel. Lanes can run together only on the same path.
struct Frame {
    const Frame* caller;
    int number, call, depth, base, end;
    u64 key;            // among the launch's callees
    mutable int lanes;  // that are in it
};

struct Site {
    int frame, pc;
    bool operator!=(Site other) const { return frame != other.frame || pc != other.pc; }
};

struct Party {
    int thread = -1;  // within the cluster, whose blocks are padded to whole warps
    bool writes = false;
    Site site = {0, -1};
};

// Thrown to end the launch.
struct Fault {
    Kind kind = NO_FAULT;
    Party first, second;
    u64 address = 0, size = 0;
    s64 value = 0;
};

// For each thread of a cluster, the time up to which its accesses are known to be over. Empty means none.
using Clock = std::vector<u32>;

struct Knowledge {
    u32 lanes;
    Clock clock;
};

struct Access {
    u32 time;
    int pc;
    u16 thread, frame : 15, is_atomic : 1;
};

// 16 bytes of shared memory, a word or a byte. Two readers are enough for any writer to differ from one.
struct Cell {
    Access write, reads[2];
    u32 parts;  // once it has been accessed in parts, the number of the last of their four cells
};

// All that most reads need to know of 16 bytes.
struct Summary {
    u32 last_write, last_logged_read;
    u32 written;  // a bit for each byte
};

// A warp's read that no write can race with yet. It reaches the cells only if a write comes before a barrier does.
struct LoggedRead {
    Plane offsets;
    Access access;  // of the first lane
    u32 lanes, size;
};

// Zeros, whose pages cost nothing until they are touched.
template <class T>
class Zeros {
    void* memory = nullptr;

public:
    Zeros() = default;
    Zeros(const Zeros&) = delete;
    ~Zeros() { free(memory); }
    void allocate(size_t count)
    {
        if (!(memory = calloc(count * sizeof(T) + 64, 1))) throw Fault{NO_MEMORY};
    }
    T* data() const { return reinterpret_cast<T*>((reinterpret_cast<uintptr_t>(memory) + 63) & -64); }
};

// Lanes that are at the same instruction.
struct Strand {
    u32 lanes;
    int pc;
    const Frame* frame;
};

constexpr int BARRIERS = 16;
enum Poll : u32 { POLLED_BARRIER = 1, POLLED_MEMORY = 2, RAN_LONG = 4 };

struct Warp {
    Plane index[4];         // x, y, z, and the number in the block
    Plane offered[4];       // to a warp operation: two values, the lanes' masks, and the operation
    Plane results[2];       // of a warp operation or a barrier
    Plane* stack;
    Strand strands[LANES];
    int strand_count, first_thread;
    u32 present, live, parked, yielded;
    u32 meeting, at_barrier[BARRIERS], waiting[BARRIERS], at_cluster_barrier, waiting_for_cluster;
    u32 polled;
    u64 polled_addresses, polled_before;  // their sums, in this turn of a loop and the last
    Party poller;
    std::vector<Knowledge> knowledge;  // its lanes, in groups that know the same
    u32 fenced[LANES];
    u32 copying_written;  // the lanes that have found a written part of the struct that they are copying
};

struct Barrier {
    u32 warps, expected, threads, votes;
    Party first;
    Clock clock;
};

struct Block {
    std::vector<Warp> warps;
    Zeros<Plane> stacks;
    Zeros<char> shared;
    Zeros<Cell> cells;
    Zeros<Summary> summaries;
    std::vector<Cell> part_cells;
    std::vector<LoggedRead> log;
    Barrier barriers[BARRIERS];
    u32 values[LAUNCH_VALUES];
    u32 live_warps;
    int past_end;  // a thread that has run off the kernel's end, or -1
};

// What has been released to an mbarrier so far, and what its latest complete phase passes on.
struct Channel {
    Clock arrived, passed;
};

struct Cluster {
    std::deque<Block> blocks;
    int block_threads, threads;
    u32 polled;      // since the scheduler last looked
    bool is_social;  // it has used a fence, or atomic or volatile global memory, so it may be waiting for another
    int idle_rounds;

    u32 now = 0, start, settled;  // all threads know everything up to the latest barrier of them all
    u32 flagged;                  // when a thread last set a flag after a fence
    Clock flags;
    Channel barrier;
    std::map<const char*, Channel> channels;
    Fault unwritten;  // it waits, since it may turn out to be a race with the writer
};

struct Launch {
    const Kernel& kernel;
    const Request& request;
    std::deque<Frame> frames;
    std::map<u64, const Frame*> callees;
    const Region* latest;
    u64 steps;
    std::vector<int> spare_frames;
};

// What a handler sees.
struct Step {
    const Instruction* instruction;
    Plane* planes;
    const Plane* constants;
    u32 mask;       // the lanes that run this instruction
    int stop;       // the scheduler takes over when the strand gets here
    int loops;      // until the strand must let others run
    Strand strand;  // already past this instruction
    Warp& warp;
    Block& block;
    Cluster& cluster;
    Launch& launch;

    const Plane& plane(int slot) const { return (slot < 0 ? constants : planes)[slot]; }
    const Plane& operand(int number) const { return plane(instruction->operands[number]); }
    const Plane& source(int number) const { return operand(instruction->results + number); }
    u64 wide_source(int number, int lane) const { return u64(source(number + 1)[lane]) << 32 | source(number)[lane]; }

    Plane& result(int number) const { return planes[instruction->operands[number]]; }
    void assign(Plane& to, const Plane& from) const { blend(to, from, mask); }
    void put(int number, const Plane& value) const { assign(result(number), value); }
    void put(int number, u32 value) const
    {
        Plane all;
        EVERY_LANE(lane) all[lane] = value;
        put(number, all);
    }

    Site site() const { return {strand.frame->number, int(instruction - launch.kernel.code.data())}; }
    Party party(int lane, bool writes = false) const { return {warp.first_thread + lane, writes, site()}; }
};

static inline u32 lanes_where(const Plane& predicate)
{
    u32 mask = 0;
    EVERY_LANE(lane) mask |= predicate[lane] & 1u << lane;
    return mask;
}

// ---- The instruction set. Python asks for handlers by name.

struct Operation {
    const char* name;
    Handler run;
    const Operation* next = all;
    static inline const Operation* all = nullptr;
    Operation(const char* name, Handler run) : name(name), run(run) { all = this; }
};

#define OPERATION(name)                                    \
    static void run_##name(Step&);                         \
    static Operation operation_##name(#name, run_##name);  \
    static void run_##name(Step& step)
