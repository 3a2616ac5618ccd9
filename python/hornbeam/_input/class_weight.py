"""Turns `class_weight` into a factor for each class, and so a weight for each row."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._base.settings import Real
from hornbeam._input.multilabel import refuse_class_weights
from hornbeam._input.problem import TableProblem

ClassWeight = Mapping[Any, float] | str | None

# A float is 53 bits times a power of two. Every float is a whole number of 2^-_POINT.
_POINT = 1074 + 52
# Each mantissa is split in two halves, so that a float holds the sum of this many exactly.
_ROWS_AT_ONCE, _HALF = 1 << 20, 27


def check_class_weight(class_weight: object) -> None:
    is_balanced = isinstance(class_weight, str) and class_weight == "balanced"
    if not (class_weight is None or is_balanced or isinstance(class_weight, Mapping)):
        kind = ValueError if isinstance(class_weight, str) else TypeError
        raise kind(
            f"class_weight must be 'balanced' or a dict from class to weight, not {class_weight!r}."
        )


def weigh_classes(
    problem: TableProblem, class_weight: object, scale_pos_weight: float = 1
) -> TableProblem:
    """Multiply each training row's weight by its class's. Evaluation sets keep their own."""
    rows, classes = problem.training, problem.classes
    if problem.is_multilabel:
        refuse_class_weights(class_weight, scale_pos_weight)
    if classes is None or problem.is_multilabel:
        return problem
    factors = class_factors(
        classes,
        lambda: exact_totals(rows.targets, rows.weights, len(classes)),
        class_weight,
        scale_pos_weight,
    )
    if factors is None:
        return problem
    weights = factors[rows.targets.astype(np.intp)]
    weights = weights if rows.weights is None else weights * rows.weights
    return replace(problem, training=rows._replace(weights=weights))


def class_factors(
    classes: NDArray[Any],
    totals: Callable[[], NDArray[Any]],
    class_weight: object,
    scale_pos_weight: float,
) -> NDArray[np.float64] | None:
    """What multiplies each class's weights, if anything. `totals` gives `exact_totals`."""
    check_class_weight(class_weight)
    if class_weight is None and scale_pos_weight == 1:
        return None
    if isinstance(class_weight, str):
        factors = _balanced(totals())
    else:
        factors = _by_label(class_weight if isinstance(class_weight, Mapping) else {}, classes)
    factors[-1] *= scale_pos_weight
    if not factors.all() and not factors[totals() > 0].any():
        raise ValueError("class_weight leaves every row with weight 0. Give some class a weight.")
    return factors


def exact_totals(
    codes: NDArray[Any], weights: NDArray[np.float64] | None, n_classes: int
) -> NDArray[Any]:
    """Each class's weight as a Python integer, so that batches may be added in any order.

    The unit is a row if there are no weights, and otherwise 2^-_POINT.
    """
    if weights is None:
        return np.bincount(codes, minlength=n_classes).astype(object)
    totals = np.zeros(n_classes, dtype=object)
    for start in range(0, len(codes), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        fractions, exponents = np.frexp(weights[rows])
        low, high = np.modf(np.ldexp(fractions, 53 - _HALF))
        least = int(exponents.min())
        cells = (exponents - least).astype(np.intp) * n_classes + codes[rows]
        highs, lows = np.bincount(cells, high), np.bincount(cells, np.ldexp(low, _HALF))
        for cell in np.flatnonzero(highs).tolist():
            exponent, code = divmod(cell, n_classes)
            whole = (int(highs[cell]) << _HALF) + int(lows[cell])
            totals[code] += whole << (least + exponent - 53 + _POINT)
    return totals


def _balanced(totals: NDArray[Any]) -> NDArray[np.float64]:
    """The factors that give each class the same total, and keep the grand total."""
    grand, n_classes = totals.sum(), int(np.count_nonzero(totals))
    return np.array([grand / (n_classes * total) if total else 0.0 for total in totals])


def _by_label(given: Mapping[Any, object], classes: NDArray[Any]) -> NDArray[np.float64]:
    # A date is known both as Python's and as NumPy's, and the two need not hash alike.
    codes = {label: code for form in (classes, classes.tolist()) for code, label in enumerate(form)}
    weights = {
        label: Real(at_least=0).check(f"class_weight[{label!r}]", weight)
        for label, weight in given.items()
    }
    known = {codes[label]: weight for label, weight in weights.items() if label in codes}
    # A fold may lack a class, so an unknown label is an error only if some class has no weight.
    if len(known) < min(len(weights), len(classes)):
        unknown = next(label for label in weights if label not in codes)
        raise ValueError(
            f"class_weight names the class {unknown!r}, which the target does not have. "
            f"Its classes include {classes[:10].tolist()}."
        )
    return np.array([known.get(code, 1.0) for code in range(len(classes))])
