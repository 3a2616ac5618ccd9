"""Least squares with a ridge, lasso or elastic-net penalty."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import polars as pl

from hornbeam._estimator.trees import ColumnSelection
from hornbeam._linear.penalised_fit import RESULTS, fit_penalised, path_frame
from hornbeam._linear.predictors import LinearRegressor


@dataclass(eq=False, repr=False)
class _Parameters:
    alpha: object = None
    _: KW_ONLY
    cv: object = 10
    standardize: bool = True
    tol: float = 1e-7
    max_iter: int = 10_000
    features: ColumnSelection = None
    ignore: ColumnSelection = None
    categorical_features: ColumnSelection = None
    random_state: object = 0
    n_jobs: int | None = None


class _Penalised(_Parameters, LinearRegressor):
    _results = RESULTS
    _on_sum: ClassVar[bool] = False

    alpha_: float
    converged_: bool
    n_iter_: int
    _path: dict[str, Any]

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
        """Follow the path of penalties, and keep the model at `alpha` or at the best one.

        Parameters
        ----------
        X : array, sparse matrix or table
            A category gets a column for every level.
        y, sample_weight : array or str
            Values, or the name of a column of `X`.
        offset : array or str, optional
            What is added to each row's prediction, with no coefficient.
        groups : array or str, optional
            Cross-validation keeps the rows of a group in one fold.
        time : array or str, optional
            Cross-validation trains on the past and validates on what follows.

        Returns
        -------
        self
        """
        per_row = {"y": y, "sample_weight": sample_weight, "offset": offset}
        training = self._read_training(X, per_row | {"groups": groups, "time": time})
        fit = fit_penalised(self, training, self._l1_ratio, self.max_iter, on_sum=self._on_sum)
        return self._keep_fit(training, *fit)

    @property
    def path_(self) -> pl.DataFrame:
        """A row for each alpha, the largest first.

        The columns are `alpha`, `n_nonzero`, `converged`, `intercept` and `coef`, and after
        cross-validation the mean squared `cv_error` with its standard error `cv_std`.
        """
        self._check_fitted()
        return path_frame(self._path, self.coef_.shape)

    @property
    def _l1_ratio(self) -> float:
        raise NotImplementedError


class Lasso(_Penalised):
    """Least squares with an L1 penalty, which sets some coefficients to exactly zero.

    It minimises half the mean squared error plus ``alpha * sum(abs(b))``. The intercept is free.

    Parameters
    ----------
    alpha : float or list of float, optional
        The strength of the penalty. Cross-validation chooses from a list, or by default from 100
        values that span the path.
    cv : int, splitter or list of (training, validation) rows, default=10
        Not used where `alpha` is one number.
    standardize : bool, default=True
        Whether b is each coefficient times its column's standard deviation, so that units do not
        matter. If False, b is the coefficient, and `alpha` is scikit-learn's.
    tol : float, default=1e-7
        How far a gradient may be from its optimal value, as a share of the penalty's.
    max_iter : int, default=10_000
        The most sweeps over the coefficients at one alpha. Reaching it gives a warning.
    features, ignore, categorical_features : list of columns, optional
        The columns to use, to leave out, and to treat as categories although they are numbers.
    random_state : int, generator or None, default=0
        Deals the rows into folds.
    n_jobs : int, optional
        Threads for the folds. By default, every core.

    Attributes
    ----------
    coef_ : ndarray
        In the columns' own units, in the order of `coef_names_`.
    intercept_, alpha_ : float
    path_ : polars.DataFrame
    converged_ : bool
    n_iter_ : int
        The most sweeps that any alpha took.

    Examples
    --------
    >>> import hornbeam as hb
    >>> hb.Lasso(alpha=0.5).fit([[0, 1], [2, 1], [0, 0], [2, 0]], [0, 4, 0, 4]).coef_.round(6)
    array([1.5, 0. ])
    """

    _l1_ratio = 1.0


class Ridge(_Penalised):
    """Least squares with an L2 penalty, which shrinks every coefficient.

    It minimises the *sum* of squared errors plus ``alpha * sum(b**2)``. The intercept is free.
    The parameters and attributes are those of `Lasso`.

    Examples
    --------
    >>> import hornbeam as hb
    >>> hb.Ridge(alpha=2).fit([[0], [2]], [0, 4]).coef_.round(6)
    array([1.])
    """

    _l1_ratio = 0.0
    _on_sum = True


@dataclass(kw_only=True, eq=False, repr=False)
class ElasticNet(_Penalised):
    """Least squares with both penalties, which keeps or drops correlated columns together.

    It minimises half the mean squared error plus
    ``alpha * (l1_ratio * sum(abs(b)) + (1 - l1_ratio) / 2 * sum(b**2))``. The intercept is free.

    Parameters
    ----------
    l1_ratio : float, default=0.5
        From 0 to 1. The other parameters, and the attributes, are those of `Lasso`.

    Examples
    --------
    >>> import hornbeam as hb
    >>> hb.ElasticNet(alpha=1).fit([[0], [2]], [0, 4]).coef_.round(6)
    array([1.])
    """

    l1_ratio: float = 0.5

    @property
    def _l1_ratio(self) -> float:
        return self.l1_ratio
