"""Calls the core's booster for one fit, with its metrics, callbacks and checkpoints."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.memory_checks import MemoryWatch, booster_bytes, claim, screening_bytes
from hornbeam._base.progress import Bar, Report
from hornbeam._base.settings import Setting
from hornbeam._booster.callbacks import Callback, ask_to_stop, by_name
from hornbeam._booster.checkpoint import Checkpoint, Progress
from hornbeam._booster.derived import Recipe, to_recipes
from hornbeam._booster.drift import trend_model, weighted_by_recency
from hornbeam._booster.extension import Extension
from hornbeam._booster.features import FeatureLookup
from hornbeam._booster.job import Checkpointer, Cluster
from hornbeam._booster.objectives import Loss
from hornbeam._booster.schedule import is_schedule, listed_rates
from hornbeam._booster.settings import stored_bins, trainer_record, with_defaults
from hornbeam._booster.subsample import Subsample
from hornbeam._input.problem import Examples, Problem, RowSet
from hornbeam._metrics.builtin import Metrics, UndefinedMetric
from hornbeam._shards.blocks import Binner
from hornbeam._shards.stored import StoredRows


@dataclass(frozen=True)
class Run:
    """One call of the trainer. `history` becomes `evals_result_`."""

    settings: dict[str, Any]
    model: _core.Model
    history: dict[str, dict[str, list[float]]]
    best_round: int | None
    best_score: float | None
    is_greater_better: bool

    @property
    def losses(self) -> list[float]:
        """The last set's last metric by round, negated if need be so that less is better."""
        *_, curves = self.history.values()
        *_, curve = curves.values()
        return [-score for score in curve] if self.is_greater_better else curve


