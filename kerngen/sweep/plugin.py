"""The pytest plugin: one test for each variant.

    @pytest.mark.kerngen("axpy", file="variants.yaml")
    def test_axpy(variant, check_variant):
        check_variant(variant)

pytest loads this in every project that has kerngen installed, so it imports the rest only when it is used.
"""

from collections.abc import Callable, Generator, Iterator, Mapping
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
    config.pluginmanager.register(_Tally())


class _Tally:
    """Fails a run in which every variant was skipped. It goes by reports, which xdist's workers pass on."""

    def __init__(self) -> None:
        self._has_skipped = self._has_run = False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if item.get_closest_marker("kerngen") or "check_variant" in getattr(item, "fixturenames", ()):
            report.is_kerngen_variant = True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if getattr(report, "is_kerngen_variant", False):
            is_skip = report.skipped and not hasattr(report, "wasxfail")
            self._has_skipped |= is_skip
            self._has_run |= report.when == "call" and not is_skip

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._is_empty and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._is_empty:
            words = "kerngen: every variant was skipped, so nothing was checked. -rs shows the reasons."
            terminalreporter.write_line(words, red=True)

    @property
    def _is_empty(self) -> bool:
        return self._has_skipped and not self._has_run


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
