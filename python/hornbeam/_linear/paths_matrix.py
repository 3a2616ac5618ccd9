"""Operations that are the same on a dense matrix and a sparse one, which they keep sparse."""

from typing import Any

import numpy as np
from scipy import sparse

from hornbeam._linear.columns import Floats

# Below this share of a column's mean square, its variance is rounding.
_CONSTANT = 1e-12


def centres_of(matrix: Any, shares: Floats) -> Floats:
    """The columns' means, but zero for those that are mostly zeros of a sparse matrix.

    Such a column's mean is small beside its spread, so it loses no digits by being left alone.
    """
    means = np.asarray(shares @ matrix)
    if sparse.issparse(matrix):
        means[2 * np.diff(matrix.tocsc().indptr) <= matrix.shape[0]] = 0
    return means


def shifted(matrix: Any, centres: Floats) -> Any:
    """A new matrix, less `centres` in each row."""
    if not sparse.issparse(matrix):
        return matrix - centres
    return matrix - sparse.csc_array(np.ones((matrix.shape[0], 1))) @ sparse.csc_array([centres])


def spreads_of(means: Floats, mean_squares: Floats, size: Floats | None = None) -> Floats:
    """Standard deviations, exactly zero for constant columns. Rounding is relative to `size`."""
    if not np.isfinite(mean_squares).all():
        raise ValueError("X or y holds numbers too large to square. Rescale them.")
    variances = mean_squares - means**2
    is_varied = variances > _CONSTANT * (mean_squares if size is None else size)
    return np.sqrt(np.where(is_varied, variances, 0))


def column_spreads(matrix: Any, shares: Floats) -> Floats:
    """The standard deviations of roughly centred columns, under each row of `shares`."""
    with np.errstate(over="ignore", invalid="ignore"):
        return spreads_of(shares @ matrix, shares @ (matrix * matrix))


def reciprocal(values: Floats) -> Floats:
    """Zero where the value is."""
    return np.asarray(np.divide(1, values, out=np.zeros_like(values), where=values > 0))


def dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def lines_of(matrix: Any) -> Any:
    """The rows, as the core takes them."""
    if not sparse.issparse(matrix):
        return np.ascontiguousarray(matrix)
    rows = matrix.tocsr()
    rows.sum_duplicates()
    return rows.indptr.astype(np.uintp), rows.indices.astype(np.uint32), rows.data
