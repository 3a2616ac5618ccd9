"""One tree as if/else text."""

import datetime as dt
import math
from collections.abc import Iterator
from functools import cache

from hornbeam._model.model import Model
from hornbeam._model.nodes import Nodes

_INDENT = "    "
# Past this many indents the branch with fewer rows is written first, and the other continues with
# `elif`. The text of a very deep tree then grows with its nodes, not with their square.
_MOST_INDENTS = 30
_EPOCH = dt.datetime(1970, 1, 1)


def rule_lines(model: Model, most_labels: int | None = None) -> Iterator[str]:
    """The lines of a model's only tree. A set of more than `most_labels` is cut short."""
    nodes = Nodes(model._native, 0)
    schema = model._split_schema()
    names, kinds, labels_of = schema.names, schema.kinds, cache(schema.labels)
    # Each entry is a node, its indent, and whether it is the second branch of the `if` above.
    pending = [(0, 0, False)]
    while pending:
        node, indents, is_second = pending.pop()
        margin, feature = _INDENT * indents, int(nodes.feature[node])
        if feature < 0:
            if is_second:
                yield f"{margin}else:"
            yield margin + _INDENT * is_second + _leaf(model, nodes, node)
            continue
        first = int(nodes.left[node])
        second, known = first + 1, labels_of(feature) or []
        labels = [str(known[level]) for level in nodes.levels(node)]
        test = _test(nodes, node, names[feature], kinds[feature], labels, most_labels)
        if indents >= _MOST_INDENTS and nodes.rows[first] > nodes.rows[second]:
            first, second, test = second, first, f"not ({test})"
        yield f"{margin}{'elif' if is_second else 'if'} {test}:"
        pending += [(second, indents, True), (first, indents + 1, False)]


def _test(
    nodes: Nodes, node: int, name: str, kind: str, labels: list[str], most: int | None
) -> str:
    threshold = float(nodes.threshold[node])
    tests = []
    if labels:
        shown = [repr(label) if kind == "text" else label for label in labels[:most]]
        if len(shown) < len(labels):
            shown.append(f"and {len(labels) - len(shown):,} more")
        tests.append(f"{name} in {{{', '.join(shown)}}}")
    elif threshold > -math.inf:
        tests.append(f"{name} < {format_value(threshold, kind)}")
    if nodes.missing_left[node]:
        tests.append("missing" if tests else f"{name} is missing")
    return " or ".join(tests)


def format_value(value: float, kind: str) -> str:
    """A value of a feature that is no category, with times as times."""
    if kind == "numeric":
        return f"{value:.15g}"
    try:
        span = dt.timedelta(seconds=abs(value))
        if kind == "duration":
            return f"-({span})" if value < 0 else str(span)
        instant = _EPOCH + (span if value >= 0 else -span)
    except OverflowError:
        return f"{value:.15g} seconds"
    return str(instant.time()) if kind == "time" else str(instant).removesuffix(" 00:00:00")


def _leaf(model: Model, nodes: Nodes, node: int) -> str:
    values, rows = nodes.values[node].tolist(), int(nodes.rows[node])
    size = f"{rows:,} row{'s' * (rows != 1)}"
    if model._classes is None:
        unit = " * exposure" * ("exposure" in model._needs)
        return f"predict {values[0]:.6g}{unit}  # {size}"
    best = model._native.class_of(values)
    label = model._classes[best]
    shown = repr(str(label)) if isinstance(label, str) else label
    return f"predict {shown}  # {values[best]:.1%} of {size}"
