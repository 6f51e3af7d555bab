"""A bundle: a zip file of compiled variants, with all that a registry needs to select and launch them.

It holds its own copy of the families, so it does not depend on templates that a later release changes.
"""

import io
import json
import os
import shlex
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from kerngen.backends import compile_unit
from kerngen.backends.cuda.versions import driver_version
from kerngen.compiler.compatibility import require_driver_for
from kerngen.compiler.unit import Binary, Diagnostics, Exports, Unit
from kerngen.device import Device
from kerngen.errors import KerngenError, MatrixError, StoredFileError, VariantError
from kerngen.runtime.binaries.loader import Compiling, Loader, Provenance
from kerngen.runtime.bundles.architectures import arch_of, compatible_archs, is_portable
from kerngen.runtime.selection.winners import WinnerRecord, parse_winners
from kerngen.runtime.stored import newer_format
from kerngen.spec.document import Node, Place
from kerngen.spec.existing.signature import kernel_tag
from kerngen.spec.flags import Value
from kerngen.spec.matrix import Matrix, load
from kerngen.spec.reading.overrides import as_options
from kerngen.spec.variant import Variant

FORMAT = 1
MAX_BYTES = 2 << 30  # unpacked

_MANIFEST, _OWN, _SHIPPED = "bundle.json", "winners.jsonl", "shipped.jsonl"
_MACHINE_CODE = b"\x7fELF"  # what format 1 may hold for the emulator, in place of PTX
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, LookupError, TypeError, ValueError)


@dataclass(frozen=True)
class Item:
    """One variant, compiled for one architecture."""

    name: str
    family: str
    params: Mapping[str, Value]
    arch: str
    provenance: Provenance
    exports: Exports
    binary: Binary
    source: str


def is_bundle(path: Path) -> bool:
    if not path.is_file():
        return path.suffix == ".zip"
    with path.open("rb") as file:
        return path.suffix == ".zip" or file.read(4) == b"PK\x03\x04"


@dataclass(frozen=True)
class Contents:
    items: Sequence[Item]
    helpers: Mapping[tuple[str, str], Binary]  # by architecture and name
    own: Sequence[WinnerRecord]
    shipped: Sequence[WinnerRecord]
    compiler: str | None  # if one was named


