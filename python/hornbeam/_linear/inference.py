"""The statistics of a maximum-likelihood fit: tests, intervals and the analysis of deviance."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from hornbeam._base.settings import Real
from hornbeam._linear.basis import Basis
from hornbeam._linear.columns import Columns, Floats, Positions
from hornbeam._linear.likelihoods import Likelihood
from hornbeam._linear.solver import Solution, Status, solve
from hornbeam._linear.triangles import Triangle

# Rows are made dense this many values at a time.
_BLOCK = 1 << 20


@dataclass(frozen=True)
class _DeferredRoot:
    """An array that is computed when a test or an interval first asks for it."""

    triangle: Triangle
    scales: Floats
    shape: tuple[int, int, int]

    def __array__(self, dtype: object = None, copy: object = None) -> Floats:
        return self._values

    @cached_property
    def _values(self) -> Floats:
        return self.triangle.inverse_root().reshape(self.shape) / self.scales[:, None]


def pack_root(root: Floats | _DeferredRoot) -> object:
    """A file keeps the triangle, because inverting it takes longer than the rest of a save."""
    if isinstance(root, _DeferredRoot):
        return [vars(root.triangle), root.scales, list(root.shape)]
    return root


def unpack_root(saved: Any) -> Floats | _DeferredRoot:
    if isinstance(saved, np.ndarray):
        return saved
    triangle, scales, shape = saved
    return _DeferredRoot(Triangle(**triangle), scales, tuple(shape))


@dataclass(frozen=True)
class Statistics:
    """All that is kept of a fit besides its coefficients. Positions count the intercept, if any."""

    status: Status
    has_intercept: bool
    is_linear: bool
    has_dispersion: bool
    n_rows: int
    # The columns that were not collinear.
    kept: Positions
    # What was taken from each kept column. That of the intercept is 0.
    shifts: Floats
    # Of shape (scores, kept columns, coefficients). Times its transpose and the dispersion, it is
    # the covariance of the shifted columns' coefficients. Empty unless the fit converged.
    root: Floats | _DeferredRoot
    deviance: float
    null_deviance: float
    dispersion: float
    log_likelihood: float
    # In least squares, by how much each kept column lowers the sum of squares.
    effects: Floats

    @classmethod
    def of(cls, solution: Solution, likelihood: Likelihood, max_steps: int) -> "Statistics":
        basis, fit, triangle = solution.basis, solution.fit, solution.triangle
        n_scores, is_converged = fit.curvature.n_scores, solution.status == "converged"
        shifts, scales = _units(basis)
        dispersion = likelihood.dispersion(fit, basis.n_rows - basis.width * n_scores)
        root: Floats | _DeferredRoot = np.zeros((n_scores, 0, 0))
        effects = np.zeros(0)
        if is_converged:
            shape = (n_scores, basis.width, n_scores * basis.width)
            root = _DeferredRoot(triangle, scales, shape)
        if likelihood.is_quadratic:
            effects = (triangle.upper @ (solution.coefficients * triangle.lengths)) ** 2
        return cls(
            solution.status,
            basis.has_intercept,
            likelihood.is_quadratic,
            likelihood.family.has_dispersion,
            basis.n_rows,
            solution.kept,
            shifts,
            root,
            fit.deviance,
            _deviance_of_first(int(basis.has_intercept), basis, likelihood, max_steps),
            dispersion if is_converged else math.nan,
            likelihood.log_likelihood(fit, dispersion) if is_converged else math.nan,
            effects,
        )

    @property
    def n_scores(self) -> int:
        return int(self.root.shape[0])

    @property
    def n_coefficients(self) -> int:
        return self.n_scores * len(self.kept)

    @property
    def residual_df(self) -> int:
        return self.n_rows - self.n_coefficients

    @property
    def model_df(self) -> int:
        return self.n_coefficients - self.n_scores * self.has_intercept

    def tests(self, estimates: Floats, level: object, exponentiate: bool) -> dict[str, pl.Series]:
        """Wald tests, for estimates of shape (scores, columns)."""
        known, errors = np.full((2, *estimates.shape), np.nan)
        known[:, self.kept] = estimates[:, self.kept]
        if (root := np.asarray(self.root)).size:
            squares = np.einsum("sij,sij->si", root, root)
            if self.has_intercept:
                squares[:, 0] = ((root[:, 0] - self.shifts @ root) ** 2).sum(axis=1)
            errors[:, self.kept] = np.sqrt(squares) * math.sqrt(self.dispersion)
        known, errors = known.ravel(), errors.ravel()
        reach, convert = self.quantile(level) * errors, np.exp if exponentiate else np.asarray
        with np.errstate(all="ignore"):
            ratios = known / errors
            below = -np.abs(ratios)
            tails = (
                special.stdtr(self.residual_df, below) if self.is_linear else special.ndtr(below)
            )
            columns = {
                "estimate": convert(known),
                "std_error": errors,
                "statistic": ratios,
                "p_value": 2 * tails,
                "lower": convert(known - reach),
                "upper": convert(known + reach),
            }
        return {name: with_nulls(values) for name, values in columns.items()}

    def quantile(self, level: object) -> float:
        """The half-width of an interval, in standard errors."""
        share = Real(above=0, at_most=1).check("level", level)
        above = (1 + share) / 2
        return float(
            special.stdtrit(self.residual_df, above) if self.is_linear else special.ndtri(above)
        )

    def variances(self, columns: Columns, mixtures: Floats) -> Floats:
        """The variance of a sum of each row's scores. `mixtures` has the shape (rows, scores)."""
        if self.status != "converged":
            return np.full(len(mixtures), np.nan)
        variances, size = np.empty(len(mixtures)), _BLOCK // (columns.shape[1] + 1) + 1
        roots = np.asarray(self.root)
        for start in range(0, len(mixtures), size):
            rows = slice(start, start + size)
            block = columns.take(rows).to_dense()
            if self.has_intercept:
                block = np.column_stack([np.ones(len(block)), block])
            block = block[:, self.kept] - self.shifts
            parts = (block @ root * mixtures[rows, [at]] for at, root in enumerate(roots))
            variances[rows] = (np.asarray(sum(parts)) ** 2).sum(axis=1)
        return variances * self.dispersion

    def anova(self, names: list[str], widths: list[int], refit: "Refit | None") -> pl.DataFrame:
        """What each term adds to those before it, and then what is left."""
        ends = np.searchsorted(self.kept, np.cumsum([self.has_intercept, *widths]))
        df = np.diff(ends) * self.n_scores
        if self.status != "converged":
            falls = np.full(len(df), np.nan)
        elif self.is_linear:
            falls = np.array([part.sum() for part in np.split(self.effects, ends)[1:-1]])
        elif refit is None:
            raise ValueError(
                "anova refits the model term by term, but a saved or pickled model does not keep "
                "its rows. Call anova before saving, or fit again."
            )
        else:
            falls = np.maximum(-np.diff(refit.deviances(ends.tolist(), self)), 0)
        with np.errstate(all="ignore"):
            falls = np.where(df > 0, falls, np.nan)
            ratios = falls / df / self.dispersion if self.has_dispersion else falls
            tails = special.fdtrc(df, self.residual_df, ratios)
            tails = tails if self.has_dispersion else special.chdtrc(df, ratios)
            df, falls = np.append(df, self.residual_df), np.append(falls, self.deviance)
            sizes = {"sum_of_squares": falls, "mean_square": falls / np.where(df, df, np.nan)}
        columns = {
            **(sizes if self.is_linear else {"deviance": falls}),
            "statistic": np.append(ratios, np.nan),
            "p_value": np.append(tails, np.nan),
        }
        numbers = {name: with_nulls(values) for name, values in columns.items()}
        return pl.DataFrame({"term": [*names, "residual"], "df": df, **numbers})


