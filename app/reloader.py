"""Gives a running worker each new model, snapshot and config."""

import asyncio
import logging
import time
from contextlib import suppress

import numpy as np
from pipeline.model import Model
from pipeline.recommender import Recommender
from pipeline.scorer import Scorer

from app import metrics
from app.service import Service
from feature_store.event_types import EventTypes
from feature_store.follower import Follower
from feature_store.mirror import ItemMirror
from feature_store.records import RECORD, UserState, pack
from feature_store.snapshots import Snapshot
from feature_store.store import StoreUnavailable
from shortlist.errors import ShortlistError
from shortlist.recommendations import RecommendRequest

RETRY_SECONDS = 60

logger = logging.getLogger("shortlist")


class Reloader:
    """Whatever fails to load leaves what was there serving."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._home = service.home
        self._model: Model | None = None
        self._snapshot: Snapshot | None = None
        self._refused: tuple[str | None, float] = (None, 0.0)

    async def check(self) -> None:
        self._check_config()
        snapshot = self._home.snapshots.current()
        version = self._promoted_version()
        refused, until = self._refused
        is_new = version != self._service.model_version
        if is_new and (version != refused or time.monotonic() > until):
            try:
                await self._load(version, snapshot)
            except StoreUnavailable:
                raise
            except Exception as error:
                metrics.RELOADS.labels("model", "refused").inc()
                unexpected = not isinstance(error, ShortlistError | OSError)
                logger.error("Model %s is not served: %s", version, error, exc_info=unexpected)
                self._refused = version, time.monotonic() + RETRY_SECONDS
            else:
                metrics.RELOADS.labels("model", "loaded").inc()
                logger.info("Serving model %s.", version)
        elif self._needs(snapshot):
            await self._load(self._service.model_version, snapshot)
            metrics.RELOADS.labels("snapshot", "loaded").inc()

    def _promoted_version(self) -> str | None:
        try:
            return self._home.registry.current_version()
        except (ShortlistError, OSError):
            return self._service.model_version

    def _check_config(self) -> None:
        service = self._service
        try:
            if not self._home.reload_config():
                return
        except (ShortlistError, OSError) as error:
            metrics.RELOADS.labels("config", "refused").inc()
            logger.error("The old config stays. %s", error)
            return
        if service.ready.is_set():
            service.switch(service.scorer, service.follower, service.model_version)
        metrics.RELOADS.labels("config", "loaded").inc()
        logger.info("Reloaded the config.")

    def _needs(self, snapshot: Snapshot | None) -> bool:
        if not self._service.ready.is_set():
            return True
        if snapshot is None or snapshot == self._snapshot:
            return False
        # New event weights come this way too: they are part of the stamp.
        is_rebuilt = self._snapshot is None or snapshot.stamp != self._snapshot.stamp
        return is_rebuilt or self._service.follower.has_gap

    async def _load(self, version: str | None, snapshot: Snapshot | None) -> None:
        model, scorer, follower = await asyncio.to_thread(self._prepare, version, snapshot)
        self._catch_up(follower)
        self._service.switch(scorer, follower, version)
        self._model, self._snapshot = model, snapshot

    def _catch_up(self, follower: Follower) -> None:
        try:
            follower.catch_up(self._service.store)
        except StoreUnavailable:
            # A snapshot alone may lack changes that the old mirror has, such as a deleted item.
            if self._service.ready.is_set():
                raise

    def _prepare(
        self, version: str | None, snapshot: Snapshot | None
    ) -> tuple[Model | None, Scorer, Follower]:
        home, model = self._home, self._model
        follower = home.snapshots.open(snapshot, home.event_types)
        self._catch_up(follower)
        if version != self._service.model_version:
            model = home.registry.load(version) if version else None
        scorer = Scorer(model, follower.mirror)
        scorer.warm_up()
        _warm_up_writes(home.event_types)
        recommender = Recommender(scorer, home.config)
        for state in (UserState(), None):
            with suppress(ShortlistError):
                recommender.recommend(RecommendRequest(), state)
        self._catch_up(follower)  # So that little is left to do on the event loop.
        return model, scorer, follower


def _warm_up_writes(event_types: EventTypes) -> None:
    """Compile the kernels that the first write would otherwise wait for."""
    mirror = ItemMirror(event_types)
    mirror.catalogue.mention(map(str, range(100)))
    mirror.apply_events(np.ones(1, np.int64), np.frombuffer(pack("0", "view", 1, None), RECORD))
