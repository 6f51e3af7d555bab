"""A Jinja environment for C: it finds templates, and prints values as C would."""

from collections.abc import Iterable, Iterator, MutableMapping
from pathlib import Path
from types import CodeType
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream
from jinja2.loaders import split_template_path
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from kerngen.cache_folder import parsed_once
from kerngen.spec import arithmetic
from kerngen.spec.diagnostics.traps import Guard
from kerngen.spec.document import Place, builtin_folder, read_text
from kerngen.spec.expression import CONSTANTS, FUNCTIONS
from kerngen.spec.flags import spell

INITIALISER_ADVICE = (
    "Jinja reads '{{' as its own. For a C initialiser, put spaces between the braces: { {1, 2} }."
)


def as_c(value: Any) -> Any:
    """How `{{ }}` and `~` print a value."""
    if value is None or isinstance(value, list | tuple | dict):
        raise TypeError(f"{value!r} is not C. Print a list with |join(', ')")
    return _spelt(value)


class Environment(ImmutableSandboxedEnvironment):
    """With `traced`, each emitted line also carries an ORIGIN_MARK."""

    intercepted_binops = frozenset(["/", "*", "**"])

    def __init__(self, folders: Iterable[Path], traced: bool = False) -> None:
        self.traced = traced
        self.finder = _Loader([*folders, builtin_folder() / "templates"])
        super().__init__(
            loader=self.finder,
            undefined=jinja2.StrictUndefined,
            finalize=as_c,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
            extensions=[_MarkOrigins] if traced else [],
        )
        self.binop_table |= {"/": _divide, "*": arithmetic.multiply, "**": arithmetic.power}
        join = self.filters["join"]
        self.filters["as_c"] = as_c
        self.filters["string"] = lambda value: str(as_c(value))
        self.filters["join"] = jinja2.pass_eval_context(
            lambda context, items, *more, **keywords: join(context, map(_spelt, items), *more, **keywords)
        )
        self.globals.update(FUNCTIONS | CONSTANTS)

    def excerpt(self, text: str, file: Path, line: int) -> jinja2.Template:
        """A template that is part of another kind of file, from this line on."""
        padded = "{# #}\n" * (line - 1) + text.rstrip() + "\n"
        return self.finder.template(self, padded, file.name, file, self.globals)


def _spelt(value: Any) -> Any:
    return spell(value) if isinstance(value, bool) else value


def _divide(left: Any, right: Any) -> Any:
    if isinstance(left, int) and isinstance(right, int):
        raise TypeError(
            f"{left} / {right} would print as the float {left / right}. "
            "Use // for a whole number, or make one side a float"
        )
    return left / right


class _Loader(jinja2.BaseLoader):
    def __init__(self, folders: list[Path]) -> None:
        self.folders = folders
        self.files: set[str] = set()
        self.guard = Guard()

    def locate(self, name: str) -> Path:
        for folder in self.folders:
            if (file := folder.joinpath(*split_template_path(name))).is_file():
                return file
        raise jinja2.TemplateNotFound(name)

    def list_templates(self) -> list[str]:
        patterns = ("*.j2", "*/*.j2")
        files = ((folder, file) for folder in self.folders for glob in patterns for file in folder.glob(glob))
        return sorted({file.relative_to(folder).as_posix() for folder, file in files})

    def load(
        self, environment: jinja2.Environment, name: str, globals: MutableMapping[str, Any] | None = None
    ) -> jinja2.Template:
        return self.template(environment, read_text(file := self.locate(name)), name, file, globals)

    def template(
        self,
        environment: jinja2.Environment,
        text: str,
        name: str,
        file: Path,
        globals: MutableMapping[str, Any] | None,
    ) -> jinja2.Template:
        self.files.add(str(file))
        text = self.guard.protect(text, file)

        def compiled() -> CodeType:
            tree = _CheckOutput(file).visit(environment.parse(text, name, str(file)))
            return environment.compile(tree.set_environment(environment), name, str(file))

        inputs = jinja2.__version__, list(environment.extensions), name, str(file), text
        code = parsed_once(inputs, [Path(__file__)], compiled)
        return environment.template_class.from_code(environment, code, globals or {})


class _CheckOutput(NodeTransformer):
    def __init__(self, file: Path) -> None:
        self.file = file

    def visit_Output(self, node: nodes.Output) -> nodes.Node:
        for child in node.nodes:
            literal = child.node if isinstance(child, nodes.Neg) else child
            is_number = isinstance(literal, nodes.Const) and type(literal.value) in (int, float)
            if is_number or isinstance(child, nodes.Tuple):
                raise Place(self.file, child.lineno).error(INITIALISER_ADVICE)
        return self.generic_visit(node)

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        self.generic_visit(node)
        node.nodes = [
            nodes.Filter(part, "as_c", [], [], None, None, lineno=node.lineno) for part in node.nodes
        ]
        return node


class _MarkOrigins(Extension):
    def filter_stream(self, stream: TokenStream) -> Iterable[Token]:
        return (self._marked(token, stream.filename) if token.type == "data" else token for token in stream)

    def _marked(self, token: Token, file: str | None) -> Token:
        return Token(token.lineno, token.type, "".join(self._lines(token, file)))

    def _lines(self, token: Token, file: str | None) -> Iterator[str]:
        *whole, rest = token.value.split("\n")
        yield from (f"{line}\x02{file}:{token.lineno + index}\x03\n" for index, line in enumerate(whole))
        yield rest
