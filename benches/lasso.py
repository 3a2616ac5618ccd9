"""Time the cross-validated lasso beside scikit-learn's, on the same alphas, folds and threads.

python benches/lasso.py [THREADS]

The gap is the duality gap of the model that is kept, as a share of the target's variance: a bound
on how far it is from the exact solution.
"""

import sys
import time
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from hornbeam import Lasso

# Rows, columns, and the least alpha as a share of the greatest, as glmnet sets it.
TABLES = {"tall": (100_000, 100, 1e-4), "wide": (300, 3_000, 1e-2)}
REPEATS = 2


def table(rows: int, columns: int) -> tuple[Any, Any]:
    """Neighbouring columns have a correlation of 0.5, and twenty of them matter."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((columns, rows))
    for column in range(1, columns):
        X[column] = 0.5 * X[column - 1] + np.sqrt(0.75) * X[column]
    y = rng.standard_normal(20) @ X[rng.choice(columns, 20, replace=False)]
    return X.T.copy(), y + 2 * rng.standard_normal(rows)


def gap(model: Any, X: Any, y: Any) -> float:
    residuals = y - model.predict(X)
    dual = residuals * min(1, model.alpha_ * len(y) / np.abs(residuals @ X).max())
    primal = np.mean(residuals**2) / 2 + model.alpha_ * np.abs(model.coef_).sum()
    return float((primal - np.mean(dual * (y - dual / 2))) / y.var())


def main(threads: int = 2) -> None:
    warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn")
    print(f"100 alphas, 10 folds, {threads} threads")
    print(
        f"{'table':22}{'library':14}{'seconds':>8}{'CPU':>8}{'alpha':>10}{'CV error':>10}{'gap':>9}"
    )
    for name, (rows, columns, least) in TABLES.items():
        X, y = table(rows, columns)
        alphas = np.abs((y - y.mean()) @ X).max() / rows * np.geomspace(1, least, 100)
        shared = {"cv": list(KFold(10).split(X)), "n_jobs": threads}
        models = {
            "hornbeam": Lasso(alphas, standardize=False, **shared),
            "scikit-learn": LassoCV(alphas=alphas, **shared),
        }
        label, times = f"{name}, {rows:,} × {columns:,}", []
        for library, model in models.items():
            runs = []
            for _ in range(REPEATS):
                wall, cpu = time.perf_counter(), time.process_time()
                with threadpool_limits(threads):
                    model.fit(X, y)
                runs.append((time.perf_counter() - wall, time.process_time() - cpu))
            times.append(np.min(runs, axis=0))
            errors = model.path_["cv_error"] if library == "hornbeam" else model.mse_path_.mean(1)
            print(
                f"{label:22}{library:14}{times[-1][0]:8.2f}{times[-1][1]:8.2f}"
                f"{model.alpha_:10.5f}{errors.min():10.5f}{gap(model, X, y):9.0e}"
            )
        wall, cpu = times[1] / times[0]
        print(f"{label:22}{'ratio':14}{wall:7.1f}x{cpu:7.1f}x")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
