"""The booster's objectives, offsets, several targets and sampling by gradient."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from support import run_python

import hornbeam as hb


def label(settings):
    """A test's name must be the same in every process, which a function's address is not."""
    return str(settings).partition(" at 0x")[0]


HALVES = [[0], [0], [1], [1]]
ONE_STEP = {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "min_child_weight": 0}
ROBUST = [
    {"objective": "absolute_error"},
    {"objective": "huber"},
    {"objective": "quantile", "quantile_alpha": 0.8},
]
LOG_LINK = [{"objective": name} for name in ("poisson", "gamma", "tweedie")]
QUANTILES = {"objective": "quantile", "quantile_alpha": [0.1, 0.5, 0.52, 0.9]}
REGRESSION = [{}, *ROBUST, *LOG_LINK]
MVS = {"sampling_method": "gradient_based", "subsample": 0.3}


def each(cases):
    return pytest.mark.parametrize("settings", cases, ids=label)


def amounts(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 40, (n_rows, 3)) / 20 - 1
    return X, np.exp(X[:, 0] + X[:, 1] * X[:, 2]) * rng.gamma(4, 1 / 4, n_rows)


def regressor(n_estimators=10, **settings):
    return hb.BoosterRegressor(n_estimators=n_estimators, **settings)


def squared_error(y, score):
    return score - y, np.ones_like(score)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        # The residuals are -3, -1 and 2, 6, and each leaf takes a quantile of its two.
        ({"objective": "quantile"}, [1, 6]),
        ({"objective": "quantile", "quantile_alpha": 0.75}, [3, 10]),
        # From the lower residual, the upper is 2 or 4 away, and pulls by at most the slope.
        ({"objective": "huber", "huber_slope": 3}, [1 + 2 / 2, 6 + 3 / 2]),
        # Each leaf's targets sum to 4 or 16, and its means to 8.
        ({"objective": "poisson"}, 4 * np.exp(np.array([-4, 8]) / (8 * np.exp(0.7)))),
        ({"objective": "poisson", "max_delta_step": 0.1}, 4 * np.exp([-0.1, 0.1])),
        ({"objective": "gamma"}, 4 * np.exp([(1 - 2) / 1, (4 - 2) / 4])),
        ({"objective": "tweedie"}, 4 * np.exp([(2 - 4) / 3, (8 - 4) / 6])),
        ({"objective": squared_error}, [2, 8]),
    ],
)
def test_four_rows_by_hand(settings, expected):
    model = hb.BoosterRegressor(**ONE_STEP, base_score=4, **settings).fit(HALVES, [1, 3, 6, 10])
    assert_allclose(model.predict([[0], [1]]), expected, rtol=1e-9)


def test_absolute_error_by_hand():
    # The residuals -4, -1, 1 and 4 are typically 2, so one of size 4 counts for 1.3 * 2 / 4.
    model = hb.BoosterRegressor(**ONE_STEP, base_score=4, objective="absolute_error")
    step = (1 + 0.65 * 4) / (1 + 0.65)
    assert_allclose(model.fit(HALVES, [0, 3, 5, 8]).predict([[0], [1]]), [4 - step, 4 + step])


def test_absolute_error_finds_the_median_of_a_skewed_target():
    rng = np.random.default_rng(0)
    x, amount = rng.integers(0, 2, 20_000), rng.exponential(1, 20_000)
    y = amount * np.where(x, 1, rng.random(len(x)) < 0.3)
    model = regressor(30, objective="absolute_error").fit(x[:, None], y)
    assert_allclose(model.predict([[0], [1]]), [0, np.log(2)], atol=0.04)


@pytest.mark.parametrize("objective", ["count:poisson", "reg:gamma", "reg:tweedie"])
def test_log_links_match_xgboost(objective):
    xgboost = pytest.importorskip("xgboost")
    X, y = amounts()
    offset = X[:, 2] / 2
    settings = {"n_estimators": 5, "max_depth": 3, "objective": objective, "min_child_weight": 20}
    theirs = xgboost.XGBRegressor(**settings, n_jobs=1).fit(X, y, base_margin=offset)
    ours = hb.BoosterRegressor(**settings, base_score=1).fit(X, y, offset=offset)
    assert_allclose(ours.predict(X, offset=offset), theirs.predict(X, base_margin=offset), 1e-4)


@each([*LOG_LINK, *({"objective": "tweedie", "tweedie_variance_power": p} for p in (1.01, 1.99))])
@pytest.mark.parametrize("unit", [1, 1e9])
def test_a_log_link_does_not_diverge_on_means_of_every_size(settings, unit):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(4000, 2))
    mean = unit * np.exp(3 * X.sum(axis=1))
    y = rng.exponential(mean)
    predicted = regressor(100, **settings).fit(X[:2000], y[:2000]).predict(X[2000:])
    assert predicted.max() < 10 * y[:2000].max()
    if settings["objective"] == "gamma":
        assert np.abs(np.log(predicted / mean[2000:])).mean() < 1


def test_a_leaf_of_zeros_takes_a_bounded_step():
    settings = {"objective": "tweedie", "tweedie_variance_power": 1.99, "base_score": 4}
    model = hb.BoosterRegressor(**ONE_STEP, **settings).fit(HALVES, [0, 0, 4, 4])
    assert_allclose(model.predict([[0], [1]]), [4 / np.e, 4])


@each([*ROBUST, QUANTILES, MVS])
@pytest.mark.parametrize("unit", [2.0**-40, 2.0**40])
def test_the_targets_unit_changes_nothing(settings, unit):
    X, y = amounts()
    plain, scaled = (regressor(**settings).fit(X, target).predict(X) for target in (y, y * unit))
    assert_allclose(scaled / unit, plain, rtol=1e-9)


@each(ROBUST[:2])
def test_an_outlier_does_not_move_a_robust_fit(settings):
    X, y = amounts()
    fits = [
        regressor(**settings, min_child_weight=5).fit(X, np.r_[wild, y[1:]]) for wild in (1e3, 1e12)
    ]
    assert np.abs(fits[0].predict(X) - fits[1].predict(X)).mean() < 0.1


@each(ROBUST)
def test_a_mostly_zero_target_is_learned(settings):
    x = np.arange(100.0)[:, None]
    y = 5.0 * (x[:, 0] >= 90)
    assert_allclose(regressor(60, **settings).fit(x, y).predict(x), y, atol=1e-6)


@each([*REGRESSION, QUANTILES])
def test_weights_count_as_repeated_rows(settings):
    X, y = amounts(300)
    counts = np.arange(300) % 4
    weighted = regressor(4, max_depth=3, **settings).fit(X, y, counts)
    repeated = regressor(4, max_depth=3, **settings).fit(X.repeat(counts, 0), y.repeat(counts))
    assert_allclose(weighted.predict(X), repeated.predict(X), rtol=1e-9)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_quantiles_cover_their_share_and_never_cross(strategy):
    (X, y), (new, truth) = amounts(4000), amounts(4000, seed=1)
    model = regressor(30, max_depth=3, multi_strategy=strategy, **QUANTILES).fit(X, y)
    assert (np.diff(model.model_.predict_raw(new)) < 0).any()
    assert all((np.diff(stage) >= 0).all() for stage in model.staged_predict(new))
    covered = (truth[:, None] <= model.predict(new)).mean(axis=0)
    assert_allclose(covered, QUANTILES["quantile_alpha"], atol=0.04)


@each([*REGRESSION, QUANTILES, QUANTILES | {"multi_strategy": "multi_output_tree"}, MVS])
def test_monotone_constraints_hold(settings):
    x = np.arange(4.0)[:, None]
    y = np.array([0, 5, 1, 6]) + (settings.get("objective") == "gamma")
    model = regressor(20, min_child_weight=0, monotone_constraints=[1], **settings).fit(x, y)
    assert (np.diff(model.predict(x), axis=0) >= 0).all()

    X, y = amounts()
    model = regressor(20, monotone_constraints=[1, -1, 0], **settings).fit(X, y)
    for step in ([0.1, 0, 0], [0, -0.1, 0]):
        assert (model.predict(X + step) >= model.predict(X)).all()
    assert (model.predict(X + np.array([1, 0, 0])) > model.predict(X)).any()


@each(LOG_LINK)
def test_exposure_multiplies_the_mean_and_is_needed_again(settings, tmp_path):
    X, y = amounts()
    table = pl.DataFrame(X).with_columns(years=np.linspace(0.5, 2, len(y)), y=y)
    regressor(**settings).fit(table, "y", exposure="years").save(tmp_path / "model")
    for model in (hb.load(tmp_path / "model"), hb.Model.load(tmp_path / "model")):
        rates = model.predict(table, exposure=1)
        assert_array_equal(model.predict(table, exposure=2), 2 * rates)
        assert_array_equal(model.predict(table), rates * table["years"].to_numpy())
        with pytest.raises(ValueError, match="fitted with an exposure, and needs it"):
            model.predict(table.drop("years"))
    logs = np.log(table["years"].to_numpy())
    shifted = regressor(**settings).fit(X, y, offset=logs)
    assert_allclose(shifted.predict(X, offset=logs), model.predict(table), rtol=1e-9)


def test_a_row_without_exposure_counts_for_nothing():
    X, y = amounts()
    exposure = np.arange(len(y)) % 3
    live, model = exposure > 0, regressor(objective="poisson")
    whole = model.fit(X, y * live, exposure=exposure).predict(X, exposure=1)
    part = model.fit(X[live], y[live], exposure=exposure[live]).predict(X, exposure=1)
    assert_allclose(whole, part, rtol=1e-9)


@each([{}, *ROBUST, QUANTILES, {"objective": squared_error}])
def test_an_offset_is_as_good_as_a_shifted_target(settings):
    X, y = amounts()
    offset = 100 * X[:, 2]
    model = regressor(1, **settings).fit(X, y + offset, offset=offset)
    plain = regressor(1, **settings).fit(X, y + offset - offset)
    assert_allclose(model.predict(X, offset=0), plain.predict(X), rtol=1e-7)
    assert_allclose(model.predict(X, offset=offset).T, plain.predict(X).T + offset, rtol=1e-7)
    assert_array_equal(*model.staged_predict(X, offset=offset), model.predict(X, offset=offset))
    with pytest.raises(ValueError, match="fitted with an offset, and needs it"):
        model.predict(X)
    with pytest.raises(ValueError, match="fitted without an offset"):
        plain.predict(X, offset=1)


@pytest.mark.parametrize(("objective", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_the_best_rate_allows_for_exposure(objective, power):
    (X, y), rng = amounts(), np.random.default_rng(1)
    exposure, weights = np.exp(rng.normal(20, 3, len(y))), rng.random(len(y))
    model = regressor(0, objective=objective).fit(X, y, weights, exposure=exposure)
    rate = weights @ (y * exposure ** (1 - power)) / (weights @ exposure ** (2 - power))
    assert_allclose(model.predict(X, exposure=1), rate, rtol=1e-9)


@pytest.mark.parametrize("shape", [(600,), (600, 3)])
def test_a_classifier_starts_from_each_class_share_beside_its_offset(shape):
    X, y = amounts()
    labels = np.digitize(y, [1, 2][: len(shape)])
    offset = np.random.default_rng(1).normal(5, 2, shape)
    model = hb.BoosterClassifier(n_estimators=0).fit(X, labels, offset=offset)
    shares = model.predict_proba(X, offset=offset)
    assert_allclose(shares.mean(axis=0), np.bincount(labels) / len(y), rtol=1e-6)
    assert_array_equal(model.predict(X, offset=offset), shares.argmax(axis=1))
    assert_array_equal(
        model.decision_function(X, offset=offset), model.model_.predict_raw(X) + offset
    )
    for method in (model.predict, model.predict_proba, model.decision_function):
        with pytest.raises(ValueError, match="needs it"):
            method(X)


def test_evaluation_sets_are_scored_with_their_offsets():
    X, y = amounts()
    table = pl.DataFrame(X).with_columns(a=y, b=-y, p=X[:, 0], q=X[:, 1] * 3)
    model = regressor().fit(table[:400], ["a", "b"], offset=["p", "q"], eval_set=[table[400:]])
    errors = model.predict(table[400:]) - table[400:].select("a", "b").to_numpy()
    assert model.n_features_in_ == 3
    assert_allclose(model.evals_result_["validation_0"]["rmse"][-1], np.sqrt(np.mean(errors**2)))


@each([{}, ROBUST[0], ROBUST[2], *LOG_LINK, {"objective": squared_error}])
def test_several_targets_give_each_targets_own_model(settings):
    X, y = amounts()
    targets = np.column_stack([y, 100 / y])
    alone = [regressor(**settings).fit(X, target).predict(X) for target in targets.T]
    assert_allclose(regressor(**settings).fit(X, targets).predict(X).T, alone, rtol=1e-9)


def test_several_targets_come_in_any_form():
    X, y = amounts()
    features, targets = pl.DataFrame(X), pl.DataFrame({"a": y, "b": X[:, 0] * 2 + 1})
    model = regressor(multi_strategy="multi_output_tree")
    expected = model.fit(features.hstack(targets), ["a", "b"]).predict(features)
    assert (expected.shape, model.model_.n_trees) == ((600, 2), 10)
    by_name = model.score(features.hstack(targets), ["a", "b"])
    assert by_name == pytest.approx(model.score(features, targets))
    for form in (targets, targets.to_pandas(), targets.to_numpy(order="c"), targets.rows()):
        assert_array_equal(model.fit(features, form).predict(features), expected)
    assert hb.BoosterRegressor().fit(features, targets).predict(features).shape == (600, 2)
    with pytest.raises(ValueError, match="column 'b' of X equals the target"):
        model.fit(features.hstack(targets.select("b")), targets)
    with pytest.raises(ValueError, match=r"eval_set\[0\]: y has the shape \(600,\)"):
        model.fit(X, targets, eval_set=[(X, y)])


def logistic(y, score):
    return expit(score) - y, expit(score) * expit(-score)


def cross_entropy(y, scores):
    shares = softmax(scores, axis=1)
    return shares - np.eye(3)[y], 2 * shares * (1 - shares)


@pytest.mark.parametrize(("function", "edges"), [(logistic, [1]), (cross_entropy, [1, 2])])
def test_a_function_gives_the_model_of_the_loss_that_it_spells(function, edges, tmp_path):
    X, y = amounts()
    labels, weights = np.array(["a", "b", "c"])[np.digitize(y, edges)], np.linspace(0, 2, len(y))
    settings = {"n_estimators": 4, "max_depth": 2}
    custom = hb.BoosterClassifier(**settings, objective=function).fit(X, labels, weights)
    usual = hb.BoosterClassifier(**settings).fit(X, labels, weights)
    assert_allclose(custom.predict_proba(X), usual.predict_proba(X), rtol=1e-6)
    custom.save(tmp_path / "model")
    loaded = hb.load(tmp_path / "model")
    assert function.__name__ in loaded.objective
    for copy in (loaded, pickle.loads(pickle.dumps(custom))):
        assert_array_equal(copy.predict_proba(X), custom.predict_proba(X))


@pytest.mark.parametrize(
    ("function", "start"),
    [
        (squared_error, 5e6),
        (lambda y, score: (np.exp(score) - y, np.exp(score)), np.log(5e6)),
        (lambda y, score: (np.ones_like(y), 1), 0),
    ],
)
def test_a_function_starts_from_its_best_constant(function, start):
    model = regressor(0, objective=function).fit(HALVES, [1e6, 3e6, 6e6, 1e7])
    assert_allclose(model.predict(HALVES), start)


@pytest.mark.parametrize("hessian", [0, -1])
def test_a_hessian_that_is_not_positive_still_descends(hessian):
    X, y = amounts()
    odd = regressor(objective=lambda y, score: (score - y, np.full(len(y), hessian)))
    assert_allclose(odd.fit(X, y).predict(X), regressor().fit(X, y).predict(X), rtol=1e-9)


def test_a_functions_exception_passes_through():
    error = KeyError("mine")

    def failing(y, score):
        if np.ptp(score) > 0:
            raise error
        return squared_error(y, score)

    with pytest.raises(KeyError) as caught:
        regressor(objective=failing).fit(*amounts())
    assert caught.value is error


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"objective": lambda y, s: s - y}, {}, "must return a pair"),
        ({"objective": lambda y, s: (s[1:], s)}, {}, r"gradient has the shape \(3,\)"),
        ({"objective": lambda y, s: (s, [1, 1, np.nan, 1])}, {}, "Hessian is NaN .* in row 2"),
        ({"objective": lambda y, s: (s, None)}, {}, "Hessian must be an array of numbers"),
        ({"objective": "poisson"}, {"y": [1, 0, -1, 1]}, "negative in row 2"),
        ({"objective": "gamma"}, {"y": [1, 0, 1, 1]}, "zero or negative in row 1"),
        ({"objective": "gamma", "base_score": 0}, {}, "base_score is a mean"),
        ({"objective": "poisson"}, {"exposure": [1, 0, 1, 1]}, "exposure is 0 in row 1"),
        ({"objective": "poisson"}, {"y": [0] * 4, "exposure": 0}, "0 in every row"),
        ({}, {"exposure": 2}, "exposure applies to the objectives"),
        ({}, {"offset": np.ones((4, 2))}, "a column for each raw score"),
        ({}, {"offset": [0, np.inf, 0, 0]}, "offset has 1 infinite value"),
        ({"quantile_alpha": 0.5}, {}, "applies only to objective='quantile'"),
        ({"objective": "quantile", "quantile_alpha": [0.9, 0.1]}, {}, "increasing order"),
        ({"objective": "quantile", "quantile_alpha": 1}, {}, "above 0 and below 1"),
        ({"objective": "tweedie", "tweedie_variance_power": 2}, {}, "above 1 and below 2"),
        (QUANTILES, {"y": np.ones((4, 2))}, "several levels, and y has 2 columns"),
    ],
)
def test_faults_are_named(settings, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        regressor(**settings).fit(HALVES, **{"y": [1, 3, 6, 10]} | arguments)


@pytest.mark.parametrize("objective", ["poisson", "tweedie"])
def test_a_target_that_is_always_zero_is_predicted(objective):
    model = regressor(objective=objective).fit(HALVES, [0] * 4)
    assert_allclose(model.predict(HALVES), 0, atol=1e-100)


@pytest.mark.parametrize("settings", [{"scale_pos_weight": 3}, {"class_weight": {True: 3}}])
def test_class_weights_are_row_weights(settings):
    X, y = amounts()
    weighted = hb.BoosterClassifier(n_estimators=5).fit(X, y > 2, 1 + 2 * (y > 2))
    model = hb.BoosterClassifier(n_estimators=5, **settings).fit(X, y > 2)
    assert_array_equal(model.predict_proba(X), weighted.predict_proba(X))


@pytest.mark.parametrize("n_targets", [1, 3])
def test_sampling_by_gradient_draws_its_share_and_stands_for_all_rows(n_targets):
    X, y = amounts(20_000)
    targets = np.column_stack([y, y**2, 1 / y])[:, :n_targets].squeeze()
    model = regressor(3, multi_strategy="multi_output_tree", **MVS).fit(X, targets)
    roots = model.trees_to_frame().filter(node=0)
    whole = regressor(1, multi_strategy="multi_output_tree").fit(X, targets).trees_to_frame()
    assert_allclose(roots["rows"], 0.3 * len(y), rtol=0.04)
    assert_allclose(roots["cover"], whole["cover"][0], rtol=0.04)


def test_sampling_by_gradient_estimates_a_leaf_better_than_uniform_sampling():
    y = np.random.default_rng(0).lognormal(0, 2, 2000)
    X = np.zeros((len(y), 1))

    def error(method):
        settings = ONE_STEP | {"subsample": 0.1, "sampling_method": method}
        fits = [hb.BoosterRegressor(**settings, random_state=seed).fit(X, y) for seed in range(30)]
        return np.mean([(fit.predict(X[:1]) - y.mean()) ** 2 for fit in fits])

    assert 0 < error("gradient_based") < error("uniform") / 4


DIGESTS = """
    import hashlib, sys, test_losses as t
    X, y = t.amounts(40_000)
    for settings in (*t.ROBUST, t.QUANTILES | {"multi_strategy": "multi_output_tree"}, *t.LOG_LINK):
        model = t.regressor(3, n_jobs=int(sys.argv[1]), gamma=5, **settings, **t.MVS)
        model.fit(X, y, 1.1 + X[:, 1], offset=X[:, 2] / 3)
        print(hashlib.sha256(model.predict(X, offset=X[:, 0]).tobytes()).hexdigest())
"""


def test_threads_and_instruction_sets_change_no_bit():
    assert run_python(DIGESTS, 1, HORNBEAM_SIMD="portable") == run_python(DIGESTS, 3)
