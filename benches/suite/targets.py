"""Each workload beside its fastest peer, with all of the processor's instructions and with AVX2.

A peer counts if its held-out loss is within 1% of the reference's, and we are held to the same.
"""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from libraries import OURS, Entry
from measuring import apart, loss, may_fail, ratio, show, timed
from tables import Table, as_pandas
from workloads import WORKLOADS, Workload

LOSS_SLACK = 1.01
AVX2_TARGET = 2
# Slower peers are timed once.
LONG_SECONDS, TURNS = 6.0, 3
SERVED_ROWS, BATCH_ROWS = 2000, 500_000

# By library: seconds, and held-out loss.
Results = dict[str, tuple[float, float]]


def job(workload: Workload, entry: Entry, model: Any, test: Any) -> Callable[[], Any]:
    """What is timed of a fitted model."""
    if workload.step == "SHAP":
        explain = entry.explainer(model)
        return lambda: explain(test[:SERVED_ROWS])
    predict = entry.predictor(model)
    if workload.step == "rows":
        rows = np.split(test[:SERVED_ROWS], SERVED_ROWS)
        return lambda: [predict(row) for row in rows]
    batch = np.resize(test, (BATCH_ROWS, test.shape[1]))
    return lambda: predict(batch)


def measure(workload: Workload, entry: Entry, table: Table) -> tuple[float, float]:
    # Peers get the frame that they read best, converted off the clock.
    is_converted = isinstance(table.X, pl.DataFrame) and not entry.path.startswith(OURS)
    whole, y = as_pandas(table.X) if is_converted else table.X, getattr(table, workload.y)
    X, test = whole[: -table.n_test], whole[-table.n_test :]
    long = LONG_SECONDS if workload.step == "fit" else 0
    seconds, model = timed(lambda: entry.fit(X, y[: -table.n_test]), long, TURNS)
    if workload.step != "fit":
        seconds, _ = timed(job(workload, entry, model, test), fewest=2 * TURNS)
    return seconds, loss(entry.predictor(model)(test), y[-table.n_test :])


def race(options: Namespace, name: str, only: list[str]) -> Results:
    workload, threads, results = WORKLOADS[name], options.threads, {}
    table = workload.table(options.data, options.seed, options.scale)
    for library, entry in workload.entries(threads).items():
        if library in (only or [library]):
            with may_fail(entry, name):
                results[library] = measure(workload, entry, table)
                show(name, threads, library, *(f"{value:.4g}" for value in results[library]))
    return results


def row(options: Namespace, name: str) -> list[str]:
    workload, threads = WORKLOADS[name], options.threads
    peers = apart(race, options, name, [], cores=threads)
    seconds, our_loss = peers.pop(OURS)
    bound = LOSS_SLACK * next(iter(peers.values()))[1]
    if our_loss > bound:
        raise SystemExit(f"{name}: our loss of {our_loss} is over {bound}")
    peer = min((peer for peer in peers if peers[peer][1] <= bound), key=peers.__getitem__)
    capped = apart(race, options, name, [OURS], cores=threads, simd="avx2")
    speeds = [
        (peers[peer][0] / seconds, workload.target),
        (peers[peer][0] / capped[OURS][0], AVX2_TARGET),
    ]
    cells = [ratio(speed) if speed >= least else f"**{ratio(speed)}**" for speed, least in speeds]
    return [name, workload.about, peer, f"{seconds:.2g}", str(workload.target), *cells]


def run(options: Namespace) -> list[list[str]]:
    head = ["Workload", "Size", "Fastest peer", "Our seconds", "Target", "Ratio", "AVX2"]
    return [head, *(row(options, name) for name in options.workload)]
