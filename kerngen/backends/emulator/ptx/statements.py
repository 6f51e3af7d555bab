"""The statements of a function's body, each instruction with the source lines behind it."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kerngen.backends.emulator.image import Chain
from kerngen.backends.emulator.ptx.literals import PtxError
from kerngen.backends.emulator.ptx.module import Module

_STATEMENT = re.compile(
    r"""\s*+(?: \.loc\s+(\d+\s+\d+\s+\d+)(?:[^\n]*?inlined_at\s+(\d+\s+\d+\s+\d+))?[^\n]*
              | ([{}]) | ([\w$%]++)\s*:(?!:) | (?:@\s*(!?\s*[\w$%]+)\s+)?([\w.:]*+)([^;]*+); | (\S.*) )""",
    re.X | re.S,
)
_OPERAND = re.compile(r"(?:\[[^\]]*\]?|\{[^}]*\}?|\([^)]*\)?|[^,])++")
_MAX_CHAIN = 64


class Statement(NamedTuple):
    mnemonic: str  # or a directive, a brace, or ":" for a label
    operands: list[str]
    guard: str
    chain: Chain
    place: str = ""  # its file, line and column, which tell one statement of the source from the next


def statements(body: str, module: Module) -> Iterator[Statement]:
    """Lines of a file that has no name are left out of chains.

    Optimised code says what each line was inlined into. Unoptimised code has labels around an inlined call.
    """
    chain: Chain = ()
    chains: dict[str, Chain] = {}
    calls: list[tuple[str, Chain]] = [("", ())]  # the open ones, each with the label that ends it
    files, latest = module.files, ""
    for place, caller, brace, label, guard, mnemonic, rest, junk in _STATEMENT.findall(body.rstrip()):
        if mnemonic[:1].isalpha() or mnemonic[:1] == ".":
            yield Statement(
                mnemonic, [rest] if mnemonic[0] == "." else split_operands(rest), guard, chain, latest
            )
        elif place:
            outer = (chains.get(caller) or _own(caller, files)) if caller else calls[-1][1]
            chains[place] = (_own(place, files) + outer)[:_MAX_CHAIN]
            if caller or place.split()[1] != "0":  # line 0 is code of the compiler's own
                chain, latest = chains[place], place
        elif brace or label:
            while label and calls[-1][0] == label:
                chain = calls.pop()[1]
            calls += [(end, chain) for end in module.inlined_calls.get(label, ())]
            yield Statement(brace or ":", [label], "", chain)
        elif junk or mnemonic or rest.strip():
            raise PtxError(f"cannot read {(junk or mnemonic or rest)[:60]!r}")


def split_operands(text: str) -> list[str]:
    text = "".join(text.split())
    if "{" in text or "(" in text:
        return _OPERAND.findall(text)
    return text.split(",") if text else []


def items(operand: str) -> list[str]:
    """Of a vector or list. Any other operand is its own only item."""
    return split_operands(operand[1:-1]) if operand[0] in "{(" and operand[-1] in "})" else [operand]


def _own(place: str, files: Mapping[int, str]) -> Chain:
    file, line, _ = (int(number[:9]) for number in place.split())
    return ((files[file], line),) if line and files.get(file) else ()
