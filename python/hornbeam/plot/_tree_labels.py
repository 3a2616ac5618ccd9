"""What a drawn tree says at its nodes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._model.model import Model
from hornbeam._model.nodes import Nodes
from hornbeam.plot._features import Feature, feature_at
from hornbeam.plot._style import BLUE, RED, colour, tint
from hornbeam.plot._subject import class_names, output_names, raw_scale
from hornbeam.plot._text import ROUNDING, number, shorten, wrap

# More values than this do not fit in a node.
_MOST_VALUES = 5
_MOST_LEVELS = 8
_QUESTION_WIDTH = 26
# Dark text stays readable on a tint up to this strength.
_STRONGEST = 0.6

Colour = tuple[float, float, float]


class Predictions:
    """The text and the colour of the boxes of the `shown` nodes.

    `weight` is the factor by which a forest has scaled the tree's values.
    """

    def __init__(self, model: Model, nodes: Nodes, shown: Sequence[int], weight: float) -> None:
        self._model, self._nodes = model, nodes
        self._adds = weight == 0 or not _core.trees_predict_alone(model._native)
        self._classes = [] if self._adds else class_names(model)
        self._values = nodes.values if self._adds else nodes.values / weight
        # Where a node's children cancel, as at a first tree's root, only rounding error is left.
        sizes, splits = np.abs(self._values), np.flatnonzero(nodes.feature >= 0)
        children = np.zeros_like(sizes)
        children[splits] = np.minimum(sizes[nodes.left[splits]], sizes[nodes.left[splits] + 1])
        self._values = np.where(sizes < ROUNDING * children, 0.0, self._values)
        if self._classes:
            totals = self._values.sum(axis=1, keepdims=True)
            self._values = self._values / np.where(totals > 0, totals, 1)
        firsts = self._values[list(shown), 0]
        self._low, self._high = float(firsts.min()), float(firsts.max())

    def box(self, node: int) -> tuple[str, Colour]:
        """A node's prediction over its share of the rows, and its fill."""
        values = self._values[node]
        if self._classes:
            lines, fill = self._of_shares(values)
        elif len(values) > 1:
            lines, fill = self._of_several(values)
        else:
            lines, fill = [number(values[0], signed=self._adds)], self._shade(values[0])
        sizes = _sizes(self._nodes)
        if sizes[0] > 0:
            share = sizes[node] / sizes[0]
            lines.append(f"{share:.0%}" if share > 0.005 else "<1%")
        return "\n".join(lines), fill

    def key(self) -> list[tuple[str, Colour]]:
        """The classes, in the order of a node's probabilities, where a node shows them all."""
        names = self._classes if len(self._classes) <= _MOST_VALUES else []
        return [(wrap(name, 18), tint(colour(at), _STRONGEST)) for at, name in enumerate(names)]

    def notes(self) -> list[str]:
        """What a reader needs to know of the values."""
        notes = [] if self._nodes.rows[0] else ["Shares are of the cover."]
        if self._adds:
            is_single = self._values.shape[1] == 1
            scale = raw_scale(self._model, self._nodes.output) if is_single else "raw scores"
            notes.append(f"Values add to the {shorten(scale, 60)}.")
        return notes

    def _of_shares(self, shares: Any) -> tuple[list[str], Colour]:
        best = self._model._native.class_of(shares.tolist())
        listed = shares if len(shares) <= _MOST_VALUES else [shares[best]]
        figures = "  ".join(f"{share:.2f}".removeprefix("0") for share in listed)
        chance = 1 / max(len(shares), 2)
        certainty = max(0.0, (shares[best] - chance) / (1 - chance))
        fill = tint(colour(best), 0.1 + (_STRONGEST - 0.1) * certainty)
        return [wrap(self._classes[best], 18), figures], fill

    def _of_several(self, values: Any) -> tuple[list[str], Colour]:
        if self._model._classes is None or self._model._is_multilabel:
            lines = [number(value, signed=self._adds) for value in values[:_MOST_VALUES]]
            return lines + ["…"] * (len(values) > _MOST_VALUES), tint(BLUE, 0.15)
        best = int(values.argmax())
        name = output_names(self._model)[self._nodes.output + best]
        return [wrap(name, 18), number(values[best], signed=True)], tint(colour(best), 0.4)

    def _shade(self, value: float) -> Colour:
        if self._adds:
            largest = max(abs(self._low), abs(self._high)) or 1.0
            return tint(RED if value > 0 else BLUE, _STRONGEST * abs(value) / largest)
        height = (value - self._low) / (self._high - self._low or 1.0)
        return tint(BLUE, 0.05 + (_STRONGEST - 0.05) * height)


