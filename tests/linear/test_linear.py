"""The unpenalised linear models: their input, their faults and their files."""

import datetime as dt
import pickle
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from scipy import sparse, special
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import hornbeam as hb
from hornbeam._linear.triangles import Triangle
from hornbeam._model import file

MODELS = {
    "amount": hb.LinearRegression(),
    "flag": hb.LogisticRegression(),
    "kind": hb.LogisticRegression(),
    "count": hb.GLM("poisson"),
    "cost": hb.GLM("gamma"),
}
TESTS = ["std_error", "statistic", "p_value", "lower", "upper"]


def make(target, n_rows=300, seed=0):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, n_rows))
    group = random.choice(["p", "q", "r"], n_rows)
    score = 0.6 * a - 0.3 * b + 0.4 * (group == "q")
    y = {
        "amount": score + random.normal(size=n_rows),
        "flag": random.random(n_rows) < special.expit(score),
        "kind": np.array(["x", "y", "z"])[
            np.digitize(score + random.logistic(size=n_rows), [-1, 1])
        ],
        "count": random.poisson(np.exp(score)),
        "cost": random.gamma(2, np.exp(score)),
    }[target]
    return pl.DataFrame({"a": a, "group": group, "b": b, "y": y})


@pytest.fixture(params=MODELS)
def case(request):
    return clone(MODELS[request.param]), make(request.param)


def scores(model, X, **given):
    return getattr(model, "predict_proba", model.predict)(X, **given)


def assert_same_summary(left, right, rtol=1e-6):
    assert_frame_equal(left.summary(), right.summary(), rel_tol=rtol, abs_tol=1e-9)


