"""How many features a forest draws for each split."""

import math
from collections.abc import Callable
from typing import NamedTuple

from hornbeam import _core
from hornbeam._base.settings import words
from hornbeam._estimator.ensemble import Floats, count_or_share

# The search leaves a direction after this many counts in a row that are no better.
_PATIENCE = 2


class ForestFit(NamedTuple):
    """One call of the trainer. `scores` holds the out-of-bag predictions and curve."""

    max_features: int
    model: _core.Model
    record: _core.ForestRecord
    tree_weights: Floats
    scores: tuple[Floats, Floats] | None

    @property
    def error(self) -> float:
        return math.nan if self.scores is None else float(self.scores[1][-1])


def resolve_max_features(setting: object, n_features: int) -> int:
    if setting is None:
        return n_features
    if not isinstance(setting, str):
        return count_or_share("max_features", setting, n_features, "features")
    if words("sqrt", "log2", "oob").check("max_features", setting) == "log2":
        return max(1, n_features.bit_length() - 1)
    return math.isqrt(n_features)


def search_max_features(
    train: Callable[[int], ForestFit], usual: int, n_features: int
) -> ForestFit:
    """Double the usual count, then halve it, and keep the forest of least out-of-bag error.

    Every forest draws the same rows, so most of the sampling noise cancels in the comparison.
    """
    best = train(usual)
    for factor, end in ((2, n_features), (0.5, 1)):
        count, failures = usual, 0
        while count != end and failures < _PATIENCE:
            count = min(int(count * factor), n_features)
            fit = train(count)
            best, failures = (fit, 0) if fit.error < best.error else (best, failures + 1)
            # Otherwise three forests would be in memory during the next fit.
            del fit
    return best
