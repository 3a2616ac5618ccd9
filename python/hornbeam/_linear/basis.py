"""The columns as the solver sees them: the intercept first, and none far from zero or unit size."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from hornbeam._linear.columns import Columns, Floats, Positions, is_increasing
from hornbeam._linear.matrices import full_columns
from hornbeam._linear.products import cross_products, has_cheap_products
from hornbeam._linear.triangles import Triangle

# As in R, a column is collinear if the earlier ones leave less than this share of its length.
COLLINEAR = 1e-7
# The share of a value that may be rounding error.
_NOISE = 1e-14
# Below this, a Gram matrix has fewer than eight digits left.
ILL_CONDITIONED = 1e-4
# Below this, a float32 Gram matrix has no digits to spare.
_ROUGH = 3e-3
_SAMPLE = 1 << 14


class Curvature(NamedTuple):
    """What each row adds to the Hessian. Without weights, they are all 1."""

    weights: Floats | None
    # Of shape (rows, classes), where each class but the first has a score.
    probabilities: Floats | None = None

    @property
    def n_scores(self) -> int:
        return 1 if self.probabilities is None else self.probabilities.shape[1] - 1

    def take(self, rows: slice) -> "Curvature":
        return Curvature(*(None if each is None else each[rows] for each in self))


@dataclass(frozen=True)
class Basis:
    """Each of `columns` is one of the model's, less its shift and then divided by its scale."""

    columns: Columns
    has_intercept: bool
    shifts: Floats
    scales: Floats
    # Whether the columns are so near to collinear that only QR can factor them.
    is_ill_conditioned: bool = False

    @classmethod
    def of(cls, columns: Columns, has_intercept: bool) -> "Basis":
        """Columns that are in order already are not copied."""
        columns = _with_full_columns_dense(columns)
        dense, scattered = columns.dense, columns.sparse
        shifts, scales = np.zeros(columns.shape[1]), np.ones(columns.shape[1])
        # Column by column in memory, where sorting and summing are quickest.
        sample = dense[:: len(dense) // 256 + 1].T.copy()
        sample.sort()
        # A value of the column itself, so that a constant column becomes exactly zero.
        middle = sample[:, sample.shape[1] // 2] * has_intercept
        spread = np.abs(sample - middle[:, None]).sum(axis=1) / sample.shape[1]
        size = np.maximum(sample[:, -1], -sample[:, 0])
        if (np.abs(middle) > 20 * spread).any() or _is_extreme(size):
            dense = dense - middle
            shifts[columns.dense_at] = middle
            scales[columns.dense_at] = _power_of_two(np.maximum(dense.max(0), -dense.min(0)))
            dense /= scales[columns.dense_at]
        if scattered is not None and _is_extreme(scattered.data):
            scales[columns.sparse_at] = _power_of_two(abs(scattered).max(axis=0).toarray().ravel())
            scattered = scattered.copy()
            scattered.data /= scales[columns.sparse_at][scattered.indices]
        columns = Columns(dense, scattered, columns.dense_at, columns.sparse_at)
        return cls(columns, has_intercept, shifts, scales)

    @property
    def n_rows(self) -> int:
        return self.columns.shape[0]

    @property
    def width(self) -> int:
        return self.columns.shape[1] + self.has_intercept

    @property
    def stride(self) -> int:
        """The step between sampled rows. An odd one seldom coincides with a period in them."""
        return max(self.n_rows // max(_SAMPLE, 16 * self.width) - 1, 0) | 1

    @property
    def has_cheap_hessian(self) -> bool:
        """Whether it costs about two gradients, as it does if the rows are short and sparse."""
        own = self.columns
        return not (len(own.dense_at) or own.sparse is None) and has_cheap_products(own.sparse)

    def take(self, rows: slice) -> "Basis":
        return replace(self, columns=self.columns.take(rows))

    def select(self, kept: Positions) -> "Basis":
        """Only these columns, by their increasing positions, in which the intercept counts."""
        if len(kept) == self.width:
            return self
        kept, own = kept[self.has_intercept :] - self.has_intercept, self.columns
        dense, scattered = np.isin(own.dense_at, kept), np.isin(own.sparse_at, kept)
        columns = Columns(
            own.dense if dense.all() else own.dense[:, dense],
            own.sparse[:, np.flatnonzero(scattered)] if scattered.any() else None,
            np.searchsorted(kept, own.dense_at[dense]),
            np.searchsorted(kept, own.sparse_at[scattered]),
        )
        return replace(self, columns=columns, shifts=self.shifts[kept], scales=self.scales[kept])

    def times(self, coefficients: Floats) -> Floats:
        product = self.columns.times(coefficients[self.has_intercept :])
        if self.has_intercept:
            product += coefficients[0]
        return product

    def transposed_times(self, values: Floats) -> Floats:
        own, product = self.columns, np.empty((self.width, *values.shape[1:]))
        product[own.dense_at + self.has_intercept] = (values.T @ own.dense).T
        if own.sparse is not None:
            product[own.sparse_at + self.has_intercept] = self._across @ values
        if self.has_intercept:
            product[0] = values.sum(axis=0)
        return product

    def factor(self, curvature: Curvature, tolerance: float = 3e-7) -> Triangle:
        """Factor the Hessian, whose coefficients go score by score."""
        if self.is_ill_conditioned:
            return self.factor_by_rows(curvature, tolerance * ILL_CONDITIONED)
        return Triangle.of_gram(self._hessian(curvature, np.float64), tolerance)

    def factor_by_rows(self, curvature: Curvature, tolerance: float | Floats) -> Triangle:
        width = self.width * curvature.n_scores
        return Triangle.of_rows(self._roots(curvature), width, tolerance)

    def factor_roughly(self, curvature: Curvature) -> Triangle | None:
        """From a sample of the rows in 32 bits, or None unless that is clearly of full rank."""
        if (
            self.is_ill_conditioned
            or self.n_rows * (self.width * curvature.n_scores) ** 2 < 1 << 22
        ):
            return None
        stride = self.stride
        rows = slice(None, None, stride)
        sample = self.take(rows) if stride > 1 else self
        hessian = sample._hessian(curvature.take(rows), np.float32) * stride
        if not np.isfinite(hessian).all():
            return None
        triangle = Triangle.of_gram(hessian, _ROUGH)
        is_sound = not len(triangle.passed) and triangle.is_conditioned(_ROUGH)
        return (
            triangle
            if is_sound and (triangle.shares > self._least_shares(triangle)).all()
            else None
        )

    def independent(self, weights: Floats | None) -> tuple["Basis", Positions, Triangle]:
        """The basis without its collinear columns, the positions of the rest, and their factor."""
        gram = self._gram(weights, np.float64)
        if not np.isfinite(gram).all():
            raise ValueError("X or the weights hold values too large to be squared. Rescale them.")
        triangle = Triangle.of_gram(gram, ILL_CONDITIONED)
        least, is_ill_conditioned = self._least_shares(triangle), False
        if not (
            triangle.is_conditioned(ILL_CONDITIONED)
            and (triangle.shares >= least[triangle.kept]).all()
            and (self._leftovers(gram, triangle, weights) < least[triangle.passed]).all()
        ):
            triangle = self.factor_by_rows(Curvature(weights), least)
            is_ill_conditioned = not triangle.is_conditioned(ILL_CONDITIONED)
        basis = replace(self.select(triangle.kept), is_ill_conditioned=is_ill_conditioned)
        return basis, triangle.kept, triangle.without_passed()

    @cached_property
    def _across(self) -> Any:
        return self.columns.sparse.T

    def _least_shares(self, triangle: Triangle) -> Floats:
        """Each column's tolerance for collinearity, raised where a shift leaves only rounding."""
        if not self.shifts.any():
            return np.full(len(triangle.lengths), COLLINEAR)
        shifted = np.concatenate([np.zeros(int(self.has_intercept)), self.shifts / self.scales])
        lengths = triangle.lengths.reshape(-1, self.width)
        noise = _NOISE * np.abs(shifted) * lengths[:, :1] / lengths
        return np.asarray(np.maximum(COLLINEAR, noise)).ravel()

    def _leftovers(self, gram: Floats, triangle: Triangle, weights: Floats | None) -> Floats:
        """The share of each passed column that the earlier ones leave, measured on the rows."""
        passed = triangle.passed
        if not len(passed):
            return np.zeros(0)
        is_earlier = np.arange(self.width)[:, None] < passed
        combinations = -triangle.solve(gram[:, passed]) * is_earlier
        combinations[passed, np.arange(len(passed))] = 1
        squares = np.zeros(len(passed))
        for rows in self._blocks(1 << 14):
            rest = self.take(rows).times(combinations) ** 2
            squares += rest.sum(axis=0) if weights is None else weights[rows] @ rest
        return np.sqrt(squares) / triangle.lengths[passed]

    def _blocks(self, size: int) -> Iterator[slice]:
        return (slice(start, start + size) for start in range(0, self.n_rows, size))

    def _hessian(self, curvature: Curvature, dtype: Any) -> Floats:
        weights, shares = curvature
        if shares is None:
            return self._gram(weights, dtype)
        n_scores, weights = curvature.n_scores, np.ones(1) if weights is None else weights
        hessian = np.zeros((n_scores + 1, self.width, n_scores + 1, self.width))
        # Summed pair by pair, a diagonal block needs no 1 − p, which would lose its digits.
        for a, b in combinations_with_replacement(range(n_scores + 1), 2):
            if a != b:
                gram = self._gram(weights * shares[:, a] * shares[:, b], dtype)
                hessian[a, :, b] = hessian[b, :, a] = -gram
                hessian[a, :, a] += gram
                hessian[b, :, b] += gram
        return hessian[1:, :, 1:].reshape(n_scores * self.width, n_scores * self.width)

    def _gram(self, weights: Floats | None, dtype: Any) -> Floats:
        """The weighted products of the columns. `dtype` is that of the dense ones' arithmetic."""
        own = self.columns
        # The intercept is computed in any case, as the first of the dense columns.
        if own.sparse is None:
            gram = cross_products(own.dense, weights, dtype=dtype)
        elif not len(own.dense_at):
            gram = cross_products(own.sparse, weights)
        else:
            gram = self._with_sparse(cross_products(own.dense, weights, dtype=dtype), weights)
        places = np.concatenate([[-1], own.dense_at, own.sparse_at])
        if not is_increasing(places):
            gram = gram[np.ix_(*[np.argsort(places)] * 2)]
        return gram if self.has_intercept else gram[1:, 1:]

    @np.errstate(over="ignore", invalid="ignore")
    def _with_sparse(self, inner: Floats, weights: Floats | None) -> Floats:
        """Border the products of the intercept and the dense columns with those of the rest."""
        own, n_dense = self.columns, len(inner)
        outer = cross_products(own.sparse, weights)
        weighted = own.dense if weights is None else own.dense * weights[:, None]
        gram = np.empty((own.shape[1] + 1, own.shape[1] + 1))
        gram[:n_dense, :n_dense], gram[n_dense:, n_dense:] = inner, outer[1:, 1:]
        gram[n_dense:, 0], gram[n_dense:, 1:n_dense] = outer[1:, 0], self._across @ weighted
        gram[:n_dense, n_dense:] = gram[n_dense:, :n_dense].T
        return gram

    def _roots(self, curvature: Curvature) -> Iterator[Floats]:
        """Blocks of rows whose Gram matrix is the Hessian."""
        for rows in self._blocks(max(2048, 2 * self.width * curvature.n_scores)):
            block, (weights, shares) = self.columns.take(rows).to_dense(), curvature.take(rows)
            if self.has_intercept:
                block = np.column_stack([np.ones(len(block)), block])
            if weights is not None:
                block = block * np.sqrt(weights)[:, None]
            if shares is None:
                yield block
                continue
            for outcome, share in zip(np.eye(shares.shape[1]), shares.T, strict=True):
                residuals = (outcome - shares)[:, 1:] * np.sqrt(share)[:, None]
                yield (residuals[:, :, None] * block[:, None, :]).reshape(len(block), -1)


def _with_full_columns_dense(columns: Columns) -> Columns:
    """Store nearly full sparse columns as dense ones, which are quicker and can be shifted."""
    if columns.sparse is None:
        return columns
    is_full = full_columns(columns.sparse, 1 / 4)
    if not is_full.any():
        return columns
    full, rest = np.flatnonzero(is_full), np.flatnonzero(~is_full)
    return Columns(
        np.hstack([columns.dense, columns.sparse[:, full].toarray()]),
        columns.sparse[:, rest] if len(rest) else None,
        np.concatenate([columns.dense_at, columns.sparse_at[full]]),
        columns.sparse_at[rest],
    )


def _is_extreme(values: Floats) -> bool:
    # In blocks, which stay in the cache.
    for start in range(0, len(values), 1 << 15):
        sizes = np.abs(values[start : start + (1 << 15)])
        if sizes.max() > 1e12 or (sizes.min() < 1e-12 and sizes[sizes < 1e-12].any()):
            return True
    return False


def _power_of_two(sizes: Floats) -> Floats:
    """A power of two near each size, since dividing by it is exact."""
    return np.ldexp(0.5, np.frexp(sizes)[1])
