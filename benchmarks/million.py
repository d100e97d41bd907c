"""Serving a synthetic shop of 100,000 items and one of a million. Needs Linux.

    python -m benchmarks.million FOLDER [--sizes medium large] [--parts tails kinds swap memory]

FOLDER holds a trained home folder for each size, on the embedded store. One that is missing is
made with benchmarks/synthetic.py, imported and trained. Only copies are served.
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np

from benchmarks.harness import children, cpu_seconds
from benchmarks.load import Load, Stream, run
from benchmarks.synthetic import write_shop
from tests.processes import Shortlist

# Items, which are as many as users, and events.
SIZES = {"medium": (100_000, 2_000_000), "large": (1_000_000, 20_000_000)}
PARTS = ("tails", "kinds", "swap", "memory")
CONFIG = """
time_budget_ms: 5000
surfaces:
  exploring: {from: home, explore: {position: 3, random_share: 0.01}}
  ruled: {from: home, new_items: {position: 4}, caps: [{attribute: category, most: 2}]}
"""
EVENTS_A_SECOND, CHANGES_A_SECOND, EVENTS_A_BATCH = 1000, 20, 10
# Enough to write to nearly every page of the counters, each of which a worker then holds alone.
WEARING_EVENTS = 200_000


class Traffic:
    """Users and items are drawn evenly, which is harder on caches than a real shop's skew."""

    def __init__(self, service: Shortlist, size: int) -> None:
        self._service, self._size, self._random = service, size, Random(0)

    def item(self) -> str:
        return f"item-{self._random.randrange(self._size)}"

    def lists(self, more: Callable[[], dict] = dict, count: int = 20_000) -> Stream:
        bodies = [self._user() | more() for _ in range(count)]
        route = "/v1/rank" if "candidates" in bodies[0] else "/v1/recommend"
        return Stream(self._service.port, route, bodies, connections=8)

    def events(self, count: int, batch: int) -> Stream:
        def event() -> dict:
            kind = self._random.choices(["view", "impression", "purchase"], [12, 7, 1])[0]
            return self._user() | {"item_id": self.item(), "event": kind}

        bodies = [{"events": [event() for _ in range(batch)]} for _ in range(count // batch)]
        return Stream(self._service.port, "/v1/events", bodies, EVENTS_A_SECOND / batch, 4)

    def writes(self, seconds: float) -> tuple[Stream, Stream]:
        """Events, and changes of price or stock, of which every tenth adds an item instead."""
        random, changes = self._random, []
        for number in range(int(seconds * CHANGES_A_SECOND) + 1):
            change = {"item_id": self.item(), "price": random.randrange(1, 200)}
            change["available"] = random.random() < 0.9
            if number % 10 == 0:
                change |= {"item_id": f"new-{random.random()}", "title": "Bada Kilo"}
            changes.append({"items": [change]})
        events = self.events(int(seconds * EVENTS_A_SECOND), EVENTS_A_BATCH)
        return events, Stream(self._service.port, "/v1/items", changes, CHANGES_A_SECOND)

    def kinds(self) -> dict[str, Callable[[], dict]]:
        """Each filter and boost draws new values for every request."""
        random = self._random

        def brand() -> str:
            return f"brand-{random.randrange(self._size // 100)}"

        def category() -> str:
            return f"category-{random.randrange(200)}"

        def price() -> dict:
            return {"$lte": round(random.lognormvariate(3.2, 0.9), 2)}

        return {
            "home": dict,
            "similar": lambda: {"surface": "similar", "item_ids": [self.item()]},
            "cart": lambda: {"surface": "cart", "item_ids": [self.item(), self.item()]},
            "rank 100": lambda: {"candidates": [self.item() for _ in range(100)]},
            "one brand": lambda: {"filter": {"brand": brand()}},
            "all but one brand": lambda: {"filter": {"brand": {"$ne": brand()}}},
            "category and price": lambda: {"filter": {"category": category(), "price": price()}},
            "any price bound": lambda: {"filter": {"price": price()}},
            "boost": lambda: {"boost": [{"when": {"brand": brand()}, "factor": 5}]},
            "exploration": lambda: {"surface": "exploring"},
            "caps and a new item": lambda: {"surface": "ruled"},
        }

    def _user(self) -> dict:
        return {"user_id": f"user-{self._random.randrange(self._size)}"}


def tails(service: Shortlist, traffic: Traffic, seconds: float) -> dict:
    """Full load is what one worker answers flat out while the writes flow."""
    full, *_ = run(seconds / 2, traffic.lists(), *traffic.writes(seconds / 2))
    paced = replace(traffic.lists(), rate=full.per_second / 2, connections=32)
    half, *writes = run(seconds, paced, *traffic.writes(seconds))
    failed_writes = sum(each.failed for each in writes)
    return {"full": full.summary(), "half": half.summary(), "failed_writes": failed_writes}


def kinds(service: Shortlist, traffic: Traffic, seconds: float) -> dict:
    """One request at a time, while the writes flow."""
    figures, (worker,) = {}, children(service, "app.worker")
    for name, more in traffic.kinds().items():
        lists, before = replace(traffic.lists(more, 3000), connections=1), cpu_seconds(worker)
        replies, *_ = run(seconds / 10, lists, *traffic.writes(seconds / 10))
        figures[name] = {
            "p50_ms": round(replies.milliseconds(50), 2),
            "p99_ms": round(replies.milliseconds(99), 2),
            "cpu_ms": round((cpu_seconds(worker) - before) * 1000 / len(replies), 2),
            "failed": replies.failed + replies.below_ranker,
        }
    return figures


def swap(service: Shortlist, traffic: Traffic, seconds: float) -> dict:
    registry = service.home().registry
    former = registry.current_version()
    version = registry.add(registry.load(former), registry.report(former))
    paced = replace(traffic.lists(), rate=300, connections=32)
    with Load(paced, *traffic.writes(60)) as load:
        registry.promote(version)
        promoted = time.monotonic()
        service.wait_for_model(version)
        took = time.monotonic() - promoted
        time.sleep(2)  # The old mirror is freed, and the new one's pages are first read.
    latencies = load.replies[0].latency[load.replies[0].due > promoted] * 1000
    return {
        "seconds": round(took, 1),
        "p99_ms": round(np.percentile(latencies, 99), 1),
        "max_ms": round(latencies.max(), 1),
        "failed": load.replies[0].failed,
    }


def memory(service: Shortlist, size: int, seconds: float) -> dict:
    """In MB, after the same traffic to one worker and to two.

    The keeper is left out: there is one either way, and its size swings as it saves snapshots.
    """
    figures = {}
    for workers in (1, 2):
        service.start(workers)
        traffic = Traffic(service, size)
        for body in traffic.events(WEARING_EVENTS, 1000).bodies:
            service.post("events", body)
        lists = replace(traffic.lists(count=100_000), connections=16)
        run(seconds, lists, *traffic.writes(seconds))
        figures[workers] = [megabytes(worker) for worker in children(service, "app.worker")]
        service.stop()
    (first,), both = figures.values()
    return {
        "one": first,
        "two": both,
        "added_by_pss": round(sum(each["pss"] for each in both) / first["pss"] - 1, 3),
        "added_by_uss": round(max(each["uss"] for each in both) / first["uss"], 3),
        "added_by_anonymous": round(max(each["anonymous"] for each in both) / first["pss"], 3),
    }


def megabytes(process_id: int) -> dict[str, int]:
    """USS also counts a file's pages that no other worker happens to have read."""
    lines = Path(f"/proc/{process_id}/smaps_rollup").read_text().splitlines()[1:]
    sizes = {name.lower()[:-1]: int(size) * 1024 / 1e6 for name, size, _ in map(str.split, lines)}
    sizes["uss"] = sizes["private_clean"] + sizes["private_dirty"]
    return {name: round(sizes[name]) for name in ("rss", "pss", "uss", "anonymous")}


def trained(folder: Path, items: int, events: int) -> Path:
    if not (folder / "models").exists():
        with tempfile.TemporaryDirectory() as files:
            Shortlist(folder).run("import", *write_shop(Path(files), items, items, events))
        Shortlist(folder).run("train")
    return folder


def copy(source: str, target: str) -> None:
    """Files that never change are linked, as the large shop has gigabytes of them."""
    (os.link if source.endswith((".npy", ".parquet")) else shutil.copy2)(source, target)


def measure(home: Path, size: int, parts: list[str], seconds: float) -> dict:
    figures: dict = {}
    with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
        service = Shortlist(shutil.copytree(home, Path(scratch) / "home", copy_function=copy))
        (service.folder / "shortlist.yaml").write_text(CONFIG)
        service.home().sync()
        try:
            if timed := [part for part in (tails, kinds, swap) if part.__name__ in parts]:
                started = time.monotonic()
                service.start()
                figures["start_seconds"] = round(time.monotonic() - started, 1)
                traffic = Traffic(service, size)
                run(2, traffic.lists(), *traffic.writes(2))
                figures |= {part.__name__: part(service, traffic, seconds) for part in timed}
                service.stop()
            if "memory" in parts:
                figures["memory"] = memory(service, size, seconds)
        finally:
            service.stop()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seconds", type=float, default=20, help="The length of a timed run.")
    options, figures = parser.parse_args(), {}
    for name in options.sizes:
        parts = [part for part in options.parts if name == "large" or part != "memory"]
        home = trained(options.folder / name, *SIZES[name])
        figures[name] = measure(home, SIZES[name][0], parts, options.seconds)
        for part, measured in figures[name].items():
            print(name, part, json.dumps(measured).replace("},", "},\n  "), flush=True)
    if "tails" in options.parts and figures.keys() == SIZES.keys():
        medium, large = (figures[name]["tails"]["half"]["p50_ms"] for name in SIZES)
        print(f"p50 at a million items is {large / medium:.2f} times that at 100,000.")


if __name__ == "__main__":
    main()
