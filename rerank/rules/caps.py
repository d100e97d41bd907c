"""At most so many items on a page with one value of an attribute."""

from pydantic import Field

from feature_store.attributes import Column
from rerank.conditions import Condition
from rerank.draft import Draft
from rerank.section import Section


class Cap(Section):
    """An item counts towards each value in a list, and one with no value is never capped."""

    attribute: str
    most: int = Field(ge=1)

    def apply(self, draft: Draft) -> None:
        if column := draft.situation.catalogue.columns.get(self.attribute):
            draft.limits.append(_Tally(self, column))


class _Tally:
    def __init__(self, cap: Cap, column: Column) -> None:
        self.name = f"cap on {cap.attribute}"
        self._cap, self._column = cap, column
        self._counts: dict[int, int] = {}
        self._full: set[int] = set()

    def has_room(self, variant: int) -> bool:
        return self._full.isdisjoint(self._column.keys_of(variant).tolist())

    def count(self, variant: int) -> None:
        for key in set(self._column.keys_of(variant).tolist()):
            self._counts[key] = self._counts.get(key, 0) + 1
            if self._counts[key] >= self._cap.most:
                self._full.add(key)

    def room_left(self) -> Condition:
        return "$not", ("$in", self._cap.attribute, frozenset(self._full))
