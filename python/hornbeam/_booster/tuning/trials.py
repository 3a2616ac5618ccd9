"""Quick fits that stop early, which tell how good a shape is and how far it should go."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from hornbeam._booster.trainer import Run
from hornbeam._booster.tuning.shapes import Settings, Shape
from hornbeam._input.problem import RowSource

PATIENCE = 10
_RATE = 0.25
_MOST_ROUNDS = 150
# Smaller steps on more rows can go further than a trial did, and more so if it ran out of rounds.
_STRETCH, _UNSTOPPED_STRETCH = 1.4, 2.0


@dataclass(frozen=True)
class Fold:
    training: RowSource
    held: Sequence[RowSource]


@dataclass(frozen=True)
class Trial:
    """One shape, with a run for each fold."""

    shape: Shape
    runs: list[Run]
    most_distance: float = math.inf
    least_distance: float = 0.0

    @cached_property
    def _best(self) -> tuple[float, int]:
        """The least mean loss of the folds, and the rounds that it takes.

        Each fold's own best round would be chosen by that fold's noise, and flatter the loss.
        """
        curves = [run.losses for run in self.runs]
        at_rounds = range(max(map(len, curves)))
        return min((fmean(_loss_at(curve, at) for curve in curves), at + 1) for at in at_rounds)

    @property
    def loss(self) -> float:
        return self._best[0]

    @property
    def score(self) -> float:
        """In the metric's own sign."""
        return -self.loss if self.runs[0].is_greater_better else self.loss

    @property
    def rounds(self) -> float:
        return self._best[1]

    @property
    def distance(self) -> float:
        """The rounds times the learning rate of a fit on all the rows."""
        is_unstopped = self.rounds > _MOST_ROUNDS // self.shape.pace - PATIENCE
        stretched = self.rounds * (_UNSTOPPED_STRETCH if is_unstopped else _STRETCH)
        rate: float = self.runs[0].settings["learning_rate"]
        return max(min(stretched * rate, self.most_distance), self.least_distance)

    @property
    def curves(self) -> dict[str, list[float]]:
        """Each metric's mean over the folds, for the rounds that they all ran."""
        folds = [run.history["validation_0"] for run in self.runs]
        return {
            metric: list(map(fmean, zip(*(fold[metric] for fold in folds), strict=False)))
            for metric in folds[0]
        }


def _loss_at(curve: list[float], at: int) -> float:
    """A run that stopped early is taken to go on rising as it did after its best round."""
    if at < len(curve):
        return curve[at]
    best = min(range(len(curve)), key=curve.__getitem__)
    rise = (curve[-1] - curve[best]) / max(len(curve) - 1 - best, 1)
    return curve[-1] + rise * (at + 1 - len(curve))


def trial_settings(shape: Shape, given: Mapping[str, Any]) -> Settings:
    stopping = {"n_estimators": _MOST_ROUNDS // shape.pace, "early_stopping_rounds": PATIENCE}
    rate = max(_RATE * shape.pace, given.get("learning_rate", 0))
    alone = {"learning_rate": rate, "callbacks": None, "members": None}
    return stopping | shape.settings | dict(given) | alone
