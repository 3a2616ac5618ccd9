"""Quick fits that stop early, which tell how good a candidate is and how long to train it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from hornbeam._booster.trainer import Run
from hornbeam._booster.tuning.candidates import CandidateSettings, Settings
from hornbeam._input.problem import RowSet

PATIENCE = 10
_RATE = 0.25
_MOST_ROUNDS = 150
# The final fit takes smaller steps on more rows, so it can use a greater total rate than a trial
# did, above all if the trial ran out of rounds.
_STRETCH, _UNSTOPPED_STRETCH = 1.4, 2.0


@dataclass(frozen=True)
class TrialFold:
    training: RowSet
    validation: Sequence[RowSet]


@dataclass(frozen=True)
class Trial:
    """One candidate, with a run for each fold."""

    candidate: CandidateSettings
    runs: list[Run]
    max_total_rate: float = math.inf
    min_total_rate: float = 0.0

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
        """Counted in steps of the usual size."""
        return self._best[1] / self.candidate.fineness

    @property
    def is_unstopped(self) -> bool:
        return self.rounds > _MOST_ROUNDS // self.candidate.rate_multiplier - PATIENCE

    @property
    def projected_loss(self) -> float:
        """If it ran out of rounds, it is taken to gain once more what its last quarter gained."""
        if not self.is_unstopped:
            return self.loss
        earlier = fmean(_loss_at(run.losses, self._best[1] * 3 // 4) for run in self.runs)
        return self.loss - (earlier - self.loss)

    @property
    def total_rate(self) -> float:
        """The rounds times the learning rate that the final fit, on all the rows, should have."""
        stretched = self.rounds * (_UNSTOPPED_STRETCH if self.is_unstopped else _STRETCH)
        rate: float = self.runs[0].settings["learning_rate"] * self.candidate.fineness
        return max(min(stretched * rate, self.max_total_rate), self.min_total_rate)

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


def trial_settings(candidate: CandidateSettings, given: Mapping[str, Any]) -> Settings:
    stopping = {
        "n_estimators": _MOST_ROUNDS // candidate.rate_multiplier * candidate.fineness,
        "early_stopping_rounds": PATIENCE * candidate.fineness,
    }
    rate = max(
        _RATE * candidate.rate_multiplier / candidate.fineness, given.get("learning_rate", 0)
    )
    alone = {"learning_rate": rate, "callbacks": None, "members": None}
    return stopping | candidate.settings | dict(given) | alone
