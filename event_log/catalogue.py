"""Items and users as the log's changes leave them."""

from collections.abc import Mapping
from typing import Any

import orjson
import polars as pl

from event_log.view import LogView


def merged(attributes: Mapping[str, Any], change: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in {**attributes, **change}.items() if value is not None}


def current_attributes(changes: pl.DataFrame) -> dict[str, str | None]:
    """Id -> a JSON object, in which null is no value; or None for a deleted item.

    The objects stay text, because a million of them as dicts would take gigabytes.
    """
    current: dict[str, str | None] = {}
    variants: dict[str, set[str]] = {}  # Ids that have been in a group.
    group_ids = changes["attributes"].str.json_path_match("$.group_id")
    for id_, change, group_id in zip(changes["id"], changes["attributes"], group_ids, strict=True):
        if change is None and id_ not in current:  # Deleting a group deletes its variants.
            for variant in variants.get(id_, ()):
                if orjson.loads(current[variant] or "{}").get("group_id") == id_:
                    current[variant] = None
            if id_ in variants:
                continue
        if change is not None and (before := current.get(id_)):
            change = orjson.dumps(merged(orjson.loads(before), orjson.loads(change))).decode()
        current[id_] = change
        if group_id is not None:
            variants.setdefault(group_id, set()).add(id_)
    return current


def catalogue_ids(view: LogView) -> pl.Series:
    """Every id that a change to the catalogue has named, as an item or as a group."""
    changes = view.changes("items")
    group_ids = changes["attributes"].str.json_path_match("$.group_id").drop_nulls()
    return pl.concat([changes["id"], group_ids]).unique()


def items_only_in_events(view: LogView) -> pl.DataFrame:
    """`item_id` and its number of `events`, most first. With a catalogue, these are not served."""
    counts = view.events().group_by("item_id").len("events")
    listed = catalogue_ids(view).to_frame("item_id").lazy()
    unlisted = counts.join(listed, on="item_id", how="anti").collect(engine="streaming")
    return unlisted.sort("events", "item_id", descending=[True, False])
