"""Survival models, against likelihoods written out in full, SciPy and XGBoost."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator
from support import saved_bytes

import hornbeam as hb
from hornbeam import _core

ERRORS = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}
# From lifelines 0.30.3: NelsonAalenFitter on tied times, and CoxPHFitter on distinct ones.
NELSON_AALEN = [0.125, 0.125, 0.434524, 0.434524, 1.267857, 1.267857]
COEFFICIENT = 0.69867542
COX_BASELINE = [0.08843, 0.195988, 0.309624, 0.309624, 0.309624, 0.59466, 1.262554, 1.262554]
both = pytest.mark.parametrize("objective", ["cox", "aft"])


def subjects(n_rows=600, seed=0, errors="extreme", scale=0.5):
    """Whole days, so that there are ties. About a third are censored."""
    rng = np.random.default_rng(seed)
    a, b, kind = rng.normal(size=n_rows), rng.normal(size=n_rows), rng.integers(3, size=n_rows)
    noise = scale * ERRORS[errors].rvs(size=n_rows, random_state=rng)
    ends, stops = 100 * np.exp(noise - a - (kind == 1)), rng.exponential(250, n_rows)
    days, event = np.ceil(np.minimum(ends, stops)), ends <= stops
    return pl.DataFrame({"a": a, "b": b, "kind": kind.astype(str), "days": days, "event": event})


TABLE, NEW = subjects(), subjects(seed=1)
X, DAYS, EVENT = TABLE[["a", "b"]].to_numpy(), TABLE["days"].to_numpy(), TABLE["event"].to_numpy()


def fit(table=TABLE, *weights, eval_set=None, **settings):
    model = hb.BoosterSurvival(**{"n_estimators": 10, "max_depth": 2} | settings)
    return model.fit(table, "days", *weights, event="event", eval_set=eval_set)


def efron(risks, days, event, weights):
    """The negative log partial likelihood, as Therneau and Grambsch give it."""
    loss, ratios = -(weights * risks)[event].sum(), weights * np.exp(risks)
    for day in np.unique(days[event]):
        tied = event & (days == day)
        left = ratios[days >= day].sum() - np.arange(tied.sum()) / tied.sum() * ratios[tied].sum()
        loss += weights[tied].mean() * np.log(left).sum()
    return loss


def last_gradient(rows, risks, y, weights=None, **settings):
    """The sum of the weighted gradients in the last leaf of one tree, under a vast penalty."""
    exact = {"learning_rate": 1, "min_child_weight": 0, "base_score": 0, "reg_lambda": 1e12}
    model = hb.BoosterSurvival(n_estimators=1, **exact, **settings)
    model.fit(rows[:, None], y, weights, offset=risks)
    return -1e12 * model.trees_to_frame()["value"][-1]


def differences(loss, risks):
    steps = 1e-5 * np.eye(len(risks))
    return np.array([(loss(risks + step) - loss(risks - step)) / 2e-5 for step in steps])


def test_cox_has_efrons_likelihood_and_its_gradients():
    rng = np.random.default_rng(0)
    days, event = rng.integers(5, size=16).astype(float), rng.random(16) < 0.7
    risks, weights, y = rng.normal(size=16), rng.uniform(0.5, 2, 16), np.array([days, event]).T
    found = _core.score_predictions(json.dumps({"survival": "cox"}), risks, y, weights)
    assert found == pytest.approx(efron(risks, days, event, weights) / weights.sum())
    expected = differences(lambda each: efron(each, days, event, weights), risks)
    found = [last_gradient(only, risks, y, weights) for only in np.eye(16)]
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("errors", ERRORS)
def test_aft_has_the_gradients_of_its_likelihood(errors):
    # Exact, then censored on the right, on the left and on both sides, near and in each tail.
    days, event, earliest = np.tile([[3.0] * 4, [1, 0, 1, 1], [3, 3, 0, 2]], 3)
    risks, law = np.repeat([-1.0, -5.0, 0.5], 4), ERRORS[errors](scale=0.8)

    def loss(risks):
        low, high = np.log(np.maximum(earliest, 1e-300)) + risks, np.log(days) + risks
        ranges = np.where(low > 0, law.sf(low) - law.sf(high), law.cdf(high) - law.cdf(low))
        events = np.where(earliest == days, law.pdf(high), ranges)
        return -np.log(np.where(event, events, law.sf(high))).sum()

    settings = {"aft_loss_distribution": errors, "aft_loss_distribution_scale": 0.8}
    y = np.array([days, event, earliest]).T
    total, *with_one_more = (
        last_gradient(0 * risks, risks, y, 1 + more, objective="aft", **settings)
        for more in np.eye(13, 12, -1)
    )
    found = np.subtract(with_one_more, total)
    assert_allclose(found, differences(loss, risks), atol=1e-6, rtol=1e-6)


def test_the_baseline_hazard_is_that_of_lifelines():
    days, event = np.array([0, 2, 2, 2, 3, 5, 5, 8.0]), np.array([1, 1, 1, 0, 0, 1, 1, 0])
    constant = hb.BoosterSurvival(n_estimators=0).fit(np.zeros((8, 1)), days, event=event)
    hazards = -np.log(constant.predict_survival([[0]], [0, 1, 2, 4.9, 5, 99])[0])
    assert_allclose(hazards, NELSON_AALEN, atol=1e-6)
    x, days = np.array([1, -1, 2, 0, -2, 1, 0, -1.0]), np.arange(1.0, 9)
    constant.fit(x[:, None], days, event=event, offset=COEFFICIENT * x)
    hazards = -np.log(constant.predict_survival([[0]], days, offset=0)[0])
    assert_allclose(hazards, COX_BASELINE, atol=1e-6)


@pytest.mark.parametrize("errors", ERRORS)
def test_aft_estimates_its_scale_and_predicts_its_distribution(errors):
    model = fit(subjects(2000, errors=errors), objective="aft", aft_loss_distribution=errors)
    scale = model.settings_["aft_loss_distribution_scale"]
    assert scale == pytest.approx(0.5, rel=0.1)
    law, times = ERRORS[errors](-model.predict(NEW)[:, None], scale), [1, 50, 400]
    assert_allclose(model.predict_survival(NEW, times), law.sf(np.log(times)), 1e-9, 1e-300)
    assert_allclose(model.predict_time(NEW, [0.1, 0.5]), np.exp(law.ppf([0.1, 0.5])))
    assert model.predict_survival(NEW[:1], [0, np.inf]).tolist() == [[1, 0]]


def test_copies_of_rows_do_not_shrink_the_scale():
    once, often = (fit(pl.concat([TABLE[:200]] * n), objective="aft").settings_ for n in (1, 6))
    name = "aft_loss_distribution_scale"
    assert often[name] == pytest.approx(once[name], rel=0.1)


def test_coxs_median_is_the_first_time_at_which_the_curve_reaches_one_half():
    model, times = fit(), np.unique(DAYS)
    is_reached = model.predict_survival(NEW, times) <= 0.5
    expected = np.where(is_reached.any(axis=1), times[is_reached.argmax(axis=1)], np.inf)
    assert_array_equal(model.predict_time(NEW), expected)


def test_events_between_visits_are_fitted_nearly_as_well():
    visits = TABLE.with_columns(days=(pl.col("days") / 40).ceil() * 40)
    visits = visits.with_columns(seen=pl.col("days") - 40)
    model = hb.BoosterSurvival(objective="aft", n_estimators=20, max_depth=2)
    model.fit(visits, "days", event="event", earliest="seen", eval_set=visits)
    assert model.score(NEW, "days", event="event") > fit().score(NEW, "days", event="event") - 0.03
    with pytest.raises(ValueError, match="needs the exact time of each event"):
        hb.BoosterSurvival().fit(visits, "days", event="event", earliest="seen")


def test_the_metrics_follow_their_definitions():
    model, weights = fit(), np.random.default_rng(0).uniform(0, 2, len(TABLE))
    risks = model.predict(TABLE)
    outlasts = (DAYS[:, None] < DAYS) | ((DAYS[:, None] == DAYS) & ~EVENT)
    pairs = np.outer(weights * EVENT, weights) * outlasts
    expected = np.average((1 + np.sign(risks[:, None] - risks)) / 2, weights=pairs)
    assert model.score(TABLE, "days", weights, event="event") == pytest.approx(expected)

    # Events come just before the censoring of the same day.
    exact = DAYS - 0.5 * EVENT
    followed = stats.ecdf(stats.CensoredData.right_censored(exact, EVENT)).sf.evaluate
    times = np.linspace(*np.quantile(DAYS, [0.1, 0.9], method="inverted_cdf"), 50)
    curves, lasts = model.predict_survival(TABLE, times), DAYS[:, None] > times
    factors = np.where(lasts, 1 / followed(times), (EVENT / followed(DAYS - 0.5))[:, None])
    expected = np.trapezoid((factors * (lasts - curves) ** 2).mean(axis=0)) / 49
    assert model.integrated_brier_score(TABLE, "days", event="event") == pytest.approx(expected)
    watched = fit(eval_set=TABLE, eval_metric=["integrated_brier", "concordance"])
    last = [curve[-1] for curve in watched.evals_result_["validation_0"].values()]
    assert last == pytest.approx([expected, model.score(TABLE, "days", event="event")])


@both
def test_it_tunes_itself_and_its_settings_refit_it(objective):
    model = hb.BoosterSurvival(objective=objective).fit(TABLE, "days", event="event")
    assert model.score(NEW, "days", event="event") > 0.8
    again = hb.BoosterSurvival(**model.settings_).fit(TABLE, "days", event="event")
    assert_array_equal(again.predict_time(NEW), model.predict_time(NEW))


@both
def test_it_tunes_itself_with_groups_and_dates(objective):
    row = pl.int_range(pl.len())
    table = TABLE.with_columns(ward=row % 40, began=(row * 3).cast(pl.Date))
    model = hb.BoosterSurvival(objective=objective, effort="quick")
    model.fit(table, "days", event="event", groups="ward", time="began")
    assert model.score(table, "days", event="event") > 0.8


def test_every_form_of_the_target_gives_one_model():
    model = hb.BoosterSurvival(n_estimators=30, early_stopping_rounds=2)
    expected = model.fit(X, DAYS, event=EVENT, eval_set=(X[:99], DAYS[:99], EVENT[:99])).predict(X)
    for y in np.rec.fromarrays([EVENT, DAYS]), np.column_stack([DAYS, EVENT]):
        assert_array_equal(model.fit(X, y, eval_set=[(X[:99], y[:99])]).predict(X), expected)
    table = TABLE.drop("kind")
    for held in table[:99], (table[:99], "days"):
        model.fit(table.lazy(), "days", event="event", eval_set=held)
        assert_array_equal(model.predict(table), expected)
    assert cross_val_score(model, X, np.rec.fromarrays([EVENT, DAYS]), cv=2).min() > 0.7


@pytest.mark.parametrize("settings", [{}, {"objective": "aft", "aft_loss_distribution_scale": 1}])
def test_a_whole_weight_is_so_many_rows(settings):
    counts = np.arange(len(TABLE)) % 4
    models = fit(TABLE, counts, **settings), fit(TABLE[np.repeat(range(600), counts)], **settings)
    assert_allclose(*(each.predict_survival(NEW, [9, 99]) for each in models), atol=1e-9)


@both
def test_the_curves_survive_saving_and_continuing(objective, tmp_path):
    model = fit(objective=objective, subsample=0.7)
    model.save(path := tmp_path / "model.hornbeam")
    first = fit(objective=objective, subsample=0.7, n_estimators=5)
    continued = hb.BoosterSurvival(**first.get_params())
    continued.fit(TABLE, "days", event="event", init_model=first)
    for other in hb.load(path), hb.Model.load(path), pickle.loads(pickle.dumps(model)), continued:
        assert_array_equal(other.predict_survival(NEW, [9]), model.predict_survival(NEW, [9]))
    assert_array_equal(NEW.select(model.expr()).to_series(), model.predict(NEW))
    assert np.ptp(model.predict(NEW) - model.shap_values(NEW).sum(axis=1)) < 1e-9
    with pytest.raises(TypeError, match="only a model that BoosterSurvival fitted"):
        hb.BoosterRegressor(n_estimators=1).fit(X, DAYS).model_.predict_time(X)


def test_the_bytes_do_not_depend_on_threads_or_on_where_the_rows_are(tmp_path):
    table = subjects(20_000)
    assert len({saved_bytes(fit(table, n_jobs=n), tmp_path) for n in (1, 3)}) == 1
    expected = saved_bytes(fit(table, objective="aft", n_jobs=1).model_, tmp_path)
    streamed = fit(table.lazy(), objective="aft", memory_limit="1MB", n_jobs=3)
    data = hb.Dataset(table, ["days", "event"])
    stored = hb.BoosterSurvival(objective="aft", n_estimators=10, max_depth=2).fit(data)
    assert [saved_bytes(each.model_, tmp_path) for each in (streamed, stored)] == [expected] * 2
    for call in (
        lambda: fit(table.lazy(), memory_limit="1MB"),
        lambda: hb.BoosterSurvival().fit(data),
    ):
        with pytest.raises(
            ValueError, match="'cox' needs every row in memory. Use objective='aft'"
        ):
            call()
    table[15_000, "days"] = -1.0
    with pytest.raises(ValueError, match="the time is negative in row 15,000"):
        fit(table.lazy(), objective="aft", memory_limit="1MB")


@both
@pytest.mark.parametrize("rounds", [None, 5])
def test_all_events_at_one_time(objective, rounds):
    model = hb.BoosterSurvival(objective=objective, n_estimators=rounds).fit(X, np.full(600, 7))
    assert_allclose(model.predict_time(X), 7)
    assert_allclose(model.predict_survival(X[:1], [6, 8]), [[1, 0]], atol=0.01)
    with pytest.raises(ValueError, match="Harrell's C is undefined"):
        model.score(X, np.full(600, 7))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"event": [0, 0, 0]}, "every training row is censored"),
        ({"event": [0, 1, 0], "sample_weight": [1, 0, 1]}, "every training row is censored"),
        ({"event": [1, 2, 1]}, "event is neither 0 nor 1 in row 1"),
        ({"event": [1, None, 1]}, "^event has 1 missing value"),
        ({"y": [1, 2, -3]}, "the time is negative in row 2"),
        ({"y": [0, 0, 3], "event": [0, 1, 1]}, "the event is at time 0 in row 1"),
        ({"event": [1, 1, 1], "earliest": [1, 3, 0]}, "after the time in row 1"),
        ({"earliest": [1, 1, 1]}, "earliest needs event"),
        ({"y": [[1, 1]] * 3, "event": [1, 1, 1]}, "event goes with a y of times alone"),
        ({"eval_set": ([[0]], [-1])}, r"eval_set\[0\]: the time is negative"),
    ],
)
def test_a_bad_target_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        hb.BoosterSurvival(objective="aft").fit([[0], [1], [2]], **{"y": [1, 2, 3]} | arguments)


def test_a_forgotten_event_is_refused():
    with pytest.raises(ValueError, match="needs event here too"):
        fit().score(NEW, "days")
    with pytest.raises(ValueError, match=r"eval_set\[0\]: it must have event"):
        hb.BoosterSurvival().fit(X, DAYS, event=EVENT, eval_set=(X, DAYS))


def test_one_absurd_time_does_not_flatten_the_curves():
    spoilt = TABLE.with_columns(days=np.where(np.arange(600) == EVENT.argmax(), 1e12, DAYS))
    model = hb.BoosterSurvival(objective="aft", effort="quick")
    with pytest.warns(UserWarning, match="Isolated extreme values") as caught:
        model.fit(spoilt, "days", event="event")
    assert len(caught) == 1
    assert model._caps == [["target", DAYS.min(), np.delete(DAYS, EVENT.argmax()).max()]]
    assert model.integrated_brier_score(NEW, "days", event="event") < 0.113


def test_it_keeps_scikit_learns_contract():
    check_estimator(hb.BoosterSurvival(n_estimators=2), on_skip=None)


def test_cross_validation_scores_each_fold_as_its_model_does():
    model, folds = hb.BoosterSurvival(n_estimators=5), [(range(300), range(300, 600))]
    found = hb.cv(model, TABLE, "days", folds, event="event")
    assert found.estimators[0].feature_names_in_.tolist()[:3] == ["a", "b", "kind"]
    assert found.estimators[0].model_.n_features_in_ == 3
    expected = found.estimators[0].score(TABLE[300:], "days", event="event")
    assert found.scores["concordance"][0] == found.curves["concordance"][-1] == expected
    models = {"trees": model, "constant": hb.BoosterSurvival(objective="aft", n_estimators=0)}
    report = hb.compare(models, X, DAYS, 2, "integrated_brier", event=EVENT)
    assert report["integrated_brier"][0] < 0.15 < report["integrated_brier"][1] < 0.25
    with pytest.raises(TypeError, match="is a regressor and 'trees' is a survival model"):
        hb.compare(models | {"mean": hb.BoosterRegressor()}, X, DAYS)


@pytest.mark.parametrize("errors", [None, *ERRORS])
def test_xgboosts_objectives_keep_their_meanings(errors, tmp_path):
    # On few distinct values, both libraries try the same splits.
    rows, params = np.round(X), {"objective": "survival:cox", "max_depth": 2}
    labels = {"label": np.where(EVENT, DAYS, -DAYS)}
    if errors:
        params |= {"objective": "survival:aft", "aft_loss_distribution": errors}
        params |= {"aft_loss_distribution_scale": 1.5, "base_score": 50}
        params["eval_metric"] = ["aft-nloglik", "interval-regression-accuracy"]
        lower = DAYS * np.resize([1, 0.5, 0], 600)
        labels = {"label_lower_bound": lower, "label_upper_bound": np.where(EVENT, DAYS, np.inf)}
    logs, predictions = [{}, {}], []
    for library, log in zip((xgboost, hb.xgboost), logs, strict=True):
        data = library.DMatrix(rows, **labels)
        booster = library.train(
            params, data, 5, evals=[(data, "a")], evals_result=log, verbose_eval=False
        )
        predictions.append(booster.predict(data))
    # Our Hessian of Cox's loss is slightly the larger, so each step is slightly the shorter.
    assert_allclose(*np.log(predictions), rtol=0 if errors else 0.08, atol=1e-3 if errors else 0.02)
    assert list(logs[0]["a"]) == list(logs[1]["a"])
    assert_allclose(*(list(log["a"].values()) for log in logs), rtol=1e-4 if errors else 5e-3)
    booster.save_model(path := tmp_path / "model.json")
    reread = xgboost.Booster(model_file=path).predict(xgboost.DMatrix(rows))
    assert_allclose(reread, predictions[1], rtol=1e-5)
    theirs = xgboost.train(params, data := xgboost.DMatrix(rows, **labels), 5)
    assert_allclose(hb.Model.from_xgboost(theirs).predict(rows), theirs.predict(data), rtol=1e-5)


def test_the_plot_draws_kaplan_and_meiers_curve():
    from matplotlib.figure import Figure

    ax = hb.plot.survival(
        fit(), TABLE, "days", event="event", n_groups=1, ax=Figure().add_subplot()
    )
    seen, predicted = ax.lines
    expected = stats.ecdf(stats.CensoredData.right_censored(DAYS, ~EVENT)).sf.evaluate
    assert_allclose(seen.get_ydata(), expected(seen.get_xdata()), atol=1e-12)
    assert_allclose(predicted.get_ydata(), expected(predicted.get_xdata()), atol=0.05)


@both
def test_only_a_survival_booster_continues_a_survival_model(objective):
    first, rows = fit(objective=objective, n_estimators=2), TABLE.drop("event")
    with pytest.raises(ValueError, match="init_model predicts the risk of an event"):
        hb.BoosterRegressor(n_estimators=1).fit(rows, "days", init_model=first)
    with pytest.raises(ValueError, match="init_model predicts the risk of an event"):
        hb.BoosterRanker(n_estimators=1).fit(TABLE, "event", groups="days", init_model=first.model_)
