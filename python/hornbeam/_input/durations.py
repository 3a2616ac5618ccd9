"""The target of a survival model, as columns: the time, the event and the event's earliest time.

The last two may be left out. The time is when the event was seen, or else when observation ended.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._input.per_row import Columns, split_columns

_Floats = NDArray[np.float64]

_WORDINGS = {
    r"\by\[1\]": "event",
    r"\by\[2\]": "earliest",
    r", or use a classifier": "",
    r"Pass y=.*, or leave the column out": "Pass its name in place of its values, or leave it out",
    r"y has the shape .*, but the training rows have \d targets": (
        "it must have event and earliest just where the training rows do, as in (X, y, event)"
    ),
}


def as_target(X: object, y: Any, event: object = None, earliest: object = None) -> object:
    """These arguments as one unread `y`."""
    if fields := getattr(getattr(y, "dtype", None), "names", None):
        if len(fields) != 2 or sorted(y.dtype[name].kind == "b" for name in fields) != [0, 1]:
            raise ValueError(
                f"a structured y needs a Boolean event and a time, but has the type {y.dtype}."
            )
        y = Columns(y[name] for name in sorted(fields, key=lambda name: y.dtype[name].kind == "b"))
    y = split_columns(X, {"y": y, "event": event, "earliest": earliest}, ["y"])["y"]
    columns = list(y) if isinstance(y, Columns) else [y]
    for position, (name, value) in enumerate({"event": event, "earliest": earliest}.items(), 1):
        if value is None:
            continue
        if y is None or len(columns) > position:
            raise ValueError(f"{name} goes with a y of times alone. Leave it out, or change y.")
        if len(columns) < position:
            raise ValueError("earliest needs event, which is true for the rows that have had one.")
        columns.append(value)
    if len(columns) > 1 and all(isinstance(each, str) for each in columns):
        return columns
    return Columns(columns) if len(columns) > 1 else y


@contextmanager
def naming_durations() -> Iterator[None]:
    """Reword the messages about a regressor's targets, which suit a time and an event badly."""
    try:
        yield
    except (TypeError, ValueError) as error:
        message = str(error)
        for pattern, wording in _WORDINGS.items():
            message = re.sub(pattern, wording, message)
        error.args = error.args if message == str(error) else (message,)
        raise


def unpack(targets: NDArray[Any]) -> tuple[_Floats, NDArray[np.bool_], _Floats]:
    """Each row's time, whether it is an event, and the start of its range, or else its time."""
    times, *others = targets.reshape(len(targets), -1).T
    is_event = others[0] != 0 if others else np.ones(len(times), np.bool_)
    if len(others) < 2:
        return times, is_event, times
    return times, is_event, np.asarray(np.where(is_event, others[1], times))


def first_fault(targets: NDArray[Any], objective: str | None = None) -> tuple[int, str] | None:
    """The first row that is not a valid target, or that the objective cannot fit, and why.

    The message has a place for the row's number.
    """
    columns = targets.reshape(len(targets), -1)
    if columns.shape[1] > 3:
        return 0, f"y has {columns.shape[1]} columns, but takes only time, event and earliest."
    times, is_event, starts = unpack(targets)
    faults = {
        "the time is negative in row {:,}. Measure it from the start of observation.": times < 0,
        "event is neither 0 nor 1 in row {:,}. Make it true where the event ended the time, and "
        "false where the row is censored.": ~np.isin(columns[:, 1:2], (0, 1)).all(axis=1),
        "earliest is negative or after the time in row {:,}. An event lies between earliest and "
        "y.": (starts < 0) | (starts > times),
    }
    if objective == "cox":
        faults[
            "earliest is before the time in row {:,}, but objective='cox' needs the exact time of "
            "each event. Use objective='aft'."
        ] = starts < times
    elif objective == "aft":
        faults[
            "the event is at time 0 in row {:,}, but objective='aft' fits the logarithm of the "
            "time. Give such rows a small time, such as half a unit, or use objective='cox'."
        ] = is_event & (times == 0)
    found = [(int(rows.argmax()), text) for text, rows in faults.items() if rows.any()]
    return min(found, key=lambda fault: fault[0], default=None)


def check_durations(targets: NDArray[Any]) -> None:
    if fault := first_fault(targets):
        raise ValueError(fault[1].format(fault[0]))
