"""Reads and checks the arguments that the statistics share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._base.settings import Real
from hornbeam._input import PerRow
from hornbeam._input.frames import as_frame
from hornbeam._input.per_row import read_per_row
from hornbeam._input.vectors import as_array

Floats = NDArray[np.float64]


def read_column(values: Any, name: str) -> PerRow:
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise TypeError(f"{name} must be a list, an array or a series, not {values!r}.")
    if len(values) == 0:
        raise ValueError(f"{name} is empty. Pass at least one value.")
    return read_per_row(name, values, len(values))


def read_counts(table: object, name: str) -> Floats:
    if (frame := as_frame(table)) is not None:
        frame.load(frame.names)
        columns = [PerRow(frame.vector(each), f"column {each!r} of {name}") for each in frame.names]
    else:
        array = as_array(table, name)
        by_column = list(array.T) if array.ndim == 2 else []
        columns = [read_column(each, f"column {at} of {name}") for at, each in enumerate(by_column)]
    if not columns or len(columns[0]) == 0:
        raise ValueError(f"{name} must be rows of counts, such as [[23, 117], [6, 210]].")
    return np.column_stack([column.amounts() for column in columns])


def check_level(level: object) -> float:
    checked = Real(above=0).check("level", level)
    if checked >= 1:
        raise ValueError(f"level must be below 1, such as 0.95, not {level!r}.")
    return checked
