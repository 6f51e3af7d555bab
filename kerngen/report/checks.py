"""Pass and fail over the flags."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kerngen.checking.verdict import SOUND
from kerngen.report.records import Outcome, StoredResults, grouped
from kerngen.report.schema import STATUSES
from kerngen.report.wording import value_order
from kerngen.sweep.patterns import failures_by_blame

# From the least telling to the most.
_VERDICTS = ("skipped", "unchecked", "consistent", "passed", "bad")


@dataclass(frozen=True)
class CheckSummary:
    """One family on one device, in sweeps or in timed runs. Counts are of variants."""

    family: str
    device: str
    swept: bool
    statuses: Mapping[str, int]
    verdicts: Counter[str]
    flags: Mapping[str, Mapping[str, Counter[str]]]  # the verdicts for each value of each flag that varies
    patterns: Sequence[str]
    bad: Sequence[Outcome]  # in timed runs, one for each problem that went wrong
    skips: Mapping[str, Sequence[Outcome]]  # by reason
    sound: Mapping[str, Sequence[Outcome]]  # by status


def checks_of(results: StoredResults) -> list[CheckSummary]:
    """Those with something bad come first."""
    kinds: list[tuple[bool, Sequence[Outcome]]] = [(True, results.swept), (False, results.timings)]
    checks = [
        _check(group, swept)
        for swept, outcomes in kinds
        for group in grouped(outcomes, lambda outcome: (outcome.family, outcome.device)).values()
    ]
    return sorted(checks, key=lambda check: not check.bad)


def _verdict(outcome: Outcome) -> str:
    return "bad" if outcome.is_bad else outcome.status


def _check(outcomes: Sequence[Outcome], swept: bool) -> CheckSummary:
    variants = [
        max(own, key=lambda outcome: _VERDICTS.index(_verdict(outcome)))
        for own in grouped(outcomes, lambda outcome: outcome.name).values()
    ]
    statuses = Counter(variant.status for variant in variants)
    passed = [variant for variant in variants if variant.status in SOUND]
    bad = [(variant.blame, variant.params) for variant in variants if variant.is_bad]
    return CheckSummary(
        outcomes[0].family,
        outcomes[0].device,
        swept,
        {status: statuses[status] for status in STATUSES if statuses[status]},
        Counter(map(_verdict, variants)),
        _by_flag(variants),
        list(failures_by_blame(bad, [variant.params for variant in passed])) if len(variants) > 1 else [],
        [outcome for outcome in outcomes if outcome.is_bad],
        grouped((variant for variant in variants if variant.status == "skipped"), lambda each: each.detail),
        grouped(passed, lambda variant: variant.status),
    )


def _by_flag(variants: Iterable[Outcome]) -> dict[str, dict[str, Counter[str]]]:
    flags: dict[str, dict[str, Counter[str]]] = {}
    for variant in variants:
        for name, value in variant.params.items():
            flags.setdefault(name, {}).setdefault(value, Counter())[_verdict(variant)] += 1
    return {
        name: {value: values[value] for value in sorted(values, key=value_order)}
        for name, values in flags.items()
        if len(values) > 1
    }
