"""The mean loss of several fits at once: one on every row, and one for each fold.

The fits move down the path together, so that one matrix product gives all their gradients.
Coefficients have the shape (fits, scores, columns), and intercepts (fits, scores).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam._input.sparse import is_sparse
from hornbeam._linear.columns import Floats
from hornbeam._linear.matrices import (
    blocks,
    by_rows,
    column_spreads,
    lines_of,
    shifted,
    spreads_of,
)
from hornbeam._linear.probabilities import logistic_terms, softmax
from hornbeam._linear.products import cross_products
from hornbeam._validation.splitter import Fold

_LARGEST_FACTOR = 3000**2
# A smaller product takes less time than picking out the columns that it needs.
_WORTH_SELECTING = 1 << 16
# A class that a fold lacks has an intercept with no minimum, and a vanishing curvature.
_LEAST_CURVATURE = 1e-15
# A Hessian is kept for as long as each step cuts the worst KKT violation by this factor.
_GOOD_PROGRESS = 30
# The first steps go far, so a sample of the rows serves them if it has enough of every column.
_ROUGH_HESSIANS, _STRIDE, _ENOUGH_ENTRIES = 4, 7, 200


class Hessian(NamedTuple):
    """Explicit as a square `matrix`, or else implicit, with the rows' weights in `matrix`.

    An implicit one has any softmax in `shares`, and the inverse of the intercepts' block.
    """

    matrix: Floats
    shares: Floats | None = None
    inverse: Floats | None = None
    # With a square matrix, how far the intercept falls when each coefficient rises by one.
    means: Floats | None = None


@dataclass(frozen=True)
class PathRows:
    """The training rows. Intercepts are those of `matrix` less `centres`, and of these targets."""

    matrix: Any
    centres: Floats
    # Centred numbers, or indicators of shape (scores, rows).
    targets: Floats
    weights: Floats
    # Of shape (scores, rows), for classes alone.
    offsets: Floats | float = 0.0

    @property
    def classifies(self) -> bool:
        return self.targets.ndim == 2

    def products(
        self, threads: int | None, rows: NDArray[Any] | None = None, shares: Floats | None = None
    ) -> Floats:
        """The weighted cross-products of [1, target, centred columns], over all or some rows."""
        matrix = self.matrix
        if rows is None:
            return cross_products(matrix, self.weights, self.centres, self.targets, threads=threads)
        sums = np.zeros((matrix.shape[1] + 2,) * 2)
        for span in blocks(matrix, len(rows)):
            some = rows[span]
            weights = self.weights[some] * (1.0 if shares is None else shares[span])
            targets = self.targets[some]
            sums += cross_products(matrix[some], weights, self.centres, targets, threads=threads)
        return sums


class Point(NamedTuple):
    """What the loss is at some coefficients, for each fit."""

    value: Floats
    # With respect to the coefficients, once the intercepts have taken `intercept_step`.
    gradient: Floats
    intercept_gradient: Floats
    intercept_step: Floats
    # The mean squared error or log loss of the held-out rows. The first fit has none.
    cv_error: Floats
    hessians: Sequence[Hessian]


class GramLoss:
    """Squared error from cross-products, after which the number of rows costs nothing."""

    is_quadratic, suits_factor, n_scores, lines = True, True, 1, None

    def __init__(self, sample: PathRows, folds: Sequence[Fold], threads: int | None) -> None:
        over = partial(replace(sample, matrix=by_rows(sample.matrix)).products, threads)
        held_out, n_rows = [over(fold.held, fold.shares) for fold in folds], len(sample.weights)
        counts = np.asarray(sum(np.bincount(fold.held, minlength=n_rows) for fold in folds))
        is_partition = counts.max() == 1 and all(fold.shares is None for fold in folds)
        whole = sum(held_out, over(np.flatnonzero(counts == 0))) if is_partition else over()
        kept = [
            whole - own if fold.training is None else over(fold.training)
            for fold, own in zip(folds, held_out, strict=True)
        ]
        sums = np.array([whole, *kept])
        self.totals: Floats = sums[:, 0, 0].copy()
        sums /= self.totals[:, None, None]
        means, squares = sums[:, 0, 1:], sums.diagonal(axis1=1, axis2=2)[:, 1:]
        spreads = spreads_of(means, squares, np.maximum(squares, squares[0]))
        self.spreads, self.unit = spreads[:, 1:], float(spreads[0, 0])
        self.means, self.target_means = means[:, 1:], means[:, 0]
        self.grams = sums[:, 2:, 2:] - self.means[:, :, None] * self.means[:, None]
        self.covariances = sums[:, 1, 2:] - self.means * self.target_means[:, None]
        self._held_out = np.array([own / own[0, 0] for own in held_out]).reshape(
            len(held_out), *whole.shape
        )

    def intercepts(self, fit: int, coef: Floats) -> Floats:
        """The best intercept for each row of `coef`."""
        return np.asarray(self.target_means[fit] - coef @ self.means[fit])

    def cv_errors(self, fit: int, coef: Floats) -> Floats:
        """The held-out error of each row of `coef`, in a fit that is a fold's."""
        residual = np.column_stack([self.intercepts(fit, coef), -np.ones(len(coef)), coef])
        squares = np.einsum("aj,aj->a", residual @ self._held_out[fit - 1], residual)
        return np.asarray(np.maximum(squares, 0))

    def at(self, coef: Floats, intercept: Floats) -> Point:
        best = self.target_means[:, None] - (coef @ self.means[:, :, None])[:, 0]
        errors = np.zeros(len(coef))
        if len(self._held_out):
            residual = np.concatenate([best[:, None], -np.ones_like(best)[:, None], coef], 2)[1:]
            errors[1:] = np.maximum((residual @ self._held_out * residual).sum(axis=(1, 2)), 0)
        gradient = coef @ self.grams - self.covariances[:, None]
        return Point(0 * errors, gradient, 0 * best, best - intercept, errors, [])

    def hessian(self, point: Point, fit: int, progress: float) -> Hessian:
        return Hessian(self.grams[fit])


