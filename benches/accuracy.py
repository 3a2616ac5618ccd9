"""Compare held-out loss with XGBoost's and LightGBM's, at equal settings, on real tables.

    python benches/accuracy.py DATA_FOLDER [NAME ...]

The folder holds datasets.json and a Parquet file for each set, with a `fold` column. Small sets
average over their five folds; the others test on fold 0. The peers' losses are cached in the
temporary folder. The exit status is 1 if a bound is missed. Needs xgboost, lightgbm, pandas and
pyarrow.
"""

import argparse
import hashlib
import json
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import log_loss, root_mean_squared_error

SETTINGS = {
    "n_estimators": 200,
    "learning_rate": 0.1,
    "max_depth": 6,
    "reg_lambda": 1.0,
    "min_child_weight": 1.0,
}
LIBRARIES: dict[str, tuple[str, dict[str, Any]]] = {
    "hornbeam": ("Booster", {}),
    "xgboost": ("XGB", {"enable_categorical": True}),
    "lightgbm": ("LGBM", {"num_leaves": 64, "min_child_samples": 1, "verbose": -1}),
}
TASKS = ("binary", "multiclass", "regression")
SMALL_ROWS = 20_000
SLACK = 1.02
EXEMPT = ("penguins",)  # its loss rests on a handful of rows
MANY_LEVELS = ("amazon_access", "flights")  # held to LightGBM's loss too


def held_out_loss(library: str, path: Path, info: dict[str, Any]) -> float:
    table = pl.read_parquet(path)
    X: Any = table.select(info["features"])
    y, fold = table[info["target"]].to_numpy(), table["fold"].to_numpy()
    classify = info["task"] != "regression"
    if classify:
        y = np.unique(y, return_inverse=True)[1]
    if library != "hornbeam":
        X = X.to_pandas().astype(dict.fromkeys(info["categorical"], "category"))

    stem, extra = LIBRARIES[library]
    estimator = getattr(import_module(library), stem + ("Classifier" if classify else "Regressor"))

    def fold_loss(test: Any) -> float:
        X_train, X_test = (X.filter(m) if library == "hornbeam" else X[m] for m in (~test, test))
        model = estimator(**SETTINGS, **extra).fit(X_train, y[~test])
        if classify:
            return float(log_loss(y[test], model.predict_proba(X_test), labels=np.unique(y)))
        return float(root_mean_squared_error(y[test], model.predict(X_test)))

    return fmean(fold_loss(fold == k) for k in range(5 if len(y) < SMALL_ROWS else 1))


def peer_loss(library: str, path: Path, info: dict[str, Any]) -> float:
    version = import_module(library).__version__
    recipe = json.dumps([version, SETTINGS, LIBRARIES[library], SMALL_ROWS, info]).encode()
    key = hashlib.sha256(recipe + path.read_bytes()).hexdigest()[:16]
    cache = Path(tempfile.gettempdir(), f"hornbeam-accuracy-{library}-{path.stem}-{key}")
    if not cache.exists():
        cache.write_text(repr(held_out_loss(library, path, info)))
    return float(cache.read_text())


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="the sets to run; all by default")
    arguments = parser.parse_args()
    catalogue = json.loads((arguments.folder / "datasets.json").read_text())
    covered = [name for name, info in catalogue.items() if info["task"] in TASKS]
    if unknown := set(arguments.names) - set(covered):
        parser.error(f"no set named {', '.join(sorted(unknown))}; choose from {', '.join(covered)}")

    headings = [*LIBRARIES, "/xgboost", "/lightgbm"]
    print(f"{'':16}" + "".join(f"{heading:>12}" for heading in headings))
    ratios: dict[str, list[float]] = {}
    missed = []
    for name in arguments.names or covered:
        source = arguments.folder / f"{name}.parquet", catalogue[name]
        ours = held_out_loss("hornbeam", *source)
        peers = [peer_loss(library, *source) for library in ("xgboost", "lightgbm")]
        over = [ours / theirs for theirs in peers]
        cells = [f"{loss:12.5g}" for loss in (ours, *peers)] + [f"{x:12.4f}" for x in over]
        print(f"{name:16}{''.join(cells)}{'  (exempt)' if name in EXEMPT else ''}", flush=True)
        if name not in EXEMPT:
            ratios[name] = over
            if (max(over) if name in MANY_LEVELS else over[0]) > SLACK:
                missed.append(name)

    for column, (peer, names) in enumerate([("XGBoost", covered), ("LightGBM", MANY_LEVELS)]):
        if chosen := [ratios[name][column] for name in names if name in ratios]:
            mean = geometric_mean(chosen)
            print(f"Geometric mean over {peer}, {len(chosen)} sets: {mean:.4f}")
            if mean > 1:
                missed.append(f"the mean over {peer}")
    print(f"Missed: {', '.join(missed)}" if missed else "Every bound is met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
