"""The user and the request: activity, attributes and context. The same for every candidate."""

import numpy as np
from numba import njit

from feature_store.arrays import Arrays
from ranking.feature_group import EITHER, FeatureGroup
from retrieval.items import Items
from retrieval.query import SUMMARY, Query


class User(FeatureGroup):
    name = "user"

    def __init__(self, arrays: Arrays, items: Items) -> None:
        super().__init__(arrays, items)
        segments = [f"{each.scope}:{each.name}" for each in items.audience.dimensions]
        self.features = dict.fromkeys([*(f"user_{name}" for name in SUMMARY), *segments], EITHER)

    def fill(self, query: Query, rows: np.ndarray, out: np.ndarray) -> None:
        _fill(query.summary, query.segments, out)


@njit(cache=True)
def _fill(summary: np.ndarray, segments: np.ndarray, out: np.ndarray) -> None:
    for line in range(len(out)):
        value = summary[line] if line < len(summary) else segments[line - len(summary)]
        for place in range(out.shape[1]):
            out[line, place] = value
