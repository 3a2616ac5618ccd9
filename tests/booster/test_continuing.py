"""Adding rounds to a fitted booster."""

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from support import BOOSTER_CLASSIFIER, BOOSTER_REGRESSOR, MODES, saved_bytes

import hornbeam as hb

R, C = hb.BoosterRegressor, hb.BoosterClassifier
TABLE = BOOSTER_REGRESSOR.table()
CLASSES = BOOSTER_CLASSIFIER.table(n_classes=3)


def test_five_rounds_saved_loaded_and_five_more_are_ten(mode, tmp_path):
    table, path = mode.table(), tmp_path / "five.hornbeam"
    whole = mode.fit(mode.booster(n_estimators=10), table, eval_set=[table[:99]])
    first = mode.fit(mode.booster(n_estimators=5), table)
    first.save(path)
    for start in (path, str(path), hb.load(path), first.model_):
        more = mode.fit(
            mode.booster(n_estimators=5), table, init_model=start, eval_set=[table[:99]]
        )
        assert saved_bytes(more.model_, tmp_path) == saved_bytes(whole.model_, tmp_path)
        [curve], [whole_curve] = (m.evals_result_["validation_0"].values() for m in (more, whole))
        assert curve == whole_curve[5:]


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_an_estimator_continues_itself_on_a_matrix_of_several_targets(form, tmp_path):
    X, y = BOOSTER_REGRESSOR.numeric()
    X, y = form(X * (X > 0)), np.column_stack([y, y * y])
    model = BOOSTER_REGRESSOR.sampling(n_estimators=3).fit(X, y)
    model.fit(X, y, init_model=model)
    whole = BOOSTER_REGRESSOR.sampling(n_estimators=6).fit(X, y)
    assert saved_bytes(model.model_, tmp_path) == saved_bytes(whole.model_, tmp_path)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("as_text", [False, True])
def test_new_levels_are_learned_and_old_trees_predict_as_they_did(as_text, lazy):
    def table(levels, values):
        kind = pl.Series(levels * 20, dtype=pl.Int64).cast(pl.String if as_text else pl.Int64)
        return pl.DataFrame({"kind": kind, "noise": 0.0, "y": values * 20})

    old, new = table([2, 4, 6, None], [0, 5, 9, 1]), table([1, 4, 5, 7], [-20, 5, 30, 40])
    every = table([*range(9), None], [0] * 10)
    first = R(n_estimators=4, categorical_features=["kind"]).fit(old, "y")
    splits = first.trees_to_frame().drop_nulls("feature")
    assert set(splits["missing_left"]) == {False, True}

    reordered = new.select("y", "noise", "kind")
    more = R(n_estimators=40).fit(reordered.lazy() if lazy else reordered, "y", init_model=first)
    stages = list(more.staged_predict(every))
    assert len(stages) == 44
    assert_array_equal(stages[3], first.predict(every))
    assert_array_equal(more.apply(every)[:, :4], first.apply(every))
    np.testing.assert_allclose(more.predict(new), new["y"], atol=0.01)
    assert more.feature_names_in_.tolist() == ["kind", "noise"]


def test_order_of_columns_is_free_and_constraints_follow_their_columns(tmp_path):
    first = R(n_estimators=2).fit(TABLE, "y")
    same = R(n_estimators=3, monotone_constraints={"b": -1}).fit(TABLE, "y", init_model=first)
    other = R(n_estimators=3, monotone_constraints={3: -1})
    other.fit(TABLE.select(TABLE.columns[::-1]).to_pandas(), "y", init_model=first)
    assert saved_bytes(other.model_, tmp_path) == saved_bytes(same.model_, tmp_path)


def test_arrays_and_tables_continue_each_other_by_position():
    table = TABLE.select("a", "b", "y")
    X, y = table.drop("y").to_numpy(), table["y"].to_numpy()
    expected = R(n_estimators=4).fit(X, y).predict(X)
    from_array, from_table = R(n_estimators=2).fit(X, y), R(n_estimators=2).fit(table, "y")
    assert_array_equal(from_array.fit(table, "y", init_model=from_array).predict(X), expected)
    assert_array_equal(from_table.fit(X, y, init_model=from_table).predict(X), expected)


