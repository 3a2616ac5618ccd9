"""Measure training beyond memory. Linux only.

python benches/beyond_memory.py peak FOLDER [--rows 50000000]
python benches/beyond_memory.py race FOLDER [--rows 10000000]
python benches/beyond_memory.py sizes DATA_FOLDER

`peak` trains from Parquet within a limit, on all the rows and on a tenth. `race` times shards
against XGBoost's external memory, and against our own fit in memory. Both write rows of 28 float32
features to FOLDER, 110 MB for each million, and reuse those that they find there. Each fit has a
fresh process, and is timed from the scan to the model, with its temporary files in FOLDER.
`sizes` sets the shards of each set in DATA_FOLDER/datasets.json against its size as float32.
"""

import argparse
import json
import multiprocessing
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import hornbeam as hb

N_FEATURES, ROWS_IN_A_FILE, HELD_OUT_ROWS = 28, 500_000, 200_000
DEPTH, RATE = 8, 0.1
LIMIT, MOST_MEGABYTES, LEAST_SPEED_UP = "512MB", 1200, 4
# The first leaves room for a block on each of two threads. With the second, nothing is kept.
SMALL_LIMITS = ("160MB", "16MB")


class Result(NamedTuple):
    seconds: float
    megabytes: float
    loss: float


def make_rows(n_rows: int, seed: int) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((N_FEATURES, n_rows), dtype=np.float32)
    signal = np.sin(2 * x[:10]).sum(axis=0) / 2 + x[10] * x[11] + np.abs(x[12]) * x[13]
    label = (signal + rng.logistic(size=n_rows) > 0).astype(np.int8)
    return pl.DataFrame({f"x{i}": column for i, column in enumerate(x)} | {"label": label})


def write_files(folder: Path, n_rows: int) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for seed, start in enumerate(range(0, n_rows, ROWS_IN_A_FILE), 1):
        size = min(ROWS_IN_A_FILE, n_rows - start)
        paths.append(folder / f"rows-{seed}-{size}.parquet")
        if not paths[-1].exists():
            make_rows(size, seed).write_parquet(folder / "partial")
            (folder / "partial").rename(paths[-1])
    return paths


def fit_ours(paths: list[Path], rounds: int, threads: int, limit: str | None):
    model = hb.BoosterClassifier(
        n_estimators=rounds, max_depth=DEPTH, learning_rate=RATE, n_jobs=threads, memory_limit=limit
    )
    model.fit(pl.scan_parquet(paths) if limit else pl.read_parquet(paths), "label")
    return lambda X: model.predict_proba(X)[:, 1]


def fit_xgboost(paths: list[Path], rounds: int, threads: int):
    import xgboost as xgb

    class Files(xgb.DataIter):
        def reset(self) -> None:
            self.left = iter(paths)

        def next(self, input_data) -> bool:
            if (path := next(self.left, None)) is not None:
                table = pl.read_parquet(path)
                input_data(data=table.drop("label").to_numpy(order="c"), label=table["label"])
            return path is not None

    files = Files(cache_prefix=os.path.join(os.environ["TMPDIR"], "xgboost"))
    files.reset()
    settings = {"objective": "binary:logistic", "max_depth": DEPTH, "eta": RATE, "nthread": threads}
    model = xgb.train(settings, xgb.ExtMemQuantileDMatrix(files, nthread=threads), rounds)
    return lambda X: model.inplace_predict(X.to_numpy())


def peak_megabytes() -> float:
    return int(re.search(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())[1]) * 1.024e-3


def measure(fit, *arguments) -> Result:
    # Neither library's import is timed.
    __import__("xgboost" if fit is fit_xgboost else hb.BoosterClassifier.__module__)
    start = time.perf_counter()
    predict = fit(*arguments)
    seconds = time.perf_counter() - start
    megabytes = peak_megabytes()
    held = make_rows(HELD_OUT_ROWS, 0)
    chance = predict(held.drop("label"))
    loss = -np.log(np.where(held["label"], chance, 1 - chance), dtype=np.float64).mean()
    return Result(seconds, megabytes, loss)


def run(name: str, folder: Path, fit, *arguments) -> Result:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        os.environ["TMPDIR"] = scratch
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            result = process.submit(measure, fit, *arguments).result()
    print(
        f"{name:<28} {result.seconds:7.1f} s   peak {result.megabytes:6,.0f} MB   "
        f"held-out log loss {result.loss:.5f}",
        flush=True,
    )
    return result


def peak(folder: Path, n_rows: int, *common: int) -> bool:
    whole, tenth = (
        run(f"{n:,} rows, {LIMIT}", folder, fit_ours, write_files(folder, n), *common, LIMIT)
        for n in (n_rows, n_rows // 10)
    )
    return tenth.megabytes <= whole.megabytes < MOST_MEGABYTES


def race(folder: Path, n_rows: int, *common: int) -> bool:
    arguments = write_files(folder, n_rows), *common
    limits = (LIMIT, *SMALL_LIMITS)
    shards = [run(f"shards, {limit}", folder, fit_ours, *arguments, limit) for limit in limits]
    rival = run("XGBoost, external memory", folder, fit_xgboost, *arguments)
    memory = run("in memory", folder, fit_ours, *arguments, None)
    for limit, ours in zip(limits, shards, strict=True):
        print(
            f"With {limit}: {rival.seconds / ours.seconds:.2f}× XGBoost's speed, and "
            f"{ours.seconds / memory.seconds:.2f}× our time in memory."
        )
    is_same = all(ours.loss == memory.loss for ours in shards)
    return is_same and rival.seconds >= LEAST_SPEED_UP * shards[0].seconds


def sizes(folder: Path) -> None:
    print("| Set | Rows | Features | As float32 | Shards | Times smaller |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for name, info in json.loads((folder / "datasets.json").read_text()).items():
        data = hb.Dataset(
            pl.scan_parquet(folder / f"{name}.parquet"),
            info["target"],
            features=info["features"],
            categorical_features=info["categorical"],
        )
        # Both sizes include the target.
        n_features = len(info["features"])
        plain = 4 * data.n_rows * (n_features + 1)
        print(
            f"| {name} | {data.n_rows:,} | {n_features} | {plain / 1e3:,.0f} kB | "
            f"{data.n_bytes / 1e3:,.0f} kB | {plain / data.n_bytes:.1f} |"
        )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["peak", "race", "sizes"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    given = parser.parse_args()
    if given.what == "sizes":
        sizes(given.folder)
        return 0
    os.environ["POLARS_MAX_THREADS"] = str(given.threads)
    bench, n_rows = (peak, 50_000_000) if given.what == "peak" else (race, 10_000_000)
    is_met = bench(given.folder, given.rows or n_rows, given.rounds, given.threads)
    print("Every bound is met." if is_met else "A bound is missed.")
    return not is_met


if __name__ == "__main__":
    sys.exit(main())
