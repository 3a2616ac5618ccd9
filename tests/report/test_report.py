"""A report's figures against independent ones, and its words."""

import pickle
import sys

import numpy as np
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn import config_context, metrics
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from support import ROOT

import hornbeam as hb

FEATURES = ["a", "b", "kind"]


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, n_rows))
    kind, years = rng.choice(["p", "q", "r"], n_rows), rng.uniform(0.2, 2, n_rows)
    score = a + 0.6 * b + 1.5 * (kind == "q")
    return pl.DataFrame(
        {
            "a": a,
            "b": b,
            "kind": kind,
            "years": years,
            "weight": rng.integers(0, 4, n_rows),
            "query": rng.integers(0, n_rows // 8, n_rows),
            "number": score + noise,
            "flag": np.where(score + noise > 1, "yes", "no"),
            "grade": np.digitize(score + noise, [0, 1.5]),
            "count": rng.poisson(years * np.exp(score / 2)),
            "months": rng.exponential(np.exp(-score)),
            "ended": rng.random(n_rows) < 0.7,
            "high": score + noise > 0,
        }
    )


OLD, NEW = table(3000, 0), table(1500, 1)
FEW = {"n_estimators": 20}
CASES = {
    "binary": (hb.BoosterClassifier(effort="quick"), "flag", {}),
    "classes": (hb.BoosterClassifier(**FEW), "grade", {}),
    "labels": (hb.BoosterClassifier(**FEW), ["high", "ended"], {}),
    "intervals": (hb.BoosterRegressor(**FEW, intervals=True), "number", {}),
    "targets": (hb.BoosterRegressor(**FEW), ["number", "months"], {}),
    "quantiles": (
        hb.BoosterRegressor(**FEW, objective="quantile", quantile_alpha=[0.2, 0.8]),
        "number",
        {},
    ),
    "counts": (hb.BoosterRegressor(**FEW, objective="poisson"), "count", {"exposure": "years"}),
    "ranker": (hb.BoosterRanker(**FEW), "grade", {"groups": "query"}),
    "cox": (hb.BoosterSurvival(**FEW), "months", {"event": "ended"}),
    "aft": (hb.BoosterSurvival(**FEW, objective="aft"), "months", {"event": "ended"}),
    "tree": (hb.DecisionTreeClassifier(), "flag", {}),
    "forest": (hb.RandomForestRegressor(**FEW), "number", {}),
    "adaboost": (hb.AdaBoostRegressor(**FEW), "number", {}),
    "adaboost of classes": (hb.AdaBoostClassifier(**FEW), "flag", {}),
    "friedman": (hb.GradientBoostingClassifier(**FEW), "grade", {}),
    "bagging": (hb.BaggingClassifier(hb.DecisionTreeClassifier(), 3), "flag", {}),
    "least squares": (hb.LinearRegression(formula="number ~ a * kind + I(b**2) + b"), None, {}),
    "glm": (hb.GLM("poisson"), "count", {"exposure": "years"}),
    "logistic": (hb.LogisticRegression(), "grade", {}),
    "offset": (hb.LogisticRegression(), "flag", {"offset": "years"}),
    "lasso": (hb.Lasso(), "number", {}),
    "sgd": (hb.SGDClassifier(), "flag", {}),
}


def fitted(case):
    model, y, per_row = CASES[case]
    if not model.__sklearn_is_fitted__():
        model.set_params(features=FEATURES).fit(OLD, y, **per_row)
    return model


def report(case, rows=NEW, **more):
    return fitted(case).report(rows, CASES[case][1], **CASES[case][2], **more)


def values(review, column="value"):
    return dict(review.metrics["metric", column].iter_rows())


def drifted(review):
    return set(review.drift.filter("drifted")["feature", "kind"].iter_rows())


@pytest.mark.parametrize("case", CASES)
def test_every_family_is_reviewed_alike_after_loading(case, tmp_path):
    fitted(case).save(tmp_path / "model")
    loaded, (_, y, per_row), review = hb.load(tmp_path / "model"), CASES[case], report(case)
    again = loaded.report(NEW.lazy(), y, **per_row)
    for name in ("metrics", "importance", "segments", "drift"):
        assert getattr(again, name).equals(getattr(review, name))
    assert again.description["Model"] == review.description["Model"]
    assert review.metrics["gain_lower"][0] > 0
    assert (review.metrics["lower"] <= review.metrics["upper"]).all()
    assert review.importance["share"].sum() == pytest.approx(1)
    assert not drifted(review)
    found = drifted(report(case, NEW.with_columns(pl.col("a") + 1)))
    assert {name for name, _ in found} == {"a"}
    shown = loaded._repr_mimebundle_()["text/html"]
    assert shown == loaded._repr_html_()
    assert "None" not in shown
    assert "from 3 features" in shown


# The browser's test renders the others.
@pytest.mark.parametrize(
    "case", ["labels", "targets", "quantiles", "ranker", "bagging", "least squares", "logistic"]
)
def test_a_report_renders(case):
    page = report(case, NEW[:200])._repr_html_()
    assert page.count("<img") >= 4
    assert "None" not in page
    assert ">nan" not in page


def test_weighted_metrics_of_two_classes_are_scikit_learns():
    review, model = report("binary", sample_weight="weight"), fitted("binary")
    y, p = (NEW["flag"] == "yes").to_numpy(), model.predict_proba(NEW)[:, 1]
    weights = {"sample_weight": NEW["weight"].to_numpy()}
    for column, own in (("value", p), ("constant", 0 * p + np.average(y, weights=NEW["weight"]))):
        assert values(review, column) == pytest.approx(
            {
                "log_loss": metrics.log_loss(y, own, **weights),
                "auc": metrics.roc_auc_score(y, own, **weights),
                "average_precision": metrics.average_precision_score(y, own, **weights),
                "brier": metrics.brier_score_loss(y, own, **weights),
                "accuracy": metrics.accuracy_score(y, own > 0.5, **weights),
            }
        )
    for line in review.thresholds.to_dicts():
        flagged = p >= line["threshold"]
        assert line["precision"] == pytest.approx(metrics.precision_score(y, flagged, **weights))
        assert line["f1"] == pytest.approx(metrics.f1_score(y, flagged, **weights))


def test_metrics_of_several_classes_and_labels():
    y, p = NEW["grade"], fitted("classes").predict_proba(NEW)
    own = values(report("classes"))
    assert own["auc"] == pytest.approx(metrics.roc_auc_score(y, p, multi_class="ovr"))
    assert own["log_loss"] == pytest.approx(metrics.log_loss(y, p))
    recalls = metrics.recall_score(y, p.argmax(axis=1), average=None)
    assert report("classes").classes["recall"].to_list() == pytest.approx(recalls)
    y, p = NEW["high", "ended"].to_numpy(), fitted("labels").predict_proba(NEW)
    own = values(report("labels"))
    assert own["average_precision"] == pytest.approx(metrics.average_precision_score(y, p))
    assert own["accuracy"] == pytest.approx(1 - metrics.hamming_loss(y, p > 0.5))


def test_metrics_of_numbers_queries_and_times():
    y, model, review = NEW["number"], fitted("intervals"), report("intervals")
    p, (low, high) = model.predict(NEW), model.predict_interval(NEW, 0.8).T
    assert values(review)["r2"] == pytest.approx(metrics.r2_score(y, p))
    assert values(review, "constant")["mae"] == pytest.approx((y - y.median()).abs().mean())
    assert review.coverage["coverage"][1] == pytest.approx(((y >= low) & (y <= high)).mean())
    assert report("least squares").coverage["coverage"][1] == pytest.approx(0.8, abs=0.03)
    pinball = metrics.mean_pinball_loss(y, fitted("quantiles").predict(NEW)[:, 1], alpha=0.8)
    assert values(report("quantiles"))["pinball@0.8"] == pytest.approx(pinball)

    y, flat = NEW["count"], NEW["years"] * NEW["count"].sum() / NEW["years"].sum()
    for column, p in (("value", fitted("glm").predict(NEW)), ("constant", flat)):
        deviance = values(report("glm"), column)["poisson_deviance"]
        assert deviance == pytest.approx(metrics.mean_poisson_deviance(y, p))

    score = fitted("ranker").score(NEW, "grade", groups="query", k=10)
    assert values(report("ranker"))["ndcg@10"] == pytest.approx(score)
    # Were ties broken by row, a constant would look perfect on rows in order of relevance.
    in_order = report("ranker", NEW.sort("grade", descending=True))
    assert values(in_order, "constant") == pytest.approx(values(report("ranker"), "constant"))

    model, own = fitted("cox"), values(report("cox"))
    assert own["concordance"] == pytest.approx(model.score(NEW, "months", event="ended"))
    brier = model.integrated_brier_score(NEW, "months", event="ended")
    assert own["integrated_brier"] == pytest.approx(brier)


def test_intervals_are_the_textbooks_and_count_groups():
    def width(review):
        return values(review, "upper")["mae"] - values(review, "lower")["mae"]

    errors = (NEW["number"] - fitted("lasso").predict(NEW)).abs()
    assert width(report("lasso")) == pytest.approx(2 * 1.96 * stats.sem(errors), rel=0.3)
    copies = pl.concat([NEW.with_row_index("id")] * 9)
    assert width(report("lasso", copies)) < 0.5 * width(report("lasso"))
    assert width(report("lasso", copies, groups="id")) == pytest.approx(width(report("lasso")))
    assert width(report("lasso", copies, time="id")) > 0.6 * width(report("lasso"))


def test_the_rows_of_a_few_groups_show_neither_drift_nor_bias():
    copies = pl.concat([NEW[:40].with_row_index("id")] * 100)
    plain, grouped = report("lasso", copies), report("lasso", copies, groups="id")
    assert drifted(plain)
    assert plain.segments["biased"].any()
    assert not drifted(grouped)
    assert not grouped.segments["biased"].any()


def test_a_planted_bias_is_found_in_a_column_that_is_no_feature():
    rows = NEW.with_columns(pl.col("number") + 0.5 * (pl.col("ended").not_()))
    found = report("lasso", rows, segments="ended").segments.filter(column="ended")
    assert found["segment", "biased"].rows() == [("True", False), ("False", True)]
    assert found["actual"][1] == pytest.approx(rows.filter(ended=False)["number"].mean())
    assert not report("lasso").segments["biased"].any()


@pytest.mark.parametrize("case", ["binary", "forest", "glm"])
def test_a_change_of_levels_or_of_spread_is_drift(case):
    assert drifted(report(case, NEW.filter(pl.col("kind") != "q"))) == {("kind", "share")}
    wider = report(case, NEW.with_columns(pl.col("a") * 3))
    assert {name for name, _ in drifted(wider)} == {"a"}


@pytest.mark.parametrize(
    "model",
    [
        hb.RandomForestRegressor(**FEW),
        hb.BoosterRegressor(**FEW),
        hb.BoosterRegressor(**FEW, subsample=0.2, sampling_method="gradient_based"),
        hb.Ridge(ignore="id"),
    ],
)
def test_weights_draws_and_new_ids_are_not_drift(model):
    old, new = (
        rows.select(*FEATURES, "count", id=pl.format("n{}", "a"), w=1 + 20 * (pl.col("a") > 1))
        for rows in (OLD, NEW)
    )
    assert not drifted(model.fit(old, "count", "w").report(new, "count", "w"))


@pytest.mark.parametrize("heavy", [2, 21])
@pytest.mark.parametrize("weights", [("w", None), (None, "w")])
@pytest.mark.parametrize("kind", [hb.RandomForestRegressor, hb.BaggingRegressor])
def test_weights_in_only_the_fit_or_the_report_are_not_drift(kind, weights, heavy):
    old, new = (rows.with_columns(w=np.where(rows["a"] > 0, heavy, 1)) for rows in (OLD, NEW))
    model = kind(**FEW, features=FEATURES).fit(old, "number", weights[0])
    assert not drifted(model.report(new, "number", weights[1]))
    moved = new.with_columns(pl.col("kind").replace("q", "p"))
    assert ("kind", "share") in drifted(model.report(moved, "number", weights[1]))


@pytest.mark.parametrize("weight", [None, "weight"])
def test_a_forests_class_weights_are_not_drift(weight):
    model = hb.RandomForestClassifier(**FEW, features=FEATURES, class_weight={"no": 1, "yes": 9})
    assert not drifted(model.fit(OLD, "flag", weight).report(NEW, "flag", weight))


def test_a_linear_model_saves_moments_and_no_row(tmp_path):
    X, y, files = OLD["a", "b"].to_numpy(), OLD["number"], []
    for rows in (X, OLD["a", "b"]):
        files.append(pickle.dumps(model := hb.Ridge().fit(rows, y)))
        model.save(tmp_path / "model")
        files.append((tmp_path / "model").read_bytes())
        [then] = model.report(rows, y).drift.filter(pl.col("feature").is_in(["a", "x0"]))[
            "training"
        ]
        assert then == pytest.approx(X[:, 0].mean(), abs=0.15)
    assert not any(value.tobytes() in file for file in files for value in X[:100].flat)


def test_unseen_levels_are_counted_apart_from_missing_values():
    rows = NEW.with_columns(kind=pl.Series(["new"] * 30 + NEW["kind"].to_list()[30:]))
    with_nulls = rows.with_columns(pl.col("kind").replace("r", None))
    [line] = report("forest", with_nulls).drift.filter(kind="unseen").to_dicts()
    assert (line["feature"], line["now"]) == ("kind", 0.02)
    assert "'new'" in line["measure"]
    with pytest.warns(UserWarning, match="30 of 1,500 rows hold a level"):
        review = report("glm", rows)
    assert review.metrics.equals(report("glm", rows[30:]).metrics)
    assert drifted(review) == {("kind", "unseen")}


def test_a_level_that_any_bagged_member_drew_is_not_unseen():
    def with_kinds(kinds):
        return OLD[:600].with_columns(
            kind=pl.Series(kinds + OLD["kind"][len(kinds) : 600].to_list())
        )

    rare = [f"rare {at}" for at in range(12)]
    model = hb.BaggingRegressor(**FEW, features=FEATURES).fit(with_kinds(rare), "number")
    [line] = model.report(with_kinds([*rare, "new"]), "number").drift.filter(kind="unseen").rows()
    assert line[2:] == ("rows with an unseen level, such as 'new'", 0, 1 / 600, True)


@pytest.mark.parametrize("weight", [None, "w"])
def test_adaboosts_draws_by_error_are_not_drift(weight):
    old, new = (rows.with_columns(w=1 + 20 * (pl.col("a") > 1)) for rows in (OLD, NEW))
    model = hb.AdaBoostRegressor(**FEW, resample=True, features=FEATURES).fit(old, "count", weight)
    assert not drifted(model.report(new, "count", weight))
    assert ("a", "share") in drifted(
        model.report(new.with_columns(pl.col("a") + 2), "count", weight)
    )


def test_a_column_that_the_formula_does_not_read_may_hold_anything():
    old = OLD.select("number", kind=pl.when(pl.col("a") > 0).then("kind"))
    model = pickle.loads(pickle.dumps(hb.LinearRegression("number ~ 1").fit(old)))
    review = model.report(NEW.with_columns(kind=pl.lit("new")))
    assert values(review)["r2"] == pytest.approx(model.score(NEW, "number"))
    assert review.drift.is_empty()


def test_linear_importance_does_not_depend_on_which_class_is_first():
    shares = []
    for rows in (OLD, OLD.with_columns((pl.col("grade") + 1) % 3)):
        model = hb.LogisticRegression(features=[*FEATURES, "years"]).fit(rows, "grade")
        shares.append(model.report(rows, "grade").importance["share"].to_list())
    assert shares[0] == pytest.approx(shares[1], rel=1e-5)


@pytest.mark.parametrize("case", ["least squares", "offset", "glm", "bagging", "counts"])
def test_a_main_effect_is_the_mean_prediction_with_the_feature_held(case):
    model, rows = fitted(case), NEW[:100]
    for x, mean in hb.plot.main_effect(model, rows, "a").lines[0].get_xydata():
        held = rows.with_columns(a=x)
        if hasattr(model, "classes_"):
            assert mean == pytest.approx(model.predict_proba(held)[:, 1].mean())
        else:
            assert mean == pytest.approx(model.predict(held.with_columns(years=1)).mean())


@pytest.mark.parametrize(
    "form",
    [pl.DataFrame, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow, np.array, sparse.csr_array],
)
def test_a_main_effect_counts_hard_votes(form):
    def given(rows):
        return form(rows.to_numpy() if form is sparse.csr_array else rows)

    model = hb.BaggingClassifier(hb.DecisionTreeClassifier(max_depth=2), 3, voting="hard")
    model, rows = model.fit(given(OLD["a", "b"]), OLD["flag"]), NEW["a", "b"][:100]
    for x, mean in hb.plot.main_effect(model, given(rows), 1).lines[0].get_xydata():
        held = given(rows.with_columns(b=x))
        assert mean == pytest.approx(model.predict_proba(held)[:, 1].mean())


def test_the_pictures_hold_the_curves():
    model, rows = fitted("binary"), NEW[:150]
    y, p = rows["flag"] == "yes", model.predict_proba(rows)[:, 1]
    expected = metrics.roc_curve(y, p, drop_intermediate=False)[:2]
    assert np.allclose(hb.plot.roc(model, rows, "flag").lines[0].get_data(), expected)
    recall, precision = hb.plot.precision_recall(model, rows, "flag").lines[0].get_data()
    assert np.diff(recall) @ precision[1:] == pytest.approx(metrics.average_precision_score(y, p))
    assert hb.plot.lift(model, rows, "flag").lines[0].get_ydata()[-1] == pytest.approx(1)
    # Each point is the mean prediction and the mean target of a run of rows in order.
    order = np.argsort(p)
    for predicted, actual in hb.plot.calibration(model, rows, "flag").lines[0].get_xydata():
        means = np.cumsum(p[order]) / np.arange(1, len(order) + 1)
        run, order = np.split(order, [1 + np.flatnonzero(np.isclose(means, predicted))[-1]])
        assert actual == pytest.approx(y.to_numpy()[run].mean())
    assert not len(order)
    assert len(hb.plot.interval_coverage(fitted("forest"), rows, "number").lines) == 8
    assert hb.plot.residuals(fitted("glm"), rows, "count").get_xlabel() == "predicted count"
    assert hb.plot.ndcg(fitted("ranker"), rows, "grade", groups="query").get_ylabel() == "NDCG"
    with pytest.raises(TypeError, match="roc needs a model for classification"):
        hb.plot.roc(fitted("lasso"), rows, "number")
    with pytest.raises(ValueError, match="has no prediction intervals"):
        hb.plot.interval_coverage(fitted("glm"), rows, "count")


@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array, np.ndarray.tolist])
@pytest.mark.parametrize(
    "model", [hb.Ridge(), hb.BoosterRegressor(**FEW), hb.BaggingRegressor(LinearRegression(), 2)]
)
def test_rows_without_names(model, form):
    X, y = NEW["a", "b"].to_numpy(), NEW["number"].to_numpy()
    review = model.fit(X, y).report(form(X), y, NEW["weight"])
    assert values(review)["r2"] == pytest.approx(model.score(X, y, NEW["weight"]))
    assert not drifted(review)


