"""Follow the files and families that a matrix file names, and give each family whole."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from kerngen.errors import MatrixError, suggest
from kerngen.spec.diagnostics.slips import warn_of_values
from kerngen.spec.document import Node, Place, builtin_matrix, is_builtin
from kerngen.spec.reading.checked import Kind, read_checked
from kerngen.spec.reading.epilogues import as_base
from kerngen.spec.reading.extend import extended_algorithm, extended_family, flags_of
from kerngen.spec.reading.flags import listed_values
from kerngen.spec.reading.holders import holders_of, with_each_algorithm
from kerngen.spec.reading.limits import written_out
from kerngen.spec.reading.migration import current_declaration, migrated_algorithm

MAX_LEVELS = 20
MAX_FILES = 500


class _Trail(NamedTuple):
    """How a declaration was reached."""

    families: tuple[tuple[Path, str], ...]  # each with its matrix file. The last one is being read
    files: tuple[Path, ...] = ()  # the included ones, resolved


class Families:
    """The families of one matrix file. A file that it names is read when a family first needs it."""

    def __init__(self, file: Path) -> None:
        self._path = file.absolute()
        self._matrices: dict[Path, dict[str, Node]] = {}
        self._included: dict[tuple[Kind, Path, tuple[Path, ...]], Node] = {}
        self._included_length = 0
        self._lenders: dict[tuple[Path, str], Node] = {}
        self._bases: dict[tuple[Path, str], tuple[Path, str]] = {}
        self._whole: dict[str, Node] = {}
        self._whole_length = 0
        self.declared = self._declared(file)

    def whole(self, name: str) -> Node:
        """With its files in place and its ancestors merged in."""
        if name not in self._whole:
            node = self._family(self._path, name, _Trail(()))
            self._whole_length = written_out(node, self._whole_length)
            self._whole[name] = node
        return self._whole[name]

    def builtin_ancestor(self, name: str) -> str | None:
        """The built-in family that this one is, or that it extends, perhaps by way of others."""
        self.whole(name)
        key: tuple[Path, str] | None = self._path, name
        while key and not is_builtin(key[0]):
            key = self._bases.get(key)
        return key[1] if key else None

    def files(self) -> list[Path]:
        """Every file that a family or a plan's callee may need. A faulty one is reported when it is used."""
        followed: set[Path] = set()
        while waiting := self._matrices.keys() - followed:
            followed |= waiting
            for matrix in waiting:
                home = self._path if matrix == self._path.resolve() else matrix
                for name in self._matrices[matrix]:
                    with suppress(MatrixError):
                        self._family(home, name, _Trail(()))
        return list(dict.fromkeys([*self._matrices, *(file for _, file, _ in self._included)]))

    def _declared(self, matrix: Path) -> dict[str, Node]:
        if (key := matrix.resolve()) not in self._matrices:
            root = read_checked(matrix, "matrix")
            for family in (families := root.get("families").entries()).values():
                _warn_of_flags(family)
            self._matrices[key] = families
        return self._matrices[key]

    def _family(self, matrix: Path, name: str, trail: _Trail) -> Node:
        trail = trail._replace(families=(*trail.families, (matrix, name)))
        node = self._followed("family", self._declared(matrix)[name], trail)
        if "args" not in node.value:
            raise node.place.error(f"'{name}' needs the key 'args'.")
        return node

    def _followed(self, kind: Kind, node: Node, trail: _Trail) -> Node:
        if isinstance(node.value, str):
            return replace(self._from_file(kind, node, trail), place=node.place)
        if current := current_declaration(node):
            node = migrated_algorithm(node, self._from_file("algorithm", current, trail))
        node = with_each_algorithm(node, lambda algorithm: self._followed("algorithm", algorithm, trail))
        if (extends := node.get("extends")).value is None:
            return node

        if is_file := extends.value.endswith((".yaml", ".yml")):
            base = self._from_file(kind, extends, trail)
        elif kind == "family":
            found = self._bases[trail.families[-1]] = self._find_family(extends, extends.value, trail)
            base = as_base(self._family(*found, trail))
        else:
            base = self._named_algorithm(extends, trail)
        written_out(base)
        if kind == "algorithm":
            return extended_algorithm(base, node)
        return extended_family(base, node, not is_file or "template" in base.value or "source" in base.value)

    def _from_file(self, kind: Kind, naming: Node, trail: _Trail) -> Node:
        place = _absolute(naming, trail)
        if not (file := place.find(naming.value)).is_file():
            beside = [each.name for each in file.parent.glob("*.y*ml")]
            raise naming.place.error(f"there is no file {file}. {suggest(file.name, beside)}")
        if file.resolve() in (*trail.files, place.matrix_file.resolve()):
            raise naming.place.error(f"{naming.value} would be included in itself.")
        if len(trail.files) >= MAX_LEVELS:
            raise naming.place.error(f"included files go deeper than the limit of {MAX_LEVELS} levels.")

        if (key := (kind, file, (place.file, *place.outer))) not in self._included:
            if len(self._included) >= MAX_FILES:
                raise naming.place.error(f"the includes go over the limit of {MAX_FILES} files.")
            root = read_checked(file, kind, key[2])
            _warn_of_flags(root)
            self._included_length = written_out(root, self._included_length)
            self._included[key] = root
        return self._followed(kind, self._included[key], trail._replace(files=(*trail.files, file.resolve())))

    def _named_algorithm(self, extends: Node, trail: _Trail) -> Node:
        family, _, name = extends.value.rpartition(".")
        if not family or ":" in name:
            raise extends.place.error(
                "an algorithm extends FAMILY.ALGORITHM, as in gemm.tiled, or a .yaml file."
            )
        if (key := self._find_family(extends, family, trail)) not in self._lenders:
            self._lenders[key] = as_base(self._family(*key, trail))
        if name not in (algorithms := self._lenders[key].get("algorithms").entries()):
            raise extends.place.error(f"{key[1]} has no algorithm '{name}'. {suggest(name, algorithms)}")
        return algorithms[name]

    def _find_family(self, extends: Node, text: str, trail: _Trail) -> tuple[Path, str]:
        """`name` is another family of this matrix or else a built-in one, and `file:name` is that file's."""
        (matrix, own), (other, _, name) = trail.families[-1], text.rpartition(":")
        if len(trail.families) > MAX_LEVELS:
            raise extends.place.error(f"'extends' goes deeper than the limit of {MAX_LEVELS} levels.")
        homes = [matrix] * (name != own) + [builtin_matrix()]
        if other:
            homes = [_absolute(extends, trail).file.parent / other]
            if not homes[0].is_file():
                raise extends.place.error(f"there is no file {homes[0]}.")
        if (home := next((home for home in homes if name in self._declared(home)), None)) is None:
            known = [family for home in homes for family in self._declared(home)]
            raise extends.place.error(f"there is no family '{name}' to extend. {suggest(name, known)}")
        if any(name == each and home.samefile(file) for file, each in trail.families):
            raise extends.place.error(f"{own} extends itself by way of others.")
        return home, name


def names_files(family: Node) -> bool:
    """Whether it, or one of its algorithms, is given as the name of a file."""
    return any(isinstance(holder.value, str) for holder in holders_of(family))


def _absolute(node: Node, trail: _Trail) -> Place:
    """The working directory may have changed since the matrix file was named."""
    return node.place if node.place.outer else replace(node.place, file=trail.families[-1][0])


def _warn_of_flags(holder: Node) -> None:
    for name, flag in flags_of(holder):
        warn_of_values(name, listed_values(flag))
