"""Rebuilds a saved estimator."""

import os
from typing import Any

from sklearn.base import ClassifierMixin

from hornbeam._adaboost import AdaBoostClassifier, AdaBoostRegressor
from hornbeam._bagging.estimators import BaggingClassifier, BaggingRegressor
from hornbeam._base.record import decode, setting_names
from hornbeam._booster.estimators import BoosterClassifier, BoosterRegressor
from hornbeam._booster.ranker import BoosterRanker
from hornbeam._decision_tree.estimators import DecisionTreeClassifier, DecisionTreeRegressor
from hornbeam._forest.estimators import RandomForestClassifier, RandomForestRegressor
from hornbeam._gradient_boosting import GradientBoostingClassifier, GradientBoostingRegressor
from hornbeam._linear.logistic import LogisticRegression
from hornbeam._linear.penalised import ElasticNet, Lasso, Ridge
from hornbeam._linear.regression import GLM, LinearRegression
from hornbeam._linear.sgd import SGDClassifier, SGDRegressor
from hornbeam._model.model import read_model

# A file only picks from this table. No name in it is ever imported or called.
FAMILIES: dict[str, Any] = {
    family.__name__: family
    for family in (
        AdaBoostClassifier,
        AdaBoostRegressor,
        GradientBoostingClassifier,
        GradientBoostingRegressor,
        BaggingClassifier,
        BaggingRegressor,
        BoosterClassifier,
        BoosterRanker,
        BoosterRegressor,
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        GLM,
        LinearRegression,
        LogisticRegression,
        RandomForestClassifier,
        RandomForestRegressor,
        ElasticNet,
        Lasso,
        Ridge,
        SGDClassifier,
        SGDRegressor,
    )
}


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that `save` wrote. No pickle is involved, and no code in the file runs.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        Fitted, with its settings and results. `n_jobs`, `memory_limit` and `verbose` are at their
        defaults.

    Raises
    ------
    ValueError
        If the file is damaged, comes from a newer version, or holds a bare `Model`.

    Examples
    --------
    >>> import hornbeam as hb
    >>> hb.BoosterRegressor(n_estimators=5).fit([[0], [1]], [0, 1]).save("model.hornbeam")
    >>> hb.load("model.hornbeam")
    BoosterRegressor(n_estimators=5)
    """
    model, record = read_model(path)
    where = repr(os.fspath(path))
    match record:
        case None:
            raise ValueError(f"{where} holds a model but no estimator. Open it with Model.load.")
        case {"checkpoint": _}:
            raise ValueError(
                f"{where} is a checkpoint. Resume its fit, or open it with Model.load."
            )
        case {"class": str(name), "settings": dict(settings), "results": dict(results)}:
            pass
        case _:
            raise ValueError(f"{where} is damaged: its record of the estimator is incomplete.")

    family = FAMILIES.get(name)
    unknown = [name] if family is None else sorted(settings.keys() - setting_names(family))
    if family is None or unknown:
        raise ValueError(
            f"{where} uses {unknown[0]!r}, which this version of hornbeam does not have. "
            "Upgrade hornbeam, or open the model alone with Model.load."
        )
    is_of_kind = issubclass(family, ClassifierMixin) == (model._classes is not None)
    if not is_of_kind or not results.keys() >= set(family._results):
        raise ValueError(f"{where} is damaged: it does not hold what a {name} saves.")
    try:
        settings, results = decode([settings, results])
    except (ArithmeticError, LookupError, RecursionError, SyntaxError, TypeError, ValueError) as e:
        raise ValueError(f"{where} is damaged: its record of the estimator is invalid.") from e
    return family(**settings)._keep(model, results)
