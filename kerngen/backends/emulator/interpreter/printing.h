// printf, which gets a format and the address of its arguments, each aligned to its size.
#pragma once

#include <stdio.h>

#include "addresses.h"

static std::vector<char> text_at(Step& step, int lane, u64 address)
{
    std::vector<char> text;
    do text.push_back(*locate(step, lane, address + text.size(), 1, 0).at);
    while (text.back());
    return text;
}

// Returns the number of arguments.
static int print(Step& step, int lane, const char* format, u64 arguments)
{
    int count = 0;
    const auto next = [&](u32 size) {
        u64 value = 0;
        arguments = (arguments + size - 1) / size * size + size;
        locate(step, lane, arguments - size, size, 0).read(&value, size);
        return ++count, value;
    };
    while (*format) {
        if (*format != '%' || *++format == '%') {
            putchar(*format++);
            continue;
        }
        char specification[96] = "%";
        int length = 1;
        for (; *format && strchr("-+ #0123456789.*", *format) && length < 64; ++format)
            length += *format == '*' ? sprintf(specification + length, "%d", int(next(4))) : (specification[length] = *format, 1);
        const int shorts = strspn(format, "h"), longs = strspn(format, "lzjt");
        const char kind = *(format += shorts + longs);
        if (!kind) break;
        format += 1;

        const bool is_integer = strchr("diouxX", kind);
        sprintf(specification + length, "%s%c", !is_integer ? "" : longs ? "ll" : shorts == 1 ? "h" : shorts ? "hh" : "", kind);
        if (is_integer && longs) printf(specification, (long long)next(8));
        else if (is_integer || kind == 'c') printf(specification, int(next(4)));
        else if (strchr("eEfFgGaA", kind)) printf(specification, bits_as<f64>(next(8)));
        else if (kind == 'p') printf(specification, reinterpret_cast<void*>(next(8)));
        else if (kind != 's') fputs(specification, stdout);
        else if (const u64 address = next(8)) printf(specification, text_at(step, lane, address).data());
        else printf(specification, "(null)");
    }
    return count;
}

// Unoptimised code only repeats a run, so it prints nothing.
OPERATION(print)
{
    Plane counts = {};
    EACH_LANE(lane, step.launch.request.is_optimised ? step.mask : 0)
        counts[lane] = print(step, lane, text_at(step, lane, step.wide_source(0, lane)).data(), step.wide_source(2, lane));
    fflush(stdout);
    step.put(0, counts);
}
