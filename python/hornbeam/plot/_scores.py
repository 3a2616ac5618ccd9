"""How well a model's predictions order the rows, and whether their sizes can be trusted."""

from collections.abc import Callable

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from hornbeam._estimator.docs import documented_as
from hornbeam._model.reasons import output_position
from hornbeam._review.curves import Ordered, binned_means, divide
from hornbeam._review.metrics import ndcg as ndcg_at
from hornbeam._review.reading import score_rows
from hornbeam._review.scored import Floats, Scored
from hornbeam._review.subject import CLASS_TASKS, Task, quantile_levels
from hornbeam.plot._style import BLUE, GREY, colour, legend, name_axis, new_axes

# The colours that can be told apart, and the points of a curve that the eye can.
MOST_CURVES, _POINTS = 9, 400
SIZE = (4.4, 3.4)
_PLACES = (1, 2, 3, 5, 10, 20)
# Draws some outputs on axes. The last argument says whether the figure may grow to hold a legend.
Draw = Callable[[Scored, list[int], Axes, bool], None]


def calibration(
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
    """Plot the mean target against the mean prediction, in ten bins of the prediction.

    A calibrated model's points lie on the diagonal, within their 95% intervals. With an exposure,
    both are rates.

    Parameters
    ----------
    model : fitted estimator
    X : array or table
        Rows that the model has not seen.
    y, sample_weight : array or str
        Values, or the name of a column of `X`.
    output : class label or int, optional
        The class, or the position of a regression's output. By default the second of two classes,
        or else the nine commonest, or a regression's first output.
    exposure, offset : array, number or str, optional
        As in `predict`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    per_row = {"sample_weight": sample_weight, "exposure": exposure, "offset": offset}
    rows = scored("calibration", (*CLASS_TASKS, "regression"), model, X, y, per_row)
    if quantile_levels(model):
        raise TypeError("calibration needs a model of the mean, not of a quantile. Use residuals.")
    return drawn(draw_calibration, rows, output, ax)


@documented_as(calibration)
def roc(
    model: object,
    X: object,
    y: object,
    sample_weight: object = None,
    *,
    output: object = None,
    offset: object = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a classifier's true positive rate against its false positive rate.

    With more than two classes, each is set against the rest.
    """
    per_row = {"sample_weight": sample_weight, "offset": offset}
    return drawn(draw_roc, scored("roc", CLASS_TASKS, model, X, y, per_row), output, ax)


@documented_as(calibration)
def precision_recall(
    model: object,
    X: object,
    y: object,
    sample_weight: object = None,
    *,
    output: object = None,
    offset: object = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a classifier's precision against its recall.

    With more than two classes, each is set against the rest.
    """
    per_row = {"sample_weight": sample_weight, "offset": offset}
    rows = scored("precision_recall", CLASS_TASKS, model, X, y, per_row)
    return drawn(draw_precision_recall, rows, output, ax)


@documented_as(calibration)
def lift(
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
    """Plot the mean target of the highest predictions, as a multiple of that of all the rows.

    A regression's target must not be negative. With an exposure, the means are rates.
    """
    per_row = {"sample_weight": sample_weight, "exposure": exposure, "offset": offset}
    rows = scored("lift", (*CLASS_TASKS, "regression"), model, X, y, per_row)
    if rows.y.min() < 0:
        raise ValueError(f"lift needs targets of at least 0, and one is {rows.y.min():g}.")
    return drawn(draw_lift, rows, output, ax)


def ndcg(
    model: object,
    X: object,
    y: object,
    sample_weight: object = None,
    *,
    groups: object = None,
    offset: object = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a ranker's NDCG by the number of places that count, beside that of a random order.

    Parameters
    ----------
    model : fitted BoosterRanker
    X, y, sample_weight, groups, offset
        As in its `score`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    per_row = {"sample_weight": sample_weight, "groups": groups, "offset": offset}
    return drawn(draw_ndcg, scored("ndcg", ("ranking",), model, X, y, per_row), None, ax)


def scored(
    plot: str,
    tasks: tuple[Task, ...],
    model: object,
    X: object,
    y: object,
    per_row: dict[str, object],
) -> Scored:
    rows = score_rows(model, X, y, per_row)
    if rows.task not in tasks:
        raise TypeError(f"{plot} needs a model for {' or '.join(tasks)}, not for {rows.task}.")
    return rows


def drawn(draw: Draw, rows: Scored, output: object, ax: Axes | None) -> Axes:
    outputs, axes = choose_outputs(rows, output), ax or new_axes(*SIZE)
    draw(rows, outputs, axes, ax is None)
    return axes


def choose_outputs(rows: Scored, output: object) -> list[int]:
    if output is not None:
        classes = rows.estimator.classes_ if rows.has_classes else None
        return [output_position(classes, len(rows.outputs), output, "output")]
    if rows.is_binary or not rows.has_classes:
        return [int(rows.is_binary)]
    return sorted(np.argsort(-rows.actual.sum(axis=0), kind="stable")[:MOST_CURVES].tolist())


def draw_calibration(rows: Scored, outputs: list[int], ax: Axes, may_grow: bool) -> None:
    lines: list[Artist] = []
    for place, at in enumerate(outputs):
        predicted, actual, lower, upper = binned_means(rows, at)
        lines += ax.plot(predicted, actual, "o-", color=colour(place), markersize=4, linewidth=1)
        ax.vlines(predicted, lower, upper, color=colour(place), linewidth=1, alpha=0.6)
    ends = [*ax.get_xlim(), *ax.get_ylim()]
    ends = [min(ends), max(ends)]
    [diagonal] = ax.plot(ends, ends, ":", color=GREY, zorder=0)
    ax.set(xlim=ends, ylim=ends)
    ax.locator_params(nbins=5)
    names = [rows.outputs[at] for at in outputs]
    what = names[0] + " per exposure" * ("exposure" in rows.needed)
    is_class = rows.has_classes
    name_axis(ax.xaxis, "mean predicted probability" if is_class else f"mean predicted {what}")
    name_axis(ax.yaxis, "actual share" if is_class else f"mean actual {what}")
    _legend(ax, [*lines, diagonal], [*names, "calibrated"], may_grow)


def draw_roc(rows: Scored, outputs: list[int], ax: Axes, may_grow: bool) -> None:
    curves = [Ordered.of(rows, at) for at in outputs]
    lines = _curves(ax, [each.roc(rows.weights) for each in curves])
    lines += ax.plot([0, 1], [0, 1], ":", color=GREY)
    ax.set(xlabel="false positive rate", ylabel="true positive rate (recall)")
    names = _with_areas(rows, outputs, "AUC", [each.auc(rows.weights) for each in curves])
    _legend(ax, lines, [*names, "constant"], may_grow)


def draw_precision_recall(rows: Scored, outputs: list[int], ax: Axes, may_grow: bool) -> None:
    curves, points = [Ordered.of(rows, at) for at in outputs], []
    for reached, found in (each.totals(rows.weights) for each in curves):
        # Each precision holds from the recall before it, as average precision has it.
        recall = np.repeat(divide(found, found[-1]), 2)[1:-1]
        points.append((recall, np.repeat(divide(found, reached)[1:], 2)))
    lines = _curves(ax, points)
    names = _with_areas(rows, outputs, "AP", [x.average_precision(rows.weights) for x in curves])
    if len(outputs) == 1:
        lines += ax.plot([0, 1], [points[0][1][-1]] * 2, ":", color=GREY)
        names.append("constant")
    ax.set(xlabel="recall", ylabel="precision", ylim=(-0.03, 1.03))
    _legend(ax, lines, names, may_grow)


def draw_lift(rows: Scored, outputs: list[int], ax: Axes, may_grow: bool) -> None:
    # Above the first percent or so, a few rows would decide the height.
    shares, points = np.linspace(min(max(0.01, 20 / len(rows)), 0.5), 1, 100), []
    for reached, found in (Ordered.of(rows, at).totals(rows.weights) for at in outputs):
        gained = np.interp(shares, reached / reached[-1], divide(found, found[-1]))
        points.append((shares, gained / shares))
    lines = _curves(ax, points) + ax.plot([0, 1], [1, 1], ":", color=GREY)
    unit = "exposure" if "exposure" in rows.needed else "rows"
    ax.set(xlabel=f"share of the {unit}, highest predictions first", ylabel="lift")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    _legend(ax, lines, [*(rows.outputs[at] for at in outputs), "constant"], may_grow)


def draw_ndcg(rows: Scored, outputs: list[int], ax: Axes, may_grow: bool) -> None:
    metrics = [ndcg_at(rows, top) for top in _PLACES]
    lines: list[Artist] = [
        *ax.plot(_PLACES, [each.model(rows.weights) for each in metrics], "o-", color=BLUE),
        *ax.plot(_PLACES, [each.constant(rows.weights) for each in metrics], ":", color=GREY),
    ]
    ax.set(xlabel="places that count", ylabel="NDCG", xticks=_PLACES)
    _legend(ax, lines, ["model", "constant"], may_grow)


def _curves(ax: Axes, points: list[tuple[Floats, Floats]]) -> list[Artist]:
    lines: list[Artist] = []
    for place, (xs, ys) in enumerate(points):
        # Evenly along the curve, so that its steep parts keep their shape.
        along = np.append(0, np.nan_to_num(abs(np.diff(xs)) + abs(np.diff(ys))).cumsum())
        marks = np.searchsorted(along, np.linspace(0, along[-1], _POINTS))
        kept = np.union1d(marks, len(xs) - 1) if len(xs) > _POINTS else slice(None)
        lines += ax.plot(xs[kept], ys[kept], color=colour(place))
    return lines


def _with_areas(rows: Scored, outputs: list[int], name: str, areas: list[float]) -> list[str]:
    return [
        rows.outputs[at] + f" ({name} {area:.3f})" * (not np.isnan(area))
        for at, area in zip(outputs, areas, strict=True)
    ]


def _legend(ax: Axes, lines: list[Artist], names: list[str], may_grow: bool) -> None:
    legend(ax, lines, names, beside=may_grow and len(names) > 4)
