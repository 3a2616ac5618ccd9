"""Predictions after each round of boosting, at the cost of one pass over the trees."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._estimator.docs import documented_as
from hornbeam._estimator.trees import BoostedClassifier, TreeEstimator
from hornbeam._input.offsets import Adjustment
from hornbeam._model.model import Model, _flat_if_single


def _responses(model: Model, stage: _core.Stages, adjustment: Adjustment) -> NDArray[np.float64]:
    if adjustment.offsets is None:
        return adjustment.scale(stage.predict())
    return model._respond(stage.predict_raw(), adjustment)


class Staged(TreeEstimator):
    """An estimator whose model is built up in rounds."""

    def staged_predict(
        self, X: object, *, exposure: object = None, offset: object = None
    ) -> Iterator[NDArray[Any]]:
        """Predict after each round.

        Parameters
        ----------
        X : array or table
        exposure, offset : array, number or str, optional
            As in `predict`.

        Returns
        -------
        iterator of ndarray of shape (n_rows,)
            The last equals `predict(X)`.
        """
        model, classes = self._model, self._model._classes
        stages, adjustment = self._stages(X, exposure=exposure, offset=offset)
        if classes is None or model._needs or model._is_multilabel:
            return (model._decide(_responses(model, each, adjustment)) for each in stages)
        return (classes[stage.predict_class().reshape(-1)] for stage in stages)

    @property
    def _trees_in_round(self) -> int:
        return self._model._native.n_outputs

    def _stages(self, X: object, **given: object) -> tuple[Iterator[_core.Stages], Adjustment]:
        """Read `X` at once, so that a fault is raised by the call and not by the first step."""
        model, step = self._model, self._trees_in_round
        table, threads, adjustment = model._read_with(X, given, self.n_jobs, type(self).__name__)
        stages = _core.Stages(model._native, table)

        def advance() -> Iterator[_core.Stages]:
            for _ in range(model.n_trees // step):
                stages.advance(step, threads)
                yield stages

        return advance(), adjustment


class StagedClassifier(BoostedClassifier, Staged):
    """A classifier whose scores are built up in rounds."""

    @documented_as(Model.predict_proba)
    def staged_predict_proba(
        self, X: object, *, offset: object = None
    ) -> Iterator[NDArray[np.float64]]:
        """Predict the probability of each class after each round.

        Returns
        -------
        iterator of ndarray of shape (n_rows, n_classes)
        """
        model, (stages, adjustment) = self._model, self._stages(X, offset=offset)
        return (_responses(model, stage, adjustment) for stage in stages)

    @documented_as(Model.predict_proba)
    def staged_decision_function(
        self, X: object, *, offset: object = None
    ) -> Iterator[NDArray[np.float64]]:
        """Compute the raw scores after each round.

        Returns
        -------
        iterator of ndarray of shape (n_rows,) or (n_rows, n_classes)
        """
        stages, adjustment = self._stages(X, offset=offset)
        return (_flat_if_single(adjustment.shift(stage.predict_raw())) for stage in stages)
