"""A model's prediction over the plane of two features."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, QuadMesh
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, Normalize, TwoSlopeNorm
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.threads import resolve_threads
from hornbeam._input import PerRow, read_evaluation
from hornbeam._input.vectors import as_column, as_vector
from hornbeam._model.display import decode
from hornbeam._model.model import Model
from hornbeam._review.scored import sample_rows
from hornbeam._review.subject import scalar_features
from hornbeam.plot._features import (
    DAY,
    Feature,
    Floats,
    choose_features,
    rereadable,
)
from hornbeam.plot._style import GREY, INK, colour, legend, marker, name_axis, new_axes, tint
from hornbeam.plot._subject import choose_output, class_names, model_of
from hornbeam.plot._text import number

_MOST_CELLS = 250
_MOST_POINTS = 5000


def partition(
    model: object,
    X: object,
    y: object = None,
    features: object = None,
    *,
    output: int | str = 0,
    ax: Axes | None = None,
) -> Axes:
    """Colour the plane of two features by the prediction, and draw the rows on it.

    Any other feature that the model splits on is held at its median in `X`, or at its commonest
    level. An offset or exposure is left out. Two classes are shaded by the probability, with white
    at its mean in `X`, so that a class shows even where it is too rare to be predicted.

    Parameters
    ----------
    model : fitted estimator or Model
    X : array or table
        The rows, which also set the ranges. Of more than 5,000, a random sample is drawn,
        in which a rare class keeps all of its rows.
    y : array or str, optional
        One target, which colours the rows.
    features : pair of str or int, optional
        The horizontal and the vertical feature. By default, the two most important.
    output : int or str, default=0
        Which output, in a regression that has several, or which label of a multi-label model.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    fitted = model_of(model)
    pair = _pair(fitted, features)
    classes = [] if fitted._is_multilabel else class_names(fitted)
    if fitted._is_multilabel and output == 0:
        output = fitted.classes_[0]
    output = 0 if classes else choose_output(fitted, output)
    threads = resolve_threads(getattr(model, "n_jobs", None))
    rows = read_evaluation(rereadable(X), {"y": y}, fitted._schema, threads=threads)
    target = _target(fitted, rows.per_row.get("y"))

    thresholds = _thresholds(fitted, pair)
    values = [rows.table.values(feature.position) for feature in pair]
    sources = _core.derived_sources(fitted._native)
    edges = [
        _edges(feature, own, cuts, is_source=feature.position in sources)
        for feature, own, cuts in zip(pair, values, thresholds, strict=True)
    ]
    used = set(np.flatnonzero(fitted.feature_importances_).tolist())
    cells, shape = _cells(fitted, rows.table, pair, edges), (len(edges[1]) - 1, len(edges[0]) - 1)
    xs, ys = (feature.place(own) for feature, own in zip(pair, edges, strict=True))
    sample = _sample(target if classes and target is not None else np.zeros(rows.table.n_rows))
    points = _points(pair, [own[sample] for own in values])
    target = None if target is None else target[sample]

    is_new, ax = ax is None, ax or new_axes(5.6 if classes else 6.6, 5.0)
    regions: NDArray[Any]
    if classes:
        regions = fitted._native.predict_class(cells, threads).reshape(shape)
        if len(classes) == 2:
            chances = fitted._native.predict(cells, threads)[:, 1].reshape(shape)
            usual = float(fitted._native.predict(rows.table, threads)[:, 1].mean())
            _draw_chances(ax, xs, ys, chances, usual, classes[1])
        else:
            tints = ListedColormap([tint(colour(at), 0.25) for at in range(len(classes))])
            ax.pcolormesh(xs, ys, regions, cmap=tints, vmin=-0.5, vmax=len(classes) - 0.5)
        legend(ax, _scatter_classes(ax, points, target, len(classes)), classes, beside=is_new)
    else:
        surface = fitted._native.predict(cells, threads)[:, output].reshape(shape)
        mesh = _draw_surface(ax, xs, ys, surface, points, target)
        label = "rate" if "exposure" in fitted._needs else "prediction"
        label = f"probability of {fitted.classes_[output]}" if fitted._is_multilabel else label
        name_axis(ax.figure.colorbar(mesh, ax=ax).ax.yaxis, label)
    if fitted.n_trees == 1:
        regions = fitted._native.apply(cells, threads).reshape(shape)
    if classes or fitted.n_trees == 1:
        ax.add_collection(LineCollection(_borders(xs, ys, regions), colors=GREY, linewidths=0.8))
    ax.set(xlim=(xs[0], xs[-1]), ylim=(ys[0], ys[-1]))
    pair[0].mark(ax.xaxis)
    pair[1].mark(ax.yaxis)
    if used - {feature.position for feature in pair}:
        ax.set_title("other features at typical values", loc="right", size="small", color=GREY)
    return ax


