"""A booster's `fit`: from its arguments to the rows, the trainer and the results."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

from sklearn.base import is_classifier

from hornbeam import _core
from hornbeam._base.memory import resolve_memory_limit
from hornbeam._base.memory_checks import check_plain_booster, check_start
from hornbeam._base.progress import Report, progress_bar
from hornbeam._base.settings import Setting, given_settings, resolve_seed
from hornbeam._base.threads import resolve_threads
from hornbeam._booster.binned_sample import draw_sample
from hornbeam._booster.callbacks import logger
from hornbeam._booster.checkpoint import Checkpoint, check_interval
from hornbeam._booster.constraints import resolve_constraints
from hornbeam._booster.continuing import line_up, line_up_stored, open_model
from hornbeam._booster.derived import check_unused, found_texts, named_dates, named_texts
from hornbeam._booster.features import FeatureLookup
from hornbeam._booster.intervals import check_intervals, fit_intervals
from hornbeam._booster.job import Job
from hornbeam._booster.lazy_sets import gather_sets, sets_too_large
from hornbeam._booster.objectives import Loss, prepare_loss
from hornbeam._booster.outliers import cap_outliers
from hornbeam._booster.parameters import Parameters
from hornbeam._booster.settings import EVALUATION_ONLY, check_all_apply, stored_bins
from hornbeam._booster.stopping import stop_on_holdout
from hornbeam._booster.stored_problem import (
    check_bins,
    check_class_weights,
    check_selection,
    constrained_orders,
    obstacle_to_bins,
    obstacle_to_shards,
    read_stored_problem,
)
from hornbeam._booster.subsample import Subsample, draw_training, is_sampled
from hornbeam._booster.trainer import Run, Trainer
from hornbeam._booster.tuning import tune
from hornbeam._estimator.staged import Staged
from hornbeam._estimator.unsplit import check_child_weight
from hornbeam._input import ParsedInput
from hornbeam._input.batches import is_stream
from hornbeam._input.class_weight import check_class_weight
from hornbeam._input.eval_sets import PerSet, evaluation_entries
from hornbeam._input.frames import as_frame
from hornbeam._input.problem import Examples, Problem, TableProblem, read_problem
from hornbeam._model.model import Model, model_of
from hornbeam._shards.dataset import Dataset
from hornbeam._shards.plan import BinningPlan
from hornbeam._shards.source import Selection
from hornbeam._shards.stored import StoredRows, is_binned
from hornbeam._shards.streaming import GATHERED_SHARE
from hornbeam._validation.holdout import with_related_rows

if TYPE_CHECKING:
    import polars as pl

_OTHER_ROWS = (
    "init_model was fitted on other rows or bins, so it needs every row in memory. Fit afresh"
)


class _Booster(Parameters, Staged):
    _declared: ClassVar[Mapping[str, Setting]]
    _is_survival: ClassVar[bool] = False
    _results = ("settings_", "best_iteration_", "best_score_", "evals_result_", "_caps")

    settings_: dict[str, Any]
    best_iteration_: int | None
    best_score_: float | None
    evals_result_: dict[str, dict[str, list[float]]]
    # `Loss.caps`. Version 0.1.0 kept no record of them.
    _caps: list[list[Any]] | None = None

    def fit(
        self,
        X: object,
        y: object = None,
        sample_weight: object = None,
        *,
        eval_set: object = None,
        sample_weight_eval_set: Sequence[object] | None = None,
        offset_eval_set: Sequence[object] | None = None,
        exposure_eval_set: Sequence[object] | None = None,
        groups: object = None,
        time: object = None,
        offset: object = None,
        exposure: object = None,
        init_model: object = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: int | timedelta | None = None,
    ) -> Self:
        """Train the booster.

        With a table, `y` and every other argument with a value for each row may be a column name,
        and that column is then not a feature.

        Parameters
        ----------
        X : array, table, iterable or Dataset
            A NumPy array, or a Polars, pandas or Arrow table. Text, nulls and dates need no coding.
            A LazyFrame, or an iterable of tables or of `(X, y)` pairs, may be larger than memory.
        y : array or str
            The target. Leave it out with pairs or a `Dataset`, which hold their own.
        sample_weight : array or str, optional
            A row of weight 2 counts as two rows, and one of weight 0 as none.
        eval_set : list, optional
            `(X, y)` pairs, or tables that hold the target and weight columns named here. They are
            scored after each round and never trained on. A fit on a `Dataset` also takes others
            that were made with `reference=`.
        sample_weight_eval_set : list, optional
            Weights, a column name or None for each evaluation set.
        offset_eval_set, exposure_eval_set : list, optional
            One for each evaluation set. By default, the column that `offset` or `exposure` names.
        groups : array or str, optional
            Every internal split keeps each group on one side.
        time : array or str, optional
            Internal validation comes after its training rows, and a row's target statistics come
            from earlier ones. A booster that tunes itself keeps a column of dates as a feature too,
            unless it is in `ignore`.
        offset : array or str, optional
            Added to the raw scores. The model needs it again to predict.
        exposure : array or str, optional
            Multiplies the mean, under a log link. The model needs it again to predict.
        init_model : estimator, Model or path, optional
            A boosted model, after whose rounds this fit adds its own. It is left unchanged.
        checkpoint : str or path, optional
            A file for the fit's progress. The same call, run again, goes on from there.
        checkpoint_every : int or timedelta, optional
            The rounds or the time between checkpoints. A minute by default.

        Returns
        -------
        self
        """
        job = self._job()
        check_start(job.threads)
        job.checkpoint = checkpoint
        job.interval = check_interval(checkpoint, checkpoint_every, self.random_state)
        per_row = {"y": y, "sample_weight": sample_weight, "groups": groups, "time": time}
        per_row |= {"offset": offset, "exposure": exposure}
        per_set = {"sample_weight": sample_weight_eval_set}
        per_set |= {"offset": offset_eval_set, "exposure": exposure_eval_set}
        self._start_from(job, init_model)

        if isinstance(X, Dataset):
            if ordered := [name for name in ("groups", "time") if per_row[name] is not None]:
                raise ValueError(
                    f"{ordered[0]} does not apply to a fit on a Dataset. Pass the rows to validate "
                    "on as eval_set, or fit on a table."
                )
            if repeated := [name for name, value in per_row.items() if value is not None]:
                raise ValueError(
                    f"{repeated[0]} does not apply to a fit on a Dataset, which holds its own "
                    "target, weights, offsets and exposure. Leave it out."
                )
            check_selection(X._stored, self._selection)
            return self._fit_stored(job, X._stored, eval_set, per_set)
        if is_stream(X):
            has_sets = bool(evaluation_entries(eval_set, per_set))
            plan = self._binning_plan(job, time, has_sets)
            read = job.reader.read(X, per_row, plan, self._obstacle(job.given))
            if isinstance(read, StoredRows):
                return self._fit_stored(job, read, eval_set, per_set)
            X, per_row = read
        return self._fit_table(job, X, per_row, eval_set, per_set)

    def _start_from(self, job: Job, init_model: object) -> None:
        if init_model is not None:
            job.earlier = open_model(
                init_model, classify=is_classifier(self), is_survival=self._is_survival
            )
            job.adopt_missing(job.earlier._schema, "init_model")

    def _fit_table(
        self, job: Job, X: object, per_row: dict[str, object], eval_set: object, per_set: PerSet
    ) -> Self:
        # As a frame, a stream runs only once, however often its columns are read.
        frame, threads = as_frame(X), job.threads
        X, columns = (X, None) if frame is None else (frame, frame.keys)
        monotone, missing = job.given.get("monotone_constraints"), job.given.get("missing")
        texts, start = named_texts(job.given), None
        kept = self._time_as_feature(job, per_row.get("time"))
        rows = self._read_training(
            X, per_row, threads, monotone=monotone, text_features=texts, kept=kept, missing=missing
        )
        job.zones = rows.declared.zones
        with progress_bar(self.verbose, type(self).__name__, "round") as report:
            if job.earlier is not None:
                start, rows = line_up(job.earlier, X, rows, threads)
            gathered = self._gather_sets(job, rows, eval_set, per_set)
            if gathered is None:
                problem = self._read_problem(rows, None, {}, job.known_classes, threads)
                # A set in shards takes its bins from a copy of the training rows in shards.
                plan = self._binning_plan(job, per_row.get("time"), True)
                copy = job.reader.spill(X, per_row, replace(plan, keeps_values=False))
                if start is not None and copy.schema != start.schema:
                    raise sets_too_large(job.memory_limit, _OTHER_ROWS)
                classify = is_classifier(self)
                in_shards = read_stored_problem(
                    copy, eval_set, per_set, classify=classify, orders={}, job=job
                )
                problem = replace(problem, evaluation=cast("list[Examples]", in_shards.evaluation))
            else:
                problem = self._read_problem(rows, gathered, per_set, job.known_classes, threads)
            if job.splits_rows and not _is_sampled(job, problem):
                problem = with_related_rows(problem, threads)
            try:
                return self._train(job, problem, columns, start, report)
            except _core.OtherBinsError:
                # Only the core can tell whether the earlier splits fall between these bins.
                if gathered is None:
                    raise sets_too_large(job.memory_limit, _OTHER_ROWS) from None
                raise

    def _time_as_feature(self, job: Job, time: object) -> list[str]:
        """The column that `time` names, if it is to be a feature too, should it hold dates."""
        if not isinstance(time, str):
            return []
        if job.earlier is not None:
            return [time] if time in job.earlier._schema.names else []
        is_wanted = self.features is not None or time in named_dates(job.given)
        return [time] if job.is_self_tuning or is_wanted else []

    def _gather_sets(
        self, job: Job, rows: ParsedInput, eval_set: object, per_set: PerSet
    ) -> list[object] | None:
        """The evaluation sets in memory, or None if the lazy ones are to go to shards."""
        # A custom objective needs only the training rows in memory, not these sets.
        obstacle = self._obstacle({k: v for k, v in job.given.items() if k != "objective"})
        share = 1 if obstacle or job.earlier is not None else GATHERED_SHARE
        gathered = gather_sets(rows, eval_set, per_set, job.memory_limit * share)
        if gathered is None and obstacle:
            raise sets_too_large(job.memory_limit, obstacle)
        return gathered

    def _job(self) -> Job:
        """Check the settings."""
        given = given_settings(self, self._declared)
        if "log_every" in given:
            given["callbacks"] = [logger(given["log_every"]), *given.get("callbacks", [])]
        return Job(
            given,
            resolve_seed(self.random_state),
            resolve_threads(self.n_jobs),
            resolve_memory_limit(self.memory_limit),
            self.verbose,
        )

    def _binning_plan(self, job: Job, time: object, has_eval_set: bool) -> BinningPlan:
        """How to bin a source. Settings that cannot apply are refused before it is read."""
        classify = is_classifier(self)
        # A source that turns out to fit in memory can spare rows for early stopping.
        can_evaluate = has_eval_set or "early_stopping_rounds" in job.given
        check_all_apply(job.given, 2 if classify else 0, can_evaluate)
        check_class_weight(self._class_weight)
        bins, scale = stored_bins(job.given), job.given.get("scale_pos_weight", 1)
        # Unlike a table, shards cannot be read again to suit the model that is continued.
        texts = named_texts(job.given) if job.earlier is None else found_texts(job.earlier._schema)
        return BinningPlan(
            self._selection,
            bins,
            classify,
            self._class_weight,
            scale,
            monotone=job.given.get("monotone_constraints"),
            keeps_values=job.needs_values,
            texts=texts,
            kept=self._time_as_feature(job, time),
            missing=job.given.get("missing"),
        )

    def _obstacle(self, given: Mapping[str, Any]) -> str | None:
        return obstacle_to_shards(given)

    def _fit_stored(self, job: Job, rows: StoredRows, eval_set: object, per_set: PerSet) -> Self:
        """On a cluster every worker calls this with its own rows, and each ends up fitted."""
        if obstacle := self._obstacle(job.given) or (is_binned(rows) and obstacle_to_bins(job)):
            raise ValueError(f"{obstacle}, or fit on a table.")
        job.given, job.zones = check_bins(rows, job.given), rows.zones
        job.adopt_missing(rows.schema, "the Dataset")
        check_class_weights(rows, self._class_weight, job.given.get("scale_pos_weight", 1))
        orders = constrained_orders(rows, job.given.get("monotone_constraints"))
        rows = rows.with_ranks(orders)
        start = None if job.earlier is None else line_up_stored(job.earlier, rows)
        problem = read_stored_problem(
            rows, eval_set, per_set, classify=is_classifier(self), orders=orders, job=job
        )
        with progress_bar(job.verbose, type(self).__name__, "round") as report:
            self._train(job, problem, rows.summary.columns, start, report)
        # So that `settings_` refit the model on the Dataset's source too.
        taken = dict(vars(rows.selection))
        if is_classifier(self) and job.given.get("scale_pos_weight", 1) == 1:
            taken["class_weight"] = rows.class_weight
        self.settings_ |= {k: v for k, v in taken.items() if self.settings_[k] is None}
        return self

    def _train(
        self,
        job: Job,
        problem: Problem,
        columns: Sequence[object] | None,
        start: _core.Model | None,
        report: Report | None,
    ) -> Self:
        given, seed, threads = job.given, job.seed, job.threads
        if named_texts(given) is None and (found := found_texts(problem.training.schema)):
            given["text_features"] = found
        if start is not None and start.n_trees and problem.n_classes and problem.n_outputs > 1:
            # A search may have chosen it, and would choose it anew for these classes.
            is_shared = start.trees_in_round == 1
            strategy = "multi_output_tree" if is_shared else "one_output_per_tree"
            given.setdefault("multi_strategy", strategy)
        can_hold_out = isinstance(problem, TableProblem) and not problem.evaluation
        holds_out = can_hold_out and "early_stopping_rounds" in given
        n_classes = 2 if problem.is_multilabel else problem.n_classes
        check_all_apply(given, n_classes, holds_out or bool(problem.evaluation))
        loss = self._loss(job, problem)
        if given.get("intervals"):
            check_intervals(loss, start is not None)
        features = FeatureLookup(
            problem.training.schema, columns, job.zones, is_binned(problem.training)
        )
        check_unused(given, features)
        fixed = resolve_constraints(given, problem, features)
        fixed |= {"n_classes": problem.n_classes, "seed": seed}
        file = None
        if job.checkpoint is not None:
            file = Checkpoint(job.checkpoint, job.interval, problem, threads)
        trainer = Trainer(
            self._declared,
            loss,
            features,
            fixed,
            start,
            file,
            threads,
            report,
            job.memory_limit,
            job.cluster,
            _subsample(job, loss.problem),
        )
        if job.is_self_tuning:
            run = tune(trainer, given, seed)
        elif holds_out:
            run = stop_on_holdout(trainer.following(given), given, seed)
        else:
            plain = trainer.following(given)
            run = plain.train(given, plain.loss.problem.training, loss.problem.evaluation)
        is_searched = job.is_self_tuning and "min_child_weight" not in given
        if start is None and not is_searched:
            check_child_weight(run.model, loss.problem.training, run.settings)
        settings = self._refit_settings(run, seed) | {"cap_outliers": job.caps_outliers}
        if trainer.time_feature is not None:
            # A fit that does not tune itself takes the time as a feature only if it is listed.
            settings["features"] = features.schema.names
        rounds_before = trainer.rounds_before + bool(settings.get("trend"))
        results = {"settings_": settings, "_caps": list(loss.caps), **_scores(run, rounds_before)}
        intervals = fit_intervals(trainer, settings, seed) if given.get("intervals") else None
        model = model_of(problem, run.model.with_levels_for_ranks() or run.model, intervals)
        names = problem.columns if isinstance(problem, TableProblem) else None
        return self._keep(self._finished(model, trainer, run), results, names)

    def _keep(
        self, model: Model, results: Mapping[str, object], columns: list[str] | None = None
    ) -> Self:
        return super()._keep(model, {"_caps": None, **results}, columns)

    def _finished(self, model: Model, trainer: Trainer, run: Run) -> Model:
        """The model with whatever this estimator keeps beside the trees."""
        return model

    @property
    def _selection(self) -> Selection:
        return Selection(self.features, self.ignore, self.categorical_features)

    @property
    def _class_weight(self) -> object:
        return getattr(self, "class_weight", None)

    @property
    def _trees_in_round(self) -> int:
        return self._model._native.trees_in_round

    def _read_problem(
        self, rows: ParsedInput, eval_set: object, per_set: PerSet, classes: Any, threads: int
    ) -> TableProblem:
        classify = is_classifier(self)
        return read_problem(
            rows, eval_set, per_set, classify=classify, threads=threads, known=classes
        )

    def _loss(self, job: Job, problem: Problem) -> Loss:
        loss = prepare_loss(job.given, problem, self._class_weight, job.threads, job.cluster.peers)
        return cap_outliers(loss, job) if job.caps_outliers else loss

    def _refit_settings(self, run: Run, seed: int) -> dict[str, Any]:
        watching = (*EVALUATION_ONLY, "callbacks", "effort")
        return {
            **{name: value for name, value in run.settings.items() if name not in watching},
            **vars(self._selection),
            "random_state": seed,
        }

    def word_importances(self) -> "pl.DataFrame":
        """List the words of the text features, those that matter most first.

        Returns
        -------
        polars.DataFrame
            See `Model.word_importances`.
        """
        return self._model.word_importances()

    def to_xgboost(self, path: str | os.PathLike[str], *, allow_rounding: bool = False) -> None:
        """Write the model to a file that XGBoost's `load_model` reads.

        Parameters
        ----------
        path : str or path
            The file is JSON if this ends in `.json`, and otherwise UBJSON.
        allow_rounding : bool, default False
            Whether to round, and not refuse, thresholds that are too fine for XGBoost's 32 bits.

        Raises
        ------
        ValueError
            If XGBoost could not predict the same. The message names the column or the feature.
        """
        self._model.to_xgboost(path, allow_rounding=allow_rounding)


def _is_sampled(job: Job, problem: Problem) -> bool:
    # A custom objective is bound to all the training rows.
    return is_sampled(problem.training) and not callable(job.given.get("objective"))


def _subsample(job: Job, problem: Problem) -> Subsample | None:
    if not (job.splits_rows and _is_sampled(job, problem)):
        return None
    ids, peers = None, job.cluster.peers
    if isinstance(problem.training, Examples):
        check_plain_booster(problem.training.table, problem.n_outputs)
    if is_binned(problem.training):
        # Bins do not show that each row has a number of its own, but their range hints at it.
        ids = draw_sample(problem, stored_bins(job.given), job.threads, peers).ids
    return draw_training(problem, ids, job.seed, job.threads, peers)


def _scores(run: Run, rounds_before: int) -> dict[str, object]:
    best = None if run.best_round is None else rounds_before + run.best_round
    return {"best_iteration_": best, "best_score_": run.best_score, "evals_result_": run.history}
