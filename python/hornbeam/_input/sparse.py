"""Lends the arrays of a SciPy sparse matrix to the core."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._input.vectors import is_plain_number


def is_sparse(X: object) -> bool:
    return hasattr(X, "tocsr")


def as_sparse(X: Any) -> _core.SparseMatrix:
    """A checked view of a matrix of two dimensions, with the values that `toarray` gives."""
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported: X is a complex matrix. Pass X.real.")
    if X.format not in ("csr", "csc"):
        X = X.tocsr()
    # SciPy trusts the indices, so the core checks them before SciPy reads any.
    matrix = _borrow(X)
    if not matrix.has_duplicates:
        return matrix
    # The other format is a sorted copy, in which duplicates keep their order.
    X = X.tocsc() if X.format == "csr" else X.tocsr()
    X.sum_duplicates()
    return _borrow(X)


def _borrow(X: Any) -> _core.SparseMatrix:
    values = X.data if is_plain_number(X.dtype) else X.data.astype(np.float64)
    return _core.SparseMatrix(X.shape, X.format == "csr", X.indptr, X.indices, values)
