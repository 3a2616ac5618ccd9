"""Time prediction beside the peers, from one row to a million, and the start of a process.

python benches/serving.py [CASE ...] [--threads N] [--rows 1 10 ...]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import daal4py
import numpy as np
import polars as pl
from catboost import CatBoostClassifier
from hessboost.sklearn import HessboostClassifier
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

import hornbeam as hb

DATA = Path(__file__).parents[2] / "shared" / "data"
TRAINING_ROWS = 30_000
BOOSTING = {"n_estimators": 200, "max_depth": 8, "learning_rate": 0.1}
SECONDS_FOR_EACH = 0.4
MOST_BATCHES = 200

# For each contender, how it predicts, and the rows that its batches are cut from.
Contenders = dict[str, tuple[Callable[[Any], object], Any]]


@cache
def dense() -> tuple[Any, Any, Any]:
    """Training rows, their classes, and a million new rows."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((TRAINING_ROWS + 1_000_000, 28), dtype=np.float32)
    y = np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2:8].sum(axis=1) / 2 + rng.logistic(size=len(X)) > 0
    return X[:TRAINING_ROWS], y[:TRAINING_ROWS].astype(int), X[TRAINING_ROWS:]


@cache
def dense_xgboost(threads: int) -> XGBClassifier:
    return XGBClassifier(**BOOSTING, n_jobs=threads).fit(*dense()[:2])


@cache
def dense_booster(threads: int) -> hb.BoosterClassifier:
    return hb.BoosterClassifier(**BOOSTING, n_jobs=threads).fit(*dense()[:2])


def other_boosters(X: Any, y: Any, threads: int) -> dict[str, Callable[[Any], object]]:
    leaves = {"num_leaves": 2 ** BOOSTING["max_depth"], "min_child_samples": 1}
    lightgbm = LGBMClassifier(**BOOSTING, **leaves, min_child_weight=1, n_jobs=threads, verbose=-1)
    hessboost = HessboostClassifier(**BOOSTING, n_jobs=threads)
    return {
        "LightGBM": partial(lightgbm.fit(X, y).booster_.predict, num_threads=threads),
        "hessboost": partial(hessboost.fit(X, y).get_booster().predict, validate_features=False),
    }


def catboost(X: Any, y: Any, threads: int, **settings: Any) -> Callable[[Any], object]:
    quiet = {"verbose": 0, "allow_writing_files": False}
    model = CatBoostClassifier(**BOOSTING, **quiet, **settings, thread_count=threads).fit(X, y)
    return partial(model.predict_proba, thread_count=threads)


def arrays(threads: int) -> Contenders:
    """Each library serves its own model from NumPy. oneDAL and "imported" serve XGBoost's."""
    (X, y, new), xgboost = dense(), dense_xgboost(threads)
    daal4py.daalinit(threads)
    imported = hb.Model.from_xgboost(xgboost)
    predictors = {
        "hornbeam": dense_booster(threads).predict_proba,
        "hornbeam, imported": partial(imported.predict_proba, n_jobs=threads),
        "XGBoost": xgboost.get_booster().inplace_predict,
        "oneDAL": daal4py.mb.convert_model(xgboost).predict_proba,
    } | other_boosters(X, y, threads)
    return {name: (predict, new) for name, predict in predictors.items()}


