"""A linear model as formulas, for export. A row that `predict` would refuse is missing."""

import math
from collections.abc import Mapping
from functools import reduce
from itertools import accumulate, product
from operator import mul
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from hornbeam._base.link import Link
from hornbeam._input.per_row import ColumnNames
from hornbeam._linear.arithmetic import Expression
from hornbeam._linear.columns import Floats
from hornbeam._linear.design import Design, Term
from hornbeam._model.convert.description import Features, respond, with_exposure, with_offset
from hornbeam._model.convert.formula import (
    Description,
    Formula,
    Function,
    apply,
    constant,
    if_less,
    if_missing,
    lookup,
    ratio,
    refusal,
    total,
)

_LINKS: dict[str, Link] = {"identity": "Identity", "log": "Log", "logit": "Logit"}
# The result of each comparison where its left side is less, equal and greater.
_COMPARISONS = {
    "<": (1, 0, 0),
    "<=": (1, 1, 0),
    ">": (0, 0, 1),
    ">=": (0, 1, 1),
    "==": (0, 1, 0),
    "!=": (1, 0, 1),
}


def describe(
    design: Design,
    coef: Floats,
    intercept: Floats,
    classes: NDArray[Any] | None,
    needs: Mapping[str, ColumnNames],
    link: str,
) -> Description:
    """`coef` has a row for each score. `link` is that of a regressor."""
    features, sums = Features(design.schema), [[constant(each)] for each in intercept]
    for term, start in zip(design.terms, accumulate(design.widths, initial=0), strict=False):
        for terms, own in zip(sums, _terms(term, coef[:, start:], features), strict=True):
            terms += own
    inputs = list(features.inputs)
    scores = with_offset(list(map(total, sums)), needs, inputs)
    if classes is None:
        responses = with_exposure([_mean(scores[0], link)], needs, inputs)
    else:
        responses = respond(scores, "Logistic" if len(scores) == 1 else "Softmax")
    return Description(inputs, responses, classes, responses)


def _terms(term: Term, coef: Floats, features: Features) -> list[list[Formula]]:
    """What a term adds to each score. Its coefficients are the first columns of `coef`."""
    if isinstance(term, int):
        return [[features.number(term) * each] for each in coef[:, 0]]
    # As in `Design.names`, the first factor changes fastest.
    strides = list(accumulate((factor.width for factor in term), mul, initial=1))
    places, numbers = [], []
    for factor, stride in zip(term, strides, strict=False):
        if factor.category is None:
            columns = [_arithmetic(each, features) for each in factor.expressions]
            numbers.append([(at * stride, column) for at, column in enumerate(columns)])
        else:
            # A level without a column leads beyond all the columns.
            codes = np.full(len(features.labels[factor.category]), strides[-1] + 1.0)
            codes[list(factor.levels)] = np.arange(factor.width) * stride
            places.append(features.coded(factor.category, codes.tolist(), np.nan))
    place, keys = total(places), np.arange(strides[-1], dtype=np.float64)
    terms: list[list[Formula]] = [[] for _ in coef]
    for chosen in product(*numbers):
        shift = sum(shift for shift, _ in chosen)
        for own, row in zip(terms, coef, strict=True):
            if places:
                values = np.r_[row[shift : len(keys)], np.zeros(len(keys))][: len(keys)]
                weight = lookup(place, keys, values, 0, np.nan)
            else:
                weight = constant(row[shift])
            own.append(reduce(mul, (column for _, column in chosen), weight))
    return terms


def _arithmetic(expression: Expression, features: Features) -> Formula:
    """As `arithmetic.evaluate`."""
    name, *rest = expression
    if name == "feature":
        return features.number(rest[0])
    if name == "number":
        return constant(rest[0])
    if name == "polynomial":
        value, (centres, norms) = _arithmetic(rest[0], features), rest[1:]
        before, current = constant(0), constant(1 / norms[0])
        for centre, last, norm in zip(centres, norms[:-1], norms[1:], strict=True):
            before, current = current, ((value - centre) * current - before * last) / norm
        return current
    operands = [_arithmetic(each, features) for each in rest]
    a, b = operands[0], operands[-1]
    match name:
        case "+":
            return a + b
        case "-":
            return a - b
        case "*":
            return a * b
        case "/":
            return ratio(a, b)
        case "**":
            return apply("power", a, b)
        case "log1p":
            return apply("log", a + 1)
        case "log2" | "log10":
            return apply("log", a) / math.log(int(name[3:]))
        case "maximum":
            return if_missing(a + b, np.nan, if_less(a, b, b, a))
        case "minimum":
            return if_missing(a + b, np.nan, if_less(a, b, a, b))
        case _ if name in _COMPARISONS:
            less, equal, greater = _COMPARISONS[name]
            return if_missing(a + b, np.nan, if_less(a, b, less, if_less(b, a, greater, equal)))
        case _ if name in get_args(Function):
            return apply(name, a)
    raise refusal(f"its formula calls {name!r}. Compute that column before the fit.")


def _mean(score: Formula, link: str) -> Formula:
    match link:
        case "cloglog":
            return constant(1) - apply("exp", apply("exp", score) * -1)
        case "inverse":
            return ratio(constant(1), score)
        case "sqrt":
            return score * score
        case _ if link in _LINKS:
            return respond([score], _LINKS[link])[0]
    raise refusal(f"SQL has no standard function for link={link!r}. Fit with link='logit'.")
