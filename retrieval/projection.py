"""Vectors for items that nobody has taken yet, from their words and attributes."""

import numpy as np
import scipy.sparse as sp

from feature_store.arrays import Arrays
from retrieval.traits import CODES, Traits

RIDGE = 1.0
MOST_TOKENS = 2000


def fit_projection(traits: Traits, vectors: np.ndarray) -> Arrays:
    """Ridge regression of the warm rows' vectors on their commonest tokens."""
    holders = np.bincount(traits.tokens[: len(vectors)].ravel(), minlength=CODES)
    holders[0] = 0
    codes = np.argsort(-holders, kind="stable")[:MOST_TOKENS]
    codes = codes[holders[codes] > 1]
    tokens = _token_matrix(traits, np.arange(len(vectors)), codes)
    gram = (tokens.T @ tokens).toarray() + RIDGE * np.eye(len(codes), dtype=np.float32)
    projection = np.linalg.solve(gram, tokens.T @ vectors).astype(np.float32)
    return {"projected_codes": codes, "projection": projection}


def project(traits: Traits, rows: np.ndarray, arrays: Arrays) -> np.ndarray:
    return _token_matrix(traits, rows, arrays["projected_codes"]) @ arrays["projection"]


def _token_matrix(traits: Traits, rows: np.ndarray, codes: np.ndarray) -> sp.csr_matrix:
    tokens, weights = traits.tokens[rows], traits.token_weights[rows]
    starts = np.arange(len(rows) + 1) * tokens.shape[1]
    return sp.csr_matrix((weights.ravel(), tokens.ravel(), starts), (len(rows), CODES))[:, codes]
