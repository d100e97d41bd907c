"""What one worker serves from."""

import asyncio
import hmac
import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from app.home import Home
from app.served_queue import ServedQueue
from feature_store import layout
from feature_store.follower import Follower
from feature_store.records import UserState
from feature_store.store import StoreUnavailable
from feature_store.users import read_with_head
from feature_store.writer import Writer
from pipeline.recommender import Recommender
from pipeline.scorer import Scorer

logger = logging.getLogger("shortlist")


class _SharedRead:
    def __init__(self) -> None:
        self.visitors: list[str | None] = []
        self.states: Sequence[UserState | None] = ()


class Service:
    """Only the event loop's thread uses it, and only once `ready` is set."""

    follower: Follower
    scorer: Scorer
    recommender: Recommender

    def __init__(self, home: Home) -> None:
        self.home = home
        self.store = home.open_store(home.config.store.timeout_ms / 1000)
        self.writer = Writer(self.store, home.config.store)
        self.served = ServedQueue()
        self.model_version: str | None = None
        self.ready = asyncio.Event()
        self._cursor_secret = hmac.digest(home.api_key.encode(), b"cursor", "sha256")
        self._next_read = _SharedRead()
        self._store_answers = True

    def switch(self, scorer: Scorer, follower: Follower, model_version: str | None) -> None:
        """Serve from a model and its mirror, under the present config, from the next request."""
        config = self.home.config
        self.recommender = Recommender(scorer, config, self.store, self._cursor_secret)
        self.scorer, self.follower, self.model_version = scorer, follower, model_version
        self.writer = Writer(self.store, config.store)
        self.ready.set()

    def deadline(self, lists: int = 1) -> float:
        return time.perf_counter() + lists * self.home.config.time_budget_ms / 1000

    async def read(self, visitors: Sequence[str | None]) -> Sequence[UserState | None]:
        """The visitors' states, or None for each if the store is unreachable.

        The requests of one turn of the event loop share a read. It starts after all of them
        arrived, so each sees every write that was acknowledged before it.
        """
        shared = self._next_read
        start = len(shared.visitors)
        shared.visitors += visitors
        await asyncio.sleep(0)
        if shared is self._next_read:
            self._next_read = _SharedRead()
            shared.states = self._read_now(shared.visitors)
        return shared.states[start : start + len(visitors)]

    def catch_up(self) -> None:
        with suppress(StoreUnavailable):
            self.follower.catch_up(self.store)

    def _read_now(self, visitors: Sequence[str | None]) -> Sequence[UserState | None]:
        try:
            states, catalogue_head = read_with_head(self.store, visitors)
            if catalogue_head > self.follower.offsets[layout.CATALOGUE]:
                self.follower.catch_up(self.store)
        except StoreUnavailable as error:
            if self._store_answers:
                logger.warning("Serving static lists. %s", error)
            self._store_answers = False
            return [None] * len(visitors)
        if not self._store_answers:
            logger.info("The store answers again.")
        self._store_answers = True
        return states
