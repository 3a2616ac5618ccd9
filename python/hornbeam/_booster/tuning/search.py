"""Searches for settings on rows in memory, which may be a sample, and fits what it finds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._booster.settings import stored_bins, with_implied
from hornbeam._booster.subsample import draw_evaluation
from hornbeam._booster.trainer import Run, Trainer
from hornbeam._booster.tuning import selection, temporal
from hornbeam._booster.tuning.budget import BUDGETS, Budget
from hornbeam._booster.tuning.candidates import afforded, candidates_for
from hornbeam._booster.tuning.constant import events, observation_hessian
from hornbeam._booster.tuning.result import SearchResult
from hornbeam._booster.tuning.trials import TrialFold
from hornbeam._input.problem import Examples, TableProblem
from hornbeam._validation.holdout import splits
from hornbeam._validation.repeats import FEW_UNITS, copied_ids, count_units

# On fewer rows, much of a cross-validated loss is due to the split, so it is repeated.
_UNITS_TO_REPEAT = 100


def tune(trainer: Trainer, given: Mapping[str, Any], seed: int) -> Run:
    """Choose what `given` leaves open, and fit that on every training row."""
    local = _in_memory(trainer, seed)
    given = {**_for_sample(trainer, given), **with_implied(given)}
    dates = temporal.choose(local, given)
    given |= dates.settings
    local, trainer = (temporal.with_objective(each, dates.settings) for each in (local, trainer))
    growth = 1.0 if trainer.sample is None else trainer.sample.growth
    budget = replace(BUDGETS[given.get("effort", "normal")], growth=growth)
    result = _search(dates.for_trials(local, given), given, seed, budget)
    trainer = trainer.following(given)
    rows, evaluation = trainer.loss.problem.training, trainer.loss.problem.evaluation
    for key in trainer.caches.keys() - {id(rows)}:
        del trainer.caches[key]
    settings = dates.added_to(result.settings(given, bool(evaluation)))
    trainer.announce("fitting")
    if evaluation:
        return trainer.train(settings, rows, evaluation)
    run = trainer.train(settings | {"early_stopping_rounds": None}, rows, [])
    trial = result.members[0]
    return replace(
        run,
        history={"search": trial.curves},
        best_round=run.settings["n_estimators"] - 1,
        best_score=trial.score,
    )


def _in_memory(trainer: Trainer, seed: int) -> Trainer:
    """With the rows to search on, which are the same on every worker of a cluster."""
    problem = trainer.loss.problem
    evaluation = draw_evaluation(problem, seed, trainer.threads, trainer.cluster.peers)
    problem = problem if trainer.sample is None else trainer.sample.problem
    return trainer.alone().with_problem(replace(problem, evaluation=evaluation))


def _for_sample(trainer: Trainer, given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that are not searched for when the rows may be in shards."""
    if trainer.sample is None:
        return {}
    fixed: dict[str, Any] = {}
    if given.get("tree_method", "hist") == "hist":
        fixed["max_bin"] = stored_bins(given)
    if trainer.features.is_binned and (ids := copied_ids(trainer.sample.problem.training)):
        fixed["unused_features"] = [trainer.features.labels[at] for at in ids]
    return fixed


def _search(trainer: Trainer, given: Mapping[str, Any], seed: int, budget: Budget) -> SearchResult:
    problem = trainer.loss.problem
    rows = problem.training
    assert isinstance(rows, Examples)
    strata = problem.strata(rows) if problem.n_classes else events(given, rows)
    strata = None if strata is None else strata.astype(np.uint16)
    count = max(selection.count_folds(rows, strata), budget.fewest_folds)
    folds = _folds(trainer, given, seed, count, strata)
    if FEW_UNITS <= count_units(rows) < _UNITS_TO_REPEAT and len(folds) == count:
        folds += _folds(trainer, given, seed + 1, count, strata)
    hessian = observation_hessian(trainer, given, rows)
    size = round(rows.n_weighted * budget.growth), rows.schema.width
    candidates = candidates_for(given, size, problem.n_classes, hessian)
    candidates = afforded(candidates, budget, size[0])
    return selection.select(trainer, given, hessian, candidates, folds, budget)


def _folds(
    trainer: Trainer,
    given: Mapping[str, Any],
    seed: int,
    count: int,
    strata: NDArray[np.uint16] | None,
) -> list[TrialFold]:
    problem = trainer.loss.problem
    assert isinstance(problem, TableProblem)
    if problem.evaluation:
        return [TrialFold(problem.training, problem.evaluation)]
    folds = [
        TrialFold(kept, [validation]) for kept, validation in splits(problem, seed, count, strata)
    ]
    scorable = [fold for fold in folds if trainer.can_score(given, fold.validation[0])]
    # One observation cannot be divided, and has nothing to teach beyond its constant.
    return scorable or folds or [TrialFold(problem.training, [problem.training])]
