"""The walk over a family's combinations: lazy, in order of preference, and past what is known to fail."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from kerngen.errors import VariantError
from kerngen.spec.expression import Scope
from kerngen.spec.family import Algorithm, Family
from kerngen.spec.flags import Flag, Value
from kerngen.spec.render import Renderer
from kerngen.spec.spaces.space import Pattern, Space
from kerngen.spec.variant import Variant, describe


class Walk:
    """The combinations that agree with `pins` and any `pattern`, pruned or not.

    Each flag's `preferred` values come first, then the rest as declared. An earlier flag outranks a later.
    An algorithm that specialises takes the given `sizes`, and its listed values for the others.
    """

    def __init__(
        self,
        family: Family,
        renderer: Renderer,
        pins: Mapping[str, Value],
        preferred: Mapping[str, Sequence[Value]] | None = None,
        sizes: Mapping[str, Value] | None = None,
        pattern: Pattern | None = None,
    ) -> None:
        self.family, self.pins = family, pins
        for name in family.specialised:
            if sizes and name in sizes.keys() & pins.keys() and sizes[name] != pins[name]:
                raise VariantError(f"{name} is given as both {pins[name]} and {sizes[name]}. Give one.")
        self.wanted = {**family.fixed_sizes(sizes or {}), **pins}
        self._renderer, self._preferred = renderer, preferred or {}
        self.pattern = pattern
        self._current: Space | None = None

    def __iter__(self) -> Iterator[Variant]:
        return chain.from_iterable(self.spaces())

    def spaces(self) -> Iterator[Space]:
        """One for each algorithm that has the pinned flags."""
        family, algorithms = self.family, self.family.algorithms
        if "algorithm" in family.flags:
            by_name: dict[Value | None, Algorithm] = {algorithm.name: algorithm for algorithm in algorithms}
            algorithms = tuple(by_name[name] for name in self._choices(family.flags["algorithm"]))
        for algorithm in algorithms:
            flags = {**family.axes, **algorithm.tunables}
            if self.pins.keys() <= {*flags, *algorithm.specialisation.sizes, "algorithm"}:
                sizes = algorithm.specialisation.choices(self.wanted)
                values = [self._choices(flag) for flag in flags.values()]
                self._current = Space(family, algorithm, sizes, values, self._renderer, self.pattern)
                yield self._current

    def in_order(self, variants: Iterable[Variant]) -> list[Variant]:
        """Those of a few given ones that the walk would meet, without walking."""

        def position(variant: Variant) -> list[int]:
            params = variant.axes | variant.tunables
            flags = {**self.family.flags, **variant.algorithm.tunables}
            return [self._choices(flags[name]).index(value) for name, value in params.items()]

        met = (each for each in variants if each.definition is self.family and each.at(self.wanted) is each)
        return sorted((each for each in met if self.pins.items() <= each.params.items()), key=position)

    def rule_out(self, variant: Variant, names: Collection[str], call: Scope | None = None) -> None:
        """The latest variant failed a test of these names, so skip all that would fail it alike."""
        assert self._current
        self._current.rule_out(variant, names, call)

    def _choices(self, flag: Flag) -> list[Value]:
        if flag.name in self.pins:
            return [value for value in flag.values if value == self.pins[flag.name]]
        first = [value for value in self._preferred.get(flag.name, ()) if value in flag.values]
        return list(dict.fromkeys([*first, *flag.values]))


def allowed(walk: Walk) -> Iterator[Variant]:
    """The variants that may be chosen. Raises, with the reasons, rather than give none."""
    reasons: dict[str, None] = {}
    found, spaces = False, []
    for space in walk.spaces():
        for variant in space.promising():
            if variant.algorithm.is_reserved and "algorithm" not in walk.pins:
                reasons[f"algorithm {variant.algorithm.name} runs only when it is named"] = None
                space.rule_out(variant, ())
            elif why := variant.pruned_by:
                reasons[why] = None
                space.rule_out(
                    variant, test.names if (test := variant.algorithm.constraints.get(why)) else ()
                )
            else:
                found = True
                yield variant
        spaces.append(space)
    if not found:
        reasons |= dict.fromkeys(why for space in spaces for why in space.conflict())
        why = "; ".join(reasons) or "no one algorithm has all of these"
        raise VariantError(f"{walk.family.name} has no variant with {describe(walk.wanted)}: {why}.")
