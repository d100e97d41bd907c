"""The list that needs no model: live trends, tilted to the user's categories, then the rest."""

import numpy as np

from retrieval.items import Items
from retrieval.query import Query
from retrieval.sources.category_trending import CategoryTrending
from retrieval.sources.trending import trends
from retrieval.top import best_rows
from retrieval.trend import hottest

# Lets a product with no events be ordered by its category, below any product with some.
_NO_TREND = np.float32(1e-12)
_DEPTH = 1000


class Popular:
    def __init__(self, items: Items) -> None:
        self._items = items
        self._categories = CategoryTrending({}, items)

    def rows(self, query: Query, allowed: np.ndarray, count: int) -> np.ndarray:
        """`count` allowed rows, the best first, or all of them if there are fewer."""
        items, counters = self._items, self._items.counters
        rows = hottest(counters.leaders, items.mix, allowed, max(_DEPTH, count), items.slot_of)
        if len(rows) < 2 * count:
            rows = np.flatnonzero(allowed).astype(np.int32)
        chances = trends(counters.heat, query.trend, rows) + _NO_TREND
        return best_rows(rows, chances * self._categories.lifts(query, rows), count)
