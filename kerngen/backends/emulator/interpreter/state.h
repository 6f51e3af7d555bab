// The state of a launch.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "clocks.h"
#include "requests.h"
#include "shadows.h"

// ---- A kernel.

struct Step;
using Handler = void (*)(Step&);

constexpr int NO_GUARD = INT32_MIN;

// How unset values pass through an instruction. following.h has the rules.
enum Flow : uint8_t { USES, ACCESSES, MIXES, CARRIES, SUBTRACTS, MULTIPLIES, BITWISE, MOVES, OWN };

struct Instruction {
    Handler run;
    const int* operands;  // results first. Each is a plane of the frame or, if negative, a constant
    int guard;
    u32 inverted, mode;
    int offset, results, count;
    int repeats;  // how many of its kind follow, none with a guard. Arithmetic runs them all at one call
    Flow flow;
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
    Site lasting() const { return {frame < LASTING_FRAMES ? frame : 0, pc}; }
};

struct Party {
    int thread = -1;  // within the cluster, whose blocks are padded to whole warps
    u32 cluster = 0;
    Site site = {0, -1};
    u32 manner = 0;
    u64 address = 0;
};

// Thrown to end the launch.
struct Fault {
    Kind kind = NO_FAULT;
    Party first, second;
    u64 size = 0;
    s64 value = 0;
};

// Where an unset value was first read.
struct Origin {
    Kind kind;
    Party party;
};

// A store of an unset value to an output.
struct Leak {
    const Shadow* shadow;
    u64 offset;
    Party party;
};

struct Knowledge {
    u32 lanes;
    Clock clock;
};

// Lanes that are at the same instruction.
struct Strand {
    u32 lanes;
    int pc;
    const Frame* frame;
};

constexpr int BARRIERS = 16 + 8;  // the named ones, and one for each warpgroup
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
    std::vector<Flight> flights;
    u32 product_groups;  // that it has committed

    Marks* marks;  // for each plane of the stack
    Unset (*details)[LANES];
    int marked_planes, marked_end;
    Unset unset_offers[LANES], unset_results[LANES];  // of a warp operation
    u32 has_unset_offer, has_unset_result;
    Site meeting_sites[LANES];  // of one that lacks lanes
};

struct Barrier {
    u32 warps, expected, threads, votes;
    Party first;
    Clock clock;
};

struct Block {
    std::vector<Warp> warps;
    Pages<Plane> stacks;
    Pages<char> shared;
    Barrier barriers[BARRIERS];
    u32 values[LAUNCH_VALUES];
    u32 live_warps;
    int past_end;  // a thread that has run off the kernel's end, or -1

    Shadow shadow;
    Pages<Summary> summaries;
    std::vector<LoggedRead> log;
    Pages<Marks> marks;
    Pages<Unset[LANES]> details;
};

// What has been released to an mbarrier so far, and what its latest complete phase passes on.
struct Channel {
    Clock arrived, passed;
    std::vector<Flight> counted, ended;
};

struct Cluster {
    std::deque<Block> blocks;
    u32 number;      // in the grid
    u32 polled;      // since the scheduler last looked
    bool is_social;  // it has used a fence, or atomic or volatile global memory, so it may be waiting for another
    int idle_rounds;
    u64 social_rounds;
    int short_turns;  // that it has left, in which it soon gives way to others

    u32 start, settled;  // all threads know everything up to the latest barrier of them all
    Channel barrier;
    std::map<const char*, Channel> channels;
    std::map<u64, Horizon> flags;  // what each passes on within the cluster
    Fault unset;                   // it waits, since it may turn out to be a race with the writer

    __attribute__((cold, noinline)) ~Cluster() = default;
};

struct Launch {
    const Kernel& kernel;
    const Request& request;
    int block_threads;  // padded to whole warps
    const Region* latest;
    std::deque<Frame> frames;
    std::map<u64, const Frame*> callees;
    std::vector<int> spare_frames;
    std::deque<Cluster> clusters;
    u64 steps = 0, random = request.seed;
    bool may_depend_on_order = false;
    Fault wait;

    u32 now = 1;
    bool has_fenced = false;
    std::map<u64, Horizon> flags;  // what each passes on to other clusters

    std::vector<Shadow> shadows = std::vector<Shadow>(request.is_checked ? request.region_count : 0);
    std::vector<Access> accesses = {{}};
    std::vector<u32> spare_accesses;
    size_t access_limit = 0;  // at which those that are no longer needed are looked for
    struct {
        u64 step;
        u32 manner, access;
    } latest_accesses[2] = {};  // a read and a write

    std::vector<Origin> origins = {{}};
    std::vector<u32> latest_origins;  // of each instruction
    std::vector<Leak> leaks;

    u32 draw() { return (random = random * 6364136223846793005 + 1442695040888963407) >> 33; }
};

// What a handler sees.
struct Step {
    const Instruction* instruction;
    Plane* planes;
    const Plane* constants;
    u32 mask;       // the lanes that run this instruction
    int stop;       // the scheduler takes over when the strand gets here
    int loops;      // until the strand must let others run
    int repeats;    // the most of the instruction's that may run with it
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

    // Places in the warp's stack. A constant has -1, which is never marked.
    int place_of(int slot) const { return slot < 0 ? -1 : strand.frame->base + slot; }
    int result_place(int number) const { return place_of(instruction->operands[number]); }
    int source_place(int number) const { return result_place(instruction->results + number); }

    Site site() const { return {strand.frame->number, int(instruction - launch.kernel.code.data())}; }
    Party party(int lane, u64 address = 0, u32 manner = 0) const
    {
        return {warp.first_thread + lane, cluster.number, site(), manner, address};
    }
};

static inline bool is_checked(const Step& step) { return step.launch.request.is_checked; }

// ---- The instruction set. Python asks for handlers by name.

struct Operation {
    const char* name;
    Handler run;
    Flow flow;
    const Operation* next = all;
    static inline const Operation* all = nullptr;
    Operation(const char* name, Handler run, Flow flow = USES) : name(name), run(run), flow(flow) { all = this; }
};

// A flow may follow the name.
#define OPERATION(name, ...)                                              \
    static void run_##name(Step&);                                        \
    static Operation operation_##name(#name, run_##name, ##__VA_ARGS__);  \
    static void run_##name(Step& step)
