"""The ranker: by hand, against XGBoost, and in every form that its input may take."""

import pickle

import numpy as np
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import average_precision_score, ndcg_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import hornbeam as hb

OBJECTIVES = ["ndcg", "pairwise"]


def searches(seed=0, n_queries=60):
    """Relevance follows two features, on a level of the query's own. Queries have 1 to 40 rows."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(n_queries), np.append(1, rng.integers(2, 41, n_queries - 1)))
    X = rng.integers(0, 30, size=(len(groups), 4)) / 8
    merit = X[:, 0] - X[:, 1] + rng.normal(0, 0.5, len(X)) + rng.normal(0, 1.5, n_queries)[groups]
    return X, np.digitize(merit, [0, 1, 2.5]).astype(float), groups


def ranker(**settings):
    return hb.BoosterRanker(
        **{"n_estimators": 8, "max_depth": 3, "min_child_weight": 0.1} | settings
    )


def by_query(function, y, scores, groups, weights=None):
    values = [function(y[groups == q], scores[groups == q]) for q in np.unique(groups)]
    return np.average(values, weights=weights)


def ndcg(k, barren=1.0):
    def of_query(y, scores):
        if not y.any():
            return barren
        return ndcg_score([2**y - 1], [scores], k=k) if len(y) > 1 else 1.0

    return of_query


def test_four_rows_by_hand():
    # All scores are 0, so the rows stand worst first: relevance 0, 1, 2, 3 and gain 0, 1, 3, 7.
    # Each pair is wrong with chance 1/2, and so adds half its stake to a gradient and a Hessian.
    # A row's leaf is then (stakes against worse rows - stakes against better) / all its stakes.
    d1, d2, d3, d4 = 1 / np.log2([2, 3, 4, 5])
    ab, ac, ad = 1 * (d1 - d2), 3 * (d1 - d3), 7 * (d1 - d4)
    bc, bd, cd = 2 * (d2 - d3), 6 * (d2 - d4), 4 * (d3 - d4)
    expected = {
        "ndcg": [-1, (ab - bc - bd) / (ab + bc + bd), (ac + bc - cd) / (ac + bc + cd), 1],
        "pairwise": [-1, -1 / 3, 1 / 3, 1],
    }
    X, y = [[0], [1], [2], [3]], [0, 1, 2, 3]
    exact = {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "min_child_weight": 0}
    for objective, leaves in expected.items():
        model = hb.BoosterRanker(objective=objective, **exact).fit(X, y, groups=[5] * 4)
        assert_allclose(model.predict(X), leaves, atol=1e-12)

    # With one place, each row is paired only with the worst. The stakes sum to `pull`.
    ideal, stakes = 7 * d1, np.array([ab, ac, ad])
    pull = stakes.sum() / ideal
    halves = np.append(stakes.sum(), stakes) / ideal / 2 * np.log2(1 + pull) / pull
    model = hb.BoosterRanker(**exact | {"reg_lambda": 1e-3}, lambdarank_num_pair_per_sample=1)
    first = model.fit(X, y, groups=[5] * 4).predict(X)[0]
    assert first == pytest.approx(-halves[0] / (halves[0] + 1e-3), rel=1e-9)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(("truncation", "exponential"), [(32, True), (3, True), (32, False)])
def test_xgboost_grows_the_same_trees_where_no_scores_tie(objective, truncation, exponential):
    xgb = pytest.importorskip("xgboost")
    X, y, groups = searches()
    start = np.random.default_rng(1).normal(size=len(y)).astype(np.float32)
    settings = {
        "n_estimators": 3,
        "max_depth": 2,
        "objective": f"rank:{objective}",
        "lambdarank_num_pair_per_sample": truncation,
        "ndcg_exp_gain": exponential,
    }
    theirs = xgb.XGBRanker(**settings, n_jobs=1).fit(X, y, qid=groups, base_margin=start)
    ours = hb.BoosterRanker(**settings).fit(X, y, groups=groups, offset=start)
    assert_allclose(ours.predict(X, offset=start), theirs.predict(X, base_margin=start), atol=1e-4)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_row_order_query_names_and_threads_change_nothing(objective):
    X, y, groups = searches()
    order = np.random.default_rng(0).permutation(len(y))
    names = np.array([f"q{7 * q % 61}" for q in groups])
    first = ranker(objective=objective, n_jobs=1).fit(X, y, groups=groups)
    second = ranker(objective=objective, n_jobs=3).fit(X[order], y[order], groups=names[order])
    assert_array_equal(first.predict(X), second.predict(X))
    assert first.score(X, y, groups=groups) == second.score(X[order], y[order], groups=names[order])


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_it_tunes_itself_on_whole_queries(objective):
    (X, y, groups), (X_new, y_new, new) = searches(), searches(1)
    seen = set()

    def lists(y_true, scores):
        seen.add(y_true.tobytes())
        return 0.0

    model = hb.BoosterRanker(objective=objective, eval_metric=[lists, "ndcg"])
    model.fit(X, y, groups=groups)
    assert len(seen) > 5
    assert seen <= {y[groups == q].tobytes() for q in groups}
    assert max(model.evals_result_["search"]["ndcg"]) <= model.best_score_ + 1e-12 < 1.001
    assert model.score(X_new, y_new, groups=new) > 0.93
    again = hb.BoosterRanker(**model.settings_).fit(X, y, groups=groups)
    assert_array_equal(again.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("metric", "oracle"),
    [("ndcg", ndcg(None)), ("ndcg@5", ndcg(5)), ("ndcg@5-", ndcg(5, 0.0)), (None, ndcg(32))],
)
def test_ndcg_is_scikit_learns_with_ties(metric, oracle):
    (X, y, groups), held = searches(), searches(1)
    weights = np.random.default_rng(0).uniform(0.5, 2, 60)
    model = ranker(n_estimators=2, eval_metric=metric)
    model.fit(X, y, groups=groups, eval_set=[held], sample_weight_eval_set=[weights])
    expected = by_query(oracle, held[1], model.predict(held[0]), held[2], weights)
    assert model.evals_result_["validation_0"][metric or "ndcg@32"][-1] == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["map@99", "map@3", "map@3-", "ndcg@4", "ndcg@99-"])
def test_metrics_are_xgboosts_without_ties(metric):
    xgb = pytest.importorskip("xgboost")
    X, y, groups = searches()
    table = pl.DataFrame(X).with_columns(
        y=y > 1, q=groups, start=np.random.default_rng(0).normal(size=len(y))
    )
    model = ranker(eval_metric=metric).fit(table, "y", groups="q", offset="start", eval_set=[table])
    held = xgb.DMatrix(X, y > 1, qid=groups, base_margin=model.predict(table))
    report = xgb.train({"eval_metric": metric, "nthread": 1}, held, 0).eval(held)
    value = model.evals_result_["validation_0"][metric][-1]
    assert value == pytest.approx(float(report.split(":")[-1]))


def test_without_k_every_place_counts():
    X, y, groups = searches()
    model = ranker(eval_metric=["map", "map@99", "map@32"])
    whole, wide, cut = (
        model.fit(X, y, groups=groups, eval_set=(X, y, groups))
        .evals_result_["validation_0"]
        .values()
    )
    assert whole == wide != cut


def test_a_function_is_called_for_each_query():
    X, y, groups = searches()
    rows = (groups > 0) & np.isin(groups, groups[y > 0])
    held = (X[rows], y[rows] > 0, groups[rows])
    model = ranker(ndcg_exp_gain=False, eval_metric=[ndcg_score, "ndcg", average_precision_score])
    results = model.fit(X, y, groups=groups, eval_set=held).evals_result_["validation_0"]
    assert results["ndcg_score"] == pytest.approx(results["ndcg"])
    expected = by_query(average_precision_score, held[1], model.predict(held[0]), held[2])
    assert results["average_precision_score"][-1] == pytest.approx(expected)


def test_weights_by_query_by_name_and_by_row_agree():
    X, y, groups = searches()
    names, weights = np.array([f"q{q:02}" for q in groups]), np.arange(60) % 3 * 0.7
    table = pl.DataFrame(X).with_columns(y=y, q=names)
    expected = ranker().fit(X, y, weights[groups], groups=groups).predict(X)
    by_name = dict(zip(np.unique(names).tolist(), weights, strict=True))
    for model in (
        ranker().fit(X, y, weights, groups=names),
        ranker().fit(table.lazy(), "y", by_name, groups="q"),
        ranker().fit(table.with_columns(w=weights[groups]), "y", "w", groups="q"),
    ):
        assert_array_equal(model.predict(X), expected)
    assert not np.array_equal(ranker().fit(X, y, groups=groups).predict(X), expected)
    by_row = model.score(X, y, weights[groups], groups=groups)
    assert model.score(table, "y", by_name, groups="q") == by_row
    assert by_row == pytest.approx(by_query(ndcg(None), y, expected, groups, weights))


def test_a_row_of_weight_zero_is_in_no_pair():
    X, y, groups = searches()
    kept = np.random.default_rng(0).random(len(y)) < 0.7
    masked = ranker().fit(X, y, kept * 1.0, groups=groups)
    dropped = ranker().fit(X[kept], y[kept], groups=groups[kept])
    assert_allclose(masked.predict(X), dropped.predict(X), atol=1e-9)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_queries_with_no_pair_teach_nothing(objective):
    X, y, groups = searches()
    alike = ranker(objective=objective, reg_lambda=0, min_child_weight=0)
    assert_array_equal(alike.fit(X, groups % 3, groups=groups).predict(X), 0)
    assert_array_equal(alike.fit(X, y, groups=np.arange(len(y))).predict(X), 0)

    more = np.vstack([X, X]), np.append(y, groups % 3)
    padded = ranker(objective=objective).fit(*more, groups=np.append(groups, groups + 100))
    plain = ranker(objective=objective).fit(X, y, groups=groups)
    assert_allclose(padded.predict(X), plain.predict(X), atol=1e-9)


def test_bare_tables_and_triples_are_the_same_eval_set():
    (X, y, groups), held = searches(), searches(1)
    train, valid = (pl.DataFrame(a).with_columns(y=b, q=c) for a, b, c in [(X, y, groups), held])
    model = ranker(n_estimators=100, early_stopping_rounds=3)
    expected = model.fit(X, y, groups=groups, eval_set=[held]).evals_result_
    for eval_set in (valid, [valid.to_pandas()], [(valid, "y", "q")], [(valid, "y")]):
        assert model.fit(train, "y", groups="q", eval_set=eval_set).evals_result_ == expected
    assert model.feature_names_in_.tolist() == train.columns[:4]
    assert model.best_iteration_ == np.argmax(expected["validation_0"]["ndcg@32"])
    assert model.score(valid, "y", groups="q", k=32) == model.best_score_


def test_saving_pickling_and_continuing(tmp_path):
    X, y, groups = searches()
    model = ranker(n_estimators=5, subsample=0.8).fit(X, y, groups=groups)
    model.save(tmp_path / "ranker")
    loaded = hb.load(tmp_path / "ranker")
    assert loaded.get_params() == model.get_params()
    for copy in (loaded, hb.Model.load(tmp_path / "ranker"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(X), model.predict(X))
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))
    whole = ranker(n_estimators=10, subsample=0.8).fit(X, y, groups=groups)
    assert_array_equal(
        model.fit(X, y, groups=groups, init_model=loaded).predict(X), whole.predict(X)
    )


def test_grid_search_routes_the_groups():
    X, y, groups = searches()
    with sklearn.config_context(enable_metadata_routing=True):
        grid = {"n_estimators": [0, 8]}
        search = GridSearchCV(ranker(), grid, cv=GroupKFold(3), error_score="raise")
        assert search.fit(X, y, groups=groups).best_params_ == {"n_estimators": 8}


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"groups": None}, "BoosterRanker.fit needs groups"),
        ({}, {"groups": [2, 2]}, "X has 4 rows, but groups has 2"),
        ({}, {"groups": [0, 0, None, 1]}, "groups has 1 missing value"),
        ({}, {"y": [0, -1, 0, 1]}, "the relevance is negative in row 1"),
        ({}, {"y": np.eye(4)}, "y should be a 1d array"),
        ({}, {"y": [0, 40, 0, 1]}, "40 is above 31.*ndcg_exp_gain=False"),
        ({}, {"sample_weight": [1, 2, 3]}, "has 3 values, but there are 4 rows in 2 queries"),
        ({}, {"sample_weight": {0: 1}}, "sample_weight has no weight for the query 1"),
        ({}, {"eval_set": [([[0]], [1])]}, r"eval_set\[0\]: it has no groups"),
        ({"eval_metric": "auc"}, {}, "must be one of 'ndcg', 'map'"),
        ({"eval_metric": "ndcg@0"}, {}, "takes a whole number of places"),
        ({"objective": "rank:map"}, {}, "objective must be one of 'ndcg'"),
    ],
)
def test_bad_input(settings, arguments, message):
    usual = {"X": [[0], [1], [2], [3]], "y": [0, 1, 0, 1], "groups": [0, 0, 1, 1]}
    with pytest.raises(ValueError, match=message):
        ranker(**settings).fit(**usual | arguments)


class OneQuery(hb.BoosterRanker):
    """scikit-learn's checks pass no groups."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, sample_weight, groups=0)

    def score(self, X, y):
        return super().score(X, y, groups=0)


@parametrize_with_checks(
    [OneQuery(n_estimators=3, ndcg_exp_gain=False)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": "a repeated row takes another place"
        for form in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)
