// The library's entry points. core.py calls them.
#pragma once

#include "atomics.h"
#include "control.h"
#include "copies.h"
#include "integers.h"
#include "printing.h"
#include "scheduler.h"
#include "tensor_cores.h"
#include "textures.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

EXPORT const Operation* kerngen_operation(const char* name)
{
    const Operation* operation = Operation::all;
    while (operation && strcmp(operation->name, name)) operation = operation->next;
    return operation;
}

// Each instruction is seven words and then its operands. The first is its place among the operations.
EXPORT __attribute__((cold)) Kernel* kerngen_load(const Operation* const* operations, int operation_count, const int* words, int word_count,
                            const u32* constants, int constant_count, const Function* functions, int function_count, int stack_planes)
{
    Kernel* const kernel = new Kernel{{words, words + word_count}, {}, {}, {functions, functions + function_count}, stack_planes};
    kernel->constants.resize(constant_count);
    for (int i = 0; i < constant_count; ++i) memcpy(kernel->constants[i].words, constants + i * LANES, sizeof(Plane));
    std::vector<Flow> flows;
    for (int i = 0; i < operation_count; ++i) flows.push_back(flow_of(*operations[i]));
    for (const int *at = kernel->words.data(), *end = at + word_count; at < end; at += 7 + at[6])
        kernel->code.push_back({operations[at[0]]->run, at + 7, at[1], u32(at[2]), u32(at[3]), at[4], at[5], at[6], 0, flows[at[0]]});
    for (size_t pc = kernel->code.size() - 1; pc-- > 0;) {
        Instruction &each = kernel->code[pc], &next = kernel->code[pc + 1];
        if (each.run == next.run && each.guard == NO_GUARD && next.guard == NO_GUARD) each.repeats = next.repeats + 1;
    }
    return kernel;
}

EXPORT void kerngen_unload(Kernel* kernel) { delete kernel; }

// The checks pass over this instruction from now on.
EXPORT void kerngen_excuse(Kernel* kernel, int pc) { kernel->code[pc].mode |= EXCUSED; }

__attribute__((cold)) static void describe(const Launch& launch, const Fault& fault, Finding& finding)
{
    finding.kind = fault.kind, finding.size = fault.size, finding.value = fault.value;
    for (int number = 0; fault.kind && number < 2; ++number) {
        const Party& party = number ? fault.second : fault.first;
        auto& entry = finding.parties[number] = {-1};
        if (party.thread < 0) continue;
        entry.thread = party.thread % launch.block_threads, entry.manner = party.manner, entry.address = party.address;
        find_block(launch.request, party.cluster, party.thread / launch.block_threads, entry.block);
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

    const int block_threads = (volume(request->block) + LANES - 1) / LANES * LANES;
    Launch launch{*kernel, *request, block_threads, request->regions, {{nullptr, 0, 0, 0, 0, kernel->functions[0].planes}}};
    Cluster* current = nullptr;
    joining = {};
    try {
        run_grid(launch, current);
        describe(launch, first_leak(launch), report->leak), describe(launch, launch.wait, report->wait);
    } catch (const Fault& fault) {
        // What follows from an unset value is not the cause. A race may be.
        const bool is_race = fault.kind == SHARED_RACE || fault.kind == GLOBAL_RACE || fault.kind == UNWAITED;
        describe(launch, current->unset.kind && !is_race ? current->unset : fault, report->fault);
    } catch (const std::bad_alloc&) {
        describe(launch, {NO_MEMORY}, report->fault);
    }
    report->steps = launch.steps;
    report->may_depend_on_order = launch.may_depend_on_order && volume(request->grid) * block_threads > LANES;
    fesetenv(&callers);
}
