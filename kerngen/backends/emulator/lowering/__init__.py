"""Turn PTX into the interpreter's own small instruction set."""

# Each of these registers its rules.
from kerngen.backends.emulator.lowering import (  # noqa: F401
    barriers,
    bits,
    control,
    conversions,
    copies,
    floats,
    integers,
    loads,
    moves,
    products,
    warps,
    wmma,
)
