"""Finds the rows that hold a level which no training row had."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._input import read_prediction
from hornbeam._input.frames import as_frame
from hornbeam._input.raw import take_rows
from hornbeam._input.reading import as_matrix
from hornbeam._input.sparse import is_sparse
from hornbeam._input.vectors import Vector, as_series, as_vector, missing_rows
from hornbeam._linear.base import LinearEstimator
from hornbeam._review.scored import Rows, Scored, Unseen
from hornbeam._review.subject import tree_models


def with_unseen(rows: Scored) -> Scored:
    """With the unseen levels noted, and without the rows that a linear model would refuse."""
    unseen = _unseen_levels(rows)
    if not unseen or not isinstance(rows.estimator, LinearEstimator):
        return replace(rows, unseen=unseen)
    refused = np.unique(np.concatenate([each.rows for each in unseen.values()]))
    if len(refused) == len(rows):
        # The estimator's own error names the column and the level.
        rows.estimator.predict(rows.X, **rows.needed)
    kept = rows.take(np.delete(np.arange(len(rows)), refused))
    warnings.warn(
        f"{len(refused):,} of {len(rows):,} rows hold a level that no training row had. A linear "
        "model cannot predict them, so they are left out.",
        stacklevel=2,
    )
    return replace(kept, unseen=unseen, n_refused=len(refused))


def _unseen_levels(rows: Scored) -> dict[int, Unseen]:
    if (table := rows.table) is None:
        return {}
    found, schema, estimator = {}, table.schema, rows.estimator
    counts, origins = schema.n_levels, schema.origins
    # Each bagged member knows only the levels of the rows that it drew.
    others = [model._schema for model in tree_models(estimator)[1:]]
    is_linear = isinstance(estimator, LinearEstimator)
    for at in estimator._design.features if is_linear else range(len(schema)):
        # New ids and new sentences are to be expected. A column of nothing but ids has no levels.
        if not counts[at] or origins.get(at) in ("ids", "free text"):
            continue
        if not len(unknown := np.flatnonzero(np.isnan(table.values(at)))):
            continue
        vector = _as_given(rows.X, schema, at)
        new = np.setdiff1d(unknown, missing_rows(vector))
        for other in others:
            new = _unknown_to(other, at, rows, new)
        if len(new):
            levels = as_series(vector).gather(new).rename("level").value_counts()
            commonest = levels.sort(["count", "level"], descending=[True, False])["level"]
            is_certain = all(each.origins.get(at) != "trimmed" for each in [schema, *others])
            found[at] = Unseen(new, len(new) / len(rows), commonest[:3].to_list(), is_certain)
    return found


def _unknown_to(schema: _core.Schema, at: int, rows: Scored, among: Rows) -> Rows:
    if not len(among):
        return among
    table = read_prediction(take_rows(rows.X, among), schema, threads=1, warn=False)
    return among[np.isnan(table.values(at))]


def _as_given(X: Any, schema: _core.Schema, at: int) -> Vector:
    if (frame := as_frame(X)) is None:
        column = as_matrix(X)[:, [at]]
        return as_vector((column.toarray() if is_sparse(column) else column)[:, 0], "X")
    name = schema.names[at] if schema.named else frame.names[at]
    frame.load([name])
    return frame.feature(name)
