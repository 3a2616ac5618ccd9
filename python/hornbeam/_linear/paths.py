"""Solves a penalised model at each of a falling series of penalties."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._linear.basis import COLLINEAR
from hornbeam._linear.columns import Floats, Positions
from hornbeam._linear.matrices import dense, reciprocal
from hornbeam._linear.paths_losses import ColumnLoss, GramLoss, PathLoss, Point
from hornbeam._linear.triangles import Triangle

# The folds only rank the penalties, which takes fewer digits than the model that is kept.
_FOLD_TOLERANCE = 1e-3
# A gradient cannot be computed much more closely than this, in standard units.
_ROUNDING = 1e-12
_CLEAR_OF_ROUNDING = 1e-7
_FEW_COEFFICIENTS = 64
_MOST_STEPS = 200
_MOST_HALVINGS = 40


@dataclass(frozen=True)
class Penalty:
    """alpha × (l1_ratio × Σ|b| + (1 − l1_ratio) / 2 × Σb²), added to the mean loss."""

    l1_ratio: float
    standardize: bool
    tol: float
    max_iter: int
    threads: int | None
    # Whether it is added to the summed loss instead.
    on_sum: bool = False

    def scales(self, loss: PathLoss) -> Floats:
        """What each fit's coefficients are multiplied by to give b. Zero for a constant column."""
        return loss.spreads if self.standardize else np.sign(loss.spreads)

    def factors(self, loss: PathLoss) -> Floats:
        """What alpha is multiplied by in each fit's mean loss."""
        return 1 / loss.totals if self.on_sum else np.ones(len(loss.totals))


class Path(NamedTuple):
    """Each array has a row for each alpha."""

    coef: Floats
    intercept: Floats
    # A column for each fold.
    errors: Floats
    # A column for the fit on every row, then one for each fold.
    converged: NDArray[np.bool_]
    sweeps: int


