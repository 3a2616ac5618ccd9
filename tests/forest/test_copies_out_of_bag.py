"""Forests and bagging draw observations, whether those are copied, listed or counted."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from support import saved_bytes

import hornbeam as hb

classifiers = pytest.mark.parametrize("family", [hb.RandomForestClassifier, hb.BaggingClassifier])
regressors = pytest.mark.parametrize("family", [hb.RandomForestRegressor, hb.BaggingRegressor])
X = np.random.default_rng(0).normal(size=(400, 3))
Y = X[:, 0] + np.random.default_rng(1).normal(size=400)
THRICE = np.tile(np.arange(400), 3)


def counted_cells(size=200):
    """A row for the events of each of 16 cells, and one for the rest."""
    cells = np.c_[np.arange(16) // 4, np.arange(16) % 4]
    events = np.rint(np.random.default_rng(0).uniform(0.05, 0.95, 16) * size)
    return np.r_[cells, cells], np.repeat([1, 0], 16), np.r_[events, size - events]


@regressors
@pytest.mark.parametrize("settings", [{}, {"bootstrap": False, "max_samples": 0.5}], ids=str)
def test_even_copies_change_nothing(family, settings):
    once, thrice = (
        family(n_estimators=20, oob_score=True, tree_weights="optimized", **settings).fit(
            X[rows], Y[rows]
        )
        for rows in (np.arange(400), THRICE)
    )
    assert_allclose(thrice.predict(X), once.predict(X), atol=1e-6)
    assert_allclose(thrice.oob_prediction_, once.oob_prediction_[THRICE], atol=1e-6)


@classifiers
def test_uneven_copies_act_as_weights_even_with_an_id(family):
    weights = np.where(Y > 1, 6, 1)
    rows = np.r_[np.arange(400), np.repeat(np.arange(400), weights - 1)]
    table = pl.DataFrame(X[rows]).with_columns(ref=pl.format("r{}", pl.int_range(len(rows))))
    copied = family(n_estimators=60, oob_score=True).fit(table, Y[rows] > 1)
    weighted = family(n_estimators=60, oob_score=True).fit(X, Y > 1, weights)
    assert copied.oob_score_ == pytest.approx(weighted.oob_score_, abs=0.07)


def test_copies_give_noise_no_importance():
    forest = hb.RandomForestRegressor(50, min_samples_leaf=1).fit(X[THRICE], Y[THRICE])
    signal, *noise = forest.oob_permutation_importance(X[THRICE], Y[THRICE])["importance"]
    assert max(noise) < 0.1 * signal


def test_groups_that_share_copies_are_drawn_together():
    forest = hb.RandomForestRegressor(30, min_samples_leaf=1, oob_score=True)
    assert forest.fit(X[THRICE], Y[THRICE], groups=np.arange(1200) // 4).oob_score_ < 0.55


def test_max_samples_may_count_the_copies():
    forest = hb.RandomForestRegressor(3, bootstrap=False, max_samples=900, oob_score=True)
    nodes = forest.fit(X[THRICE], Y[THRICE]).trees_to_frame()
    assert nodes["cover"].max() == 300


def test_copied_documents_are_out_of_bag_together():
    documents = [f"word{row}" for row in THRICE]
    member = make_pipeline(CountVectorizer(), DecisionTreeClassifier())
    model = hb.BaggingClassifier(member, 15, oob_score=True).fit(documents, Y[THRICE] > 0)
    assert model.oob_score_ < 0.6


@pytest.mark.parametrize(
    "model",
    [
        hb.RandomForestClassifier(60),
        hb.BaggingClassifier(n_estimators=30),
        hb.BaggingClassifier(KNeighborsClassifier(15), 30),
    ],
)
def test_events_and_non_events_are_out_of_bag_together(model):
    rates = 0.1 + 0.2 * (X[:, 0] > 0)
    events = np.random.default_rng(0).binomial(30, rates).clip(1)
    model.set_params(oob_score=True)
    model.fit(np.r_[X, X], np.repeat([1, 0], 400), np.r_[events, 30 - events])
    first, second = model.oob_prediction_[:, 1].reshape(2, -1)
    assert_array_equal(first, second)
    assert np.abs(first - rates).mean() < 0.05


@classifiers
@pytest.mark.parametrize("settings", [{}, {"bootstrap": False, "max_samples": 0.5}], ids=str)
def test_counted_cells_give_their_rates_in_and_out_of_bag(family, settings):
    cells, y, counts = counted_cells()
    model = family(n_estimators=50, oob_score=True, **settings).fit(cells, y, counts)
    rates = np.tile(counts[:16] / 200, 2)
    assert_allclose(model.predict_proba(cells)[:, 1], rates, atol=0.02)
    assert_allclose(model.oob_prediction_[:, 1], rates, atol=0.03)


def test_rounded_targets_in_few_cells_still_fill_a_leaf():
    cells = np.arange(2000)[:, None] % 20
    y = np.rint(10 * cells[:, 0] + np.random.default_rng(0).normal(0, 0.7, 2000))
    forest = hb.RandomForestRegressor(50).fit(cells, y)
    assert_allclose(forest.predict(cells[:20]), 10 * np.arange(20), atol=1)


def test_a_leaf_may_hold_one_counted_cell():
    cells, y, counts = counted_cells()
    forest = hb.RandomForestRegressor(50).fit(cells, y, counts)
    assert_allclose(forest.predict(cells[:16]), counts[:16] / 200, atol=0.02)


@pytest.mark.parametrize("rows", [counted_cells(), (X[THRICE[:900]], Y[THRICE[:900]], None)])
def test_threads_and_saving_change_nothing(rows, tmp_path):
    one, two = (hb.RandomForestRegressor(8, n_jobs=n_jobs).fit(*rows) for n_jobs in (1, 2))
    assert saved_bytes(one, tmp_path) == saved_bytes(two, tmp_path)
    one.save(tmp_path / "forest", training_rows=True)
    importance, quantiles = one.oob_permutation_importance(*rows[:2]), one.predict_quantiles
    for again in (hb.load(tmp_path / "forest"), pickle.loads(pickle.dumps(one))):
        assert again.oob_permutation_importance(*rows[:2]).equals(importance)
        assert_array_equal(again.predict_quantiles(rows[0], 0.4), quantiles(rows[0], 0.4))