@dataclass(frozen=True)
class Trainer:
    """What stays the same while a fit tunes itself. `fixed` is that part of the core's settings."""

    declared: Mapping[str, Setting]
    loss: Loss
    features: FeatureLookup
    fixed: Mapping[str, Any]
    start: _core.Model | None
    checkpoint: Checkpoint | None
    threads: int
    report: Report | None
    memory_limit: int
    cluster: Cluster
    # Of the training rows, if they are too many to fit derived columns on, or in shards.
    sample: Subsample | None = None
    # Derived columns that every fit gets, before its own.
    always_derived: Sequence[list[Any]] = ()
    # By the identity of the training rows, which are held so that no others can take it.
    caches: dict[int, tuple[RowSet, _core.DerivedCache]] = field(default_factory=dict)

    def _cache(self, rows: RowSet) -> _core.DerivedCache:
        return self.caches.setdefault(id(rows), (rows, _core.DerivedCache()))[1]

    @property
    def rounds_before(self) -> int:
        return 0 if self.start is None else self.start.n_trees // self.start.trees_in_round

    @property
    def is_timed(self) -> bool:
        return "time" in self.loss.problem.sources

    @property
    def time_feature(self) -> int | None:
        """The date feature that `time` names, if it does."""
        names, named = self.features.schema.names, self.loss.problem.sources.get("time")
        return next((at for at in self.features.dates if names[at] == named), None)

    def following(self, settings: Mapping[str, Any]) -> "Trainer":
        """With the `trend` of these settings as its start, and their `recency` in its weights."""
        trainer, rows = self, self.loss.problem.training
        if trend := settings.get("trend"):
            properties = self.loss.properties
            if self.start is not None or settings.get("base_score") is not None:
                raise ValueError("trend starts the fit, so leave out init_model and base_score.")
            if properties["n_outputs"] > 1:
                raise ValueError("trend applies to one target or two classes. Leave it out.")
            start = trend_model(trend, self.features, properties["link"], rows.n_rows)
            trainer = replace(trainer, start=start)
        if recency := settings.get("recency"):
            weigh = partial(weighted_by_recency, recency=recency, features=self.features)
            if isinstance(rows, StoredRows):
                trainer = trainer.on(
                    replace(rows, changes=(*rows.changes, weigh), is_reweighed=True)
                )
            elif isinstance(rows, Examples):
                trainer = trainer.on(weigh(rows))
            if (sample := self.sample) is not None:
                trainer = replace(trainer, sample=sample.with_rows(weigh(sample.problem.training)))
        return trainer

    def on(self, rows: RowSet) -> "Trainer":
        """With other training rows."""
        return self.with_problem(replace(self.loss.problem, training=rows))

    def with_problem(self, problem: Problem) -> "Trainer":
        return replace(self, loss=replace(self.loss, problem=problem))

    def alone(self) -> "Trainer":
        """For quick fits in memory, which each worker runs by itself and a resumed fit repeats."""
        cluster = Cluster(listener=self.cluster.listener)
        return replace(self, sample=None, checkpoint=None, cluster=cluster)

    def announce(self, stage: str) -> None:
        if isinstance(self.report, Bar):
            self.report.begin(stage)
        if self.cluster.listener is not None:
            self.cluster.listener.begin(stage)

    def _prepare(
        self, chosen: Mapping[str, Any], eval_sets: Sequence[RowSet]
    ) -> tuple[dict[str, Any], dict[str, Any], Metrics]:
        """The settings with their defaults, their JSON form for the core, and the metrics."""
        settings = with_defaults(self.loss.defaults | dict(chosen), self.declared)
        if is_schedule(rate := settings["learning_rate"]):
            n_rounds = settings["n_estimators"]
            settings["learning_rate"] = listed_rates(rate, self.rounds_before, n_rounds)
        wanted = settings["eval_metric"] or [self.loss.properties["metric"]]
        metrics = Metrics(wanted, settings, self.loss.problem, eval_sets)
        shared = {"metrics": metrics.records, **self.fixed, **self.loss.record}
        if unused := settings["unused_features"]:
            shared["unused_features"] = self.features.find_with_parts(unused, "unused_features")

        texts = [["text", column] for column in settings["text_features"] or []]

        def record_of(own: Mapping[str, Any], members: list[Any]) -> dict[str, Any]:
            listed = [*self.always_derived, *(own["derived_columns"] or [])]
            listed = [*(each for each in texts if each not in listed), *listed]
            derived = to_recipes(listed, self.features, self.fixed, self.is_timed)
            record = trainer_record(own, self.rounds_before)
            return record | shared | {"derived_columns": derived, "members": members}

        members = [record_of(settings | own, []) for own in settings["members"] or []]
        record = record_of(settings, members)
        return settings, record, metrics

    def _claim(self, rows: RowSet, settings: Mapping[str, Any]) -> AbstractContextManager[None]:
        """Reserve the memory for a fit. Rows in shards keep to `memory_limit` instead."""
        if not isinstance(rows, Examples):
            return nullcontext()
        n_outputs = self.loss.problem.n_outputs
        return claim(rows.table, booster_bytes(rows.table, n_outputs, settings, self.threads))

    def can_score(self, chosen: Mapping[str, Any], rows: RowSet) -> bool:
        """Whether the metrics are defined on these rows. AUC needs both classes, for one."""
        try:
            self._prepare(chosen, [rows])
        except UndefinedMetric:
            return False
        return True

    def suggest(
        self, pilot: Mapping[str, Any], screening: Mapping[str, Any], rows: Examples
    ) -> list[Recipe]:
        """The derived columns that promise to add most to a small model."""
        record, function = json.dumps(self._prepare(pilot, [])[1]), self.loss.function
        with claim(rows.table, screening_bytes(rows.table, self.loss.problem.n_outputs)):
            found = _core.suggest_columns(
                record,
                json.dumps(screening),
                rows,
                self.threads,
                self.report,
                function,
                self._cache(rows),
            )
        return list(json.loads(found))

    def evaluate(
        self, chosen: Mapping[str, Any], rows: Examples, raws: Sequence[NDArray[np.float64]]
    ) -> list[float]:
        """The last metric of each array of raw scores, negated if greater is better."""
        _, record, metrics = self._prepare(chosen, [rows])
        flat = [raw.ravel() for raw in raws]
        function = self.loss.function
        scores = _core.evaluate_scores(json.dumps(record), rows, flat, function, metrics.custom)
        return [-score if metrics.is_greater_better else score for score in scores]

    def train(self, chosen: Mapping[str, Any], rows: RowSet, eval_sets: Sequence[RowSet]) -> Run:
        settings, record, metrics = self._prepare(chosen, eval_sets)
        names = metrics.names
        cluster, saved = self.cluster, None
        if (checkpointer := self.checkpoint or cluster.checkpointer) is not None:
            saved = checkpointer.enter(
                [record, names, settings["objective"]], [rows, *eval_sets], self.start
            )
        if saved is not None and saved.is_finished:
            model, progress = saved.model, saved.progress
        else:
            callbacks = settings["callbacks"] or []
            if (listener := cluster.listener) is not None:
                total, before = settings["n_estimators"], self.rounds_before
                callbacks = [lambda at, _: listener.count(at + 1 - before, total), *callbacks]
            watch = _RoundWatcher(callbacks, names, checkpointer)
            binner = Binner(self.memory_limit, self.threads, cluster.spill_directory, cluster.peers)
            with self._claim(rows, settings):
                extension = Extension(record, [rows, *eval_sets], self.sample, binner)
                natives = extension.natives(stored_bins(settings))
                model, progress = _core.fit_booster(
                    json.dumps(record),
                    natives[0],
                    natives[1:],
                    self.threads,
                    MemoryWatch(self.report),
                    objective=self.loss.function,
                    metrics=metrics.custom,
                    start=self.start if saved is None else saved.model,
                    progress=None if saved is None else saved.progress,
                    watcher=watch if watch.callbacks or watch.checkpoint else None,
                    memory_limit=self.memory_limit,
                    spill_directory=cluster.spill_directory,
                    peers=cluster.peers,
                    cache=self._cache(rows),
                    derivation=extension.derivation,
                    known_scores=extension.start_scores(self.start),
                )
            # A fit that a callback stopped is unfinished, since a rerun may let it go on.
            if checkpointer is not None and not watch.has_stopped:
                checkpointer.write(progress, model, True)

        rounds, history, best = progress
        settings["n_estimators"] = rounds if best is None else best + 1
        score = None if best is None else history[-1][-1][best]
        return Run(settings, model, by_name(names, history), best, score, metrics.is_greater_better)


@dataclass
class _RoundWatcher:
    """What the core calls between rounds."""

    callbacks: list[Callback]
    metrics: list[str]
    checkpoint: Checkpointer | None
    has_stopped: bool = False

    def after_round(self, round_: int, latest: list[list[float]]) -> tuple[bool, bool]:
        """Whether to stop, and whether to call `save`."""
        self.has_stopped = ask_to_stop(self.callbacks, round_, self.metrics, latest)
        return self.has_stopped, self.checkpoint is not None and self.checkpoint.is_due(round_)

    def save(self, model: _core.Model, progress: Progress) -> None:
        if self.checkpoint is not None:
            self.checkpoint.write(progress, model)
