"""Runs the trials on several folds, and selects derived columns and a mean of boosters."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from statistics import fmean
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hornbeam._booster.trainer import Trainer
from hornbeam._booster.tuning.budget import Budget
from hornbeam._booster.tuning.candidates import CandidateSettings, DerivedTier, Settings, bins_for
from hornbeam._booster.tuning.columns import ColumnsByTier, choose_columns
from hornbeam._booster.tuning.constant import (
    can_test_against_constant,
    constant_settings,
    limit_total_rate,
    log_likelihood_ratio,
)
from hornbeam._booster.tuning.jobs import run_in_parallel
from hornbeam._booster.tuning.result import SearchResult, affordable_members
from hornbeam._booster.tuning.trials import Trial, TrialFold, trial_settings
from hornbeam._input.problem import Examples
from hornbeam._validation.repeats import count_units

_T = TypeVar("_T")

_ALL_FOLDS = 5
_ROWS_PER_MINORITY_ROW = 50
# Trials that stop sooner than this are noisy and cheap, so they go on to the other folds.
_SHORT_TRIAL = 60
# No trial is trained on the latest rows. With this total rate the final fit learns 95% of a shift
# in them, even though only three trees in five may see the feature that shows it.
_TOTAL_RATE_AFTER_DRIFT = 5.0
_LOG_RATIO_OF_DRIFT = 8
# Large steps make a trial noisy, so it gains more from being mixed than the final fit will.
_MIXING_GAIN_KEPT = 0.5
# Each further tier of derived columns must lower the loss by this share, or it is a tie.
_TIE = 2e-4


def count_folds(rows: Examples, strata: NDArray[np.uint16] | None) -> int:
    """A small table or a rare class needs every row to be validated on once."""
    size = count_units(rows)
    if strata is not None:
        # It is the rows outside the commonest class that tell the trials apart.
        commonest = np.bincount(strata, rows.weights).argmax()
        size = min(size, _ROWS_PER_MINORITY_ROW * count_units(rows, strata != commonest))
    size = min(size, rows.n_weighted)
    return _ALL_FOLDS if size < 1000 else 4 if size < 15_000 else 2 if size < 120_000 else 1


def select(
    trainer: Trainer,
    given: Mapping[str, Any],
    hessian: float,
    candidates: list[CandidateSettings],
    folds: list[TrialFold],
    budget: Budget,
) -> SearchResult:
    problem = trainer.loss.problem
    runner = _Runner(trainer, given, hessian)
    # Where rounds are so dear that they are cut, so are the folds.
    folds = folds[: max(2 * len(folds) // candidates[0].rate_multiplier, 1)]
    folds, spare = folds[: budget.first_folds], folds[budget.first_folds : budget.most_folds]
    trainer.announce("deriving columns")
    # Each fold chooses its own, or its validation rows would flatter what was chosen by chance.
    columns = runner.choose_columns(
        [*folds, *([] if problem.evaluation else [TrialFold(problem.training, [])])]
    )
    final = columns[-1]

    trainer.announce("trying trees")
    run_trials = partial(runner.run_trials, folds=folds, columns=columns)
    trials = run_trials(candidates)
    if final[DerivedTier.DOUBTFUL] != final[DerivedTier.LIKELY]:
        for at, trial in enumerate(trials):
            if trial.candidate.tier is DerivedTier.LIKELY:
                (richer,) = run_trials([replace(trial.candidate, tier=DerivedTier.DOUBTFUL)])
                if richer.loss >= trial.loss:
                    break
                trials[at] = richer
    is_short = min(trials, key=lambda trial: trial.loss).rounds < _SHORT_TRIAL
    if spare and (is_short or len(folds + spare) >= _ALL_FOLDS):
        more = runner.run_trials(
            [each.candidate for each in trials], spare, runner.choose_columns(spare)
        )
        trials = [Trial(a.candidate, a.runs + b.runs) for a, b in zip(trials, more, strict=True)]
        folds += spare

    # The final fit on large data goes several times as far as a trial, which favours slow starters.
    loss_of = attrgetter("projected_loss" if budget.growth > 1 else "loss")
    trials.sort(key=lambda trial: _plainer_first(loss_of(trial), [trial], final))
    if runner.has_drifted(folds[0]):
        trials = [replace(trial, min_total_rate=_TOTAL_RATE_AFTER_DRIFT) for trial in trials]
    elif can_test_against_constant(trainer, given, trials[0]):
        unmoved = constant_settings(given, "eval_metric")
        constant = fmean(
            runner.trainer.train(unmoved, f.training, f.validation).losses[0] for f in folds
        )
        trials = limit_total_rate(
            trials, runner.log_likelihood_ratio(folds, (constant, trials[0].loss))
        )
        if trials[0].loss > 0:
            budget = replace(budget, signal_to_noise=constant / trials[0].loss - 1)
    count = affordable_members(trials[0], given, budget)
    mix = runner.best_mix(trials, folds, final, min(count, budget.mixed))
    members = mix * (count // len(mix))
    derived = [final[member.candidate.tier] for member in members]
    common = runner.common | {"derived_columns": max(derived, key=len)}
    return SearchResult(members, common, derived, budget)


def _plainer_first(loss: float, trials: list[Trial], columns: ColumnsByTier) -> tuple[float, float]:
    """A sort key by which a tie goes to the model with fewer kinds of derived column."""
    # A tier that adds no column counts as the one before it.
    tier = fmean(columns.index(columns[trial.candidate.tier]) for trial in trials)
    return loss + _TIE * tier * abs(loss), tier


@dataclass(frozen=True)
class _Runner:
    """Runs the search's small fits. `hessian` is that of one observation."""

    trainer: Trainer
    given: Mapping[str, Any]
    hessian: float

    @property
    def common(self) -> Settings:
        problem = self.trainer.loss.problem
        rows = problem.training
        assert isinstance(rows, Examples)
        bins = bins_for((rows.n_weighted, rows.schema.width), problem.n_classes)
        return {"max_bin": bins} if self.given.get("tree_method", "hist") == "hist" else {}

    def run(self, jobs: Sequence[Callable[[Trainer], _T]]) -> list[_T]:
        # The user's metrics run in the user's thread, one call at a time.
        if any(map(callable, self.given.get("eval_metric", []))):
            return [job(self.trainer) for job in jobs]
        return run_in_parallel(self.trainer, jobs)

    def choose_columns(self, folds: list[TrialFold]) -> list[ColumnsByTier]:
        choose = partial(choose_columns, given=self.given, hessian=self.hessian)
        return self.run([partial(choose, rows=fold.training) for fold in folds])

    def run_trials(
        self,
        candidates: list[CandidateSettings],
        folds: list[TrialFold],
        columns: list[ColumnsByTier],
    ) -> list[Trial]:
        jobs = []
        for candidate, at in itertools.product(candidates, range(len(folds))):
            chosen = self.common | trial_settings(candidate, self.given)
            chosen["derived_columns"] = columns[at][candidate.tier]
            rows, validation = folds[at].training, folds[at].validation
            jobs.append(partial(Trainer.train, chosen=chosen, rows=rows, eval_sets=validation))
        runs = iter(self.run(jobs))
        return [Trial(candidate, [next(runs) for _ in folds]) for candidate in candidates]

    def has_drifted(self, fold: TrialFold) -> bool:
        """Whether the latest rows call for another constant than the earlier ones do."""
        problem, validation = self.trainer.loss.problem, fold.validation[-1]
        if problem.evaluation or not self.trainer.is_timed:
            return False
        runs = (
            self.trainer.train(constant_settings(self.given), x, [validation])
            for x in (fold.training, validation)
        )
        earlier, own = (run.losses[0] for run in runs)
        return self.log_likelihood_ratio([fold], (earlier, own)) > _LOG_RATIO_OF_DRIFT

    def log_likelihood_ratio(self, folds: list[TrialFold], losses: tuple[float, float]) -> float:
        rows, validation = (
            self.trainer.loss.problem.training,
            [fold.validation[-1] for fold in folds],
        )
        assert isinstance(rows, Examples)
        n_validation = sum(count_units(each) for each in validation if isinstance(each, Examples))
        share = min(n_validation / count_units(rows), 1)
        return log_likelihood_ratio(self.trainer, self.given, rows, share, losses)

    def best_mix(
        self, trials: list[Trial], folds: list[TrialFold], columns: ColumnsByTier, count: int
    ) -> list[Trial]:
        """A trial for each member, commonest first, such that their mean predicts best.

        `trials` must be sorted, best first.
        """
        strategy = trials[0].runs[0].settings["multi_strategy"]
        trials = [each for each in trials if each.runs[0].settings["multi_strategy"] == strategy]
        # Members share their number of rounds, so different candidates need different rates.
        if count == 1 or len(trials) == 1 or "learning_rate" in self.given:
            return [trials[0]] * count
        mixes = list(itertools.combinations_with_replacement(range(len(trials)), count))

        def losses(trainer: Trainer, at: int) -> list[float]:
            validation, runs = folds[at].validation[-1], [trial.runs[at] for trial in trials]
            assert isinstance(validation, Examples)
            raws = [run.model.predict_raw(validation.table, trainer.threads) for run in runs]
            means = [sum((raws[k] for k in mix[1:]), raws[mix[0]]) / count for mix in mixes]
            return trainer.evaluate(runs[0].settings, validation, means)

        by_fold = self.run([partial(losses, at=at) for at in range(len(folds))])
        of_mix = dict(zip(mixes, map(fmean, zip(*by_fold, strict=True)), strict=True))

        def expected(mix: tuple[int, ...]) -> tuple[float, float]:
            apart = fmean(of_mix[(k,) * count] for k in mix)
            loss = apart + _MIXING_GAIN_KEPT * (of_mix[mix] - apart)
            return _plainer_first(loss, [trials[k] for k in mix], columns)

        best = min(mixes, key=expected)
        return [trials[k] for k, times in Counter(best).most_common() for _ in range(times)]
