"""Runs a kernel that releases the GIL on all cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

_CHUNKS = 64


def in_chunks(work: Callable[[int, int], Result], count: int) -> list[Result]:
    """The results of `work(start, stop)` over stretches that cover range(count), in order."""
    step = max(256, -(-count // _CHUNKS))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        starts = range(0, count, step)
        return list(pool.map(lambda start: work(start, min(start + step, count)), starts))
