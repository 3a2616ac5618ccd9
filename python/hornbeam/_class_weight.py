"""Turns `class_weight` into a weight for each row."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._rows import Problem
from hornbeam._settings import Real

ClassWeight = Mapping[Any, float] | str | None


def weigh_classes(problem: Problem, class_weight: object) -> Problem:
    """Multiply each training row's weight by its class's. Evaluation sets keep their own."""
    if class_weight is None:
        return problem
    rows = problem.training
    codes = rows.targets.astype(np.intp)
    if isinstance(class_weight, Mapping) and problem.classes is not None:
        factors = _by_label(class_weight, problem.classes)
    elif isinstance(class_weight, str) and class_weight == "balanced":
        factors = _balanced(np.bincount(codes, rows.weights).astype(np.float64))
    else:
        kind = ValueError if isinstance(class_weight, str) else TypeError
        raise kind(
            f"class_weight must be 'balanced' or a dict from class to weight, not {class_weight!r}."
        )
    weights = factors[codes] if rows.weights is None else factors[codes] * rows.weights
    if not weights.any():
        raise ValueError("class_weight leaves every row with weight 0. Give some class a weight.")
    return replace(problem, training=rows._replace(weights=weights))


def _balanced(totals: NDArray[np.float64]) -> NDArray[np.float64]:
    """The factors that give each class the same total, and keep the grand total."""
    each = np.cumsum(totals)[-1] / np.count_nonzero(totals)
    factors = np.zeros_like(totals)
    np.divide(each, totals, out=factors, where=totals > 0)
    return factors


def _by_label(given: Mapping[Any, object], classes: NDArray[Any]) -> NDArray[np.float64]:
    # A date is known both as Python's and as NumPy's, and the two need not hash alike.
    codes = {label: code for form in (classes, classes.tolist()) for code, label in enumerate(form)}
    weights = {
        label: Real(at_least=0).check(f"class_weight[{label!r}]", weight)
        for label, weight in given.items()
    }
    known = {codes[label]: weight for label, weight in weights.items() if label in codes}
    # A fold may lack a class. That is told from a misspelling by every class having its weight.
    if len(known) < min(len(weights), len(classes)):
        unknown = next(label for label in weights if label not in codes)
        raise ValueError(
            f"class_weight names the class {unknown!r}, which the target does not have. "
            f"Its classes include {classes[:10].tolist()}."
        )
    return np.array([known.get(code, 1.0) for code in range(len(classes))])
