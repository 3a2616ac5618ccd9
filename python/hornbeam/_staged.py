"""Predictions after each round of boosting, at the cost of one pass over the trees."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._estimator import BoostedClassifier, TreeEstimator
from hornbeam._model import _flat_if_single


class Staged(TreeEstimator):
    """An estimator whose model is built up in rounds."""

    def staged_predict(self, X: object) -> Iterator[NDArray[Any]]:
        """Predict after each round.

        Parameters
        ----------
        X : array or table

        Returns
        -------
        iterator of ndarray of shape (n_rows,)
            The last equals `predict(X)`.
        """
        classes, stages = self._model._classes, self._stages(X)
        if classes is None:
            return (_flat_if_single(stage.predict()) for stage in stages)
        return (classes[stage.predict_class().reshape(-1)] for stage in stages)

    @property
    def _trees_in_round(self) -> int:
        return self._model._native.n_outputs

    def _stages(self, X: object) -> Iterator[_core.Stages]:
        """Read `X` at once, so that a fault is raised by the call and not by the first step."""
        model, step = self._model, self._trees_in_round
        table, threads = model._read(X, self.n_jobs, type(self).__name__)
        stages = _core.Stages(model._native, table)

        def advance() -> Iterator[_core.Stages]:
            for _ in range(model.n_trees // step):
                stages.advance(step, threads)
                yield stages

        return advance()


class StagedClassifier(BoostedClassifier, Staged):
    """A classifier whose scores are built up in rounds."""

    def staged_predict_proba(self, X: object) -> Iterator[NDArray[np.float64]]:
        """Predict the probability of each class after each round.

        Parameters
        ----------
        X : array or table

        Returns
        -------
        iterator of ndarray of shape (n_rows, n_classes)
        """
        return (stage.predict() for stage in self._stages(X))

    def staged_decision_function(self, X: object) -> Iterator[NDArray[np.float64]]:
        """Compute the raw scores after each round.

        Parameters
        ----------
        X : array or table

        Returns
        -------
        iterator of ndarray of shape (n_rows,) or (n_rows, n_classes)
        """
        return (_flat_if_single(stage.predict_raw()) for stage in self._stages(X))
