"""Predicted survival beside the survival that was seen."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from hornbeam._base.settings import Integer
from hornbeam._booster.survival import BoosterSurvival
from hornbeam._input.durations import unpack
from hornbeam._metrics.survival import inexact, kaplan_meier
from hornbeam._review.reading import score_rows
from hornbeam._review.scored import Scored
from hornbeam.plot._style import GREY, colour, legend, name_axis, new_axes

_N_TIMES, _MOST_GROUPS = 200, 9
# A group's mean curve is that of so many rows, evenly spaced in order of risk.
_MOST_ROWS = 2000


def survival(
    model: object,
    X: object,
    y: object,
    sample_weight: object = None,
    *,
    event: object = None,
    offset: object = None,
    n_groups: int = 3,
    ax: Axes | None = None,
) -> Axes:
    """Plot the mean predicted survival of each group of risk, beside its Kaplan-Meier curve.

    On rows that the model has not seen, curves that lie far apart show that it tells the rows
    apart, and pairs that lie together show that its chances can be trusted.

    Parameters
    ----------
    model : fitted BoosterSurvival
    X, y, sample_weight, event, offset
        As in its `score`.
    n_groups : int, default 3
        The rows are divided by predicted risk into this many groups of about equal size.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(model, BoosterSurvival):
        raise TypeError(f"survival needs a fitted BoosterSurvival, not {type(model).__name__}.")
    n_groups = Integer(1, _MOST_GROUPS).check("n_groups", n_groups)
    per_row = {"sample_weight": sample_weight, "event": event, "offset": offset}
    rows = score_rows(model, X, y, per_row)
    if fault := inexact(rows.y):
        raise ValueError(f"the Kaplan-Meier curve is undefined: {fault}.")
    axes = ax or new_axes(5.6, 3.8)
    draw_survival(rows, axes, n_groups, may_grow=ax is None)
    return axes


def draw_survival(rows: Scored, ax: Axes, n_groups: int = 3, may_grow: bool = False) -> None:
    risks, weights = rows.predicted[:, 0], rows.weights
    order = np.argsort(risks)
    # Rows of equal risk stay together.
    cuts = np.searchsorted(risks[order], risks[order[np.arange(n_groups) * len(order) // n_groups]])
    groups = np.split(order, np.unique(cuts)[1:])
    lines: dict[str, Artist] = {}
    for at, group in enumerate(groups):
        steps, seen = kaplan_meier(rows.y[group], weights[group])
        ax.step(
            np.append(0, steps), np.append(1, seen), where="post", c=colour(at), lw=1, alpha=0.7
        )
        times, drawn = np.linspace(0, steps[-1], _N_TIMES), group[:: 1 + len(group) // _MOST_ROWS]
        curves = rows.estimator._model._survival_baseline().survival(risks[drawn], times)
        name = {0: "lowest risk", len(groups) - 1: "highest risk"}.get(at, f"group {at + 1}")
        [lines[f"{name if len(groups) > 1 else 'all'} ({len(group):,} rows)"]] = ax.plot(
            times, np.average(curves, 0, weights[drawn]), "--", color=colour(at), linewidth=2
        )
    lines["predicted"] = Line2D([], [], color=GREY, linestyle="--", linewidth=2)
    lines["Kaplan\N{EN DASH}Meier"] = Line2D([], [], color=GREY, linewidth=1)
    ax.set(ylabel="chance of no event yet", ylim=(0, 1.02))
    ax.set_xlim(0, unpack(rows.y)[0].max() or 1)
    name_axis(ax.xaxis, rows.target)
    legend(ax, list(lines.values()), list(lines), beside=may_grow)
