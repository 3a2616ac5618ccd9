"""Cross-validates one model, and keeps its fits, its predictions and a booster's curves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import clone

from hornbeam._base.settings import resolve_seed
from hornbeam._booster.base import _Booster
from hornbeam._compare.folds import Outcome, mean_and_std, run_folds, score_table, task_of
from hornbeam._compare.scorer import MetricScorer, scorers_by_heading
from hornbeam._compare.study import read_study
from hornbeam._estimator.staged import Staged
from hornbeam._estimator.trees import Seed


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """What `hornbeam.cv` found.

    Attributes
    ----------
    scores : polars.DataFrame
        A row for each fold: `fold`, a column for each metric, `fit_seconds`, `predict_seconds`
        and `n_replaced`.
    predictions : ndarray of shape (n_rows,) or (n_rows, n_classes)
        Out of fold, in the order of the rows. A classifier's are the probabilities of the sorted
        classes. A row that no fold validates has NaN, and one that several do has their mean.
    estimators : list
        Each fold's fitted model, or None if its training rows are all of one class.
    curves : polars.DataFrame or None
        For a boosted model with `n_estimators`, a row for each round: `iteration`, from 0, and
        each metric's mean and standard deviation over the folds.
    best_iteration : int or None
        The first `iteration` at which the last metric's mean is best.
    """

    scores: pl.DataFrame
    predictions: NDArray[np.float64] = field(repr=False)
    estimators: list[Any] = field(repr=False)
    curves: pl.DataFrame | None = field(default=None, repr=False)
    best_iteration: int | None = None


def cv(
    estimator: Any,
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
) -> CrossValidation:
    """Cross-validate one model, on the folds that `compare` makes from the same arguments.

    Parameters
    ----------
    estimator : classifier or regressor
        Any with scikit-learn's interface, pipelines included. It is cloned.
    metric : str, function or list of them, optional
        By default a booster's `eval_metric`, or else as in `compare`.
    X, y, cv, event, earliest, sample_weight, offset, exposure, groups, time, ignore, random_state
        As in `compare`.

    Returns
    -------
    CrossValidation
        It has `scores` (a frame with a row for each fold), `predictions` (out of fold, in row
        order; probabilities for a classifier) and `estimators`. For a boosted model with
        `n_estimators` it has `curves` (a frame with a row for each round) and `best_iteration`,
        which counts from 0 and is chosen on the folds' mean of the last metric.

    Examples
    --------
    >>> import hornbeam as hb
    >>> import polars as pl
    >>> table = pl.DataFrame({"x": [0, 1] * 50, "y": [0.0, 10.0] * 50})
    >>> result = hb.cv(hb.BoosterRegressor(n_estimators=10), table, "y", metric=["mae", "rmse"])
    >>> result.scores["rmse"].len(), result.predictions.shape, result.best_iteration
    (5, (100,), 9)
    """
    name, settings = type(estimator).__name__, {}
    per_row = {"y": y, "sample_weight": sample_weight, "offset": offset, "exposure": exposure}
    per_row |= {"groups": groups, "time": time, "event": event, "earliest": earliest}
    study = read_study(X, per_row, ignore, task_of({name: estimator}))
    has_rounds = isinstance(estimator, Staged) and estimator.n_estimators is not None
    if isinstance(estimator, _Booster):
        if metric is None:
            metric, settings = estimator.eval_metric, estimator.get_params()
        if has_rounds and estimator.early_stopping_rounds is None and not estimator.callbacks:
            # The fit would have no rows to compute it on.
            estimator = clone(estimator).set_params(eval_metric=None)
    scorers = scorers_by_heading(metric, study, settings)
    has_proba = study.problem.classes is not None and hasattr(estimator, "predict_proba")
    method = "predict_proba" if has_proba else "predict"
    folds = study.folds(cv, resolve_seed(random_state))
    outcomes = list(run_folds({name: estimator}, study, folds, scorers, [method]))

    scores = score_table([outcome.row for outcome in outcomes], scorers).drop("model")
    predictions = _out_of_fold(outcomes, method, study.problem.training.table.n_rows)
    estimators = [outcome.fitted.model for outcome in outcomes]
    # Only the last round has a baseline, from which survival curves follow.
    if not has_rounds or any(each.method == "predict_survival" for each in scorers.values()):
        return CrossValidation(scores, predictions, estimators)
    curves = _curves(outcomes, scorers)
    *_, (heading, last) = scorers.items()
    best = curves[heading].arg_max() if last.is_greater_better else curves[heading].arg_min()
    return CrossValidation(scores, predictions, estimators, curves, best)


def _out_of_fold(outcomes: Sequence[Outcome], method: str, n_rows: int) -> NDArray[np.float64]:
    rows = np.concatenate([outcome.validation for outcome in outcomes])
    values = np.concatenate([outcome.predicted[method] for outcome in outcomes])
    sums = np.zeros((n_rows, *values.shape[1:]))
    np.add.at(sums, rows, values)
    counts = np.bincount(rows, minlength=n_rows)
    return np.transpose(sums.T / np.where(counts, counts, np.nan))


def _curves(outcomes: Sequence[Outcome], scorers: Mapping[str, MetricScorer]) -> pl.DataFrame:
    """Scored from staged predictions, so that no fit sees its validation rows."""
    table = {}
    for heading, scorer in scorers.items():
        curves = [
            [scorer.score(stage, rows) for stage in fitted.stages(rows, scorer.method)]
            or [final[heading]]
            for fitted, rows, _, final in outcomes
        ]
        n_rounds = max(map(len, curves))
        # A fit that stopped early stays as it is in the later rounds.
        table[heading] = np.concatenate(
            [np.pad(curve, (0, n_rounds - len(curve)), "edge") for curve in curves]
        )
    iteration = np.tile(np.arange(n_rounds), len(outcomes))
    rounds = pl.DataFrame({"iteration": iteration, **table}).fill_nan(None)
    return rounds.group_by("iteration", maintain_order=True).agg(mean_and_std(scorers))
