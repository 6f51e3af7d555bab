import hashlib
import json
import shlex
import shutil
import zipfile

import numpy as np
import pytest

import kerngen
from kerngen.compiler.nvrtc import Nvrtc
from kerngen.device import Device
from kerngen.runtime.bundles.architectures import arch_of
from kerngen.runtime.bundles.bundle import Bundle
from kerngen.runtime.records.transfer import RELAYOUT
from kerngen.runtime.selection import candidates
from kerngen.runtime.selection.winners import strike_winners
from tests.support import EXAMPLES, ROOT, edit, family, invoke, script, whole, winner

NARROW, WIDE = "axpy_float64_threads128", "axpy_float64_threads256"
SAMPLE = ROOT / "tests/samples/bundle-1.zip"

NO_COMPILER = """
    import kerngen.compiler.nvcc, kerngen.compiler.nvrtc, numpy as np
    kerngen.compiler.nvrtc._nvrtc = kerngen.compiler.nvcc.ask_nvcc = None
"""


def build(*arguments):
    run = invoke("build", *arguments)
    assert run.returncode == 0, run.stderr
    return run


@pytest.fixture
def arch(backend):
    return arch_of(kerngen.Registry(backend=backend).device)


@pytest.fixture
def bundle(axpy, arch, tmp_path):
    build(NARROW, "-f", axpy, "--arch", arch, "-o", tmp_path / "my kernels.zip")
    return tmp_path / "my kernels.zip"


def test_a_bundle_runs_with_no_compiler_and_none_of_its_files(axpy, arch, backend, tmp_path):
    winner(kerngen.Registry(axpy, backend=backend), {"n": 256}, NARROW)
    build("-f", axpy, "-w", "dtype=float64", "--arch", arch, "-o", tmp_path / "axpy.kernels")
    shutil.rmtree(axpy)
    program = f"""{NO_COMPILER}
    registry = kerngen.Registry({str(tmp_path / "axpy.kernels")!r}, backend={backend!r})
    x, y = np.arange(512.0), np.ones(256)
    assert registry.explain("axpy", alpha=2, x=x[::-2], y=y).rule == "winner"
    assert (registry.call("axpy", alpha=2, x=x[::-2], y=y) == 2 * x[::-2] + 1).all()
    assert "__global__" in registry["{NARROW}"].variant.source
    assert len(list(registry)) == 4
    """
    if backend == "emulator":  # whose interpreter needs the host's compiler
        script(program)
        return
    script(program, PATH="", CXX="false", KERNGEN_CACHE_DIR=str(tmp_path / "unused"))
    assert not (tmp_path / "unused").exists()


def test_gemm_runs_from_a_bundle_with_the_variants_that_it_has(arch, backend, tmp_path):
    build("cgemm_nn_tile64_hw", "--arch", arch, "-o", tmp_path / "gemm.zip")
    registry, a = kerngen.Registry(tmp_path / "gemm.zip", backend=backend), whole(9, 9)
    np.testing.assert_array_equal(kerngen.gemm(a, a, registry=registry), a @ a)
    assert registry.get("gemm", dtype="complex64").variant.name == "cgemm_nn_tile64_hw"
    with pytest.raises(kerngen.VariantError, match="Add it with: kerngen build cgemm_nc_tile16_hw --arch"):
        kerngen.gemm(a, a, op_a="C", registry=registry)


@pytest.mark.gpu
def test_device_views_are_copied_with_no_compiler(tmp_path, cupy):
    build(
        NARROW,
        "-f",
        EXAMPLES / "axpy",
        "--arch",
        arch_of(kerngen.Registry().device),
        "-o",
        tmp_path / "a.zip",
    )
    program = f"""{NO_COMPILER}
    import cupy
    x, y = cupy.asarray(np.arange(6.0)), cupy.asarray(np.ones(3))
    registry = kerngen.Registry({str(tmp_path / "a.zip")!r})
    assert registry.call("axpy", alpha=1, x=x[::2], y=y).get().tolist() == [1, 3, 5]
    """
    script(program.replace(" = subprocess.run", ""))


