"""Random forests (Breiman, 2001)."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hornbeam import _core
from hornbeam._class_weight import ClassWeight, weigh_classes
from hornbeam._ensemble import Ensemble, Floats, out_of_bag_results
from hornbeam._estimator import Columns, Seed, TreeClassifier, TreeEstimator, TreeRegressor
from hornbeam._forest.features import Fit, resolve_max_features, search_max_features
from hornbeam._input import read_evaluation, read_prediction
from hornbeam._limits import MOST_DEPTH
from hornbeam._model import Model
from hornbeam._progress import progress_bar
from hornbeam._rows import Labelled, PerSet
from hornbeam._settings import Choice, Integer, Real, resolve_seed, words
from hornbeam._threads import resolve_threads

if TYPE_CHECKING:
    import polars as pl

_DEPTH = Integer(1, MOST_DEPTH)

_DOC = """{summary}

    Each unpruned tree grows on its own draw of the rows, and each split is the best among a fresh
    draw of the features.

    Parameters
    ----------
    n_estimators : int, default=500
        The number of trees.
    {own}
    max_depth : int, optional
        No limit by default.
    min_samples_split : int, default=2
        The fewest distinct rows in a node that is split.
    bootstrap : bool, default=True
        Whether rows are drawn with replacement.
    max_samples : int or float, optional
        The rows, or groups, that each tree draws: a count or a share. By default, as many as
        there are.
    tree_weights : {{"equal", "accuracy", "optimized"}}, default="equal"
        Weigh each tree by its held-out accuracy, or so that the forest's held-out loss is least.
        Held out means the last `eval_set`, or else out of bag.
    oob_score : bool, default=False
        Whether to compute the out-of-bag results.
    features, ignore : list of str or int, optional
        The columns to use, or to leave out.
    categorical_features : list of str or int, optional
        Integer columns to treat as categories. Text columns always are.
    n_jobs : int, optional
        The number of threads; by default, all that the process may use. It never changes the model.
    random_state : int, RandomState or None, default=0
        Seeds the draws of rows and features.
    verbose : bool, optional
        Whether to draw a progress bar. By default one appears after two seconds, on a terminal
        or in a notebook.

    Attributes
    ----------
    model_ : Model
        The fitted trees.
    max_features_ : int
        The number of features drawn for a split.
    tree_weights_ : ndarray of shape (n_estimators,)
        Non-negative, with sum 1.
    oob_prediction_, oob_error_, oob_score_, oob_curve_
        With `oob_score=True` or `max_features="oob"`. A row that every tree drew is NaN, and is
        not scored.

    Examples
    --------
    {example}
    """


class _Forest(Ensemble, TreeEstimator):
    _results = ("max_features_", "tree_weights_", "_out_of_bag", "_training")
    _criteria: ClassVar[Choice]
    _usual_max_features: ClassVar[str | float]

    criterion: str
    max_features: int | float | str | None
    min_samples_leaf: int
    max_depth: int | None
    min_samples_split: int
    random_state: Seed
    verbose: bool | None
    max_features_: int
    _record: _core.ForestRecord

    def oob_permutation_importance(self, X: object, y: object) -> "pl.DataFrame":
        """Measure how much each tree's out-of-bag error rises when a feature is shuffled.

        Parameters
        ----------
        X : array or table
            The training rows, in the same order. Their weights, groups and exposure are remembered.
        y : array or str
            The training target.

        Returns
        -------
        polars.DataFrame
            A row for each `feature`, in the order of the features. `importance` is the rise in the
            share of wrong classes or in the mean squared error, averaged over the trees by their
            weights. `std_error` is its standard error over the trees.
        """
        import polars as pl

        model, threads = self._model, resolve_threads(self.n_jobs)
        if y is None:
            raise ValueError("y is None. Give the training target's values, or its column name.")
        rows = read_evaluation(X, {"y": y}, model._schema, threads=threads)
        target, classes = rows.per_row["y"], model._classes
        targets = target.numbers() if classes is None else target.codes_in(classes)
        rises = self._record.permutation_rises(
            model._native,
            (self.tree_weights_ * model.n_trees).tolist(),
            Labelled(rows.table, targets, None),
            threads,
        )
        scored = ~np.isnan(rises[:, 0])
        if not scored.any():
            raise ValueError(
                "no tree has a row out of bag. Fit with bootstrap=True, or max_samples below 1.0."
            )
        rises, weights = rises[scored], self.tree_weights_[scored, None]
        weights = weights / weights.sum()
        importance = (weights * rises).sum(axis=0)
        error = np.sqrt(np.square(weights * (rises - importance)).sum(axis=0))
        names = model._schema.names
        return pl.DataFrame({"feature": names, "importance": importance, "std_error": error})

    def _fit(
        self,
        X: object,
        per_row: dict[str, object],
        eval_set: object,
        per_set: PerSet,
        class_weight: ClassWeight = None,
    ) -> Self:
        depth = self.max_depth
        growth = {
            "criterion": self._criteria.check("criterion", self.criterion),
            "max_depth": None if depth is None else _DEPTH.check("max_depth", depth),
            "min_samples_split": Integer(2).check("min_samples_split", self.min_samples_split),
            "min_samples_leaf": Integer(1).check("min_samples_leaf", self.min_samples_leaf),
        }
        seed, threads = resolve_seed(self.random_state), resolve_threads(self.n_jobs)
        with progress_bar(self.verbose, type(self).__name__, "tree") as report:
            problem = self._read(X, per_row, eval_set, per_set, threads)
            problem.check_counts(growth["criterion"] == "poisson")
            problem = weigh_classes(problem, class_weight)
            rows, groups = problem.training, problem.per_row.get("groups")
            plan = self._plan(
                seed, len(rows.targets), rows.weights, groups, len(problem.evaluation)
            )
            held = problem.evaluation[-1] if problem.evaluation else None
            searches = isinstance(self.max_features, str) and self.max_features == "oob"
            # A fully grown tree isolates a row however light it is, so class weights must act on
            # the draws to have much effect.
            by_weight = class_weight is not None and groups is None and bool(self.bootstrap)
            settings = growth | {
                "n_classes": problem.n_classes,
                "n_estimators": plan.n_members,
                "sampling": plan.sampling | {"by_weight": by_weight},
                "hard_voting": plan.hard_voting,
                "tree_weights": plan.weighting,
                "oob_score": plan.oob_score or searches,
            }

            def train(count: int) -> Fit:
                encoded = json.dumps(settings | {"max_features": count})
                parts = _core.fit_forest(encoded, rows, plan.groups, held, threads, report)
                return Fit(count, *parts)

            n_features = len(rows.table.schema)
            if searches:
                plan.require_rows_left_out("max_features='oob'")
                usual = resolve_max_features(self._usual_max_features, n_features)
                fit = search_max_features(train, usual, n_features)
            else:
                fit = train(resolve_max_features(self.max_features, n_features))

        results = {
            "max_features_": fit.max_features,
            "tree_weights_": fit.tree_weights,
            "_out_of_bag": out_of_bag_results(fit.scores, rows.targets, rows.weights),
            "_training": fit.record,
        }
        return self._keep(problem.model(fit.model), results)

    def _keep(self, model: Model, results: Mapping[str, object]) -> Self:
        record = results["_training"]
        if isinstance(record, str):
            record = _core.ForestRecord(base64.b64decode(record))
        has_weights = getattr(results["tree_weights_"], "shape", ()) == (model.n_trees,)
        if not (has_weights and isinstance(record, _core.ForestRecord)):
            raise ValueError("the saved forest is damaged: its results do not match its trees.")
        kept = {name: results[name] for name in self._results if name != "_training"}
        self.__dict__.update(kept, _record=record, model_=model)
        return self

    @property
    def _training(self) -> str:
        """The record as it is saved. The file's compression undoes the cost of Base64."""
        return base64.b64encode(self._record.to_bytes()).decode()


