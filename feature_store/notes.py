"""What the store knows of a user besides events: changes to attributes, and merged identities.

A note is one line of JSON, `[received, patch]` or `[received, identity]`, so a write only appends.
"""

from operator import itemgetter
from typing import Any

import orjson

MAX_ATTRIBUTES = 500
MAX_IDENTITIES = 100
COMPACT_ABOVE = 4096


def note(received_us: int, content: dict[str, Any] | str) -> bytes:
    return orjson.dumps((received_us, content), option=orjson.OPT_APPEND_NEWLINE)


def read(notes: bytes) -> tuple[dict[str, Any], list[str]]:
    """The attributes, and the linked identities with the newest first."""
    attributes: dict[str, Any] = {}
    links = []
    for _, content in _in_time_order(notes):
        if isinstance(content, str):
            links.append(content)
        else:
            attributes.update(content)
    return {name: value for name, value in attributes.items() if value is not None}, links[::-1]


def compact(notes: bytes) -> bytes:
    """Keep the newest word on each attribute and identity.

    Times and nulls stay, because these notes are later read together with others.
    """
    patches: dict[str, bytes] = {}
    links: dict[str, bytes] = {}
    for received, content in reversed(_in_time_order(notes)):
        if isinstance(content, str):
            links.setdefault(content, note(received, content))
        else:
            for name, value in content.items():
                patches.setdefault(name, note(received, {name: value}))
    kept = [*patches.values()][:MAX_ATTRIBUTES] + [*links.values()][:MAX_IDENTITIES]
    return b"".join(reversed(kept))


def _in_time_order(notes: bytes) -> list[Any]:
    return sorted(map(orjson.loads, notes.splitlines()), key=itemgetter(0))
