"""Logistic regression, of two classes or more."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import special

from hornbeam._base.settings import Flag, words
from hornbeam._estimator.trees import ColumnSelection
from hornbeam._linear.families import Family
from hornbeam._linear.inference import with_nulls
from hornbeam._linear.penalised_fit import fit_penalised, path_frame
from hornbeam._linear.predictors import LinearClassifier
from hornbeam._linear.probabilities import softmax
from hornbeam._linear.unpenalised import (
    ATTRIBUTES,
    PARAMETERS,
    MaximumLikelihood,
    NotAvailableError,
)

_L1_RATIOS = {"l2": 0.0, "l1": 1.0, "elasticnet": 0.5}


@dataclass(eq=False, repr=False)
class _Parameters:
    penalty: str | None = None
    _: KW_ONLY
    alpha: object = None
    l1_ratio: float | None = 0.5
    cv: object = 10
    standardize: bool = True
    tol: float = 1e-7
    max_iter: int | None = None
    formula: str | None = None
    baseline: Mapping[Any, object] | None = None
    fit_intercept: bool = True
    features: ColumnSelection = None
    ignore: ColumnSelection = None
    categorical_features: ColumnSelection = None
    random_state: object = 0
    n_jobs: int | None = None


class LogisticRegression(_Parameters, LinearClassifier, MaximumLikelihood):
    __doc__ = f"""Logistic regression by maximum likelihood, with its tests and intervals.

    With more than two classes it is multinomial, and `coef_` has a row for each class. Without a
    penalty, a row holds log odds against the first class, so the first row is zero.

    Parameters
    ----------
    penalty : {{"l2", "l1", "elasticnet"}}, optional
        With one there are no tests or intervals, and a category has a coefficient for every level
        unless `formula` or `baseline` is given.
    alpha : float or list of float, optional
        The strength of the penalty on the summed log loss: scikit-learn's 1 / C, if `standardize`
        is False. By default cross-validation chooses it.
    l1_ratio : float, default=0.5
        For the elastic net, the share of the penalty that is L1.
    max_iter : int, optional
        The most steps: by default 100 or, with a penalty, 10,000 sweeps. Reaching it warns.
    cv, standardize, tol, random_state, n_jobs
        As in `Lasso`. They matter only with a penalty.
    {PARAMETERS}

    Attributes
    ----------
    {ATTRIBUTES}
    alpha_, path_
        With a penalty, as in `Lasso`.

    Examples
    --------
    >>> import hornbeam as hb
    >>> mutated, ill, people = [[1], [1], [0], [0]], [True, False, True, False], [23, 117, 6, 210]
    >>> model = hb.LogisticRegression().fit(mutated, ill, people)
    >>> round(model.summary(exponentiate=True)["estimate"][1], 2)
    6.88
    """

    _results = (*MaximumLikelihood._results, "_alpha", "_path")
    _alpha: float | None
    _path: dict[str, Any] | None

    def fit(
        self,
        X: object,
        y: object = None,
        sample_weight: object = None,
        *,
        offset: object = None,
        groups: object = None,
        time: object = None,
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
        groups, time : array or str, optional
            With a penalty, they shape the folds as in `Lasso.fit`.

        Returns
        -------
        self
        """
        per_row = {"y": y, "sample_weight": sample_weight, "offset": offset}
        splitting = {"groups": groups, "time": time}
        if self.penalty is not None:
            return self._fit_penalised(X, per_row | splitting)
        for name, value in (splitting | {"alpha": self.alpha, "l1_ratio": self._l1_ratio}).items():
            if value is not None:
                raise ValueError(
                    f"{name} applies only with a penalty. Set penalty=, or leave it out."
                )
        max_iter = 100 if self.max_iter is None else self.max_iter
        unused = {"_alpha": None, "_path": None}
        return self._maximise(X, per_row, Family.named("binomial"), max_iter, unused)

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
        features, adjustment = self._read_new(X, {"offset": offset})
        scores = np.pad(self._scores(features, adjustment), [(0, 0), (int(len(labels) == 2), 0)])
        is_own = np.arange(len(labels)) == labels.index(label)
        others = np.where(is_own, -np.inf, scores)
        log_odds = scores[:, is_own][:, 0] - special.logsumexp(others, axis=1)
        slopes = is_own - softmax(others)[0]
        variances = statistics.variances(self._design.columns(features), slopes[:, 1:])
        reach = statistics.quantile(level) * np.sqrt(variances)
        signs = {"prediction": 0.0, "lower": -reach, "upper": reach}
        return pl.DataFrame({k: with_nulls(special.expit(log_odds + x)) for k, x in signs.items()})

    @property
    def alpha_(self) -> float:
        """The strength of the penalty that was kept."""
        self._check_fitted()
        if self._alpha is None:
            raise NotAvailableError("only a fit with a penalty has an alpha_. Set penalty=.")
        return self._alpha

    @property
    def path_(self) -> pl.DataFrame:
        """A row for each alpha, as in `Lasso`. Its `cv_error` is the mean log loss."""
        self._check_fitted()
        if self._path is None:
            raise NotAvailableError("only a fit with a penalty has a path_. Set penalty=.")
        return path_frame(self._path, self.coef_.shape)

    @property
    def _l1_ratio(self) -> float | None:
        """None at the default, which is a number because `SelectFromModel` computes with it."""
        return None if self.l1_ratio == _L1_RATIOS["elasticnet"] else self.l1_ratio

    def _fit_penalised(self, X: object, per_row: Mapping[str, object]) -> Self:
        penalty = words(*_L1_RATIOS).check("penalty", self.penalty)
        if self._l1_ratio is not None and penalty != "elasticnet":
            raise ValueError("l1_ratio applies only with penalty='elasticnet'. Leave it out.")
        if self.formula is None and self.baseline is None:
            training, has_intercept = self._read_training(X, per_row), self.fit_intercept
        else:
            training, has_intercept = self._read_terms(X, per_row)
        if not Flag().check("fit_intercept", has_intercept):
            raise ValueError("a penalised model needs its intercept. Keep it, or set penalty=None.")
        l1_ratio = _L1_RATIOS[penalty] if self._l1_ratio is None else self.l1_ratio
        max_iter = 10_000 if self.max_iter is None else self.max_iter
        coef, intercept, results = fit_penalised(self, training, l1_ratio, max_iter)
        own = {"_alpha": results["alpha_"], "_record": None}
        return self._keep_fit(training, coef, intercept, results | own)
