"""The tree kernel beside LightGBM's `Booster.predict`, on one thread and 300 candidates.

    python -m benchmarks.tree_scoring HOME

HOME is an imported and trained home folder; a copy is used. The trees are its `home` ranker's.
The rows are the features of real users' candidates, topped up with popular items. Each side gets
them in its own layout, and they take turns. Times are CPU time.
"""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from app import runtime

CANDIDATES, USERS, ROUNDS = 300, 200, 7


def microseconds(predict: Callable, inputs: list) -> float:
    start = time.thread_time()
    for features in inputs:
        predict(features)
    return (time.thread_time() - start) / len(inputs) * 1e6


def measure(folder: Path) -> dict:
    # Only once the libraries have been held to one thread.
    import numpy as np

    from app.home import Home
    from feature_store.users import read_states
    from pipeline.scorer import Scorer
    from ranking.trees import Trees

    home = Home(folder, "")
    model, mirror = home.registry.load(home.registry.current_version()), home.open_mirror()
    scorer, ranker = Scorer(model, mirror), model.rankers["home"]
    users = home.log.view().events().select("user_id").drop_nulls().collect().to_series()
    visitors = [f"u:{user_id}" for user_id in users.unique(maintain_order=True).tail(USERS)]
    allowed, by_feature = np.ones(scorer.items.count, np.bool_), []
    for state in read_states(home.store, visitors):
        query = scorer.query(state, mirror.activity.latest, "home")
        found = [*scorer.retrieve(query, allowed).rows, *scorer.popular(query, allowed, CANDIDATES)]
        rows = np.array([*dict.fromkeys(found)][:CANDIDATES])
        by_feature.append(scorer.features(query, scorer.given(query, rows)).copy())
    by_candidate = [np.ascontiguousarray(features.T) for features in by_feature]
    ours, theirs = Trees(ranker.arrays).predict, partial(ranker.booster.predict, num_threads=1)
    difference = max(np.abs(ours(each) - theirs(each.T)).max() for each in by_feature)
    assert difference < 1e-4, f"The scores differ by {difference}."
    rounds = np.array(
        [
            (microseconds(ours, by_feature), microseconds(theirs, by_candidate))
            for _ in range(ROUNDS)
        ]
    )
    return {
        "trees": ranker.booster.num_trees(),
        "features": len(ranker.feature_names),
        "candidates": min(map(len, by_candidate)),
        "largest_difference": float(f"{difference:.1e}"),
        "kernel_us": round(np.median(rounds[:, 0]), 1),
        "lightgbm_us": round(np.median(rounds[:, 1]), 1),
        "times_as_fast": round(np.median(rounds[:, 1] / rounds[:, 0]), 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    trained = parser.parse_args().home
    runtime.cache_compiled_kernels()
    runtime.use_one_thread()
    with tempfile.TemporaryDirectory() as temp:
        print(json.dumps(measure(shutil.copytree(trained, Path(temp) / "home"))))


if __name__ == "__main__":
    main()
