"""The pytest plugin: one test for each variant.

    @pytest.mark.kerngen("axpy", file="variants.yaml")
    def test_axpy(variant, check_variant):
        check_variant(variant)

pytest loads this in every project that has kerngen installed, so it imports the rest only when it is used.
"""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from kerngen.spec.variant import Variant


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("kerngen")
    group.addoption(
        "--kerngen-cover", choices=("all", "pairs"), help="the variants to test, whatever markers say"
    )
    group.addoption(
        "--kerngen-sanitize", action="store_true", default=None, help="use compute-sanitizer on a GPU"
    )


def pytest_configure(config: pytest.Config) -> None:
    usage = "kerngen(pattern=None, *, file=None, where=None, cover='all')"
    config.addinivalue_line("markers", f"{usage}: run the test for each variant, as its argument 'variant'")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if marker := metafunc.definition.get_closest_marker("kerngen"):
        from kerngen.errors import KerngenError

        try:
            variants = _marked(metafunc, *marker.args, **marker.kwargs)
        except KerngenError as error:
            raise pytest.Collector.CollectError(f"{metafunc.definition.name}: {error}") from None
        metafunc.parametrize("variant", variants, ids=[variant.name for variant in variants])


def _marked(
    metafunc: pytest.Metafunc,
    pattern: str | None = None,
    *,
    file: str | Path | None = None,
    where: Mapping[str, Any] | None = None,
    cover: str = "all",
) -> list["Variant"]:
    from kerngen.spec.matrix import load
    from kerngen.sweep.cover import covering

    matrix = load(None if file is None else metafunc.definition.path.parent / file)
    return covering(matrix.subset(pattern, where or {}), metafunc.config.getoption("kerngen_cover") or cover)


@pytest.fixture(scope="session")
def check_variant(pytestconfig: pytest.Config) -> Iterator[Callable[..., None]]:
    """Sweeps one variant. Takes backend=, device=, compiler=, timeout=, seed=, sanitize= and sizes=."""
    from kerngen.runtime.target import Target
    from kerngen.spec.matrix import load
    from kerngen.sweep.sweeper import Sweeper
    from kerngen.workers.options import Options

    sweepers: dict[tuple[Path, Target], tuple[Options, Sweeper]] = {}

    def check(
        variant: "Variant",
        *,
        backend: str | None = None,
        device: int | None = None,
        compiler: str | None = None,
        **keywords: Any,
    ) -> None:
        file, target = variant.definition.place.file, Target.of(backend, device, compiler)
        given = {key: value for key, value in keywords.items() if value is not None}
        options = Options(**{"sanitize": pytestconfig.getoption("kerngen_sanitize"), **given}, jobs=1)

        # Workers last from test to test, but only those of the latest file and options.
        for key, (old_options, sweeper) in list(sweepers.items()):
            if key[0] != file or old_options != options:
                sweeper.close()
                del sweepers[key]
        if (file, target) not in sweepers:
            sweepers[file, target] = options, Sweeper(load(file), target, options)

        (result,) = sweepers[file, target][1].results([variant], resume=False)
        if result.status == "skipped":
            pytest.skip(result.detail)
        if result.is_bad:
            pytest.fail(str(result), pytrace=False)

    yield check
    for _, sweeper in sweepers.values():
        sweeper.close()
