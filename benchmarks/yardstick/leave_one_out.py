# /// script
# requires-python = ">=3.11"
# dependencies = ["httpx", "numpy", "polars"]
# ///
"""The next-item papers' protocol, through HTTP: hold out each user's last item, rank the catalogue.

It is for logs in which every user's last event shares the last timestamp. Unlike the papers'
models, the service may also train on the item before the last.
"""

import argparse
import sys
from pathlib import Path

import polars as pl
import protocol
import service


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--command", default="shortlist", help="how to start the service's CLI")
    parser.add_argument("--at-least", type=float, default=0, help="fail below this NDCG@10")
    args = parser.parse_args()

    events = protocol.read_events(args.dataset)
    last, shift = events["second"][-1], service.weeks_to_present(events)
    held = events.filter(pl.col("second") == last).select("user_id", "item_id").rows()
    asked = [protocol.Question(user, last, [], [], frozenset([item])) for user, item in held]
    past = service.shifted(events.filter(pl.col("second") < last), shift)
    with service.running(args.command, args.dataset, past, redis=True) as live:
        requests = ({"user_id": q.user_id, "timestamp": last + shift} for q in asked)
        replies = [live.post("/v1/recommend", request) for request in requests]
    result = protocol.score(asked, [[item["item_id"] for item in r["items"]] for r in replies])
    print(
        f"{args.dataset.name}: NDCG@10 {result['ndcg']} ± {result['ndcg_se']},"
        f" HR@10 {result['recall']}"
    )
    sys.exit(result["ndcg"] < args.at_least)


if __name__ == "__main__":
    main()
