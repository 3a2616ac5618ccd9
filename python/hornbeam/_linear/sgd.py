"""Linear and logistic regression by gradient descent, plain or stochastic."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hornbeam._base.settings import Flag, Integer, Real, Setting, given_settings, resolve_seed
from hornbeam._estimator.trees import ColumnSelection
from hornbeam._linear.columns import Floats
from hornbeam._linear.predictors import LinearClassifier, LinearRegressor
from hornbeam._linear.sgd_descent import DescentResult, GradientDescent, Scaling, Schedule
from hornbeam._linear.training import Trainable, Training

_OPTIONAL = {
    "learning_rate": Setting(Real(above=0)),
    "batch_size": Setting(Integer(1)),
    "tol": Setting(Real(at_least=0)),
    "max_steps": Setting(Integer(1)),
}
# After this many calls of `partial_fit`, an automatic rate has fallen by a factor of √2.
_SETTLING_CALLS = 10


@dataclass(kw_only=True, eq=False, repr=False)
class _Parameters:
    learning_rate: float | None = None
    batch_size: int | None = 32
    tol: float | None = 1e-4
    max_iter: int = 1000
    max_steps: int | None = None
    standardize: bool | None = None
    features: ColumnSelection = None
    ignore: ColumnSelection = None
    categorical_features: ColumnSelection = None
    random_state: object = 0


class _SGD(_Parameters, Trainable):
    _results = ("loss_curve_", "converged_", "_scaling", "_benchmark")

    loss_curve_: Floats
    converged_: bool
    _scaling: list[Any]
    _benchmark: float

    def fit(
        self,
        X: object,
        y: object = None,
        sample_weight: object = None,
        *,
        coef_init: object = None,
        intercept_init: object = None,
    ) -> Self:
        """Descend from a given or zero start.

        Parameters
        ----------
        X : array, sparse matrix or table
            A category gets a column for every level.
        y, sample_weight : array or str
            Values, or the name of a column of `X`.
        coef_init, intercept_init : array or number, optional
            The start, shaped like `coef_` and `intercept_`.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If the descent diverges.
        """
        schedule, seed = self._schedule(), resolve_seed(self.random_state)
        training = self._read_training(X, {"y": y, "sample_weight": sample_weight})
        matrix = training.columns().matrix()
        scaling, start = self._begin(training, matrix, coef_init, intercept_init)
        descent = GradientDescent(training, matrix, scaling, schedule, seed)
        return self._finish(training, scaling, descent.descend(start))

    @property
    def n_iter_(self) -> int:
        """The number of passes over the rows."""
        self._check_fitted()
        return len(self.loss_curve_)

    def _partial_fit(self, X: object, y: object, sample_weight: object, classes: Any) -> Self:
        schedule, per_row = self._schedule(), {"y": y, "sample_weight": sample_weight}
        if self.__sklearn_is_fitted__():
            training = self._read_more(X, per_row)
            matrix, scaling = training.columns().matrix(), Scaling(*self._scaling)
            if self._totals is not None and training.totals is not None:
                training.totals += self._totals
            start = scaling.parameters(np.atleast_2d(self.coef_), self.intercept_)
            losses, baseline_loss = list(self.loss_curve_), self._benchmark
        else:
            training = self._read_training(X, per_row, classes=classes)
            matrix, losses, baseline_loss = training.columns().matrix(), [], 0.0
            scaling, start = self._begin(training, matrix, None, None)
        seed = [resolve_seed(self.random_state), len(losses)]
        descent = GradientDescent(training, matrix, scaling, schedule, seed)
        baseline_loss = max(baseline_loss, descent.loss(0 * start))
        rate = schedule.learning_rate
        # A safe rate cannot diverge, however badly the model so far suits these rows.
        ceiling = baseline_loss if rate else np.inf
        rate = rate or descent.safe_rate() / np.sqrt(1 + len(losses) / _SETTLING_CALLS)
        moved, loss = descent.one_pass(start, rate, ceiling)
        return self._finish(
            training, scaling, DescentResult(moved, [*losses, loss], False, baseline_loss)
        )

    def _schedule(self) -> Schedule:
        optional: dict[str, Any] = dict.fromkeys(_OPTIONAL) | given_settings(self, _OPTIONAL)
        return Schedule(max_iter=Integer(1).check("max_iter", self.max_iter), **optional)

    def _begin(
        self, training: Training, matrix: Any, coef: object, intercept: object
    ) -> tuple[Scaling, Floats]:
        wanted = self.learning_rate is None if self.standardize is None else self.standardize
        scaling = Scaling.learn(training, matrix, Flag().check("standardize", wanted))
        n_scores = training.n_classes if training.n_classes > 2 else 1
        return scaling, scaling.parameters(
            _start("coef_init", coef, (n_scores, matrix.shape[1])),
            _start("intercept_init", intercept, (n_scores,)),
        )

    def _finish(self, training: Training, scaling: Scaling, outcome: DescentResult) -> Self:
        values = np.array(outcome.losses), outcome.converged, list(scaling), outcome.baseline_loss
        results = dict(zip(self._results, values, strict=True))
        return self._keep_fit(training, *scaling.original(outcome.parameters), results)


class SGDRegressor(_SGD, LinearRegressor):
    """Least squares by gradient descent.

    Each step subtracts the learning rate times the gradient of a batch's mean squared error.

    Parameters
    ----------
    learning_rate : float, optional
        A number is used unchanged at every step. By default the rate starts at what the rows'
        curvature allows, and halves after each pass that does not lower the loss.
    batch_size : int or None, default=32
        Each pass shuffles the rows and cuts them into batches. None is plain gradient descent.
    tol : float or None, default=1e-4
        Stop once a pass moves no parameter by this much: in standard units, if standardised.
        None runs to the limit, with no warning that it was reached.
    max_iter : int, default=1000
        The most passes. In plain gradient descent a pass is one step.
    max_steps : int, optional
        The most steps, which may end a pass early.
    standardize : bool, optional
        Whether to step on centred and scaled columns. By default, unless `learning_rate` is given.
    features, ignore, categorical_features : list of columns, optional
        The columns to use, to leave out, and to treat as categories although they are numbers.
    random_state : int, generator or None, default=0
        Shuffles the rows.

    Attributes
    ----------
    coef_ : ndarray
        In the columns' own units, in the order of `coef_names_`.
    intercept_ : float
    loss_curve_ : ndarray
        The mean loss of all the rows after each pass.
    converged_ : bool
        Whether `fit` stopped on a tiny step, on flat ground.
    n_iter_ : int

    Examples
    --------
    >>> import hornbeam as hb
    >>> model = hb.SGDRegressor(learning_rate=0.1, batch_size=None, max_iter=1, tol=None)
    >>> model.fit([[1], [3]], [2, 6]).coef_.round(6)
    array([2.])
    """

    def partial_fit(self, X: object, y: object = None, sample_weight: object = None) -> Self:
        """Make one pass over these rows. The first call fixes the levels and the scaling.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        self
        """
        return self._partial_fit(X, y, sample_weight, None)


class SGDClassifier(_SGD, LinearClassifier):
    """Logistic regression by gradient descent, with the softmax beyond two classes.

    Each step subtracts the learning rate times the gradient of a batch's mean log loss. The
    parameters and attributes are those of `SGDRegressor`, with `classes_`, and with a row of
    `coef_` and an `intercept_` for each score.

    Examples
    --------
    >>> import hornbeam as hb
    >>> model = hb.SGDClassifier().fit([[0], [1], [2], [3]], ["no", "yes", "no", "yes"])
    >>> model.predict([[0], [3]]).tolist()
    ['no', 'yes']
    """

    def partial_fit(
        self, X: object, y: object = None, classes: Any = None, sample_weight: object = None
    ) -> Self:
        """Make one pass over these rows. The first call fixes the levels and the scaling.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.
        classes : array, optional
            Every label. The first call needs it if its own rows lack some.

        Returns
        -------
        self
        """
        if classes is not None:
            classes = np.unique(classes)
            if self.__sklearn_is_fitted__() and classes.tolist() != self.classes_.tolist():
                raise ValueError(
                    f"classes is {classes.tolist()}, but the model has {self.classes_.tolist()}. "
                    "Give every label in the first call."
                )
        return self._partial_fit(X, y, sample_weight, classes)


def _start(name: str, given: object, shape: tuple[int, ...]) -> Floats:
    if given is None:
        return np.zeros(shape)
    problem = f"{name} must hold finite numbers in the shape {shape}, not {given!r}."
    try:
        values = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise TypeError(problem) from None
    if values.squeeze().shape != np.empty(shape).squeeze().shape or not np.isfinite(values).all():
        raise ValueError(problem)
    return values.reshape(shape)
