"""The rules that a surface can have. All are off by default."""

from typing import Protocol

from rerank.draft import Draft
from rerank.rules.boosts import Boost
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

    fatigue: list[Fatigue] = []  # Acts before retrieval.
    popularity_penalty: PopularityPenalty | None = None
    hand_picked: HandPicked | None = None
    boosts: list[Boost] = []
    pins: list[Pin] = []
    new_items: NewItemSlot | None = None
    caps: list[Cap] = []

    def in_order(self) -> list[Rule]:
        settings = [getattr(self, name) for name in Rules.model_fields]
        rules = [rule for each in settings for rule in (each if isinstance(each, list) else [each])]
        return [rule for rule in rules if hasattr(rule, "apply")]
