"""Random forests (Breiman, 2001)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hornbeam._base.settings import Choice, Real, words
from hornbeam._base.threads import resolve_threads
from hornbeam._estimator.docs import common_parameters, documented_as
from hornbeam._estimator.ensemble import Floats
from hornbeam._estimator.intervals import IntervalRegressor
from hornbeam._estimator.trees import TreeClassifier
from hornbeam._forest.base import _Forest
from hornbeam._input import read_prediction
from hornbeam._input.class_weight import ClassWeight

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
    {common}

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
    """.replace("{common}", common_parameters("Seeds the draws of rows and features."))


@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestRegressor(_Forest, IntervalRegressor):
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

    criterion: str = "squared_error"
    max_features: int | float | str | None = _usual_max_features
    min_samples_leaf: int = 5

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

        With a table, each argument that has a value for each row may be a column name, and that
        column is then not a feature.

        Parameters
        ----------
        X : array or table
        y : array or str
            The target.
        sample_weight : array or str, optional
            Rows are drawn in proportion to their weights. A row of weight 0 never is.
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
        record = self._record_for("predict_quantiles")
        given: Any = np.asarray(q, dtype=object)
        levels = [Real(at_least=0, at_most=1).check("q", level) for level in np.atleast_1d(given)]
        table = read_prediction(X, model._schema, threads=threads, owner=type(self).__name__)
        weights = self.tree_weights_.tolist()
        quantiles = record.predict_quantiles(model._native, weights, table, levels, threads)
        return quantiles if given.ndim else quantiles[:, 0]


@dataclass(kw_only=True, eq=False, repr=False)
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
        Multiplies the weight of each class's rows.""",
        example=""">>> import hornbeam as hb
    >>> X, y = [[0], [1], [8], [9]] * 5, ["low", "low", "high", "high"] * 5
    >>> forest = hb.RandomForestClassifier(oob_score=True).fit(X, y)
    >>> forest.predict([[2], [7]]).tolist(), forest.oob_error_
    (['low', 'high'], 0.0)""",
    )

    _criteria = Choice({**words("gini", "entropy", "error").meanings, "log_loss": "entropy"})
    _usual_max_features = "sqrt"

    criterion: str = "gini"
    max_features: int | float | str | None = _usual_max_features
    voting: str = "soft"
    class_weight: ClassWeight = None

    @documented_as(RandomForestRegressor.fit)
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
        """Grow the forest."""
        per_row = {"y": y, "sample_weight": sample_weight, "groups": groups}
        per_set = {"sample_weight": sample_weight_eval_set}
        return self._fit(X, per_row, eval_set, per_set, self.class_weight)
