"""The impurity of a node, and the gain of a split."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.stats

from hornbeam._base.settings import words
from hornbeam.stats._arguments import Floats, read_column, read_counts

_IMPURITIES: dict[str, Callable[[Floats], Any]] = {
    "gini": lambda shares: 1 - np.sum(shares**2),
    "entropy": lambda shares: scipy.stats.entropy(shares, base=2),
    "error": lambda shares: 1 - shares.max(),
}


def impurity(counts: object, criterion: str = "gini") -> float:
    """Measure how mixed the classes of a node are.

    Parameters
    ----------
    counts : list, array or series
        The count, weight or share of each class. These are not the rows' labels.
    criterion : {"gini", "entropy", "error"}
        1 − Σp², −Σp·log₂p, or 1 − max p.

    Returns
    -------
    float

    Examples
    --------
    >>> from hornbeam import stats
    >>> stats.impurity([3, 1]), stats.impurity([2, 2], "entropy")
    (0.375, 1.0)
    """
    measure = _IMPURITIES[words(*_IMPURITIES).check("criterion", criterion)]
    amounts = read_column(counts, "counts").amounts()
    if not amounts.any():
        raise ValueError("counts are all 0, and an empty node has no impurity. Count some rows.")
    return float(measure(amounts / amounts.sum()))


def information_gain(children: object, criterion: str = "entropy") -> float:
    """Subtract the size-weighted impurity of a split's children from their parent's.

    Parameters
    ----------
    children : array or table of shape (n_children, n_classes)
        The count of each class in each child. The parent is their sum.
    criterion : {"entropy", "gini", "error"}

    Returns
    -------
    float

    Examples
    --------
    >>> from hornbeam import stats
    >>> round(stats.information_gain([[2, 3], [4, 0], [3, 2]]), 3)
    0.247
    """
    counts = read_counts(children, "children")
    sizes = counts.sum(axis=1)
    if not sizes.all():
        raise ValueError(f"row {sizes.argmin()} of children is an empty child. Leave it out.")
    after = np.average([impurity(child, criterion) for child in counts], weights=sizes)
    # Every impurity is concave, so a gain below zero is rounding.
    return max(0.0, impurity(counts.sum(axis=0), criterion) - float(after))
