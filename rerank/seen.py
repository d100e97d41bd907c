"""Which of a user's past items a surface leaves out."""

from functools import cached_property

import numpy as np
from numba import njit
from pydantic import Field

from feature_store.clock import DAY
from feature_store.event_types import CART, KINDS, PURCHASE, RATING, EventTypes, kind_of
from feature_store.history import History
from rerank.section import Section

_REJECTED = 2


class SeenPolicy(Section):
    """A disliked or returned item is left out whatever this says, until it is taken again."""

    events: list[str] | None = Field(None, description="By default, all but `impression`.")
    days: float | None = Field(None, gt=0, description="Older events don't count.")
    low_rating: float | None = Field(None, description="A rating below this is a dislike.")

    @cached_property
    def _hiding_kinds(self) -> bytes:
        hiding = bytearray([self.events is None]) * KINDS
        hiding[kind_of("impression")] = False
        for name in self.events or []:
            hiding[kind_of(name)] = True
        return bytes(hiding)

    def clear(self, allowed: np.ndarray, history: History, types: EventTypes, now: float) -> None:
        """Takes the user's items out of a mask over products."""
        if self.events is not None or self.days is not None:
            low = -np.inf if self.low_rating is None else self.low_rating
            events = history.rows, history.times, history.kinds, history.values
            _clear_rejected(allowed.view(np.uint8), *events, types.weights, types.flags, low)
        since = 0.0 if self.days is None else now - self.days * DAY
        _clear_seen(allowed, history.rows, history.times, history.kinds, self._hiding_kinds, since)


@njit(cache=True)
def _clear_seen(
    allowed: np.ndarray,
    rows: np.ndarray,
    times: np.ndarray,
    kinds: np.ndarray,
    hiding_kinds: bytes,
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
            if marks[row] and (weights[kind] < 0 or rated_low):
                marks[row] = _REJECTED
        start = end
    for row in rows:
        marks[row] = marks[row] == 1
