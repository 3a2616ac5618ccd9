"""A record to and from the model file. Its key `holds` says what kind of thing it describes."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from hornbeam import _core
from hornbeam._base.record import encode, parse
from hornbeam._model import format_1

Record = dict[str, Any]

_ENCODER = json.JSONEncoder(separators=(",", ":"))
# What code can raise when it is given a record of the wrong shape.
_FAULTS = (ArithmeticError, AttributeError, LookupError, RecursionError, SyntaxError, TypeError)


def write(path: str | os.PathLike[str], record: Mapping[str, object]) -> None:
    attachments: list[Any] = []
    _core.save_file(os.fsdecode(path), _ENCODER.encode(encode(record, attachments)), attachments)


def read(path: str | os.PathLike[str]) -> Record:
    name = os.fsdecode(path)
    try:
        version, metadata, attachments = _core.load_file(name)
    except ValueError as error:
        raise ValueError(f"cannot load {name!r}: {error}") from None
    with checking(path):
        record: Record = parse(metadata, attachments, [])
        if version == 1:
            record = format_1.upgrade(record, attachments[0])
        if not isinstance(record["holds"], str):
            raise TypeError("it does not say what it holds")
    return record


@contextmanager
def checking(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn any failure to build objects from a file's record into a ValueError."""
    try:
        yield
    except (*_FAULTS, ValueError) as error:
        raise ValueError(
            f"{os.fsdecode(path)!r} is damaged, or needs a newer hornbeam. "
            f"Its metadata is invalid: {error}"
        ) from error


def dumps(record: Mapping[str, object]) -> tuple[bytes, list[object]]:
    """For a pickle: a file's bytes, and the values that a file could not hold exactly."""
    attachments: list[Any] = []
    objects: list[object] = []
    metadata = _ENCODER.encode(encode(record, attachments, objects))
    return _core.pack_file(metadata, attachments), objects


def loads(data: bytes, objects: list[object]) -> Any:
    return parse(*_core.unpack_file(data)[1:], objects)
