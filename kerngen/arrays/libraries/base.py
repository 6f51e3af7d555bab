"""What a call needs to know of an array library."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from kerngen.arrays.views import Allocation, View
from kerngen.backends.protocol import Backend, Context

# From an array of the caller's, the call's stream, and that stream as the caller named it or None,
# to a new array or a `Draft`.
Maker = Callable[[Any, int, Any], Any]

# Readies some arrays for work on a stream, which is given as for a maker.
# It returns what must be held until that work has run.
Keeper = Callable[[Sequence[Any], int, Any], Sequence[Any]]

# Tells a library of the work that has been queued on some of its arrays, on a stream.
Notifier = Callable[[Sequence[Any], int], None]

# Queues a call's work on a stream, given the addresses of the new arrays.
Work = Callable[[int, Sequence[int]], None]

# Has a library do some work as an operation of its own, which reads these arrays and makes these new ones.
# It returns the new arrays, or None if it has declined and not done the work.
Encloser = Callable[[Work, Sequence[Any], tuple[Allocation, ...]], list[Any] | None]


class Library(ABC):
    """Makers, keepers and notifiers serve many calls, so they must hold none of the given arrays."""

    has_one_stream = True  # for all of its arrays on a device
    has_no_stream = False  # that a call could follow
    may_move = False  # so that one array has other memory later
    makes_drafts = False  # rather than arrays, of results
    allocates_on_stream = False  # so that a new array's memory is reused only after the call's work

    @abstractmethod
    def view(self, name: str, array: Any) -> View:
        """Raises `ArgumentError` for an array that cannot be used."""

    def address_reader(self) -> Callable[[Any], int]:
        return lambda array: self.view("the array", array).address

    def signature(self, array: Any, backend: Backend) -> tuple[int, Hashable]:
        """The address, and what two arrays share if a call treats them alike. It is read on every call."""
        view = self.view("the array", array)
        return view.address, (
            self,
            view.layout,
            view.writable,
            self.ordinal(view, backend),
            self.traits(array),
        )

    def traits(self, array: Any) -> Hashable:
        """What its keeper and its notifier depend on, besides the layout and the device."""
        return None

    def ordinal(self, view: View, backend: Backend) -> int | None:
        if view.layout.on_host or not view.layout.size:
            return None
        return backend.locate(view.address, self.device(view.owner))

    def device(self, array: Any) -> int | None:
        """A device array's ordinal, if its library says."""
        return None

    def stream_reader(self, device: int) -> Callable[[Any], int]:
        """From an array on this device to the stream on which its library is working."""
        return lambda array: self.named_stream(array) or 0

    def named_stream(self, array: Any) -> int | None:
        """One that belongs to this very array."""
        return None

    def keeper(self, views: list[View], context: Context) -> Keeper | None:
        """For arrays like these, which are all on the host or all on the device."""
        return None

    def notifier(self, views: list[View], are_written: bool, context: Context) -> Notifier | None:
        """As `keeper`, for arrays that the caller gave, which are all written or all only read."""
        return None

    def encloser(self, views: list[View], context: Context) -> Encloser | None:
        """For a call whose arrays are all like these and on the device. It then needs no other hook."""
        return None

    def maker(self, like: View, allocation: Allocation, context: Context) -> Maker:
        """It is called while the context is current."""
        raise NotImplementedError
