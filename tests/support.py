import os
import signal
import subprocess
import sys
import textwrap
import warnings
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path
from unittest.mock import DEFAULT, patch

import numpy as np
import psutil

import kerngen
from kerngen import cli
from kerngen.backends import compiler_release
from kerngen.runtime.binaries.source_hash import source_hash
from kerngen.runtime.selection.winners import RankedVariant, WinnerRecord, store_winners
from kerngen.workers import forking

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
DTYPES = ["complex64", "float32", "float64", "complex128"]
# For a reference: the process that sweeps. A fork server may stand between that and the worker.
SWEEPER = (
    "next(each.pid for each in __import__('psutil').Process().parents()"
    " if 'kerngen.workers.fork_server' not in each.cmdline())"
)
PLAIN_AXES = dict.fromkeys(["trans_a", "trans_b", "conj_a", "conj_b"], False)


def normal(*shape, dtype="complex64", seed=0):
    real, imaginary = np.random.default_rng([seed, *shape]).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def whole(*shape, dtype="complex64", seed=0):
    """Small whole numbers, whose products are exact in any order, so that results can be compared exactly."""
    return np.round(3 * normal(*shape, dtype=dtype, seed=seed))


def edit(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))


def family(folder, keys, body, kernel="{block: 1, grid: 1}"):
    """Writes a family `probe` with one kernel `run`, and returns its folder."""
    keys = textwrap.indent(textwrap.dedent(keys), "    ")
    yaml = f"families:\n  probe:\n    template: probe.cu.j2\n    kernels:\n      run: {kernel}\n{keys}\n"
    (folder / "variants.yaml").write_text(yaml)
    (folder / "probe.cu.j2").write_text('{% call kernel("run") %}\n' + body + "\n{% endcall %}\n")
    return folder


def existing(
    folder, text, keys="", kernels="run: {block: 1, grid: 1}", args="args: {y: {out: int32, shape: []}}"
):
    """Writes a family `probe` of an existing file with this text, and returns its folder."""
    kernels = textwrap.indent(textwrap.dedent(kernels), "  ")
    body = textwrap.indent(f"source: probe.cu\n{keys}\n{args}\nkernels:\n{kernels}", "    ")
    (folder / "variants.yaml").write_text(f"families:\n  probe:\n{body}\n")
    (folder / "probe.cu").write_text(textwrap.dedent(text))
    return folder


def cases(folder, bodies, kernel="{block: 64, grid: 1}", keys="", reference="return {'y': x}", preamble=""):
    """Writes a family that should copy 64 floats from x to y, with a variant `probe_NAME` for each body."""
    declarations = f"""
        tunables: {{case: [{", ".join(bodies)}]}}
        args: {{x: {{in: float32, shape: [64]}}, y: {{out: float32, shape: [64]}}}}
        check: {{reference: "reference.py:probe"}}
    """
    branches = [f"{{% if case == '{name}' %}}\n{body}\n{{% endif %}}" for name, body in bodies.items()]
    body = "\n".join(["const int t = threadIdx.x;", *branches])
    template = family(folder, textwrap.dedent(declarations) + keys, body, kernel) / "probe.cu.j2"
    template.write_text(preamble + template.read_text())
    (folder / "reference.py").write_text(f"def probe(x, case):\n{textwrap.indent(reference, '    ')}\n")
    return folder


def sweep(folder, pattern=None, backend="emulator", **options):
    """The results by name."""
    report = kerngen.Registry(folder, backend=backend).sweep(
        pattern, **{"jobs": min(4, os.cpu_count()), **options}
    )
    return {result.name: result for result in report}


def loaded(registry):
    """The names of the variants that it has loaded."""
    return [variant.name for variant, _ in registry.dispatcher.selector.loader.programs]


def copied(launch):
    """The arrays of a bound launch that go through a temporary."""
    (variant,) = launch.call.recording.variants
    return {name for name, _, _ in launch.call.record.areas} & variant.definition.arrays.keys()


