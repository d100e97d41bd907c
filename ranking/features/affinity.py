"""What this user has done in the product's category, brand or other facet."""

import numpy as np
from numba import njit

from feature_store.arrays import Arrays
from ranking.feature_group import EITHER, FeatureGroup
from retrieval.interactions import Interactions
from retrieval.items import Items
from retrieval.query import INTEREST, MISSING, MOMENTS, SHORT, SINCE_LAST, SLOW_FREQUENCY, Query
from retrieval.traits import CODES, VALUES_PER_FACET
from retrieval.trend import trend_of

_MEASURES = ("lately", "frequency", "items", "variety", "since_last", "lift", "expected")
_MEASURE_COUNT = len(_MEASURES)
_LATELY, _FREQUENCY, _ITEMS, _MOMENTS, _SINCE_LAST = range(5)


class Affinity(FeatureGroup):
    """`variety` is distinct items for each one taken: it is high where the user tries new ones.

    `lift` is the user's share of distinct items over everyone's, and `expected` that times the
    product's trend. A product with several values of a facet gets their mean.
    """

    name = "affinity"

    @classmethod
    def fit(cls, data: Interactions) -> Arrays:
        return {"shares": data.facet_shares}

    def __init__(self, arrays: Arrays, items: Items) -> None:
        super().__init__(arrays, items)
        facets = items.traits.recipe.facets
        self.features = {f"{facet}:{measure}": EITHER for facet in facets for measure in _MEASURES}
        self._slot_of_code = np.zeros(CODES, np.uint16)

    def fill(self, query: Query, rows: np.ndarray, out: np.ndarray) -> None:
        taste = query.taken, query.habits, query.anchors, query.weights
        everyone = self.arrays["shares"], self.items.counters.heat, query.trend
        _fill(self.items.traits.facets, self._slot_of_code, *taste, *everyone, rows, out)


@njit(cache=True, fastmath=True, error_model="numpy")
def _fill(
    facets: np.ndarray,
    slot_of_code: np.ndarray,
    taken: np.ndarray,
    habits: np.ndarray,
    anchors: np.ndarray,
    weights: np.ndarray,
    shares: np.ndarray,
    heat: np.ndarray,
    trend: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    """Slot 0 of `sums` stays zero, for values that the user never took."""
    facet_count, width = facets.shape[1], VALUES_PER_FACET
    room = min(len(taken) * facet_count * width + 1, 1 << 16)
    sums, codes, size = np.empty((room, 5), np.float32), np.empty(room, np.int32), 1
    for measure in range(5):
        sums[0, measure] = 0
    liked = 0
    for place, row in enumerate(taken):
        if habits[place, INTEREST] < 0:
            continue
        liked += 1
        for facet in range(facet_count):
            for value in range(width):
                code = facets[row, facet, value]
                if code == 0 or size == room:
                    break
                if slot_of_code[code] == 0:  # Newest first, so this is the latest time.
                    slot_of_code[code], codes[size] = size, code
                    for measure in range(4):
                        sums[size, measure] = 0
                    sums[size, _SINCE_LAST] = habits[place, SINCE_LAST]
                    size += 1
                slot = slot_of_code[code]
                sums[slot, _FREQUENCY] += habits[place, SLOW_FREQUENCY]
                sums[slot, _ITEMS] += 1
                sums[slot, _MOMENTS] += habits[place, MOMENTS]
    total = np.float32(1e-9)
    for place, row in enumerate(anchors):
        total += weights[place, SHORT]
        for facet in range(facet_count):
            for value in range(width):
                slot = slot_of_code[facets[row, facet, value]]
                sums[slot, _LATELY] += weights[place, SHORT] if slot else 0

    for facet in range(facet_count):
        line = facet * _MEASURE_COUNT
        for place, row in enumerate(rows):
            lately = frequency = items = moments = lift = np.float32(0)
            since, values = np.float32(-MISSING), 0
            for value in range(width):
                code = facets[row, facet, value]
                if code == 0:
                    break
                slot = slot_of_code[code]
                lately += sums[slot, _LATELY]
                frequency += sums[slot, _FREQUENCY]
                items += sums[slot, _ITEMS]
                moments += sums[slot, _MOMENTS]
                lift += (sums[slot, _ITEMS] + 0.5) / (shares[code] * liked + 0.5)
                since = min(since, sums[slot, _SINCE_LAST]) if slot else since
                values += 1
            out[line, place] = lately / (values * total) if values else MISSING
            out[line + 1, place] = frequency / values if values else MISSING
            out[line + 2, place] = items / (values * max(liked, 1)) if values else MISSING
            out[line + 3, place] = (items + 0.5) / (moments + 1) if items else MISSING
            out[line + 4, place] = since
            out[line + 5, place] = lift = lift / values if values else np.float32(1)
            out[line + 6, place] = lift * trend_of(heat, row, trend)
    for slot in range(1, size):
        slot_of_code[codes[slot]] = 0
