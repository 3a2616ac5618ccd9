"""Turns the splitter's holdouts into examples, by zeroing weights, so that no row is copied."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._input.problem import Examples, TableProblem
from hornbeam._validation.repeats import joined_by_copies, with_repeats
from hornbeam._validation.splitter import Fold, Splitter, groups_and_time

# With fewer rows, a single holdout's loss is mostly noise and the rows are missed in training.
_FEWEST_ROWS = 50
_ADVICE = "Pass eval_set=, or give n_estimators."


def split(
    problem: TableProblem, seed: int, threads: int | None = None
) -> tuple[Examples, Examples] | None:
    """The rows to train on and the rows to validate on, or None when too few can be spared."""
    if len(problem.training.counted_targets()) < _FEWEST_ROWS:
        return None
    return next(iter(splits(with_repeats(problem, threads), seed, 1)), None)


def splits(
    problem: TableProblem, seed: int, count: int, classes: NDArray[Any] | None = None
) -> list[tuple[Examples, Examples]]:
    """The training and validation rows of each of `Splitter.holdouts` that has both."""
    rows = problem.training
    weights = rows.every_weight
    # A few rows of one group or one time can still be divided at random.
    advice = _ADVICE if np.count_nonzero(weights) >= _FEWEST_ROWS else None
    folds = Splitter(problem, seed, advice).holdouts(count, classes)
    if advice and any(f.training is not None and len(f.held) > len(f.training) == 0 for f in folds):
        raise ValueError(
            "groups and time leave no rows to train on: every early row is in a held-out group. "
            + advice
        )
    # A split that holds out one vast group says little about a fit on all the rows.
    folds = [f for f in folds if f.training is None or len(f.held) <= 2 * len(f.training)] or folds

    def sides(fold: Fold) -> tuple[Examples, Examples]:
        kept, held = fold.kept_shares(rows.n_rows), fold.held_shares(rows.n_rows)
        whole = rows._replace(uncapped_weights=None)
        return whole._replace(weights=weights * kept), whole._replace(weights=weights * held)

    return [pair for pair in map(sides, folds) if all(s.counted_targets().size for s in pair)]


def with_related_rows(problem: TableProblem, threads: int | None) -> TableProblem:
    """With the copies, groups and times on the examples, where derived columns can read them."""
    return with_groups_and_times(with_repeats(problem, threads))


def with_groups_and_times(problem: TableProblem) -> TableProblem:
    rows = problem.training
    groups, time = groups_and_time(problem, np.arange(rows.n_rows), None)
    rows = rows._replace(times=None if time is None else time.astype(np.uint32))
    if groups is not None:
        rows = rows._replace(clusters=joined_by_copies(groups, rows.units).astype(np.uint32))
    return replace(problem, training=rows)
