"""Bearer keys."""

from collections.abc import Iterable, Sequence
from hmac import compare_digest

from shortlist.errors import ShortlistError


def require_key(headers: Iterable[tuple[bytes, bytes]], keys: Sequence[bytes]) -> None:
    for name, value in headers:
        if name == b"authorization" and value[:7].lower() == b"bearer ":
            for key in keys:
                if compare_digest(value[7:].lstrip(), key):
                    return
    raise ShortlistError(
        "The key is missing or wrong. Send `Authorization: Bearer KEY`, with the value of "
        "SHORTLIST_API_KEY, or of api.key in the service's home folder.",
        code="unauthorized",
        status=401,
    )
