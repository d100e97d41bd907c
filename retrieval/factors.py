"""Sources that score by the inner product of a user's vector and an item's."""

from abc import abstractmethod

import numpy as np
from numba import njit

from feature_store.arrays import Arrays
from retrieval.index import VectorIndex, build_index
from retrieval.items import NO_ROWS, Items
from retrieval.query import Query
from retrieval.source import Source
from retrieval.top import best, best_rows

# Up to this many rows, scoring each one is quicker than a call to FAISS, and exact.
EXACT_UP_TO = 4096
# Rows that are newer than the index are always scored exactly.
NEWEST = 500
_DEEPEST_SEARCH = 2048


def searchable(vectors: np.ndarray, sample_queries: np.ndarray) -> Arrays:
    """The arrays that a FactorSource needs. The queries are for checking the index's recall."""
    if vectors.shape[1] % 4:
        raise ValueError("the number of factors must be a multiple of 4")
    vectors = np.ascontiguousarray(vectors, np.float32)
    if len(vectors) <= EXACT_UP_TO:
        return {"vectors": vectors}
    queries = sample_queries[sample_queries.any(axis=1)]
    queries = np.ascontiguousarray(queries[:: max(1, len(queries) // 100)], np.float32)
    return {"vectors": vectors} | build_index(vectors, queries)


class FactorSource(Source):
    """A row past the end of `vectors` gets no score, and says nothing of a user."""

    def __init__(self, arrays: Arrays, items: Items) -> None:
        super().__init__(arrays, items)
        self.vectors = arrays["vectors"]
        self._indexed = len(self.vectors)
        self._index = VectorIndex(arrays) if "index" in arrays else None
        self._columns = None if self._index else np.ascontiguousarray(self.vectors.T)

    @abstractmethod
    def user_vectors(self, query: Query) -> np.ndarray:
        """A float32 row for each view, made from the history; zeros if nothing in it is known."""

    def propose(self, query: Query, allowed: np.ndarray, count: int) -> np.ndarray:
        self._users = self.user_vectors(query)
        blend, known = _blend(self._users)
        if not known or not count:
            return NO_ROWS
        if self._index is None:
            found = _scan(self._columns, blend, allowed, count)
            return _nearest(self.vectors, blend, found, self._indexed, allowed, count)
        if (eligible := int(np.count_nonzero(allowed))) <= EXACT_UP_TO:
            return _nearest(self.vectors, blend, NO_ROWS, 0, allowed, count)
        # The user's own items are near them, and a filter turns more away.
        depth = (count + min(len(query.anchors), count)) * len(allowed) // eligible
        found = self._index.search(blend[None], min(depth, _DEEPEST_SEARCH))[0].astype(np.int32)
        first_new = max(self._indexed, len(allowed) - NEWEST)
        return _nearest(self.vectors, blend, found, first_new, allowed, count)

    def score(self, query: Query, rows: np.ndarray, out: np.ndarray) -> None:
        _products(self.vectors, self._users, rows, out)


@njit(cache=True, inline="always", fastmath=True)
def dot(vectors: np.ndarray, row: int, other: np.ndarray) -> np.float32:
    total = np.float32(0)
    for factor in range(len(other)):
        total += vectors[np.uint32(row), factor] * other[factor]
    return total


@njit(cache=True, fastmath=True)
def _blend(users: np.ndarray) -> tuple[np.ndarray, bool]:
    """The sum of the views' directions, so that one search serves them all."""
    blend, known = np.zeros(users.shape[1], np.float32), False
    for view in range(len(users)):
        length = np.sqrt(dot(users, view, users[view]))
        if length > 1e-12:
            known = True
            for factor in range(len(blend)):
                blend[factor] += users[view, factor] / length
    return blend, known


@njit(cache=True, fastmath=True)
def _scan(columns: np.ndarray, user: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
    """The best allowed rows. Going factor by factor, a whole register of rows is scored at once."""
    scores = np.zeros(columns.shape[1], np.float32)
    for factor in range(0, len(user), 4):
        a, b, c, d = columns[factor], columns[factor + 1], columns[factor + 2], columns[factor + 3]
        ua, ub, uc, ud = user[factor], user[factor + 1], user[factor + 2], user[factor + 3]
        for row in range(len(scores)):
            scores[row] += ua * a[row] + ub * b[row] + uc * c[row] + ud * d[row]
    for row in range(len(scores)):
        scores[row] *= allowed[row]
    return best(scores, count)


@njit(cache=True, fastmath=True)
def _nearest(
    vectors: np.ndarray,
    user: np.ndarray,
    found: np.ndarray,
    first_scanned: int,
    allowed: np.ndarray,
    count: int,
) -> np.ndarray:
    """The best allowed rows among `found` and all of those from `first_scanned` on."""
    stop = min(len(vectors), len(allowed))
    rows, size = np.empty(len(found) + max(0, stop - first_scanned) + 1, np.int32), 0
    for row in found:
        rows[size] = row
        size += row >= 0 and allowed[row]
    for row in range(first_scanned, stop):
        rows[size] = row
        size += allowed[row]
    scores = np.empty(size, np.float32)
    for place in range(size):
        scores[place] = dot(vectors, rows[place], user)
    return best_rows(rows, scores, count)


@njit(cache=True, fastmath=True)
def _products(vectors: np.ndarray, users: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for view in range(len(users)):
        user = users[view]
        for place, row in enumerate(rows):
            out[view, place] = dot(vectors, row, user) if row < len(vectors) else 0
