"""Our own families: a pairwise cover by default, and every variant with --kerngen-cover=all.

conftest.py thins the default cover of the slow families on the emulator.
"""

import pytest

from tests.support import EXAMPLES

# The checking emulator is slow, and slower on a busy machine.
PATIENT = 250


@pytest.mark.kerngen(cover="pairs")
def test_built_in(variant, backend, check_variant):
    check_variant(variant, backend=backend, timeout=PATIENT)


@pytest.mark.kerngen(file=EXAMPLES / "axpy", cover="pairs")
def test_axpy(variant, backend, check_variant):
    check_variant(variant, backend=backend)


@pytest.mark.kerngen(file=EXAMPLES / "total", cover="pairs")
def test_total(variant, backend, check_variant):
    check_variant(variant, backend=backend)


@pytest.mark.kerngen(file=EXAMPLES / "transpose", cover="pairs")
def test_transpose(variant, backend, check_variant):
    check_variant(variant, backend=backend)


@pytest.mark.kerngen(file=EXAMPLES / "macros", cover="pairs")
def test_macros(variant, backend, check_variant):
    check_variant(variant, backend=backend)


@pytest.mark.kerngen(file=EXAMPLES / "classic", cover="pairs")
def test_classic(variant, backend, check_variant):
    check_variant(variant, backend=backend)


# Each variant parses CUDA's bfloat16 header. These take every branch of the template.
@pytest.mark.kerngen("rmsnorm_threads[13]*_loads4_*", file=EXAMPLES / "rmsnorm")
def test_rmsnorm(variant, backend, check_variant):
    check_variant(variant, backend=backend)
