"""The booster's arithmetic, on examples small enough to work on paper."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb

X = [[10], [20], [25], [35]]
Y = [-10, 7, 8, -7]  # residuals from 0.5: -10.5, 6.5, 7.5, -7.5
ONE_TREE = {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "min_child_weight": 0}


def worked(**settings):
    classic = {"n_estimators": 1, "max_depth": 2, "reg_lambda": 0, "base_score": 0.5}
    return hb.BoosterRegressor(**classic | settings).fit(X, Y)


def splits(model):
    return model.trees_to_frame().filter(pl.col("feature").is_not_null())


def test_the_worked_example():
    model = worked()
    assert_allclose(model.predict(X), [-2.65, 2.6, 2.6, -1.75])
    assert splits(model)["threshold"].to_list() == [15, 30]
    assert_allclose(splits(model)["gain"], [120.33, 140.17], atol=0.005)
    assert_allclose(splits(model)["cover"], [4, 3])
    assert_allclose(worked(learning_rate=1).predict(X) - 0.5, [-10.5, 7, 7, -7.5])


def test_a_value_on_the_threshold_goes_right():
    below = np.nextafter([15.0, 30.0], 0)
    assert_allclose(worked().predict(np.c_[[*below, 15, 30]]), [-2.65, 2.6, 2.6, -1.75])


def test_gamma_keeps_a_weak_split_above_a_strong_one():
    assert_array_equal(worked(gamma=130).predict(X), worked().predict(X))


def test_gamma_can_prune_the_root():
    model = worked(gamma=150)
    assert_allclose(model.predict(X), 0.2)
    assert model.trees_to_frame().height == 1


def test_lambda_shrinks_similarity_and_leaves():
    model = worked(reg_lambda=1, learning_rate=1)
    root = 10.5**2 / 2 + 6.5**2 / 4 - 4**2 / 5
    child = 14**2 / 3 + 7.5**2 / 2 - 6.5**2 / 4
    assert_allclose(splits(model)["gain"], [root, child], rtol=1e-6)
    assert_allclose(model.predict(X) - 0.5, [-10.5 / 2, 14 / 3, 14 / 3, -7.5 / 2])


def test_no_split_of_negative_gain_is_left():
    # Apart, the rows score 100/2 + 121/2 = 110.5. Together they score 441/3 = 147.
    model = hb.BoosterRegressor(**ONE_TREE | {"reg_lambda": 1}, base_score=0)
    assert_allclose(model.fit([[0], [1]], [10, 11]).predict([[0], [1]]), 7)


def test_alpha_shrinks_the_gradient_sum_first():
    model = worked(reg_alpha=2, learning_rate=1)
    root = 8.5**2 + 4.5**2 / 3 - 2**2 / 4
    child = 12**2 / 2 + 5.5**2 - 4.5**2 / 3
    assert_allclose(splits(model)["gain"], [root, child], rtol=1e-6)
    assert_allclose(model.predict(X) - 0.5, [-8.5, 6, 6, -5.5])
    assert_allclose(worked(reg_alpha=20).predict(X), 0.5)


def test_min_child_weight_bounds_cover():
    assert_allclose(worked(min_child_weight=2, learning_rate=1).predict(X), [-1.5, -1.5, 0.5, 0.5])
    assert_allclose(worked(min_child_weight=2.01, learning_rate=1).predict(X), -0.5)


def test_max_depth():
    assert_allclose(worked(max_depth=1, learning_rate=1).predict(X), [-10, 8 / 3, 8 / 3, 8 / 3])
    x, y = np.arange(200)[:, None], np.arange(200) % 2
    assert_allclose(hb.BoosterRegressor(**ONE_TREE, max_depth=0).fit(x, y).predict(x), y, atol=1e-9)


def test_a_second_round_fits_the_residuals():
    assert_allclose(worked(n_estimators=2).predict(X) - 0.5, 0.51 * np.array([-10.5, 7, 7, -7.5]))


def test_log_loss_cover_is_the_sum_of_hessians():
    # At p = 1/2 a row has gradient 1/2 in size and Hessian 1/4.
    labels = [0, 1, 1, 0]
    model = hb.BoosterClassifier(**ONE_TREE, base_score=0.5).fit(X, labels)
    assert_allclose(model.decision_function(X), [-2, 2, 2, -2])
    assert_allclose(model.predict_proba(X)[:, 1], 1 / (1 + np.exp([2, -2, -2, 2])))
    assert_allclose(splits(model)["cover"], [1, 0.75])
    assert_allclose(splits(model)["gain"], [4 / 3, 8 / 3], rtol=1e-6)
    assert splits(model.set_params(min_child_weight=1).fit(X, labels)).height == 0


def test_the_softmax_hessian_is_doubled():
    # At p = 1/3 the Hessian is 2p(1 - p) = 4/9, and the gradients are -2/3 and 1/3.
    x = [[0], [1], [2]]
    raw = hb.BoosterClassifier(**ONE_TREE).fit(x, [0, 1, 2]).decision_function(x)
    assert_allclose(raw - raw.mean(), np.where(np.eye(3), 1.5, -0.75), atol=1e-6)


@pytest.mark.parametrize("missing_like", [0, 10])
def test_missing_values_learn_a_direction(missing_like):
    x, y = np.c_[[1, 2, 3, 4, 5, np.nan]], [0, 0, 10, 10, 10, missing_like]
    model = hb.BoosterRegressor(**ONE_TREE, max_depth=1).fit(x, y)
    assert_allclose(model.predict(x), y, atol=1e-6)


def test_the_default_start_is_the_best_constant():
    weights = [1, 1, 1, 5]
    start = hb.BoosterRegressor(n_estimators=0).fit(X, Y, weights)
    assert_allclose(start.predict(X), -30 / 8)
    for labels, shares in [([0, 1, 1, 0], [6, 2]), ([0, 1, 1, 2], [1, 2, 5])]:
        start = hb.BoosterClassifier(n_estimators=0).fit(X, labels, weights)
        assert_allclose(start.predict_proba(X)[0], np.divide(shares, 8))


def test_base_score_is_the_first_prediction():
    assert_allclose(hb.BoosterRegressor(n_estimators=0, base_score=-3).fit(X, Y).predict(X), -3)
    model = hb.BoosterClassifier(n_estimators=0, base_score=0.2).fit(X, list("abba"))
    assert_allclose(model.predict_proba(X)[0], [0.8, 0.2])


def test_a_column_with_no_more_values_than_bins_keeps_them_all():
    values = np.r_[np.zeros(500), 2.0 ** np.arange(7)][:, None]
    model = hb.BoosterRegressor(**ONE_TREE, max_depth=0, max_bin=8).fit(values, values[:, 0])
    assert_allclose(model.predict(values), values[:, 0], atol=1e-6)
    assert splits(model.set_params(max_bin=4).fit(values, values[:, 0])).height <= 3


def test_one_split_divides_the_levels_into_any_two_groups():
    levels = np.tile(np.arange(20), 200)
    table = pl.DataFrame({"level": levels.astype(str), "y": (levels % 3 == 0) * 1.0})
    model = hb.BoosterRegressor(**ONE_TREE, max_depth=1).fit(table, "y")
    assert_allclose(model.predict(table), table["y"], atol=0.02)


def test_thousands_of_levels_of_noise_are_not_memorised():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"id": rng.integers(3000, size=12_000), "y": rng.normal(size=12_000)})
    model = hb.BoosterRegressor(n_estimators=30, learning_rate=0.1, categorical_features=["id"])
    errors = model.fit(table[:9000], "y").predict(table[9000:]) - table["y"][9000:].to_numpy()
    # A mean for each level would score about 1.18.
    assert errors.std() < 1.04 * table["y"][9000:].std()


def test_importance_is_the_share_of_gain():
    x = [[0, 0, 5], [0, 1, 5], [1, 0, 5], [1, 1, 5]]
    model = hb.BoosterRegressor(**ONE_TREE).fit(x, [0, 2, 4, 6])
    assert_allclose(model.feature_importances_, [16 / 20, 4 / 20, 0], atol=1e-6)


def test_a_tie_goes_to_the_first_feature():
    model = hb.BoosterRegressor(**ONE_TREE).fit([[0, 0], [1, 1]], [0, 1])
    assert model.feature_importances_.tolist() == [1, 0]
