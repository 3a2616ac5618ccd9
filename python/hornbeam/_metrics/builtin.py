"""The booster's metrics: the one place where each is declared, spelled and checked."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.settings import Setting, Several
from hornbeam._input.problem import Examples, Problem, RowSet
from hornbeam._metrics.custom import Scorer, greater_is_better, name_of, scorer
from hornbeam._metrics.survival import aft_record, brier_scorer, inexact, no_pair

Task = Literal["regression", "classification", "ranking", "survival"]
SURVIVAL_OBJECTIVES = ("cox", "aft", "xgboost_cox", "xgboost_aft")
_Settings = Mapping[str, Any]
_Values = NDArray[Any]

# Above this, 2^relevance hides every other row of a query. It is XGBoost's limit too.
_HIGHEST_EXPONENT = 31
_SPELLING = re.compile(r"(?P<stem>.*?)(?:@(?P<number>\d*\.?\d+))?(?P<minus>-?)", re.DOTALL)


@dataclass(frozen=True)
class _Number:
    """What may follow "@" in a metric's name."""

    meaning: str
    allows: Callable[[float], bool]


@dataclass(frozen=True)
class _Use:
    """One metric as one fit uses it."""

    number: float | None
    minus: bool
    settings: _Settings

    def number_or(self, setting: str, default: object) -> Any:
        return next(x for x in (self.number, self.settings.get(setting), default) if x is not None)

    @property
    def top(self) -> int | None:
        return None if self.number is None else int(self.number)

    @property
    def power(self) -> float:
        return float(self.number_or("tweedie_variance_power", 1.5))

    @property
    def levels(self) -> list[float]:
        return [float(level) for level in np.ravel(self.number_or("quantile_alpha", 0.5))]


# Given the targets that have weight, says why a metric is undefined on them, if it is.
_Fault = Callable[[_Values, _Use], str | None]


@dataclass(frozen=True)
class _Metric:
    """`record` gives the trainer's form of the metric, which also tells it the direction."""

    spellings: tuple[str, ...]
    record: Callable[[_Use], object]
    fault: _Fault = lambda y, use: None
    number: _Number | None = None


def _needs(wanted: str, holds: Callable[[_Values], _Values]) -> _Fault:
    def fault(y: _Values, use: _Use) -> str | None:
        bad = y[~holds(y)]
        return f"it needs targets {wanted}, and one is {bad[0]:g}" if len(bad) else None

    return fault


def _one_class(y: _Values, use: _Use) -> str | None:
    return "all its rows are of one class" if np.all(y.min(axis=0) == y.max(axis=0)) else None


def exponent_fault(relevance: _Values, settings: _Settings) -> str | None:
    """Why these labels cannot be turned into gains, if they cannot."""
    if settings["ndcg_exp_gain"] and relevance.max() > _HIGHEST_EXPONENT:
        return (
            f"a relevance of {relevance.max():g} is above {_HIGHEST_EXPONENT}, the most for gains "
            "of 2^relevance - 1, which ndcg_exp_gain=False replaces with the relevance itself"
        )
    return None


def ndcg_record(settings: _Settings, top: int | None) -> dict[str, object]:
    """The core's form of NDCG, with these settings' gains."""
    gain = "exponential" if settings["ndcg_exp_gain"] else "linear"
    return {"kind": {"ndcg": gain}, "top": top, "barren": 1.0}


def _mean(kind: str, value: Callable[[_Use], object] | None = None) -> Callable[[_Use], object]:
    return lambda use: {"mean": kind if value is None else {kind: value(use)}}


def _list(record: Mapping[str, object], use: _Use) -> object:
    return {"list": {**record, "barren": 0.0 if use.minus else 1.0}}


def _error(use: _Use) -> object:
    return {"mean": "error" if use.number is None else {"error_at": use.number}}


def _slope(use: _Use) -> object:
    return use.number_or("huber_slope", 1.0)


def _in_range(use: _Use) -> object:
    if use.settings.get("objective") != "xgboost_aft":
        raise ValueError(
            "eval_metric 'interval-regression-accuracy' applies only to hornbeam.xgboost's "
            "'survival:aft'. Use 'concordance' instead."
        )
    return {"mean": "in_range"}


def _aft(use: _Use) -> object:
    if not use.settings.get("aft_loss_distribution_scale"):
        raise ValueError(
            "eval_metric 'aft' needs objective='aft' and its scale. Use 'concordance' instead."
        )
    return aft_record(use.settings)


