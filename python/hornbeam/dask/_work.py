"""What every worker does with its rows: spool them, bin them, and run the booster's own loop."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from distributed import Worker

from hornbeam import _core
from hornbeam._base.errors import naming
from hornbeam._base.memory import resolve_memory_limit
from hornbeam._base.threads import resolve_threads
from hornbeam._booster.base import _Booster
from hornbeam._booster.job import Cluster, Job
from hornbeam._input.eval_sets import naming_set
from hornbeam._model import file
from hornbeam._shards.dataset import Dataset
from hornbeam._shards.peers import gather
from hornbeam._shards.plan import BinningPlan
from hornbeam._shards.size import Size
from hornbeam._shards.spooling import Writer
from hornbeam._shards.stored import StoredRows
from hornbeam.dask._checkpointer import Snapshots
from hornbeam.dask._gather import measure
from hornbeam.dask._links import Links, WorkerLost
from hornbeam.dask._observer import Position, Snapshot
from hornbeam.dask._partitions import Piece

# Dask spills a worker's partitions at 60% of its memory, and pauses it at 80%.
_MEMORY_SHARE = 0.4

Ask = Callable[..., object]


@dataclass(frozen=True)
class Instructions:
    """What the client tells every worker. The callbacks stay behind.

    With an `obstacle` no worker trains: the source is gathered if it is small, or else refused.
    """

    estimator: _Booster
    job: Job
    plan: BinningPlan
    has_callbacks: bool
    snapshot_seconds: float
    obstacle: str | None
    saved: Snapshot | None = None


class Work:
    """The training rows are set 0. Each set is loaded and then binned, before the next."""

    def __init__(self, instructions: Instructions, worker: Worker, links: Links, ask: Ask) -> None:
        self._instructions, self._links, self._ask = instructions, links, ask
        self._peers = _core.Peers(links.rank, links.size, links.send, links.receive)
        self._directory = worker.local_directory
        # A nanny sets OMP_NUM_THREADS=1, whatever number of threads it gives its worker.
        self._threads = resolve_threads(instructions.estimator.n_jobs, worker.state.nthreads)
        self._memory_limit = resolve_memory_limit(instructions.estimator.memory_limit)
        if instructions.estimator.memory_limit is None and worker.memory_manager.memory_limit:
            self._memory_limit = int(worker.memory_manager.memory_limit * _MEMORY_SHARE)
        self._sets: list[StoredRows] = []
        self._writer = self._open(instructions.plan)
        self._loaded: set[int] = set()
        self.position = Position()

    def load(self, which: int, position: int, part: Mapping[str, Any]) -> Size | None:
        """Return the size of a partition of the training rows."""
        if which != len(self._sets) or position in self._loaded:
            raise WorkerLost("a partition was loaded twice")
        self._loaded.add(position)
        per_row = dict(part)
        X, label = per_row.pop("X"), f"partition {position}"
        if isinstance(X, Piece):
            label, X = X.label, X.scan()
        with naming(f"eval_set[{which - 1}], {label}" if which else label):
            source = self._writer.open(X, per_row)
            self._writer.take(source, position, lambda *_: self._links.check())
            return None if which else measure(self._instructions.plan, **part)

    def bin(self, which: int, n_partitions: int) -> None:
        # A worker that came back at the same address has none of what it had loaded.
        counts = gather(len(self._loaded), self._peers)
        if which != len(self._sets) or sum(counts) != n_partitions:
            raise WorkerLost("a worker lost the partitions that it had loaded")
        with naming_set(which - 1) if which else nullcontext():
            self._sets.append(self._writer.finish(self._peers))
        self._writer, self._loaded = self._open(BinningPlan.like(self._sets[0])), set()

    def train(self, n_sets: int) -> tuple[bytes, list[object]] | None:
        """The fitted model and results, from rank 0 alone."""
        if len(self._sets) != n_sets:
            raise WorkerLost("a worker lost the rows that it had binned")
        instructions, is_first = self._instructions, self._links.rank == 0
        send = partial(self._ask, "save") if is_first else None
        checkpointer = Snapshots(instructions.saved, instructions.snapshot_seconds, send)
        callbacks = [self._ask_to_stop] if instructions.has_callbacks else []
        job = replace(
            instructions.job,
            given=instructions.job.given | {"callbacks": callbacks},
            threads=self._threads,
            memory_limit=self._memory_limit,
            cluster=Cluster(self._peers, checkpointer, self, self._directory),
        )
        training, *eval_sets = self._sets
        datasets = list(map(Dataset._of, eval_sets))
        fitted = instructions.estimator._fit_stored(job, training, datasets, {})
        if not is_first:
            return None
        # Not the estimator's pickle, which would drop category labels that a local fit keeps.
        return file.dumps(fitted.model_._describe() | {"results": fitted._pack()})

    def begin(self, stage: str) -> None:
        self.position = Position(self.position.n_stages + 1, stage)

    def count(self, done: int, total: int) -> None:
        self._links.check()
        self.position = self.position._replace(done=done, total=total)

    def _ask_to_stop(self, round_: int, metrics: object) -> bool:
        stops = self._links.rank == 0 and self._ask("after_round", round_, metrics)
        return self._links.broadcast(b"stop" if stops else b"go") == b"stop"

    def _open(self, plan: BinningPlan) -> Writer:
        return Writer(
            plan, self._memory_limit, self._threads, directories=[self._directory], temporary=True
        )
