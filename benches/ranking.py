"""Compare held-out NDCG@10 with XGBoost's and LightGBM's, at equal settings.

    python benches/ranking.py DATA_FOLDER [--threads N]

The folder holds datasets.json and rank.parquet, whose `fold` column keeps queries whole. Each
figure is the mean over the five folds. The exit status is 1 if a peer leads by more than 0.01.
Needs xgboost and lightgbm.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import lightgbm
import numpy as np
import polars as pl
import xgboost
from numpy.typing import NDArray
from sklearn.metrics import ndcg_score

import hornbeam

Array = NDArray[Any]

SETTINGS: dict[str, Any] = {
    "n_estimators": 200,
    "learning_rate": 0.1,
    "max_depth": 6,
    "reg_lambda": 1.0,
    "min_child_weight": 1.0,
}
TRUNCATION = 32
SLACK = 0.01
# LightGBM has no plain pairwise objective.
LIBRARIES = {"ndcg": ("hornbeam", "xgboost", "lightgbm"), "pairwise": ("hornbeam", "xgboost")}


def fit(library: str, objective: str, X: Array, y: Array, queries: Array, threads: int) -> Any:
    settings = SETTINGS | {"n_jobs": threads}
    if library == "lightgbm":
        own: dict[str, Any] = {"num_leaves": 64, "min_child_samples": 1, "verbose": -1}
        ranker = lightgbm.LGBMRanker(**settings, **own, lambdarank_truncation_level=TRUNCATION)
        return ranker.fit(X, y, group=np.unique(queries, return_counts=True)[1]).booster_
    settings |= {"objective": f"rank:{objective}", "lambdarank_num_pair_per_sample": TRUNCATION}
    if library == "xgboost":
        return xgboost.XGBRanker(**settings).fit(X, y, qid=queries)
    return hornbeam.BoosterRanker(**settings).fit(X, y, groups=queries)


def ndcg_at_10(y: Array, scores: Array, queries: Array) -> float:
    """With gains of 2^y - 1. A query whose order cannot matter scores 1, as in every library."""
    lists = [queries == query for query in np.unique(queries)]
    return fmean(
        ndcg_score([2.0 ** y[rows] - 1], [scores[rows]], k=10) if np.ptp(y[rows]) else 1.0
        for rows in lists
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    about = json.loads((arguments.folder / "datasets.json").read_text())["rank"]
    table = pl.read_parquet(arguments.folder / "rank.parquet")
    table = table.sort(about["group"], maintain_order=True)
    X = table.select(about["features"]).to_numpy()
    y, queries, folds = (table[c].to_numpy() for c in (about["target"], about["group"], "fold"))

    missed = False
    for objective, libraries in LIBRARIES.items():
        means = {}
        for library in libraries:
            values, seconds = [], 0.0
            for held in (folds == fold for fold in np.unique(folds)):
                start = time.process_time()
                model = fit(
                    library, objective, X[~held], y[~held], queries[~held], arguments.threads
                )
                seconds += time.process_time() - start
                values.append(ndcg_at_10(y[held], model.predict(X[held]), queries[held]))
            means[library] = fmean(values)
            print(f"{objective:9} {library:9} NDCG@10 {means[library]:.4f}  {seconds:5.1f} CPU s")
        missed |= means["hornbeam"] < max(means.values()) - SLACK
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
