"""A model that is the mean of several boosters, and the noise that makes their trees differ."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, root_mean_squared_error
from support import BOOSTER_CLASSIFIER, BOOSTER_REGRESSOR, model_bytes, scores

import hornbeam as hb

R, C = hb.BoosterRegressor, hb.BoosterClassifier
TABLE, HELD = BOOSTER_REGRESSOR.table(), BOOSTER_REGRESSOR.table(seed=1)
PRODUCT = ["product", "a", "b"]
MEMBERS = [{}, {"max_depth": 2, "reg_lambda": 30, "derived_columns": []}, {"learning_rate": 0.6}]
DRAWING = {
    "members": MEMBERS,
    "derived_columns": [PRODUCT, ["statistics", "many"], ["linear", "a", "b"]],
    "subsample": 0.8,
}


@pytest.mark.parametrize(
    ("estimator", "settings"),
    [
        (R, {}),
        (R, {"tree_method": "exact"}),
        (R, {"tree_method": "approx"}),
        (R, {"grow_policy": "symmetric"}),
        (R, {"objective": "absolute_error", "base_score": 0}),
        (R, {"objective": "quantile", "quantile_alpha": 0.8}),
        (C, {}),
        (C, {"multi_strategy": "multi_output_tree"}),
    ],
    ids=str,
)
def test_the_model_is_the_mean_of_its_boosters(estimator, settings):
    table = BOOSTER_CLASSIFIER.table(n_classes=3) if estimator is C else TABLE
    settings = settings | {"derived_columns": [PRODUCT], "max_depth": 3}
    whole = estimator(n_estimators=12, members=MEMBERS, **settings).fit(table, "y")
    alone = [estimator(n_estimators=4, **settings | own).fit(table, "y") for own in MEMBERS]
    mean = np.mean([each.model_.predict_raw(HELD) for each in alone], axis=0)
    assert_allclose(whole.model_.predict_raw(HELD), mean, atol=1e-9)


def test_a_rankers_members_are_averaged_too():
    y, queries = np.arange(400) % 3, np.arange(400) // 10
    settings = {"X": TABLE, "y": y, "groups": queries}
    whole = hb.BoosterRanker(n_estimators=8, members=[{}] * 4, n_jobs=3).fit(**settings)
    alone = hb.BoosterRanker(n_estimators=2).fit(**settings)
    assert_allclose(whole.predict(HELD), alone.predict(HELD), atol=1e-12)


@pytest.mark.parametrize("tree_method", ["hist", "approx", "exact"])
@pytest.mark.parametrize("family", [BOOSTER_REGRESSOR, BOOSTER_CLASSIFIER], ids=["mean", "class"])
def test_each_rounds_metric_is_that_of_its_staged_prediction(family, tree_method):
    # Only the held rows have nulls in one column, and most of their levels are new.
    table, held = family.table(), family.table(3000, seed=1)[:300]
    held = held.with_columns(held["a"].clone().scatter(range(0, 300, 5), None))
    members = MEMBERS[1:] + MEMBERS[:1]
    model = family.estimator(n_estimators=7, tree_method=tree_method, **DRAWING)
    model.set_params(members=members).fit(table, "y", eval_set=[held])
    metric = log_loss if family.classifies else root_mean_squared_error
    stages = [*(model.staged_predict_proba if family.classifies else model.staged_predict)(held)]
    (curve,) = model.evals_result_["validation_0"].values()
    assert_allclose(curve, [metric(held["y"], stage) for stage in stages], rtol=1e-9)
    assert_array_equal(stages[-1], scores(model, held))


def test_stopping_at_any_round_gives_the_model_of_that_many():
    rounds = []
    stopped = R(n_estimators=99, callbacks=lambda at, _: rounds.append(at) or at == 4, **DRAWING)
    expected = R(n_estimators=5, **DRAWING).fit(TABLE, "y")
    assert model_bytes(stopped.fit(TABLE, "y")) == model_bytes(expected)
    assert rounds == [0, 1, 2, 3, 4]

    early = R(n_estimators=999, early_stopping_rounds=4, **DRAWING).fit(TABLE, "y", eval_set=[HELD])
    curve = early.evals_result_["validation_0"]["rmse"]
    assert early.best_iteration_ == np.argmin(curve) == len(curve) - 5
    expected = R(n_estimators=early.best_iteration_ + 1, **DRAWING).fit(TABLE, "y")
    assert model_bytes(early) == model_bytes(expected)


@pytest.mark.parametrize("crash", [1, 5, 6, 50])
@pytest.mark.parametrize("continues", [False, True])
def test_a_checkpoint_resumes_in_mid_cycle(crash, continues, tmp_path):
    def fail(round_, metrics):
        if round_ == crash + 4 * continues:
            raise InterruptedError

    start = R(n_estimators=4, **DRAWING).fit(HELD, "y") if continues else None
    arguments = {"eval_set": [HELD], "init_model": start}
    expected = R(n_estimators=55, **DRAWING).fit(TABLE, "y", **arguments)
    arguments |= {"checkpoint": tmp_path / "checkpoint", "checkpoint_every": 1 if crash < 9 else 7}
    with pytest.raises(InterruptedError):
        R(n_estimators=55, callbacks=fail, **DRAWING).fit(TABLE, "y", **arguments)
    assert arguments["checkpoint"].exists()
    resumed = R(n_estimators=55, **DRAWING).fit(TABLE, "y", **arguments)
    assert model_bytes(resumed) == model_bytes(expected)
    assert resumed.evals_result_ == expected.evals_result_


def test_split_noise_moves_thresholds_by_the_seed_and_costs_at_most_its_share_of_the_gain():
    def gain(**settings):
        model = R(n_estimators=1, max_depth=1, grow_policy="symmetric", **settings).fit(TABLE, "y")
        return model.trees_to_frame()["gain"][0]

    shares = {gain(split_noise=0.2, random_state=seed) / gain() for seed in range(10)}
    assert len(shares) > 2
    assert 0.8 <= min(shares) < max(shares) <= 1


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"members": 3}, TypeError, "members must be a list with a dict for each booster"),
        ({"members": {"max_depth": 2}}, TypeError, "members must be a list"),
        ({"members": [{"max_bin": 9}]}, ValueError, "may differ only in .* not in 'max_bin'"),
        ({"members": [{"max_depth": -1}]}, ValueError, "a member's max_depth"),
        ({"members": [{"derived_columns": [PRODUCT]}]}, ValueError, "Add it to derived_columns"),
        ({"members": [{"split_noise": 0.1}]}, ValueError, "only to grow_policy='symmetric'"),
        ({"split_noise": 0.1}, ValueError, "only to grow_policy='symmetric'"),
        ({"split_noise": 1.5, "grow_policy": "symmetric"}, ValueError, "split_noise must be"),
    ],
)
def test_bad_settings_are_refused(settings, error, message):
    with pytest.raises(error, match=message):
        R(n_estimators=2, **settings).fit(TABLE, "y")
