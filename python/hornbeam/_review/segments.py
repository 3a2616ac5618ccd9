"""Where a model errs: its predictions beside the targets, in parts of the rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from hornbeam._input.durations import unpack
from hornbeam._metrics.survival import inexact, kaplan_meier
from hornbeam._model.display import decode
from hornbeam._review.curves import quantile_bins
from hornbeam._review.metrics import Metric
from hornbeam._review.scored import Floats, Rows, Scored
from hornbeam._review.subject import quantile_levels

_BINS, _MOST_LEVELS = 5, 8
# With fewer rows a mean is too far from normal for its standard error to mean much.
_FEWEST_ROWS = 30
# Dozens of segments are tested, so the usual two standard errors would flag some by chance.
_STANDARD_ERRORS = 3.5
_SCHEMA = {
    "column": pl.String,
    "segment": pl.String,
    "rows": pl.Int64,
    "actual": pl.Float64,
    "predicted": pl.Float64,
    "biased": pl.Boolean,
    "value": pl.Float64,
    "constant": pl.Float64,
}
# For some rows: the actual mean, the predicted one, and the variance of their difference.
_Compare = Callable[[Rows], tuple[float, float, float]]


def segment_table(rows: Scored, features: Sequence[int], metric: Metric) -> pl.DataFrame:
    """By the user's columns, and then by these features."""
    compare, records = comparison(rows)[1], []
    for name, series in _columns(rows, features).items():
        for label, own in _segments(series):
            weights = np.zeros(len(rows))
            weights[own] = rows.weights[own]
            actual, predicted, variance = compare(own)
            is_far = abs(actual - predicted) > _STANDARD_ERRORS * variance**0.5 > 0
            means = actual, predicted, bool(is_far and len(own) >= _FEWEST_ROWS)
            scores = metric.model(weights), metric.constant(weights)
            records.append((name, label, len(own), *means, *scores))
    return pl.DataFrame(records, _SCHEMA, orient="row").fill_nan(None)


def _columns(rows: Scored, features: Sequence[int]) -> dict[str, pl.Series]:
    if rows.task == "ranking":
        # A query is scored whole, so it goes by its first row.
        _, firsts, queries, sizes = np.unique(rows.keys["groups"], True, True, True)
        columns = {name: each.gather(firsts[queries]) for name, each in rows.segments.items()}
        return columns | {"rows in the query": pl.Series(sizes[queries])}
    columns = dict(rows.segments)
    for at in features:
        assert rows.table is not None
        schema = rows.table.schema
        series = decode(schema, at, schema.kinds[at], rows.table.values(at))
        series = series if schema.labels(at) is None else series.cast(pl.String)
        columns.setdefault(schema.names[at], series)
    return columns


def _segments(series: pl.Series) -> Iterator[tuple[str, Rows]]:
    series = series.fill_nan(None) if series.dtype.is_float() else series
    is_missing = series.is_null().to_numpy()
    known = np.flatnonzero(~is_missing)
    is_ordered = series.dtype.is_numeric() or series.dtype.is_temporal()
    values = series.gather(known)
    ranks = (values if is_ordered else values.cast(pl.String)).rank("dense").to_numpy()
    ranks = ranks.astype(np.intp) - 1
    counts = np.bincount(ranks)
    if is_ordered and len(counts) > _MOST_LEVELS:
        bins = quantile_bins(ranks.astype(np.float64), _BINS)
        for own in (known[bins == each] for each in range(bins.max() + 1)):
            part = series.gather(own)
            yield " to ".join(dict.fromkeys(map(_text, (part.min(), part.max())))), own
    else:
        shown = np.arange(len(counts)) if is_ordered else np.argsort(-counts, kind="stable")
        shown = shown[: _MOST_LEVELS + (len(counts) == _MOST_LEVELS + 1)]
        for own in (known[ranks == level] for level in shown):
            yield _text(series[int(own[0])]), own
        if len(shown) < len(counts):
            yield f"({len(counts) - len(shown):,} other levels)", known[~np.isin(ranks, shown)]
    if is_missing.any():
        yield "(missing)" if is_ordered else "(missing or unseen)", np.flatnonzero(is_missing)


def _text(value: Any) -> str:
    return (
        f"{value:.7g}".replace("-", "−")
        if isinstance(value, float)
        else str(value).removesuffix(" 00:00:00")
    )


def comparison(rows: Scored) -> tuple[str | None, _Compare]:
    """What the columns `actual` and `predicted` hold, if anything, and how to compute them."""
    if rows.task == "ranking" or (rows.task == "survival" and inexact(rows.y)):
        return None, lambda _: (np.nan, np.nan, np.nan)
    if rows.task == "survival":
        return _by_horizon(rows)
    actual, predicted, name = rows.actual[:, 0], rows.predicted[:, 0], rows.outputs[0]
    meaning = f"the mean of {name}" + " for a unit of exposure" * ("exposure" in rows.needed)
    sizes = rows.exposure
    if levels := quantile_levels(rows.estimator):
        actual, predicted = (actual <= predicted).astype(float), np.full(len(rows), levels[0])
        meaning, sizes = (
            f"the share of targets up to the quantile {levels[0]:g}",
            np.ones(len(rows)),
        )
    elif rows.is_binary:
        actual, predicted = rows.actual[:, 1], rows.predicted[:, 1]
        meaning = f"the share of the class {rows.outputs[1]}"
    elif rows.task == "classification":
        chosen = np.arange(len(rows)), rows.decided
        actual, predicted = rows.actual[chosen], rows.predicted[chosen]
        meaning = "the share of rows whose class is predicted rightly"
    elif rows.task == "multi-label":
        actual, predicted = rows.actual.sum(axis=1), rows.predicted.sum(axis=1)
        meaning = "the mean number of labels"
    squares = (actual - predicted) ** 2
    # A segment without any event has tiny residuals, which understate what chance can do.
    least = np.average(squares, weights=rows.weights)

    def compare(own: Rows) -> tuple[float, float, float]:
        shares = rows.weights[own] / (rows.weights[own] @ sizes[own])
        # The errors of a group, or of a span of time, may well go the same way.
        errors = shares * (actual[own] - predicted[own])
        by_block = np.bincount(rows.blocks[own], errors - errors.sum() * shares * sizes[own])
        clustered = by_block @ by_block * bool(rows.keys)
        variance = max(shares**2 @ squares[own], least * (shares @ shares), clustered)
        return float(shares @ actual[own]), float(shares @ predicted[own]), float(variance)

    return meaning, compare


def _by_horizon(rows: Scored) -> tuple[str, _Compare]:
    times, is_event, _ = unpack(rows.y)
    horizon = float(f"{np.median(times[is_event] if is_event.any() else times):.3g}")
    baseline = rows.estimator._model._survival_baseline()
    chances: Floats = 1 - baseline.survival(rows.predicted[:, 0], horizon)[:, 0]
    is_known = is_event | (times >= horizon)

    def compare(own: Rows) -> tuple[float, float, float]:
        weights = rows.weights[own]
        predicted, known = float(np.average(chances[own], weights=weights)), weights[is_known[own]]
        steps, seen = kaplan_meier(rows.y[own], weights)
        if steps[-1] < horizon and seen[-1] > 0:
            return np.nan, predicted, np.nan
        actual = 1 - np.append(1, seen)[np.searchsorted(steps, horizon, "right")]
        share = (actual + predicted) / 2
        return actual, predicted, share * (1 - share) * (known @ known) / known.sum() ** 2

    return f"the chance of the event by the time {horizon:g}", compare
