"""Adding files to the log, all or nothing."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import orjson
import polars as pl

from event_log.log import EventLog
from event_log.manifest import ImportRecord
from event_log.schema import TIME
from event_log.segments import write_segment


@dataclass(frozen=True)
class ImportReport:
    import_id: str | None


def import_files(
    log: EventLog, events: Path | None = None, items: Path | None = None, users: Path | None = None
) -> ImportReport:
    """Import CSV or Parquet files that have the log's own columns."""
    now = datetime.now(UTC)
    given = {"events": events, "items": items, "users": users}
    files = {table: path for table, path in given.items() if path}
    with log.staging() as (import_id, folder):
        staged = []
        for table, path in files.items():
            is_csv = path.suffix == ".csv"
            rows = pl.read_csv(path, infer_schema=False) if is_csv else pl.read_parquet(path)
            if table == "events":
                rows = rows.rename({"basket_id": "order_id"}, strict=False)
                if is_csv:
                    rows = rows.with_columns(pl.col("timestamp").str.to_datetime(time_zone="UTC"))
            else:
                key = f"{table[:-1]}_id"
                attributes = [orjson.dumps(row).decode() for row in rows.drop(key).to_dicts()]
                rows = pl.DataFrame({"id": rows[key], "attributes": attributes or "{}"})
            rows = rows.with_columns(received=pl.lit(now, TIME))
            staged.append(write_segment(folder, table, import_id, rows))
        names = {table: [str(path)] for table, path in files.items()}
        log.commit_import(ImportRecord(id=import_id, imported_at=now, files=names), staged, folder)
    return ImportReport(import_id)
