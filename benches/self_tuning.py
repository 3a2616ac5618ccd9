"""Set the untuned booster beside CatBoost's defaults, or leave out parts of its search.

    python benches/self_tuning.py DATA_FOLDER [NAME ...] [--threads 2] [--fold 0] [--ablate]

The folder holds datasets.json and a Parquet file for each set, with a `fold` column. If it has
peer_quality.json, the best peer on fold 0 is the best of those results and of CatBoost's here.
The exit status is 1 if a bound is missed. Needs catboost, pandas and pyarrow.
"""

import argparse
import json
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any
from unittest import mock

import numpy as np
import polars as pl
from sklearn import metrics

import hornbeam as hb
from hornbeam._booster.tuning import search, small

TOO_SMALL = ("titanic", "penguins")  # reported, but their test folds hold too few rows to judge


@dataclass(frozen=True)
class Result:
    loss: float
    fit_seconds: float
    predict_seconds: float


class Task:
    def __init__(self, path: Path, info: dict[str, Any], fold: int) -> None:
        table, self.info = pl.read_parquet(path), info
        self.is_test = (table["fold"] == fold).to_numpy()
        self.X, self.y = table.select(info["features"]), table[info["target"]].to_numpy()
        self.has_classes = info["task"] in ("binary", "multiclass")
        if self.has_classes:
            self.y = np.unique(self.y, return_inverse=True)[1]
        self.exposure = table[info["exposure"]].to_numpy() if "exposure" in info else None

    def loss(self, predicted: Any) -> float:
        y = self.y[self.is_test]
        if self.has_classes:
            return float(-np.log(np.maximum(predicted[np.arange(len(y)), y], 1e-15)).mean())
        if self.exposure is None:
            return float(metrics.root_mean_squared_error(y, predicted))
        means = np.maximum(predicted * self.exposure[self.is_test], 1e-6)
        return float(metrics.mean_poisson_deviance(y, means))

    def run(self, model: Any, forms: list[Any]) -> Result:
        """`forms` holds the features in one or more forms. Prediction takes the quickest."""
        training, y, weights = ~self.is_test, self.y, None
        if self.exposure is not None:
            y, weights = y / self.exposure, self.exposure[training]

        def rows(X: Any, mask: Any) -> Any:
            return X.filter(mask) if isinstance(X, pl.DataFrame) else X[mask]

        X, start = rows(forms[0], training), time.perf_counter()
        model.fit(X, y[training], sample_weight=weights)
        fit_seconds = time.perf_counter() - start
        predict = model.predict_proba if self.has_classes else model.predict
        if "thread_count" in model.get_params():
            predict = partial(predict, thread_count=model.get_params()["thread_count"])
        calls = [partial(predict, rows(form, self.is_test)) for form in forms]
        seconds = min(min(timeit.repeat(call, number=1, repeat=5)) for call in calls)
        return Result(self.loss(calls[0]()), fit_seconds, seconds)

    def ours(self, threads: int, **settings: Any) -> Result:
        if self.exposure is not None:
            settings["objective"] = "poisson"
        kind = hb.BoosterClassifier if self.has_classes else hb.BoosterRegressor
        return self.run(kind(n_jobs=threads, **settings), [self.X])

    def catboost(self, threads: int) -> Result:
        import catboost

        categories = self.info["categorical"]
        kind = catboost.CatBoostClassifier if self.has_classes else catboost.CatBoostRegressor
        model = kind(thread_count=threads, cat_features=categories, allow_writing_files=False)
        model.set_params(verbose=0, **({} if self.exposure is None else {"objective": "Poisson"}))
        frame = self.X.with_columns(pl.col(categories).fill_null("nan")).to_pandas()
        coded = frame.astype(dict.fromkeys(categories, "category"))
        return self.run(model, [frame, coded if categories else frame.to_numpy(np.float32)])


