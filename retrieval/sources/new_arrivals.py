"""The latest additions to the catalogue, whether or not anyone has taken them yet."""

import numpy as np
from numba import njit

from feature_store.arrays import Arrays
from feature_store.clock import DAY
from retrieval.items import NO_ROWS, Items
from retrieval.query import Query
from retrieval.source import Source

KEPT = 1000


class NewArrivals(Source):
    """An item arrives when it is listed, or on its `available_from` date if it has one."""

    name = "new_arrivals"
    views = ("new",)
    cost = 5

    def __init__(self, arrays: Arrays, items: Items) -> None:
        super().__init__(arrays, items)
        self._latest = NO_ROWS

    def refresh(self, rows: np.ndarray) -> None:
        rows = np.union1d(self._latest, rows).astype(np.int32)
        arrived = self._arrived(rows)
        order = np.lexsort((self.items.catalogue.product_keys[rows], -arrived))[:KEPT]
        self._latest = rows[order[np.isfinite(arrived[order])]]

    def propose(self, query: Query, allowed: np.ndarray, count: int) -> np.ndarray:
        return self._latest[allowed[self._latest]][:count]

    def score(self, query: Query, rows: np.ndarray, out: np.ndarray) -> None:
        _set_freshness(self._arrived(rows), query.seconds, out)

    def _arrived(self, rows: np.ndarray) -> np.ndarray:
        catalogue = self.items.catalogue
        return _arrival_times(catalogue.listed_at, catalogue.first_variant, catalogue.opens, rows)


@njit(cache=True)
def _arrival_times(
    listed_at: np.ndarray, first_variant: np.ndarray, opens: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    times = np.empty(len(rows))
    for place, row in enumerate(rows):
        time = opens[first_variant[row]] if first_variant[row] >= 0 else np.nan
        time = listed_at[row] if np.isnan(time) else time
        times[place] = -np.inf if np.isnan(time) else time
    return times


@njit(cache=True)
def _set_freshness(arrived: np.ndarray, now: float, out: np.ndarray) -> None:
    for place, time in enumerate(arrived):
        out[0, place] = 1 / (1 + max(now - time, 0) / DAY)
