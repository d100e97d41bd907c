# /// script
# requires-python = ">=3.11"
# dependencies = ["httpx", "numpy", "polars"]
# ///
"""Time a service beside the conventional one (conventional.py) on one dataset. Needs wrk.

Both run one worker on defaults, each with its own Redis, and are loaded in turn over loopback,
with requests that cycle through real users. Only full lists from the ranker count.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import protocol
import service

HERE = Path(__file__).parent
ROUNDS = 3
SECONDS = 6
USERS = 5000
RANKED_SHARE = 0.999


def load(live: service.Service, bodies: Path, connections: int) -> dict[str, float]:
    command = ["wrk", "-t1", f"-c{connections}", f"-d{SECONDS}s", "-s", HERE / "load.lua"]
    target = [f"{live.url}/v1/recommend", "--", bodies, service.API_KEY]
    output = subprocess.run([*command, *target], check=True, capture_output=True, text=True)
    return json.loads(output.stdout.splitlines()[-1])


def measure(live: service.Service, bodies: Path) -> dict[str, float]:
    alone, busy = load(live, bodies, connections=1), load(live, bodies, connections=8)
    return {
        "ranked/s": busy["ranked_per_s"],
        "ranked share": busy["ranked_share"],
        "p50 ms": alone["p50_ms"],
        "p99 ms": alone["p99_ms"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--command", default="shortlist", help="how to start the service's CLI")
    parser.add_argument("--baseline", default=f"uv run -q --script {HERE / 'conventional.py'}")
    parser.add_argument("--embedded", action="store_true", help="the service runs without Redis")
    parser.add_argument(
        "--at-least", type=float, default=0, help="fail below this throughput ratio"
    )
    args = parser.parse_args()

    log = protocol.read_events(args.dataset)
    events = service.shifted(log, service.weeks_to_present(log))
    users = log["user_id"].reverse().unique(maintain_order=True).head(USERS).shuffle(seed=0)
    with (
        tempfile.NamedTemporaryFile("w") as bodies,
        service.running(args.baseline, args.dataset, events, redis=True) as theirs,
        service.running(args.command, args.dataset, events, redis=not args.embedded) as ours,
    ):
        for user in users:
            print(
                json.dumps({"user_id": user, "surface": "home", "limit": protocol.K}), file=bodies
            )
        bodies.flush()
        rounds = [[measure(s, Path(bodies.name)) for s in (ours, theirs)] for _ in range(ROUNDS)]

    for side, (name, live) in enumerate((("service", ours), ("conventional", theirs))):
        medians = {key: statistics.median(r[side][key] for r in rounds) for key in rounds[0][side]}
        figures = ", ".join(f"{key} {value:.5g}" for key, value in medians.items())
        print(f"{name}: {figures}, import {live.import_s:.1f} s, train {live.train_s:.1f} s")
    throughput = statistics.median(a["ranked/s"] / b["ranked/s"] for a, b in rounds)
    tail = statistics.median(b["p99 ms"] / a["p99 ms"] for a, b in rounds)
    share = statistics.median(a["ranked share"] for a, _ in rounds)
    print(f"{throughput:.2f}x the throughput, p99 {tail:.2f}x lower, {share:.2%} ranked")
    sys.exit(throughput < args.at_least or tail < 1 or share < RANKED_SHARE)


if __name__ == "__main__":
    main()