def strings(name: str, target: str, threads: int) -> Contenders:
    """hornbeam reads strings. The peers get them encoded beforehand, off the clock."""
    table = pl.read_parquet(DATA / f"{name}.parquet").drop("fold")
    table = table.sample(1_000_000, with_replacement=True, seed=0).rechunk()
    new, y = table.drop(target), table[target].rank("dense").to_numpy()[:TRAINING_ROWS] - 1
    texts = [column for column, dtype in new.schema.items() if dtype == pl.String]
    new = new.with_columns(pl.col(texts).fill_null("?"))
    # Unseen levels are missing, as the peers need the categories that they were trained on.
    levels = {text: new[text][:TRAINING_ROWS].unique().sort() for text in texts}
    coded = new.with_columns(pl.col(t).cast(pl.Enum(levels[t]), strict=False) for t in texts)
    codes = coded.select(pl.all().to_physical().cast(pl.Float32)).to_numpy(order="c")
    frame = coded.to_pandas()
    for text in texts:
        frame[text] = frame[text].cat.as_unordered()
    X = frame[:TRAINING_ROWS]

    ours = hb.BoosterClassifier(**BOOSTING, n_jobs=threads).fit(new[:TRAINING_ROWS], y)
    xgboost = XGBClassifier(**BOOSTING, enable_categorical=True, n_jobs=threads).fit(X, y)
    in_place = partial(xgboost.get_booster().inplace_predict, validate_features=False)
    contenders: Contenders = {
        "hornbeam, Polars": (ours.predict_proba, new),
        "hornbeam, pandas": (ours.predict_proba, frame),
    }
    for peer, predict in ({"XGBoost": in_place} | other_boosters(X, y, threads)).items():
        contenders |= {f"{peer}, pandas": (predict, frame), f"{peer}, codes": (predict, codes)}
    predict = catboost(new[:TRAINING_ROWS].to_pandas(), y, threads, cat_features=texts)
    return contenders | {"CatBoost, objects": (predict, new.to_numpy(order="c"))}


def symmetric(threads: int) -> Contenders:
    X, y, new = dense()
    ours = hb.BoosterClassifier(**BOOSTING, grow_policy="symmetric", n_jobs=threads).fit(X, y)
    predict = catboost(X, y, threads)
    return {
        "hornbeam": (ours.predict_proba, new),
        "CatBoost": (predict, new),
        "CatBoost, by column": (predict, np.asfortranarray(new)),
    }


def forest(threads: int) -> Contenders:
    X, y, new = dense()
    families = {"hornbeam": hb.RandomForestClassifier, "scikit-learn": RandomForestClassifier}
    return {
        name: (family(n_estimators=50, n_jobs=threads).fit(X, y).predict_proba, new)
        for name, family in families.items()
    }


def best_seconds(task: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < SECONDS_FOR_EACH or (len(times) < 3 and sum(times) < 3):
        start = time.perf_counter()
        task()
        times.append(time.perf_counter() - start)
    return min(times)


def seconds_a_call(predict: Callable[[Any], object], rows: Any, size: int) -> float:
    """Batches differ, so that no branch predictor learns them."""
    count = max(1, min(MOST_BATCHES, 10_000 // size))
    batches = [rows[start : start + size] for start in range(0, count * size, size)]
    return best_seconds(lambda: [predict(batch) for batch in batches]) / count


def race(contenders: Contenders, sizes: list[int]) -> None:
    print(f"{'microseconds for rows:':24}" + "".join(f"{size:14,}" for size in sizes))
    times = {}
    for name, (predict, rows) in contenders.items():
        times[name] = np.array([1e6 * seconds_a_call(predict, rows, size) for size in sizes])
        print(f"{name:24}" + "".join(f"{each:14,.1f}" for each in times[name]), flush=True)
    ours = [name for name in times if name.startswith("hornbeam")]
    best_peer = np.min([times[name] for name in times if name not in ours], axis=0)
    for name in ours:
        print(f"{name:24}" + "".join(f"{ratio:13.1f}x" for ratio in best_peer / times[name]))


def start_up(threads: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.hornbeam")
        dense_booster(threads).save(path)
        row = dense()[2][:1].tolist()
        serve = f"import hornbeam; hornbeam.Model.load({str(path)!r}).predict({row})"
        numpy, ours = (
            best_seconds(partial(subprocess.run, [sys.executable, "-c", code], check=True))
            for code in ("import numpy", serve)
        )
    print(f"import numpy {numpy:.3f} s; import, load and predict {ours:.3f} s: {ours / numpy:.2f}x")


CASES = {
    "arrays": arrays,
    "flights": partial(strings, "flights", "delayed"),
    "adult": partial(strings, "adult", "income"),
    "symmetric": symmetric,
    "forest": forest,
    "start-up": start_up,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default, all")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 10, 1_000, 1_000_000])
    arguments = parser.parse_args()
    for case in arguments.cases or CASES:
        print(f"\n{case}, {arguments.threads} threads", flush=True)
        if contenders := CASES[case](arguments.threads):
            race(contenders, arguments.rows)


if __name__ == "__main__":
    main()
