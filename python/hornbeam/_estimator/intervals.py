"""The methods of a regressor whose model has intervals."""

from typing import TYPE_CHECKING

from hornbeam._estimator.docs import documented_as
from hornbeam._estimator.trees import TreeRegressor
from hornbeam._model.intervals import Floats
from hornbeam._model.model import Model

if TYPE_CHECKING:
    import polars as pl


class IntervalRegressor(TreeRegressor):
    """A tree estimator of a number, and of the range in which it will fall."""

    @documented_as(Model.predict_interval)
    def predict_interval(
        self, X: object, coverage: float = 0.8, *, exposure: object = None, offset: object = None
    ) -> Floats:
        """Predict a range that holds the target in a given share of rows."""
        options = {"exposure": exposure, "offset": offset, **self._run_options}
        return self._model.predict_interval(X, coverage, **options)

    @property
    def coverage_(self) -> "pl.DataFrame":
        """The `coverage` and mean `width` on held-out rows, for some `nominal` coverages."""
        return self._model.coverage_
