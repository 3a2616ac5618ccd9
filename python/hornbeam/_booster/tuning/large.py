"""The search that also runs from disk and on a cluster: one holdout, one booster, and the features
as they are.
"""

import math
from collections.abc import Mapping
from typing import Any

from hornbeam._booster.settings import stored_bins
from hornbeam._booster.trainer import Holdout, Trainer
from hornbeam._booster.tuning.constant import (
    beside_constant,
    evidence,
    is_judged_by_loss,
    standstill,
)
from hornbeam._booster.tuning.plan import Plan
from hornbeam._booster.tuning.shapes import Reach, Shape
from hornbeam._booster.tuning.trials import Fold, Trial, trial_settings
from hornbeam._input.problem import Examples
from hornbeam._shards.size import Size
from hornbeam._validation.repeats import Repeats

_MOST_ROWS = 500_000
_MOST_VALUES = 50_000_000
_HELD_SHARE = 0.1
_LOWEST_RATE = 0.08


def is_large(size: Size) -> bool:
    return size.n_rows > _MOST_ROWS or size.n_values > _MOST_VALUES


def holdout_for(repeats: Repeats, n_features: int) -> Holdout:
    """One that keeps copies on one side, if a sample shows that equal rows are copies."""
    features = sorted(set(range(n_features)) - set(repeats.ids))
    stand_alone = repeats.grain == "row" and len(repeats.rows.schema) == n_features
    return {
        "share": _HELD_SHARE,
        "features": None if stand_alone else features,
        "by_target": repeats.grain == "record",
    }


def search(
    trainer: Trainer,
    given: Mapping[str, Any],
    shapes: list[Shape],
    validation: tuple[Fold, Holdout | None],
    sample: Examples,
) -> Plan:
    """With a holdout, the fold holds no rows and the core sets some aside."""
    trials, (fold, holdout) = [], validation
    # No shape has derived columns here, so a plain one would add little.
    for shape in (each for each in shapes if each.columns is not Reach.NONE):
        trainer.announce(f"trying {shape.name} trees")
        run = trainer.train(trial_settings(shape, given), fold.training, fold.held, holdout)
        if holdout and math.isnan(run.losses[0]):
            raise ValueError(
                "the metric is undefined on the internal holdout, whose rows have no weight or are "
                "of one class. Pass eval_set=, or give n_estimators."
            )
        trials.append(Trial(shape, [run]))
    best = [min(trials, key=lambda trial: trial.loss)]
    if is_judged_by_loss(trainer, given, best[0]):
        # The holdout goes by the bins, so they must be the trials'.
        still = standstill(given, "eval_metric") | {"max_bin": stored_bins(given)}
        constant = trainer.train(still, fold.training, fold.held, holdout).losses[0]
        share = _HELD_SHARE * fold.training.n_rows / sample.n_rows
        best = beside_constant(
            best, evidence(trainer, given, sample, share, (constant, best[0].loss))
        )
    return Plan(best, {}, lowest_rate=_LOWEST_RATE)
