"""Logistic regression, of two classes or more."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import special

from hornbeam._estimator import Columns as Selection
from hornbeam._linear.base import LinearClassifier
from hornbeam._linear.families import Family
from hornbeam._linear.inference import with_nulls
from hornbeam._linear.unpenalised import ATTRIBUTES, PARAMETERS, MaximumLikelihood


class LogisticRegression(LinearClassifier, MaximumLikelihood):
    __doc__ = f"""Logistic regression by maximum likelihood, with its tests and intervals.

    With more than two classes it is multinomial: `coef_` has a row for each class, which holds its
    log odds against the first class, so the first row is zero.

    Parameters
    ----------
    max_iter : int, optional
        The most steps, by default 100. Reaching it gives a warning.
    {PARAMETERS}

    Attributes
    ----------
    {ATTRIBUTES}

    Examples
    --------
    >>> import hornbeam as hb
    >>> mutated, ill, people = [[1], [1], [0], [0]], [True, False, True, False], [23, 117, 6, 210]
    >>> model = hb.LogisticRegression().fit(mutated, ill, people)
    >>> round(model.summary(exponentiate=True)["estimate"][1], 2)
    6.88
    """

    def __init__(
        self,
        *,
        max_iter: int | None = None,
        formula: str | None = None,
        baseline: Mapping[Any, object] | None = None,
        fit_intercept: bool = True,
        features: Selection = None,
        ignore: Selection = None,
        categorical_features: Selection = None,
    ) -> None:
        self.max_iter = max_iter
        self.formula = formula
        self.baseline = baseline
        self.fit_intercept = fit_intercept
        self.features = features
        self.ignore = ignore
        self.categorical_features = categorical_features

    def fit(
        self, X: object, y: object = None, sample_weight: object = None, *, offset: object = None
    ) -> Self:
        """Maximise the likelihood.

        Parameters
        ----------
        X : array, sparse matrix or table
        y : array or str, optional
            Labels, or the name of a column of `X`. By default, the formula's response.
        sample_weight : array or str, optional
            The number of times that each row was seen.
        offset : array or str, optional
            What is added to each row's log odds. More than two classes need a column for each.

        Returns
        -------
        self
        """
        per_row = {"y": y, "sample_weight": sample_weight, "offset": offset}
        max_iter = 100 if self.max_iter is None else self.max_iter
        return self._maximise(X, per_row, Family.named("binomial"), max_iter, {})

    def predict_interval(
        self, X: object, *, label: object = None, level: float = 0.95, offset: object = None
    ) -> pl.DataFrame:
        """Predict one class's probability, with a confidence interval made on its log odds.

        Parameters
        ----------
        X : array, table or dict
        label : object, optional
            The class. With two classes it is by default `classes_[1]`.
        level : float, default=0.95
        offset : array, number or str, optional
            As in `predict`.

        Returns
        -------
        polars.DataFrame
            `prediction`, `lower` and `upper`. The bounds are null unless the fit converged.
        """
        statistics, labels = self._statistics, list(self.classes_)
        label = labels[1] if label is None and len(labels) == 2 else label
        if label not in labels:
            raise ValueError(f"label must be one of {self.classes_.tolist()}, not {label!r}.")
        columns, adjustment = self._read_columns(X, {"offset": offset})
        scores = np.pad(self._scores(columns, adjustment), [(0, 0), (int(len(labels) == 2), 0)])
        is_own = np.arange(len(labels)) == labels.index(label)
        others = np.where(is_own, -np.inf, scores)
        log_odds = scores[:, is_own][:, 0] - special.logsumexp(others, axis=1)
        slopes = is_own - special.softmax(others, axis=1)
        reach = statistics.quantile(level) * np.sqrt(statistics.variances(columns, slopes[:, 1:]))
        signs = {"prediction": 0.0, "lower": -reach, "upper": reach}
        return pl.DataFrame({k: with_nulls(special.expit(log_odds + x)) for k, x in signs.items()})
