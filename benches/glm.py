"""Times linear, logistic and Poisson fits with a summary, beside statsmodels and scikit-learn.

Each of scikit-learn's solvers gets the loosest tolerance at which it reaches the same deviance, to
one part in 10⁹, and computes no standard errors. Run: python benches/glm.py [--scale 4]
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import statsmodels.api as sm
from scipy import special
from sklearn import linear_model, metrics

import hornbeam as hb

SHAPES = {"tall": (200_000, 25), "wide": (6_000, 400)}
SOLVERS = ("lbfgs", "newton-cholesky", "newton-cg")


def make_table(n_rows, n_columns, correlation):
    """Standardised columns, each correlated with its neighbour, and a target for each family."""
    random = np.random.default_rng(0)
    X = random.standard_normal((n_columns, n_rows))
    for at in range(1, n_columns):
        X[at] = correlation * X[at - 1] + np.sqrt(1 - correlation**2) * X[at]
    X = np.ascontiguousarray(X.T)
    score = X @ random.standard_normal(n_columns)
    score /= score.std()
    return X, {
        "gaussian": score + random.standard_normal(n_rows),
        "binomial": (random.random(n_rows) < special.expit(score - 0.5)).astype(float),
        "poisson": random.poisson(np.exp(score / 2)).astype(float),
    }


def deviance(family, model, X, y):
    if family == "binomial":
        return metrics.log_loss(y, model.predict_proba(X))
    return metrics.mean_tweedie_deviance(y, model.predict(X), power=int(family == "poisson"))


def ours(family, X, y):
    kinds = {"gaussian": hb.LinearRegression, "binomial": hb.LogisticRegression}
    model = kinds.get(family, partial(hb.GLM, family))().fit(X, y)
    model.summary()
    return model


def statsmodels(family, X, y):
    """Its own class for each family, which is quicker than its GLM."""
    if family == "gaussian":
        result = sm.OLS(y, X).fit()
    else:
        result = (sm.Logit if family == "binomial" else sm.Poisson)(y, X).fit(disp=False)
    return result.params, result.bse, result.pvalues, result.conf_int()


def scikit_learn(family, X, y, best):
    """The fits that reach the deviance `best`, by solver."""
    kind = {
        "gaussian": partial(linear_model.TweedieRegressor, power=0, alpha=0),
        "binomial": partial(linear_model.LogisticRegression, C=np.inf),
        "poisson": partial(linear_model.PoissonRegressor, alpha=0),
    }[family]
    fits = {"lstsq": linear_model.LinearRegression()} if family == "gaussian" else {}
    for solver in SOLVERS:
        for tol in (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8):
            try:
                model = kind(solver=solver, tol=tol, max_iter=1000).fit(X, y)
            except ValueError:  # Older versions lack some solvers.
                break
            if deviance(family, model, X, y) <= best * (1 + 1e-9):
                fits[solver] = model
                break
    return {solver: partial(model.fit, X, y) for solver, model in fits.items()}


def seconds(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows")
    parser.add_argument("--correlation", type=float, default=0.7, help="of neighbouring columns")
    parser.add_argument("--repeats", type=int, default=3, help="the best time is kept")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    print("| Table | Family | hornbeam | statsmodels | scikit-learn's best |")
    print("| --- | --- | --- | --- | --- |")
    for name, (n_rows, n_columns) in SHAPES.items():
        X, targets = make_table(int(n_rows * options.scale), n_columns, options.correlation)
        with_constant = sm.add_constant(X)
        for family, y in targets.items():
            runs = {"hornbeam": partial(ours, family, X, y)}
            peers = scikit_learn(family, X, y, deviance(family, runs["hornbeam"](), X, y))
            runs |= peers | {"statsmodels": partial(statsmodels, family, with_constant, y)}
            times = {
                key: min(seconds(run) for _ in range(options.repeats)) for key, run in runs.items()
            }
            own, solver = times["hornbeam"], min(peers, key=times.get)
            others = [f"{times[k]:.3f} s ({times[k] / own:.1f}×)" for k in ("statsmodels", solver)]
            shape = f"{name}, {len(X):,} × {n_columns}"
            print(
                f"| {shape} | {family} | {own:.3f} s | {' | '.join(others)}, {solver} |", flush=True
            )


if __name__ == "__main__":
    main()