class Descent:
    """Proximal Newton steps on a working set, each solved in the core, from the last solution.

    The set is chosen by the strong rule (Tibshirani and others, 2012). That is only a guess, so a
    fit ends when every coefficient meets the optimality (KKT) conditions.
    """

    def __init__(self, loss: PathLoss, penalty: Penalty) -> None:
        self.loss, self.penalty = loss, penalty
        n_fits, n_columns = loss.spreads.shape
        self.coef = np.zeros((n_fits, loss.n_scores, n_columns))
        self.intercept = np.zeros((n_fits, loss.n_scores))
        self.point = loss.at(self.coef, self.intercept)
        scales, factors = penalty.scales(loss)[:, None], penalty.factors(loss)[:, None, None]
        ones, spreads = np.ones(self.coef.shape), loss.spreads[:, None]
        self._l1 = penalty.l1_ratio * factors * scales * ones
        self._l2 = (1 - penalty.l1_ratio) * factors * scales**2 * ones
        self._is_varied = spreads > 0
        self._tol = np.array([penalty.tol] + [max(penalty.tol, _FOLD_TOLERANCE)] * (n_fits - 1))
        # Tolerances are relative to the penalty's gradient, or to the loss's largest if less.
        self._pull = self._l1 + self._l2 * loss.unit * reciprocal(spreads)
        self._most = (loss.unit or 1) * spreads * ones
        is_lasso = loss.is_quadratic and penalty.l1_ratio == 1
        self._active = [_core.ActiveSet() for _ in range(n_fits * (is_lasso and loss.suits_factor))]

    def first_alpha(self) -> float:
        """The least alpha at which the L1 penalty keeps every coefficient at zero."""
        nothing = np.zeros_like(self.coef)
        for _ in range(_MOST_STEPS):
            if np.abs(self.point.intercept_gradient[0]).max() <= _ROUNDING * (self.loss.unit or 1):
                break
            self._move(nothing, self.point.intercept_step, 0)
        return float((np.abs(self.point.gradient[0]) * reciprocal(self._l1[0])).max(initial=0))

    def follow(self, alphas: Floats) -> Path:
        coef = np.empty((len(alphas), *self.coef.shape[1:]))
        intercept, errors, converged, most = [], [], [], 0
        for at, alpha in enumerate(alphas):
            sweeps, is_done = self._solve(alpha, alphas[at - 1] if at else np.inf)
            coef[at], most = self.coef[0], max(most, sweeps)
            intercept.append(self.intercept[0] + self.point.intercept_step[0])
            errors.append(self.point.cv_error[1:])
            converged.append(is_done)
        return Path(coef, np.array(intercept), np.array(errors), np.array(converged), most)

    def _solve(self, alpha: float, before: float) -> tuple[int, NDArray[np.bool_]]:
        # With few coefficients, screening costs more when it is wrong than it saves when right.
        is_few = isinstance(self.loss, GramLoss) and self.coef.size <= _FEW_COEFFICIENTS
        bar = 0.0 if is_few else max(2 * alpha - before, 0.8 * alpha) * self._l1
        sweeps, size = np.zeros(len(self.coef), dtype=int), self.coef[0].size
        last = np.full(len(self.coef), np.inf)
        for step in range(_MOST_STEPS + 1):
            is_strong = (np.abs(self.point.gradient) > bar) & self._is_varied
            working = (is_strong | (self.coef != 0)).ravel().nonzero()[0]
            fields, violation = self._examine(working, alpha)
            fits = ((violation > 1) & (sweeps < self.penalty.max_iter)).nonzero()[0].tolist()
            if not len(fits) or step == _MOST_STEPS:
                break
            starts = working.searchsorted(size * np.arange(len(self.coef) + 1)).tolist()
            spans = [slice(starts[fit], starts[fit + 1]) for fit in fits]
            hessians = [
                self.loss.hessian(self.point, fit, last[fit] / violation[fit]) for fit in fits
            ]
            tasks, last = [], violation
            for fit, span, hessian in zip(fits, spans, hessians, strict=True):
                # Far from the minimum, the quadratic approximation need only be solved roughly.
                fields[span, -1] *= (
                    0.5 if self.loss.is_quadratic else max(0.5, 0.003 * violation[fit])
                )
                numbers = (working[span] - size * fit).astype(np.uintp)
                left = int(self.penalty.max_iter - sweeps[fit])
                tasks.append((numbers, fields[span], left, *hessian[:3]))
            active = [self._active[fit] for fit in fits if self._active]
            solved = _core.descend(self.loss.lines, tasks, active, self.penalty.threads)
            coef, shift = self.coef.copy(), self.point.intercept_step.copy()
            for fit, span, hessian, result in zip(fits, spans, hessians, solved, strict=True):
                values, taken, moved = result
                coef.put(working[span], values)
                sweeps[fit] += taken
                if moved:
                    shift[fit] += moved
                elif hessian.means is not None:
                    shift[fit] -= (coef[fit] - self.coef[fit]) @ hessian.means
            self._move(coef, shift, alpha)
        return int(sweeps[0]), violation <= 1

    def _examine(self, working: Positions, alpha: float) -> tuple[Floats, Floats]:
        """The working set as the core takes it, and each fit's worst violation over `tol`."""
        parts = self.coef, self.point.gradient, self._l1, self._l2, self._pull, self._most
        coef, gradient, l1, l2, pull, most = (part.take(working) for part in parts)
        fits, l1, l2 = working // max(self.coef[0].size, 1), alpha * l1, alpha * l2
        tolerance = self._tol[fits] * np.minimum(alpha * pull, most) + _ROUNDING * most
        gaps = np.abs(gradient + l2 * coef + l1 * np.sign(coef)) - l1 * (coef == 0)
        violation = np.zeros(len(self.coef))
        if not self.loss.is_quadratic:
            violation += np.abs(self.point.intercept_gradient).max(1) / (
                1e-3 * self._tol + _ROUNDING
            )
        np.maximum.at(violation, fits, gaps / tolerance)
        return np.array([coef, gradient, l1, l2, tolerance]).T.copy(), violation

    def _move(self, coef: Floats, shift: Floats, alpha: float) -> None:
        """Go to `coef`, or part of the way if that would raise the objective."""

        def objective(point: Point, at: Floats) -> Floats:
            penalties = self._l1 * np.abs(at) + self._l2 / 2 * at**2
            return np.asarray(point.value + alpha * penalties.sum(axis=(1, 2)))

        point = self.loss.at(coef, self.intercept + shift)
        if not self.loss.is_quadratic:
            allowed = objective(self.point, self.coef) + 1e-14
            for _ in range(_MOST_HALVINGS):
                if not (is_worse := ~(objective(point, coef) <= allowed)).any():
                    break
                coef = np.where(is_worse[:, None, None], (coef + self.coef) / 2, coef)
                shift = np.where(is_worse[:, None], shift / 2, shift)
                point = self.loss.at(coef, self.intercept + shift)
        self.coef, self.intercept, self.point = coef, self.intercept + shift, point


