"""Seeded operands that sit at the bounds of docs/split.md.

Each generator takes (rng, m, n) and gives real a and b in the guard's scaled units, with every peak from 2^15
to 65504. Some results fall just inside its bound and others just outside. `disguise` hides the units.
"""

import numpy as np

from tests.ops.contract import EPSILON

PEAK, LARGE, MOST_LOST, PANEL = 2.0**15, 2.0**7, 2.0**-25, 32

# The loss that the guard allows, in eps.
ALLOWED = 2

# The guard looks at the running totals after so many terms.
LEG = 512


def _around_one(rng, *shape):
    """Factors on a bound. The least of them would show a guard that is 16 times too lax."""
    return np.exp2(rng.permuted(np.linspace(-4, 1, np.prod(shape)).reshape(shape)))


def alike(rng, m, n, count):
    """Losses in proportion to the entries that they meet, which only the 2-norms bound tightly."""
    profile = np.append(1, rng.uniform(0.2, 1, count - 1))
    lost = MOST_LOST * np.outer(rng.uniform(0.9, 0.99, m), profile)
    return lost, PEAK * np.outer(profile, rng.uniform(1, 1.9, n))


def peaked(rng, m, n, count):
    """Equal losses that meet a few peaks, which only the largest loss and the 1-norm bound tightly."""
    partners = np.full((count, n), LARGE)
    partners[: count // 4] = PEAK * rng.uniform(1, 1.9, (count // 4, n))
    return MOST_LOST * rng.uniform(0.98, 0.999, (m, count)), partners


def flat(rng, m, n, count):
    """Equal losses that all meet the peak, for the convolution's bound of summed loss times peak."""
    return MOST_LOST * rng.uniform(0.98, 0.999, (m, count)), PEAK * rng.uniform(1.98, 1.99, (count, n))


def _anchored(rng, m, n, losses, count, k, signs):
    """Entries that vanish in float16, and terms with these `signs` at these steps, to absorb them.

    Those terms are exact in float16 and have panels to themselves, so a trusted result's error is its loss.
    """
    lost, partners = losses(rng, m, n, count)
    a, b = np.zeros((m, k)), np.zeros((k, n))
    steps = PANEL + 1 + np.arange(count)
    a[:, PANEL], a[:, steps], b[steps] = PEAK, lost, partners
    peaks = np.float16(PEAK * rng.uniform(1, 1.1, m))
    anchors = np.float16(lost[0] @ partners / (ALLOWED * EPSILON * PEAK * len(signs)) * _around_one(rng, n))
    for step, sign in signs.items():
        a[:, step], b[step] = peaks, sign * anchors
    return a, b


def final_total(rng, m, n, losses):
    return _anchored(rng, m, n, losses, rng.integers(32, 90), 4 * PANEL, {0: 1})


def running_total(rng, m, n, losses):
    """Each result cancels after the guard's first look, which sees half of its terms' magnitudes."""
    a, b = _anchored(rng, m, n, losses, rng.integers(32, 90), LEG + PANEL, {LEG - 1: 1, LEG: -1})
    b[LEG - 1 :] *= 2
    return a, b


def slice_totals(rng, m, n, losses):
    """Each result cancels between the first slice and the last."""
    return _anchored(rng, m, n, losses, rng.integers(32, 90), LEG, {0: 1, LEG - 1: -1})


def large_entries(rng, m, n, losses):
    """Entries that only just count as large, and cancel in pairs. Their number differs from row to row."""
    k, count = 15 * PANEL, 12 * PANEL
    lost, partners = losses(rng, m, n, count - 1)
    a, b = np.zeros((m, k)), np.full((k, n), LARGE)
    a[:, 0], b[0] = PEAK, 0
    a[:, 1:count], b[1:count] = lost, partners
    needed = np.mean(lost[0] @ partners) / (ALLOWED * EPSILON * LARGE**2)
    pairs = np.ceil(needed / 2 * _around_one(rng, m, 1))
    steps = np.arange(k - count)
    a[:, count:] = np.where(steps // 2 < pairs, LARGE * (-1) ** steps, 0)
    return a, b


def one_lossy_panel(rng, m, n):
    """For the convolution, which scales each panel of a pixel by itself."""
    return _anchored(rng, m, n, flat, PANEL - 1, 2 * PANEL, {0: 1})


def spans(rng, m, n):
    """A short run of lost entries beside, at the end of, or inside a band with gaps. Nothing else meets."""
    k = 100
    steps = np.arange(k)

    def runs(count, longest):
        first = rng.integers(1, k - 1, (count, 1))
        return (first <= steps) & (steps < first + rng.integers(1, longest + 1, (count, 1)))

    a = runs(m, 3) * MOST_LOST * rng.uniform(0.1, 0.9, (m, k))
    b = (runs(n, 30) & (rng.random((n, k)) < 0.7)) * PEAK * rng.uniform(1, 1.9, (n, k))
    a[:, 0] = PEAK
    return a, b.T


def worst_rounding(rng, m, n, has_losses):
    """One panel in which every rounding goes down, and perhaps a loss that the guard only just allows.

    The first term loses 1 eps to the split of a, 1 to that of b and 2 to low x low. Each of the other 31
    is just under a multiple of eps/4, and two of them vary so that each cut to float32 is at its worst too.
    """
    a, b = np.zeros((m, 4 * PANEL)), np.zeros((4 * PANEL, n))
    a[:, 0] = 2.0**-2 * (1 + 2.0**-11 - EPSILON * (3 + 4 * rng.integers(4, size=m)))
    b[0] = 2.0**12 * (1 + 2.0**-11 - EPSILON * (3 + 4 * rng.integers(4, size=n)))
    a[:, 1:PANEL], b[1:PANEL] = 2.0**-8, 2.0**-5 * (1 - 2.0**-11)
    # Packing puts steps 1 and 2 in different instructions.
    b[[1, 2]] = 2.0**-5 * (rng.integers(1, 5, (2, n)) / 4 - 2.0**-11)
    a[:, -1], b[PANEL] = PEAK, PEAK
    if has_losses:
        a[:, PANEL] = 2.0**-27 * rng.permutation(np.linspace(0.1, 1.05, m))
    return a, b


def _full_significands(rng, *shape):
    """From 1 to 2, with the last bit of a float32 set."""
    return 1 + EPSILON * (rng.integers(2**22, size=shape) * 2 + 1)


def far_below_peaks(rng, m, n, peaks, drops, k=96):
    """Unscaled lines whose peaks meet zeros. Exponents are `peaks`, and `drops` less for all that counts."""
    a = _full_significands(rng, m, k) * 2.0 ** (peaks[0] - drops[0])
    b = _full_significands(rng, k, n) * 2.0 ** (peaks[1] - drops[1])
    a[:, :2], b[:2] = 0, 0
    a[:, 0] = _full_significands(rng, m) * 2.0 ** peaks[0]
    b[1] = _full_significands(rng, n) * 2.0 ** peaks[1]
    return a, b


def disguise(rng, a, b, dtype, spread=30):
    """The same problem with other signs, and each line scaled by a power of two and moved to other parts."""
    is_complex = dtype == "complex64"

    def factors(units, *shape):
        unit = rng.choice(units, shape) if is_complex else 1
        return unit * rng.choice([1, -1], shape) * np.exp2(rng.integers(-spread, spread + 1, shape))

    signs = rng.choice([1, -1], len(b))
    a, b = a * signs * factors([1, 1j, 1 + 1j], len(a), 1), b * signs[:, None] * factors([1, 1j], b.shape[1])
    return np.asfortranarray(a, dtype), np.asfortranarray(b, dtype)
