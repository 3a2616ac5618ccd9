"""`expr` gives what the method gives, in the type that it declares."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

import hornbeam as hb

N = 90
FEATURES = ["a b", "^a$", "*", "a"]


@pytest.fixture(scope="module")
def frame():
    draw = np.random.default_rng(0)
    columns = {name: draw.normal(size=N) for name in FEATURES}
    columns["a b"] = draw.choice(["u", "v", "w"], N)
    return pl.DataFrame(columns | {"y": draw.integers(0, 3, N), "years": draw.uniform(1, 2, N)})


@pytest.fixture(scope="module")
def fitted(frame):
    return hb.BoosterClassifier(n_estimators=3, features=FEATURES).fit(frame, "y")


def run(frame, expression):
    """The expression's column, once every engine agrees with it and with its declared type."""
    eager, query = frame.select(expression), frame.lazy().select(expression)
    assert query.collect_schema() == eager.schema
    for engine in ("in-memory", "streaming"):
        assert_frame_equal(query.collect(engine=engine), eager, check_exact=True)
    assert frame.clear().select(expression).schema == eager.schema
    return eager.to_series()


@pytest.mark.parametrize("method", ["predict_proba", "decision_function", "predict_raw"])
def test_scores_have_a_field_for_each_class(fitted, frame, method):
    expected = getattr(fitted.model_ if method == "predict_raw" else fitted, method)(frame)
    fields = run(frame, fitted.expr(method)).struct.unnest()
    assert fields.columns == ["0", "1", "2"]
    assert_array_equal(fields.to_numpy(), expected)
    assert_array_equal(run(frame, fitted.expr(method, label=2)), expected[:, 2])


def test_shap_values_have_a_field_for_each_feature(fitted, frame):
    expected = fitted.shap_values(frame)
    one_class = run(frame, fitted.model_.expr("shap_values", label=1))
    assert one_class.struct.fields == FEATURES
    assert_array_equal(one_class.struct.unnest().to_numpy(), expected[:, :, 1])
    assert run(frame, fitted.expr("shap_values")).struct[1].to_list() == one_class.to_list()


@pytest.mark.parametrize(
    "labels",
    [
        pl.Series(["no", "yes"]),
        pl.Series([False, True]),
        pl.Series([3, 200], dtype=pl.UInt8),
        pl.Series([dt.date(2020, 1, 1), dt.date(2021, 1, 1)]),
        pl.Series([dt.datetime(2020, 1, 1), dt.datetime(2021, 1, 1)], dtype=pl.Datetime("ns")),
        pl.Series([dt.time(1), dt.time(2)]),
        np.array(["no", "yes"]),
        np.array([b"no", b"yes"]),
        np.array([0.0, 1.0]),
        np.array(["2020-01-01", "2021-01-01"], dtype="M8[s]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_of_every_kind_come_back(frame, labels):
    positions = (frame["a"] > 0).to_numpy().astype(int)
    model = hb.DecisionTreeClassifier(features=["a"]).fit(frame, labels[positions])
    plain = labels.to_list() if isinstance(labels, pl.Series) else labels.tolist()
    assert run(frame, model.expr()).to_list() == [plain[at] for at in positions]
    for label in (plain[1], model.classes_[1]):
        assert_array_equal(run(frame, model.expr("predict_proba", label=label)), positions)


def test_groups_windows_and_filters(fitted, frame):
    risk = fitted.expr("predict_proba", label=1)
    known = frame.with_columns(risk=fitted.predict_proba(frame)[:, 1])
    for query in (
        lambda risk: known.group_by("a b").agg(top=risk.max()).sort("a b"),
        lambda risk: known.select(top=risk.max().over("a b")),
        lambda risk: known.filter(risk > 0.3),
    ):
        assert_frame_equal(query(risk), query(pl.col("risk")))


def test_a_scan_reads_only_the_features(frame, tmp_path):
    model = hb.BoosterRegressor(n_estimators=20, features=["a", "a b"]).fit(frame, "y")
    large = pl.concat([frame] * 2000, rechunk=True)
    large.write_parquet(tmp_path / "rows.parquet", row_group_size=20_000)
    query = pl.scan_parquet(tmp_path / "rows.parquet").select(model.expr())
    assert "PROJECT 2/6 COLUMNS" in query.explain()
    assert_array_equal(query.collect(engine="streaming").to_series(), model.predict(large))


def test_exposure_and_offsets(frame):
    settings = {"n_estimators": 3, "features": ["a"]}
    model = hb.BoosterRegressor(objective="poisson", **settings).fit(frame, "y", exposure="years")
    assert_array_equal(run(frame, model.expr()), model.predict(frame))
    rates = model.predict(frame, exposure=1)
    assert_array_equal(run(frame.drop("years"), model.expr(exposure=1)), rates)
    assert_array_equal(run(frame, model.expr(exposure=pl.col("y"))), rates * frame["y"].to_numpy())
    assert_array_equal(run(frame, model.expr("predict_raw")), model.model_.predict_raw(frame))

    model = hb.BoosterClassifier(**settings).fit(frame, "y", offset=["years", "*", "^a$"])
    for offset in (None, 0):
        scores = run(frame, model.expr("decision_function", offset=offset)).struct.unnest()
        assert_array_equal(scores.to_numpy(), model.decision_function(frame, offset=offset))


@pytest.mark.parametrize(
    "model",
    [hb.RandomForestRegressor(n_estimators=3), hb.BaggingRegressor(LinearRegression())],
    ids=["forest", "bagging"],
)
def test_a_model_of_an_array_is_told_its_columns_and_outlives_a_refit(frame, model):
    X = np.column_stack([frame["a"], 2 * frame["years"]])
    model.set_params(n_estimators=3).fit(X, frame["y"])
    with pytest.raises(ValueError, match="without column names. Pass columns="):
        model.expr()
    with pytest.raises(ValueError, match="columns has 1 entries, but the model has 2"):
        model.expr(columns=["a"])
    expression, expected = model.expr(columns=["a", 2 * pl.col("years")]), model.predict(X)
    model.fit(X, -frame["y"])
    np.testing.assert_allclose(frame.select(expression).to_series(), expected)


def test_faults_are_found_before_the_query_runs(fitted):
    for arguments, message in [
        ({"method": "fit"}, "method must be one of 'predict', "),
        ({"label": 1}, "predict gives a class"),
        ({"method": "predict_proba", "label": "1"}, "label must be one of 0, 1, 2, not '1'"),
        ({"exposure": 1}, "takes no exposure"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted.expr(**arguments)
    with pytest.raises(NotFittedError):
        hb.BoosterClassifier().expr()
