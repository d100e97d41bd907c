"""A fitted ranker: LightGBM's text, and the same trees in the form that serves quickly."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from feature_store.arrays import Arrays
from ranking.trees import Trees, flatten

if TYPE_CHECKING:
    import lightgbm


class Ranker:
    def __init__(self, feature_names: list[str], text: str, arrays: Arrays) -> None:
        self.feature_names, self.text, self.arrays = feature_names, text, arrays
        self.score = Trees(arrays).predict

    @classmethod
    def of(cls, booster: "lightgbm.Booster", feature_names: list[str]) -> "Ranker":
        return cls(feature_names, booster.model_to_string(), flatten(booster.dump_model()))

    def contributions(self, features: np.ndarray) -> np.ndarray:
        """SHAP values, `[candidate, feature]`, for `features[feature, candidate]`."""
        shap = self.booster.predict(features.T, pred_contrib=True, num_threads=1)
        return np.asarray(shap)[:, :-1]

    @cached_property
    def booster(self) -> "lightgbm.Booster":
        import lightgbm  # Here, as a worker that explains nothing never needs it.

        return lightgbm.Booster(model_str=self.text)
