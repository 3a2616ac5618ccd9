"""Gradient descent, plain and stochastic."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.utils.estimator_checks import parametrize_with_checks

import hornbeam as hb

every_kind = pytest.mark.parametrize("n_classes", [0, 2, 3])


def rows(n_classes, count=200, density=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, 20)) * (rng.random((count, 20)) < density)
    y = X[:, :3] @ [2, -1, 0.5] + 2 * rng.normal(size=count)
    y = y.argsort().argsort() * n_classes // count if n_classes else y
    return X, y, rng.uniform(0.5, 2, count)


def estimator(n_classes, **settings):
    return (hb.SGDClassifier if n_classes else hb.SGDRegressor)(**settings)


def loss(model, X, y, weights=None):
    if hasattr(model, "classes_"):
        return log_loss(y, model.predict_proba(X), sample_weight=weights)
    return mean_squared_error(y, model.predict(X), sample_weight=weights)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([hb.SGDRegressor(), hb.SGDClassifier(max_iter=50)])
def test_estimator_checks(estimator, check):
    check(estimator)


@every_kind
@pytest.mark.parametrize("batch_size", [None, 64])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_steps_follow_the_classroom_rule(n_classes, batch_size, form):
    X, y, weights = rows(n_classes, density=0.2)
    n_scores = 3 if n_classes == 3 else 1
    coef, intercept = np.full((n_scores, 20), 0.1), np.arange(1.0, n_scores + 1)
    model = estimator(n_classes, learning_rate=0.1, batch_size=batch_size, max_iter=5, tol=None)
    model.fit(form(X), y, weights, coef_init=coef, intercept_init=intercept)
    random = np.random.default_rng(0)
    for _ in range(5):
        for batch in np.split(random.permutation(200), [64, 128, 192] if batch_size else []):
            scores = X[batch] @ coef.T + intercept
            if n_classes == 3:
                slopes = special.softmax(scores, axis=1) - np.eye(3)[y[batch]]
            elif n_classes == 2:
                slopes = special.expit(scores) - y[batch, None]
            else:
                slopes = 2 * (scores - y[batch, None])
            slopes *= weights[batch, None] / weights.mean() / len(batch)
            coef, intercept = coef - 0.1 * slopes.T @ X[batch], intercept - 0.1 * slopes.sum(axis=0)
    assert_allclose(np.atleast_2d(model.coef_), coef, atol=1e-12)
    assert_allclose(model.intercept_, intercept, atol=1e-12)
    assert model.n_iter_ == 5
    assert model.loss_curve_[-1] == pytest.approx(loss(model, X, y, weights))


def test_it_stops_on_a_tiny_step_or_at_the_step_limit():
    # The intercept halves its distance from 1 at each step.
    X, y = np.zeros((4, 1)), np.ones(4)
    model = hb.SGDRegressor(learning_rate=0.25, batch_size=None, tol=0.01).fit(X, y)
    assert (model.n_iter_, model.intercept_, model.converged_) == (7, 1 - 2**-7, True)
    with pytest.warns(ConvergenceWarning, match="still above tol"):
        model.set_params(batch_size=1, max_steps=6).fit(X, y)
    assert (model.n_iter_, model.intercept_, model.converged_) == (2, 1 - 2**-6, False)


@every_kind
@pytest.mark.parametrize("batch_size", [None, 32])
def test_the_defaults_reach_the_minimum_of_a_raw_table(n_classes, batch_size):
    X, y, weights = rows(n_classes, 500)
    kind = np.arange(500) % 3
    y = y if n_classes else 1e5 * y + 1e7
    raw = pl.DataFrame(X * np.geomspace(1e-4, 1e6, 20) + 2000).with_columns(
        kind=pl.Series(kind).cast(pl.String), constant=0.1
    )
    model = estimator(n_classes, batch_size=batch_size).fit(raw, y, weights)
    # In these units, scikit-learn's penalty is negligible.
    plain = 100 * np.column_stack([X, np.eye(3)[kind]])
    best = linear_model.LogisticRegression() if n_classes else linear_model.LinearRegression()
    assert model.converged_
    expected = loss(best.fit(plain, y, weights), plain, y, weights)
    assert loss(model, raw, y, weights) == pytest.approx(expected, rel=2e-3)


def test_divergence_is_an_error_that_leaves_the_model_alone():
    X, y, _ = rows(0)
    model = hb.SGDRegressor().fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="diverged: with learning_rate=5"):
        model.set_params(learning_rate=5).fit(X, y)
    assert_array_equal(model.predict(X), before)
    model = hb.SGDRegressor(learning_rate=1.2, batch_size=None)
    with pytest.raises(ValueError, match="diverged"):
        for _ in range(100):
            model.partial_fit(X, y)


def test_a_stall_or_a_rising_loss_is_not_convergence():
    with pytest.warns(ConvergenceWarning, match="still steep"):
        assert not hb.SGDRegressor(learning_rate=1e-9).fit(*rows(0)).converged_
    with pytest.warns(ConvergenceWarning, match="above where it began"):
        assert (
            not hb.SGDClassifier(learning_rate=100, max_iter=5, tol=None).fit(*rows(2)).converged_
        )


@every_kind
def test_partial_fit_goes_on_after_saving(n_classes, tmp_path):
    X, y, _ = rows(n_classes)
    settings = {"learning_rate": 0.05, "batch_size": None, "standardize": True, "tol": None}
    estimator(n_classes, **settings).partial_fit(X, y).save(tmp_path / "model")
    model = hb.load(tmp_path / "model").partial_fit(X, y).partial_fit(X, y)
    expected = estimator(n_classes, max_iter=3, **settings).fit(X, y)
    assert_allclose(model.coef_, expected.coef_)
    assert_allclose(model.loss_curve_, expected.loss_curve_)


def test_a_stream_of_raw_batches_may_start_without_a_class():
    X, y, _ = rows(3, 3000)
    X = 1000 * X + 5000
    model = hb.SGDClassifier().partial_fit(X[y == 0][:50], y[y == 0][:50], classes=[0, 1, 2])
    for batch in 3 * np.split(np.arange(3000), 20):
        model.partial_fit(X[batch], y[batch])
    assert loss(model, X, y) < 1.05 * hb.SGDClassifier().fit(X, y).loss_curve_[-1]
    with pytest.raises(ValueError, match="Give every label in the first call"):
        model.partial_fit(X, y, classes=[0, 1])


def test_the_seed_decides_the_batches():
    first, again, other = (hb.SGDRegressor(random_state=seed).fit(*rows(0)) for seed in (1, 1, 2))
    assert_array_equal(first.coef_, again.coef_)
    assert not np.array_equal(first.coef_, other.coef_)


def test_bad_settings_and_starts_are_named():
    for name in ("learning_rate", "batch_size", "max_iter", "max_steps", "tol"):
        with pytest.raises(ValueError, match=name):
            hb.SGDRegressor(**{name: -1}).fit(*rows(0))
    with pytest.raises(ValueError, match="coef_init must hold"):
        hb.SGDRegressor().fit(*rows(0), coef_init=[1, 2])