@pytest.mark.filterwarnings("ignore:left out as collinear", "ignore:perfect separation")
@parametrize_with_checks(
    [hb.LinearRegression(), hb.LogisticRegression(), hb.GLM(), hb.GLM("poisson")]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_every_form_of_table_gives_the_same_fit(case):
    model, table = case
    expected = clone(model).fit(table, "y")
    for form in (table.lazy(), table.to_pandas(), table.to_arrow()):
        assert_same_summary(model.fit(form, "y"), expected)
    shuffled = table.select("b", "y", pl.col("group").cast(pl.Enum(["r", "q", "p"])), "a")
    assert_array_equal(scores(model, shuffled), scores(model, table))
    assert_allclose(scores(model, table.row(5, named=True)), scores(model, table)[5:6])
    assert table.lazy().select(model.expr()).collect()[7, 0] == pytest.approx(
        model.predict(table)[7]
    )
    assert len(scores(model, table[:0])) == 0


def test_every_form_of_matrix_gives_the_same_fit(case):
    model, table = case
    codes = table["group"].rank("dense").to_numpy() - 1.0
    X, y = np.column_stack([table["a"].clip(1) - 1, codes, table["b"]]), table["y"]
    X.flags.writeable = False
    expected = clone(model.set_params(categorical_features=[1])).fit(X, y)
    assert expected.coef_names_ == ["x0", "x1[1]", "x1[2]", "x2"]
    for form in (sparse.csr_array(X), sparse.coo_matrix(X), np.asfortranarray(X), X.tolist()):
        assert_same_summary(model.fit(form, y), expected)
        assert_allclose(scores(model, form), scores(expected, X))


def test_the_baseline_is_the_first_level_or_the_one_given():
    table = make("amount")
    ordered = table.with_columns(pl.col("group").cast(pl.Enum(["unused", "r", "p", "q"])))
    assert hb.LinearRegression().fit(table, "y").coef_names_ == ["a", "group[q]", "group[r]", "b"]
    for form in (ordered, ordered.to_pandas(), ordered.to_arrow()):
        assert hb.LinearRegression().fit(form, "y").coef_names_[1:3] == ["group[p]", "group[q]"]
    chosen = hb.LinearRegression(baseline={"group": "q"}, features=["group"]).fit(table, "y")
    assert chosen.intercept_ == pytest.approx(table.filter(group="q")["y"].mean())


def test_without_an_intercept_the_first_category_has_every_level(case):
    model, table = case
    expected = scores(model.fit(table, "y"), table)
    model.set_params(fit_intercept=False).fit(table, "y")
    assert model.summary()["term"][:3].to_list() == ["a", "group[p]", "group[q]"]
    assert_allclose(scores(model, table), expected, atol=1e-8)


def test_weights_are_prior_weights(case):
    model, table = case
    weights = np.arange(len(table)) % 3
    repeated = clone(model).fit(table[np.repeat(np.arange(len(table)), weights)], "y")
    model.fit(table.with_columns(w=weights), "y", "w")
    assert_allclose(model.coef_, repeated.coef_, atol=1e-9)
    assert model.residual_df_ == repeated.residual_df_ - 100
    for factor in (1e-12, 1e12):
        assert_allclose(model.fit(table, "y", weights * factor).coef_, repeated.coef_, atol=1e-8)


def test_exposure_is_an_offset_that_prediction_needs_again():
    table = make("count").with_columns(years=np.linspace(0.5, 2, 300))
    model = hb.GLM("poisson").fit(table, "y", exposure="years")
    twin = hb.GLM("poisson").fit(table.drop("years"), "y", offset=table["years"].log())
    assert_same_summary(model, twin)
    assert_allclose(model.predict(table), model.predict(table, exposure=1) * table["years"])
    with pytest.raises(ValueError, match="needs it to predict"):
        model.predict(table.drop("years"))
    with pytest.raises(ValueError, match="exposure needs the log link"):
        hb.GLM().fit(table, "y", exposure="years")


def test_an_offset_takes_the_place_of_a_coefficient(case):
    model, table = case
    expected = clone(model).fit(table, "y")
    offset = np.squeeze(np.multiply.outer(table["b"].to_numpy(), expected.coef_[..., -1]))
    model.fit(table.drop("b"), "y", offset=offset)
    assert_allclose(scores(model, table, offset=offset), scores(expected, table), atol=1e-8)


@pytest.mark.parametrize(("shift", "scale"), [(1.7e9, 100), (0, 1e-9), (0, 1e100), (1e-90, 1e-95)])
def test_a_badly_scaled_column_fits_as_well_as_a_clean_one(case, shift, scale):
    model, table = case
    expected = clone(model).fit(table, "y")
    moved = table.with_columns(pl.col("a") * scale + shift)
    model.fit(moved, "y")
    slopes = [m.summary().filter(term="a")["statistic"] for m in (model, expected)]
    assert_allclose(*slopes, rtol=1e-6)
    label = {"label": model.classes_[1]} if hasattr(model, "classes_") else {}
    bounds = model.predict_interval(moved, **label), expected.predict_interval(table, **label)
    assert_allclose(*bounds, atol=1e-6, rtol=1e-6)


def test_nearly_collinear_columns_keep_their_digits(case):
    model, table = case
    expected = clone(model).fit(table, "y")
    model.fit(table.with_columns(b=pl.col("a") + 1e-6 * pl.col("b")), "y")
    slopes = [m.summary().filter(term="b")["statistic"] for m in (model, expected)]
    assert_allclose(*slopes, rtol=1e-6)


def test_a_time_that_interacts_with_a_category():
    table, start = make("flag"), dt.datetime(2026, 1, 1)
    timed = table.with_columns(a=start + pl.duration(microseconds=pl.col("a") * 1e10))
    fits = [hb.LogisticRegression(formula="y ~ group * a").fit(each) for each in (table, timed)]
    assert_allclose(*(fit.summary()["statistic"][3:] for fit in fits), rtol=1e-6)


@pytest.mark.parametrize(
    "twin",
    [
        2 * pl.col("a") - pl.col("b") + 1e6,
        pl.col("group") == "p",
        pl.lit(0.1),
        pl.lit(0),
        pl.when(pl.col("a") > 0).then(0.1 + 0.2).otherwise(0.3),
    ],
    ids=["sum", "level", "constant", "zero", "rounded constant"],
)
def test_a_collinear_column_is_named_and_left_out(case, twin):
    model, table = case
    expected = clone(model).fit(table, "y")
    with pytest.warns(UserWarning, match="collinear with earlier columns: 'twin'"):
        model.fit(table.with_columns(twin=twin), "y")
    assert model.collinear_ == ["twin"]
    assert model.summary().filter(term="twin")["estimate"].is_null().all()
    assert_frame_equal(model.summary().drop_nulls(), expected.summary(), rel_tol=1e-6)
    assert model.anova().filter(term="twin").row(0)[1:3] == (0, None)
    assert model.aic_ == pytest.approx(expected.aic_)


@pytest.mark.parametrize("seed", range(5))
def test_both_factorisations_pass_over_the_dependent_columns(seed):
    random = np.random.default_rng(seed)
    X, dependent = random.normal(size=(30, 20)), np.sort(random.choice(20, 6, replace=False))
    for at in dependent:
        X[:, at] = X[:, :at] @ random.normal(size=at)
    for triangle in (Triangle.of_gram(X.T @ X, 1e-5), Triangle.of_rows([X[:7], X[7:]], 20, 1e-7)):
        assert_array_equal(triangle.passed, dependent)
        kept, root = X[:, triangle.kept], triangle.inverse_root()
        assert_allclose(root @ root.T @ kept.T @ kept, np.eye(14), atol=1e-9)


def test_more_columns_than_rows():
    X = np.random.default_rng(0).normal(size=(5, 9))
    with pytest.warns(UserWarning, match="'x4', 'x5', 'x6', 'x7', 'x8'"):
        model = hb.LinearRegression().fit(X, np.arange(5))
    assert_allclose(model.predict(X), np.arange(5), atol=1e-12)
    assert model.summary()["p_value"].is_null().all()


def test_an_exact_line():
    model = hb.LinearRegression().fit(np.arange(9.0)[:, None], 0.1 + 0.7 * np.arange(9))
    assert model.converged_
    assert_allclose([model.intercept_, *model.coef_, model.r2_], [0.1, 0.7, 1])


def with_level(level, value):
    return pl.when(pl.col("group") == level).then(pl.lit(value)).otherwise("y")


@pytest.mark.parametrize("n_rows", [40, 20_000])
@pytest.mark.parametrize(
    ("model", "target", "y"),
    [
        (hb.LogisticRegression(), "flag", pl.col("a") > pl.col("b")),
        (hb.LogisticRegression(), "flag", with_level("p", True)),
        (hb.LogisticRegression(), "flag", with_level("r", False)),
        (hb.LogisticRegression(), "kind", with_level("q", "z")),
        (
            hb.LogisticRegression(),
            "kind",
            pl.when(pl.col("a") > 1).then(pl.lit("w")).otherwise("y"),
        ),
        (hb.GLM("binomial", link="probit"), "flag", pl.col("a") > 0),
        (hb.GLM("binomial", link="cloglog"), "flag", with_level("p", True)),
        (hb.GLM("poisson"), "count", with_level("p", 0)),
        (hb.GLM("tweedie"), "cost", with_level("q", 0)),
    ],
    ids=range(9),
)
def test_separation_warns_predicts_finitely_and_has_no_tests(model, target, y, n_rows):
    table = make(target, n_rows).with_columns(y=y)
    with pytest.warns(ConvergenceWarning, match="perfect separation"):
        model = clone(model).fit(table, "y")
    assert not model.converged_
    assert np.isfinite(scores(model, table)).all()
    assert model.summary()[TESTS].count().row(0) == (0,) * 5
    assert model.anova()["p_value"].is_null().all()


def test_one_row_with_a_level_of_its_own_is_separation():
    table = make("flag", 20_000)
    table[17, "group"] = "rare"
    with pytest.warns(ConvergenceWarning, match=r"involves 'group\[rare\]'"):
        hb.LogisticRegression().fit(table, "y")


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_separation_is_found_in_few_steps_and_spares_the_other_coefficients(family):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=400), np.arange(400) < 20])
    y = (rng.logistic(size=400) < X[:, 0]) * (1 - X[:, 1])
    with pytest.warns(ConvergenceWarning, match="involves 'x1'"):
        model = hb.GLM(family).fit(X, y)
    assert model.n_iter_ < 18
    assert model.predict(X[:20]).max() < 1e-7
    assert_allclose(model.coef_[0], hb.GLM(family).fit(X[20:, :1], y[20:]).coef_[0], rtol=1e-7)


