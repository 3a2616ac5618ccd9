"""Runs small fits side by side, which keeps threads busier than sharing each of them does."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import TypeVar

from hornbeam._base.memory_checks import has_room_for_workers
from hornbeam._booster.trainer import Trainer

_T = TypeVar("_T")

_POLL_SECONDS = 0.1


def run_in_parallel(trainer: Trainer, jobs: Sequence[Callable[[Trainer], _T]]) -> list[_T]:
    """Give each job a trainer with its share of the threads. Ctrl-C or a fault stops them all."""
    n_workers = min(len(jobs), trainer.threads)
    # The user's objective runs in the user's thread.
    is_custom = trainer.loss.function is not None
    if n_workers < 2 or is_custom or not has_room_for_workers(n_workers, trainer.threads):
        return [job(trainer) for job in jobs]
    is_cancelled, rounds = threading.Event(), [0] * len(jobs)

    def run(position: int) -> _T:
        def report(done: int, total: int) -> None:
            rounds[position] = done
            if is_cancelled.is_set():
                raise CancelledError

        return jobs[position](replace(trainer, threads=trainer.threads // n_workers, report=report))

    pool = ThreadPoolExecutor(n_workers, "hornbeam-search")
    try:
        futures = [pool.submit(run, position) for position in range(len(jobs))]
        while True:
            finished, waiting = wait(futures, _POLL_SECONDS, FIRST_EXCEPTION)
            for future in filter(finished.__contains__, futures):
                future.result()
            if not waiting:
                return [future.result() for future in futures]
            if trainer.report is not None:
                trainer.report(sum(rounds), 0)
    finally:
        is_cancelled.set()
        pool.shutdown(cancel_futures=True)
