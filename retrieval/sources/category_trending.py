"""What is trending in the user's, or the seed's, categories and brands."""

import numpy as np
from numba import njit

from feature_store.arrays import Arrays
from retrieval.interactions import Interactions
from retrieval.items import Items
from retrieval.prefetch import prefetch
from retrieval.query import LONG, SHORT, Query
from retrieval.tilted import TiltedTrending
from retrieval.traits import CODES, VALUES_PER_FACET

# The user's shares are smoothed towards everyone's, as if by this many more items.
PRIOR_ITEMS = 3.0
RAREST_SHARE = 1e-3


class CategoryTrending(TiltedTrending):
    """lift = the product over facets of the user's share of the value over everyone's, damped."""

    name = "category_trending"
    cost = 20
    usually_helps = True

    @classmethod
    def fit(cls, data: Interactions) -> Arrays | None:
        if not data.traits.recipe.facets:
            return None
        return {"shares": np.maximum(data.facet_shares, np.float32(RAREST_SHARE))}

    def __init__(self, arrays: Arrays, items: Items) -> None:
        super().__init__(arrays, items)
        # With no model, every value counts as equally common.
        self._shares = arrays.get("shares", np.full(CODES, 0.02, np.float32))
        self._liking = np.zeros(CODES, np.float32)

    def lifts(self, query: Query, rows: np.ndarray) -> np.ndarray:
        facets = self.items.traits.facets
        return _lifts(facets, self._shares, self._liking, query.anchors, query.weights, rows)


@njit(cache=True, fastmath=True, error_model="numpy")
def _lifts(
    facets: np.ndarray,
    shares: np.ndarray,
    liking: np.ndarray,
    anchors: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    total = np.float32(PRIOR_ITEMS)
    for place, anchor in enumerate(anchors):
        weight = np.float32((weights[place, SHORT] + 3 * weights[place, LONG]) / 4)
        total += weight
        for facet in range(facets.shape[1]):
            for value in range(VALUES_PER_FACET):
                code = np.uint32(facets[anchor, facet, value])
                if code == 0:
                    break
                liking[code] += weight
    lifts = np.empty(len(rows), np.float32)
    for place, row in enumerate(rows):
        prefetch(facets, rows[min(place + 8, len(rows) - 1)] * facets.shape[1] * VALUES_PER_FACET)
        lift = np.float32(1)
        for facet in range(facets.shape[1]):
            summed, values = np.float32(0), 0
            for value in range(VALUES_PER_FACET):
                code = np.uint32(facets[np.uint32(row), facet, value])
                if code == 0:
                    break
                summed += liking[code] / shares[code]
                values += 1
            lift *= (summed / np.float32(max(values, 1)) + np.float32(PRIOR_ITEMS)) / total
        # Facets overlap, so more than one or two in full would count the same evidence again.
        lifts[place] = lift if facets.shape[1] < 2 else np.sqrt(lift)
    for anchor in anchors:
        for facet in range(facets.shape[1]):
            for value in range(VALUES_PER_FACET):
                liking[facets[anchor, facet, value]] = 0
    return lifts
