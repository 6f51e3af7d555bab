"""Words as people write them, in a file, in Python and on the command line."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import kerngen
from kerngen.cli import app
from kerngen.cli.options import open_matrix, read_sizes, read_where
from tests.support import edit, family

KEYS = """
    axes: {dtype: [float32, float64, int64]}
    tunables:
      threads: [32, 1]
      gain: [0.5, 1e-5, 1.0]
      full_tile: [true, false]
      mode: [hw, "off"]
    specialise: {taps: 3}
    constraints:
      sound: threads > 0
    args:
      n: int64
      step: float32
      x: {in: dtype, shape: [n], optional: true}
    defaults:
      step: 2.5
"""


class TorchType:
    def __init__(self, name):
        self._text = f"torch.{name}"

    def __repr__(self):
        return self._text


@pytest.fixture
def file(tmp_path):
    return family(tmp_path, KEYS, "") / "variants.yaml"


def line_of(file, text):
    return file.read_text().partition(text)[0].count("\n") + 1


def condition(new, remedy):
    return "threads > 0", new, remedy


@pytest.mark.parametrize(
    ("old", "new", "remedy"),
    [
        condition("threads > 0 && full_tile", "Write 'and' for '&&'"),
        condition("threads > 0 || !full_tile", "Write 'or' for '||'. Write 'not' for '!'"),
        condition("!(threads > 3)", "write 'not'"),
        condition("threads = 32", "Compare with =="),
        condition("full_tile ? 1 : 0", "'a if condition else b'"),
        condition("threads > 010", "no leading zero"),
        condition("threads > 32u", "no suffix"),
        condition("threads \u2013 1 > 0", "(en dash). Type - in its place"),
        condition("mode == \u201chw\u201d", 'Type " in its place'),
        condition("threads\xa0> 0", "no-break space"),
        condition("threads >\t0", "a tab"),
        condition("a: b  # with\ta tab", "holds a colon"),
        condition("mode == hw", "quote it: 'hw'"),
        condition("full_tile == YES", "Write true"),
        condition("dtype == np.float32", "Did you mean 'float32'"),
        ("n: int64", "n:\tint64", "a tab"),
        ("n: int64", "n: int64\t", "a tab"),
        ("n: int64", "n:int64", "a space after the colon"),
        ("n: int64", "n: torch.long", "Did you mean 'int64'"),
        ("n: int64", "n: unsigned int", "Did you mean 'uint32'"),
        ("float64,", "numpy.double,", "Did you mean 'float64'"),
        ("float64,", "float128,", "Choose from"),
        ("float64,", "half,", "Did you mean 'float16'"),
        ("optional: true", "optional:true", "a space after the colon"),
        ("optional: true", "optional: 'true'", "Remove the quotes"),
        ("[true, false]", "{values: [true, false], label: on}", "Quote it"),
        ("specialise: {taps: 3}", "plan: \u201cplan.py:steps\u201d", "quotation mark"),
        ("taps: 3", "taps: 3.0", "whole numbers"),
        ("step: 2.5", "step: 2,5", "must be one number"),
        ("step: 2.5", "step: None", "must be one number"),
    ],
)
def test_a_mistake_names_its_cause(file, old, new, remedy):
    line = line_of(file, old)
    edit(file, old, new)
    with pytest.raises(kerngen.MatrixError) as caught:
        kerngen.load(file)
    assert str(caught.value).startswith(f"{file}:{line}: ")
    assert remedy in str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "remedy"),
    [
        condition("threads < 2^6", "Write ** for a power"),
        condition("threads > 1 & threads < 64", "bind more tightly"),
        condition("~full_tile", "Write 'not'"),
        condition("threads == 32 or 64", "always true"),
        condition("threads == '32'", "Did you mean 32"),
        condition("full_tile == 'yes'", "Did you mean True"),
        condition("mode in ['HW']", "Did you mean 'hw'"),
        condition("mode != None", "is never None"),
        condition("dtype.name == 'double'", "Did you mean 'float64'"),
        condition(">\n        threads > 0 # why\n        and full_tile", "is ignored"),
        ("[32, 1]", "{values: [32, 1], default: yes}", "true is read as 1"),
        ("[32, 1]", "[1,024]", "two values of 1,024"),
        ("0.5,", "\u22120.5,", "minus sign"),
        ("0.5,", "0X10,", "Write a number as"),
        ("0.5,", "1_000.5,", "Write a number as"),
        ("0.5,", "2**5,", "no arithmetic"),
        ("0.5,", "0.5f,", "other values are numbers"),
        ("[0.5, 1e-5, 1.0]", "(1, 2)", "Write a list"),
        ("[true, false]", "True False", "Write a list"),
        ("[hw,", "[\u2018hw\u2019,", "quotation mark"),
        ("[hw,", "[hw\u200b,", "zero width space"),
        ("[hw,", "[None,", "counts as true"),
        ("[hw,", "[np.float32,", "The dtype is float32"),
    ],
)
def test_a_legal_slip_gets_a_warning(file, old, new, remedy):
    line = line_of(file, old)
    edit(file, old, new)
    with pytest.warns(kerngen.KerngenWarning) as caught:
        kerngen.load(file)
    (message,) = {str(warning.message) for warning in caught}
    assert message.startswith(f"{file}:{line}: ")
    assert remedy in message


def test_a_slip_keeps_its_meaning(tmp_path):
    with pytest.warns(kerngen.KerngenWarning):
        matrix = kerngen.load(family(tmp_path, "args: {n: int64}\naxes: {a: None}\nderived: {b: 2^5}", ""))
    assert matrix.variants()[0].scope == {"a": "None", "b": 7}


@pytest.mark.filterwarnings("error")
def test_what_is_meant_gets_no_warning(tmp_path):
    keys = """
        args: {n: int64}
        axes: {a: "None", b: [2d, 3x3], c: [4, auto], d: [0.5f], e: [1,128], f: é}  # a\ttab
        derived:
          masks: "[e ^ 1, e ^ 0x10, e & ~3, 0 < (e & 3) < 2]"
          words: b == '#' or b == 'dropped'
    """
    assert kerngen.load(family(tmp_path, keys, "")).variants()[0].scope["masks"] == [0, 17, 0, True]


@pytest.mark.parametrize(
    ("flag", "meant", "spellings"),
    [
        ("dtype", "float32", [np.float32, np.dtype("f4"), np.dtype(">f4"), TorchType("float32")]),
        ("dtype", "float64", [np.double, "np.float64", "numpy.float64", "torch.float64"]),
        ("dtype", "int64", [np.longlong]),
        ("full_tile", True, ["True", "TRUE", "yes", "on", "1", 1, np.True_]),
        ("full_tile", False, ["False", "no", "off", "0", 0]),
        ("gain", 1e-5, ["1e-5", "1E-05", "0.00001", np.float64(1e-5)]),
        ("gain", 1.0, ["1", "1.", 1]),
        ("threads", 32, ["32", "032", "0x20", "3_2", "32.0", 32.0, np.int8(32), np.array(32)]),
        ("mode", "off", ["off"]),
        ("taps", 1000, ["1_000", "1e3", "0x3e8", np.int16(1000)]),
    ],
)
def test_a_filter_and_an_override_read_a_value_alike(file, flag, meant, spellings):
    matrix = kerngen.load(file)
    for spelling in spellings:
        changed = kerngen.load(file, overrides={flag: spelling})
        for variants in matrix.variants(**{flag: spelling}), changed.variants():
            assert {repr(variant.params[flag]) for variant in variants} == {repr(meant)}
        assert json.dumps(changed.overrides) == json.dumps(changed.reloaded().overrides)
        assert json.dumps(changed.overrides) == json.dumps({flag: [meant]})


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("dtype", "float", "Did you mean 'float32'"),
        ("dtype", "double", "Did you mean 'float64'"),
        ("dtype", float, "Choose from"),
        ("dtype", TorchType("complex32"), "torch.complex32. Choose from"),
        ("full_tile", "flase", "Choose from: true, false"),
        ("full_tile", 2, "Choose from: true, false"),
        ("threads", True, "True"),
        ("threads", "yes", "'yes'"),
        ("threads", None, "None"),
        ("threads", "2**5", r"2\*\*5"),
        ("gain", "\u22120.5", "minus sign"),
        ("gain", float("nan"), "nan"),
        ("mode", "\u201chw\u201d", "quotation mark"),
        ("taps", "2.5", "whole number"),
    ],
)
def test_a_filter_and_an_override_refuse_a_value_alike(file, flag, value, message):
    with pytest.raises(kerngen.VariantError, match=message):
        kerngen.load(file).variants(**{flag: value})
    with pytest.raises(kerngen.VariantError, match=message):
        kerngen.load(file, overrides={flag: value})


def test_new_values_are_of_the_flags_own_kind(file):
    settings = ["gain=2,1e-3", "threads=[1e3, 0x40]", "mode=on", "dtype=np.int8"]
    expected = {"gain": [2.0, 0.001], "threads": [1000, 64], "mode": ["on"], "dtype": ["int8"]}
    assert repr(open_matrix(file, settings).overrides) == repr(expected)
    given = {"threads": np.arange(2, 4), "gain": np.float32(0.1), "dtype": [np.complex64]}
    expected = {"threads": [2, 3], "gain": [0.1], "dtype": ["complex64"]}
    assert repr(kerngen.load(file, overrides=given).overrides) == repr(expected)


def test_the_command_line_reads_values_as_the_file_does(file):
    words = ["dtype=torch.float32", "full_tile=yes", "gain=1e-5", "threads = 0x20", "mode=off"]
    run = CliRunner().invoke(app, ["list", "--json", "-f", str(file), *(f"--where={word}" for word in words)])
    assert [record["name"] for record in json.loads(run.stdout)] == [
        "probe_float32_taps3_threads32_gain1em05_fulltile_off"
    ]
    sizes = read_sizes(["a=1_000, b=1e6,c=0x10", "d=010,e=2.5e3,f=0,g=9.007199254740993e15"])
    assert list(sizes.values()) == [1000, 10**6, 16, 10, 2500, 0, 2**53 + 1]


@pytest.mark.parametrize(
    "text", ["n=1,000", "n=1.5", "n=1.000", "n=-1", "n=1e99", "n=2^20", "n=yes", "=3", "n"]
)
def test_a_size_is_never_guessed(text):
    with pytest.raises(kerngen.ArgumentError, match="whole numbers") as caught:
        read_sizes([text])
    assert f"'{text}'" in str(caught.value)


def test_commas_on_the_command_line(file):
    with pytest.raises(kerngen.VariantError, match="write 1,024 with no comma"):
        open_matrix(file, ["threads=1,024"])
    with pytest.raises(kerngen.VariantError, match="once for each flag"):
        read_where(["threads=32,mode=hw"])
