"""What the gateway adds to the pipeline's cost, and how fast one worker takes events.

    python -m benchmarks.gateway HOME [--redis]

HOME is an imported and trained home folder; a copy of it is used. Needs wrk and Linux.
"""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import orjson

from app import runtime
from tests.processes import API_KEY, RedisServer, Shortlist

SECONDS = 5
USERS = 2000
EVENTS_A_BATCH = 100
CYCLE_THROUGH_BODIES = """
local requests, sent = {}, 0
function init(args)
    for body in io.lines(args[1]) do
        requests[#requests + 1] = wrk.format("POST", nil, {Authorization = args[2]}, body)
    end
end
function request()
    sent = sent + 1
    return requests[sent % #requests + 1]
end
"""


def cpu_seconds(process_id: int) -> float:
    fields = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def load(
    service: Shortlist, path: str, bodies: list[dict], connections: int
) -> tuple[float, float]:
    """Requests a second, and the worker's CPU microseconds for each."""
    script, lines = service.folder / "load.lua", service.folder / "bodies.jsonl"
    script.write_text(CYCLE_THROUGH_BODIES)
    lines.write_bytes(b"\n".join(map(orjson.dumps, bodies)))
    options = ["-t1", f"-c{connections}", f"-d{SECONDS}s", "-s", str(script)]
    before = cpu_seconds(service.worker_ids[0])
    command = ["wrk", *options, service.url + path, "--", str(lines), f"Bearer {API_KEY}"]
    report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "Non-2xx" not in report, report
    count = int(re.findall(r"(\d+) requests in", report)[0])
    return count / SECONDS, (cpu_seconds(service.worker_ids[0]) - before) / count * 1e6


def pipeline_microseconds(service: Shortlist, user_ids: list[str]) -> float:
    from feature_store.users import read_states
    from pipeline.recommender import Recommender
    from pipeline.scorer import Scorer
    from shortlist.recommendations import RecommendRequest

    home = service.home()
    version = home.registry.current_version()
    scorer = Scorer(home.registry.load(version) if version else None, home.open_mirror())
    scorer.warm_up()
    recommender = Recommender(scorer, home.config)
    states = read_states(home.store, [f"u:{user_id}" for user_id in user_ids])
    requests = [RecommendRequest(user_id=user_id) for user_id in user_ids]
    for _ in range(2):
        start = time.process_time()
        for request, state in zip(requests, states, strict=True):
            recommender.recommend(request, state)
    return (time.process_time() - start) / len(requests) * 1e6


def measure(service: Shortlist) -> None:
    events = service.home().log.events().select("user_id", "item_id").drop_nulls().collect()
    user_ids = events["user_id"].unique(maintain_order=True).tail(USERS).to_list()
    alone = pipeline_microseconds(service, user_ids)
    print(f"pipeline alone: {alone:.0f} µs")
    for connections in (1, 8):
        rate, cost = load(service, "/v1/recommend", [{"user_id": u} for u in user_ids], connections)
        print(
            f"/v1/recommend, {connections} at a time: {rate:.0f} a second, "
            f"{cost:.0f} µs of worker CPU, {cost - alone:.0f} µs over the pipeline"
        )
    rows = [
        row | {"event": "view"} for row in events.sample(50_000, with_replacement=True).to_dicts()
    ]
    for size in (1, EVENTS_A_BATCH):
        batches = [{"events": rows[at : at + size]} for at in range(0, len(rows), size)]
        rate, cost = load(service, "/v1/events", batches, connections=2)
        print(
            f"/v1/events, batches of {size}: {rate * size:.0f} events a second, "
            f"{cost / size:.0f} µs of worker CPU each"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    parser.add_argument("--redis", action="store_true", help="use a private Redis as the store")
    arguments = parser.parse_args()
    runtime.cache_compiled_kernels()
    runtime.use_one_thread()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis_url = ""
        if arguments.redis:
            server = RedisServer(scratch).start()
            stack.callback(server.kill)
            redis_url = server.url
        service = Shortlist(shutil.copytree(arguments.home, scratch / "home"), redis_url).start()
        stack.callback(service.stop)
        measure(service)


if __name__ == "__main__":
    main()