@pytest.mark.parametrize("absent", [[0], [2], [0, 1]])
def test_a_class_may_be_absent_from_the_new_rows(absent):
    first = C(n_estimators=3).fit(CLASSES, "y")
    new = CLASSES.filter(~pl.col("y").is_in(absent))
    more = C(n_estimators=3, class_weight="balanced")
    more.fit(new, "y", init_model=first, eval_set=[CLASSES])
    assert more.classes_.tolist() == [0, 1, 2]
    assert more.predict_proba(new)[:, absent].mean() < first.predict_proba(new)[:, absent].mean()


def test_rounds_follow_the_best_one_and_are_counted_from_the_first():
    held = BOOSTER_REGRESSOR.table(seed=1)
    first = R(n_estimators=99, early_stopping_rounds=3).fit(TABLE, "y", eval_set=[held])
    rounds = []
    more = R(n_estimators=99, early_stopping_rounds=3, callbacks=lambda at, _: rounds.append(at))
    more.fit(BOOSTER_REGRESSOR.table(seed=2), "y", eval_set=[held], init_model=first)
    assert rounds[0] == first.best_iteration_ + 1
    assert more.best_iteration_ == rounds[-4] == more.model_.n_trees - 1
    assert more.best_score_ == more.evals_result_["validation_0"]["rmse"][-4]


def test_a_continued_fit_tunes_itself_and_can_be_replayed():
    first, new = R(n_estimators=2).fit(TABLE, "y"), BOOSTER_REGRESSOR.table(seed=2)
    tuned = R().fit(new, "y", init_model=first)
    assert tuned.model_.n_trees == 2 + tuned.settings_["n_estimators"] > 3
    again = R(**tuned.settings_).fit(new, "y", init_model=first)
    assert_array_equal(again.predict(TABLE), tuned.predict(TABLE))


@pytest.mark.parametrize(
    ("settings", "table", "arguments", "message"),
    [
        ({}, TABLE.drop("b"), {}, "init_model has the feature 'b'"),
        ({}, TABLE.with_columns(c=1), {}, "column 'c' is not a feature of init_model"),
        ({}, TABLE.with_columns(a=pl.lit("x")), {}, "'a' was numeric in training, but is text"),
        ({}, TABLE.with_columns(few=1.5), {}, "'few' was text in training, but is numeric"),
        ({"categorical_features": "a"}, TABLE.with_columns(a=1), {}, "'a' is a number in init_m"),
        ({"objective": "poisson"}, TABLE.with_columns(y=1), {}, "init_model has scores on another"),
        ({"objective": "quantile", "quantile_alpha": [0.1, 0.9]}, TABLE, {}, "this fit has 2"),
        ({"base_score": 7}, TABLE, {}, "init_model started from another base_score"),
        ({}, TABLE, {"offset": 1.0}, "init_model was fitted without an offset"),
        ({}, TABLE, {"init_model": R()}, "init_model is not fitted"),
        ({}, TABLE, {"init_model": 5}, "init_model must be a fitted hornbeam booster"),
    ],
)
def test_mismatches_are_refused(settings, table, arguments, message):
    arguments = {"init_model": R(n_estimators=2).fit(TABLE, "y")} | arguments
    with pytest.raises((TypeError, ValueError), match=message):
        R(n_estimators=1, **settings).fit(table, "y", **arguments)


def test_models_of_another_kind_are_refused():
    classifier, counts = C(n_estimators=1).fit(CLASSES, "y"), MODES["poisson"]
    with pytest.raises(ValueError, match="init_model predicts classes"):
        R(n_estimators=1).fit(TABLE, "y", init_model=classifier)
    with pytest.raises(ValueError, match="the class 3, which init_model lacks"):
        C(n_estimators=1).fit(CLASSES.with_columns(pl.col("y") + 1), "y", init_model=classifier)
    with pytest.raises(ValueError, match="init_model has another multi_strategy"):
        C(multi_strategy="multi_output_tree").fit(CLASSES, "y", init_model=classifier)
    with pytest.raises(ValueError, match="init_model is not a plain sum"):
        R().fit(TABLE, "y", init_model=hb.RandomForestRegressor(n_estimators=2).fit(TABLE, "y"))
    exposed = counts.fit(counts.booster(), counts.table())
    with pytest.raises(ValueError, match="init_model was fitted with an exposure"):
        counts.booster().fit(counts.table().drop("exposure"), "y", init_model=exposed)
