"""Render one variant as a CUDA file that compiles alone."""

import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kerngen.errors import MatrixError, suggest
from kerngen.spec.declared import ArrayDeclaration, Epilogue
from kerngen.spec.diagnostics.traps import unmarked
from kerngen.spec.document import Node, Place
from kerngen.spec.dtypes import DTYPE_ATTRIBUTES, DTYPES, DType
from kerngen.spec.existing.preprocess import Files
from kerngen.spec.expression import FUNCTIONS, Scope
from kerngen.spec.flags import Value, spell
from kerngen.spec.interface import Interface
from kerngen.spec.parameters import Parameter
from kerngen.spec.rendering.declarations import (
    GENERATED_MARK,
    ORIGIN_MARK,
    comment,
    constant_definitions,
    kernel_definition,
    tidy,
)
from kerngen.spec.rendering.epilogues import OPENING, Block, epilogue_block

if TYPE_CHECKING:
    from kerngen.spec.rendering.environment import Environment


@dataclass(frozen=True)
class Subject:
    """What rendering needs to know of a variant."""

    name: str
    summaries: tuple[str, ...]
    params: Mapping[str, Value]
    options: tuple[str, ...]
    template: Node
    scope: Scope
    interface: Interface
    epilogue: "tuple[Renderer, Epilogue] | None"  # with the renderer of the file that has it

    @property
    def header(self) -> str:
        params = " ".join(f"{name}={spell(value)}" for name, value in self.params.items())
        options = f"Compile with: {' '.join(self.options)}" if self.options else ""
        origin = f"{GENERATED_MARK} from {self.template.value}. Edit that, not this file."
        return "//\n".join([comment([self.name, *self.summaries]), comment([params, options, origin])])


class _Helpers:
    """The functions that a template calls."""

    def __init__(self, interface: Interface) -> None:
        self.interface = interface
        self.emitted: list[str] = []
        self.has_emitted_epilogue = False

    def kernel(self, name: str, caller: Callable[[], str] | None = None) -> str:
        if caller is None:
            raise ValueError(f'write {{% call kernel("{name}") %}} ... {{% endcall %}} around the body')
        if name in self.interface.omitted:
            return ""
        if name not in self.interface.entries:
            raise ValueError(f"the YAML lists no kernel '{name}'. {suggest(name, self.interface.entries)}")
        if name in self.emitted:
            raise ValueError(f"kernel '{name}' is emitted twice")
        self.emitted.append(name)
        has_epilogue = OPENING in (body := caller())
        self.has_emitted_epilogue |= has_epilogue
        return kernel_definition(self.interface.entries[name], self.interface, body, has_epilogue)

    def load(self, array: str, index: Any) -> str:
        is_texture = self._parameter(array, self.interface.arrays).kind == "texture"
        return f"{array}.fetch({index})" if is_texture else f"{array}[{index}]"

    def type_of(self, name: str) -> str:
        return self._parameter(name, self.interface.parameters).c_type

    def role_of(self, array: str) -> str:
        return self._declaration(array).role

    def strides_of(self, array: str) -> list[str | int]:
        return [name or 1 for name in self._declaration(array).strides or ()]

    def _declaration(self, array: str) -> ArrayDeclaration:
        return self.interface.arrays[self._parameter(array, self.interface.arrays).name].declaration

    def _parameter(self, name: str, known: Mapping[str, object]) -> Parameter:
        if name not in known:
            raise ValueError(f"there is no argument '{name}'. {suggest(name, known)}")
        return self.interface.parameters[name]


class Renderer:
    """Renders the templates that one YAML file names. Each is read once."""

    def __init__(self, *folders: Path) -> None:
        """The file's own folder, and then those of the files that include it."""
        self.folders = tuple(folder.absolute() for folder in folders)
        self.folder = self.folders[0]
        self.stored_source: Callable[[Any], str] | None = None  # of a variant, where there are no templates
        self._named = folders  # as places have them, which may be relative to an earlier working directory
        self.files = Files()
        self._others: dict[tuple[Path, ...], Renderer] = {}

    def beside(self, node: Node) -> "Renderer":
        """For the file in which this was written, which may be an included or an extended one."""
        if (folders := node.place.folders) == self._named:
            return self
        return self._others.get(folders) or self._others.setdefault(folders, Renderer(*folders))

    @cached_property
    def _environment(self) -> "Environment":
        from kerngen.spec.rendering.environment import Environment

        return Environment(self.folders)

    @property
    def templates_read(self) -> set[Path]:
        others = (each.templates_read for each in self._others.values())
        return set(map(Path, self._environment.finder.files)).union(*others)

    def locate(self, template: Node) -> Path:
        with _reported(self._environment, template.place):
            return self._environment.finder.locate(template.value)

    def fill(self, text: Node, scope: Scope) -> str:
        """A line of the YAML that may hold `{{ }}`."""
        with _reported(self._environment, text.place, scope):
            return self._environment.from_string(text.value).render(scope)

    def source(self, subject: Subject) -> str:
        return tidy(_render(self._environment, subject))

    def epilogue(self, epilogue: Epilogue, context: Scope, subject: Subject, traced: bool) -> Block:
        from kerngen.spec.rendering.environment import Environment

        environment = Environment(self.folders, traced=True) if traced else self._environment
        text, place = epilogue.text, epilogue.text.place
        with _reported(environment, place, context, subject):
            template = environment.excerpt(
                text.value, self.folder / place.file.name, text.text_line or place.line
            )
            lines = template.render(context)
            if not traced:
                environment.finder.guard.check(lines)
        return epilogue_block(unmarked(lines), epilogue, subject.interface, subject.scope)

    def origin(self, subject: Subject, line: int) -> Place | None:
        from kerngen.spec.rendering.environment import Environment

        # Tidying drops only blank lines, so the others of a traced rendering pair up in order.
        traced = _render(Environment(self.folders, traced=True), subject).split("\n")
        traced = [text for text in traced if ORIGIN_MARK.sub("", text).strip()]
        plain = self.source(subject).split("\n")
        position = sum(map(bool, plain[: line - 1]))
        if len(traced) != sum(map(bool, plain)) or position >= len(traced):
            return None
        mark = ORIGIN_MARK.search(traced[position])
        return Place(Path(mark[1]), int(mark[2])) if mark else None


