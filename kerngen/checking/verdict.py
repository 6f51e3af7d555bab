"""What a worker finds out about one variant."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

Status = Literal["passed", "consistent", "failed", "crashed", "timeout", "compile_error", "skipped"]
Blame = Literal["kernel", "reference", "matrix"]
Phase = Literal["set-up", "import", "reference", "kernel"]

SOUND = ("passed", "consistent")
HARMLESS = (*SOUND, "skipped")

RESULTS_FORMAT = 1  # of a sweep's stored results and of timing records, which one reader takes

UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_OPENINGS = {
    "kernel": "",
    "reference": "The reference is at fault, not the kernel.\n",
    "matrix": "The matrix file is at fault, not the kernel.\n",
}


class ProblemLabel(NamedTuple):
    """A problem as a report names it."""

    sizes: Mapping[str, int]
    text: str
    is_edge: bool
    advice: str = ""  # on how to rule out its kind of data


# Takes what is about to happen, to which problem, and the name of any other variant that is to run.
Announce = Callable[[Phase, ProblemLabel | None, str | None], None]


@dataclass(frozen=True)
class Verdict:
    status: Status
    detail: str = ""
    blame: Blame = "kernel"
    label: ProblemLabel | None = None  # of the smallest problem that went wrong
    problems: int = 0  # that came out right
    culprit: str | None = None  # the variant that was running, in a timing session or as a sibling

    @property
    def text(self) -> str:
        """For the user. It is safe for a terminal and for XML, whatever a compiler or a reference said."""
        problem = f"Smallest failing problem: {self.label.text}\n" if self.label else ""
        advice = f"\n{self.label.advice}" if self.label and self.label.advice else ""
        text = _OPENINGS[self.blame] + problem + self.detail + advice
        return UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


class CheckError(Exception):
    """The family's reference, input maker or comparison misbehaved, so nothing can be said of the kernel."""
