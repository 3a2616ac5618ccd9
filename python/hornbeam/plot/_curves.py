"""Error against the size of a tree, and against the number of trees."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from hornbeam._adaboost import _AdaBoost
from hornbeam._base.threads import resolve_threads
from hornbeam._booster.base import _Booster
from hornbeam._booster.survival import BoosterSurvival
from hornbeam._decision_tree.estimators import _DecisionTree
from hornbeam._estimator.ensemble import Ensemble
from hornbeam._estimator.staged import Staged
from hornbeam._gradient_boosting import _GradientBoosting
from hornbeam._input import read_evaluation
from hornbeam._input.multilabel import read_labels
from hornbeam.plot._features import rereadable
from hornbeam.plot._style import BLUE, GREY, ORANGE, colour, legend, name_axis, new_axes
from hornbeam.plot._text import number

_MOST_MARKERS = 40


def pruning(model: object, *, ax: Axes | None = None) -> Axes:
    """Plot the error of each subtree in `cp_table_` against its number of leaves.

    After a fit with `cv`, the held-out error is drawn too, with a band of one standard error.

    Parameters
    ----------
    model : fitted DecisionTreeClassifier or DecisionTreeRegressor
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(model, _DecisionTree):
        raise TypeError(
            "pruning needs a fitted DecisionTreeClassifier or DecisionTreeRegressor, "
            f"not {type(model).__name__}."
        )
    table = {column.name: column.to_numpy() for column in model.cp_table_}
    leaves, is_new = table["n_splits"] + 1, ax is None
    ax = ax or new_axes(5.2, 3.8)
    style: dict[str, Any] = {"marker": "o" if len(leaves) <= _MOST_MARKERS else "", "markersize": 4}
    lines: dict[str, Artist] = {}
    [lines["training"]] = ax.plot(leaves, table["relative_error"], color=BLUE, **style)
    if "cv_error" in table:
        error, spread = table["cv_error"], table["cv_std"]
        [lines["cross-validation"]] = ax.plot(leaves, error, color=ORANGE, **style)
        ax.fill_between(leaves, error - spread, error + spread, color=ORANGE, alpha=0.2, lw=0)
        best = error.argmin()
        bound = ax.axhline(error[best] + spread[best], color=GREY, linestyle=":", linewidth=1)
        lines["least + 1 standard error"] = bound
    kept = ax.axvline(model.n_leaves_, color=GREY, linestyle="--", linewidth=1)
    lines[f"kept: cp = {number(model.cp_)}"] = kept
    if leaves[-1] > _MOST_MARKERS:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3) if leaves[-1] < 3000 else (1,)))
        ax.xaxis.set_major_formatter("{x:,.0f}")
    else:
        ax.xaxis.set_major_locator(_whole_ticks())
    ax.set(xlabel="leaves", ylabel="error relative to the root's")
    legend(ax, list(lines.values()), list(lines), beside=is_new)
    return ax


