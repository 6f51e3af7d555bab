"""A sweep's results, as objects, text, JSON records and JUnit."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, get_args
from xml.etree import ElementTree

from kerngen.checking.verdict import HARMLESS, RESULTS_FORMAT, SOUND, UNPRINTABLE, Blame, Status
from kerngen.spec.flags import Value
from kerngen.sweep.patterns import failures_by_blame

_SHOWN_IN_FULL = 3
_SHOWN_REASONS = 10


@dataclass(frozen=True, slots=True)
class Result:
    name: str
    family: str
    params: Mapping[str, Value]
    status: Status
    detail: str
    blame: Blame | None  # if it is bad
    sizes: Mapping[str, int] | None  # of the smallest problem that went wrong
    command: str | None  # that repeats that
    problems: int  # that came out right
    device: str
    seconds: float
    resumed: bool  # it passed before the sweep was interrupted, and nothing has changed since

    @property
    def is_bad(self) -> bool:
        return self.status not in HARMLESS

    def __str__(self) -> str:
        lines = [*self.detail.splitlines(), *([f"To repeat: {self.command}"] if self.command else [])]
        return f"{self.name}: {self.status}\n{textwrap.indent(chr(10).join(lines), '  ')}".rstrip()


class Report(Sequence[Result]):
    """The results, in the matrix's order. `str` gives the summary."""

    def __init__(self, results: Sequence[Result]) -> None:
        self._results = results

    def __getitem__(self, index: Any) -> Any:
        return self._results[index]

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        return f"<Report: {self._tally()}>"

    def __str__(self) -> str:
        paragraphs = [
            *self._failures(),
            "\n".join([*self._skips(), *self._unreferenced()]),
            "\n".join([*self._patterns(), self._tally()]),
        ]
        return "\n\n".join(filter(None, paragraphs))

    @property
    def bad(self) -> list[Result]:
        return [result for result in self if result.is_bad]

    @property
    def ok(self) -> bool:
        """Nothing is bad, and something passed or is consistent."""
        return not self.bad and any(result.status in SOUND for result in self)

    @cached_property
    def _devices(self) -> list[str]:
        return list(dict.fromkeys(result.device for result in self))

    def _named(self, result: Result) -> Result:
        """A cluster with several kinds of card gives a result for each."""
        return replace(result, name=f"{result.name} on {result.device}") if len(self._devices) > 1 else result

    def records(self) -> Iterator[dict[str, Any]]:
        return ({"format": RESULTS_FORMAT, **asdict(result)} for result in self)

    def junit(self) -> bytes:
        root, suites = ElementTree.Element("testsuites", name="kerngen"), {}
        for family in dict.fromkeys(result.family for result in self):
            counts = Counter(_junit_tag(result) for result in self if result.family == family)
            totals = {"tests": counts.total(), "failures": counts["failure"], "errors": counts["error"]}
            attributes = {key: str(count) for key, count in (totals | {"skipped": counts["skipped"]}).items()}
            suites[family] = ElementTree.SubElement(root, "testsuite", attributes, name=family)
        for result in map(self._named, self):
            identity = {"classname": result.family, "name": result.name, "time": f"{result.seconds:.3f}"}
            case = ElementTree.SubElement(suites[result.family], "testcase", identity)
            if tag := _junit_tag(result):
                outcome = ElementTree.SubElement(case, tag, type=result.status, message=result.detail)
                outcome.text = UNPRINTABLE.sub("?", str(result))
            elif result.status == "consistent":  # JUnit has only one kind of success
                ElementTree.SubElement(case, "system-out").text = UNPRINTABLE.sub("?", str(result))
        ElementTree.indent(root)
        return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))

    def _failures(self) -> Iterator[str]:
        """A few in full, of as many kinds as there are, and then every name."""
        bad = list(map(self._named, self.bad))
        kinds = {
            (each.family, each.status, each.blame, _kind_of(each.detail)): each for each in reversed(bad)
        }
        shown = bad if len(bad) <= _SHOWN_IN_FULL else [*reversed(kinds.values())][:_SHOWN_IN_FULL]
        yield from map(str, shown)
        if len(shown) < len(bad):
            yield "\n".join(f"{result.status:<13}  {result.name}" for result in bad)

    def _skips(self) -> Iterator[str]:
        names: dict[str, list[str]] = {}
        for result in map(self._named, self):
            if result.status == "skipped":
                names.setdefault(result.detail, []).append(result.name)
        for reason, (first, *others) in list(names.items())[:_SHOWN_REASONS]:
            yield f"Skipped {first}{f' and {len(others):,} more' if others else ''}: {reason}"
        if len(names) > _SHOWN_REASONS:
            yield f"Others were skipped for {len(names) - _SHOWN_REASONS:,} more reasons, which --json lists."

    def _unreferenced(self) -> Iterator[str]:
        consistent = [self._named(result) for result in self if result.status == "consistent"]
        if families := list(dict.fromkeys(result.family for result in consistent)):
            yield f"With no reference for {', '.join(families)}, a mistake in all variants goes unseen."
        if alone := [result for result in consistent if result.detail]:
            others = f" and {len(alone) - 1:,} more" if len(alone) > 1 else ""
            yield f"{alone[0].name}{others}: {alone[0].detail}"

    def _patterns(self) -> Iterator[str]:
        for family in dict.fromkeys(result.family for result in self.bad):
            own = [result for result in self if result.family == family]
            good = [result.params for result in own if result.status in SOUND]
            bad = [(result.blame, result.params) for result in own if result.blame]
            if len(own) > 1:
                yield from (f"{family} has {words}" for words in failures_by_blame(bad, good))

    def _tally(self) -> str:
        if not self:
            return "Nothing ran."
        counts = Counter(result.status for result in self)
        listed = ", ".join(f"{counts[status]:,} {status}" for status in get_args(Status) if counts[status])
        resumed = sum(result.resumed for result in self)
        ending = f" {resumed:,} of those passed before an interruption." if resumed else ""
        ending += "" if self.ok or self.bad else " Nothing was checked."
        return f"{listed} on {' and '.join(self._devices)}.{ending}"


def _junit_tag(result: Result) -> str | None:
    return {"passed": None, "consistent": None, "failed": "failure", "skipped": "skipped"}.get(
        result.status, "error"
    )


def _kind_of(detail: str) -> str:
    """The opening words of the complaint, such as "Out of bounds"."""
    complaint = re.sub(r"\ASmallest failing problem.*\n", "", detail)
    return re.match(r"[A-Za-z' -]*(?=:)|", complaint)[0]  # type: ignore[index]
