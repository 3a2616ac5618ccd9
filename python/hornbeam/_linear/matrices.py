"""Operations that are the same on a dense matrix and a sparse one, which they keep sparse."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from hornbeam._input.sparse import is_sparse
from hornbeam._linear.columns import Floats

# Below this share of a column's mean square, its variance is rounding.
_CONSTANT = 1e-12
# A block of this many values stays in the cache.
_BLOCK = 1 << 18


def centres_of(matrix: Any, shares: Floats) -> Floats:
    """The columns' means, but zero for those that are mostly zeros of a sparse matrix.

    Such a column's mean is small beside its spread, so it loses no digits by being left alone.
    """
    if not is_sparse(matrix):
        # A centre need not be exact, so a block of 32-bit columns is not widened for it.
        means, shares = np.zeros(matrix.shape[1]), shares.astype(matrix.dtype, copy=False)
        for rows in _blocks(matrix, len(matrix)):
            means += shares[rows] @ matrix[rows]
        return means
    is_full = 2 * np.bincount(matrix.indices, minlength=matrix.shape[1]) > matrix.shape[0]
    return np.where(is_full, shares @ matrix if is_full.any() else 0.0, 0.0)


def shifted(matrix: Any, centres: Floats, order: Any = "K") -> Any:
    """Less `centres` in each row, in 64 bits. An array is always new, and has this order."""
    if not is_sparse(matrix):
        if matrix.dtype == np.float64:
            return np.subtract(matrix, centres, order=order)
        # Widening on the way would take longer.
        matrix = matrix.astype(np.float64, order=order)
        matrix -= centres
        return matrix
    if not centres.any():
        return matrix
    return matrix - sparse.csr_array(np.ones((matrix.shape[0], 1))) @ sparse.csr_array([centres])


def standardised(matrix: Any, centres: Floats, factors: Floats) -> Any:
    """Shifted and then multiplied by `factors`, row by row in memory."""
    if is_sparse(matrix):
        matrix = shifted(matrix, centres)
        return _with_values(matrix, matrix.data * factors[matrix.indices])
    result = np.empty(matrix.shape)
    for rows in _blocks(matrix, matrix.shape[0]):
        np.subtract(matrix[rows], centres, out=result[rows])
        result[rows] *= factors
    return result


@np.errstate(over="ignore", invalid="ignore")
def cross_products(
    matrix: Any,
    centres: Floats | None,
    targets: Floats,
    weights: Floats,
    rows: NDArray[Any] | None = None,
) -> Floats:
    """Weighted sums of the products of the shifted columns, the target and a one, over `rows`."""
    sums = np.zeros((matrix.shape[1] + 2,) * 2)
    for span in _blocks(matrix, len(weights if rows is None else rows)):
        some = span if rows is None else rows[span]
        block, roots = _rows_of(matrix, some), np.sqrt(weights[some])
        block = block if centres is None else shifted(block, centres)
        ends = np.array([targets[some] * roots, roots])
        if (roots != 1).any():
            block = block * roots[:, None]
        across = block.T
        sums[:-2, :-2] += dense(across @ block)
        sums[:-2, -2:] += across @ ends.T
        sums[-2:, -2:] += ends @ ends.T
    sums[-2:, :-2] = sums[:-2, -2:].T
    return sums


def sparse_products(matrix: Any, weights: Floats | None) -> Floats:
    """The weighted products of a CSR array's columns. In blocks, the rows stay in the cache."""
    sums = np.zeros((matrix.shape[1],) * 2)
    for rows in _blocks(matrix, matrix.shape[0]):
        block = weighted = _rows_of(matrix, rows)
        if weights is not None:
            factors = np.repeat(weights[rows], np.diff(block.indptr))
            weighted = _with_values(block, block.data * factors)
        sums += (weighted.T.tocsr() @ block).toarray()
    return sums


def spreads_of(means: Floats, mean_squares: Floats, size: Floats | None = None) -> Floats:
    """Standard deviations, exactly zero for constant columns. Rounding is relative to `size`."""
    if not np.isfinite(mean_squares).all():
        raise ValueError("X or y holds numbers too large to square. Rescale them.")
    variances = mean_squares - means**2
    is_varied = variances > _CONSTANT * (mean_squares if size is None else size)
    return np.sqrt(np.where(is_varied, variances, 0))


@np.errstate(over="ignore", invalid="ignore")
def column_spreads(matrix: Any, shares: Floats, centres: Floats | None = None) -> Floats:
    """Standard deviations under each row of `shares`. Without `centres`, means must be small."""
    if is_sparse(matrix):
        across = (matrix if centres is None else shifted(matrix, centres)).T
        return spreads_of((across @ shares.T).T, (_squares(across) @ shares.T).T)
    means, mean_squares = np.zeros((2, *shares.shape[:-1], matrix.shape[1]))
    for rows in _blocks(matrix, len(matrix)):
        block = matrix[rows] if centres is None else shifted(matrix[rows], centres)
        means += shares[..., rows] @ block
        mean_squares += shares[..., rows] @ (block * block)
    return spreads_of(means, mean_squares)


def squared_lengths(matrix: Any) -> Floats:
    """Those of the rows."""
    if is_sparse(matrix):
        return np.asarray(_squares(matrix) @ np.ones(matrix.shape[1]))
    return np.asarray(np.einsum("ij,ij->i", matrix, matrix))


def reciprocal(values: Floats) -> Floats:
    """Zero where the value is."""
    return np.asarray(np.divide(1, values, out=np.zeros(values.shape), where=values > 0))


def dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if is_sparse(matrix) else matrix)


def lines_of(matrix: Any) -> Any:
    """The rows of an array or a CSR array, as the core takes them."""
    if not is_sparse(matrix):
        return np.ascontiguousarray(matrix)
    rows = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
    values = np.require(rows.data, requirements=["C", "A"])
    return rows.indptr.astype(np.uintp), rows.indices.astype(np.uint32), values


def _squares(matrix: Any) -> Any:
    return _with_values(matrix, matrix.data**2)


def _with_values(matrix: Any, values: Floats) -> Any:
    """A sparse matrix with other entries in the same places. SciPy's constructor is slow."""
    other = copy.copy(matrix)
    other.data = values
    return other


def _rows_of(matrix: Any, rows: slice | NDArray[Any]) -> Any:
    is_all = isinstance(rows, slice) and not rows.start and rows.stop >= matrix.shape[0]
    return matrix if is_all else matrix[rows]


def _blocks(matrix: Any, n_rows: int) -> Iterator[slice]:
    size = max(_BLOCK // (matrix.shape[1] + 2), 1024)
    if is_sparse(matrix):
        # Each block's products fill a square of the columns, so it must not be small beside that.
        size = max(_BLOCK // 16, matrix.shape[1] ** 2 // 16)
    return (slice(start, start + size) for start in range(0, n_rows, size))
