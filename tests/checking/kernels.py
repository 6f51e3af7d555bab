"""Many small kernels as the variants of one family, so that one worker checks them all."""

import textwrap

from tests.support import family, sweep


def write(folder, keys, kernels, python="", kernel="{block: 1, grid: 1}", flag="axes"):
    """Each kernel is a body and the expression of its reference, over the arguments and `d`, x in float64."""
    branches = [f"{{% if case == '{name}' %}}\n{body}\n{{% endif %}}" for name, (body, *_) in kernels.items()]
    answers = "".join(
        f"    if case == '{name}': return {answer}\n" for name, (_, answer, *_) in kernels.items()
    )
    (folder / "reference.py").write_text(
        f"import numpy as np\n{textwrap.dedent(python)}\n"
        f"def probe(case, x, w=None, t=None, y=None):\n    d = x.astype(float)\n{answers}"
    )
    keys = f"{flag}: {{case: [{', '.join(kernels)}]}}\n{textwrap.dedent(keys)}"
    return family(folder, keys, "\n".join(branches), kernel)


def results(folder, keys, kernels, python="", **options):
    """By the kernels' names."""
    found = sweep(write(folder, keys, kernels, python), **{"jobs": 1, "sanitize": False, **options})
    return {result.params["case"]: result for result in found.values()}
