"""How long people's data is kept."""

import time
from datetime import UTC, datetime

import polars as pl
from pydantic import BaseModel, ConfigDict, Field

from event_log.log import EventLog
from event_log.people import NAMING, identities_in
from event_log.view import LogView

DAY = 86_400


class PrivacySettings(BaseModel):
    """The config's `privacy:` section."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    retention_days: float | None = Field(
        default=None,
        ge=1,
        le=10_000,
        description="Events and served lists older than this are deleted for good, imported ones "
        "too; so are the attributes and merges of anyone with nothing newer. Null keeps all.",
    )


def expire_if_due(log: EventLog, days: float | None) -> None:
    """Daily, after an import, and when the period has been shortened."""
    if days and log.expired_before < time.time() - (days + 1) * DAY:
        expire(log, days)


def expire(log: EventLog, days: float) -> int:
    """Remove what is older than `days`, and count the rows. Take turns with the archiver."""
    before, view = time.time() - days * DAY, log.view().without_damaged()
    cutoff = datetime.fromtimestamp(before, UTC)
    received = pl.col("received")
    is_old = dict.fromkeys(NAMING, received < cutoff)
    is_old["events"] = pl.min_horizontal("timestamp", received) < cutoff
    active = _active(view, is_old).implode()
    for table in ("users", "merges"):
        named = ((prefix + pl.col(name)).is_in(active) for name, prefix in NAMING[table].items())
        is_old[table] &= ~pl.any_horizontal(named).fill_null(False)
    removed = log.rewrite(lambda table, rows: rows.filter(~is_old[table]))
    with log.changing():
        for path in log.rejected.glob("*"):
            if path.stat().st_mtime < before:
                path.unlink()
        log.note_expiry(before, view.manifest.imports_made)
    return removed


def _active(view: LogView, is_old: dict[str, pl.Expr]) -> pl.Series:
    recent = (identities_in(table, view.stored(table).filter(~is_old[table])) for table in NAMING)
    return pl.concat(recent).unique()
