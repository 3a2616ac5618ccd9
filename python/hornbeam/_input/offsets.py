"""The offset and exposure that a model fitted with them needs again to predict."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._input import read_prediction_with
from hornbeam._input.frames import as_frame
from hornbeam._input.per_row import ColumnNames, split_columns
from hornbeam._input.records import wrap_mapping

_Floats = NDArray[np.float64]

# The per-row arguments of `fit` without which a model cannot predict.
NEEDED_AGAIN = ("exposure", "offset")


class Predictor(Protocol):
    """What a model reads, and how many scores it gives."""

    @property
    def schema(self) -> _core.Schema: ...
    @property
    def n_outputs(self) -> int: ...
    @property
    def n_classes(self) -> int | None: ...


@dataclass(frozen=True)
class Adjustment:
    """Offsets and exposure for predictions: a row for each row of X, by one or all outputs."""

    offsets: _Floats | None = None
    exposure: _Floats | None = None

    def shift(self, raw: _Floats) -> _Floats:
        return raw if self.offsets is None else np.ascontiguousarray(raw + self.offsets)

    def scale(self, means: _Floats) -> _Floats:
        return means if self.exposure is None else means * self.exposure


def check_offset_columns(n_columns: int, n_outputs: int, n_classes: int, label: str = "") -> None:
    # The softmax ignores what is added to every class alike.
    if n_columns != n_outputs and (n_columns != 1 or n_classes > 2):
        raise ValueError(
            f"{label}offset must have a column for each raw score, which makes {n_outputs}, "
            f"but it has {n_columns}."
        )


def read_adjusted(
    X: object,
    given: Mapping[str, object],
    needs: Mapping[str, ColumnNames],
    model: Predictor,
    threads: int,
    owner: str,
    warn: bool = True,
) -> tuple[_core.Table, Adjustment]:
    """Read rows, with each needed argument from `given` or else from the columns named in fit."""
    X = wrap_mapping(X)
    per_row = with_needs(X, given, needs, owner)
    rows = read_prediction_with(X, per_row, model.schema, threads=threads, owner=owner, warn=warn)
    offsets = exposure = None
    if "offset" in needs:
        offsets = np.atleast_2d(rows.per_row["offset"].numbers().T).T
        # A number, such as 0, serves for every output.
        if not np.isscalar(per_row["offset"]) or rows.per_row["offset"].column is not None:
            check_offset_columns(offsets.shape[1], model.n_outputs, model.n_classes or 0)
    if "exposure" in needs:
        exposure = rows.per_row["exposure"].amounts()[:, None]
    return rows.table, Adjustment(offsets, exposure)


def with_needs(
    X: object, given: Mapping[str, object], needs: Mapping[str, ColumnNames], owner: str
) -> dict[str, object]:
    """The arguments that were given, and the columns of X for any others that the model needs."""
    per_row = {name: value for name, value in given.items() if value is not None}
    for name in NEEDED_AGAIN:
        if name in per_row and name not in needs:
            raise ValueError(f"{owner} was fitted without an {name}. Leave {name}= out.")
    for name, source in needs.items():
        if name not in per_row:
            per_row[name] = _in_table(X, name, source, owner)
    return split_columns(X, per_row, ["offset"])


def _in_table(X: object, name: str, source: ColumnNames, owner: str) -> object:
    frame, columns = as_frame(X), [source] if isinstance(source, str) else source
    if frame is not None and columns and all(column in frame for column in columns):
        return source
    other_way = "" if source is None else f", or a table with the column {source!r}"
    raise ValueError(
        f"{owner} was fitted with an {name}, and needs it to predict. Pass {name}={other_way}."
    )
