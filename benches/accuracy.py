"""Compare held-out loss with other libraries', at equal settings, on real tables.

    python benches/accuracy.py DATA_FOLDER [NAME ...] [--family booster|forest]

The booster is compared with XGBoost and LightGBM. Forests are compared with scikit-learn, which
gets ordinal codes for categories; their loss is the Brier score or the RMSE.

The folder holds datasets.json and a Parquet file for each set, with a `fold` column. Small sets
average over their five folds; the others test on fold 0. The peers' results are cached in the
temporary folder. The exit status is 1 if a bound is missed. Needs xgboost, lightgbm, pandas and
pyarrow.
"""

import argparse
import hashlib
import json
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import log_loss, root_mean_squared_error

BOOSTER = {
    "n_estimators": 200,
    "learning_rate": 0.1,
    "max_depth": 6,
    "reg_lambda": 1.0,
    "min_child_weight": 1.0,
}
BOOSTERS: dict[str, tuple[str, dict[str, Any]]] = {
    "hornbeam": ("Booster", {}),
    "xgboost": ("XGB", {"enable_categorical": True}),
    "lightgbm": ("LGBM", {"num_leaves": 64, "min_child_samples": 1, "verbose": -1}),
}
FOREST = {"n_estimators": 200, "random_state": 0, "n_jobs": -1}
FORESTS: dict[str, dict[str, Any]] = {
    "Classifier": {"max_features": "sqrt", "min_samples_leaf": 1},
    "Regressor": {"max_features": 1 / 3, "min_samples_leaf": 5},
}
TASKS = ("binary", "multiclass", "regression")
SMALL_ROWS = 20_000
BOOSTER_SLACK = 1.02
FOREST_SLACK, FOREST_MEAN_SLACK, FOREST_SIZE = 1.03, 1.01, 0.25
EXEMPT = ("penguins",)  # the booster's loss there rests on a handful of rows
MANY_LEVELS = ("amazon_access", "flights")  # the booster is held to LightGBM's loss too

Results = dict[str, float]


@dataclass(frozen=True)
class Source:
    path: Path
    info: dict[str, Any]

    @property
    def kind(self) -> str:
        return "Regressor" if self.info["task"] == "regression" else "Classifier"

    def folds(self, library: str) -> Iterator[tuple[Any, Any, Any, Any]]:
        """The training and test features, then the training and test targets."""
        table = pl.read_parquet(self.path)
        X: Any = table.select(self.info["features"])
        y, fold = table[self.info["target"]].to_numpy(), table["fold"].to_numpy()
        if self.kind == "Classifier":
            y = np.unique(y, return_inverse=True)[1]
        if library == "sklearn":
            codes = pl.col(self.info["categorical"]).cast(pl.String).rank("dense")
            X = X.with_columns(codes).cast(pl.Float64).to_numpy()
        elif library != "hornbeam":
            X = X.to_pandas().astype(dict.fromkeys(self.info["categorical"], "category"))
        for test in (fold == k for k in range(5 if len(y) < SMALL_ROWS else 1)):
            X_train, X_test = (
                X.filter(m) if library == "hornbeam" else X[m] for m in (~test, test)
            )
            yield X_train, X_test, y[~test], y[test]


def losses(model: Any, X: Any, y: Any) -> Results:
    if not hasattr(model, "classes_"):
        rmse = float(root_mean_squared_error(y, model.predict(X)))
        return {"loss": rmse, "squared": rmse, "error": rmse**2}
    shares = model.predict_proba(X)
    return {
        "loss": float(log_loss(y, shares, labels=model.classes_)),
        "squared": float(np.square(shares - (y[:, None] == model.classes_)).sum(axis=1).mean()),
        "error": float(np.mean(model.classes_[shares.argmax(axis=1)] != y)),
    }


def run_booster(library: str, source: Source) -> Iterator[Results]:
    stem, extra = BOOSTERS[library]
    estimator = getattr(import_module(library), stem + source.kind)
    for X_train, X_test, y_train, y_test in source.folds(library):
        yield losses(estimator(**BOOSTER, **extra).fit(X_train, y_train), X_test, y_test)


def run_forest(library: str, source: Source) -> Iterator[Results]:
    is_ours = library == "hornbeam"
    module = import_module(library if is_ours else "sklearn.ensemble")
    estimator = getattr(module, "RandomForest" + source.kind)
    for X_train, X_test, y_train, y_test in source.folds(library):
        model = estimator(**FOREST, **FORESTS[source.kind]).fit(X_train, y_train)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "forest")
            if is_ours:
                model.save(path)
            else:
                with path.open("wb") as file:
                    pickle.dump(model, file)
            results = losses(model, X_test, y_test) | {"bytes": path.stat().st_size}
        if is_ours:
            # A second fit, because out-of-bag results would add to the saved size.
            model = estimator(**model.get_params() | {"oob_score": True})
            results["oob"] = model.fit(X_train, y_train).oob_error_
        yield results