class RandomForestClassifier(_Forest, TreeClassifier):
    __doc__ = _DOC.format(
        summary="A random forest that predicts one of two or more classes.",
        own="""criterion : {"gini", "entropy", "error"}, default="gini"
        The impurity that splits reduce.
    max_features : int, float, "sqrt", "log2", "oob" or None, default="sqrt"
        The features drawn for each split: a count, a share, or all for None. "oob" chooses the
        count by out-of-bag error.
    min_samples_leaf : int, default=1
        The fewest distinct rows in a leaf.
    voting : {"soft", "hard"}, default="soft"
        Whether to average the leaves' class shares, or to count each tree's one vote.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows. The bootstrap then draws rows by weight.""",
        example=""">>> import hornbeam as hb
    >>> X, y = [[0], [1], [8], [9]] * 5, ["low", "low", "high", "high"] * 5
    >>> forest = hb.RandomForestClassifier(oob_score=True).fit(X, y)
    >>> forest.predict([[2], [7]]).tolist(), forest.oob_error_
    (['low', 'high'], 0.0)""",
    )

    _criteria = Choice({**words("gini", "entropy", "error").meanings, "log_loss": "entropy"})
    _usual_max_features = "sqrt"

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        criterion: str = "gini",
        max_features: int | float | str | None = _usual_max_features,
        min_samples_leaf: int = 1,
        voting: str = "soft",
        class_weight: ClassWeight = None,
        max_depth: int | None = None,
        min_samples_split: int = 2,
        bootstrap: bool = True,
        max_samples: int | float | None = None,
        tree_weights: str = "equal",
        oob_score: bool = False,
        features: Columns = None,
        ignore: Columns = None,
        categorical_features: Columns = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        verbose: bool | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.voting = voting
        self.class_weight = class_weight
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.tree_weights = tree_weights
        self.oob_score = oob_score
        self.features = features
        self.ignore = ignore
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: object,
        y: object = None,
        sample_weight: object = None,
        *,
        groups: object = None,
        eval_set: object = None,
        sample_weight_eval_set: Sequence[object] | None = None,
    ) -> Self:
        """Grow the forest.

        With a table, `y`, `sample_weight` and `groups` may each be a column name, and that column
        is then not a feature.

        Parameters
        ----------
        X : array or table
        y : array or str
            The class of each row.
        sample_weight : array or str, optional
            Multiplies the number of times that a row is drawn. A row of weight 0 never is.
        groups : array or str, optional
            Trees draw whole groups in place of rows.
        eval_set : list, optional
            `(X, y)` pairs, or tables that hold the columns named here. The last weighs the trees.
        sample_weight_eval_set : list, optional
            Weights, a column name or None for each evaluation set.

        Returns
        -------
        self
        """
        per_row = {"y": y, "sample_weight": sample_weight, "groups": groups}
        per_set = {"sample_weight": sample_weight_eval_set}
        return self._fit(X, per_row, eval_set, per_set, self.class_weight)


