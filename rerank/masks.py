"""Turns conditions into masks over a catalogue's variants and products, and keeps them."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from numba import njit

from feature_store.catalogue import Catalogue
from rerank.conditions import Condition

_CACHE_BYTES = 16 << 20
_COMPARISONS = {"$gt": np.greater, "$gte": np.greater_equal, "$lt": np.less, "$lte": np.less_equal}


class Masks:
    """Masks are shared between requests: copy one before changing it.

    Each test is kept by itself too, so a filter with one changing value scans one column.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._on_offer: np.ndarray | None = None

    def offered(self, condition: Condition, now: float) -> tuple[np.ndarray, np.ndarray]:
        """The variants that are on offer and pass, and the products that have such a variant."""
        on_offer = self.catalogue.on_offer(now)
        if on_offer is not self._on_offer:
            self._on_offer = on_offer
            # The caches don't refer back to `self`, so a swapped-out mirror is freed at once.
            cached = lru_cache(max(16, min(128, _CACHE_BYTES // (len(on_offer) + 1))))
            self._tested = cached(partial(_tested, self.catalogue))
            self._offered = cached(partial(_offered, self.catalogue, self._tested, on_offer))
        return self._offered(condition)

    def passing(self, condition: Condition, among: np.ndarray) -> np.ndarray:
        """Those of `among` that pass. Call it after `offered`, which notices catalogue changes."""
        return _passing(self._tested, condition, among)


def products_of(catalogue: Catalogue, variants: np.ndarray) -> np.ndarray:
    return _any_variant(variants, catalogue.product_of, catalogue.product_count)


def _offered(
    catalogue: Catalogue, tested: Callable, on_offer: np.ndarray, condition: Condition
) -> tuple[np.ndarray, np.ndarray]:
    variants = _passing(tested, condition, on_offer)
    return variants, products_of(catalogue, variants)


def _passing(tested: Callable, condition: Condition, among: np.ndarray) -> np.ndarray:
    operator, *parts = condition
    if operator == "$not":
        return among ^ _passing(tested, parts[0], among)
    if operator == "$and":
        for part in parts:
            among = _passing(tested, part, among)
        return among
    if operator == "$or":
        passed = np.zeros_like(among)
        for part in parts:
            passed |= _passing(tested, part, among)
        return passed
    return among & tested(condition)


def _tested(catalogue: Catalogue, condition: Condition) -> np.ndarray:
    operator, column, count = condition[0], catalogue.columns[condition[1]], catalogue.variant_count
    if operator == "$exists":
        return column.counts[:count] > 0
    if operator == "$at":
        return np.isin(column.numbers[:count], list(condition[2]))
    if operator == "$in":
        keys = np.array(sorted(condition[2]), np.int64)
        return _holding(column.starts, column.counts[:count], column.pool, keys)
    return _COMPARISONS[operator](column.numbers[:count], condition[2])


@njit(cache=True)
def _holding(
    starts: np.ndarray, counts: np.ndarray, pool: np.ndarray, keys: np.ndarray
) -> np.ndarray:
    """Which variants hold any of the sorted keys.

    Keys are hashes, so their low bits index a table. Only a slot that several share needs a
    search, and so the loop has no branch that depends on whether a variant passes.
    """
    size = 64
    while size < 32 * len(keys):
        size *= 2
    table, sharers = np.zeros(size, np.int64), np.zeros(size, np.int32)
    for key in keys:
        table[key & (size - 1)] = key
        sharers[key & (size - 1)] += 1
    held = np.empty(len(counts), np.bool_)
    for variant in range(len(counts)):
        found, place = False, np.uint64(starts[variant])
        for _ in range(counts[variant]):
            key = pool[place]
            slot = np.uint64(key & (size - 1))
            found |= table[slot] == key
            if sharers[slot] > 1:
                found |= keys[np.searchsorted(keys, key, side="right") - 1] == key
            place += np.uint64(1)
        held[variant] = found
    return held


@njit(cache=True)
def _any_variant(variants: np.ndarray, product_of: np.ndarray, product_count: int) -> np.ndarray:
    products = np.zeros(product_count, np.bool_)
    for variant in range(len(variants)):
        products[np.uint32(product_of[variant])] |= variants[variant]
    return products
