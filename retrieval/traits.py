"""Each product's content as dense arrays, kept up with the catalogue."""

import re
from functools import lru_cache

import numpy as np

from feature_store.arrays import grown
from feature_store.catalogue import Catalogue
from feature_store.keys import key_of
from retrieval.recipe import Recipe

# Words and facet values are hashed to codes, so that new ones need no vocabulary. 0 is none.
CODES = 1 << 18
VALUES_PER_FACET = 4
TOKENS = 16

_WORDS_READ = 48
_CHUNK = 50_000
# Scripts that put no spaces between words are read a character at a time.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")


@lru_cache(maxsize=1 << 16)
def _word_code(word: str) -> int:
    return key_of(word) % (CODES - 1) + 1


def facet_codes(value_keys: np.ndarray, facet: int) -> np.ndarray:
    return (value_keys % (CODES - 1) + facet * 7919) % (CODES - 1) + 1


class Traits:
    """A product is described by its first variant.

    `facets[row, facet]` holds codes. `numbers[row]` is NaN where missing. `tokens[row]` holds
    the codes of the rarest words and facet values, and `token_weights[row]` their IDF, scaled to
    length 1. With no `idf`, it is counted from the catalogue as it stands.
    """

    def __init__(self, catalogue: Catalogue, recipe: Recipe, idf: np.ndarray | None = None) -> None:
        self.catalogue, self.recipe = catalogue, recipe
        self.facets = np.zeros((0, len(recipe.facets), VALUES_PER_FACET), np.int32)
        self.numbers = np.zeros((0, len(recipe.numbers)), np.float64)
        self.tokens = np.zeros((0, TOKENS), np.int32)
        self.token_weights = np.zeros((0, TOKENS), np.float32)
        self._version = -1
        self.idf = self._count_idf() if idf is None else idf
        self.refresh()

    def refresh(self) -> np.ndarray:
        """Reads the products that changed since the last call, and returns their rows."""
        catalogue, count = self.catalogue, self.catalogue.product_count
        changed = np.flatnonzero(catalogue.revised[:count] > self._version)
        self._version = catalogue.version
        self.facets, self.tokens = grown(self.facets, count, 0), grown(self.tokens, count, 0)
        self.numbers = grown(self.numbers, count, np.nan)
        self.token_weights = grown(self.token_weights, count, 0)
        for variants, rows in self._chunks(changed):
            self.facets[rows] = self._read_facets(variants)
            for place, name in enumerate(self.recipe.numbers):
                if name in catalogue.columns:
                    self.numbers[rows, place] = catalogue.columns[name].numbers[variants]
            codes = self._read_codes(variants)
            rarest = np.argsort(-self.idf[codes], axis=1, kind="stable")[:, :TOKENS]
            self.tokens[rows] = np.take_along_axis(codes, rarest, axis=1)
            weights = self.idf[self.tokens[rows]]
            lengths = np.linalg.norm(weights, axis=1, keepdims=True)
            self.token_weights[rows] = weights / np.maximum(lengths, 1e-9)
        return changed

    def _chunks(self, rows: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        rows = rows[self.catalogue.first_variant[rows] >= 0]
        chunks = [rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK)]
        return [(self.catalogue.first_variant[chunk], chunk) for chunk in chunks]

    def _read_facets(self, variants: np.ndarray) -> np.ndarray:
        codes = np.zeros((len(variants), *self.facets.shape[1:]), np.int32)
        for facet, name in enumerate(self.recipe.facets):
            if (column := self.catalogue.columns.get(name)) is not None:
                holders, places = np.nonzero(
                    column.counts[variants, None] > np.arange(VALUES_PER_FACET)
                )
                keys = column.pool[column.starts[variants[holders]] + places]
                codes[holders, facet, places] = facet_codes(keys, facet)
        return codes

    def _read_codes(self, variants: np.ndarray) -> np.ndarray:
        words = np.zeros((len(variants), _WORDS_READ), np.int32)
        for place, variant in enumerate(variants.tolist() if self.recipe.texts else []):
            attributes = self.catalogue.attributes_of(variant)
            # The shortest first: a title says more, word for word, than a description.
            texts = sorted((str(attributes.get(name, "")) for name in self.recipe.texts), key=len)
            distinct = dict.fromkeys(_WORD.findall(" ".join(texts)[:600].casefold()))
            codes = [_word_code(word) for word in distinct][:_WORDS_READ]
            words[place, : len(codes)] = codes
        return np.hstack([self._read_facets(variants).reshape(len(variants), -1), words])

    def _count_idf(self) -> np.ndarray:
        holders = np.zeros(CODES)
        for variants, _ in self._chunks(np.arange(self.catalogue.product_count)):
            holders += np.bincount(self._read_codes(variants).ravel(), minlength=CODES)
        idf = np.log((self.catalogue.product_count + 2) / np.maximum(holders, 2))
        idf[0] = 0
        return np.maximum(idf, 0).astype(np.float32)
