"""Decides which features are read as text, and which of their strings stay categories."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._input.frames import Frame
from hornbeam._input.parsing import TextTally
from hornbeam._input.selection import positions


def text_positions(
    schema: _core.Schema, frame: Frame | None, named: Sequence[object] | None, categorical: object
) -> tuple[list[int], list[int]]:
    """The features that are named as text, and those that may be taken for it if none is."""
    if named is not None and not named:
        return [], []
    names, kinds = schema.names, schema.kinds
    keys, columns = (range(len(names)), names) if frame is None else (frame.keys, frame.names)
    marked = {columns[at] for at in positions(categorical, keys, "categorical_features")}
    if named is None:
        return [], [
            at for at, name in enumerate(names) if kinds[at] == "text" and name not in marked
        ]
    texts = []
    for name in (columns[at] for at in positions(named, keys, "text_features")):
        if name not in names:
            raise ValueError(f"column {name!r} is to be read as text, but it is not a feature.")
        if name in marked:
            raise ValueError(
                f"column {name!r} is to be read as text, but it is in categorical_features. Leave "
                "it out of those: the common strings of a text are categories too."
            )
        if kinds[at := names.index(name)] != "text":
            raise TypeError(
                f"column {name!r} is to be read as text, but it is {kinds[at]}. Cast it to strings."
            )
        texts.append(at)
    return texts, []


def holds_text(profile: _core.Profile, feature: int) -> bool:
    evidence = _core.TextEvidence()
    evidence.add(profile, feature)
    return evidence.is_of_text


def common_strings(counts: NDArray[np.uint64]) -> list[int]:
    return list(np.flatnonzero(counts >= _core.TextEvidence.FEWEST_ROWS).tolist())


def text_in_pages(
    pages: Iterable[_core.Profile], *, is_named: bool, may_parse: bool
) -> list[Any] | None:
    """The common strings of a feature whose labels come a page at a time, if it is text."""
    evidence, tally = _core.TextEvidence(), TextTally()
    common: list[Any] = []
    for page in pages:
        schema, [(_, counts)] = page.schema, page.counts
        common += schema.labels(0, common_strings(counts)) or []
        if not is_named:
            evidence.add(page, 0)
            if may_parse:
                tally.add(schema, 0, counts)
    return common if is_named or (evidence.is_of_text and not tally.may_be_values) else None
