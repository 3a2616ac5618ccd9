"""What every fitted linear model is: a design with coefficients, which can be saved."""

import os
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from hornbeam import _core
from hornbeam._base.record import describe, encode_fields
from hornbeam._base.threads import resolve_threads
from hornbeam._estimator.trees import ColumnSelection
from hornbeam._input import Rows, read_evaluation
from hornbeam._input.per_row import ColumnNames
from hornbeam._linear.columns import Floats
from hornbeam._linear.design import Design
from hornbeam._model.model import Model, WholeModel, write_model


class LinearEstimator(BaseEstimator):  # type: ignore[misc]
    """The base of every model that predicts from `coef_` and `intercept_`."""

    # A model's own fitted attributes. They are saved by `_record.encode`.
    _results: ClassVar[tuple[str, ...]] = ()

    features: ColumnSelection
    ignore: ColumnSelection
    categorical_features: ColumnSelection
    coef_: Floats
    intercept_: Any
    _design: Design
    _classes: NDArray[Any] | None
    _needs: dict[str, ColumnNames]

    def save(self, path: str | os.PathLike[str], training_rows: bool = False) -> None:
        """Write the fitted estimator to a file that `hornbeam.load` reads.

        Parameters
        ----------
        path : str or path
            A file that is already there is replaced only once the new one is whole.
        training_rows : bool, default False
            Changes nothing here: a linear model keeps no record of single training rows.
        """
        self._check_fitted()
        record = describe(self, training_rows)
        record["results"] |= {
            "coef_": self.coef_,
            "intercept_": self.intercept_,
            "terms": self._design.record,
        }
        carrier = _carrier(self._design.schema, self._classes, self._needs)
        write_model(path, carrier, encode_fields(record | {"linear": True}))

    @property
    def n_features_in_(self) -> int:
        """The number of features."""
        self._check_fitted()
        return len(self._design.schema)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The names of the features. Defined only after a fit on a table."""
        self._check_fitted()
        if not self._design.schema.named:
            raise AttributeError("an estimator fitted without names has no feature_names_in_.")
        return np.array(self._design.schema.names, dtype=object)

    @property
    def coef_names_(self) -> list[str]:
        """The name of each column that has a coefficient, such as ``island[Dream]``."""
        self._check_fitted()
        return self._design.names

    def __sklearn_is_fitted__(self) -> bool:
        return "_design" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if design := state.get("_design"):
            state["_design"] = (_carrier(design.schema, None, {}), design.terms)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if packed := state.get("_design"):
            state = state | {"_design": Design(packed[0]._schema, packed[1])}
        super().__setstate__(state)

    @property
    def _threads(self) -> int:
        return resolve_threads(getattr(self, "n_jobs", None))

    @property
    def _given_threads(self) -> int | None:
        """Counting the cores takes longer than predicting a row, so it is left to the core."""
        return None if getattr(self, "n_jobs", None) is None else self._threads

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _read_scored(self, X: object, per_row: Mapping[str, object]) -> Rows:
        schema, owner = self._design.schema, type(self).__name__
        return read_evaluation(X, per_row, schema, threads=self._threads, owner=owner, warn=False)

    def _keep(self, carrier: Model, results: Mapping[str, Any]) -> Self:
        """Become what `save` wrote."""
        try:
            design = Design.from_record(carrier._schema, results["terms"])
            fitted = results["coef_"], results["intercept_"]
            return self._become(design, carrier._classes, carrier._needs, *fitted, results)
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError("the saved terms are damaged, or need a newer hornbeam.") from error

    def _become(
        self,
        design: Design,
        classes: NDArray[Any] | None,
        needs: Mapping[str, ColumnNames],
        coef: Floats,
        intercept: Any,
        results: Mapping[str, object],
    ) -> Self:
        n_scores = 1 if classes is None or len(classes) == 2 else len(classes)
        coef = np.array(coef, dtype=np.float64).reshape(n_scores, sum(design.widths))
        intercept = np.array(intercept, dtype=np.float64).reshape(n_scores)
        self.__dict__.update(
            {name: results[name] for name in self._results},
            coef_=coef[0] if classes is None else coef,
            intercept_=float(intercept[0]) if classes is None else intercept,
            _classes=classes,
            _needs=dict(needs),
            _design=design,
        )
        return self


def _carrier(schema: _core.Schema, classes: Any, needs: Mapping[str, ColumnNames]) -> Model:
    core = _core.carrier(schema, None if classes is None else len(classes))
    return WholeModel(core, classes, needs)
