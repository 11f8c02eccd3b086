"""TFLite Micro's fixed-point arithmetic, on int64 arrays.

Qm.n is an integer with m whole and n fractional bits. The constants, and the place of every
rounding, are those of gemmlowp: one more or one fewer changes the last bit.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Ints = NDArray[np.int64]
ONE = 2**31 - 1
"""The nearest that Q0.31 comes to 1."""


@dataclass(frozen=True, eq=False)
class Scale:
    """real = multiplier × 2^(shift − 31); one for a tensor, or one a channel."""

    multiplier: Ints
    shift: Ints

    @classmethod
    def of(cls, real: ArrayLike) -> "Scale":
        fraction, shift = np.frexp(np.asarray(real, np.float64))
        multiplier = np.floor(fraction * 2**31 + 0.5).astype(np.int64)
        carry = multiplier >> 31
        multiplier, shift = multiplier >> carry, shift + carry
        if (shift > 31).any():
            raise ValueError("scales that are 2^31 apart")
        return cls(np.where(shift < -31, 0, multiplier), np.where(shift < -31, 0, shift))

    def apply(self, values: Ints) -> Ints:
        """Rounds twice: after the multiplication, and after the shift."""
        raised = wrap(values << np.maximum(self.shift, 0))
        return shift_down(times(raised, self.multiplier), np.maximum(-self.shift, 0))


def wrap(values: Ints) -> Ints:
    """What a 32-bit register keeps."""
    return values.astype(np.int32).astype(np.int64)


def times(a: Ints, b: Any, bits: int = 31) -> Ints:
    """a × b / 2^bits, with halves rounded up."""
    return np.asarray((a * b + (1 << bits - 1)) >> bits)


def shift_down(values: Ints, bits: Any) -> Ints:
    """values / 2^bits, with halves rounded away from zero."""
    return np.asarray(np.sign(values) * ((np.abs(values) + (1 << bits >> 1)) >> bits))


def shift_up(values: Ints, bits: Any, largest: int = ONE) -> Ints:
    return np.asarray(np.clip(values << bits, -largest - 1, largest))


def exp(x: Ints, whole_bits: int) -> Ints:
    """e^x in Q0.31 for x ≤ 0: a series around −1/8, times a factor for each bit of the quarters."""
    quarter = 1 << 29 - whole_bits
    part = (x & quarter - 1) - quarter
    a = (part << whole_bits) + (1 << 28)
    a2 = times(a, a)
    cubic = times(shift_down(times(a2, a2), 2) + times(a2, a), _q31(1 / 3))
    centre = _q31(math.exp(-1 / 8))
    result = centre + times(a + shift_down(cubic + a2, 1), centre)
    for bit in range(whole_bits + 2):
        factor = _q31(math.exp(-(2**bit) / 4))
        result = np.where((part - x) & quarter << bit, times(result, factor), result)
    return np.where(x == 0, ONE, result)


def two_over_one_plus(x: Ints) -> Ints:
    """2 / (1 + x) in Q2.29 for x in Q0.31, by three steps of Newton's method."""
    half = (x + 2**31) >> 1
    guess = _q31(12 / 17) + times(half, -_q31(8 / 17))
    for _ in range(3):
        guess = guess + shift_up(times(guess, 2**29 - times(half, guess)), 2)
    return guess


def _q31(real: float) -> int:
    return round(real * 2**31)
