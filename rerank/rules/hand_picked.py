"""A merchant's own list, for when there is no model to ask."""

import numpy as np
from pydantic import Field

from rerank.draft import Draft
from rerank.rules.pins import named_variant
from rerank.section import Section


class HandPicked(Section):
    """These lead the `popular` and `static` tiers, in this order."""

    item_ids: list[str] = Field(max_length=1000)

    def apply(self, draft: Draft) -> None:
        if draft.supply.tier not in ("popular", "static"):
            return
        rows = draft.situation.catalogue.product_rows(self.item_ids).tolist()
        for place, (item_id, row) in enumerate(zip(self.item_ids, rows, strict=True)):
            if row >= 0 and draft.eligible.products[row]:
                picked = np.array([row], np.int32)
                (index,) = draft.add(picked, ["hand_picked"], draft.eligible.variants)
                draft.merits[index] = 1 + 0.01 / (place + 1)
                draft.note(int(index), "hand_picked")
                if (variant := named_variant(draft, item_id)) >= 0:
                    draft.variants[index] = variant