@pytest.mark.parametrize("case", ["binary", "intervals", "cox"])
def test_one_row_gives_a_report_without_intervals(case):
    review = report(case, NEW[:1])
    assert review.metrics["lower"].is_null().all()
    assert "do not show the model to be better" in review._repr_html_()


def test_a_booster_says_what_it_derived_ignored_and_capped(tmp_path):
    rows = OLD[:400].select(
        *FEATURES,
        "years",
        id=pl.format("id {}", pl.int_range(400)),
        same=1,
        number=pl.col("number").first().mul(0).add(1e9).append(pl.col("number").slice(1)),
    )
    derived = [["ratio", "a", "b"], ["statistics", "kind"]]
    model = hb.BoosterRegressor(**FEW, cap_outliers=True, derived_columns=derived, ignore="years")
    with pytest.warns(UserWarning, match="capped"):
        model.fit(rows, "number").save(tmp_path / "model")
    for each in (hb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        words = each.report(rows[1:], "number").description
        assert words["Derived"] == "It added the ratios a / b.\nIt added the target's mean by kind."
        assert all(part in words["Ignored"] for part in ("ignore years", "of id,", "uses same"))
        assert f"and {rows['number'][1:].max():.6g}" in words["Capped"]


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("tests/format_1/*.hornbeam")), ids=lambda p: p.stem
)
def test_a_model_of_the_first_release_shows_itself(path):
    if path.stem not in ("lightgbm", "xgboost"):
        assert "It " in hb.load(path)._repr_html_()


