"""What every worker does with its rows: spool them, bin them, and run the booster's own loop."""

import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from distributed import Worker

from hornbeam import _core
from hornbeam._booster import _Booster
from hornbeam._booster_trainer import Cluster, Job
from hornbeam._checkpoint import Progress
from hornbeam._dataset import Dataset
from hornbeam._memory import resolve_memory_limit
from hornbeam._rows import naming_set
from hornbeam._spooling import Recipe, Writer
from hornbeam._stored import Stored
from hornbeam._threads import resolve_threads
from hornbeam.dask._links import Links, WorkerLost
from hornbeam.dask._observer import Snapshot
from hornbeam.dask._partitions import Piece

# Dask spills a worker's partitions at 60% of its memory, and pauses it at 80%.
_MEMORY_SHARE = 0.4
# Snapshots grow with the model. So spaced, they add up to about ten times its final size.
_SHARE_AT_RISK = 0.1

Ask = Callable[..., object]


@dataclass(frozen=True)
class Plan:
    """What the client tells every worker. The callbacks stay behind."""

    estimator: _Booster
    job: Job
    recipe: Recipe
    has_callbacks: bool
    snapshot_seconds: float
    saved: Snapshot | None = None


class Work:
    """The training rows are set 0. Each set is loaded and then binned, before the next."""

    def __init__(self, plan: Plan, worker: Worker, links: Links, ask: Ask) -> None:
        self._plan, self._links, self._ask = plan, links, ask
        self._peers = _core.Peers(links.rank, links.size, links.send, links.receive)
        self._directory = worker.local_directory
        self._threads = worker.state.nthreads
        if plan.estimator.n_jobs is not None:
            self._threads = resolve_threads(plan.estimator.n_jobs)
        self._memory_limit = resolve_memory_limit(plan.estimator.memory_limit)
        if plan.estimator.memory_limit is None and worker.memory_manager.memory_limit:
            self._memory_limit = int(worker.memory_manager.memory_limit * _MEMORY_SHARE)
        self._sets: list[Stored] = []
        self._writer = self._open(plan.recipe)
        self._loaded: set[int] = set()
        self._started_at = self._saved_at = time.monotonic()
        self.n_rounds = 0

    def load(self, which: int, position: int, part: Mapping[str, Any]) -> None:
        if which != len(self._sets) or position in self._loaded:
            raise WorkerLost("a partition was loaded twice")
        self._loaded.add(position)
        per_row = dict(part)
        X, label = per_row.pop("X"), f"partition {position}"
        if isinstance(X, Piece):
            label, X = X.label, X.scan()
        try:
            source = self._writer.open(X, per_row)
            self._writer.take(source, position, lambda *_: self._links.check())
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{f'eval_set[{which - 1}], ' if which else ''}{label}: {error}") from error

    def bin(self, which: int, n_partitions: int) -> None:
        # A worker that came back at the same address has none of what it had loaded.
        counts = self._peers.gather(str(len(self._loaded)))
        if which != len(self._sets) or sum(map(int, counts)) != n_partitions:
            raise WorkerLost("a worker lost the partitions that it had loaded")
        with naming_set(which - 1) if which else nullcontext():
            self._sets.append(self._writer.finish(self._peers))
        self._writer, self._loaded = self._open(Recipe.like(self._sets[0])), set()

    def train(self, n_sets: int) -> _Booster | None:
        """The fitted estimator, from rank 0 alone."""
        if len(self._sets) != n_sets:
            raise WorkerLost("a worker lost the rows that it had binned")
        plan, is_first = self._plan, self._links.rank == 0
        saved = plan.saved
        resume = None if saved is None else (_core.Model.from_bytes(saved.model)[0], saved.progress)
        job = replace(
            plan.job,
            given=plan.job.given | {"callbacks": [self._after_round]},
            threads=self._threads,
            memory_limit=self._memory_limit,
            cluster=Cluster(self._peers, resume, self if is_first else None, self._directory),
        )
        self._started_at = self._saved_at = time.monotonic()
        training, *held = self._sets
        fitted = plan.estimator._fit_stored(job, training, list(map(Dataset._of, held)), {})
        return fitted if is_first else None

    def is_due(self, round_: int) -> bool:
        """Whether the client should get the rounds so far."""
        at_risk = (self._saved_at - self._started_at) * _SHARE_AT_RISK
        interval = self._plan.snapshot_seconds
        return not interval or time.monotonic() - self._saved_at >= max(interval, at_risk)

    def write(self, progress: Progress, model: _core.Model) -> None:
        self._ask("save", Snapshot(model.to_bytes("{}"), progress))
        self._saved_at = time.monotonic()

    def _after_round(self, round_: int, metrics: object) -> bool:
        self._links.check()
        self.n_rounds = round_ + 1
        if not self._plan.has_callbacks:
            return False
        stops = self._links.rank == 0 and self._ask("after_round", round_, metrics)
        return self._links.broadcast(b"stop" if stops else b"go") == b"stop"

    def _open(self, recipe: Recipe) -> Writer:
        return Writer(
            recipe, self._memory_limit, self._threads, directories=[self._directory], temporary=True
        )
