"""A decision tree's controls, pruning, costs, exposure and text."""

import datetime as dt
import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from support import TREE_CLASSIFIER, TREE_REGRESSOR, TREES, saved_bytes, scores

import hornbeam as hb

R, C = hb.DecisionTreeRegressor, hb.DecisionTreeClassifier
both = pytest.mark.parametrize("family", TREES, ids=lambda family: family.name)


def copies(model, folder):
    model.save(folder / "model")
    return model, hb.load(folder / "model"), pickle.loads(pickle.dumps(model))


def test_the_table_by_hand():
    # The sums of squares are 261 at the root, 140⅔ after one split, ½ after two and then 0. The
    # second split saves more than the first, so the two go together.
    model = R(min_samples_split=2, cp=0).fit([[10], [20], [25], [35]], [-10, 7, 8, -7])
    assert model.cp_table_.columns == ["cp", "n_splits", "relative_error"]
    expected = [[130.25 / 261, 0, 1], [0.5 / 261, 2, 0.5 / 261], [0, 3, 0]]
    assert_allclose(model.cp_table_.to_numpy(), expected)
    assert (model.n_leaves_, model.depth_, model.cp_) == (4, 3, 0)


@pytest.mark.parametrize(
    ("criterion", "root"), [("gini", 0.375), ("entropy", 0.811278), ("error", 0.25)]
)
def test_impurities_by_hand(criterion, root):
    model = C(criterion=criterion, min_samples_split=2).fit(np.c_[0:4], [0, 0, 0, 1])
    assert_allclose(model.trees_to_frame()["impurity"], [root, 0, 0], atol=1e-6)


def test_a_weak_split_stays_above_a_strong_one():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 20)
    y = X[:, 0] ^ X[:, 1]
    assert C(cp=0.3).fit(X, y).score(X, y) == 1
    assert C(cp=0, min_impurity_decrease=0.01).fit(X, y).n_leaves_ == 1


def test_a_split_that_saves_exactly_cp_is_pruned():
    y = np.r_[np.ones(10), np.zeros(500), np.tile([0, 0, 1], 90)]
    X = np.c_[np.arange(len(y)) < 10]
    assert [C(cp=cp).fit(X, y).n_leaves_ for cp in (0.0999, 0.1)] == [2, 1]


@pytest.mark.parametrize(
    ("given", "split", "leaf"),
    [({}, 20, 7), ({"min_samples_leaf": 10}, 30, 10), ({"min_samples_split": 11}, 11, 4)],
)
def test_one_size_limit_sets_the_other(given, split, leaf):
    nodes = R(cp=0, **given).fit(*TREE_REGRESSOR.numeric(3000)).trees_to_frame()
    assert nodes.filter(pl.col("left").is_not_null())["rows"].min() == split
    assert nodes["rows"].min() == leaf


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        (TREE_REGRESSOR, {}),
        (TREE_CLASSIFIER, {}),
        (TREE_CLASSIFIER, {"loss_matrix": [[0, 1, 3], [2, 0, 1], [7, 1, 0]]}),
        (TREE_CLASSIFIER, {"class_weight": {0: 0.3, 2: 2}, "criterion": "entropy"}),
    ],
)
def test_pruning_equals_fitting_at_that_cp(family, settings, tmp_path):
    table = family.table(n_classes=3)
    for model in copies(family.estimator(cp=0, **settings).fit(table, "y"), tmp_path):
        stump = model.prune(1)
        assert stump.n_leaves_ == 1 < model.n_leaves_
        for cp, n_splits, _ in model.cp_table_.rows():
            pruned = stump.prune(cp)
            assert (pruned.n_leaves_, pruned.cp_) == (n_splits + 1, cp)
            assert pruned.rules() == clone(pruned).fit(table, "y").rules()


def test_pruning_below_the_table_gives_its_largest_tree():
    model = R().fit(*TREE_REGRESSOR.numeric())
    assert (model.prune(0).rules(), model.prune(0).cp_) == (model.rules(), 0.01)
    with pytest.raises(ValueError, match="cp must be"):
        model.prune(-1)
    for use in (lambda: R().prune(0), lambda: R().rules(), lambda: R().cp_table_):
        with pytest.raises(NotFittedError):
            use()


