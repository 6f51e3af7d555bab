import json

import numpy as np
import pytest

import kerngen
from kerngen.device import Device
from tests.support import edit, family, invoke, winner

WIDE_FULL, WIDE = "axpy_float64_threads256_fulltile", "axpy_float64_threads256"
NARROW_FULL, NARROW = "axpy_float64_threads128_fulltile", "axpy_float64_threads128"
H100 = Device("NVIDIA H100 80GB HBM3", 90, 132, 232_448, 2**29)


@pytest.fixture
def registry(axpy, backend):
    return kerngen.Registry(axpy, backend=backend)


@pytest.fixture
def gemm(tmp_path):
    return kerngen.Registry(backend="emulator", winners=tmp_path / "winners.jsonl")


def why(registry, n, dtype="float64", **pins):
    arguments = {"alpha": 1, "x": np.ones(n, dtype), "y": np.ones(n, dtype), **pins}
    found = registry.explain("axpy", **arguments)
    assert registry.select("axpy", **arguments).variant == found.variant
    return found


def chosen(*arguments, **keywords):
    found = why(*arguments, **keywords)
    return found.variant.name, found.rule


def product(m, n, k, **flags):
    a, b, c = (np.ones(shape, "complex64", order="F") for shape in ((m, k), (k, n), (m, n)))
    return {"alpha": 1, "a": a, "b": b, "beta": 0, "c": c, **flags}


def test_a_stored_winner_changes_select(registry, axpy):
    assert chosen(registry, 1024) == (WIDE_FULL, "preference")
    winner(registry, {"n": 1024}, NARROW)
    assert chosen(registry, 1024) == chosen(registry, 1300) == (NARROW, "winner")
    assert chosen(registry, 1024, "float32")[1] == "preference"
    assert chosen(kerngen.Registry(axpy, backend=registry.backend), 1024) == (NARROW, "winner")
    assert registry.winners == axpy / "variants.winners.jsonl"


def test_the_nearest_class_serves_one_that_was_not_tuned(registry):
    winner(registry, {"n": 16}, NARROW)
    winner(registry, {"n": 2**16}, WIDE)
    assert chosen(registry, 512) == chosen(registry, 0) == (NARROW, "nearest")
    assert chosen(registry, 2048) == chosen(registry, 2**20) == (WIDE, "nearest")


def test_a_far_winner_gives_way_to_a_familys_own_rules(axpy):
    edit(axpy / "variants.yaml", "    kernels:", "    prefers: [{use: {threads: 256}}]\n    kernels:")
    winner(registry := kerngen.Registry(axpy, backend="emulator"), {"n": 1024}, NARROW)
    assert chosen(registry, 4096) == (NARROW, "nearest")
    assert chosen(registry, 4097) == (WIDE, "preference")
    assert "too far" in str(why(registry, 4097))


def test_whatever_is_chosen_accepts_the_problem_and_has_the_pins(registry):
    winner(registry, {"n": 1024}, NARROW_FULL, NARROW)
    assert chosen(registry, 1024) == (NARROW_FULL, "winner")
    assert chosen(registry, 1025) == chosen(registry, 1024, full_tile=False) == (NARROW, "winner")
    assert chosen(registry, 1024, threads=256) == (WIDE_FULL, "preference")
    assert chosen(registry, 1024, threads=256, full_tile=False) == (WIDE, "pin")


def test_another_cards_or_other_overrides_winner_has_no_say(registry, axpy):
    winner(registry, {"n": 1024}, NARROW, card="another")
    trial = kerngen.Registry(kerngen.load(axpy, overrides={"threads": [128, 64]}), backend=registry.backend)
    winner(trial, {"n": 1024}, "axpy_float64_threads64")
    registry.reload()
    assert chosen(registry, 1024) == (WIDE_FULL, "preference")
    assert chosen(trial, 1024) == ("axpy_float64_threads64", "winner")


