"""Scores candidates with a LightGBM model's trees, many candidates to an instruction."""

from typing import Any

import numpy as np
from numba import njit

from feature_store.arrays import Arrays
from ranking import lanes
from ranking.lanes import LANES

MOST_LEAVES = MOST_THRESHOLDS = 127


def flatten(model: dict[str, Any]) -> Arrays:
    """The arrays that `predict` reads, from `Booster.dump_model()`.

    Needs numerical splits with no missing values, and at most 127 leaves a tree and thresholds
    a feature. Nodes are in pre-order, and leaves are numbered from left to right.
    """
    splits: list[tuple[int, float, int, int]] = []
    leaves: list[list[float]] = []
    tree_ends = []

    def visit(node: dict[str, Any]) -> None:
        if "leaf_value" in node:
            leaves[-1].append(node["leaf_value"])
            return
        if node["decision_type"] != "<=" or node["missing_type"] != "None":
            raise ValueError("the tree kernel takes only numerical splits with no missing values")
        place, first = len(splits), len(leaves[-1])
        splits.append((0, 0, 0, 0))
        visit(node["left_child"])
        splits[place] = node["split_feature"], node["threshold"], first, len(leaves[-1]) - first
        visit(node["right_child"])

    for tree in model["tree_info"]:
        leaves.append([])
        visit(tree["tree_structure"])
        tree_ends.append(len(splits))
    while len(tree_ends) % 4:  # The kernel takes four at a time; these add nothing.
        leaves.append([0.0])
        tree_ends.append(len(splits))

    features, exact, firsts, left_sizes = np.array(splits, float).reshape(-1, 4).T
    # Rounded down, so that a float32 exceeds it exactly when it exceeds LightGBM's double.
    rounded = exact.astype(np.float32)
    rounded = np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    cuts, cut_of_split = np.unique(
        np.column_stack([features, rounded]), axis=0, return_inverse=True
    )
    cut_starts = np.searchsorted(cuts[:, 0], np.arange(model["max_feature_idx"] + 2))
    bins = cut_of_split.ravel() - cut_starts[features.astype(int)]
    width = max(map(len, leaves))
    if width > MOST_LEAVES or np.diff(cut_starts).max() > MOST_THRESHOLDS:
        raise ValueError("the tree kernel takes at most 127 leaves and 127 thresholds a feature")
    return {
        "cut_starts": cut_starts.astype(np.uint32),
        "cuts": cuts[:, 1].astype(np.float32),
        "tree_ends": np.array(tree_ends, np.uint32),
        "node_features": features.astype(np.uint16),
        "nodes": np.column_stack([bins, firsts, left_sizes]).astype(np.int8),
        "leaves": np.array([values + [0] * (width - len(values)) for values in leaves], np.float32),
    }


class Trees:
    def __init__(self, arrays: Arrays) -> None:
        names = "cut_starts", "cuts", "tree_ends", "node_features", "nodes", "leaves"
        self._arrays = tuple(arrays[name] for name in names)

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Scores for the columns of float32 `features[feature, candidate]`."""
        return _predict(*self._arrays, features)


@njit(cache=True)
def _predict(
    cut_starts: np.ndarray,
    cuts: np.ndarray,
    tree_ends: np.ndarray,
    node_features: np.ndarray,
    nodes: np.ndarray,
    leaves: np.ndarray,
    features: np.ndarray,
) -> np.ndarray:
    """Every candidate starts at leaf 0. At each node, those that sit at its first leaf and exceed
    its threshold move on by the size of its left subtree. There is no branch on the data.
    """
    count = features.shape[1]
    scores, values = np.zeros(count, np.float32), np.zeros((1, LANES), np.float32)
    bins, ends = np.empty((len(features), LANES), np.int8), np.empty((4, LANES), np.uint8)
    for start in range(0, count, LANES):
        used, offset = np.uint64(min(LANES, count - start)), np.uint64(start)
        for feature in range(len(features)):
            if cut_starts[feature] < cut_starts[feature + 1]:
                for lane in range(used):
                    values[0, lane] = features[feature, offset + lane]
                passed = lanes.zeros()
                for cut in range(cut_starts[feature], cut_starts[feature + 1]):
                    passed = lanes.count_above(passed, values, 0, cuts[cut])
                lanes.store(bins, feature, passed)
        first_node = np.uint32(0)
        # Four trees at a time, which spares three reads and writes of each score in four.
        for tree in range(0, len(tree_ends), 4):
            for place in range(4):
                at = lanes.zeros()
                for node in range(first_node, tree_ends[tree + place]):
                    cut, first, left_size = nodes[node, 0], nodes[node, 1], nodes[node, 2]
                    at = lanes.move_on(at, bins, node_features[node], cut, first, left_size)
                lanes.store(ends, place, at)
                first_node = tree_ends[tree + place]
            for lane in range(used):
                pair = leaves[tree, ends[0, lane]] + leaves[tree + 1, ends[1, lane]]
                other = leaves[tree + 2, ends[2, lane]] + leaves[tree + 3, ends[3, lane]]
                scores[offset + lane] += pair + other
    return scores
