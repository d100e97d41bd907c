"""A logarithm that is cheap enough to take of every feature of every candidate."""

import numpy as np
from numba import njit


@njit(cache=True, inline="always")
def logarithm(number: float) -> np.float32:
    """About log₂(1 + |number|), with its sign: a float's bits are a piecewise linear logarithm."""
    bits = np.float32(np.float32(1) + np.float32(abs(number))).view(np.int32)
    size = np.float32(np.int32(bits - 0x3F800000)) * np.float32(2.0**-23)
    return size if number >= 0 else -size if number < 0 else np.float32(np.nan)
