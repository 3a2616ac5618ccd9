"""The client's side of a fit: it starts the workers' tasks, and starts again if one is lost."""

# Before Dask 2025.11, `Future[...]` cannot be evaluated.
from __future__ import annotations

import asyncio
import concurrent.futures
import itertools
import pickle
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import cloudpickle
import dask
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, secede

from hornbeam._input.eval_sets import naming_set
from hornbeam._shards.plan import BinningPlan
from hornbeam._shards.size import Size
from hornbeam._shards.streaming import Gathered
from hornbeam.dask import _gather, _participant
from hornbeam.dask._links import WorkerLost
from hornbeam.dask._observer import Observer, Position
from hornbeam.dask._partitions import Files, Partitions, count_rows, on_top_of
from hornbeam.dask._work import Instructions

_TICK_SECONDS = 0.01
_ROLL_CALL_SECONDS = 0.2
_RESTART_SECONDS = 5.0
# Above the tasks of others, which would keep every worker waiting for one.
_PRIORITY = 1_000


def supervise(
    client: Client,
    instructions: Instructions,
    sets: Sequence[Partitions | Files],
    observer: Observer,
) -> Any:
    """Rank 0's fitted estimator, or a list of each set's rows if they are to be fitted here.

    A lost worker counts toward the limit of retries only if the fit has made no progress since.
    """
    # In a task, this thread may be the only one that its worker has. Elsewhere, or in a task that
    # has seceded, there is no place in a pool to give up.
    with suppress(KeyError, ValueError):
        secede()
    allowed = dask.config.get("distributed.scheduler.allowed-failures")
    n_losses, addresses = 0, _find_workers(client, 1)
    while True:
        saved = observer.saved
        attempt = _Attempt(client, addresses)
        try:
            return attempt.run(replace(instructions, saved=saved), sets, observer)
        except WorkerLost as loss:
            n_losses = n_losses + 1 if observer.saved is saved else 1
            if n_losses > allowed:
                raise RuntimeError(
                    f"the fit lost a worker {n_losses} times without getting further. The last "
                    f"time, {loss}. See the workers' logs: if they run out of memory, lower "
                    "memory_limit or use smaller partitions."
                ) from loss
        finally:
            attempt.end()
        # The peers of a dead worker can notice before the scheduler does.
        time.sleep(_ROLL_CALL_SECONDS)
        addresses = _find_workers(client, len(addresses))


def refusal(obstacle: str) -> ValueError:
    return ValueError(f"{obstacle}, or fit on a table in one process.")


def _patience() -> float:
    return float(parse_timedelta(dask.config.get("distributed.comm.timeouts.connect")))


def _workers(client: Client) -> dict[str, Any]:
    return dict(client.scheduler_info(n_workers=-1)["workers"])


def _find_workers(client: Client, n_expected: int) -> list[str]:
    """Those that are running, after a moment for any that are being restarted."""
    start, patience = time.monotonic(), _patience()
    demand = None
    while True:
        running = sorted(at for at, each in _workers(client).items() if each["status"] == "running")
        waited = time.monotonic() - start
        if len(running) >= n_expected or (running and waited > min(_RESTART_SECONDS, patience)):
            return running
        if not running and demand is None:
            # An adaptive cluster starts a worker only when a task waits for one.
            demand = client.submit(int, key=f"hornbeam_demand-{uuid.uuid4().hex}")
        if waited > patience:
            del demand  # The traceback would keep it alive.
            raise RuntimeError(
                f"the cluster has had no running worker for {patience:g} seconds. Start some, and "
                "call client.wait_for_workers before fitting."
            )
        time.sleep(_ROLL_CALL_SECONDS)