@pytest.mark.parametrize("kind", ["squares", "poisson", "mistakes", "costs"])
def test_cross_validation_equals_refitting_each_fold(kind):
    family = TREE_REGRESSOR if kind in ("squares", "poisson") else TREE_CLASSIFIER
    table = family.table(1200).with_columns(w=np.arange(1200) % 3 * 0.7, e=1 + np.arange(1200) % 2)
    costs = np.array([[0, 1], [3 if kind == "costs" else 1, 0]])
    settings = {"costs": {"loss_matrix": costs}, "poisson": {"criterion": "poisson"}}.get(kind, {})
    arguments = {"exposure": "e"} if kind == "poisson" else {}
    table = table.with_columns(pl.col("y").abs().round()) if arguments else table
    y, w = table["y"].to_numpy(), table["w"].to_numpy()

    def fit(rows, **more):
        return family.estimator(**settings, **more).fit(rows, "y", "w", **arguments)

    def losses(model, rows):
        truth, guess = y[rows], model.predict(table[rows])
        if kind == "poisson":
            return 2 * (truth * np.log(np.maximum(truth, 1) / guess) - truth + guess)
        return (truth - guess) ** 2 if kind == "squares" else costs[truth, guess]

    splits = list(KFold(4).split(y))
    model = fit(table, cp=0.002, cv=splits)
    cps, root = model.cp_table_["cp"].to_numpy(), w @ losses(model.prune(1), slice(None))
    for row, cp in enumerate([1, *np.sqrt(cps[1:] * cps[:-1])]):
        held = np.concatenate([losses(fit(table[a], cp=cp), b) for a, b in splits])
        spread = np.linalg.norm(w * (held - np.average(held, weights=w)))
        assert_allclose(model.cp_table_.row(row)[3:], [w @ held / root, spread / root])


@both
def test_cp_goes_low_enough_to_pass_the_best(family, tmp_path):
    X, y = family.numeric(20_000)
    model = family.estimator(cv=5).fit(X, y)
    table, whole = model.cp_table_, family.estimator(cv=5, cp=0).fit(X, y)
    best = table["cv_error"].arg_min()
    assert model.cp_ == table["cp"][best] == whole.cp_ < 0.01
    assert best < len(table) - 1 < len(whole.cp_table_) - 1
    for each in copies(model, tmp_path):
        assert each.cp_table_.equals(table)
        assert each.prune(0).n_leaves_ == table["n_splits"][-1] + 1 > each.n_leaves_
    simple = family.estimator(cv=5, cv_rule="1se").fit(X, y)
    within = table.filter(pl.col("cv_error") <= table["cv_error"][best] + table["cv_std"][best])
    assert simple.cp_ == within["cp"][0] > model.cp_


