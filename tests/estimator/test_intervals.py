"""Prediction intervals, against distributions whose quantiles are known."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import mean_pinball_loss
from support import BOOSTER_REGRESSOR, run_python, saved_bytes, squared_error
from support_convert import run_onnx
from support_sql import run_duckdb, run_sqlite

import hornbeam as hb
from hornbeam._shards import size

LEVELS = [0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975]


def booster(**settings):
    plain = {"n_estimators": 25, "max_depth": 3, "intervals": True, "n_jobs": 1}
    return hb.BoosterRegressor(**plain | settings)


def forest(**settings):
    return hb.RandomForestRegressor(**{"n_estimators": 100, "n_jobs": 1} | settings)


both = pytest.mark.parametrize("make", [booster, forest])


def draw(law, n_rows, seed):
    """Features, targets, and each row's true distribution."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n_rows, 3))
    truth = law(*X.T)
    return X, truth.rvs(random_state=rng) * 1.0, truth


def uneven(a, b, c):
    return stats.norm(6 * a - 3, 0.2 + 2 * b)


def prices(a, b, c):
    return stats.lognorm(0.6, scale=np.exp(3 * a))


def covered(bounds, y):
    return np.mean((bounds[:, 0] <= y) & (y <= bounds[:, 1]))


@both
@pytest.mark.parametrize("law", [uneven, prices])
def test_quantiles_are_near_the_true_ones(make, law):
    model, (X, y, truth) = make().fit(*draw(law, 3000, 0)[:2]), draw(law, 4000, 1)
    quantiles = model.model_.predict_quantiles(X, LEVELS)
    assert (np.diff(quantiles) >= 0).all()
    for level, own in zip(LEVELS, quantiles.T, strict=True):
        assert truth.cdf(own).mean() == pytest.approx(level, abs=0.025)
        ours, best = (mean_pinball_loss(y, each, alpha=level) for each in (own, truth.ppf(level)))
        assert ours < 1.25 * best
    bounds = model.predict_interval(X)
    assert_allclose(bounds, quantiles[:, [1, 5]])
    for third in np.array_split(np.argsort(truth.std()), 3):
        assert covered(bounds[third], y[third]) == pytest.approx(0.8, abs=0.06)
    measured = model.coverage_
    assert_allclose(measured["coverage"], measured["nominal"], atol=0.02)
    assert measured["width"][1] == pytest.approx(np.diff(bounds).mean(), rel=0.1)
    assert law is uneven or model.predict_interval(X, 0.9999).min() >= 0


@pytest.mark.parametrize(
    "model", [booster(objective="poisson"), forest(criterion="poisson", min_samples_leaf=30)]
)
def test_counts_are_whole_and_follow_their_exposure(model):
    rng = np.random.default_rng(0)
    X, years = rng.uniform(size=(4000, 2)), np.exp(rng.uniform(-3, 3, 4000))
    truth = stats.poisson(years * (1 + X[:, 0]))
    model.fit(X, truth.rvs(random_state=rng), exposure=years)
    bounds = model.predict_interval(X, exposure=years)
    assert_array_equal(bounds, np.abs(bounds.round()))
    assert np.abs(bounds - np.transpose(truth.interval(0.8))).mean() < 0.6
    assert_array_equal(model.predict_interval(X[:1], exposure=0), [[0, 0]])


def test_claims_that_are_mostly_zero():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(6000, 2))
    y = (rng.uniform(size=6000) < 0.04 + 0.03 * X[:, 0]) * rng.gamma(2, 500, 6000)
    model = booster(objective="tweedie", n_estimators=5).fit(X, y)
    assert not model.predict_interval(X).any()
    assert np.mean(y <= model.predict_quantiles(X, 0.99)) == pytest.approx(0.99, abs=0.005)


def test_a_single_event():
    X, y = np.arange(200)[:, None], np.r_[1e3, np.zeros(199)]
    quantiles = booster(objective="poisson").fit(X, y).predict_quantiles(X, [0.9, 0.9999])
    assert np.isfinite(quantiles).all() and not quantiles[:, 0].any()


@pytest.mark.parametrize(
    "objective", ["absolute_error", "huber", "quantile", "gamma", "logistic", squared_error]
)
def test_each_objective(objective):
    def shares(a, b, c):
        return stats.beta(1 + 4 * a, 1)

    model, (X, y, _) = booster(objective=objective), draw(shares, 2000, 1)
    model.fit(*draw(shares, 1000, 0)[:2])
    assert covered(model.predict_interval(X), y) == pytest.approx(0.8, abs=0.04)
    assert objective != "logistic" or model.predict_quantiles(X, 0.9999).max() <= 1


