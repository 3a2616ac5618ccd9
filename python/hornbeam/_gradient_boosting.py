"""Friedman's gradient boosting, with exact splits and a line search in each leaf."""

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.limits import MOST_DEPTH, MOST_ESTIMATORS
from hornbeam._base.memory_checks import guard_sorted
from hornbeam._base.progress import progress_bar
from hornbeam._base.settings import (
    Integer,
    Real,
    Setting,
    default_settings,
    given_settings,
    one_of,
    resolve_seed,
)
from hornbeam._base.threads import resolve_threads
from hornbeam._estimator.docs import common_parameters
from hornbeam._estimator.staged import Staged, StagedClassifier
from hornbeam._estimator.trees import ColumnSelection, Seed, TreeRegressor
from hornbeam._estimator.unsplit import check_node_sizes
from hornbeam._model.model import model_of
from hornbeam._validation import holdout as _holdout

_SETTINGS = {
    "alpha": Setting(Real(above=0, at_most=1), 0.9),
    "n_estimators": Setting(Integer(1, MOST_ESTIMATORS), 100),
    "learning_rate": Setting(Real(above=0), 0.1),
    "max_leaf_nodes": Setting(Integer(2)),
    "max_depth": Setting(Integer(1, MOST_DEPTH)),
    "min_samples_leaf": Setting(Integer(1), 1),
    "subsample": Setting(Real(above=0, at_most=1), 1.0),
    "n_iter_no_change": Setting(Integer(1)),
    "tol": Setting(Real(at_least=0), 1e-4),
}

_DOC = """{summary}

    Parameters
    ----------{own}
    n_estimators : int, default=100
        The most rounds. A round adds one tree or, with three classes or more, one for each class.
    learning_rate : float, default=0.1
        Scales every leaf.
    max_leaf_nodes : int or None, default=16
        Each tree makes its best split next, until it has this many leaves. None means no limit.
    max_depth : int, optional
        The depth of each tree. By default there is no limit.
    min_samples_leaf : int, default=1
        The fewest rows in a leaf.
    subsample : float, default=1
        Each row's chance of being drawn for a round.
    n_iter_no_change : int, optional
        Stop after this many rounds without a fall in the loss on the last evaluation set, or else
        on a holdout, and keep the rounds up to the best.
    tol : float, optional
        The share by which that loss must fall, 0.0001 by default.
    {common}

    Attributes
    ----------
    model_ : Model
        The fitted trees.
    n_estimators_ : int
        The rounds in the model.
    train_score_ : ndarray of shape (n_estimators_,)
        The loss after each round, on the rows that the round was fitted to.
    evals_result_ : dict
        The loss on each evaluation set, or on the holdout, after every round that was run, as in
        ``evals_result_["validation_0"]["huber"]``.

    Examples
    --------{example}
    """.replace("{common}", common_parameters("Seeds the sampling and the holdout."))


@dataclass(kw_only=True, eq=False, repr=False)
class _Parameters:
    n_estimators: int = 100
    learning_rate: float = 0.1
    max_leaf_nodes: int | None = 16
    max_depth: int | None = None
    min_samples_leaf: int = 1
    subsample: float = 1.0
    n_iter_no_change: int | None = None
    tol: float | None = None
    features: ColumnSelection = None
    ignore: ColumnSelection = None
    categorical_features: ColumnSelection = None
    n_jobs: int | None = None
    random_state: Seed = 0
    verbose: bool | None = None


