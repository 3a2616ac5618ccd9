"""The products that take most of a linear model's time, each by the core or by BLAS."""

from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._input.sparse import is_sparse
from hornbeam._linear.columns import Floats
from hornbeam._linear.matrices import by_rows, lines_of, shifted

# Among more columns than this, BLAS is quicker than the core.
_NARROW = 48
# The products of a sparse row with more entries than this take as long as several sweeps.
_SHORT_ROW = 32
# A block of this many values stays in the cache.
_BLOCK = 1 << 17


def cross_products(
    matrix: Any,
    weights: Floats | None,
    centres: Floats | None = None,
    targets: Floats | None = None,
    *,
    dtype: Any = np.float64,
    threads: int | None = None,
) -> Floats:
    """Weighted sums of the products of a one, any target, and the columns less `centres`.

    `dtype` is the least precision that will do.
    """
    weights, targets = (x if x is None else np.ascontiguousarray(x) for x in (weights, targets))
    n_columns = matrix.shape[1]
    if is_sparse(matrix):
        rows = by_rows(matrix) if centres is None else shifted(by_rows(matrix), centres)
        return _core.sparse_products(lines_of(rows), n_columns, targets, weights, threads)
    if n_columns > _NARROW:
        return _by_blas(matrix, weights, centres, targets, dtype)
    matrix = matrix if matrix.flags.forc else np.ascontiguousarray(matrix)
    centres = np.zeros(n_columns) if centres is None else centres
    return _core.dense_products(matrix, centres, targets, weights)


def has_cheap_products(matrix: Any) -> bool:
    """Whether `cross_products` costs only a few sweeps over the columns, and is no larger."""
    n_rows, n_columns = matrix.shape
    if is_sparse(matrix):
        return bool(4 * n_columns**2 <= matrix.nnz <= _SHORT_ROW * n_rows)
    return bool(n_columns <= min(_NARROW, n_rows // 4))


def sparse_times(X: Any, coefficients: Floats, threads: int | None) -> Floats | None:
    """The product of an unchecked matrix with a vector, or None if it is unusual or malformed."""
    is_usual = (
        X.format in ("csr", "csc")
        and X.shape[1] == len(coefficients)
        and X.indices.dtype == X.indptr.dtype == np.int32
        and X.indices.ndim == X.indptr.ndim == X.data.ndim == 1
        and is_plain_floats(X.data)
    )
    if not is_usual:
        return None
    product = np.zeros(X.shape[0])
    is_sound = _core.add_sparse_times(
        lines_of(X), X.format == "csr", coefficients, product, threads
    )
    return product if is_sound else None


def is_plain_floats(X: Any) -> bool:
    """Whether this is an array that the core can take as it is."""
    is_floats = type(X) is np.ndarray and (X.dtype == np.float64 or X.dtype == np.float32)
    return bool(is_floats and X.flags.forc and X.flags.aligned)


@np.errstate(over="ignore", invalid="ignore")
def _by_blas(
    matrix: Any, weights: Floats | None, centres: Floats | None, targets: Floats | None, dtype: Any
) -> Floats:
    n_rows, first = len(matrix), 1 if targets is None else 2
    side = first + matrix.shape[1]
    sums = np.zeros((side, side))
    if weights is None and centres is None and targets is None and matrix.dtype == dtype:
        sums[0, 0], sums[1:, 1:] = n_rows, matrix.T @ matrix
        sums[0, 1:] = sums[1:, 0] = np.ones(n_rows) @ matrix
        return sums
    size = max(_BLOCK // side, 4 * side, 1024)
    order: Any = "F" if matrix.flags.f_contiguous else "C"
    buffer = np.empty((min(size, n_rows), side), dtype, order)
    for start in range(0, n_rows, size):
        rows, block = slice(start, start + size), buffer[: n_rows - start]
        block[:, 0], block[:, first:] = 1, matrix[rows]
        if targets is not None:
            block[:, 1] = targets[rows]
        if centres is not None:
            block[:, first:] -= centres
        if weights is not None and (weights[rows] != 1).any():
            block *= np.sqrt(weights[rows], dtype=dtype)[:, None]
        sums += block.T @ block
    return sums
