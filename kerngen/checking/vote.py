"""Without a reference: put each of a variant's problems to its siblings, and see who is the odd one out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from kerngen.checking.answers import Answers, FaultError
from kerngen.checking.expectation import Arguments, Arrays, Expectation, Reference
from kerngen.checking.reference import named_parameters
from kerngen.checking.verdict import CheckError, ProblemLabel
from kerngen.errors import ArgumentError, CompileError, DeviceMemoryError, MatrixError, VariantError
from kerngen.spec.variant import Variant

ALONE = "No other variant with the same axes could run its problems, so its results were compared with none."

_ENOUGH = 3  # siblings that agree, while none has disagreed
_NAMED = 3

_OWN = (
    "With no reference, the expected values are those of its own first run, on dense arrays. "
    "If its results may come in any order, name a function under 'compare'."
)
_EVEN = "With no majority, either side may be wrong. A 'reference' under 'check' would settle it."


class _Camp(NamedTuple):
    """Siblings that agree with one another, and not with the variant."""

    members: list[str]
    complaint: str  # against the variant, by the first one's answer


class _Ballot(NamedTuple):
    label: ProblemLabel
    friends: list[str]  # the variant, and those that agree with it
    rivals: list[_Camp]

    @property
    def camps(self) -> list[list[str]]:
        return [self.friends, *(camp.members for camp in self.rivals)]

    @property
    def size(self) -> int:
        return sum(map(len, self.camps))


class Vote:
    def __init__(self, variant: Variant, siblings: Sequence[Variant], answers: Answers) -> None:
        self._variant, self._answers = variant, answers
        self._siblings = [each for each in siblings if self._takes_same_inputs(each) and self._common(each)]
        self._ballots: list[_Ballot] = []  # that were not unanimous
        self._faulty: set[str] = set()
        self.has_company = False

    @property
    def is_lost(self) -> bool:
        """Whether no later problem could save the variant."""
        is_whole = any(ballot.size > len(self._siblings) for ballot in self._ballots[-1:])
        return is_whole and len(self._ballots[-1].friends) < max(map(len, self._ballots[-1].camps))

    def references(self, label: ProblemLabel) -> Iterator[tuple[Reference, str]]:
        """The variant and then each sibling, with words for a complaint that rests on it."""
        yield partial(self._own, label), _OWN
        for sibling in self._siblings:
            words = f"With no reference, the expected values are those of {sibling.name}."
            yield partial(self._answer, sibling, label), words

    def poll(
        self,
        label: ProblemLabel,
        arguments: Arguments,
        expect: Callable[[Reference], Expectation | None],
        own: Expectation,
    ) -> None:
        """`expect` gives None for an answer that cannot be trusted."""
        got, friends = self._answers.of(self._variant, False, label, arguments), [self._variant.name]
        rivals: list[tuple[Expectation, _Camp]] = []
        for sibling in self._siblings:
            if len(friends) > _ENOUGH and not (rivals or self._ballots):
                break
            with suppress(CheckError):  # it abstains
                reference = partial(self._answer, sibling, label)
                if (expectation := expect(reference)) is None:
                    continue
                self.has_company, theirs = True, reference(arguments)
                # Each is held to the other's tolerance too, so that the two come to one verdict.
                if not (_complaint(own, theirs) and (complaint := _complaint(expectation, got))):
                    friends.append(sibling.name)
                elif camps := [camp for first, camp in rivals if not _complaint(first, theirs)]:
                    camps[0].members.append(sibling.name)
                else:
                    rivals.append((expectation, _Camp([sibling.name], complaint)))
        if rivals:
            self._ballots.append(_Ballot(label, friends, [camp for _, camp in rivals]))

    def defeat(self) -> tuple[ProblemLabel, str] | None:
        """The first problem on which the variant's answer was not the commonest, and the complaint.

        A sibling that failed a check has no vote, nor has one that was outvoted where more took part.
        """
        out, defeats = set(self._faulty), []
        for at, ballot in sorted(enumerate(self._ballots), key=lambda each: -each[1].size):
            friends, *rivals = camps = [[name for name in camp if name not in out] for camp in ballot.camps]
            most = max(map(len, camps))
            out.update(name for camp in camps if len(camp) < most for name in camp)
            out.discard(self._variant.name)
            if len(rival := max(rivals, key=len)) >= len(friends):
                complaint = ballot.rivals[rivals.index(rival)].complaint
                defeats.append((len(rival) == len(friends), at, _report(friends[1:], rival, complaint)))
        if not defeats:
            return None
        _, at, report = min(defeats)
        return self._ballots[at].label, report

    def _own(self, label: ProblemLabel, arguments: Arguments) -> Arrays:
        """What it leaves unwritten counts, so that it is reported, unless the family allows that."""
        outputs = self._answers.of(self._variant, False, label, arguments)
        if "unset_value" in self._variant.algorithm.check.allowed:
            return outputs
        return {name: np.ma.getdata(values) for name, values in outputs.items()}

    def _answer(self, sibling: Variant, label: ProblemLabel, arguments: Arguments) -> Arrays:
        """In the shapes of the variant's own outputs, and masked where the two cannot be compared."""
        try:
            outputs = self._answers.of(sibling, True, label, arguments)
        except FaultError:
            self._faulty.update([] if label.advice else [sibling.name])  # special data may be no one's fault
            raise
        except (CompileError, MatrixError, VariantError) as error:
            self._siblings = [each for each in self._siblings if each != sibling]
            raise CheckError(str(error)) from None
        except (ArgumentError, DeviceMemoryError) as error:
            raise CheckError(str(error)) from None
        if apart := outputs.keys() - self._common(sibling):
            own = self._answers.of(self._variant, False, label, arguments)
            outputs = {**outputs, **{name: np.ma.masked_array(own[name], True) for name in apart}}
        if not any(map(np.ma.count, outputs.values())):
            raise CheckError(f"{sibling.name} wrote nothing.")
        return outputs

    def _takes_same_inputs(self, sibling: Variant) -> bool:
        """An input maker may arrange them by a tunable."""
        variant, check = self._variant, self._variant.algorithm.check
        makers = filter(None, [check.inputs, *(problem.inputs for problem in check.problems)])
        if any(
            variant.tunables[name] != sibling.tunables.get(name)
            for maker in makers
            for name in variant.tunables.keys() & named_parameters(maker)
        ):
            return False
        roles = variant.definition.array_roles
        return all(self._means_same(sibling, name) for name in roles if roles[name] != "out")

    def _common(self, sibling: Variant) -> list[str]:
        roles = self._variant.definition.array_roles
        return [name for name in roles if roles[name] != "in" and self._means_same(sibling, name)]

    def _means_same(self, sibling: Variant, array: str) -> bool:
        """Not if its shape or type rests on a tunable in which they differ, as with a sum for each block."""
        declared, ours = self._variant.algorithm.arrays[array], self._variant.scope
        names = (declared.shape.names | declared.dtype.names) & ours.keys()
        return all(ours[name] == sibling.scope.get(name) for name in names)


def _complaint(expectation: Expectation, outputs: Arrays) -> str | None:
    """Where an output is masked, it takes the expected value."""
    filled = {name: np.ma.getdata(values).copy() for name, values in outputs.items()}
    for name, values in filled.items():
        expected = np.ma.getdata(expectation.outputs[name])
        np.copyto(values, expected, "unsafe", where=np.ma.getmaskarray(outputs[name]))
    return expectation.complaint(filled, {})


def _report(friends: list[str], rivals: list[str], complaint: str) -> str:
    is_even = len(rivals) == len(friends) + 1
    lines = [f"{'Variants disagree' if is_even else 'Odd one out'}: by {_listed(rivals)}, {complaint}"]
    lines += [f"It agrees with {_listed(friends)}."] if friends else []
    return "\n".join([*lines, _EVEN] if is_even else lines)


def _listed(names: list[str]) -> str:
    shown = [*names[:_NAMED], *([f"{len(names) - _NAMED} more"] if len(names) > _NAMED else [])]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
