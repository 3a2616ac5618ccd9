"""A cluster of worker processes on loopback, and what the tests do to it."""

import logging
import os
import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster, Status
from distributed.utils import get_mp_context

CONFIG = {
    "distributed.worker.multiprocessing-method": "forkserver",
    "distributed.worker.profile.enabled": False,
    # This long after a death, the cluster drops the worker for good if it has just died again.
    "distributed.deploy.lost-worker-timeout": "1h",
}


@contextmanager
def start_cluster(n_workers, threads_per_worker=1, **options):
    with dask.config.set(CONFIG):
        # Forked from a server that has imported everything, a worker starts and restarts at once.
        get_mp_context().set_forkserver_preload(["dask.dataframe", "hornbeam.dask"])
    with (
        # A nanny leaves OMP_NUM_THREADS=1 in this process, and later tests would have one thread.
        mock.patch.dict(os.environ),
        dask.config.set(CONFIG),
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=threads_per_worker,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def make_rows(n_rows=1_200):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    rows["town"] = rng.choice(["Ayr", "Bath", "Cork", "Derry"], n_rows)
    rows.loc[n_rows - 40 :, "town"] = "Ely"
    signal_ = rows.a * rows.b + (rows.town == "Bath") + rng.normal(size=n_rows) / 2
    rows.loc[rng.random(n_rows) < 0.1, "c"] = np.nan
    rows["amount"] = np.exp(signal_ / 2)
    rows["kind"] = np.where(signal_ > 0.3, "high", "low")
    # The first third lacks the class that sorts first.
    rows.loc[(rows.index >= n_rows // 3) & (rows.c > 0.8), "kind"] = "extra"
    rows["weight"] = rng.integers(0, 4, n_rows) / 2
    return rows


def place(client, tables, ranks):
    """A Dask DataFrame of `tables`, each persisted on the worker of that rank."""
    addresses = sorted(client.nthreads())
    futures = [
        client.submit(
            pd.DataFrame.copy,
            table,
            workers=[addresses[rank]],
            allow_other_workers=True,
            pure=False,
        )
        for table, rank in zip(tables, ranks, strict=True)
    ]
    return dd.from_delayed(futures, meta=tables[0].iloc[:0], verify_meta=False)


def kill(client, rank):
    """Kill one of this cluster's worker processes. Its nanny starts another."""
    address = sorted(client.nthreads())[rank]
    # A nanny gives up on a worker that dies before it has been seen to start.
    nannies = client.cluster.workers.values()
    while any(each.process and each.process.status == Status.starting for each in nannies):
        time.sleep(0.01)
    os.kill(client.run(os.getpid, workers=[address])[address], signal.SIGKILL)


def leftovers(dask_worker):
    from hornbeam.dask._participant import _participants

    names = [*dask_worker.handlers, *dask_worker.state.tasks, *_participants]
    names += [op for op in dask_worker._comms.values() if op]
    files = [name for _, _, names in os.walk(dask_worker.local_directory) for name in names]
    return [name for name in map(str, names) if "hornbeam" in name] + files + held(dask_worker)


def held(dask_worker):
    """The files in a worker's folder that it has open or mapped. Linux lists nameless ones too."""
    paths = [word for maps in Path("/proc/self").glob("maps") for word in maps.read_text().split()]
    for link in Path("/proc/self/fd").glob("*"):
        with suppress(FileNotFoundError):
            paths.append(os.readlink(link))
    return [path for path in paths if path.startswith(dask_worker.local_directory + os.sep)]


def assert_nothing_is_left(client, n_workers):
    """It also waits for workers that are being restarted."""
    deadline = time.monotonic() + 60
    while [*(left := client.run(leftovers, on_error="ignore")).values()] != [[]] * n_workers:
        assert time.monotonic() < deadline, left
        time.sleep(0.05)
