"""Sets a fifth of the training rows aside for validation, by weight, so that no row is copied."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._input import PerRow
from hornbeam._input.vectors import is_text
from hornbeam._rows import Labelled, Problem

_Mask = NDArray[np.bool_]
_Ranks = NDArray[np.intp]

_ONE_IN = 5
# With fewer rows, a holdout's loss is mostly noise and the rows are missed in training.
_FEWEST_ROWS = 50


def split(problem: Problem, seed: int) -> tuple[Labelled, Labelled] | None:
    """The rows to train on and the rows to validate on, or None when too few can be spared."""
    rows = problem.training
    weights = np.ones(rows.table.n_rows) if rows.weights is None else rows.weights
    live = np.flatnonzero(weights)
    if len(live) < _FEWEST_ROWS:
        return None
    draws = draws_for(len(live), seed)
    groups, time = groups_and_time(problem, live, "Pass eval_set=, or give n_estimators.")

    if groups is None and time is None:
        strata = rows.targets[live] if problem.n_classes else np.zeros(len(live))
        sides = [_within_strata(strata.astype(np.intp), draws)]
    else:
        sides = [] if time is None else [_latest(time)]
        sides += [] if groups is None else [_whole_groups(groups, time, draws)]
    # A row that groups and time would put on different sides is used on neither.
    kept, held = live[~np.any(sides, axis=0)], live[np.all(sides, axis=0)]
    if len(held) == 0:
        return None
    if len(kept) == 0:
        raise ValueError(
            "groups and time leave no rows to train on: every early row is in a held-out group. "
            "Pass eval_set=, or give n_estimators."
        )
    return _only(rows, weights, kept), _only(rows, weights, held)


def draws_for(n_rows: int, seed: int) -> NDArray[np.uint64]:
    """Random integers. NumPy keeps the raw stream of a bit generator the same in every version."""
    return np.random.PCG64(seed).random_raw(n_rows)


def groups_and_time(
    problem: Problem, live: _Ranks, way_out: str
) -> tuple[_Ranks | None, _Ranks | None]:
    """The live rows' groups and times, where given, each numbered in sorted order."""
    groups, time = problem.per_row.get("groups"), problem.per_row.get("time")
    if time is not None and is_text(time.vector):
        raise ValueError(
            f"{time.label} is text, whose order need not be that of time. "
            "Convert it to dates or numbers."
        )
    return _ranks(groups, live, way_out), _ranks(time, live, way_out)


def _only(rows: Labelled, weights: NDArray[np.float64], chosen: _Ranks) -> Labelled:
    masked = np.zeros_like(weights)
    masked[chosen] = weights[chosen]
    return rows._replace(weights=masked)


def _ranks(argument: PerRow | None, live: _Ranks, way_out: str) -> _Ranks | None:
    if argument is None:
        return None
    argument.refuse_missing()
    distinct, ranks = np.unique(argument.values[live], return_inverse=True)
    if len(distinct) < 2:
        raise ValueError(
            f"{argument.label} has one distinct value, so no rows can be held out by it. {way_out}"
        )
    return ranks


def _within_strata(strata: _Ranks, draws: NDArray[Any]) -> _Mask:
    """A random fifth of each stratum, rounded down, so that a rare class is always trained on."""
    order = np.lexsort((draws, strata))
    sizes = np.bincount(strata)
    ends = np.cumsum(sizes) - sizes + sizes // _ONE_IN
    held = np.empty(len(strata), dtype=np.bool_)
    held[order] = np.arange(len(strata)) < np.repeat(ends, sizes)
    return held


def _latest(time: _Ranks) -> _Mask:
    """The last fifth. Rows of the same time stay together."""
    return _first_fifth(np.arange(time.max(), -1, -1), time)


def _whole_groups(groups: _Ranks, time: _Ranks | None, draws: NDArray[Any]) -> _Mask:
    """Random groups; with `time`, those that end last."""
    ends = np.zeros(groups.max() + 1, dtype=np.intp)
    if time is not None:
        np.maximum.at(ends, groups, time)
    return _first_fifth(np.lexsort((draws[: len(ends)], -ends)), groups)


def _first_fifth(order: _Ranks, blocks: _Ranks) -> _Mask:
    """The first blocks in `order`: as near a fifth of the rows as can be, but never all or none."""
    rows_so_far = np.cumsum(np.bincount(blocks)[order])[:-1]
    count = 1 + np.argmin(np.abs(rows_so_far * _ONE_IN - len(blocks)))
    return np.isin(blocks, order[:count])
