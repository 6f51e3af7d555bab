"""A family as a PyTorch operator, whose schema and output shapes come from its YAML."""

import hashlib
import uuid
from collections.abc import Callable
from functools import cache
from typing import Any

from kerngen.api import Registry
from kerngen.errors import ArgumentError
from kerngen.runtime.dry_run import require_settled_outputs
from kerngen.spec.family import Family
from kerngen.spec.flags import Flag
from kerngen.torch.autograd import register_derivatives
from kerngen.torch.gradients import derivatives_of
from kerngen.torch_compile.fakes import allocate, dry_run, fixed_floats, result_device
from kerngen.torch_compile.library import define, packed, unpacked
from kerngen.torch_compile.writes import copy_written_views

_SIZES = frozenset(["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"])


def op(registry: Registry, family: str, backward: Callable[..., Any] | None = None) -> Any:
    """Returns a `torch.library` operator that takes the family's inputs, scalars and flags by keyword.

    It returns the `out` arrays, and changes the `inout` ones in place. docs/torch.md describes `backward`.
    """
    if not isinstance(registry, Registry):
        raise ArgumentError(f"registry must be a kerngen.Registry, not {type(registry).__name__}.")
    if not isinstance(family, str):
        raise ArgumentError(f"family must be a family's name, not {type(family).__name__}.")
    return _operator(registry, registry.matrix.family(family), backward)


@cache
def _operator(registry: Registry, family: Family, backward: Callable[..., Any] | None) -> Any:
    calls = _Calls(registry, family)
    require_settled_outputs(family, {}, calls.outputs)
    derivatives = derivatives_of(registry.matrix, family, calls.tensors, backward)

    def defined(suffix: str, target: Any) -> Any:
        operator = define(f"{family.name}_{suffix[:12]}", calls.schema, calls.run, calls.allocate)
        register_derivatives(operator, derivatives, target)
        copy_written_views(operator, calls.run, calls.allocate)
        return operator

    # PyTorch's compile cache and exported programs know an operator by its name alone, so that has to tell
    # families apart. What `backward` does cannot be hashed, so its operator has a new name in each process.
    identity = repr([registry.matrix.path.resolve(), registry.matrix.nodes[family.name].plain()])
    plain = defined(hashlib.sha256(identity.encode()).hexdigest(), None)
    return plain if backward is None else defined(uuid.uuid4().hex, plain)


class _Calls:
    """The dispatcher gives tensors by position, and leaves out all that is None after the last of them."""

    def __init__(self, registry: Registry, family: Family) -> None:
        self._registry, self._matrix, self._family = registry, registry.matrix, family
        roles = family.array_roles
        self.outputs = [name for name, role in roles.items() if role == "out"]
        self.tensors = sorted(
            (name for name in roles if roles[name] != "out"), key=family.optional.__contains__
        )
        self._takes_device = family.optional.issuperset(self.tensors)
        self._writes = "inout" in roles.values()

    @property
    def schema(self) -> str:
        family = self._family
        tensors = [
            f"Tensor? {name}=None"
            if name in family.optional
            else f"Tensor{f'(a{at}!)' * (family.array_roles[name] == 'inout')} {name}"
            for at, name in enumerate(self.tensors)
        ]
        types = {name: "SymInt" if kind.text in _SIZES else "Scalar" for name, kind in family.scalars.items()}
        types |= {name: _type_of(flag) for name, flag in family.flags.items()} | dict.fromkeys(
            family.fitted, "int"
        )
        types |= {"device": "Device"} if self._takes_device else {}
        keywords = [f"{kind}? {name}=None" for name, kind in types.items()]
        parameters = [*tensors, *(["*", *keywords] if keywords else [])]
        return f"({', '.join(parameters)}) -> ({', '.join(['Tensor'] * len(self.outputs))})"

    def run(self, /, *tensors: Any, **keywords: Any) -> Any:
        if self._takes_device:  # no input may be there to give the results their library and device
            keywords.update(zip(self.outputs, unpacked(self.allocate(*tensors, **keywords)), strict=True))
            keywords.pop("device", None)
        keywords.update(zip(self.tensors, tensors, strict=False))
        result = self._registry.call(self._family.name, **keywords)
        return packed([getattr(result, name) for name in self.outputs]) if self._writes else result

    def allocate(self, /, *tensors: Any, device: Any = None, **keywords: Any) -> Any:
        """The results, without their values."""
        family = self._family
        arguments = dict(zip(self.tensors, tensors, strict=False)) | fixed_floats(keywords)
        outputs = dry_run(self._matrix, arguments, lambda dry, given: dry.omitted(family.name, given))
        return packed([allocate(each, device or result_device(tensors)) for each in outputs.values()])


def _type_of(flag: Flag) -> str:
    """A flag whose values are of several kinds is given as text, which it reads as the matrix file would."""
    kinds = set(map(type, flag.values))
    if flag.is_dtype:
        return "ScalarType"
    return "str" if str in kinds else kinds.pop().__name__ if len(kinds) == 1 else "Scalar"