def test_certain_rows_alone_are_not_separation():
    table = make("flag")
    outlier = table[:1].with_columns(a=1e9, y=True)
    model = hb.LogisticRegression().fit(pl.concat([table, outlier]), "y")
    assert_same_summary(model, hb.LogisticRegression().fit(table, "y"))


def test_a_common_outcome_in_a_rare_level():
    y = np.r_[np.arange(20_000) < 5, np.arange(10) < 9]
    model = hb.LogisticRegression().fit((np.arange(len(y)) >= 20_000)[:, None], y)
    assert_allclose(model.predict_proba([[0], [1]])[:, 1], [5 / 20_000, 0.9])


@pytest.mark.parametrize(
    ("model", "target", "y", "problem"),
    [
        (hb.GLM("poisson", max_iter=1), "count", pl.col("y"), "did not converge in 1 steps"),
        (hb.GLM("poisson", link="identity"), "count", with_level("p", 0), "diverged"),
        (hb.GLM("binomial", link="log"), "flag", with_level("p", True), "diverged"),
        (hb.GLM(link="log"), "cost", with_level("q", -1), "diverged"),
    ],
    ids=range(4),
)
def test_a_fit_without_a_maximum_says_so(model, target, y, problem):
    with pytest.warns(ConvergenceWarning, match=problem):
        model = clone(model).fit(make(target).with_columns(y=y), "y")
    assert not model.converged_
    assert np.isnan(model.aic_)
    assert model.summary()[TESTS].count().row(0) == (0,) * 5
    assert model.predict_interval(make(target))["lower"].is_null().all()