def plan_for(registry, family, **keywords):
    query, _ = registry.dispatcher.query(registry.matrix.family(family), keywords)
    return registry.dispatcher.selector.choose(query).plan


def workers(parent=None):
    """The processes below another, or those below this one but for its fork servers, which may stay."""
    return set(psutil.Process(parent).children(recursive=True)) - (set() if parent else fork_servers())


def fork_servers():
    numbers = {server.process.pid for server in forking._servers.values()}
    return {child for child in psutil.Process().children() if child.pid in numbers}


def environment(**variables):
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return {**os.environ, "PYTHONPATH": path, **variables}


def python(*arguments, **variables):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment(**variables), capture_output=True, text=True, timeout=200)


def script(text, **variables):
    """Runs a program that must end cleanly."""
    run = python("-c", textwrap.dedent(text), **variables)
    assert run.returncode == 0, run.stderr
    return run


def winner(registry, sizes, *names, **changes):
    """Stores a record that ranks these variants, each twice as slow as the one before."""
    variants, device = [registry.matrix[name] for name in names], registry.device
    ranking = tuple(
        RankedVariant(each.tunables, 2.0**at, source_hash(each)) for at, each in enumerate(variants)
    )
    first, compiler = variants[0], compiler_release(device, None)
    facts = (
        device.name,
        ranking,
        device.capability,
        compiler,
        registry.matrix.overrides,
        "2026-01-01T00:00:00Z",
    )
    record = replace(WinnerRecord(first.family, first.axes, sizes, *facts), **changes)
    store_winners(registry.winners, [record])
    registry.reload()
    return record


def command(*arguments, **variables):
    return python("-m", "kerngen", *arguments, **variables)


def invoke(*arguments):
    """As `command`, but in this process, which is much quicker."""
    handler = signal.getsignal(signal.SIGTERM)
    with (
        patch.multiple(cli, guard_process=DEFAULT, gc=DEFAULT, atexit=DEFAULT),
        patch.object(sys, "argv", ["kerngen", *map(str, arguments)]),
        warnings.catch_warnings(action="always", category=kerngen.KerngenWarning),
        redirect_stdout(StringIO()) as output,
        redirect_stderr(StringIO()) as errors,
    ):
        try:
            cli.main()
        except SystemExit as end:
            status = end.code
        finally:
            signal.signal(signal.SIGTERM, handler)
    status, message = (1, f"{status}\n") if isinstance(status, str) else (status, "")
    return subprocess.CompletedProcess(arguments, status, output.getvalue(), errors.getvalue() + message)


def spinners(folder, ways, keys=""):
    """Writes a family that should add x to y, with a variant `probe_NAME` for each (delay, statement)."""
    declarations = f"""
        tunables: {{way: [{", ".join(ways)}]}}
        args: {{n: int64, x: {{in: float32, shape: [n]}}, y: {{inout: float32, shape: [n]}}}}
        check: {{reference: "reference.py:probe", problems: [{{n: 100}}]}}
    """
    # The emulator has few multiprocessors, and is as much slower.
    body = 'int size;\nasm("mov.u32 %0, %%nsmid;" : "=r"(size));\n' + "".join(
        f"{{% if way == '{name}' %}}\n"
        f"for (volatile int at = 0; !threadIdx.x && n > 1000 && at < {delay * 400} * size;) at = at + 1;\n"
        f"for (long long i = threadIdx.x; i < n; i += 32) {{ {statement or 'y[i] += x[i];'} }}\n"
        "{% endif %}\n"
        for name, (delay, statement) in ways.items()
    )
    folder.mkdir(exist_ok=True)
    (folder / "reference.py").write_text("def probe(x, y):\n    return x + y\n")
    return family(folder, textwrap.dedent(declarations) + keys, body, "{block: 32, grid: 1}")
