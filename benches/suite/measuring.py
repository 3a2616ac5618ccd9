"""Timing a call, judging a prediction, and giving a measurement a process of its own."""

import math
import multiprocessing
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar
from unittest.mock import patch

import numpy as np
from libraries import Entry, Ours

T = TypeVar("T")

ENOUGH_SECONDS = 0.15
LONG_SECONDS = 1.0
MOST_CALLS = 30


def timed(call: Callable[[], T], long: float = LONG_SECONDS, fewest: int = 2) -> tuple[float, T]:
    """The best time of a few calls, or that of one over `long` seconds, and the result."""
    times: list[float] = []
    while len(times) < fewest or (sum(times) < ENOUGH_SECONDS and len(times) < MOST_CALLS):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        if times[0] > long:
            break
    return min(times), result


def loss(predicted: Any, truth: Any) -> float:
    """The RMSE of numbers, or of the probabilities of classes."""
    predicted = np.asarray(predicted)
    if predicted.ndim == 2 and predicted.shape[1] == 2:
        predicted = predicted[:, 1]
    elif predicted.ndim == 2:
        truth = np.eye(predicted.shape[1])[truth]
    return float(np.sqrt(np.mean((predicted - truth) ** 2)))


@contextmanager
def may_fail(entry: Entry, task: str) -> Iterator[None]:
    """A peer that cannot do a task is named and left out. We must do them all."""
    try:
        yield
    except Exception as error:
        if isinstance(entry, Ours):
            raise
        show(entry.path, task, f"left out: {error!r:.60}")


def apart(function: Callable[..., T], *arguments: Any, cores: int, simd: str = "") -> T:
    """Calls `function` in a new process that has `cores`. `simd` caps our instruction set."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        with (
            patch.dict(os.environ, HORNBEAM_SIMD=simd),
            ProcessPoolExecutor(
                1, multiprocessing.get_context("spawn"), warnings.simplefilter, ("ignore",)
            ) as process,
        ):
            return process.submit(function, *arguments).result()
    finally:
        os.sched_setaffinity(0, allowed)


def line(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def ratio(value: float) -> str:
    """Two figures, rounded down so that a miss never reads as its target."""
    places = 1 - math.floor(math.log10(value))
    return f"{math.floor(value * 10**places) / 10**places:,.{max(places, 0)}f}"


def show(*cells: object) -> None:
    """Each measurement as it is made. The tables follow on standard output."""
    print(line(cells), file=sys.stderr, flush=True)
