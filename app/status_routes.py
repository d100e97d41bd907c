"""Health, metrics and the API's description."""

import os
from difflib import get_close_matches
from functools import cache

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from app import metrics, problems
from app.auth import require_key
from app.openapi import PROBLEM_REPLY, SECURITY, describe_api
from app.routes import ROUTES
from app.service import Service
from shortlist.errors import ShortlistError


def status_api(service: Service) -> FastAPI:
    api = FastAPI(title="Shortlist", redoc_url=None, redirect_slashes=False)
    api.openapi = cache(lambda: describe_api(api))  # type: ignore[method-assign]
    metrics_keys = (service.home.metrics_key.encode(), service.home.api_key.encode())

    @api.get("/healthz", summary="The worker is running.")
    async def health() -> dict[str, str | int]:
        return {"status": "ok", "worker": os.getpid()}

    @api.get("/readyz", summary="The worker is warmed up.", responses={503: PROBLEM_REPLY})
    async def readiness() -> dict[str, str | None]:
        if not service.ready.is_set():
            raise ShortlistError("The service is warming up.", "not_ready", 503)
        return {"status": "ready", "model_version": service.model_version}

    @api.get(
        "/metrics",
        summary="Prometheus metrics, under the metrics key or the secret one.",
        response_class=Response,
        responses={200: {"content": {"text/plain": {}}}, 401: PROBLEM_REPLY},
        openapi_extra={"security": SECURITY},
    )
    async def exposition(request: Request) -> Response:
        require_key(request.headers.raw, metrics_keys)
        return Response(metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    api.exception_handler(ShortlistError)(_problem)
    api.exception_handler(HTTPException)(_no_such_route)
    return api


async def _problem(_: Request, error: ShortlistError) -> Response:
    return Response(problems.document(error), error.status, problems.headers(error))


async def _no_such_route(request: Request, error: HTTPException) -> Response:
    if error.status_code == 405:
        reply = await _problem(request, ShortlistError("Use GET.", "method_not_allowed", 405))
        reply.headers.update(error.headers or {})
        return reply
    nearest = get_close_matches(request.scope["path"][:100], ROUTES, n=1)
    hint = f"Did you mean {nearest[0]}?" if nearest else "/docs lists the routes."
    return await _problem(request, ShortlistError(f"No such route. {hint}", "not_found", 404))
