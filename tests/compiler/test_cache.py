import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field, replace

import numpy as np
import pytest

import kerngen
from kerngen import settings
from kerngen.compiler.cache import Cache, build
from kerngen.compiler.unit import Binary, Unit
from tests.support import edit, environment, family, invoke

UNIT = Unit("int x;")


@dataclass
class Counting:
    identity: str = "one"
    compiled: list = field(default_factory=list)

    def compile(self, unit):
        self.compiled.append(unit)
        return Binary(b"\0code " + unit.source.encode(), "a log")


def rewrite_unseen(file, old, new):
    before = file.stat()
    edit(file, old, new)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size


def test_the_key_covers_source_options_compiler_and_environment(empty_cache, monkeypatch):
    toolchain = Counting()
    assert build(UNIT, toolchain) == build(UNIT, toolchain) == Binary(b"\0code int x;", "a log")
    assert len(toolchain.compiled) == 1
    build(Unit("int y;"), toolchain)
    build(replace(UNIT, options=("-DA",)), toolchain)
    build(UNIT, replace(toolchain, identity="another"))
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-G")
    build(UNIT, toolchain)
    assert len(toolchain.compiled) == 5


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        lambda data: data[1:],
    ],
    ids=["empty", "truncated", "flipped", "shifted"],
)
def test_damage_is_a_miss_and_is_mended(empty_cache, damage):
    toolchain = Counting()
    right = build(UNIT, toolchain)
    (file,) = Cache(empty_cache).binaries()
    file.write_bytes(damage(file.read_bytes()))
    assert build(UNIT, toolchain) == build(UNIT, toolchain) == right
    assert len(toolchain.compiled) == 2


def test_another_entry_under_this_name_is_a_miss(empty_cache):
    cache = Cache(empty_cache)
    first, second = build(UNIT, Counting()).key, build(Unit("int y;"), Counting()).key
    cache.file(first, ".bin").write_bytes(cache.file(second, ".bin").read_bytes())
    assert cache.read(first) is None


def test_a_header_that_comes_to_shadow_another_is_seen(empty_cache, tmp_path):
    near, far = tmp_path / "near", tmp_path / "far"
    near.mkdir(), far.mkdir()
    unit, toolchain = Unit("# /* here */ include <a.h>", (), (near, far)), Counting()
    for folder in far, near:
        (folder / "a.h").write_text(f'#include "a.h" // {folder}')
        build(unit, toolchain), build(unit, toolchain)
    assert len(toolchain.compiled) == 2


@pytest.mark.parametrize("unit", [Unit("#include HEADER"), Unit("", ("-include=a.h",)), Unit("", ("-I/a",))])
def test_what_cannot_be_keyed_is_not_cached(empty_cache, unit):
    toolchain = Counting()
    build(unit, toolchain), build(unit, toolchain)
    assert len(toolchain.compiled) == 2


def test_edits_that_keep_size_and_time_are_rebuilt(tmp_path, backend):
    family(tmp_path, "args: {y: {out: int32, shape: []}}", '#include "sub/outer.h"\n{% include "part.j2" %}')
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/outer.h").write_text('#include "inner.h"\n')
    (tmp_path / "sub/inner.h").write_text("const int tens = 10;\n")
    (tmp_path / "part.j2").write_text("*y = tens + 1;\n")

    def run():
        return kerngen.Registry(tmp_path, backend=backend)["probe"]()

    assert run() == 11
    rewrite_unseen(tmp_path / "sub/inner.h", "10", "20")
    assert run() == 21
    rewrite_unseen(tmp_path / "part.j2", "1", "2")
    assert run() == 22


def test_a_damaged_kernel_still_gives_the_right_answer(empty_cache, axpy, backend):
    for _ in range(2):
        kernel = kerngen.Registry(axpy, backend=backend)["axpy_float64_threads128"]
        assert kernel(alpha=2, x=np.ones(3), y=np.ones(3)).tolist() == [3, 3, 3]
        assert Cache(empty_cache).binaries()
        for file in Cache(empty_cache).binaries():
            file.write_bytes(file.read_bytes()[:500])


def test_an_unusable_folder_gets_one_warning(tmp_path, monkeypatch):
    (tmp_path / "file").write_text("")
    monkeypatch.setenv("KERNGEN_CACHE_DIR", str(tmp_path / "file/cache"))
    with pytest.warns(kerngen.KerngenWarning, match="KERNGEN_CACHE_DIR") as caught:
        assert build(UNIT, Counting()).log == build(Unit("int y;"), Counting()).log == "a log"
    assert len(caught) == 1


