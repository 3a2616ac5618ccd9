"""Least squares, and generalised linear models of a number."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import special
from sklearn.utils import Tags

from hornbeam._base.settings import words
from hornbeam._estimator.trees import ColumnSelection
from hornbeam._input.reading import read_arguments
from hornbeam._linear.families import LINKS, Family, Link
from hornbeam._linear.inference import Statistics, with_nulls
from hornbeam._linear.predictors import LinearRegressor
from hornbeam._linear.unpenalised import (
    ATTRIBUTES,
    PARAMETERS,
    MaximumLikelihood,
    NotAvailableError,
)

# Least squares takes one step. Any more only refine its last digits.
_MOST_REFINEMENTS = 30


class _Regression(LinearRegressor, MaximumLikelihood):
    def predict_interval(
        self,
        X: object,
        kind: str = "confidence",
        *,
        level: float = 0.95,
        exposure: object = None,
        offset: object = None,
        sample_weight: object = None,
    ) -> pl.DataFrame:
        """Predict each row's mean, with an interval.

        Parameters
        ----------
        X : array, table or dict
        kind : {"confidence", "prediction"}, default="confidence"
            An interval for the mean or, in least squares, for a new observation.
        level : float, default=0.95
        exposure, offset : array, number or str, optional
            As in `predict`.
        sample_weight : array or number, optional
            The new observations' weights, which divide their variance. By default, 1.

        Returns
        -------
        polars.DataFrame
            `prediction`, `lower` and `upper`. The bounds are null unless the fit converged.
        """
        statistics, link = self._statistics, self._link
        is_new = words("confidence", "prediction").check("kind", kind) == "prediction"
        if is_new and not statistics.is_linear:
            raise ValueError("only least squares has prediction intervals. Use kind='confidence'.")
        if sample_weight is not None and (not is_new or isinstance(sample_weight, str)):
            raise ValueError("sample_weight takes values, and applies only to kind='prediction'.")
        features, adjustment = self._read_new(X, {"exposure": exposure, "offset": offset})
        scores = self._scores(features, adjustment)
        variances = statistics.variances(self._design.columns(features), np.ones_like(scores))
        with np.errstate(all="ignore"):
            if is_new:
                given = {"sample_weight": 1 if sample_weight is None else sample_weight}
                weights = read_arguments(given, None, len(scores))["sample_weight"].amounts()
                variances += statistics.dispersion / weights
            ends = scores + statistics.quantile(level) * np.sqrt(variances)[:, None] * [-1, 1]
            if link.name in ("inverse", "sqrt"):
                # These are monotonic only on one side of zero.
                ends = np.where(ends * scores < 0, scores * 0, ends)
            lower, upper = np.sort(adjustment.scale(link.mean(ends)), axis=1).T
        means = adjustment.scale(link.mean(scores))[:, 0]
        return pl.DataFrame(
            {"prediction": means, "lower": with_nulls(lower), "upper": with_nulls(upper)}
        )

    @property
    def r2_(self) -> float:
        """In least squares, the share of the variation that is explained.

        Variation is about the mean or, without an intercept, about zero.
        """
        statistics = self._least_squares
        return 1 - _ratio(statistics.deviance, statistics.null_deviance)

    @property
    def adjusted_r2_(self) -> float:
        """R², with each sum of squares divided by its degrees of freedom."""
        statistics = self._least_squares
        total_df = statistics.residual_df + statistics.model_df
        return 1 - (1 - self.r2_) * _ratio(total_df, statistics.residual_df)

    @property
    def f_statistic_(self) -> float:
        """In least squares, F for all the terms against the intercept alone."""
        statistics = self._least_squares
        explained = float(statistics.effects[statistics.has_intercept :].sum())
        if explained and statistics.null_deviance and statistics.dispersion == 0:
            return math.inf
        return _ratio(explained, statistics.model_df * statistics.dispersion)

    @property
    def f_p_value_(self) -> float:
        """The p-value of `f_statistic_`."""
        statistics = self._least_squares
        return float(special.fdtrc(statistics.model_df, statistics.residual_df, self.f_statistic_))

    @property
    def _least_squares(self) -> Statistics:
        if not self._statistics.is_linear:
            raise NotAvailableError("only least squares has R² and F. Use deviance_ and anova().")
        return self._statistics


@dataclass(eq=False, repr=False)
class LinearRegression(_Regression):
    __doc__ = f"""Least squares, with its tests and intervals.

    Parameters
    ----------
    {PARAMETERS}

    Attributes
    ----------
    {ATTRIBUTES}
    r2_, adjusted_r2_, f_statistic_, f_p_value_ : float

    Examples
    --------
    >>> import hornbeam as hb
    >>> model = hb.LinearRegression().fit([[0], [1], [2], [3]], [1, 2, 5, 6])
    >>> model.summary()["estimate"].round(6).to_list(), round(model.r2_, 3)
    ([0.8, 1.8], 0.953)
    """

    formula: str | None = None
    _: KW_ONLY
    baseline: Mapping[Any, object] | None = None
    fit_intercept: bool = True
    features: ColumnSelection = None
    ignore: ColumnSelection = None
    categorical_features: ColumnSelection = None

    def fit(
        self, X: object, y: object = None, sample_weight: object = None, *, offset: object = None
    ) -> Self:
        """Minimise the sum of squares.

        Parameters
        ----------
        X : array, sparse matrix or table
        y : array or str, optional
            Values, or the name of a column of `X`. By default, the formula's response.
        sample_weight : array or str, optional
            Prior weights, which divide each row's variance. Degrees of freedom count rows.
        offset : array or str, optional
            What is added to each row's prediction, with no coefficient.

        Returns
        -------
        self
        """
        per_row = {"y": y, "sample_weight": sample_weight, "offset": offset}
        return self._maximise(X, per_row, Family.named("gaussian"), _MOST_REFINEMENTS, {})


@dataclass(eq=False, repr=False)
class _GLMParameters:
    family: str = "gaussian"
    _: KW_ONLY
    link: str | None = None
    power: float | None = None
    max_iter: int = 100
    formula: str | None = None
    baseline: Mapping[Any, object] | None = None
    fit_intercept: bool = True
    features: ColumnSelection = None
    ignore: ColumnSelection = None
    categorical_features: ColumnSelection = None


class GLM(_GLMParameters, _Regression):
    __doc__ = f"""A generalised linear model, fitted by maximum likelihood.

    Parameters
    ----------
    family : {{"gaussian", "binomial", "poisson", "gamma", "tweedie"}}, default="gaussian"
        A binomial target is 0 or 1, or a share whose weight is its number of trials.
    link : {{"identity", "log", "logit", "probit", "cloglog", "inverse", "sqrt"}}, optional
        By default the identity for the Gaussian, the logit for the binomial, and else the log.
    power : float, optional
        For the Tweedie family, the power of the mean in the variance: at least 1, by default 1.5.
    max_iter : int, default=100
        The most steps. Reaching it gives a warning.
    {PARAMETERS}

    Attributes
    ----------
    {ATTRIBUTES}

    Examples
    --------
    >>> import hornbeam as hb, polars as pl
    >>> cars = pl.DataFrame({{"area": ["farm", "town"], "years": [40, 10], "claims": [4, 3]}})
    >>> model = hb.GLM("poisson").fit(cars, "claims", exposure="years")
    >>> model.summary(exponentiate=True).select("term", pl.col("estimate").round(6)).rows()
    [('intercept', 0.1), ('area[town]', 3.0)]
    """

    _results = (*MaximumLikelihood._results, "_link_name")
    _link_name: str

    def fit(
        self,
        X: object,
        y: object = None,
        sample_weight: object = None,
        *,
        exposure: object = None,
        offset: object = None,
    ) -> Self:
        """Maximise the likelihood.

        Parameters
        ----------
        X : array, sparse matrix or table
        y : array or str, optional
            Values, or the name of a column of `X`. By default, the formula's response.
        sample_weight : array or str, optional
            Prior weights, which divide each row's variance. Degrees of freedom count rows.
        exposure : array or str, optional
            With the log link, what multiplies each row's mean.
        offset : array or str, optional
            What is added to each row's score, with no coefficient.

        Returns
        -------
        self
        """
        family = Family.named(self.family, self.link, self.power)
        if exposure is not None and family.link.name != "log":
            raise ValueError(
                f"exposure needs the log link, but this model's is {family.link.name!r}. Set "
                "family='poisson' or link='log', or use offset=."
            )
        per_row = {"y": y, "sample_weight": sample_weight, "exposure": exposure, "offset": offset}
        return self._maximise(X, per_row, family, self.max_iter, {"_link_name": family.link.name})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags

    @property
    def _link(self) -> Link:
        return LINKS[self._link_name]


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom else math.nan
