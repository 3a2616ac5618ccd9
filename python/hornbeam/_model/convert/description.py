"""A model as formulas: its inputs, its trees and its link. ONNX and SQL are written from this."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.link import Link
from hornbeam._input.per_row import ColumnNames
from hornbeam._model.convert.derived import derive
from hornbeam._model.convert.formula import (
    WHOLE_LIMIT,
    Description,
    Formula,
    Input,
    Trees,
    apply,
    constant,
    if_less,
    lookup,
    quantile,
    read,
    refusal,
    total,
    tree_totals,
)
from hornbeam._model.convert.intervals import bounds
from hornbeam._model.intervals import Floats, Intervals


class Features:
    """The inputs that a schema stands for, and each feature's value.

    Parameters
    ----------
    bare_codes : mapping
        For each category that was imported without labels, the level of any other code, or -1.
    missing_within : pair of floats, optional
        Numbers from the first to the second are missing.
    """

    def __init__(
        self,
        schema: _core.Schema,
        bare_codes: Mapping[int, int] | None = None,
        missing_within: tuple[float, float] | None = None,
    ) -> None:
        self.names, self._schema, self._bare_codes = schema.names, schema, bare_codes or {}
        self.labels = _labels_of(schema)
        kinds, lists = schema.kinds, schema.lists
        for at, kind in enumerate(kinds):
            if kind == "tags":
                raise refusal(
                    f"column {self.names[at]!r} holds lists of tags. Fit with a column for each "
                    "tag, or name it in ignore=."
                )
            if kind == "integer category" and np.any(np.abs(self.labels[at]) > WHOLE_LIMIT):
                kinds[at] = "integer"
        if schema.named or "text" in kinds or "integer" in kinds or lists:
            widths = {at: stop - start for at, (start, stop) in lists.items()}
            self.inputs = [
                Input(name, kind, widths.get(at, 1), is_feature=schema.named)
                for at, (name, kind) in enumerate(zip(self.names, kinds, strict=True))
            ]
            columns = [read(each) for each in self.inputs]
            # A list has no value of its own. Its elements follow all the other features.
            self._given = [
                constant(np.nan) if at in lists else c[0] for at, c in enumerate(columns)
            ]
            self._given += [element for at in sorted(lists) for element in columns[at]]
        else:
            self.inputs = [Input("X", "matrix", len(schema), self.names)]
            self._given = read(self.inputs[0])
        self._numbers = self._given
        if missing_within is not None:
            low, high = missing_within
            others = {at for at, kind in enumerate(kinds) if kind != "numeric"}
            self._numbers = [
                x if at in others else if_less(x, low, x, if_less(high, x, x, np.nan))
                for at, x in enumerate(self._given)
            ]

    def __len__(self) -> int:
        return len(self._given)

    def with_labels_of(self, schema: _core.Schema) -> "Features":
        """The same inputs, for trees that have kept other labels."""
        other = copy.copy(self)
        other._schema, other.labels = schema, _labels_of(schema)
        return other

    def number(self, at: int) -> Formula:
        return self._numbers[at]

    def coded(self, at: int, codes: Sequence[float], missing: float) -> Formula:
        """A category's entry in `codes`, which has one for each level."""
        if not len(codes):
            return constant(missing)
        key, other = self._given[at], self._bare_codes.get(at, self._schema.other_level(at))
        if other == -1:
            # LightGBM rounds a code toward zero.
            key, other = if_less(-1, key, apply("abs", key), key), None
        if at in self._bare_codes:
            key = apply("floor", key)
        return lookup(
            key, self.labels[at], codes, missing if other is None else codes[other], missing
        )

    def for_trees(self, at: int) -> Formula:
        """A number, or else a level's code plus 1, which is 0 if it is missing."""
        if at not in self.labels:
            return self.number(at)
        return self.coded(at, range(1, len(self.labels[at]) + 1), 0)


def _labels_of(schema: _core.Schema) -> dict[int, NDArray[Any]]:
    return {
        at: np.array(labels, dtype=object)
        for at in range(len(schema))
        if (labels := schema.labels(at)) is not None
    }


