"""The booster for the time to an event, which some rows have not had yet."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from hornbeam import _core
from hornbeam._base.baseline import Baseline
from hornbeam._base.progress import Report
from hornbeam._base.threads import resolve_threads
from hornbeam._booster.aft_scale import SCALE, estimate_scale
from hornbeam._booster.base import _Booster
from hornbeam._booster.job import Job
from hornbeam._booster.objectives import SURVIVAL_SETTINGS, Loss, plus_offsets, prepare_loss
from hornbeam._booster.settings import SHARED
from hornbeam._booster.trainer import Run, Trainer
from hornbeam._estimator.docs import documented_as
from hornbeam._input import read_evaluation
from hornbeam._input.durations import (
    as_target,
    check_durations,
    first_fault,
    naming_durations,
    unpack,
)
from hornbeam._input.eval_sets import evaluation_entries, naming_set
from hornbeam._input.frames import is_dataset
from hornbeam._input.per_row import split_columns
from hornbeam._input.problem import Examples, Problem, RowSet, TableProblem, examples_of
from hornbeam._input.queries import collected
from hornbeam._metrics.builtin import metric_setting
from hornbeam._metrics.survival import brier_times, inexact, integrated_brier, no_pair
from hornbeam._model.model import Model
from hornbeam._shards.blocks import blocks_of
from hornbeam._shards.peers import gather
from hornbeam._shards.stored import StoredRows

_Floats = NDArray[np.float64]


@dataclass(kw_only=True, eq=False, repr=False)
class BoosterSurvival(_Booster):
    """Boosted trees that predict how soon an event comes, from rows that may not have had it yet.

    It has the settings and attributes of `BoosterRegressor`, apart from those of its losses, and
    likewise tunes itself unless you give `n_estimators`.

    Parameters
    ----------
    objective : {"cox", "aft"}, optional
        Cox's proportional hazards, which is the default, or accelerated failure time. Only the
        latter takes events whose time is inexact, and rows beyond memory.
    aft_loss_distribution : {"normal", "logistic", "extreme"}, optional
        That of the error in the logarithm of the time. The default is "normal".
    aft_loss_distribution_scale : float, optional
        The scale of that error. By default it is estimated on held-out rows.
    eval_metric : str, callable or list of them, optional
        "concordance" (Harrell's C), "integrated_brier", or the loss, "cox" or "aft", which is the
        default. A function gets the columns of the target and the risks.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, months, has_left = [[0], [0], [1], [1]] * 20, [9, 12, 2, 3] * 20, [1, 0, 1, 1] * 20
    >>> model = hb.BoosterSurvival(n_estimators=20).fit(X, months, event=has_left)
    >>> model.predict_time([[0], [1]], q=0.25).tolist()
    [9.0, 2.0]
    """

    _declared = SHARED | SURVIVAL_SETTINGS | {"eval_metric": metric_setting("survival")}
    _is_survival = True
    __metadata_request__fit: ClassVar = {"event": True, "earliest": True}
    __metadata_request__score: ClassVar = {"event": True, "earliest": True}

    aft_loss_distribution: str | None = None
    aft_loss_distribution_scale: float | None = None

    def fit(  # type: ignore[override]
        self,
        X: object,
        y: object = None,
        sample_weight: object = None,
        *,
        event: object = None,
        earliest: object = None,
        eval_set: object = None,
        sample_weight_eval_set: Sequence[object] | None = None,
        offset_eval_set: Sequence[object] | None = None,
        groups: object = None,
        time: object = None,
        offset: object = None,
        init_model: object = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: int | timedelta | None = None,
    ) -> Self:
        """Train the model.

        Parameters
        ----------
        X : array, table, iterable or Dataset
        y : array, str or list of str
            How long each row was observed. It may also hold `event`, as scikit-survival's
            structured array does, or be the columns time, event and perhaps earliest.
        sample_weight : array or str, optional
        event : array or str, optional
            True if the event ended the time, and false if the row is censored. By default, true.
        earliest : array or str, optional
            An event lies between this time and `y`. It is 0 for one that had happened by the first
            visit, and equals `y` for one whose time is exact. A censored row's value is not used.
        eval_set : list, optional
            `(X, y, event)` or `(X, y, event, earliest)`, `(X, y)` with a `y` that holds them, or
            tables that hold the columns named here.
        time : array or str, optional
            When each row began, so that internal validation comes after its training rows.
        sample_weight_eval_set, groups, offset, offset_eval_set : optional
            As in `BoosterRegressor.fit`. An offset is added to the risk.
        init_model, checkpoint, checkpoint_every : optional
            Likewise.

        Returns
        -------
        self
        """
        with naming_durations():
            return super().fit(
                X,
                as_target(X, y, event, earliest),
                sample_weight,
                eval_set=_with_targets(eval_set, event, earliest),
                sample_weight_eval_set=sample_weight_eval_set,
                offset_eval_set=offset_eval_set,
                groups=groups,
                time=time,
                offset=offset,
                init_model=init_model,
                checkpoint=checkpoint,
                checkpoint_every=checkpoint_every,
            )

    def predict(self, X: object, *, offset: object = None) -> _Floats:
        """Predict each row's risk, which is higher if its event is to come sooner.

        Parameters
        ----------
        X : array or table
            A table is matched to the features by column name.
        offset : array, number or str, optional
            For a model fitted with an offset: what is added to each row's risk. By default, the
            column of `X` that was named in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            The logarithm of the hazard ratio or, with "aft", minus that of a typical time.
        """
        return self._model.predict(X, offset=offset, **self._run_options)

    @documented_as(Model.predict_survival)
    def predict_survival(self, X: object, times: object, *, offset: object = None) -> _Floats:
        """Predict the chance that the event comes after each of some times."""
        return self._model.predict_survival(X, times, offset=offset, **self._run_options)

    @documented_as(Model.predict_time)
    def predict_time(self, X: object, q: object = 0.5, *, offset: object = None) -> _Floats:
        """Predict the time by which the event has come with the chance `q`."""
        return self._model.predict_time(X, q, offset=offset, **self._run_options)

    def score(
        self,
        X: object,
        y: object,
        sample_weight: object = None,
        *,
        event: object = None,
        earliest: object = None,
        offset: object = None,
    ) -> float:
        """Compute Harrell's C: how often the row whose event came first has the higher risk.

        Parameters
        ----------
        X, y, sample_weight, event, earliest
            As in `fit`.
        offset : array, number or str, optional
            As in `predict`.

        Returns
        -------
        float
            It is 0.5 for a guess, and 1 for a perfect order.
        """
        X, rows = self._observed(X, y, sample_weight, event, earliest)
        if fault := no_pair(rows.counted_targets()):
            raise ValueError(f"Harrell's C is undefined: {fault}. Score more rows.")
        risks, record = self.predict(X, offset=offset), json.dumps({"survival": "concordance"})
        return _core.score_predictions(record, risks, rows.targets, rows.weights)

    def integrated_brier_score(
        self,
        X: object,
        y: object,
        sample_weight: object = None,
        *,
        event: object = None,
        offset: object = None,
    ) -> float:
        """Compute the mean squared error of `predict_survival`, allowing for censoring.

        It is averaged from the 10th to the 90th percentile of `y`.

        Parameters
        ----------
        X, y, sample_weight, event
            As in `fit`.
        offset : array, number or str, optional
            As in `predict`.

        Returns
        -------
        float
            It is 0.25 for a chance of one half at every time, and 0 for a perfect prediction.
        """
        X, rows = self._observed(X, y, sample_weight, event, None)
        targets, weights = rows.outcomes()
        if fault := inexact(rows.counted_targets()):
            raise ValueError(f"the Brier score is undefined: {fault}. Use score.")
        times = brier_times(targets, weights)
        survival = self.predict_survival(X, times, offset=offset)
        return integrated_brier(survival, times, targets, weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.positive_only = True
        return tags

    def _observed(
        self, X: object, y: object, sample_weight: object, event: object, earliest: object
    ) -> tuple[object, Examples]:
        """The rows to predict, and what became of them."""
        schema, X = self._model._schema, collected(X)
        self._require_target(y)
        per_row = {"y": as_target(X, y, event, earliest), "sample_weight": sample_weight}
        with naming_durations():
            threads = resolve_threads(self.n_jobs)
            read = read_evaluation(
                X, self._spread(X, per_row), schema, threads=threads, owner=type(self).__name__
            )
            rows = examples_of(read, read.per_row["y"].numbers())
        self._check_observed(rows.targets)
        return X, rows

    def _check_observed(self, targets: NDArray[Any]) -> None:
        check_durations(targets)
        if targets.size == len(targets) and self._model._survival_baseline().has_event:
            raise ValueError(
                "the model was fitted with event, so it needs event here too. If no row is "
                "censored, pass event=1."
            )

    def _spread(self, X: object, per_row: Mapping[str, object]) -> dict[str, object]:
        return split_columns(X, per_row, ["offset", "y"])

    def _job(self) -> Job:
        job = super()._job()
        job.given.setdefault("objective", "cox")
        return job

    def _start_from(self, job: Job, init_model: object) -> None:
        super()._start_from(job, init_model)
        if job.earlier is None:
            return
        objective, baseline = job.given["objective"], job.earlier._baseline
        if baseline is None or (baseline.times is None) != (objective == "aft"):
            raise ValueError(
                f"init_model is not a BoosterSurvival's with objective={objective!r}. Pass one "
                "that is, or fit afresh."
            )
        if objective == "aft":
            job.given.setdefault("aft_loss_distribution", baseline.distribution)
            job.given.setdefault(SCALE, baseline.scale)

    def _obstacle(self, given: Mapping[str, Any]) -> str | None:
        if given.get("objective") == "cox":
            return "objective='cox' needs every row in memory. Use objective='aft'"
        return super()._obstacle(given)

    def _train(
        self,
        job: Job,
        problem: Problem,
        columns: Sequence[object] | None,
        start: _core.Model | None,
        report: Report | None,
    ) -> Self:
        if not _check_rows(problem.training, job):
            raise ValueError(
                "every training row is censored, so there is no event to learn from. Check that "
                "event is true where the event ended the time."
            )
        for position, rows in enumerate(problem.evaluation):
            with naming_set(position):
                _check_rows(rows, job)
        return super()._train(job, problem, columns, start, report)

    def _loss(self, job: Job, problem: Problem) -> Loss:
        if job.given["objective"] == "aft" and SCALE not in job.given:
            # Outliers are capped first, or one absurd time would set the scale.
            unscaled = super()._loss(replace(job, given=job.given | {SCALE: 1.0}), problem)
            job.given[SCALE] = estimate_scale(job, unscaled.problem, partial(self._pilot, job))
            loss = replace(prepare_loss(job.given, unscaled.problem), caps=unscaled.caps)
        else:
            loss = super()._loss(job, problem)
        # The metric reads these too, in every small fit of a search.
        return replace(loss, defaults=loss.defaults | _loss_settings(job))

    def _pilot(
        self, job: Job, settings: dict[str, Any], kept: Examples, held: Examples
    ) -> _core.Model:
        """A fit in this process alone, which reports no progress."""
        alone = Job(_loss_settings(job) | settings, job.seed, job.threads, job.memory_limit, False)
        problem = TableProblem(kept, [held], None, {}, {})
        return _Booster._train(BoosterSurvival(), alone, problem, None, None, None).model_._native

    def _finished(self, model: Model, trainer: Trainer, run: Run) -> Model:
        if run.settings["objective"] == "aft":
            baseline = Baseline(run.settings["aft_loss_distribution"], run.settings[SCALE])
        else:
            rows = trainer.following(run.settings | {"trend": None}).loss.problem.training
            assert isinstance(rows, Examples)
            risks = run.model.predict_raw(rows.table, trainer.threads).ravel()
            baseline = Baseline.of_cox(plus_offsets(risks, rows), *rows.outcomes())
        fields = vars(baseline) | {"has_event": trainer.loss.problem.n_targets > 1}
        return Model(**model._describe()["model"] | {"baseline": fields})


def _with_targets(eval_set: object, event: object, earliest: object) -> list[object]:
    if isinstance(eval_set, tuple) and len(eval_set) > 2 and not isinstance(eval_set[0], tuple):
        eval_set = [eval_set]
    sets = []
    for position, (entry, _) in enumerate(evaluation_entries(eval_set, {})):
        with naming_set(position):
            sets.append(with_target(entry, event, earliest))
    return sets


def with_target(entry: object, event: object, earliest: object) -> object:
    """An evaluation set as a table or as `(X, y)`. `event` and `earliest` are those of `fit`."""
    if not isinstance(entry, list | tuple) or not 2 <= len(entry) <= 4 or is_dataset(entry[0]):
        return entry
    X, y, *own = entry
    if not own and isinstance(y, str):
        own = [each if isinstance(each, str) else None for each in (event, earliest)]
    return X, as_target(X, y, *own)


def _loss_settings(job: Job) -> dict[str, Any]:
    return {name: value for name, value in job.given.items() if name in SURVIVAL_SETTINGS}


def _check_rows(rows: RowSet, job: Job) -> bool:
    """Refuse a target that the objective cannot fit. Return whether an event has weight."""
    is_stored, faults, has_event = isinstance(rows, StoredRows), [], False
    # The shards hold the targets too, and are quicker to read than the rows as they came.
    source = replace(rows, raw=None) if isinstance(rows, StoredRows) else rows
    for first_row, block, _ in blocks_of(source, job.threads):
        if fault := first_fault(block.targets, job.given["objective"].removeprefix("xgboost_")):
            faults.append((first_row + fault[0], fault[1]))
        has_event |= bool(block.every_weight[unpack(block.targets)[1]].any())
    found = gather((faults[:1], has_event), job.cluster.peers if is_stored else None)
    for row, message in sorted(fault for own, _ in found for fault in own):
        raise ValueError(message.format(row))
    return any(own for _, own in found)