class ColumnLoss:
    """Squared error or log loss from the columns. A fold is a set of weights, not a copy."""

    def __init__(self, sample: PathRows, folds: Sequence[Fold], threads: int | None) -> None:
        self.sample, self.is_quadratic = sample, not sample.classifies
        self.n_scores = len(sample.targets) if sample.classifies else 1
        self.across, self.lines = self._arrange(shifted(sample.matrix, sample.centres, "F"))
        self._matrix, self._threads, across = self.across.T, threads, self.across
        # A Cholesky factor may have min(rows, columns)² entries, which must not dwarf the data.
        self.suits_factor = min(across.shape) ** 2 <= min(_LARGEST_FACTOR, 20 * across.size)
        kept, held_out = np.ones((2, 1 + len(folds), len(sample.weights)))
        for fit, fold in enumerate(folds, 1):
            held_out[fit] = fold.held_shares(len(sample.weights))
            if fold.training is None:
                kept[fit] = np.maximum(1 - held_out[fit], 0)
            else:
                kept[fit] = np.bincount(fold.training, minlength=len(sample.weights))
        self.totals: Floats = kept @ sample.weights
        self.shares = kept * sample.weights / self.totals[:, None]
        self.held_shares = held_out * sample.weights / (held_out @ sample.weights)[:, None]
        self.spreads = column_spreads(self._matrix, self.shares)
        self.unit = 1.0
        if self.is_quadratic:
            self.unit = float(column_spreads(sample.targets[:, None], self.shares[0])[0])

    def at(self, coef: Floats, intercept: Floats) -> Point:
        flat = coef.reshape(intercept.size, -1)
        used = np.flatnonzero(flat.any(axis=0))
        if not len(used):
            scores = np.zeros((len(flat), self.across.shape[1]))
        elif 2 * len(used) < flat.shape[1] and self._suits_selecting(len(flat)):
            scores = flat[:, used] @ self.across[used]
        else:
            scores = (self._matrix @ flat.T).T if is_sparse(self.across) else flat @ self.across
        scores = np.ascontiguousarray(scores).reshape(*intercept.shape, -1)
        scores += intercept[:, :, None] + self.sample.offsets
        losses, slopes, curvatures, probabilities = self._differentiate(scores)
        slopes, weights = slopes * self.shares[:, None], curvatures * self.shares[:, None]
        inverse = _invert_intercepts(weights, probabilities)
        intercept_gradient = slopes.sum(axis=2)
        step = -inverse @ intercept_gradient[:, :, None]
        slopes += weights * (
            step if probabilities is None else step - step.swapaxes(1, 2) @ probabilities
        )
        if self.is_quadratic:
            losses = (scores + step - self.sample.targets)[:, 0] ** 2
        gradient = self.across @ slopes.reshape(intercept.size, -1).T
        shares = [None] * len(coef) if probabilities is None else probabilities
        errors = np.einsum("fi,fi->f", losses, self.held_shares)
        return Point(
            # Summed in pairs, or rounding would hide the gain of the last steps.
            (losses * self.shares).sum(axis=1),
            np.ascontiguousarray(gradient.T).reshape(coef.shape),
            intercept_gradient,
            step[:, :, 0],
            errors,
            list(map(Hessian, weights, shares, inverse)),
        )

    def hessian(self, point: Point, fit: int, progress: float) -> Hessian:
        """`progress` is the factor by which the fit's last step cut its worst violation."""
        return point.hessians[fit]

    def _arrange(self, matrix: Any) -> tuple[Any, Any]:
        """The transpose, and its rows as the core takes them."""
        across = matrix.T.tocsr() if is_sparse(matrix) else matrix.T
        return across, lines_of(across)

    def _suits_selecting(self, n_vectors: int) -> bool:
        is_by_column = not is_sparse(self.across) or self.across.format == "csr"
        return bool(is_by_column and self.across.size * n_vectors > _WORTH_SELECTING)

    def _differentiate(self, scores: Floats) -> tuple[Floats, Floats, Floats, Floats | None]:
        """Each row's error, the loss's slopes and curvatures, and any softmax."""
        targets = self.sample.targets
        if self.is_quadratic:
            residuals = scores - targets
            return residuals[:, 0] ** 2, residuals, np.ones_like(scores), None
        if self.n_scores == 1:
            deviances, misses, curvatures = logistic_terms(targets, scores, 0.0)
            return deviances[:, 0] / 2, -misses, curvatures, None
        shares, scores, totals = softmax(scores)
        return np.log(totals) - (scores * targets).sum(axis=1), shares - targets, shares, shares


