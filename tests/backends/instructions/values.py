"""Each type's edge values and random ones, as bits. The recorded digests depend on them."""

import random
import struct

import numpy as np

EDGES = 48
RANDOM = 4096  # in four parts: moderate, of any size, tiny or zero, and moderate with a few edge values

# The exponent and fraction bits of each floating-point type.
FORMATS = {
    **{"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)},
    **{"tf32": (8, 23), "e4m3": (4, 3), "e5m2": (5, 2)},
}
_INTERESTING = (0.5, 1, 1.5, 2.5, 3, 0.1, 255.5, 65504, 65520, 2.0**31, 2.0**32, 2.0**63, 1e20, 464, 2.0**-25)


def _float_edges(exponent, fraction):
    def bits(value):
        sign_and_power, digits = divmod(struct.unpack("<Q", struct.pack("<d", value))[0], 1 << 52)
        power = sign_and_power - 1023 + (1 << exponent - 1) - 1
        return min(max(power, 0), (1 << exponent) - 2) << fraction | digits >> 52 - fraction

    infinity, unit, one = (1 << exponent) - 1 << fraction, 1 << fraction, bits(1)
    magnitudes = [0, 1, unit - 1, unit, one - 1, one + 1, infinity - 1, infinity, infinity | unit >> 1 | 1]
    magnitudes += map(bits, _INTERESTING)
    return [sign << exponent + fraction | each for each in magnitudes for sign in (0, 1)]


def _random_floats(exponent, fraction, rng):
    bias, edges = (1 << exponent - 1) - 1, _float_edges(exponent, fraction)
    for at in range(RANDOM):
        part = 4 * at // RANDOM
        power = [rng.randint(bias - 3, bias + 3), rng.randrange(2 * bias + 1), rng.randrange(3)][part % 3]
        value = rng.getrandbits(1) << exponent + fraction | power << fraction | rng.getrandbits(fraction)
        value &= -1 << rng.choice([0, 0, 0, fraction // 2, fraction - 1])  # which makes ties
        is_odd_one = rng.random() < [0, 0, 0.5, 0.01][part]
        yield rng.choice(edges if part == 3 else edges[:2]) if is_odd_one else value


def _integer_edges(bits):
    small = [0, 1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 127, 128, 255, 256, 257, 300]
    powers = [1 << each for each in (15, 16, 23, 24, 31, 32, 53, bits - 1)]
    return [
        each % (1 << bits)
        for each in (*small, *powers, *(each - 1 for each in powers), *(-each for each in small[1:9]))
    ]


def values_of(kind):
    """The edge values, and then the random ones. A kind such as f16x2 has that many side by side."""
    element, _, count = kind.partition("x")
    rng, parts = random.Random(kind), []
    bits = sum(FORMATS[element]) + 1 if element in FORMATS else 32 if element == "pred" else int(element[1:])
    for at in range(int(count or 1)):
        if element in FORMATS:
            edges, others = _float_edges(*FORMATS[element]), _random_floats(*FORMATS[element], rng)
        else:
            edges = _integer_edges(bits)
            others = (rng.getrandbits(bits) >> rng.choice([0, 0, rng.randrange(bits)]) for _ in range(RANDOM))
        parts.append(
            np.array([*edges[5 * at :], *edges[: 5 * at], *others], np.uint64) << np.uint64(at * bits)
        )
    return np.bitwise_or.reduce(parts)
