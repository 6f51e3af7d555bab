"""The emulator computes what a GPU does, bit for bit. Without one, digests of a GPU's results stand in."""

import re

import ml_dtypes
import numpy as np
import pytest

import kerngen
from kerngen.backends.emulator.lowering.rules import RULES, rule_for
from tests.backends.instructions.harness import digest, recorded_digests, run
from tests.backends.instructions.snippets import GROUPS

EXACT = [group for group in GROUPS if group != "approximations"]
DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}

# These need a whole kernel around them, and have one in test_cuda_libraries.py or a built-in.
TESTED_IN_KERNELS = {
    *("_branch", "_branch_by_table", "_leave", "_call", "_sleep", "_texture", "_cluster_barrier"),
    *("_map_address", "_copy_bulk", "_arrive_after_copies", "_store"),
}


def recorded(group):
    names = recorded_digests()
    return [snippet for snippet in GROUPS[group]() if snippet.name in names]


@pytest.fixture
def hopper():
    if kerngen.Registry(backend="cuda").device.capability != 90:
        pytest.skip("needs a Hopper GPU")


@pytest.mark.parametrize("group", EXACT)
def test_results_are_those_recorded_on_a_gpu(tmp_path, group):
    results, digests = run(recorded(group), tmp_path, "emulator"), recorded_digests()
    assert len(results) > 10
    assert [each.text for each, outputs in results.items() if digest(outputs) != digests[each.name]] == []


def test_every_recorded_snippet_still_exists_and_every_rule_has_one():
    snippets = [snippet for group in GROUPS for snippet in recorded(group)]
    assert len(snippets) == len(recorded_digests())
    mnemonics = {word for each in snippets for word in re.findall(r"(?:^|; )([a-z][\w.:]*)", each.text)}
    used = {rule_for(mnemonic)[0] for mnemonic in mnemonics}
    assert {
        rule.lower.__name__ for rules in RULES.values() for rule in rules if rule.lower not in used
    } == TESTED_IN_KERNELS


@pytest.mark.gpu
@pytest.mark.parametrize("group", EXACT)
def test_the_emulator_and_the_gpu_agree(tmp_path, group, hopper):
    emulated, real = (run(recorded(group), tmp_path, backend) for backend in ("emulator", "cuda"))
    assert [each.text for each in real if not np.array_equal(emulated[each], real[each])] == []


@pytest.mark.gpu
def test_approximations_are_near_the_gpus(tmp_path, hopper):
    emulated, real = (run(recorded("approximations"), tmp_path, backend) for backend in ("emulator", "cuda"))
    for snippet, bits in real.items():
        dtype = np.dtype(DTYPES[snippet.operands(">")[0][0].removesuffix("x2")])
        ours, theirs = (
            each.astype(f"u{dtype.itemsize}").view(dtype).astype(float) for each in (emulated[snippet], bits)
        )
        close = np.isclose(ours, theirs, max(4 * float(ml_dtypes.finfo(dtype).eps), 2e-5), 0, equal_nan=True)
        if re.search("sin|cos|lg2", snippet.text):  # their error is absolute
            close |= np.isclose(ours, theirs, 0, 2e-6)
        assert close.all(), snippet.text
