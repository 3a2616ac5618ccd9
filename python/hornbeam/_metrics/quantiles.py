"""Weighted quantiles, which NumPy has only from version 2."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Floats = NDArray[np.float64]


def weighted_quantiles(values: _Floats, weights: _Floats | None, levels: ArrayLike) -> _Floats:
    """For each level, the least value at or below which that share of the weight lies."""
    order = np.argsort(values, kind="stable")
    totals = np.cumsum(np.ones(len(values)) if weights is None else weights[order])
    return np.asarray(values[order[np.searchsorted(totals, np.multiply(levels, totals[-1]))]])
