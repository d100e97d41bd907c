"""A position kept for an item that is too new to have earned one."""

from pydantic import Field

from feature_store.clock import DAY
from rerank.draft import Draft
from rerank.rules.pins import pin_best
from rerank.section import Section


class NewItemSlot(Section):
    """An item is new for `days` after it joins the catalogue, unless it came with the first one."""

    position: int = Field(ge=1)
    days: float = Field(14, gt=0)

    def apply(self, draft: Draft) -> None:
        if not draft.is_open(self.position):
            return
        catalogue = draft.situation.catalogue
        is_new = catalogue.listed_at >= draft.situation.now - self.days * DAY
        above = draft.order()[: self.position - draft.first_position]
        if is_new.any() and not is_new[draft.rows[above]].any():
            mask = is_new.take(catalogue.product_of[: catalogue.variant_count])
            pin_best(draft, self.position, mask & draft.eligible.variants, "new_items")
