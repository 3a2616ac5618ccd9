"""Turns a survival model's risks into the chance of lasting beyond a time, and back."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core

_Floats = NDArray[np.float64]

# By name, the quantile function of each standard distribution of errors.
QUANTILES = {
    "normal": NormalDist().inv_cdf,
    "logistic": lambda q: math.log(q) - math.log1p(-q),
    "extreme": lambda q: math.log(-math.log1p(-q)),
}


@dataclass(frozen=True, eq=False)
class Baseline:
    """An event comes after time t if a standard error exceeds (level(t) + risk) / `scale`.

    With accelerated failure time, the level is the logarithm of the time. In Cox's model it is that
    of the cumulative baseline hazard, which steps up to `levels` at `times`. `has_event` says
    whether the fit was told which rows are censored, as its scoring then must be.
    """

    distribution: str = "extreme"
    scale: float = 1.0
    times: _Floats | None = None
    levels: _Floats | None = None
    has_event: bool = True

    @classmethod
    def of_cox(cls, risks: _Floats, targets: _Floats, weights: _Floats | None) -> "Baseline":
        times, levels = _core.baseline_hazard(np.ascontiguousarray(risks), targets, weights)
        return cls(times=times, levels=levels)

    @classmethod
    def read(cls, record: Mapping[str, Any]) -> "Baseline":
        """From its fields, which may come from a damaged file."""
        own = cls(**record)
        is_sound = own.distribution in QUANTILES and 0 < own.scale < math.inf
        if own.times is not None or own.levels is not None:
            steps = np.array([own.times, own.levels], np.float64)
            is_sound &= steps.ndim == 2 and bool(np.isfinite(steps).all())
            is_sound = is_sound and bool((np.diff(steps) >= 0).all())
        if not is_sound:
            raise ValueError("the survival model's baseline is not a distribution of times.")
        return own

    def survival(self, risks: _Floats, times: object) -> _Floats:
        """Of shape (rows, times)."""
        wanted = _numbers("times", times).reshape(-1)
        if not (wanted >= 0).all():
            raise ValueError(f"times must be at least 0, not {wanted[~(wanted >= 0)][0]}.")
        if self.times is None or self.levels is None:
            logarithms = np.where(np.isinf(wanted), np.inf, _core.logarithms(wanted))
            levels = np.where(wanted > 0, logarithms, -np.inf)
        else:
            levels = np.append(-np.inf, self.levels)[np.searchsorted(self.times, wanted, "right")]
        errors = np.add.outer(risks, levels) / self.scale
        chances = _core.chances_above(json.dumps(self.distribution), errors.ravel())
        return chances.reshape(errors.shape)

    def time(self, risks: _Floats, q: object) -> _Floats:
        """Of shape (rows,) for one level, and (rows, levels) for a list."""
        shares = _numbers("q", q)
        if not ((shares > 0) & (shares < 1)).all():
            raise ValueError(f"q must be above 0 and below 1, not {q!r}.")
        errors = np.vectorize(QUANTILES[self.distribution], otypes=[float])(shares)
        levels = np.add.outer(-risks, self.scale * errors)
        if self.times is None or self.levels is None:
            with np.errstate(over="ignore"):
                return np.asarray(np.exp(levels))
        return np.asarray(np.append(self.times, np.inf)[np.searchsorted(self.levels, levels)])


def _numbers(name: str, value: object) -> _Floats:
    array = np.asarray(value)
    if array.dtype.kind not in "fiu" or array.ndim > 1:
        raise TypeError(f"{name} must be a number or a list of numbers, not {value!r}.")
    return array.astype(np.float64)
