"""Calibrates a booster's intervals: refits it without each fold, and learns the errors' size."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._booster.binned_sample import MOST_FEATURES, draw_sample
from hornbeam._booster.constraints import resolve_constraints
from hornbeam._booster.objectives import Loss, plus_offsets, prepare_loss
from hornbeam._booster.settings import stored_bins
from hornbeam._booster.trainer import Trainer
from hornbeam._booster.tuning.candidates import CandidateSettings, Settings
from hornbeam._booster.tuning.jobs import run_in_parallel
from hornbeam._booster.tuning.temporal import refitted_trend
from hornbeam._booster.tuning.trials import Trial
from hornbeam._estimator.calibration import FEWEST_FOR_TREES, HeldOut, calibrate
from hornbeam._input.problem import Examples, TableProblem
from hornbeam._model.intervals import Floats, Intervals
from hornbeam._shards.size import sample_size
from hornbeam._validation.repeats import effective_units, ordered_sum
from hornbeam._validation.splitter import Fold, Splitter

_FOLDS = 5
# Earlier backtests would have too little history to be like the final model.
_PERIODS, _BACKTESTS = 10, 6
# Further folds are left out once so many observations have been held out.
_ENOUGH_UNITS = 30_000
# A closer fit holds out one of so many folds.
_SMALL_FOLDS = 20
# Pairs of a least number of observations, and the closer fits that it gets.
_CLOSER_FITS = ((10_000, 1), (2000, 2), (100, 3))
# The booster that predicts the size of the errors.
_SPREAD = {
    "n_estimators": 100,
    "early_stopping_rounds": 8,
    "learning_rate": 0.15,
    "max_depth": 5,
    "min_child_weight": 20.0,
    "reg_lambda": 20.0,
    "colsample_bynode": 0.5,
    "max_bin": 63,
    "objective": "gamma",
}
# The booster's derived columns that are quick to compute again.
_QUICK_COLUMNS = ("calendar", "difference", "ratio", "product", "sum", "statistics")


def check_intervals(loss: Loss, is_continued: bool) -> None:
    if loss.properties["n_outputs"] > 1:
        raise ValueError(
            "intervals=True needs one prediction for a row, not several targets or levels of "
            "quantile_alpha. Fit a model for each target. predict_quantiles gives any levels."
        )
    if is_continued:
        raise ValueError(
            "intervals=True cannot continue init_model, which may have seen the rows that are held "
            "out to calibrate. Fit afresh."
        )


def fit_intervals(trainer: Trainer, refit: Mapping[str, Any], seed: int) -> Intervals:
    """`refit` becomes `settings_`. Only they are read, so they also refit the same intervals."""
    trainer.announce("calibrating intervals")
    settings = {k: v for k, v in refit.items() if v is not None and k in trainer.declared}
    problem = _in_memory(trainer, settings)
    rows, loss = problem.training, prepare_loss(settings, problem)
    local = replace(trainer.alone(), loss=loss, caches={})
    splitter, n_units = Splitter(problem, seed, None), effective_units(rows)
    if local.is_timed:
        # Nothing narrows these intervals, since the future is apt to be harder than the past.
        held, closer = _backtest(local, settings, splitter), None
    else:
        folds = splitter.folds(_FOLDS)[: max(math.ceil(_FOLDS * _ENOUGH_UNITS / n_units), 2)]
        held = _held_out(local, folds, partial(_one_member, settings))
        # Another seed, so that each of these fits meets every fold, and so every member.
        closer = _closer_fits(local, settings, Splitter(problem, seed + 1, None), n_units)
    fit_factors = partial(_fit_factors, local, settings, rows, held)
    are_counts = settings["objective"] == "poisson"
    return calibrate(rows, held, fit_factors, loss.properties["link"], are_counts, closer)


def _in_memory(trainer: Trainer, settings: Settings) -> TableProblem:
    """The rows to calibrate on, which are a sample if there are many.

    A fit that reads only bins is calibrated on bins, so that a Dataset gives the same intervals.
    """
    problem, width = trainer.loss.problem, trainer.features.schema.width
    if (
        any(map(settings.get, ("derived_columns", "text_features", "trend", "recency")))
        or settings["tree_method"] == "exact"
        or trainer.loss.function is not None
        or problem.sources.keys() & {"groups", "time"}
        or width > MOST_FEATURES
    ):
        problem = problem if trainer.sample is None else trainer.sample.problem
        assert isinstance(problem, TableProblem)
        return replace(problem, evaluation=[])
    bins, threads, size = stored_bins(settings), trainer.threads, sample_size(width)
    return draw_sample(problem, bins, threads, trainer.cluster.peers, size=size).problem(threads)


def _backtest(trainer: Trainer, settings: Settings, splitter: Splitter) -> HeldOut:
    """Later periods weigh more, since their models and their rows are more like those to come."""
    # Groups that last through all periods leave a backtest nothing to train on.
    folds = splitter.folds(_PERIODS - 1)[-_BACKTESTS:] or splitter.holdouts(_FOLDS)
    held = _held_out(trainer, folds, partial(_one_member, settings))
    return held._replace(weights=held.weights * (held.folds + 1))


def _closer_fits(
    trainer: Trainer, settings: Settings, splitter: Splitter, n_units: float
) -> HeldOut | None:
    """A few fits of all the members, on nearly all the rows, are more like the final model."""
    count = next((count for fewest, count in _CLOSER_FITS if n_units >= fewest), 0)
    if not count:
        return None
    return _held_out(trainer, splitter.folds(_SMALL_FOLDS)[:count], lambda _: settings)


def _held_out(
    trainer: Trainer, folds: list[Fold], settings_of: Callable[[int], Settings]
) -> HeldOut:
    rows = trainer.loss.problem.training
    assert isinstance(rows, Examples)
    folds = [f for f in folds if len(f.held) and _without(rows, f).n_weighted]
    if not folds:
        raise ValueError(
            "intervals=True has no rows to hold out: X has 1 sample, or groups and time leave none "
            "to train on. Give more rows, or leave intervals out."
        )
    jobs = [
        partial(_predict_held, settings=settings_of(at), rows=rows, fold=fold)
        for at, fold in enumerate(folds)
    ]
    return HeldOut(
        np.concatenate([fold.held for fold in folds]).astype(np.intp),
        np.repeat(np.arange(len(folds)), [len(fold.held) for fold in folds]),
        np.concatenate(run_in_parallel(trainer, jobs)),
        np.concatenate([fold.held_weights(rows.every_weight) for fold in folds]),
    )


def _without(rows: Examples, fold: Fold) -> Examples:
    return rows._replace(weights=rows.every_weight * fold.kept_shares(rows.n_rows))


def _one_member(settings: Settings, turn: int) -> Settings:
    """Each fold fits one member, in turn. Its errors are like the mean's, for less work."""
    members = settings.get("members")
    if not members or isinstance(settings["learning_rate"], list):
        return settings
    rounds = -(-settings["n_estimators"] // len(members))
    return {**settings, **members[turn % len(members)], "members": None, "n_estimators": rounds}


def _predict_held(trainer: Trainer, settings: Settings, rows: Examples, fold: Fold) -> Floats:
    trainer, kept = replace(trainer, caches={}), _without(rows, fold)
    if trainer.is_timed and "trend" in settings:
        # The final model's trend has seen the period that is to be predicted.
        settings = settings | {"trend": refitted_trend(trainer, settings, kept)}
    trainer = trainer.on(kept).following(settings)
    model = trainer.train(settings, trainer.loss.problem.training, []).model
    raw = plus_offsets(model.predict_raw(rows.table, trainer.threads), rows)
    return np.asarray(model.respond(raw)[fold.held, 0])


def _fit_factors(
    trainer: Trainer, settings: Settings, rows: Examples, held: HeldOut, ratios: Floats
) -> tuple[_core.Model | None, Floats]:
    """A small booster of the errors' relative size, with as many rounds as help on other folds."""
    # That a whole period was hard to predict says nothing about its rows.
    means = np.bincount(held.folds, held.weights * ratios) / np.bincount(held.folds, held.weights)
    ratios = ratios / means[held.folds]

    def by_row(values: Floats) -> Floats:
        return np.bincount(held.rows, values, rows.n_rows).astype(np.float64)

    totals = by_row(held.weights)
    targets = np.divide(
        by_row(held.weights * ratios), totals, np.ones(len(totals)), where=totals > 0
    )
    sizes = rows._replace(targets=targets, weights=totals, offsets=None, uncapped_weights=None)
    if (n_units := effective_units(sizes)) < FEWEST_FOR_TREES or not held.folds.any():
        return None, np.ones(len(ratios))
    # The penalties count observations, whatever the scale of the weights.
    weights = held.weights * (n_units / ordered_sum(held.weights))
    sizes = sizes._replace(weights=by_row(weights))
    problem = replace(trainer.loss.problem, training=sizes)
    features = trainer.features
    # A date would only tell which backtest a row was in.
    unused = [*features.unfit_for_pilots, *(features.dates if trainer.is_timed else [])]
    unused += features.find(settings.get("unused_features", []), "unused_features")
    chosen: dict[str, Any] = _SPREAD | {
        "derived_columns": [
            x for x in settings.get("derived_columns", []) if x[0] in _QUICK_COLUMNS
        ],
        "unused_features": [features.labels[at] for at in sorted(set(unused))],
    }
    fixed = {**trainer.fixed, **resolve_constraints({}, problem, features)}
    trainer = replace(trainer, loss=prepare_loss(chosen, problem), fixed=fixed, caches={})

    are_own = [held.folds == fold for fold in np.unique(held.folds)]
    jobs = [
        partial(
            Trainer.train,
            chosen=chosen,
            rows=sizes._replace(weights=by_row(weights * ~own)),
            eval_sets=[sizes._replace(weights=by_row(weights * own))],
        )
        for own in are_own
    ]
    runs = run_in_parallel(trainer, jobs)
    rounds = int(Trial(CandidateSettings("spread", chosen, 1), runs).rounds)
    factors = np.empty(len(ratios))
    for own, run in zip(are_own, runs, strict=True):
        model = run.model.with_trees(0, min(rounds, run.model.n_trees))
        factors[own] = model.predict(rows.table, trainer.threads)[held.rows[own], 0]
    settled = chosen | {"n_estimators": rounds, "early_stopping_rounds": None}
    trees = trainer.train(settled, sizes, []).model.with_thresholds_from(rows.table)
    return trees.with_levels_for_ranks() or trees, factors
