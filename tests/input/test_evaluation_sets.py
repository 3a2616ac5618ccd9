"""Offsets and exposures of evaluation sets, given by value."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, mean_poisson_deviance

import hornbeam as hb


def claims(seed, rows=300):
    rng = np.random.default_rng(seed)
    x, amount = rng.normal(size=rows), rng.uniform(0.2, 3, rows)
    y = rng.poisson(amount * np.exp(x / 2))
    return pl.DataFrame({"x": x, "amount": amount, "y": y})


def counter():
    return hb.BoosterRegressor(objective="poisson", n_estimators=5)


@pytest.mark.parametrize("name", ["offset", "exposure"])
def test_arrays_give_what_named_columns_give(name):
    train, *held = claims(0), claims(1, 100), claims(2, 70)
    by_name = counter().fit(train, "y", eval_set=held, **{name: "amount"})
    by_value = counter().fit(
        train[["x"]].to_numpy(),
        train["y"],
        eval_set=[(each[["x"]].to_numpy(), each["y"]) for each in held],
        **{name: train["amount"], f"{name}_eval_set": [each["amount"].to_numpy() for each in held]},
    )
    assert by_value.evals_result_ == by_name.evals_result_
    (curve,) = by_value.evals_result_["validation_1"].values()
    assert_allclose(curve[-1], mean_poisson_deviance(held[1]["y"], by_name.predict(held[1])))

    mixed = {name: "amount", f"{name}_eval_set": [None, held[1]["amount"]]}
    fitted = counter().fit(train, "y", eval_set=[held[0], held[1].drop("amount")], **mixed)
    assert fitted.evals_result_ == by_name.evals_result_


def test_an_offset_for_each_class():
    rng = np.random.default_rng(0)
    X, y, offset = rng.normal(size=(200, 2)), rng.integers(3, size=200), rng.normal(size=(200, 3))
    model = hb.BoosterClassifier(n_estimators=3)
    model.fit(X, y, offset=offset, eval_set=[(X, y)], offset_eval_set=[-offset])
    (curve,) = model.evals_result_["validation_0"].values()
    assert_allclose(curve[-1], log_loss(y, model.predict_proba(X, offset=-offset)))


def test_a_ranker():
    train, held, groups = claims(0), claims(1), np.arange(300) // 10
    model = hb.BoosterRanker(n_estimators=3, eval_metric="ndcg").fit(
        train[["x"]],
        train["y"],
        groups=groups,
        offset=train["amount"],
        eval_set=[(held[["x"]], held["y"], groups)],
        offset_eval_set=[held["amount"]],
    )
    score = model.score(held, held["y"], groups=groups, offset=held["amount"])
    assert_allclose(model.evals_result_["validation_0"]["ndcg"][-1], score)


def test_a_poisson_forest():
    train, held = claims(0), claims(1)
    forest = hb.RandomForestRegressor(
        n_estimators=8, criterion="poisson", tree_weights="optimized", random_state=0
    )
    expected = forest.fit(train, "y", exposure="amount", eval_set=held).tree_weights_
    forest.fit(
        train[["x"]],
        train["y"],
        exposure=train["amount"],
        eval_set=[(held[["x"]], held["y"])],
        exposure_eval_set=[held["amount"]],
    )
    assert_array_equal(forest.tree_weights_, expected)


@pytest.mark.parametrize("name", ["offset", "exposure"])
@pytest.mark.parametrize(
    ("training", "held", "message"),
    [
        ([1, 2], None, r"eval_set\[0\] has no {0}. Pass it in {0}_eval_set"),
        (None, [[1, 2]], "{0}_eval_set is given, but the training rows have no {0}"),
        ([1, 2], [1, 2], "{0}_eval_set must be a list with one entry for each evaluation set"),
        ([1, 2], [[1, 2, 3]], r"eval_set\[0\]: .*{0}"),
        ([1, 2], [[1, np.nan]], r"eval_set\[0\]: .*{0}"),
    ],
)
def test_faults_are_named(name, training, held, message):
    X, y = [[0], [1]], [1, 2]
    with pytest.raises(ValueError, match=message.format(name)):
        counter().fit(X, y, eval_set=[(X, y)], **{name: training, f"{name}_eval_set": held})