def questions(model: Model, nodes: Nodes, splits: Sequence[int]) -> dict[int, str]:
    """For each split, the question that the rows on its left answer with yes."""
    texts, schema = {}, model._split_schema()
    for position in np.unique(nodes.feature[list(splits)]).tolist():
        feature = feature_at(schema, position)
        own = [node for node in splits if nodes.feature[node] == position]
        digits = _digits_to_tell_apart(set(nodes.threshold[own].tolist()))
        for node in own:
            texts[node] = _question(feature, nodes, node, digits)
    return texts


def notes_missing(nodes: Nodes, node: int) -> bool:
    """Whether to say where missing values go, as is needed if most rows go the other way."""
    left, right = _sizes(nodes)[nodes.left[node] :][:2]
    with_most = left > right if nodes.missing_left[node] else right > left
    return not with_most and not _asks_if_missing(nodes, node)


def _sizes(nodes: Nodes) -> Any:
    # A model from XGBoost knows only its nodes' cover.
    return nodes.rows if nodes.rows[0] else nodes.cover


def _asks_if_missing(nodes: Nodes, node: int) -> bool:
    threshold = nodes.threshold[node]
    takes_no_value = threshold == -math.inf or (math.isnan(threshold) and not nodes.levels(node))
    return bool(takes_no_value and nodes.missing_left[node])


def _question(feature: Feature, nodes: Nodes, node: int, digits: int) -> str:
    threshold = float(nodes.threshold[node])
    name = wrap(feature.name, _QUESTION_WIDTH, 3)
    if _asks_if_missing(nodes, node):
        phrases = [name, "is missing"]
    elif feature.labels is not None:
        phrases = [f"{name} =", *_listed(feature, nodes.levels(node))]
    else:
        # Rounding to a whole number must not put that number on the wrong side.
        rounded = float(f"{threshold:.{max(digits, len(f'{abs(threshold):.0f}'))}g}")
        is_included = feature.kind == "numeric" and rounded.is_integer() and rounded < threshold
        phrases = [name, f"{'≤' if is_included else '<'} {feature.text(threshold, digits)}"]
    text = phrases[0]
    for phrase in phrases[1:]:
        fits = len(text.rpartition("\n")[2]) + len(phrase) < _QUESTION_WIDTH
        text += (" " if fits else "\n") + phrase
    if notes_missing(nodes, node):
        text += f"\n(missing: {'yes' if nodes.missing_left[node] else 'no'})"
    return text


def _listed(feature: Feature, levels: list[int]) -> list[str]:
    labels = [shorten(feature.text(level), 24) or '""' for level in levels[:_MOST_LEVELS]]
    while len(labels) > 2 and sum(map(len, labels)) > 2 * _QUESTION_WIDTH:
        labels.pop()
    rest = len(levels) - len(labels)
    listed = [f"{label}," for label in labels[:-1]] + labels[-1:]
    return listed + [f"and {rest:,} more"] * (rest > 0)


def _digits_to_tell_apart(thresholds: set[float]) -> int:
    finite = list(filter(math.isfinite, thresholds))
    enough = (n for n in range(5, 17) if len({number(x, n) for x in finite}) == len(finite))
    return next(enough, 17)
