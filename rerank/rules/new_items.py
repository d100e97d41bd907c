"""A position kept for an item that is too new to have earned one."""

from pydantic import Field

from feature_store.clock import DAY
from rerank.draft import Draft
from rerank.rules.pins import pin_best
from rerank.section import Section


class NewItemSlot(Section):
    """An item is new for `days` after its `available_from`, or after it joins the catalogue.

    The slot is left alone if a new item has earned a higher position.
    """

    position: int = Field(ge=1)
    days: float = Field(default=14, gt=0)

    def apply(self, draft: Draft) -> None:
        if not draft.is_open(self.position):
            return
        catalogue, since = draft.situation.catalogue, draft.situation.now - self.days * DAY
        count = catalogue.variant_count
        is_new = (catalogue.listed_at >= since).take(catalogue.product_of[:count])
        is_new |= catalogue.opens[:count] >= since
        is_new &= draft.eligible.variants
        above = draft.order()[: self.position - draft.first_position]
        if is_new.any() and not is_new[draft.variants[above]].any():
            pin_best(draft, self.position, is_new, "new_items")