def test_an_existing_file_runs_from_a_bundle(arch, backend, tmp_path):
    variant = kerngen.load(EXAMPLES / "macros").variants()[0]
    build(variant.name, "-f", EXAMPLES / "macros", "--arch", arch, "-o", tmp_path / "macros.zip")
    kernels = [
        kerngen.Registry(each, backend=backend)[variant.name]
        for each in (EXAMPLES / "macros", tmp_path / "macros.zip")
    ]
    assert (kernels[1](factor=3, x=np.ones(128, "float32")) == 3).all()
    assert kernels[1].variant.source == variant.source


def test_a_missing_variant_gives_the_command_that_adds_it(bundle, backend):
    registry = kerngen.Registry(bundle, backend=backend)
    assert (NARROW in registry, WIDE in registry) == (True, False)
    with pytest.raises(kerngen.VariantError, match=f"lacks {WIDE}") as caught:
        registry[WIDE]
    build(*shlex.split(str(caught.value).partition("kerngen build ")[2]))
    registry.reload()
    assert list(registry) == [NARROW, WIDE]
    assert registry[WIDE](alpha=1, x=np.ones(2), y=np.ones(2)).tolist() == [2, 2]


def test_adding_to_a_bundle_keeps_its_winners_and_compiler(axpy, tmp_path, nvrtc):
    registry = kerngen.Registry(axpy, backend="emulator", winners=tmp_path / "team.jsonl")
    winner(registry, {"n": 8}, NARROW, card="a GPU", compiler=Nvrtc("sm_90", "cubin").release)
    run = build(
        WIDE, "-f", axpy, "--compiler", "nvrtc", "--winners", registry.winners, "-o", tmp_path / "a.zip"
    )
    assert f"{NARROW}, is not in the bundle" in run.stderr
    assert not build(NARROW, "-f", axpy, "-o", tmp_path / "a.zip").stderr
    bundle = Bundle(tmp_path / "a.zip")
    assert (len(bundle.own), {item.provenance.compiler[:5] for item in bundle.items}) == (1, {"nvrtc"})


def test_a_winner_that_was_found_wrong_leaves_the_bundle(axpy, tmp_path):
    registry = kerngen.Registry(axpy, backend="emulator")
    winner(registry, {"n": 8}, NARROW)
    options = "-f", axpy, "--arch", "emulator", "-o", tmp_path / "a.zip"
    build(NARROW, *options)
    (record,) = Bundle(tmp_path / "a.zip").own
    strike_winners(registry.winners, record.card, [registry.matrix[NARROW]])
    build(WIDE, *options)
    assert not Bundle(tmp_path / "a.zip").own


def test_a_bundle_looks_only_at_what_it_holds(tmp_path, monkeypatch):
    flags = ", ".join(f"{name}: [1, 2, 3, 4, 5, 6]" for name in "abcd")
    family(tmp_path, f"args: {{y: {{out: int32, shape: []}}}}\ntunables: {{{flags}}}", "*y = {{ d }};")
    build("probe_a6_b6_c6_d[56]", "-f", tmp_path, "--arch", "emulator", "-o", tmp_path / "last.zip")
    tried, make_plan = [], candidates.make_plan
    monkeypatch.setattr(candidates, "make_plan", lambda *both: tried.append(1) or make_plan(*both))
    assert kerngen.Registry(tmp_path / "last.zip", backend="emulator").call("probe") == 5
    assert len(tried) == 1


