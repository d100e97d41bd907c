"""Moves the journal into the log. Callers take turns, also with `sync`."""

import time
import uuid
from collections import defaultdict

from event_log.log import EventLog
from event_log.view import LogView
from feature_store import journal, layout
from feature_store.event_types import EventTypes
from feature_store.snapshots import Snapshots, SnapshotUnreadable
from feature_store.store import Store, StoreUnavailable

COMMIT_BYTES = 32 << 20
# Entries this young are never trimmed, so that a worker that is a moment behind still finds them.
KEPT_SECONDS = 10


def epoch_of(store: Store) -> str:
    """The mark of the store's present contents. A new or emptied store is given a new one."""
    while not (epoch := store.read([layout.EPOCH])[0]):
        store.put_many({layout.EPOCH: f"epoch-{uuid.uuid4().hex}".encode()})
    return epoch.decode()


def archived_offsets(log: EventLog | LogView, epoch: str) -> dict[str, int]:
    return layout.by_partition(log.archived_offsets(epoch))


def archive(store: Store, log: EventLog, epoch: str) -> None:
    """Commit to the log every write that was acknowledged before this call."""
    offsets = archived_offsets(log, epoch)
    lines: dict[str, bytearray] = defaultdict(bytearray)

    def commit() -> None:
        # Or the next epoch would archive the same entries again.
        if store.read([layout.EPOCH]) != [epoch.encode()]:
            raise StoreUnavailable("The store was emptied while it was read. Try again.")
        tables = {table: journal.frame_of(table, bytes(text)) for table, text in lines.items()}
        log.append(tables, epoch, list(offsets.values()))
        lines.clear()

    for entries, _ in journal.read_on(store, offsets):
        for entry in entries:
            lines[entry.table] += entry.lines
        if sum(map(len, lines.values())) >= COMMIT_BYTES:
            commit()
    if lines:
        commit()


def refresh_and_trim(
    store: Store,
    log: EventLog,
    epoch: str,
    snapshots: Snapshots,
    event_types: EventTypes,
    kept_seconds: float | None = None,
) -> None:
    """Bring the snapshot up with the journal, then drop the entries that it and the log hold."""
    snapshot = snapshots.current()
    if snapshot is None or not snapshot.stamp.startswith(epoch):
        return
    through = archived_offsets(log, epoch)
    if any(through[partition] > offset for partition, offset in snapshot.offsets.items()):
        try:
            follower = snapshots.open(snapshot, event_types)
        except SnapshotUnreadable:
            return
        follower.catch_up(store)
        snapshots.save(follower, snapshot.stamp)
    old_enough = int((time.time() - (kept_seconds or KEPT_SECONDS)) * 1e6)
    store.trim({partition: min(offset, old_enough) for partition, offset in through.items()})