class NarrowLogLoss(ColumnLoss):
    """Two classes and few columns, whose products cost less than the sweeps of one Newton step."""

    def __init__(self, sample: PathRows, folds: Sequence[Fold], threads: int | None) -> None:
        super().__init__(sample, folds, threads)
        self._hessians: dict[int, Hessian] = {}
        self._few_rows = _representative_rows(self._matrix, sample.weights)
        self._n_rough = [0 if self._few_rows is None else _ROUGH_HESSIANS] * len(self.totals)

    def hessian(self, point: Point, fit: int, progress: float) -> Hessian:
        if fit not in self._hessians or progress < _GOOD_PROGRESS:
            weights = point.hessians[fit].matrix[0]
            matrix = self._matrix
            if self._n_rough[fit]:
                matrix, weights = self._few_rows, _STRIDE * weights[::_STRIDE]
                self._n_rough[fit] -= 1
            sums = cross_products(matrix, weights, threads=self._threads)
            means = sums[0, 1:] / (sums[0, 0] + _LEAST_CURVATURE)
            self._hessians[fit] = Hessian(sums[1:, 1:] - np.outer(means, sums[0, 1:]), means=means)
        return self._hessians[fit]

    def _arrange(self, matrix: Any) -> tuple[Any, Any]:
        return by_rows(matrix).T, None


PathLoss = GramLoss | ColumnLoss


def _representative_rows(matrix: Any, weights: Floats) -> Any:
    """A sample for rough Hessians, or None if weights are uneven or a column is too rare."""
    if not is_sparse(matrix) or weights.max() > 4 * weights.min():
        return None
    sample = matrix[::_STRIDE]
    counts = np.bincount(sample.indices, minlength=matrix.shape[1])
    return sample if counts.min() >= _ENOUGH_ENTRIES else None


def _invert_intercepts(weights: Floats, probabilities: Floats | None) -> Floats:
    if probabilities is None:
        return np.asarray(1 / (weights.sum(axis=2, keepdims=True) + _LEAST_CURVATURE))
    identity = np.eye(weights.shape[1])
    hessian = identity * weights.sum(axis=2)[:, None]
    # Adding to every score changes nothing. The constant gives that direction a curvature.
    hessian += 1 / len(identity) - weights @ probabilities.swapaxes(1, 2)
    return np.asarray(np.linalg.inv(hessian + _LEAST_CURVATURE * identity), dtype=np.float64)
