"""Checks a fit against its objective. The core says which exist, and what each one needs."""

import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.baseline import QUANTILES
from hornbeam._base.link import Link
from hornbeam._base.settings import Choice, Flag, Integer, Real, Setting, words
from hornbeam._booster.custom_objective import Differentiate, differentiator
from hornbeam._input.class_weight import weigh_classes
from hornbeam._input.offsets import check_offset_columns
from hornbeam._input.problem import Examples, Problem, RowSet, TableProblem, no_exposure

_REGISTRY = {each["names"][0]: each for each in json.loads(_core.objectives())}


class Properties(TypedDict):
    """What a loss declares. See `src/loss/properties.rs`."""

    link: Link
    n_outputs: int
    scope: Literal["row_wise", "whole_set"]
    leaf_rule: Literal["newton", "line_search", "smoothed_line_search"]
    valid_targets: Literal["any", "non_negative", "positive", "share", "durations"]
    metric: str
    max_delta_step: float


def properties_of(objective: object, n_classes: int = 0, n_targets: int = 1) -> Properties:
    """`objective` is a function, a name, or a name with its own settings."""
    objective = "custom" if callable(objective) else objective
    settings = {"objective": objective, "n_classes": n_classes, "n_targets": n_targets}
    properties: Properties = json.loads(_core.loss_properties(json.dumps(settings)))
    return properties


def _names(task: str) -> Choice:
    own = [each["names"] for each in _REGISTRY.values() if each["task"] == task]
    return Choice({name: names[0] for names in own for name in names})


@dataclass(frozen=True)
class _NameOrFunction:
    task: str

    def check(self, name: str, value: object) -> object:
        if callable(value):
            return value
        try:
            return _names(self.task).check(name, value)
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
    "objective": Setting(_NameOrFunction("regression"), "squared_error"),
    "quantile_alpha": Setting(_Levels()),
    "huber_slope": Setting(Real(above=0)),
    "tweedie_variance_power": Setting(_Between(1, 2)),
}

CLASSIFICATION_SETTINGS = {"objective": Setting(_NameOrFunction("classification"), "log_loss")}

RANKING_SETTINGS = {
    "objective": Setting(_names("ranking"), "ndcg"),
    "lambdarank_num_pair_per_sample": Setting(Integer(1), 32),
    "ndcg_exp_gain": Setting(Flag(), True),
}

SURVIVAL_SETTINGS = {
    "objective": Setting(_names("survival"), "cox"),
    "aft_loss_distribution": Setting(words(*QUANTILES)),
    "aft_loss_distribution_scale": Setting(Real(above=0)),
}

# The defaults of the objectives' own settings. That of `huber_slope` depends on the targets.
_DEFAULTS = {
    "quantile_alpha": [0.5],
    "tweedie_variance_power": 1.5,
    "aft_loss_distribution": "normal",
}


@dataclass(frozen=True)
class Loss:
    """An objective, made ready for one fit.

    Attributes
    ----------
    problem : Problem
        With class weights in its weights, and exposures in its offsets.
    defaults : dict
        The objective's values for the settings that were not given.
    record : dict
        Its part of the trainer's JSON.
    properties : Properties
        Among them the default `eval_metric`.
    function : callable or None
        What the trainer calls for a custom objective.
    caps : sequence
        For each target or weight whose outliers were capped: its name, least and greatest value.
    """

    problem: Problem
    defaults: dict[str, Any]
    record: dict[str, Any]
    properties: Properties
    function: Differentiate | None
    caps: Sequence[list[Any]] = ()

    @property
    def is_survival(self) -> bool:
        return self.properties["valid_targets"] == "durations"


