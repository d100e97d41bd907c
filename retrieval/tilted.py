"""Sources that tilt live trending towards one user."""

from abc import abstractmethod

import numpy as np

from retrieval.query import Query
from retrieval.source import Source
from retrieval.sources.trending import trends
from retrieval.top import best_rows
from retrieval.trend import hottest

DEPTH = 400


class TiltedTrending(Source):
    """score = trend × lift, searched among the hottest products."""

    views = ("trend", "lift")

    @abstractmethod
    def lifts(self, query: Query, rows: np.ndarray) -> np.ndarray:
        """How many times likelier this user is than anyone to take each row, as float32."""

    def propose(self, query: Query, allowed: np.ndarray, count: int) -> np.ndarray:
        items, counters = self.items, self.items.counters
        rows = hottest(counters.leaders, items.mix, allowed, DEPTH if count else 0, items.slot_of)
        scores = trends(counters.heat, query.trend, rows) * self.lifts(query, rows)
        return best_rows(rows, scores, count)

    def score(self, query: Query, rows: np.ndarray, out: np.ndarray) -> None:
        out[1] = self.lifts(query, rows)
        out[0] = out[1] * trends(self.items.counters.heat, query.trend, rows)
