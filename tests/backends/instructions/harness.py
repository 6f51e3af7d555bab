"""Run snippets of PTX on every pair of edge values and on random ones, many snippets to a kernel."""

import re
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

import kerngen
from tests.backends.instructions.values import EDGES, RANDOM, values_of
from tests.support import family

THREADS, BLOCKS = 128, 24
DIGESTS = Path(__file__).with_name("hopper.txt")

_OPERAND = re.compile(r"([<>])(\w+?)(?:\*(\d+))?(?:@(\w+))?(?![\w*@])")
_PREAMBLE = f"""
__shared__ __align__(1024) char pool[{THREADS * 128}];
const unsigned i = blockIdx.x * {THREADS} + threadIdx.x, start = __cvta_generic_to_shared(pool);
const auto pick = [&](int table, unsigned slot, bool has_edges) {{
    const unsigned mixed = (i * 2654435761u + slot * 40503u) * (2 * slot + 1) >> 12;
    const unsigned edge = (slot == 0 ? i : slot == 1 ? i / {EDGES} : mixed) % {EDGES};
    const unsigned other = {EDGES} + blockIdx.x % 4 * {RANDOM // 4} + mixed % {RANDOM // 4};
    return x[table * {EDGES + RANDOM} + (has_edges && i < {EDGES**2} ? edge : other)];
}};
"""
_PLACES = ".reg .b32 pool, mine; .reg .b64 own; mov.b32 pool, %{}; mov.b32 mine, %{}; mov.b64 own, %{};"


class Snippet(NamedTuple):
    """In its text, <s32 is an input and >s32 an output. <f32*4 is four of them, and @name names registers.

    Inputs in vectors are random. The registers `pool` and `mine` hold addresses of shared memory, the block's
    16 KiB and the thread's 16 bytes of it. `own` holds that of the thread's 32 bytes of global memory.
    """

    text: str

    def operands(self, direction):
        return [
            (kind, f"{name or f'v{number}_'}{at}", not count)
            for number, (sign, kind, count, name) in enumerate(_OPERAND.findall(self.text))
            for at in range(int(count or 1))
            if sign == direction
        ]

    @property
    def instructions(self):
        numbers = iter(range(99))

        def registers(match):
            number = next(numbers)
            return ",".join(f"{match[4] or f'v{number}_'}{at}" for at in range(int(match[3] or 1)))

        return _OPERAND.sub(registers, self.text).replace("%", "%%")

    @property
    def assembly(self):
        """Its operands are the outputs, the inputs, and then the three addresses."""
        outputs, inputs = self.operands(">"), self.operands("<")
        lines = [f".reg .{_register_type(kind)} {name};" for kind, name, _ in outputs + inputs]
        lines.append(_PLACES.format(*range(len(lines), len(lines) + 3)) if self.uses_memory else "")
        for number, (kind, name, _) in enumerate(inputs, len(outputs)):
            bits = _register_type(kind)[1:]
            lines.append(
                f"setp.lt.u64 {name}, %{number}, 20;"
                if kind == "pred"
                else f"cvt.u{bits}.u64 {name}, %{number};"
            )
        lines.append(f"{self.instructions};")
        for number, (kind, name, _) in enumerate(outputs):
            bits = _register_type(kind)[1:]
            lines.append(
                f"selp.u64 %{number}, 1, 0, {name};"
                if kind == "pred"
                else f"cvt.u64.u{bits} %{number}, {name};"
            )
        return "{ " + " ".join(lines) + " }"

    @property
    def uses_memory(self):
        return bool(re.search(r"\b(pool|mine|own)\b", self.text))

    @property
    def name(self):
        """Short enough for a file of digests."""
        mnemonics = re.findall(r"\b[a-z]\w*(?:\.[\w:]+)+", self.text)
        mnemonic = max(mnemonics, key=lambda each: (not each.startswith(("ld.", "st.")), len(each)))
        return f"{mnemonic}#{zlib.crc32(self.text.encode()) % 16**5:05x}"


def _register_type(kind):
    if kind == "pred":
        return kind
    element, _, count = kind.partition("x")
    bits = (8 if element[0] == "e" else int(re.sub(r"\D", "", element))) * int(count or 1)
    return f"b{max(bits, 16)}"


def run(snippets, folder, backend):
    """For each snippet, the bits of its outputs in every thread."""
    kinds = sorted({kind for each in snippets for kind, _, _ in each.operands("<")})
    lines, rows, picked = [_PREAMBLE], [0], {}
    for each in snippets:
        inputs = [
            picked.setdefault((kinds.index(kind), slot, int(has_edges)), f"x{len(picked)}")
            for slot, (kind, _, has_edges) in enumerate(each.operands("<"))
        ]
        rows.append(rows[-1] + len(each.operands(">")))
        outputs = ", ".join(f'"=l"(y[{row * THREADS * BLOCKS} + i])' for row in range(*rows[-2:]))
        places = ['"r"(start)', '"r"(start + 16 * threadIdx.x)', '"l"(own + 4 * i)'] * each.uses_memory
        given = ", ".join([*(f'"l"({name})' for name in inputs), *places])
        lines.append(f'asm volatile("{each.assembly}" : {outputs} : {given} : "memory");')
    lines[1:1] = [f"const auto {name} = pick{arguments};" for arguments, name in picked.items()]

    tables = np.concatenate([values_of(kind) for kind in kinds])
    keys = f"""
        args:
          x: {{in: uint64, shape: [{tables.size}]}}
          y: {{out: uint64, shape: [{rows[-1] * THREADS * BLOCKS}]}}
        scratch:
          own: {{type: uint64, shape: [{4 * THREADS * BLOCKS}]}}
    """
    body = "{% raw %}\n" + "\n".join(lines) + "\n{% endraw %}"
    family(folder, keys, body, f"{{block: {THREADS}, grid: {BLOCKS}}}")
    y = kerngen.Registry(folder, backend=backend)["probe"](x=tables).reshape(rows[-1], -1)
    return {each: y[start:end] for each, start, end in zip(snippets, rows, rows[1:], strict=False)}


def digest(outputs):
    return f"{zlib.crc32(outputs.tobytes()):08x}"


def recorded_digests():
    return dict(line.split() for line in DIGESTS.read_text().splitlines() if not line.startswith("#"))
