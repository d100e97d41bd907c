"""What callers send to change state: events, items, users, deletes and merges."""

import json
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

MAX_BATCH = 10_000
MAX_ID_LENGTH = 512
MAX_ATTRIBUTES = 500
MAX_OBJECT_BYTES = 262_144
MAX_DEPTH = 16


def _digits(value: object) -> object:
    return str(value) if type(value) is int else value


def _moment(value: object) -> datetime:
    """ISO 8601, or Unix time in seconds, milliseconds or microseconds, told apart by size."""
    try:
        if isinstance(value, str):
            is_unix = len(value) > len("20270131") and value.replace(".", "", 1).isdigit()
            value = float(value) if is_unix else datetime.fromisoformat(value)
        if isinstance(value, datetime):
            return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
        if isinstance(value, int | float) and not isinstance(value, bool):
            per_second = 1 if value < 1e11 else 1e3 if value < 1e14 else 1e6
            return datetime.fromtimestamp(value / per_second, UTC)
    except (ValueError, OverflowError, OSError):
        pass
    raise ValueError("should be ISO 8601, such as 2027-01-31T09:30:00Z, or Unix time")


def _check_values(value: object, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise ValueError(f"values are nested more than {MAX_DEPTH} deep")
        for inner in value.values() if isinstance(value, dict) else value:
            _check_values(inner, depth + 1)
    elif isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise ValueError("an integer does not fit in 64 bits; send it as text")


def _storable(attributes: dict[str, Any]) -> dict[str, Any]:
    _check_values(attributes, 0)
    try:
        text = json.dumps(attributes, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        raise ValueError("a value is NaN, infinite or broken Unicode; send null for none") from None
    if len(attributes) > MAX_ATTRIBUTES or len(text) > MAX_OBJECT_BYTES:
        raise ValueError(f"at most {MAX_ATTRIBUTES} attributes and {MAX_OBJECT_BYTES} bytes fit")
    return attributes


Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH), BeforeValidator(_digits)]
# Forms and templates send an empty string for "none".
OptionalId = Annotated[Id | None, BeforeValidator(lambda value: None if value == "" else value)]
Timestamp = Annotated[datetime, BeforeValidator(_moment, json_schema_input_type=str | float)]
Number = Annotated[float, Field(ge=-1e15, le=1e15)]


class _Message(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Event(_Message):
    """Something that a visitor did with an item. With both ids, it is the user's."""

    user_id: OptionalId = None
    anonymous_id: OptionalId = None
    item_id: Id
    event: str = Field(min_length=1, max_length=64, examples=["view"])
    timestamp: Timestamp | None = Field(None, description="Defaults to now.")
    value: Number | None = None
    quantity: Number | None = None
    order_id: OptionalId = None
    event_id: OptionalId = Field(None, description="Makes a retry count once.")
    request_id: OptionalId = None
    position: int | None = Field(None, ge=1, lt=2**31)
    query: str | None = Field(None, max_length=2000)
    context: Annotated[dict[str, Any], AfterValidator(_storable)] | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.user_id is None and self.anonymous_id is None:
            raise ValueError("an event needs a user_id or an anonymous_id")
        if self.timestamp and self.timestamp.year < 1970:
            raise ValueError("the timestamp is before 1970; leave it out for now")
        return self


class _Attributed(BaseModel):
    """Every other field is an attribute. Those sent merge into the stored ones; null clears one."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Any]

    @model_validator(mode="after")
    def _is_storable(self) -> Self:
        _storable(self.__pydantic_extra__)
        return self


class Item(_Attributed):
    """A change to an item. Any other field is an attribute, and null clears one."""

    item_id: Id
    group_id: OptionalId = None
    available: bool | None = None
    available_from: Timestamp | None = None
    available_until: Timestamp | None = None


class User(_Attributed):
    """A change to a user. Any other field is an attribute, and null clears one."""

    user_id: Id


class Events(_Message):
    events: list[Event] = Field(max_length=MAX_BATCH)


class Items(_Message):
    items: list[Item] = Field(max_length=MAX_BATCH)


class Users(_Message):
    users: list[User] = Field(max_length=MAX_BATCH)


class ItemIds(_Message):
    item_ids: list[Id] = Field(max_length=MAX_BATCH)


class Merge(_Message):
    """Joins a visit, or another account, to `user_id`."""

    user_id: Id
    anonymous_id: OptionalId = None
    from_user_id: OptionalId = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.anonymous_id is None) == (self.from_user_id is None):
            raise ValueError("send exactly one of anonymous_id and from_user_id")
        if self.from_user_id == self.user_id:
            raise ValueError("from_user_id and user_id are the same account")
        return self


class Rejection(BaseModel):
    index: int
    reason: str


class WriteReply(BaseModel):
    accepted: int
    duplicates: int
    rejected: list[Rejection]
