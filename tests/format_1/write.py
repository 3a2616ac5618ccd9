"""Wrote the files in this folder, which every later version must go on reading.

Running it again would hide a break. A new format gets a new folder.
"""

from pathlib import Path

import numpy as np
import polars as pl

import hornbeam as hb

FOLDER = Path(__file__).parent
FEATURES = ["a", "b", "kind", "zone"]
NUMBERS = ["a", "b"]


def rows(start, stop, *, gaps):
    """Arithmetic alone, since a random generator may change its stream."""
    row = np.arange(start, stop)
    a, b, kind = row * 7 % 11 / 4, row * 5 % 13 / 8 + 1, row % 3
    amount = a * b + kind + row % 7 / 8
    table = pl.DataFrame(
        {
            "a": a,
            "b": b,
            "kind": np.array(["elm", "oak", "年"])[kind],
            "zone": (row % 4).astype(str),
            "amount": amount,
            "grade": np.digitize(amount + row % 5, [4, 7]),
            "label": np.where(amount + row % 5 > 5, "high", "low"),
            "years": 1 + row % 2 / 2,
            "query": row // 10,
        }
    )
    if gaps:
        table[np.flatnonzero(row % 9 == 0), "b"] = None
        table[np.flatnonzero(row % 10 == 0), "kind"] = None
    return table


def new_rows(name):
    table = rows(100, 116, gaps=name not in LINEAR)
    return table.select(NUMBERS).to_numpy() if name in IMPORTED else table


def outputs(model, name):
    has_classes = getattr(model, "classes_", None) is not None
    return (model.predict_proba if has_classes else model.predict)(new_rows(name))


def estimator(family, target, *, arguments=None, **settings):
    def fit(table):
        return family(features=FEATURES, **settings).fit(table, target, **arguments or {})

    return fit


_SMALL = {"n_estimators": 2, "max_depth": 2}
_DERIVED = [
    ["ratio", "a", "b"],
    ["product", "a", "b"],
    ["sum", "a", "b", 2.0],
    ["linear", "a", "b"],
    ["statistics", "kind"],
    ["statistics", "kind", "zone", "a"],
]
_derived = estimator(
    hb.BoosterRegressor,
    "amount",
    n_estimators=6,
    max_depth=3,
    derived_columns=_DERIVED,
    members=[{}, {"grow_policy": "symmetric", "colsample_bytree": 0.5}],
)


def _continued(table):
    """New levels make the first model's statistics recode theirs."""
    settings = {"features": FEATURES, "derived_columns": [["statistics", "kind"]], **_SMALL}
    start = hb.BoosterRegressor(**settings).fit(table.filter(pl.col("kind") != "elm"), "amount")
    return hb.BoosterRegressor(**settings).fit(table, "amount", init_model=start)


def _from_xgboost(table):
    import xgboost

    X, y = table.select(NUMBERS).to_numpy(), table["grade"].to_numpy()
    return hb.Model.from_xgboost(xgboost.XGBClassifier(**_SMALL).fit(X, y))


def _from_lightgbm(table):
    import lightgbm

    X, y = table.select(NUMBERS).to_numpy(), table["amount"].to_numpy()
    return hb.Model.from_lightgbm(lightgbm.LGBMRegressor(**_SMALL, verbose=-1).fit(X, y))


_EXPOSURE = {"exposure": "years"}
TREES = {
    "tree": estimator(hb.DecisionTreeClassifier, "label", loss_matrix=[[0, 2], [1, 0]]),
    "forest": estimator(hb.RandomForestClassifier, "grade", **_SMALL),
    "bagging": estimator(
        hb.BaggingRegressor, "amount", estimator=hb.DecisionTreeRegressor(), n_estimators=2
    ),
    "adaboost": estimator(hb.AdaBoostRegressor, "amount", n_estimators=3, max_depth=2),
    "gradient_boosting": estimator(hb.GradientBoostingClassifier, "label", **_SMALL),
    "booster": estimator(
        hb.BoosterRegressor, "grade", arguments=_EXPOSURE, objective="poisson", **_SMALL
    ),
    "vector_leaves": estimator(
        hb.BoosterClassifier, "grade", multi_strategy="multi_output_tree", **_SMALL
    ),
    "ranker": estimator(hb.BoosterRanker, "grade", arguments={"groups": "query"}, **_SMALL),
    "derived": _derived,
    "continued": _continued,
}
IMPORTED = {"xgboost": _from_xgboost, "lightgbm": _from_lightgbm}
LINEAR = {
    "least_squares": lambda table: hb.LinearRegression("amount ~ log(b) * kind + a").fit(table),
    "logistic": estimator(hb.LogisticRegression, "label"),
    "glm": lambda table: hb.GLM("poisson", features=FEATURES).fit(table, "grade", **_EXPOSURE),
    "ridge": estimator(hb.Ridge, "amount", alpha=1.0),
    "lasso": estimator(hb.Lasso, "amount", alpha=[0.1, 0.2], cv=2),
    "elastic_net": estimator(hb.ElasticNet, "amount", alpha=0.1),
    "sgd": lambda table: hb.SGDClassifier(features=FEATURES).partial_fit(table, "grade"),
}
MODELS = TREES | IMPORTED | LINEAR
# The arguments of the Dataset in `shards`.
STORED = {"y": "label", "sample_weight": "years", "offset": "a"}


def write():
    expected = {}
    for name, fit in MODELS.items():
        model = fit(rows(0, 100, gaps=name not in LINEAR))
        model.save(FOLDER / f"{name}.hornbeam")
        expected[name] = outputs(model, name)
    np.savez_compressed(FOLDER / "expected.npz", **expected)
    table = rows(0, 100, gaps=True)
    hb.Dataset(table, **STORED, features=FEATURES[1:], directories=FOLDER / "shards")


if __name__ == "__main__":
    write()