def test_a_model_shows_itself_after_its_settings_change():
    model = hb.BoosterRegressor(**FEW, features=FEATURES).fit(NEW, "number")
    assert "prediction intervals" not in model.set_params(intervals=True)._repr_html_()
    assert "80% prediction intervals" in fitted("intervals")._repr_html_()


def test_scikit_learn_still_decides_how_to_show_the_rest():
    assert "sk-" in hb.Lasso()._repr_html_()
    with config_context(display="text"):
        assert list(fitted("lasso")._repr_mimebundle_()) == ["text/plain"]


def test_mistakes_are_named():
    with pytest.raises(NotFittedError):
        hb.Lasso().report(NEW, "number")
    for call, message in [
        (lambda: fitted("lasso").report(NEW), "requires y"),
        (lambda: report("lasso", NEW[:0]), "no rows"),
        (lambda: report("lasso", event="ended"), "event applies only"),
        (lambda: report("lasso", exposure="years"), "without an exposure"),
        (lambda: report("lasso", segments="nowhere"), "nowhere"),
        (lambda: report("binary", NEW.with_columns(flag=pl.lit("maybe"))), "class 'maybe'"),
        (lambda: fitted("glm").report(NEW.drop("years"), "count"), "needs it to predict"),
        (lambda: fitted("ranker").report(NEW, "grade"), "needs groups"),
        (lambda: fitted("cox").report(NEW, "months"), "needs event here too"),
        (lambda: fitted("cox").report(NEW, "months", event=[None] * len(NEW)), "^event "),
        (lambda: hb.LinearRegression("a + b").fit(NEW, "number").report(NEW), "requires y"),
        (lambda: fitted("targets").report(NEW, "number"), "2 targets"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_without_jinja_only_the_page_is_lacking(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    monkeypatch.delitem(sys.modules, "hornbeam._report.page", raising=False)
    assert "alpha" in fitted("lasso")._repr_html_()
    with pytest.raises(ImportError, match=r"hornbeam\[report\]"):
        report("lasso").save(tmp_path / "report.html")
