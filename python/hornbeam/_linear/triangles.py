"""Triangular factors that pass over each column which depends on those before it.

NumPy and SciPy each bring a BLAS whose idle threads spin, so the two contend when they take turns.
The large steps therefore go through NumPy, as the products before them do.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from hornbeam._linear.columns import Floats, Positions

_SMALL = 64


@dataclass(frozen=True)
class Triangle:
    """`upper.T @ upper` is the Gram matrix of the `kept` columns, each divided by its length."""

    # In Fortran order, so that no solve has to copy it.
    upper: Floats
    kept: Positions
    lengths: Floats

    @classmethod
    def of_gram(cls, gram: Floats, tolerance: float) -> "Triangle":
        """By Cholesky. A column goes if the earlier ones leave under `tolerance` of its length."""
        lengths = np.sqrt(np.maximum(gram.diagonal(), 0))
        lengths[lengths == 0] = 1
        scaled = gram / lengths
        scaled /= lengths[:, None]
        return cls(*_cholesky(scaled, tolerance), lengths)

    @classmethod
    def of_rows(cls, blocks: Iterable[Floats], width: int, tolerance: float | Floats) -> "Triangle":
        """By QR, which is slower but loses half as many digits to ill conditioning."""
        upper = np.zeros((width, width))
        for block in blocks:
            upper = np.asarray(np.linalg.qr(np.vstack([upper, block]), mode="r"))
        lengths = np.linalg.norm(upper, axis=0)
        lengths[lengths == 0] = 1
        upper, kept, least = upper / lengths, np.arange(width), np.broadcast_to(tolerance, width)
        while (is_dependent := np.abs(np.diag(upper)) < least[kept]).any():
            at = int(is_dependent.argmax())
            upper = linalg.qr_delete(np.eye(len(upper)), upper, at, which="col")[1][:-1]
            kept = np.delete(kept, at)
        return cls(np.asfortranarray(upper), kept, lengths)

    @property
    def passed(self) -> Positions:
        is_passed = np.ones(len(self.lengths), dtype=np.bool_)
        is_passed[self.kept] = False
        return is_passed.nonzero()[0]

    @property
    def shares(self) -> Floats:
        """How much of each kept column's length the earlier ones leave."""
        return np.abs(self.upper.diagonal())

    def is_conditioned(self, least: float) -> bool:
        """Whether no combination of the kept columns, of unit size, is shorter than `least`."""
        probe = np.cos(np.arange(len(self.kept)))
        # Inverse iteration. An order of magnitude is all that is needed.
        for _ in range(3 if len(probe) else 0):
            probe = self._solve(probe / math.sqrt(probe @ probe))
        return bool(math.sqrt(probe @ probe) * least**2 < 1)

    def solve(self, right: Floats) -> Floats:
        """Solve the normal equations, with zeros for the columns that were passed over."""
        lengths, solution = self.lengths[self.kept], np.zeros(right.shape)
        if len(lengths):
            solution[self.kept] = (self._solve((right[self.kept].T / lengths).T).T / lengths).T
        return solution

    def inverse_root(self) -> Floats:
        """Times its own transpose, this is the inverse of the kept columns' Gram matrix."""
        return np.asarray(_inverse(self.upper) / self.lengths[self.kept, None])

    def without_passed(self) -> "Triangle":
        return Triangle(self.upper, np.arange(len(self.kept)), self.lengths[self.kept])

    def _solve(self, right: Floats) -> Floats:
        if right.ndim == 1:
            halfway = blas.dtrsv(self.upper, right, trans=1)
            return np.asarray(blas.dtrsv(self.upper, halfway))
        return np.asarray(lapack.dpotrs(self.upper, right)[0])


def _inverse(upper: Floats) -> Floats:
    """By halves, since NumPy's `inv` takes no advantage of the zeros."""
    if len(upper) <= _SMALL:
        return np.asarray(np.linalg.inv(upper))
    half, inverse = len(upper) // 2, np.zeros(upper.shape)
    inverse[:half, :half] = first = _inverse(upper[:half, :half])
    inverse[half:, half:] = second = _inverse(upper[half:, half:])
    inverse[:half, half:] = -first @ upper[:half, half:] @ second
    return inverse


def _cholesky(gram: Floats, tolerance: float) -> tuple[Floats, Positions]:
    """Halves the matrix until the dependent columns stand alone."""
    if not (gram.diagonal() >= tolerance**2).any():
        return np.zeros((0, 0)), np.arange(0)
    with suppress(np.linalg.LinAlgError):
        lower = np.asarray(np.linalg.cholesky(gram.T), np.float64)
        if len(gram) == 1 or (lower.diagonal() >= tolerance).all():
            return lower.T, np.arange(len(gram))
    half = len(gram) // 2
    first, early = _cholesky(gram[:half, :half], tolerance)
    side = gram[early, half:]
    if len(early):
        side = blas.dtrsm(1.0, first, side, trans_a=1)
    second, late = _cholesky(gram[half:, half:] - side.T @ side, tolerance)
    upper, n_early = np.zeros((len(early) + len(late),) * 2, order="F"), len(early)
    upper[:n_early, :n_early], upper[n_early:, n_early:] = first, second
    upper[:n_early, n_early:] = side[:, late]
    return upper, np.concatenate([early, late + half])
