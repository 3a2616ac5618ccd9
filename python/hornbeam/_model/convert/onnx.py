"""Writes a model as an ONNX graph: its inputs, one `TreeEnsemble` in 64 bits, and its link."""

import json
from collections.abc import Collection
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.link import Link

try:
    from onnx import TensorProto, helper, numpy_helper
except ModuleNotFoundError as error:
    raise ImportError("to_onnx needs the onnx extra: pip install 'hornbeam[onnx]'.") from error

_ML = "ai.onnx.ml"
_OPSETS = {"": 18, _ML: 5}
_IR_VERSION = 10
_TENSOR_ATTRIBUTES = ("nodes_modes", "nodes_splits", "membership_values", "leaf_weights")
# Beyond this, 64-bit reals skip some whole numbers.
_WHOLE_LIMIT = 2**53


class _Graph:
    """Nodes in the making. A value is known by its name, and an array becomes a constant."""

    def __init__(self, reserved: Collection[str]) -> None:
        self.names = {"", *reserved}
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []

    def name(self, wanted: str) -> str:
        while wanted in self.names:
            wanted += "_"
        self.names.add(wanted)
        return wanted

    def input(self, name: str, element: int, width: int) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, element, ["rows", width]))
        return name

    def output(self, wanted: str, value: str, element: int, *widths: int) -> None:
        name = self.name(wanted)
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, element, ["rows", *widths]))

    def add(self, operator: str, *operands: object, **attributes: Any) -> str:
        return self.add_with(1, operator, *operands, **attributes)[0]

    def add_with(
        self, n_results: int, operator: str, *operands: object, **attributes: Any
    ) -> list[str]:
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        results = [self.name(f"{operator}_{len(self.names)}") for _ in range(n_results)]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))
        return results

    def _constant(self, values: object) -> str:
        name = self.name(f"constant_{len(self.names)}")
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name


