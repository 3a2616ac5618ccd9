"""How often a regressor's prediction intervals hold the target."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from hornbeam._linear.regression import GLM, LinearRegression
from hornbeam._model.intervals import REPORTED, central_levels
from hornbeam._review.jackknife import estimate, jackknife, mean_of
from hornbeam._review.scored import Floats, Scored


def interval_bounds(rows: Scored) -> Floats | None:
    """Of shape (rows, len(REPORTED), 2), or None if the model has no prediction intervals."""
    estimator = rows.estimator
    if isinstance(estimator, LinearRegression | GLM):
        if not (estimator._statistics.is_linear and estimator._statistics.residual_df):
            return None
        predict = partial(estimator.predict_interval, rows.X, "prediction", **rows.needed)
        frames = [predict(level=level, sample_weight=rows.weights) for level in REPORTED]
        return np.stack([each["lower", "upper"].to_numpy() for each in frames], axis=1)
    if (model := getattr(estimator, "model_", None)) is None or model._intervals is None:
        return None
    levels = np.ravel([central_levels(each) for each in REPORTED])
    bounds = model.predict_quantiles(rows.X, levels, n_jobs=estimator.n_jobs, **rows.needed)
    return np.asarray(bounds).reshape(len(rows), -1, 2)


def holds(rows: Scored, bounds: Floats) -> Any:
    """Whether each row's target is within each of its intervals."""
    return (bounds[..., 0] <= rows.y) & (rows.y <= bounds[..., 1])


def coverage_table(rows: Scored, bounds: Floats) -> pl.DataFrame:
    widths = np.average(bounds[..., 1] - bounds[..., 0], 0, rows.weights)
    records = [
        (nominal, *estimate(jackknife(rows, mean_of(inside))), width)
        for nominal, inside, width in zip(REPORTED, holds(rows, bounds).T, widths, strict=True)
    ]
    names = ["nominal", "coverage", "lower", "upper", "width"]
    return pl.DataFrame(records, names, orient="row").fill_nan(None)
