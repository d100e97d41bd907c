"""Fits LightGBM lambdarank on one intent's rows."""

from collections.abc import Mapping
from typing import Any

import lightgbm
import numpy as np

from ranking.feature_group import RISES
from ranking.ranker import Ranker
from training.rows import TOP_LABEL, Group, Rows

FEWEST_GROUPS, FEWEST_USERS = 50, 5
MOST_TREES, FEWEST_TREES, PATIENCE = 250, 40, 40
HELD_OUT_ONE_IN = 6

PARAMETERS: dict[str, Any] = {
    "objective": "lambdarank",
    "label_gain": list(range(TOP_LABEL + 1)),
    "lambdarank_truncation_level": 20,
    "metric": "ndcg",
    "eval_at": [10],
    "learning_rate": 0.06,
    "num_leaves": 31,
    "min_data_in_leaf": 200,
    "feature_fraction": 0.4,
    "lambda_l2": 10.0,
    "extra_trees": False,
    # What the tree kernel needs.
    "max_bin": 63,
    "use_missing": False,
    # One thread a ranker: OpenMP's threads crawl when anything else wants a core.
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


def has_enough(rows: Rows) -> bool:
    users = {group.user for group in rows.groups}
    return len(rows.groups) >= FEWEST_GROUPS and len(users) >= FEWEST_USERS


def fit_ranker(
    rows: Rows, seed: int, changes: Mapping[str, Any] | None = None, most_trees: int = MOST_TREES
) -> Ranker:
    """Stops adding trees when they no longer help users who were held out."""
    parameters = PARAMETERS | {"seed": seed} | dict(changes or {})
    parameters["monotone_constraints"] = [int(each / RISES) for each in rows.directions]
    users = np.unique([group.user for group in rows.groups])
    held_out = set(np.random.default_rng(seed).permutation(users)[::HELD_OUT_ONE_IN].tolist())
    fitted = dataset_of([group for group in rows.groups if group.user not in held_out], parameters)
    checked = dataset_of(
        [group for group in rows.groups if group.user in held_out], parameters, fitted
    )
    stopping = lightgbm.early_stopping(PATIENCE, verbose=False)
    booster = lightgbm.train(
        parameters, fitted, most_trees, [checked], keep_training_booster=True, callbacks=[stopping]
    )
    # On few users, a handful of trees can look best by luck.
    booster.best_iteration = max(booster.best_iteration, FEWEST_TREES)
    booster = lightgbm.Booster(model_str=booster.model_to_string())
    return Ranker.of(booster, rows.names)


def dataset_of(
    groups: list[Group], parameters: Mapping[str, Any], like: lightgbm.Dataset | None = None
) -> lightgbm.Dataset:
    sizes = [len(group.labels) for group in groups]
    return lightgbm.Dataset(
        np.concatenate([group.features for group in groups]),
        np.concatenate([group.labels for group in groups]),
        reference=like,
        weight=np.repeat([group.weight for group in groups], sizes),
        group=sizes,
        params=dict(parameters),
    )
