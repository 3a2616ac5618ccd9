"""Turns a model's errors on held-out rows into its `Intervals`: normalised conformal prediction.

It uses only arithmetic that gives the same bits on every machine.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._input.problem import Examples
from hornbeam._metrics.quantiles import weighted_quantiles
from hornbeam._model.intervals import LEVELS, REPORTED, Curve, Floats, Intervals, central_levels
from hornbeam._validation.repeats import FEW_UNITS, effective_units, ordered_sum

# With fewer observations, trees would find only noise in the sizes of the errors.
FEWEST_FOR_TREES = 100
_MOST_KNOTS = 16
# Quantiles need more rows than a mean does, so there are fewer bins than knots.
MOST_BINS, _ROWS_OF_A_BIN = 10, 500
# The spread is learnt from errors that are capped, so that a few wild ones do not decide it: at
# this quantile for its curve, and at these multiples of the curve for its trees.
_CAPPED_LEVEL, _LEAST_RATIO, _MOST_RATIO = 0.98, 0.05, 8.0
# In spreads.
_LARGEST_ERROR = 1e6
# The folds' models have 80% of the rows, and the closer ones 95%. That is this share of the way to
# the final model, which has them all.
_SHARE_OF_THE_WAY = 0.75


class HeldOut(NamedTuple):
    """Predictions by models that had not seen the row. A counted row may be in several folds."""

    rows: NDArray[np.intp]
    folds: NDArray[np.intp]
    predictions: Floats
    weights: Floats


# From the size of each held-out error, relative to the curve: the trees that predict it, and what
# trees that had not seen each row predict for it.
FitFactors = Callable[[Floats], tuple[_core.Model | None, Floats]]


def calibrate(
    rows: Examples,
    held: HeldOut,
    fit_factors: FitFactors,
    link: str,
    are_counts: bool,
    closer: HeldOut | None = None,
    most_bins: int = MOST_BINS,
) -> Intervals:
    """`rows` are all the training rows, with the `units` and `counts` of any repeats.

    `closer` has some of the same rows, predicted by models that are more like the final one.
    """
    targets, predictions = rows.targets[held.rows].astype(np.float64), held.predictions
    weights, sizes = held.weights / held.weights.max(), np.abs(targets - predictions)
    n_units = effective_units(rows, np.bincount(held.rows, minlength=rows.n_rows) > 0)
    counted = rows.counted_targets()
    low = 0.0 if counted.min() >= 0 else None
    is_whole = are_counts and bool((counted == np.floor(counted)).all())

    curve = _spread_curve(predictions, sizes, weights, n_units, link == "Log" and low == 0)
    usual = np.maximum(curve.at(predictions), np.finfo(float).tiny)
    trees, factors = fit_factors(
        np.maximum(np.minimum(sizes, _MOST_RATIO * usual) / usual, _LEAST_RATIO)
    )
    # A model that has seen only zeros gives next to no spread.
    spreads = np.maximum(usual * factors, sizes / _LARGEST_ERROR)
    errors = (targets - predictions) / spreads
    gain = 1.0 if closer is None else _relative_error(rows, held, closer, spreads)
    is_zero = (targets == 0) & (low == 0)

    def intervals_of(chosen: NDArray[np.bool_], gain: float = 1.0) -> Intervals:
        own, count = weights[chosen], n_units * chosen.mean()
        edges, bins = _bins(predictions[chosen], own, min(int(count / _ROWS_OF_A_BIN), most_bins))
        grids = [
            _grid(errors[at], is_zero[at], weights[at], n_units * len(at) / len(targets))
            for at in map(np.flatnonzero(chosen).take, bins)
        ]
        grid, zeros = map(np.array, zip(*grids, strict=True))
        grid = (grid * gain).astype(np.float32)
        high = 1.0 if link == "Logit" else None
        return Intervals(
            trees, np.array(curve), edges, grid, zeros, low, high, is_whole, np.empty(0)
        )

    # Each fold is measured by the quantiles of the others, or it would be covered by construction.
    levels = np.concatenate([central_levels(each) for each in REPORTED])
    bounds = np.empty((len(targets), len(levels)))
    for own in (held.folds == fold for fold in np.unique(held.folds)):
        others = intervals_of(own if own.all() else ~own)
        bounds[own] = others.quantiles(predictions[own], factors[own], levels)
    pairs = zip(bounds.T[::2], bounds.T[1::2], strict=True)
    measured = np.transpose(
        [(_mean((a <= targets) & (targets <= b), weights), _mean(b - a, weights)) for a, b in pairs]
    ).copy()
    return replace(intervals_of(np.ones(len(targets), np.bool_), gain), measured=measured)


def _relative_error(rows: Examples, held: HeldOut, closer: HeldOut, spreads: Floats) -> float:
    """The size of the errors of `closer`, relative to those of `held` on the same rows.

    Models of fewer rows or members err more, so that their intervals would be too wide. Pairs of
    errors show this with little noise. A gain that may be noise is shrunk towards none.
    """
    numbers, *places = np.intersect1d(held.rows, closer.rows, return_indices=True)
    weights = closer.weights[places[1]] / closer.weights.max()
    n_units = (
        effective_units(rows, np.bincount(numbers, minlength=rows.n_rows) > 0)
        if len(numbers)
        else 0
    )
    if n_units < FEW_UNITS:
        return 1.0
    old, new = (
        np.abs(rows.targets[numbers] - each.predictions[at])
        for each, at in zip((held, closer), places, strict=True)
    )
    # Square roots, so that the usual errors decide this and not the few large ones.
    own = spreads[places[0]]
    old, new = (np.sqrt(np.minimum(each, _MOST_RATIO * own) / own) for each in (old, new))
    if (gain := _mean(old - new, weights) / (size := _mean(old, weights) or np.inf)) <= 0:
        return 1.0
    noise = _mean(np.square((old - new) / size - gain), weights) / n_units
    return 1 / (1 + 2 * gain / _SHARE_OF_THE_WAY / (1 + noise / gain / gain))


def _mean(values: NDArray[np.float64 | np.bool_], weights: Floats) -> float:
    return ordered_sum(values * weights) / ordered_sum(weights)


def _capped_mean(sizes: Floats, weights: Floats) -> float:
    return _mean(np.minimum(sizes, weighted_quantiles(sizes, weights, _CAPPED_LEVEL)), weights)


def _bins(
    predictions: Floats, weights: Floats, count: int
) -> tuple[Floats, list[NDArray[np.intp]]]:
    """The edges and the rows of up to `count` bins of about equal weight. None is empty."""
    tops = np.unique(weighted_quantiles(predictions, weights, np.arange(1, count) / max(count, 1)))
    distinct = np.unique(predictions)
    tops = tops[tops < distinct[-1]]
    # Halfway to the next, since the final model's predictions are near these but not the same.
    nexts = distinct[np.searchsorted(distinct, tops, "right")]
    bins = np.searchsorted(tops, predictions)
    return tops / 2 + nexts / 2, [np.flatnonzero(bins == at) for at in range(len(tops) + 1)]


def _spread_curve(
    predictions: Floats, sizes: Floats, weights: Floats, n_units: float, has_log_link: bool
) -> Curve:
    """The mean size of the errors, by the prediction. This is how exposure widens an interval."""
    _, bins = _bins(predictions, weights, min(int(math.sqrt(n_units) / 5), _MOST_KNOTS))
    knots = np.sort([_mean(predictions[at], weights[at]) for at in bins])
    heights = np.array([_capped_mean(sizes[at], weights[at]) for at in bins])
    # An error where nearly all were exact must not be divided by zero.
    heights = np.maximum(heights, 1e-6 * _mean(sizes, weights))
    if has_log_link:
        knots, heights = np.r_[0, knots], np.r_[0, heights]
    curve = Curve.through(knots, heights)
    if len(knots) > 1 and knots[-1] > 0:
        # A spread that was growing goes on growing, but no faster than the prediction.
        curve.slopes[-1] = np.clip(curve.slopes[-2], 0, heights[-1] / knots[-1])
    return curve


def _grid(
    errors: Floats, is_zero: NDArray[np.bool_], weights: Floats, n_units: float
) -> tuple[Floats, float]:
    """The errors at `LEVELS`, and the level up to which the target is 0.

    A target that cannot go below 0 says only that its error is at most what it shows. So its weight
    passes to the lower errors, as in Kaplan and Meier's estimate, or if there are none stays at 0.
    """
    if is_zero.all():
        return np.zeros(len(LEVELS)), 1.0
    order = np.lexsort((~is_zero, errors))
    errors, is_seen, weights = errors[order], ~is_zero[order], weights[order]
    below = np.cumprod((1 - is_seen * weights / np.cumsum(weights))[::-1])[::-1]
    errors, masses = errors[is_seen], np.diff(np.r_[below, 1])[is_seen]
    # Of n errors, a new one is below the i-th with a chance of i / (n + 1).
    places = ((below[is_seen] + masses / 2) * n_units + 0.5) / (n_units + 1)
    quantile = Curve.through(np.maximum.accumulate(places), errors).at
    grid = quantile(LEVELS)
    # Beyond the fourth error from each end, the tail is taken to be exponential. With a scale that
    # is estimated from four excesses, a new error follows Lomax's distribution of shape 4.
    tail = min(4 / (n_units + 1), 0.5)
    for sign, start, beyond in ((-1, tail, LEVELS), (1, 1 - tail, 1 - LEVELS)):
        threshold = quantile(np.array([start]))[0]
        excesses = sign * (errors - threshold)
        is_past, is_far = (excesses > 0) & (masses > 0), beyond < tail
        scale = _mean(excesses[is_past], masses[is_past]) if is_past.any() else 0.0
        grid[is_far] = threshold + sign * scale * 4 * (np.sqrt(np.sqrt(tail / beyond[is_far])) - 1)
    return np.maximum.accumulate(grid), float(below[0])
