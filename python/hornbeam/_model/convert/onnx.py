"""Writes a model's description as an ONNX graph that computes in 64 bits."""

import json
from collections.abc import Collection, Sequence
from functools import partial, reduce
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from hornbeam._model.convert.formula import Description, Formula, Input, Trees, plain_labels

try:
    from onnx import TensorProto, helper, numpy_helper
except ModuleNotFoundError as error:
    raise ImportError("to_onnx needs the onnx extra: pip install 'hornbeam[onnx]'.") from error

_ML = "ai.onnx.ml"
_OPSETS = {"": 18, _ML: 5}
_IR_VERSION = 10
# TreeEnsemble's BRANCH_LT.
_LESS = 1
_TENSOR_ATTRIBUTES = ("nodes_modes", "nodes_splits", "membership_values", "leaf_weights")
_ELEMENTS = {"text": TensorProto.STRING, "integer": TensorProto.INT64}
_OPERATORS = {
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "greatest": "Max",
    "power": "Pow",
}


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
        names = [each if isinstance(each, str) else self.constant(each) for each in operands]
        results = [self.name(f"{operator}_{len(self.names)}") for _ in range(n_results)]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))
        return results

    def constant(self, values: object) -> str:
        name = self.name(f"constant_{len(self.names)}")
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name


def to_bytes(description: Description) -> bytes:
    """The ONNX file of a model."""
    inputs, responses, classes, merits, is_multilabel, extras = description
    graph = _Graph([each.name for each in inputs if each.is_feature])
    writer = _Writer(graph, inputs)
    matrix = writer.matrix(responses)
    if classes is None:
        graph.output("prediction", matrix, TensorProto.DOUBLE, len(responses))
    else:
        if is_multilabel:
            is_on = graph.add(
                "Cast", graph.add("Greater", matrix, np.array(0.5)), to=TensorProto.INT64
            )
            graph.output("label", is_on, TensorProto.INT64, len(classes))
        else:
            _decide(graph, matrix if merits is responses else writer.matrix(merits), classes)
        graph.output("probabilities", matrix, TensorProto.DOUBLE, len(classes))
    for name, formula in extras.items():
        graph.output(name, writer.matrix([formula]), TensorProto.DOUBLE, 1)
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


