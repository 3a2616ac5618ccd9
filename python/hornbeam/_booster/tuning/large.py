"""The search that also runs from disk and on a cluster: one holdout, one booster, and the features
as they are.
"""

import math
from collections.abc import Mapping
from typing import Any

from hornbeam._booster.settings import stored_bins
from hornbeam._booster.trainer import Holdout, Trainer
from hornbeam._booster.tuning.candidates import CandidateSettings, DerivedTier
from hornbeam._booster.tuning.constant import (
    can_test_against_constant,
    constant_settings,
    limit_total_rate,
    log_likelihood_ratio,
)
from hornbeam._booster.tuning.result import SearchResult
from hornbeam._booster.tuning.trials import Trial, TrialFold, trial_settings
from hornbeam._input.problem import Examples
from hornbeam._shards.size import Size
from hornbeam._validation.repeats import Repeats

_MOST_ROWS = 500_000
_MOST_VALUES = 50_000_000
_VALIDATION_SHARE = 0.1
_LOWEST_RATE = 0.08


def is_large(size: Size) -> bool:
    return size.n_rows > _MOST_ROWS or size.n_values > _MOST_VALUES


def holdout_for(repeats: Repeats, n_features: int) -> Holdout:
    """A holdout that keeps equal rows on one side, if a sample shows that they are copies."""
    features = sorted(set(range(n_features)) - set(repeats.ids))
    stand_alone = repeats.grain == "row" and repeats.rows.schema.width == n_features
    return {
        "share": _VALIDATION_SHARE,
        "features": None if stand_alone else features,
        "by_target": repeats.grain == "record",
    }


def search(
    trainer: Trainer,
    given: Mapping[str, Any],
    candidates: list[CandidateSettings],
    split: tuple[TrialFold, Holdout | None],
    sample: Examples,
) -> SearchResult:
    """With a holdout, the fold has no validation rows: the core sets some aside."""
    trials, (fold, holdout) = [], split
    # No candidate has derived columns here, so a plain one would add little.
    for candidate in (each for each in candidates if each.tier is not DerivedTier.NONE):
        trainer.announce(f"trying {candidate.name} trees")
        run = trainer.train(
            trial_settings(candidate, given), fold.training, fold.validation, holdout
        )
        if holdout and math.isnan(run.losses[0]):
            raise ValueError(
                "the metric is undefined on the internal holdout, whose rows have no weight or are "
                "of one class. Pass eval_set=, or give n_estimators."
            )
        trials.append(Trial(candidate, [run]))
    best = [min(trials, key=lambda trial: trial.loss)]
    if can_test_against_constant(trainer, given, best[0]):
        # The holdout is chosen from the rows' bins, so the bins must be those of the trials.
        unmoved = constant_settings(given, "eval_metric") | {"max_bin": stored_bins(given)}
        constant = trainer.train(unmoved, fold.training, fold.validation, holdout).losses[0]
        share = _VALIDATION_SHARE * fold.training.n_rows / sample.n_rows
        best = limit_total_rate(
            best, log_likelihood_ratio(trainer, given, sample, share, (constant, best[0].loss))
        )
    return SearchResult(best, {}, lowest_rate=_LOWEST_RATE)
