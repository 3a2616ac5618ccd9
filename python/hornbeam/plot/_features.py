"""A model's features as the core holds them (numbers, level codes, seconds), and as text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axis import Axis
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._input.frames import as_frame
from hornbeam._input.lists import LIST_KINDS, refuse_list
from hornbeam._input.queries import collected
from hornbeam._input.selection import positions
from hornbeam._input.sparse import is_sparse
from hornbeam._model.model import Model
from hornbeam._model.rules import format_value
from hornbeam.plot._style import name_axis
from hornbeam.plot._text import literal, number, shorten

Floats = NDArray[np.float64]

DAY = 86_400
_MOST_TICKS = 20
_CLOCK_STEPS = (1, 5, 15, 60, 300, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, DAY)


@dataclass(frozen=True)
class Feature:
    """One feature. `labels` is None unless it is a category."""

    position: int
    name: str
    kind: str
    labels: list[str] | list[int] | None
    is_free_text: bool

    def text(self, value: float, digits: int = 6) -> str:
        """One value in words."""
        # The core holds no code for a list or a sentence.
        if self.kind in LIST_KINDS or (self.is_free_text and math.isnan(value)):
            return "[...]"
        if math.isnan(value):
            return "missing" if self.labels is None else "missing or unseen"
        if self.labels is not None:
            return str(self.labels[int(value)])
        return number(value, digits) if self.kind == "numeric" else format_value(value, self.kind)

    def place(self, values: Floats) -> Floats:
        """Where values lie on an axis. Dates follow Matplotlib's scale, so users can add to it."""
        if self.kind != "datetime":
            return values
        return np.asarray(values / DAY + dates.date2num(np.datetime64(0, "s")))

    def mark(self, axis: Axis) -> None:
        """Name an axis whose limits are set, and give it ticks that suit the feature."""
        name_axis(axis, self.name)
        if self.labels is not None:
            mark_levels(axis, [str(label) for label in self.labels])
        elif self.kind == "datetime":
            locator = dates.AutoDateLocator(minticks=3, maxticks=8)
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))
        elif self.kind != "numeric":
            least = np.ptp(axis.get_view_interval()) / 5
            days = DAY * math.ceil(least / DAY)
            step = next((step for step in _CLOCK_STEPS if step >= least), days)
            if least > 0.2:
                axis.set_major_locator(ticker.MultipleLocator(step))
            axis.set_major_formatter(
                lambda value, _: self.text(value).removesuffix(", 0:00:00").replace(", ", "\n")
            )


def mark_levels(axis: Axis, levels: Sequence[str]) -> None:
    """Put levels at 0, 1, 2 and so on, leaving some out where there are too many to read."""
    ticks = range(0, len(levels), max(1, math.ceil(len(levels) / _MOST_TICKS)))
    labels = [shorten(levels[tick], 24) for tick in ticks]
    properties = literal(*labels)
    if axis is axis.axes.xaxis and len(labels) * max(map(len, labels), default=0) > 40:
        properties["rotation"] = 90
    axis.set_ticks(list(ticks), labels, **properties)


def feature_at(schema: _core.Schema, position: int) -> Feature:
    name, kind, labels = schema.names[position], schema.kinds[position], schema.labels(position)
    return Feature(position, name, kind, labels, schema.origins.get(position) == "free text")


def choose_features(model: Model, chosen: object, setting: str) -> list[Feature]:
    """Features given by name, or by position among the model's."""
    schema = model._schema
    found = positions(chosen, schema.names, setting)
    for at in found:
        refuse_list(schema, at, setting)
    return [feature_at(schema, at) for at in found]


def rereadable(X: Any) -> Any:
    """X in a form that can be read twice, and by row, as a lazy query or a stream cannot."""
    if is_sparse(X):
        return X.tocsr()
    frame = as_frame(collected(X))
    return X if frame is None else frame.table
