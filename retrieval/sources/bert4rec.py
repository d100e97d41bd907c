"""BERT4Rec, served: a mask after the trail. `retrieval.networks.bert4rec` trains it."""

import numpy as np

from feature_store.arrays import Arrays
from retrieval.items import Items
from retrieval.neural.layers import Block
from retrieval.neural.shapes import SAME_MOMENT
from retrieval.neural.trails import Trail, TrailSource
from retrieval.query import Query


class Bert4Rec(TrailSource):
    name = "bert4rec"
    network = "retrieval.networks.bert4rec:Bert4Rec"
    cost = 225

    def __init__(self, arrays: Arrays, items: Items) -> None:
        super().__init__(arrays, items)
        self._first, self._second = Block(arrays, "first"), Block(arrays, "second")

    def state(self, trail: Trail, query: Query) -> np.ndarray | None:
        if not len(trail.rows):
            return None
        mask = self.arrays["mask"] + self.arrays["gaps.weight"][trail.gap]
        states = np.vstack([self.inputs(trail), mask])
        moments = np.append(trail.moments, int(trail.gap != SAME_MOMENT))
        states = self._first(states, states, moments)
        return self._second(states[-1:], states, moments)[0]
