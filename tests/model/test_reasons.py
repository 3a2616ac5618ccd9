"""`reasons`, and the credit that derived columns give their sources."""

import datetime as dt
import itertools
import math
import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import ROOT

import hornbeam as hb

COLUMNS = ["row", "rank", "feature", "value", "contribution"]
NUMBERS = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]


@pytest.fixture(scope="module")
def penguins():
    return pl.read_csv(ROOT / "examples" / "penguins.csv").drop_nulls()


def plain_reasons(values, names, top=3):
    return [
        (row, rank + 1, names[at], own[at])
        for row, own in enumerate(values)
        for rank, at in enumerate(sorted(range(len(own)), key=lambda at: -own[at])[:top])
        if own[at] > 1e-12 * max(abs(own))
    ]


def assert_reasons(frame, values, names, top=3):
    expected = plain_reasons(values, list(names), top)
    assert frame.columns == COLUMNS
    assert frame.select(COLUMNS[:3]).rows() == [each[:3] for each in expected]
    assert_allclose(frame["contribution"], [each[3] for each in expected], atol=1e-9)


# Trees


@pytest.mark.parametrize("top", [1, 3, 99])
def test_reasons_are_the_largest_positive_shap_values(penguins, top):
    model = hb.BoosterRegressor(n_estimators=10).fit(penguins, "body_mass_g")
    frame = model.reasons(penguins, top)
    assert_reasons(frame, model.shap_values(penguins), model.feature_names_in_, top)
    for row, _, feature, value, _ in frame.rows():
        assert value == str(penguins[feature][row]).removesuffix(".0")
    for X in penguins.lazy(), penguins.to_pandas(), penguins.to_arrow():
        assert model.model_.reasons(X, top).equals(frame)
    assert model.reasons(penguins.row(0, named=True), top).equals(frame.filter(row=0))
    assert model.reasons(penguins[:0]).schema == frame.schema


def test_either_of_two_classes_is_explained(penguins):
    booster = hb.BoosterClassifier(n_estimators=5).fit(penguins, "sex")
    forest = hb.RandomForestClassifier(n_estimators=3).fit(penguins, "sex")
    for model in booster, forest:
        values, names = np.atleast_3d(model.shap_values(penguins))[..., -1], model.feature_names_in_
        assert_reasons(model.reasons(penguins), values, names)
        assert_reasons(model.reasons(penguins, label=model.classes_[0]), -values, names)


def test_each_rows_predicted_class_is_explained(penguins):
    model = hb.BoosterClassifier(n_estimators=5).fit(penguins, "species")
    frame, values = model.reasons(penguins), model.shap_values(penguins)
    predicted, names = model.predict(penguins), list(model.feature_names_in_)
    for at, label in enumerate(model.classes_):
        own = pl.col("row").is_in(np.flatnonzero(predicted == label).tolist())
        chosen = model.reasons(penguins, label=label)
        assert frame.filter(own).equals(chosen.filter(own))
        for row, _, feature, _, contribution in chosen.rows():
            assert contribution == values[row, names.index(feature), at]


def test_an_offset_decides_which_class_is_explained(penguins):
    offsets = pl.DataFrame(np.random.default_rng(0).normal(0, 3, (len(penguins), 3)))
    table, model = penguins.hstack(offsets), hb.BoosterClassifier(n_estimators=5)
    model.fit(table, "species", offset=offsets.columns)
    frame, values = model.reasons(table), model.shap_values(table)
    predicted, names = model.predict_proba(table).argmax(axis=1), list(model.feature_names_in_)
    assert (predicted != model.model_.predict_raw(table).argmax(axis=1)).any()
    expected = values[
        frame["row"], list(map(names.index, frame["feature"])), predicted[frame["row"]]
    ]
    assert_array_equal(frame["contribution"], expected)
    assert model.reasons(penguins, offset=offsets.to_numpy()).equals(frame)


def test_an_offset_decides_which_class_a_linear_model_explains():
    rng = np.random.default_rng(0)
    offsets = pl.DataFrame(rng.normal(0, 3, (200, 3)))
    rows = pl.DataFrame(rng.normal(size=(200, 2)), schema=["a", "b"])
    table, y = rows.hstack(offsets), np.digitize(rows["a"] + rng.normal(size=200), [-0.5, 0.5])
    model = hb.LogisticRegression().fit(table, y, offset=offsets.columns)
    frame, predicted = model.reasons(table), model.predict(table)
    assert (predicted != model.predict(rows, offset=0)).any()
    for label in range(3):
        is_own = pl.col("row").is_in(np.flatnonzero(predicted == label))
        assert frame.filter(is_own).equals(model.reasons(table, label=label).filter(is_own))
    assert model.reasons(rows, offset=offsets.to_numpy()).equals(frame)


