"""Sets a fifth of the training rows aside for validation, by weight, so that no row is copied."""

from dataclasses import replace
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
FEWEST_ROWS = 50
_WAY_OUT = "Pass eval_set=, or give n_estimators."


def split(problem: Problem, seed: int) -> tuple[Labelled, Labelled] | None:
    """The rows to train on and the rows to validate on, or None when too few can be spared."""
    return next(iter(splits(problem, seed, 1)), None)


def splits(problem: Problem, seed: int, count: int) -> list[tuple[Labelled, Labelled]]:
    """Up to `count` of those, each with another fifth. With `time` there is only the last fifth."""
    rows = problem.training
    weights = np.ones(rows.table.n_rows) if rows.weights is None else rows.weights
    live = np.flatnonzero(weights)
    if len(live) < FEWEST_ROWS:
        return []
    draws = draws_for(len(live), seed)
    groups, time = groups_and_time(problem, live, _WAY_OUT)

    if groups is None and time is None:
        strata = rows.targets[live] if problem.n_classes else np.zeros(len(live))
        fifths = _within_strata(strata.astype(np.intp), draws)
        sides = [[fifths == fifth] for fifth in range(count)]
    elif time is None:
        assert groups is not None
        turns = range(min(count, groups.max() + 1))
        sides = [[_whole_groups(groups, None, draws, turn / len(turns))] for turn in turns]
    else:
        sides = [[_latest(time), *([] if groups is None else [_whole_groups(groups, time, draws)])]]
    # A row that groups and time would put on different sides is used on neither.
    pairs = [(live[~np.any(side, axis=0)], live[np.all(side, axis=0)]) for side in sides]
    if any(len(held) and not len(kept) for kept, held in pairs):
        raise ValueError(
            "groups and time leave no rows to train on: every early row is in a held-out group. "
            + _WAY_OUT
        )
    # A split that holds out one vast group says little about a fit on all the rows.
    pairs = [(kept, held) for kept, held in pairs if len(held) <= 2 * len(kept)] or pairs
    return [(_only(rows, weights, a), _only(rows, weights, b)) for a, b in pairs if len(b)]


def with_clusters_and_times(problem: Problem) -> Problem:
    """With the groups and the time where derived columns can read them."""
    rows = problem.training
    groups, time = groups_and_time(problem, np.arange(rows.n_rows), None)
    clusters, times = (None if each is None else each.astype(np.uint32) for each in (groups, time))
    return replace(problem, training=rows._replace(clusters=clusters, times=times))


def draws_for(n_rows: int, seed: int) -> NDArray[np.uint64]:
    """Random integers. NumPy keeps the raw stream of a bit generator the same in every version."""
    return np.random.PCG64(seed).random_raw(n_rows)


def groups_and_time(
    problem: Problem, live: _Ranks, way_out: str | None
) -> tuple[_Ranks | None, _Ranks | None]:
    """The live rows' groups and times, where given, each numbered in sorted order.

    With a `way_out`, it is an error if they cannot divide the rows.
    """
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


def _ranks(argument: PerRow | None, live: _Ranks, way_out: str | None) -> _Ranks | None:
    if argument is None:
        return None
    argument.refuse_missing()
    distinct, ranks = np.unique(argument.values[live], return_inverse=True)
    if len(distinct) < 2 and way_out is not None:
        raise ValueError(
            f"{argument.label} has one distinct value, so no rows can be held out by it. {way_out}"
        )
    return ranks


def _within_strata(strata: _Ranks, draws: NDArray[Any]) -> _Ranks:
    """Each row's random fifth of its stratum. The rows left over are in none, and get 5 or more.

    A rare class is therefore always trained on.
    """
    order = np.lexsort((draws, strata))
    sizes = np.bincount(strata)
    places = np.arange(len(strata)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    shares = np.repeat(sizes // _ONE_IN, sizes)
    fifths = np.empty(len(strata), dtype=np.intp)
    fifths[order] = np.where(shares, places // np.maximum(shares, 1), _ONE_IN)
    return fifths


def _latest(time: _Ranks) -> _Mask:
    """The last fifth. Rows of the same time stay together."""
    return _first_fifth(np.arange(time.max(), -1, -1), time)


def _whole_groups(
    groups: _Ranks, time: _Ranks | None, draws: NDArray[Any], skipped: float = 0
) -> _Mask:
    """Random groups, after a share of them is skipped; with `time`, those that end last."""
    ends = np.zeros(groups.max() + 1, dtype=np.intp)
    if time is not None:
        np.maximum.at(ends, groups, time)
    order = np.lexsort((draws[: len(ends)], -ends))
    return _first_fifth(np.roll(order, -round(skipped * len(order))), groups)


def _first_fifth(order: _Ranks, blocks: _Ranks) -> _Mask:
    """The first blocks in `order`: as near a fifth of the rows as can be, but never all or none."""
    rows_so_far = np.cumsum(np.bincount(blocks)[order])[:-1]
    count = 1 + np.argmin(np.abs(rows_so_far * _ONE_IN - len(blocks)))
    return np.isin(blocks, order[:count])
