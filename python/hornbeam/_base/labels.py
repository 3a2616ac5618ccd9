"""Class labels and other flat arrays as JSON, with their dtype and without pickle."""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The binary values of a model file, to which its JSON refers by position.
Attachments = list[Any]

_MICROSECOND = dt.timedelta(microseconds=1)

# How to write and read each type in an object array. A subclass comes before its base.
_OBJECTS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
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


def encode_labels(labels: NDArray[Any], attachments: Attachments | None) -> dict[str, Any]:
    """The record that `decode_labels` turns back into `labels`."""
    # Objects and NumPy's variable-width strings are pointers. Any other dtype is its bytes.
    if labels.dtype.kind in "OT":
        items = [_encode_object(each, attachments) for each in labels]
        return {"dtype": labels.dtype.kind, "items": items}
    little = labels.astype(labels.dtype.newbyteorder("<"), copy=False)
    if attachments is None:
        return {"dtype": little.dtype.str, "hex": little.tobytes().hex()}
    attachments.append(little.tobytes())
    return {"dtype": little.dtype.str, "attachment": len(attachments) - 1}


def decode_labels(record: dict[str, Any], attachments: Attachments) -> NDArray[Any]:
    """The labels that `encode_labels` was given."""
    if record["dtype"] in ("O", "T"):
        items = [
            decode_labels(value, attachments)[0] if name == "numpy" else _OBJECTS[name][2](value)
            for name, value in record["items"]
        ]
        return np.array(items, dtype=record["dtype"])
    is_text = "hex" in record
    data = bytes.fromhex(record["hex"]) if is_text else take(attachments, record["attachment"])
    return np.frombuffer(data, dtype=str(record["dtype"]))


def take(attachments: Attachments, at: int) -> Any:
    """Each is given out once, or a small file could ask for many copies of a large one."""
    value, attachments[at] = attachments[at], None
    if value is None:
        raise ValueError("an attachment is used twice")
    return value


def _encode_object(label: object, attachments: Attachments | None) -> tuple[str, object]:
    if isinstance(label, np.generic):
        return "numpy", encode_labels(np.array([label]), attachments)
    for name, (kind, write, _) in _OBJECTS.items():
        if isinstance(label, kind):
            return name, write(label)
    raise TypeError(
        f"cannot save the class label {label!r}, a {type(label).__name__}. "
        "Use strings, numbers or dates as labels, or pickle the model."
    )