@pytest.mark.parametrize("target", MODELS)
def test_a_tall_fit_does_not_depend_on_the_order_of_the_rows(target):
    table = make(target, 110_000).with_columns(c=pl.col("a") ** 2, d=pl.col("a") * pl.col("b"))
    fits = [clone(MODELS[target]).fit(each, "y") for each in (table, table.sort("y"))]
    assert_same_summary(*fits)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("a", None, "column 'a' has 1 missing value .* row 4"),
        ("a", np.inf, "column 'a' has 1 infinite value.* row 4"),
        ("group", None, "column 'group' has a missing value .* row 4"),
    ],
)
def test_a_gap_is_an_error_that_names_its_column_and_row(case, column, value, message):
    model, table = case
    model.fit(table, "y")
    table[4, column] = value
    for call in (model.predict, lambda X: model.fit(X, "y")):
        with pytest.raises(ValueError, match=message):
            call(table)


def test_an_unseen_level_is_an_error_that_names_it():
    table = make("amount")
    model = hb.LinearRegression().fit(table, "y")
    table[2, "group"] = "new"
    for form in (table, table.lazy(), table.to_pandas(), table.drop("y").rows()):
        with pytest.raises(ValueError, match="column 'group' has the level 'new' in row 2"):
            model.predict(form)
    with pytest.raises(ValueError, match="column 'group' has the level 'new'"):
        model.predict(table.row(2, named=True))


