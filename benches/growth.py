"""The untuned booster's loss and time as a table of users and items grows.

python benches/growth.py [--rows 250000 1000000] [--where memory|disk|dask]

Each fit runs in a process of its own, which reads Parquet files. Equal digests mean equal models.
"""

import argparse
import hashlib
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
from beyond_memory import peak_megabytes
from sklearn.metrics import log_loss

import hornbeam as hb

N_USERS, N_ITEMS, FILE_ROWS = 100_000, 10_000, 250_000


def visits(n_rows: int, seed: int) -> pl.DataFrame:
    """Users and items have effects of their own, as do a ratio, the hour and the weekday."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    of_user, of_item = fixed.normal(size=N_USERS), fixed.normal(size=N_ITEMS)
    user, item = ((count * rng.random(n_rows) ** 2).astype(int) for count in (N_USERS, N_ITEMS))
    price, income = rng.lognormal(size=(2, n_rows))
    hours = rng.uniform(0, 24 * 700, n_rows)
    score = 0.8 * of_user[user] + 0.6 * of_item[item] + np.sin(3 * np.log(price / income))
    score += 0.5 * np.sin(hours * np.pi / 12) + 0.5 * (hours // 24 % 7 > 4)
    table = {
        "user": user,
        "item": item,
        "price": price,
        "income": income,
        "noise": rng.random(n_rows),
    }
    return pl.DataFrame(table).with_columns(
        pl.format("user{}", "user").alias("user"),
        pl.format("item{}", "item").alias("item"),
        at=pl.Series((hours * 3.6e9).astype(int)).cast(pl.Datetime("us")),
        bought=rng.logistic(size=n_rows) < score,
    )


def fit(files: list[str], where: str, folder: Path) -> str:
    model, start = hb.BoosterClassifier(), time.perf_counter()
    if where == "dask":
        from distributed import Client

        from hornbeam import dask

        with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
            dask.fit(model, files, "bought", client=client)
    elif where == "disk":
        model.set_params(memory_limit="512MB").fit(pl.scan_parquet(files), "bought")
    else:
        model.fit(pl.read_parquet(files), "bought")
    seconds, peak = time.perf_counter() - start, peak_megabytes()
    model.model_.save(folder / "model")
    digest = hashlib.sha256((folder / "model").read_bytes()).hexdigest()[:12]
    test = visits(200_000, 1)
    return (
        f"loss {log_loss(test['bought'], model.predict_proba(test)):.4f}, {seconds:.1f} s, "
        f"peak {peak:.0f} MB, "
        f"{model.settings_['n_estimators']} rounds, digest {digest}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[FILE_ROWS << at for at in range(6)])
    parser.add_argument(
        "--where", nargs="+", default=["memory"], choices=["memory", "disk", "dask"]
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        files = [f"{name}/{at}.parquet" for at in range(max(args.rows) // FILE_ROWS)]
        for at, path in enumerate(files):
            visits(FILE_ROWS, 2 + at).write_parquet(path)
        for n_rows in args.rows:
            for where in args.where:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    result = pool.submit(fit, files[: n_rows // FILE_ROWS], where, Path(name))
                    print(f"{n_rows:>10,} rows, {where}: {result.result()}", flush=True)


if __name__ == "__main__":
    main()