def _pair(model: Model, features: object) -> list[Feature]:
    if model.n_features_in_ < 2:
        raise ValueError(
            "partition needs two features, and the model has one. Use partial_dependence."
        )
    if features is None:
        scalars, shares = scalar_features(model._schema), np.full(model.n_features_in_, -1.0)
        shares[scalars] = model.feature_importances_[scalars]
        features = sorted(np.argsort(-shares, kind="stable")[:2].tolist())
    pair = choose_features(model, features, "features")
    if len(pair) != 2:
        raise ValueError(f"features must name two features, not {len(pair)}.")
    return pair


def _target(model: Model, y: PerRow | None) -> NDArray[Any] | None:
    if y is None:
        return None
    return (
        y.numbers()
        if model._classes is None or model._is_multilabel
        else y.codes_in(model._classes)
    )


def _thresholds(model: Model, pair: list[Feature]) -> list[Floats]:
    """Each feature's distinct thresholds, or enough of them to know that there are too many."""
    found = [np.empty(0), np.empty(0)]
    for index in range(model.n_trees):
        nodes = _core.node_table(model._native, index, index + 1)
        for side, feature in enumerate(pair):
            if len(found[side]) <= 10 * _MOST_CELLS:
                own = nodes["threshold"][nodes["feature"] == feature.position]
                found[side] = np.union1d(found[side], own)
    return found


def _edges(feature: Feature, values: Floats, thresholds: Floats, *, is_source: bool) -> Floats:
    """The cells' edges: the model's own thresholds, and so exact, unless they are too many.

    The source of a derived column moves the prediction between its thresholds too.
    """
    if feature.labels:
        return np.arange(len(feature.labels) + 1, dtype=np.float64) - 0.5
    finite = values[np.isfinite(values)]
    if not len(finite):
        raise ValueError(f"X has no value of {feature.name!r} to draw. Choose other features.")
    margin = 0.04 * np.ptp(finite) or max(0.5, 1e-6 * abs(finite[0]))
    low, high = finite.min() - margin, finite.max() + margin
    if feature.kind == "time":
        low, high = max(low, 0.0), min(high, DAY)
    inside = thresholds[(low < thresholds) & (thresholds < high)]
    if is_source or len(inside) > _MOST_CELLS or len(thresholds) > 10 * _MOST_CELLS:
        return np.linspace(low, high, _MOST_CELLS + 1, dtype=np.float64)
    return np.concatenate([[low], inside, [high]])


def _cells(
    model: Model, rows: _core.Table, pair: list[Feature], edges: list[Floats]
) -> _core.Table:
    """A row for the middle of each cell, in the order of a (vertical, horizontal) array."""
    grids = np.meshgrid(*[(own[:-1] + own[1:]) / 2 for own in edges])
    varied = {feature.position: grid.ravel() for feature, grid in zip(pair, grids, strict=True)}
    schema, columns = model._schema, []
    for position, (name, kind) in enumerate(zip(schema.names, schema.kinds, strict=True)):
        values = varied.get(position)
        if values is None:
            # A constant number takes no memory, however wide the model.
            typical = _typical(rows.values(position), schema.labels(position) is not None)
            values = np.broadcast_to(typical, grids[0].size)
        given = values if kind == "numeric" else decode(schema, position, kind, values)
        columns.append(as_column(as_vector(given, name)))
    return _core.Table.conform(columns, schema, 1)


def _typical(values: Floats, is_category: bool) -> float:
    present = values[np.isfinite(values)]
    if not len(present):
        return np.nan
    if not is_category:
        return float(np.median(present))
    return float(np.bincount(present.astype(np.intp)).argmax())