_LESS_IS_BETTER = {"custom": {"greater_is_better": False}}
_NOT_NEGATIVE = _needs("of at least 0", lambda y: y >= 0)
_POSITIVE = _needs("above 0", lambda y: y > 0)
_SHARE = _Number("a number above 0 and below 1", lambda x: 0 < x < 1)
_SLOPE = _Number("a number above 0", lambda x: 0 < x < np.inf)
_POWER = _Number("a power above 1 and below 2", lambda x: 1 < x < 2)
_TOP = _Number("a whole number of places from 1", lambda x: 1 <= x < 2**31 and x.is_integer())

_METRICS: dict[Task, tuple[_Metric, ...]] = {
    "regression": (
        _Metric(("rmse",), _mean("rmse")),
        _Metric(("mae",), _mean("mae")),
        _Metric(("rmsle",), _mean("rmsle"), _needs("above -1", lambda y: y > -1)),
        _Metric(("mape",), _mean("mape"), _needs("other than 0", lambda y: y != 0)),
        _Metric(("huber",), _mean("huber", _slope), number=_SLOPE),
        _Metric(("pseudo_huber", "mphe"), _mean("pseudo_huber", _slope), number=_SLOPE),
        _Metric(("pinball", "quantile"), _mean("pinball", lambda use: use.levels), number=_SHARE),
        _Metric(("poisson", "poisson-deviance"), _mean("deviance", lambda _: 1), _NOT_NEGATIVE),
        _Metric(("gamma", "gamma-deviance"), _mean("deviance", lambda _: 2), _POSITIVE),
        _Metric(
            ("tweedie", "tweedie-deviance"),
            _mean("deviance", lambda use: use.power),
            _NOT_NEGATIVE,
            _POWER,
        ),
        _Metric(("poisson-nloglik",), _mean("likelihood", lambda _: 1), _NOT_NEGATIVE),
        _Metric(("gamma-nloglik",), _mean("likelihood", lambda _: 2), _POSITIVE),
        _Metric(
            ("tweedie-nloglik",), _mean("likelihood", lambda use: use.power), _NOT_NEGATIVE, _POWER
        ),
    ),
    "classification": (
        _Metric(("log_loss", "logloss", "mlogloss"), _mean("log_loss")),
        _Metric(("error", "merror"), _error, number=_SHARE),
        _Metric(("auc",), lambda _: {"curve": "auc"}, _one_class),
        _Metric(
            ("average_precision", "aucpr"), lambda _: {"curve": "average_precision"}, _one_class
        ),
    ),
    "ranking": (
        _Metric(
            ("ndcg",),
            lambda use: _list(ndcg_record(use.settings, use.top), use),
            lambda y, use: exponent_fault(y, use.settings),
            _TOP,
        ),
        _Metric(("map",), lambda use: _list({"kind": "map", "top": use.top}, use), number=_TOP),
    ),
    "survival": (
        _Metric(("concordance",), lambda _: {"survival": "concordance"}, lambda y, _: no_pair(y)),
        _Metric(("integrated_brier",), lambda _: _LESS_IS_BETTER, lambda y, _: inexact(y)),
        _Metric(("cox",), lambda _: {"survival": "cox"}, lambda y, _: inexact(y)),
        _Metric(("aft", "aft-nloglik"), _aft),
        _Metric(("cox-nloglik",), lambda _: {"survival": "xgboost_cox"}, lambda y, _: inexact(y)),
        _Metric(("interval-regression-accuracy",), _in_range),
    ),
}


def _parse(task: Task, name: str, settings: _Settings) -> tuple[_Metric, _Use]:
    known = {spelling: metric for metric in _METRICS[task] for spelling in metric.spellings}
    parts = _SPELLING.fullmatch(name)
    metric = known.get(parts["stem"]) if parts else None
    if parts is None or metric is None or (parts["minus"] and task != "ranking"):
        raise ValueError(
            f"eval_metric must be one of {', '.join(map(repr, known))}, or a function, "
            f"not {name!r}."
        )
    number = None if parts["number"] is None else float(parts["number"])
    if number is not None and not (metric.number and metric.number.allows(number)):
        takes = metric.number.meaning if metric.number else "nothing"
        raise ValueError(f"eval_metric {parts['stem']!r} takes {takes} after '@', not {name!r}.")
    return metric, _Use(number, bool(parts["minus"]), settings)