def prepare_loss(
    given: Mapping[str, Any],
    problem: Problem,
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
    _check_owners(given, name)
    defaults = {
        setting: _default(setting, problem.training, threads, peers)
        for setting in _REGISTRY[name]["settings"]
        if setting not in given
    }
    own = {setting: (defaults | dict(given))[setting] for setting in _REGISTRY[name]["settings"]}
    objective = {name: own} if own else name
    properties = properties_of(objective, problem.n_classes, problem.n_targets)
    _check_settings(given, name, properties, problem)
    for label, rows in _named_sets(problem):
        if rows.n_offsets:
            check_offset_columns(rows.n_offsets, properties["n_outputs"], problem.n_codes, label)
        if properties["valid_targets"] == "share":
            _check_shares(label, rows, name)
        elif properties["valid_targets"] in ("non_negative", "positive"):
            _check_amounts(label, rows, name, properties["valid_targets"] == "non_negative")

    if "max_delta_step" not in given:
        defaults["max_delta_step"] = properties["max_delta_step"]
    function = None
    if not isinstance(chosen, str):
        function = differentiator(chosen, problem.training.outcomes()[0], properties["n_outputs"])
    problem = _without_exposure(problem)
    if isinstance(problem, TableProblem):
        problem = weigh_classes(problem, class_weight, given.get("scale_pos_weight", 1))
    record = {"objective": objective, "n_targets": problem.n_targets}
    return Loss(problem, defaults, record, properties, function)


def plus_offsets(raw: NDArray[np.float64], rows: Examples) -> NDArray[np.float64]:
    """The raw scores of these rows as the loss sees them."""
    return raw if rows.offsets is None else raw + rows.offsets.reshape(raw.shape)


def _named_sets(problem: Problem) -> list[tuple[str, RowSet]]:
    held = [(f"eval_set[{at}]: ", rows) for at, rows in enumerate(problem.evaluation)]
    return [("", problem.training), *held]


def _check_owners(given: Mapping[str, Any], name: str) -> None:
    foreign = given.keys() - _REGISTRY[name]["settings"]
    for owner, objective in _REGISTRY.items():
        # Metrics read the ranker's settings, whatever its objective.
        if objective["task"] != "ranking":
            for setting in foreign & set(objective["settings"]):
                raise ValueError(f"{setting} applies only to objective={owner!r}, not to {name!r}.")


def _check_settings(
    given: Mapping[str, Any], name: str, properties: Properties, problem: Problem
) -> None:
    has_log_link = properties["link"] == "Log"
    if problem.n_targets > 1 and len(given.get("quantile_alpha", ())) > 1:
        raise ValueError(
            f"quantile_alpha has several levels, and y has {problem.n_targets} columns. "
            "Fit a model for each target, or for each level."
        )
    if problem.training.has_exposure and not has_log_link:
        raise ValueError(
            f"exposure applies to the objectives 'poisson', 'gamma' and 'tweedie', not to "
            f"{name!r}. Choose one of them, or use offset=."
        )
    if properties["link"] == "Logit" and not 0 < given.get("base_score", 0.5) < 1:
        raise ValueError(
            f"base_score is a share, and must be above 0 and below 1 with objective={name!r}, "
            f"not {given['base_score']!r}."
        )
    if has_log_link and given.get("base_score", 1) <= 0:
        raise ValueError(
            f"base_score is a mean, and must be above 0 with objective={name!r}, "
            f"not {given['base_score']!r}."
        )


def _check_shares(label: str, rows: RowSet, name: str) -> None:
    targets = rows.counted_targets()
    if len(outside := targets[(targets < 0) | (targets > 1)]):
        raise ValueError(
            f"{label}a target is {outside[0]:g}, but objective={name!r} fits shares from 0 to 1. "
            "Rescale the target, or choose another objective."
        )


def _check_amounts(label: str, rows: RowSet, name: str, allows_zero: bool) -> None:
    if (row := rows.first_below(allows_zero)) is not None:
        fault, way_out = "negative", "Drop those rows"
        if not allows_zero:
            fault, way_out = "zero or negative", "'tweedie' takes zeros. Drop those rows"
        raise ValueError(
            f"{label}the target is {fault} in row {row:,}, which objective={name!r} cannot "
            f"fit. {way_out}, or choose another objective."
        )


def _without_exposure(problem: Problem) -> Problem:
    def as_offsets(label: str, rows: RowSet) -> RowSet:
        plain = rows.without_exposure()
        if rows.has_exposure and len(plain.counted_targets()) == 0:
            raise no_exposure(label)
        return plain

    training, *evaluation = itertools.starmap(as_offsets, _named_sets(problem))
    return replace(problem, training=training, evaluation=evaluation)


def _default(setting: str, rows: RowSet, threads: int, peers: _core.Peers | None) -> object:
    if setting != "huber_slope":
        return _DEFAULTS[setting]
    return _core.typical_deviation(rows.native, threads, peers)
