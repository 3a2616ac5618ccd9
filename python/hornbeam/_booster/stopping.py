"""Early stopping without an evaluation set, on rows that the booster holds out itself."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hornbeam._booster.settings import EVALUATION_ONLY
from hornbeam._booster.trainer import Run, Trainer
from hornbeam._input.problem import TableProblem
from hornbeam._validation.holdout import splits
from hornbeam._validation.repeats import with_repeats


def stop_on_holdout(trainer: Trainer, given: Mapping[str, Any], seed: int) -> Run:
    """Find the best round on a fifth of the rows, then fit that many rounds on all of them."""
    problem = trainer.loss.problem
    assert isinstance(problem, TableProblem)
    for kept, held in splits(with_repeats(problem, trainer.threads), seed, 1):
        # Columns that were fitted to the validation rows' targets would flatter their scores.
        sample = trainer.sample and trainer.sample.with_shares(kept, problem.training)
        trial = replace(trainer, checkpoint=None, sample=sample).train(given, kept, [held])
        settled = {k: v for k, v in given.items() if k not in (*EVALUATION_ONLY, "callbacks")}
        settled["n_estimators"] = trial.settings["n_estimators"]
        final = trainer.train(settled, problem.training, [])
        return replace(trial, settings=final.settings, model=final.model)
    raise ValueError(
        "early_stopping_rounds has too few rows to hold any out. Pass eval_set= to fit, or leave "
        "it out."
    )
