"""Finds targets so far from the rest that a loss on held rows would measure nothing else."""

import itertools
import math

from hornbeam._rows import Examples, Posed
from hornbeam._shards.summary import TAIL, extremes_of

_LEAST_GAP = 10
# Ordinary errors add up as the root of the rows, so more rows can bear a wider gap.
_GAP_FOR_ROOT_ROW = 0.25
_ROWS_FOR_AN_OUTLIER = 10
# Beyond this, a sum of 64-bit floats that holds the outlier keeps nothing of the rest.
_MOST_SIZE = 2.0**64


def outlier_size(problem: Posed) -> float:
    """The range of all the targets over that of the ordinary ones. It is 1 without outliers."""
    # A ranker scores each query on a scale of its own.
    if problem.n_classes or problem.training.groups is not None:
        return 1.0
    return max(map(_size_in, [problem.training, *problem.evaluation[-1:]]))


def _size_in(rows: Examples) -> float:
    """A few targets at either end are outliers if a gap of many ordinary ranges sets them apart."""
    values = extremes_of(rows.counted_targets())
    least_gap = max(_LEAST_GAP, _GAP_FOR_ROOT_ROW * math.sqrt(rows.n_rows))
    most = min(TAIL - 1, rows.n_rows // _ROWS_FOR_AN_OUTLIER, len(values) // 2 - 1)
    size = 1.0
    for n_low, n_high in itertools.product(range(most + 1), repeat=2):
        low, high = values[n_low], values[-1 - n_high]
        gaps = [low - values[n_low - 1]] if n_low else []
        gaps += [values[-n_high] - high] if n_high else []
        if low < high and min(gaps, default=0) > least_gap * (high - low):
            size = max(size, (values[-1] - values[0]) / (high - low))
    return min(size, _MOST_SIZE)