def measure(
    run: Callable[[str, Source], Iterator[Results]], library: str, source: Source
) -> Results:
    """The mean over the folds. A peer is run only once."""

    def mean() -> Results:
        folds = list(run(library, source))
        return {name: fmean(fold[name] for fold in folds) for name in folds[0]}

    if library == "hornbeam":
        return mean()
    settings = [BOOSTER, BOOSTERS[library]] if run is run_booster else [FOREST, FORESTS]
    recipe = json.dumps([import_module(library).__version__, settings, SMALL_ROWS, source.info])
    key = hashlib.sha256(recipe.encode() + source.path.read_bytes()).hexdigest()[:16]
    cache = Path(
        tempfile.gettempdir(), f"hornbeam-accuracy-{library}-{source.path.stem}-{key}.json"
    )
    if not cache.exists():
        cache.write_text(json.dumps(mean()))
    return dict(json.loads(cache.read_text()))


def print_row(name: str, cells: list[float] | list[str], note: str = "") -> None:
    texts = (f"{cell:>12}" if isinstance(cell, str) else f"{cell:12.5g}" for cell in cells)
    print(f"{name:16}{''.join(texts)}{note}", flush=True)


def mean_is_within(bound: float, peer: str, ratios: list[float]) -> bool:
    if ratios:
        print(f"Geometric mean over {peer}, {len(ratios)} sets: {geometric_mean(ratios):.4f}")
    return not ratios or geometric_mean(ratios) <= bound


def compare_boosters(sources: dict[str, Source]) -> Iterator[str]:
    """Print the table, and yield what misses its bound."""
    print_row("", [*BOOSTERS, "/xgboost", "/lightgbm"])
    ratios: dict[str, list[float]] = {}
    for name, source in sources.items():
        ours, *peers = (measure(run_booster, library, source)["loss"] for library in BOOSTERS)
        over = [ours / theirs for theirs in peers]
        print_row(name, [ours, *peers, *over], "  (exempt)" if name in EXEMPT else "")
        if name not in EXEMPT:
            ratios[name] = over
            if (max(over) if name in MANY_LEVELS else over[0]) > BOOSTER_SLACK:
                yield name
    for column, (peer, names) in enumerate([("XGBoost", sources), ("LightGBM", MANY_LEVELS)]):
        if not mean_is_within(1, peer, [ratios[name][column] for name in names if name in ratios]):
            yield f"the mean over {peer}"


def compare_forests(sources: dict[str, Source]) -> Iterator[str]:
    """Likewise. Errors are the share of wrong classes, or the mean squared error."""
    print_row(
        "", ["hornbeam", "sklearn", "ratio", "/log loss", "oob error", "held out", "MB", "/pickle"]
    )
    ratios = []
    for name, source in sources.items():
        ours, theirs = (measure(run_forest, library, source) for library in ("hornbeam", "sklearn"))
        ratio, logs, size = (ours[key] / theirs[key] for key in ("squared", "loss", "bytes"))
        loss = [
            ours["squared"],
            theirs["squared"],
            ratio,
            logs if source.kind == "Classifier" else np.nan,
        ]
        print_row(name, [*loss, ours["oob"], ours["error"], ours["bytes"] / 1e6, size])
        ratios.append(ratio)
        if ratio > FOREST_SLACK:
            yield name
        if size > FOREST_SIZE:
            yield f"the size on {name}"
    if not mean_is_within(FOREST_MEAN_SLACK, "scikit-learn", ratios):
        yield "the mean over scikit-learn"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="the sets to run; all by default")
    parser.add_argument("--family", choices=["booster", "forest"], default="booster")
    arguments = parser.parse_intermixed_args()
    catalogue = json.loads((arguments.folder / "datasets.json").read_text())
    covered = [name for name, info in catalogue.items() if info["task"] in TASKS]
    if unknown := set(arguments.names) - set(covered):
        parser.error(f"no set named {', '.join(sorted(unknown))}; choose from {', '.join(covered)}")

    sources = {
        name: Source(arguments.folder / f"{name}.parquet", catalogue[name])
        for name in arguments.names or covered
    }
    missed = list((compare_forests if arguments.family == "forest" else compare_boosters)(sources))
    print(f"Missed: {', '.join(missed)}" if missed else "Every bound is met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
