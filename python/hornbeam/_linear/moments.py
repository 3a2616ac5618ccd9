"""The means and spreads of the training features, by which a report notices drift."""

from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._input.sparse import is_sparse
from hornbeam._linear.columns import Floats
from hornbeam._linear.features import Features

# A sample of this size, and none of a wider table, keep the cost far below that of a fit.
_ROWS, _MOST_FEATURES = 512, 500
# Steps of the golden ratio spread evenly over the rows, and fall in with no period that they have.
_PLACES = np.sort(np.arange(_ROWS) * 0.6180339887498949 % 1)


def draw_sample(features: Features, weights: Floats | None) -> Any:
    """A copy of some rows that have weight, as a matrix or a table. A fit does no more."""
    if len(features.schema) > _MOST_FEATURES:
        return None
    live = None if weights is None or weights.all() else np.flatnonzero(weights)
    n_rows = features.n_rows if live is None else len(live)
    rows = np.arange(n_rows) if n_rows <= _ROWS else (_PLACES * n_rows).astype(np.intp)
    return features.copy_rows(rows if live is None else live[rows])


@np.errstate(all="ignore")
def moments_of(sample: Any, schema: _core.Schema) -> dict[str, Any]:
    """Each number's mean, mean absolute deviation and variance, and each category's shares."""
    if isinstance(sample, _core.Table):
        values = np.array([sample.values(at) for at in range(len(schema))]).reshape(
            -1, sample.n_rows
        )
    else:
        values = (sample.toarray() if is_sparse(sample) else sample).T.astype(np.float64)
    count = values.shape[1]

    def mean(of: Floats) -> Floats:
        # The order of a running sum, unlike that of a sum, is the same on every machine.
        return np.asarray(np.cumsum(of, axis=1)[:, -1] / count)

    gaps = values - (means := mean(values))[:, None]
    # A feature that the formula does not read may have missing values.
    is_known = ~np.isnan(values)
    levels = {
        str(at): np.bincount(values[at, is_known[at]].astype(np.intp), minlength=n_levels) / count
        for at, n_levels in enumerate(schema.n_levels)
        if n_levels is not None
    }
    numbers = np.array([means, mean(abs(gaps)), mean(gaps * gaps)])
    return {"count": count, "numbers": numbers, "levels": levels}
