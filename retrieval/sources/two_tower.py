"""Two towers, served. `retrieval.networks.two_tower` trains them."""

import numpy as np

from feature_store.arrays import Arrays
from retrieval.embedder import unit
from retrieval.interactions import Interactions
from retrieval.items import Items
from retrieval.neural.layers import Dense, relu
from retrieval.neural.lessons import Contents, TrailsLesson
from retrieval.neural.shapes import POOL_DECAYS, TWO_TOWER_SEARCH_DECAY
from retrieval.neural.towers import TowerSource, commonest
from retrieval.neural.trails import Trail
from retrieval.projection import code_matrix
from retrieval.query import Query
from retrieval.traits import Traits

# Beside the tokens, which may have no room for a common category, and whose weights have length 1.
FACET_WEIGHT = 0.3
# A number is read as the bands that it is above, so its scale and its outliers do not matter.
BANDS = 8


class TwoTower(TowerSource):
    """An item with no events gets its vector from its content, as soon as it is listed."""

    name = "two_tower"
    network = "retrieval.networks.two_tower:TwoTower"
    search_decay = TWO_TOWER_SEARCH_DECAY
    is_default = True
    cost = 75

    @classmethod
    def codes(cls, data: Interactions) -> np.ndarray:
        traits, warm = data.traits, data.warm_count
        held = traits.tokens[:warm], traits.facets[:warm], data.searches.words
        return commonest(np.concatenate([codes.ravel() for codes in held]))

    @classmethod
    def lesson(cls, data: Interactions, whole_catalogue: bool = False) -> TrailsLesson | None:
        traits = data.traits
        has_content = bool(traits.tokens.any() or traits.embedder.size)
        if lesson := super().lesson(data, whole_catalogue or has_content):
            rows, codes = np.arange(lesson.item_count), lesson.vocabularies["codes"]
            lesson.contents = _contents(traits, rows, codes, _edges(data))
        return lesson

    @classmethod
    def served(cls, exported: Arrays, data: Interactions) -> Arrays:
        arrays = exported | {"codes": cls.codes(data), "edges": _edges(data)}
        cold = _from_content(data.traits, np.arange(len(arrays["vectors"]), data.row_count), arrays)
        return super().served(arrays | {"vectors": np.vstack([arrays["vectors"], cold])}, data)

    def __init__(self, arrays: Arrays, items: Items) -> None:
        super().__init__(arrays, items)
        self._direct, self._hidden = Dense(arrays, "direct"), Dense(arrays, "hidden")
        self._output = Dense(arrays, "output")

    def refresh(self, rows: np.ndarray) -> None:
        if len(rows := rows[rows >= self.items.model_rows]):
            self.insert(rows, _from_content(self.items.traits, rows, self.arrays))

    def state(self, trail: Trail, query: Query) -> np.ndarray:
        inputs = np.concatenate([self.pooled(trail, POOL_DECAYS), self.circumstances(trail, query)])
        return self._direct(inputs) + self._output(relu(self._hidden(inputs)))


def _edges(data: Interactions) -> np.ndarray:
    """`[number, band]`: each numeric attribute's quantiles among the warm items."""
    edges = np.zeros((data.traits.numbers.shape[1], BANDS))
    for place, values in enumerate(data.traits.numbers[: data.warm_count].T):
        if len(values := values[np.isfinite(values)]):
            edges[place] = np.quantile(values, (np.arange(BANDS) + 0.5) / BANDS, method="nearest")
    return edges


def _contents(traits: Traits, rows: np.ndarray, codes: np.ndarray, edges: np.ndarray) -> Contents:
    facets = traits.facets[rows].reshape(len(rows), np.prod(traits.facets.shape[1:]))
    weights = np.hstack([traits.token_weights[rows], np.full(facets.shape, FACET_WEIGHT, "f4")])
    tokens = code_matrix(np.hstack([traits.tokens[rows], facets]), weights, codes)
    values = traits.numbers[rows][:, :, None]
    bands = ((values > edges) - 0.5) * np.isfinite(values) / BANDS**0.5
    numbers = np.hstack([bands.reshape(len(rows), edges.size), traits.embeddings[rows]], dtype="f4")
    return Contents(tokens, numbers)


def _from_content(traits: Traits, rows: np.ndarray, arrays: Arrays) -> np.ndarray:
    """The item tower, with no id."""
    contents = _contents(traits, rows, arrays["codes"], arrays["edges"])
    return unit(contents.tokens @ arrays["codes.weight"] + contents.numbers @ arrays["numbers"])
