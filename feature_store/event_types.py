"""What each type of event says about a user's interest."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from feature_store.keys import key_of
from shortlist.errors import ShortlistError


class EventType(BaseModel):
    """An entry of the config's `events` section."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    weight: float = Field(default=0.5, gt=0, le=1000, description="Interest, against 1 for a view.")
    negative: bool = Field(default=False, description="The event speaks against the item.")
    stage: Literal["browse", "cart", "purchase"] = Field(
        default="browse", description="How far towards buying the event goes."
    )
    value: Literal["amount", "rating", "seconds"] | None = Field(
        default=None, description="What the event's `value` means."
    )


BUILT_IN = {
    "view": EventType(weight=1),
    "click": EventType(weight=1),
    "watch": EventType(weight=2, value="seconds"),
    "rating": EventType(weight=2, value="rating"),
    "like": EventType(weight=3),
    "add_to_cart": EventType(weight=3, stage="cart"),
    "purchase": EventType(weight=5, stage="purchase", value="amount"),
    "dislike": EventType(negative=True),
    "return": EventType(negative=True, value="amount"),
}

KINDS = 1 << 16
# Bits of `EventTypes.flags`.
CART, PURCHASE, RATING, REFUND = 1, 2, 4, 8


def kind_of(name: str) -> int:
    """The type's code in a record: a hash, so that it holds whatever the config later says."""
    return key_of(name) % KINDS


IMPRESSION = kind_of("impression")


class EventTypes:
    """The built-in types under the config's changes, as tables indexed by kind.

    `weights` is positive for interest, -1 for a negative event and 0 for an impression.
    """

    def __init__(self, configured: Mapping[str, EventType] | None = None) -> None:
        self.by_name = dict(BUILT_IN)
        for name, changed in (configured or {}).items():
            changes = changed.model_dump(exclude_unset=True)
            self.by_name[name] = self.by_name.get(name, changed).model_copy(update=changes)
        self.weights = np.full(KINDS, EventType().weight, np.float32)
        self.weights[IMPRESSION] = 0
        self.flags = np.zeros(KINDS, np.uint8)
        names = {IMPRESSION: "impression"}
        for name, event_type in self.by_name.items():
            kind = kind_of(name)
            if name == "impression":
                raise ShortlistError(
                    "events: `impression` means shown and has no weight; remove it"
                )
            if names.setdefault(kind, name) != name:
                raise ShortlistError(f"events: {name!r} and {names[kind]!r} clash; rename one")
            self.weights[kind] = -1 if event_type.negative else event_type.weight
            self.flags[kind] = {"browse": 0, "cart": CART, "purchase": PURCHASE}[event_type.stage]
            self.flags[kind] |= RATING * (event_type.value == "rating")
            self.flags[kind] |= REFUND * (event_type.negative and event_type.value == "amount")

    def is_known(self, name: str) -> bool:
        return name == "impression" or name in self.by_name
