"""The main effect of one feature, for linear models and bagging as well as for trees."""

import numpy as np
from matplotlib.axes import Axes

from hornbeam._input.lists import refuse_list
from hornbeam._input.selection import positions
from hornbeam._review.effects import EFFECT_ROWS, effect_grid, mean_effect
from hornbeam._review.reading import read_rows
from hornbeam._review.scored import Scored
from hornbeam._review.subject import needs_of
from hornbeam.plot._dependence import draw_levels, draw_lines
from hornbeam.plot._features import feature_at
from hornbeam.plot._scores import SIZE, choose_outputs
from hornbeam.plot._style import legend, new_axes


def main_effect(
    model: object,
    X: object,
    feature: str | int,
    *,
    output: object = None,
    offset: object = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the mean prediction with one feature held at each of some values, as a report does.

    It is a quick `partial_dependence` that takes linear models too. It averages over a sample of
    up to 400 rows, and shows the ten commonest levels of a category. With an exposure, it shows
    rates.

    Parameters
    ----------
    model : fitted estimator
    X : array or table
    feature : str or int
    output : class label or int, optional
        The class, or the position of a regression's output. By default the second of two classes,
        or else the first nine, or a regression's first output.
    offset : array, number or str, optional
        As in `predict`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    exposure = 1 if "exposure" in needs_of(model) else None
    rows = read_rows(model, X, {"exposure": exposure, "offset": offset})
    if rows.table is None:
        raise TypeError("main_effect takes bagging only if its members are hornbeam's trees.")
    [at] = positions([feature], rows.table.schema.names, "feature")
    refuse_list(rows.table.schema, at, "feature")
    outputs, axes = choose_outputs(rows, output), ax or new_axes(*SIZE)
    draw_effect(at, rows, outputs, axes, ax is None)
    return axes


def draw_effect(at: int, rows: Scored, outputs: list[int], ax: Axes, may_grow: bool) -> None:
    assert rows.table is not None
    feature, grid = feature_at(rows.table.schema, at), effect_grid(rows.table, at)
    if not len(grid):
        raise ValueError(f"{feature.name!r} has no known value in these rows.")
    means = mean_effect(rows.sample(EFFECT_ROWS), at, grid)[outputs]
    names = [rows.outputs[each] for each in outputs]
    if rows.has_classes:
        label = "mean probability" + f" of {names[0]}" * (len(names) == 1)
    else:
        label = {"ranking": "mean score", "survival": "mean risk"}.get(rows.task, "mean prediction")
        label += " per exposure" * ("exposure" in rows.needed)
    draw = draw_lines if feature.labels is None else draw_levels
    _, handles = draw(feature, grid, list(np.asarray(means)), rows.table.values(at), label, ax)
    if len(outputs) > 1:
        legend(ax, handles, names, beside=may_grow)
