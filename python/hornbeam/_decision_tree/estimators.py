"""One tree, pruned by cost and complexity, with rpart's controls and defaults."""

import copy
import json
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar, Self

from numpy.typing import ArrayLike, NDArray

from hornbeam import _core
from hornbeam._base.memory_checks import guard_sorted
from hornbeam._base.progress import progress_bar
from hornbeam._base.settings import Setting, resolve_seed
from hornbeam._base.threads import resolve_threads
from hornbeam._decision_tree.settings import CLASSIFIER, CP, REGRESSOR, for_rows, resolve
from hornbeam._estimator.docs import common_parameters, documented_as
from hornbeam._estimator.trees import (
    ColumnSelection,
    Seed,
    TreeClassifier,
    TreeEstimator,
    TreeRegressor,
)
from hornbeam._estimator.unsplit import check_node_sizes
from hornbeam._input.class_weight import ClassWeight, weigh_classes
from hornbeam._model.model import Model, model_of
from hornbeam._model.rules import rule_lines
from hornbeam._validation.folds import make_folds

if TYPE_CHECKING:
    import polars as pl

_REPR_LINES = 24
_REPR_LABELS = 6

_DOC = """{summary}

    The tree is grown, and then pruned to the subtree of least relative error + cp × leaves.

    Parameters
    ----------
    {own}
    min_samples_split, min_samples_leaf : int, optional
        The fewest rows in a node that is split, and in a leaf: 20 and 7 by default. Give one, and
        the other follows by a factor of 3.
    max_depth : int or None, default=30
        The most splits from the root to a leaf. None is no limit.
    cp : float, optional
        The share of the root's error that a split must save, 0.01 by default. 0 keeps the whole
        tree. With `cv` it is the lowest value to try: by default, low enough to pass the best.
    min_impurity_decrease : float, default=0
        Growth stops where the best split gains less than this for each unit of total weight.
    guard_levels : bool, optional
        Whether a category of more than 32 levels is split only as far as its rows bear out. It is
        by default, unless `cp` is given and there are at most 300 rows. False is as in rpart.
    cv : int, splitter or list of splits, optional
        Choose cp by cross-validation on these folds.
    cv_rule : {{"min", "1se"}}, default="min"
        Take the least held-out error, or the simplest tree within one standard error of it.
    {common}

    Attributes
    ----------
    model_ : Model
        The pruned tree.
    cp_ : float
        The cp that it was pruned at.
    cp_table_ : polars.DataFrame
    n_leaves_, depth_ : int

    Examples
    --------
    {example}
    """.replace("{common}", common_parameters("Seeds the folds. Growth draws nothing."))


@dataclass(kw_only=True, eq=False, repr=False)
class _Parameters:
    min_samples_split: int | None = None
    min_samples_leaf: int | None = None
    max_depth: int | None = 30
    cp: float | None = None
    min_impurity_decrease: float = 0.0
    guard_levels: bool | None = None
    cv: object = None
    cv_rule: str = "min"
    features: ColumnSelection = None
    ignore: ColumnSelection = None
    categorical_features: ColumnSelection = None
    n_jobs: int | None = None
    random_state: Seed = 0
    verbose: bool | None = None


class _DecisionTree(_Parameters, TreeEstimator):
    _declared: ClassVar[Mapping[str, Setting]]
    _results = ("cp_", "_cp_columns", "_grown")

    cp_: float
    _cp_columns: dict[str, NDArray[Any]]
    # The last subtree of the table, in the form of a model file. None if that is the model itself.
    _grown: bytes | None

    def prune(self, cp: float) -> Self:
        """Make a fitted copy that holds another subtree of the grown tree, smaller or larger.

        Parameters
        ----------
        cp : float
            Any value below the last in `cp_table_` gives the table's largest tree.

        Returns
        -------
        estimator
            It has the same `cp_table_`, and the settings that refit it: this `cp`, and no `cv`.
        """
        model = self._model
        floor = float(self._cp_columns["cp"][-1])
        cp = max(CP.check("cp", cp), floor)
        grown = model._native
        if self._grown is not None:
            grown = _core.Model.from_bytes(self._grown)[0].widened(model._schema)
        pruned = Model(_core.prune_decision_tree(grown, cp), *model._beside)
        results = {
            "cp_": cp,
            "_cp_columns": self._cp_columns,
            "_grown": (self._grown or _packed(grown)) if cp > floor else None,
        }
        estimator: Self = copy.copy(self).set_params(cp=cp, cv=None, cv_rule="min")
        return estimator._keep(pruned, results, self._columns)

    def rules(self) -> str:
        """Write the tree as if/else text.

        Returns
        -------
        str
            A missing value or an unseen level passes a test that ends in "missing", and fails any
            other. Each leaf gives its training rows and, in a classifier, its class's share.
        """
        return "\n".join(rule_lines(self._model))

    @property
    def cp_table_(self) -> "pl.DataFrame":
        """A row for each subtree of the grown tree, from the root alone to the largest.

        `cp` is the least value that gives the subtree, `n_splits` its size and `relative_error`
        its training error over the root's. With `cv`, `cv_error` and `cv_std` are its held-out
        error and the standard error of that, on the same scale.
        """
        import polars as pl

        self._check_fitted()
        return pl.DataFrame({name: column.copy() for name, column in self._cp_columns.items()})

    @property
    def n_leaves_(self) -> int:
        """The number of leaves."""
        return (self._model._native.n_nodes + 1) // 2

    @property
    def depth_(self) -> int:
        """The most splits from the root to a leaf."""
        return self._model._native.depth

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        settings: str = super().__repr__(N_CHAR_MAX)
        if not self.__sklearn_is_fitted__():
            return settings
        lines = list(islice(rule_lines(self.model_, _REPR_LABELS), _REPR_LINES + 1))
        if len(lines) > _REPR_LINES:
            lines[-1] = "... rules() gives the whole tree"
        leaves = "1 leaf" if self.n_leaves_ == 1 else f"{self.n_leaves_:,} leaves"
        summary = f"# {leaves}, depth {self.depth_:,}, pruned at cp {self.cp_:.4g}"
        return "\n".join([settings, summary, *lines])

    def _fit(self, X: object, per_row: dict[str, object], class_weight: object) -> Self:
        settings = resolve(self, self._declared, has_cv=self.cv is not None)
        seed = resolve_seed(self.random_state)
        threads = resolve_threads(self.n_jobs)
        with progress_bar(self.verbose, type(self).__name__, "tree") as report:
            problem = weigh_classes(self._read(X, per_row, None, {}, threads), class_weight)
            problem.check_counts(settings["criterion"] == "poisson")
            encoded = json.dumps(for_rows(settings, problem.training.n_rows, problem.n_classes))
            folds = [] if self.cv is None else make_folds(self.cv, problem, seed, threads)
            at_once = min(threads, 1 + len(folds))
            guard = guard_sorted(report, problem.training.table, n_trees=at_once)
            core, grown, cp, columns = _core.fit_decision_tree(
                encoded, problem.training, folds, threads, guard
            )
        if settings["max_depth"] != 0 and (settings["cp"] or 0) < 1:
            check_node_sizes(core, problem.training, settings)
        results = {"cp_": cp, "_cp_columns": columns, "_grown": grown and _packed(grown)}
        return self._keep(model_of(problem, core), results, problem.columns)


