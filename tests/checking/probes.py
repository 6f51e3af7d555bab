"""Sweeps tables of small kernels that should copy 64 floats from x to y."""

import re

from tests.support import cases, edit, sweep


def swept(folder, bodies, kernel="{block: 64, grid: 1}", keys="", preamble="", allow=""):
    """The results, by the bodies' names."""
    cases(folder, bodies, kernel, keys, preamble=preamble)
    if allow:
        edit(folder / "variants.yaml", "check: {", f"check: {{allow: {{{allow}: It is meant.}}, ")
    results = {name.removeprefix("probe_"): result for name, result in sweep(folder).items()}
    assert results.keys() == bodies.keys()
    return results


def assert_right(folder, bodies, **settings):
    results = swept(folder, bodies, **settings).values()
    alarms = [str(result) for result in results if result.status != "passed"]
    assert not alarms, "\n\n".join(alarms)


def assert_wrong(folder, table, **settings):
    """Each row has the body, the complaint, and parts of the lines that are to be shown."""
    results = swept(folder, {name: body for name, (body, *_) in table.items()}, **settings)
    template, mistakes = (folder / "probe.cu.j2").read_text().split("\n"), []
    for name, (_, complaint, lines) in table.items():
        result = results[name]
        shown = re.findall(r"probe\.cu\.j2:(\d+):\n    (.*)", result.detail)
        if not (
            result.status == "failed"
            and re.search(complaint, result.detail)
            and all(template[int(number) - 1].strip() == text for number, text in shown)
            and all(any(line in text for _, text in shown) for line in lines)
        ):
            mistakes.append(str(result))
    assert not mistakes, "\n\n".join(mistakes)
