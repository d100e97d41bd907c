"""Picking the best few of many scores."""

import numpy as np
from numba import njit

_BUCKETS = 256


@njit(cache=True, inline="always")
def _bucket(bits: int, highest: int) -> int:
    """32 buckets to each halving of the score; one past the last for a score that is no use."""
    return min((highest - bits) >> 18, _BUCKETS - 1) if bits > 0 else _BUCKETS


# With signatures, or numba compiles these again for each constant that a kernel passes as `count`.
@njit("int32[::1](float32[::1], int64)", cache=True)
def best(scores: np.ndarray, count: int) -> np.ndarray:
    """Indexes of the `count` highest positive float32 scores, best first; ties go by index.

    The bits of positive floats sort as integers do. So a histogram of them finds a floor that
    few scores pass and nearly orders those, and an insertion sort does the rest.
    """
    bits = scores.view(np.int32)
    highest = 0
    for index in range(len(bits)):
        highest = max(highest, bits[index])
    starts = np.zeros(_BUCKETS + 1, np.int32)
    for index in range(len(bits)):
        starts[_bucket(bits[index], highest)] += 1
    passed = last = 0
    while last < _BUCKETS and passed < count:
        starts[last], passed = passed, passed + starts[last]
        last += 1
    order = np.empty(passed, np.int32)
    for index in range(len(bits)):
        bucket = _bucket(bits[index], highest)
        if bucket < last:
            order[starts[bucket]] = index
            starts[bucket] += 1
    kept = min(count, passed)
    for place in range(1, passed):
        index, at = order[place], min(place, kept)
        while at > 0 and bits[order[at - 1]] < bits[index]:
            if at < kept:
                order[at] = order[at - 1]
            at -= 1
        if at < kept:
            order[at] = index
    return order[:kept]


@njit("int32[::1](int32[::1], float32[::1], int64)", cache=True)
def best_rows(rows: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """As `best`, for scores that belong to `rows`."""
    chosen = best(scores, count)
    for place in range(len(chosen)):
        chosen[place] = rows[chosen[place]]
    return chosen
