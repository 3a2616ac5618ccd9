"""Compare each of the booster's losses with XGBoost's and LightGBM's, with early stopping.

    python benches/losses.py DATA_FOLDER [CASE ...] [--folds N]

Each library trains on three folds at equal settings, stops on a fourth and is scored on the fifth,
by one outside definition of the loss. The folder is that of accuracy.py. The peers' results are
cached in the temporary folder. The exit status is 1 if a loss is over 1% above the better peer's.
"""

import argparse
import hashlib
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import polars as pl
from scipy.special import huber
from sklearn.metrics import mean_absolute_error, mean_pinball_loss, mean_tweedie_deviance

SETTINGS = {
    "n_estimators": 2000,
    "learning_rate": 0.1,
    "max_depth": 6,
    "reg_lambda": 1.0,
    "min_child_weight": 1.0,
    "early_stopping_rounds": 50,
}
SLACK = 1.01
HUBER_SLOPE = 0.5
# The peers' Huber steps are bounded in the target's unit, so house prices are made about 1.
HOUSE_UNIT = 100_000

Settings = dict[str, Any]


@dataclass(frozen=True)
class Case:
    """`target` is None for the set's own. With `only_positive`, there is no exposure."""

    source: str
    loss: Callable[[Any, Any], float]
    hornbeam: Settings
    xgboost: Settings
    lightgbm: Settings
    target: str | None = None
    only_positive: bool = False


def quantile(level: float) -> Case:
    settings = {"objective": "reg:quantileerror", "quantile_alpha": level}
    loss = partial(mean_pinball_loss, alpha=level)
    return Case("california", loss, settings, settings, {"objective": "quantile", "alpha": level})


def log_link(objective: str, power: float, **rest: Any) -> Case:
    settings, loss = {"objective": objective}, partial(mean_tweedie_deviance, power=power)
    theirs = {"objective": objective.partition(":")[2]}
    return Case("car_insurance", loss, settings, settings, theirs, **rest)


ABSOLUTE = {"objective": "reg:absoluteerror"}
HUBER = {"objective": "reg:pseudohubererror", "huber_slope": HUBER_SLOPE}
CASES = {
    "absolute_error": Case(
        "california", mean_absolute_error, ABSOLUTE, ABSOLUTE, {"objective": "l1"}
    ),
    "huber": Case(
        "california",
        lambda y, mean: float(huber(HUBER_SLOPE, y - mean).mean()),
        HUBER,
        HUBER | {"base_score": 1.8},  # the median: XGBoost diverges from its own start
        {"objective": "huber", "alpha": HUBER_SLOPE},
    ),
    **{f"quantile_{level}": quantile(level) for level in (0.1, 0.5, 0.9)},
    "poisson": log_link("count:poisson", 1),
    "gamma": log_link("reg:gamma", 2, target="claimcst0", only_positive=True),
    "tweedie": log_link("reg:tweedie", 1.5, target="claimcst0"),
}


def read(folder: Path, case: Case) -> pl.DataFrame:
    """The features, then y, exposure and fold."""
    info = json.loads((folder / "datasets.json").read_text())[case.source]
    table = pl.read_parquet(folder / f"{case.source}.parquet")
    y = pl.col(case.target or info["target"]) / (HOUSE_UNIT if case.source == "california" else 1)
    has_exposure = case.source == "car_insurance" and not case.only_positive
    exposure = pl.col("exposure") if has_exposure else pl.lit(1.0)
    table = table.select(*info["features"], y=y, exposure=exposure, fold="fold")
    for name in info["categorical"]:
        levels = table[name].cast(pl.String)
        table = table.with_columns(levels.cast(pl.Enum(levels.drop_nulls().unique().sort())))
    return table.filter(pl.col("y") > 0) if case.only_positive else table


def predict_ours(case: Case, train: pl.DataFrame, stop: pl.DataFrame, test: pl.DataFrame) -> Any:
    import hornbeam as hb

    exposure = "exposure" if case.source == "car_insurance" else None
    ignore = [] if exposure else ["exposure"]
    model = hb.BoosterRegressor(**SETTINGS, **case.hornbeam, ignore=ignore, n_jobs=1)
    return model.fit(train, "y", exposure=exposure, eval_set=[stop]).predict(test)


def predict_peer(library: str, case: Case, *parts: pl.DataFrame) -> Any:
    X = [part.drop("y", "exposure").to_pandas() for part in parts]
    y = [part["y"].to_numpy() for part in parts]
    starts: list[Any] = [None] * 3
    if case.source == "car_insurance":
        # Given a margin, neither peer looks for an intercept, so it is part of the margin.
        rate = y[0].sum() / parts[0]["exposure"].sum()
        starts = [np.log(rate * part["exposure"].to_numpy()) for part in parts]
    module, held = import_module(library), [(X[1], y[1])]
    if library == "xgboost":
        model = module.XGBRegressor(**SETTINGS, **case.xgboost, enable_categorical=True, n_jobs=1)
        margins = {"base_margin": starts[0], "base_margin_eval_set": [starts[1]]}
        model.fit(X[0], y[0], eval_set=held, verbose=False, **margins)
        return model.predict(X[2], base_margin=starts[2])
    model = module.LGBMRegressor(
        **SETTINGS, **case.lightgbm, num_leaves=64, min_child_samples=1, verbose=-1, n_jobs=1
    )
    model.fit(X[0], y[0], init_score=starts[0], eval_set=held, eval_init_score=[starts[1]])
    raw = model.predict(X[2], raw_score=True)
    return raw if starts[2] is None else np.exp(raw + starts[2])


def score(library: str, case: Case, table: pl.DataFrame, fold: int) -> float:
    turn = (pl.col("fold").cast(pl.Int64) + 5 - fold) % 5
    parts = [table.filter(rows).drop("fold") for rows in (turn > 1, turn == 1, turn == 0)]
    predict = predict_ours if library == "hornbeam" else partial(predict_peer, library)
    return float(case.loss(parts[2]["y"].to_numpy(), predict(case, *parts)))


def cached_score(library: str, case: Case, table: pl.DataFrame, fold: int) -> float:
    version = import_module(library).__version__
    key = repr((library, version, SETTINGS, getattr(case, library), fold, table.hash_rows().sum()))
    path = Path(tempfile.gettempdir(), "hornbeam-losses", hashlib.sha256(key.encode()).hexdigest())
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_text(repr(score(library, case, table, fold)))
    return float(path.read_text())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--folds", type=int, default=5, choices=range(1, 6))
    arguments = parser.parse_args()
    print(f"{'':16}{'hornbeam':>11}{'xgboost':>11}{'lightgbm':>11}{'ratio':>8}")
    ratios = []
    for name in arguments.cases or CASES:
        case, folds = CASES[name], range(arguments.folds)
        table = read(arguments.folder, case)
        ours = fmean(score("hornbeam", case, table, fold) for fold in folds)
        peers = [
            fmean(cached_score(library, case, table, fold) for fold in folds)
            for library in ("xgboost", "lightgbm")
        ]
        ratios.append(ours / min(peers))
        losses = "".join(f"{loss:11.5g}" for loss in (ours, *peers))
        print(f"{name:16}{losses}{ratios[-1]:8.3f}", flush=True)
    return int(max(ratios) > SLACK)


if __name__ == "__main__":
    sys.exit(main())
