import json

import pytest

from kerngen.errors import StoredFileError
from kerngen.report.records import read
from tests.report.stored import SAMPLES, results, swept, timing


def test_stored_files_of_format_1_open():
    found = read([SAMPLES / "sweep-1.json", SAMPLES / "run-1.json"])
    assert [outcome.status for outcome in found.swept].count("failed") == 2
    assert len(found.timings) == 6
    assert all(list(each.axes) == ["dtype"] and each.source is None for each in found.timings)
    assert [each.params["tile"] for each in found.timings if not each.seconds] == ["16", "16"]  # found wrong


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_open_as_windows_saves_them(tmp_path, encoding):
    text = json.dumps([timing(device="Grafikkärtchen")], indent=1, ensure_ascii=False)
    (tmp_path / "saved.json").write_text(text, encoding=encoding, newline="\r\n")
    assert read([tmp_path / "saved.json"]).timings[0].device == "Grafikkärtchen"


def test_a_later_record_replaces_only_its_own_kind_problem_and_device(tmp_path):
    earlier = [
        timing(1, sizes={"m": 1, "n": 2}),
        timing(2),
        timing(3, device="Other"),
        swept(status="failed"),
    ]
    found = results(tmp_path, earlier, [timing(9, sizes={"n": 2, "m": 1}), swept(), swept(device="Other")])
    assert [each.seconds for each in found.timings] == [9, 2, 3]
    assert [(each.device, each.status) for each in found.swept] == [("Card", "passed"), ("Other", "passed")]


def test_unknown_keys_are_allowed(tmp_path):
    assert results(tmp_path, [timing(2, watts=300)]).timings[0].seconds == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "damaged"),
        (json.dumps([timing()])[:-20].encode(), "damaged"),
        (b"\x89PNG\r\n\x1a\n\xff", "damaged"),
        (b"[" * 100_000, "damaged"),
        ([timing(float("nan"))], "NaN"),
        ([], "no records"),
        (timing(), "not a list"),
        ([7], "record 1 is neither"),
        ([{"name": "a", "family": "b", "params": {}}], "record 1 is neither"),
        ([{"format": 2}], "format 2.*Upgrade"),
        ([timing(format=True)], "'format'"),
        ([timing(), timing() | {"seconds": "1"}], "record 2 has '1' for 'seconds'"),
        ([timing(registers=1), timing(registers=True)], "record 2 has True for 'registers'"),
        ([timing(-1)], "'seconds'"),
        ([timing(flops_per_second=10**400)], "'flops_per_second'"),
        ([timing(occupancy=50)], "'occupancy', which must be a number from 0 to 1"),
        ([timing(params={"tile": [1]})], "'params'"),
        ([timing(sizes={"n": 1.5})], "'sizes'"),
        ([swept(status="fine")], "'status', which must be one of passed"),
        ([{key: value for key, value in swept().items() if key != "device"}], "lacks the key 'device'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, cause):
    path = tmp_path / "bad.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with pytest.raises(StoredFileError, match=cause) as caught:
        read([path])
    assert str(path) in str(caught.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(StoredFileError, match=r"absent\.json cannot be read"):
        read([tmp_path / "absent.json"])


def test_a_variant_that_its_sweep_found_wrong_has_no_time(tmp_path):
    timed = [timing(1.0, {"tile": 16}), timing(2.0, {"tile": 32})]
    found = results(tmp_path, timed, [swept({"tile": 16}, "failed", blame="kernel")])
    assert [(each.status, each.seconds) for each in found.timings] == [("failed", 0), ("passed", 2)]


def test_the_stored_sample_of_a_tuning_opens():
    timings = read([SAMPLES / "tune-1.json"]).timings
    assert len(timings) == 8
    assert all(each.seconds and each.occupancy and each.axes == {"dtype": "float64"} for each in timings)
    assert sum(each.source is not None for each in timings) == 2
