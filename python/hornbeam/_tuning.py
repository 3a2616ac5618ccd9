"""Chooses the number of rounds for a booster that was not given one."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hornbeam import _core, _holdout
from hornbeam._rows import Examples, Posed, Problem

_LEARNING_RATE = 0.1
_PATIENCE = 50
# Rounds times learning rate: how far a search may go, and how far an unvalidated fit goes.
_SEARCH_DISTANCE = 200
_UNVALIDATED_DISTANCE = 10
_MOST_ROUNDS = 20_000


@dataclass(frozen=True)
class Run:
    """One call of the trainer. `history` becomes `evals_result_`."""

    settings: dict[str, Any]
    model: _core.Model
    history: dict[str, dict[str, list[float]]]
    best_round: int | None


Train = Callable[[Mapping[str, Any], Examples, Sequence[Examples]], Run]


def tune(train: Train, given: Mapping[str, Any], problem: Posed, seed: int) -> Run:
    """Stop early on the last evaluation set, or on a holdout and then refit on every row."""
    settings = {"learning_rate": _LEARNING_RATE, **given}

    def rounds(distance: float) -> int:
        return math.ceil(min(distance / settings["learning_rate"], _MOST_ROUNDS))

    search = {"n_estimators": rounds(_SEARCH_DISTANCE), "early_stopping_rounds": _PATIENCE}
    if problem.evaluation:
        return train(search | settings, problem.training, problem.evaluation)

    assert isinstance(problem, Problem)
    no_stopping = {"early_stopping_rounds": None}
    sides = _holdout.split(problem, seed)
    if sides is None:
        # A row's log-loss Hessian is at most 1/4, so the usual bound of 1 would forbid most splits.
        tiny = {"n_estimators": rounds(_UNVALIDATED_DISTANCE), "min_child_weight": 0.0}
        return train(tiny | settings | no_stopping, problem.training, [])

    trial = train(search | settings, sides[0], [sides[1]])
    # Callbacks have watched these rounds once, and would now get no metrics.
    final = train(trial.settings | no_stopping | {"callbacks": None}, problem.training, [])
    return replace(trial, model=final.model)
