"""The booster that tunes itself, on few rows, rare classes, many levels and odd weights."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, mean_pinball_loss, mean_tweedie_deviance, r2_score
from support import replayed

import hornbeam as hb
from hornbeam._shards import size

R, C = hb.BoosterRegressor, hb.BoosterClassifier


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def fitted(model, X, y, is_stored):
    return model.fit(*([hb.Dataset(X, y)] if is_stored else [X, y]))


@pytest.mark.parametrize("is_stored", [False, True], ids=["table", "dataset"])
@pytest.mark.parametrize("n_rows", [8, 20, 45])
@pytest.mark.parametrize("strength", [0, 1.5])
def test_a_few_rows_do_no_worse_than_a_constant(rng, n_rows, strength, is_stored):
    X = rng.normal(size=(3000, 6))
    y = strength * X[:, 0] + rng.logistic(size=3000) > 0
    losses = np.zeros(2)
    for first in range(0, 10 * n_rows, n_rows):
        rows = slice(first, first + n_rows)
        for at, model in enumerate([C(), C(n_estimators=0)] if y[rows].std() else []):
            model = fitted(model, X[rows], y[rows], is_stored)
            losses[at] += log_loss(y[1000:], model.predict_proba(X[1000:]))
    assert losses[0] < 1.03 * losses[1]


def test_a_plain_pattern_is_learned_from_a_few_rows(rng):
    X = rng.uniform(size=(1000, 2))
    assert R().fit(X[:24], 5 * X[:24, 0]).score(X, 5 * X[:, 0]) > 0.85


@pytest.mark.parametrize("source", ["table", "dataset", "large"])
@pytest.mark.parametrize("n_positive", [1, 3, 7])
def test_a_class_of_a_few_rows_keeps_its_rate(rng, n_positive, source, monkeypatch):
    monkeypatch.setattr(size, "_MOST_ROWS", 100 if source == "large" else 10**6)
    X = rng.normal(size=(3000, 4))
    model = fitted(C(), X[:800], np.arange(800) < n_positive, source == "dataset")
    assert model.predict_proba(X[800:])[:, 1].mean() == pytest.approx(n_positive / 800, rel=0.35)


def test_a_few_claims_give_nearly_a_flat_premium(rng):
    X = rng.normal(size=(4000, 5))
    y = (rng.random(4000) < 0.06) * rng.gamma(2, 500, 4000)
    losses = np.zeros(2)
    for first in range(0, 1200, 150):
        for at, rounds in enumerate([None, 0]):
            model = R(objective="tweedie", n_estimators=rounds)
            model.fit(X[first : first + 150], y[first : first + 150])
            losses[at] += mean_tweedie_deviance(y[1200:], model.predict(X[1200:]), power=1.5)
    assert losses[0] < 1.03 * losses[1]


def stores(rng, n_levels, n_rows):
    store = rng.integers(n_levels, size=n_rows)
    table = pl.from_numpy(rng.normal(size=(n_rows, 3)), schema=["x", "u", "v"])
    return table.with_columns(store=pl.Series([f"s{at}" for at in store])), store


@pytest.mark.parametrize("n_levels", [40, 400])
def test_a_slope_for_each_level_is_found_with_no_main_effect(rng, n_levels):
    table, store = stores(rng, n_levels, 30 * n_levels + 2000)
    y = rng.normal(size=n_levels)[store] * table["x"].to_numpy() + 0.2 * rng.normal(size=len(store))
    model = replayed(R(), table[2000:], y[2000:])
    assert ["slopes", "store", "x"] in model.settings_["derived_columns"]
    assert model.score(table[:2000], y[:2000]) > 0.88


def test_a_spread_for_each_of_many_levels_is_found(rng):
    table, store = stores(rng, 270, 16_000)
    y = np.where(store % 3, 0.2, 4) * rng.normal(size=len(store))
    losses = [
        mean_pinball_loss(
            y[:3000], model.fit(table[3000:], y[3000:]).predict(table[:3000]), alpha=0.9
        )
        for model in (
            R(objective="quantile", quantile_alpha=0.9, n_estimators=n) for n in (None, 100)
        )
    ]
    assert losses[0] < losses[1]


def test_slopes_are_saved_and_refuse_other_columns(rng, tmp_path):
    table, store = stores(rng, 12, 600)
    y = (store - 5.5) * table["x"].to_numpy()
    model = R(n_estimators=30, max_depth=2, derived_columns=[["slopes", "store", "x"]]).fit(
        table, y
    )
    model.save(tmp_path / "model")
    assert hb.load(tmp_path / "model").score(table, y) > 0.95
    with pytest.raises(ValueError, match="a category followed by a number"):
        R(n_estimators=1, derived_columns=[["slopes", "x", "store"]]).fit(table, y)


@pytest.mark.parametrize("objective", ["poisson", "gamma", "tweedie"])
def test_the_units_of_the_target_and_the_weights_do_not_matter(rng, objective):
    X = rng.normal(size=(1500, 3))
    mean = np.exp(0.7 * X[:, 0])
    y = rng.gamma(8, mean / 8)
    for unit, weight in [(1e-7, 3e7), (1e6, 1e-4), (1e-9, 1)]:
        model = R(objective=objective).fit(X[:700], unit * y[:700], np.full(700, weight))
        assert r2_score(np.log(mean[700:]), np.log(model.predict(X[700:]) / unit)) > 0.95


def test_penalties_follow_the_hessian_of_a_custom_loss(rng):
    X = rng.normal(size=(300, 3))

    def fit(scale):
        return R(objective=lambda y, raw: (scale * (raw - y), np.full(len(y), scale))).fit(
            X, X[:, 0]
        )

    assert_allclose(fit(1e-6).predict(X), fit(1.0).predict(X), atol=0.05)
