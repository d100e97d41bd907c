"""The error for a name that is not known."""

from collections.abc import Iterable
from difflib import get_close_matches

from shortlist.errors import ShortlistError

_SHOWN_LENGTH = 80
_SHOWN_NAMES = 20


def unknown(kind: str, name: str, known: Iterable[str]) -> ShortlistError:
    """Suggests the nearest known name, or lists them if none is near."""
    name, names = name[:_SHOWN_LENGTH], {each.lower(): each for each in sorted(known)}
    if nearest := get_close_matches(name.lower(), names, n=1):
        mend = f"Did you mean `{names[nearest[0]]}`?"
    else:
        mend = f"The known ones include: {', '.join(list(names.values())[:_SHOWN_NAMES])}."
    return ShortlistError(f"Unknown {kind} `{name}`. {mend}", code=f"unknown_{kind}")
