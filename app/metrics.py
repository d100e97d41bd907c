"""Prometheus metrics, summed over the workers through files in PROMETHEUS_MULTIPROC_DIR."""

from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1)

LISTS = Counter("shortlist_requests", "Lists served.", ["surface", "tier", "reason"])
LATENCY = Histogram(
    "shortlist_request_seconds",
    "From a parsed request to its list, the store's read included.",
    ["surface"],
    buckets=BUCKETS,
)
SOURCE_FAILURES = Counter("shortlist_source_failures", "Sources skipped on an error.", ["source"])
EVENTS = Counter("shortlist_events", "Events sent.", ["outcome"])
CHANGES = Counter("shortlist_changes", "Other writes sent.", ["route", "outcome"])
ERRORS = Counter("shortlist_errors", "Requests answered with a problem document.", ["code"])
RELOADS = Counter("shortlist_reloads", "Models, snapshots and configs loaded.", ["what", "outcome"])
UNLOGGED = Counter("shortlist_unlogged_lists", "Served lists dropped while the store was down.")


@cache
def of_list(surface: str, tier: str, reason: str | None) -> tuple[Counter, Histogram]:
    """Bound once, because a look-up by labels costs more than the count."""
    return LISTS.labels(surface, tier, reason or ""), LATENCY.labels(surface)


def exposition() -> bytes:
    registry = CollectorRegistry()
    MultiProcessCollector(registry)
    return generate_latest(registry)