def test_other_architectures_build_with_no_gpu(tmp_path, nvrtc):
    run = build("cgemm_nn_split", "--arch", "sm_80,sm_90", "--compiler", "nvrtc", "-o", tmp_path / "gemm.zip")
    assert "Left out 1 for sm_80: wgmma needs a Hopper GPU" in run.stderr
    (item,) = Bundle(tmp_path / "gemm.zip").items
    assert (item.arch, item.binary.code[:4], item.provenance.compiler[:5]) == ("sm_90", b"\x7fELF", "nvrtc")
    a = whole(2, 2)
    with pytest.raises(kerngen.VariantError, match=r"for emulator\. Add it with: .* --arch emulator"):
        kerngen.gemm(
            a, a, registry=kerngen.Registry(tmp_path / "gemm.zip", backend="emulator"), variant=item.name
        )


def test_building_again_renews_all_and_drops_nothing(bundle, axpy, arch, backend):
    before = bundle.read_bytes()
    build(NARROW, "-f", axpy, "--arch", arch, "-o", bundle)
    assert bundle.read_bytes() == before

    edit(axpy / "axpy.cu.j2", "alpha *", "2 * alpha *")
    build(WIDE, "-f", axpy, "--arch", arch, "-o", bundle)
    assert kerngen.Registry(bundle, backend=backend)[NARROW](alpha=1, x=np.ones(1), y=np.ones(1)) == 3
    assert f"holds {NARROW}" in invoke("build", "cgemm_nn_tile16_hw", "--arch", arch, "-o", bundle).stderr
    with pytest.raises(kerngen.ArgumentError, match="A bundle cannot be swept"):
        kerngen.Registry(bundle).sweep()


def test_another_matrix_cannot_swap_a_bundles_kernels(axpy, tmp_path):
    other = shutil.copytree(axpy, tmp_path / "other")
    edit(other / "axpy.cu.j2", "alpha *", "2 * alpha *")
    build(NARROW, "-f", axpy, "--arch", "emulator", "-o", file := tmp_path / "a.zip")
    before = file.read_bytes()
    for _ in range(2):
        run = invoke("build", WIDE, "-f", other, "--arch", "emulator", "-o", file)
        assert f"was built from {tmp_path}/axpy/variants.yaml, and {other}/variants.yaml would" in run.stderr
        assert (run.returncode, file.read_bytes()) == (1, before)
        axpy = axpy.rename(tmp_path / "moved")

    build(WIDE, "-f", axpy, "--arch", "emulator", "-o", file)
    assert list(kerngen.Registry(file)) == [NARROW, WIDE]


def test_a_bundle_of_built_ins_takes_no_other_matrix(tmp_path, nvrtc):
    (tmp_path / "variants.yaml").write_text("families: {gemm: {extends: gemm, options: [-DMINE]}}")
    options = "sgemm_nn_tile16_hw", "--compiler", "nvrtc", "-o", tmp_path / "a.zip"
    build(*options)
    assert "built from the built-in matrix" in invoke("build", "-f", tmp_path, *options).stderr


def card(capability, shared=99 << 10):
    return Device("a card", capability, 4, shared, 2**27)


def test_each_card_gets_the_nearest_code_that_it_can_run(axpy, tmp_path, nvrtc):
    if 120 not in Nvrtc("sm_80", "cubin").capabilities:
        pytest.skip("needs NVRTC 12.8 or later, which knows Blackwell")
    options = "-f", axpy, "--compiler", "nvrtc", "-o", tmp_path / "a.zip"
    build(WIDE, "--arch", "sm_86,sm_87", *options)
    build(NARROW, "--arch", "sm_80,sm_86,sm_90,sm_100,sm_120", *options)
    bundle = Bundle(tmp_path / "a.zip")

    def target(name, capability):
        variant, device = bundle.matrix[name], card(capability)
        assert (variant in bundle.held(device)) == (not bundle.lacks(variant, device))
        if not bundle.lacks(variant, device):
            assert bundle.helper_code(RELAYOUT, device).log[-8:] == bundle.code(variant, device)[0].log[-8:]
            return bundle.code(variant, device)[0].log.split("'")[-2]
        return None

    narrow = {75: None, 80: "sm_80", 86: "sm_86", 87: None, 89: "sm_86", 90: "sm_90a", 91: None}
    narrow |= {100: "sm_100", 101: None, 103: "sm_100", 110: None, 120: "sm_120", 121: "sm_120"}
    assert {capability: target(NARROW, capability) for capability in narrow} == narrow
    assert [target(WIDE, capability) for capability in (80, 87, 89)] == [None, "sm_87", "sm_86"]


