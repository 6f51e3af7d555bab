"""Records to report on, and a reader for the page."""

import json
from html.parser import HTMLParser

from kerngen.report.page import write_report
from kerngen.report.records import read
from tests.support import ROOT

SAMPLES = ROOT / "tests/samples"


def _identity(params):
    name = "_".join(["probe", *(f"{flag}{value}" for flag, value in params.items())])
    return {"format": 1, "name": name, "family": "probe", "params": params, "device": "Card"}


def timing(seconds=1.0, params=None, n=64, **changes):
    rates = {"seconds": seconds, "bytes_per_second": seconds and 8e9 * n / seconds, "flops_per_second": None}
    resources = dict.fromkeys(["registers", "occupancy", "spill_bytes", "source"])
    outcome = {"status": "passed", "detail": "", "sizes": {"n": n}, "axes": {}}
    return _identity(params or {}) | outcome | rates | resources | changes


def swept(params=None, status="passed", **changes):
    outcome = {"status": status, "detail": "", "blame": None if status in ("passed", "skipped") else "kernel"}
    rest = {"sizes": None, "command": None, "problems": 3, "seconds": 0.5, "resumed": False}
    return _identity(params or {}) | outcome | rest | changes


def store(folder, *lists):
    paths = [folder / f"results{number}.json" for number in range(len(lists))]
    for path, records in zip(paths, lists, strict=True):
        path.write_text(json.dumps(records))
    return paths


def results(folder, *lists):
    return read(store(folder, *lists))


def page(folder, *lists):
    write_report(store(folder, *lists), folder / "report.html")
    return Page(folder / "report.html")


class Page(HTMLParser):
    """Its tags, its sections' identifiers, and its text with single spaces."""

    def __init__(self, path):
        super().__init__()
        self.html, self.tags, self._pieces = path.read_text(encoding="utf-8"), [], []
        self.feed(self.html)
        self.sections = [attributes["id"] for tag, attributes in self.tags if tag == "section"]
        self.text = " ".join("".join(self._pieces).split())

    def count(self, name):
        return sum(tag == name for tag, _ in self.tags)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem is None:
            self._pieces.append(data)