def describe(
    core: _core.Model,
    classes: NDArray[Any] | None,
    needs: Mapping[str, ColumnNames],
    interval: tuple[Intervals, Floats] | None = None,
) -> Description:
    """A tree model. `needs` are its per-row arguments, which become inputs.

    With `interval`, it also gives the quantiles at that pair of levels.
    """
    parts = _core.export_parts(core)
    features = Features(core.schema, parts["bare_codes"], parts["missing_within"])
    inputs, link = list(features.inputs), _core.link_name(core)
    raw = with_offset(_raw_scores(parts, features), needs, inputs)
    responses = merits = with_exposure(respond(raw, link), needs, inputs)
    if parts["costs"] is not None:
        merits = [
            total(share * -cost for share, cost in zip(responses, costs, strict=True))
            for costs in np.reshape(parts["costs"], (len(responses), -1)).T
        ]
    if interval is None:
        return Description(inputs, responses, classes, merits, link == "Labels")
    factor = constant(1)
    if (trees := interval[0].trees) is not None:
        raw = _raw_scores(_core.export_parts(trees), features.with_labels_of(trees.schema))
        (factor,) = respond(raw, _core.link_name(trees))
    return Description(
        inputs, responses, classes, merits, extras=bounds(*interval, responses[0], factor)
    )


def with_offset(
    raw: list[Formula], needs: Mapping[str, ColumnNames], inputs: list[Input]
) -> list[Formula]:
    """Add the offset, if the model needs one, and append it to `inputs`."""
    if "offset" not in needs:
        return raw
    inputs.append(_argument("offset", needs["offset"], len(raw)))
    return [score + offset for score, offset in zip(raw, read(inputs[-1]), strict=True)]


def with_exposure(
    means: list[Formula], needs: Mapping[str, ColumnNames], inputs: list[Input]
) -> list[Formula]:
    """Multiply by the exposure, if the model needs one, and append it to `inputs`."""
    if "exposure" not in needs:
        return means
    inputs.append(_argument("exposure", needs["exposure"], 1))
    (exposure,) = read(inputs[-1])
    return [mean * exposure for mean in means]


def _argument(name: str, given: ColumnNames, width: int) -> Input:
    if given is None:
        given = [name] if width == 1 else [f"{name}_{at}" for at in range(width)]
    columns = [given] if isinstance(given, str) else given
    # One column may serve every output.
    return Input(name, "matrix", width, columns * (width // len(columns)))


def _raw_scores(parts: dict[str, Any], features: Features) -> list[Formula]:
    base_scores, weights, trees = parts["base_scores"], parts["median_weights"], parts["trees"]
    if not len(trees["tree_roots"]):
        return list(map(constant, base_scores))
    used, trees["nodes_featureids"] = np.unique(trees["nodes_featureids"], return_inverse=True)
    columns = [features.for_trees(at) for at in used[used < len(features)].tolist()]
    first = len(features)
    for width, item in parts["derived"]:
        if places := (used[(first <= used) & (used < first + width)] - first).tolist():
            derived = derive(item, features)
            columns += [derived[place] for place in places]
        first += width
    categories = [place for place, at in enumerate(used.tolist()) if at in features.labels]
    totals = tree_totals(Trees(trees, len(weights or base_scores), categories), columns)
    if weights is None:
        return [each / parts["divisor"] + b for each, b in zip(totals, base_scores, strict=True)]
    # Sums of whole numbers are exact, so that a tie stays a tie.
    _, exponent = np.frexp(max(weights) * len(weights))
    whole = np.rint(np.ldexp(weights, 50 - exponent))
    return [quantile(totals, whole, whole.sum() / 2)]


def respond(raw: list[Formula], link: Link) -> list[Formula]:
    """The means, or the probabilities of the classes."""
    match link:
        case "Identity" | "Shares":
            return raw
        case "Log":
            return [apply("exp", score) for score in raw]
        case "Softmax":
            highest = apply("greatest", *raw)
            odds = [apply("exp", score - highest) for score in raw]
            whole = total(odds)
            return [each / whole for each in odds]
        case "Logistic":
            return [_sigmoid(raw[0] * -1), _sigmoid(raw[0])]
        case "Logit" | "OneAgainstRest" | "Labels":
            return list(map(_sigmoid, raw))
        case "Hinge":
            return [if_less(0, raw[0], 0, 1), if_less(0, raw[0], 1, 0)]
        case "Sorted":
            return [quantile(raw, np.ones(len(raw)), at + 1) for at in range(len(raw))]
    assert_never(link)


def _sigmoid(score: Formula) -> Formula:
    return constant(1) / (apply("exp", score * -1) + 1)
