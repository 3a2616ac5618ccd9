"""The columns of a linear model for some rows, kept in a dense part and a sparse one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.float64]
Positions = NDArray[np.intp]


@dataclass(frozen=True)
class Columns:
    """A finite float64 matrix, without the intercept. It may borrow X, so it is never written to.

    Attributes
    ----------
    dense : ndarray
    sparse : scipy.sparse.csr_array or None
        Indicators, their interactions, and the columns of a sparse X. None if there are none.
    dense_at, sparse_at : ndarray
        Where each part's columns stand among all the columns.
    """

    dense: Floats
    sparse: Any
    dense_at: Positions
    sparse_at: Positions

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dense), len(self.dense_at) + len(self.sparse_at)

    def times(self, coefficients: Floats) -> Floats:
        """The product with a vector, or with a matrix that has a row for each column."""
        if self.sparse is None:
            return self.dense @ coefficients[self.dense_at]
        product: Floats = self.sparse @ coefficients[self.sparse_at]
        if len(self.dense_at):
            product += self.dense @ coefficients[self.dense_at]
        return product

    @np.errstate(all="ignore")
    def totals(self, weights: Floats | None) -> Floats:
        """The sum of the weights, and then each column's weighted sum."""
        weights = np.ones(len(self.dense)) if weights is None else weights
        totals = np.full(1 + self.shape[1], weights.sum())
        # Unlike BLAS, this gives the same bits on any number of threads.
        totals[1 + self.dense_at] = np.einsum("r,rc->c", weights, self.dense)
        if self.sparse is not None:
            totals[1 + self.sparse_at] = weights @ self.sparse
        return totals

    def take(self, rows: slice | NDArray[Any]) -> "Columns":
        dense = self.dense[rows]
        # BLAS cannot read a view that skips rows of a Fortran array.
        dense = dense if dense.flags.forc else dense.copy(order="K")
        scattered = None if self.sparse is None else self.sparse[rows]
        return Columns(dense, scattered, self.dense_at, self.sparse_at)

    def to_dense(self) -> Floats:
        if self.sparse is None and is_increasing(self.dense_at):
            return self.dense
        matrix = np.empty(self.shape, order="F")
        matrix[:, self.dense_at] = self.dense
        if self.sparse is not None:
            matrix[:, self.sparse_at] = self.sparse.toarray()
        return matrix

    def matrix(self) -> Any:
        """One matrix: dense or, where under a quarter of the entries are stored, sparse."""
        n_rows, n_columns = self.shape
        if self.sparse is None or 4 * (self.dense.size + self.sparse.nnz) >= n_rows * n_columns:
            return self.to_dense()
        both, places = self.sparse, np.concatenate([self.dense_at, self.sparse_at])
        if len(self.dense_at):
            both = sparse.hstack([sparse.csr_array(self.dense), both], format="csr")
        return both if is_increasing(places) else both[:, np.argsort(places)]


def is_increasing(places: Positions) -> bool:
    return bool((places[1:] > places[:-1]).all())
