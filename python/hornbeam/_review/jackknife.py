"""The 95% interval of any weighted metric, from the block jackknife."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from hornbeam._review.curves import divide
from hornbeam._review.scored import Floats, Scored

# A metric as a function of the rows' weights, so that it can be had for any part of the rows.
Measure = Callable[[Floats], float]


def jackknife(rows: Scored, measure: Measure) -> Floats:
    """The measure on all the rows, and then without each block."""
    count = int(rows.blocks.max()) + 1
    left_out = [-1, *range(count if count > 1 else 0)]
    return np.array([measure(rows.weights * (rows.blocks != block)) for block in left_out])


def estimate(values: Floats) -> tuple[float, float, float]:
    """The value and its 95% interval, from what `jackknife` gives."""
    value, count, half = float(values[0]), len(values) - 1, np.nan
    if count and np.isfinite(values).all():
        half = float(special.stdtrit(count - 1, 0.975) * np.sqrt((count - 1) * values[1:].var()))
    return value, value - half, value + half


def mean_of(values: Any) -> Measure:
    numbers = np.ascontiguousarray(values, dtype=np.float64)
    return lambda weights: float(divide(np.einsum("i,i", weights, numbers), weights.sum()))
