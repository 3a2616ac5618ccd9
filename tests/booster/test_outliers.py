"""The booster's caps on isolated targets and weights."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mean_tweedie_deviance
from support import BOOSTER_REGRESSOR, model_bytes, replayed

import hornbeam as hb

R = hb.BoosterRegressor
TABLE, HELD = BOOSTER_REGRESSOR.table(300), BOOSTER_REGRESSOR.table(1000, seed=1)
X, Y = BOOSTER_REGRESSOR.numeric(300)
ROW = np.arange(300)


def capping(rows="row 0 "):
    return pytest.warns(UserWarning, match=f"capped for this fit: {rows}.*cap_outliers=False")


@pytest.mark.parametrize(
    ("objective", "outliers"),
    [
        *((each, [1e9]) for each in ("squared_error", "huber", "poisson", "gamma", "tweedie")),
        ("quantile", [1e9] * 5),
        ("squared_error", [1e3]),
        ("squared_error", [1e30]),
        ("squared_error", [-1e9, 1e9, 1e9, 1e6]),
        ("squared_error", [-999] * 12),
    ],
    ids=str,
)
def test_new_rows_are_predicted_nearly_as_well_as_without_the_outliers(objective, outliers):
    clean = TABLE.with_columns(pl.col("y") + 10)
    table = clean.with_columns(y=np.r_[outliers, clean["y"][len(outliers) :]])
    with capping():
        model = replayed(R(objective=objective), table, "y")
    errors = [
        np.std(each.predict(HELD) - 10 - HELD["y"].to_numpy())
        for each in (model, R(objective=objective).fit(clean, "y"))
    ]
    assert errors[0] < (1.15 + 0.05 * len(outliers)) * errors[1]
    assert "search" in model.evals_result_


def test_an_outlier_is_fitted_as_the_furthest_ordinary_value():
    y = np.c_[np.r_[1e6, Y[1:]], np.r_[Y[:-1], -1e6]]
    by_hand = np.c_[np.r_[Y[1:].max(), Y[1:]], np.r_[Y[:-1], Y[:-1].min()]]
    with capping(r"row 0 \(target 1e\+06, .*row 299 \(target -1e\+06"):
        model = R(n_estimators=5, cap_outliers=True).fit(X, y)
    assert model_bytes(model) == model_bytes(R(n_estimators=5).fit(X, by_hand))


@pytest.mark.parametrize("settings", [{"cap_outliers": False}, {"n_estimators": 5}], ids=str)
def test_nothing_is_capped_unless_the_booster_tunes_itself_or_is_asked_to(settings):
    assert R(**settings).fit(X, np.r_[1e9, Y[1:]]).predict(X).mean() > 1e6


@pytest.mark.parametrize(
    "settings",
    [{"split_noise": 0.1}, {"tree_method": "exact"}, {"members": [{"grow_policy": "symmetric"}]}],
    ids=str,
)
def test_capping_suits_what_was_given(settings):
    with capping():
        model = replayed(R(learning_rate=1, **settings), X, np.r_[1e9, Y[1:]])
    assert model.settings_.items() >= settings.items()


def test_copies_of_an_outlier_are_one_outlier():
    rows = np.tile(ROW, 4)
    with capping("row 0 .*row 900 "):
        assert R().fit(X[rows], np.r_[1e6, Y[1:]][rows]).score(X[1:], Y[1:]) > 0.7


def test_a_dataset_is_capped_too():
    with capping():
        model = R().fit(hb.Dataset(TABLE.with_columns(y=np.r_[1e9, TABLE["y"][1:]]), "y"))
    assert model.score(HELD, "y") > 0.6


def test_an_outlier_in_the_eval_set_does_not_choose_the_rounds():
    with capping(r"the targets of eval_set\[0\]"):
        model = R().fit(TABLE, "y", eval_set=[HELD.with_columns(y=np.r_[1e9, HELD["y"][1:]])])
    assert model.score(HELD, "y") > 0.6


def test_one_vast_claim_leaves_the_premiums_right():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(12_000, 3))
    y = rng.poisson(0.08 * np.exp(0.6 * X[:, 1])) * rng.gamma(3, 300, 12_000)
    y[0] = 40 * y.max()
    with capping():
        premiums = R(objective="tweedie").fit(X[:2500], y[:2500]).predict(X[2500:])
    flat = np.full(len(premiums), y[1:2500].mean())
    ours, theirs = (mean_tweedie_deviance(y[2500:], each, power=1.5) for each in (premiums, flat))
    assert ours < theirs
    assert premiums.mean() == pytest.approx(y[2500:].mean(), rel=0.3)


def test_one_vast_weight_does_not_decide_a_classifier():
    with capping(r"row 0 \(weight 1e\+09, fitted as 1\)"):
        model = hb.BoosterClassifier().fit(X, Y > 0, np.r_[1e9, np.ones(299)])
    assert model.score(X, Y > 0) > 0.85


# A warning is an error here, so each of these fits shows that nothing was capped.


@pytest.mark.parametrize(
    ("y", "arguments"),
    [
        (np.exp(Y), {}),
        (1e9 * (ROW < 3), {}),
        (np.r_[5, 9e3, 8e3, np.zeros(297)], {}),
        (np.r_[1e9, Y[1:]], {"sample_weight": ROW > 0}),
        (np.r_[1e6, Y[1:]], {"offset": 1e6 * (ROW == 0)}),
        (Y + 1000 * (ROW % 10 == 0), {}),
    ],
    ids=["long tail", "rare event", "three claims", "no weight", "offset", "second mode"],
)
def test_what_only_looks_like_an_outlier_is_left_alone(y, arguments):
    R(learning_rate=0.5).fit(X, y, **arguments)


def test_a_large_count_with_a_large_exposure_is_no_outlier():
    exposure = np.r_[1e5, np.full(299, 10.0)]
    counts = np.random.default_rng(0).poisson(exposure)
    model = R(objective="poisson").fit(X, counts, exposure=exposure)
    assert model.predict(X, exposure=1).mean() == pytest.approx(1, rel=0.05)


def test_extremes_that_a_feature_explains_are_learned():
    is_large = ROW % 50 == 0
    plan = np.where(is_large, "enterprise", np.where(ROW % 2, "free", "team"))
    table = pl.from_numpy(X).with_columns(plan=plan, y=Y + 5000 * is_large)
    assert R().fit(table, "y").score(table, "y") > 0.95
