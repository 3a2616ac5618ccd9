"""Finds the rows that are copies of one observation, which no split may divide."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.memory_checks import check_repeats
from hornbeam._input.problem import Examples, TableProblem

_Positions = NDArray[np.intp]
_Floats = NDArray[np.float64]

# Fewer observations than this are too few for chance to even out.
FEW_UNITS = 16
# A category is an id if at least this share of the units have a level to themselves.
_OWN_LEVELS = 0.9
# Counts that add up to more are scaled down, which only makes the folds differ a little more.
_MOST_COUNTED = 1 << 20


class Repeats(NamedTuple):
    """`grain` is what copies share, and `ids` are the features that only number the rows."""

    grain: Literal["cell", "record", "row"]
    ids: list[int]
    rows: Examples


def find_repeats(rows: Examples, threads: int | None, ids: list[int] | None = None) -> Repeats:
    """The rows with their `units` and `counts`. Any `ids` are features that may number the rows."""
    check_repeats(rows.table)
    grain, ids, units, counts = _core.find_repeats(rows, ids, threads)
    return Repeats(grain, ids, rows._replace(units=units, counts=counts))


def with_repeats(problem: TableProblem, threads: int | None) -> TableProblem:
    # A ranker's rows count only within their query, which is never divided.
    if problem.training.groups is not None:
        return problem
    return replace(problem, training=find_repeats(problem.training, threads).rows)


class Units(NamedTuple):
    """The independent observations, which a split deals out whole.

    Copies of a row are one unit, and a row whose weight counts observations holds several. Entry
    `i` says that the live row `rows[i]` belongs, wholly or in part, to the unit `numbers[i]`.
    """

    rows: _Positions
    numbers: _Positions

    @classmethod
    def of(cls, examples: Examples, live: _Positions) -> "Units":
        rows = numbers = np.arange(len(live))
        if examples.units is not None:
            numbers = np.unique(examples.units[live], return_inverse=True)[1]
        if examples.counts is None:
            return cls(rows, numbers)
        counts = examples.counts[live]
        parts = np.ceil(counts * min(_MOST_COUNTED / counts.sum(), 1)).astype(np.intp)
        rows = np.concatenate([rows, np.repeat(rows, parts - 1)])
        further = numbers.max() + 1 + np.arange(len(rows) - len(live))
        return cls(rows, np.concatenate([numbers, further]))

    @property
    def n_units(self) -> int:
        return int(self.numbers.max()) + 1

    def strata(self, classes: NDArray[Any]) -> _Positions:
        """Each unit's rarest class, given the class of each live row."""
        sizes = np.bincount(classes[self.rows])
        rarest_last = np.argsort(-sizes, kind="stable")
        ranks = np.zeros(self.n_units, np.intp)
        np.maximum.at(ranks, self.numbers, np.argsort(rarest_last)[classes[self.rows]])
        return rarest_last[ranks]


def count_units(rows: Examples, chosen: NDArray[np.bool_] | None = None) -> float:
    """The separate observations among the rows that have weight, or among those chosen too."""
    return ordered_sum(_by_unit(rows, chosen)[1])


def effective_units(rows: Examples, chosen: NDArray[np.bool_] | None = None) -> float:
    """As many observations of equal weight would give as precise a mean (Kish, 1965)."""
    weights, counts = _by_unit(rows, chosen)
    weights = weights / weights.max(initial=0.0)
    total = ordered_sum(weights)
    return total and total * total / ordered_sum(weights * weights / counts)


def ordered_sum(values: _Floats) -> float:
    """A sum from left to right, which unlike NumPy's `sum` is the same on every processor."""
    return float(np.cumsum(values)[-1]) if len(values) else 0.0


def _by_unit(rows: Examples, chosen: NDArray[np.bool_] | None) -> tuple[_Floats, _Floats]:
    """The total weight of each unit or counted row, and how many observations it stands for."""
    weights = rows.every_weight
    weights = weights if chosen is None else weights * chosen
    if rows.units is not None:
        weights = np.bincount(rows.units, weights, rows.n_rows).astype(np.float64)
    counts = np.ones(rows.n_rows) if rows.counts is None else rows.counts
    return weights[weights > 0], counts[weights > 0]


def weights_without_copies(rows: Examples) -> _Floats:
    """Each unit's rows of one target and exposure give all their weight to the first of them."""
    weights = rows.every_weight
    if rows.units is None:
        return weights
    keys: list[NDArray[Any]] = [rows.targets, rows.units]
    keys += [] if rows.exposure is None else [rows.exposure]
    order = np.lexsort(keys)
    is_first = np.r_[True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0)]
    firsts = order[is_first][np.cumsum(is_first) - 1]
    return np.bincount(firsts, weights[order], rows.n_rows).astype(np.float64)


def copied_ids(rows: Examples) -> list[int]:
    """Among binned rows, the id features: categories with a level for nearly every unit."""
    if rows.units is None:
        return []
    firsts = np.unique(rows.units, return_index=True)[1]

    def names_units(feature: int) -> bool:
        levels = rows.table.values(feature)[firsts]
        # The largest bin may pool the levels of the rows that were not copied.
        sizes = np.sort(np.unique(levels[~np.isnan(levels)], return_counts=True)[1])[:-1]
        return len(sizes) >= max(FEW_UNITS, _OWN_LEVELS * int(sizes.sum()))

    return [at for at, n in enumerate(rows.schema.n_levels) if n is not None and names_units(at)]


def joined_by_copies(groups: _Positions, units: NDArray[np.uint32] | None) -> _Positions:
    """Groups that hold copies of one row become one, unless that would join most of the rows."""
    if units is None:
        return groups
    from scipy.sparse import coo_array, csgraph

    _, firsts, numbers = np.unique(units, return_index=True, return_inverse=True)
    links = (np.ones(len(groups), np.bool_), (groups, groups[firsts[numbers]]))
    graph = coo_array(links, shape=(groups.max() + 1,) * 2)
    joined: _Positions = csgraph.connected_components(graph, directed=False)[1][groups]
    return groups if 2 * np.bincount(joined).max() > len(groups) else joined
