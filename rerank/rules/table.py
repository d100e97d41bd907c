"""The rules that a surface can have. All are off by default."""

from typing import Any, Protocol

from pydantic import Field

from rerank.draft import Draft
from rerank.rules.boosts import Boost, RequestBoosts
from rerank.rules.caps import Cap
from rerank.rules.fatigue import Fatigue
from rerank.rules.hand_picked import HandPicked
from rerank.rules.new_items import NewItemSlot
from rerank.rules.pins import Pin
from rerank.rules.popularity_penalty import PopularityPenalty
from rerank.section import Section


class Rule(Protocol):
    def apply(self, draft: Draft) -> None: ...


class Rules(Section):
    """A field whose values have `apply` is a rule on the draft. They apply from top to bottom."""

    fatigue: list[Fatigue] = Field(default_factory=list)  # Acts before retrieval.
    popularity_penalty: PopularityPenalty | None = None
    hand_picked: HandPicked | None = None
    boosts: list[Boost] = Field(default_factory=list)
    pins: list[Pin] = Field(default_factory=list)
    new_items: NewItemSlot | None = None
    caps: list[Cap] = Field(default_factory=list)

    def in_order(self) -> list[Rule]:
        rules: list[Any] = []
        for name in Rules.model_fields:
            setting = getattr(self, name)
            rules += setting if isinstance(setting, list) else [setting]
            if name == "boosts":
                rules.append(RequestBoosts())
        return [rule for rule in rules if hasattr(rule, "apply")]