class _Attempt:
    """One try, on a fixed list of workers."""

    def __init__(self, client: Client, addresses: list[str]) -> None:
        # Its annotations allow for a client that has not connected.
        self._client: Any = client
        self._addresses = addresses
        self._name = f"hornbeam-{uuid.uuid4().hex}"
        self._futures: list[Future[Any]] = []
        # One worker is looked for at a time, so that more workers cost the client no more.
        self._roll = itertools.cycle(addresses)
        self._called_at = time.monotonic()
        self._news: concurrent.futures.Future[bytes | None] | None = None
        self._is_training = False
        self._paused: set[str] = set()

    def run(
        self, instructions: Instructions, sets: Sequence[Partitions | Files], observer: Observer
    ) -> Any:
        for rank, address in enumerate(self._addresses):
            key = self._key("occupy", rank)
            self._submit(_participant.occupy, key, key=key, workers=[address])
        plan, obstacle = instructions.plan, instructions.obstacle
        if obstacle is None:
            self._join(instructions)
        for which, source in enumerate(sets):
            partitions, homes = self._divide(source)
            if obstacle is None:
                numbered = [part | {"position": at} for at, part in enumerate(partitions.parts)]
                load = partial(_participant.load, self._name, which)
                loads = self._on_parts(load, which, replace(partitions, parts=numbered), homes)
            else:
                measure = partial(_gather.measure, plan)
                loads = self._on_parts(measure, which, partitions, homes)
            # Sizes come with the loading, so that a large source is computed only once.
            if which == 0 and instructions.job.needs_values:
                if not (size := self._measure(loads)).is_large:
                    return [self._gather(at, each, plan, size) for at, each in enumerate(sets)]
                if obstacle is not None:
                    raise refusal(obstacle)
            self._wait(loads)
            self._wait(self._on_each(_participant.bin_rows, which, len(partitions.parts)))
        trains = self._on_each(_participant.train, len(sets))
        self._ask_for_news([])
        self._wait(trains, lambda: self._hear(observer))
        while self._news is not None:
            self._call_roll()
            self._hear(observer)
        return self._fetch(trains[0])

    def end(self) -> None:
        if self._news is not None:
            self._news.cancel()
        for future in self._futures:
            future.release()

    def _join(self, instructions: Instructions) -> None:
        name, everyone = self._name, self._addresses
        # As tasks of their own, these travel to the cluster once.
        pickled = self._submit(bytes, cloudpickle.dumps(instructions), key=self._key("plan"))
        addresses = self._submit(tuple, tuple(everyone), key=self._key("workers"))
        joins = [
            self._submit(
                _participant.join, name, key, rank, addresses, pickled, key=key, workers=[at]
            )
            for rank, at in enumerate(everyone)
            for key in [self._key("join", rank)]
        ]
        self._wait(joins)

    def _measure(self, sizes: list[Future[Any]]) -> Size:
        """The size of all the partitions, or of the first ones if those are already large."""
        total, start = Size(), 0
        while (wave := sizes[start : 2 * start + 1]) and not total.is_large:
            self._wait(wave)
            total, start = reduce(Size.then, self._fetch(wave), total), start + len(wave)
        return total

    def _gather(
        self, which: int, source: Partitions | Files, plan: BinningPlan, size: Size
    ) -> Gathered:
        if isinstance(source, Partitions) and source.is_local:
            per_row = dict(source.parts[0])
            return per_row.pop("X"), per_row
        pack = partial(_gather.pack, plan, size.features)
        parcels = self._on_parts(pack, which, *self._divide(source))
        self._wait(parcels)
        with naming_set(which - 1) if which else nullcontext():
            return _gather.join(self._fetch(parcels))

    def _key(self, step: str, *numbers: int) -> str:
        return "-".join([f"hornbeam_{step}", self._name.partition("-")[2], *map(str, numbers)])

    def _submit(self, function: Any, *arguments: Any, key: str, **options: Any) -> Future[Any]:
        future: Future[Any] = self._client.submit(
            function, *arguments, key=key, priority=_PRIORITY, **options
        )
        self._futures.append(future)
        return future

    def _on_each(self, step: Callable[..., object], *arguments: int) -> list[Future[Any]]:
        task = (step, self._name, *arguments)
        return [
            self._submit(*task, key=self._key(step.__name__, *arguments, rank), workers=[address])
            for rank, address in enumerate(self._addresses)
        ]

    def _divide(self, source: Partitions | Files) -> tuple[Partitions, dict[int, str]]:
        """The partitions, and a worker for those that are not left to the scheduler."""
        if isinstance(source, Partitions):
            holders = self._client.who_has(list(source.stored.values())) if source.stored else {}
            return source, {
                position: address
                for position, future in source.stored.items()
                for address in holders.get(future.key, ())
                if address in self._addresses
            }
        counts = [
            self._submit(count_rows, path, key=self._key("count", len(self._futures)))
            for path in source.paths
        ]
        self._wait(counts)
        total = self._submit(list, counts, key=self._key("count", len(self._futures)))
        pieces = list(source.divide(self._fetch(total), len(self._addresses)))
        partitions = Partitions(HighLevelGraph({}, {}), [part for _, part in pieces], {})
        return partitions, {at: self._addresses[share] for at, (share, _) in enumerate(pieces)}

    def _on_parts(
        self, step: partial[Any], which: int, partitions: Partitions, homes: dict[int, str]
    ) -> list[Future[Any]]:
        """One graph, so that what the partitions share is computed once."""
        tasks, workers = {}, {}
        for position, part in enumerate(partitions.parts):
            key = self._key(step.func.__name__, which, position)
            tasks[key] = Task(key, step.func, *step.args, **part)
            workers[key] = [homes[position]] if position in homes else self._addresses
        if not tasks:
            return []
        graph = on_top_of(partitions.graph, self._name, tasks, workers=workers.get)
        futures: list[Future[Any]] = self._client.get(graph, list(tasks), sync=False)
        self._futures += futures
        return futures

    def _fetch(self, future: Future[Any] | list[Future[Any]]) -> Any:
        """Its result. A plain `result()` would wait for ever if the worker died just then."""
        fetching = self._in_background(self._client.gather(future, asynchronous=True))
        try:
            while not concurrent.futures.wait([fetching], _TICK_SECONDS).done:
                self._call_roll()
            return fetching.result()
        finally:
            fetching.cancel()

    def _wait(self, futures: list[Future[Any]], pause: Callable[[], None] | None = None) -> None:
        moved_at = time.monotonic()
        while pending := [future for future in futures if not self._has_finished(future)]:
            if len(pending) < len(futures) or self._is_training:
                futures, moved_at = pending, time.monotonic()
            elif time.monotonic() - moved_at > _patience():
                self._refuse_paused()
                moved_at = time.monotonic()
            self._call_roll()
            if pause is None:
                time.sleep(_TICK_SECONDS)
            else:
                pause()

    def _has_finished(self, future: Future[Any]) -> bool:
        status = future.status
        if status == "error":
            try:
                future.result()
            except KilledWorker as error:
                raise WorkerLost(f"{error.last_worker.address} died") from error
        if status == "cancelled":
            raise RuntimeError(
                "the cluster cancelled the fit's tasks: it was restarted or closed, or lost "
                "scattered data, which cannot be computed again. Fit again, from a source that "
                "Dask can recompute, such as files."
            )
        return status == "finished"

    def _call_roll(self) -> None:
        if time.monotonic() - self._called_at >= _ROLL_CALL_SECONDS:
            if not self._client.nthreads([address := next(self._roll)]):
                raise WorkerLost(f"{address} left the cluster")
            self._called_at = time.monotonic()

    def _refuse_paused(self) -> None:
        """A paused worker starts no task. One that was idle at the last look too will stay so."""
        idle = {
            address
            for address, worker in _workers(self._client).items()
            if worker["status"] == "paused" and not self._is_busy(address, worker)
        }
        for address in idle & self._paused & set(self._addresses):
            raise MemoryError(
                f"the worker {address} is paused for lack of memory, and the fit waits for it. "
                "Lower memory_limit, use smaller partitions, or give the workers more memory."
            )
        self._paused = idle

    def _is_busy(self, address: str, worker: dict[str, Any]) -> bool:
        """Whether it runs any task but those with which fits occupy it."""
        counts, keys = worker["metrics"]["task_counts"], self._client.processing().get(address, ())
        n_running: int = counts.get("executing", 0) + counts.get("long-running", 0)
        return n_running > sum(str(key).startswith("hornbeam_occupy") for key in keys)

    def _in_background(self, awaitable: Any) -> concurrent.futures.Future[Any]:
        async def outcome() -> Any:
            return await awaitable

        return asyncio.run_coroutine_threadsafe(outcome(), self._client.loop.asyncio_loop)

    def _ask_for_news(self, answers: list[object]) -> None:
        message = {"op": _participant.news_handler(self._name), "answers": answers}
        # Through the scheduler, because a client often has no route to the workers.
        call = self._client.scheduler.proxy(msg=message, worker=self._addresses[0])
        self._news = self._in_background(call)

    def _hear(self, observer: Observer) -> None:
        if self._news is None:
            return time.sleep(_TICK_SECONDS)
        if not concurrent.futures.wait([self._news], _TICK_SECONDS).done:
            return
        if self._news.exception() is not None or (reply := self._news.result()) is None:
            raise WorkerLost(f"{self._addresses[0]} stopped answering")
        position, question = pickle.loads(reply)
        self._is_training = position > Position()
        observer.report(position)
        if question == _participant.END:
            self._news = None
        else:
            self._ask_for_news([getattr(observer, question[0])(*question[1])] if question else [])