def to_bytes(core: _core.Model, classes: NDArray[Any] | None, needs: Collection[str]) -> bytes:
    """The ONNX file of a model. `needs` are its per-row arguments, which become inputs."""
    parts, schema = _core.onnx_parts(core), core.schema
    graph = _Graph(schema.names if schema.named else ())
    raw = _raw_scores(graph, parts, *_features(graph, schema, parts))
    if "offset" in needs:
        offset = graph.input(graph.name("offset"), TensorProto.DOUBLE, core.n_outputs)
        raw = graph.add("Add", raw, offset)
    responses = _respond(graph, raw, _core.link_name(core), core.n_outputs)
    if "exposure" in needs:
        exposure = graph.input(graph.name("exposure"), TensorProto.DOUBLE, 1)
        responses = graph.add("Mul", responses, exposure)
    if classes is None:
        graph.output("prediction", responses, TensorProto.DOUBLE, core.n_outputs)
    else:
        _decide(graph, responses, classes, parts["costs"])
        graph.output("probabilities", responses, TensorProto.DOUBLE, len(classes))
    model = helper.make_model(
        helper.make_graph(graph.nodes, "hornbeam", graph.inputs, graph.outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="hornbeam",
    )
    if classes is not None:
        labels = json.dumps([str(label) for label in classes], ensure_ascii=False)
        helper.set_model_props(model, {"classes": labels})
    return bytes(model.SerializeToString())


def _features(
    graph: _Graph, schema: _core.Schema, parts: dict[str, Any]
) -> tuple[str, NDArray[np.int64]]:
    """The matrix that the trees read, and each feature's column in it."""
    names, places = schema.names, np.arange(len(schema))
    labels = {at: found for at in range(len(names)) if (found := schema.labels(at)) is not None}
    if schema.named or "text" in schema.kinds:
        columns = []
        for at, (name, kind) in enumerate(zip(names, schema.kinds, strict=True)):
            element = TensorProto.STRING if kind == "text" else TensorProto.DOUBLE
            if kind != "text" and _are_huge(labels.get(at, [])):
                element = TensorProto.INT64
            column = graph.input(name if schema.named and name else graph.name(name), element, 1)
            other = parts["bare_codes"].get(at, schema.other_level(at))
            columns.append(
                _levels(graph, column, element, labels[at], other)
                if at in labels
                else _numbers(graph, column, parts)
            )
    else:
        matrix = graph.input(graph.name("X"), TensorProto.DOUBLE, len(names))
        columns = [_numbers(graph, matrix, parts)]
        for place, (at, levels) in enumerate(labels.items(), len(names)):
            if _are_huge(levels):
                raise ValueError(
                    f"cannot export to ONNX: column {names[at]!r} has levels beyond 2**53, which "
                    "a matrix of reals cannot hold. Fit on a table."
                )
            column, places[at] = graph.add("Gather", matrix, [at], axis=1), place
            bare = parts["bare_codes"].get(at)
            columns.append(_levels(graph, column, TensorProto.DOUBLE, levels, bare))
    return graph.add("Concat", *columns, axis=1), places


def _are_huge(labels: Collection[Any]) -> bool:
    return any(abs(label) > _WHOLE_LIMIT for label in labels)


def _numbers(graph: _Graph, values: str, parts: dict[str, Any]) -> str:
    if parts["missing_within"] is None:
        return values
    is_zero = graph.add("LessOrEqual", graph.add("Abs", values), parts["missing_within"])
    return graph.add("Where", is_zero, np.nan, values)


def _levels(graph: _Graph, column: str, element: int, labels: list[Any], other: int | None) -> str:
    """Each row's level plus 1, or 0 if it is missing.

    Ids and imported bare codes have a level for `other` labels. It is -1 if they count as missing.
    """
    if not labels:
        return graph.add("Expand", 0.0, graph.add("Shape", column))
    values, is_coded = np.arange(len(labels)) + 1.0, other is not None
    if is_coded and element == TensorProto.STRING:
        # ONNX has no null text, so the empty string stands for it.
        is_coded = False
        if "" not in labels:
            labels, values = [*labels, ""], np.append(values, 0.0)
    keys = column
    if is_coded and other == -1:
        # LightGBM rounds a code toward zero.
        keys = graph.add("Where", graph.add("Greater", keys, -1.0), graph.add("Abs", keys), keys)
    levels = graph.add(
        "LabelEncoder",
        graph.add("Floor", keys) if is_coded else keys,
        domain=_ML,
        keys_tensor=numpy_helper.from_array(
            np.array(labels, dtype=helper.tensor_dtype_to_np_dtype(element))
        ),
        values_tensor=numpy_helper.from_array(values),
        default_tensor=numpy_helper.from_array(np.array([0.0 if other is None else other + 1.0])),
    )
    if not is_coded:
        return levels
    return graph.add("Where", graph.add("IsNaN", column), 0.0, levels)


def _raw_scores(
    graph: _Graph, parts: dict[str, Any], features: str, places: NDArray[np.int64]
) -> str:
    base_scores, weights, trees = parts["base_scores"], parts["median_weights"], parts["trees"]
    if not len(trees["tree_roots"]):
        return graph.add("Expand", [base_scores], _one_column(graph, features))
    trees["nodes_featureids"] = places[trees["nodes_featureids"]]
    attributes = {
        name: numpy_helper.from_array(values) if name in _TENSOR_ATTRIBUTES else values.tolist()
        for name, values in trees.items()
        if len(values)
    }
    n_totals = len(weights or base_scores)
    totals = graph.add("TreeEnsemble", features, domain=_ML, n_targets=n_totals, **attributes)
    if weights is None:
        return graph.add("Add", graph.add("Div", totals, parts["divisor"]), base_scores)
    values, order = graph.add_with(2, "TopK", totals, [n_totals], largest=0)
    passed = graph.add("CumSum", graph.add("Gather", _whole(weights), order), 1)
    is_past_half = graph.add("GreaterOrEqual", passed, _whole(weights).sum() / 2)
    first = graph.add("ArgMax", graph.add("Cast", is_past_half, to=TensorProto.INT32), axis=1)
    return graph.add("GatherElements", values, first, axis=1)


def _one_column(graph: _Graph, matrix: str) -> str:
    return graph.add("Concat", graph.add("Shape", matrix, end=1), [1], axis=0)


def _whole(weights: list[float]) -> NDArray[np.float64]:
    """The weights as whole numbers, whose sums are exact, so that a tie stays a tie."""
    _, exponent = np.frexp(max(weights) * len(weights))
    return np.asarray(np.rint(np.ldexp(weights, 50 - exponent)), dtype=np.float64)


def _respond(graph: _Graph, raw: str, link: Link, n_outputs: int) -> str:
    match link:
        case "Identity" | "Shares":
            return graph.add("Identity", raw)
        case "Log":
            return graph.add("Exp", raw)
        case "Softmax":
            return graph.add("Softmax", raw)
        case "Logistic":
            return _sigmoid(graph, graph.add("Mul", raw, [-1.0, 1.0]))
        case "Logit" | "OneAgainstRest":
            return _sigmoid(graph, raw)
        case "Hinge":
            return graph.add("Where", graph.add("Greater", raw, 0.0), [0.0, 1.0], [1.0, 0.0])
        case "Sorted":
            return graph.add_with(2, "TopK", raw, [n_outputs], largest=0)[0]
    assert_never(link)


def _sigmoid(graph: _Graph, raw: str) -> str:
    # The Sigmoid operator rounds a small probability to zero.
    return graph.add("Div", 1.0, graph.add("Add", 1.0, graph.add("Exp", graph.add("Neg", raw))))


def _decide(
    graph: _Graph, probabilities: str, classes: NDArray[Any], costs: list[float] | None
) -> None:
    merits = probabilities
    if costs is not None:
        merits = graph.add("MatMul", probabilities, -np.reshape(costs, (len(classes), -1)))
    labels = np.array(classes.tolist()) if classes.dtype.kind == "O" else classes
    if labels.dtype.kind not in "biuf":
        labels = np.array([str(label) for label in classes], dtype=object)
    chosen = graph.add("Gather", labels, graph.add("ArgMax", merits, axis=1, keepdims=0))
    graph.output("label", chosen, helper.np_dtype_to_tensor_dtype(labels.dtype))
