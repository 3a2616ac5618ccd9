"""Features in order of importance."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from hornbeam._base.settings import Integer
from hornbeam.plot._style import BLUE, INK, bar_axes
from hornbeam.plot._subject import model_of


def importance(model: object, *, max_features: int = 20, ax: Axes | None = None) -> Axes:
    """Draw a bar for each feature's share of the gain, the largest on top.

    Parameters
    ----------
    model : fitted estimator, Model or polars.DataFrame
        A frame is the result of `oob_permutation_importance`, and is drawn with standard errors.
        It may also be a report's `importance`, which a linear model has too.
    max_features : int, default=20
        The most features to draw.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    most, errors = Integer(1).check("max_features", max_features), None
    if isinstance(model, pl.DataFrame) and model.columns == ["feature", "share"]:
        names, values, label = model["feature"].to_list(), model["share"].to_numpy(), "share"
    elif isinstance(model, pl.DataFrame):
        if not {"feature", "importance", "std_error"} <= set(model.columns):
            raise ValueError(
                "a frame must have the columns feature, importance and std_error, as that of "
                "oob_permutation_importance has."
            )
        names, label = model["feature"].to_list(), "rise in out-of-bag error when shuffled"
        values, errors = model["importance"].to_numpy(), model["std_error"].to_numpy()
    else:
        fitted = model_of(model)
        names, label = fitted._schema.names, "share of the gain"
        values = fitted.feature_importances_
    order = np.argsort(-values, kind="stable")[:most]
    ax = bar_axes(ax, [names[at] for at in order])
    spread = None if errors is None else errors[order]
    ax.barh(range(len(order)), values[order], 0.65, xerr=spread, color=BLUE, ecolor=INK)
    if errors is None:
        ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        ax.set_xlim(left=0)
    left_out = f"\n(top {len(order):,} of {len(names):,} features)" * (len(order) < len(names))
    ax.set_xlabel(label + left_out)
    return ax
