"""Feeds the log to a mirror, so that training sees each moment as a request then would have."""

from bisect import bisect_right

import numpy as np

from feature_store.mirror import ItemMirror
from training.timeline import Timeline


class Replay:
    """It only moves forwards. `position` is the number of events applied."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.mirror = ItemMirror(timeline.event_types)
        self.mirror.catalogue.has_catalogue = timeline.has_catalogue
        self.position = self._changed = self._mentioned = 0
        self._mention_positions = timeline.first_mentions["position"].to_list()
        self._mention_ids = timeline.first_mentions["item_id"].to_list()

    def advance(self, seconds: float) -> None:
        """Applies the events before this time, and the catalogue changes up to it."""
        timeline, catalogue = self.timeline, self.mirror.catalogue
        changes = timeline.changes
        while self._changed < len(changes) and changes[self._changed].seconds <= seconds:
            catalogue.change(*changes[self._changed][1:])
            self._changed += 1
        position = len(timeline) if seconds == np.inf else timeline.position_at(int(seconds))
        if position > self.position:
            mentioned = bisect_right(self._mention_positions, position - 1)
            catalogue.mention(self._mention_ids[self._mentioned : mentioned])
            events = slice(self.position, position)
            self.mirror.apply_events(timeline.visitor_keys[events], timeline.records[events])
            self.position, self._mentioned = position, mentioned
