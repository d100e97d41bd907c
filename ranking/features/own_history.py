"""What this user has done with the product itself, and whether it is due again."""

import numpy as np
from numba import njit

from ranking.feature_group import EITHER, FeatureGroup
from retrieval.query import HABITS, MISSING, MOMENTS, SINCE_FIRST, SINCE_LAST, Query

_HABITS = len(HABITS)


class OwnHistory(FeatureGroup):
    name = "own_history"
    features = dict.fromkeys([f"own_{name}" for name in (*HABITS, "interval", "overdue")], EITHER)

    def fill(self, query: Query, rows: np.ndarray, out: np.ndarray) -> None:
        _fill(query.taken, query.habits, self.items.slot_of, rows, out)


@njit(cache=True)
def _fill(
    taken: np.ndarray, habits: np.ndarray, slot_of: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    for slot, row in enumerate(taken):
        slot_of[row] = slot
    for place, row in enumerate(rows):
        slot = slot_of[row]
        for habit in range(_HABITS):
            out[habit, place] = habits[slot, habit] if slot >= 0 else MISSING
        out[_HABITS, place] = out[_HABITS + 1, place] = MISSING
        if slot >= 0 and habits[slot, MOMENTS] > 1:
            span = habits[slot, SINCE_FIRST] - habits[slot, SINCE_LAST]
            out[_HABITS, place] = interval = span / (habits[slot, MOMENTS] - 1)
            out[_HABITS + 1, place] = habits[slot, SINCE_LAST] / (interval + 1)
    for row in taken:
        slot_of[row] = -1
