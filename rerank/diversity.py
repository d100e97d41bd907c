"""Maximal marginal relevance, which also puts scores on the scale that rules multiply."""

import numpy as np
from numba import njit

DEFAULT_STRENGTH = 0.02
# Candidates' merits run from here to 1. Being above a fifth, a factor of 5 outweighs any score.
LOWEST_MERIT = 0.21
# The cost grows with the square of the places that are diversified.
DIVERSIFIED_PLACES = 30


@njit(cache=True)
def diversify(
    rows: np.ndarray, scores: np.ndarray, vectors: np.ndarray, strength: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Every candidate's merit, and the indexes of the best `count`, in order. Ties keep theirs.

    With scores scaled to 0..1, each place goes to the candidate with the highest
    (1 - strength) × score + strength × (1 - its largest cosine with an item above it).
    A row with a zero vector, or past the vectors' end, is like no other.

    A candidate's value only falls as the list grows, so it is brought up to date only when it
    leads. One that never does keeps an upper bound, which is below every chosen one's value.
    """
    count = min(count, len(rows))
    if count == 0:
        return np.empty(0), np.empty(0, np.int64)
    lowest = np.float64(scores.min())
    scale = (1 - strength) / max(scores.max() - lowest, 1e-300)
    best_case = (scores - lowest) * scale + strength
    values = best_case.copy()
    # Those more than `strength` below the last place can never lead.
    cutoff = np.partition(best_case, len(rows) - count)[len(rows) - count] - strength
    waiting = np.flatnonzero(best_case >= cutoff - 1e-12)
    waiting = waiting[np.argsort(-best_case[waiting], kind="mergesort")]
    compared = np.zeros(len(rows), np.int64)
    place = 0
    while strength > 0 and place < min(count, DIVERSIFIED_PLACES):
        leader = waiting[place]
        if compared[leader] == place or rows[leader] >= len(vectors):
            place += 1
            continue
        for above in waiting[compared[leader] : place]:
            if rows[above] < len(vectors):
                cosine = _cosine(vectors[rows[leader]], vectors[rows[above]])
                value = best_case[leader] - strength * min(cosine, 1.0)
                values[leader] = min(values[leader], value)
        compared[leader] = place
        at = place
        while at + 1 < len(waiting) and _is_ahead(values, waiting[at + 1], leader):
            waiting[at] = waiting[at + 1]
            at += 1
        waiting[at] = leader
    return LOWEST_MERIT + (1 - LOWEST_MERIT) * values, waiting[:count]


@njit(cache=True, fastmath=True)
def _cosine(one: np.ndarray, other: np.ndarray) -> float:
    product = one_squared = other_squared = np.float32(0)
    for dimension in range(len(one)):
        product += one[dimension] * other[dimension]
        one_squared += one[dimension] * one[dimension]
        other_squared += other[dimension] * other[dimension]
    return product / np.sqrt(max(np.float64(one_squared) * other_squared, 1e-60))


@njit(cache=True, inline="always")
def _is_ahead(values: np.ndarray, one: int, other: int) -> bool:
    return values[one] > values[other] or (values[one] == values[other] and one < other)
