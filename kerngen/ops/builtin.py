"""The registry that operations use unless they are given one, and their `variant=` argument."""

import threading
from collections.abc import Mapping
from typing import Any

from kerngen import settings
from kerngen.api import Registry
from kerngen.errors import ArgumentError, VariantError
from kerngen.spec.family import Value

Pinned = str | Mapping[str, Any] | None

_lock = threading.Lock()
_registries: dict[tuple[str | None, str | None], Registry] = {}


def default_registry() -> Registry:
    key = settings.choices()
    if key not in _registries:
        with _lock:
            if key not in _registries:
                _registries[key] = Registry()
    return _registries[key]


def read_registry(registry: Registry | None) -> Registry:
    if registry is not None and not isinstance(registry, Registry):
        raise ArgumentError(f"registry must be a kerngen.Registry, not {type(registry).__name__}.")
    return registry or default_registry()


def pins_key(variant: Pinned) -> Any:
    """Equal for two that pin the same."""
    if variant is None or isinstance(variant, str):
        return variant
    return (dict, *variant.items()) if isinstance(variant, Mapping) else [variant]


def read_pins(registry: Registry, family: str, variant: Pinned) -> dict[str, Value]:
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