def ridge_path(loss: PathLoss, penalty: Penalty, alphas: Floats) -> Path:
    """Every alpha from one decomposition for each fit."""
    per_scale, factors = reciprocal(penalty.scales(loss)), penalty.factors(loss)
    solve: Any = _primal if isinstance(loss, GramLoss) else _dual
    solved = (solve(loss, fit, per_scale[fit], each * alphas) for fit, each in enumerate(factors))
    coef, intercept, _ = next(solved)
    errors = np.array([error for _, _, error in solved]).reshape(-1, len(alphas)).T
    converged = np.ones((len(alphas), len(factors)), dtype=np.bool_)
    return Path(coef[:, None], intercept[:, None], errors, converged, 1)


def _primal(
    loss: GramLoss, fit: int, per_scale: Floats, alphas: Floats
) -> tuple[Floats, Floats, Floats]:
    gram = loss.grams[fit] * per_scale * per_scale[:, None]
    coef = _shrunk_solutions(gram, loss.covariances[fit] * per_scale, alphas) * per_scale
    return coef, loss.intercepts(fit, coef), loss.cv_errors(fit, coef) if fit else np.empty(0)


def _dual(
    loss: ColumnLoss, fit: int, per_scale: Floats, alphas: Floats
) -> tuple[Floats, Floats, Floats]:
    """For more columns than rows. Only the first fit's coefficients are computed."""
    scaled = loss.across * per_scale[:, None]
    shares, targets = loss.shares[fit], loss.sample.targets
    kernel = dense(scaled.T @ scaled)
    kernel -= shares @ kernel
    kernel -= (kernel @ shares)[:, None]
    kept, mean = np.flatnonzero(shares), shares @ targets
    roots = np.sqrt(shares[kept])
    system = kernel[np.ix_(kept, kept)] * roots * roots[:, None]
    duals = np.zeros((len(alphas), len(shares)))
    duals[:, kept] = _shrunk_solutions(system, roots * (targets[kept] - mean), alphas) * roots
    errors = (duals @ kernel + mean - targets) ** 2 @ loss.held_shares[fit]
    if fit:
        return np.empty(0), np.empty(0), errors
    coef = (duals - duals.sum(axis=1, keepdims=True) * shares) @ scaled.T * per_scale
    return coef, mean - coef @ (loss.across @ shares), errors


def _shrunk_solutions(matrix: Floats, right: Floats, alphas: Floats) -> Floats:
    """Solve (matrix + alpha × I) x = right, for each alpha. `right` is in the matrix's range."""
    # Cholesky is far quicker, but a tiny alpha would magnify what rounding puts out of range.
    if len(alphas) == 1 and alphas[0] > _CLEAR_OF_ROUNDING * matrix.trace() > 0:
        factor = Triangle.of_gram(matrix + alphas[0] * np.eye(len(matrix)), COLLINEAR)
        return factor.solve(right)[None]
    values, vectors = np.linalg.eigh(matrix)
    is_real = values > 1e-14 * values.max(initial=0)
    values, vectors = values[is_real], vectors[:, is_real]
    return np.asarray(right @ vectors / (values + alphas[:, None]) @ vectors.T)
