"""How fast the console's pages load on a large shop, and what they cost the lists beside them.

    python -m benchmarks.console [--keep FOLDER] [--short]

The shop has 100,000 items, 1,000,000 events, 50,000 users, and an experiment with 100,000 lists.
`--keep` saves the training for the next run; `--short` is a tenth of the size. Needs Chromium.
"""

import argparse
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from app import runtime
from benchmarks.harness import cpu_seconds, readers, serving
from event_log.schema import SERVED, TIME
from tests.browser import chromium, strict_page
from tests.console import PAGES, Console, add_twin_model, fragment, readers_of, settle, sign_in
from tests.processes import Shortlist

CONFIG = "experiments: {trial: {variants: {usual: {}, varied: {diversity: 0.3}}}}\n"
SCENARIO = {"user_id": "tea-fan-1", "item": "item-77", "filter": '{"price": {"$lte": 50}}'}
LISTS_A_SECOND, ROUNDS, DAYS = 100, 5, 90


def build(folder: Path, item_count: int) -> None:
    random, now, count = np.random.default_rng(0), int(time.time()), 10 * item_count
    row = pl.col("row")
    items = pl.select(row=pl.int_range(item_count)).select(
        item_id=pl.format("item-{}", row),
        title=pl.format("Style{} colour{} thing{}", row % 97, row % 13, row % 1009),
        category=pl.format("category-{}", row % 200),
        brand=pl.format("brand-{}", row % 1500),
        price=row % 9900 / 100 + 1,
    )
    users = (random.random(count) ** 2 * item_count / 2).astype(int)
    # A user keeps to a few categories, and to their popular items.
    rows = (random.random(count) ** 3 * item_count / 200).astype(int) * 200
    rows += (users + random.integers(3, size=count)) % 200
    events = pl.DataFrame({"user": users, "row": rows}).select(
        user_id=pl.format("tea-fan-{}", "user"),  # As the harness's readers name them.
        item_id=pl.format("item-{}", row),
        event=pl.Series(random.choice(["view", "click", "purchase"], count, p=[0.8, 0.15, 0.05])),
        timestamp=pl.Series(np.sort(random.integers(now - DAYS * 86_400, now, count))),
    )
    shortlist = Shortlist(folder / "home")
    items.write_parquet(folder / "items.parquet")
    events.write_parquet(folder / "events.parquet")
    shortlist.run(
        "import", "--events", folder / "events.parquet", "--items", folder / "items.parquet"
    )
    shortlist.run("train")
    home = shortlist.home()
    add_twin_model(home)
    home.config_path.write_text(CONFIG)
    lists = events.tail(item_count).select(
        "user_id",
        request_id=pl.int_range(pl.len()).cast(pl.String),
        item_ids=pl.concat_list("item_id"),
        variant=pl.when(pl.col("user_id").hash() % 2 == 0)
        .then(pl.lit("usual"))
        .otherwise(pl.lit("varied")),
        unit="user_id",
        received=pl.from_epoch(pl.col("timestamp") - 1).cast(TIME),
        first_position=pl.lit(1, pl.Int32),
        **{
            k: pl.lit(v)
            for k, v in {"surface": "home", "tier": "ranker", "experiment": "trial"}.items()
        },
    )
    served = pl.concat([pl.DataFrame(schema=SERVED), lists], how="diagonal")
    home.log.append({"served": served}, "benchmark", [0])


def page_times(service: Shortlist) -> None:
    """From navigation to the load event, and to the last part. The reader starts at sign-in."""
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in PAGES}
    with chromium() as browser, strict_page(browser) as page:
        sign_in(page, service)
        for _ in range(1 + ROUNDS):
            for name, path in PAGES.items():
                page.goto("about:blank")
                start = time.perf_counter()
                page.goto(f"{service.url}{path}#{fragment(**SCENARIO)}")
                loaded = time.perf_counter() - start
                settle(page)
                times[name].append((loaded, time.perf_counter() - start))
                assert not page.locator(".notice.error:visible").count(), name
    print("Seconds       first: loaded, complete   later (median): loaded, complete")
    for name, (first, *later) in times.items():
        usual = [statistics.median(column) for column in zip(*later, strict=True)]
        print(f"{name:12}{first[0]:15.2f}{first[1]:10.2f}{usual[0]:25.2f}{usual[1]:10.2f}")


def tour(service: Shortlist, console: Console) -> dict[str, Callable[[], object]]:
    left, right = service.home().registry.versions()
    parts = {
        "board": {},
        "funnel": {},
        "traffic": {"window": "6h"},
        "health": {"afresh": "yes"},
        "items": {"q": "colour3 thing"},
        "visitors": {"q": "fan-12"},
        "arrivals": {},
        "report": {"version": left},
        "comparison": {"left": left, "right": right},
        "experiment": {},
    }
    return {f"page {name}": partial(console.page, name) for name in PAGES} | {
        f"part {name}": partial(console.part, name, SCENARIO, **fields)
        for name, fields in parts.items()
    }


def beside_lists(service: Shortlist, label: str, work: Callable[[], object]) -> None:
    with readers(service, LISTS_A_SECOND) as load:
        work()
    print(label, load.replies[0].summary())


def costs(service: Shortlist) -> None:
    """With no browser, which would take a core from the worker."""

    def browse(rounds: int) -> None:
        steps = tour(service, Console(service))
        for step in [*steps.values()] * rounds:
            step()
            time.sleep(0.1)

    print("Lists' latency, ms            p50    p99    max  below ranker")
    beside_lists(service, "warming up", partial(time.sleep, 3))
    beside_lists(service, "console closed", partial(time.sleep, 10))
    beside_lists(service, "console first opened", partial(browse, 1))
    beside_lists(service, "console in constant use", partial(browse, ROUNDS))
    print("Each step, ms             its time  the worker's CPU")
    for name, step in tour(service, Console(service)).items():
        start, before = time.perf_counter(), cpu_seconds(service.worker_ids[0])
        for _ in range(2 * ROUNDS):
            step()
        spent = time.perf_counter() - start, cpu_seconds(service.worker_ids[0]) - before
        print(f"{name:26}" + "".join(f"{500 * seconds / ROUNDS:8.0f}" for seconds in spent))
    (reader,) = readers_of(service)
    memory = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{reader}/status").read_text())[1]
    print(f"The reader holds {int(memory) >> 10} MB of its own, with both models loaded.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--short", action="store_true")
    options = parser.parse_args()
    runtime.cache_compiled_kernels()
    with tempfile.TemporaryDirectory() as temp:
        shop = options.keep or Path(temp)
        if not (shop / "home" / "shortlist.yaml").exists():
            build(shop, 10_000 if options.short else 100_000)
        for measure in (page_times, costs):
            with serving(shop / "home", Path(temp) / measure.__name__, "embedded", 1) as (
                service,
                _,
            ):
                measure(service)


if __name__ == "__main__":
    main()
