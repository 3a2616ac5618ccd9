"""Write each target's first inputs to fuzz/corpus, in the form that its file describes."""

import struct
import tempfile
import warnings
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import xgboost as xgb

import hornbeam as hb

SEPARATOR = b"<PIECE>"
MODEL_HEADER = 28
SHARD_HEADER = 32
MANIFEST_SUMMARY = 12

ROWS = 60
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "unit price": RNG.normal(size=ROWS).round(1),
        "size": np.where(RNG.random(ROWS) < 0.2, np.nan, RNG.integers(5, size=ROWS)),
        "town": pd.Categorical(RNG.choice(["c", "a", "b", None], ROWS), categories=list("cbaq")),
        "zone": pd.Categorical(RNG.choice([30, 1, 2], ROWS), categories=[2, 30, 1]),
    }
)
CODES = np.c_[TABLE["unit price"], TABLE["size"], TABLE.town.cat.codes + 1]
NUMBER = (TABLE["unit price"] + 2 * (TABLE.town == "a") - (TABLE.zone == 1)).to_numpy()
POSITIVE = np.exp(NUMBER / 3)
TWO, THREE = (NUMBER > 0).astype(int), np.digitize(NUMBER, [-0.5, 0.7])
SEVERAL = np.c_[NUMBER, POSITIVE]
DERIVED = [
    ["ratio", "unit price", "size"],
    ["product", "unit price", "size"],
    ["sum", "unit price", "size", -1.0],
    ["linear", "unit price", "size"],
    ["statistics", "town"],
    ["statistics", "town", "zone", "unit price"],
    ["difference", "unit price", "size"],
    ["slopes", "town", "unit price"],
]
# A column of each kind that is not read just as its type says.
RAW = pl.DataFrame(
    {
        "note": np.where(TWO, "red door 12", "blue gate"),
        "when": pl.Series(TWO * 9 + np.arange(ROWS) * 24) * 3_600_000,
        "parsed": NUMBER.round().astype(str),
        "vector": SEVERAL,
        "tags": [["a", "b"][:count] for count in THREE],
        "grade": pl.Series(np.array(list("cab"))[THREE], dtype=pl.Enum(list("cab"))),
        "empty": [None] * ROWS,
        "id": [f"row {row}" if row % 2 else "none" for row in range(ROWS)],
    }
).cast({"when": pl.Datetime("ms", "Europe/Paris")})
RAW_DERIVED = [["text", "note"], ["calendar", "when", "time_of_day"], ["score", "vector"]]
TEXTS = [
    "Maruti Swift VDI",
    "-1,248.50 kg",
    "Straße, \uff33TRASSE",
    "好吃 e\u0301 👩‍🔬",
    "it's a\0b\r\n",
]


def xgboost_models() -> Iterator[xgb.Booster]:
    def train(X: Any, y: Any, types: list[str] | None = None, **settings: Any) -> xgb.Booster:
        rows = xgb.DMatrix(X, y, feature_types=types, enable_categorical=True)
        return xgb.train({"max_depth": 3, "nthread": 1} | settings, rows, 2)

    yield train(TABLE, NUMBER)
    yield train(CODES, TWO, ["q", "c", "c"], objective="binary:logistic")
    yield train(CODES, THREE, objective="multi:softprob", num_class=3, max_depth=1)
    yield train(CODES, POSITIVE, objective="count:poisson", booster="dart", rate_drop=0.5)
    yield train(CODES, SEVERAL, multi_strategy="multi_output_tree")
    yield train(CODES, NUMBER, objective="reg:quantileerror", quantile_alpha=[0.2, 0.8])
    stopped = train(CODES, TWO, objective="binary:hinge", num_parallel_tree=2, max_depth=2)
    stopped.set_attr(best_iteration="0")
    yield stopped


