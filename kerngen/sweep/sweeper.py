"""Sweep the variants of one matrix file."""

import shlex
import shutil
import sys
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from pathlib import Path

from kerngen.checking.problem import require_sizes
from kerngen.checking.verdict import HARMLESS, SOUND, Verdict
from kerngen.device import Device, backend_of
from kerngen.runtime.target import Target
from kerngen.spec.matrix import Matrix
from kerngen.spec.reading.overrides import as_options
from kerngen.spec.variant import Variant
from kerngen.sweep.journal import Journal
from kerngen.sweep.results import Report, Result
from kerngen.workers.groups import open_groups
from kerngen.workers.options import DEFAULT_TIMEOUT, Options
from kerngen.workers.pool import Job
from kerngen.workers.reads import Reads

_JOURNAL_FORMAT = 2


class Sweeper(AbstractContextManager["Sweeper"]):
    """Holds its workers until it is closed, so that many small sweeps can share them."""

    def __init__(self, matrix: Matrix, target: Target, options: Options) -> None:
        self._matrix, self._target, self._options = matrix, target, options
        self._held = ExitStack()
        self.groups = self._held.enter_context(open_groups(matrix, target, options))

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._held.close()

    def results(self, variants: Sequence[Variant], resume: bool) -> Generator[Result, None, None]:
        """As they come, from each kind of card. If this is not run to its end, the same sweep can resume."""
        require_sizes(variants, self._options.sizes)
        by_name = {variant.name: variant for variant in variants}
        options = replace(self._options, jobs=None, scheduler=None, send=())
        journal = Journal((_JOURNAL_FORMAT, self._matrix.path, options, list(by_name)), ".sweep")
        matrix_files = Reads.now("contents", self._matrix.files)
        if not resume:
            journal.discard()
        passes: dict[str, dict[str, Verdict]] = {}  # failures are not kept, since their cause may be mended
        for (name, binary_key, status, detail, problems), _, is_certain in journal.read():
            if is_certain:
                passes.setdefault(name, {})[binary_key] = Verdict(status, detail, problems=problems)

        for group in self.groups:
            jobs = [Job(each.name, each.family, passes=passes.get(each.name, {})) for each in variants]
            with closing(group.run(jobs)) as verdicts:
                for job, verdict in verdicts:
                    assert isinstance(verdict, Verdict)
                    is_new = job.binary_key and job.binary_key not in job.passes
                    if verdict.status in SOUND and is_new and len(jobs) > 1:
                        reads = job.reads.without("source") | matrix_files
                        entry = [job.name, job.binary_key, verdict.status, verdict.detail, verdict.problems]
                        journal.add([entry], reads)
                    yield self._result(by_name[job.name], verdict, job, group.kind.device)
        journal.discard()

    def _result(self, variant: Variant, verdict: Verdict, job: Job, device: Device) -> Result:
        label, is_bad = verdict.label, verdict.status not in HARMLESS
        # Without their names, variants that were skipped alike are listed together.
        complaint = verdict.detail if is_bad else verdict.detail.replace(f"{variant.name} ", "It ")
        return Result(
            name=variant.name,
            family=variant.family,
            params=variant.params,
            status=verdict.status,
            detail=replace(verdict, detail=complaint).text,
            blame=verdict.blame if is_bad else None,
            sizes=label.sizes if label else None,
            command=self._command(variant, verdict, device) if is_bad else None,
            problems=verdict.problems,
            device=device.name,
            seconds=round(job.seconds, 3),
            resumed=job.binary_key in job.passes,
        )

    def _command(self, variant: Variant, verdict: Verdict, device: Device) -> str:
        script = shutil.which("kerngen")
        is_ours = script and Path(script).parent == Path(sys.executable).parent
        words = [*(["kerngen"] if is_ours else [sys.executable, "-m", "kerngen"]), "sweep", variant.name]
        if not self._matrix.is_builtin:
            words += ["-f", str(self._matrix.file)]

        options, target = self._options, self._target
        words += as_options(options.overrides)
        sizes = verdict.label.sizes if verdict.label else options.sizes
        for option, value, default in (
            ("--size", ",".join(f"{name}={size}" for name, size in sizes.items()), ""),
            ("--scheduler", options.scheduler, None),
            ("--backend", backend_of(device), None),
            ("--device", target.ordinal, None),
            ("--compiler", target.compiler, None),
            ("--seed", options.seed, 0),
            ("--timeout", f"{options.timeout:g}", f"{DEFAULT_TIMEOUT:g}"),
        ):
            words += [] if value == default else [option, str(value)]
        words += [word for path in options.send for word in ("--send", str(path))]
        if options.sanitize is not None:
            words.append("--sanitize" if options.sanitize else "--no-sanitize")
        return shlex.join(words)


def in_order(results: Sequence[Result], variants: Sequence[Variant]) -> Report:
    positions = {variant.name: position for position, variant in enumerate(variants)}
    return Report(sorted(results, key=lambda result: (result.device, positions[result.name])))