def test_explain_gives_each_rivals_reason(registry):
    assert why(registry, 128).rivals == {
        WIDE_FULL: "does not accept n=128: full tiles need a multiple of the block",
        NARROW_FULL: "has threads=128, which comes after 256 as declared",
        NARROW: "has threads=128, which comes after 256 as declared",
    }
    winner(registry, {"n": 1024}, NARROW_FULL, NARROW)
    assert why(registry, 1024).rivals == {
        WIDE_FULL: "is not among that record's fastest",
        WIDE: "is not among that record's fastest",
        NARROW: "took 2.00 times as long there",
    }
    assert why(registry, 1024, threads=128).rivals[WIDE] == "lacks the pinned threads=128"


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("axpy.cu.j2", "{% call", "// Edited.\n{% call"),
        ("variants.yaml", "ceil_div(n, threads)", "ceil_div(n, threads) + 0"),
        ("variants.yaml", "    kernels:", "    options: -DX\n    kernels:"),
        ("variants.yaml", "    tunables:", "    tunables:\n      unroll: {values: [1, 2], default: 1}"),
    ],
)
def test_a_stale_winner_is_reported_and_ranks_below_a_fresh_one(axpy, file, old, new):
    winner(registry := kerngen.Registry(axpy, backend="emulator"), {"n": 1024}, NARROW)
    edit(axpy / file, old, new)
    registry.reload()
    with pytest.warns(kerngen.KerngenWarning, match=f"stale: the source of {NARROW} has changed"):
        assert chosen(registry, 1024) == (NARROW, "stale")
    assert chosen(registry, 1000) == (NARROW, "stale")  # one warning is enough

    winner(registry, {"n": 4096}, WIDE)
    with pytest.warns(kerngen.KerngenWarning):
        assert chosen(registry, 1024) == (WIDE, "nearest")


def test_an_edited_header_another_compiler_and_a_lost_value_make_stale(axpy):
    (axpy / "extra.h").write_text("// One.\n")
    edit(axpy / "axpy.cu.j2", "{% call", '#if __has_include("extra.h")\n#include "extra.h"\n#endif\n{% call')
    winner(registry := kerngen.Registry(axpy, backend="emulator"), {"n": 1}, WIDE)
    (axpy / "extra.h").write_text("// Two.\n")
    winner(registry, {"n": 2}, WIDE, compiler="nvcc 9.0")
    winner(registry, {"n": 4}, NARROW)
    winner(registry, {"n": 8}, WIDE)
    edit(axpy / "variants.yaml", "[256, 128]", "[256]")

    run = invoke("winners", "-f", axpy, "--stale", "--json", "--compiler", "nvrtc")
    reasons = {record["sizes"]["n"]: record["stale"] for record in json.loads(run.stdout)}
    assert run.returncode == 1
    assert "source" in reasons[1]
    assert "nvcc 9.0" in reasons[2]
    assert "no longer has dtype=float64 threads=128" in reasons[4]
    registry.reload()
    with pytest.warns(kerngen.KerngenWarning):
        assert chosen(registry, 4) == (WIDE, "nearest")


def test_a_record_that_the_classes_cannot_place_is_stale(tmp_path):
    keys = "args: {n: int64, turns: int32, y: {out: int32, shape: [n]}}\ntunables: {way: [1, 2]}\n"
    winner(
        registry := kerngen.Registry(family(tmp_path, keys, ""), backend="emulator"), {"n": 9}, "probe_way2"
    )
    family(tmp_path, keys + "classes: {by: [n / turns]}", "")
    registry.reload()
    with pytest.warns(kerngen.KerngenWarning, match="not those that the family's classes go by"):
        assert registry.select("probe", n=9, turns=1).variant.name == "probe_way1"
    winner(registry, {"n": 9, "turns": 1}, "probe_way2")
    assert registry.explain("probe", n=9, turns=0).rule == "preference"


def test_a_full_pin_needs_no_winners(registry):
    registry.winners.write_text("<<<<<<< HEAD")
    assert chosen(registry, 8, threads=128, full_tile=False) == (NARROW, "pin")


def test_a_pin_of_its_own_names_a_reserved_algorithm_and_a_rule_does_not(gemm, tmp_path):
    assert gemm.select("gemm", **product(9, 9, 9), stages=3).variant.params["algorithm"] == "split"
    (tmp_path / "variants.yaml").write_text(
        "families: {gemm: {extends: gemm, prefers: [{use: {algorithm: split}}]}}"
    )
    mine = kerngen.Registry(tmp_path, backend="emulator")
    assert mine.select("gemm", **product(9, 9, 9)).variant.params["algorithm"] == "tiled"
    assert mine.select("gemm", **product(128, 128, 128)).variant.params["algorithm"] == "split"
