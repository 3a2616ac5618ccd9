"""Feeds the same rows to hornbeam, XGBoost and onnxruntime."""

import functools

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import polars as pl
import xgboost as xgb
from numpy.testing import assert_allclose

import hornbeam as hb

NEW_XGBOOST = tuple(map(int, xgb.__version__.split(".")[:2])) >= (3, 4)


def assert_close(actual, expected, tolerance=1e-5):
    """Within the tolerance of each value, or of the typical one."""
    expected = np.reshape(expected, np.shape(actual))
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * np.abs(expected).mean())


def responses(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


def on_thresholds(model, X, neighbours=False):
    """The rows, and copies of them with a threshold, an infinity or NaN in some numeric cells."""
    rng, nodes = np.random.default_rng(0), model.trees_to_frame()
    table = (
        X if isinstance(X, pl.DataFrame) else pl.DataFrame(X, [f"x{i}" for i in range(len(X.T))])
    )
    changed = []
    for name in table.select(pl.col(pl.Float64)).columns:
        cuts = nodes.filter(pl.col("feature") == name)["threshold"].drop_nulls().to_numpy()
        if neighbours:
            cuts = np.r_[cuts, np.nextafter(cuts, -np.inf), np.nextafter(cuts, np.inf)]
        values = rng.choice(np.r_[cuts, np.inf, -np.inf, np.nan, 0], len(table))
        changed.append(pl.Series(name, np.where(rng.random(len(table)) < 0.5, values, table[name])))
    rows = pl.concat([table, table.with_columns(changed)])
    return rows if table is X else rows.to_numpy()


def run_onnx(model, X, folder, coverage=None, **per_row):
    model.to_onnx(folder / "model.onnx", **{"coverage": coverage} if coverage else {})
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    graph = onnx.load(folder / "model.onnx").graph
    # onnxruntime prints a warning for each constant that nothing reads.
    assert {each.name for each in graph.initializer} <= {x for n in graph.node for x in n.input}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    if isinstance(X, np.ndarray):
        return session.run(None, {"X": X} | per_row)
    feed = {}
    for each in session.get_inputs()[: model.n_features_in_]:
        column = X[each.name]
        if column.dtype in (pl.Date, pl.Datetime):
            column = column.dt.epoch("ms").to_numpy() / 1000
        elif each.type == "tensor(string)":
            column = column.cast(pl.String).fill_null("").to_numpy()
        else:
            column = (column if column.dtype == pl.Array else column.cast(pl.Float64)).to_numpy()
        feed[each.name] = column.reshape(len(X), -1)
    return session.run(None, feed | per_row)


def as_pandas(table, categories=()):
    """With text, and the columns named, as categories."""
    frame = table.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String)).to_pandas()
    texts = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
    return frame.astype(dict.fromkeys([*texts, *categories], "category"))


def run_xgboost(model, X, path, categories=(), **options):
    model.to_xgboost(path, **options)
    rows = X if isinstance(X, np.ndarray) else as_pandas(X, categories)
    values = xgb.Booster({"nthread": 1}, model_file=path).inplace_predict(rows)
    is_binary = len(getattr(model, "classes_", ())) == 2
    return np.c_[1 - values, values] if is_binary else values


PARTS = ["time_of_day", "hour", "weekday", "day_of_month", "day_of_year", "month", "year"]
DERIVED = [
    ["ratio", "a", "b"],
    ["product", "a", "b"],
    ["difference", "a", "b"],
    ["sum", "a", "b", 2.0],
    ["linear", "a", "b"],
    ["statistics", "shop"],
    ["statistics", "shop", "town", "a"],
    ["slopes", "town", "a"],
    ["score", "vector"],
    *(["calendar", "at", part] for part in PARTS),
]


def awkward_table(seed, zone="Europe/London"):
    """Zeros, infinities, nulls, rare levels, and times around changes of the clock and the year."""
    rng, n = np.random.default_rng(seed), 600
    odd = [0.0, -0.0, np.nan, np.inf, -np.inf][: 5 if seed else 3]
    a, b = np.where(rng.random((2, n)) < 0.2, rng.choice(odd, (2, n)), rng.normal(size=(2, n)))
    days = ["2024-03-31", "2024-10-27", "2024-02-29", "2100-03-01", "1969-12-31", "3024-03-28"]
    at = rng.choice(np.array(days, "datetime64[ms]"), n)
    at += rng.integers(-50, 50, n) * np.timedelta64(30, "m")
    at += (
        rng.choice([0, -500, 1], n) + rng.integers(900, size=n) * (rng.random(n) < 0.5) * 86_400_000
    ).astype("m8[ms]")
    table = pl.DataFrame(
        {
            "a": a,
            "b": b,
            "shop": [f"it's {{{each}}}" for each in rng.integers(80 + 20 * seed, size=n)],
            "town": rng.choice(["Bern", "Zürich", "a\\b", f"new {seed}"], n),
            "at": pl.Series(at).dt.replace_time_zone("UTC").dt.convert_time_zone(zone),
            "vector": rng.normal(size=(n, 3)),
        }
    )
    gaps = {name: pl.Series(rng.random(n) > 0.05) for name in ("shop", "town", "at")}
    return table.with_columns(pl.when(kept).then(name) for name, kept in gaps.items())


@functools.cache
def derived_model(zone="Europe/London", n_classes=0):
    """A booster that splits on every kind of derived column."""
    table = awkward_table(0, zone)
    y = np.random.default_rng(0).normal(size=len(table)) + table["vector"].to_numpy().sum(axis=1)
    y += np.nan_to_num(table["a"]) + table["shop"].rank("dense").fill_null(0).to_numpy() % 3
    kind = hb.BoosterClassifier if n_classes else hb.BoosterRegressor
    model = kind(n_estimators=30, max_depth=4, colsample_bytree=0.2, derived_columns=DERIVED)
    return model.fit(table, y.astype(int) % n_classes if n_classes else y)
