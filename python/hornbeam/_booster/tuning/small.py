"""The search for a table in memory: several folds, derived columns, and a mean of boosters."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hornbeam._booster.trainer import Trainer
from hornbeam._booster.tuning.columns import Columns, choose_columns
from hornbeam._booster.tuning.constant import (
    beside_constant,
    evidence,
    is_judged_by_loss,
    standstill,
)
from hornbeam._booster.tuning.jobs import side_by_side
from hornbeam._booster.tuning.plan import Plan, affordable_members
from hornbeam._booster.tuning.shapes import Reach, Settings, Shape
from hornbeam._booster.tuning.trials import Fold, Trial, trial_settings
from hornbeam._input.problem import Examples
from hornbeam._validation.repeats import count_units

_T = TypeVar("_T")

# A class says less than a number does about where to cut. With a missing value, both fit a byte.
_BINS_FOR_CLASSES, _BINS = 127, 255
_FIRST_FOLDS, _ALL_FOLDS = 2, 5
_ROWS_FOR_A_RARE_ONE = 50
# Trials that stop sooner than this are noisy and cheap, so they go on to the other folds.
_SHORT_TRIAL = 60
# No trial is trained on the latest rows. By this distance the last fit takes in 95% of a change in
# them, though only three trees in five may see the feature that shows it.
_DISTANCE_AFTER_DRIFT = 5.0
_EVIDENCE_OF_DRIFT = 8
# Large steps make a trial noisy, so it gains more from being mixed than the last fit will.
_KEPT_GAIN = 0.5


def count_folds(rows: Examples, strata: NDArray[np.uint16] | None) -> int:
    """A small table or a rare class needs every row held out once."""
    size = count_units(rows)
    if strata is not None:
        # It is the rows outside the commonest class that tell the trials apart.
        commonest = np.bincount(strata, rows.weights).argmax()
        size = min(size, _ROWS_FOR_A_RARE_ONE * count_units(rows, strata != commonest))
    size = min(size, rows.n_rows)
    return _ALL_FOLDS if size < 1000 else 4 if size < 15_000 else 2 if size < 120_000 else 1


def search(
    trainer: Trainer,
    given: Mapping[str, Any],
    weight: float,
    shapes: list[Shape],
    folds: list[Fold],
) -> Plan:
    problem = trainer.loss.problem
    # Trials are quick, so a fit that resumes repeats them.
    runner = _Runner(replace(trainer, checkpoint=None), given, weight)
    folds, spare = folds[:_FIRST_FOLDS], folds[_FIRST_FOLDS:]
    trainer.announce("deriving columns")
    # Each fold chooses its own, or its held rows would flatter what was chosen by chance.
    columns = runner.choose_columns(
        [*folds, *([] if problem.evaluation else [Fold(problem.training, [])])]
    )
    final = columns[-1]

    trainer.announce("trying trees")
    try_out = partial(runner.try_out, folds=folds, columns=columns)
    trials = try_out(shapes)
    if final[Reach.DOUBTFUL] != final[Reach.LIKELY]:
        for at, trial in enumerate(trials):
            if trial.shape.columns is Reach.LIKELY:
                (richer,) = try_out([replace(trial.shape, columns=Reach.DOUBTFUL)])
                if richer.loss >= trial.loss:
                    break
                trials[at] = richer
    is_short = min(trials, key=lambda trial: trial.loss).rounds < _SHORT_TRIAL
    if spare and (is_short or len(folds + spare) >= _ALL_FOLDS):
        more = runner.try_out([each.shape for each in trials], spare, runner.choose_columns(spare))
        trials = [Trial(a.shape, a.runs + b.runs) for a, b in zip(trials, more, strict=True)]
        folds += spare

    trials.sort(key=lambda trial: trial.loss)
    if runner.has_drifted(folds[0]):
        trials = [replace(trial, least_distance=_DISTANCE_AFTER_DRIFT) for trial in trials]
    elif is_judged_by_loss(trainer, given, trials[0]):
        still = standstill(given, "eval_metric")
        constant = fmean(runner.trainer.train(still, f.training, f.held).losses[0] for f in folds)
        trials = beside_constant(trials, runner.evidence(folds, (constant, trials[0].loss)))
    members = runner.share_out(trials, folds)
    derived = [final[member.shape.columns] for member in members]
    return Plan(members, runner.common | {"derived_columns": max(derived, key=len)}, derived)


@dataclass(frozen=True)
class _Runner:
    trainer: Trainer
    given: Mapping[str, Any]
    weight: float

    @property
    def common(self) -> Settings:
        bins = _BINS_FOR_CLASSES if self.trainer.loss.problem.n_classes else _BINS
        return {"max_bin": bins} if self.given.get("tree_method", "hist") == "hist" else {}

    def run(self, jobs: Sequence[Callable[[Trainer], _T]]) -> list[_T]:
        # The user's functions run in the user's thread, one call at a time.
        if any(map(callable, [self.given.get("objective"), *self.given.get("eval_metric", [])])):
            return [job(self.trainer) for job in jobs]
        return side_by_side(self.trainer, jobs)

    def choose_columns(self, folds: list[Fold]) -> list[Columns]:
        choose = partial(choose_columns, given=self.given, weight=self.weight)
        return self.run([partial(choose, rows=fold.training) for fold in folds])

    def try_out(
        self, shapes: list[Shape], folds: list[Fold], columns: list[Columns]
    ) -> list[Trial]:
        jobs = []
        for shape, at in itertools.product(shapes, range(len(folds))):
            chosen = self.common | trial_settings(shape, self.given)
            chosen["derived_columns"] = columns[at][shape.columns]
            rows, held = folds[at].training, folds[at].held
            jobs.append(partial(Trainer.train, chosen=chosen, rows=rows, held=held))
        runs = iter(self.run(jobs))
        return [Trial(shape, [next(runs) for _ in folds]) for shape in shapes]

    def has_drifted(self, fold: Fold) -> bool:
        """Whether the latest rows call for another constant than the earlier ones do."""
        problem, held = self.trainer.loss.problem, fold.held[-1]
        if problem.evaluation or not self.trainer.is_timed:
            return False
        runs = (
            self.trainer.train(standstill(self.given), x, [held]) for x in (fold.training, held)
        )
        earlier, own = (run.losses[0] for run in runs)
        return self.evidence([fold], (earlier, own)) > _EVIDENCE_OF_DRIFT

    def evidence(self, folds: list[Fold], losses: tuple[float, float]) -> float:
        rows, held = self.trainer.loss.problem.training, [fold.held[-1] for fold in folds]
        assert isinstance(rows, Examples)
        n_held = sum(count_units(each) for each in held if isinstance(each, Examples))
        share = min(n_held / count_units(rows), 1)
        return evidence(self.trainer, self.given, rows, share, losses)

    def share_out(self, trials: list[Trial], folds: list[Fold]) -> list[Trial]:
        """The mix of shapes whose mean predicts best, commonest first. The best trial is first."""
        count = affordable_members(trials[0], self.given)
        # With one learning rate and one number of rounds, shapes could not each go their own way.
        if count == 1 or len(trials) == 1 or "learning_rate" in self.given:
            return [trials[0]] * count
        mixes = list(itertools.combinations_with_replacement(range(len(trials)), count))

        def losses(trainer: Trainer, at: int) -> list[float]:
            held, runs = folds[at].held[-1], [trial.runs[at] for trial in trials]
            assert isinstance(held, Examples)
            raws = [run.model.predict_raw(held.table, trainer.threads) for run in runs]
            means = [sum((raws[k] for k in mix[1:]), raws[mix[0]]) / count for mix in mixes]
            return trainer.evaluate(runs[0].settings, held, means)

        by_fold = self.run([partial(losses, at=at) for at in range(len(folds))])
        of_mix = dict(zip(mixes, map(fmean, zip(*by_fold, strict=True)), strict=True))

        def expected(mix: tuple[int, ...]) -> float:
            apart = fmean(of_mix[(k,) * count] for k in mix)
            return apart + _KEPT_GAIN * (of_mix[mix] - apart)

        best = min(mixes, key=expected)
        return [trials[k] for k, times in Counter(best).most_common() for _ in range(times)]
