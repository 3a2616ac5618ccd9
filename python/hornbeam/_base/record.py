"""An estimator's settings and results as JSON. A key that starts with "$" marks another type."""

import base64
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

from hornbeam._base.labels import decode_labels, encode_labels
from hornbeam._base.settings import Flag

# These say how to run, not what to learn. Saving them would make equal models differ on disk.
_RUN_ONLY = ("n_jobs", "memory_limit", "verbose")
_PLAIN = frozenset({type(None), bool, int, float, str})


def _family(estimator: object) -> Any:
    """A user's subclass is saved as the class of ours that it extends."""
    return next(each for each in type(estimator).__mro__ if each.__module__.startswith("hornbeam."))


@cache
def setting_names(family: Any) -> tuple[str, ...]:
    """Reading a signature takes longer than saving a small model."""
    return tuple(family().get_params())


def saved_settings(estimator: object) -> dict[str, Any]:
    names = setting_names(_family(estimator))
    return {name: getattr(estimator, name) for name in names if name not in _RUN_ONLY}


def describe(estimator: Any, training_rows: object) -> dict[str, Any]:
    """All that a file keeps of a fitted estimator, besides its model."""
    keeps_rows = Flag().check("training_rows", training_rows)
    if not keeps_rows and hasattr(estimator, "_without_training_rows"):
        estimator = estimator._without_training_rows()
    return {
        "class": _family(estimator).__name__,
        "settings": saved_settings(estimator),
        "results": {name: getattr(estimator, name) for name in estimator._results},
    }


def encode_fields(record: Mapping[str, object]) -> dict[str, Any]:
    return {name: each if type(each) in _PLAIN else encode(each) for name, each in record.items()}


def encode(value: object) -> object:
    """The value in JSON's types. A random generator becomes None, and code its name."""
    if type(value) in _PLAIN:
        return value
    if type(value) is np.ndarray:
        return {"$array": [encode_labels(value.reshape(-1)), value.shape]}
    if isinstance(value, (np.random.RandomState, np.random.Generator)):
        return None
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, (str, int, float)):
        return value
    # Iterating over a table would give its columns or their names, not its rows.
    if isinstance(value, np.ndarray) or len(getattr(value, "shape", ())) > 1:
        return encode(np.asarray(value))
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return encode_fields(value)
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
            return {key: x if type(x) in _PLAIN else decode(x) for key, x in record.items()}
        case list():
            return [each if type(each) in _PLAIN else decode(each) for each in record]
    return record
