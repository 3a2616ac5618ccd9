"""The booster's settings in each form that users give them, and those that cannot apply."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from support import BOOSTER_CLASSIFIER, BOOSTER_REGRESSOR, saved_bytes, scores

import hornbeam as hb

R, C = hb.BoosterRegressor, hb.BoosterClassifier
TABLE = BOOSTER_REGRESSOR.table().select("y", "a", "b", "few")
TWO, THREE = (BOOSTER_CLASSIFIER.table(n_classes=n) for n in (2, 3))


def predictions(**settings):
    return R(n_estimators=4, **settings).fit(TABLE, "y").predict(TABLE)


def test_every_mode_tunes_itself_and_is_replayed_saved_and_staged(mode, tmp_path):
    table = mode.table(300)
    tuned = mode.fit(clone(mode.booster(n_estimators=None, learning_rate=0.5)), table)
    replayed = mode.fit(type(tuned)(**tuned.settings_), table)
    assert saved_bytes(replayed.model_, tmp_path) == saved_bytes(tuned.model_, tmp_path)

    tuned.save(tmp_path / "model")
    for copy in (hb.load(tmp_path / "model"), pickle.loads(pickle.dumps(tuned))):
        assert_array_equal(scores(copy, table), scores(tuned, table))
        assert saved_bytes(copy, tmp_path) == saved_bytes(tuned, tmp_path)
        if not callable(tuned.objective):
            assert (copy.get_params(), copy.settings_) == (tuned.get_params(), tuned.settings_)

    stages = list((tuned.staged_predict_proba if mode.n_classes else tuned.staged_predict)(table))
    assert len(stages) == tuned.settings_["n_estimators"] == tuned.best_iteration_ + 1
    assert_array_equal(stages[-1], scores(tuned, table))


@pytest.mark.parametrize(
    "form",
    [{2: -1, -3: 0}, [0, -1, 0], np.array([0.0, -1, 0]), "(0,-1,0)"],
    ids=["positions in X", "list", "array", "text"],
)
def test_monotone_constraints_in_any_form(form, tmp_path):
    expected = predictions(monotone_constraints={"b": -1})
    assert (expected != predictions()).any()
    R(n_estimators=4, monotone_constraints=form).fit(TABLE, "y").save(tmp_path / "model")
    loaded = hb.load(tmp_path / "model")
    assert_array_equal(loaded.predict(TABLE), expected)
    assert_array_equal(loaded.fit(TABLE, "y").predict(TABLE), expected)


@pytest.mark.parametrize("form", [[[1], [2, 3]], "[[1], [3, 2]]", ({"a"}, np.array(["few", "b"]))])
def test_interaction_constraints_in_any_form(form):
    expected = predictions(interaction_constraints=[["a"], ["b", "few"]])
    assert (expected != predictions()).any()
    assert_array_equal(predictions(interaction_constraints=form), expected)


def test_defaults_follow_the_method_and_the_objective():
    def chosen(**settings):
        return R(n_estimators=1, **settings).fit(TWO, "y").settings_

    bins = [chosen(tree_method=method)["max_bin"] for method in ("auto", "approx", "exact")]
    assert bins == [256, 33, None]
    assert chosen(grow_policy="lossguide", max_leaves=500)["max_depth"] == 6
    assert (chosen()["max_delta_step"], chosen(objective="poisson")["max_delta_step"]) == (0, 0.7)


def test_class_weights_are_row_weights():
    expected = C(n_estimators=3).fit(TWO, "y", 1 + 5 * TWO["y"]).predict_proba(TWO)
    for settings in (
        {"scale_pos_weight": 6},
        {"class_weight": {1: 6}},
        {"scale_pos_weight": 2, "class_weight": {0: 1, 1: 3}},
    ):
        assert_array_equal(C(n_estimators=3, **settings).fit(TWO, "y").predict_proba(TWO), expected)


@pytest.mark.parametrize("objective", ["squared_error", "absolute_error", "quantile", "poisson"])
@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
def test_an_increasing_model_never_decreases(objective, method):
    X, settings = np.arange(4.0)[:, None], {"objective": objective, "tree_method": method}
    model = BOOSTER_REGRESSOR.exact(n_estimators=20, monotone_constraints="(1)", **settings)
    predicted = model.fit(X, [0, 5, 1, 6]).predict(X)
    assert (np.diff(predicted) >= 0).all()
    assert predicted[0] < predicted[-1]


VECTOR, SYMMETRIC = {"multi_strategy": "multi_output_tree"}, {"grow_policy": "symmetric"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (VECTOR | {"tree_method": "approx"}, "multi_strategy='multi_output_tree' needs"),
        (VECTOR | {"tree_method": "exact"}, "multi_strategy='multi_output_tree' needs"),
        (SYMMETRIC | {"tree_method": "exact"}, "grow_policy='symmetric' needs"),
        (SYMMETRIC | {"max_leaves": 4}, "max_leaves does not apply"),
        (SYMMETRIC | {"max_depth": 0}, "max_depth must be from 1 to 16"),
        (SYMMETRIC | {"max_depth": 17}, "max_depth must be from 1 to 16"),
        ({"tree_method": "exact", "max_bin": 256}, "max_bin does not apply"),
        ({"sampling_method": "gradient_based"}, "sampling_method='gradient_based' needs subsample"),
        ({"scale_pos_weight": 2}, "scale_pos_weight applies to two classes"),
        ({"monotone_constraints": {"a": 1}}, "monotone_constraints applies to two classes"),
    ],
)
def test_settings_that_cannot_apply_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        C(**settings).fit(THREE, "y")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotone_constraints": {"few": 1}}, "names the category 'few'"),
        ({"monotone_constraints": {"aa": 1}}, "Did you mean 'a'"),
        ({"monotone_constraints": {0: 1}}, "names the column 'y', which is not a feature"),
        ({"monotone_constraints": {"a": 1, 1: -1}}, "lists column 'a' more than once"),
        ({"monotone_constraints": [1, 0]}, "has 2 directions for 3 features"),
        ({"monotone_constraints": pd.Series({"b": 1, "a": 0, "few": 0})}, "must be a dict"),
        ({"monotone_constraints": [2, 0, 0]}, "holds 2"),
        ({"interaction_constraints": ["a", "b"]}, "must be a list of lists"),
        ({"interaction_constraints": [[9]]}, "holds position 9"),
    ],
)
def test_bad_constraints_are_refused(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        R(**settings).fit(pl.LazyFrame(TABLE), "y")
