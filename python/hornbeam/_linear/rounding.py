"""Makes exactly constant the columns that vary only by rounding, such as a sum of shares.

Standardised, their rounding errors would be fitted like any feature, with enormous coefficients.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._linear.columns import Columns, Floats
from hornbeam._linear.matrices import full_columns

# The range that rounding explains, as a share of a column's size, in 64-bit and in 32-bit floats.
_ROUNDING, _FLOAT32_ROUNDING = 2.0**-46, 2.0**-20
# What is left of a difference that should be zero has no more bits than this. A measurement in
# tiny units has all of its own.
_BITS_OF_A_RESIDUE = 16
_SAMPLED_ROWS = 32


def without_rounding(columns: Columns, weights: Floats | None) -> Columns:
    """Make such columns constant, going by the rows of positive weight. Copies only if so."""
    dense, scattered, n_rows = columns.dense, columns.sparse, len(columns.dense)
    live: Any = slice(None) if weights is None or weights.all() else np.flatnonzero(weights)
    n_live = n_rows if isinstance(live, slice) else len(live)

    few = slice(None, None, n_live // _SAMPLED_ROWS + 1)
    sample = dense[few if isinstance(live, slice) else live[few]]
    for at in np.flatnonzero(_is_narrow(sample, _FLOAT32_ROUNDING) | _is_tiny(sample)):
        if (value := _constant_of(dense[live, at])) is not None:
            dense = dense.copy(order="K") if dense is columns.dense else dense
            dense[live, at] = value

    if scattered is not None:
        full = np.flatnonzero(full_columns(scattered, (n_live - 0.5) / n_rows))
        block = scattered[:, full].toarray().T if len(full) else []
        for at, values in zip(full, block, strict=True):
            if (value := _constant_of(values[live])) is not None:
                scattered = scattered.copy() if scattered is columns.sparse else scattered
                is_near = np.abs(scattered.data - value) <= _FLOAT32_ROUNDING * (abs(value) or 1)
                scattered.data[is_near & (_entry_columns(scattered) == at)] = value
    return replace(columns, dense=dense, sparse=scattered)


def _is_narrow(values: Floats, share: float) -> Any:
    """Whether each column's range is within rounding of its size. Never true of zeros."""
    low, high = values.min(axis=0), values.max(axis=0)
    return high / 2 - low / 2 < share / 2 * np.abs(high)


def _is_tiny(values: Floats) -> Any:
    return np.abs(values).max(axis=0) < _FLOAT32_ROUNDING


def _constant_of(values: Floats) -> float | None:
    """The one value of a column that varies, but only by rounding."""
    if (values == values[0]).all():
        return None
    if _is_tiny(values):
        scaled = np.ldexp(values, _BITS_OF_A_RESIDUE - np.frexp(np.abs(values).max())[1])
        if (scaled == np.rint(scaled)).all():
            return 0.0
    if not _is_narrow(values, _FLOAT32_ROUNDING):
        return None
    # Whole numbers, such as times and serial numbers, are exact while floats can hold them.
    if abs(values[0]) <= 2**53 and (values == np.rint(values)).all():
        return None
    with np.errstate(over="ignore"):
        is_float32 = (values == values.astype(np.float32)).all()
    return float(np.median(values)) if is_float32 or _is_narrow(values, _ROUNDING) else None


def _entry_columns(matrix: Any) -> NDArray[Any]:
    if matrix.format == "csr":
        return np.asarray(matrix.indices)
    return np.repeat(np.arange(matrix.shape[1]), np.diff(matrix.indptr))
