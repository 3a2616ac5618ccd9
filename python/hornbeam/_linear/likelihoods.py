"""What the solver maximises: the likelihood of a family, or that of several classes."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from hornbeam._linear.basis import Curvature
from hornbeam._linear.columns import Floats
from hornbeam._linear.families import Family
from hornbeam._linear.probabilities import softmax

# An outcome that is given less than this probability is as good as ruled out.
_CERTAIN = 1e-7
# The temporary arrays of this many rows stay in the cache.
_BLOCK = 1 << 13


class Evaluation(NamedTuple):
    """How some scores fit the rows. The deviance is not finite where no such means can be."""

    scores: Floats
    deviance: float
    # The log-likelihood's derivative in each score.
    slopes: Floats
    curvature: Curvature


@dataclass(frozen=True)
class _Rows:
    # Numbers, or class codes.
    y: NDArray[Any]
    weights: Floats | None
    offsets: Floats | None
    # Several classes behave as two do, so theirs is the binomial.
    family: Family

    @property
    def is_quadratic(self) -> bool:
        return self.family.is_linear

    def take(self, rows: slice) -> Self:
        arrays: dict[str, Any] = {"y": self.y, "weights": self.weights, "offsets": self.offsets}
        return replace(
            self, **{k: each[rows].copy() for k, each in arrays.items() if each is not None}
        )

    def with_offsets(self, scores: Floats) -> Floats:
        return scores if self.offsets is None else scores + self.offsets


@dataclass(frozen=True)
class FamilyLikelihood(_Rows):
    """One score for each row. Every weight is positive."""

    score_shape = ()

    def first_score(self) -> Floats:
        """A constant starting score, before offsets, that gives about the right mean."""
        family, mean = self.family, self._mean(self.y)
        if family.power is None:
            mean = min(max(mean, 1e-6), 1 - 1e-6)
        elif (mean <= 0 and family.link.name != "identity") or mean == 0:
            mean = self._mean(np.abs(self.y)) or 1.0
        score = family.link.score(np.array(mean))
        if self.offsets is None:
            return score
        if family.link.name == "log" and family.power is not None:
            most = self.offsets.max()
            return np.asarray(score - most - np.log(self._mean(np.exp(self.offsets - most))))
        if not family.has_edge:
            return score - self._mean(self.offsets)
        edge = self.offsets.max() if family.link.name == "log" else self.offsets.min()
        return np.asarray(score - edge)

    def at(self, scores: Floats) -> Evaluation:
        """`scores` include the offsets."""
        weights = self.weights
        if self.is_quadratic:
            residuals = self.y - scores
            slopes = residuals if weights is None else residuals * weights
            return Evaluation(scores, float(slopes @ residuals), slopes, Curvature(weights))
        deviance, slopes, working = 0.0, np.empty_like(scores), np.empty_like(scores)
        with np.errstate(all="ignore"):
            for start in range(0, len(scores), _BLOCK):
                rows = slice(start, start + _BLOCK)
                own, slopes[rows], working[rows] = self.family.assess(
                    self.y[rows], scores[rows], self._fixed[rows]
                )
                deviance += float(own.sum() if weights is None else own @ weights[rows])
            if weights is not None:
                slopes *= weights
                working *= weights
            is_sound = np.isfinite(working.sum())
        return Evaluation(scores, deviance if is_sound else math.nan, slopes, Curvature(working))

    def undecided(self, fit: Evaluation) -> Curvature | None:
        """The rows whose outcome the fit leaves in doubt, or None if those are all the rows."""
        family = self.family
        if family.link.name in ("identity", "sqrt") or family.power == 0:
            return None
        unit = 1.0 if family.power is None else self._mean(self.y) or 1.0
        low, high = np.sort(family.link.mean(np.array([fit.scores.min(), fit.scores.max()])))
        if low >= _CERTAIN * unit and (family.power is not None or high <= 1 - _CERTAIN):
            return None
        means = family.link.mean(fit.scores)
        is_decided = np.abs(self.y - means) < _CERTAIN * unit
        is_decided &= (self.y == 0) | ((self.y == 1) & (family.power is None))
        return Curvature(1.0 - is_decided) if is_decided.any() else None

    def dispersion(self, fit: Evaluation, residual_df: int) -> float:
        """Pearson's estimate."""
        if not self.family.has_dispersion:
            return 1.0
        if self.is_quadratic:
            return fit.deviance / residual_df if residual_df > 0 else math.nan
        means = self.family.link.mean(fit.scores)
        with np.errstate(all="ignore"):
            total = self._sum((self.y - means) ** 2 / self.family.variance(means))
        return total / residual_df if residual_df > 0 else math.nan

    def log_likelihood(self, fit: Evaluation, dispersion: float) -> float:
        """NaN for a Tweedie power above 2. Least squares takes its own best dispersion."""
        y, power, n_rows = self.y, self.family.power, len(self.y)
        weights = np.ones(1) if self.weights is None else self.weights
        if self.is_quadratic:
            dispersion = fit.deviance / n_rows
        with np.errstate(all="ignore"):
            if power is None:
                at = np.flatnonzero((y > 0) & (y < 1))
                shares, trials = y[at], np.broadcast_to(weights, n_rows)[at]
                parts = _saturated_poisson(trials * shares) + _saturated_poisson(
                    trials * (1 - shares)
                )
                saturated = (parts - _saturated_poisson(trials)).sum()
            elif power == 0:
                saturated = (
                    -n_rows * np.log(2 * np.pi * dispersion / weights).sum() / weights.size / 2
                )
            elif power == 1:
                at = np.flatnonzero(y > 0)
                saturated = (_saturated_poisson(y[at]) * np.broadcast_to(weights, n_rows)[at]).sum()
                dispersion = 1.0
            elif power == 2:
                shapes = weights / dispersion
                own = shapes * (np.log(shapes) - 1) - special.gammaln(shapes)
                saturated = n_rows * own.mean() - np.log(y).sum()
            elif power < 2:
                at = np.flatnonzero(y)
                scales = dispersion / np.broadcast_to(weights, n_rows)[at]
                saturated = _saturated_tweedie(y[at], scales, power).sum()
            else:
                return math.nan
            return float(saturated - np.float64(fit.deviance) / (2 * dispersion))

    @cached_property
    def _fixed(self) -> Floats:
        return self.family.fixed_part(self.y)

    def _sum(self, values: Floats) -> float:
        return float(values.sum() if self.weights is None else values @ self.weights)

    def _mean(self, values: Floats) -> float:
        return self._sum(values) / (len(values) if self.weights is None else self.weights.sum())


