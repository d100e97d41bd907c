"""The hard rules of one request, and the gate that every listed item goes through."""

import numpy as np
from numba import njit

from rerank.conditions import Condition
from rerank.masks import Masks, products_of
from rerank.variants import first_variants


class Eligibility:
    """`products` is the request's own mask of what may still be listed. `variants` is shared."""

    __slots__ = ("catalogue", "condition", "masks", "products", "variants")

    def __init__(self, masks: Masks, condition: Condition, now: float) -> None:
        self.masks, self.catalogue, self.condition = masks, masks.catalogue, condition
        self.variants, products = masks.offered(condition, now)
        self.products = products.copy()

    def exclude(self, *lists: np.ndarray) -> None:
        """Rows of -1, for unknown ids, are ignored."""
        for rows in filter(len, lists):
            self.products[rows[rows >= 0]] = False

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.products))

    def without(self, *lists: np.ndarray | None, among: np.ndarray | None = None) -> np.ndarray:
        """The eligible products less some rows; with `among`, those that have such a variant."""
        if len(lists) == 2 and lists[1] is not None and lists[1].dtype == np.bool_:
            lists, products = lists[:1], lists[1]
        else:
            is_all = among is None or among is self.variants
            products = self.products if is_all else self.products_with(among)
        for rows in lists:
            if rows is not None:
                products = products.copy()
                products[rows] = False
        return products

    def keep_only(self, rows: np.ndarray, variants: np.ndarray) -> None:
        """Narrows to these products, and of each to this variant, or to any where it is -1."""
        kept = np.zeros_like(self.variants)
        kept[variants[variants >= 0]] = True
        for group in rows[variants < 0].tolist():
            kept[self.catalogue.variants_of(group)] = True
        self.variants = kept & self.variants
        products = np.zeros_like(self.products)
        products[rows[self.first_variants(rows, self.variants) >= 0]] = True
        self.products &= products

    def passing(self, condition: Condition) -> np.ndarray:
        """The eligible variants that also pass this."""
        return self.masks.passing(condition, self.variants)

    def products_with(self, variants: np.ndarray) -> np.ndarray:
        return products_of(self.catalogue, variants) & self.products

    def first_variants(self, rows: np.ndarray, variants: np.ndarray) -> np.ndarray:
        return first_variants(self.catalogue, rows, variants)

    def admit(
        self, order: np.ndarray, rows: np.ndarray, variants: np.ndarray, room: int
    ) -> list[int]:
        """The first `room` indexes of `order` that may be listed. None of them may be again."""
        return _admit(order, rows, variants, self.products, self.variants, room).tolist()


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
