"""The constant model as a baseline: its loss, and the scale that it gives to the penalties."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._booster.job import Cluster
from hornbeam._booster.trainer import Trainer
from hornbeam._booster.tuning.candidates import Settings
from hornbeam._booster.tuning.trials import Trial
from hornbeam._input.durations import unpack
from hornbeam._input.problem import Examples
from hornbeam._metrics.builtin import SURVIVAL_OBJECTIVES
from hornbeam._validation.repeats import count_units, effective_units, ordered_sum

# The final fit's total rate (rounds times learning rate) is capped by this polynomial in the log
# likelihood ratio over the constant. On pure noise the best trial often reaches a ratio of 2, and
# seldom one of 5. The constant term is too small a total rate to change the loss.
_TOTAL_RATE_TERMS = (0.1, 0.05, 0.0, 0.008)
# The share of the constant's loss that a perfect fit is taken to leave.
_LEAST_LEFT = 1e-6
# Among counts or amounts that are mostly zero, each of the others is worth this many rows.
_ROWS_FOR_AN_EVENT = {"poisson": 2.0, "tweedie": 1.0}
# The share of the targets at each end that a robust loss all but ignores.
_TAIL = 0.05

# One stump that moves no score, so that the round's metrics are the constant's.
_NO_STEP = {"n_estimators": 1, "learning_rate": 1e-30, "max_depth": 1, "min_child_weight": 0.0}
_LOSS_SETTINGS = (
    *("objective", "quantile_alpha", "huber_slope", "tweedie_variance_power", "max_delta_step"),
    *("base_score", "multi_strategy", "lambdarank_num_pair_per_sample", "ndcg_exp_gain"),
)


def constant_settings(given: Mapping[str, Any], *also: str) -> Settings:
    """The settings of a fit that stays at the constant, or at the model that it continues."""
    kept = {name: given[name] for name in (*_LOSS_SETTINGS, *also) if name in given}
    return kept | _NO_STEP | {"max_bin": 2}


def observation_hessian(trainer: Trainer, given: Mapping[str, Any], rows: Examples) -> float:
    """The Hessian of one observation, in which the search sets its penalties."""
    problem = trainer.loss.problem
    if problem.n_classes or rows.groups is not None:
        # These losses have a scale of their own, so only the weights can change it.
        total = rows.n_rows if rows.weights is None else ordered_sum(rows.weights)
        return _rounded(total / count_units(rows))
    model = _silent_trainer(trainer).train(constant_settings(given), rows, []).model
    hessian = float(_core.node_table(model, 0, 1)["cover"][0])
    return _rounded(hessian / max(count_units(rows, events(given, rows)), 1)) or 1.0


def events(given: Mapping[str, Any], rows: Examples) -> NDArray[np.bool_] | None:
    """Where counts or amounts may be zero, the nonzero rows, which determine the rate.

    In survival, they are the rows that are not censored.
    """
    if given.get("objective") in SURVIVAL_OBJECTIVES:
        return unpack(rows.targets)[1]
    if given.get("objective") not in _ROWS_FOR_AN_EVENT:
        return None
    return np.asarray(rows.targets.reshape(rows.n_rows, -1).any(axis=1))


def _silent_trainer(trainer: Trainer) -> Trainer:
    """For a fit from a constant, which reports no progress."""
    return replace(trainer, start=None, cluster=Cluster(), report=None)


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def can_test_against_constant(trainer: Trainer, given: Mapping[str, Any], trial: Trial) -> bool:
    """An eval_set stops the final fit by itself, and only a built-in loss has a likelihood."""
    last = given.get("eval_metric", [])[-1:]
    is_custom = any(map(callable, last)) or last == ["integrated_brier"]
    return not (trainer.loss.problem.evaluation or is_custom or trial.runs[0].is_greater_better)


def log_likelihood_ratio(
    trainer: Trainer,
    given: Mapping[str, Any],
    rows: Examples,
    validation_share: float,
    losses: tuple[float, float],
) -> float:
    """Roughly, from the losses of a constant and of a model, in that order.

    Both were measured on `validation_share` of rows like `rows`.
    """
    # Uneven weights blur a small table's gain by less than they blur its mean.
    effective, (before, after) = effective_units(rows), losses
    n_validation = (
        validation_share * effective * math.sqrt(math.sqrt(count_units(rows) / effective))
    )
    if trainer.loss.is_survival:
        return n_validation * (before - after)
    if trainer.loss.problem.n_classes:
        # The loss is a mean over the labels, if there are several.
        return n_validation * rows.n_targets * (before - after)
    if (is_event := events(given, rows)) is not None:
        n_events = validation_share * effective_units(rows, is_event)
        n_validation = min(n_validation, _ROWS_FOR_AN_EVENT[given["objective"]] * n_events)
    scale = before
    if trainer.loss.properties["leaf_rule"] != "newton":
        # The tails add to these losses, but not to the difference between two models.
        counted = rows.counted_targets().reshape(-1, rows.n_targets)
        bounds = np.quantile(counted, [_TAIL, 1 - _TAIL], axis=0, method="nearest").T
        trimmed = rows.capped({"targets": bounds.tolist(), "weight": None})
        scale = min(
            scale,
            _silent_trainer(trainer).train(constant_settings(given), trimmed, [trimmed]).losses[0]
            or scale,
        )
    if not before > after or scale <= 0:
        return 0.0
    left = max(1 - (before - after) / scale, _LEAST_LEFT)
    return -n_validation * float(_core.logarithms(np.array([left]))[0])


def limit_total_rate(trials: list[Trial], log_ratio: float) -> list[Trial]:
    """Keep the final fit near the constant unless the trials beat it clearly."""
    most = reduce(lambda higher, term: higher * max(log_ratio, 0) + term, _TOTAL_RATE_TERMS[::-1])
    return [replace(trial, max_total_rate=most) for trial in trials]
