"""One request, from a user's state to the reply."""

import logging
import os
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feature_store.keys import visitor_of
from feature_store.records import UserState
from pipeline.cascade import Cascade
from pipeline.listing import listed_items
from pipeline.own_candidates import OwnCandidates
from pipeline.paging import Cursors, PageStore
from pipeline.scorer import Scorer
from pipeline.settings import PipelineSettings
from rerank.conditions import Situation
from rerank.diversity import diversify
from rerank.draft import Draft
from rerank.eligibility import Eligibility
from rerank.masks import Masks
from rerank.policy import Policy
from rerank.spelling import unknown
from rerank.warm_up import compile_kernels
from retrieval.items import NO_ROWS
from shortlist.recommendations import BatchRequest, RankRequest, RecommendRequest

logger = logging.getLogger("shortlist")


class Served(NamedTuple):
    reply: dict[str, Any]
    failed_sources: list[str]


class Recommender:
    """A `state` of None means that the store is unreachable. A `deadline` is a reading of
    `time.perf_counter()`, or None for no time budget. A bad request raises `ShortlistError`.
    """

    def __init__(
        self,
        scorer: Scorer,
        settings: PipelineSettings,
        pages: PageStore | None = None,
        secret: bytes = b"",
    ) -> None:
        compile_kernels()
        self._scorer, self._mirror = scorer, scorer.mirror
        self._masks = Masks(scorer.mirror.catalogue)
        self._cursors = Cursors(pages, secret)
        self._model_version = scorer.model.version if scorer.model else None
        self._surfaces = {
            name: (surface, Policy(surface, settings.restrictions))
            for name, surface in settings.all_surfaces().items()
        }
        for doubt in settings.doubts(scorer.mirror.catalogue):
            logger.warning("%s", doubt)

    def recommend(
        self, request: RecommendRequest, state: UserState | None, deadline: float | None = None
    ) -> Served:
        return self._serve(request, state, deadline, [])

    def rank(
        self, request: RankRequest, state: UserState | None, deadline: float | None = None
    ) -> Served:
        return self._serve(request, state, deadline, [])

    def recommend_batch(
        self,
        batch: BatchRequest,
        states: Sequence[UserState | None],
        deadline: float | None = None,
    ) -> list[Served]:
        lists = []
        taken: dict[object, list[str]] = {}
        for number, (request, state) in enumerate(zip(batch.requests, states, strict=True)):
            visitor = visitor_of(request.user_id, request.anonymous_id)
            page = {True: "all", False: number, None: visitor}[batch.distinct]
            elsewhere = taken.setdefault(page, [])
            lists.append(self._serve(request, state, deadline, elsewhere))
            elsewhere += [item["item_id"] for item in lists[-1].reply["items"]]
        return lists

    def _serve(
        self,
        request: RecommendRequest,
        state: UserState | None,
        deadline: float | None,
        elsewhere: list[str],
    ) -> Served:
        if request.surface not in self._surfaces:
            raise unknown("surface", request.surface, self._surfaces)
        surface, policy = self._surfaces[request.surface]
        mirror, wall_time = self._mirror, time.time()
        now = request.timestamp.timestamp() if request.timestamp else wall_time
        user, records = (state.attributes, state.records) if state else (None, b"")
        situation = Situation(mirror.catalogue, mirror.activity, request, user, now)
        earlier, seeds = self._cursors.read(request, wall_time), self._rows(request.item_ids)
        # Scoring a later page as of its cursor gives the same page when it is fetched again.
        moment = now if request.timestamp else earlier.issued or now
        cascade = Cascade(self._scorer, surface, situation, state, seeds, moment, deadline)

        eligible = Eligibility(self._masks, policy.condition(situation), now)
        eligible.exclude(seeds, self._rows(request.exclude), self._rows(elsewhere))
        if earlier.count:
            eligible.exclude(mirror.catalogue.rows.find_all(earlier.item_keys()))
        own = OwnCandidates(request, eligible) if isinstance(request, RankRequest) else None
        if own is None:
            policy.seen.clear(eligible.products, cascade.history, mirror.event_types, now)
        resting = policy.resting(cascade.history, now)
        wanted = eligible.without(resting)

        rows, scores = cascade.scored(wanted, request.limit, own.rows_in(wanted) if own else None)
        vectors = self._scorer.vectors
        merits, leaders = diversify(rows, scores, vectors, surface.diversity, request.limit)
        draft = Draft(situation, eligible, cascade, rows, merits, leaders, resting, earlier.count)
        policy.apply(draft, records, mirror.event_types)
        items = listed_items(draft, cascade, scores)

        has_more = len(items) == request.limit and bool(np.count_nonzero(eligible.products))
        if own is not None:
            has_more |= own.complete(items, earlier, keeps_unknown=not policy.restrictions)
        cursor = None
        if has_more:
            item_ids = [item["item_id"] for item in items]
            cursor = self._cursors.write(request, earlier, item_ids, wall_time, state is not None)
        return self._reply(cascade, items, cursor)

    def _reply(self, cascade: Cascade, items: list[dict[str, Any]], cursor: str | None) -> Served:
        reply = {
            "request_id": os.urandom(12).hex(),
            "tier": cascade.tier,
            "model_version": self._model_version,
            "cursor": cursor,
            "items": items,
        }
        if cascade.reason:
            reply["fallback_reason"] = cascade.reason
        return Served(reply, cascade.failed_sources)

    def _rows(self, item_ids: list[str] | None) -> np.ndarray:
        return self._mirror.catalogue.product_rows(item_ids) if item_ids else NO_ROWS
