"""Two changes to uvicorn's HTTP.

The usual request is read and answered without ASGI's messages, which take two system calls for a
reply, and so wake the caller twice. And a request's head is limited, which uvicorn would gather
without end, before any key is checked.
"""

from starlette.types import Receive, Send
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from app import problems
from shortlist.limits import MAX_HEAD_BYTES

Headers = list[tuple[bytes, bytes]]


def body_at_hand(receive: Receive, max_bytes: int) -> bytes | None:
    """A request's body, if all of it has come and it is not too long."""
    cycle = getattr(receive, "__self__", None)
    is_whole = type(cycle) is RequestResponseCycle and not cycle.more_body
    return bytes(cycle.body) if cycle and is_whole and len(cycle.body) <= max_bytes else None


def sent_at_once(send: Send, status: int, headers: Headers, body: bytes) -> bool:
    """Sends a whole reply, if it is the usual kind on a connection that stays open."""
    cycle = getattr(send, "__self__", None)
    if (
        type(cycle) is not RequestResponseCycle
        or not cycle.keep_alive
        or cycle.disconnected
        or cycle.flow.write_paused
        or cycle.scope["method"] != "POST"
    ):
        return False
    lines = b"\r\n".join(map(b": ".join, cycle.default_headers + headers))
    cycle.transport.write(b"%b%b\r\n\r\n%b" % (STATUS_LINE[status], lines, body))
    cycle.response_started = cycle.response_complete = True
    cycle.on_response()
    return True


class HeadLimitProtocol(HttpToolsProtocol):
    # Bytes read since the last head ended, or the last part of a body: so trailers count too.
    _head_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.transport.write(_head_refusal())
            self.transport.close()

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)


def _head_refusal() -> bytes:
    message = f"The URL and headers are over {MAX_HEAD_BYTES >> 10} KB. Send fewer."
    body = problems.document(problems.Refusal("head_too_large", message))
    head = (
        f"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-type: {problems.MEDIA_TYPE}\r\n"
        f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
    )
    return head.encode() + body
