"""An estimator's settings and results as JSON. A key that starts with "$" marks another type."""

import base64
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from hornbeam._labels import decode_labels, encode_labels


def encode(value: object) -> object:
    """The value in JSON's types. A random generator becomes None, and code its name."""
    if value is None or isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float):
        return value
    # Iterating over a table would give its columns or their names, not its rows.
    if isinstance(value, np.ndarray) or len(getattr(value, "shape", ())) > 1:
        array = np.asarray(value)
        return {"$array": [encode_labels(array.reshape(-1)), array.shape]}
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: encode(each) for key, each in value.items()}
        keys = np.fromiter(value, dtype=object)
        return {"$dict": [encode_labels(keys), encode(value.values())]}
    if isinstance(value, set | frozenset):
        return sorted(map(encode, value), key=repr)
    if isinstance(value, Iterable):
        return [encode(each) for each in value]
    if callable(value):
        # In brackets, so that a function called "huber" is never taken for the built-in loss.
        return f"<function {getattr(value, '__name__', type(value).__name__)}>"
    if hasattr(value, "split"):
        return type(value).__name__
    raise TypeError(f"cannot save the setting value {value!r}. Use a number, a string or a list.")


def decode(record: object) -> Any:
    """The value that `encode` was given, with lists in place of other sequences."""
    match record:
        case {"$array": [items, shape]}:
            return decode_labels(items).reshape(shape).copy()
        case {"$bytes": text}:
            return base64.b64decode(text)
        case {"$dict": [keys, values]}:
            return dict(zip(decode_labels(keys), decode(values), strict=True))
        case dict():
            return {key: decode(each) for key, each in record.items()}
        case list():
            return [decode(each) for each in record]
    return record
