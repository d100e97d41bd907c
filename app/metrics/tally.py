"""Counts kept in plain Python between a worker's ticks: a shared counter costs 20 times more."""

import collections
from functools import cache
from typing import Any

from prometheus_client import Counter

_TALLIES: dict[Counter, collections.Counter[tuple]] = {}


def tally_of(counter: Counter) -> collections.Counter[tuple]:
    """Add to it by label values, on the event loop's thread. `flush` passes the counts on."""
    return _TALLIES.setdefault(counter, collections.Counter())


def flush() -> None:
    for counter, tally in _TALLIES.items():
        for labels, count in tally.items():
            bound(counter, *labels).inc(count)
        tally.clear()


@cache
def bound(metric: Any, *labels: object) -> Any:
    """The series of these labels, with None as empty. The library's look-up is slow."""
    return metric.labels(*("" if label is None else label for label in labels))
