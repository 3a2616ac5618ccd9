"""A sample of the binned training rows, which is the same in memory, in shards and on Dask."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._input.problem import Examples, Problem, TableProblem
from hornbeam._validation.repeats import find_repeats

_MOST_ROWS, _MOST_VALUES = 100_000, 4_000_000
MOST_FEATURES = 4000
# A column of whole numbers may be a row id if its range is this share of the row count.
_ID_RANGE = 0.5

NO_CAPS: Mapping[str, Any] = {"targets": [], "weight": None}


@dataclass(frozen=True)
class RowSample:
    """`numbers` are the rows' positions in the whole set. `ids` are the likely id features."""

    rows: Examples
    numbers: NDArray[np.uint64]
    ids: list[int]

    def problem(self, threads: int) -> TableProblem:
        """A regression on these rows, whose copies a split will keep together."""
        return TableProblem(find_repeats(self.rows, threads, self.ids).rows, [], None, {}, {})


def draw_sample(
    problem: Problem,
    max_bin: int,
    threads: int,
    peers: _core.Peers | None,
    caps: Mapping[str, Any] = NO_CAPS,
    size: int | None = None,
) -> RowSample:
    """It has about `size` rows, or all if they are few, and always those that `caps` changes."""
    training = problem.training
    n_features = min(training.schema.width, MOST_FEATURES)
    n_rows = _core.count_weighted(training.native, threads, peers)
    share = (size or min(_MOST_ROWS, _MOST_VALUES // n_features)) / n_rows
    selection = {"share": share, "caps": caps, "n_features": n_features, "max_bin": max_bin}
    table, numbers, (targets, offsets, weights), ranges = _core.sample_rows(
        training.native, json.dumps(selection), threads, peers
    )
    own = None if (weights == 1).all() else weights
    shifts = offsets if len(offsets) else None
    rows = Examples.of_flat(table, targets, own, shifts, problem.n_codes > 0)
    ids = [at for at, width in enumerate(ranges) if width >= _ID_RANGE * n_rows]
    return RowSample(rows, numbers, ids)
