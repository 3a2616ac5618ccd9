"""Each metric against scikit-learn's or XGBoost's value, and metrics that are functions."""

from functools import partial

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as sk

import hornbeam as hb


def rows(seed, n=400):
    """Few distinct rows, so that many predictions tie."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 4, size=(n, 3)).astype(float)
    signal = 0.4 * X[:, 0] - 0.3 * X[:, 1] + rng.normal(0, 0.6, n)
    weights = rng.uniform(0.1, 3, n) * (rng.random(n) > 0.1)
    return X, signal, weights


def labels(signal, n_classes):
    cuts = np.linspace(-0.6, 0.9, n_classes + 1)[1:-1]
    return np.array(["ash", "elm", "oak", "yew"])[np.digitize(signal, cuts)]


def judged(family, metric, target, weighted, **settings):
    """The last value of the metric, the model, and the rows that it was computed on."""
    (X, signal, _), (X_held, held, weights) = rows(0), rows(1)
    weights = weights if weighted else None
    model = family(n_estimators=4, max_depth=2, eval_metric=metric, **settings)
    model.fit(
        X, target(signal), eval_set=[(X_held, target(held))], sample_weight_eval_set=[weights]
    )
    (curve,) = model.evals_result_["validation_0"].values()
    return curve[-1], model, X_held, target(held), weights


def mean_of(term):
    return lambda y, p, sample_weight: np.average(term(y, p), weights=sample_weight)


def counts(signal):
    return np.floor(np.exp(signal))


REGRESSION = [
    ("rmse", np.exp, sk.root_mean_squared_error),
    ("mae", np.exp, sk.mean_absolute_error),
    ("rmsle", counts, sk.root_mean_squared_log_error),
    ("mape", np.negative, sk.mean_absolute_percentage_error),
    ("huber", np.exp, mean_of(lambda y, p: special.huber(1, y - p))),
    ("huber@0.3", np.exp, mean_of(lambda y, p: special.huber(0.3, y - p))),
    ("mphe@2", np.exp, mean_of(lambda y, p: special.pseudo_huber(2, y - p))),
    ("pinball", np.exp, sk.mean_pinball_loss),
    ("quantile@0.9", np.exp, partial(sk.mean_pinball_loss, alpha=0.9)),
    ("poisson", counts, sk.mean_poisson_deviance),
    ("gamma-deviance", np.exp, sk.mean_gamma_deviance),
    ("tweedie", counts, partial(sk.mean_tweedie_deviance, power=1.5)),
    ("tweedie@1.2", counts, partial(sk.mean_tweedie_deviance, power=1.2)),
    ("poisson-nloglik", counts, mean_of(lambda y, p: -stats.poisson.logpmf(y, p))),
    ("gamma-nloglik", np.exp, mean_of(lambda y, p: -stats.expon.logpdf(y, scale=p))),
]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("metric", "target", "oracle"), REGRESSION, ids=[r[0] for r in REGRESSION])
def test_regression_metrics(metric, target, oracle, weighted):
    value, model, X, y, weights = judged(hb.BoosterRegressor, metric, target, weighted)
    assert value == pytest.approx(oracle(y, model.predict(X), sample_weight=weights), rel=1e-10)


@pytest.mark.parametrize(
    "metric",
    [
        *("rmse", "mae", "rmsle", "mape", "mphe", "gamma-deviance"),
        *("poisson-nloglik", "gamma-nloglik", "tweedie-nloglik@1.3"),
    ],
)
def test_xgboosts_spellings_give_its_values(metric):
    xgb = pytest.importorskip("xgboost")
    value, model, X, y, weights = judged(hb.BoosterRegressor, metric, np.exp, True)
    held = xgb.DMatrix(X, y, weight=weights, base_margin=model.predict(X))
    report = xgb.train({"eval_metric": metric, "nthread": 1}, held, 0).eval(held)
    assert value == pytest.approx(float(report.split(":")[-1]), rel=1e-4)


@pytest.mark.parametrize(
    ("metric", "settings", "oracle"),
    [
        (
            "huber",
            {"objective": "huber", "huber_slope": 0.2},
            mean_of(lambda y, p: special.huber(0.2, y - p)),
        ),
        (
            "tweedie",
            {"objective": "tweedie", "tweedie_variance_power": 1.8},
            partial(sk.mean_tweedie_deviance, power=1.8),
        ),
        (
            "pinball",
            {"objective": "quantile", "quantile_alpha": [0.1, 0.8]},
            lambda y, p, **weights: np.mean(
                [
                    sk.mean_pinball_loss(y, p[:, i], alpha=a, **weights)
                    for i, a in [(0, 0.1), (1, 0.8)]
                ]
            ),
        ),
    ],
)
def test_a_metric_takes_the_models_own_settings(metric, settings, oracle):
    value, model, X, y, weights = judged(hb.BoosterRegressor, metric, counts, True, **settings)
    assert value == pytest.approx(oracle(y, model.predict(X), sample_weight=weights), rel=1e-10)


@pytest.mark.parametrize("metric", ["mae", sk.mean_absolute_error])
def test_several_targets_average(metric):
    def target(signal):
        return np.column_stack([signal, np.exp(signal)])

    value, model, X, y, weights = judged(hb.BoosterRegressor, metric, target, True)
    assert value == pytest.approx(
        sk.mean_absolute_error(y, model.predict(X), sample_weight=weights)
    )


@pytest.mark.parametrize("metric", ["poisson", sk.mean_poisson_deviance])
def test_deviance_sees_the_exposure(metric):
    pl = pytest.importorskip("polars")
    X, signal, weights = rows(0)
    table = pl.DataFrame({"x": X[:, 0], "years": weights + 0.1, "claims": counts(signal)})
    model = hb.BoosterRegressor(n_estimators=3, objective="poisson", eval_metric=metric)
    model.fit(table, "claims", exposure="years", eval_set=[table])
    (curve,) = model.evals_result_["validation_0"].values()
    assert curve[-1] == pytest.approx(
        sk.mean_poisson_deviance(table["claims"], model.predict(table))
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("metric", ["log_loss", "error", "auc", "aucpr"])
def test_class_metrics(metric, n_classes, weighted):
    target = partial(labels, n_classes=n_classes)
    value, model, X, y, weights = judged(hb.BoosterClassifier, metric, target, weighted)
    p, indicators = model.predict_proba(X), y[:, None] == model.classes_
    against_rest = (indicators[:, 1], p[:, 1]) if n_classes == 2 else (indicators, p)
    oracle = {
        "log_loss": partial(sk.log_loss, y, p),
        "error": partial(sk.zero_one_loss, y, model.predict(X)),
        "auc": partial(sk.roc_auc_score, *against_rest, average="weighted"),
        "aucpr": partial(sk.average_precision_score, *against_rest, average="weighted"),
    }[metric]
    assert value == pytest.approx(oracle(sample_weight=weights), rel=1e-12)


def test_error_at_a_threshold():
    target = partial(labels, n_classes=2)
    value, model, X, y, weights = judged(hb.BoosterClassifier, "error@0.7", target, True)
    wrong = (model.predict_proba(X)[:, 1] > 0.7) != (y == "elm")
    assert value == pytest.approx(np.average(wrong, weights=weights))
    with pytest.raises(ValueError, match="applies to two classes, but the target has 3"):
        judged(hb.BoosterClassifier, "error@0.7", partial(labels, n_classes=3), True)


def test_a_class_that_the_set_lacks_counts_for_nothing():
    X, signal, _ = rows(0)
    y = labels(signal, 3)
    kept = y != "elm"
    model = hb.BoosterClassifier(n_estimators=2, eval_metric=["auc", sk.log_loss, "mlogloss"])
    results = model.fit(X, y, eval_set=[(X[kept], y[kept])]).evals_result_["validation_0"]
    indicators, p = y[kept, None] == ["ash", "oak"], model.predict_proba(X[kept])[:, [0, 2]]
    assert results["auc"][-1] == pytest.approx(sk.roc_auc_score(indicators, p, average="weighted"))
    assert results["log_loss"] == pytest.approx(results["mlogloss"])


def test_metrics_depend_on_neither_threads_nor_row_order():
    (X, signal, _), (X_held, held, weights) = rows(0), rows(1, 50_000)

    def results(n_jobs, order):
        model = hb.BoosterClassifier(
            n_estimators=2, n_jobs=n_jobs, eval_metric=["auc", "aucpr", "log_loss"]
        )
        held_set = (X_held[order], labels(held, 3)[order])
        model.fit(
            X, labels(signal, 3), eval_set=[held_set], sample_weight_eval_set=[weights[order]]
        )
        return model.evals_result_

    assert results(1, slice(None)) == results(3, np.random.default_rng(0).permutation(50_000))


def gain(y, p):
    return -sk.log_loss(y, p)


gain.greater_is_better = True


@pytest.mark.parametrize(
    ("metric", "best"),
    [
        *[(each, np.argmax) for each in ("auc", "aucpr", gain, sk.f1_score, sk.matthews_corrcoef)],
        *[(each, np.argmin) for each in ("logloss", "error", sk.brier_score_loss)],
    ],
)
def test_early_stopping_follows_the_direction(metric, best):
    (X, signal, _), (X_held, held, _) = rows(0), rows(1)
    model = hb.BoosterClassifier(
        n_estimators=200, max_depth=1, early_stopping_rounds=4, eval_metric=["merror", metric]
    )
    model.fit(X, labels(signal, 2), eval_set=[(X_held, labels(held, 2))])
    curve = list(model.evals_result_["validation_0"].values())[-1]
    assert model.best_iteration_ == best(curve) == len(curve) - 5
    assert model.best_score_ == curve[model.best_iteration_]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_scikit_learns_functions_get_labels_or_probabilities(n_classes):
    target = partial(labels, n_classes=n_classes)
    _, model, X, y, weights = judged(hb.BoosterClassifier, "error", target, True)
    chosen, p = model.predict(X), model.predict_proba(X)
    p = p[:, 1] if n_classes == 2 else p
    averaging = {"pos_label": "elm"} if n_classes == 2 else {"average": "macro"}
    for function, oracle in [
        (sk.accuracy_score, partial(sk.accuracy_score, y, chosen)),
        (sk.cohen_kappa_score, partial(sk.cohen_kappa_score, y, chosen)),
        (sk.f1_score, partial(sk.f1_score, y, chosen, **averaging)),
        (partial(sk.f1_score, average="micro"), partial(sk.f1_score, y, chosen, average="micro")),
        (sk.log_loss, partial(sk.log_loss, y, p)),
        (sk.roc_auc_score, partial(sk.roc_auc_score, y, p, multi_class="ovr")),
    ]:
        value = judged(hb.BoosterClassifier, function, target, True)[0]
        assert value == pytest.approx(oracle(sample_weight=weights)), function


def test_a_function_sees_only_the_internal_holdout():
    X, signal, _ = rows(0)
    sizes = set()

    def root_mean_square(y, predicted):
        sizes.add((y.shape, predicted.shape))
        return np.sqrt(np.mean((y - predicted) ** 2))

    by_function = hb.BoosterRegressor(eval_metric=root_mean_square).fit(X, signal)
    assert sizes == {((80,), (80,))}
    assert by_function.best_score_ == pytest.approx(
        hb.BoosterRegressor().fit(X, signal).best_score_
    )


def test_a_functions_exception_passes_through():
    error = LookupError("mine")

    def failing(y, predicted):
        raise error

    with pytest.raises(LookupError) as caught:
        judged(hb.BoosterRegressor, failing, np.exp, False)
    assert caught.value is error


def test_functions_are_saved_by_name(tmp_path):
    X, signal, _ = rows(0)
    metrics = [sk.r2_score, lambda y, p: 1, lambda y, p: 2]
    model = hb.BoosterRegressor(n_estimators=2, eval_metric=metrics)
    model.fit(X, signal, eval_set=[(X, signal)]).save(tmp_path / "model")
    loaded = hb.load(tmp_path / "model")
    assert list(loaded.evals_result_["validation_0"]) == ["r2_score", "<lambda>", "<lambda>_2"]
    assert "r2_score" in str(loaded.eval_metric[0])


@pytest.mark.parametrize(
    ("metric", "kind", "message"),
    [
        ("auc", ValueError, "eval_metric must be one of 'rmse'.*, or a function, not 'auc'"),
        ("rmse@3", ValueError, "'rmse' takes nothing after '@'"),
        ("rmse-", ValueError, "must be one of"),
        ("tweedie@2", ValueError, "takes a power above 1 and below 2"),
        (3, TypeError, "must be a metric's name, a function or a list"),
        ("mape", ValueError, r"'mape' is undefined on eval_set\[0\]: .* other than 0"),
        ("gamma", ValueError, r"'gamma' is undefined on eval_set\[0\]: .* above 0"),
        (lambda y, p: 0.0, TypeError, "has no sample_weight argument"),
        (lambda y, p, **_: ("name", 0.0), TypeError, "must return one number"),
        (lambda y, p, **_: np.nan, ValueError, r"eval_set\[0\]: it returned NaN"),
        (sk.get_scorer("r2"), TypeError, "Pass the metric function itself"),
    ],
)
def test_bad_metrics(metric, kind, message):
    with pytest.raises(kind, match=message):
        judged(hb.BoosterRegressor, metric, counts, True)


def test_auc_of_one_class_is_refused_and_names_the_set():
    X, signal, _ = rows(0)
    y = signal > 0
    model = hb.BoosterClassifier(eval_metric="auc")
    with pytest.raises(ValueError, match=r"'auc' is undefined on eval_set\[1\]: .* one class"):
        model.fit(X, y, eval_set=[(X, y), (X, y)], sample_weight_eval_set=[None, y * 1.0])
    with pytest.raises(ValueError, match="'auc' is undefined on the internal holdout"):
        model.fit(X, np.arange(len(X)) < 1)
    assert 0 <= model.fit(X, np.arange(len(X)) < 3).best_score_ <= 1
