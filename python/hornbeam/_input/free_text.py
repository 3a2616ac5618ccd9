"""Resolves `text_features=` to features."""

from collections.abc import Sequence

from hornbeam import _core
from hornbeam._input.frames import Frame
from hornbeam._input.selection import positions


def text_positions(
    table: _core.Table, frame: Frame | None, named: Sequence[object] | None, categorical: object
) -> tuple[list[int], list[int]]:
    """The features that are named as text, and those that may be taken for it if none is."""
    if named is not None and not named:
        return [], []
    names, kinds = table.schema.names, table.schema.kinds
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
