"""A model's metrics beside those of a constant."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hornbeam import _core
from hornbeam._booster.ranker import check_gains
from hornbeam._linear.families import Family
from hornbeam._linear.regression import GLM
from hornbeam._metrics.builtin import ndcg_record
from hornbeam._metrics.quantiles import weighted_quantiles
from hornbeam._metrics.survival import brier_errors, brier_times, inexact, kaplan_meier, no_pair
from hornbeam._review.curves import Ordered, divide
from hornbeam._review.jackknife import Measure, estimate, jackknife, mean_of
from hornbeam._review.scored import Floats, Scored
from hornbeam._review.subject import quantile_levels

_EPSILON = float(np.finfo(np.float64).eps)


class Metric(NamedTuple):
    name: str
    model: Measure
    constant: Measure
    is_greater_better: bool = False


def metrics_of(rows: Scored) -> list[Metric]:
    """The first is the one by which segments are judged."""
    by_task = {"regression": _of_numbers, "ranking": _of_queries, "survival": _of_times}
    return by_task.get(rows.task, _of_classes)(rows)


def metric_table(rows: Scored, metrics: Sequence[Metric]) -> pl.DataFrame:
    records = []
    for name, model, constant, is_greater_better in metrics:
        own, flat = jackknife(rows, model), jackknife(rows, constant)
        gain = own - flat if is_greater_better else flat - own
        records.append((name, *estimate(own), flat[0], *estimate(gain)))
    names = ["metric", "value", "lower", "upper", "constant", "gain", "gain_lower", "gain_upper"]
    return pl.DataFrame(records, names, orient="row").fill_nan(None)


def _of_classes(rows: Scored) -> list[Metric]:
    actual, is_single = rows.actual, rows.task == "classification"
    shares = np.average(actual, 0, rows.weights)
    both = rows.predicted, np.broadcast_to(shares, actual.shape)
    codes = rows.y[:, 0].astype(np.intp)

    def log_loss(chances: Floats) -> Measure:
        if is_single:
            right = chances[np.arange(len(rows)), codes][:, None]
        else:
            right = np.where(actual > 0, chances, 1 - chances)
        return mean_of(-np.log(np.maximum(right, _EPSILON)).mean(axis=1))

    def brier(chances: Floats) -> Measure:
        squares = ((chances - actual) ** 2).sum(axis=1)
        return mean_of(squares if is_single and not rows.is_binary else squares / actual.shape[1])

    if is_single:
        hits = [rows.decided == codes, shares.argmax() == codes]
    else:
        hits = [((chances > 0.5) == actual).mean(axis=1) for chances in both]
    counts = actual.sum(axis=0)
    usable = np.flatnonzero(np.minimum(counts, len(rows) - counts) > 0).tolist()
    judged = [1] if rows.is_binary else usable
    curves = [Ordered.of(rows, at) for at in judged]

    def area(method: Callable[[Ordered, Floats], float], weights: Floats) -> float:
        areas = [x for each in curves if not np.isnan(x := method(each, weights))]
        return float(np.mean(areas)) if areas else np.nan

    # A constant's average precision is the class's share of the rows.
    prevalence = mean_of(divide(actual[:, judged].sum(axis=1), len(judged)))
    return [
        Metric("log_loss", log_loss(both[0]), log_loss(both[1])),
        Metric("auc", partial(area, Ordered.auc), lambda _: 0.5, True),
        Metric("average_precision", partial(area, Ordered.average_precision), prevalence, True),
        Metric("brier", brier(both[0]), brier(both[1])),
        Metric("accuracy", mean_of(hits[0]), mean_of(hits[1]), True),
    ]


def _of_numbers(rows: Scored) -> list[Metric]:
    levels, metrics = quantile_levels(rows.estimator), []
    for at, output in enumerate(rows.outputs):
        level = levels[at % len(levels)] if levels else None
        own = _of_number(rows, rows.actual[:, at], rows.predicted[:, at], level)
        suffix = f"[{output}]" if rows.y.shape[1] > 1 else ""
        metrics += [metric._replace(name=metric.name + suffix) for metric in own]
    return metrics


def _of_number(rows: Scored, y: Floats, predicted: Floats, level: float | None) -> list[Metric]:
    sizes = _sizes(rows)

    def constant_quantile(level: float) -> Floats:
        rate = weighted_quantiles(y / sizes, rows.weights * sizes, level)
        return np.asarray(rate * sizes)

    def beside(name: str, loss: Callable[[Floats], Floats], flat: Floats) -> Metric:
        return Metric(name, mean_of(loss(predicted)), mean_of(loss(flat)))

    if (q := level) is not None:
        return [beside(f"pinball@{q:g}", lambda p: (y - p) * (q - (y < p)), constant_quantile(q))]
    mean = sizes * (rows.weights @ y) / (rows.weights @ sizes)
    _, own, flat, _ = beside("mse", lambda p: (y - p) ** 2, mean)
    metrics = [
        Metric("rmse", lambda w: own(w) ** 0.5, lambda w: flat(w) ** 0.5),
        beside("mae", lambda p: abs(y - p), constant_quantile(0.5)),
        Metric("r2", lambda w: float(1 - divide(own(w), flat(w))), lambda _: 0.0, True),
    ]
    if (family := _family(rows.estimator)) is not None:
        with np.errstate(all="ignore"):
            deviance = beside(f"{family.name}_deviance", partial(family.deviances, y), mean)
            # It is undefined for a target that the family cannot have.
            if np.isfinite(deviance.model(rows.weights)):
                # The absolute error would favour a median, which for rare events is zero.
                return [deviance, metrics[0], metrics[2]]
    return metrics


def _sizes(rows: Scored) -> Floats:
    """What a constant rate is multiplied by. Under a log link, an offset is an exposure too."""
    estimator, offset = rows.estimator, rows.needed.get("offset", 0)
    if np.ndim(offset) != 1:
        return rows.exposure
    model = getattr(estimator, "model_", None)
    link = estimator._link.name if model is None else _core.link_name(model._native)
    return np.asarray(rows.exposure * np.exp(offset * (link.lower() == "log")))


def _family(estimator: Any) -> Family | None:
    """The distribution whose deviance the fit lowered, unless that is the squared error."""
    settings = getattr(estimator, "settings_", {})
    name = settings.get("objective", getattr(estimator, "criterion", None))
    power = settings.get("tweedie_variance_power")
    if isinstance(estimator, GLM):
        name, power = estimator.family, estimator.power
    name = "binomial" if name == "logistic" else name
    is_known = name in ("poisson", "gamma", "tweedie", "binomial")
    return Family.named(name, power=power) if is_known else None


def ndcg(rows: Scored, top: int | None) -> Metric:
    settings, queries = rows.estimator.settings_, rows.keys["groups"].astype(np.uint32)
    check_gains(rows.y, settings)
    record, relevance = json.dumps(ndcg_record(settings, top)), rows.y[:, 0].copy()

    def of(scores: Floats) -> Measure:
        return lambda weights: _core.score_lists(record, scores, relevance, weights, queries, 1)

    name = "ndcg" if top is None else f"ndcg@{top}"
    return Metric(name, of(rows.predicted[:, 0].copy()), of(np.zeros(len(rows))), True)


def _of_queries(rows: Scored) -> list[Metric]:
    return [ndcg(rows, top) for top in (10, 1, None)]


def _of_times(rows: Scored) -> list[Metric]:
    targets, risks = rows.y, rows.predicted[:, 0]

    def concordance(weights: Floats) -> float:
        if no_pair(targets[weights > 0]):
            return np.nan
        return _core.score_predictions('{"survival": "concordance"}', risks, targets, weights)

    metrics = [Metric("concordance", concordance, lambda _: 0.5, True)]
    if inexact(targets):
        return metrics
    times, (steps, seen) = brier_times(targets, rows.weights), kaplan_meier(targets, rows.weights)
    shares = np.r_[0.5, np.ones(len(times) - 2), 0.5] / (len(times) - 1)

    def brier(survival: Floats) -> Measure:
        errors = brier_errors(survival, times, targets, rows.weights)
        return mean_of(sum(share * own for share, own in zip(shares, errors, strict=True)))

    own = rows.estimator._model._survival_baseline().survival(risks, times)
    flat = np.append(1, seen)[None, np.searchsorted(steps, times, "right")]
    return [*metrics, Metric("integrated_brier", brier(np.asfortranarray(own)), brier(flat))]
