"""The exact words of the estimators' errors."""

import numpy as np
import polars as pl
import pytest

import hornbeam as hb

R, C = hb.BoosterRegressor, hb.BoosterClassifier
ROW = np.arange(60)
TABLE = pl.DataFrame({"x": ROW, "y": ROW % 2})
UP_TO = "to 1,000,000"
NO_ROWS = (
    "has no rows to evaluate. Pass eval_set= to fit, or leave out n_estimators to use an internal "
    "holdout."
)
NO_TARGET = (
    "eval_set[0] has no target. Pass eval_set=[(X, y)], or give fit the target's column name and "
    "pass tables that hold that column."
)
WAY_OUT = "Pass eval_set=, or give n_estimators."

SETTINGS = [
    (R(n_estimators=-1), ValueError, f"n_estimators must be an integer from 0 {UP_TO}, not -1."),
    (R(n_estimators=9.0), TypeError, f"n_estimators must be an integer from 0 {UP_TO}, not 9.0."),
    (R(max_depth=True), TypeError, "max_depth must be an integer from 0 to 10,000, not True."),
    (R(max_bin=1), ValueError, "max_bin must be an integer from 2 to 65,535, not 1."),
    (R(learning_rate=0), ValueError, "learning_rate must be a finite number above 0, not 0."),
    (R(gamma=np.inf), ValueError, "gamma must be a finite number of at least 0, not inf."),
    (R(reg_alpha="1"), TypeError, "reg_alpha must be a finite number of at least 0, not '1'."),
    (R(base_score=np.nan), ValueError, "base_score must be a finite number, not nan."),
    (R(subsample=2), ValueError, "subsample must be a finite number above 0 and at most 1, not 2."),
    (R(gamma=10**400), ValueError, f"gamma must be a finite number of at least 0, not {10**400}."),
    (
        R(tree_method="gpu"),
        ValueError,
        "tree_method must be one of 'hist', 'approx', 'exact', 'auto', not 'gpu'.",
    ),
    (
        R(eval_metric=["mae", "rmse@3"]),
        ValueError,
        "eval_metric 'rmse' takes nothing after '@', not 'rmse@3'.",
    ),
    (
        R(eval_metric=[]),
        ValueError,
        "eval_metric is empty. Give at least one value, or leave it out.",
    ),
    (R(verbose="yes"), TypeError, "verbose must be None, True or False, not 'yes'."),
    (
        R(random_state=-1),
        ValueError,
        "random_state must be an integer from 0 to 18,446,744,073,709,551,615, not -1.",
    ),
    (
        C(objective="huber"),
        ValueError,
        "objective must be one of 'log_loss', 'binary:logistic', 'multi:softprob', "
        "'multi:softmax', not 'huber'. It may also be a function.",
    ),
    (R(n_estimators=5, log_every=2), ValueError, f"log_every {NO_ROWS}"),
    (R(n_estimators=5, eval_metric="mae"), ValueError, f"eval_metric {NO_ROWS}"),
    (
        C(base_score=1),
        ValueError,
        "base_score must be a probability above 0 and below 1 for a classifier, not 1.0.",
    ),
]

ARGUMENTS = [
    (
        C(base_score=0.5),
        {"y": ROW % 3, "X": TABLE.drop("y")},
        "base_score applies to two classes, but the target has 3. Leave it out to start from each "
        "class's share.",
    ),
    (R(), {"eval_set": [(TABLE,)]}, NO_TARGET),
    (R(), {"X": TABLE.drop("y"), "y": ROW, "eval_set": [TABLE]}, NO_TARGET),
    (
        R(),
        {"eval_set": [TABLE, TABLE], "sample_weight_eval_set": [ROW]},
        "sample_weight_eval_set must be a list with one entry for each evaluation set, and "
        "eval_set has 2. Use None for a set without weights.",
    ),
    (
        C(),
        {"eval_set": [TABLE, TABLE.with_columns(y=7)]},
        "eval_set[1]: target 'y' holds the class 7, which no training row has. Drop those rows, or "
        "train on some of them.",
    ),
    (
        R(),
        {"groups": ROW * 0},
        f"groups has one distinct value, so no rows can be held out by it. {WAY_OUT}",
    ),
    (
        R(),
        {"time": ROW.astype(str)},
        "time is text, whose order need not be that of time. Convert it to dates or numbers.",
    ),
    (
        R(),
        {"time": ROW, "groups": ROW == 58},
        "groups and time leave no rows to train on: every early row is in a held-out group. "
        + WAY_OUT,
    ),
]


@pytest.mark.parametrize(("model", "kind", "message"), SETTINGS, ids=lambda x: str(x)[:24])
def test_bad_settings(model, kind, message):
    with pytest.raises(kind) as error:
        model.fit(TABLE, "y")
    assert str(error.value) == message


@pytest.mark.parametrize(("model", "arguments", "message"), ARGUMENTS)
def test_bad_arguments(model, arguments, message):
    with pytest.raises(ValueError) as error:
        model.fit(**{"X": TABLE, "y": "y"} | arguments)
    assert str(error.value) == message


@pytest.mark.parametrize(
    "value", [object(), "?", -1.5, [[0.5]]], ids=["object", "text", "-1.5", "list"]
)
def test_every_setting_refuses_nonsense_by_name(family, value):
    estimator = family.estimator
    for name in estimator().get_params():
        takes_any_number = name == "missing" or (estimator, name) == (R, "base_score")
        if takes_any_number and value == -1.5:
            estimator(**{name: value}, n_estimators=1).fit(TABLE, "y")
        else:
            with pytest.raises((TypeError, ValueError), match=name):
                estimator(**{name: value}).fit(TABLE, "y")