def test_borrowed_code_is_held_to_the_cards_own_limits_and_winners(tmp_path, nvrtc):
    keys = "args: {y: {out: int32, shape: []}}\ntunables: {kib: [128, 16, 8]}"
    kernel = "{block: 1, grid: 1, shared: {big: {type: uint8, shape: [1024 * kib]}}}"
    registry = kerngen.Registry(family(tmp_path, keys, "*y = big[0];", kernel), backend="emulator")
    winner(registry, {}, "probe_kib8", card="an L4", capability=89)
    run = build(
        "probe_kib1*", "-f", tmp_path, "--arch", "sm_80", "--compiler", "nvrtc", "-o", tmp_path / "a.zip"
    )
    assert "on an L4, probe_kib8, is not in the bundle" in run.stderr

    bundled = kerngen.Registry(tmp_path / "a.zip")
    sample, matrix = bundled.matrix["probe_kib16"], bundled.matrix
    for device, name in (card(80, 163 << 10), "probe_kib128"), (card(86), "probe_kib16"):
        problem = candidates.dense_problem(sample, {}, device)
        request = candidates.read_query(matrix, sample.definition, {}, problem)
        assert bundled.dispatcher.selector.choose(request).variant.name == name


def newer(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("bundle.json", json.dumps({"format": 2}))


def flipped(file):
    data = bytearray(file.read_bytes())
    data[data.index(b"threads128.bin") + 100] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (newer, "this is format 2"),
        (flipped, "is damaged"),
        (lambda file: file.write_bytes(file.read_bytes()[:-99]), "is damaged"),
        (lambda file: zipfile.ZipFile(file, "w").close(), "not a bundle"),
        (lambda file: file.write_text("my notes"), "not a bundle"),
    ],
)
def test_a_damaged_or_newer_bundle_is_named_and_left_alone(tmp_path, spoil, message):
    spoil(file := shutil.copy(SAMPLE, tmp_path / "spoilt.zip"))
    data = file.read_bytes()
    with pytest.raises(kerngen.StoredFileError, match=f"spoilt.zip: .*{message}"):
        kerngen.Registry(file)
    assert message in invoke("build", "-f", EXAMPLES / "axpy", "--arch", "emulator", "-o", file).stderr
    assert file.read_bytes() == data


def test_the_stored_sample_opens_whole():
    registry = kerngen.Registry(SAMPLE)
    assert list(registry) == [NARROW, WIDE]
    assert f"{NARROW}_update(" in registry[NARROW].variant.source
    assert Bundle(SAMPLE).own[0].card == "NVIDIA H200"


def test_what_stored_bundles_rely_on_is_unchanged():
    """They hold relayout.cu compiled. If its argument changes, the format needs a migration."""
    structs = RELAYOUT.read_text().partition("constexpr")[2].partition("static")[0]
    assert hashlib.sha256(structs.encode()).hexdigest()[:12] == "bdc22d6ffc6f"


@pytest.mark.gpu
def test_the_stored_sample_runs(cupy):
    if (registry := kerngen.Registry(SAMPLE)).device.capability != 90:
        pytest.skip("the sample was built for Hopper")
    assert registry.call("axpy", alpha=2, x=cupy.arange(6.0)[::2], y=cupy.ones(3)).tolist() == [1, 5, 9]


def test_a_released_bundle_of_machine_code_for_the_emulator_runs_from_its_sources():
    registry = kerngen.Registry(SAMPLE.with_stem("bundle-1-emulator"), backend="emulator")
    x = np.arange(512, dtype="float32")
    registry.call("scale", factor=3, x=x[::2])
    assert x[:4].tolist() == [0, 1, 6, 3]