@dataclass(frozen=True)
class ClassLikelihood(_Rows):
    """A score for each class but the first, whose score is zero. Every weight is positive."""

    n_classes: int

    @property
    def score_shape(self) -> tuple[int]:
        return (self.n_classes - 1,)

    def first_score(self) -> Floats:
        totals = np.bincount(self.y, self.weights, self.n_classes)
        logs = np.log(np.maximum(totals / totals.sum(), 1e-6))
        return np.asarray(
            logs[1:] - logs[0] - (0 if self.offsets is None else self.offsets.mean(0))
        )

    def at(self, scores: Floats) -> Evaluation:
        rows = np.arange(len(scores))
        # Column by column in memory, because there are few classes and many rows.
        logs = np.zeros((len(scores), self.n_classes), order="F")
        logs[:, 1:] = scores
        shares, logs, totals = softmax(logs)
        losses, slopes = np.log(totals) - logs[rows, self.y], -shares
        # One less a share would lose the digits of a small difference.
        slopes[rows, self.y] = 0
        slopes[rows, self.y] = -slopes.sum(axis=1)
        if self.weights is not None:
            losses, slopes = losses * self.weights, slopes * self.weights[:, None]
        return Evaluation(
            scores, 2 * float(losses.sum()), slopes[:, 1:], Curvature(self.weights, shares)
        )

    def undecided(self, fit: Evaluation) -> Curvature | None:
        """Equal shares for the classes that each row may yet have, or None if those are all."""
        is_open = np.asarray(fit.curvature.probabilities) >= _CERTAIN
        is_open[np.arange(len(is_open)), self.y] = True
        return None if is_open.all() else Curvature(None, is_open / is_open.sum(1, keepdims=True))

    def dispersion(self, fit: Evaluation, residual_df: int) -> float:
        return 1.0

    def log_likelihood(self, fit: Evaluation, dispersion: float) -> float:
        return -fit.deviance / 2


Likelihood = FamilyLikelihood | ClassLikelihood


def _saturated_poisson(counts: Floats) -> Floats:
    """The log-probability of each positive count, at a mean that equals it."""
    return np.asarray(counts * (np.log(counts) - 1) - special.gammaln(counts + 1))


def _saturated_tweedie(y: Floats, scales: Floats, power: float) -> Floats:
    """The log-density of each positive amount, at a mean that equals it (Dunn and Smyth, 2005)."""
    shape = (2 - power) / (power - 1)
    argument = (y / (power - 1)) ** shape / ((2 - power) * scales ** (1 + shape))
    exponent = y ** (2 - power) / ((1 - power) * (2 - power) * scales)
    return np.asarray(special.log_wright_bessel(shape, 0, argument) - np.log(y) + exponent)