def _sample(codes: NDArray[Any]) -> NDArray[np.intp]:
    """The rows to draw. Classes that need less than an equal part leave the rest to the others."""
    by_class = sorted((np.flatnonzero(codes == code) for code in np.unique(codes)), key=len)
    kept, left = [], _MOST_POINTS
    for at, rows in enumerate(by_class):
        kept.append(rows[sample_rows(len(rows), left // (len(by_class) - at))])
        left -= len(kept[-1])
    return np.sort(np.concatenate(kept))


def _points(pair: list[Feature], values: list[Floats]) -> Floats:
    """The rows' places, of shape (2, rows). Those of one level are spread over its width."""
    points = np.array([feature.place(own) for feature, own in zip(pair, values, strict=True)])
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, points.shape)
    return np.where([[feature.labels is not None] for feature in pair], points + jitter, points)


def _dots(points: Floats) -> dict[str, Any]:
    return {"s": 22 if points.shape[1] <= 1000 else 7, "linewidths": 0.4, "edgecolors": "white"}


def _scatter_classes(
    ax: Axes, points: Floats, codes: NDArray[Any] | None, n_classes: int
) -> list[Patch] | list[Line2D]:
    """Draw the rows, and give a legend's handle for each class."""
    if codes is None:
        ax.scatter(*points, color=INK, zorder=3, **_dots(points))
        return [Patch(color=tint(colour(code), 0.25)) for code in range(n_classes)]
    # The rarer a class, the later it is drawn, so that it is not buried.
    present, counts = np.unique(codes, return_counts=True)
    for code in present[np.argsort(-counts, kind="stable")].tolist():
        own = points[:, codes == code]
        ax.scatter(*own, color=colour(code), marker=marker(code), zorder=3, **_dots(own))
    return [Line2D([], [], color=colour(at), marker=marker(at), ls="") for at in range(n_classes)]


def _draw_chances(
    ax: Axes, xs: Floats, ys: Floats, chances: Floats, usual: float, name: str
) -> None:
    shades = [tint(colour(0), 0.3), tint(colour(0), 0), tint(colour(1), 0.55)]
    usual = min(max(usual, 1e-9), 1 - 1e-9)
    # The scale needs room on both sides of the mean, even if the plane is flat.
    low, high = min(chances.min(), usual / 2), max(chances.max(), min(2 * usual, (1 + usual) / 2))
    scale = LinearSegmentedColormap.from_list("chances", shades)
    mesh = ax.pcolormesh(xs, ys, chances, cmap=scale, norm=TwoSlopeNorm(usual, low, high))
    bar = ax.figure.colorbar(mesh, ax=ax, location="bottom", aspect=40)
    bar.set_ticks([low, usual, high], labels=[number(low), f"mean {number(usual)}", number(high)])
    name_axis(bar.ax.xaxis, f"probability of {name}")


def _draw_surface(
    ax: Axes, xs: Floats, ys: Floats, surface: Floats, points: Floats, target: Floats | None
) -> QuadMesh:
    # A few extreme targets would leave the predictions all one colour.
    ends = [
        surface.min(),
        surface.max(),
        *([] if target is None else np.percentile(target, [5, 95])),
    ]
    scale: dict[str, Any] = {"cmap": "viridis", "norm": Normalize(min(ends), max(ends))}
    mesh = ax.pcolormesh(xs, ys, surface, **scale)
    fill: dict[str, Any] = {"color": INK} if target is None else {"c": target, **scale}
    ax.scatter(points[0], points[1], zorder=3, **fill, **_dots(points))
    return mesh


def _borders(xs: Floats, ys: Floats, regions: NDArray[Any]) -> list[list[tuple[float, float]]]:
    """The sides of the cells that lie between two regions."""
    upright = zip(*np.nonzero(regions[:, 1:] != regions[:, :-1]), strict=True)
    level = zip(*np.nonzero(regions[1:] != regions[:-1]), strict=True)
    return [[(xs[i + 1], ys[j]), (xs[i + 1], ys[j + 1])] for j, i in upright] + [
        [(xs[i], ys[j + 1]), (xs[i + 1], ys[j + 1])] for j, i in level
    ]
