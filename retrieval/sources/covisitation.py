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
from retrieval.prefetch import prefetch
from retrieval.query import LONG, SHORT, Query
from retrieval.tally import TallySource, vote

ANCHORS = 40
# The visits walked in all, shared out among the anchors, and the steps each way in a visit.
VISITS, STEPS = 600, 10
VISITS_PER_ANCHOR = 64
BACKWARD_WEIGHT = 0.8
# A visit this many visits old counts half.
HALF_AGE = 16

_MASK = CAPACITY - 1


class Covisitation(TallySource):
    """Needs no training, so it also links items that are newer than the model."""

    name = "covisitation"
    cost = 60
    usually_helps = True

    def add_votes(self, query: Query) -> int:
        recent = self.items.mirror.activity.recent
        oldest = max(1, recent.newest.item() - CAPACITY + 1)
        anchors, weights = query.anchors[:ANCHORS], query.weights
        visits = _visits(recent.ring, oldest, recent.newest_of_item, anchors, weights)
        return _walk(recent.ring, oldest, visits, weights, self.votes, self.voted)


@njit(cache=True)
def _visits(
    ring: np.ndarray,
    oldest: int,
    newest_of_item: np.ndarray,
    anchors: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """The anchors' latest events, as rows of (event number, anchor's place, age in visits).

    All anchors step back together, so that their reads from memory overlap.
    """
    total = 1e-9
    for place in range(len(anchors)):
        total += weights[place, SHORT] + 0.2 * weights[place, LONG]
    events, wanted = np.empty(len(anchors), np.int64), np.empty(len(anchors), np.int64)
    for place, anchor in enumerate(anchors):
        share = (weights[place, SHORT] + 0.2 * weights[place, LONG]) / total
        events[place], wanted[place] = newest_of_item[anchor], 2 + int(VISITS * share)
    visits, size = np.empty((VISITS + 2 * len(anchors) + 1, 3), np.int64), 0
    for age in range(VISITS_PER_ANCHOR):
        for place, event in enumerate(events):
            if age < wanted[place] and event >= oldest:
                visits[size, 0], visits[size, 1], visits[size, 2] = event, place, age
                size += 1
                distance = np.int64(ring[np.uint64(event & _MASK), ITEM_BEFORE])
                events[place] = (event - distance) * (distance > 0)
    return visits[:size]


@njit(cache=True, fastmath=True)
def _walk(
    ring: np.ndarray,
    oldest: int,
    visits: np.ndarray,
    weights: np.ndarray,
    votes: np.ndarray,
    voted: np.ndarray,
) -> int:
    """A vote falls with the visit's age in visits, and the steps and time from the anchor."""
    size, width = 0, ring.shape[1]
    for number in range(len(visits)):
        ahead = (visits[min(number + 4, len(visits) - 1), 0] & _MASK) * width
        for cell in range(ahead - STEPS * width, ahead + (STEPS + 3) * width, 16):
            prefetch(ring, cell)
        visit, place, age = visits[number, 0], visits[number, 1], visits[number, 2]
        short, long = weights[place, SHORT], max(weights[place, LONG], np.float32(1e-6))
        time = np.int64(ring[visit & _MASK, TIME])
        for link, sign in ((VISITOR_AFTER, 1), (VISITOR_BEFORE, -1)):
            event = visit
            weight = np.float32((1 if sign > 0 else BACKWARD_WEIGHT) / (HALF_AGE + age))
            for _ in range(STEPS):
                distance = np.int64(ring[np.uint64(event & _MASK), np.uint64(link)])
                event += sign * distance
                if distance == 0 or event < oldest:
                    break
                other = np.uint64(event & _MASK)
                apart = abs(np.int64(ring[other, TIME]) - time)
                weight *= np.float32(0.85 if apart else 1)
                strength = weight * np.float32(1 if apart < 3600 else 0.4)
                row = np.int32(ring[other, ROW])
                size = vote(votes, voted, size, row, short * strength, long * strength)
    return size
