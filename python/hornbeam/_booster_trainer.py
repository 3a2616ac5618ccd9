"""Calls the core's booster for one fit, with its metrics, callbacks and checkpoints."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from hornbeam import _core
from hornbeam._booster_settings import trainer_record, with_defaults
from hornbeam._callbacks import Callback, ask_to_stop, by_name
from hornbeam._checkpoint import Checkpoint, Progress
from hornbeam._metrics import Metrics, metric_names
from hornbeam._objectives import Loss
from hornbeam._rows import Labelled
from hornbeam._settings import Setting
from hornbeam._tuning import Run


@dataclass(frozen=True)
class Trainer:
    """What stays the same while a fit tunes itself. `fixed` is that part of the core's settings."""

    declared: Mapping[str, Setting]
    loss: Loss
    fixed: Mapping[str, object]
    start: _core.Model | None
    checkpoint: Checkpoint | None
    threads: int
    report: Callable[[int, int], None] | None

    @property
    def rounds_before(self) -> int:
        return 0 if self.start is None else self.start.n_trees // self.start.trees_in_round

    def train(self, chosen: Mapping[str, Any], rows: Labelled, held: list[Labelled]) -> Run:
        settings = with_defaults(self.loss.defaults | dict(chosen), self.declared)
        wanted = settings["eval_metric"] or [self.loss.metric]
        metrics, names = Metrics(wanted, settings, self.loss.problem, held), metric_names(wanted)
        record = trainer_record(settings) | {"metrics": metrics.records}
        record |= {**self.fixed, **self.loss.record}

        saved = None
        if self.checkpoint is not None:
            described = [record, names, settings["objective"]]
            saved = self.checkpoint.enter(described, [rows, *held], self.start)
        if saved is not None and saved.is_finished:
            model, progress = saved.model, saved.progress
        else:
            watch = _Watch(settings["callbacks"] or [], names, self.checkpoint)
            model, progress = _core.fit_booster(
                json.dumps(record),
                rows,
                held,
                self.threads,
                self.report,
                objective=self.loss.function,
                metrics=metrics.custom,
                start=self.start if saved is None else saved.model,
                progress=None if saved is None else saved.progress,
                watcher=watch if watch.callbacks or self.checkpoint else None,
            )
            if self.checkpoint is not None:
                # A fit that a callback stops is not over: run again, it may be let go on.
                self.checkpoint.finish(progress, None if watch.has_stopped else model)

        rounds, history, best = progress
        settings["n_estimators"] = rounds if best is None else best + 1
        return Run(settings, model, by_name(names, history), best)


@dataclass
class _Watch:
    """What the core calls between rounds."""

    callbacks: list[Callback]
    metrics: list[str]
    checkpoint: Checkpoint | None
    has_stopped: bool = False

    def after_round(self, round_: int, latest: list[list[float]]) -> tuple[bool, bool]:
        """Whether to stop, and whether to call `save`."""
        self.has_stopped = ask_to_stop(self.callbacks, round_, self.metrics, latest)
        return self.has_stopped, self.checkpoint is not None and self.checkpoint.is_due(round_)

    def save(self, model: _core.Model, progress: Progress) -> None:
        if self.checkpoint is not None:
            self.checkpoint.write(progress, model)
