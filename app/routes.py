"""The routes under /v1. A handler takes a parsed body, and returns the reply as plain data."""

import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from pydantic import BaseModel

from app import metrics
from app.bodies import Batch, parse, parse_batch
from app.service import Service
from feature_store.keys import visitor_of
from pipeline.recommender import Served
from shortlist.recommendations import (
    BatchReply,
    BatchRequest,
    RankRequest,
    RecommendRequest,
    Reply,
)
from shortlist.writes import Events, ItemIds, Items, Merge, Users, WriteReply

MEGABYTE = 1 << 20


class Route(NamedTuple):
    handler: Callable[[Service, Any], Awaitable[dict]]
    body: type[BaseModel]
    reply: type[BaseModel]
    parse: Callable[[Any, bytes], Any] = parse
    max_bytes: int = MEGABYTE


async def recommend(service: Service, request: RecommendRequest) -> dict:
    """Recommend items."""
    started = time.perf_counter()
    (state,) = await service.read((visitor_of(request.user_id, request.anonymous_id),))
    served = service.recommender.recommend(request, state, service.deadline())
    return _noted(service, request, served, started)


async def rank(service: Service, request: RankRequest) -> dict:
    """Order your own candidates, such as search results."""
    started = time.perf_counter()
    (state,) = await service.read((visitor_of(request.user_id, request.anonymous_id),))
    served = service.recommender.rank(request, state, service.deadline())
    return _noted(service, request, served, started)


async def recommend_batch(service: Service, batch: BatchRequest) -> dict:
    """Fill several shelves of one page."""
    started = time.perf_counter()
    states = await service.read([visitor_of(r.user_id, r.anonymous_id) for r in batch.requests])
    lists = service.recommender.recommend_batch(batch, states, service.deadline(len(states)))
    pairs = zip(batch.requests, lists, strict=True)
    return {"replies": [_noted(service, request, served, started) for request, served in pairs]}


async def add_events(service: Service, batch: Batch) -> dict:
    """Record what visitors did."""
    duplicates = service.writer.events(batch.valid, service.follower.mirror.activity.latest)
    service.catch_up()
    return _counted(batch, duplicates, metrics.EVENTS)


async def change_items(service: Service, batch: Batch) -> dict:
    """Add items, or merge attributes into them."""
    service.writer.items(batch.valid)
    service.catch_up()
    return _counted(batch, 0, metrics.CHANGES, "items")


async def delete_items(service: Service, batch: Batch) -> dict:
    """Delete items. A group's id deletes all its variants."""
    service.writer.delete_items(batch.valid)
    service.catch_up()
    return _counted(batch, 0, metrics.CHANGES, "items/delete")


async def change_users(service: Service, batch: Batch) -> dict:
    """Add users, or merge attributes into them."""
    service.writer.users(batch.valid)
    return _counted(batch, 0, metrics.CHANGES, "users")


async def merge_users(service: Service, merge: Merge) -> dict:
    """Join a visit, or another account, to a user."""
    duplicates = service.writer.merge(merge)
    return _counted(Batch([merge], []), duplicates, metrics.CHANGES, "users/merge")


ROUTES = {
    "/v1/recommend": Route(recommend, RecommendRequest, Reply),
    "/v1/recommend/batch": Route(recommend_batch, BatchRequest, BatchReply),
    "/v1/rank": Route(rank, RankRequest, Reply),
    "/v1/events": Route(add_events, Events, WriteReply, parse_batch, 16 * MEGABYTE),
    "/v1/items": Route(change_items, Items, WriteReply, parse_batch, 16 * MEGABYTE),
    "/v1/items/delete": Route(delete_items, ItemIds, WriteReply, parse_batch, 16 * MEGABYTE),
    "/v1/users": Route(change_users, Users, WriteReply, parse_batch, 16 * MEGABYTE),
    "/v1/users/merge": Route(merge_users, Merge, WriteReply),
}


def _noted(service: Service, request: Any, served: Served, started: float) -> dict:
    """Log and count a list."""
    reply = served.reply
    service.served.add(request.user_id, request.anonymous_id, request.surface, reply)
    for source in served.failed_sources:
        metrics.SOURCE_FAILURES.labels(source).inc()
    count, latency = metrics.of_list(request.surface, reply["tier"], reply.get("fallback_reason"))
    count.inc()
    latency.observe(time.perf_counter() - started)
    return reply


def _counted(batch: Batch, duplicates: int, counter: metrics.Counter, *labels: str) -> dict:
    accepted = len(batch.valid) - duplicates
    outcomes = {"accepted": accepted, "duplicate": duplicates, "rejected": len(batch.rejected)}
    for outcome, count in outcomes.items():
        counter.labels(*labels, outcome).inc(count)
    return {"accepted": accepted, "duplicates": duplicates, "rejected": batch.rejected}