@dataclass(frozen=True)
class Refit:
    """The training rows, to which models of fewer terms can be fitted. They may borrow X and y."""

    basis: Basis
    likelihood: Likelihood
    max_steps: int

    def deviances(self, counts: list[int], whole: Statistics) -> list[float]:
        """The deviance of a model of the first n columns, for each n. The last n is all."""
        found = {n: _deviance_of_first(n, *vars(self).values()) for n in dict.fromkeys(counts)}
        if not abs(found[counts[-1]] - whole.deviance) <= 1e-9 * whole.null_deviance:
            raise ValueError("the training rows have been changed since fit. Fit again.")
        return [found[count] for count in counts]


def coefficients_of(solution: Solution, width: int) -> Floats:
    """Coefficients in the columns' units, of shape (scores, width). Collinear columns get zero."""
    shifts, scales = _units(solution.basis)
    own = np.atleast_2d(solution.coefficients.T) / scales
    if solution.basis.has_intercept:
        own[:, 0] -= own @ shifts
    coefficients = np.zeros((len(own), width))
    coefficients[:, solution.kept] = own
    return coefficients


def with_nulls(values: Any) -> pl.Series:
    return pl.Series(values=values, dtype=pl.Float64, nan_to_null=True)


def _units(basis: Basis) -> tuple[Floats, Floats]:
    units = np.empty((2, basis.width))
    units[:, : basis.has_intercept] = [[0], [1]]
    units[:, basis.has_intercept :] = basis.shifts, basis.scales
    return units[0], units[1]


def _deviance_of_first(count: int, basis: Basis, likelihood: Likelihood, max_steps: int) -> float:
    """NaN if that model has no fit."""
    if count == basis.has_intercept and (not count or likelihood.offsets is None):
        score = likelihood.first_score() * count
        scores = np.full((basis.n_rows, *score.shape), score)
        return likelihood.at(likelihood.with_offsets(scores)).deviance
    solution = solve(basis.select(np.arange(count)), likelihood, max_steps)
    return solution.fit.deviance if solution.status in ("converged", "separated") else math.nan