def pack_bundle(file: Path, matrix: Matrix, contents: Contents) -> bytes:
    """The same input gives the same bytes."""
    built = {item.family for item in contents.items}
    members: dict[str, str | bytes] = {}

    def stored(arch: str, name: str, binary: Binary) -> dict[str, str]:
        members[path := f"{arch}/{name}.bin"] = binary.code
        return {"arch": arch, "code": path, "log": _needed(binary.log)}

    variants = []
    for item in contents.items:
        members[source := f"sources/{item.name}.cu"] = item.source
        identity = {"name": item.name, "family": item.family, "params": item.params, "source": source}
        facts = {"stamp": item.provenance._asdict(), "exports": asdict(item.exports)}
        variants.append(identity | stored(item.arch, item.name, item.binary) | facts)
    for name, records in (_OWN, contents.own), (_SHIPPED, contents.shipped):
        members[name] = "".join(record.line for record in records if record.family in built)
    manifest = {
        "format": FORMAT,
        "matrix": None if matrix.is_builtin else os.path.relpath(matrix.path, file.absolute().parent),
        "overrides": matrix.overrides,
        "compiler": contents.compiler,
        "families": {name: node.plain() for name, node in matrix.nodes.items()},
        "variants": variants,
        "helpers": [
            {"name": name} | stored(arch, f"helpers/{name}", code)
            for (arch, name), code in contents.helpers.items()
        ],
    }

    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path, data in {_MANIFEST: json.dumps(manifest, indent=1), **members}.items():
            archive.writestr(zipfile.ZipInfo(path), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


class Bundle(Loader):
    """Read and checked whole when it is opened."""

    def __init__(self, file: Path) -> None:
        super().__init__()
        self.file = file
        self._held: dict[Device | None, list[Variant]] = {}
        try:
            data = file.read_bytes()
        except OSError as error:
            raise StoredFileError(f"{file}: cannot read it: {error.strerror}.") from None
        try:
            self._read(zipfile.ZipFile(io.BytesIO(data)))
        except (*_DAMAGE, AttributeError, MatrixError) as error:
            advice = "Name another file, or if it was a bundle, delete it and run kerngen build again."
            raise StoredFileError(
                f"{file}: this is not a bundle, or is damaged ({error}). {advice}"
            ) from None

    def code(self, variant: Variant, device: Device) -> tuple[Binary, Exports]:
        item = self._require(variant, device)
        if not device.emulated and (driver := driver_version()):
            require_driver_for(item.provenance.compiler, driver, "build the bundle with CUDA 12")
        if device.emulated and item.binary.code.startswith(_MACHINE_CODE):
            return self._compiled_again(variant, item, device), item.exports
        return item.binary, item.exports

    def helper_code(self, file: Path, device: Device) -> Binary:
        keys = ((arch, file.stem) for arch in compatible_archs(device))
        binary = self._helper_code[next(filter(self._helper_code.__contains__, keys))]
        if device.emulated and binary.code.startswith(_MACHINE_CODE):
            return Compiling(None).helper_code(file, device)
        return binary

    def provenance(self, variant: Variant, device: Device) -> Provenance | None:
        item = self._find(variant, device)
        return item.provenance if item else None

    def held(self, device: Device | None) -> list[Variant]:
        if device not in self._held:
            self._held[device] = [variant for variant in self._variants if self._find(variant, device)]
        return self._held[device]

    def lacks(self, variant: Variant, device: Device | None) -> str | None:
        if self._find(variant, device):
            return None
        archs = [arch_of(device)] if device else list(dict.fromkeys(item.arch for item in self.items))
        words = ["kerngen", "build", variant.name, *(["-f", str(self.origin)] if self.origin else [])]
        words += as_options(self.matrix.overrides)
        words += [*(word for arch in archs for word in ("--arch", arch)), "-o", str(self.file)]
        return f"{self.file} lacks {variant.name} for {' and '.join(archs)}. Add it with: {shlex.join(words)}"

    def shipped(self, family: str) -> list[WinnerRecord]:
        return [record for record in self._shipped if record.family == family]

    def _compiled_again(self, variant: Variant, item: Item, device: Device) -> Binary:
        """Headers are not stored, so the matrix file is asked where they are."""
        exports = item.exports
        folders: tuple[Path, ...] = (self.file.parent,)
        with suppress(KerngenError):
            folders = (
                load(self.origin, overrides=self.matrix.overrides)
                .get(item.family, **item.params)
                .include_dirs
            )
        source = item.source + "".join(f"{kernel_tag(*each)}\n" for each in exports.functions.items())
        unit = Unit(source, variant.options, folders, bool(exports.functions), item.source.count("\n") + 1)
        try:
            return compile_unit(unit, exports, device, None)
        except Diagnostics as diagnostics:
            raise diagnostics.kind(
                f"{self.file} holds {variant.name} for an earlier emulator, "
                "and its source does not compile here. "
                f"Run kerngen build again.\n{diagnostics}\n{diagnostics.advice}".rstrip()
            ) from None

    def _find(self, variant: Variant, device: Device | None) -> Item | None:
        by_arch = self._by_params.get(_identity(variant), {})
        if device is None:
            return next(iter(by_arch.values()), None)
        items = (by_arch[arch] for arch in compatible_archs(device) if arch in by_arch)
        return next(
            (each for each in items if each.arch == arch_of(device) or is_portable(each.binary)), None
        )

    def _require(self, variant: Variant, device: Device | None) -> Item:
        if item := self._find(variant, device):
            return item
        raise VariantError(self.lacks(variant, device))

    def _read(self, archive: zipfile.ZipFile) -> None:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise StoredFileError(f"{self.file}: a bundle can hold {MAX_BYTES >> 30} GiB at most.")
        manifest = json.loads(archive.read(_MANIFEST))
        if manifest["format"] > FORMAT:
            raise newer_format(self.file, manifest["format"], FORMAT)

        def binary(entry: Mapping[str, str]) -> Binary:
            return Binary(archive.read(entry["code"]), entry["log"])

        def item(entry: Mapping[str, Any]) -> Item:
            return Item(
                **{key: entry[key] for key in ("name", "family", "params", "arch")},
                provenance=Provenance(**entry["stamp"]),
                exports=Exports(**entry["exports"]),
                binary=binary(entry),
                source=archive.read(entry["source"]).decode(),
            )

        self.items = list(map(item, manifest["variants"]))
        self.compiler: str | None = manifest["compiler"]
        self._by_params: dict[object, dict[str, Item]] = {}
        for each in self.items:
            self._by_params.setdefault(_identity(each), {})[each.arch] = each
        self._helper_code = {(entry["arch"], entry["name"]): binary(entry) for entry in manifest["helpers"]}
        self.own, self._shipped = (
            parse_winners(archive.read(name).decode(), f"{self.file}/{name}") for name in (_OWN, _SHIPPED)
        )

        # The matrix file that it was built from, unless either has moved. None stands for the built-in one.
        origin = manifest["matrix"]
        self.origin = Path(os.path.normpath(self.file.parent / origin)) if origin else None
        nodes = _node(manifest["families"], Place(self.file, 1)).entries()
        self.matrix = Matrix(self.file, manifest["overrides"], nodes)
        self.matrix.renderer.stored_source = lambda variant: self._require(variant, None).source
        self._variants = dict.fromkeys(self.matrix.get(each.family, **each.params) for each in self.items)


def _identity(variant: Variant | Item) -> object:
    return variant.family, frozenset(variant.params.items())


def _node(value: Any, place: Place) -> Node:
    if isinstance(value, dict):
        return Node({key: _node(child, place) for key, child in value.items()}, place)
    return Node([_node(child, place) for child in value] if isinstance(value, list) else value, place)


def _needed(log: str) -> str:
    """The kernels' names and target. The rest has times and paths in it."""
    return "\n".join(line for line in log.splitlines() if "Compiling entry function" in line)
