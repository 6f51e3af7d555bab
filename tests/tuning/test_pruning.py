"""Which of the tuned records are shipped."""

import pytest

import kerngen
from kerngen.device import nominal_device
from kerngen.runtime.selection.winners import RankedVariant, WinnerRecord
from tests.support import family
from winners.pruning import gaining


@pytest.mark.parametrize(
    ("ranking", "is_kept"),
    [
        ({(1, 1): 10, (2, 1): 20}, False),
        ({(2, 1): 10, (1, 1): 10.2}, False),
        ({(2, 1): 10, (1, 1): 10.4}, True),
        ({(2, 2): 10, (1, 2): 10.1, (2, 1): 11}, True),
        ({(2, 2): 10, (1, 2): 10.1, (2, 1): 10.2}, False),
        ({(2, 2): 10}, True),
        ({(1, 1): 10}, False),
    ],
)
def test_a_record_stays_if_it_shows_that_the_usual_variant_is_slower(tmp_path, ranking, is_kept):
    keys = "tunables: {a: [1, 2], b: [1, 2]}\nargs: {y: {out: int32, shape: []}}"
    ranked = tuple(RankedVariant({"a": a, "b": b}, time, "") for (a, b), time in ranking.items())
    record = WinnerRecord("probe", {}, {}, "card", ranked, 90, "", {}, "")
    assert (
        gaining([record], kerngen.load(family(tmp_path, keys, "")), nominal_device("sm_90"))
        == [record] * is_kept
    )
