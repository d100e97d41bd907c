"""The config's `store:` section."""

from pydantic import BaseModel, ConfigDict, Field


class StoreSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # The start of every Redis key. By default each home folder draws its own, so that staging and
    # production can share a Redis.
    namespace: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_.-]{1,64}$")
    # How long a request waits for Redis.
    timeout_ms: float = Field(default=250, gt=0, le=60_000)
    # How long an `event_id` counts once in live state.
    dedupe_hours: float = Field(default=2, ge=1, le=24 * 365)
    # How long after their last event an anonymous visitor's live history is kept, unless merged.
    anonymous_days: float = Field(default=30, ge=1, le=3650)
    # How often the journal moves into the log.
    archive_seconds: float = Field(default=30, ge=0.1, le=86_400)
