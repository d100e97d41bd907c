"""The OpenAPI schema: FastAPI's own routes, and those in the table of /v1."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from app import problems
from app.routes import ROUTES

REFERENCE = "#/components/schemas/{model}"
SECURITY: list[dict[str, list]] = [{"key": []}]


def _content(media_type: str, model: type[BaseModel]) -> dict[str, Any]:
    return {"content": {media_type: {"schema": {"$ref": REFERENCE.format(model=model.__name__)}}}}


PROBLEM_REPLY = {"description": "A problem.", **_content(problems.MEDIA_TYPE, problems.Problem)}


def describe_api(api: FastAPI) -> dict[str, Any]:
    schema = get_openapi(title=api.title, version=version("shortlist"), routes=api.routes)
    operations = {
        path: {
            "post": {
                "operationId": route.handler.__name__,
                "summary": route.handler.__doc__,
                "security": SECURITY,
                "requestBody": {"required": True, **_content("application/json", route.body)},
                "responses": {
                    "200": {"description": "Done.", **_content("application/json", route.reply)},
                    "4XX": PROBLEM_REPLY,
                    "5XX": PROBLEM_REPLY,
                },
            }
        }
        for path, route in ROUTES.items()
    }
    models = [model for route in ROUTES.values() for model in (route.body, route.reply)]
    models.append(problems.Problem)
    _, definitions = models_json_schema(
        [(model, "validation") for model in models], ref_template=REFERENCE
    )
    schema["paths"] = operations | schema["paths"]
    schema["components"] = {
        "schemas": definitions["$defs"],
        "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
    }
    return schema
