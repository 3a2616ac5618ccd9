"""LightGBM's metrics, under its names and on its scales."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import xlogy

from hornbeam._porting.results import raw_of, squeezed
from hornbeam._porting.settings import refusal
from hornbeam._porting.training import Array, Rows
from hornbeam.lightgbm._callbacks import Result
from hornbeam.lightgbm._settings import by_alias

_NAMES = by_alias(
    "l2 mean_squared_error mse regression_l2 regression",
    "l1 mean_absolute_error mae regression_l1",
    "rmse root_mean_squared_error l2_root",
    "mape mean_absolute_percentage_error",
    "binary_logloss binary",
    "multi_logloss multiclass softmax",
    "cross_entropy xentropy",
    "ndcg lambdarank",
    "map mean_average_precision",
)
_OURS = {
    "l2": "rmse",
    "l1": "mae",
    "quantile": "quantile@{alpha}",
    "huber": "huber@{alpha}",
    "gamma": "gamma-nloglik",
    "tweedie": "tweedie-nloglik@{tweedie_variance_power}",
    "binary_logloss": "logloss",
    "multi_logloss": "mlogloss",
    "binary_error": "error",
    "multi_error": "merror",
    **{name: name for name in ("rmse", "auc", "average_precision")},
}
# Each row's term, for the metrics that the core lacks or defines in another way.
_TERMS: dict[str, Callable[[Array, Array], Array]] = {
    "mape": lambda y, mean: np.abs(y - mean) / np.maximum(1, np.abs(y)),
    "poisson": lambda y, mean: mean - xlogy(y, mean),
    "cross_entropy": lambda y, share: -xlogy(y, share) - xlogy(1 - y, 1 - share),
}
_RISING = ("auc", "average_precision", "ndcg", "map@")
_NONE = ("None", "none", "na", "null", "custom")


def _listed(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [each.strip() for each in value.split(",") if each]
    return list(value) if isinstance(value, list | tuple) else [value] * (value is not None)


def call_with_rows(function: Callable[..., Any], rows: Rows, predictions: Array) -> Any:
    """A user's function takes labels and predictions, then perhaps weights, then query sizes."""
    sizes = None if rows.groups is None else np.bincount(rows.groups)
    count = len(inspect.signature(function).parameters)
    return function(*[rows.y, predictions, rows.weight, sizes][:count])


class Metrics:
    """Those of `fit`, then those of the settings or else the objective's own, then functions."""

    def __init__(
        self, eval_metric: Any, params: Mapping[str, Any], usual: str, n_classes: int
    ) -> None:
        wanted = [*_listed(eval_metric), *_listed(params.get("metric", usual))]
        self._functions = [each for each in wanted if callable(each)]
        self._n_classes, self._is_raw = n_classes, callable(params["objective"])
        # By LightGBM's name, ours, or None for one of `_TERMS`.
        self._names: dict[str, str | None] = {}
        numbers = {"alpha": 0.9, "tweedie_variance_power": 1.5} | dict(params)
        for given in (each for each in wanted if not callable(each) and each not in _NONE):
            name = _NAMES.get(given, given)
            if n_classes and (kind := name.split("_")[-1]) in ("logloss", "error"):
                name = f"{'binary' if n_classes == 2 else 'multi'}_{kind}"
            if name in ("ndcg", "map"):
                tops = sorted(map(int, _listed(params.get("eval_at", (1, 2, 3, 4, 5)))))
                self._names |= {f"{name}@{top}": f"{name}@{top}" for top in tops}
            elif name in _OURS or name in _TERMS:
                self._names[name] = _OURS[name].format_map(numbers) if name in _OURS else None
            else:
                raise refusal(f"the metric {given!r}", "Pass it as a function.")
        self.ours = [name for name in self._names.values() if name]
        self.wants_predictions = bool(self._functions) or None in self._names.values()

    def results(self, data: str, rows: Rows, values: list[float], responses: Array) -> list[Result]:
        """`values` has one for each of `ours`."""
        found, computed = [], iter(values)
        for name, ours in self._names.items():
            if ours is None:
                value = np.average(_TERMS[name](rows.y, responses[:, -1]), weights=rows.weight)
            else:
                value = next(computed) ** (2 if name == "l2" else 1)
            found.append((data, name, float(value), name.startswith(_RISING)))
        for function in self._functions:
            if self._is_raw:
                own = call_with_rows(function, rows, raw_of(responses, self._n_classes))
            else:
                own = call_with_rows(function, rows, squeezed(responses, self._n_classes == 2))
            for name, value, rises in own if isinstance(own, list) else [own]:
                found.append((data, name, value, rises))
        return found
