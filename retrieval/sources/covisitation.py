"""What others took just before and after the same items, from the very latest events."""

import numpy as np
from numba import njit

from feature_store.recent_events import (
    CAPACITY,
    ITEM_BEFORE,
    ROW,
    TIME,
    VISITOR_AFTER,
    VISITOR_BEFORE,
)
from retrieval.query import LONG, SHORT, Query
from retrieval.tally import TallySource, vote

ANCHORS = 24
# The visits walked in all, shared out among the anchors, and the steps each way in a visit.
VISITS, STEPS = 300, 8
BACKWARD_WEIGHT = 0.6


class Covisitation(TallySource):
    """Needs no training, so it also links items that are newer than the model."""

    name = "covisitation"
    cost = 30
    usually_helps = True

    def add_votes(self, query: Query) -> int:
        recent = self.items.mirror.activity.recent
        events = recent.ring, recent.newest, recent.newest_of_item
        return _walk(*events, query.anchors[:ANCHORS], query.weights, self.votes, self.voted)


@njit(cache=True, fastmath=True)
def _walk(
    ring: np.ndarray,
    newest: np.ndarray,
    newest_of_item: np.ndarray,
    anchors: np.ndarray,
    weights: np.ndarray,
    votes: np.ndarray,
    voted: np.ndarray,
) -> int:
    """A vote falls with the visit's age in visits, and the steps and time from the anchor."""
    size, oldest, total = 0, max(1, newest[0] - CAPACITY + 1), 1e-9
    for place in range(len(anchors)):
        total += weights[place, SHORT] + 0.2 * weights[place, LONG]
    for place, anchor in enumerate(anchors):
        short, long = weights[place, SHORT], max(weights[place, LONG], np.float32(1e-6))
        visit = newest_of_item[anchor]
        for age in range(min(64, 2 + int(VISITS * (short + 0.2 * long) / total))):
            if visit < oldest:
                break
            at = visit & (CAPACITY - 1)
            for link, sign in ((VISITOR_AFTER, 1), (VISITOR_BEFORE, -1)):
                event, weight = visit, np.float32((1 if sign > 0 else BACKWARD_WEIGHT) / (8 + age))
                for _ in range(STEPS):
                    distance = np.int64(ring[event & (CAPACITY - 1), link])
                    event += sign * distance
                    if distance == 0 or event < oldest:
                        break
                    other = event & (CAPACITY - 1)
                    apart = abs(np.int64(ring[other, TIME]) - np.int64(ring[at, TIME]))
                    if apart:
                        weight *= np.float32(0.85)
                    strength = weight if apart < 3600 else weight * np.float32(0.4)
                    row = np.int32(ring[other, ROW])
                    size = vote(votes, voted, size, row, short * strength, long * strength)
            if ring[at, ITEM_BEFORE] == 0:
                break
            visit -= np.int64(ring[at, ITEM_BEFORE])
    return size
