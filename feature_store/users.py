"""Reads users' live state."""

from collections.abc import Sequence
from typing import cast

from feature_store import layout, notes
from feature_store.packing import unpacked
from feature_store.records import UserState
from feature_store.store import Store, StoreUnavailable, head_key

PARTS = (layout.BASE, layout.TAIL, layout.BASE_NOTES, layout.TAIL_NOTES)
CATALOGUE_HEAD = head_key(layout.CATALOGUE)
EMPTIED = "The store was emptied, and is not yet rebuilt. Try again shortly."

# Keys less their visitor, by partition.
_STEMS = {name: [layout.key(name, part, "") for part in PARTS] for name in layout.USER_PARTITIONS}


def read_states(store: Store, visitors: Sequence[str | None]) -> list[UserState]:
    """Each visitor's state, with that of the identities merged into them."""
    states = read_with_head(store, visitors)[0]
    if any(state is None for state in states):
        raise StoreUnavailable(
            "A node of the Redis Cluster is down, or was emptied and is not yet rebuilt. "
            "Run `shortlist doctor`."
        )
    return cast(list[UserState], states)


def read_with_head(
    store: Store, visitors: Sequence[str | None]
) -> tuple[list[UserState | None], int]:
    """The states, and the catalogue's latest offset, in one read unless there are merges.

    On a cluster, a state is None while its node is lost, and the offset is 0: one node would have
    to answer every request.
    """
    is_cluster = store.is_cluster
    keys = _keys(visitors, is_cluster)
    if is_cluster:
        values, head = store.read_reachable(keys, True), None
    else:
        *values, synced, head = store.read_reachable([*keys, layout.SYNCED, CATALOGUE_HEAD], True)
        if not synced:  # Every user would look new.
            raise StoreUnavailable(EMPTIED)
    states: list[UserState | None] = []
    start, step = 0, len(PARTS) + is_cluster
    for visitor in visitors:
        if visitor is None:
            states.append(UserState())
            continue
        found = _records_and_notes(values[start : (start := start + step)])
        if found is None:
            states.append(None)
        elif found[1]:
            states.append(_with_notes(store, visitor, *found))
        else:
            states.append(UserState(found[0]))
    return states, int(head or 0)


def _keys(visitors: Sequence[str | None], is_cluster: bool) -> list[str]:
    """On a cluster, each visitor's end with the mark that their partition is built."""
    keys: list[str] = []
    for visitor in visitors:
        if visitor is not None:
            partition = layout.partition_of(visitor, is_cluster)
            base, tail, base_notes, tail_notes = _STEMS[partition]
            keys += base + visitor, tail + visitor, base_notes + visitor, tail_notes + visitor
            if is_cluster:
                keys.append(layout.copy_of(layout.SYNCED, partition))
    return keys


def _records_and_notes(values: Sequence) -> tuple[bytes, bytes] | None:
    if len(values) > len(PARTS) and (None in values or not values[-1]):
        return None
    return unpacked(values[0]) + unpacked(values[1]), values[2] + values[3]


def _with_notes(store: Store, visitor: str, records: bytes, noted: bytes) -> UserState | None:
    """Follows links breadth first, each identity once. The nearer identity's attributes win."""
    attributes, links = notes.read(noted)
    first_visit = next((link for link in reversed(links) if link.startswith("a:")), None)
    visited = {visitor}
    while links:
        room = notes.MAX_IDENTITIES + 1 - len(visited)
        level = [link for link in dict.fromkeys(links) if link not in visited][:room]
        if not level:
            break
        visited.update(level)
        links = []
        values = store.read_reachable(_keys(level, store.is_cluster), True)
        step = len(values) // len(level)
        for start in range(0, len(values), step):
            if not (found := _records_and_notes(values[start : start + step])):
                return None
            theirs, further = notes.read(found[1])
            records, attributes = records + found[0], theirs | attributes
            links += further
    return UserState(records, attributes, first_visit)
