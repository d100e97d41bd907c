"""Errors as RFC 9457 problem documents."""

from http import HTTPStatus

import orjson
from pydantic import BaseModel, Field

from shortlist.errors import ShortlistError

MEDIA_TYPE = "application/problem+json"
HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


class Problem(BaseModel):
    title: str
    status: int
    code: str = Field(description="Stable: branch on this.")
    detail: str = Field(description="The cause and the mend, for a person.")


def document(error: ShortlistError) -> bytes:
    detail = str(error).encode(errors="backslashreplace").decode()
    title = HTTPStatus(error.status).phrase
    return orjson.dumps(
        {"title": title, "status": error.status, "code": error.code, "detail": detail}
    )


def headers(error: ShortlistError) -> dict[str, str]:
    return {"content-type": MEDIA_TYPE, **HEADERS.get(error.status, {})}