def test_cross_validation_keeps_no_split_that_changes_no_class():
    X = np.c_[0:200]
    y = np.where(np.isin(X[:, 0], [10, 14, 18]), 1, X[:, 0] // 100)
    model = C(cv=5).fit(X, y)
    assert (model.n_leaves_, model.cp_) == (2, 0.01)
    assert C(cp=0).fit(X, y).n_leaves_ > 2


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_cross_validation_ignores_scale(scale):
    X, y = TREE_REGRESSOR.numeric()
    scaled = R(cv=5).fit(X, y * scale, np.full(len(y), 1 / scale))
    assert_allclose(scaled.cp_table_.to_numpy(), R(cv=5).fit(X, y).cp_table_.to_numpy())


@both
def test_a_constant_target_gives_the_root(family):
    model = family.estimator(cv=3).fit(np.c_[0:50], np.ones(50))
    assert (model.n_leaves_, model.predict([[3]])) == (1, 1)
    assert np.isfinite(model.cp_table_.to_numpy()).all()


def test_a_loss_matrix_moves_the_decision_and_not_the_shares(tmp_path):
    X, y = np.zeros((10, 1)), ["well"] * 8 + ["ill"] * 2
    assert C(loss_matrix=[[0, 3], [1, 0]]).fit(X, y).predict(X[:1]) == "well"
    for model in copies(C(loss_matrix=[[0, 5], [1, 0]]).fit(X, y), tmp_path):
        assert model.predict(X[:1]) == "ill"
        assert_allclose(model.predict_proba(X[:1]), [[0.2, 0.8]])
        assert model.rules() == "predict 'ill'  # 20.0% of 10 rows"


def test_a_loss_matrix_in_a_table_is_saved_by_rows(tmp_path):
    losses = pl.DataFrame({"ill": [0, 1], "well": [5, 0]})
    for form in (losses, losses.to_pandas()):
        loaded = copies(C(loss_matrix=form).fit([[0], [1]], ["ill", "well"]), tmp_path)[1]
        assert_array_equal(loaded.loss_matrix, [[0, 5], [1, 0]])


def test_two_class_losses_act_as_class_weights():
    X, y = TREE_CLASSIFIER.numeric(2000)
    costly, heavy = C(loss_matrix=[[0, 1], [4.3, 0]]).fit(X, y), C(class_weight={1: 4.3}).fit(X, y)
    assert_array_equal(costly.predict(X), heavy.predict(X))
    assert_allclose(costly.cp_table_.to_numpy(), heavy.cp_table_.to_numpy())


def test_class_weights(tmp_path):
    X, y = np.zeros((4, 1)), [7, 7, 7, 9]
    balanced = C(class_weight="balanced").fit(X, y, [1, 2, 3, 4])
    assert_allclose(balanced.predict_proba(X[:1]), [[0.5, 0.5]])
    for model in copies(C(class_weight={9: 9}).fit(X, y), tmp_path):
        assert_allclose(clone(model).fit(X, y).predict_proba(X[:1]), [[0.25, 0.75]])


CLAIMS = pl.DataFrame({"x": [0, 0, 1, 1], "years": [1, 3, 2, 2], "n": [0, 0, 3, 5]})


def test_exposure_is_needed_again(tmp_path):
    fitted = R(criterion="poisson", min_samples_split=2).fit(CLAIMS, "n", exposure="years")
    rates = np.array([1, 1, 9, 9]) / 5
    assert fitted.score(CLAIMS, "n") == fitted.score(
        CLAIMS.select("x", "n"), "n", exposure=CLAIMS["years"]
    )
    for model in (*copies(fitted, tmp_path), hb.Model.load(tmp_path / "model"), fitted.prune(0)):
        for form in (CLAIMS, CLAIMS.lazy(), CLAIMS.to_pandas()):
            assert_allclose(model.predict(form), rates * [1, 3, 2, 2])
        assert_allclose(model.predict(CLAIMS, exposure=1), rates)
        assert_allclose(model.predict(CLAIMS.select("x"), exposure=2), 2 * rates)
        assert_allclose(model.predict(CLAIMS, exposure="n"), rates * [0, 0, 3, 5])
        assert model.predict(CLAIMS[:0]).shape == (0,)
        with pytest.raises(ValueError, match="Pass exposure=, or a table with the column 'years'"):
            model.predict(CLAIMS.select("x"))
        with pytest.raises(ValueError, match="exposure has 4 negative values"):
            model.predict(CLAIMS, exposure=-1)
    with pytest.raises(ValueError, match="fitted without an exposure"):
        R().fit(CLAIMS, "n").predict(CLAIMS, exposure=1)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (R(), {"exposure": "years"}, "exposure applies only to counts"),
        (R(criterion="poisson"), {"exposure": [1, 1, 0, 1]}, "exposure is 0 in row 2"),
        (R(criterion="poisson"), {"y": [1, -1, 0, 1]}, "1 negative value, the first in row 1"),
        (R(criterion="gini"), {}, "criterion must be one of 'squared_error', 'poisson'"),
        (R(cv_rule="1se"), {}, "Give cv"),
        (C(loss_matrix=[[0, 1], [1, 0]]), {}, "has 2 rows, but the target has 3 classes"),
        (C(loss_matrix=np.ones((3, 3))), {}, "zeros on its diagonal"),
        (C(class_weight={"3": 2}), {}, "names the class '3'"),
        (C(class_weight={3: -2}), {}, r"class_weight\[3\] must be"),
        (C(class_weight={0: 0, 3: 0, 5: 0}), {}, "every row with weight 0"),
    ],
)
def test_what_cannot_apply_is_refused(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(CLAIMS, **{"y": "n"} | arguments)


@pytest.mark.parametrize(
    ("values", "test"),
    [
        ([2**24, 2**24 + 1], "< 16777216.5"),
        ([0.1, 0.2], "< 0.15"),
        (["it's", "z"], """in {"it's"}"""),
        ([dt.date(2024, 5, 1), dt.date(2024, 5, 3)], "< 2024-05-02"),
        ([dt.datetime(1960, 5, 1, 3), dt.datetime(1960, 5, 1, 4)], "< 1960-05-01 03:30:00"),
        ([dt.time(9), dt.time(10)], "< 09:30:00"),
        ([dt.timedelta(days=1), dt.timedelta(days=2)], "< 1 day, 12:00:00"),
        ([None, 7], "is missing"),
    ],
)
def test_rules_speak_in_the_terms_of_the_column(values, test):
    table = pl.DataFrame({"w[kg], 年": [*values, values[1]], "y": ["a", "b", "b"]})
    assert C(min_samples_split=2).fit(table, "y").rules().splitlines() == [
        f"if w[kg], 年 {test}:",
        "    predict 'a'  # 100.0% of 1 row",
        "else:",
        "    predict 'b'  # 100.0% of 2 rows",
    ]


def run_rules(model, X):
    """Predict by running the rules as Python."""
    code = compile(model.rules().replace("predict", "result ="), "rules", "exec")
    scopes = [{"missing": False} | {f"x{i}": x for i, x in enumerate(row)} for row in X]
    for scope in scopes:
        exec(code, scope)
    return [scope["result"] for scope in scopes]


def test_rules_predict_as_the_tree_does():
    X, y = TREE_CLASSIFIER.numeric()
    model = TREE_CLASSIFIER.exact().fit(X, y)
    assert_array_equal(run_rules(model, X), y)
    # Each split of these rows peels one off, to the right.
    X, y = np.c_[0:70], np.arange(70) % 2
    model = TREE_CLASSIFIER.exact().fit(X, y, 1.5 ** np.arange(70))
    assert "not (" in model.rules()
    assert_array_equal(run_rules(model, X), y)


def test_repr():
    assert repr(C(cp=0.1)) == "DecisionTreeClassifier(cp=0.1)"
    model = R(cp=0).fit(TREE_REGRESSOR.table(5000), "y")
    lines = repr(model).splitlines()
    assert lines[1] == f"# {model.n_leaves_} leaves, depth {model.depth_}, pruned at cp 0"
    assert (len(lines), lines[-1]) == (27, "... rules() gives the whole tree")


@both
def test_a_tree_thousands_of_levels_deep(family, tmp_path):
    X, y = np.c_[0:4000], np.arange(4000) % 2
    for model in copies(family.exact().fit(X, y), tmp_path):
        assert model.depth_ == model.trees_to_frame()["depth"].max() == 3999
        assert_array_equal(model.predict(X), y)
        assert model.rules().count("predict") == 4000
        assert len(model.rules()) < 2_000_000
        assert model.prune(0.5).prune(0).depth_ == 3999
    assert family.exact(cv=2).fit(X, y).n_leaves_ == 1


@both
def test_cross_validation_gives_the_same_bytes_on_any_threads(family, tmp_path):
    table = family.table(3000)
    models = [family.estimator(cv=70, n_jobs=n).fit(table, "y", table["a"].abs()) for n in (1, 5)]
    assert saved_bytes(models[0], tmp_path) == saved_bytes(models[1], tmp_path)
    assert_array_equal(scores(models[0], table), scores(models[1], table))
