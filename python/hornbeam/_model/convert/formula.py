"""What an export computes, as formulas that give a 64-bit number for each row.

A missing value spreads through arithmetic, as NaN does in ONNX and NULL in SQL. Formulas are
compared by identity, and one that is used in several places is computed once.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Function = Literal["abs", "cos", "exp", "floor", "log", "sin", "sqrt", "power"]
Operation = Literal[
    Function,
    "constant",
    "input",
    "element",
    "sum",
    "subtract",
    "multiply",
    "divide",
    "greatest",
    "if_less",
    "if_missing",
    "nan_as_missing",
    "lookup",
    "steps",
    "trees",
    "quantile",
]
Operand: TypeAlias = "Formula | float"
# Beyond this, 64-bit reals skip some whole numbers.
WHOLE_LIMIT = 2**53


@dataclass(frozen=True, eq=False)
class Input:
    """Something that the caller supplies.

    Attributes
    ----------
    kind : str
        A feature's kind, "integer" for labels beyond `WHOLE_LIMIT`, or "matrix".
    columns : sequence of str
        Where a table holds it, unless that is the one column of its name.
    is_feature : bool
        Whether the name is that of a column in training, and so may not be changed.
    """

    name: str
    kind: str
    width: int = 1
    columns: Sequence[str] = ()
    is_feature: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Formula:
    """An operation on other formulas. The function that makes each one says what `detail` is."""

    operation: Operation
    operands: tuple["Formula", ...] = ()
    detail: Any = None

    def __add__(self, other: Operand) -> "Formula":
        return apply("sum", self, other)

    def __sub__(self, other: Operand) -> "Formula":
        return apply("subtract", self, other)

    def __mul__(self, other: Operand) -> "Formula":
        return apply("multiply", self, other)

    def __truediv__(self, other: Operand) -> "Formula":
        """The divisor may not be zero. See `ratio`."""
        return apply("divide", self, other)

    def __floordiv__(self, other: float) -> "Formula":
        return apply("floor", self / other)

    def __mod__(self, other: float) -> "Formula":
        return self - self // other * other


class Description(NamedTuple):
    """A whole model. `responses` are its means or probabilities.

    A classifier predicts the first class of the greatest merit, which is its probability or, with
    a loss matrix, minus its expected loss.
    """

    inputs: list[Input]
    responses: list[Formula]
    classes: NDArray[Any] | None
    merits: list[Formula]
    # Whether each of `classes` is decided by itself, on a probability above a half.
    is_multilabel: bool = False
    # Further outputs, by name.
    extras: Mapping[str, Formula] = {}


class Table(NamedTuple):
    """`values` has one for each key, then that of any other key, then that of a missing one."""

    keys: NDArray[Any]
    values: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Trees:
    """The attributes of ONNX's `TreeEnsemble`, in which a feature is an operand's position."""

    attributes: dict[str, NDArray[Any]]
    n_totals: int
    # The operands that hold a level's code plus 1, or 0 if it is missing.
    categories: Sequence[int]


def refusal(reason: str) -> ValueError:
    return ValueError(f"cannot export the model: {reason}")


def constant(value: float) -> Formula:
    return Formula("constant", detail=float(value))


def apply(operation: Operation, *operands: Operand, detail: Any = None) -> Formula:
    formulas = (each if isinstance(each, Formula) else constant(each) for each in operands)
    return Formula(operation, tuple(formulas), detail)


def read(source: Input) -> list[Formula]:
    """Each of an input's columns. Only `lookup` can take text or an "integer"."""
    if source.kind in ("matrix", "embedding"):
        return [Formula("element", detail=(source, at)) for at in range(source.width)]
    return [Formula("input", detail=source)]


def total(terms: Iterable[Operand]) -> Formula:
    """The sum, from left to right."""
    return apply("sum", *terms)


def if_less(a: Operand, b: Operand, then: Operand, otherwise: Operand) -> Formula:
    """A missing value is not less than anything, nor is anything less than it."""
    return apply("if_less", a, b, then, otherwise)


def if_missing(value: Formula, then: Operand, otherwise: Operand) -> Formula:
    return apply("if_missing", value, then, otherwise)


def clamp(value: Formula, low: float, high: float) -> Formula:
    return if_less(value, low, low, if_less(high, value, high, value))


def ratio(a: Formula, b: Formula) -> Formula:
    """As in IEEE arithmetic, except that −0 counts as 0. Databases differ on dividing by zero."""
    return if_less(0, apply("abs", b), a / b, a * (b + np.inf))


def lookup(
    key: Formula, keys: NDArray[Any], values: ArrayLike, other: float, missing: float
) -> Formula:
    """Lookups that share both `key` and `keys` search once."""
    return apply("lookup", key, detail=Table(keys, np.r_[values, other, missing].astype(float)))


def steps(value: Formula, edges: ArrayLike, heights: ArrayLike) -> Formula:
    """The height numbered by the count of edges at or below the value, or any if it is missing."""
    return apply("steps", value, detail=(np.asarray(edges, float), np.asarray(heights, float)))


def tree_totals(trees: Trees, columns: Sequence[Formula]) -> list[Formula]:
    """For each total, the sum of its trees' leaves."""
    operands = tuple(columns)
    return [Formula("trees", operands, (trees, at)) for at in range(trees.n_totals)]


def quantile(values: Sequence[Formula], weights: ArrayLike, level: float) -> Formula:
    """The least of the values at or below which lies a weight of at least `level`."""
    return apply("quantile", *values, detail=(np.asarray(weights, float), float(level)))


def in_order(roots: Iterable[Formula]) -> list[Formula]:
    """Every formula that the roots need, once, after its operands."""
    found: dict[Formula, None] = {}

    def visit(formula: Formula) -> None:
        if formula not in found:
            for operand in formula.operands:
                visit(operand)
            found[formula] = None

    for root in roots:
        visit(root)
    return list(found)


def plain_labels(classes: NDArray[Any]) -> NDArray[Any]:
    """The classes as numbers, as Booleans or, failing those, as text."""
    labels = np.array(classes.tolist()) if classes.dtype.kind == "O" else classes
    if labels.dtype.kind in "biuf":
        return labels
    return np.array([str(label) for label in classes], dtype=object)
