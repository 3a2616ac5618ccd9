"""Time each estimator's fit, prediction, SHAP values, saving and loading beside the fastest peer.

    python benches/suite [--rows 1000 1000000] [--family NAME ...] [--shape NAME ...]

Each figure is the fastest peer's time over ours, on the same input in the same form. A peer that
cannot take an input is left out. One whose fit takes over four seconds is timed on a table's first
form only, and keeps those times. The exit status is 1 if we are behind anywhere.
Needs xgboost, lightgbm, hessboost, scikit-learn-intelex, shap, pandas and pyarrow.
"""

import argparse
import itertools
import math
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from libraries import ON_EVERY_SHAPE, OURS, REGRESSIONS, Entry, boosters, families
from tables import FORMS, SHAPES, TEST_ROWS, Table, forms_of, generate
from threadpoolctl import threadpool_limits

STEPS = ("fit", "predict", "SHAP", "save", "load")
EXPLAINED_ROWS = 1000
LARGE_ROWS = 10_000
SLOW_SECONDS = 4.0
ENOUGH_SECONDS = 0.15

# Seconds by step, and the held-out "error".
Times = dict[str, float]


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    """The best time of a few calls, or of one if that is long, and the result."""
    times: list[float] = []
    while not times or (sum(times) < ENOUGH_SECONDS and len(times) < 30) or len(times) == 1:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        if times[0] > 1:
            break
    return min(times), result


def measure(entry: Entry, table: Table, y: Any, form: str, with_files: bool) -> Times:
    # One conversion of all the rows gives every part the same categories.
    whole = FORMS[form](table.X) if form == "pandas" else table.X
    X, test, few = (
        part if form == "pandas" else FORMS[form](part)
        for part in (whole[:-TEST_ROWS], whole[-TEST_ROWS:], whole[:EXPLAINED_ROWS])
    )
    times: Times = {}
    times["fit"], model = timed(lambda: entry.fit(X, y[:-TEST_ROWS]))
    times["predict"], _ = timed(lambda: entry.predict(model, X))
    predicted, truth = np.asarray(entry.predict(model, test)), y[-TEST_ROWS:]
    if predicted.ndim == 2:
        # The Brier score, of which XGBoost's one column for two classes gives half.
        times["error"] = np.mean((predicted - np.eye(predicted.shape[1])[truth]) ** 2)
    else:
        times["error"] = np.mean((predicted - truth) ** 2)
    # Not every model of every library can be explained.
    with suppress(AttributeError if entry.path.startswith(OURS) else Exception):
        explain = entry.explainer(model)
        times["SHAP"], _ = timed(lambda: explain(few))
    if with_files:
        with tempfile.TemporaryDirectory() as folder:
            times["save"], _ = timed(lambda: entry.save(model, Path(folder, "model")))
            times["load"], _ = timed(lambda: entry.load(Path(folder, "model")))
    return times


def race(entries: dict[str, Entry], table: Table, y: Any, forms: list[str]) -> Iterator[Any]:
    """For each form: our times, and each peer's."""
    peers: dict[str, Times] = {}
    for at, form in enumerate(forms):
        ours = measure(entries[OURS], table, y, form, with_files=at == 0)
        for name in [name for name in entries if name != OURS] if at == 0 else list(peers):
            if at == 0 or peers[name]["fit"] < SLOW_SECONDS:
                with suppress(Exception):
                    peers[name] = measure(entries[name], table, y, form, with_files=at == 0)
        yield form, ours, peers


def ratios(ours: Times, peers: dict[str, Times]) -> dict[str, float]:
    best = {step: min((x[step] for x in peers.values() if step in x), default=0) for step in ours}
    return {step: best[step] / ours[step] for step in STEPS if best.get(step)}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 1_000_000])
    parser.add_argument("--family", nargs="+", choices=families(False, None, 1))
    parser.add_argument("--shape", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--form", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", action="store_true", help="also print our own times")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    # The limit reaches only the libraries that are loaded.
    for module in ("lightgbm", "scipy.linalg", "sklearn.ensemble", "xgboost"):
        import_module(module)
    threadpool_limits(options.threads)

    print(f"| Rows | Table | Estimator | Form | {' | '.join(STEPS)} | Fastest fit | Error ÷ its |")
    print("| --- " * (6 + len(STEPS)) + "|")
    worst = math.inf
    for asked, name in itertools.product(options.rows, options.shape):
        shape, forms = SHAPES[name], [form for form in forms_of(name) if form in options.form]
        n_rows = min(asked, shape.most_rows)
        for family, entries in families(asked >= LARGE_ROWS, shape.depth, options.threads).items():
            is_met = name in ("usual", "sparse") or family in ON_EVERY_SHAPE
            if shape.columns > 1000 and family == "booster":
                entries = boosters(5, 6, options.threads)
            if not is_met or family not in (options.family or [family]):
                continue
            table = generate(shape, n_rows, options.seed)
            y = table.score if family in REGRESSIONS else table.classes
            for form, ours, peers in race(entries, table, y, forms):
                found = ratios(ours, peers)
                worst = min([worst, *found.values()])
                cells = [f"{found[step]:.3g}" if step in found else "" for step in STEPS]
                if options.seconds:
                    own = (f" ({ours[step]:.2g} s)" if step in ours else "" for step in STEPS)
                    cells = list(map(str.__add__, cells, own))
                peer = min(peers, key=lambda each: peers[each]["fit"], default="none")
                error = f"{ours['error'] / peers[peer]['error']:.2f}" if peers else ""
                row = [f"{n_rows:,}", name, family, form, *cells, peer, error]
                print(f"| {' | '.join(row)} |", flush=True)
    return worst < 1


if __name__ == "__main__":
    sys.exit(main())
