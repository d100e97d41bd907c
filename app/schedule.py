"""Retraining on a schedule."""

import logging
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from event_log.sharing import Sharing

HOUR = 3600
RETRY_SECONDS = 60

logger = logging.getLogger("shortlist")


class Schedule:
    """Starts one training run at a time, and none in the first hour after `started` or a failure.

    The time of the last start is kept as that of the file `mark`, so it outlives a restart.
    Hosts share that file, so the first to find a run due is the only one to start it.
    """

    def __init__(
        self,
        mark: Path,
        started: float,
        train: Callable[[], subprocess.Popen],
        sharing: Sharing | None = None,
    ) -> None:
        self._mark, self._sharing = mark, sharing or Sharing()
        self._earliest = started + HOUR
        self._train = train
        self.run: subprocess.Popen | None = None

    def tick(self, now: float, every_hours: float | None) -> None:
        if self.run and (status := self.run.poll()) is not None:
            self.run = None
            if status:
                logger.error("Training ended with status %d. It runs again in an hour.", status)
                self._earliest = now + HOUR
                with self._sharing.changing("schedule"):
                    self._mark.unlink(missing_ok=True)
        if self.run or every_hours is None or now < self._earliest:
            return
        if self._is_due(now, every_hours) and self._claim(now, every_hours):
            self.run = self._train()

    def _is_due(self, now: float, every_hours: float) -> bool:
        return not self._mark.exists() or now >= self._mark.stat().st_mtime + every_hours * HOUR

    def _claim(self, now: float, every_hours: float) -> bool:
        self._earliest = now + RETRY_SECONDS  # Should the bucket be down.
        with self._sharing.changing("schedule"), FileLock(self._mark.with_suffix(".lock")):
            if is_due := self._is_due(now, every_hours):
                self._mark.write_text(f"{now}\n")
                os.utime(self._mark, (now, now))
        return is_due
