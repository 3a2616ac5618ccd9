"""Sets a fifth of the training rows aside for validation, by weight, so that no row is copied."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._input import PerRow
from hornbeam._input.parsing import as_datetimes
from hornbeam._input.problem import Examples, TableProblem
from hornbeam._input.vectors import as_vector, is_text
from hornbeam._validation.repeats import FEW_UNITS, Units, find_repeats, joined_by_copies

_Mask = NDArray[np.bool_]
_Ranks = NDArray[np.intp]
_Classes = NDArray[Any]
# Of each live row, the share that is on one side.
_Shares = NDArray[np.float64]

_ONE_IN = 5
# With fewer rows, a single holdout's loss is mostly noise and the rows are missed in training.
_FEWEST_ROWS = 50
_WAY_OUT = "Pass eval_set=, or give n_estimators."


def split(
    problem: TableProblem, seed: int, threads: int | None = None
) -> tuple[Examples, Examples] | None:
    """The rows to train on and the rows to validate on, or None when too few can be spared."""
    if len(problem.training.counted_targets()) < _FEWEST_ROWS:
        return None
    return next(iter(splits(with_related_rows(problem, threads), seed, 1)), None)


def splits(
    problem: TableProblem, seed: int, count: int, classes: _Classes | None = None
) -> list[tuple[Examples, Examples]]:
    """Up to `count` of those, each with another fifth. With `time` there is only the last fifth.

    The problem has been through `with_related_rows`. Random fifths each take a fifth of each of
    its classes, or of these `classes`.
    """
    rows = problem.training
    weights = np.ones(rows.table.n_rows) if rows.weights is None else rows.weights
    live = np.flatnonzero(weights)
    # A few rows of one group or one time can still be divided at random.
    groups, time = groups_and_time(problem, live, _WAY_OUT if len(live) >= _FEWEST_ROWS else None)
    groups, time = (each if each is not None and each.any() else None for each in (groups, time))
    if groups is None and time is None:
        held_shares = _random_fifths(
            rows, live, rows.targets if problem.n_classes else classes, seed
        )[:count]
        pairs = [(1 - shares, shares) for shares in held_shares]
    else:
        pairs = _ordered_fifths(rows, live, groups, time, draws_for(len(live), seed), count)

    def side(shares: _Shares) -> Examples:
        masked = np.zeros_like(weights)
        masked[live] = weights[live] * shares
        return rows._replace(weights=masked, uncapped_weights=None)

    return [(side(kept), side(held)) for kept, held in pairs if kept.any() and held.any()]


def _random_fifths(
    rows: Examples, live: _Ranks, classes: _Classes | None, seed: int
) -> list[_Shares]:
    units = Units.of(rows, live)
    strata = np.zeros(units.n_units, np.intp)
    # With no class of two units, there would be nothing to hold out.
    if classes is not None and np.bincount(own := units.strata(classes[live])).max() > 1:
        strata = own
    draws: NDArray[Any] = draws_for(units.n_units, seed)
    if units.n_units < FEW_UNITS:
        # In order of their values, so that neither the rows' order nor their copies matter.
        firsts = live[units.places[np.unique(units.numbers, return_index=True)[1]]]
        features = map(rows.table.values, range(min(len(rows.schema), FEW_UNITS)))
        draws = np.argsort(np.lexsort([values[firsts] for values in features]))
    fifths = _within_strata(strata, draws)
    return [units.shares(fifths == fifth) for fifth in range(_ONE_IN)]


def _ordered_fifths(
    rows: Examples,
    live: _Ranks,
    groups: _Ranks | None,
    time: _Ranks | None,
    draws: NDArray[Any],
    count: int,
) -> list[tuple[_Shares, _Shares]]:
    if groups is not None:
        groups = joined_by_copies(groups, None if rows.units is None else rows.units[live])
    if time is None:
        assert groups is not None
        turns = range(min(count, groups.max() + 1))
        sides = [[_whole_groups(groups, None, draws, turn / len(turns))] for turn in turns]
    else:
        sides = [[_latest(time), *([] if groups is None else [_whole_groups(groups, time, draws)])]]
    # A row that groups and time would put on different sides is used on neither.
    pairs = [(1.0 * ~np.any(side, axis=0), 1.0 * np.all(side, axis=0)) for side in sides]
    if len(live) >= _FEWEST_ROWS and any(held.any() and not kept.any() for kept, held in pairs):
        raise ValueError(
            "groups and time leave no rows to train on: every early row is in a held-out group. "
            + _WAY_OUT
        )
    # A split that holds out one vast group says little about a fit on all the rows.
    return [(kept, held) for kept, held in pairs if held.sum() <= 2 * kept.sum()] or pairs


def with_related_rows(problem: TableProblem, threads: int | None) -> TableProblem:
    """With the groups, the time and the copies where splits and derived columns can read them."""
    rows = problem.training
    groups, time = groups_and_time(problem, np.arange(rows.n_rows), None)
    rows = rows._replace(times=None if time is None else time.astype(np.uint32))
    # A ranker's rows count only within their query, which is never divided.
    rows = rows if rows.groups is not None else find_repeats(rows, threads).rows
    if groups is not None:
        rows = rows._replace(clusters=joined_by_copies(groups, rows.units).astype(np.uint32))
    return replace(problem, training=rows)


def draws_for(n_rows: int, seed: int) -> NDArray[np.uint64]:
    """Random integers. NumPy keeps the raw stream of a bit generator the same in every version."""
    return np.random.PCG64(seed).random_raw(n_rows)


def groups_and_time(
    problem: TableProblem, live: _Ranks, way_out: str | None
) -> tuple[_Ranks | None, _Ranks | None]:
    """The live rows' groups and times, where given, each numbered in sorted order.

    With a `way_out`, it is an error if they cannot divide the rows.
    """
    groups, time = problem.per_row.get("groups"), problem.per_row.get("time")
    if time is not None and is_text(time.vector):
        if (instants := as_datetimes(time.vector)) is None:
            raise ValueError(
                f"{time.label} is text, whose order need not be that of time. "
                "Convert it to dates or numbers."
            )
        time = replace(time, vector=as_vector(instants, time.label))
    return _ranks(groups, live, way_out), _ranks(time, live, way_out)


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
    """Each unit's random fifth of its stratum.

    Those left over go round the last four fifths, so that a single holdout leaves a rare class to
    be trained on. A class of one unit is in no fifth.
    """
    order = np.lexsort((draws, strata))
    sizes = np.bincount(strata)
    places = np.arange(len(strata)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    shares = np.repeat(sizes // _ONE_IN, sizes)
    dealt, is_left = places // np.maximum(shares, 1), places >= shares * _ONE_IN
    dealt[is_left] = 1 + np.arange(is_left.sum()) % (_ONE_IN - 1)
    dealt[np.repeat(sizes == 1, sizes)] = _ONE_IN
    fifths = np.empty(len(strata), dtype=np.intp)
    fifths[order] = dealt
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
