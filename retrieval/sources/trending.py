"""What everyone is taking now, over the mix of half-lives that suits this log."""

import numpy as np
from numba import njit

from retrieval.query import Query
from retrieval.source import Source
from retrieval.top import best_rows
from retrieval.trend import hottest, trend_of


class Trending(Source):
    name = "trending"
    views = ("now",)
    cost = 10

    def propose(self, query: Query, allowed: np.ndarray, count: int) -> np.ndarray:
        items, counters = self.items, self.items.counters
        rows = hottest(counters.leaders, items.mix, allowed, count, items.slot_of)
        return best_rows(rows, trends(counters.heat, query.trend, rows), count)

    def score(self, query: Query, rows: np.ndarray, out: np.ndarray) -> None:
        out[0] = trends(self.items.counters.heat, query.trend, rows)


@njit(cache=True)
def trends(heat: np.ndarray, trend: np.ndarray, rows: np.ndarray) -> np.ndarray:
    chances = np.empty(len(rows), np.float32)
    for place, row in enumerate(rows):
        chances[place] = trend_of(heat, row, trend)
    return chances