class _Writer:
    """Turns formulas into nodes. A value has the shape (rows, 1), unless it is one number."""

    def __init__(self, graph: _Graph, inputs: Sequence[Input]) -> None:
        self._graph, self._add = graph, graph.add
        self._inputs = {
            each: graph.input(
                each.name if each.is_feature and each.name else graph.name(each.name),
                _ELEMENTS.get(each.kind, TensorProto.DOUBLE),
                each.width,
            )
            for each in inputs
        }
        self._values: dict[Formula, str] = {}
        # What several formulas draw on: the totals of trees, or the positions of keys.
        self._shared: dict[object, str] = {}

    def matrix(self, formulas: Sequence[Formula]) -> str:
        return self._add("Concat", *map(self._column, formulas), axis=1)

    def _column(self, formula: Formula) -> str:
        value = self._value(formula)
        if _varies(formula):
            return value
        n_rows = self._add("Shape", next(iter(self._inputs.values())), end=1)
        return self._add("Expand", value, self._add("Concat", n_rows, [1], axis=0))

    def _value(self, formula: Formula) -> str:
        if formula not in self._values:
            self._values[formula] = self._write(formula)
        return self._values[formula]

    def _write(self, formula: Formula) -> str:
        add, operation, detail = self._add, formula.operation, formula.detail
        values = map(self._value, formula.operands)
        match operation:
            case "constant":
                return self._graph.constant(detail)
            case "input":
                return self._inputs[detail]
            case "element":
                return add("Gather", self._inputs[detail[0]], [detail[1]], axis=1)
            case "abs" | "cos" | "exp" | "floor" | "log" | "sin" | "sqrt":
                return add(operation.title(), *values)
            case "subtract" | "multiply" | "divide" | "greatest" | "power":
                return add(_OPERATORS[operation], *values)
            case "sum":
                # The Sum operator does not promise an order.
                return reduce(partial(add, "Add"), values)
            case "if_less":
                return add("Where", add("Less", next(values), next(values)), *values)
            case "if_missing":
                return add("Where", add("IsNaN", next(values)), *values)
            case "nan_as_missing":
                return next(values)
            case "lookup":
                return add("Gather", detail.values, self._find(formula.operands[0], detail.keys))
            case "steps":
                return self._steps(self._column(formula.operands[0]), *detail)
            case "trees":
                return add("Gather", self._totals(detail[0], formula.operands), [detail[1]], axis=1)
            case "quantile":
                return self._quantile(formula.operands, *detail)
        assert_never(operation)

    def _find(self, key: Formula, keys: NDArray[Any]) -> str:
        """Each row's position among the values of a `Table`."""
        if (shared := (key, id(keys))) in self._shared:
            return self._shared[shared]
        kind, n_keys = key.detail.kind if key.operation == "input" else None, len(keys)
        element, places = _ELEMENTS.get(kind or "", TensorProto.DOUBLE), np.arange(n_keys)
        if kind == "text" and "" not in keys:
            # ONNX has no null text, so the empty string stands for it.
            keys, places = np.append(keys, ""), np.append(places, n_keys + 1)
        if not len(keys):
            found = self._graph.constant(n_keys)
        else:
            found = self._add(
                "LabelEncoder",
                self._column(key),
                domain=_ML,
                keys_tensor=numpy_helper.from_array(
                    keys.astype(helper.tensor_dtype_to_np_dtype(element))
                ),
                values_tensor=numpy_helper.from_array(places),
                default_tensor=numpy_helper.from_array(np.array([n_keys])),
            )
        if element == TensorProto.DOUBLE:
            found = self._add("Where", self._add("IsNaN", self._value(key)), n_keys + 1, found)
        self._shared[shared] = found
        return found

    def _steps(self, value: str, edges: NDArray[np.float64], heights: NDArray[np.float64]) -> str:
        """A binary search as one tree, which starts and runs far sooner than a chain of nodes."""
        # A full tree, in which node i has the children 2i + 1 and 2i + 2.
        depth = max(len(edges), 1).bit_length()
        n_nodes = 2**depth - 1
        splits = np.r_[edges, np.full(n_nodes - len(edges), np.inf)]
        by_level = [splits[2**up - 1 :: 2 ** (up + 1)] for up in reversed(range(depth))]
        tree = {
            "tree_roots": np.array([0]),
            "nodes_featureids": np.zeros(n_nodes, int),
            "nodes_modes": np.full(n_nodes, _LESS, np.uint8),
            "nodes_splits": np.concatenate(by_level),
            "leaf_targetids": np.zeros(n_nodes + 1, int),
            "leaf_weights": np.pad(heights, (0, n_nodes - len(edges)), "edge"),
        }
        for side, first in (("true", 1), ("false", 2)):
            children = 2 * np.arange(n_nodes) + first
            is_leaf = (children >= n_nodes).astype(int)
            tree[f"nodes_{side}nodeids"] = children - is_leaf * n_nodes
            tree[f"nodes_{side}leafs"] = is_leaf
        return self._ensemble(value, tree, 1)

    def _totals(self, trees: Trees, columns: Sequence[Formula]) -> str:
        if trees in self._shared:
            return self._shared[trees]
        # A matrix is passed whole, which is quicker than taking it apart.
        blocks: dict[Input | Formula, int] = {}
        places, width = [], 0
        for column in columns:
            block, place = column.detail if column.operation == "element" else (column, 0)
            if block not in blocks:
                blocks[block] = width
                width += block.width if isinstance(block, Input) else 1
            places.append(blocks[block] + place)
        parts = [self._inputs[b] if isinstance(b, Input) else self._column(b) for b in blocks]
        features = np.take(places, trees.attributes["nodes_featureids"])
        attributes = trees.attributes | {"nodes_featureids": features}
        matrix = self._add("Concat", *parts, axis=1)
        self._shared[trees] = self._ensemble(matrix, attributes, trees.n_totals)
        return self._shared[trees]

    def _ensemble(self, matrix: str, arrays: dict[str, NDArray[Any]], n_totals: int) -> str:
        attributes = {
            name: numpy_helper.from_array(values) if name in _TENSOR_ATTRIBUTES else values.tolist()
            for name, values in arrays.items()
            if len(values)
        }
        return self._add("TreeEnsemble", matrix, domain=_ML, n_targets=n_totals, **attributes)

    def _quantile(
        self, operands: Sequence[Formula], weights: NDArray[np.float64], level: float
    ) -> str:
        add, matrix = self._add, self.matrix(operands)
        values, order = self._graph.add_with(2, "TopK", matrix, [len(operands)], largest=0)
        is_past = add("GreaterOrEqual", add("CumSum", add("Gather", weights, order), 1), level)
        first = add("ArgMax", add("Cast", is_past, to=TensorProto.INT32), axis=1)
        return add("GatherElements", values, first, axis=1)


def _varies(formula: Formula) -> bool:
    """Whether its value has a row for each row of the inputs."""
    return formula.operation in ("input", "element", "trees") or any(map(_varies, formula.operands))


def _decide(graph: _Graph, merits: str, classes: NDArray[Any]) -> None:
    labels = plain_labels(classes)
    chosen = graph.add("Gather", labels, graph.add("ArgMax", merits, axis=1, keepdims=0))
    graph.output("label", chosen, helper.np_dtype_to_tensor_dtype(labels.dtype))