def test_a_feature_that_helps_a_rival_more_is_no_reason(penguins):
    model = hb.BoosterClassifier(n_estimators=5).fit(penguins, "island").model_
    values, raw = model.shap_values(penguins), model.predict_raw(penguins)
    gains = model._native.respond(raw)[:, None, 0] - np.column_stack(
        [model._native.respond(raw - 1e-4 * values[:, at])[:, 0] for at in range(values.shape[1])]
    )
    assert ((values[:, :, 0] > 0) & (gains < 0)).any()
    expected = np.where(gains > 0, values[:, :, 0], 0)
    assert_reasons(model.reasons(penguins, label="Biscoe"), expected, model.feature_names_in_)


def test_labels_outputs_and_risks(penguins):
    X, mass = penguins.select(NUMBERS[:3]), penguins["body_mass_g"].to_numpy()
    flags = np.column_stack([mass > 4000, mass < 3500]).astype(int)
    for kind in hb.BoosterClassifier, hb.BoosterRegressor:
        model = kind(n_estimators=4).fit(X, flags)
        assert_reasons(model.reasons(X, label=1), model.shap_values(X)[:, :, 1], X.columns)
        with pytest.raises(ValueError, match="2 outputs. Choose one with label="):
            model.reasons(X)
    for objective in "cox", "aft":
        model = hb.BoosterSurvival(n_estimators=4, objective=objective).fit(X, mass)
        values = model.shap_values(X)
        assert_allclose(values.sum(axis=1) + model.expected_value_, model.predict(X), atol=1e-9)
        assert_reasons(model.reasons(X), values, X.columns)


def test_values_read_as_they_were_given():
    days = [dt.datetime(2020, 1, 1 + at % 2) for at in range(40)]
    table = pl.DataFrame({"town": ["Ayr", "Ayr", "Ely", None] * 10, "day": days})
    y = table["town"].is_null() + 2 * table["day"].dt.day()
    model = hb.BoosterRegressor(n_estimators=5).fit(table, y)
    new = pl.DataFrame({"town": [None, "Rye"], "day": days[:2]})
    with pytest.warns(UserWarning, match="Rye|town"):
        shown = model.reasons(pl.concat([new] * 50)).head(3)["value"].to_list()
    assert shown == [None, "2020-01-02 00:00:00.000000", "Rye"]


def test_mistakes_are_named(penguins):
    for model in hb.DecisionTreeClassifier(), hb.SGDClassifier(max_iter=500):
        model.fit(penguins, "sex")
        with pytest.raises(ValueError, match="top must be"):
            model.reasons(penguins, top=0)
        with pytest.raises(ValueError, match=r"label must be one of the model's classes"):
            model.reasons(penguins, label="Adelie")


# Linear models


@pytest.mark.parametrize(
    "model", [hb.LinearRegression(), hb.Ridge(alpha=1.0), hb.SGDRegressor(), hb.GLM(family="gamma")]
)
def test_a_linear_contribution_is_measured_from_the_mean_row(penguins, model, tmp_path):
    X, weights = penguins.select("species", *NUMBERS[:2]), 1.0 + np.arange(len(penguins)) % 3
    model.fit(X, penguins["body_mass_g"], sample_weight=weights)
    score, values = np.log if isinstance(model, hb.GLM) else np.asarray, []
    for name in X.columns:
        alone = score(model.predict(X[[0] * len(X)].with_columns(X[name])))
        values.append(alone - np.average(alone, weights=weights))
    frame = model.reasons(X)
    assert_reasons(frame, np.transpose(values), X.columns)
    model.save(tmp_path / "model")
    for copy in hb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert copy.reasons(X).equals(frame)


def test_linear_reasons_follow_the_prediction_not_the_score(penguins):
    X = penguins.select("flipper_length_mm")
    long = np.flatnonzero(X.to_series() > X.to_series().mean())
    inverse = hb.GLM(family="gamma", link="inverse").fit(X, penguins["body_mass_g"])
    assert_array_equal(inverse.reasons(X)["row"], long)
    # The first class's coefficients are held at zero.
    classes = hb.LogisticRegression().fit(X, penguins["species"])
    short = np.setdiff1d(np.arange(len(X)), long)
    assert_array_equal(classes.reasons(X, label="Adelie")["row"], short)
    assert set(classes.reasons(X)["row"]) >= set(np.flatnonzero(classes.predict(X) == "Gentoo"))


def test_a_formulas_terms_are_grouped_by_their_features(penguins):
    formula = "body_mass_g ~ bill_depth_mm * sex + log(bill_depth_mm)"
    frame = hb.LinearRegression(formula=formula).fit(penguins).reasons(penguins)
    assert set(frame["feature"]) == {"bill_depth_mm", "sex", "bill_depth_mm:sex"}
    row, _, _, value, _ = frame.filter(feature="bill_depth_mm:sex").row(0)
    assert value == f"{penguins['bill_depth_mm'][row]:g}, {penguins['sex'][row]}"


def test_partial_fit_keeps_the_mean_of_every_batch():
    X = np.arange(10.0)[:, None]
    model = hb.SGDRegressor().partial_fit(X[:8], X[:8, 0]).partial_fit(X[8:], X[8:, 0])
    assert model.reasons(X)["row"].to_list() == [5, 6, 7, 8, 9]


