"""Chart error against processor time, for the booster's efforts and the peers' defaults.

    python benches/frontier.py DATA_FOLDER/arena PICTURE [--rows 5000] [--features 50]

It covers every TabArena table in the folder that has at most so many rows and features. The folder
holds index.json and a Parquet file for each table, with a `test` column. Each fit has one thread.
Needs xgboost, lightgbm, catboost, matplotlib, pandas and pyarrow.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import catboost
import lightgbm
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import xgboost
from sklearn import ensemble, metrics
from threadpoolctl import threadpool_limits

import hornbeam as hb

EFFORTS = ("quick", "normal", "best")


def candidates(kind: str, categories: list[str]) -> dict[str, Any]:
    """Each library's "Classifier" or "Regressor" at its defaults, told which are categories."""
    ours = getattr(hb, f"Booster{kind}")
    return {effort: ours(effort=effort, n_jobs=1) for effort in EFFORTS} | {
        "XGBoost": getattr(xgboost, f"XGB{kind}")(enable_categorical=True, n_jobs=1),
        "LightGBM": getattr(lightgbm, f"LGBM{kind}")(n_jobs=1, verbose=-1),
        "CatBoost": getattr(catboost, f"CatBoost{kind}")(
            cat_features=categories, thread_count=1, verbose=False, allow_writing_files=False
        ),
        "scikit-learn": getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0),
    }


def error(model: Any, X: Any, y: np.ndarray, metric: str) -> float:
    if metric == "RMSE":
        return metrics.root_mean_squared_error(y, model.predict(X))
    if metric == "1 - AUC":
        return 1 - metrics.roc_auc_score(y, model.predict_proba(X)[:, 1])
    return metrics.log_loss(y, model.predict_proba(X), labels=model.classes_)


def measure(table: pl.DataFrame, spec: dict[str, Any]) -> list[dict[str, Any]]:
    """Each model's seconds of fitting, and its error over TabArena's for tuned CatBoost."""
    test, y = table["test"].to_numpy(), table[spec["target"]].to_numpy()
    kind = "Regressor" if spec["task"] == "regression" else "Classifier"
    if kind == "Classifier":
        y = np.unique(y, return_inverse=True)[1]
    # Every library gets the same frame, without the null levels, dates and names that some refuse.
    features = table.drop("test", spec["target"]).with_columns(
        pl.col(pl.String).fill_null("null"), pl.selectors.temporal().to_physical()
    )
    features.columns = [f"x{at}" for at in range(features.width)]
    categories = features.select(pl.col(pl.String)).columns
    X = features.to_pandas().astype(dict.fromkeys(categories, "category"))
    results = []
    for name, model in candidates(kind, categories).items():
        start = time.process_time()
        model.fit(X[~test], y[~test])
        seconds = time.process_time() - start
        ratio = error(model, X[test], y[test], spec["metric"]) / spec["anchors"]["CatBoost tuned"]
        results.append({"model": name, "seconds": seconds, "error": ratio})
    return results


def draw(means: pl.DataFrame, title: str, path: Path) -> None:
    figure, ax = plt.subplots(figsize=(6.4, 3.3), layout="constrained")
    is_ours = pl.col("model").is_in(EFFORTS)
    ax.plot("seconds", "error", "o-", data=means.filter(is_ours).to_dict(), color="#0072B2")
    ax.plot("seconds", "error", "s", data=means.filter(~is_ours).to_dict(), color="#666666")
    for name, seconds, ratio in means.iter_rows():
        if name in EFFORTS:
            label = {"text": f"hornbeam, {name}", "xytext": (2, 7), "color": "#0072B2"}
        else:
            label = {"text": name, "xytext": (-7, -4), "ha": "right"}
        ax.annotate(xy=(seconds, ratio), textcoords="offset points", **label)
    ax.set(xscale="log", xlabel="Processor seconds to fit a table, on one thread")
    ax.set_ylabel("Test error ÷ tuned CatBoost's")
    ax.set_title(title, fontsize="medium")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.margins(0.3, 0.12)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--features", type=int, default=50)
    args = parser.parse_args()
    tables = []
    for name, spec in json.loads((args.folder / "index.json").read_text()).items():
        table = pl.read_parquet(args.folder / f"{name}.parquet")
        if table.height <= args.rows and table.drop("test", spec["target"]).width <= args.features:
            with threadpool_limits(1):
                tables.append(pl.DataFrame(measure(table, spec)))
            print(name, *(f"{m} {s:.2f} s {e:.3f}" for m, s, e in tables[-1].rows()), sep=" | ")
    by_model = pl.concat(tables).group_by("model", maintain_order=True)
    means = by_model.agg(pl.all().log().mean().exp())
    print(means)
    size = f"up to {args.rows:,} rows and {args.features} features"
    draw(means, f"{len(tables)} TabArena tables of {size}", args.picture)


if __name__ == "__main__":
    main()
