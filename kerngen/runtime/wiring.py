"""What a call does around its record: choose streams, fill the row, allocate results and keep order."""

from collections.abc import Callable, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any

from kerngen.arrays.arguments import Arguments
from kerngen.arrays.choice import StreamChoice
from kerngen.arrays.libraries import DRAFTS, library_of
from kerngen.arrays.libraries.base import Encloser
from kerngen.arrays.ordering import Ordering, picker
from kerngen.arrays.parts import ArrayPart
from kerngen.arrays.results import refuse_if_no_room, result_library
from kerngen.runtime.records.record import Row
from kerngen.runtime.records.recorder import Recording
from kerngen.runtime.scalars import pack_scalar
from kerngen.unrolled import define


class Wiring:
    """It is the same for all sizes, and holds no array. Its functions take a `RecordedCall` first.

    `run(call, arrays, addresses, scalars, named)` is a whole call, where `named` is the caller's `stream=`.
    It adds the new arrays to `arrays`.
    """

    def __init__(self, recording: Recording, arguments: Arguments, scalar_names: Sequence[str]) -> None:
        context, views, returned = arguments.context, arguments.views, recording.returned
        new = {
            at: (result_library(None if each.is_numpy else arguments.like), each.layout)
            for at, each in enumerate(recording.new, len(arguments.names))
        }
        self.is_current = context.is_current()
        self.choose_streams = (choice := StreamChoice(views, context)).streams
        self.drafts = [at for at, (library, _) in new.items() if library is DRAFTS and at in returned]
        self.result = _result_reader(recording.result_type, returned)

        # The lines that fill the row.
        names: dict[str, Any] = {"pack": pack_scalar, "context": context, "refuse": refuse_if_no_room}
        lines = ["row = addresses + call.fixed"]
        for at, (own, name, slots, dtype) in enumerate(recording.scalars):
            names[f"name{at}"], names[f"dtype{at}"] = name, dtype
            value = f"pack(name{at}, scalars[{scalar_names.index(own)}], dtype{at})"
            lines.append(f"row[{slots.start}:{slots.stop}] = {value}")
        lines += [f"row[{at}] = arrays[{at}].address_in(context)" for at in arguments.residents]
        before_results = [*lines]
        like = "None" if arguments.model is None else f"arrays[{arguments.model}]"
        for at, (each, (library, _)) in enumerate(zip(recording.new, new.values(), strict=True)):
            names[f"address_of{at}"] = library.address_reader()
            lines += [
                "try:",
                f"    arrays.append(array := call.makers[{at}]({like}, stream, named))",
                "except Exception as error:",
                f"    refuse(error, call.recording.new[{at}].allocation)",
                "    raise",
                f"row[{each.slot}] = address_of{at}(array)",
            ]
        self._filling = lines, names

        ordering = Ordering(views, new, recording.written, context)
        ask, asked = choice.only_asker or (None, None)
        usual = f"[ask(arrays[{asked}])] if named is None else " if ask else ""
        names = {"ask": ask, "choose_streams": self.choose_streams, "result": self.result, **names}
        self.run = define(
            "call, arrays, addresses, scalars, named",
            [
                f"stream = (streams := {usual}choose_streams(arrays, named))[0]",
                *lines,
                *ordering.lines,
                *(f"arrays[{at}] = arrays[{at}].publish(stream)" for at in self.drafts),
                "return result(arrays)",
            ],
            names | ordering.names,
        )
        if enclose := _encloser(recording, arguments):
            fill = define("call, arrays, addresses, scalars", [*before_results, "return row"], names)
            self.run = _enclosed(enclose, fill, picker([*views]), self.result, self.run)

    @cached_property
    def fill(self) -> Callable[..., Row]:
        """The first part of `run`, which gives the row."""
        lines, names = self._filling
        return define("call, arrays, addresses, scalars, stream, named", [*lines, "return row"], names)


def _encloser(recording: Recording, arguments: Arguments) -> Encloser | None:
    """If the given arrays and the new ones are all device arrays of one library, and it has one."""
    views, is_own = [*arguments.views.values()], not any(each.is_numpy for each in recording.new)
    libraries = {None if view.layout.on_host else library_of(view.owner) for view in views}
    library = libraries.pop() if len(libraries) == 1 and recording.new and is_own else None
    return library.encloser(views, arguments.context) if library else None


def _enclosed(
    enclose: Encloser,
    fill: Callable[..., Row],
    pick: Callable[[Sequence[Any]], Sequence[Any]],
    result: Callable[[Sequence[Any]], Any],
    otherwise: Callable[..., Any],
) -> Callable[..., Any]:
    def run(call: Any, arrays: list[Any], addresses: list[int], scalars: Any, named: Any) -> Any:
        if named is None:
            row, new = fill(call, arrays, addresses, scalars), call.recording.new

            def work(stream: int, made: Sequence[int]) -> None:
                for each, address in zip(new, made, strict=True):
                    row[each.slot] = address
                call.replay([stream], row)

            if results := enclose(work, pick(arrays), tuple([each.allocation for each in new])):
                return result(arrays + results)
        return otherwise(call, arrays, addresses, scalars, named)

    return run


def _result_reader(kind: Any, positions: Sequence[int]) -> Callable[[Sequence[Any]], Any]:
    if kind is ArrayPart:
        return itemgetter(positions[0])
    pick, gather = picker(positions), getattr(kind, "_make", tuple if positions else None)
    return lambda arrays: gather and gather(pick(arrays))
