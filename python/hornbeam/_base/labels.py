"""Class labels as JSON, with their dtype and without pickle."""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MICROSECOND = dt.timedelta(microseconds=1)

# How to write and read each type in an object array. A subclass comes before its base.
_OBJECTS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "numpy": (
        np.generic,
        lambda label: encode_labels(np.array([label])),
        lambda record: decode_labels(record)[0],
    ),
    "str": (str, str.__str__, str),
    "bool": (bool, bool, bool),
    "int": (int, int, int),
    "float": (float, float.hex, float.fromhex),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda span: span // _MICROSECOND, lambda n: int(n) * _MICROSECOND),
}


def encode_labels(labels: NDArray[Any]) -> dict[str, Any]:
    """The record that `decode_labels` turns back into `labels`."""
    # Objects and NumPy's variable-width strings are pointers. Any other dtype is its bytes.
    if labels.dtype.kind in "OT":
        return {"dtype": labels.dtype.kind, "items": [_encode_object(each) for each in labels]}
    little = labels.astype(labels.dtype.newbyteorder("<"))
    return {"dtype": little.dtype.str, "hex": little.tobytes().hex()}


def decode_labels(record: dict[str, Any]) -> NDArray[Any]:
    """The labels that `encode_labels` was given."""
    if record["dtype"] in ("O", "T"):
        items = [_OBJECTS[name][2](value) for name, value in record["items"]]
        return np.array(items, dtype=record["dtype"])
    return np.frombuffer(bytes.fromhex(record["hex"]), dtype=str(record["dtype"]))


def _encode_object(label: object) -> tuple[str, object]:
    for name, (kind, write, _) in _OBJECTS.items():
        if isinstance(label, kind):
            return name, write(label)
    raise TypeError(
        f"cannot save the class label {label!r}, a {type(label).__name__}. "
        "Use strings, numbers or dates as labels, or pickle the model."
    )
