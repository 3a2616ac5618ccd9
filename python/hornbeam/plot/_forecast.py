"""Predictions with their intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import NDArray

from hornbeam._input import PerRow, read_evaluation
from hornbeam._model.intervals import central_levels
from hornbeam._validation.keys import as_instants
from hornbeam.plot._features import rereadable
from hornbeam.plot._style import BLUE, INK, legend, name_axis, new_axes, tint
from hornbeam.plot._subject import model_of


def forecast(
    model: object,
    X: object,
    y: object = None,
    *,
    time: object = None,
    coverage: float | Sequence[float] = 0.8,
    exposure: object = None,
    offset: object = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the predictions for some rows, with the band of their prediction intervals.

    Parameters
    ----------
    model : fitted estimator or Model
        A booster that was fitted with `intervals=True`, or a regression forest.
    X : array or table
    y : array or str, optional
        The actual targets, which are drawn as dots. The legend then says how many are in each band.
    time : array or str, optional
        Dates or numbers for the horizontal axis. By default, the rows are ranked by prediction.
    coverage : float or list of float, default 0.8
        A band for each.
    exposure, offset : array, number or str, optional
        As in `predict`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    trees, X = model_of(model), rereadable(X)
    listed: Any = np.atleast_1d(np.asarray(coverage, dtype=object))
    levels = sorted(map(central_levels, listed), key=min)
    needed: dict[str, Any] = {"exposure": exposure, "offset": offset}
    bands = [trees.predict_quantiles(X, pair, **needed) for pair in levels]
    predictions = trees.predict(X, **needed)
    named = {name: value for name, value in {"y": y, "time": time}.items() if value is not None}
    given = read_evaluation(X, named, trees._schema, threads=1).per_row if named else {}
    places = predictions if time is None else _places(given["time"])
    order = np.argsort(places, kind="stable")
    places = np.arange(1, len(order) + 1) if time is None else places[order]
    actual = None if y is None else given["y"].numbers()[order]

    is_new, ax = ax is None, ax or new_axes(7.0, 3.6)
    drawn: list[tuple[Artist, str]] = []
    for at, (pair, band) in enumerate(zip(levels, bands, strict=True)):
        (lower, upper), name = band[order].T, f"{100 * np.ptp(pair):.6g}% interval"
        if actual is not None:
            name += f" (holds {np.mean((lower <= actual) & (actual <= upper)):.0%})"
        shade = tint(BLUE, 0.1 + 0.4 * (at + 1) / (len(bands) + 1))
        drawn.append((ax.fill_between(places, lower, upper, color=shade, linewidth=0), name))
    drawn.insert(0, (ax.plot(places, predictions[order], color=BLUE, lw=1.3)[0], "prediction"))
    if actual is not None:
        size = np.clip(1500 / len(actual), 1, 12)
        drawn.append((ax.scatter(places, actual, size, color=INK, lw=0, zorder=3), "actual"))
    if places.dtype.kind == "M":
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    unnamed = "rows, ranked by prediction" if time is None else "time"
    name_axis(ax.xaxis, time if isinstance(time, str) else unnamed)
    name_axis(ax.yaxis, y if isinstance(y, str) else "target")
    ax.margins(x=0.01)
    legend(ax, [artist for artist, _ in drawn], [name for _, name in drawn], beside=is_new)
    return ax


def _places(time: PerRow) -> NDArray[Any]:
    time.refuse_missing()
    return as_instants(time).values
