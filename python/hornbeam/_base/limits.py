"""How large a problem may be. `docs/reference/limits.md` states these."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._base.memory import available_memory

# The core numbers rows in 32 bits, and classes in 16.
MOST_ROWS = 2**32 - 1
MOST_CLASSES = 2**16 - 1
# Bins are numbered in 16 bits too.
DEFAULT_BINS, MOST_BINS = 256, 2**16 - 1
# The rest are far above real use, so a larger value is a mistake.
MOST_FEATURES = 100_000_000
MOST_ESTIMATORS = 1_000_000
MOST_DEPTH = 10_000
MOST_FOLDS = 10_000
MOST_THREADS = 4096

# The least memory that any learner needs for a row or a feature, even an empty one.
_ROW_BYTES, _FEATURE_BYTES = 16, 64
# Any machine has this much, and asking how much it has would slow small predictions.
_UNCHECKED_BYTES = 2**28

# Up to this many classes, a target is not checked for being amounts or ids.
_FEW_CLASSES = 100
_MOST_CLASSES_OF_ONE_ROW = 1000
_MOST_SCATTERED_CLASSES = 10_000
# Class codes may span this many times their count, because a sample can lack some classes.
_SPAN_OF_CODES = 1.25


def check_shape(n_rows: int, n_features: int) -> None:
    """A sparse or broadcast matrix of any shape takes no memory until it is read."""
    n_bytes = n_rows * _ROW_BYTES + n_features * _FEATURE_BYTES
    if n_bytes <= _UNCHECKED_BYTES:
        return
    if n_rows > MOST_ROWS:
        raise ValueError(
            f"X has {n_rows:,} rows, and the most in memory is {MOST_ROWS:,}. "
            "Take a sample, or pass batches to the booster."
        )
    if n_features > MOST_FEATURES:
        raise ValueError(
            f"X has {n_features:,} features, and the most is {MOST_FEATURES:,}. "
            "Drop the empty columns, or hash them into fewer."
        )
    if n_bytes > (available := available_memory()):
        raise ValueError(
            f"X has the shape ({n_rows:,}, {n_features:,}), which alone needs {n_bytes / 1e9:.1f} "
            f"GB, and this process may use {available / 1e9:.1f} GB. Pass fewer rows or columns."
        )


def check_class_count(n_classes: int, label: str) -> None:
    if n_classes > MOST_CLASSES:
        raise ValueError(
            f"{label} has {n_classes:,} classes, and the most is {MOST_CLASSES:,}. "
            "Merge rare classes, or use a regressor."
        )


def check_are_classes(labels: NDArray[Any], counts: NDArray[Any], label: str) -> None:
    """Refuse amounts and ids. `labels` are sorted, and `counts` has the rows of each."""
    n_classes, n_lone = len(labels), int(np.count_nonzero(counts == 1))
    if n_classes <= _FEW_CLASSES:
        return
    found = f"{label} has {n_classes:,} distinct values in {int(counts.sum()):,} rows"
    if n_lone > _MOST_CLASSES_OF_ONE_ROW and n_lone > 0.9 * n_classes:
        raise ValueError(
            f"{found}, like an amount or an id, but a classifier needs classes that recur. "
            "Use a regressor, or merge the rare classes."
        )
    if _are_scattered(labels) and (n_lone > n_classes / 4 or n_classes > _MOST_SCATTERED_CLASSES):
        raise ValueError(
            f"{found}, from {int(labels[0]):,} to {int(labels[-1]):,}, like an amount. "
            "Use a regressor or, if they are classes, convert them to text."
        )


def _are_scattered(labels: NDArray[Any]) -> bool:
    """Whether these are numbers other than codes, which run from about 0 with few gaps."""
    if labels.dtype.kind not in "fiu":
        return False
    return bool(labels[0] < -1 or labels[-1] > _SPAN_OF_CODES * len(labels))
