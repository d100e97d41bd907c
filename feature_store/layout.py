"""The store's keys and partitions. docs/storage.md describes them."""

import zlib
from collections.abc import Sequence

# A change to this file's keys, or to the number of partitions, needs a new format.
FORMAT = 1

CATALOGUE = "items"
SERVED = "served"
USER_PARTITIONS = tuple(str(number) for number in range(8))
MIRRORED = (CATALOGUE, *USER_PARTITIONS)
PARTITIONS = (*MIRRORED, SERVED)

EPOCH = "epoch"
SYNCED = "synced"

BASE = "b"
TAIL = "t"
BASE_NOTES = "bn"
TAIL_NOTES = "tn"
DEDUPE = "d"


def partition_of(visitor: str) -> str:
    return USER_PARTITIONS[zlib.crc32(visitor.encode()) % len(USER_PARTITIONS)]


def by_partition(offsets: Sequence[int] | None) -> dict[str, int]:
    """Offsets as the log lists them. An older release listed fewer partitions."""
    return dict.fromkeys(PARTITIONS, 0) | dict(zip(PARTITIONS, offsets or (), strict=False))


def key(partition: str, part: str, name: str) -> str:
    """The braces are a Redis hash tag: a partition's keys and its journal stay on one node."""
    return f"{{{partition}}}:{part}:{name}"


def part_of(stored_key: str) -> str:
    return stored_key.split(":")[1]


def owner_of(stored_key: str) -> str:
    return stored_key.split(":", 2)[2]


def is_base(stored_key: str) -> bool:
    return part_of(stored_key) in (BASE, BASE_NOTES)


def is_tail(stored_key: str) -> bool:
    return part_of(stored_key) in (TAIL, TAIL_NOTES)