def test_an_offset_moves_the_bounds():
    X, y, _ = draw(uneven, 1500, 0)
    shift = np.random.default_rng(1).normal(0, 100, 1500)
    model = booster().fit(X, y + shift, offset=shift)
    bounds = model.predict_interval(X, offset=shift) - shift[:, None]
    assert 0.75 < covered(bounds, y) < 0.9 and np.abs(bounds).max() < 12


@both
def test_weights_choose_the_rows_to_cover(make):
    rng = np.random.default_rng(0)
    is_wide = np.arange(3000) % 2 == 0
    X, y = rng.uniform(size=(3000, 1)), rng.normal(0, np.where(is_wide, 10, 1))
    model = make(max_depth=1).fit(X, y, np.where(is_wide, 1e-3, 1) * rng.uniform(1, 2, 3000))
    assert_allclose(model.predict_interval(X).mean(axis=0), [-1.28, 1.28], atol=0.2)


@both
@pytest.mark.parametrize("relation", ["groups", "copies"])
def test_related_rows_are_held_out_together(make, relation):
    rng = np.random.default_rng(0)
    X, y = rng.uniform(size=(2300, 3)), rng.normal(size=2300)
    at = np.repeat(np.arange(300), 5)
    noise = rng.normal(0, 1e-3, (1500, 3)) * (relation == "groups")
    groups = at if relation == "groups" else None
    model = make(max_depth=8).fit(X[at] + noise, y[at] + noise[:, 0], groups=groups)
    assert covered(model.predict_interval(X[300:]), y[300:]) == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize("groups", [None, np.arange(1000) % 20])
def test_backtests_see_the_drift_that_random_folds_miss(groups):
    steps = np.arange(1200)
    X, y = steps[:, None], steps / 100 + np.random.default_rng(0).normal(0, 0.1, 1200)
    timed, shuffled = (
        booster().fit(X[:1000], y[:1000], time=time, groups=groups).predict_interval(X[1000:1100])
        for time in (steps[:1000], None)
    )
    assert covered(shuffled, y[1000:1100]) < 0.3 < 0.6 < covered(timed, y[1000:1100])


@both
@pytest.mark.parametrize("n_rows", [5, 20])
def test_a_few_rows(make, n_rows):
    rng, shares = np.random.default_rng(0), []
    for _ in range(30):
        X = rng.uniform(size=(n_rows + 50, 2))
        model = make(n_estimators=10).fit(X[:n_rows], rng.normal(size=n_rows))
        shares.append(np.diff(stats.norm.cdf(model.predict_interval(X[n_rows:]))).mean())
    assert 0.72 < np.mean(shares) < 0.92


@both
@pytest.mark.parametrize("value", [0.0, -3.5, 1e30])
def test_a_constant_target(make, value):
    X = np.arange(300.0)[:, None]
    assert_allclose(make().fit(X, np.full(300, value)).predict_interval(X, 0.99), value, rtol=1e-6)


@pytest.mark.parametrize("settings", [{"n_estimators": 10}, {"effort": "quick"}])
@pytest.mark.parametrize("has_eval_set", [False, True])
def test_the_point_model_is_the_same_and_settings_refit(settings, has_eval_set):
    table = BOOSTER_REGRESSOR.table(600)
    table = pl.concat([table, table.head(300)])
    sets = [BOOSTER_REGRESSOR.table(200, 1)] if has_eval_set else None
    model, bare = (
        hb.BoosterRegressor(**settings, intervals=flag).fit(table, "y", eval_set=sets)
        for flag in (True, False)
    )
    assert_array_equal(model.predict(table), bare.predict(table))
    again = hb.BoosterRegressor(**model.settings_, n_jobs=1).fit(table, "y")
    assert_array_equal(again.predict_interval(table), model.predict_interval(table))


@pytest.mark.parametrize("most_rows", [500, 200_000])
@pytest.mark.parametrize("derived", [[], [["statistics", "many"]]])
def test_a_stream_or_a_dataset_gives_the_model_of_memory(most_rows, derived, monkeypatch, tmp_path):
    monkeypatch.setattr(size, "_MOST_ROWS", most_rows)
    table = BOOSTER_REGRESSOR.table(1500)
    model = booster(derived_columns=derived).fit(table, "y")
    bare = booster(derived_columns=derived, intervals=None).fit(table, "y")
    assert_array_equal(model.predict(table), bare.predict(table))
    streamed = booster(derived_columns=derived, n_jobs=2).fit(table.iter_slices(400), "y")
    assert saved_bytes(streamed, tmp_path) == saved_bytes(model, tmp_path)
    if not derived:
        binned = booster(derived_columns=[]).fit(hb.Dataset(table, "y"))
        assert saved_bytes(binned, tmp_path) == saved_bytes(model, tmp_path)


