"""The booster's objectives: the one place where each is declared and checked."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._adjustment import check_offset_columns
from hornbeam._booster.custom_objective import Differentiate, differentiator
from hornbeam._class_weight import weigh_classes
from hornbeam._rows import Examples, Posed, Problem, no_exposure
from hornbeam._settings import Choice, Real, Setting


@dataclass(frozen=True)
class _Objective:
    """`spellings` starts with the short name. Only a log link takes an exposure.

    A log link also needs a `max_delta_step`. Far from the target its Hessian can be tiny beside
    its gradient, and a Newton step then overshoots by many orders of magnitude.
    """

    spellings: tuple[str, ...]
    metric: str
    own_setting: str | None = None
    has_log_link: bool = False
    allows_zero: bool = True
    max_delta_step: float = 0.0


_REGRESSION = (
    _Objective(("squared_error", "reg:squarederror"), "rmse"),
    _Objective(("absolute_error", "reg:absoluteerror"), "mae"),
    _Objective(("huber", "reg:pseudohubererror"), "huber", "huber_slope"),
    _Objective(("quantile", "reg:quantileerror"), "quantile", "quantile_alpha"),
    _Objective(("poisson", "count:poisson"), "poisson", has_log_link=True, max_delta_step=0.7),
    _Objective(
        ("gamma", "reg:gamma"), "gamma", has_log_link=True, allows_zero=False, max_delta_step=1.5
    ),
    _Objective(
        ("tweedie", "reg:tweedie"),
        "tweedie",
        "tweedie_variance_power",
        has_log_link=True,
        max_delta_step=1.0,
    ),
)
_LOG_LOSS = _Objective(
    ("log_loss", "binary:logistic", "multi:softprob", "multi:softmax"), "logloss"
)
_BY_NAME = {objective.spellings[0]: objective for objective in (*_REGRESSION, _LOG_LOSS)}
_OWNERS = {each.own_setting: name for name, each in _BY_NAME.items() if each.own_setting}


@dataclass(frozen=True)
class _NameOrFunction:
    objectives: tuple[_Objective, ...]

    def check(self, name: str, value: object) -> object:
        if callable(value):
            return value
        meanings = {word: each.spellings[0] for each in self.objectives for word in each.spellings}
        try:
            return Choice(meanings).check(name, value)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{error} It may also be a function.") from None


@dataclass(frozen=True)
class _Between:
    low: float
    high: float

    def check(self, name: str, value: object) -> float:
        number = Real().check(name, value)
        if not self.low < number < self.high:
            raise ValueError(
                f"{name} must be above {self.low:g} and below {self.high:g}, not {value!r}."
            )
        return number


class _Levels:
    """One quantile level, or several in increasing order."""

    def check(self, name: str, value: object) -> list[float]:
        values = value.tolist() if isinstance(value, np.ndarray) else value
        listed = values if isinstance(values, list | tuple) else [values]
        levels = [_Between(0, 1).check(name, level) for level in listed]
        if not levels or any(low >= high for low, high in itertools.pairwise(levels)):
            raise ValueError(f"{name} must list its levels in increasing order, not {value!r}.")
        return levels


REGRESSION_SETTINGS = {
    "objective": Setting(_NameOrFunction(_REGRESSION), "squared_error"),
    "quantile_alpha": Setting(_Levels()),
    "huber_slope": Setting(Real(above=0)),
    "tweedie_variance_power": Setting(_Between(1, 2)),
}

CLASSIFICATION_SETTINGS = {"objective": Setting(_NameOrFunction((_LOG_LOSS,)), "log_loss")}


@dataclass(frozen=True)
class Loss:
    """An objective, made ready for one fit.

    Attributes
    ----------
    problem : Posed
        With class weights in its weights, and exposures in its offsets.
    defaults : dict
        The objective's values for the settings that were not given.
    record : dict
        Its part of the trainer's JSON.
    metric : str
        The default `eval_metric`.
    function : callable or None
        What the trainer calls for a custom objective.
    """

    problem: Posed
    defaults: dict[str, Any]
    record: dict[str, Any]
    metric: str
    function: Differentiate | None


def prepare_loss(
    given: Mapping[str, Any],
    problem: Posed,
    class_weight: object = None,
    threads: int = 1,
    peers: _core.Peers | None = None,
) -> Loss:
    """Check the given settings, the targets and the offsets against the objective.

    Shards have their class weights already.
    """
    usual = "log_loss" if problem.n_classes else "squared_error"
    chosen: str | Callable[..., object] = given.get("objective", usual)
    name = chosen if isinstance(chosen, str) else "custom"
    objective = _BY_NAME.get(name, _BY_NAME[usual])
    _check_settings(given, name, objective, problem)
    n_outputs = _n_outputs(given, problem)
    for label, rows in _labelled_sets(problem):
        if rows.n_offsets:
            check_offset_columns(rows.n_offsets, n_outputs, problem.n_classes, label)
        if objective.has_log_link:
            _check_amounts(label, rows, name, objective.allows_zero)

    defaults: dict[str, Any] = {"max_delta_step": objective.max_delta_step}
    if (own := objective.own_setting) and own not in given:
        defaults[own] = _default(own, problem.training, threads, peers)
    described = {name: {own: given.get(own, defaults.get(own))}} if own else name
    record = {"objective": described, "n_targets": problem.n_targets}
    function = None
    if not isinstance(chosen, str):
        function = differentiator(chosen, problem.training.outcomes()[0], n_outputs)
    problem = _without_exposure(problem)
    if isinstance(problem, Problem):
        problem = weigh_classes(problem, class_weight, given.get("scale_pos_weight", 1))
    return Loss(
        problem,
        {setting: value for setting, value in defaults.items() if setting not in given},
        record,
        "mlogloss" if problem.n_classes > 2 else objective.metric,
        function,
    )


def _n_outputs(given: Mapping[str, Any], problem: Posed) -> int:
    if problem.n_classes:
        return 1 if problem.n_classes == 2 else problem.n_classes
    return max(problem.n_targets, len(given.get("quantile_alpha", ())))


def _labelled_sets(problem: Posed) -> list[tuple[str, Examples]]:
    held = [(f"eval_set[{at}]: ", rows) for at, rows in enumerate(problem.evaluation)]
    return [("", problem.training), *held]


def _check_settings(
    given: Mapping[str, Any], name: str, objective: _Objective, problem: Posed
) -> None:
    for setting, owner in _OWNERS.items():
        if setting in given and owner != name:
            raise ValueError(f"{setting} applies only to objective={owner!r}, not to {name!r}.")
    if problem.n_targets > 1 and len(given.get("quantile_alpha", ())) > 1:
        raise ValueError(
            f"quantile_alpha has several levels, and y has {problem.n_targets} columns. "
            "Fit a model for each target, or for each level."
        )
    if problem.training.has_exposure and not objective.has_log_link:
        raise ValueError(
            f"exposure applies to the objectives 'poisson', 'gamma' and 'tweedie', not to "
            f"{name!r}. Choose one of them, or use offset=."
        )
    if objective.has_log_link and given.get("base_score", 1) <= 0:
        raise ValueError(
            f"base_score is a mean, and must be above 0 with objective={name!r}, "
            f"not {given['base_score']!r}."
        )


def _check_amounts(label: str, rows: Examples, name: str, allows_zero: bool) -> None:
    if (row := rows.first_below(allows_zero)) is not None:
        fault, way_out = "negative", "Drop those rows"
        if not allows_zero:
            fault, way_out = "zero or negative", "'tweedie' takes zeros. Drop those rows"
        raise ValueError(
            f"{label}the target is {fault} in row {row:,}, which objective={name!r} cannot "
            f"fit. {way_out}, or choose another objective."
        )


def _without_exposure(problem: Posed) -> Posed:
    def as_offsets(label: str, rows: Examples) -> Examples:
        plain = rows.without_exposure()
        if rows.has_exposure and len(plain.counted_targets()) == 0:
            raise no_exposure(label)
        return plain

    training, *evaluation = itertools.starmap(as_offsets, _labelled_sets(problem))
    return replace(problem, training=training, evaluation=evaluation)


def _default(setting: str, rows: Examples, threads: int, peers: _core.Peers | None) -> object:
    if setting != "huber_slope":
        return {"quantile_alpha": [0.5], "tweedie_variance_power": 1.5}[setting]
    return _core.typical_deviation(rows.native, threads, peers)
