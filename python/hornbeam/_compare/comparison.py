"""Cross-validates several models on the same folds, by the same loss."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from hornbeam._base.settings import resolve_seed
from hornbeam._compare.folds import mean_and_std, run_folds, score_table, task_of
from hornbeam._compare.scorer import scorers_by_heading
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
    event: object = None,
    earliest: object = None,
    sample_weight: object = None,
    offset: object = None,
    exposure: object = None,
    groups: object = None,
    time: object = None,
    ignore: object = None,
    random_state: Seed = 0,
) -> pl.DataFrame:
    """Cross-validate several models on the same folds, and score them by the same metrics.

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
    metric : str, function or list of them, optional
        Anything that the booster's `eval_metric` takes. By default log loss for classes, Poisson
        deviance with an exposure, and otherwise RMSE.
    event, earliest : array or str, optional
        For survival models, as in `BoosterSurvival.fit`. The default metric is then Harrell's C.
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
        A row for each model, in the order given: `model`; for a metric such as "auc", `auc`,
        `auc_std` and `auc_folds` (the mean, the standard deviation and each fold's value);
        `fit_seconds` and `predict_seconds` (means of one fold); and `n_replaced` (rows predicted
        with a stand-in for a level that the model had not seen and refused). Unless `metric` is a
        list, `metric` names it, and `loss`, `loss_std` and `fold_losses` repeat its columns.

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
    >>> hb.compare(models, table, "y").sort("rmse")["model"].to_list()
    ['tree', 'root']
    """
    named = _by_name(models)
    per_row = {"y": y, "sample_weight": sample_weight, "offset": offset, "exposure": exposure}
    per_row |= {"groups": groups, "time": time, "event": event, "earliest": earliest}
    study = read_study(X, per_row, ignore, task_of(named))
    scorers = scorers_by_heading(metric, study, {})
    outcomes = run_folds(named, study, study.folds(cv, resolve_seed(random_state)), scorers)
    folds = score_table([outcome.row for outcome in outcomes], scorers)
    report = folds.group_by("model", maintain_order=True).agg(
        *mean_and_std(scorers),
        pl.col("fit_seconds", "predict_seconds").mean(),
        pl.col("n_replaced").sum(),
        *(pl.col(heading).alias(f"{heading}_folds") for heading in scorers),
    )
    if isinstance(metric, list | tuple):
        return report
    ((heading, scorer),) = scorers.items()
    return report.with_columns(
        metric=pl.lit(scorer.name),
        loss=pl.col(heading),
        loss_std=pl.col(f"{heading}_std"),
        fold_losses=pl.col(f"{heading}_folds"),
    )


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