def _packed(tree: _core.Model) -> bytes:
    return (tree.trimmed() or tree).to_bytes("")


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeRegressor(_DecisionTree, TreeRegressor):
    __doc__ = _DOC.format(
        summary="A tree that predicts a number, or the rate of a count.",
        own="""criterion : {"squared_error", "poisson"}, default="squared_error"
        What splits and pruning minimise: the sum of squares, or the Poisson deviance.""",
        example=""">>> import hornbeam as hb
    >>> X, y = [[10], [20], [25], [35]], [-10, 7, 8, -7]
    >>> print(hb.DecisionTreeRegressor(min_samples_split=2).fit(X, y).rules())
    if x0 < 15:
        predict -10  # 1 row
    elif x0 < 30 or missing:
        predict 7.5  # 2 rows
    else:
        predict -7  # 1 row""",
    )

    _declared = REGRESSOR

    criterion: str = "squared_error"

    def fit(
        self,
        X: object,
        y: object = None,
        sample_weight: object = None,
        *,
        exposure: object = None,
        groups: object = None,
        time: object = None,
    ) -> Self:
        """Grow the tree, and prune it.

        With a table, each argument after `X` may be a column name, and that column is then not a
        feature.

        Parameters
        ----------
        X : array or table
            A NumPy array, or a Polars, pandas or Arrow table. Text, nulls and dates need no coding.
        y : array or str
            The target.
        sample_weight : array or str, optional
            Weighs each row's error. Limits on node size count the rows of positive weight.
        exposure : array or str, optional
            With `criterion="poisson"`, the time or size over which each count was observed.
            Prediction then needs it too.
        groups : array or str, optional
            Cross-validation keeps each group on one side.
        time : array or str, optional
            Cross-validation scores rows that come after those it trains on.

        Returns
        -------
        self
        """
        per_row = {"y": y, "sample_weight": sample_weight, "groups": groups, "time": time}
        return self._fit(X, per_row | {"exposure": exposure}, None)


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeClassifier(_DecisionTree, TreeClassifier):
    __doc__ = _DOC.format(
        summary="A tree that predicts one of two or more classes.",
        own="""criterion : {"gini", "entropy", "error"}, default="gini"
        What splits minimise. Pruning always counts the misclassified rows, or their loss.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows. "balanced" gives every class the same total.
    loss_matrix : array of shape (n_classes, n_classes), optional
        The loss of predicting a column's class when the row's is true, in the order of `classes_`.
        It shapes the splits, the pruning and `predict`. `predict_proba` still gives shares.""",
        example=""">>> import hornbeam as hb
    >>> import polars as pl
    >>> days = pl.DataFrame({"sky": ["sun", "rain", None] * 9, "go": ["yes", "no", "no"] * 9})
    >>> hb.DecisionTreeClassifier().fit(days, "go").predict(days[:3]).tolist()
    ['yes', 'no', 'no']""",
    )

    _declared = CLASSIFIER

    criterion: str = "gini"
    class_weight: ClassWeight = None
    loss_matrix: ArrayLike | None = None

    @documented_as(DecisionTreeRegressor.fit)
    def fit(
        self,
        X: object,
        y: object = None,
        sample_weight: object = None,
        *,
        groups: object = None,
        time: object = None,
    ) -> Self:
        """Grow the tree, and prune it."""
        per_row = {"y": y, "sample_weight": sample_weight, "groups": groups, "time": time}
        return self._fit(X, per_row, self.class_weight)
