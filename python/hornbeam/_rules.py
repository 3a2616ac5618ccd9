"""One tree as if/else text."""

import datetime as dt
import math
from collections.abc import Iterator
from typing import Any

from hornbeam._model import Model

_INDENT = "    "
# Past this many indents the branch with fewer rows is written first, and the other continues with
# `elif`. The text of a very deep tree then grows with its nodes, not with their square.
_MOST_INDENTS = 30
_EPOCH = dt.datetime(1970, 1, 1)


def rule_lines(model: Model, most_labels: int | None = None) -> Iterator[str]:
    """The lines of a model's only tree. A set of more than `most_labels` is cut short."""
    nodes = model._native.node_table()
    names, kinds = model._schema.names, model._schema.kinds
    # Each entry is a node, its indent, and whether it is the second branch of the `if` above.
    pending = [(0, 0, False)]
    while pending:
        node, indents, is_second = pending.pop()
        margin, feature = _INDENT * indents, nodes["feature"][node]
        if feature is None:
            if is_second:
                yield f"{margin}else:"
            yield margin + _INDENT * is_second + _leaf(model, nodes, node)
            continue
        first, second = nodes["left"][node], nodes["right"][node]
        test = _test(nodes, node, names[feature], kinds[feature], most_labels)
        if indents >= _MOST_INDENTS and nodes["rows"][first] > nodes["rows"][second]:
            first, second, test = second, first, f"not ({test})"
        yield f"{margin}{'elif' if is_second else 'if'} {test}:"
        pending += [(second, indents, True), (first, indents + 1, False)]


def _test(nodes: dict[str, list[Any]], node: int, name: str, kind: str, most: int | None) -> str:
    threshold, labels = nodes["threshold"][node], nodes["categories"][node]
    tests = []
    if labels:
        shown = [repr(label) if kind == "text" else label for label in labels[:most]]
        if len(shown) < len(labels):
            shown.append(f"and {len(labels) - len(shown):,} more")
        tests.append(f"{name} in {{{', '.join(shown)}}}")
    elif threshold is not None and threshold > -math.inf:
        tests.append(f"{name} < {_threshold(threshold, kind)}")
    if nodes["missing_left"][node]:
        tests.append("missing" if tests else f"{name} is missing")
    return " or ".join(tests)


def _threshold(value: float, kind: str) -> str:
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


def _leaf(model: Model, nodes: dict[str, list[Any]], node: int) -> str:
    values, rows = nodes["value"][node], nodes["rows"][node]
    size = f"{rows:,} row{'s' * (rows != 1)}"
    if model._classes is None:
        unit = " * exposure" * ("exposure" in model._needs)
        return f"predict {values[0]:.6g}{unit}  # {size}"
    best = model._native.class_of(values)
    label = model._classes[best]
    shown = repr(str(label)) if isinstance(label, str) else label
    return f"predict {shown}  # {values[best]:.1%} of {size}"
