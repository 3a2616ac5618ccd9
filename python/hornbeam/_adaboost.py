"""AdaBoost: SAMME for classes, and AdaBoost.R2 for numbers."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.limits import MOST_DEPTH, MOST_ESTIMATORS
from hornbeam._base.memory_checks import guard_sorted
from hornbeam._base.progress import progress_bar
from hornbeam._base.settings import (
    Flag,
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

_SETTINGS = {
    "n_estimators": Setting(Integer(1, MOST_ESTIMATORS), 50),
    "learning_rate": Setting(Real(above=0), 1.0),
    "max_depth": Setting(Integer(1, MOST_DEPTH)),
    "min_samples_leaf": Setting(Integer(1), 1),
    "resample": Setting(Flag(), False),
}

_DOC = """{summary}

    Parameters
    ----------
    n_estimators : int, default=50
        The most rounds. Boosting ends sooner at a perfect tree, or at one no better than chance.
    learning_rate : float, default=1
        Scales every amount of say.
    max_depth : int or None, default={depth}
        The depth of each tree. None means no limit.
    min_samples_leaf : int, default=1
        The fewest rows in a leaf.
    resample : bool, default=False
        Grow each tree on rows drawn by weight, rather than on the weighted rows.{own}
    {common}

    Attributes
    ----------
    model_ : Model
        The fitted trees.
    estimator_weights_ : ndarray
        Each tree's amount of say, which is half of scikit-learn's weight.
    estimator_errors_ : ndarray
        Each tree's weighted error.
    feature_importances_ : ndarray
        Each tree's shares of its gain, averaged by the size of its say.

    Examples
    --------{example}
    """.replace("{common}", common_parameters("Seeds the draws of `resample`."))


@dataclass(kw_only=True, eq=False, repr=False)
class _Parameters:
    n_estimators: int = 50
    learning_rate: float = 1.0
    max_depth: int | None = None
    min_samples_leaf: int = 1
    resample: bool = False
    features: ColumnSelection = None
    ignore: ColumnSelection = None
    categorical_features: ColumnSelection = None
    n_jobs: int | None = None
    random_state: Seed = 0
    verbose: bool | None = None


class _AdaBoost(_Parameters, Staged):
    _declared: ClassVar[Mapping[str, Setting]] = _SETTINGS
    _results = ("estimator_weights_", "estimator_errors_")

    estimator_weights_: NDArray[np.float64]
    estimator_errors_: NDArray[np.float64]

    def fit(self, X: object, y: object = None, sample_weight: object = None) -> Self:
        """Boost the trees.

        With a table, `y` and `sample_weight` may each be a column name, and that column is then
        not a feature.

        Parameters
        ----------
        X : array or table
            A NumPy array, or a Polars, pandas or Arrow table. Text, nulls and dates need no coding.
        y : array or str
            The target.
        sample_weight : array or str, optional
            The rows' first weights, in any unit. A row of weight 0 is left out.

        Returns
        -------
        self
        """
        settings = default_settings(self._declared) | given_settings(self, self._declared)
        seed = resolve_seed(self.random_state)
        threads = resolve_threads(self.n_jobs)
        with progress_bar(self.verbose, type(self).__name__, "round") as report:
            problem = self._read(X, {"y": y, "sample_weight": sample_weight}, None, {}, threads)
            encoded = json.dumps(settings | {"n_classes": problem.n_classes, "seed": seed})
            guard = guard_sorted(report, problem.training.table)
            model, says, errors = _core.fit_adaboost(encoded, problem.training, threads, guard)
        check_node_sizes(model, problem.training, settings)
        results = {"estimator_weights_": np.array(says), "estimator_errors_": np.array(errors)}
        return self._keep(model_of(problem, model), results, problem.columns)

    @property
    def _trees_in_round(self) -> int:
        return 1


@dataclass(kw_only=True, eq=False, repr=False)
class AdaBoostClassifier(_AdaBoost, StagedClassifier):
    __doc__ = _DOC.format(
        summary="Small trees that vote for a class, each fitted to the mistakes of those before.",
        depth=1,
        own="",
        example="""
    >>> import hornbeam as hb
    >>> X, y = [[1], [2], [3], [4], [5]], ["no", "no", "yes", "yes", "no"]
    >>> model = hb.AdaBoostClassifier(n_estimators=3).fit(X, y)
    >>> model.predict(X).tolist()
    ['no', 'no', 'yes', 'yes', 'no']
    >>> model.estimator_errors_[:2].round(3).tolist()
    [0.2, 0.25]""",
    )

    max_depth: int | None = 1


@dataclass(kw_only=True, eq=False, repr=False)
class AdaBoostRegressor(_AdaBoost, TreeRegressor):
    __doc__ = _DOC.format(
        summary="The weighted median of small trees, each fitted to the errors of those before.",
        depth=3,
        own="""
    loss : {"linear", "square", "exponential"}, default="linear"
        How a row's error, as a share of the largest, becomes its loss.""",
        example="""
    >>> import hornbeam as hb
    >>> X, y = [[10], [20], [25], [35]], [-10, 7, 8, -7]
    >>> hb.AdaBoostRegressor().fit(X, y).predict([[12], [40]]).tolist()
    [-10.0, -7.0]""",
    )

    _declared = _SETTINGS | {"loss": one_of("linear", "square", "exponential")}

    max_depth: int | None = 3
    loss: str = "linear"
