"""The one file that says what the log holds. A segment that it does not list does not exist."""

import os
from datetime import datetime
from pathlib import Path

import orjson
from pydantic import BaseModel

from shortlist.errors import ShortlistError

FORMAT_VERSION = 1
FILE_NAME = "manifest.json"


class Segment(BaseModel, frozen=True):
    """One immutable Parquet file of one table."""

    file: str
    table: str
    origin: str  # An import's id, or the epoch of the store whose journal held the rows.
    rows: int
    source: int = 0  # Which file of its import the rows came from.
    # Rows of an items or users file that changed nothing. They take effect once an earlier
    # import is undone, because that import may be what made them redundant.
    dormant: bool = False


class ImportRecord(BaseModel, frozen=True):
    """A past import. The counts are what it added to the log at the time."""

    id: str
    imported_at: datetime
    files: dict[str, list[str]]  # By table: "events", "items" or "users".
    events: int = 0
    items: int = 0
    users: int = 0
    fingerprints: list[str] = []  # One for each file, of the rows that it held.


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    revision: str = "0"
    imports_made: int = 0  # Undone ones included, so that no id is used twice.
    imports: list[ImportRecord] = []
    segments: list[Segment] = []
    offsets: dict[str, list[int]] = {}  # By store epoch.
    retired: dict[str, float] = {}  # Files that a reader may still need, and since when.

    @property
    def has_catalogue(self) -> bool:
        return any("items" in record.files for record in self.imports)

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        path = folder / FILE_NAME
        try:
            fields = orjson.loads(path.read_bytes())
            if (version := fields["format_version"]) > FORMAT_VERSION:
                raise ShortlistError(
                    f"The log in {folder} has format {version}, and this Shortlist reads formats "
                    f"up to {FORMAT_VERSION}: upgrade Shortlist."
                )
            return cls.model_validate(fields)
        except FileNotFoundError:
            return cls()
        except (ValueError, KeyError, TypeError) as error:
            raise ShortlistError(f"{path} is damaged: restore it from a backup.") from error

    def save(self, folder: Path) -> None:
        """Replace the manifest atomically and durably. The caller holds the log's lock."""
        draft = folder / f"{FILE_NAME}.draft"
        draft.write_text(self.model_dump_json(), encoding="utf-8")
        flush_to_disk(draft)
        draft.replace(folder / FILE_NAME)
        flush_to_disk(folder)


def flush_to_disk(path: Path) -> None:
    """fsync a file or a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
