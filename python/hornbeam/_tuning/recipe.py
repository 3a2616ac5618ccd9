"""Chooses the search that suits the rows, and fits what it finds."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any

from hornbeam import _core, _holdout
from hornbeam._booster.settings import with_implied
from hornbeam._booster.stored_problem import obstacle_to_shards
from hornbeam._booster.trainer import Run, Trainer
from hornbeam._rows import Labelled, Posed, Problem
from hornbeam._shards.size import Size
from hornbeam._tuning import large, small
from hornbeam._tuning.outliers import outlier_size
from hornbeam._tuning.shapes import shapes_for
from hornbeam._tuning.trials import Fold
from hornbeam._tuning.unvalidated import unvalidated

# One row has a bounded pull on these, and adds about the same to every trial's loss.
_ROBUST = ("absolute_error", "huber", "quantile")


def tune(trainer: Trainer, given: Mapping[str, Any], seed: int) -> Run:
    """Choose what `given` leaves open, and fit that on every training row."""
    problem, given = trainer.loss.problem, with_implied(given)
    rows, evaluation = problem.training, problem.evaluation
    weight = _core.typical_weight(rows.native, trainer.threads, trainer.cluster.peers)
    is_small = isinstance(rows, Labelled) and not large.is_large(
        Size(rows.n_rows, rows.table.n_values)
    )
    folds = _folds(problem, given, seed, is_small)
    outlier = 1.0 if given.get("objective") in _ROBUST else outlier_size(problem)
    if outlier > 1 or not folds:
        stopping = {} if evaluation else {"early_stopping_rounds": None}
        return trainer.train(unvalidated(given, weight, outlier) | stopping, rows, evaluation)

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