def test_the_spread_of_a_dataset_parts_values_where_its_bins_do():
    rng = np.random.default_rng(0)
    x = rng.integers(4, size=3000)
    table = pl.DataFrame({"x": x, "y": rng.normal(0, 1 + 4 * (x % 2))})
    model = booster(n_estimators=0).fit(hb.Dataset(table, "y"))
    upper = model.predict_interval(pl.DataFrame({"x": range(4)}))[:, 1]
    assert_allclose(upper, 1.28 * np.array([1, 5, 1, 5]), rtol=0.2)


@pytest.fixture(scope="module", params=["booster", "forest"])
def served(request):
    """Counts with an exposure, or numbers. A category of many levels sets only their spread."""
    rng = np.random.default_rng(0)
    a, shop, years = rng.uniform(size=2000), rng.integers(60, size=2000), rng.uniform(1, 9, 2000)
    table = pl.DataFrame({"a": a, "shop": [f"s{each}" for each in shop], "years": years})
    if request.param == "forest":
        table = table.with_columns(y=rng.poisson(years * a))
        return forest(criterion="poisson", max_depth=2).fit(table, "y", exposure="years"), table
    table = table.with_columns(y=50 * a + rng.normal(0, 1 + 3 * (shop % 2)))
    return booster(n_estimators=8, max_depth=2).fit(table, "y"), table


def test_saving_and_serving(served, tmp_path):
    (model, table), path = served, tmp_path / "model.hornbeam"
    expected = model.predict_interval(table, 0.9)
    model.save(path)
    for other in hb.load(path), hb.Model.load(path), pickle.loads(pickle.dumps(model)):
        assert_array_equal(other.predict_interval(table.lazy(), 0.9), expected)
        assert other.coverage_.equals(model.coverage_)
    code = f"""
        import sys, hornbeam as hb
        bounds = hb.Model.load(sys.argv[1]).predict_interval({table.row(0, named=True)}, 0.9)
        assert bounds.tolist() == {expected[:1].tolist()}
        assert not {{"polars", "sklearn", "scipy"}} & sys.modules.keys()
    """
    run_python(code, path)


def test_expressions(served):
    model, table = served
    query = table.lazy().select(model.expr("predict_interval", coverage=0.9))
    bounds = query.unnest("predict_interval").collect(engine="streaming")
    assert bounds.columns == ["lower", "upper"]
    assert_array_equal(bounds, model.predict_interval(table, 0.9))
    upper = table.select(model.model_.expr("predict_interval", label="upper"))
    assert_array_equal(upper, model.predict_interval(table)[:, 1:])


def test_exports(served, tmp_path):
    model, table = served
    expected = np.column_stack([model.predict(table), model.predict_interval(table, 0.9)])
    for dialect, run in ("duckdb", run_duckdb), ("sqlite", run_sqlite):
        result = run(model.to_sql("t", dialect, coverage=0.9), table, "t")
        assert result.columns == ["prediction", "lower", "upper"]
        assert_allclose(result.to_numpy(), expected, atol=1e-9)
    years = {"exposure": table.select("years").to_numpy()} if model.model_._needs else {}
    assert_allclose(np.hstack(run_onnx(model, table, tmp_path, 0.9, **years)), expected, atol=1e-9)


def test_a_forest_calibrates_on_its_own_out_of_bag_predictions(monkeypatch):
    X, y, _ = draw(uneven, 300, 0)
    seen = []
    monkeypatch.setattr(
        "hornbeam._forest.intervals.calibrate", lambda *each, **_: seen.append(each[1])
    )
    model = forest(oob_score=True, tree_weights="accuracy").fit(X, y)
    X[:] = 0
    assert not seen
    assert not hasattr(model, "coverage_")
    assert_allclose(seen[0].predictions, model.oob_prediction_)


def test_what_cannot_be_done():
    X, y, _ = draw(uneven, 60, 0)
    model, bare = booster().fit(X, y), booster(intervals=None).fit(X, y)
    assert not hasattr(bare, "coverage_")
    for call, message in [
        (lambda: bare.predict_interval(X), "intervals=True"),
        (lambda: bare.to_sql("t", coverage=0.8), "has no intervals"),
        (lambda: forest(bootstrap=False).fit(X, y).predict_interval(X), "out of bag"),
        (lambda: model.predict_interval(X, 80), "coverage must be above 0 and below 1"),
        (lambda: model.predict_quantiles(X, [0.5, 1]), "q must be above 0 and below 1"),
        (lambda: model.expr(coverage=0.8), "only to method='predict_interval'"),
        (lambda: booster().fit(X, X), "several targets"),
        (lambda: booster(objective="quantile", quantile_alpha=[0.1, 0.9]).fit(X, y), "levels"),
        (lambda: booster().fit(X, y, init_model=bare), "cannot continue"),
        (lambda: booster().fit(X[:1], y[:1]), "no rows to hold out"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
