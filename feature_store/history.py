"""A user's records, put in order and mapped to a worker's product rows."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numba import njit

from feature_store.event_types import IMPRESSION
from feature_store.keys import KeyTable, slot_of

# numba has no 16-bit floats, so it looks their bits up.
_HALF_FLOATS = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


@dataclass(slots=True)
class History:
    """A user's events on known items, oldest first, impressions among them."""

    rows: np.ndarray
    times: np.ndarray
    kinds: np.ndarray
    values: np.ndarray

    @classmethod
    def decode(cls, records: bytes, product_rows: KeyTable) -> "History":
        return cls(*_decode(np.frombuffer(records, np.int64), product_rows.slots, _HALF_FLOATS))

    def rows_taken(
        self, kinds: Collection[int] | None = None, since: float | None = None
    ) -> np.ndarray:
        """The rows, with repeats, of events of these kinds (default: all but impressions)."""
        chosen = self.kinds != IMPRESSION if kinds is None else np.isin(self.kinds, list(kinds))
        if since is not None:
            chosen &= self.times >= since
        return self.rows[chosen]


@njit(cache=True)
def _decode(
    words: np.ndarray, slots: np.ndarray, half_floats: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each record is two words: its item key, then its time, kind and value."""
    count = len(words) // 2
    # Ties in time go by item and kind, so that the order of arrival changes nothing.
    places = np.empty(count, np.int64)
    for index in range(count):
        rest = words[2 * index + 1]
        tie = (words[2 * index] ^ (rest * 0x9E3779B1 & 0xFFFFFFFF)) & 0x3FFFFFF0 | rest >> 32 & 0xF
        places[index] = (rest & 0xFFFFFFFF) << 30 | tie
    rows, times = np.empty(count, np.int32), np.empty(count, np.int64)
    kinds, values = np.empty(count, np.uint16), np.empty(count, np.float32)
    known = 0
    for index in _nearly_sorted_order(places):
        row, rest = slots[slot_of(slots, words[2 * index]), 1], words[2 * index + 1]
        if row >= 0:
            rows[known], times[known] = row, rest & 0xFFFFFFFF
            kinds[known], values[known] = rest >> 32 & 0xFFFF, half_floats[rest >> 48 & 0xFFFF]
            known += 1
    return rows[:known], times[:known], kinds[:known], values[:known]


@njit(cache=True)
def _nearly_sorted_order(places: np.ndarray) -> np.ndarray:
    """Argsort by insertion, which is linear on the usual input; merge sort if it is not."""
    order, moves_left = np.arange(len(places)), 24 * len(places)
    for index in range(1, len(places)):
        at = index
        while at > 0 and places[order[at - 1]] > places[index]:
            order[at] = order[at - 1]
            at -= 1
        order[at] = index
        moves_left -= index - at
        if moves_left < 0:
            return np.argsort(places, kind="mergesort")
    return order
