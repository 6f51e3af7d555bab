"""Short texts that stand for live objects, where only plain values can go, as in a PyTorch graph."""

import itertools
from typing import Any
from weakref import WeakValueDictionary

_numbers = itertools.count()
_objects: "WeakValueDictionary[str, Any]" = WeakValueDictionary()


def new_handle(target: object) -> str:
    """It is never used again in this process, and does not keep its object alive."""
    _objects[handle := f"{type(target).__name__}{next(_numbers)}"] = target
    return handle


def object_of(handle: str) -> Any:
    return _objects[handle]
