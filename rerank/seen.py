"""Which of a user's past items a surface leaves out."""

import numpy as np
from numba import njit
from pydantic import Field

from feature_store.clock import DAY
from feature_store.event_types import (
    CART,
    IMPRESSION,
    KINDS,
    PURCHASE,
    RATING,
    REFUND,
    EventTypes,
    kind_of,
)
from feature_store.history import History
from feature_store.records import WINDOW
from rerank.section import Section

_REJECTED = 2
# Whoever has bought a thing this often and returns one has a broken one, not a dislike.
REGULAR_PURCHASES = 3


class SeenPolicy(Section):
    """A disliked or returned item is left out whatever this says, until it is taken again.

    A return of something that the user buys regularly does not count.
    """

    events: list[str] | None = Field(default=None, description="By default, all but `impression`.")
    days: float | None = Field(default=None, gt=0, description="Older events don't count.")
    low_rating: float | None = Field(default=None, description="A rating below this is a dislike.")


class SeenItems:
    def __init__(self, policy: SeenPolicy) -> None:
        self._hiding_kinds = np.full(KINDS, policy.events is None)
        self._hiding_kinds[IMPRESSION] = False
        self._hiding_kinds[[kind_of(name) for name in policy.events or []]] = True
        self._window = np.inf if policy.days is None else policy.days * DAY
        self._low_rating = -np.inf if policy.low_rating is None else policy.low_rating
        self.hides_all = policy.events is None and policy.days is None

    def clear(self, allowed: np.ndarray, history: History, types: EventTypes, now: float) -> None:
        """Takes the user's items out of a mask over products."""
        events = history.rows, history.times, history.kinds
        if not self.hides_all:
            meanings = types.weights, types.flags, self._low_rating
            _clear_rejected(allowed.view(np.uint8), *events, history.values, *meanings)
        _clear_seen(allowed, *events, self._hiding_kinds, now - self._window)


@njit(cache=True)
def _clear_seen(
    allowed: np.ndarray,
    rows: np.ndarray,
    times: np.ndarray,
    kinds: np.ndarray,
    hiding_kinds: np.ndarray,
    since: float,
) -> None:
    for index, row in enumerate(rows):
        if hiding_kinds[kinds[index]] and times[index] >= since:
            allowed[row] = False


@njit(cache=True)
def _clear_rejected(
    marks: np.ndarray,
    rows: np.ndarray,
    times: np.ndarray,
    kinds: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    flags: np.ndarray,
    low_rating: float,
) -> None:
    """Clears the rows with a negative event, and nothing stronger than a view after it.

    A log with dates but no times gives a purchase and its return one moment: the return wins.
    """
    start = 0
    for end in range(1, len(rows) + 1):
        if end < len(rows) and times[end] == times[start]:
            continue
        for index in range(start, end):
            row, kind = rows[index], kinds[index]
            if marks[row] and (weights[kind] > 1 or flags[kind] & (CART | PURCHASE)):
                marks[row] = 1
        for index in range(start, end):
            row, kind = rows[index], kinds[index]
            rated_low = flags[kind] & RATING != 0 and values[index] < low_rating
            purchases = 0
            for earlier in range(max(0, end - WINDOW), end if flags[kind] & REFUND else 0):
                purchases += rows[earlier] == row and flags[kinds[earlier]] & PURCHASE > 0
            if marks[row] and (weights[kind] < 0 or rated_low) and purchases < REGULAR_PURCHASES:
                marks[row] = _REJECTED
        start = end
    for row in rows:
        marks[row] = marks[row] == 1
