"""A call that is ready to be replayed on a caller's arrays, and one that is bound to them."""

import itertools
from collections.abc import Sequence
from typing import Any

from kerngen.arrays.arguments import Arguments
from kerngen.arrays.libraries import library_of, view_of
from kerngen.arrays.libraries.torch import is_compiling
from kerngen.arrays.ordering import Footprint, Ordering
from kerngen.arrays.results import result_maker
from kerngen.errors import ArgumentError
from kerngen.runtime.records.recorder import Recording
from kerngen.runtime.wiring import Wiring

_BYTES_PER_WEIGHT = 1024


class RecordedCall:
    """What `Wiring.run` needs for one set of sizes. It holds none of the caller's arrays.

    It serves while the context that is current now is current.
    """

    def __init__(self, recording: Recording, arguments: Arguments, wiring: Wiring) -> None:
        self.recording, self.record, self.wiring = recording, recording.record, wiring
        self.clearances, self.fixed = tuple({*recording.clearances}), self.record.row[len(arguments.names) :]
        self.replay = self.record.replayer() if wiring.is_current else self.record.replay
        given = [view.layout for view in arguments.views.values()]
        self.footprint = Footprint(given + [new.layout for new in recording.new])
        like, context = arguments.like, arguments.context
        self.makers = [
            result_maker(None if new.is_numpy else like, new.allocation, context, wiring.is_current)
            for new in recording.new
        ]

    @property
    def weight(self) -> int:
        """Roughly its memory, in units of a command."""
        constant_bytes = sum([array.nbytes for array in self.recording.constants])
        return 4 + len(self.record.commands) + int(constant_bytes) // _BYTES_PER_WEIGHT


class BoundCall:
    """A call whose arguments are checked. Calling it runs the kernels on what the arrays hold then."""

    def __init__(
        self,
        call: RecordedCall,
        arrays: Sequence[Any],
        addresses: list[int],
        scalars: Sequence[Any],
        stream: Any,
    ) -> None:
        self.call, self._given, self._named_stream = call, (arrays, addresses, scalars), stream
        self._arrays = arrays = list(arrays)
        wiring, names = call.wiring, call.recording.names
        first = wiring.choose_streams(arrays, stream)[0]
        self.replay = call.record.bound(wiring.fill(call, arrays, addresses, scalars, first, stream))
        self.footprint = call.footprint
        # It may run again, or on another stream, so its own results are ordered like the caller's arrays.
        views = {at: view_of(names[at], array) for at, array in enumerate(arrays) if array is not None}
        ordering = Ordering(views, {}, call.recording.written, call.record.context)
        self._run = ordering.runner()
        self._notifications = [(notify, pick(arrays)) for notify, pick in ordering.notifiers]
        self._anchors = [
            (names[at], library.address_reader(), view.owner, view.address)
            for at, view in views.items()
            if (library := library_of(view.owner)).may_move
        ]
        self._choose_streams, self._drafts = wiring.choose_streams, wiring.drafts
        self._result = wiring.result(arrays)
        self._is_single_use = any(arrays[at].is_final for at in wiring.drafts)
        self._settled_streams: list[int] = []
        self._launches = itertools.count()

    def __call__(self, *, stream: Any = None) -> Any:
        if is_compiling():
            from kerngen.graph_break import outside_graph

            return outside_graph(self, stream=stream)
        for name, address_of, array, address in self._anchors:
            if address_of(array) != address:
                raise ArgumentError(f"{name} has moved to other memory since it was bound. Bind it again.")
        named = self._named_stream if stream is None else stream
        if self._is_single_use and next(self._launches):
            with self.call.record.context.current():
                again = BoundCall(self.call, *self._given, named)
            return again()
        streams = self._choose_streams(self._arrays, named)
        if streams == self._settled_streams:
            self.replay(streams, None)
            for notify, arrays in self._notifications:
                notify(arrays, streams[0])
        elif self._run(self, self._arrays, streams, named):
            self._settled_streams = streams
        if not self._drafts:
            return self._result
        return self.call.wiring.result(
            [each.publish(streams[0]) if at in self._drafts else each for at, each in enumerate(self._arrays)]
        )
