// The library's entry points. core.py calls them.
#pragma once

#include "control.h"
#include "copies.h"
#include "integers.h"
#include "loads.h"
#include "printing.h"
#include "scheduler.h"
#include "tensor_cores.h"
#include "textures.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

EXPORT Handler kerngen_operation(const char* name)
{
    const Operation* operation = Operation::all;
    while (operation && strcmp(operation->name, name)) operation = operation->next;
    return operation ? operation->run : nullptr;
}

// Each instruction is seven words and then its operands. The first is its place among the handlers.
EXPORT Kernel* kerngen_load(const Handler* handlers, const int* words, int word_count, const u32* constants, int constant_count,
                            const Function* functions, int function_count, int stack_planes)
{
    Kernel* const kernel = new Kernel{{words, words + word_count}, {}, {}, {functions, functions + function_count}, stack_planes};
    kernel->constants.resize(constant_count);
    for (int i = 0; i < constant_count; ++i) memcpy(kernel->constants[i].words, constants + i * LANES, sizeof(Plane));
    for (const int *at = kernel->words.data(), *end = at + word_count; at < end; at += 7 + at[6])
        kernel->code.push_back({handlers[at[0]], at + 7, at[1], u32(at[2]), u32(at[3]), at[4], at[5], at[6]});
    for (size_t pc = kernel->code.size() - 1; pc-- > 0;) {
        Instruction &each = kernel->code[pc], &next = kernel->code[pc + 1];
        if (each.run == next.run && each.guard == NO_GUARD && next.guard == NO_GUARD) each.repeats = next.repeats + 1;
    }
    return kernel;
}

EXPORT void kerngen_unload(Kernel* kernel) { delete kernel; }

// The checks pass over this instruction from now on.
EXPORT void kerngen_excuse(Kernel* kernel, int pc) { kernel->code[pc].mode |= EXCUSED; }

static void describe(const Launch& launch, const Cluster* cluster, Fault fault, Report& report)
{
    // What follows from reading garbage is not the cause, so an unwritten read comes before all but a race.
    if (cluster && cluster->unwritten.kind && fault.kind != RACE) fault = cluster->unwritten;
    report.kind = fault.kind, report.address = fault.address, report.size = fault.size, report.value = fault.value;
    for (int number = 0; number < 2; ++number) {
        const Party& party = number ? fault.second : fault.first;
        auto& entry = report.parties[number] = {-1};
        if (party.thread < 0) continue;
        entry.thread = party.thread % cluster->block_threads, entry.writes = party.writes;
        memcpy(entry.block, cluster->blocks[party.thread / cluster->block_threads].values, sizeof entry.block);
        if (party.site.pc < 0) continue;
        entry.chain[entry.depth++] = party.site.pc;
        for (const Frame* frame = &launch.frames[party.site.frame]; frame->caller && entry.depth < MAX_CHAIN; frame = frame->caller)
            entry.chain[entry.depth++] = frame->call;
    }
}

EXPORT void kerngen_launch(const Kernel* kernel, const Request* request, Report* report)
{
    // Another library may have told the processor to flush subnormal numbers.
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);

    Launch launch{*kernel, *request, {{nullptr, 0, 0, 0, 0, kernel->functions[0].planes}}, {}, request->regions, 0};
    std::deque<Cluster> clusters;
    Cluster* current = nullptr;
    try {
        run_grid(launch, clusters, current);
    } catch (const Fault& fault) {
        describe(launch, current, fault, *report);
    } catch (const std::bad_alloc&) {
        describe(launch, nullptr, {NO_MEMORY}, *report);
    }
    report->steps = launch.steps;
    fesetenv(&callers);
}
