"""Files for a task that may run on another machine."""

import fcntl
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

_PREFIX = "shortlist-parcel-"
# A folder this new may not be locked yet.
_NEW_SECONDS = 10


class Parcel:
    """A temporary folder that lasts as long as this object, and is pickled with its files.

    It holds a lock on the folder, so that a later one can tell what a killed process left.
    """

    def __init__(self, files: Mapping[str, bytes] | None = None) -> None:
        _remove_abandoned()
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX))
        fcntl.flock(lock := os.open(self.path, os.O_RDONLY), fcntl.LOCK_SH)
        weakref.finalize(self, os.close, lock)
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
        for name, content in (files or {}).items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content)

    def __reduce__(self) -> tuple[Any, ...]:
        paths = (path for path in self.path.rglob("*") if path.is_file())
        files = {path.relative_to(self.path).as_posix(): path.read_bytes() for path in paths}
        return Parcel, (files,)


def _remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # It is in use, or another user's.
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                if time.time() - os.fstat(lock).st_mtime > _NEW_SECONDS:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
            finally:
                os.close(lock)
