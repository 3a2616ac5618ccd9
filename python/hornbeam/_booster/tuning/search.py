"""Chooses the search that suits the rows, and fits what it finds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._booster.sample import RowSample, draw_sample
from hornbeam._booster.settings import stored_bins, with_implied
from hornbeam._booster.stored_problem import obstacle_to_shards
from hornbeam._booster.trainer import Run, Trainer
from hornbeam._booster.tuning import large, small, temporal
from hornbeam._booster.tuning.candidates import candidates_for
from hornbeam._booster.tuning.constant import events, observation_hessian
from hornbeam._booster.tuning.result import SearchResult
from hornbeam._booster.tuning.trials import TrialFold
from hornbeam._input.problem import Examples, RowSet, TableProblem
from hornbeam._shards.size import Size
from hornbeam._validation import holdout as _holdout
from hornbeam._validation.repeats import FEW_UNITS, copied_ids, count_units, find_repeats

# On fewer rows, much of a cross-validated loss is due to the split, so it is repeated.
_UNITS_TO_REPEAT = 100


def tune(trainer: Trainer, given: Mapping[str, Any], seed: int) -> Run:
    """Choose what `given` leaves open, and fit that on every training row."""
    dates = temporal.choose(trainer, given) if _is_small(trainer) else temporal.Choice()
    given = {**with_implied(given), **dates.settings}
    trainer = temporal.with_objective(trainer, dates.settings)
    result = _search(dates.for_trials(trainer, given), given, seed)
    trainer = trainer.following(given)
    rows, evaluation = trainer.loss.problem.training, trainer.loss.problem.evaluation
    for key in trainer.caches.keys() - {id(rows)}:
        del trainer.caches[key]
    settings = dates.added_to(result.settings(given, bool(evaluation)))
    trainer.announce("fitting")
    if evaluation:
        return trainer.train(settings, rows, evaluation)
    run, trial = (
        trainer.train(settings | {"early_stopping_rounds": None}, rows, []),
        result.members[0],
    )
    return replace(
        run,
        history={"search": trial.curves},
        best_round=run.settings["n_estimators"] - 1,
        best_score=trial.score,
    )


def _search(trainer: Trainer, given: Mapping[str, Any], seed: int) -> SearchResult:
    problem = trainer.loss.problem
    rows, n_features = problem.training, problem.training.schema.width
    is_small = _is_small(trainer)
    if is_small and isinstance(rows, Examples):
        return _search_table(trainer, given, seed)

    needs_memory = rows.groups is not None or obstacle_to_shards(given, bool(problem.evaluation))
    is_ordered = bool({"groups", "time"} & set(problem.sources)) and not problem.evaluation
    if isinstance(problem, TableProblem) and (is_ordered or needs_memory):
        fold, holdout, sample_rows = _folds(trainer, given, seed, 1)[0], None, problem.training
    else:
        sample = draw_sample(problem, stored_bins(given), trainer.threads, trainer.cluster.peers)
        repeats = find_repeats(sample.rows, trainer.threads, sample.ids)
        if is_small and sample.is_whole and not (problem.evaluation or trainer.cluster.peers):
            return _search_bins(trainer, given, seed, replace(sample, rows=repeats.rows))
        fold = TrialFold(rows, problem.evaluation)
        holdout = None if problem.evaluation else large.holdout_for(repeats, n_features)
        sample_rows = repeats.rows
    hessian = observation_hessian(trainer, given, sample_rows)
    candidates = candidates_for(given, (rows.n_rows, n_features), problem.n_classes, hessian)
    return large.search(trainer, given, candidates, (fold, holdout), sample_rows)


def _is_small(trainer: Trainer) -> bool:
    """Large evaluation sets may be in shards, and where they are must not change the search."""
    problem = trainer.loss.problem
    return not any(large.is_large(_size(sets)) for sets in ([problem.training], problem.evaluation))


def _size(sets: Sequence[RowSet]) -> Size:
    n_values = (
        each.table.n_values if isinstance(each, Examples) else each.n_rows * each.schema.width
        for each in sets
    )
    return Size(sum(each.n_rows for each in sets), sum(n_values))


def _search_table(trainer: Trainer, given: Mapping[str, Any], seed: int) -> SearchResult:
    problem = trainer.loss.problem
    rows = problem.training
    assert isinstance(rows, Examples)
    strata = rows.targets if problem.n_classes else events(given, rows)
    strata = None if strata is None else strata.astype(np.uint16)
    count = small.count_folds(rows, strata)
    folds = _folds(trainer, given, seed, count, strata)
    if FEW_UNITS <= count_units(rows) < _UNITS_TO_REPEAT and len(folds) == count:
        folds += _folds(trainer, given, seed + 1, count, strata)
    hessian = observation_hessian(trainer, given, rows)
    candidates = candidates_for(given, (rows.n_rows, rows.schema.width), problem.n_classes, hessian)
    return small.search(trainer, given, hessian, candidates, folds)


def _search_bins(
    trainer: Trainer, given: Mapping[str, Any], seed: int, sample: RowSample
) -> SearchResult:
    """A small Dataset is cross-validated in memory, for one booster on the features as they are."""
    stored = trainer.loss.problem
    problem = TableProblem(sample.rows, [], stored.classes, stored.sources, {})
    bins = {"max_bin": stored_bins(given)} if given.get("tree_method", "hist") == "hist" else {}
    ids = [trainer.features.labels[at] for at in copied_ids(sample.rows)]
    common = {"unused_features": ids} if ids else {}
    plain = {**bins, **common, **given, "derived_columns": [], "members": []}
    result = _search_table(
        replace(trainer, loss=replace(trainer.loss, problem=problem)), plain, seed
    )
    return SearchResult(result.members, common)


def _folds(
    trainer: Trainer,
    given: Mapping[str, Any],
    seed: int,
    count: int,
    strata: NDArray[np.uint16] | None = None,
) -> list[TrialFold]:
    problem = trainer.loss.problem
    assert isinstance(problem, TableProblem)
    if problem.evaluation:
        return [TrialFold(problem.training, problem.evaluation)]
    folds = [
        TrialFold(kept, [validation])
        for kept, validation in _holdout.splits(problem, seed, count, strata)
    ]
    scorable = [fold for fold in folds if trainer.can_score(given, fold.validation[0])]
    # One observation cannot be divided, and has nothing to teach beyond its constant.
    return scorable or folds or [TrialFold(problem.training, [problem.training])]
