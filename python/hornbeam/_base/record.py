"""Values as JSON. A key that starts with "$" marks a type that JSON lacks.

A model file keeps binary values in attachments. The manifest of shards has none, and so holds its
few short arrays as text.
"""

import base64
import json
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._base.labels import Attachments, decode_labels, encode_labels, take

_PLAIN = frozenset({type(None), bool, int, float, str})
_BINARY = frozenset({bytes, _core.Model, _core.Schema})


def encode(
    value: Any, attachments: Attachments | None = None, objects: list[object] | None = None
) -> object:
    """The value in JSON's types. A random generator becomes None, and code its name.

    With `objects`, nothing is lost: what would not come back exactly is left there for pickle.
    """
    kind = type(value)
    if kind in _PLAIN or (kind is list and _PLAIN.issuperset(map(type, value))):
        return value
    if kind in _BINARY and attachments is not None:
        attachments.append(value)
        return {"$attachment": len(attachments) - 1}
    if objects is not None and not _is_exact(value):
        objects.append(value)
        return {"$object": len(objects) - 1}
    inner = partial(encode, attachments=attachments, objects=objects)
    if kind is np.ndarray:
        return {"$array": [encode_labels(value.reshape(-1), attachments), value.shape]}
    if isinstance(value, (np.random.RandomState, np.random.Generator)):
        return None
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, (str, int, float)):
        return value
    # Iterating over a table would give its columns or their names, not its rows.
    if isinstance(value, np.ndarray) or len(getattr(value, "shape", ())) > 1:
        return inner(np.asarray(value))
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: x if type(x) in _PLAIN else inner(x) for key, x in value.items()}
        keys = np.fromiter(value, dtype=object)
        return {"$dict": [encode_labels(keys, attachments), inner(value.values())]}
    if isinstance(value, set | frozenset):
        return sorted(map(inner, sorted(value, key=repr)), key=repr)
    if isinstance(value, Iterable):
        return [inner(each) for each in value]
    if callable(value):
        # In brackets, so that a function called "huber" is never taken for the built-in loss.
        return f"<function {getattr(value, '__name__', type(value).__name__)}>"
    if hasattr(value, "split"):
        return type(value).__name__
    raise TypeError(f"cannot save the setting value {value!r}. Use a number, a string or a list.")


def decode(record: object) -> Any:
    """The value that `encode` was given, with lists in place of other sequences."""
    return parse(json.dumps(record), [], [])


def parse(text: str, attachments: Attachments, objects: list[object]) -> Any:
    """As `decode`, from JSON text."""

    def revive(record: dict[str, Any]) -> object:
        match record:
            case {"$array": [items, shape]}:
                return decode_labels(items, attachments).reshape(shape).copy()
            case {"$attachment": at}:
                return take(attachments, at)
            case {"$object": at}:
                return objects[at]
            case {"$bytes": text}:
                return base64.b64decode(text)
            case {"$dict": [keys, values]}:
                return dict(zip(decode_labels(keys, attachments), values, strict=True))
        return record

    return json.loads(text, object_hook=revive)


def _is_exact(value: Any) -> bool:
    """Whether the value's own type and layout survive. Its items are judged separately."""
    if type(value) is np.ndarray:
        is_usual = value.dtype.isnative and value.flags.c_contiguous
        return is_usual and value.dtype.kind in "biufSUMm"
    if type(value) is dict:
        return all(type(key) is str and not key.startswith("$") for key in value)
    return type(value) is list
