"""Gradient descent over batches of rows: the passes, the learning rate and when to stop."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from hornbeam import _core
from hornbeam._input.sparse import is_sparse
from hornbeam._linear.columns import Floats
from hornbeam._linear.matrices import (
    centres_of,
    column_spreads,
    lines_of,
    reciprocal,
    shifted,
    squared_lengths,
    standardised,
)
from hornbeam._linear.probabilities import class_probabilities, log_losses
from hornbeam._linear.products import cross_products, has_cheap_products
from hornbeam._linear.training import Training

# A loss this many times that of the start will not come back.
_DIVERGED = 1e4
# A gradient above this is not converged. Standardised, it is about a correlation with residuals.
_STEEP = 0.1
_POWER_STEPS = 20
# Power iteration ends early once the cosine of successive directions is this close to 1.
_ALIGNED = 1e-9
# The products of so many columns take less time than the steps would on the rows.
_FEW_COLUMNS = 200


class Scaling(NamedTuple):
    """Steps are taken on the columns less `centres`, over `scales`. `unit` is the target's."""

    centres: Floats
    scales: Floats
    unit: float

    @classmethod
    def learn(cls, training: Training, matrix: Any, standardize: bool) -> "Scaling":
        if not standardize:
            return cls(np.zeros(matrix.shape[1]), np.ones(matrix.shape[1]), 1.0)
        shares = _weights(training) / matrix.shape[0]
        centres = centres_of(matrix, shares)
        spreads = column_spreads(matrix, shares, centres)
        unit = 1.0 if training.n_classes else _target_unit(training.targets, shares)
        return cls(centres, np.where(spreads > 0, spreads, np.maximum(abs(centres), 1)), unit)

    def parameters(self, coef: Floats, intercept: Floats) -> Floats:
        """For each score, its scaled coefficients and then its intercept."""
        return np.column_stack([coef * self.scales, intercept + coef @ self.centres])

    def original(self, parameters: Floats) -> tuple[Floats, Floats]:
        coef = parameters[:, :-1] / self.scales
        return coef, parameters[:, -1] - coef @ self.centres


@dataclass(frozen=True)
class Schedule:
    """The checked settings. With no `learning_rate` it adapts. With no `tol` it runs on."""

    learning_rate: float | None
    batch_size: int | None
    tol: float | None
    max_iter: int
    max_steps: int | None


class DescentResult(NamedTuple):
    parameters: Floats
    losses: list[float]
    converged: bool
    # The loss that a sound descent stays under: the start's, or that of predicting zero.
    baseline_loss: float


