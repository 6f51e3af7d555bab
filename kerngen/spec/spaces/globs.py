"""A glob on variants' names, as a condition for the solver."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache, lru_cache, partial
from itertools import product
from typing import Any, NamedTuple

from kerngen.spec.family import Algorithm, Family
from kerngen.spec.naming import name_parts
from kerngen.spec.spaces.solver import Domains, Point, Revision
from kerngen.spec.specialise import Sizes

_TOKEN = re.compile(r"\[!?+\]?+[^\]]*\]|.", re.DOTALL)
_KEPT_REVISIONS, _KEPT_GLOBS = 1024, 16

Places = frozenset[int]  # in the glob, up to which a text can match


class _Part(NamedTuple):
    """A stretch of a name."""

    variables: tuple[int, ...]
    texts: Callable[[Point], list[str]]  # any of which will do


class Glob:
    """Follows a name part by part, and keeps the values that lie on a way to the glob's end."""

    def __init__(
        self, glob: str, family: Family, algorithm: Algorithm, listed: Sequence[Sequence[Sizes]] | None
    ) -> None:
        """With each group's `listed` sizes, a variant matches if it would at any of those."""
        self._tokens = _TOKEN.findall(re.sub(r"\*+", "*", glob))
        self._parts = list(_parts(family, algorithm, listed))
        self.variables = tuple(at for part in self._parts for at in part.variables)
        self.revise = lru_cache(_KEPT_REVISIONS)(self._revise)
        self._after = cache(self._find_after)

    def rest(self, domains: Domains) -> Domains:
        return domains

    def _revise(self, domains: Domains) -> Revision | None:
        given = dict(zip(self.variables, domains, strict=True))
        reached, moves = {self._opened([0])}, []
        for number, part in enumerate(self._parts):
            points = list(product(*(given[at] for at in part.variables)))
            moves.append(
                [(start, point, self._after(start, number, point)) for start in reached for point in points]
            )
            reached = {end for _, _, end in moves[-1]}

        useful = {places for places in reached if len(self._tokens) in places}
        if not useful:
            return None
        if useful == reached:
            return Revision(domains, True)
        for part, made in zip(reversed(self._parts), reversed(moves), strict=True):
            made = [move for move in made if move[2] in useful]
            useful = {start for start, _, _ in made}
            for column, at in enumerate(part.variables):
                given[at] = frozenset(point[column] for _, point, _ in made)
        return Revision(tuple(given.values()), False)

    def _find_after(self, start: Places, number: int, point: Point) -> Places:
        ends: set[int] = set()
        for text in self._parts[number].texts(point):
            places = start
            for character in text:
                tokens = [(at, self._tokens[at]) for at in places if at < len(self._tokens)]
                places = self._opened(
                    at + (token != "*") for at, token in tokens if fnmatchcase(character, token)
                )
            ends |= places
        return frozenset(ends)

    def _opened(self, places: Iterable[int]) -> Places:
        """A star may match nothing. And once one is reached, earlier places can add no match."""
        found = set(places)
        last = max((at for at in found if self._tokens[at : at + 1] == ["*"]), default=None)
        return frozenset(found if last is None else {last + 1, *(at for at in found if at >= last)})


glob_of = lru_cache(_KEPT_GLOBS)(Glob)


def _parts(family: Family, algorithm: Algorithm, listed: Sequence[Sequence[Sizes]] | None) -> Iterator[_Part]:
    groups = algorithm.specialisation.groups
    positions = {name: at for at, name in enumerate([*family.axes, *algorithm.tunables], len(groups))}
    first_sizes = {group[0].name: at for at, group in enumerate(groups)}
    for names, text in name_parts(family, algorithm):
        spell = partial(_spelt, text, names)
        if not names or (at := first_sizes.get(names[0])) is None:
            yield _Part(tuple(positions[name] for name in names), partial(_each, spell, None))
        elif listed is None:
            yield _Part((at,), partial(_rows, spell))
        else:
            yield _Part((), partial(_each, spell, listed[at]))


def _spelt(text: Callable[[Mapping[str, Any]], str], names: Sequence[str], values: Point) -> str:
    return text(dict(zip(names, values, strict=True)))


def _each(spell: Callable[[Point], str], rows: Sequence[Point] | None, point: Point) -> list[str]:
    return _rows(spell, [point] if rows is None else rows)


def _rows(spell: Callable[[Point], str], rows: Sequence[Point]) -> list[str]:
    return list(map(spell, rows))
