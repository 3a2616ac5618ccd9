"""Turns `cv`, `groups` and `time` into folds. The same seed gives the same folds everywhere."""

import heapq
import numbers
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam._base.limits import MOST_FOLDS
from hornbeam._base.settings import Integer
from hornbeam._input.problem import TableProblem
from hornbeam._validation.holdout import draws_for, groups_and_time, with_related_rows
from hornbeam._validation.repeats import Units, joined_by_copies

_Positions = NDArray[np.intp]
_Split = tuple[_Positions | None, _Positions]

_KINDS = "cv must be a number of folds, a splitter, or a list of (training, validation) rows"


class Fold(NamedTuple):
    """Row numbers. `held` is sorted, and `training` is None where it is all the other rows.

    Where weights count observations, `shares` has the part of each held row that is held, and the
    rest of it is trained on.
    """

    training: NDArray[np.uint32] | None
    held: NDArray[np.uint32]
    shares: NDArray[np.float64] | None = None

    def held_weights(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """One for each of `held`."""
        return weights[self.held] if self.shares is None else weights[self.held] * self.shares

    def held_shares(self, n_rows: int) -> NDArray[np.float64]:
        """How much of each row is held."""
        return np.bincount(self.held, self.shares, n_rows).astype(np.float64)


def make_folds(
    cv: object, problem: TableProblem, seed: int, threads: int | None = None
) -> list[Fold]:
    """Every fold has rows of positive weight on both sides."""
    rows = problem.training
    is_live = np.ones(rows.table.n_rows, np.bool_) if rows.weights is None else rows.weights > 0
    if isinstance(cv, numbers.Number):
        count, live = Integer(2, MOST_FOLDS).check("cv", cv), np.flatnonzero(is_live)
        folds = list(_own_folds(count, with_related_rows(problem, threads), live, seed))
    else:
        folds = [_fold(*split) for split in _given_splits(cv, problem, is_live)]
    if not folds:
        raise ValueError(
            "cv leaves no fold with rows both to train on and to validate on. Give other splits, "
            "groups or time, or leave cv out."
        )
    return folds


def _fold(kept: _Positions | None, held: _Positions) -> Fold:
    return Fold(None if kept is None else kept.astype(np.uint32), np.sort(held).astype(np.uint32))


def _own_folds(count: int, problem: TableProblem, live: _Positions, seed: int) -> Iterator[Fold]:
    """There are fewer if rows, groups or times run short."""
    if len(live) < 2:
        raise ValueError("cv needs two rows of positive weight, but X has 1 sample. Leave cv out.")
    rows = problem.training
    groups, time = groups_and_time(problem, live, "Leave it out, or leave out cv.")
    if time is not None:
        yield from (_fold(live[kept], live[held]) for kept, held in _forward(count, time, groups))
        return
    if groups is not None:
        groups = joined_by_copies(groups, None if rows.units is None else rows.units[live])
        fold_of = _pack(np.bincount(groups), count, draws_for(len(live), seed))[groups]
        yield from (_fold(None, live[held]) for held in _members(fold_of))
        return
    units = Units.of(rows, live)
    # Copies of a single row can only be validated on each other.
    units = units if units.n_units > 1 else Units.of(rows._replace(units=None), live)
    strata = units.strata(rows.targets[live]) if problem.n_classes else np.zeros(units.n_units)
    fold_of = np.empty(units.n_units, np.intp)
    fold_of[np.lexsort((draws_for(units.n_units, seed), strata))] = np.arange(len(fold_of)) % count
    parts = np.bincount(units.places)
    for members in _members(fold_of[units.numbers]):
        if rows.counts is None:
            yield _fold(None, live[members])
        else:
            held, n_held = np.unique(units.places[members], return_counts=True)
            yield Fold(None, live[held].astype(np.uint32), n_held / parts[held])


def _members(fold_of: _Positions) -> list[_Positions]:
    return np.split(np.argsort(fold_of, kind="stable"), np.cumsum(np.bincount(fold_of))[:-1])


def _pack(sizes: _Positions, count: int, draws: NDArray[Any]) -> _Positions:
    """A fold for each group: the largest first, each into the fold that has fewest rows."""
    loads = [(0, fold) for fold in range(min(count, len(sizes)))]
    fold_of = np.empty(len(sizes), dtype=np.intp)
    order = np.lexsort((draws[: len(sizes)], -sizes))
    for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        load, fold = loads[0]
        heapq.heapreplace(loads, (load + size, fold))
        fold_of[group] = fold
    return fold_of


def _forward(count: int, time: _Positions, groups: _Positions | None) -> Iterator[_Split]:
    """Cut time into `count` + 1 periods. Each but the first is validated on what came before it."""
    count = min(count, len(time) - 1)
    starts = np.sort(time)[np.arange(1, count + 1) * len(time) // (count + 1)]
    starts = np.unique(np.maximum(starts, 1))
    for start, end in zip(starts, [*starts[1:], len(time)], strict=True):
        is_kept, held = time < start, np.flatnonzero((start <= time) & (time < end))
        if groups is not None:
            is_kept &= ~np.isin(groups, groups[held])
        if is_kept.any():
            yield np.flatnonzero(is_kept), held


def _given_splits(cv: Any, problem: TableProblem, is_live: NDArray[np.bool_]) -> Iterator[_Split]:
    if isinstance(cv, str | bytes) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise TypeError(f"{_KINDS}, not {cv!r}.")
    order = np.arange(len(is_live))
    groups, time = groups_and_time(problem, order, "Leave it out, or leave out cv.")
    if hasattr(cv, "split"):
        # A splitter knows time only as the order of the rows.
        order = order if time is None else np.argsort(time, kind="stable")
        labels = None if groups is None else problem.per_row["groups"].values[order]
        cv = cv.split(np.zeros((len(order), 1)), problem.training.targets[order], labels)
    for position, split in enumerate(cv):
        name = f"split {position} of cv"
        kept, held = (order[side] for side in _sides(split, len(order), name))
        kept, held = kept[is_live[kept]], held[is_live[held]]
        if len(kept) == 0 or len(held) == 0:
            continue
        if np.isin(held, kept).any():
            raise ValueError(f"{name} validates on rows that it trains on. Keep the two apart.")
        if groups is not None and np.isin(groups[held], groups[kept]).any():
            raise ValueError(
                f"{name} has a group on both sides. Use a number of folds, or a group splitter."
            )
        if time is not None and time[held].min() < time[kept].max():
            raise ValueError(
                f"{name} validates on rows that come before its training rows. Use a number of "
                "folds, or a time series splitter."
            )
        yield kept, held


def _sides(split: Any, n_rows: int, name: str) -> Iterator[_Positions]:
    try:
        training, held = map(np.asarray, split)
    except (TypeError, ValueError):
        raise TypeError(f"{_KINDS}, but {name} is not such a pair.") from None
    for side in (training, held):
        if side.dtype.kind == "b" and side.shape == (n_rows,):
            yield np.flatnonzero(side)
        elif side.ndim == 1 and (
            len(side) == 0 or (side.dtype.kind in "iu" and 0 <= side.min() <= side.max() < n_rows)
        ):
            yield side.astype(np.intp)
        else:
            raise ValueError(
                f"{name} must hold row numbers from 0 to {n_rows - 1:,}, or masks of all the rows."
            )
