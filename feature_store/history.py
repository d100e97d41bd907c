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
        words = np.frombuffer(records, np.int64)
        return cls(*_decode(words, time_order(words), product_rows.slots, _HALF_FLOATS))

    def rows_taken(
        self, kinds: Collection[int] | None = None, since: float | None = None
    ) -> np.ndarray:
        """The rows, with repeats, of events of these kinds (default: all but impressions)."""
        chosen = self.kinds != IMPRESSION if kinds is None else np.isin(self.kinds, list(kinds))
        if since is not None:
            chosen &= self.times >= since
        return self.rows[chosen]


def time_order(words: np.ndarray) -> np.ndarray:
    """Argsort of records, given as two words each: the item key, then time, kind and value.

    Ties in time go by item, kind and value, so that the order of arrival changes nothing.
    """
    order, is_sorted, keys = _sort_by_insertion(words)
    return order if is_sorted else np.lexsort(keys[::-1])


@njit(cache=True)
def _sort_by_insertion(words: np.ndarray) -> tuple[np.ndarray, bool, np.ndarray]:
    """Linear on the usual, nearly sorted input. On any other it gives up, and leaves the keys."""
    count = len(words) // 2
    order, keys = np.empty(count, np.int64), np.empty((2, count), np.int64)
    for index in range(count):
        rest = words[2 * index + 1]
        shuffled_item = (words[2 * index] ^ rest * 0x9E3779B1) & 0x3FFFFFFF
        keys[0, index] = (rest & 0xFFFFFFFF) << 30 | shuffled_item
        keys[1, index] = (rest >> 16 & 0xFFFF0000) | (rest >> 48 & 0xFFFF)
    moves_left = 24 * count
    for index in range(count):
        at, place, tie = index, keys[0, index], keys[1, index]
        while at > 0:
            other = order[at - 1]
            if keys[0, other] < place or (keys[0, other] == place and keys[1, other] <= tie):
                break
            order[at] = other
            at -= 1
        order[at] = index
        moves_left -= index - at
        if moves_left < 0:
            break
    return order, moves_left >= 0, keys


@njit(cache=True)
def _decode(
    words: np.ndarray, order: np.ndarray, slots: np.ndarray, half_floats: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    count, known = len(order), 0
    rows, times = np.empty(count, np.int32), np.empty(count, np.int64)
    kinds, values = np.empty(count, np.uint16), np.empty(count, np.float32)
    for index in order:
        row, rest = slots[slot_of(slots, words[2 * index]), 1], words[2 * index + 1]
        if row >= 0:
            rows[known], times[known] = row, rest & 0xFFFFFFFF
            kinds[known], values[known] = rest >> 32 & 0xFFFF, half_floats[rest >> 48 & 0xFFFF]
            known += 1
    return rows[:known], times[:known], kinds[:known], values[:known]
