"""One tree, drawn in the manner of Stephen Milborrow's rpart.plot."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.patches import FancyBboxPatch
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from hornbeam._base.settings import Integer
from hornbeam._model.nodes import Nodes
from hornbeam.plot._style import GREY, INK, new_axes
from hornbeam.plot._subject import model_of
from hornbeam.plot._text import Ruler, literal
from hornbeam.plot._tree_labels import Colour, Predictions, notes_missing, questions
from hornbeam.plot._tree_layout import centres

_WHOLE_LEAVES, _CUT_LEAVES, _MOST_LEAVES = 64, 32, 256
_MOST_INCHES, _MOST_SQUARE_INCHES = 200, 4000
# Lengths are in points at the natural size, which are also the axes' data coordinates.
_PADDING, _GAP, _DROP, _MARGIN, _LEAST_FORK = 4.0, 9.0, 12.0, 8.0, 36.0
_LARGEST_SCALE = 1.3
_STYLES: dict[str, dict[str, Any]] = {
    "node": {"fontsize": 9.0, "color": INK},
    "key": {"fontsize": 8.0, "color": INK},
    "question": {"fontsize": 9.0, "color": INK},
    "cut": {"fontsize": 8.0, "color": GREY},
    "answer": {"fontsize": 8.0, "color": GREY},
    "note": {"fontsize": 8.0, "color": GREY},
}

Point = tuple[float, float]


def tree(
    model: object, index: int = 0, *, max_depth: int | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a tree, with the prediction and the share of the rows at every node.

    Rows that answer a node's question with yes go left. Missing values and unseen levels take
    the branch with more rows, unless the question says otherwise.

    The layout follows R's rpart.plot. A classifier's boxes hold each class's probability, in the
    order of the key, or with more than five classes that of the predicted one. A boosted tree's
    boxes hold what the node adds to the raw score. A tree from XGBoost has no counts of rows, so
    its shares are of the cover. Thresholds are rounded, long names are shortened, and instants are
    in UTC. `trees_to_frame` has them in full.

    Parameters
    ----------
    model : fitted estimator or Model
    index : int, default=0
        Which tree of an ensemble, as in `trees_to_frame`. Negative numbers count from the last.
    max_depth : int, optional
        The most splits to draw from the root down. By default a tree of up to 64 leaves is drawn
        whole, and a larger one to the greatest depth that has at most 32. The limit is 256 leaves.
    ax : matplotlib.axes.Axes, optional
        The text is scaled to fit them. By default, a new figure as large as the tree needs.

    Returns
    -------
    matplotlib.axes.Axes
    """
    fitted = model_of(model)
    n_trees = fitted.n_trees
    if n_trees == 0:
        raise ValueError("the model has no tree to draw: it predicts a constant.")
    index = Integer(-n_trees, n_trees - 1).check("index", index) % n_trees
    nodes = Nodes(fitted._native, index)
    depth = _depth_to_draw(nodes, max_depth)
    shown = np.flatnonzero(nodes.depth <= depth).tolist()
    splits = [node for node in shown if nodes.left[node] >= 0 and nodes.depth[node] < depth]
    weights = getattr(model, "tree_weights_", np.ones(n_trees))
    weight = weights[index] * n_trees if np.ptp(weights) > 0 else 1.0
    predictions = Predictions(fitted, nodes, shown, weight)

    sketch = _Drawing()
    boxes = {node: sketch.label("node", *predictions.box(node), node=node) for node in shown}
    below = {
        node: sketch.label("question", text, node=node)
        for node, text in questions(fitted, nodes, splits).items()
    }
    for node, n_leaves in _leaves_cut_off(nodes, depth).items():
        below[node] = sketch.label("cut", f"… {n_leaves:,} leaves", node=node)
    _arrange(sketch, nodes, splits, boxes, below)

    notes = [f"Index {index:,} of {n_trees:,} trees."] * (n_trees > 1) + predictions.notes()
    if any(notes_missing(nodes, node) for node in splits):
        notes.append("Other missing values take the larger branch.")
    _add_key_and_notes(sketch, predictions.key(), notes)
    return _draw(sketch, ax)


def _depth_to_draw(nodes: Nodes, max_depth: int | None) -> int:
    # The leaves of the tree when it is cut at each depth.
    leaves = np.concatenate([[1], 1 + np.cumsum(np.bincount(nodes.depth[nodes.left >= 0]))])
    if max_depth is None:
        most = _WHOLE_LEAVES if leaves[-1] <= _WHOLE_LEAVES else _CUT_LEAVES
        return int(np.count_nonzero(leaves <= most)) - 1
    depth = min(Integer(0).check("max_depth", max_depth), len(leaves) - 1)
    if leaves[depth] > _MOST_LEAVES:
        raise ValueError(
            f"max_depth={max_depth} would draw {leaves[depth]:,} leaves, and at most "
            f"{_MOST_LEAVES} fit. Use max_depth={np.count_nonzero(leaves <= _MOST_LEAVES) - 1} "
            "or less, or read trees_to_frame()."
        )
    return depth


def _leaves_cut_off(nodes: Nodes, depth: int) -> dict[int, int]:
    """The number of leaves under each split at this depth."""
    counts, lefts = [1] * len(nodes.left), nodes.left.tolist()
    is_split = nodes.left >= 0
    for node in np.flatnonzero(is_split & (nodes.depth >= depth))[::-1].tolist():
        counts[node] = counts[lefts[node]] + counts[lefts[node] + 1]
    cut = np.flatnonzero(is_split & (nodes.depth == depth)).tolist()
    return {node: counts[node] for node in cut}


