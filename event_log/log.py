"""The log: Parquet segments and a manifest, shared by several processes."""

import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import polars as pl
from filelock import FileLock

from event_log import segments
from event_log.manifest import FILE_NAME, ImportRecord, Manifest, Segment, flush_to_disk
from event_log.view import LogView
from shortlist.errors import ShortlistError

IMPORT_PREFIX = "import-"


class EventLog:
    """Every write is atomic and durable once it returns.

    Each read method sees the log as it is when called, and is documented on `LogView`.
    To read several things from one moment, use `view()`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.rejected = self.folder / "rejected"  # Rows that imports skipped.
        self._segments = self.folder / "segments"
        self._segments.mkdir(parents=True, exist_ok=True)
        Manifest.load(self.folder)  # Refuses a newer format at once.

    def view(self) -> LogView:
        with self._lock("manifest"):
            manifest = Manifest.load(self.folder)
            files: dict[str, Path | bytes] = {}
            for segment in manifest.segments:
                path = self._segments / segment.file
                if not path.exists():
                    raise ShortlistError(f"The log lacks {path}: restore it from a backup.")
                tiny = segments.is_tiny(segment, manifest)
                files[segment.file] = path.read_bytes() if tiny else path
        return LogView(manifest, files)

    @property
    def revision(self) -> str:
        return Manifest.load(self.folder).revision

    @property
    def has_catalogue(self) -> bool:
        return Manifest.load(self.folder).has_catalogue

    def imports(self) -> list[ImportRecord]:
        return Manifest.load(self.folder).imports

    def archived_offsets(self, epoch: str) -> list[int] | None:
        return Manifest.load(self.folder).offsets.get(epoch)

    def events(self) -> pl.LazyFrame:
        return self.view().events()

    def changes(self, table: Literal["items", "users"]) -> pl.DataFrame:
        return self.view().changes(table)

    def merges(self) -> pl.DataFrame:
        return self.view().merges()

    def served(self) -> pl.LazyFrame:
        return self.view().served()

    def append(
        self, tables: Mapping[str, pl.DataFrame], epoch: str, offsets: Sequence[int]
    ) -> None:
        """Commit rows of a store's journal, with how far its partitions are now archived.

        Archivers must take turns from reading `archived_offsets` to calling this.
        """
        with self._transaction() as manifest:
            manifest.offsets[epoch] = [int(offset) for offset in offsets]
            manifest.segments += [
                segments.write_segment(self._segments, table, epoch, rows)
                for table, rows in tables.items()
                if rows.height
            ]
            segments.merge_small(self._segments, manifest, epoch)

    @contextmanager
    def staging(self) -> Iterator[tuple[str, Path]]:
        """Wait for other imports, then give the next import's id and an empty folder for it."""
        folder = self.folder / "staging"
        with self._lock("import"):
            shutil.rmtree(folder, ignore_errors=True)  # A killed import leaves it behind.
            folder.mkdir()
            try:
                yield f"{IMPORT_PREFIX}{Manifest.load(self.folder).imports_made + 1}", folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def commit_import(self, record: ImportRecord, staged: Sequence[Segment], folder: Path) -> None:
        """Add the segments that were written to the folder from `staging()`, all at once."""
        with self._transaction() as manifest:
            for segment in staged:
                (folder / segment.file).rename(self._segments / segment.file)
            manifest.segments += staged
            manifest.imports.append(record)
            manifest.imports_made += 1
            manifest.revision = uuid.uuid4().hex

    def undo(self, import_id: str) -> ImportRecord:
        """Take an import back. `import_id` may be its number alone."""
        with self._lock("import"), self._transaction() as manifest:
            ids = [record.id for record in manifest.imports]
            wanted = IMPORT_PREFIX + import_id.removeprefix(IMPORT_PREFIX)
            if wanted not in ids:
                raise ShortlistError(
                    f"There is no import {import_id!r}: `shortlist imports list` shows the ids."
                )
            record = manifest.imports.pop(ids.index(wanted))
            segments.retire(manifest, [s for s in manifest.segments if s.origin == wanted])
            later = ids[ids.index(wanted) + 1 :]
            manifest.segments = [
                segment.model_copy(update={"dormant": False})
                if segment.origin in later and segment.table in record.files
                else segment
                for segment in manifest.segments
            ]
            manifest.revision = uuid.uuid4().hex
        return record

    @contextmanager
    def _transaction(self) -> Iterator[Manifest]:
        with self._lock("manifest"):
            if not (self.folder / FILE_NAME).exists():
                self._start_manifest()
            manifest = Manifest.load(self.folder)
            yield manifest
            segments.expire_retired(manifest)
            flush_to_disk(self._segments)
            manifest.save(self.folder)
            segments.delete_unlisted(self._segments, manifest)

    def _start_manifest(self) -> None:
        """Save a manifest before the first segment, so that a lost one is never taken for new."""
        if any(self._segments.iterdir()):
            raise ShortlistError(
                f"The log in {self.folder} has segments but no manifest: restore it from a backup."
            )
        Manifest().save(self.folder)

    def _lock(self, name: str) -> FileLock:
        return FileLock(self.folder / f"{name}.lock")