def lightgbm_models() -> Iterator[lgb.Booster]:
    def train(X: Any, y: Any, categories: Any = "auto", **settings: Any) -> lgb.Booster:
        small = {"num_leaves": 5, "min_data_in_leaf": 2, "min_data_per_group": 2, "cat_smooth": 1}
        rows = lgb.Dataset(X, y, categorical_feature=categories)
        return lgb.train({"verbose": -1, "num_threads": 1} | small | settings, rows, 3)

    yield train(TABLE, NUMBER)
    yield train(TABLE.assign(town=TABLE.town.cat.as_ordered()), TWO, objective="binary")
    yield train(CODES, NUMBER, [1, 2], max_cat_to_onehot=1)
    yield train(CODES, THREE, objective="multiclassova", num_class=3, num_leaves=2)
    yield train(CODES, POSITIVE, objective="poisson", zero_as_missing=True)
    yield train(CODES, NUMBER, boosting="rf", bagging_freq=1, bagging_fraction=0.7)
    yield train(CODES, NUMBER, min_data_in_leaf=ROWS)


def own_models() -> Iterator[Any]:
    few = {"n_estimators": 3, "max_depth": 3}
    yield hb.DecisionTreeRegressor(min_samples_leaf=3).fit(TABLE, NUMBER)
    yield hb.DecisionTreeClassifier(loss_matrix=[[0, 1], [3, 0]]).fit(TABLE, TWO)
    yield hb.RandomForestClassifier(**few).fit(TABLE, THREE)
    yield hb.RandomForestRegressor(**few).fit(TABLE, NUMBER)
    yield hb.RandomForestRegressor(**few).fit(TABLE, NUMBER, POSITIVE, groups=np.arange(ROWS) // 2)
    yield hb.AdaBoostClassifier(**few).fit(TABLE, THREE)
    yield hb.AdaBoostRegressor(**few).fit(TABLE, NUMBER)
    yield hb.GradientBoostingClassifier(**few).fit(TABLE, TWO)
    yield hb.BoosterRegressor(**few, objective="poisson").fit(CODES, POSITIVE)
    yield hb.BoosterRegressor(**few, grow_policy="symmetric").fit(TABLE, NUMBER)
    yield hb.BoosterRegressor(**few, multi_strategy="multi_output_tree").fit(TABLE, SEVERAL)
    yield hb.BoosterRegressor(**few, objective="quantile", quantile_alpha=[0.2, 0.8]).fit(
        TABLE, NUMBER
    )
    yield hb.BoosterRanker(**few).fit(TABLE, THREE, groups=np.arange(ROWS) // 10)
    for column in DERIVED:
        # The target is whatever makes the trees use the column.
        by_level = column[0] == "statistics"
        y = NUMBER if by_level else np.nan_to_num(CODES[:, 0] / (CODES[:, 1] + 1) - CODES[:, 1])
        yield hb.BoosterRegressor(**few, derived_columns=[column]).fit(TABLE, y)
    for column in RAW_DERIVED:
        yield hb.BoosterRegressor(**few, derived_columns=[column]).fit(RAW.select(column[1]), TWO)
    yield hb.BoosterRegressor(**few, monotone_constraints={"grade": 1}).fit(RAW, NUMBER + THREE)
    yield hb.BoosterRegressor(**few, missing=2.0).fit(CODES, NUMBER)
    yield hb.BoosterClassifier(**few).fit(TABLE, np.c_[TWO, THREE == 1])
    first = hb.BoosterClassifier(n_estimators=2, max_depth=2, derived_columns=DERIVED)
    yield first.fit(TABLE, THREE)
    renamed = TABLE.assign(town=TABLE.town.cat.rename_categories({"b": "aa"}))
    yield hb.BoosterClassifier(n_estimators=1, max_depth=1).fit(renamed, THREE, init_model=first)
    yield hb.Model.from_xgboost(next(xgboost_models()))
    yield hb.Model.from_lightgbm(next(lightgbm_models()))


def composite_models() -> Iterator[Any]:
    """Their files hold arrays, a schema or several models."""
    few = {"n_estimators": 2, "max_depth": 2}
    yield hb.Ridge(alpha=1.0).fit(TABLE[["zone"]], NUMBER)
    yield hb.BoosterRegressor(**few, intervals=True).fit(TABLE, NUMBER)
    yield hb.BoosterSurvival(**few).fit(TABLE, POSITIVE, event=TWO)
    yield hb.BaggingRegressor(n_estimators=2).fit(TABLE, NUMBER)


def plain_sections(body: bytes) -> Iterator[bytes]:
    while body:
        n_plain, n_stored = struct.unpack_from("<QQ", body)
        stored, body = body[16 : 16 + n_stored], body[16 + n_stored :]
        yield stored if n_plain == n_stored else pa.decompress(stored, n_plain, "zstd", True)


def model_inputs(folder: Path) -> Iterator[bytes]:
    for model in own_models():
        rows = getattr(model, "_training", None) or b""
        # Rust does not read the metadata, so mutations there would be wasted.
        body = getattr(model, "model_", model)._native.to_bytes("")[MODEL_HEADER:]
        yield SEPARATOR.join([b"".join(plain_sections(rows)), *plain_sections(body)])
    for model in composite_models():
        model.save(folder / "model")
        yield SEPARATOR.join([b"", *plain_sections((folder / "model").read_bytes()[MODEL_HEADER:])])
    for path in Path(__file__).parents[1].glob("tests/format_1/*.hornbeam"):
        yield path.read_bytes()[MODEL_HEADER:]


def shard_inputs(folder: Path) -> Iterator[bytes]:
    wide = np.c_[np.arange(300.0), np.arange(300) // 290]
    cases: list[tuple[Any, Any, dict[str, Any]]] = [
        (TABLE, NUMBER, {}),
        (TABLE, np.array(list("xyz"))[THREE], {"sample_weight": THREE / 2}),
        (CODES, TWO, {"offset": NUMBER.astype(np.float32), "max_bin": 4}),
        (CODES, SEVERAL, {"max_bin": 2}),
        (RAW.drop("tags"), NUMBER, {}),
        (wide, np.arange(300) // 200, {"max_bin": 300}),
        # More than one block, of parts that compress to a few bytes.
        (np.arange(140_000)[:, None] // 100_000, np.ones(140_000), {}),
    ]
    for X, y, options in cases:
        hb.Dataset(X, y, directories=folder, overwrite=True, **options)
        manifest = (folder / "hornbeam.manifest").read_bytes()
        fields, body = manifest[8 : SHARD_HEADER - 4], manifest[SHARD_HEADER + MANIFEST_SUMMARY :]
        blocks = (folder / "hornbeam.blocks").read_bytes()[SHARD_HEADER:]
        in_two_directories = fields[:-4] + struct.pack("<I", 2)
        for head in fields, fields + b"plain", in_two_directories:
            yield SEPARATOR.join([head, body, blocks])


def xgboost_inputs() -> Iterator[bytes]:
    for model in xgboost_models():
        yield from (bytes(model.save_raw(form)) for form in ("json", "ubj"))


def lightgbm_inputs() -> Iterator[bytes]:
    texts = [model.model_to_string().encode() for model in lightgbm_models()]
    yield SEPARATOR.join([texts[0], b"town", b"zone"])
    for text in texts:
        # Most of a small file is settings, of which only one is read.
        lines = text.split(b"\n")
        yield b"\n".join(x for x in lines if x[:1] != b"[" or x.startswith(b"[categorical_f"))


def main() -> None:
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        targets = {
            "model_file": model_inputs(Path(scratch)),
            "shards": shard_inputs(Path(scratch)),
            "text": (SEPARATOR.join(map(str.encode, pair)) for pair in pairwise(TEXTS)),
            "xgboost": xgboost_inputs(),
            "lightgbm": lightgbm_inputs(),
        }
        for target, inputs in targets.items():
            corpus = Path(__file__).parent / "corpus" / target
            corpus.mkdir(parents=True, exist_ok=True)
            for number, content in enumerate(inputs):
                (corpus / f"seed-{number}").write_bytes(content)


if __name__ == "__main__":
    main()