class _GradientBoosting(_Parameters, Staged):
    _declared: ClassVar[Mapping[str, Setting]]
    _results = ("n_estimators_", "train_score_", "evals_result_")

    n_estimators_: int
    train_score_: NDArray[np.float64]
    evals_result_: dict[str, dict[str, list[float]]]

    def fit(
        self,
        X: object,
        y: object = None,
        sample_weight: object = None,
        *,
        eval_set: object = None,
        sample_weight_eval_set: Sequence[object] | None = None,
        groups: object = None,
        time: object = None,
    ) -> Self:
        """Boost the trees.

        With a table, `y`, `sample_weight`, `groups` and `time` may each be a column name, and
        that column is then not a feature.

        Parameters
        ----------
        X : array or table
            A NumPy array, or a Polars, pandas or Arrow table. Text, nulls and dates need no coding.
        y : array or str
            The target.
        sample_weight : array or str, optional
            A row of weight 2 counts as two rows, and one of weight 0 as none.
        eval_set : list, optional
            `(X, y)` pairs, or tables that hold the target and weight columns named here. They are
            scored after each round and never trained on.
        sample_weight_eval_set : list, optional
            Weights, a column name or None for each evaluation set.
        groups : array or str, optional
            The holdout keeps each group on one side.
        time : array or str, optional
            The holdout comes after the rows that it is trained on.

        Returns
        -------
        self
        """
        settings = self._checked_settings()
        seed = resolve_seed(self.random_state)
        threads = resolve_threads(self.n_jobs)
        per_row = {"y": y, "sample_weight": sample_weight, "groups": groups, "time": time}
        per_set = {"sample_weight": sample_weight_eval_set}

        with progress_bar(self.verbose, type(self).__name__, "round") as report:
            problem = self._read(X, per_row, eval_set, per_set, threads)
            rows, eval_sets = problem.training, problem.evaluation
            guard = guard_sorted(report, rows.table, n_outputs=problem.n_outputs)
            needs_holdout = settings["n_iter_no_change"] is not None and not eval_sets
            if needs_holdout and (sides := _holdout.split(problem, seed, threads)):
                rows, eval_sets = sides[0], [sides[1]]
            encoded = json.dumps(settings | {"n_classes": problem.n_classes, "seed": seed})
            model, scores, curves = _core.fit_gradient_boosting(
                encoded, rows, eval_sets, threads, guard
            )

        check_node_sizes(model, rows, settings)
        results = {
            "n_estimators_": len(scores),
            "train_score_": np.array(scores),
            "evals_result_": {
                f"validation_{position}": {settings["loss"]: curve}
                for position, curve in enumerate(curves)
            },
        }
        return self._keep(model_of(problem, model), results, problem.columns)

    def _checked_settings(self) -> dict[str, Any]:
        own = {name: setting for name, setting in self._declared.items() if hasattr(self, name)}
        given = given_settings(self, own)
        settings = default_settings(self._declared) | given
        if "tol" in given and "n_iter_no_change" not in given:
            raise ValueError("tol applies only to stopping. Set n_iter_no_change, or leave it out.")
        if "alpha" in given and settings["loss"] not in ("huber", "quantile"):
            # Not an error, because scikit-learn's checks set the alpha of any regressor with one.
            warnings.warn(
                f"alpha does not apply to loss={settings['loss']!r}. "
                "Use loss='huber' or loss='quantile', or leave it out.",
                stacklevel=4,
            )
        if settings["loss"] == "quantile" and settings["alpha"] == 1:
            raise ValueError("alpha must be above 0 and below 1 for a quantile, not 1.")
        return settings


@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoostingRegressor(_GradientBoosting, TreeRegressor):
    __doc__ = _DOC.format(
        summary="A sum of small trees that predicts a mean, a median or a quantile.",
        own="""
    loss : {"squared_error", "absolute_error", "huber", "quantile"}, default="squared_error"
    alpha : float, optional
        The quantile to predict or, for Huber's loss, the share of rows that are not outliers.
        0.9 by default.""",
        example="""
    >>> import hornbeam as hb
    >>> X, y = [[0], [0], [1], [1]], [60, 70, 80, 90]
    >>> hb.GradientBoostingRegressor(n_estimators=1).fit(X, y).predict([[0], [1]]).tolist()
    [74.0, 76.0]""",
    )

    _declared = _SETTINGS | {"loss": one_of("squared_error", "absolute_error", "huber", "quantile")}

    loss: str = "squared_error"
    alpha: float | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoostingClassifier(_GradientBoosting, StagedClassifier):
    __doc__ = _DOC.format(
        summary="A sum of small trees that predicts the log odds of two or more classes.",
        own="""
    loss : {"log_loss"}, default="log_loss\"""",
        example="""
    >>> import hornbeam as hb
    >>> X, y = [[0], [0], [1], [1]], ["no", "no", "yes", "yes"]
    >>> model = hb.GradientBoostingClassifier(n_estimators=1).fit(X, y)
    >>> model.decision_function([[0], [1]]).tolist()
    [-0.2, 0.2]""",
    )

    _declared = _SETTINGS | {"loss": one_of("log_loss")}

    loss: str = "log_loss"
