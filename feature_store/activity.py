"""What events have done to products: the clock, the counters and the latest events."""

from pathlib import Path

import numpy as np

from feature_store.arrays import load_arrays, save_arrays
from feature_store.clock import Clock
from feature_store.counters import Counters
from feature_store.event_types import EventTypes
from feature_store.recent_events import RecentEvents


class Activity:
    def __init__(self, folder: Path | None = None) -> None:
        self.clock = Clock(load_arrays(folder / "clock") if folder else None)
        self.counters = Counters(load_arrays(folder / "counters") if folder else None)
        self.recent = RecentEvents(load_arrays(folder / "recent") if folder else None)

    @property
    def latest(self) -> int:
        """The Unix time of the latest event, or 0."""
        return self.clock.latest

    def reserve(self, products: int) -> None:
        self.counters.reserve(products)
        self.recent.reserve(products)

    def apply(
        self,
        visitor_keys: np.ndarray,
        rows: np.ndarray,
        records: np.ndarray,
        event_types: EventTypes,
        product_keys: np.ndarray,
    ) -> None:
        """Counts events, but for impressions and those on no row. Their order does not matter."""
        # The product of the keys shuffles each basket in a way that every worker agrees on.
        order = np.lexsort((records["item"] * (visitor_keys | 1), visitor_keys, records["time"]))
        order = order[((rows >= 0) & (event_types.weights[records["kind"]] != 0))[order]]
        visitor_keys, rows, records = visitor_keys[order], rows[order], records[order]
        weights, flags = event_types.weights[records["kind"]], event_types.flags[records["kind"]]
        times = self.clock.advance(records["time"].astype(np.int64))
        values = records["value"].astype(np.float32)
        self.counters.count(rows, times, weights, flags, values, product_keys)
        liked = weights > 0
        self.recent.add(visitor_keys[liked], rows[liked], times[liked])

    def renumber(self, old_rows: np.ndarray) -> None:
        self.reserve(len(old_rows))
        new_rows = np.argsort(old_rows)
        self.counters.renumber(old_rows, new_rows)
        self.recent.renumber(old_rows, new_rows)

    def save(self, folder: Path) -> None:
        save_arrays(folder / "clock", self.clock.arrays())
        save_arrays(folder / "counters", self.counters.arrays())
        save_arrays(folder / "recent", self.recent.arrays())
