"""SASRec, served: the last event attends to the trail. `retrieval.networks.sasrec` trains it."""

import numpy as np

from feature_store.arrays import Arrays
from retrieval.items import Items
from retrieval.neural.layers import Block
from retrieval.neural.trails import Trail, TrailSource
from retrieval.query import Query


class Sasrec(TrailSource):
    name = "sasrec"
    network = "retrieval.networks.sasrec:Sasrec"
    is_default = True
    cost = 115

    def __init__(self, arrays: Arrays, items: Items) -> None:
        super().__init__(arrays, items)
        self._block = Block(arrays, "block")

    def state(self, trail: Trail, query: Query) -> np.ndarray | None:
        if not len(trail.rows):
            return None
        known = self.inputs(trail)
        asking = known[-1:] + self.arrays["gaps.weight"][trail.gap]
        return self._block(asking, known, trail.moments)[0]
