from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

__version__: str

def simd_level() -> str: ...
def available_threads() -> int: ...

# Input

class Schema: ...
class Table: ...

# Models

class Model: ...

# Learners

_Rows = tuple[Table, NDArray[np.float64] | NDArray[np.uint16], NDArray[np.float64] | None]

def fit_booster(
    settings: str,
    training: _Rows,
    evaluation: Sequence[_Rows],
    threads: int,
    report: Callable[[int, int], None] | None,
) -> tuple[Model, list[list[list[float]]], int | None]: ...
