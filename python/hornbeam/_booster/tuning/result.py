"""From the trials that won to the settings of the final fit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hornbeam._booster.tuning.budget import Budget
from hornbeam._booster.tuning.candidates import Settings
from hornbeam._booster.tuning.trials import PATIENCE, Trial

# Below the lowest rate, more rounds would cost more than they gain.
_LOWEST_RATE, _USUAL_RATE, _HIGHEST_RATE = 0.02, 0.2, 0.3
_MOST_ROUNDS = 20_000


def _rounds_for(total_rate: float, rate: float) -> int:
    return math.ceil(min(total_rate / rate, _MOST_ROUNDS))


def stretched(trial: Trial, budget: Budget) -> float:
    """Its total rate for all the rows. Their number makes the steps larger, but not more."""
    most = budget.full_rounds * trial.candidate.rate_multiplier * _USUAL_RATE
    return max(trial.total_rate, min(trial.total_rate * budget.stretch, most))


def affordable_members(best: Trial, given: Mapping[str, Any], budget: Budget) -> int:
    """How many boosters to average. More gain more than a lower rate, until the rate is high."""
    if "members" in given:
        return 1
    count = round(
        budget.final_rounds
        * given.get("learning_rate", _USUAL_RATE)
        / best.candidate.rate_multiplier
        / stretched(best, budget)
    )
    # With one tree of few rows in a round, a second member keeps a second thread busy.
    is_busy = best.candidate.rate_multiplier > 1 or budget.growth > 1
    fewest = 1 if "learning_rate" in given or is_busy else 2
    return min(max(count, fewest), budget.most_members)


@dataclass(frozen=True)
class SearchResult:
    """A trial for each member, the settings that they share, and each one's derived columns."""

    members: list[Trial]
    common: Settings
    derived: list[list[list[Any]]]
    budget: Budget

    def settings(self, given: Mapping[str, Any], has_eval_set: bool) -> Settings:
        """Every member gets the same rounds, at the rate that gives its trial's total rate."""
        count = len(given.get("members") or self.members)
        best, budget = self.members[0], self.budget
        rate_multiplier, total_rate = best.candidate.rate_multiplier, stretched(best, budget)
        rate = max(total_rate * count / budget.final_rounds, _LOWEST_RATE * budget.stretch)
        rate = rate_multiplier * min(rate, _HIGHEST_RATE)
        rounds = _rounds_for(total_rate, given.get("learning_rate", rate))

        def settings_of(member: Trial) -> Settings:
            own = min(stretched(member, budget) / rounds, rate_multiplier * _HIGHEST_RATE)
            own = float(f"{own:.3g}")
            return member.candidate.settings | {"learning_rate": given.get("learning_rate", own)}

        each = list(map(settings_of, self.members))
        settings = self.common | each[0] | {"n_estimators": rounds * count}
        for own, derived in zip(each, self.derived, strict=True):
            own["derived_columns"] = derived
        if len(each) > 1:
            settings["members"] = [
                {k: v for k, v in own.items() if v != settings[k]} for own in each
            ]
        if has_eval_set:
            settings["n_estimators"] *= 2
            settings["early_stopping_rounds"] = max(PATIENCE, rounds // 5) * count
        return settings | dict(given)
