"""Keys, errors, limits and the API's description, against a running service."""

import json
import re
from pathlib import Path

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.routes import ROUTES
from tests.processes import API_KEY, METRICS_KEY
from tests.two_tastes import event

OPEN = ["/healthz", "/readyz", "/openapi.json", "/docs"]


def problem(reply, status):
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    assert reply.json()["status"] == status
    return reply.json()


def test_keys_guard_every_route_but_the_open_ones(service):
    with httpx.Client(base_url=service.url, trust_env=False) as client:

        def status(method, path, key):
            headers = {"Authorization": f"bearer {key}"} if key else {}
            return client.request(method, path, headers=headers).status_code

        for key in (None, "wrong", API_KEY[:-1], METRICS_KEY):
            assert {status("POST", path, key) for path in ROUTES} == {401}
        keys = (None, "wrong", METRICS_KEY, API_KEY)
        assert [status("GET", "/metrics", key) for key in keys] == [401, 401, 200, 200]
        assert {status("GET", path, None) for path in OPEN} == {200}
        refusal = client.post("/v1/recommend")
    assert problem(refusal, 401)["code"] == "unauthorized"
    assert refusal.headers["www-authenticate"] == "Bearer"
    assert API_KEY not in service.output()


def test_the_schema_and_the_manual_have_every_route(service):
    text = service.workers[0].get("/openapi.json").text
    schema = json.loads(text)
    assert set(schema["paths"]) == {*ROUTES, "/healthz", "/readyz", "/metrics"}
    referenced = set(re.findall(r"#/components/schemas/(\w+)", text))
    assert referenced == set(schema["components"]["schemas"])
    manual = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
    assert [path for path in schema["paths"] if f"{path}`" not in manual] == []


@pytest.mark.parametrize(
    ("path", "body", "status", "code", "words"),
    [
        ("recommend", b'{"userId": 1}', 422, "unknown_field", "`userId`. Did you mean `user_id`?"),
        ("recommend", b'{"limit": 501}', 422, "invalid_request", "500"),
        ("recommend", b'{"limit": NaN}', 422, "invalid_request", "limit"),
        ("recommend", b'{"user_id": "\\ud83d"}', 400, "invalid_json", "column"),
        ("recommend", b'{"filter": ' + b"[" * 50_000, 400, "invalid_json", "recursion"),
        ("recommend", b" " * (2 << 20), 413, "too_large", "1 MB"),
        ("recommend/batch", b'{"requests": [{"limt": 1}]}', 422, "unknown_field", "`limit`?"),
        ("rank", b"{}", 422, "invalid_request", "candidates"),
        ("users/merge", b'{"user_id": "u"}', 422, "invalid_request", "exactly one"),
        ("recomend", b"{}", 404, "not_found", "/v1/recommend?"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_gets_a_problem_that_names_the_cause(
    service, path, body, status, code, words
):
    with service.client() as client:
        found = problem(client.post(f"/v1/{path}", content=body), status)
    assert found["code"] == code
    assert words in found["detail"]


def test_a_wrong_method_names_the_right_one(service):
    client = service.workers[0]
    for reply, allowed in ((client.get("/v1/recommend"), "POST"), (client.post("/readyz"), "GET")):
        assert problem(reply, 405)["code"] == "method_not_allowed"
        assert allowed in reply.headers["allow"]


def test_one_bad_event_is_rejected_by_its_index_and_the_others_count(service):
    before = service.metric("shortlist_events_total", outcome="accepted")
    for worker, item_id in enumerate(["tea-0", "tea-1"]):
        reply = service.send({"item_id": "tea-2"}, event(4711, item_id), worker=worker)
        assert (reply["accepted"], [r["index"] for r in reply["rejected"]]) == (1, [0])
    assert not {"tea-0", "tea-1"} & set(service.listed(user_id="4711", limit=200))
    assert service.metric("shortlist_events_total", outcome="accepted") == before + 2


ODD = st.sampled_from(
    [
        *(None, True, -1, 0, 1.5, 2**63, 10**400, 1e308, float("nan")),
        *("", "\ud83d", "\0", "odd", "$in", "price"),
        *("9999-12-31T23:59:59Z", "0001-01-01", "1970-01-01"),
    ]
)
VALUES = st.recursive(
    ODD, lambda inner: st.lists(inner) | st.dictionaries(ODD.map(str), inner), max_leaves=4
)
LISTING = ["user_id", "anonymous_id", "surface", "limit", "item_ids", "exclude", "filter", "boost"]
LISTING += ["context", "fields", "cursor", "explain", "timestamp"]
SHAPES = {
    "recommend": (None, {}, LISTING),
    "rank": (None, {"candidates": ["tea-1", "odd"]}, [*LISTING, "candidates"]),
    "recommend/batch": ("requests", {}, LISTING),
    "events": ("events", event("odd", "odd"), ["timestamp", "value", "context", "event", "query"]),
    "items": ("items", {"item_id": "odd"}, ["group_id", "available_from", "odd", "", "\ud83d"]),
    "users": ("users", {"user_id": "odd"}, ["user_id", "odd", ""]),
    "users/merge": (None, {"user_id": "odd"}, ["anonymous_id", "from_user_id"]),
}


@pytest.mark.parametrize("path", SHAPES)
def test_odd_input_is_never_a_server_error(service, path):
    field, usual, names = SHAPES[path]

    @settings(max_examples=120, derandomize=True, deadline=None, database=None)
    @given(st.dictionaries(st.sampled_from(names), VALUES, max_size=2))
    def check(changes):
        body = {field: [usual | changes]} if field else usual | changes
        reply = service.workers[0].post(f"/v1/{path}", content=json.dumps(body))
        assert reply.status_code < 500, service.output()

    check()
    service.post("items/delete", {"item_ids": ["odd"]})
    assert service.recommend(1, user_id="odd")["tier"] == "ranker"
    service.home().archive()
    assert "Traceback" not in service.output()
