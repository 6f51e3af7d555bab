"""The tuning of one problem on one kind of card: which variants run next, and which is the best so far."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from kerngen.errors import ArgumentError, NotAcceptedError
from kerngen.runtime.binaries.source_hash import source_hash
from kerngen.runtime.selection.candidates import Preferred, accepting, read_query
from kerngen.runtime.selection.selector import Selector
from kerngen.runtime.selection.size_classes import sizes_of
from kerngen.runtime.selection.winners import RankedVariant, WinnerRecord, now
from kerngen.spec.flags import Value
from kerngen.spec.variant import Variant, describe
from kerngen.timing.measurement import Measurement
from kerngen.tuning.ledger import SWEEP, Finding, Ledger
from kerngen.tuning.outcome import Standing
from kerngen.tuning.search import Search
from kerngen.tuning.spaces import SearchSpace
from kerngen.workers.messages import Kind

# A record keeps the fastest with each value of each tunable, unless that is this much slower than the winner.
_STAND_IN = 1.5
_MAX_RANKED = 16


class ProblemTuner:
    def __init__(self, selector: Selector, space: SearchSpace, kind: Kind, ledger: Ledger, seed: int) -> None:
        self.problem, self._kind, self._matrix, self._space = space.problem, kind, selector.matrix, space
        family = space.family
        runtime_problem = space.problem.runtime_problem(family, kind.device)
        self.query = read_query(self._matrix, family, family.axes_of(space.pins), runtime_problem)
        refusal = f"None of those variants may be selected at {describe(self.problem.sizes)}."
        try:
            self._search = Search(self._candidates, seed)
        except NotAcceptedError as reasons:
            raise NotAcceptedError(f"{refusal} {reasons}") from None
        if not self._search.first:
            raise NotAcceptedError(refusal)
        if not any(variant.algorithm.check.reference for variant in self._search.first):
            advice = "Name one under 'check', as the page on sweeps describes."
            raise ArgumentError(
                f"Only right variants are timed, but {family.name} has no reference. {advice}"
            )

        # What selection gives now always runs, so that tuning never makes that worse.
        choices = selector.choices(self.query)
        self.baseline = (first := next(choices)).variant
        stand_ins = takewhile(lambda each: each.rule == "winner" and each.record is first.record, choices)
        self._due = [self.baseline, *(each.variant for each in stand_ins)]  # to be taken up before any other
        self.expected = 0  # how many more will run, as far as can be told

        self._ledger, self._is_abandoned = ledger, False
        recalled = ledger.passes(self.problem.key).items()
        self._found = {variant: found for variant, found in recalled if self._may_win(variant)}
        # Their times still rank them, but they go into no record until they have been checked again.
        self._doubtful = {
            variant
            for variant in self._found
            if not all(ledger.is_certain(key, variant) for key in (SWEEP, self.problem.key))
        }
        self._checked: set[Variant] = set()  # in this run
        self._measured: set[Variant] = set()

    @property
    def results(self) -> dict[Variant, Measurement]:
        """A pass counts only while the variant is not known to be wrong anywhere."""
        results = dict(self._found)
        for variant, found in self._found.items():
            if found.status == "passed" and (faults := [*self._ledger.faults(variant).values()]):
                results[variant] = replace(faults[0], sizes=self.problem.sizes)
        return results

    @property
    def ranking(self) -> list[Variant]:
        times = {variant: found.seconds for variant, found in self.results.items() if found.seconds}
        return sorted(times, key=times.__getitem__)

    @property
    def needs_confirming(self) -> bool:
        """The best of an earlier run is checked again, since the reference may read what has changed."""
        return not self._checked.issuperset(self.ranking[:1])

    @property
    def is_over(self) -> bool:
        """It opens again if its best variant is found wrong elsewhere."""
        return self._is_abandoned or not (self._due or self.needs_confirming)

    @property
    def winner(self) -> Variant | None:
        is_settled = self.has_result(self.baseline) and not self.needs_confirming
        return next(iter(self._trusted), None) if is_settled else None

    def has_result(self, variant: Variant) -> bool:
        return variant in self._found

    def propose(self) -> list[Variant]:
        again = [variant for variant in self._worth_storing(self.ranking) if variant in self._doubtful]
        for variant in again:
            self._doubtful.remove(variant)
            del self._found[variant]
        due = [variant for variant in dict.fromkeys([*self._due, *again]) if variant not in self._found]
        self._due = [*due, *self._search.propose({**self._times, **dict.fromkeys(due)}, len(due))]
        self.expected = 0 if self.is_over else self._search.expected(self._times)
        return list(self._due)

    def rule_out(self, failures: Mapping[Variant, Measurement]) -> None:
        self._found |= {each: replace(found, sizes=self.problem.sizes) for each, found in failures.items()}

    def abandon(self, variants: Sequence[Variant], why: Measurement) -> None:
        """A timing session failed through no variant's fault, as the next one would."""
        self.rule_out({variant: why for variant in variants if variant not in self._checked})
        self._is_abandoned, self.expected = True, 0

    def add_session(self, findings: Sequence[Finding], best: Variant | None) -> list[Finding]:
        """Scales a session's times by the best variant's, so that drift cancels. Returns what is new."""
        self._checked.update(each.variant for each in findings if each.measurement.status == "passed")
        factor, new = 1.0, []
        for variant, found, is_wrong in findings:  # the best variant comes first
            if variant != best or found.status != "passed":
                scaled = replace(_scaled(found, factor), sizes=self.problem.sizes)
                new.append(Finding(variant, scaled, is_wrong))
            elif found.seconds and (before := self._found[variant].seconds):
                factor = before / found.seconds
        self._found |= {each.variant: each.measurement for each in new}
        self._measured.update(each.variant for each in new)
        self.expected = self._search.expected(self._times)
        return new

    def standing(self) -> Standing:
        ranking, results = self.ranking, self.results
        return Standing(
            family=self.query.family.name,
            sizes=self.problem.sizes,
            card=self._kind.device.name,
            winner=self.winner,
            before=self.baseline,
            results={**{variant: results[variant] for variant in ranking}, **results},
            measured=len(self._measured.intersection(ranking)),
            is_complete=self.is_over and not self._is_abandoned,
        )

    def record(self) -> WinnerRecord | None:
        if self.winner is None:
            return None
        stored = tuple(
            RankedVariant(variant.tunables, self._microseconds(variant), source_hash(variant))
            for variant in self._worth_storing(self._trusted)
        )
        family, device = self.query.family, self._kind.device
        return WinnerRecord(
            family=family.name,
            axes=self.query.axes,
            sizes=sizes_of(family, self.query.scalars),
            card=device.name,
            ranking=stored,
            capability=device.capability,
            compiler=self._kind.compiler,
            overrides=self._matrix.overrides,
            measured=now(),
        )

    @property
    def _trusted(self) -> list[Variant]:
        return [variant for variant in self.ranking if variant not in self._doubtful]

    def _worth_storing(self, ranking: Sequence[Variant]) -> list[Variant]:
        """The first, and its stand-ins."""
        stored: list[Variant] = []
        seen: set[tuple[str, Value]] = set()
        for variant in ranking:
            is_close = self._microseconds(variant) <= _STAND_IN * self._microseconds(ranking[0])
            if not stored or (is_close and not seen >= variant.tunables.items()):
                stored.append(variant)
                seen |= variant.tunables.items()
        return stored[:_MAX_RANKED]

    def _microseconds(self, variant: Variant) -> float:
        return float(f"{(self._found[variant].seconds or 0) * 1e6:.4g}")

    @property
    def _times(self) -> dict[Variant, float | None]:
        return {variant: found.seconds for variant, found in self.results.items()}

    def _candidates(self, preferred: Preferred | None) -> Iterator[Variant]:
        """The space's pins narrow them, but name no algorithm that selection would pass over."""
        walk, members = (
            replace(self.query, pins=self._space.pins).walk(self._matrix, preferred),
            self._space.members,
        )
        walk.pattern = self._space.pattern
        for variant, _ in accepting(self._matrix, self.query, walk=walk):
            if members is None or (variant.algorithm, variant.values) in members:
                yield variant

    def _may_win(self, variant: Variant) -> bool:
        with suppress(NotAcceptedError):
            return bool(self.query.plan(variant))
        return False


def _scaled(found: Measurement, factor: float) -> Measurement:
    return replace(
        found,
        seconds=found.seconds and found.seconds * factor,
        bytes_per_second=found.bytes_per_second and found.bytes_per_second / factor,
        flops_per_second=found.flops_per_second and found.flops_per_second / factor,
    )
