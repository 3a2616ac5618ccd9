"""Time the exact and approximate searches beside XGBoost's, at equal settings, in one run.

python benches/tree_methods.py [ROWS] [THREADS] [ROUNDS]
"""

import sys
import time
from typing import Any

import numpy as np
from sklearn.metrics import log_loss
from xgboost import XGBClassifier

from hornbeam import BoosterClassifier

COLUMNS = 28
REPEATS = 2
METHODS: dict[str, dict[str, Any]] = {
    "exact": {"tree_method": "exact"},
    "approx, 33 bins": {"tree_method": "approx", "max_bin": 33},
    "approx, 256 bins": {"tree_method": "approx", "max_bin": 256},
}


def main(rows: int = 200_000, threads: int = 2, rounds: int = 20) -> None:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2 * rows, COLUMNS), dtype=np.float32)
    y = np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2:8].sum(axis=1) / 2 + rng.logistic(size=len(X)) > 0
    print(f"{rows:,} rows, {COLUMNS} columns, {rounds} rounds of depth 6, {threads} threads")
    print(f"{'method':18}{'library':10}{'seconds':>9}{'CPU':>9}{'held-out loss':>15}")
    for name, settings in METHODS.items():
        times = []
        for library, booster in (("hornbeam", BoosterClassifier), ("XGBoost", XGBClassifier)):
            model = booster(n_estimators=rounds, max_depth=6, n_jobs=threads, **settings)
            runs = []
            for _ in range(REPEATS):
                wall, cpu = time.perf_counter(), time.process_time()
                model.fit(X[:rows], y[:rows])
                runs.append((time.perf_counter() - wall, time.process_time() - cpu))
            times.append(np.min(runs, axis=0))
            loss = log_loss(y[rows:], model.predict_proba(X[rows:]))
            print(f"{name:18}{library:10}{times[-1][0]:9.2f}{times[-1][1]:9.2f}{loss:15.4f}")
        wall, cpu = times[1] / times[0]
        print(f"{name:18}{'ratio':10}{wall:8.1f}x{cpu:8.1f}x")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
