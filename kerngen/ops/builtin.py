"""The registry that operations use unless they are given one, and their `variant=` argument."""

import threading
from collections.abc import Mapping
from typing import Any

from kerngen import settings
from kerngen.api import Registry
from kerngen.errors import ArgumentError, VariantError
from kerngen.spec.family import Value

_lock = threading.Lock()
_registries: dict[tuple[str | None, str | None], Registry] = {}


def default_registry() -> Registry:
    key = backend, compiler = settings.backend(), settings.compiler()
    with _lock:
        if key not in _registries:
            _registries[key] = Registry(backend=backend, compiler=compiler)
        return _registries[key]


def read_registry(registry: Registry | None) -> Registry:
    if registry is not None and not isinstance(registry, Registry):
        raise ArgumentError(f"registry must be a kerngen.Registry, not {type(registry).__name__}.")
    return registry or default_registry()


def read_pins(registry: Registry, family: str, variant: str | Mapping[str, Any] | None) -> dict[str, Value]:
    """The flags that a name or a dict fixes."""
    if variant is None:
        return {}
    if isinstance(variant, Mapping):
        return registry.matrix.family(family).read_flags(variant)
    if not isinstance(variant, str):
        raise ArgumentError(f"variant must be a name or a dict of tunables, not {type(variant).__name__}.")
    named = registry.matrix[variant]
    if named.family != family:
        raise VariantError(f"{variant} is a {named.family} variant, not a {family} one.")
    return named.params
