"""Maximum likelihood for every unpenalised linear model.

A Hessian costs far more than a gradient. So quasi-Newton steps, which start from a rough Hessian,
approach the maximum. Newton's method then confirms it, mostly in one step, or finds why it cannot.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hornbeam._linear.basis import COLLINEAR, ILL_CONDITIONED, Basis, Curvature
from hornbeam._linear.columns import Floats, Positions
from hornbeam._linear.likelihoods import Evaluation, Likelihood
from hornbeam._linear.triangles import Triangle

Status = Literal["converged", "separated", "diverged", "not converged"]
# A step, the gradient's fall over it, and their product.
_Pair = tuple[Floats, Floats, float]

# The square of a step's length in standard errors, below which the maximum is reached.
_CONVERGED = 1e-17
# Below this squared length, a step that does no better than the last ends the search.
_SMALL = 1e-7
# A line search that cuts a step to this share is blocked, as by the edge of the valid means.
_CUT = 1e-3
# No working weight changes by a larger share than its score does.
_NEGLIGIBLE_MOVE = 4e-7
# A change of this share of the scores is their own rounding.
_ROUNDING = 1e-15
_MOST_ROUGH_STEPS = 40
_MOST_RENEWALS = 5
# Where an exact Hessian is cheap, it replaces that of a sample after so many steps.
_STEPS_BEFORE_EXACT = 4


@dataclass(frozen=True)
class Solution:
    """`coefficients` and `triangle` are those of `basis`, which lacks the collinear columns."""

    basis: Basis
    kept: Positions
    # Of shape (columns,), or (columns, scores).
    coefficients: Floats
    fit: Evaluation
    # The factor of the Hessian.
    triangle: Triangle
    status: Status
    n_steps: int
    # With separation, some of the basis's columns that it involves.
    culprits: Positions


def solve(basis: Basis, likelihood: Likelihood, max_steps: int) -> Solution:
    """Leave out the collinear columns, and maximise the likelihood over the others."""
    search, kept = _Search(basis, likelihood, max_steps), np.arange(basis.width)
    triangle = None
    if basis.has_intercept and not likelihood.is_quadratic:
        triangle = search.start_roughly()
    if triangle is None:
        search.basis, kept, triangle = basis.independent(likelihood.weights)
        search.start(triangle)
        if not likelihood.is_quadratic:
            triangle = search.renewed()
    if not likelihood.is_quadratic and len(kept):
        search.approach(triangle, _CONVERGED)
    return replace(search.finish(triangle), kept=kept)


class _Search:
    """The state of one maximisation. Flat vectors hold each score's coefficients in turn."""

    coefficients: Floats
    fit: Evaluation
    gradient: Floats

    def __init__(self, basis: Basis, likelihood: Likelihood, max_steps: int) -> None:
        self.basis, self.likelihood, self.max_steps, self.n_steps = basis, likelihood, max_steps, 0
        weights = likelihood.weights
        self.least_unit = 1.0 if weights is None else min(1.0, float(weights.mean()))

    def start(self, gram: Triangle | None) -> None:
        """Give every row the same score, or as nearly so as the columns can."""
        basis, likelihood = self.basis, self.likelihood
        score = likelihood.first_score()
        scores = np.full((basis.n_rows, *score.shape), score)
        first = np.zeros((basis.width, *score.shape))
        if basis.has_intercept or gram is None:
            first[0] = score
        else:
            weighted = scores if likelihood.weights is None else (scores.T * likelihood.weights).T
            first = gram.solve(basis.transposed_times(weighted))
            scores = basis.times(first)
        self._move(first.ravel("F"), likelihood.at(likelihood.with_offsets(scores)))
        if not np.isfinite(self.fit.deviance):
            raise ValueError(
                "the fit has no starting point at which every row's mean is possible and finite. "
                "Keep the intercept, check the offset and the target's size, or use another link."
            )

    def start_roughly(self) -> Triangle | None:
        """Start, from a sample's fit if the rows are many. None if columns may be collinear."""
        basis, likelihood, stride = self.basis, self.likelihood, self.basis.stride
        if stride > 1:
            rows = slice(None, None, stride)
            sample = _Search(basis.take(rows), likelihood.take(rows), _MOST_ROUGH_STEPS)
            if (triangle := sample.start_roughly()) is not None:
                worst = sample.fit.deviance * stride
                # The sample's own error is about one standard error in each coefficient.
                sample.approach(triangle, len(sample.coefficients))
                scores = likelihood.with_offsets(self._change(sample.coefficients))
                self._move(sample.coefficients, likelihood.at(scores))
                triangle = sample.basis.factor_roughly(sample.fit.curvature)
                if triangle is not None and self.fit.deviance < 1.1 * worst:
                    return replace(triangle, lengths=triangle.lengths * np.sqrt(stride))
        self.start(None)
        return basis.factor_roughly(self.fit.curvature)

    def renewed(self) -> Triangle:
        return self.basis.factor_roughly(self.fit.curvature) or self.basis.factor(
            self.fit.curvature
        )

    def approach(self, triangle: Triangle, enough: float) -> None:
        """Take BFGS steps while they do well, until their squared length is under `enough`."""
        # About the number of steps that a rough Hessian costs.
        patience = 1 + len(self.coefficients) // 100
        pairs: list[_Pair] = []
        last, reach, n_renewals = np.inf, np.inf, 0
        is_exact_due = self.basis.stride > 1 and self.basis.has_cheap_hessian
        while self.n_steps < min(_MOST_ROUGH_STEPS, self.max_steps // 2):
            before = self.gradient
            step = _quasi_newton(triangle, pairs, before)
            gain = float(step @ before)
            if 4 * gain <= enough * self._unit() or self._is_last_step(2 * reach * np.sqrt(gain)):
                return
            if len(pairs) == _STEPS_BEFORE_EXACT and is_exact_due:
                triangle, is_exact_due = self.basis.factor(self.fit.curvature), False
                pairs, last = [], np.inf
                continue
            if len(pairs) >= patience and gain > last / 4:
                if n_renewals == _MOST_RENEWALS:
                    return
                triangle, pairs, last, n_renewals = self.renewed(), [], np.inf, n_renewals + 1
                continue
            change = self._change(step)
            length = self._advance(step, change, gain)
            fall = before - self.gradient
            if (bend := length * float(step @ fall)) <= 0:
                return
            pairs.append((length * step, fall, bend))
            last, reach = gain, _largest(change) / np.sqrt(gain)

    def finish(self, triangle: Triangle) -> Solution:
        """Take Newton steps. Only a quadratic likelihood keeps the factor that it is given."""
        basis, likelihood = self.basis, self.likelihood
        status: Status = "not converged"
        last, length, culprits = np.inf, 1.0, np.arange(0)
        while True:
            if not likelihood.is_quadratic:
                triangle = basis.factor(self.fit.curvature)
            step = triangle.solve(self.gradient)
            gain = float(step @ self.gradient)
            is_exact = likelihood.is_quadratic and gain <= _CONVERGED * self._unit()
            change = np.zeros(1) if is_exact else self._change(step)
            is_small = gain <= self._small_gain() or self._is_within(change, 1e-9)
            # Where a small step does no better than the last, only rounding is left.
            is_settled = gain <= _CONVERGED * self._unit() or (is_small and gain >= last)
            is_settled |= self._is_last_step(_largest(change)) or self._is_within(change, _ROUNDING)
            is_last = is_settled or self.n_steps >= self.max_steps
            length = length if is_last else self._advance(step, change, gain)
            if length == 1 and not (is_last or is_small):
                self._leap(step, change, gain)
            is_stuck = not length
            is_creeping = is_small and gain > last / 10
            if (is_last or is_stuck or is_creeping) and len(culprits := self._separated()):
                status = "separated"
                break
            if is_settled or (is_stuck and is_small):
                status = "converged" if self._is_inside(change) else "diverged"
                if status == "converged" and is_settled:
                    self.coefficients = self.coefficients + step
                    self.n_steps = max(self.n_steps, 1)
            elif is_stuck or (is_last and (length < _CUT or not self._is_inside(0 * change))):
                status = "diverged"
            if is_last or is_stuck:
                break
            last = gain
        is_precise = likelihood.is_quadratic or basis.is_ill_conditioned or status != "converged"
        if not is_precise and (
            len(triangle.passed) or not triangle.is_conditioned(ILL_CONDITIONED)
        ):
            triangle = basis.factor_by_rows(self.fit.curvature, COLLINEAR * ILL_CONDITIONED)
        if status == "converged" and len(triangle.passed):
            status = "diverged"
        kept, coefficients = np.arange(basis.width), self._shaped(self.coefficients)
        return Solution(
            basis, kept, coefficients, self.fit, triangle, status, self.n_steps, culprits
        )

    def _leap(self, step: Floats, change: Floats, gain: float) -> None:
        """Repeat a whole Newton step that left much of its slope, without a new Hessian each time.

        Under separation the deviance falls exponentially, so each step is like the last, and cuts
        the gain by a factor of only e.
        """
        family = self.likelihood.family
        if family.has_edge or family.has_dispersion or np.vdot(self.fit.slopes, change) < gain / 3:
            return
        length = np.log(gain / self._small_gain())
        while length > 1:
            fit = self.likelihood.at(self.fit.scores + length * change)
            if fit.deviance <= self.fit.deviance and np.vdot(fit.slopes, change) > 0:
                self._move(self.coefficients + length * step, fit)
                return
            length /= 2

    def _small_gain(self) -> float:
        return _SMALL * max(self._unit(), self.fit.deviance / self.basis.n_rows)

    def _separated(self) -> Positions:
        """Columns whose coefficients rest only on outcomes that the fit has made certain."""
        undecided: Curvature | None = self.likelihood.undecided(self.fit)
        if undecided is None or not self.basis.width or self.basis.factor_roughly(undecided):
            return np.arange(0)
        return np.unique(
            self.basis.factor(undecided, ILL_CONDITIONED / 10).passed % self.basis.width
        )

    def _is_last_step(self, change: float) -> bool:
        """Whether one more Newton step, which moves no score by more than this, ends the search."""
        return self.likelihood.family.is_canonical and change <= _NEGLIGIBLE_MOVE

    def _is_within(self, change: Floats, share: float) -> bool:
        """Whether a change is at most this share of the scores.

        An exact fit has no other test of convergence, since it has no standard errors.
        """
        if not self.likelihood.family.has_dispersion:
            return False
        # A change in a logarithm is already a share of the mean.
        size = max(_largest(self.fit.scores), float(self.likelihood.family.link.name == "log"))
        return _largest(change) <= share * size

    def _is_inside(self, change: Floats) -> bool:
        """Whether the means are clear of the edge of those that are possible."""
        if not self.likelihood.family.has_edge:
            return True
        reach = 10 * np.abs(change) + 1e-10 * _largest(self.fit.scores)
        beyond = (self.likelihood.at(self.fit.scores + sign * reach) for sign in (1, -1))
        return all(np.isfinite(fit.deviance) for fit in beyond)

    def _unit(self) -> float:
        """About the dispersion."""
        has_own = self.likelihood.family.has_dispersion
        return max(self.fit.deviance, 0) / self.basis.n_rows if has_own else self.least_unit

    def _shaped(self, vector: Floats) -> Floats:
        return vector.reshape((self.basis.width, *self.likelihood.score_shape), order="F")

    def _change(self, step: Floats) -> Floats:
        return self.basis.times(self._shaped(step))

    def _move(self, coefficients: Floats, fit: Evaluation) -> None:
        self.coefficients, self.fit = coefficients, fit
        with np.errstate(over="ignore", invalid="ignore"):
            self.gradient = self.basis.transposed_times(fit.slopes).ravel("F")

    def _advance(self, step: Floats, change: Floats, gain: float) -> float:
        """A backtracking line search. Returns the share of the step taken, which may be 0."""
        deviance, length = self.fit.deviance, 1.0
        # Rounding hides so small a fall in the deviance, but not the slope.
        is_hidden = gain < 1e-6 * (deviance + self._unit())
        # The deviance of an exact fit is nothing but rounding, and can bound nothing.
        most = deviance + 1e-6 * (deviance + self._unit())
        if self._is_within(change, 1e-6):
            is_hidden, most = True, np.finfo(np.float64).max
        for _ in range(60):
            fit = self.likelihood.at(self.fit.scores + change)
            if fit.deviance <= deviance - length * gain / 2 or (
                is_hidden
                and fit.deviance <= most
                and np.vdot(fit.slopes, change) >= -length * gain / 2
            ):
                self._move(self.coefficients + length * step, fit)
                self.n_steps += 1
                return length
            length, change = length * 0.4, change * 0.4
        return 0.0


def _largest(values: Floats) -> float:
    return float(max(values.max(), -values.min()))


def _quasi_newton(triangle: Triangle, pairs: list[_Pair], gradient: Floats) -> Floats:
    """The two-loop recursion (Nocedal, 1980)."""
    shares = []
    for step, fall, bend in reversed(pairs):
        shares.append(step.dot(gradient) / bend)
        gradient = gradient - shares[-1] * fall
    direction = triangle.solve(gradient)
    for (step, fall, bend), share in zip(pairs, reversed(shares), strict=True):
        direction += step * (share - fall.dot(direction) / bend)
    return direction
