"""The mean prediction as one or two features vary."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from hornbeam import _core
from hornbeam._input import read_prediction
from hornbeam._model.model import Model
from hornbeam.plot._features import Feature, Floats, choose_features, mark_levels, rereadable
from hornbeam.plot._style import (
    GREY,
    bar_axes,
    colour,
    dashes,
    legend,
    marker,
    name_axis,
    new_axes,
)
from hornbeam.plot._subject import choose_output, class_names, model_of, output_names

_MOST_LEVELS = 30


def partial_dependence(
    model: object,
    X: object,
    feature: object,
    *,
    output: object = None,
    grid: object = None,
    exposure: object = None,
    offset: object = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the mean prediction for `X`, with one or two features held at each point of a grid.

    A number or a time gives a line, with the deciles of `X` marked below it. A category gives a
    row for each level, or for the 30 commonest, from the highest prediction to the lowest. Of
    several outputs, the one that varies most sets that order. Two features give a heat map.

    Parameters
    ----------
    model : fitted estimator or Model
    X : array or table
    feature : str, int or a pair of them
    output : class label or int, optional
        The class, or the position of a regression's output. By default the second of two classes,
        or else all of them. A heat map shows one.
    grid, exposure, offset : optional
        As in the model's `partial_dependence`. A missing value in `grid` is drawn only for a
        category.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    fitted, X = model_of(model), rereadable(X)
    features = choose_features(fitted, feature, "feature")
    if len(features) not in (1, 2):
        raise ValueError(f"feature must be one feature or two, not {feature!r}.")
    names = class_names(fitted) or output_names(fitted)
    if output is not None:
        outputs = [choose_output(fitted, output)]
    else:
        is_binary = fitted._native.n_classes == 2 and not fitted._is_multilabel
        outputs = [1] if is_binary else list(range(len(names)))
    if len(features) == 2 and len(outputs) > 1:
        raise ValueError(f"a heat map shows one of the {len(names)} outputs. Give output=.")
    frame = fitted.partial_dependence(
        X,
        [each.position for each in features],
        grid=grid,
        exposure=exposure,
        offset=offset,
        n_jobs=getattr(model, "n_jobs", None),
    )
    columns = frame.get_columns()
    points = [_encode(fitted, *each) for each in zip(features, columns, strict=False)]
    means = [columns[len(features) + at].to_numpy() for at in outputs]
    label = "mean prediction" if fitted._classes is None else "mean probability"
    if len(outputs) == 1 < len(names):
        label += f" of {names[outputs[0]]}"
    if len(features) == 2:
        return _heat_map(features, points, means[0], label, ax)

    seen = read_prediction(X, fitted._schema, threads=1).values(features[0].position)
    draw, is_new = draw_lines if features[0].labels is None else draw_levels, ax is None
    ax, handles = draw(features[0], points[0], means, seen, label, ax)
    if len(outputs) > 1:
        legend(ax, handles, names, beside=is_new)
    return ax


def _encode(model: Model, feature: Feature, column: pl.Series) -> Floats:
    schema = _core.feature_schema(model._schema, feature.position)
    return read_prediction(column.to_frame(), schema, threads=1).values(0)


def draw_lines(
    feature: Feature, grid: Floats, means: list[Floats], seen: Floats, label: str, ax: Axes | None
) -> tuple[Axes, list[Any]]:
    ax, order = ax or new_axes(5.6, 3.8), np.argsort(grid)
    xs, dot = feature.place(grid[order]), "o" if len(grid) <= 12 else ""
    lines = [
        ax.plot(xs, mean[order], color=colour(at), linestyle=dashes(at), marker=dot)[0]
        for at, mean in enumerate(means)
    ]
    ax.margins(y=0.1)
    ax.set_xlim(ax.get_xlim())
    if len(seen := seen[np.isfinite(seen)]):
        deciles = feature.place(np.quantile(seen, np.arange(1, 10) / 10))
        ax.vlines(deciles, 0, 0.03, transform=ax.get_xaxis_transform(), color=GREY, linewidth=0.8)
    feature.mark(ax.xaxis)
    name_axis(ax.yaxis, label)
    return ax, lines


def draw_levels(
    feature: Feature, grid: Floats, means: list[Floats], seen: Floats, label: str, ax: Axes | None
) -> tuple[Axes, list[Any]]:
    # Code 0 stands for a missing value.
    codes, seen_codes = (np.nan_to_num(each + 1).astype(np.intp) for each in (grid, seen))
    counts = np.bincount(seen_codes, minlength=codes.max() + 1)[codes]
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
    kept = kept[np.argsort(-max((mean[kept] for mean in means), key=np.ptp), kind="stable")]
    ax = bar_axes(ax, [feature.text(level) for level in grid[kept]])
    dots = [
        ax.plot(mean[kept], range(len(kept)), color=colour(at), marker=marker(at), linestyle="")[0]
        for at, mean in enumerate(means)
    ]
    ax.grid(axis="y", linewidth=0.5, alpha=0.5)
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    note = f" ({len(kept)} commonest of {len(grid):,})" * (len(kept) < len(grid))
    name_axis(ax.yaxis, feature.name + note)
    name_axis(ax.xaxis, label)
    return ax, dots


def _heat_map(
    features: list[Feature], points: list[Floats], means: Floats, label: str, ax: Axes | None
) -> Axes:
    ax = ax or new_axes(7.0, 5.5)
    (xs, columns), (ys, rows) = (np.unique(own, return_inverse=True) for own in points)
    cells = np.empty((len(ys), len(xs)))
    cells[rows, columns] = means
    across, up = _edges(features[0], xs), _edges(features[1], ys)
    mesh = ax.pcolormesh(across, up, cells[: len(up) - 1, : len(across) - 1], cmap="viridis")
    _mark(features[0], xs, ax.xaxis)
    _mark(features[1], ys, ax.yaxis)
    name_axis(ax.figure.colorbar(mesh, ax=ax).ax.yaxis, label)
    return ax


def _edges(feature: Feature, centres: Floats) -> Floats:
    if feature.labels is not None:
        return np.arange(len(centres) + 1, dtype=np.float64) - 0.5
    centres = centres[~np.isnan(centres)]
    halves = np.diff(centres) / 2 if len(centres) > 1 else np.array([0.5])
    uppers = centres + np.append(halves, halves[-1])[: len(centres)]
    return feature.place(np.concatenate([centres[:1] - halves[0], uppers]))


def _mark(feature: Feature, centres: Floats, axis: Axis) -> None:
    if feature.labels is None:
        feature.mark(axis)
    else:
        name_axis(axis, feature.name)
        mark_levels(axis, [feature.text(level) for level in centres])
