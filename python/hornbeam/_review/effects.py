"""Which features a model leans on, and how its mean prediction follows each."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import polars as pl
from scipy import sparse

from hornbeam import _core
from hornbeam._bagging.members import with_feature
from hornbeam._input import read_prediction
from hornbeam._input.offsets import Adjustment
from hornbeam._linear.base import LinearEstimator
from hornbeam._linear.contributions import centred
from hornbeam._linear.design import features_of
from hornbeam._linear.features import Features
from hornbeam._linear.probabilities import class_probabilities
from hornbeam._metrics.quantiles import weighted_quantiles
from hornbeam._model.dependence import mean_predictions
from hornbeam._model.display import decode
from hornbeam._model.model import Model
from hornbeam._review.scored import Floats, Scored
from hornbeam._review.subject import is_bagging, tree_models

IMPORTANCE_ROWS, EFFECT_ROWS = 5000, 400
_POINTS, _MOST_LEVELS = 20, 10


def importances(rows: Scored) -> Floats:
    """Each feature's share: of the trees' gain, or of the spreads of a linear model's terms."""
    if not isinstance(estimator := rows.estimator, LinearEstimator):
        return np.asarray(np.mean([x.feature_importances_ for x in tree_models(estimator)], 0))
    design, rows = estimator._design, rows.sample(IMPORTANCE_ROWS)
    assert rows.table is not None
    matrix, shares = design.columns(Features(rows.table, rows.X, [])).matrix(), rows.weights
    shares = shares / shares.sum()
    terms, variances = np.repeat(np.arange(len(design.terms)), design.widths), 0.0
    if not sparse.issparse(matrix):
        matrix = matrix - shares @ matrix
    for coef in centred(np.atleast_2d(estimator.coef_)):
        shape = len(coef), len(design.terms)
        parts = matrix @ sparse.csr_array((coef, (np.arange(len(coef)), terms)), shape=shape)
        variances += shares @ (parts * parts) - (shares @ parts) ** 2
    found = np.zeros(len(design.schema))
    for term, size in zip(design.terms, np.sqrt(np.maximum(variances, 0)), strict=True):
        sources = list(features_of(term))
        found[sources] += size / max(len(sources), 1)
    return np.asarray(found / (found.sum() or 1))


def effect_grid(table: _core.Table, at: int) -> Floats:
    """Values across a number's range, or the codes of a category's commonest levels.

    They are values that occur, since a model may treat any other number as an unseen level.
    """
    values = table.values(at)
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if table.schema.labels(at) is not None:
        return np.sort(distinct[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]])
    if len(distinct) <= _POINTS:
        return distinct
    # A value that fills most rows, as zero often does, must leave some points for the others.
    weights, levels = np.minimum(counts, len(values) / _POINTS), np.linspace(0.03, 0.97, _POINTS)
    return np.unique(weighted_quantiles(distinct, weights, levels))


def mean_effect(rows: Scored, at: int, grid: Floats) -> Floats:
    """The mean prediction for a unit of exposure at each point, of shape (outputs, points)."""
    assert rows.table is not None
    estimator, schema, offsets = rows.estimator, rows.table.schema, rows.needed.get("offset")
    if offsets is not None:
        offsets = np.reshape(offsets, (len(rows) if np.ndim(offsets) else 1, -1))
    if isinstance(estimator, LinearEstimator):
        return _of_linear(estimator, rows.table, at, grid, Adjustment(offsets))
    # Bagged members may each have kept other levels, so each reads the rows and the grid itself.
    points, means = decode(schema, at, schema.kinds[at], grid).to_frame(schema.names[at]), []
    for model in tree_models(estimator):
        if is_bagging(estimator) and estimator._hard_voting:
            own = _vote_shares(model, rows, at, points.to_series())
        else:
            table = read_prediction(rows.X, model._schema, threads=1, warn=False)
            only = _core.feature_schema(model._schema, at)
            held = read_prediction(points, only, threads=1, warn=False).values(0)
            own = mean_predictions(
                model._native, table, [(at, held.tolist())], Adjustment(offsets), rows.threads
            )
        if model._classes is not None and len(own) < len(estimator.classes_):
            whole = np.zeros((len(estimator.classes_), len(grid)))
            whole[np.searchsorted(estimator.classes_, model._classes)] = own
            own = whole
        means.append(own)
    weights = estimator.tree_weights_ if len(means) > 1 else None
    return np.asarray(np.average(means, 0, weights))


def _vote_shares(model: Model, rows: Scored, at: int, points: pl.Series) -> Floats:
    """The share of rows that a member gives to each of its classes, of shape (classes, points)."""
    counts = []
    for point in range(len(points)):
        X = with_feature(rows.X, at, points.new_from_index(point, len(rows)))
        table = read_prediction(X, model._schema, threads=1, warn=False)
        votes = model._native.predict_class(table, rows.threads).ravel()
        counts.append(np.bincount(votes, minlength=len(model.classes_)))
    return np.transpose(counts) / len(rows)


@dataclass(frozen=True)
class _Held:
    """Stands for a table whose rows are repeated for each of some values of one feature."""

    table: _core.Table
    feature: int
    grid: Floats

    @property
    def schema(self) -> _core.Schema:
        return self.table.schema

    @property
    def n_rows(self) -> int:
        return self.table.n_rows * len(self.grid)

    def values(self, feature: int) -> Floats:
        if feature == self.feature:
            return np.repeat(self.grid, self.table.n_rows)
        return np.tile(self.table.values(feature), len(self.grid))


def _of_linear(
    estimator: Any, table: _core.Table, at: int, grid: Floats, adjustment: Adjustment
) -> Floats:
    design, coef = estimator._design, np.atleast_2d(estimator.coef_).T
    held = Features(cast("_core.Table", _Held(table, at, grid)), None, [])
    plain, places = design._plain
    others = np.array([feature != at for feature in plain], dtype=bool)
    scores = design._made(held).times(coef).reshape(len(grid), table.n_rows, -1)
    scores += grid[:, None, None] * coef[places[~others]].sum(axis=0) + estimator.intercept_
    for score, own in enumerate(coef.T):
        fixed = np.zeros(table.n_rows)
        _core.add_table_times(table, list(plain), own[places] * others, fixed, 1)
        scores[:, :, score] += fixed
    scores = adjustment.shift(scores).reshape(held.n_rows, -1)
    respond = estimator._link.mean if estimator._classes is None else class_probabilities
    return np.asarray(respond(scores).reshape(len(grid), table.n_rows, -1).mean(axis=1).T)
