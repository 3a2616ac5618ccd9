"""A regressor's errors, and how often its intervals hold the target."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from hornbeam._estimator.docs import documented_as
from hornbeam._model.intervals import REPORTED
from hornbeam._review.coverage import holds, interval_bounds
from hornbeam._review.curves import quantile_bins
from hornbeam._review.scored import Floats, Scored, sample_rows
from hornbeam.plot._scores import SIZE, calibration, drawn, scored
from hornbeam.plot._style import BLUE, GREY, ORANGE, colour, legend, name_axis, new_axes

MOST_DOTS = 2000


@documented_as(calibration)
def residuals(
    model: object,
    X: object,
    y: object,
    sample_weight: object = None,
    *,
    output: object = None,
    exposure: object = None,
    offset: object = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a regressor's residuals against its predictions.

    The dots are a sample of up to 2,000 rows. The line is the mean of all the rows, in ten bins.
    """
    per_row = {"sample_weight": sample_weight, "exposure": exposure, "offset": offset}
    rows = scored("residuals", ("regression",), model, X, y, per_row)
    return drawn(draw_residuals, rows, output, ax)


@documented_as(calibration)
def interval_coverage(
    model: object,
    X: object,
    y: object,
    sample_weight: object = None,
    *,
    exposure: object = None,
    offset: object = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the share of targets within the prediction intervals, in bins of the prediction.

    Each line should keep near its dotted level, for low and high predictions alike.
    """
    per_row = {"sample_weight": sample_weight, "exposure": exposure, "offset": offset}
    rows = scored("interval_coverage", ("regression",), model, X, y, per_row)
    if (bounds := interval_bounds(rows)) is None:
        raise ValueError(
            f"this {type(model).__name__} has no prediction intervals. Fit a BoosterRegressor with "
            "intervals=True, a RandomForestRegressor or a LinearRegression."
        )
    axes = ax or new_axes(*SIZE)
    draw_coverage(rows, bounds, axes)
    return axes


def draw_residuals(rows: Scored, outputs: list[int], ax: Axes, may_grow: bool) -> None:
    [at], dots = outputs, sample_rows(len(rows), MOST_DOTS)
    predicted = rows.predicted[:, at]
    errors = rows.actual[:, at] - predicted
    size, opacity = (4, 0.35) if len(dots) > 300 else (12, 0.6)
    cloud = ax.scatter(predicted[dots], errors[dots], size, BLUE, alpha=opacity, linewidths=0)
    cloud.set_rasterized(True)
    ax.axhline(0, color=GREY, linestyle=":")
    [line] = ax.plot(*_by_prediction(rows, at, errors), "o-", color=ORANGE, markersize=3)
    ax.locator_params(nbins=5)
    name_axis(ax.xaxis, f"predicted {rows.outputs[at]}")
    ax.set_ylabel("actual − predicted")
    shown = f"{len(dots):,} of {len(rows):,} rows" if len(dots) < len(rows) else "rows"
    legend(ax, [cloud, line], [shown, "mean"], beside=False)


def draw_coverage(rows: Scored, bounds: Floats, ax: Axes) -> None:
    lines: list[Artist] = []
    for place, (nominal, inside) in enumerate(zip(REPORTED, holds(rows, bounds).T, strict=True)):
        lines += ax.plot(*_by_prediction(rows, 0, inside), "o-", color=colour(place), markersize=3)
        ax.axhline(nominal, color=colour(place), linestyle=":", linewidth=1)
    ax.set(ylabel="targets within the interval", ylim=(0, 1.02))
    ax.locator_params(axis="x", nbins=5)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    name_axis(ax.xaxis, f"predicted {rows.outputs[0]}")
    legend(ax, lines[::-1], [f"{each:.0%} interval" for each in REPORTED[::-1]], beside=False)


def _by_prediction(rows: Scored, output: int, values: Floats) -> list[Floats]:
    """The mean prediction and the mean value, in each bin of the prediction."""
    bins = quantile_bins(predicted := rows.predicted[:, output])
    totals = np.bincount(bins, rows.weights)
    return [np.bincount(bins, rows.weights * each) / totals for each in (predicted, values)]
