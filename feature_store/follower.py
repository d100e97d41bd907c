"""Keeps an item mirror up with the journal."""

from collections.abc import Mapping, Sequence

import numpy as np
import orjson

from feature_store import journal, layout
from feature_store.keys import key_of, visitor_of
from feature_store.mirror import ItemMirror
from feature_store.records import RECORD
from feature_store.store import Entry, Store
from feature_store.writer import record_of


class Follower:
    """A mirror, and how far into each partition of the journal it is."""

    def __init__(self, mirror: ItemMirror, offsets: Mapping[str, int]) -> None:
        self.mirror = mirror
        self.offsets = {partition: offsets.get(partition, 0) for partition in layout.MIRRORED}
        # Entries were trimmed before they were read: only a newer snapshot has them.
        self.has_gap = False

    def catch_up(self, store: Store) -> None:
        """Apply every write that was acknowledged before this call."""
        for entries, has_gap in journal.read_on(store, self.offsets):
            self.has_gap |= has_gap
            self.apply(entries)

    def apply(self, entries: Sequence[Entry]) -> None:
        mirror, catalogue = self.mirror, self.mirror.catalogue
        for change in _rows("items", entries):
            attributes = change["attributes"] and orjson.loads(change["attributes"])
            catalogue.change(change["id"], attributes, change["received"] / 1e6)
        if events := _rows("events", entries):
            catalogue.mention(dict.fromkeys(event["item_id"] for event in events))
            visitors = (visitor_of(row.get("user_id"), row.get("anonymous_id")) for row in events)
            latest = mirror.activity.latest
            mirror.apply_events(
                np.array([key_of(visitor or "") for visitor in visitors], np.int64),
                np.frombuffer(b"".join([record_of(event, latest) for event in events]), RECORD),
            )


def _rows(table: str, entries: Sequence[Entry]) -> list[dict]:
    return journal.rows_of(b"".join(entry.lines for entry in entries if entry.table == table))
