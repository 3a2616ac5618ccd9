"""Measure training on a Dask cluster of one-thread worker processes on loopback. Linux only.

python benches/cluster.py race FOLDER [--rows 10000000] [--rounds 20]
python benches/cluster.py traffic FOLDER [--rows 10000000] [--rounds 20]

`race` times us against `xgboost.dask` on two workers, and against our own fit in memory on two
threads. Each fit has a fresh cluster whose workers have imported its library, and is timed from the
Parquet files to the model. `traffic` counts the bytes that pass through the sockets of each worker
and of the client, with 2 and 3 workers. It leaves out the client's snapshots, which come by the
clock, and gives their size. Both share the rows in FOLDER with beyond_memory.py.
"""

import argparse
import logging
import pickle
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import dask.dataframe as dd
import numpy as np
from beyond_memory import (
    DEPTH,
    HELD_OUT_ROWS,
    LEAST_SPEED_UP,
    RATE,
    fit_ours,
    make_rows,
    write_files,
)
from distributed import Client, LocalCluster
from tornado.ioloop import IOLoop
from tornado.iostream import IOStream

import hornbeam as hb
from hornbeam import dask as hbd
from hornbeam.dask import _fit


@contextmanager
def start_cluster(n_workers: int, library: str):
    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.ERROR,
            env={"POLARS_MAX_THREADS": "1"},
        ) as cluster,
        # By address, so that the client has an event loop apart from the scheduler's.
        Client(cluster.scheduler_address) as client,
    ):
        __import__(library)
        client.run(lambda: [__import__(name).__name__ for name in ("dask.dataframe", library)])
        yield client


def fit(client: Client, source: object, rounds: int) -> hb.BoosterClassifier:
    model = hb.BoosterClassifier(n_estimators=rounds, max_depth=DEPTH, learning_rate=RATE)
    return hbd.fit(model.set_params(verbose=False), source, "label", client=client)


def from_paths(client: Client, source: object, rounds: int):
    model = fit(client, source, rounds)
    return lambda X: model.predict_proba(X)[:, 1]


def from_frame(client: Client, paths: list[Path], rounds: int):
    return from_paths(client, dd.read_parquet(list(map(str, paths))), rounds)


def with_xgboost(client: Client, paths: list[Path], rounds: int):
    from xgboost import collective
    from xgboost import dask as dxgb

    # Left lazy, the features and the label would be divided differently, which it refuses.
    frame = client.persist(dd.read_parquet(list(map(str, paths))))
    rows = dxgb.DaskQuantileDMatrix(client, frame.drop(columns="label"), frame["label"])
    settings = {"objective": "binary:logistic", "max_depth": DEPTH, "eta": RATE}
    tracker = collective.Config(tracker_host_ip="127.0.0.1")
    model = dxgb.train(client, settings, rows, rounds, coll_cfg=tracker)["booster"]
    return lambda X: model.inplace_predict(X.to_pandas())


def timed(name: str, train, *arguments) -> tuple[float, float]:
    start = time.perf_counter()
    predict = train(*arguments)
    seconds = time.perf_counter() - start
    held = make_rows(HELD_OUT_ROWS, 0)
    chance = predict(held.drop("label"))
    loss = -np.log(np.where(held["label"], chance, 1 - chance), dtype=np.float64).mean()
    print(f"{name:<30} {seconds:7.1f} s   held-out log loss {loss:.5f}", flush=True)
    return seconds, loss


def race(paths: list[Path], rounds: int) -> bool:
    results = []
    for name, train, library in (
        ("hornbeam, Parquet paths", from_paths, "hornbeam.dask"),
        ("hornbeam, Dask DataFrame", from_frame, "hornbeam.dask"),
        ("xgboost.dask", with_xgboost, "xgboost.dask"),
    ):
        with start_cluster(2, library) as client:
            results.append(timed(name, train, client, paths, rounds))
    *ours, (rival, _) = results
    memory, loss = timed("hornbeam in memory, 2 threads", fit_ours, paths, rounds, 2, None)
    for name, (seconds, _) in zip(("paths", "a DataFrame"), ours, strict=True):
        print(
            f"From {name}: {rival / seconds:.2f}× XGBoost's speed, and {seconds / memory:.2f}× "
            "our time in memory."
        )
    return all(own == loss and rival >= LEAST_SPEED_UP * seconds for seconds, own in ours)


def count_bytes(loop: IOLoop | None = None) -> np.ndarray:
    """What one event loop's sockets have sent and received since the first call in its process."""
    if not hasattr(IOStream, "counts"):
        IOStream.counts = Counter()
        for method in ("write_to_fd", "read_from_fd"):

            def counting(stream, data, method=method, plain=getattr(IOStream, method)):  # noqa: B008
                n_bytes = plain(stream, data)
                IOStream.counts[stream.io_loop, method] += n_bytes or 0
                return n_bytes

            setattr(IOStream, method, counting)
    loop = loop or IOLoop.current()
    return np.array([IOStream.counts[loop, method] for method in ("write_to_fd", "read_from_fd")])


def traffic(paths: list[Path], rounds: int) -> None:
    _fit.SNAPSHOT_SECONDS = np.inf
    print("| Workers | Who | Set-up and first tree, sent + received | Each further tree |")
    print("| ---: | --- | ---: | ---: |")
    for n_workers in (2, 3):
        with start_cluster(n_workers, "hornbeam.dask") as client:
            fits = []
            for n_rounds in (1, rounds):
                before, own = client.run(count_bytes), count_bytes(client.loop)
                model = fit(client, paths, n_rounds)
                own, after = count_bytes(client.loop) - own, client.run(count_bytes)
                fits.append([*(after[at] - before[at] for at in sorted(after)), own])
        names = [*(f"worker {rank}" for rank in range(n_workers)), "client"]
        for name, first, whole in zip(names, *fits, strict=True):
            cells = (first, (whole - first) / (rounds - 1))
            sizes = (" + ".join(f"{n / 1e3:,.1f}" for n in cell) + " kB" for cell in cells)
            print(f"| {n_workers} | {name} | {' | '.join(sizes)} |", flush=True)
    print(f"A snapshot has {len(pickle.dumps(model.model_)) / rounds / 1e3:.1f} kB for each tree.")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["race", "traffic"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=20)
    given = parser.parse_args()
    paths = write_files(given.folder, given.rows)
    if given.what == "traffic":
        traffic(paths, given.rounds)
        return 0
    is_met = race(paths, given.rounds)
    print("Every bound is met." if is_met else "A bound is missed.")
    return not is_met


if __name__ == "__main__":
    sys.exit(main())
