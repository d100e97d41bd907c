"""The ASGI application.

The routes under /v1 are answered here, straight from uvicorn: a framework's routing, middleware
and injection would cost about as much as making the list. FastAPI serves the rest.
"""

import logging

import orjson
from starlette.types import Receive, Scope, Send

from app import metrics, problems
from app.auth import require_key
from app.routes import ROUTES, Route
from app.service import Service
from app.status_routes import status_api
from shortlist.errors import ShortlistError

JSON = (b"content-type", b"application/json")

logger = logging.getLogger("shortlist")


class Gateway:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._keys = (service.home.api_key.encode(),)
        self._status_api = status_api(service)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = ROUTES.get(scope["path"])
        if route is None:
            await self._status_api(scope, receive, send)
            return
        service = self._service
        try:
            require_key(scope["headers"], self._keys)
            if scope["method"] != "POST":
                raise ShortlistError("Use POST, with a JSON body.", "method_not_allowed", 405)
            message = route.parse(route.body, await _read_body(scope, receive, route))
            if not service.ready.is_set():
                await service.ready.wait()
            body = orjson.dumps(await route.handler(service, message))
            status, headers = 200, [JSON]
        except Exception as error:
            problem = error if isinstance(error, ShortlistError) else _internal(error, scope)
            metrics.ERRORS.labels(problem.code).inc()
            status, body = problem.status, problems.document(problem)
            allowed = {"allow": "POST"} if status == 405 else {}
            headers = [
                (name.encode(), value.encode())
                for name, value in (problems.headers(problem) | allowed).items()
            ]
        headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})


async def _read_body(scope: Scope, receive: Receive, route: Route) -> bytes:
    chunks, size = [], 0
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise ShortlistError("The connection closed before the body ended.", "cut_off", 400)
        chunks.append(message["body"])
        size += len(message["body"])
        if size > route.max_bytes:
            raise ShortlistError(
                f"The body is over {route.max_bytes >> 20} MB, the limit for {scope['path']}. "
                "Send less at a time.",
                code="too_large",
                status=413,
            )
        if not message.get("more_body"):
            return b"".join(chunks)


def _internal(error: Exception, scope: Scope) -> ShortlistError:
    logger.error("%s failed.", scope["path"], exc_info=error)
    return ShortlistError("The service failed; its log has the cause.", "internal_error", 500)
