"""From the trials that won to the settings of the final fit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hornbeam._booster.tuning.candidates import Settings
from hornbeam._booster.tuning.trials import PATIENCE, Trial

# The rounds of all members together.
_ROUNDS = 1000
_MOST_MEMBERS = 4
_USUAL_RATE, _HIGHEST_RATE = 0.2, 0.3
_MOST_ROUNDS = 20_000


def rounds_for(total_rate: float, rate: float) -> int:
    return math.ceil(min(total_rate / rate, _MOST_ROUNDS))


def affordable_members(best: Trial, given: Mapping[str, Any]) -> int:
    """How many boosters to average. More gain more than a lower rate, until the rate is high."""
    if "members" in given:
        return 1
    count = round(
        _ROUNDS
        * given.get("learning_rate", _USUAL_RATE)
        / best.candidate.rate_multiplier
        / best.total_rate
    )
    # With one tree in a round, a second member keeps a second thread busy.
    fewest = 1 if "learning_rate" in given or best.candidate.rate_multiplier > 1 else 2
    return min(max(count, fewest), _MOST_MEMBERS)


@dataclass(frozen=True)
class SearchResult:
    """A trial for each member, the settings that they share, and each one's derived columns."""

    members: list[Trial]
    common: Settings
    derived: list[list[list[Any]]] | None = None
    # Below this, more rounds would cost more than they gain.
    lowest_rate: float = 0.02

    def settings(self, given: Mapping[str, Any], has_eval_set: bool) -> Settings:
        """Every member gets the same rounds, at the rate that gives its trial's total rate."""
        count = len(given.get("members") or self.members)
        rate_multiplier, total_rate = (
            self.members[0].candidate.rate_multiplier,
            self.members[0].total_rate,
        )
        rate = rate_multiplier * min(
            max(total_rate * count / _ROUNDS, self.lowest_rate), _HIGHEST_RATE
        )
        rounds = rounds_for(total_rate, given.get("learning_rate", rate))

        def settings_of(member: Trial) -> Settings:
            own = float(f"{min(member.total_rate / rounds, rate_multiplier * _HIGHEST_RATE):.3g}")
            return member.candidate.settings | {"learning_rate": given.get("learning_rate", own)}

        each = list(map(settings_of, self.members))
        settings = self.common | each[0] | {"n_estimators": rounds * count}
        for own, derived in zip(each, self.derived or [], strict=False):
            own["derived_columns"] = derived
        if len(each) > 1:
            settings["members"] = [
                {k: v for k, v in own.items() if v != settings[k]} for own in each
            ]
        if has_eval_set:
            settings["n_estimators"] *= 2
            settings["early_stopping_rounds"] = max(PATIENCE, rounds // 5) * count
        return settings | dict(given)