@dataclass
class _Label:
    """Text, in a box if it has a fill, that hangs from the middle of its top edge."""

    role: str
    name: str
    text: str
    fill: Colour | None
    width: float
    height: float
    x: float = 0.0
    top: float = 0.0

    @property
    def bounds(self) -> Bbox:
        return Bbox.from_bounds(
            self.x - self.width / 2, self.top - self.height, self.width, self.height
        )


class _Drawing:
    """The picture at its natural size."""

    def __init__(self) -> None:
        self.labels: list[_Label] = []
        self.lines: list[list[Point]] = []
        self._ruler = Ruler()

    def label(
        self, role: str, text: str, fill: Colour | None = None, node: int | None = None
    ) -> _Label:
        width, height = self._ruler.size(text, **_STYLES[role])
        padding = _PADDING if fill else _PADDING / 2
        name = role if node is None else f"{role}-{node}"
        label = _Label(role, name, text, fill, width + 3 * padding, height + 2 * padding)
        self.labels.append(label)
        return label

    @property
    def bounds(self) -> Bbox:
        return Bbox.union([label.bounds for label in self.labels])


def _arrange(
    sketch: _Drawing,
    nodes: Nodes,
    splits: list[int],
    boxes: dict[int, _Label],
    below: dict[int, _Label],
) -> None:
    """Give each depth a band of its own, with the branches in the space between the bands."""
    stacks = {node: [box, below[node]] if node in below else [box] for node, box in boxes.items()}
    widths = {node: max(label.width for label in stack) for node, stack in stacks.items()}
    lefts = {node: int(nodes.left[node]) for node in splits}
    xs = centres(lefts, widths, _GAP, _LEAST_FORK)
    top = 0.0
    for depth in range(nodes.depth[list(boxes)].max() + 1):
        band, feet = [node for node in boxes if nodes.depth[node] == depth], {}
        for node in band:
            feet[node] = top
            for label in stacks[node]:
                label.x, label.top = xs[node], feet[node]
                feet[node] -= label.height
        bar = min(feet.values()) - _PADDING
        top = bar - _DROP
        for node in filter(lefts.__contains__, band):
            left, right = xs[lefts[node]], xs[lefts[node] + 1]
            sketch.lines.append([(xs[node], feet[node]), (xs[node], bar)])
            sketch.lines.append([(left, top), (left, bar), (right, bar), (right, top)])
            if node == 0:
                for word, x, side in (("yes", left, -1), ("no", right, 1)):
                    answer = sketch.label("answer", word)
                    answer.x, answer.top = x + side * answer.width / 2, top + answer.height


def _add_key_and_notes(sketch: _Drawing, key: list[tuple[str, Colour]], notes: list[str]) -> None:
    bounds = sketch.bounds
    chips = [sketch.label("key", name, fill) for name, fill in key]
    x = -sum(chip.width + _PADDING for chip in chips) / 2
    for chip in chips:
        chip.x, chip.top = x + (chip.width + _PADDING) / 2, bounds.y1 + _DROP + chip.height
        x += chip.width + _PADDING
    if notes:
        note = sketch.label("note", "\n".join(notes))
        note.x, note.top = (bounds.x0 + bounds.x1) / 2, bounds.y0 - _GAP


def _draw(sketch: _Drawing, ax: Axes | None) -> Axes:
    bounds = sketch.bounds.padded(_MARGIN)
    if ax is None:
        inches = np.divide(bounds.size, 72)
        shrink = min(1, _MOST_INCHES / inches.max(), (_MOST_SQUARE_INCHES / inches.prod()) ** 0.5)
        # The layout keeps a margin of its own.
        ax = new_axes(*(inches * shrink + 0.1))
    else:
        room = np.multiply(ax.bbox.size, 72 / ax.figure.dpi / _LARGEST_SCALE)
        bounds = bounds.expanded(*np.maximum(1, room / bounds.size))
    ax.set(xlim=bounds.intervalx, ylim=bounds.intervaly, aspect="equal")
    ax.set_axis_off()
    ax.add_collection(LineCollection(sketch.lines, colors=GREY, linewidths=0.8), autolim=False)
    for label in sketch.labels:
        if label.fill:
            x, y, width, height = label.bounds.bounds
            style: dict[str, Any] = {"facecolor": label.fill, "edgecolor": GREY, "linewidth": 0.6}
            ax.add_patch(
                FancyBboxPatch((x, y), width, height, "round,pad=0,rounding_size=4", **style)
            )
        ax.add_artist(_FittedText(label))
    return ax


class _FittedText(Text):
    """Text that keeps its size in data coordinates, however the axes are resized or zoomed."""

    def __init__(self, label: _Label) -> None:
        properties = literal(label.text) | _STYLES[label.role]
        properties |= {"ha": "center", "va": "center", "gid": label.name, "in_layout": False}
        super().__init__(label.x, label.top - label.height / 2, label.text, **properties)
        self._natural_size, self._room = _STYLES[label.role]["fontsize"], label.bounds

    def draw(self, renderer: RendererBase) -> None:
        room = self._room.transformed(self.get_transform())
        scale = room.width / self._room.width * 72 / self.figure.dpi
        size = self._natural_size * scale
        # Small glyphs are widened to whole pixels, so the text may have to shrink further.
        while True:
            self.get_fontproperties().set_size(max(size, 1.0))
            if size <= 1 or np.less_equal(self.get_window_extent(renderer).size, room.size).all():
                break
            size *= 0.93
        super().draw(renderer)