def print_row(*cells: object) -> None:
    texts = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def race(tasks: dict[str, Task], recorded: dict[str, float], threads: int) -> Iterator[str]:
    """Print the table, and yield each bound that is missed."""
    print_row("Set", "Loss", "÷ best peer", "÷ CatBoost", "Seconds", "÷ CatBoost", "Prediction ÷")
    judged = []
    for name, task in tasks.items():
        ours, theirs = task.ours(threads), task.catboost(threads)
        best = min(theirs.loss, recorded.get(name, np.inf))
        losses = [ours.loss / best, ours.loss / theirs.loss]
        times = [
            ours.fit_seconds / theirs.fit_seconds,
            ours.predict_seconds / theirs.predict_seconds,
        ]
        print_row(name, ours.loss, *losses, ours.fit_seconds, *times)
        judged += [] if name in TOO_SMALL else [losses + times]
    over_best, over_catboost, fits, predictions = zip(*judged, strict=True)
    means = list(map(geometric_mean, (over_best, over_catboost, fits, predictions)))
    print_row("Geometric mean", "", *means[:2], "", *means[2:])
    bounds = {
        "mean loss": means[0] <= 0.98,
        "worst loss": max(over_best) <= 1.03,
        "sets won": sum(ratio < 1 for ratio in over_catboost) >= 0.75 * len(judged),
        "mean fit time": means[2] <= 0.2,
        "worst fit time": max(fits) <= 1,
        "prediction time": means[3] <= 2,
    }
    yield from (name for name, holds in bounds.items() if not holds)


def without(module: Any, function: str, keep: Callable[[Any], Any]) -> AbstractContextManager[Any]:
    """Pass what one step of the search returns through `keep`."""
    step = getattr(module, function)
    return mock.patch.object(module, function, lambda *args, **named: keep(step(*args, **named)))


def without_columns(is_dropped: Callable[[list[Any]], bool]) -> AbstractContextManager[Any]:
    return without(
        small, "choose_columns", lambda all_: [[c for c in x if not is_dropped(c)] for x in all_]
    )


def without_candidate(name: str) -> AbstractContextManager[Any]:
    return without(search, "candidates_for", lambda all_: [x for x in all_ if x.name != name])


def ablate(tasks: dict[str, Task], threads: int) -> None:
    parts: dict[str, tuple[AbstractContextManager[Any], dict[str, Any]]] = {
        "Nothing": (nullcontext(), {}),
        "Every derived column": (nullcontext(), {"derived_columns": []}),
        "Arithmetic": (without_columns(lambda c: c[0] in ("ratio", "product", "sum")), {}),
        "The linear column": (without_columns(lambda c: c[0] == "linear"), {}),
        "Crosses": (without_columns(lambda c: c[0] == "statistics" and len(c) > 2), {}),
        "All target statistics": (without_columns(lambda c: c[0] == "statistics"), {}),
        "Slopes": (without_columns(lambda c: c[0] == "slopes"), {}),
        "The plain shape": (without_candidate("plain"), {}),
        "The symmetric shape": (without_candidate("symmetric"), {}),
        "The deep shape": (without_candidate("deep"), {}),
        "The cautious shape": (without_candidate("cautious"), {}),
        "The mean of members": (nullcontext(), {"members": []}),
        "`split_noise`": (nullcontext(), {"split_noise": 0}),
    }
    print_row("Left out", "Loss", "Worst set", "Time")
    whole: dict[str, tuple[float, float]] = {}
    for part, (change, settings) in parts.items():
        losses, times = {}, []
        with change:
            for name, task in tasks.items():
                start = time.process_time()
                loss, seconds = task.ours(threads, **settings).loss, time.process_time() - start
                whole_loss, whole_seconds = whole.setdefault(name, (loss, seconds))
                losses[name] = loss / whole_loss
                times.append(seconds / whole_seconds)
        worst = max(losses, key=losses.__getitem__)
        mean = geometric_mean(losses.values())
        print_row(part, mean, f"{losses[worst]:.3f} `{worst}`", geometric_mean(times))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="the sets to run; all by default")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--fold", type=int, default=0, help="the one to test on")
    parser.add_argument("--ablate", action="store_true")
    options = parser.parse_intermixed_args()
    catalogue = json.loads((options.folder / "datasets.json").read_text())
    names = options.names or [name for name in catalogue if catalogue[name]["task"] != "ranking"]
    tasks = {x: Task(options.folder / f"{x}.parquet", catalogue[x], options.fold) for x in names}
    # The first fit of a process pays for imports.
    hb.BoosterRegressor(n_estimators=1).fit(pl.DataFrame({"x": [0, 1], "y": [0, 1]}), "y")
    if options.ablate:
        ablate({x: task for x, task in tasks.items() if x not in TOO_SMALL}, options.threads)
        return 0

    recorded, path = {}, options.folder / "peer_quality.json"
    if path.exists() and options.fold == 0:
        results = json.loads(path.read_text())["results"].items()
        recorded = {x: min(peer["loss"] for peer in of["peers"].values()) for x, of in results}
    missed = list(race(tasks, recorded, options.threads))
    print(f"Missed: {', '.join(missed)}" if missed else "Every bound is met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
