"""Each estimator's fit, prediction, SHAP values, saving and loading, through each form of input.

A figure is the fastest peer's time over ours, on the same input, in the form where that is lowest.
A peer that cannot take an input is left out. A slow fit is timed on a table's first form only,
and keeps that time.
"""

import itertools
import tempfile
import time
from argparse import Namespace
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from libraries import OURS, Entries, Entry, families
from measuring import apart, loss, may_fail, ratio, show, timed
from tables import FORMS, SHAPES, TEST_ROWS, Table, forms_of, generate

STEPS = ("Fit", "Predict", "SHAP", "Save", "Load")
EXPLAINED_ROWS = 200
LARGE_ROWS = 10_000
SLOW_SECONDS = 1.5
# How long the last library's idle threads may hold on to the cores.
SPIN_SECONDS = 0.15

# Seconds by step, and the held-out "loss".
Times = dict[str, float]


def measure(entry: Entry, model: Any, parts: list[Any], y: Any, steps: Collection[str]) -> Times:
    """All but the fit."""
    (X, test, few), times = parts, {}
    predict = entry.predictor(model)
    times["Predict"], _ = timed(lambda: predict(X))
    times["loss"] = loss(predict(test), y[-TEST_ROWS:])
    if "SHAP" in steps:
        with may_fail(entry, "SHAP"):
            explain = entry.explainer(model)
            times["SHAP"], _ = timed(lambda: explain(few))
    if "Save" in steps:
        with tempfile.TemporaryDirectory() as folder:
            paths = (Path(folder, str(number)) for number in itertools.count())
            times["Save"], _ = timed(lambda: entry.save(model, next(paths)))
            times["Load"], _ = timed(lambda: entry.load(Path(folder, "0")))
    return times


def parts_of(table: Table, form: str) -> list[Any]:
    """The training rows, the test rows and those to explain."""
    spans = (slice(-TEST_ROWS), slice(-TEST_ROWS, None), slice(EXPLAINED_ROWS))
    if form == "pandas":
        # One conversion of all the rows gives every part the same categories.
        whole = FORMS[form](table.X)
        return [whole[span] for span in spans]
    return [FORMS[form](table.X[span]) for span in spans]


def race(
    entries: Entries, table: Table, y: Any, forms: list[str]
) -> Iterator[tuple[str, Times, dict[str, Times]]]:
    """For each form: our times, and each peer's."""
    fits: dict[str, tuple[float, Any]] = {}

    def times_of(name: str, parts: list[Any], steps: Collection[str]) -> Times:
        if len(y) > LARGE_ROWS:
            time.sleep(SPIN_SECONDS)
        if name == OURS or fits.get(name, [0])[0] < SLOW_SECONDS:
            fits[name] = timed(lambda: entries[name].fit(parts[0], y[:-TEST_ROWS]))
        seconds, model = fits[name]
        return {"Fit": seconds} | measure(entries[name], model, parts, y, steps)

    for form in forms:
        parts, steps, peers = parts_of(table, form), STEPS if form == forms[0] else STEPS[:3], {}
        for name in (name for name in entries if name != OURS):
            with may_fail(entries[name], form):
                peers[name] = times_of(name, parts, steps)
        contested = [step for step in steps if any(step in times for times in peers.values())]
        yield form, times_of(OURS, parts, contested), peers


def lowest_ratios(options: Namespace, rows: int, name: str) -> dict[str, Times]:
    """By family and step, on one table."""
    shape, forms = SHAPES[name], [form for form in forms_of(name) if form in options.form]
    table, lowest = generate(shape, min(rows, shape.most_rows or rows), options.seed), {}
    for family, how in families(rows >= LARGE_ROWS, shape, options.threads).items():
        if name not in how.shapes or family not in options.family:
            continue
        found = lowest.setdefault(family, {})
        for form, ours, peers in race(how.entries, table, getattr(table, how.target), forms):
            cells = []
            for step in (step for step in STEPS if step in ours):
                theirs = {peer: times[step] for peer, times in peers.items() if step in times}
                if peer := min(theirs, key=theirs.__getitem__, default=None):
                    speed = theirs[peer] / ours[step]
                    found[step] = min(speed, found.get(step, speed))
                    cells.append(f"{step} {ratio(speed)}× {peer} ({ours[step]:.2g} s)")
            best = min((times["loss"] for times in peers.values()), default=float("nan"))
            show(f"{rows:,}", name, family, form, *cells, f"loss {ours['loss'] / best:.2f}")
    return lowest


def run(options: Namespace) -> list[list[str]]:
    found = {
        (rows, name): apart(lowest_ratios, options, rows, name, cores=options.threads)
        for rows, name in itertools.product(options.rows, options.shape)
    }

    def cell(family: str, name: str, step: str) -> str:
        speeds = [found[rows, name][family].get(step) for rows in options.rows]
        texts = (ratio(speed) if speed >= 1 else f"**{ratio(speed)}**" for speed in speeds if speed)
        return " / ".join(texts)

    return [["Estimator", "Table", *STEPS]] + [
        [family, name, *(cell(family, name, step) for step in STEPS)]
        for family, name in itertools.product(options.family, options.shape)
        if family in found[options.rows[0], name]
    ]
