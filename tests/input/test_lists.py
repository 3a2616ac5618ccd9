"""Embeddings and tags, against the same tables with a column for each element and tag."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import hornbeam as hb
from hornbeam._input import read_training

N, TAGS = 300, ["blue", "green", "red"]
RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.normal(size=(N, 4)).astype(np.float32)
SETS = [RANDOM.choice(TAGS, RANDOM.integers(4)).tolist() for _ in range(N)]
SETS[:4] = [["rare", "rare", "red"]] * 4
X = pl.DataFrame({"vector": VECTORS, "size": RANDOM.normal(size=N), "tags": SETS})
Y = VECTORS[:, 3] + X["size"].to_numpy() + [2 * ("red" in tags) for tags in SETS]
ROWS = X.to_dicts()
ROWS[5]["vector"] = ROWS[6]["tags"] = ROWS[7]["vector"][3] = None
ROWS[8]["tags"] = [None, "red"]
GAPS = pl.DataFrame(ROWS, schema=X.schema)
OWNERS = np.eye(3)[[0, 1, 2, 0, 0, 0, 0, 2, 2, 2]]


def expanded(table):
    """A list leaves an empty column in its place, so that features are sampled alike."""
    empty = pl.lit(None, pl.Float64)
    return table.select(
        empty.alias("vector"),
        "size",
        empty.alias("tags"),
        *(pl.col("vector").arr.get(at).alias(f"vector[{at}]") for at in range(4)),
        *(pl.col("tags").list.contains(tag).alias(f'tags has "{tag}"') for tag in TAGS),
    )


def booster(**settings):
    return hb.BoosterRegressor(n_estimators=10, random_state=0, **settings)


@pytest.mark.parametrize(
    "estimator",
    [
        hb.DecisionTreeRegressor(random_state=0),
        hb.RandomForestClassifier(n_estimators=10, random_state=0),
        hb.AdaBoostClassifier(n_estimators=10, random_state=0),
        hb.GradientBoostingRegressor(n_estimators=10, random_state=0),
        booster(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_model_is_that_of_the_expanded_table(estimator, tmp_path):
    y, wide = Y > 1 if is_classifier(estimator) else Y, expanded(GAPS)
    model, twin = clone(estimator).fit(GAPS, y), clone(estimator).fit(wide, y)
    assert model.model_.trees_to_frame().equals(twin.model_.trees_to_frame())
    assert model.feature_names_in_.tolist() == X.columns
    assert model.n_features_in_ == 3
    assert_allclose(model.feature_importances_, twin.feature_importances_ @ OWNERS)
    singles = np.einsum("rf...,fc->rc...", twin.shap_values(wide), OWNERS)
    assert_allclose(model.shap_values(GAPS), singles, atol=1e-12)
    pairs = np.einsum("rfg...,fc,gd->rcd...", twin.shap_interaction_values(wide), OWNERS, OWNERS)
    assert_allclose(model.shap_interaction_values(GAPS), pairs, atol=1e-12)
    model.save(tmp_path / "model")
    for copy in (model, hb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(GAPS), twin.predict(wide))
    assert b"rare" not in pickle.dumps(model)
    assert_array_equal(GAPS.select(model.expr()).to_series(), twin.predict(wide))
    assert_array_equal([model.predict(row)[0] for row in ROWS[:10]], twin.predict(wide[:10]))


def as_lists(table):
    return table.cast({"vector": pl.List(pl.Float64)})


FORMS = {
    "sliced": lambda t: pl.concat([t[:3], pl.concat([t, t], rechunk=True)[N + 3 :]], rechunk=False),
    "lists": lambda t: pl.concat([as_lists(t)[:9], as_lists(t)[9:]], rechunk=False),
    "categorical": lambda t: t.cast({"tags": pl.List(pl.Categorical)}),
    "arrow": lambda t: t.to_arrow(),
    "arrow lists": lambda t: pa.Table.from_pylist(t.to_dicts()),
    "pandas arrays": lambda t: t.to_pandas(),
    "pandas lists": lambda t: pd.DataFrame(t.to_dicts()),
    "pandas arrow": lambda t: t.to_pandas(use_pyarrow_extension_array=True),
    "lazy": lambda t: t.lazy(),
}


@pytest.mark.parametrize("table", [X, GAPS], ids=["whole", "gaps"])
@pytest.mark.parametrize("form", FORMS)
def test_every_library_reads_alike(form, table):
    expected, given = booster().fit(expanded(table), Y).predict(expanded(table)), FORMS[form](table)
    assert_array_equal(booster().fit(given, Y).predict(given), expected)


def test_batches_are_gathered_or_kept_in_shards():
    table = GAPS.with_columns(y=Y)
    batches = [table[:100], as_lists(table[100:200]), table[200:].to_pandas()]
    assert_array_equal(booster().fit(batches, "y").predict(X), booster().fit(GAPS, Y).predict(X))
    stored = hb.Dataset(batches, "y", ignore=["tags"])
    assert stored.feature_names == ["vector", "size"]
    expected = booster(ignore=["tags"]).fit(GAPS, Y).predict(X)
    assert_array_equal(booster().fit(stored).predict(X), expected)
    assert hb.BoosterRegressor().fit(stored).n_features_in_ == 2
    with pytest.raises(ValueError, match="'tags' holds tags, which need every row"):
        hb.Dataset(batches, "y")
    short = table.with_columns(vector=VECTORS[:, :2])
    with pytest.raises(ValueError, match=r"'vector' has lists of length 2 in .* row 300"):
        hb.Dataset([table, short], "y", ignore=["tags"])
    with pytest.raises(ValueError, match=r"'vector' .* row 300 has length 2"):
        booster().fit([table, short], "y")


def test_a_sample_of_shards_may_cut_an_embedding_short(monkeypatch):
    monkeypatch.setattr("hornbeam._booster.binned_sample.MOST_FEATURES", 4)
    assert hb.BoosterRegressor().fit(hb.Dataset(X.drop("tags"), Y)).n_features_in_ == 2


def test_an_arrow_embedding_is_not_copied():
    values = VECTORS.copy()
    column = pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), 4)
    table = read_training(pa.table({"vector": column}), {}, threads=1).table
    values[1, 0] = 7
    assert table.values(1)[1] == 7


def test_one_row_may_hold_any_collection():
    model = booster().fit(GAPS, Y)
    row = {"vector": VECTORS[0].tolist(), "size": 0.0, "tags": ["red"]}
    for tags in ({"red"}, ("new", "red", "red"), np.array(["red"]), pl.Series(["red"])):
        for vector in (VECTORS[0], tuple(VECTORS[0]), pd.Series(VECTORS[0])):
            assert model.predict(row | {"tags": tags, "vector": vector}) == model.predict(row)
    blank = row | {"vector": None, "tags": None}
    assert model.predict(row | {"vector": np.nan, "tags": pd.NA}) == model.predict(blank)
    for other in (blank, row | {"tags": []}):
        for frame in (pl.DataFrame, pd.DataFrame):
            assert model.predict(frame([other] * 2))[0] == model.predict(other)


def test_only_the_commonest_tags_are_kept():
    tags = [[f"tag {at}" for at in range(row)] for row in range(N)]
    tree = hb.DecisionTreeRegressor().fit(pl.DataFrame({"tags": tags}), Y)
    assert set(tree.model_._split_schema().names[1:]) == {f'tags has "{x}"' for x in tags[256]}
    few = pl.DataFrame({"tags": [["a"], ["b"]]})
    assert hb.DecisionTreeRegressor().fit(few, [0, 2]).predict(few).tolist() == [1, 1]


def test_a_forest_shuffles_an_embedding_as_one():
    forest = hb.RandomForestRegressor(n_estimators=20, random_state=0)
    twin = clone(forest).fit(expanded(GAPS), Y)
    found = forest.fit(GAPS, Y).oob_permutation_importance(GAPS, Y)
    assert found["feature"].to_list() == X.columns
    assert found.row(1) == pytest.approx(twin.oob_permutation_importance(expanded(GAPS), Y).row(1))
    assert_allclose(found["importance"], 2, rtol=0.5)
    assert_array_equal(forest.predict_quantiles(X, 0.3), twin.predict_quantiles(expanded(X), 0.3))


def test_bagging_ranking_and_continuing():
    bag = hb.BaggingRegressor(hb.DecisionTreeRegressor(), n_estimators=5, random_state=0)
    assert bag.fit(GAPS, Y).score(GAPS, Y) > 0.7
    ranker, groups = hb.BoosterRanker(n_estimators=5, random_state=0), np.arange(N) // 10
    expected = ranker.fit(expanded(X), Y > 1, groups=groups).predict(expanded(X))
    assert_array_equal(ranker.fit(X, Y > 1, groups=groups).predict(X), expected)
    first = booster().fit(X, Y)
    other = X.with_columns(pl.col("tags").list.concat(pl.lit("new")))
    later = booster().fit(other, Y, init_model=first, eval_set=[(X, Y)])
    assert later.score(X, Y) > first.score(X, Y)
    blind = booster().fit(X.with_columns(vector=None), Y)
    assert booster().fit(X, Y, init_model=blind).feature_importances_[0] == 0


def test_constraints_cover_every_part():
    apart = booster(interaction_constraints=[["vector"], ["size", "tags"]]).fit(X, Y)
    assert_allclose(apart.shap_interaction_values(X)[:, 0, 1:], 0, atol=1e-12)
    assert booster(unused_features=["vector"]).fit(X, Y).feature_importances_[0] == 0
    rising = booster(monotone_constraints={"size": 1}).fit(X, Y)
    assert rising.partial_dependence(X, "size")["value"].is_sorted()


@pytest.mark.parametrize("timed", [False, True])
def test_the_tuned_booster_finds_a_direction(timed):
    vectors = np.random.default_rng(1).normal(size=(1500, 48))
    table, y = pl.DataFrame({"vector": vectors}), vectors.sum(axis=1)
    rows = {"X": table[:1000], "y": y[:1000], "time": np.arange(1000) if timed else None}
    model = hb.BoosterRegressor(random_state=0).fit(**rows)
    assert model.score(table[1000:], y[1000:]) > 0.9
    assert "linear score of vector" in model.model_.trees_to_frame()["feature"]
    assert_allclose(model.shap_values(table)[:, 0] + model.expected_value_, model.predict(table))
    again = hb.BoosterRegressor(**model.settings_).set_params(n_jobs=1).fit(**rows)
    assert_array_equal(pickle.loads(pickle.dumps(again)).predict(table), model.predict(table))


def test_noise_gets_no_score_and_tags_get_one():
    random = np.random.default_rng(2)
    noise = pl.DataFrame({"vector": random.normal(size=(N, 200))})
    model = booster(derived_columns=[["score", "vector"]]).fit(noise, Y)
    assert "linear score of vector" not in model.model_.trees_to_frame()["feature"]
    tags = [random.choice(60, 8).astype(str).tolist() for _ in range(2000)]
    y = [sum(int(tag) % 2 for tag in set(own)) for own in tags]
    table = pl.DataFrame({"tags": tags})
    model = booster(derived_columns=[["score", "tags"]], learning_rate=0.5, max_depth=3)
    assert model.fit(table[:1500], y[:1500]).score(table[1500:], y[1500:]) > 0.9


def test_errors_name_the_column(tmp_path):
    model = booster().fit(X, Y)
    ragged = pd.DataFrame({"vector": [[1.0, 2.0], None, [3.0]]})
    faults = {
        "'vector' .* row 2 has length 1": lambda: booster().fit(ragged, [1, 2, 3]),
        "'vector' .* length 4, .* row 0 has length 2": lambda: model.predict(
            X.with_columns(vector=VECTORS[:, :2])
        ),
        "'vector' .* length 1": lambda: model.predict(ROWS[0] | {"vector": [1]}),
        "'vector' was embedding": lambda: model.predict(ROWS[0] | {"vector": 1}),
        "'vector' was embedding .* numeric": lambda: model.predict(X.with_columns(vector=1)),
        "'tags' was tags .* embedding": lambda: model.predict(X.with_columns(tags="vector")),
        "'size' was numeric .* tags": lambda: model.predict(X.with_columns(size="tags")),
        "'tags' holds lists": lambda: booster(categorical_features=["tags"]).fit(X, Y),
        "'vector' .* linear model": lambda: hb.LinearRegression().fit(X, Y),
        "'vector' .* XGBoost": lambda: model.to_xgboost(tmp_path / "model.json"),
        "'vector', which holds lists": lambda: model.partial_dependence(X, "vector"),
        "'tags', which": lambda: booster(monotone_constraints={"tags": 1}).fit(X, Y),
        "not a list": lambda: booster(derived_columns=[["ratio", "size", "vector"]]).fit(X, Y),
        "not of an embedding": lambda: booster(derived_columns=[["score", "size"]]).fit(X, Y),
        r"named 'vector\[0\]'": lambda: booster().fit(X.rename({"size": "vector[0]"}), Y),
        "'tags' has the type List": lambda: booster().fit(X, "tags"),
    }
    for message, call in faults.items():
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_plots_draw():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    from hornbeam import plot

    table = GAPS.with_columns(more=Y.round())
    tree = hb.DecisionTreeRegressor(max_depth=5).fit(table, VECTORS[:, 3] + Y)
    plot.tree(tree)
    plot.importance(tree)
    plot.shap_summary(tree, table)
    plot.shap_waterfall(tree, table)
    plot.partition(tree, table)
    plot.partial_dependence(tree, table, "size")
    pyplot.close("all")
