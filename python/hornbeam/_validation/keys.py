"""Groups and times as numbers that do not depend on the batch that a row comes in."""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam._input import PerRow
from hornbeam._input.parsing import as_datetimes
from hornbeam._input.vectors import as_vector, is_text

Hashes = NDArray[np.uint64]


class RowKeys(NamedTuple):
    """A hash of each row's group, and its time. Either may not have been given."""

    groups: Hashes | None = None
    times: NDArray[np.float64] | None = None

    @classmethod
    def of(cls, per_row: Mapping[str, PerRow]) -> "RowKeys":
        groups, time = per_row.get("groups"), per_row.get("time")
        for argument in (groups, time):
            if argument is not None:
                argument.refuse_missing()
        return cls(
            None if groups is None else _hashes(groups.values),
            None if time is None else _numbers(as_instants(time).values),
        )


def as_instants(time: PerRow) -> PerRow:
    if not is_text(time.vector):
        return time
    if (instants := as_datetimes(time.vector)) is None:
        raise ValueError(
            f"{time.label} is text, whose order need not be that of time. "
            "Convert it to dates or numbers."
        )
    return replace(time, vector=as_vector(instants, time.label))


def mixed(values: Hashes, seed: int) -> Hashes:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    values = values + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    return values ^ (values >> np.uint64(31))


def bits_of(values: NDArray[Any]) -> Hashes:
    # Adding zero turns -0.0 into 0.0.
    return (_numbers(values) + 0.0).view(np.uint64)


def _numbers(values: NDArray[Any]) -> NDArray[np.float64]:
    if (kind := values.dtype.kind) in "mM":
        values = values.astype(f"{kind}8[us]").view(np.int64)
    return values.astype(np.float64)


def _hashes(values: NDArray[Any]) -> Hashes:
    if values.dtype.kind in "iu":
        # Large ids that are near each other would round to one float.
        return np.where(values < 2**53, bits_of(values), values.astype(np.uint64))
    if values.dtype.kind in "fbmM":
        return bits_of(values)
    return np.fromiter((zlib.crc32(str(each).encode()) for each in values.tolist()), np.uint64)
