"""Feeds the same rows to hornbeam, XGBoost and onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import polars as pl
import xgboost as xgb
from numpy.testing import assert_allclose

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


def run_onnx(model, X, folder, **per_row):
    model.to_onnx(folder / "model.onnx")
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    if isinstance(X, np.ndarray):
        return session.run(None, {"X": X} | per_row)
    feed = {}
    for each in session.get_inputs()[: model.n_features_in_]:
        column = X[each.name]
        is_text = each.type == "tensor(string)"
        column = column.cast(pl.String).fill_null("") if is_text else column.cast(pl.Float64)
        feed[each.name] = column.to_numpy()[:, None]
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