def test_a_released_linear_model_asks_to_be_fitted_again():
    with pytest.raises(ValueError, match="Fit it again"):
        hb.load(ROOT / "tests" / "format_1" / "ridge.hornbeam").reasons([[0.0]])


# Derived columns


def shapley_values(model, rows, background):
    """Of the whole model, by every subset, with unknown features taken from the background."""
    p, values = rows.width, np.zeros(rows.shape)
    own, other = np.divmod(np.arange(len(rows) * len(background)), len(background))
    for known in itertools.product([False, True], repeat=p):
        pairs = zip(rows.columns, known, strict=True)
        mixed = [
            rows[name][own] if is_known else background[name][other] for name, is_known in pairs
        ]
        worth = model.model_.predict_raw(pl.DataFrame(mixed)).reshape(len(rows), -1).mean(axis=1)
        for at, is_known in enumerate(known):
            weight = 1 / (p * math.comb(p - 1, sum(known) - is_known))
            values[:, at] += (weight if is_known else -weight) * worth
    return values


def sources(n=1500):
    rng = np.random.default_rng(0)
    numbers = {name: rng.uniform(1, 3, n) for name in "abcde"}
    levels = {name: rng.choice(list("pqrstu"), n, p=[0.5, *[0.1] * 5]) for name in "fgh"}
    days = {name: rng.integers(0, 300, n).astype("datetime64[D]") for name in ("start", "end")}
    return pl.DataFrame(numbers | levels | days)


A, B, C, D, E = map(pl.col, "abcde")
F, G, H = (pl.col(name).rank("dense").cast(float) for name in "fgh")
DERIVED = [
    (["ratio", "a", "b"], A / B),
    (["product", "a", "b"], A * B),
    (["sum", "a", "b", -1.0], (A - B - 0.5).abs()),
    (["linear", *"abc"], A + B - 2 * C),
    (["linear", *"abcde"], A + B - 2 * C + D / 2 - E),
    (["statistics", "f", "g"], F * G),
    (["statistics", *"hfg"], F * G - 4 * H),
    (["slopes", "f", "a"], (F - 2) * (A - 2)),
    (["difference", "end", "start"], (pl.col("end") - pl.col("start")).dt.total_days()),
]


@pytest.mark.parametrize(("column", "target"), DERIVED, ids=[str(each[0]) for each in DERIVED])
def test_a_source_gets_credit_for_what_it_did(column, target, tmp_path):
    table = sources()
    X, y = table.select(name for name in table.columns if name in column), table.select(target)
    model = hb.BoosterRegressor(n_estimators=20, max_depth=3, derived_columns=[column])
    rows = X[:40]
    values, wanted = (
        model.fit(X, y.to_series()).shap_values(rows),
        shapley_values(model, rows, X[:300]),
    )
    assert_allclose(values.sum(axis=1) + model.expected_value_, model.predict(rows), atol=1e-9)
    assert np.abs(values - wanted).sum() < 0.25 * np.abs(wanted).sum()
    assert np.abs(wanted[values * wanted < 0]).sum() < 0.03 * np.abs(wanted).sum()
    pairs = model.shap_interaction_values(rows)
    assert_allclose(pairs.sum(axis=2), values, atol=1e-9)
    assert_array_equal(pairs, pairs.transpose(0, 2, 1))
    model.save(tmp_path / "model")
    assert_array_equal(hb.load(tmp_path / "model").shap_values(rows[3:4]), values[3:4])


def test_reasons_agree_with_a_real_models_shapley_values(penguins):
    derived = [
        ["ratio", *NUMBERS[:2]],
        ["product", *NUMBERS[1:3]],
        ["statistics", "species", "sex"],
    ]
    X, y = penguins.select("species", "sex", *NUMBERS[:3]), penguins["body_mass_g"]
    model = hb.BoosterRegressor(n_estimators=30, max_depth=3, derived_columns=derived).fit(X, y)
    wanted = shapley_values(model, X[::5], X)
    reasons = model.reasons(X[::5])
    found = wanted[reasons["row"], [X.columns.index(name) for name in reasons["feature"]]]
    assert (found > -0.1 * np.abs(wanted).mean()).all()
    assert np.abs(model.shap_values(X[::5]) - wanted).sum() < 0.1 * np.abs(wanted).sum()


def test_new_levels_leave_an_earlier_models_credit_alone():
    table = sources().select("f", "g", y=F * G)
    first = hb.BoosterRegressor(n_estimators=10, derived_columns=[["statistics", "f", "g"]])
    more = table.with_columns(pl.col("f").replace("u", "a"))
    second = hb.BoosterRegressor(n_estimators=1, learning_rate=1e-12)
    second.fit(more, "y", init_model=first.fit(table, "y"))
    assert_allclose(second.shap_values(table[:50]), first.shap_values(table[:50]), atol=1e-8)
