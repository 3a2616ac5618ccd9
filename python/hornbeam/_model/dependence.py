"""The grid of a partial dependence, and its table."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._input import read_prediction
from hornbeam._input.lists import refuse_list
from hornbeam._input.offsets import Adjustment
from hornbeam._input.selection import positions
from hornbeam._model.display import decode, output_names

_Floats = NDArray[np.float64]

# Grid points along each axis, by the number of features.
_DEFAULT_POINTS = {1: 100, 2: 20}
_ENDS = (0.05, 0.95)


def partial_dependence(
    model: _core.Model,
    classes: NDArray[Any] | None,
    table: _core.Table,
    threads: int | None,
    adjustment: Adjustment,
    features: object,
    grid: object,
) -> pl.DataFrame:
    schema, names = model.schema, model.schema.names
    chosen = positions(features, names, "features")
    if len(chosen) not in _DEFAULT_POINTS:
        raise ValueError(f"features must be one feature or two, not {features!r}.")
    if table.n_rows == 0:
        raise ValueError("X has no rows, and partial dependence is a mean over its rows.")

    requests = _grid_requests(grid, chosen, names)
    axes = [_axis(schema, table, at, requests[at]) for at in chosen]
    points = np.indices([len(values) for _, values in axes]).reshape(len(axes), -1)
    held, columns = [], {}
    for at, (shown, values), indices in zip(chosen, axes, points, strict=True):
        held.append((at, values[indices].tolist()))
        columns[names[at]] = shown.gather(indices)

    outputs = mean_predictions(model, table, held, adjustment, threads)
    for name, output in zip(output_names(classes, len(outputs)), outputs, strict=True):
        while name in columns:
            name += "_"
        columns[name] = pl.Series(output)
    return pl.DataFrame(columns)


def mean_predictions(
    model: _core.Model,
    table: _core.Table,
    held: list[tuple[int, list[float]]],
    adjustment: Adjustment,
    threads: int | None,
) -> _Floats:
    """Of shape (outputs, points). `held` gives some features their value at each point."""
    offsets = _flat(adjustment.offsets, (table.n_rows, model.n_outputs))
    exposure = _flat(adjustment.exposure, (table.n_rows, 1))
    means = _core.partial_dependence(model, table, held, offsets, exposure, threads)
    return means.reshape(len(held[0][1]), -1).T


def _flat(values: _Floats | None, shape: tuple[int, int]) -> _Floats | None:
    return None if values is None else np.broadcast_to(values, shape).astype(np.float64).ravel()


def _grid_requests(grid: Any, chosen: list[int], names: list[str]) -> dict[int, object]:
    """For each feature, a number of points or the values."""
    given: dict[int, object]
    if isinstance(grid, Mapping):
        given = dict(zip(positions(list(grid), names, "grid"), grid.values(), strict=True))
        if others := [names[at] for at in given if at not in chosen]:
            raise ValueError(f"grid names {others[0]!r}, which is not in features.")
    elif not hasattr(grid, "__len__") or (len(chosen) == 1 and np.ndim(grid) != 2):
        given = dict.fromkeys(chosen, grid)
    elif len(grid) == len(chosen):
        given = dict(zip(chosen, grid, strict=True))
    else:
        raise ValueError(f"grid must have an entry for each feature, but it has {len(grid)}.")
    default = _DEFAULT_POINTS[len(chosen)]
    return {at: default if given.get(at) is None else given[at] for at in chosen}


def _axis(
    schema: _core.Schema, table: _core.Table, at: int, request: Any
) -> tuple[pl.Series, _Floats]:
    """One feature's grid, as it is shown and as the core reads it."""
    refuse_list(schema, at, "features")
    only = _core.feature_schema(schema, at)
    [name], [kind], labels = only.names, only.kinds, only.labels(0)
    # A saved model may have dropped labels, which all go the way of a missing value.
    knows_all = bool(labels) and schema.origins.get(at) != "trimmed"
    if isinstance(request, Integral) and not isinstance(request, bool):
        if int(request) < 2:
            raise ValueError(f"grid must be at least 2 points, not {request}.")
        if labels is None:
            points = _spread(table.values(at), int(request))
        else:
            points = np.arange(len(labels), dtype=np.float64)
            points = points if knows_all else np.append(points, np.nan)
        if len(points) == 0:
            raise ValueError(f"{name!r} has no values to make a grid from. Pass them in grid=.")
        shown = decode(only, 0, kind, points)
    elif np.ndim(request) == 1 and len(request) > 0:
        is_typed = isinstance(request, np.ndarray) and request.dtype != np.object_
        shown = pl.Series(
            request if is_typed or isinstance(request, pl.Series) else list(request), strict=False
        )
    else:
        raise ValueError(
            f"the grid for {name!r} must be a number of points or a list of values, "
            f"not {request!r}."
        )
    values = read_prediction(shown.to_frame(name), only, threads=1).values(0)
    if knows_all and len(unseen := shown.filter(np.isnan(values)).drop_nulls().drop_nans()):
        raise ValueError(f"grid has {unseen[0]!r}, which is not a level of {name!r}.")
    return shown, values


def _spread(values: _Floats, n_points: int) -> _Floats:
    values = values[np.isfinite(values)]
    distinct = np.unique(values)
    if len(distinct) <= n_points:
        return distinct
    low, high = np.quantile(values, _ENDS)
    # Where one value fills nearly every row, the percentiles meet.
    ends = (low, high) if low < high else (distinct[0], distinct[-1])
    return np.linspace(ends[0], ends[1], n_points)