class GradientDescent:
    """Minimises the mean loss of some scaled rows."""

    def __init__(
        self, training: Training, matrix: Any, scaling: Scaling, schedule: Schedule, seed: Any
    ) -> None:
        self.matrix = standardised(matrix, scaling.centres, 1 / scaling.scales)
        self.n_rows, self.unit, self.schedule = matrix.shape[0], scaling.unit, schedule
        self.targets, self.weights = training.targets, _weights(training)
        self.classifies = training.n_classes > 0
        self.batch_size = min(schedule.batch_size or self.n_rows, self.n_rows)
        self._examples = lines_of(self.matrix), np.asarray(self.targets, np.float64), self.weights
        self._random = np.random.default_rng(seed)

    def descend(self, parameters: Floats) -> DescentResult:
        """Make passes until one hardly moves, or a limit is reached."""
        rate, tol = self.schedule.learning_rate or self.safe_rate(), self.schedule.tol
        n_steps = -(-self.n_rows // self.batch_size)
        steps = min(self.schedule.max_steps or np.inf, self.schedule.max_iter * n_steps)
        loss, losses, has_stopped = self.loss(parameters), [], False
        start = max(loss, self.loss(0 * parameters)) if parameters.any() else loss
        while steps > 0 and not has_stopped:
            moved, after = self.one_pass(parameters, rate, start, int(min(steps, n_steps)))
            has_stopped = tol is not None and np.abs(moved - parameters).max() < tol * self.unit
            if after >= loss and self.schedule.learning_rate is None:
                # The batches' noise now dominates, and only a smaller step reduces it.
                rate /= 2
            parameters, loss, steps = moved, after, steps - n_steps
            losses.append(loss)
        failure = self._failure(parameters, has_stopped, loss > start)
        if failure:
            message = f"gradient descent did not converge in {len(losses):,} passes: {failure}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return DescentResult(parameters, losses, bool(has_stopped and not failure), start)

    def one_pass(
        self, parameters: Floats, rate: float, start: float, n_steps: int | None = None
    ) -> tuple[Floats, float]:
        """The new parameters and their loss, unless that has run away from `start`."""
        is_whole = self.batch_size == self.n_rows
        order = np.arange(self.n_rows) if is_whole else self._random.permutation(self.n_rows)
        rows = order[: n_steps and n_steps * self.batch_size].view(np.uintp)
        moved = _core.gradient_pass(
            self._examples,
            self.classifies,
            np.ascontiguousarray(parameters),
            rows,
            self.batch_size,
            rate,
        ).reshape(parameters.shape)
        loss = self.loss(moved)
        if not (math.isfinite(loss) and loss <= _DIVERGED * start):
            raise ValueError(
                f"gradient descent diverged: with learning_rate={rate:g} the loss rose from "
                f"{start:.3g} to {loss:.3g}. Lower learning_rate or leave it out, or set "
                "standardize=True."
            )
        return moved, loss

    @np.errstate(all="ignore")
    def loss(self, parameters: Floats) -> float:
        scores = self._scores(parameters)
        if self.classifies:
            losses = log_losses(scores, self.targets)
        else:
            losses = scores[:, 0]
            losses -= self.targets
            losses *= losses
        return float(self.weights.dot(losses) / self.n_rows)

    def safe_rate(self) -> float:
        """One over the most curvature that a batch is expected to have."""
        # Fixed, so that plain gradient descent does not depend on the seed.
        direction, largest = np.random.default_rng(0).normal(size=self.matrix.shape[1] + 1), 1.0
        direction /= math.sqrt(direction.dot(direction))
        times_hessian = self._hessian()
        for _ in range(_POWER_STEPS):
            before, direction = direction, times_hessian(direction)
            largest = math.sqrt(direction.dot(direction))
            direction /= largest
            if direction.dot(before) > 1 - _ALIGNED:
                break
        if self.batch_size < self.n_rows:
            largest += (self.weights * (squared_lengths(self.matrix) + 1)).max() / self.batch_size
        return 1 / (largest * (0.5 if self.classifies else 2))

    def _hessian(self) -> Callable[[Floats], Floats]:
        """Multiplies by the mean products of a one and the columns."""
        matrix, across, shares = self.matrix, self.matrix.T, self.weights / self.n_rows
        is_few = not is_sparse(matrix) and len(across) <= min(_FEW_COLUMNS, self.n_rows)
        if is_few or has_cheap_products(matrix):
            return cross_products(matrix, shares).dot

        def times(direction: Floats) -> Floats:
            scores = (matrix @ direction[1:] + direction[0]) * shares
            return np.concatenate([[scores.sum()], across @ scores])

        return times

    def _scores(self, parameters: Floats) -> Floats:
        scores: Floats = self.matrix @ parameters[:, :-1].T
        scores += parameters[:, -1]
        return scores

    def _failure(self, parameters: Floats, has_stopped: bool, has_risen: bool) -> str:
        if has_risen and self.schedule.learning_rate is not None:
            return "the loss ended above where it began. Lower learning_rate, or leave it out."
        if has_stopped and self._steepness(parameters) > _STEEP:
            return (
                "the steps became tiny while the loss was still steep. Lower tol, raise "
                "learning_rate, or set standardize=True."
            )
        if has_stopped or self.schedule.tol is None:
            return ""
        cause = " If the classes can be separated, there is no best fit." * self.classifies
        return f"the steps are still above tol. Raise the limit or tol, or see loss_curve_.{cause}"

    def _steepness(self, parameters: Floats) -> float:
        """The largest gradient, as it would be on standardised columns and targets."""
        scores, shares = self._scores(parameters), self.weights / self.n_rows
        if self.classifies:
            residuals = class_probabilities(scores)
            residuals[np.arange(self.n_rows), self.targets] -= 1
            residuals = residuals[:, -len(parameters) :]
        else:
            residuals = (scores - self.targets[:, None]) / _target_unit(self.targets, shares)
        centred, bias = shifted(self.matrix, centres_of(self.matrix, shares)), shares @ residuals
        slopes = (residuals - bias).T * shares @ centred
        slopes *= reciprocal(column_spreads(centred, shares))
        return float(np.abs(np.append(slopes, bias)).max())


def _weights(training: Training) -> Floats:
    """The rows' weights, scaled to a mean of one."""
    weights = training.weights
    return np.ones(len(training.targets)) if weights is None else weights / weights.mean()


def _target_unit(targets: Floats, shares: Floats) -> float:
    mean = shares @ targets
    return float(column_spreads((targets - mean)[:, None], shares)[0] or abs(mean) or 1)
