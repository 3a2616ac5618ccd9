"""Divides rows into folds or holdouts. The same seed gives the same splits everywhere."""

import heapq
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam._input import PerRow
from hornbeam._input.problem import TableProblem
from hornbeam._validation.keys import as_instants
from hornbeam._validation.repeats import FEW_UNITS, Units, joined_by_copies

Positions = NDArray[np.intp]
_Mask = NDArray[np.bool_]

_FIFTHS = 5


class Fold(NamedTuple):
    """Row numbers. `held` is the validation rows, sorted. `training` is None for all the others.

    Where weights count observations, a row may be on both sides: `shares` then has the part of
    each row of `held` that is held out.
    """

    training: NDArray[np.uint32] | None
    held: NDArray[np.uint32]
    shares: NDArray[np.float64] | None = None

    @classmethod
    def of(cls, training: Positions | None, held: Positions) -> "Fold":
        kept = None if training is None else training.astype(np.uint32)
        return cls(kept, np.sort(held, kind="stable").astype(np.uint32))

    def held_weights(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """One for each of `held`."""
        return weights[self.held] if self.shares is None else weights[self.held] * self.shares

    def held_shares(self, n_rows: int) -> NDArray[np.float64]:
        """How much of each row is held out."""
        return np.bincount(self.held, self.shares, n_rows).astype(np.float64)

    def kept_shares(self, n_rows: int) -> NDArray[np.float64]:
        """How much of each row is trained on."""
        if self.training is None:
            return 1 - self.held_shares(n_rows)
        return np.bincount(self.training, None, n_rows).astype(np.float64)


class Splitter:
    """Splits the live rows, which are those of positive weight, and keeps related rows together.

    It follows `time` if there is one, else `groups`, and else deals out units at random. The
    problem's rows must have been through `find_repeats`. `advice` is as in `groups_and_time`;
    without it, a single group or time is ignored.
    """

    def __init__(self, problem: TableProblem, seed: int, advice: str | None) -> None:
        rows = self._rows = problem.training
        self._seed, self._classes = seed, problem.strata(rows)
        self._live = np.arange(rows.n_rows) if rows.weights is None else rows.weights.nonzero()[0]
        self._groups, self._time = (
            ranks if ranks is not None and ranks.any() else None
            for ranks in groups_and_time(problem, self._live, advice)
        )

    def folds(self, count: int) -> list[Fold]:
        """For cross-validation, or with `time` rolling backtests. Small data may give fewer."""
        if self._time is not None:
            return list(self._backtests(count, self._time))
        if (groups := self._joined_groups()) is not None:
            sizes = np.bincount(groups)
            fold_of = _balanced_folds(sizes, count, draws_for(len(sizes), self._seed))
            return [Fold.of(None, self._live[held]) for held in _rows_by_fold(fold_of[groups])]
        units = Units.of(self._rows, self._live)
        # Copies of a single row can only be validated on each other.
        if units.n_units == 1:
            units = Units.of(self._rows._replace(units=None), self._live)
        order = np.lexsort((draws_for(units.n_units, self._seed), self._strata(units, None)))
        return self._deal(units, order, np.arange(len(order)) % count, count)

    def holdouts(self, count: int, classes: NDArray[Any] | None = None) -> list[Fold]:
        """Up to `count` different fifths of the rows, or with `time` only the last fifth.

        Random fifths are stratified by the problem's classes, or in regression by `classes`.
        Either side of a holdout may be empty.
        """
        groups, time = self._joined_groups(), self._time
        if time is not None:
            is_late = _first_fifth(np.arange(time.max(), -1, -1), time)
            is_held = is_late if groups is None else self._group_fifth(groups)
            # A row that groups and time would put on different sides is used on neither.
            return [self._between(~is_late & ~is_held, is_late & is_held)]
        if groups is not None:
            count = min(count, groups.max() + 1)
            fifths = (self._group_fifth(groups, turn / count) for turn in range(count))
            return [self._between(~is_held, is_held) for is_held in fifths]
        units = Units.of(self._rows, self._live)
        strata = self._strata(units, classes)
        # With no class of two units, stratifying would leave nothing to hold out.
        if np.bincount(strata).max() == 1:
            strata = np.zeros_like(strata)
        order = np.lexsort((self._holdout_draws(units), strata))
        return self._deal(units, order, _fifths(np.bincount(strata)), min(count, _FIFTHS))

    def _strata(self, units: Units, classes: NDArray[Any] | None) -> Positions:
        classes = classes if self._classes is None else self._classes
        if classes is None:
            return np.zeros(units.n_units, np.intp)
        return units.strata(classes[self._live])

    def _holdout_draws(self, units: Units) -> NDArray[Any]:
        """A few units go in order of their features, so that row order and copies do not matter."""
        if units.n_units >= FEW_UNITS:
            return draws_for(units.n_units, self._seed)
        firsts = self._live[units.rows[np.unique(units.numbers, return_index=True)[1]]]
        features = map(self._rows.table.values, range(min(self._rows.schema.width, FEW_UNITS)))
        return np.argsort(np.lexsort([values[firsts] for values in features]))

    def _deal(self, units: Units, order: Positions, folds: Positions, count: int) -> list[Fold]:
        """The first `count` folds, where the unit `order[i]` is held out in `folds[i]`."""
        fold_of = np.empty_like(folds)
        fold_of[order] = folds
        members = _rows_by_fold(fold_of[units.numbers])[:count]
        if self._rows.counts is None:
            return [Fold.of(None, self._live[held]) for held in members]
        n_parts = np.bincount(units.rows)
        counted = (np.unique(units.rows[parts], return_counts=True) for parts in members)
        return [Fold(None, self._live[at].astype(np.uint32), n / n_parts[at]) for at, n in counted]

    def _between(self, is_training: _Mask, is_held: _Mask) -> Fold:
        return Fold.of(self._live[is_training], self._live[is_held])

    def _joined_groups(self) -> Positions | None:
        if self._groups is None or self._rows.units is None:
            return self._groups
        return joined_by_copies(self._groups, self._rows.units[self._live])

    def _backtests(self, count: int, time: Positions) -> Iterator[Fold]:
        """Cut time into `count` + 1 periods, and hold out each but the first from its past."""
        count = min(count, len(time) - 1)
        starts = np.sort(time)[np.arange(1, count + 1) * len(time) // (count + 1)]
        starts = np.unique(np.maximum(starts, 1))
        for start, end in zip(starts, [*starts[1:], len(time)], strict=True):
            is_training, is_held = time < start, (start <= time) & (time < end)
            if self._groups is not None:
                is_training &= ~np.isin(self._groups, self._groups[is_held])
            if is_training.any():
                yield self._between(is_training, is_held)

    def _group_fifth(self, groups: Positions, skipped: float = 0) -> _Mask:
        """Random groups, after a share of them is skipped; with `time`, those that end last."""
        ends = np.zeros(groups.max() + 1, dtype=np.intp)
        if self._time is not None:
            np.maximum.at(ends, groups, self._time)
        order = np.lexsort((draws_for(len(ends), self._seed), -ends))
        return _first_fifth(np.roll(order, -round(skipped * len(order))), groups)


def draws_for(count: int, seed: int) -> NDArray[np.uint64]:
    """Random integers. NumPy keeps the raw stream of a bit generator the same in every version."""
    return np.random.PCG64(seed).random_raw(count)


def groups_and_time(
    problem: TableProblem, rows: Positions, advice: str | None
) -> tuple[Positions | None, Positions | None]:
    """These rows' groups and times, where given, each numbered in sorted order.

    With `advice`, a single group or time is an error, whose message ends with it.
    """
    groups, time = problem.per_row.get("groups"), problem.per_row.get("time")
    time = None if time is None else as_instants(time)
    return _ranks(groups, rows, advice), _ranks(time, rows, advice)


def _ranks(argument: PerRow | None, rows: Positions, advice: str | None) -> Positions | None:
    if argument is None:
        return None
    argument.refuse_missing()
    distinct, ranks = np.unique(argument.values[rows], return_inverse=True)
    if len(distinct) < 2 and advice is not None:
        raise ValueError(
            f"{argument.label} has one distinct value, so no rows can be held out by it. {advice}"
        )
    return ranks


def _rows_by_fold(fold_of: Positions) -> list[Positions]:
    # NumPy sorts narrow integers in linear time.
    order = np.argsort(fold_of.astype(np.min_scalar_type(fold_of.max())), kind="stable")
    return np.split(order, np.cumsum(np.bincount(fold_of))[:-1])


def _balanced_folds(sizes: Positions, count: int, draws: NDArray[Any]) -> Positions:
    """A fold for each group: the largest first, each into the fold that has fewest rows."""
    loads = [(0, fold) for fold in range(min(count, len(sizes)))]
    fold_of = np.empty(len(sizes), dtype=np.intp)
    order = np.lexsort((draws, -sizes))
    for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        load, fold = loads[0]
        heapq.heapreplace(loads, (load + size, fold))
        fold_of[group] = fold
    return fold_of


def _fifths(sizes: Positions) -> Positions:
    """The fifth of each unit, where the units are sorted into strata of these sizes.

    Remainders go round the last four fifths, so that the first holdout leaves a rare class in
    training. A class of one unit is in no fifth.
    """
    places = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    per_fifth = np.repeat(sizes // _FIFTHS, sizes)
    fifths: Positions = places // np.maximum(per_fifth, 1)
    is_left_over = places >= per_fifth * _FIFTHS
    fifths[is_left_over] = 1 + np.arange(is_left_over.sum()) % (_FIFTHS - 1)
    fifths[np.repeat(sizes == 1, sizes)] = _FIFTHS
    return fifths


def _first_fifth(order: Positions, blocks: Positions) -> _Mask:
    """The first blocks in `order`: as near a fifth of the rows as can be, but never all or none."""
    rows_so_far = np.cumsum(np.bincount(blocks)[order])[:-1]
    count = 1 + np.argmin(np.abs(rows_so_far * _FIFTHS - len(blocks)))
    return np.isin(blocks, order[:count])