@dataclass(frozen=True)
class _MetricKind:
    task: Task

    def check(self, name: str, value: object) -> object:
        if isinstance(value, str):
            _parse(self.task, value, {})
        elif not callable(value):
            raise TypeError(
                f"{name} must be a metric's name, a function or a list of them, not {value!r}."
            )
        return value


def metric_setting(task: Task) -> Setting:
    """The declaration of `eval_metric`."""
    return Setting(Several(_MetricKind(task)))


def metric_names(metrics: Sequence[Any]) -> list[str]:
    """The keys of `evals_result_`: as the user spelled them, with a number after a repeat."""
    return numbered([metric if isinstance(metric, str) else name_of(metric) for metric in metrics])


def numbered(names: Sequence[str]) -> list[str]:
    repeats = [names[:position].count(name) for position, name in enumerate(names)]
    return [f"{name}_{n + 1}" if n else name for name, n in zip(names, repeats, strict=True)]


class UndefinedMetric(ValueError):
    """The metric is sound, but not on these rows."""


class Metrics:
    """The metrics of one call of the trainer, checked against the sets that they will score.

    `eval_sets` are the problem's or, if it has none, the internal holdout. `records` is the
    trainer's "metrics", and `custom` is the function that it calls.
    """

    def __init__(
        self,
        metrics: Sequence[Any],
        settings: _Settings,
        problem: Problem,
        eval_sets: Sequence[RowSet],
    ) -> None:
        classes = problem.classes
        task: Task = "regression" if classes is None else "classification"
        task = task if problem.training.groups is None else "ranking"
        task = "survival" if settings.get("objective") in SURVIVAL_OBJECTIVES else task
        sets = {
            f"eval_set[{position}]" if problem.evaluation else "the internal holdout": rows
            for position, rows in enumerate(eval_sets)
        }
        self.names = metric_names(metrics)
        self.records: list[Any] = []
        self._scorers: dict[int, list[Scorer]] = {}
        for position, metric in enumerate(metrics):
            if isinstance(metric, str):
                self.records.append(metric_record(metric, task, settings, classes, sets))
                if metric == "integrated_brier":
                    self._scorers[position] = [brier_scorer(rows, settings) for rows in eval_sets]
            else:
                self.records.append({"custom": {"greater_is_better": greater_is_better(metric)}})
                # `_porting` gives a metric that has its own scorer for each set.
                self._scorers[position] = getattr(metric, "_scorers", None) or [
                    scorer(metric, label, rows, classes) for label, rows in sets.items()
                ]

    @property
    def is_greater_better(self) -> bool:
        """The direction of the last metric, which is the one that stops training."""
        return _core.greater_is_better(json.dumps(self.records[-1]))

    def custom(self, metric: int, of_set: int, predictions: NDArray[np.float64]) -> float:
        """Called by the trainer, with a set's flattened means or probabilities."""
        return self._scorers[metric][of_set](predictions)


def needs_every_row(metric: object, task: Task, settings: _Settings) -> bool:
    """Whether a metric takes all of a set's targets and scores at once."""
    if not isinstance(metric, str):
        return True
    declared, use = _parse(task, metric, settings)
    return isinstance(record := declared.record(use), dict) and "mean" not in record


def metric_record(
    name: str,
    task: Task,
    settings: _Settings,
    classes: _Values | None,
    sets: Mapping[str, RowSet],
) -> object:
    """The core's form of a named metric, which must be defined on each of `sets`."""
    metric, use = _parse(task, name, settings)
    is_multilabel = any(rows.n_targets > 1 for rows in sets.values())
    has_threshold = use.number is not None
    if classes is not None and len(classes) != 2 and has_threshold and sets and not is_multilabel:
        raise ValueError(
            f"eval_metric {name!r} applies to two classes, but the target has {len(classes)}. "
            "Leave out the threshold."
        )
    for label, rows in sets.items():
        # Shards know only the extremes of their targets, which say nothing of the events.
        if task == "survival" and not isinstance(rows, Examples):
            continue
        if fault := metric.fault(rows.counted_targets(), use):
            raise UndefinedMetric(
                f"eval_metric {name!r} is undefined on {label}: {fault}. "
                "Choose another metric, or pass other rows as eval_set."
            )
    return metric.record(use)
