"""Operations that are the same on a dense matrix and a sparse one, which they keep sparse."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from hornbeam import _core
from hornbeam._input.sparse import is_sparse
from hornbeam._linear.columns import Floats

# Below this share of a column's mean square, its variance is rounding.
_CONSTANT = 1e-12
# A block of this many values stays in the cache.
_BLOCK = 1 << 18
_SAMPLED_ROWS = 2048


def centres_of(matrix: Any, shares: Floats) -> Floats:
    """The columns' means, but zero for those that are mostly zeros of a sparse matrix.

    Such a column's mean is small beside its spread, so it loses no digits by being left alone.
    """
    if not is_sparse(matrix):
        # A centre need not be exact, so a block of 32-bit columns is not widened for it.
        means, shares = np.zeros(matrix.shape[1]), shares.astype(matrix.dtype, copy=False)
        for rows in blocks(matrix, len(matrix)):
            means += shares[rows] @ matrix[rows]
        return means
    is_full = full_columns(matrix, 1 / 2)
    return np.where(is_full, shares @ matrix if is_full.any() else 0.0, 0.0)


def full_columns(matrix: Any, share: float) -> NDArray[np.bool_]:
    """Which columns of a sparse matrix are stored in more than this share of the rows.

    They are counted only if the first rows have one, as they do if any is all but complete.
    """
    n_rows, n_columns = matrix.shape
    if matrix.format == "csc":
        return np.asarray(np.diff(matrix.indptr) > share * n_rows)

    def among_first(count: int) -> NDArray[np.bool_]:
        counts = np.bincount(matrix.indices[: matrix.indptr[count]], minlength=n_columns)
        return np.asarray(counts > share * count)

    is_full = among_first(min(n_rows, _SAMPLED_ROWS))
    return among_first(n_rows) if n_rows > _SAMPLED_ROWS and is_full.any() else is_full


def canonical(matrix: Any) -> Any:
    """A CSR or CSC matrix as an array of 64-bit floats, sorted and with no place stored twice."""
    matrix = (sparse.csr_array if matrix.format == "csr" else sparse.csc_array)(matrix)
    matrix.data = matrix.data.astype(np.float64, copy=False)
    # SciPy's own test takes three times as long.
    indices, is_fall = matrix.indices, np.zeros(len(matrix.indices) + 1, np.bool_)
    np.less_equal(indices[1:], indices[:-1], out=is_fall[1:-1])
    is_fall[matrix.indptr] = False
    if is_fall.any():
        matrix = matrix.copy()
        matrix.sum_duplicates()
    matrix.has_canonical_format = True
    return matrix


def by_rows(matrix: Any) -> Any:
    """A CSC array as a CSR array, several times sooner than SciPy. Any other is left as it is."""
    if not is_sparse(matrix) or matrix.format == "csr":
        return matrix
    columns = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
    starts, positions, values = _core.sparse_rows(lines_of(columns), matrix.shape[0])
    kind = matrix.indptr.dtype
    indices = positions.view(kind) if kind == np.int32 else positions.astype(kind)
    return sparse.csr_array((values, indices, starts.astype(kind)), shape=matrix.shape)


def shifted(matrix: Any, centres: Floats, order: Any = "K") -> Any:
    """Subtract `centres` from each row, in float64. A dense result is a copy, in `order`."""
    if not is_sparse(matrix):
        if matrix.dtype == np.float64:
            return np.subtract(matrix, centres, order=order)
        # Widening on the way would take longer.
        matrix = matrix.astype(np.float64, order=order)
        matrix -= centres
        return matrix
    if not centres.any():
        return matrix
    ones = sparse.csr_array(np.ones((matrix.shape[0], 1)))
    return matrix - ones @ sparse.csr_array([centres])


def standardised(matrix: Any, centres: Floats, factors: Floats) -> Any:
    """Shifted and then multiplied by `factors`, row by row in memory."""
    if is_sparse(matrix):
        matrix = shifted(matrix, centres)
        values = factors.take(matrix.indices)
        return _with_values(matrix, np.multiply(values, matrix.data, out=values))
    result = np.empty(matrix.shape)
    for rows in blocks(matrix, matrix.shape[0]):
        np.subtract(matrix[rows], centres, out=result[rows])
        result[rows] *= factors
    return result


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
    for rows in blocks(matrix, len(matrix)):
        block = matrix[rows] if centres is None else shifted(matrix[rows], centres)
        means += shares[..., rows] @ block
        mean_squares += shares[..., rows] @ (block * block)
    return spreads_of(means, mean_squares)


def squared_lengths(matrix: Any) -> Floats:
    """The squared Euclidean norm of each row."""
    if is_sparse(matrix):
        return np.asarray(_squares(matrix) @ np.ones(matrix.shape[1]))
    return np.asarray(np.einsum("ij,ij->i", matrix, matrix))


def reciprocal(values: Floats) -> Floats:
    """1 / value, or zero where the value is zero."""
    return np.asarray(np.divide(1, values, out=np.zeros(values.shape), where=values > 0))


def dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if is_sparse(matrix) else matrix)


def lines_of(matrix: Any) -> Any:
    """The rows of an array or a CSR array, or the columns of a CSC one, as the core takes them."""
    if not is_sparse(matrix):
        return np.ascontiguousarray(matrix)
    indices, values = _plain(matrix.indices), _plain(matrix.data)
    positions = indices.view(np.uint32) if indices.dtype == np.int32 else indices.astype(np.uint32)
    return matrix.indptr.astype(np.uintp), positions, values


def blocks(matrix: Any, n_rows: int) -> Iterator[slice]:
    """Slices of rows that fit in the cache. A sparse matrix is quickest in one slice."""
    size = max(n_rows if is_sparse(matrix) else _BLOCK // (matrix.shape[1] + 2), 1024)
    return (slice(start, start + size) for start in range(0, n_rows, size))


def _plain(values: NDArray[Any]) -> NDArray[Any]:
    return values if values.flags.c_contiguous and values.flags.aligned else values.copy()


def _squares(matrix: Any) -> Any:
    return _with_values(matrix, matrix.data**2)


def _with_values(matrix: Any, values: Floats) -> Any:
    """A sparse matrix with other entries in the same places. SciPy's constructor is slow."""
    other = object.__new__(type(matrix))
    vars(other).update(vars(matrix), data=values)
    return other
