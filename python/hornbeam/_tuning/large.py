"""The search that also runs from disk and on a cluster: one holdout, one booster, and the features
as they are.
"""

import math
from collections.abc import Mapping
from typing import Any

from hornbeam._booster.trainer import Trainer
from hornbeam._shards.size import Size
from hornbeam._tuning.plan import Plan
from hornbeam._tuning.shapes import Shape
from hornbeam._tuning.trials import Fold, Trial, trial_settings

_MOST_ROWS = 500_000
_MOST_VALUES = 50_000_000
HOLDOUT = 0.1
_LOWEST_RATE = 0.08


def is_large(size: Size) -> bool:
    return size.n_rows > _MOST_ROWS or size.n_values > _MOST_VALUES


def search(trainer: Trainer, given: Mapping[str, Any], shapes: list[Shape], fold: Fold) -> Plan:
    """If the fold holds no rows, the core sets some aside by their numbers."""
    trials, holdout = [], None if fold.held else HOLDOUT
    for shape in shapes:
        trainer.announce(f"trying {shape.name} trees")
        run = trainer.train(trial_settings(shape, given), fold.training, fold.held, holdout)
        if holdout and math.isnan(run.best_loss):
            raise ValueError(
                "the metric is undefined on the internal holdout, whose rows have no weight or are "
                "of one class. Pass eval_set=, or give n_estimators."
            )
        trials.append(Trial(shape, [run]))
    return Plan([min(trials, key=lambda trial: trial.loss)], {}, lowest_rate=_LOWEST_RATE)
