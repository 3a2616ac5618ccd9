"""What every fitted linear model is: a design with coefficients, which can be saved."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils import Tags

from hornbeam import _core
from hornbeam._base.threads import resolve_threads
from hornbeam._estimator.base import Estimator
from hornbeam._estimator.trees import ColumnSelection
from hornbeam._input import ParsedInput, read_evaluation
from hornbeam._input.per_row import ColumnNames
from hornbeam._linear.columns import Floats
from hornbeam._linear.design import Design
from hornbeam._linear.moments import moments_of
from hornbeam._model import format_1
from hornbeam._model.model import check_needs


class LinearEstimator(Estimator):
    """The base of every model that predicts from `coef_` and `intercept_`."""

    _holds = "linear model"
    _fitted_if = "_design"
    _converted: ClassVar[tuple[str, ...]] = (
        "coef_",
        "intercept_",
        "_design",
        "_classes",
        "_needs",
        "_drift_record",
        "_totals",
    )

    features: ColumnSelection
    ignore: ColumnSelection
    categorical_features: ColumnSelection
    coef_: Floats
    intercept_: Any
    _design: Design
    _classes: NDArray[Any] | None
    _needs: dict[str, ColumnNames]
    # A sample of the training rows after a fit, and only their moments after loading. A model that
    # version 0.1.0 saved has neither.
    _drift_record: Any = None
    # `Columns.totals` of the training rows. Version 0.1.0 did not keep them.
    _totals: Floats | None = None

    @property
    def coef_names_(self) -> list[str]:
        """The name of each column that has a coefficient, such as ``island[Dream]``."""
        self._check_fitted()
        return self._design.names

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        if design := format_1.upgrade_state(state):
            state["_design"] = Design(*design)
        super().__setstate__(state)

    @property
    def _n_features(self) -> int:
        return len(self._design.schema)

    @property
    def _names(self) -> list[str] | None:
        return self._design.schema.names if self._design.schema.named else None

    @property
    def _moments(self) -> dict[str, Any] | None:
        record = self._drift_record
        is_ready = record is None or type(record) is dict
        return record if is_ready else moments_of(record, self._design.schema)

    @property
    def _threads(self) -> int:
        return resolve_threads(getattr(self, "n_jobs", None))

    @property
    def _given_threads(self) -> int | None:
        """Counting the cores takes longer than predicting a row, so it is left to the core."""
        return None if getattr(self, "n_jobs", None) is None else self._threads

    def _read_scored(self, X: object, per_row: Mapping[str, object]) -> ParsedInput:
        schema, owner = self._design.schema, type(self).__name__
        return read_evaluation(X, per_row, schema, threads=self._threads, owner=owner, warn=False)

    def _pack(self) -> dict[str, Any]:
        return super()._pack() | {
            "coef_": self.coef_,
            "intercept_": self.intercept_,
            "schema": self._design.schema,
            "terms": self._design.record,
            "classes": self._classes,
            "needs": self._needs,
            "moments": self._moments,
            "_totals": self._totals,
        }

    def _unpack(self, results: Mapping[str, Any]) -> None:
        schema, classes = results["schema"], results["classes"]
        has_classes = isinstance(classes, np.ndarray) and classes.ndim == 1
        if not isinstance(schema, _core.Schema) or has_classes != is_classifier(self):
            raise ValueError(f"it does not hold what a {type(self).__name__} saves.")
        design, needs = Design.from_record(schema, results["terms"]), check_needs(results["needs"])
        self._become(design, classes, needs, results["coef_"], results["intercept_"], results)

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
        totals = results.get("_totals")
        self.__dict__.update(
            {name: results[name] for name in self._results},
            coef_=coef[0] if classes is None else coef,
            intercept_=float(intercept[0]) if classes is None else intercept,
            _classes=classes,
            _needs=dict(needs),
            _drift_record=results.get("sample", results.get("moments")),
            _totals=None if totals is None else np.array(totals, float).reshape(1 + coef.shape[1]),
            _design=design,
        )
        return self
