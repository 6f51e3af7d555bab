"""What passes between a sweep and its workers."""

from pathlib import Path
from typing import Literal, NamedTuple

from kerngen.device import Device
from kerngen.sweep.options import Options
from kerngen.sweep.verdict import Setting

Phase = Literal["set-up", "import", "reference", "kernel"]


class Orders(NamedTuple):
    """The first message to a worker."""

    file: Path
    backend: str
    ordinal: int | None
    compiler: str | None
    options: Options
    tool: str | None  # of compute-sanitizer
    folder: Path  # the worker's own
    started: int  # in nanoseconds since the epoch


class Describe(NamedTuple):
    """Answered with a `Device`."""


class Compile(NamedTuple):
    """Answered with `Compiled`, or with a `Verdict` if there will be nothing to run."""

    name: str
    device: Device


class Run(NamedTuple):
    """Answered with a `Verdict`."""

    name: str


class Compiled(NamedTuple):
    stamp: str | None  # the binary's key and the device, if the key is known


class Progress(NamedTuple):
    phase: Phase
    setting: Setting | None


Task = Describe | Compile | Run
