"""Lets a command wait until running workers serve what it made."""

import fcntl
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from xxhash import xxh3_64_hexdigest

POLL_SECONDS = 0.02


class Handover:
    """A worker holds a shared lock on a file named for what it serves. Its death frees that."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: IO[str] | None = None

    def hold(self, name: str | None) -> None:
        """Says that this process now serves `name`, and no longer what it did."""
        former, self._held = self._held, None
        with suppress(OSError):  # A full disk must not stop a worker.
            self._folder.mkdir(parents=True, exist_ok=True)
            self._held = self._path_of(name).open("a")
            fcntl.flock(self._held, fcntl.LOCK_SH)
        if former:
            former.close()

    def wait_for(self, name: str | None, seconds: float) -> bool:
        """Whether, within this time, every worker has let go of all but `name`."""
        deadline = time.monotonic() + seconds
        for path in set(self._folder.glob("*")) - {self._path_of(name)}:
            while not _remove_if_free(path):
                if time.monotonic() > deadline:
                    return False
                time.sleep(POLL_SECONDS)
        return True

    def _path_of(self, name: str | None) -> Path:
        return self._folder / xxh3_64_hexdigest((name or "").encode())


def _remove_if_free(path: Path) -> bool:
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        path.unlink(missing_ok=True)
    return True
