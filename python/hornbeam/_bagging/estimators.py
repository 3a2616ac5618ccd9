"""Bagging (Breiman, 1996) of any estimator with scikit-learn's interface."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin

from hornbeam._bagging.base import _Bagging
from hornbeam._decision_tree.estimators import DecisionTreeClassifier, DecisionTreeRegressor
from hornbeam._estimator.ensemble import Floats

_DOC = """{summary}

    Each member is a clone of `estimator`, with a seed and a draw of the rows of its own.

    Parameters
    ----------
    estimator : estimator, optional
        By default, a fully grown decision tree.
    n_estimators : int, default=100
        The number of members.{own}
    bootstrap : bool, default=True
        Whether rows are drawn with replacement.
    max_samples : int or float, optional
        The rows, or groups, that each member draws: a count or a share. By default, as many as
        there are.
    tree_weights : {{"equal", "accuracy", "optimized"}}, default="equal"
        Weigh each member by its held-out accuracy, or so that the ensemble's held-out loss is
        least. Held out means the last `eval_set`, or else out of bag.
    oob_score : bool, default=False
        Whether to compute the out-of-bag results.
    features, ignore : list of str or int, optional
        The columns to use, or to leave out.
    categorical_features : list of str or int, optional
        Passed on to the members' setting of that name.
    n_jobs : int, optional
        The number of members that run at once; by default, one for each core.
    random_state : int, RandomState or None, default=0
        Seeds the draws, and every `random_state` within the members.
    verbose : bool, optional
        Whether to draw a progress bar. By default one appears after two seconds, on a terminal
        or in a notebook.

    Attributes
    ----------
    estimators_ : list
        The fitted members.
    tree_weights_ : ndarray of shape (n_estimators,)
        Non-negative, with sum 1.
    oob_prediction_, oob_error_, oob_score_, oob_curve_
        With `oob_score=True`. A row that every member drew is NaN, and is not scored.

    Examples
    --------
    >>> import hornbeam as hb
    {example}
    """


@dataclass(kw_only=True, eq=False, repr=False)
class BaggingClassifier(ClassifierMixin, _Bagging):  # type: ignore[misc]
    __doc__ = _DOC.format(
        summary="Averages classifiers that are fitted to bootstrap samples.",
        own="""
    voting : {"soft", "hard"}, default="soft"
        Whether to average probabilities, or to count each member's one vote. A member without
        `predict_proba` always casts one vote.""",
        example=""">>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[0], [1], [8], [9]] * 5, ["low", "low", "high", "high"] * 5
    >>> hb.BaggingClassifier(LogisticRegression(), 10).fit(X, y).predict([[2], [7]]).tolist()
    ['low', 'high']""",
    )

    _default_member = DecisionTreeClassifier
    score = _Bagging.score

    voting: str = "soft"

    @property
    def classes_(self) -> NDArray[Any]:
        """The class labels, sorted."""
        self._check_fitted()
        return np.array(self._classes)

    def predict_proba(self, X: object) -> Floats:
        """Predict the members' weighted mean probability, or share of the vote, for each class.

        Parameters
        ----------
        X : array, table or list

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns follow `classes_`.
        """
        return self._average(X)


@dataclass(kw_only=True, eq=False, repr=False)
class BaggingRegressor(RegressorMixin, _Bagging):  # type: ignore[misc]
    __doc__ = _DOC.format(
        summary="Averages regressors that are fitted to bootstrap samples.",
        own="",
        example=""">>> X, y = [[0], [1]] * 20, [3, 5] * 20
    >>> hb.BaggingRegressor(n_estimators=10).fit(X, y).predict([[0], [1]]).tolist()
    [3.0, 5.0]""",
    )

    _default_member = DecisionTreeRegressor
    score = _Bagging.score
