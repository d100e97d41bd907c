"""The process of `serve` that archives the journal, and rebuilds live state when it is behind."""

import time
from contextlib import suppress

from app.child import Chore, StopRequest, start_child
from app.home import Home
from shortlist.errors import ShortlistError

TICK_SECONDS = 0.25
RETRY_SECONDS = 1


def keep(home: Home, stop: StopRequest) -> None:
    syncing, archiving = Chore("Rebuilding live state"), Chore("Archiving")
    archived_at = time.monotonic()
    while not stop:
        with suppress(ShortlistError, OSError):  # The workers report it.
            home.reload_config()
        with syncing.attempt():
            if not home.is_synced():
                home.sync()
        if time.monotonic() - archived_at >= home.config.store.archive_seconds:
            archived_at = time.monotonic()
            with archiving.attempt():
                home.archive()
        time.sleep(RETRY_SECONDS if syncing.failure else TICK_SECONDS)
    with archiving.attempt():
        home.archive()


if __name__ == "__main__":
    keep(*start_child())
