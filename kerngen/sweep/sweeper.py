"""Sweep the variants of one matrix file."""

import shlex
import shutil
import sys
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from kerngen.runtime.kernel import Target
from kerngen.spec.document import builtin_folder
from kerngen.spec.family import spell
from kerngen.spec.variant import Variant
from kerngen.sweep.journal import Journal
from kerngen.sweep.options import DEFAULT_TIMEOUT, Options
from kerngen.sweep.pool import Job, Pool
from kerngen.sweep.problems import require_sizes
from kerngen.sweep.results import Report, Result, word_detail
from kerngen.sweep.verdict import HARMLESS, Verdict


class Sweeper:
    """Holds worker processes until it is closed, so that many small sweeps can share them."""

    def __init__(self, file: Path, target: Target, options: Options) -> None:
        self._file, self._target, self._options = file, target, options
        self._pool = Pool(file, target, options)

    def __enter__(self) -> "Sweeper":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.close()

    def results(self, variants: Sequence[Variant], resume: bool) -> Generator[Result, None, None]:
        """As they come. If this is not run to its end, the same sweep can later resume."""
        require_sizes(variants, self._options.sizes)
        by_name = {variant.name: variant for variant in variants}
        options = replace(self._options, jobs=None)
        journal = Journal((self._file.absolute(), self._target.backend.name, options, list(by_name)))
        if not resume:
            journal.discard()
        passes = journal.read()

        def recall(job: Job) -> Verdict | None:
            known = (job.name, job.stamp) in passes
            return Verdict("passed", problems=passes[job.name, job.stamp]) if known else None

        jobs = [Job(variant.name, variant.family) for variant in variants]
        with closing(self._pool.run(jobs, recall)) as verdicts:
            for job, verdict in verdicts:
                resumed = (job.name, job.stamp) in passes
                if verdict.status == "passed" and job.stamp and not resumed and len(jobs) > 1:
                    journal.add(job.name, job.stamp, verdict.problems, verdict.files)
                yield self._result(by_name[job.name], verdict, job.seconds, resumed)
        journal.discard()

    def _result(self, variant: Variant, verdict: Verdict, seconds: float, resumed: bool) -> Result:
        setting, is_bad = verdict.setting, verdict.status not in HARMLESS
        # Without their names, variants that were skipped alike are listed together.
        complaint = verdict.detail if is_bad else verdict.detail.replace(f"{variant.name} ", "It ")
        return Result(
            name=variant.name,
            family=variant.family,
            params=variant.params,
            status=verdict.status,
            detail=word_detail(verdict.blame, setting.text if setting else None, complaint),
            blame=verdict.blame if is_bad else None,
            sizes=setting.sizes if setting else None,
            command=self._command(variant, verdict) if is_bad else None,
            problems=verdict.problems,
            device=self._pool.device.name,
            seconds=round(seconds, 3),
            resumed=resumed,
        )

    def _command(self, variant: Variant, verdict: Verdict) -> str:
        script = shutil.which("kerngen")
        is_ours = script and Path(script).parent == Path(sys.executable).parent
        words = [*(["kerngen"] if is_ours else [sys.executable, "-m", "kerngen"]), "sweep", variant.name]
        if self._file != builtin_folder() / "variants.yaml":
            words += ["-f", str(self._file)]

        options, target = self._options, self._target
        for flag, values in options.overrides.items():
            words += ["--set", f"{flag}={','.join(map(spell, values))}"]
        sizes = verdict.setting.sizes if verdict.setting else options.sizes
        for option, value, default in (
            ("--size", ",".join(f"{name}={size}" for name, size in sizes.items()), ""),
            ("--backend", target.backend.name, None),
            ("--device", target.ordinal, None),
            ("--compiler", target.compiler, None),
            ("--seed", options.seed, 0),
            ("--timeout", f"{options.timeout:g}", f"{DEFAULT_TIMEOUT:g}"),
        ):
            words += [] if value == default else [option, str(value)]
        if options.sanitize is not None:
            words.append("--sanitize" if options.sanitize else "--no-sanitize")
        return shlex.join(words)


def in_order(results: Sequence[Result], variants: Sequence[Variant]) -> Report:
    by_name = {result.name: result for result in results}
    return Report([by_name[variant.name] for variant in variants if variant.name in by_name])
