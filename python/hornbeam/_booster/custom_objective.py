"""Calls a user's objective, and checks what it returns."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

# From scores to gradients and Hessians. All are flat, one output after another.
Differentiate = Callable[[_Floats], list[_Floats]]


def differentiator(
    function: Callable[..., object], targets: NDArray[Any], n_outputs: int
) -> Differentiate:
    """Adapt `function(y_true, y_pred) -> (gradient, hessian)` to the trainer."""
    shape = (len(targets),) if n_outputs == 1 else (len(targets), n_outputs)

    def differentiate(scores: _Floats) -> list[_Floats]:
        # The function may write to its arguments. Classes come as signed numbers, so -y is safe.
        truth = targets.astype(np.float64 if targets.dtype.kind == "f" else np.int64)
        result = function(truth, np.ascontiguousarray(scores.reshape(shape, order="F")))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(
                f"the objective must return a pair, (gradient, hessian), not {result!r:.60}."
            )
        return [_checked("gradient", result[0], shape), _checked("Hessian", result[1], shape)]

    return differentiate


def _checked(part: str, given: object, shape: tuple[int, ...]) -> _Floats:
    values = np.asarray(given)
    if values.dtype.kind not in "fiub":
        raise TypeError(f"the objective's {part} must be an array of numbers, not {given!r:.60}.")
    n_cells = int(np.prod(shape))
    if values.ndim == 0 and part == "Hessian":
        values = np.broadcast_to(values, shape)
    if values.shape not in (shape, (n_cells,), (n_cells, 1)):
        raise ValueError(
            f"the objective's {part} has the shape {values.shape}, but y_pred has {shape}. "
            "Return a value for each score."
        )
    values = values.reshape(shape)
    if len(rows := np.nonzero(~np.isfinite(values))[0]):
        raise ValueError(
            f"the objective's {part} is NaN or infinite in row {rows[0]:,}. "
            "Guard its divisions and exponentials."
        )
    return values.astype(np.float64, order="F").ravel(order="F")
