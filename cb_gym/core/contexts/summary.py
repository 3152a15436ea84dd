"""What a `Spec` may say of a table's contexts: their bounds, quantiles, clusters and a sample."""

from typing import Any

import numpy as np

from .clusters import Clusters
from .sparse import SparseRows

QUANTILE_LEVELS = 33
_SAMPLED_ROWS = 20_000


def described(contexts: Any, n_arms: int, encoder: Any) -> dict[str, Any]:
    """What a `Spec` says of these features, which `encoder` gave if there is one."""
    if not isinstance(contexts, SparseRows):
        quantiles = _quantiles(contexts)
        ends, clusters = (quantiles[:, 0], quantiles[:, -1]), Clusters(contexts, n_arms)
        return {"bounds": ends, "quantiles": quantiles, "clusters": clusters}
    values = contexts.listed[1]
    bounds = float(values.min(initial=0)), float(values.max(initial=0))
    sample = contexts[:: -(-len(contexts) // _SAMPLED_ROWS)]
    dense_part = None
    if encoder is not None and len(features := encoder.dense_features):
        dense_part = features, _quantiles(sample.split(features)[0])
    return {"bounds": bounds, "sparse": True, "sample": sample, "dense_part": dense_part}


def _quantiles(matrix: np.ndarray) -> np.ndarray:
    """`(features, levels)`, from evenly spaced rows, with each feature's true extremes."""
    sample = np.sort(matrix[:: -(-len(matrix) // _SAMPLED_ROWS)], axis=0)
    quantiles = sample[np.linspace(0, len(sample) - 1, QUANTILE_LEVELS).round().astype(int)]
    quantiles[0], quantiles[-1] = matrix.min(axis=0), matrix.max(axis=0)
    return quantiles.T.copy()
