"""The hard rules of one request, and the gate that every listed item goes through."""

import numpy as np
from numba import njit

from rerank.conditions import Condition
from rerank.masks import Masks, products_of


class Eligibility:
    """`products` is the request's own mask of what may still be listed. `variants` is shared."""

    __slots__ = ("catalogue", "condition", "masks", "products", "variants")

    def __init__(self, masks: Masks, condition: Condition, now: float) -> None:
        self.masks, self.catalogue, self.condition = masks, masks.catalogue, condition
        self.variants, products = masks.offered(condition, now)
        self.products = products.copy()

    def exclude(self, rows: np.ndarray) -> None:
        """Rows of -1, for unknown ids, are ignored."""
        if len(rows):
            self.products[rows[rows >= 0]] = False

    def without(self, rows: np.ndarray | None, products: np.ndarray | None = None) -> np.ndarray:
        """A mask (by default, of the eligible products) less some rows. It is left unchanged."""
        products = self.products if products is None else products
        if rows is not None:
            products = products.copy()
            products[rows] = False
        return products

    def keep_only(self, rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Narrows to the variants and groups with these keys. Says which keys name a group."""
        catalogue, ids = self.catalogue, self.catalogue.columns["item_id"]
        variants, products = np.zeros_like(self.variants), np.zeros_like(self.products)
        chains = catalogue.first_variant, catalogue.next_variant
        is_group = _mark(
            rows, keys, *chains, ids.starts, ids.pool, self.variants, variants, products
        )
        self.variants = variants
        self.products &= products
        return is_group

    def passing(self, condition: Condition) -> np.ndarray:
        """The eligible variants that also pass this."""
        return self.masks.passing(condition, self.variants)

    def products_with(self, variants: np.ndarray) -> np.ndarray:
        return products_of(self.catalogue, variants) & self.products

    def first_variants(self, rows: np.ndarray, variants: np.ndarray) -> np.ndarray:
        """Each product's first variant that is in the mask, or -1."""
        return _first(rows, variants, self.catalogue.first_variant, self.catalogue.next_variant)

    def admit(
        self, order: np.ndarray, rows: np.ndarray, variants: np.ndarray, room: int
    ) -> list[int]:
        """The first `room` indexes of `order` that may be listed. None of them may be again."""
        return _admit(order, rows, variants, self.products, self.variants, room).tolist()


@njit(cache=True)
def _first(
    rows: np.ndarray, mask: np.ndarray, first_variant: np.ndarray, next_variant: np.ndarray
) -> np.ndarray:
    chosen = np.empty(len(rows), np.int32)
    for index, row in enumerate(rows):
        variant = first_variant[row]
        while variant >= 0 and not mask[variant]:
            variant = next_variant[variant]
        chosen[index] = variant
    return chosen


@njit(cache=True)
def _admit(
    order: np.ndarray,
    rows: np.ndarray,
    variants: np.ndarray,
    eligible_products: np.ndarray,
    eligible_variants: np.ndarray,
    room: int,
) -> np.ndarray:
    admitted, count = np.empty(room, np.int64), 0
    for index in order:
        if count == room:
            break
        row, variant = rows[index], variants[index]
        if eligible_products[row] and variant >= 0 and eligible_variants[variant]:
            eligible_products[row] = False
            admitted[count] = index
            count += 1
    return admitted[:count]


@njit(cache=True)
def _mark(
    rows: np.ndarray,
    keys: np.ndarray,
    first_variant: np.ndarray,
    next_variant: np.ndarray,
    id_starts: np.ndarray,
    id_pool: np.ndarray,
    eligible: np.ndarray,
    variants: np.ndarray,
    products: np.ndarray,
) -> np.ndarray:
    is_group = np.zeros(len(rows), np.bool_)
    for index, row in enumerate(rows):
        if row < 0:
            continue
        named = first_variant[row]
        while named >= 0 and id_pool[id_starts[named]] != keys[index]:
            named = next_variant[named]
        is_group[index] = named < 0
        variant = first_variant[row]
        while variant >= 0:
            if eligible[variant] and (named < 0 or variant == named):
                variants[variant] = products[row] = True
            variant = next_variant[variant]
    return is_group
