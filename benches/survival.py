"""Compare the time and memory of Cox and AFT fits with XGBoost's, at equal settings.

    python benches/survival.py [--rows 500000] [--rounds 50] [--threads N]

Each fit runs in a process of its own, on generated rows whose times are all distinct. Its memory is
the rise in that process's peak. The exit status is 1 unless each of our fits is 3 times as fast in
no more memory. Needs xgboost.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

import hornbeam

Array = NDArray[Any]

SETTINGS: dict[str, Any] = {"learning_rate": 0.1, "max_depth": 6, "max_bin": 255}
N_FEATURES, N_TEST, SPEEDUP = 28, 20_000, 3


def subjects(n_rows: int, seed: int) -> tuple[Array, Array, Array]:
    """Weibull times, of which about two in five are censored."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, N_FEATURES), np.float32)
    risk = X[:, :8].sum(axis=1) / 4 + X[:, 0] * X[:, 8] / 2 + np.sin(2 * X[:, 9])
    ends, stops = rng.weibull(1.5, n_rows) * np.exp(-risk / 1.5), rng.exponential(2, n_rows)
    return X, np.minimum(ends, stops), ends <= stops


def fit(library: str, objective: str, options: argparse.Namespace) -> tuple[float, float, float]:
    """The seconds, the megabytes, and Harrell's C on new rows."""
    X, times, event = subjects(options.rows, 0)
    settings = SETTINGS | {"n_jobs": options.threads}
    settings |= {"aft_loss_distribution_scale": 1.0} if objective == "aft" else {}
    ours = hornbeam.BoosterSurvival(objective=objective, n_estimators=options.rounds, **settings)
    before, start = peak_megabytes(), time.perf_counter()
    if library == "hornbeam":
        ours.fit(X, times, event=event)
    else:
        labels: dict[str, Any] = {"label": np.where(event, times, -times)}
        if objective == "aft":
            upper = np.where(event, times, np.inf)
            labels = {"label_lower_bound": times, "label_upper_bound": upper}
        data = xgboost.QuantileDMatrix(X, max_bin=255, nthread=options.threads, **labels)
        settings["objective"] = f"survival:{objective}"
        theirs = xgboost.train(settings, data, options.rounds)
    seconds, megabytes = time.perf_counter() - start, peak_megabytes() - before

    X, times, event = subjects(N_TEST, 1)
    if library == "hornbeam":
        risks = ours.predict(X)
    else:
        risks = theirs.inplace_predict(X) * (-1 if objective == "aft" else 1)
    first = np.flatnonzero(event)[:1000, None]
    return seconds, megabytes, float(np.mean((risks[first] > risks)[times[first] < times]))


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--threads", type=int, default=1)
    options, missed = parser.parse_args(), False
    for objective in ("cox", "aft"):
        found = []
        for library in ("hornbeam", "xgboost"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds, megabytes, c = pool.submit(fit, library, objective, options).result()
            print(f"{objective} {library:9} {seconds:6.2f} s {megabytes:5.0f} MB  C {c:.4f}")
            found.append((seconds, megabytes))
        (our_seconds, our_memory), (their_seconds, their_memory) = found
        print(f"{objective} is {their_seconds / our_seconds:.1f} times as fast")
        missed |= their_seconds < SPEEDUP * our_seconds or our_memory > their_memory
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
