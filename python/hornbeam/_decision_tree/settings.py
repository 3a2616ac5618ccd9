"""A decision tree's settings: the one place where each is declared and checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._base.limits import MOST_DEPTH
from hornbeam._base.settings import (
    Flag,
    Integer,
    Real,
    Setting,
    default_settings,
    given_settings,
    one_of,
)

CP = Real(at_least=0)

# These are rpart's.
_USUAL_CP = 0.01
_USUAL_SPLIT = 20
_SPLIT_TO_LEAF = 3
# Up to this many rows, a given cp is taken to ask for exactly rpart's tree.
_MOST_ROWS_AS_RPART = 300

_STANDARD_ERRORS = {"min": 0.0, "1se": 1.0}


@dataclass(frozen=True)
class _LossMatrix:
    def check(self, name: str, value: Any) -> NDArray[np.float64]:
        problem = f"{name} must be a square matrix of finite numbers, none negative, not {value!r}."
        try:
            losses = np.array(value, dtype=np.float64)
        except (TypeError, ValueError):
            raise TypeError(problem) from None
        is_square = losses.ndim == 2 and len(losses) == losses.shape[1]
        if not (is_square and np.isfinite(losses).all() and (losses >= 0).all()):
            raise ValueError(problem)
        if losses.diagonal().any() or not losses.any(axis=1).all():
            raise ValueError(
                f"{name} must have zeros on its diagonal, and a positive loss in every row. "
                "A row is a true class, and a column a predicted one."
            )
        return losses


_SHARED = {
    "min_samples_split": Setting(Integer(2)),
    "min_samples_leaf": Setting(Integer(1)),
    "max_depth": Setting(Integer(0, MOST_DEPTH)),
    "cp": Setting(CP),
    "min_impurity_decrease": Setting(Real(at_least=0), 0.0),
    "guard_levels": Setting(Flag()),
    "cv_rule": one_of(*_STANDARD_ERRORS),
}
REGRESSOR = _SHARED | {"criterion": one_of("squared_error", "poisson")}
CLASSIFIER = _SHARED | {
    "criterion": one_of("gini", "entropy", "error"),
    "loss_matrix": Setting(_LossMatrix()),
}


def resolve(estimator: object, declared: Mapping[str, Setting], has_cv: bool) -> dict[str, Any]:
    """The checked settings, with those that follow from others filled in."""
    settings = default_settings(declared) | given_settings(estimator, declared)
    rule = settings.pop("cv_rule")
    if rule != "min" and not has_cv:
        raise ValueError(f"cv_rule={rule!r} chooses cp by cross-validation. Give cv, such as 10.")
    split, leaf = settings["min_samples_split"], settings["min_samples_leaf"]
    split = split or (_SPLIT_TO_LEAF * leaf if leaf else _USUAL_SPLIT)
    return settings | {
        "min_samples_split": split,
        "min_samples_leaf": leaf or round(split / _SPLIT_TO_LEAF),
        "cp": _USUAL_CP if settings["cp"] is None and not has_cv else settings["cp"],
        "standard_errors": _STANDARD_ERRORS[rule],
        "is_cp_given": settings["cp"] is not None,
    }


def for_rows(settings: Mapping[str, Any], n_rows: int, n_classes: int) -> dict[str, Any]:
    """The settings as the core takes them."""
    losses = settings.get("loss_matrix")
    if losses is not None and len(losses) != n_classes:
        raise ValueError(
            f"loss_matrix has {len(losses)} rows, but the target has {n_classes} classes. Give a "
            "row and a column for each class, in sorted order."
        )
    flat = None if losses is None else losses.ravel().tolist()
    record = {**settings, "n_classes": n_classes, "loss_matrix": flat}
    is_as_rpart = record.pop("is_cp_given") and n_rows <= _MOST_ROWS_AS_RPART
    if record["guard_levels"] is None:
        record["guard_levels"] = not is_as_rpart
    return record
