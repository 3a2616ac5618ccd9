"""The jobs for which hornbeam has a target, as a multiple of the fastest peer's speed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import libraries
from libraries import OURS, CatBoost, Entries, Entry, LightGBM, Ours, XGBoostOnOneDAL
from tables import Shape, Table, generate, public


@dataclass(frozen=True)
class Workload:
    """`source` is a shape to generate, or a public table's path. `entries` takes the threads."""

    about: str
    target: float
    source: Shape | str
    rows: int
    entries: Callable[[int], Entries]
    step: str = "fit"
    y: str = "classes"

    def table(self, data: Path, seed: int = 0, scale: float = 1.0) -> Table:
        if isinstance(self.source, str):
            return public(data, self.source, seed)
        return generate(self.source, int(self.rows * scale), seed)


def boosters(rounds: int, depth: int, threads: int, kind: str = "Classifier") -> Entries:
    """With the peers that take fewer kinds of input, or other settings."""
    entries = libraries.boosters(rounds, depth, threads, kind)
    light = entries["LightGBM"]
    cat = {"iterations": rounds, "depth": depth, "learning_rate": 0.1, "l2_leaf_reg": 1.0}
    cat |= {"thread_count": threads, "verbose": 0, "allow_writing_files": False}
    hist = {"max_iter": rounds, "max_depth": depth, "max_leaf_nodes": None}
    hist |= {"l2_regularization": 1.0, "early_stopping": False}
    return entries | {
        "LightGBM, quantized": LightGBM(light.path, light.settings | {"use_quantized_grad": True}),
        "CatBoost": CatBoost(f"catboost.CatBoost{kind}", cat),
        "scikit-learn": Entry(f"sklearn.ensemble.HistGradientBoosting{kind}", hist),
    }


def on_many_levels(threads: int) -> Entries:
    """XGBoost overfits them, so LightGBM is the reference."""
    entries = boosters(200, 8, threads)
    return {name: entries[name] for name in (OURS, "LightGBM")} | entries


def sampling(share: float, threads: int) -> Entries:
    """scikit-learn's booster cannot sample rows."""
    entries = boosters(100, 8, threads)
    del entries["scikit-learn"]
    for name, entry in entries.items():
        entry.settings["subsample"] = share
        if name.startswith("LightGBM"):
            entry.settings["subsample_freq"] = 1
    return entries


def untuned(threads: int) -> Entries:
    """The other libraries' defaults are far less accurate."""
    quiet = {"thread_count": threads, "verbose": 0, "allow_writing_files": False}
    return {
        OURS: Ours("hornbeam.BoosterClassifier", {"n_jobs": threads}),
        "CatBoost": CatBoost("catboost.CatBoostClassifier", quiet),
    }


def servers(threads: int) -> Entries:
    entries = libraries.boosters(200, 8, threads)
    xgboost = entries["XGBoost"]
    return entries | {"oneDAL": XGBoostOnOneDAL(xgboost.path, xgboost.settings)}


def explainers(threads: int) -> Entries:
    entries = libraries.boosters(200, 8, threads)
    return {name: entries[name] for name in (OURS, "XGBoost", "LightGBM")}


NARROW = Shape(columns=28)
SERVED = Workload("500,000 rows through 200 trees of depth 8", 2, NARROW, 100_000, servers, "batch")
TALL = Workload(
    "1,000,000 × 28, 100 rounds of depth 8", 2.6, NARROW, 1_000_000, partial(boosters, 100, 8)
)
WORKLOADS = {
    "tall": TALL,
    "sampled": replace(
        TALL, about="The same, with `subsample=0.5`", target=3.5, entries=partial(sampling, 0.5)
    ),
    "thin": replace(
        TALL, about="The same, with `subsample=0.15`", target=4, entries=partial(sampling, 0.15)
    ),
    "untuned": replace(TALL, about="The same rows, at the defaults", target=10, entries=untuned),
    "wide": Workload(
        "50,000 × 500, 100 rounds of depth 6",
        3,
        Shape(columns=500),
        50_000,
        partial(boosters, 100, 6, kind="Regressor"),
        y="score",
    ),
    "small": Workload(
        "3,000 × 20, 200 rounds of depth 6",
        3,
        Shape(),
        3000,
        partial(boosters, 200, 6, kind="Regressor"),
        y="score",
    ),
    "sparse": Workload(
        "200,000 × 5,000 with 25 entries a row, 100 rounds of depth 6",
        3,
        Shape(columns=5000, density=0.005),
        200_000,
        partial(boosters, 100, 6),
    ),
    "flights": Workload(
        "Up to 4,037 levels, 200 rounds of depth 8", 2, "flights", 0, on_many_levels
    ),
    "covertype": Workload(
        "7 classes, 100 rounds of depth 6", 3, "covertype", 0, partial(boosters, 100, 6)
    ),
    "survey": Workload(
        "Airline ratings, 200 rounds of depth 6",
        3,
        "arena/airline_satisfaction",
        0,
        partial(boosters, 200, 6),
    ),
    "clinic": Workload(
        "Diabetes readmissions, 200 rounds of depth 6",
        3,
        "arena/diabetes_readmission",
        0,
        partial(boosters, 200, 6),
    ),
    "forest": Workload(
        "100,000 × 28, 50 whole trees", 2.5, NARROW, 100_000, partial(libraries.forests, 50, None)
    ),
    "tree": Workload("300,000 × 28, depth 12", 15, NARROW, 300_000, partial(libraries.trees, 12)),
    "AdaBoost": Workload(
        "100,000 × 28, 50 stumps", 50, NARROW, 100_000, partial(libraries.adaboost, 50)
    ),
    "gradient boosting": Workload(
        "100,000 × 28, 20 trees of depth 4",
        30,
        NARROW,
        100_000,
        partial(libraries.gradient_boosting, 20, 4),
    ),
    "predict": SERVED,
    "predict a row": replace(SERVED, about="2,000 calls, on that model", target=3, step="rows"),
    "SHAP": replace(
        SERVED, about="2,000 rows, on that model", target=10, entries=explainers, step="SHAP"
    ),
}