class RandomForestRegressor(_Forest, TreeRegressor):
    __doc__ = _DOC.format(
        summary="A random forest that predicts a number, or its quantiles.",
        own="""criterion : {"squared_error", "poisson"}, default="squared_error"
        The loss that splits reduce. "poisson" is for counts, and takes an `exposure`.
    max_features : int, float, "sqrt", "log2", "oob" or None, default=1/3
        The features drawn for each split: a count, a share, or all for None. "oob" chooses the
        count by out-of-bag error.
    min_samples_leaf : int, default=5
        The fewest distinct rows in a leaf.""",
        example=""">>> import hornbeam as hb
    >>> X, y = [[0]] * 30 + [[1]] * 30, [1, 2, 3] * 10 + [10, 20, 30] * 10
    >>> forest = hb.RandomForestRegressor().fit(X, y)
    >>> forest.predict_quantiles([[0], [1]], [0.1, 0.5, 0.9]).tolist()
    [[1.0, 2.0, 3.0], [10.0, 20.0, 30.0]]""",
    )

    _criteria = words("squared_error", "poisson")
    _usual_max_features = 1 / 3

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        criterion: str = "squared_error",
        max_features: int | float | str | None = _usual_max_features,
        min_samples_leaf: int = 5,
        max_depth: int | None = None,
        min_samples_split: int = 2,
        bootstrap: bool = True,
        max_samples: int | float | None = None,
        tree_weights: str = "equal",
        oob_score: bool = False,
        features: Columns = None,
        ignore: Columns = None,
        categorical_features: Columns = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        verbose: bool | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.tree_weights = tree_weights
        self.oob_score = oob_score
        self.features = features
        self.ignore = ignore
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: object,
        y: object = None,
        sample_weight: object = None,
        *,
        exposure: object = None,
        groups: object = None,
        eval_set: object = None,
        sample_weight_eval_set: Sequence[object] | None = None,
        exposure_eval_set: Sequence[object] | None = None,
    ) -> Self:
        """Grow the forest.

        With a table, `y`, `sample_weight`, `exposure` and `groups` may each be a column name, and
        that column is then not a feature.

        Parameters
        ----------
        X : array or table
        y : array or str
            The target.
        sample_weight : array or str, optional
            Multiplies the number of times that a row is drawn. A row of weight 0 never is.
        exposure : array or str, optional
            With the Poisson criterion, what multiplies a row's rate. `predict` needs it again.
        groups : array or str, optional
            Trees draw whole groups in place of rows.
        eval_set : list, optional
            `(X, y)` pairs, or tables that hold the columns named here. The last weighs the trees.
        sample_weight_eval_set : list, optional
            Weights, a column name or None for each evaluation set.
        exposure_eval_set : list, optional
            An exposure for each evaluation set. By default, the column that `exposure` names.

        Returns
        -------
        self
        """
        per_row = {"y": y, "sample_weight": sample_weight, "exposure": exposure, "groups": groups}
        per_set = {"sample_weight": sample_weight_eval_set, "exposure": exposure_eval_set}
        return self._fit(X, per_row, eval_set, per_set)

    def predict_quantiles(self, X: object, q: ArrayLike) -> Floats:
        """Predict quantiles of the target (Meinshausen, 2006). They never cross.

        Parameters
        ----------
        X : array or table
        q : float or list of float
            Levels from 0 to 1.

        Returns
        -------
        ndarray of shape (n_rows, len(q)), or (n_rows,) if `q` is one number
            Each is the target of some training row.
        """
        model, threads = self._model, resolve_threads(self.n_jobs)
        given: Any = np.asarray(q, dtype=object)
        levels = [Real(at_least=0, at_most=1).check("q", level) for level in np.atleast_1d(given)]
        table = read_prediction(X, model._schema, threads=threads, owner=type(self).__name__)
        weights = self.tree_weights_.tolist()
        quantiles = self._record.predict_quantiles(model._native, weights, table, levels, threads)
        return quantiles if given.ndim else quantiles[:, 0]
