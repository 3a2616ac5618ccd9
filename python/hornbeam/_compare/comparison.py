"""Cross-validates several models on the same folds, by the same loss."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier, is_regressor

from hornbeam._base.errors import naming
from hornbeam._base.settings import resolve_seed
from hornbeam._compare.candidate import Candidate
from hornbeam._compare.scorer import MetricScorer
from hornbeam._compare.study import read_study
from hornbeam._estimator.trees import Seed
from hornbeam._metrics.builtin import numbered


def compare(
    models: Mapping[str, Any] | Iterable[Any],
    X: object,
    y: object,
    cv: object = 5,
    metric: object = None,
    *,
    sample_weight: object = None,
    offset: object = None,
    exposure: object = None,
    groups: object = None,
    time: object = None,
    ignore: object = None,
    random_state: Seed = 0,
) -> pl.DataFrame:
    """Cross-validate several models on the same folds, and score them by the same loss.

    With a table, `y` and the other per-row arguments may each be a column name, and that column
    is then a feature of no model.

    Parameters
    ----------
    models : dict or list
        Classifiers or regressors with scikit-learn's interface, pipelines included. They are
        cloned. A dict gives their names.
    X : array, sparse matrix or table
        A LazyFrame runs once.
    y : array or str
    cv : int, splitter or list of (training, validation) rows, default 5
        A number of folds is stratified by class, or follows `groups` and `time`.
    metric : str or function, optional
        Anything that the booster's `eval_metric` takes. By default log loss for classes, Poisson
        deviance with an exposure, and otherwise RMSE.
    sample_weight : array or str, optional
        Weighs both the fits and the loss.
    offset, exposure : array or str, optional
        Given to each model's `fit` and `predict`.
    groups, time : array or str, optional
        Keep a group on one side of each split, and validate only on later rows. A model that
        takes them gets them for its own inner splits too.
    ignore : list of str or int, optional
        Further columns that no model may use.
    random_state : int, default 0
        Seeds the folds.

    Returns
    -------
    polars.DataFrame
        A row for each model, in the order given: `model`, `metric`, `loss` and `loss_std` (the
        mean and standard deviation over the folds), `fit_seconds` and `predict_seconds` (means of
        one fold), `n_replaced` (rows predicted with a stand-in for a level that the model had not
        seen and refused) and `fold_losses`.

    Raises
    ------
    ValueError
        If a model cannot take the weights, the offset or the exposure. It is named.

    Examples
    --------
    >>> import hornbeam as hb
    >>> import polars as pl
    >>> table = pl.DataFrame({"x": range(100), "y": [0.0] * 50 + [10.0] * 50})
    >>> models = {"root": hb.DecisionTreeRegressor(cp=1), "tree": hb.DecisionTreeRegressor()}
    >>> hb.compare(models, table, "y").sort("loss")["model"].to_list()
    ['tree', 'root']
    """
    named = _by_name(models)
    if y is None:
        raise ValueError("y is None. Give the target's values, or its column name.")
    per_row = {
        "y": y,
        "sample_weight": sample_weight,
        "offset": offset,
        "exposure": exposure,
        "groups": groups,
        "time": time,
    }
    study = read_study(X, per_row, ignore, classify=_are_classifiers(named))
    scorer = MetricScorer(metric, study.problem)
    folds = study.folds(cv, resolve_seed(random_state))

    candidates: dict[str, Candidate] = {}
    for name, model in named.items():
        with naming(f"model {name!r}"):
            candidates[name] = Candidate(model, study, scorer.needs_probabilities)
    # Fold by fold, so that a model that cannot be fitted is found before the others have finished.
    results: dict[str, list[dict[str, Any]]] = {name: [] for name in named}
    for position, (training, validation) in enumerate(folds):
        for name, candidate in candidates.items():
            with naming(f"model {name!r}, in fold {position}"):
                values, costs = candidate.fit(training).predict(validation)
                results[name].append({"loss": scorer.score(values, validation), **costs})
    return _report(results, scorer.name)


def _by_name(models: Any) -> dict[str, Any]:
    if isinstance(models, Mapping):
        names, estimators = [str(name) for name in models], list(models.values())
    elif isinstance(models, Iterable) and not hasattr(models, "fit"):
        estimators = list(models)
        names = [type(model).__name__ for model in estimators]
    else:
        raise TypeError(f"models must be a dict or a list of estimators, not {models!r}.")
    if not estimators:
        raise ValueError("models is empty. Give at least one estimator.")
    return dict(zip(numbered(names), estimators, strict=True))


def _are_classifiers(models: Mapping[str, Any]) -> bool:
    kinds: dict[bool, str] = {}
    for name, model in models.items():
        is_estimator = hasattr(model, "__sklearn_tags__") and not isinstance(model, type)
        if not (is_estimator and (is_classifier(model) or is_regressor(model))):
            raise TypeError(
                f"model {name!r} must be a classifier or a regressor with scikit-learn's "
                f"interface, such as BoosterRegressor(), not {model!r}."
            )
        kinds.setdefault(is_classifier(model), name)
    if len(kinds) > 1:
        raise TypeError(
            f"model {kinds[True]!r} is a classifier and {kinds[False]!r} is a regressor, so they "
            "have no loss in common. Compare models of one kind."
        )
    return True in kinds


def _report(results: Mapping[str, list[dict[str, Any]]], metric: str) -> pl.DataFrame:
    """Each model has a result for each fold, whose loss is NaN if it is undefined there."""
    losses = np.array([[result["loss"] for result in own] for own in results.values()])
    is_scored = ~np.isnan(losses).any(axis=0)
    if not is_scored.any():
        raise ValueError(
            f"metric {metric!r} is undefined on every fold, because each lacks a class. "
            "Use fewer folds, or another metric."
        )
    folds = pl.DataFrame(
        [
            {"model": name, **result, "loss": result["loss"] if counts else None}
            for name, own in results.items()
            for result, counts in zip(own, is_scored, strict=True)
        ],
        infer_schema_length=None,
    )
    loss = pl.col("loss")
    return folds.group_by("model", maintain_order=True).agg(
        pl.lit(metric).alias("metric"),
        loss.mean(),
        loss.std().alias("loss_std"),
        pl.col("fit_seconds", "predict_seconds").mean(),
        pl.col("n_replaced").sum(),
        loss.alias("fold_losses"),
    )
