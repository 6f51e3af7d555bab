"""Our own families: a pairwise cover by default, and every variant with --kerngen-cover=all.

conftest.py thins the default cover of the built-in families on the emulator.
"""

import re

import pytest

from tests.support import EXAMPLES

# The checking emulator is slow, and slower on a busy machine.
PATIENT = 250

# For each back end, the variants that may be skipped and the reason that they must give.
ALLOWED_SKIPS = {
    "emulator": [],
    "cuda": [
        (r".*_(split|implicit)(_.*)?", "wgmma needs a Hopper GPU"),
        (r".*_(thin|mma)(_.*)?", "asynchronous copies need compute capability 8.0"),
        (r".*_mma_tile[0-9]+", "a GPU before Hopper needs for_ampere"),
        (r".*_mma_.*", "bytes of shared memory are past the limit"),
    ],
}


@pytest.fixture
def check(check_variant, backend):
    def check(variant, **options):
        try:
            check_variant(variant, backend=backend, **options)
        except pytest.skip.Exception as skip:
            allowed = (
                reason for names, reason in ALLOWED_SKIPS[backend] if re.fullmatch(names, variant.name)
            )
            assert any(reason in skip.msg for reason in allowed), f"This skip is not allowed: {skip.msg}"
            raise

    return check


@pytest.mark.kerngen(cover="pairs")
def test_built_in(variant, check):
    check(variant, timeout=PATIENT)


@pytest.mark.kerngen(file=EXAMPLES / "axpy", cover="pairs")
def test_axpy(variant, check):
    check(variant)


@pytest.mark.kerngen(file=EXAMPLES / "total", cover="pairs")
def test_total(variant, check):
    check(variant)


@pytest.mark.kerngen(file=EXAMPLES / "transpose", cover="pairs")
def test_transpose(variant, check):
    check(variant)


@pytest.mark.kerngen(file=EXAMPLES / "macros", cover="pairs")
def test_macros(variant, check):
    check(variant)


@pytest.mark.kerngen(file=EXAMPLES / "classic", cover="pairs")
def test_classic(variant, check):
    check(variant)


# tests/ops/test_epilogues.py sweeps one variant on the emulator.
@pytest.mark.gpu
@pytest.mark.kerngen(file=EXAMPLES / "dense", cover="pairs")
def test_dense(variant, check_variant):
    check_variant(variant, backend="cuda")


# Each variant parses CUDA's bfloat16 header. These take every branch of the template.
@pytest.mark.kerngen("rmsnorm_threads[13]*_loads4_*", file=EXAMPLES / "rmsnorm")
def test_rmsnorm(variant, check):
    check(variant)
