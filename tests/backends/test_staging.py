"""Large host arrays, which go to and from the GPU on several threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kerngen
from tests.support import script

pytestmark = pytest.mark.gpu

SLEEP_CYCLES = 100_000_000


@pytest.mark.parametrize("is_pinned", [False, True])
def test_large_host_arrays_go_both_ways_from_several_threads(torch, is_pinned):
    def check(n):
        x = torch.arange(n, pin_memory=is_pinned).numpy()
        np.testing.assert_array_equal(kerngen.scan(x, op="max"), x)
        np.testing.assert_array_equal(kerngen.scan(x, out=x)[-1], n * (n - 1) // 2)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, [2**20, 2**20 + 1, 5_000_003, 9_999_999]))


def test_a_large_download_waits_for_its_stream(torch):
    x, out, side = torch.zeros(2**22, device="cuda"), np.zeros(2**22, "float32"), torch.cuda.Stream()
    for value in 1, 2:
        with torch.cuda.stream(side):
            torch.cuda._sleep(SLEEP_CYCLES)
            kerngen.scan(x.fill_(value), op="max", out=out)
        assert (out == value).all()


def test_a_large_host_array_while_python_exits():
    run = script("""
        import atexit, numpy as np, kerngen
        check = lambda: print(kerngen.scan(np.ones(2**22, "int32"))[-1])
        check()
        atexit.register(check)
    """)
    assert run.stdout.split() == [str(2**22)] * 2
