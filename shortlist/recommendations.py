"""What callers send to get a list, and what they get back."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field
from pydantic_core import PydanticUseDefault

from shortlist.limits import MAX_CANDIDATES, MAX_LIMIT, MAX_SEEDS, MAX_SHELVES
from shortlist.writes import MAX_BATCH, Id, OptionalId, Timestamp, _Message, _storable

Tier = Literal["ranker", "fusion", "popular", "static"]
JsonObject = Annotated[dict[str, Any], AfterValidator(_storable)]
Factor = Annotated[float, Field(ge=0, le=1000)]


def _default_if_null(value: object) -> object:
    if value is None:
        raise PydanticUseDefault
    return value


# Typed clients send null for a field that was left unset.
_NullIsDefault = BeforeValidator(_default_if_null)


class RequestBoost(_Message):
    """Multiplies the scores of the items that pass a filter. A factor below 1 buries them."""

    when: JsonObject
    factor: Factor


class RecommendRequest(_Message):
    """Every field is optional. With both ids, the list is the user's."""

    user_id: OptionalId = None
    anonymous_id: OptionalId = None
    surface: Annotated[str, Field(max_length=64), _NullIsDefault] = "home"
    limit: Annotated[int, Field(ge=1, le=MAX_LIMIT), _NullIsDefault] = 10
    item_ids: list[Id] | None = Field(
        default=None,
        max_length=MAX_SEEDS,
        description="Seeds, the cart, or a new user's interests.",
    )
    exclude: list[Id] | None = Field(default=None, max_length=MAX_BATCH)
    filter: JsonObject | None = Field(default=None, examples=[{"price": {"$lte": 50}}])
    boost: list[RequestBoost] | None = Field(default=None, max_length=20)
    context: JsonObject | None = None
    fields: list[str] | None = Field(
        default=None, max_length=100, description="Attributes to return."
    )
    cursor: str | None = Field(
        default=None, max_length=1 << 18, description="From the page before."
    )
    explain: Annotated[bool, _NullIsDefault] = False
    timestamp: Timestamp | None = Field(
        default=None, description="The request's moment, for replays."
    )


class RankRequest(RecommendRequest):
    """Orders the caller's own items."""

    candidates: list[Id] = Field(max_length=MAX_CANDIDATES)


class BatchRequest(_Message):
    """Several lists at once. Earlier ones get the first pick."""

    requests: list[RecommendRequest] = Field(max_length=MAX_SHELVES)
    distinct: bool | None = Field(
        default=None,
        description="No item twice in the batch. By default, none twice for one visitor.",
    )


class ListedItem(BaseModel):
    item_id: str
    position: int = Field(description="From 1, and continuing across pages.")
    score: float = Field(description="Orders this reply's items, and means nothing beyond it.")
    source: str
    fields: dict[str, Any] | None = None
    explain: dict[str, Any] | None = None


class Reply(BaseModel):
    request_id: str
    tier: Tier
    fallback_reason: str | None = Field(default=None, description="Why the tier is not `ranker`.")
    model_version: str | None
    cursor: str | None = Field(description="Null after the last page.")
    items: list[ListedItem]


class BatchReply(BaseModel):
    replies: list[Reply]
