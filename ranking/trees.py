"""Scores candidates with a LightGBM model's trees, many candidates to an instruction."""

from typing import Any

import numpy as np
from numba import njit

from feature_store.arrays import Arrays

LANES = 64


def flatten(model: dict[str, Any]) -> Arrays:
    """The arrays that `predict` reads, from `Booster.dump_model()`.

    Needs numerical splits with no missing values, and at most 255 leaves a tree and thresholds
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
    if width > 255 or np.diff(cut_starts).max() > 255:
        raise ValueError("the tree kernel takes at most 255 leaves and 255 thresholds a feature")
    return {
        "cut_starts": cut_starts.astype(np.uint32),
        "cuts": cuts[:, 1].astype(np.float32),
        "tree_ends": np.array(tree_ends, np.uint32),
        "node_features": features.astype(np.uint16),
        "nodes": np.column_stack([bins, firsts, left_sizes]).astype(np.uint8),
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
    scores = np.zeros(-(-count // LANES) * LANES, np.float32)
    bins = np.empty((len(features), LANES), np.uint8)
    values, passed = np.zeros(LANES, np.float32), np.empty(LANES, np.int32)
    at = np.empty(LANES, np.uint8)
    for start in range(0, count, LANES):
        for feature in range(len(features)):
            for lane in range(min(LANES, count - start)):
                values[lane] = features[feature, start + lane]
            for lane in range(LANES):
                passed[lane] = 0
            for cut in range(cut_starts[feature], cut_starts[feature + 1]):
                threshold = cuts[cut]
                for lane in range(LANES):
                    passed[lane] += values[lane] > threshold
            for lane in range(LANES):
                bins[feature, lane] = passed[lane]
        first_node = np.uint32(0)
        for tree, end in enumerate(tree_ends):
            for lane in range(LANES):
                at[lane] = 0
            for node in range(first_node, end):
                feature, (cut, first, left_size) = node_features[node], nodes[node]
                for lane in range(LANES):
                    moves = (at[lane] == first) & (bins[feature, lane] > cut)
                    at[lane] += left_size if moves else np.uint8(0)
            for lane in range(LANES):
                scores[start + lane] += leaves[tree, at[lane]]
            first_node = end
    return scores[:count]
