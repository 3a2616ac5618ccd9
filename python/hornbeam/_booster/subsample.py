"""The rows on which a large fit tunes itself and fits its derived columns.

They are drawn by hash, so they are the same in memory, from a stream and on a cluster.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._input.per_row import read_per_row
from hornbeam._input.problem import Examples, Problem, RowSet, TableProblem
from hornbeam._shards.blocks import NO_KEYS, Block, blocks_of
from hornbeam._shards.peers import gather
from hornbeam._shards.size import Size, sample_size
from hornbeam._shards.spooling import WIDEST_SPARSE
from hornbeam._validation.holdout import with_groups_and_times
from hornbeam._validation.keys import Hashes, RowKeys, bits_of, mixed
from hornbeam._validation.repeats import Repeats, find_repeats

_N_FOLDS = 5
# With groups too, each period has folds, so there are fewer.
_N_PERIODS, _N_PERIODS_WITH_FOLDS = 32, 8
# The rare classes together may add this share to a sample.
_RARE_SHARE = 0.1
# Groups and copies are drawn whole, if a sample then has so many of them.
_FEWEST_UNITS = 1000

# What is drawn from a block: its first row, features and per-row arrays.
_Piece = tuple[int, bytes, list[Any]]


@dataclass(frozen=True)
class Subsample:
    """`numbers` are the rows' positions among all, and `keys` are those of a table in memory.

    `growth` is the number of training rows with weight for each row of the sample.

    Every row has a slot, which is a period and a fold in it. Its target statistics come from the
    earlier periods, which end at `edges`, and from the other folds.
    """

    problem: TableProblem
    numbers: Hashes
    keys: RowKeys
    unit_of: Callable[[Block], Hashes]
    edges: NDArray[np.float64]
    n_folds: int
    seed: int
    growth: float

    def slots(self, block: Block) -> NDArray[np.uint8]:
        slots = (mixed(self.unit_of(block), self.seed + 1) % self.n_folds).astype(np.uint8)
        if block.keys.times is not None:
            periods = np.searchsorted(self.edges, block.keys.times, "right")
            slots += (periods * self.n_folds).astype(np.uint8)
        return slots

    def with_rows(self, rows: Examples) -> "Subsample":
        return replace(self, problem=replace(self.problem, training=rows))

    def with_shares(self, part: Examples, whole: Examples) -> "Subsample":
        """Each row keeps the share of its weight that `part` has of `whole`, the training rows."""
        rows = self.problem.training
        shares = part.every_weight[self.numbers] / whole.every_weight[self.numbers]
        return self.with_rows(rows._replace(weights=rows.every_weight * shares))


def is_sampled(rows: RowSet) -> bool:
    if not isinstance(rows, Examples):
        return True
    # A sample is dense, so that of a very wide sparse table would be larger than the table.
    width = rows.schema.width
    is_wide = width > WIDEST_SPARSE and rows.table.n_values < rows.n_rows * width
    return rows.groups is None and not is_wide and Size(rows.n_rows, rows.table.n_values).is_large


def draw_training(
    problem: Problem, ids: list[int] | None, seed: int, threads: int, peers: _core.Peers | None
) -> Subsample:
    """`ids` are as in `find_repeats`."""
    rows = problem.training
    keys = RowKeys.of(problem.per_row) if isinstance(problem, TableProblem) else NO_KEYS
    draw = _Draw(rows, keys, problem.n_codes, seed, threads, peers)
    numbers, (_, sample, own_keys) = draw.take(_number_of, draw.even_rates)
    repeats = find_repeats(sample, threads, ids)
    unit_of = partial(_unit_of, _identifying(repeats), repeats.grain == "record", threads)
    is_related = own_keys.groups is not None or repeats.grain != "row"
    sizes = np.unique(unit_of(Block(0, sample, own_keys)), return_counts=True)[1]
    # The mean number of other rows in a row's unit, scaled up from the sample to all the rows.
    n_related = int((sizes * (sizes - 1)).sum()) / sample.n_rows / draw.share
    by_unit = is_related and sample.n_rows >= _FEWEST_UNITS * (1 + n_related)
    rates = draw.rates_for(sample)
    if draw.share < 1 and (by_unit or rates.max() > draw.share):
        numbers, (_, sample, own_keys) = draw.take(unit_of if by_unit else _number_of, rates)
        repeats = find_repeats(sample, threads, ids)
    given = {"groups": own_keys.groups, "time": own_keys.times}
    per_row = {k: read_per_row(k, v, sample.n_rows) for k, v in given.items() if v is not None}
    # Among so many rows, a weight need not be divided among the folds.
    sample = repeats.rows._replace(counts=None) if draw.share < 1 else repeats.rows
    own = with_groups_and_times(TableProblem(sample, [], problem.classes, problem.sources, per_row))
    edges = _edges(own_keys)
    n_folds = _N_FOLDS if own_keys.groups is not None or not len(edges) else 1
    return Subsample(own, numbers, keys, unit_of, edges, n_folds, seed, draw.n_rows / sample.n_rows)


def draw_evaluation(
    problem: Problem, seed: int, threads: int, peers: _core.Peers | None
) -> list[Examples]:
    """The evaluation sets in memory, and no larger than a sample."""

    def sample_of(rows: RowSet) -> Examples:
        if isinstance(rows, Examples) and not is_sampled(rows):
            return rows
        draw = _Draw(rows, NO_KEYS, problem.n_codes, seed, threads, peers)
        sample = draw.take(_number_of, draw.even_rates)[1].rows
        rates = draw.rates_for(sample)
        return draw.take(_number_of, rates)[1].rows if rates.max() > draw.share else sample

    return list(map(sample_of, problem.evaluation))


def _number_of(block: Block) -> Hashes:
    return block.numbers


def _identifying(repeats: Repeats) -> list[int] | None:
    """The features that copies share, if there are any copies."""
    features = [at for at in range(repeats.rows.schema.width) if at not in repeats.ids]
    return None if repeats.grain == "row" else features


def _unit_of(features: list[int] | None, by_target: bool, threads: int, block: Block) -> Hashes:
    """The same for the rows of one group, or else for the copies of one row."""
    if block.keys.groups is not None or features is None:
        return block.numbers if block.keys.groups is None else block.keys.groups
    hashes, targets = _core.row_hashes(block.rows.table, features, threads), block.rows.targets
    return hashes ^ bits_of(targets.reshape(len(hashes), -1)[:, 0]) if by_target else hashes


def _edges(keys: RowKeys) -> NDArray[np.float64]:
    if keys.times is None:
        return np.empty(0)
    count = _N_PERIODS if keys.groups is None else _N_PERIODS_WITH_FOLDS
    times = np.sort(keys.times)
    return np.unique(times[np.arange(count) * len(times) // count])[1:]


@dataclass
class _Draw:
    """Draws each stratum at a rate of its own. Numbers have two: zero, and any other."""

    rows: RowSet
    keys: RowKeys
    n_classes: int
    seed: int
    threads: int
    peers: _core.Peers | None

    def __post_init__(self) -> None:
        self.n_rows = _core.count_weighted(self.rows.native, self.threads, self.peers)

    @property
    def share(self) -> float:
        return min(sample_size(self.rows.schema.width) / self.n_rows, 1.0)

    @property
    def even_rates(self) -> NDArray[np.float64]:
        return np.full(self.n_classes or 2, self.share)

    def rates_for(self, even: Examples) -> NDArray[np.float64]:
        """Higher for a stratum of which an even sample has too few rows to learn from."""
        counts = np.bincount(self._strata(even), minlength=len(self.even_rates))
        wanted = _RARE_SHARE * self.share * self.n_rows / len(counts)
        rates = np.clip(self.share * wanted / np.maximum(counts, 1), self.share, 1)
        # Of a numeric target, only the nonzero values are worth a higher rate when they are rare.
        return rates if self.n_classes else np.array([self.share, rates[1]])

    def take(
        self, key_of: Callable[[Block], Hashes], rates: NDArray[np.float64]
    ) -> tuple[Hashes, Block]:
        """The numbers of the rows, and the rows. Weights make up for a higher rate."""
        blocks = blocks_of(self.rows, self.threads, self.keys)
        own = [self._piece(block, key_of, rates) for block in blocks]
        pieces = sorted(piece for pieces in gather(own, self.peers) for piece in pieces)
        subset = _core.Subset()
        for _, values, _ in pieces:
            subset.append_bytes(values)
        columns = zip(*(arrays for _, _, arrays in pieces), strict=True)
        numbers, targets, weights, offsets, groups, times = map(_joined, columns)
        weights = None if (weights == 1).all() else weights
        rows = Examples(subset.take_table(self.rows.schema), targets, weights, offsets=offsets)
        return numbers, Block(0, rows, RowKeys(groups, times))

    def _strata(self, rows: Examples) -> NDArray[Any]:
        if self.n_classes:
            return rows.targets
        return np.asarray(rows.targets.reshape(rows.n_rows, -1).any(axis=1), np.uint8)

    def _piece(
        self, block: Block, key_of: Callable[[Block], Hashes], rates: NDArray[np.float64]
    ) -> _Piece:
        rows, own_rates = block.rows, rates[self._strata(block.rows)]
        is_taken = mixed(key_of(block), self.seed) >> np.uint64(11) < own_rates * 2.0**53
        taken, subset = np.flatnonzero(is_taken & (rows.every_weight > 0)), _core.Subset()
        subset.add(rows.table, taken.astype(np.uint32), self.threads)
        weights = self.share / own_rates[taken]
        weights *= 1 if rows.weights is None else rows.weights[taken]
        targets, offsets, groups, times = _at(taken, [rows.targets, rows.offsets, *block.keys])
        numbers = (block.first_row + taken).astype(np.uint64)
        arrays = [numbers, targets, weights, offsets, groups, times]
        return block.first_row, subset.to_bytes(), arrays


def _at(rows: NDArray[np.intp], arrays: Iterable[Any]) -> list[Any]:
    return [None if each is None else each[rows] for each in arrays]


def _joined(parts: Sequence[Any]) -> Any:
    return None if parts[0] is None else np.asfortranarray(np.concatenate(parts))
