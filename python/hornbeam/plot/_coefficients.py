"""Coefficients against the strength of their penalty."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from sklearn.utils.validation import check_is_fitted

from hornbeam._base.settings import Flag, Integer
from hornbeam._linear.base import LinearEstimator
from hornbeam.plot._style import GREY, PALE, colour, dashes, legend, name_axis, new_axes
from hornbeam.plot._text import number


def coefficient_path(
    model: Any,
    *,
    max_features: int = 9,
    standardize: bool = True,
    output: object = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each coefficient in `path_` against alpha. A dashed line marks `alpha_`.

    Parameters
    ----------
    model : fitted Ridge, Lasso, ElasticNet or penalised LogisticRegression
    max_features : int, default=9
        How many are coloured and named: the largest at `alpha_`. The others are grey.
    standardize : bool, default=True
        Multiply each by its column's standard deviation, so that they can be compared.
    output : class label, optional
        Whose coefficients, where there are more than two classes. By default the last.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if isinstance(model, LinearEstimator):
        check_is_fitted(model)
    if not isinstance(model, LinearEstimator) or not hasattr(model, "path_"):
        raise TypeError(
            "coefficient_path needs a fitted Ridge, Lasso, ElasticNet or penalised "
            f"LogisticRegression, not this {type(model).__name__}."
        )
    path = model.path_.filter(model.path_["alpha"] > 0)
    if len(path) < 2:
        raise ValueError("the model's path has under two positive alphas. Fit it with alpha=None.")
    alphas, (score, title) = path["alpha"].to_numpy(), _score(model, output)
    coef = path["coef"].to_numpy().reshape(len(path), np.size(model.intercept_), -1)[:, score]
    if Flag().check("standardize", standardize):
        coef = coef * model._path["spreads"]
        title += " × standard deviation"
    kept = np.abs(coef[np.abs(alphas - model.alpha_).argmin()])
    order = np.lexsort((-np.abs(coef).max(axis=0), -kept))
    order = order[coef.any(axis=0)[order]]
    named, others = np.split(order, [Integer(1).check("max_features", max_features)])

    is_new, names = ax is None, model.coef_names_
    ax = ax or new_axes(5.2, 3.8)
    ax.set_xscale("log")
    ax.axhline(0, color=GREY, linewidth=0.6)
    lines: list[tuple[str, Artist]] = []
    for position, at in enumerate(named):
        [line] = ax.plot(alphas, coef[:, at], color=colour(position), linestyle=dashes(position))
        lines.append((names[at], line))
    if len(others):
        curves = [np.column_stack([alphas, coef[:, at]]) for at in others]
        grey = ax.add_collection(LineCollection(curves, colors=PALE, linewidths=0.7, zorder=1))
        lines.append((f"{len(others):,} more", grey))
    if model.alpha_:
        mark = ax.axvline(model.alpha_, color=GREY, linestyle="--", linewidth=1)
        lines.append((f"kept: alpha = {number(model.alpha_)}", mark))
    ax.autoscale_view()
    ax.set_xlabel("alpha")
    name_axis(ax.yaxis, title)
    legend(ax, [line for _, line in lines], [name for name, _ in lines], beside=is_new)
    return ax


def _score(model: Any, output: object) -> tuple[int, str]:
    """The row of `coef_` to draw, and its name."""
    if np.size(model.intercept_) == 1:
        if output is not None:
            raise ValueError("output applies only beyond two classes. Leave it out.")
        return 0, "coefficient"
    labels = model.classes_.tolist()
    output = labels[-1] if output is None else output
    if output not in labels:
        raise ValueError(f"output must be one of {labels}, not {output!r}.")
    return labels.index(output), f"{output}: coefficient"