@pytest.mark.parametrize("way", ["clear", "trim"])
def test_other_files_stay_even_if_hashes_name_them(empty_cache, monkeypatch, way):
    key = build(UNIT, Counting()).key
    suffixes = ".bin", ".lock", ".sweep", ".tune", ".1-2.tmp"
    mine = {"thesis.bin", *(stem + suffix for stem in (key, "0" * 64) for suffix in suffixes)}
    for name in mine:
        (empty_cache / name).write_text("mine")
        os.utime(empty_cache / name, (0, 0))
    if way == "clear":
        assert "Removed 1 binaries" in invoke("cache", "--clear").stderr
    else:
        monkeypatch.setenv("KERNGEN_CACHE_LIMIT", "0")
        build(UNIT, Counting(identity="another"))
    assert {file.name: file.read_text() for file in empty_cache.iterdir()} == dict.fromkeys(mine, "mine")


def test_seven_processes_outlive_an_eighth_that_dies_compiling(empty_cache, axpy, tmp_path):
    # The first real compile hangs, holding the lock. Later ones are counted.
    compiler, hung, count = tmp_path / "c++", tmp_path / "hung", tmp_path / "count"
    compiler.write_text(
        "#!/bin/sh\n"
        f'case "$*" in *main.cpp*) mkdir "{hung}" && sleep 100; echo >> "{count}";; esac\n'
        'exec c++ "$@" -O0\n'
    )
    compiler.chmod(0o755)
    program = f"""
import kerngen, numpy
kernel = kerngen.Registry({str(axpy)!r}, backend="emulator")["axpy_float64_threads128"]
assert kernel(alpha=2, x=numpy.ones(1), y=numpy.ones(1)) == 3
"""

    def start():
        variables = environment(CXX=str(compiler), TMPDIR=str(tmp_path))
        return subprocess.Popen([sys.executable, "-c", program], env=variables, start_new_session=True)

    victim = start()
    while not hung.exists():
        assert victim.poll() is None
        time.sleep(0.05)
    others = [start() for _ in range(7)]
    time.sleep(2)
    os.killpg(victim.pid, signal.SIGKILL)
    assert [process.wait(100) for process in (victim, *others)] == [-signal.SIGKILL] + [0] * 7
    assert count.read_text() == "\n"


def test_the_least_recently_used_entries_make_room(empty_cache, monkeypatch):
    monkeypatch.setenv("KERNGEN_CACHE_LIMIT", "10.5 kB")
    cache, keys = Cache(empty_cache), [f"{number:064x}" for number in range(30)]
    empty_cache.mkdir()
    for file in empty_cache / "notes.txt", cache.file(keys[1], ".tune"):
        file.write_bytes(bytes(50_000))
    for number, key in enumerate(keys):
        with cache.locked(key):
            cache.write(key, Binary(bytes(967), ""))
        os.utime(cache.file(key, ".bin"), (number, number))  # a file system's clock may be coarse
        assert cache.read(keys[0])
        assert sum(file.stat().st_size for file in cache.binaries()) <= 10_500
    assert sorted(cache.binaries()) == [cache.file(key, ".bin") for key in (keys[0], *keys[-9:])]
    assert len(list(empty_cache.glob("*.lock"))) <= 10
    assert {file.suffix for file in empty_cache.iterdir()} >= {".txt", ".tune"}


def test_a_cache_with_no_room_still_gives_right_answers(empty_cache, axpy, monkeypatch):
    monkeypatch.setenv("KERNGEN_CACHE_LIMIT", "0")
    x = np.ones(3, "float32")
    assert (
        kerngen.Registry(axpy, backend="emulator").call("axpy", alpha=2, x=x, y=x.copy()).tolist() == [3] * 3
    )
    assert not Cache(empty_cache).binaries()


@pytest.mark.parametrize(
    ("text", "limit"),
    [("", 2**30), ("2GiB", 2**31), (" 500 mb ", 5 * 10**8), ("1.5G", 15 * 10**8), ("4096", 4096)],
)
def test_the_limit_is_read_as_people_write_it(monkeypatch, text, limit):
    monkeypatch.setenv("KERNGEN_CACHE_LIMIT", text)
    assert settings.cache_limit() == limit
    monkeypatch.setenv("KERNGEN_CACHE_LIMIT", "1,5 GB")
    with pytest.raises(kerngen.BackendError, match="must be a size such as"):
        settings.cache_limit()