def learning_curve(
    model: object,
    X: object = None,
    y: object = None,
    *,
    metric: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot an ensemble's error as it gains trees.

    The curves are those that the fit recorded: the booster's `evals_result_`, gradient boosting's
    `train_score_` and `evals_result_`, AdaBoost's `estimator_errors_`, or the `oob_curve_` of a
    forest or of bagging. A dashed line marks the round that early stopping kept. A booster
    that tuned itself has only the curve of a trial, and the title says so.

    Parameters
    ----------
    model : fitted estimator
    X, y : array or table, and array or str, optional
        Score a boosted model on these rows instead, after each round: by the share of wrong
        classes, or the mean squared error.
    metric : str, optional
        Which of the metrics in `evals_result_`. By default the last, which stops training.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(model, Staged | Ensemble):
        raise TypeError(
            "learning_curve needs a fitted booster, gradient boosting, AdaBoost, forest or bagging "
            f"estimator, not {type(model).__name__}."
        )
    check_is_fitted(model)
    is_recorded = X is None and y is None
    if not is_recorded and isinstance(model, BoosterSurvival):
        raise ValueError("X and y do not apply to a survival model. Fit it with eval_set=.")
    by_metric = _recorded(model) if is_recorded else _scored(model, X, y)
    metric = list(by_metric)[-1] if metric is None else metric
    if metric not in by_metric:
        raise ValueError(f"metric must be one of {list(by_metric)}, not {metric!r}.")
    curves, is_new = by_metric[metric], ax is None
    before, kept = _rounds(model, curves) if is_recorded else (0, None)

    ax = ax or new_axes(5.2, 3.8)
    if is_recorded and "search" in curves:
        curves = {"held-out rows": curves["search"]}
        title = (
            "A trial from self-tuning, not the final model.\nGive X and y to score the final model."
        )
        ax.set_title(title, loc="left", size="medium")
    lines: dict[str, Artist] = {}
    for position, (name, curve) in enumerate(curves.items()):
        rounds, point = before + 1 + np.arange(len(curve)), "o" if len(curve) == 1 else ""
        [lines[name]] = ax.plot(rounds, curve, color=colour(position), marker=point)
    if kept is not None:
        lines[f"kept: round {kept:,}"] = ax.axvline(kept, color=GREY, linestyle="--", linewidth=1)
    ax.xaxis.set_major_locator(_whole_ticks())
    ax.set_xlabel("rounds" if isinstance(model, Staged) else "members")
    name_axis(ax.yaxis, metric)
    legend(ax, list(lines.values()), list(lines), beside=is_new)
    return ax


def _whole_ticks() -> MaxNLocator:
    return MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)


def _recorded(model: Any) -> dict[str, dict[str, Any]]:
    """The curves of a fit, by metric and then by the rows that they score."""
    if isinstance(model, _AdaBoost):
        return {"weighted error": {"each round's tree": model.estimator_errors_}}
    if isinstance(model, Ensemble):
        if not hasattr(model, "oob_curve_"):
            raise ValueError("the model has no out-of-bag curve. Fit it with oob_score=True.")
        return {_error_name(model): {"out of bag": model.oob_curve_}}
    curves: dict[str, dict[str, Any]] = {}
    for name, metrics in model.evals_result_.items():
        for metric, curve in metrics.items():
            curves.setdefault(metric, {})[name] = curve
    if isinstance(model, _GradientBoosting):
        loss = next(iter(curves), model.loss)
        return {loss: {"training": model.train_score_} | curves.get(loss, {})}
    if not curves:
        raise ValueError("the fit recorded no curve. Fit with eval_set=, or give X and y here.")
    return curves


def _scored(model: Any, X: object, y: object) -> dict[str, dict[str, Any]]:
    if not isinstance(model, Staged):
        raise ValueError("X and y apply only to boosted models. Leave them out.")
    if X is None or y is None:
        raise ValueError("give both X and y, or neither.")
    X, classes = rereadable(X), model._model._classes
    threads = resolve_threads(model.n_jobs)
    is_multilabel = model._model._is_multilabel
    given = model._spread(X, {"y": y}) if is_multilabel else {"y": y}
    target = read_evaluation(X, given, model._model._schema, threads=threads).per_row["y"]
    if classes is not None:
        labels = (
            read_labels(target, classes) if is_multilabel else classes[target.codes_in(classes)]
        )
        errors = [np.mean(stage != labels) for stage in model.staged_predict(X)]
    else:
        values = target.numbers()
        errors = [np.mean((stage.T - values) ** 2) for stage in model.staged_predict(X)]
    return {_error_name(model): {"given rows": errors}}


def _error_name(model: object) -> str:
    return "share of wrong classes" if is_classifier(model) else "mean squared error"


def _rounds(model: object, curves: dict[str, Any]) -> tuple[int, int | None]:
    """The rounds of an earlier model before the curves start, and the round that stopping kept."""
    recorded = max(map(len, curves.values()))
    if isinstance(model, _GradientBoosting):
        return 0, model.n_estimators_ if model.n_estimators_ < recorded else None
    if not isinstance(model, _Booster) or "search" in model.evals_result_:
        return 0, None
    if model.best_iteration_ is None or model.best_score_ is None:
        return max(0, model.model_.n_trees // model._trees_in_round - recorded), None
    *_, last_set = model.evals_result_.values()
    *_, stopping = last_set.values()
    return model.best_iteration_ - stopping.index(model.best_score_), model.best_iteration_ + 1
