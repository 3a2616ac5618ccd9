"""The colours, axes and legends that the plots share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgb

from hornbeam.plot._text import Ruler, literal, shorten, wrap

# Okabe and Ito's colours, then some of Paul Tol's: both sets are made for colour-blind readers.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
_PALETTE = (BLUE, ORANGE, GREEN, "#CC79A7", "#56B4E9", RED, "#332288", "#999933", "#882255")
INK, GREY, PALE = "#222222", "#777777", "#BBBBBB"
_MARKERS = "os^Dv"
_DASHES = ("-", "--", ":", "-.")
_LEGEND_ROWS = 16
MOST_IN_LEGEND = 3 * _LEGEND_ROWS


def colour(position: int) -> str:
    return _PALETTE[position % len(_PALETTE)]


def marker(position: int) -> str:
    return _MARKERS[position % len(_MARKERS)]


def dashes(position: int) -> str:
    """A line style that tells apart the lines of one colour."""
    return _DASHES[position // len(_PALETTE) % len(_DASHES)]


def tint(full: str, strength: float) -> tuple[float, float, float]:
    """A colour mixed with white, which is all there is at strength 0."""
    red, green, blue = 1 - strength * (1 - np.array(to_rgb(full)))
    return red, green, blue


def new_axes(width: float, height: float) -> Axes:
    """Axes on a new figure of this size in inches."""
    # Drawing on given axes needs no pyplot, which servers and other threads do well to avoid.
    import matplotlib.pyplot as plt

    ax = plt.figure(figsize=(width, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def bar_axes(ax: Axes | None, names: Sequence[str], width: float = 5.0, room: float = 0.0) -> Axes:
    """Axes with a row for each name, the first on top, beside `width` inches of plot.

    `room` adds inches to the height of each row.
    """
    labels = [wrap(name, 40) for name in names]
    if ax is None:
        lines = max(label.count("\n") + 1 for label in labels)
        height = 1.0 + len(labels) * (0.18 + room + 0.16 * lines)
        widest, _ = max(map(Ruler().size, labels))
        ax = new_axes(width + widest / 72, max(height, 2.2))
    ax.set_yticks(range(len(labels)), labels, **literal(*labels))
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color=PALE, linewidth=0.5, alpha=0.5)
    ax.set_axisbelow(True)
    return ax


def name_axis(axis: Axis, name: str) -> None:
    text = wrap(name, 44, 3)
    axis.set_label_text(text, **literal(text))


def legend(ax: Axes, handles: Sequence[Artist], names: Sequence[str], *, beside: bool) -> None:
    """Add a legend within the axes, or widen the figure to hold it beside them."""
    labels = [shorten(name, 32) for name in names[:MOST_IN_LEGEND]]
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False}
    # Matplotlib may leave out a label that starts with an underscore, so the text is set after.
    box = ax.legend(
        handles[:MOST_IN_LEGEND],
        ["label"] * len(labels),
        ncols=-(-len(labels) // _LEGEND_ROWS),
        title=f"first {len(labels)} of {len(names):,}" if len(labels) < len(names) else None,
        **(place if beside else {"loc": "best"}),
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **literal(label))
    if beside and (figure := ax.get_figure(root=True)):
        width, height = np.divide(box.get_window_extent().size, figure.dpi)
        figure.set_size_inches(
            figure.get_figwidth() + width, max(figure.get_figheight(), height + 1.2)
        )
