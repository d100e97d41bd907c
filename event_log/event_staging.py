"""Events files to segments, a batch at a time, so that memory does not grow with a file."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

import polars as pl

from event_log.bad_rows import Faults
from event_log.data_checks import FAR_FUTURE
from event_log.event_rows import EventRows
from event_log.mapped_files import MappedFile
from event_log.report import EventCounts
from event_log.staging import Staging
from event_log.values.suspect_ids import id_warnings

SEGMENT_ROWS = 500_000
FAR_PAST = datetime(1980, 1, 1, tzinfo=UTC)


def stage_events(files: Sequence[MappedFile], staging: Staging) -> EventCounts:
    """Leaves `new` and `duplicates` to the caller, since they depend on the rest of the log."""
    tally = _Tally(staging.now)
    for source, file in enumerate(files):
        _stage_file(file, source, staging, tally)
    staging.report.warnings += tally.warnings(files)
    return tally.counts()


def _stage_file(file: MappedFile, source: int, staging: Staging, tally: "_Tally") -> None:
    reader, fingerprint = EventRows(file), 0
    waiting: list[pl.DataFrame] = []
    for batch in file.batches():
        faults = Faults(batch)
        rows = reader.read(batch, faults).filter(staging.bad_rows.sift(file.table, batch, faults))
        fingerprint += int(rows.hash_rows().sum())
        file.report.rows += rows.height
        tally.add(rows)
        waiting.append(rows)
        if sum(map(len, waiting)) >= SEGMENT_ROWS:
            staging.write("events", pl.concat(waiting), source)
            waiting = []
        staging.progress(f"Reading {file.table.name}: {file.report.rows:,} rows")
    if waiting:
        staging.write("events", pl.concat(waiting), source)
    if file.report.rows and not reader.is_export:
        staging.note_file("events", fingerprint)
    if not file.mapping.keys() & {"user_id", "anonymous_id"}:
        staging.report.warnings.append(
            f"{file.table.name} has no user column, so each order is a guest's. If it has one, "
            "undo this import and pass --column user_id=NAME."
        )
    if file.options.event:
        file.report.columns.pop("event", None)
    used = file.report.columns.values()
    file.report.ignored = [column for column in file.table.columns if column not in used]
    file.report.notes += reader.names.notes()
    file.report.notes += [f"read {reading}" for reading in reader.times.readings]


class _Tally:
    def __init__(self, now: datetime) -> None:
        self._now = now
        self._types: Counter[str] = Counter()
        self._sums: Counter[str] = Counter()
        self._times: list[datetime] = []
        empty = pl.Series(dtype=pl.String)
        self._distinct = {name: [empty] for name in ("user_id", "item_id", "guest")}

    def add(self, rows: pl.DataFrame) -> None:
        if not rows.height:
            return
        time = pl.col("timestamp")
        self._types.update(dict(rows["event"].value_counts().iter_rows()))
        self._times += rows.select(first=time.min(), last=time.max()).row(0)
        sums = rows.select(
            guest_lines=pl.col("is_guest").sum(),
            future=(time > self._now + FAR_FUTURE).sum(),
            past=(time < FAR_PAST).sum(),
        )
        self._sums.update(sums.row(0, named=True))
        guests = rows["anonymous_id"].filter(rows["is_guest"])
        for name, parts in self._distinct.items():
            ids = guests if name == "guest" else rows[name]
            # Adding nothing copies the text, and so lets go of the batch's buffers.
            parts.append(ids.unique().drop_nulls() + "")
            if sum(map(len, parts)) > 2 * len(parts[0]) + SEGMENT_ROWS:
                parts[:] = [self._ids(name)]

    def counts(self) -> EventCounts:
        return EventCounts(
            read=self._types.total(),
            users=len(self._ids("user_id")),
            items=len(self._ids("item_id")),
            by_type=dict(sorted(self._types.items(), key=lambda pair: (-pair[1], pair[0]))),
            guest_orders=len(self._ids("guest")),
            guest_lines=self._sums["guest_lines"],
            first=min(self._times, default=None),
            last=max(self._times, default=None),
        )

    def warnings(self, files: Sequence[MappedFile]) -> list[str]:
        warnings = id_warnings("user", self._ids("user_id"))
        warnings += id_warnings("item", self._ids("item_id"))
        if future := self._sums["future"]:
            warnings.append(
                f"{future:,} event(s) are dated in the future, and count as of the latest "
                "activity. Check the time column and --date-order."
            )
        if past := self._sums["past"]:
            warnings.append(f"{past:,} event(s) are dated before 1980. Check the time column.")
        known = files[0].options.event_types
        if known and (unknown := sorted(self._types.keys() - known)):
            warnings.append(
                f"The config lacks the event type(s) {', '.join(map(repr, unknown[:10]))}, which "
                "count as weak interest. Give them weights under `events` in shortlist.yaml."
            )
        return warnings

    def _ids(self, name: str) -> pl.Series:
        parts = self._distinct[name]
        if len(parts) > 1:
            parts[:] = [pl.concat(parts).unique()]
        return parts[0]