@pytest.mark.parametrize(
    ("repeats", "message"), [(1, "'id' has a level for each"), (2, "'id' alone")]
)
def test_an_id_column_is_refused_by_name(repeats, message):
    table = make("amount", 40_000).with_columns(id=(pl.int_range(40_000) // repeats).cast(str))
    with pytest.raises(ValueError, match=message):
        hb.LinearRegression().fit(table, "y")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"family": "normal"}, "family must be one of"),
        ({"family": "poisson", "link": "logit"}, "link of a poisson model must be one of"),
        ({"power": 1.5}, "power applies only"),
        ({"family": "gamma"}, "target 'y' is -.* in row .* above 0"),
        ({"baseline": {"group": "z"}}, "level 'z', which no row has"),
        ({"baseline": {"a": 1}}, "not a category"),
        ({"formula": "y ~ a + c"}, "column 'c', which X does not have"),
        ({"formula": "y ~ a + y"}, "'y', which is not a feature"),
        ({"formula": "b ~ a"}, "the formula's response is 'b'"),
        ({"formula": "log(y) ~ a"}, "must be one column's name"),
        ({"formula": "y ~ a +* b"}, "cannot be read"),
        ({"formula": "y ~ a | b"}, "several parts"),
        ({"formula": "y ~ b + a^2"}, r"Write I\(a\*\*2\)"),
        ({"formula": "y ~ log(a)"}, r"'log\(a\)' has .* missing values"),
        ({"formula": "y ~ log(group)"}, "'group' is text"),
        ({"formula": "y ~ a + offset(b)"}, "not supported.*offset="),
        ({"formula": "y ~ 0"}, "neither a term nor an intercept"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        hb.GLM(**settings).fit(make("amount"), "y")


def test_a_formula_reads_only_its_own_columns():
    table = make("amount").rename({"a": "a b"}).with_columns(junk=pl.lit([1]))
    model = hb.LinearRegression("y ~ `a b` + I(`a b`^2) + I(b > 0)").fit(table.lazy())
    a, b = table["a b", "b"].to_numpy().T
    twin = hb.LinearRegression().fit(np.column_stack([a, a**2, b > 0]), table["y"])
    assert_allclose(model.predict(table["b", "a b"]), twin.predict(np.c_[a, a**2, b > 0]))


def test_other_ways_to_write_a_model():
    table = make("amount")
    plain = hb.LinearRegression().fit(table, "y")
    assert_same_summary(hb.LinearRegression("y ~ .").fit(table), plain)
    assert_same_summary(hb.LinearRegression("a + group + b").fit(table, "y"), plain)
    assert hb.LinearRegression("y ~ 1").fit(table).intercept_ == pytest.approx(table["y"].mean())
    powers = hb.LinearRegression("x1 + I(x1**2) + I(x1**3)").fit(table["b", "a"].rows(), table["y"])
    orthogonal = hb.LinearRegression("y ~ poly(a, 3)").fit(table)
    assert_allclose(orthogonal.predict(table[:3]), powers.predict(table[:3]["b", "a"].rows()))
    assert_allclose(orthogonal.summary()["std_error"][1:], np.sqrt(orthogonal.dispersion_))


@pytest.mark.parametrize("formula", [None, "y ~ group * poly(a, 2) + I(b**2)"])
def test_saving_and_pickling(case, formula, tmp_path, monkeypatch):
    model, table = case
    model.set_params(formula=formula, baseline={"group": "q"}).fit(table, "y")
    model.save(tmp_path / "model")
    monkeypatch.setitem(sys.modules, "formulaic", None)
    for twin in (hb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert twin.get_params() == model.get_params()
        assert_array_equal(scores(twin, table), scores(model, table))
        assert_frame_equal(twin.summary(), model.summary())
        if isinstance(model, hb.LinearRegression):
            assert_frame_equal(twin.anova(), model.anova())
        else:
            with pytest.raises(ValueError, match="does not keep its rows"):
                twin.anova()
    with pytest.raises(ValueError, match="holds a linear model"):
        hb.Model.load(tmp_path / "model")
    with pytest.raises(ImportError, match=r"hornbeam\[formula\]"):
        model.set_params(formula="y ~ a").fit(table)


def test_a_formula_never_runs_as_code(tmp_path):
    table, path, mark = make("amount"), tmp_path / "model", tmp_path / "mark"
    hb.LinearRegression("y ~ exp(a)").fit(table).save(path)
    record = file.read(path)
    record["settings"]["formula"] = f"y ~ I(open({str(mark)!r}, 'w').write('') + a)"
    record["results"]["terms"][0][0][1][0][0] = "eval"
    file.write(path, record)
    with pytest.raises(ValueError, match="formula is damaged"):
        hb.load(path).predict(table)
    with pytest.raises(ValueError, match="is not supported"):
        hb.load(path).fit(table)
    assert not mark.exists()


def test_anova_notices_rows_that_were_changed_after_the_fit():
    table = make("count")
    X = table["a", "b"].to_numpy(writable=True)
    model = hb.GLM("poisson").fit(X, table["y"])
    X[:100] = 0
    with pytest.raises(ValueError, match="changed since fit"):
        model.anova()


def test_the_odds_ratio_of_a_two_by_two_table():
    model = hb.LogisticRegression().fit([[1], [1], [0], [0]], [1, 0, 1, 0], [23, 117, 6, 210])
    ratio = model.summary(exponentiate=True, level=0.9).row(1, named=True)
    error = np.sqrt(1 / 23 + 1 / 117 + 1 / 6 + 1 / 210)
    assert_allclose([ratio["estimate"], ratio["std_error"]], [23 * 210 / (117 * 6), error])
    assert ratio["upper"] == pytest.approx(ratio["estimate"] * np.exp(1.6448536 * error))


def test_a_penalty_takes_the_place_of_the_statistics(tmp_path):
    table = make("flag")
    model = hb.LogisticRegression().fit(table, "y")
    assert not hasattr(model, "path_")
    expected = model.predict_proba(table)
    model.set_params(penalty="l2", alpha=1e-3).fit(table, "y").save(tmp_path / "model")
    model = hb.load(tmp_path / "model")
    assert_allclose(model.predict_proba(table), expected, atol=1e-4)
    assert (model.alpha_, len(model.coef_names_), hasattr(model, "aic_")) == (1e-3, 5, False)
    with pytest.raises(ValueError, match="no tests"):
        model.summary()
    with pytest.raises(ValueError, match="alpha applies only with a penalty"):
        model.set_params(penalty=None).fit(table, "y")
