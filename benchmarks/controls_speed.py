"""What filters, surfaces, /v1/rank and paging cost against a plain request, and batch's speed.

    python -m benchmarks.controls_speed [--items 100000] [--redis] [--batch DATASET]

Requests go over HTTP to one worker, on a made-up shop. DATASET is a folder with events.parquet,
and perhaps items.parquet and users.parquet. Needs wrk and Linux.
"""

import argparse
import json
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl

from app import runtime
from benchmarks.gateway import load
from tests.processes import RedisServer, Shortlist

TASTES, BASKETS_A_USER, BASKET_SIZE = 50, 6, 4
USERS = 1000
ROUNDS = 3
BATCH_LISTS = 40_000


def write_shop(folder: Path, item_count: int) -> None:
    """Each user buys mostly from one category. `lot` runs evenly from 0 to 9,999."""
    rng, numbers = np.random.default_rng(0), np.arange(item_count)
    user_count = max(USERS, item_count // 4)
    items = {
        "item_id": numbers.astype(str),
        "category": [f"c{number % TASTES}" for number in numbers],
        "seller": [f"u{user}" for user in rng.integers(user_count, size=item_count)],
        "lot": rng.permutation(item_count) * 10_000 // item_count,
    }
    pl.DataFrame(items).write_parquet(folder / "items.parquet")
    users = np.arange(user_count).repeat(BASKETS_A_USER * BASKET_SIZE)
    tastes = np.where(rng.random(len(users)) < 0.8, users, rng.permutation(users)) % TASTES
    places = (rng.random(len(users)) ** 3 * (item_count // TASTES)).astype(int)
    ages = rng.integers(90 * 86_400, size=len(users) // BASKET_SIZE).repeat(BASKET_SIZE)
    events = {
        "user_id": [f"u{user}" for user in users],
        "item_id": (places * TASTES + tastes).astype(str),
        "event": "purchase",
        "timestamp": int(time.time()) - ages,
    }
    pl.DataFrame(events).write_parquet(folder / "events.parquet")


def trained(home: Path, dataset: Path, redis_url: str) -> Shortlist:
    service = Shortlist(home, redis_url)
    files = {name: dataset / f"{name}.parquet" for name in ("events", "items", "users")}
    service.run("import", *(f"--{name}={path}" for name, path in files.items() if path.exists()))
    service.run("train")
    return service


def cases(service: Shortlist, item_count: int) -> dict[str, list[dict]]:
    rng = np.random.default_rng(1)
    users = [{"user_id": f"u{user}"} for user in range(USERS)]

    def some_items(count: int) -> list[str]:
        return rng.choice(item_count, count, replace=False).astype(str).tolist()

    found = {"home": users}
    for share, lots in (("50%", 5000), ("1%", 100), ("0.01%", 1)):
        found[f"filter, {share}"] = [user | {"filter": {"lot": {"$lt": lots}}} for user in users]
        # A bound that differs with each request, so that no mask is reused.
        found[f"filter, {share}, never the same"] = [
            user | {"filter": {"lot": {"$lt": lots - rng.random()}}} for user in users
        ]
    not_own = {"seller": {"$ne": {"$user": "user_id"}}}
    return found | {
        "filter, not the user's own": [user | {"filter": not_own} for user in users],
        "similar": [user | {"surface": "similar", "item_ids": some_items(1)} for user in users],
        "cart": [user | {"surface": "cart", "item_ids": some_items(3)} for user in users],
        "rank, 300 candidates": [user | {"candidates": some_items(300)} for user in users],
        "second page": [user | {"cursor": service.recommend(**user)["cursor"]} for user in users],
    }


def measure_requests(service: Shortlist, item_count: int, rounds: int) -> None:
    bodies = cases(service, item_count)
    routes = {name: "rank" if name.startswith("rank") else "recommend" for name in bodies}
    runs = [
        {name: load(service, f"/v1/{routes[name]}", bodies[name], 1) for name in bodies}
        for _ in range(rounds)
    ]
    print("| Request | µs | Against home | Worker CPU against home | Tier |", "|---" * 5, sep="\n")
    for name in bodies:
        rate = statistics.median(run[name][0] for run in runs)
        cost = statistics.median(run["home"][0] / run[name][0] for run in runs)
        cpu = statistics.median(run[name][1] / run["home"][1] for run in runs)
        tier = service.post(routes[name], bodies[name][0])["tier"]
        print(f"| {name} | {1e6 / rate:.0f} | {cost:.2f}x | {cpu:.2f}x | {tier} |")


def measure_batch(service: Shortlist, scratch: Path) -> None:
    """Lists each known user many times over, and times the second half, with the final write."""
    from app.commands.batch import Opener
    from shortlist.recommendations import RecommendRequest
    from training.batch import CHUNK_USERS, write_lists
    from training.recipients import known_users

    whole = json.loads(service.run("batch", "--json", "--out", scratch / "all.parquet").stdout)
    print(
        f"batch: {whole['users']:,} lists in {whole['seconds']} s with start-up, {whole['tiers']}"
    )
    home = service.home()
    opener = Opener(home.folder, home.redis_url, home.registry.current_version())
    user_ids = np.resize(known_users(home.log.view()), BATCH_LISTS).tolist()
    request, out = RecommendRequest(surface="email"), scratch / "many.parquet"
    times: list[float] = []
    write_lists(opener, request, user_ids, out, 2, lambda _: times.append(time.perf_counter()))
    timed = len(times) // 2
    rate = timed * CHUNK_USERS / (time.perf_counter() - times[-timed - 1])
    print(f"batch: {rate:,.0f} lists a second on 2 cores, after start-up")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000, help="0 skips the requests")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--redis", action="store_true", help="use a private Redis as the store")
    parser.add_argument("--batch", type=Path, metavar="DATASET")
    arguments = parser.parse_args()
    runtime.cache_compiled_kernels()
    with ExitStack() as stack:
        scratch, redis_url = Path(stack.enter_context(tempfile.TemporaryDirectory())), ""
        if arguments.redis:
            server = RedisServer(scratch).start()
            stack.callback(server.kill)
            redis_url = server.url
        if arguments.items:
            write_shop(scratch, arguments.items)
            service = trained(scratch / "shop", scratch, redis_url).start()
            try:
                measure_requests(service, arguments.items, arguments.rounds)
            finally:
                service.stop()
        if arguments.batch:
            service = trained(scratch / "batch", arguments.batch, redis_url)
            runtime.use_one_thread()
            measure_batch(service, scratch)


if __name__ == "__main__":
    main()
