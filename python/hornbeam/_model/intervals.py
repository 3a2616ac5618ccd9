"""The distribution of a model's errors, from which any quantile of the target follows.

A quantile is `prediction + spread × error`. The spread is a curve in the prediction, times a factor
from trees of its own. The error is a quantile of the held-out errors, each divided by its spread,
among the rows that had a similar prediction.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.settings import Real

Floats = NDArray[np.float64]

BOUNDS = ("lower", "upper")
# The nominal coverages in `coverage_`.
REPORTED = (0.5, 0.8, 0.9, 0.95)
_TAIL = np.array([1e-6, 1e-5, 1e-4, 3e-4, 0.001, 0.0025, 0.005, 0.01, 0.015])
# The errors are kept only at these levels, so a model has no record of single rows.
LEVELS = np.concatenate([_TAIL, np.arange(1, 40) / 40, 1 - _TAIL[::-1]])


class Curve(NamedTuple):
    """Flat before the first knot. From each knot, it goes on from its height with its slope."""

    knots: Floats
    heights: Floats
    slopes: Floats

    def at(self, values: Floats) -> Floats:
        values = np.maximum(values, self.knots[0])
        piece = np.searchsorted(self.knots[1:], values, "right")
        return np.asarray(self.heights[piece] + self.slopes[piece] * (values - self.knots[piece]))

    @classmethod
    def through(cls, knots: Floats, heights: Floats) -> "Curve":
        """As `np.interp`, which rounds differently on some processors. The knots must not fall."""
        gaps = np.diff(knots)
        return cls(knots, heights, np.r_[np.diff(heights) / np.where(gaps > 0, gaps, np.inf), 0])


@dataclass(frozen=True, eq=False)
class Intervals:
    """What a model needs to give quantiles.

    Attributes
    ----------
    trees : Model or None
        Predicts each row's factor of the spread. Without it the factor is 1.
    curve : ndarray
        The three arrays of a `Curve`.
    edges : ndarray
        The predictions that divide the rows into bins.
    errors : ndarray of shape (n_bins, len(LEVELS))
    zeros : ndarray of shape (n_bins,)
        Up to this level, the quantile of a target that is never negative is 0.
    low, high : float or None
        The target's range.
    is_whole : bool
        Whether quantiles are rounded to whole numbers.
    measured : ndarray of shape (2, len(REPORTED))
        The coverage and the mean width on held-out rows.
    """

    trees: _core.Model | None
    curve: Floats
    edges: Floats
    errors: NDArray[np.float32]
    zeros: Floats
    low: float | None
    high: float | None
    is_whole: bool
    measured: Floats

    def __post_init__(self) -> None:
        n_bins, arrays = len(self.edges) + 1, (self.curve, self.edges, self.errors, self.zeros)
        shapes = [
            (3, max(self.curve.size // 3, 1)),
            (n_bins - 1,),
            (n_bins, len(LEVELS)),
            (n_bins,),
        ]
        has_trees = isinstance(self.trees, _core.Model) and self.trees.n_outputs == 1
        if [each.shape for each in arrays] != shapes or not (has_trees or self.trees is None):
            raise ValueError("the parts of the intervals do not match.")

    def errors_at(self, levels: Floats) -> Floats:
        """A row for each bin."""
        grids = self.errors.astype(np.float64)
        return np.array([Curve.through(LEVELS, grid).at(levels) for grid in grids])

    def quantiles(self, predictions: Floats, factors: Floats | float, levels: Floats) -> Floats:
        """A row for each prediction. Every step keeps the order of the levels."""
        bins = np.searchsorted(self.edges, predictions, "right")
        spreads = Curve(*self.curve).at(predictions) * factors
        values = predictions[:, None] + spreads[:, None] * self.errors_at(levels)[bins]
        values[levels <= self.zeros[bins, None]] = 0
        if self.low is not None:
            values = np.clip(values, self.low, self.high)
        return np.floor(values + 0.5) if self.is_whole else values

    def trimmed(self) -> "Intervals":
        """See `Model._trimmed`."""
        return replace(self, trees=self.trees and (self.trees.trimmed() or self.trees))


def check_levels(q: Any) -> Floats:
    listed = np.atleast_1d(np.asarray(q, dtype=object))
    return np.array([_check_share("q", level) for level in listed], dtype=np.float64)


def central_levels(coverage: object) -> Floats:
    """Those of the interval that misses as often on one side as on the other."""
    share = _check_share("coverage", coverage)
    return np.array([(1 - share) / 2, (1 + share) / 2])


def _check_share(name: str, value: object) -> float:
    if not 0 < (share := Real().check(name, value)) < 1:
        raise ValueError(f"{name} must be above 0 and below 1, such as 0.8, not {value!r}.")
    return share
