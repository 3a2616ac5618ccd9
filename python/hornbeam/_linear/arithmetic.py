"""Arithmetic on features, held as nested lists so that a saved formula is data and not code.

`["log", ["+", ["feature", 3], ["number", 1]]]` is the logarithm of one more than feature 3.
"""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np

from hornbeam._linear.columns import Floats

Expression = list[Any]

FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.abs,
    "cos": np.cos,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "sin": np.sin,
    "sqrt": np.sqrt,
}
# For each of Python's operators, its name in an expression and what computes it.
OPERATORS: dict[type, tuple[str, np.ufunc]] = {
    ast.Add: ("+", np.add),
    ast.Sub: ("-", np.subtract),
    ast.Mult: ("*", np.multiply),
    ast.Div: ("/", np.divide),
    ast.Pow: ("**", np.power),
    ast.Lt: ("<", np.less),
    ast.LtE: ("<=", np.less_equal),
    ast.Gt: (">", np.greater),
    ast.GtE: (">=", np.greater_equal),
    ast.Eq: ("==", np.equal),
    ast.NotEq: ("!=", np.not_equal),
}
_BY_NAME = FUNCTIONS | dict(OPERATORS.values())


def evaluate(expression: Expression, feature: Callable[[int], Floats]) -> Floats:
    """Compute an expression from the values of the features. The result need not be finite."""
    with np.errstate(all="ignore"):
        match expression:
            case ["feature", int(position)]:
                return feature(position)
            case ["number", number]:
                return np.array(float(number))
            case ["polynomial", inner, centres, ratios]:
                return _polynomial(evaluate(inner, feature), centres, ratios)
            case [str(name), *inner] if function := _BY_NAME.get(name):
                values = function(*(evaluate(each, feature) for each in inner))
                return np.asarray(values, dtype=np.float64)
    raise ValueError("the saved formula is damaged, or needs a newer hornbeam.")


def orthonormal_polynomials(inner: Expression, values: Floats, degree: int) -> list[Expression]:
    """Those of degree 1 to `degree` over the given values of `inner`, as R's `poly` makes them."""
    centres: list[float] = []
    norms = [float(np.sqrt(len(values)))]
    for _ in range(degree):
        centres.append(float(values @ _polynomial(values, centres, norms) ** 2))
        norms.append(float(np.linalg.norm(_polynomial(values, centres, [*norms, 1.0]))))
    return [["polynomial", inner, centres[:d], norms[: d + 1]] for d in range(1, degree + 1)]


def _polynomial(values: Floats, centres: list[float], norms: list[float]) -> Floats:
    """The three-term recurrence."""
    before, current = np.zeros_like(values), np.full_like(values, 1 / norms[0])
    for centre, last, norm in zip(centres, norms[:-1], norms[1:], strict=True):
        before, current = current, ((values - centre) * current - last * before) / norm
    return current
