"""Chooses the search that suits the rows, and fits what it finds."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any

from hornbeam import _core, _holdout
from hornbeam._booster.settings import with_implied
from hornbeam._booster.stored_problem import obstacle_to_shards
from hornbeam._booster.trainer import Run, Trainer
from hornbeam._rows import Posed, Problem
from hornbeam._tuning import large, small
from hornbeam._tuning.plan import rounds_for
from hornbeam._tuning.shapes import Settings, shapes_for
from hornbeam._tuning.trials import Fold

_UNVALIDATED_RATE, _UNVALIDATED_DISTANCE = 0.1, 10


def tune(trainer: Trainer, given: Mapping[str, Any], seed: int) -> Run:
    """Choose what `given` leaves open, and fit that on every training row."""
    problem, given = trainer.loss.problem, with_implied(given)
    rows, evaluation = problem.training, problem.evaluation
    weight = _core.typical_weight(rows.native, trainer.threads, trainer.cluster.peers)
    is_small = isinstance(problem, Problem) and not large.is_large(rows.n_rows, rows.row_width)
    folds = _folds(problem, given, seed, is_small)
    if not folds:
        return trainer.train(_unvalidated(given, weight), rows, [])

    shapes = shapes_for(given, (rows.n_rows, len(rows.schema)), problem.n_classes, weight)
    if is_small:
        plan = small.search(trainer, given, weight, shapes, folds)
    else:
        plan = large.search(trainer, given, shapes, folds[0])
    settings = plan.settings(given, bool(evaluation))
    trainer.announce("fitting")
    if evaluation:
        return trainer.train(settings, rows, evaluation)
    run, trial = (
        trainer.train(settings | {"early_stopping_rounds": None}, rows, []),
        plan.members[0],
    )
    return replace(
        run,
        history={"search": trial.curves},
        best_round=run.settings["n_estimators"] - 1,
        best_score=fmean(each.best_score or 0.0 for each in trial.runs),
    )


def _folds(problem: Posed, given: Mapping[str, Any], seed: int, is_small: bool) -> list[Fold]:
    """There are none if too few rows can be spared."""
    rows = problem.training
    if problem.evaluation:
        return [Fold(rows, problem.evaluation)]
    if isinstance(problem, Problem):
        is_ordered = bool({"groups", "time"} & set(problem.per_row))
        if is_small or is_ordered or obstacle_to_shards(given, has_eval_set=False):
            count = small.count_folds(rows.n_rows) if is_small else 1
            return [Fold(kept, [held]) for kept, held in _holdout.splits(problem, seed, count)]
    return [Fold(rows, [])] if rows.n_rows * large.HOLDOUT >= _holdout.FEWEST_ROWS / 2 else []


def _unvalidated(given: Mapping[str, Any], weight: float) -> Settings:
    rate = given.get("learning_rate", _UNVALIDATED_RATE)
    rounds = rounds_for(_UNVALIDATED_DISTANCE, rate)
    # A row's log-loss Hessian is at most 1/4, so the usual bound of 1 would forbid most splits.
    own = {"n_estimators": rounds, "learning_rate": rate, "min_child_weight": 0.0}
    return own | {"reg_lambda": weight} | dict(given) | {"early_stopping_rounds": None}
