"""Estimates the scale of the errors in accelerated failure time, on rows that a pilot has not seen.

A model's errors on its own training rows would be too small, and its curves too steep.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from hornbeam import _core
from hornbeam._booster.binned_sample import draw_sample
from hornbeam._booster.job import Job
from hornbeam._booster.objectives import plus_offsets
from hornbeam._booster.settings import stored_bins
from hornbeam._booster.subsample import draw_training, is_sampled
from hornbeam._input.problem import Examples, Problem, TableProblem
from hornbeam._metrics.survival import aft_record
from hornbeam._shards.stored import is_binned
from hornbeam._validation.holdout import splits, with_related_rows
from hornbeam._validation.repeats import count_units, ordered_sum

SCALE = "aft_loss_distribution_scale"

_Floats = NDArray[np.float64]
# Trains with these settings on the first rows, and stops early on the second.
Pilot = Callable[[dict[str, Any], Examples, Examples], _core.Model]

_PILOT = {"n_estimators": 200, "early_stopping_rounds": 10, "learning_rate": 0.2, "max_depth": 4}
_LEAST_SCALE, _MOST_SCALE = 0.01, 100.0
# Below this many rows, one holdout has too few to tell the scale.
_ROWS_FOR_ONE_FOLD, _FOLDS = 10_000, 4
# A pilot is fitted again if the scale that it was given is this many times too large.
_TOO_LARGE, _MOST_PASSES = 1.5, 3


def estimate_scale(job: Job, problem: Problem, pilot: Pilot) -> float:
    sample = _sample(job, problem)
    rows, given = sample.training, job.given
    folds = splits(sample, job.seed, 1 if rows.n_rows >= _ROWS_FOR_ONE_FOLD else _FOLDS)
    scale = _likeliest(given, [(rows, np.zeros(rows.n_rows))], 1.0)
    for _ in range(_MOST_PASSES if folds else 0):
        hessian = ordered_sum(rows.every_weight) / count_units(rows) / scale / scale
        settings = _PILOT | {SCALE: scale, "reg_lambda": 5 * hessian, "min_child_weight": 0.0}
        risks = [
            (held, pilot(settings, kept, held).predict_raw(held.table, job.threads).ravel())
            for kept, held in folds
        ]
        scale, before = _likeliest(given, risks, scale), scale
        if before < _TOO_LARGE * scale:
            break
    return scale


def _sample(job: Job, problem: Problem) -> TableProblem:
    """The rows to estimate on, which are the same in memory, in shards and on a cluster."""
    rows, peers = problem.training, job.cluster.peers
    is_related = bool(problem.sources.keys() & {"groups", "time"})
    if is_binned(rows) and is_related:
        raise ValueError(
            f"beyond memory, groups and time cannot guide the estimate of {SCALE}. Give that "
            "setting, or leave out n_estimators."
        )
    if is_binned(rows) or not (job.derives or is_related):
        return draw_sample(problem, stored_bins(job.given), job.threads, peers).problem(job.threads)
    if is_sampled(rows):
        return draw_training(problem, None, job.seed, job.threads, peers).problem
    assert isinstance(problem, TableProblem)
    return problem if job.derives else with_related_rows(problem, job.threads)


def _likeliest(
    given: Mapping[str, Any], parts: list[tuple[Examples, _Floats]], start: float
) -> float:
    """The scale of greatest likelihood for these rows and risks, which may all shift alike."""
    arrays = [
        [
            each[rows.every_weight > 0]
            for each in (rows.targets, rows.every_weight, plus_offsets(risks, rows))
        ]
        for rows, risks in parts
    ]
    targets, weights, risks = (
        np.asfortranarray(np.concatenate(x)) for x in zip(*arrays, strict=True)
    )

    def loss(point: _Floats) -> float:
        record = json.dumps(aft_record({**given, SCALE: point[1]}))
        return _core.score_predictions(record, risks + point[0], targets, weights)

    times = targets.reshape(len(targets), -1)[:, 0]
    errors = (_core.logarithms(times) + risks)[times > 0]
    shift = -float(np.median(errors)) if len(errors) else 0.0
    simplex = [[shift, start], [shift - start, start], [shift, 1.5 * start]]
    best = optimize.minimize(
        loss,
        simplex[0],
        method="Nelder-Mead",
        bounds=[(None, None), (_LEAST_SCALE, _MOST_SCALE)],
        options={"initial_simplex": simplex, "xatol": 1e-3, "fatol": np.inf},
    )
    return float(f"{best.x[1]:.3g}")
