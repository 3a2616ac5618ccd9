"""Time SHAP values and partial dependence beside XGBoost's, the shap package's and scikit-learn's.

python benches/shap_values.py [TRAINING_ROWS] [THREADS]

The booster is XGBoost's own, imported. Each library grows its own forest, with equal settings.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import shap
import xgboost
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import partial_dependence

import hornbeam as hb

COLUMNS = 28
REPEATS = 3


def race(name: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    best = np.full((2, 2), np.inf)
    for _ in range(REPEATS):
        for side, run in enumerate((ours, theirs)):
            wall, cpu = time.perf_counter(), time.process_time()
            run()
            spent = time.perf_counter() - wall, time.process_time() - cpu
            best[side] = np.minimum(best[side], spent)
    wall, cpu = best[1] / best[0]
    print(f"{name:34}{best[0, 0] * 1e3:10.2f}{best[1, 0] * 1e3:10.2f}{wall:8.1f}x{cpu:8.1f}x")


def main(rows: int = 100_000, threads: int = 2) -> None:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, COLUMNS), dtype=np.float32)
    y = np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2:8].sum(axis=1) / 2 + rng.logistic(size=rows)
    print(f"{'milliseconds':34}{'hornbeam':>10}{'peer':>10}{'ratio':>9}{'in CPU':>9}")

    peer = xgboost.XGBClassifier(n_estimators=200, max_depth=8, n_jobs=threads).fit(X, y > 0)
    with tempfile.TemporaryDirectory() as folder:
        peer.save_model(Path(folder) / "model.json")
        model = hb.Model.from_xgboost(Path(folder) / "model.json")

    def contributions(X: np.ndarray, option: str) -> object:
        return peer.get_booster().predict(xgboost.DMatrix(X, nthread=threads), **{option: True})

    for name, method, option, sizes in [
        ("values", model.shap_values, "pred_contribs", (1, 10, 1000)),
        ("interactions", model.shap_interaction_values, "pred_interactions", (1, 200)),
    ]:
        for n in sizes:
            ours, theirs = (
                partial(method, X[:n], n_jobs=threads),
                partial(contributions, X[:n], option),
            )
            race(f"booster {name}, {n:,} rows", ours, theirs)
    race(
        "partial dependence, 2,000 rows",
        partial(model.partial_dependence, X[:2000], 0, n_jobs=threads),
        partial(partial_dependence, peer, X[:2000], [0], method="brute"),
    )

    settings = {"n_estimators": 20, "max_features": 1 / 3, "min_samples_leaf": 5, "n_jobs": threads}
    X, y = X[: rows // 5], y[: rows // 5]
    forest = hb.RandomForestRegressor(**settings).fit(X, y)
    explainer = shap.TreeExplainer(RandomForestRegressor(**settings, random_state=0).fit(X, y))
    for n in 1, 64:
        theirs = partial(explainer.shap_values, X[:n], check_additivity=False)
        race(f"forest values, {n} rows", partial(forest.shap_values, X[:n]), theirs)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
