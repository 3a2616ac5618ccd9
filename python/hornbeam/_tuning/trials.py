"""Quick fits that stop early, which tell how good a shape is and how far it should go."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from hornbeam._booster.trainer import Run
from hornbeam._rows import Examples
from hornbeam._tuning.shapes import Settings, Shape

PATIENCE = 10
_RATE = 0.25
_MOST_ROUNDS = 150
# Smaller steps on more rows can go further than a trial did, and more so if it ran out of rounds.
_STRETCH, _UNSTOPPED_STRETCH = 1.4, 2.0


@dataclass(frozen=True)
class Fold:
    training: Examples
    held: Sequence[Examples]


@dataclass(frozen=True)
class Trial:
    """One shape, with a run for each fold. `trust` is the share of their distance to go."""

    shape: Shape
    runs: list[Run]
    trust: float = 1.0
    least_distance: float = 0.0

    @property
    def loss(self) -> float:
        return fmean(run.best_loss for run in self.runs)

    @property
    def rounds(self) -> float:
        return fmean(run.settings["n_estimators"] for run in self.runs)

    @property
    def distance(self) -> float:
        """The rounds times the learning rate of a fit on all the rows."""
        unstopped = _MOST_ROUNDS // self.shape.pace - PATIENCE
        rounds = (run.settings["n_estimators"] for run in self.runs)
        stretched = fmean(n * (_UNSTOPPED_STRETCH if n > unstopped else _STRETCH) for n in rounds)
        rate: float = self.runs[0].settings["learning_rate"]
        return max(self.trust * stretched * rate, self.least_distance)

    @property
    def curves(self) -> dict[str, list[float]]:
        """Each metric's mean over the folds, for the rounds that they all ran."""
        folds = [run.history["validation_0"] for run in self.runs]
        return {
            metric: list(map(fmean, zip(*(fold[metric] for fold in folds), strict=False)))
            for metric in folds[0]
        }


def trial_settings(shape: Shape, given: Mapping[str, Any]) -> Settings:
    stopping = {"n_estimators": _MOST_ROUNDS // shape.pace, "early_stopping_rounds": PATIENCE}
    rate = max(_RATE * shape.pace, given.get("learning_rate", 0))
    alone = {"learning_rate": rate, "callbacks": None, "members": None}
    return stopping | shape.settings | dict(given) | alone