def _render(environment: "Environment", subject: Subject) -> str:
    helpers = _Helpers(subject.interface)
    functions = {"kernel": helpers.kernel, "load": helpers.load, "type_of": helpers.type_of}
    functions |= {"role_of": helpers.role_of, "strides_of": helpers.strides_of}
    context = {**subject.scope, **functions, "variant": subject.name}
    block = Block()
    if subject.epilogue:
        renderer, epilogue = subject.epilogue
        block = renderer.epilogue(epilogue, context, subject, environment.traced)
    # A flag or a value may take the first name, but not the second.
    context = dict.fromkeys(["epilogue", "_epilogue"], block) | context
    with _reported(environment, subject.template.place, context, subject):
        body = environment.get_template(subject.template.value).render(context)
        if not environment.traced:
            environment.finder.guard.check(body)
        body = unmarked(body)
        if constants := constant_definitions(subject.interface.arrays.values()):
            body = f"{constants}\n{body}"
        used = set(re.findall(r"\w+", code := re.sub(r"//.*", "", body)))
        textures = [dtype for name, dtype in DTYPES.items() if f"texture_{name}" in used]
        fetched = {dtype.name for dtype in textures}
        complexes = [dtype for dtype in DTYPES.values() if dtype.is_complex and dtype.name in used | fetched]
        types = environment.get_template("lib/types.cu.j2").render(
            headers=_missing_headers(code, textures),
            complexes=complexes,
            textures=textures,
            waits="kerngen_wait_for_kernel_before" in used,
        )

    for name in subject.interface.entries:
        if name not in helpers.emitted:
            advice = f'Add {{% call kernel("{name}") %}} ... {{% endcall %}} to it.'
            raise subject.template.place.error(f"{subject.template.value} emits no kernel '{name}'. {advice}")
    if subject.epilogue and not helpers.has_emitted_epilogue:
        raise subject.template.place.error(
            f"{subject.template.value} is declared to take an epilogue, but emits it in no kernel of "
            f"{subject.name}. Put {{{{ epilogue() }}}} in a kernel's body, or remove 'takes_epilogue'."
        )

    return "\n".join([subject.header, unmarked(types), body])


def _missing_headers(code: str, textures: list[DType]) -> list[str]:
    """Those of the types that the code names, alone or as in `__half2`, before it includes them itself."""

    def is_missing(dtype: DType) -> bool:
        first = (
            re.search(rf'([<"]{dtype.header}[>"])|\b{dtype.c_type}', code) if dtype.c_type in code else None
        )
        return dtype in textures or bool(first and not first[1])

    return sorted({dtype.header for dtype in DTYPES.values() if dtype.header and is_missing(dtype)})


@contextmanager
def _reported(
    environment: "Environment", place: Place, context: Scope | None = None, subject: Subject | None = None
) -> Iterator[None]:
    """Turns whatever a template raises into an error at the template's own line, or else at `place`."""
    import jinja2

    from kerngen.spec.rendering.environment import INITIALISER_ADVICE

    try:
        yield
    except MatrixError:
        raise
    except jinja2.TemplateSyntaxError as error:
        advice = ""
        if file := error.filename or error.name:  # the lexer gives the file as the name
            place = Place(Path(file), error.lineno)
            line = "".join(place.file.read_text("utf-8").split("\n")[error.lineno - 1 : error.lineno])
            advice = f" {INITIALISER_ADVICE}" if re.search(r"\{\{\S", line) else ""
        raise place.error(f"{str(error.message).rstrip('.')}.{advice}") from None
    except Exception as error:  # A template's expressions and filters can raise anything.
        for frame in traceback.extract_tb(error.__traceback__):
            if frame.filename in environment.finder.files:
                place = Place(Path(frame.filename), frame.lineno or 1)
        message = str(error).rstrip(".")
        if isinstance(error, jinja2.TemplateNotFound):
            where = "beside the matrix file, below it or among the built-ins"
            message = (
                f"no template '{error.name}' is {where}. {suggest(error.name, environment.list_templates())}"
            )
        elif isinstance(error, jinja2.UndefinedError):
            message = _undefined(message, context or {}, subject)
        raise place.error(message if message.endswith((".", "?")) else f"{message}.") from None


def _undefined(message: str, context: Scope, subject: Subject | None) -> str:
    if attribute := re.search(r"DType object' has no attribute '(\w+)'", message):
        return f"a dtype has no '{attribute[1]}'. {suggest(attribute[1], DTYPE_ATTRIBUTES)}"
    if not (unknown := re.fullmatch(r"'(\w+)' is undefined", message)):
        return message
    name = unknown[1]
    if subject and name in subject.interface.parameters:
        return f"'{name}' is known only at the call. Use it as a C variable, without {{{{ }}}}"
    if name in context:
        return f"'{name}' is not seen in an imported template. Import it 'with context'"
    return f"unknown name '{name}'. {suggest(name, [*context, *FUNCTIONS])}"
