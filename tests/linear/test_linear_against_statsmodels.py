"""The unpenalised linear models against statsmodels on real tables, and against NIST."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.stats import chi2

import hornbeam as hb

families, links = sm.families, sm.families.links


@pytest.fixture
def sample(real_data):
    def read(name, n_rows=2000, columns=None):
        table = pl.read_parquet(real_data / f"{name}.parquet", columns=columns).drop_nulls()
        return table.drop("fold", strict=False).sample(min(n_rows, len(table)), seed=0)

    return read


def matrix(model, table):
    """The model's columns, made again from their names alone."""

    def column(name):
        feature, _, level = name.partition("[")
        return table[feature] == level[:-1] if level else table[feature]

    return np.column_stack([np.ones(len(table)), *map(column, model.coef_names_)]).astype(float)


def assert_same_tests(table, peer):
    bounds = np.reshape(peer.conf_int(), (-1, 2)).T
    expected = [peer.params, peer.bse, peer.tvalues, peer.pvalues, *bounds]
    names = ["estimate", "std_error", "statistic", "p_value", "lower", "upper"]
    for name, values in zip(names, expected, strict=True):
        least = 1e-9 if name == "p_value" else 0
        assert_allclose(table[name], np.ravel(values, "F"), rtol=1e-6, atol=least, err_msg=name)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "target"),
    [("diamonds", "price"), ("california", "median_house_value"), ("penguins", "body_mass_g")],
)
def test_least_squares(sample, name, target, is_weighted):
    table = sample(name)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(table)) if is_weighted else None
    model = hb.LinearRegression().fit(table, target, weights)
    X = matrix(model, table)
    peer = sm.WLS(table[target].to_numpy(), X, 1.0 if weights is None else weights).fit(method="qr")
    assert_same_tests(model.summary(), peer)
    assert_allclose(
        [model.r2_, model.adjusted_r2_, model.f_statistic_, model.f_p_value_],
        [peer.rsquared, peer.rsquared_adj, peer.fvalue, peer.f_pvalue],
        rtol=1e-6,
    )
    assert_allclose([model.deviance_, model.aic_], [peer.ssr, peer.aic], rtol=1e-9)
    expected = peer.get_prediction(X[:20], weights=2.0)
    mean = model.predict_interval(table[:20], level=0.9)
    new = model.predict_interval(table[:20], "prediction", level=0.9, sample_weight=2)
    assert_allclose(mean["prediction"], expected.predicted_mean, rtol=1e-6)
    assert_allclose(mean["lower", "upper"], expected.conf_int(alpha=0.1), rtol=1e-6)
    assert_allclose(new["lower", "upper"], expected.conf_int(obs=True, alpha=0.1), rtol=1e-6)


def test_longley_has_the_certified_digits():
    data = sm.datasets.longley.load_pandas()
    model = hb.LinearRegression().fit(data.exog, data.endog)
    estimates = [-3482258.63459582, 15.0618722713733, -0.358191792925910e-1, -2.02022980381683]
    estimates += [-1.03322686717359, -0.511041056535807e-1, 1829.15146461355]
    errors = [890420.383607373, 84.9149257747669, 0.334910077722432e-1, 0.488399681651699]
    errors += [0.214274163161675, 0.226073200069370, 455.478499142212]
    assert_allclose(model.summary()["estimate"], estimates, rtol=1e-11)
    assert_allclose(model.summary()["std_error"], errors, rtol=1e-10)
    assert model.r2_ == pytest.approx(0.995479004577296, rel=1e-12)


def test_a_wide_table_with_collinear_levels(real_data):
    table = pl.read_parquet(real_data / "ames.parquet").drop("fold")
    table = table.select(column for column in table if not column.has_nulls())
    with pytest.warns(UserWarning, match="collinear"):
        model = hb.LinearRegression().fit(table, "price")
    X, is_kept = matrix(model, table), model.summary()["estimate"].is_not_null().to_numpy()
    X = X[:, is_kept]
    assert_same_tests(model.summary().drop_nulls(), sm.OLS(table["price"].to_numpy(), X).fit("qr"))


@pytest.mark.parametrize(
    ("name", "target", "columns"),
    [
        ("higgs", "signal", None),
        ("magic", "class", None),
        ("titanic", "survived", ["survived", "pclass", "sex", "age", "fare", "embarked"]),
    ],
)
def test_logistic(sample, name, target, columns):
    table = sample(name, 6000, columns)
    model = hb.LogisticRegression().fit(table, target)
    X, y = matrix(model, table), table[target].to_numpy() == model.classes_[1]
    peer = sm.Logit(y, X).fit(disp=False, tol=1e-12)
    assert_same_tests(model.summary(), peer)
    assert_allclose([model.deviance_, model.aic_], [-2 * peer.llf, peer.aic], rtol=1e-9)
    expected = peer.get_prediction(X[:20]).conf_int()
    assert_allclose(model.predict_interval(table[:20])["lower", "upper"], expected, rtol=1e-6)


def test_multinomial(sample):
    table = sample("diamonds", 3000, ["cut", "carat", "depth", "table", "color"])
    model = hb.LogisticRegression().fit(table, "cut")
    X, codes = matrix(model, table), np.searchsorted(model.classes_, table["cut"].to_numpy())
    peer = sm.MNLogit(codes, X).fit(disp=False, tol=1e-12)
    assert_same_tests(model.summary(), peer)
    assert model.summary()["class"].unique(maintain_order=True).to_list() == [*model.classes_[1:]]
    assert_allclose(model.predict_proba(table), peer.predict(X), atol=1e-9)
    assert model.aic_ == pytest.approx(peer.aic, rel=1e-9)

    def log_odds(coefficients):
        share = peer.model.predict(coefficients.reshape(peer.params.shape, order="F"), X[:1])[0, 2]
        return np.log(share / (1 - share))

    slopes = sm.tools.numdiff.approx_fprime(peer.params.ravel("F"), log_odds, centered=True)
    lower = model.predict_interval(table[:1], label=model.classes_[2])["lower"][0]
    reach = log_odds(peer.params.ravel("F")) - np.log(lower / (1 - lower))
    assert reach == pytest.approx(1.959964 * np.sqrt(slopes @ peer.cov_params() @ slopes), 1e-4)


GLMS = {
    "poisson": ("numclaims", {}, families.Poisson()),
    "poisson sqrt": ("numclaims", {"link": "sqrt"}, families.Poisson(links.Sqrt())),
    "poisson identity": ("numclaims", {"link": "identity"}, families.Poisson(links.Identity())),
    "tweedie": ("claimcst0", {"power": 1.6}, families.Tweedie(var_power=1.6)),
    "gamma": ("cost", {}, families.Gamma(links.Log())),
    "gamma inverse": ("cost", {"link": "inverse"}, families.Gamma()),
    "gaussian log": ("cost", {"link": "log"}, families.Gaussian(links.Log())),
    "binomial probit": ("claimed", {"link": "probit"}, families.Binomial(links.Probit())),
    "binomial cloglog": ("claimed", {"link": "cloglog"}, families.Binomial(links.CLogLog())),
    "binomial log": ("claimed", {"link": "log"}, families.Binomial(links.Log())),
}


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize("case", GLMS)
def test_families_and_links(sample, case):
    target, settings, family = GLMS[case]
    table = sample("car_insurance", 6000).with_columns(
        cost="claimcst0", claimed=(pl.col("numclaims") > 0).cast(float)
    )
    table = table.filter(pl.col("cost") > 0) if target == "cost" else table
    weights = 1.0 + np.arange(len(table)) % 3
    has_exposure = case in ("poisson", "tweedie")
    model = hb.GLM(case.split()[0], **settings, features=["veh_value", "gender", "area"])
    model.fit(table, target, weights, exposure="exposure" if has_exposure else None)
    X, exposure = matrix(model, table), table["exposure"].to_numpy() if has_exposure else None
    peer = sm.GLM(table[target].to_numpy(), X, family, exposure=exposure, var_weights=weights)
    peer = peer.fit(tol=1e-15, rtol=1e-10, tol_criterion="params")
    assert_same_tests(model.summary(), peer)
    assert_allclose(
        [model.deviance_, model.null_deviance_, model.dispersion_, model.aic_],
        [peer.deviance, peer.null_deviance, peer.scale, peer.aic],
        rtol=1e-7,
    )
    assert_allclose(model.predict(table), peer.mu, rtol=1e-6)
    if has_exposure:
        bounds = model.predict_interval(table[:9])["lower", "upper"]
        assert_allclose(bounds, peer.get_prediction(X[:9], exposure[:9]).conf_int(), rtol=1e-6)


def test_shares_weighted_by_their_trials():
    dose, trials, dead = np.arange(5.0), np.array([9, 12, 10, 14, 8]), np.array([0, 3, 4, 11, 8])
    model = hb.GLM("binomial").fit(dose[:, None], dead / trials, trials)
    counts = np.column_stack([dead, trials - dead])
    peer = sm.GLM(counts, sm.add_constant(dose), families.Binomial()).fit(tol=1e-14)
    assert_same_tests(model.summary(), peer)
    assert_allclose([model.deviance_, model.aic_], [peer.deviance, peer.aic], rtol=1e-9)


@pytest.mark.parametrize(
    "terms",
    [
        "cut * color + carat * depth",
        "cut + cut:carat + I(carat**2) + np.log(depth)",
        "cut + color + carat - 1",
        "cut / color",
        "C(size) * carat + carat:depth:cut",
    ],
)
def test_formulas(sample, terms):
    table = sample("diamonds").with_columns(size=pl.col("carat").clip(0, 2).floor().cast(int))
    model = hb.LinearRegression(f"price ~ {terms}").fit(table)
    peer = smf.ols(f"price ~ {terms}", table.to_pandas()).fit()
    estimates = model.summary().with_columns(pl.col("term").replace("intercept", "Intercept"))
    names = [name.replace("[T.", "[") for name in peer.params.index]
    order = [estimates["term"].to_list().index(name) for name in names]
    assert len(order) == len(estimates)
    assert_same_tests(estimates[order], peer)


def test_anova_is_sequential(sample):
    table, formula = sample("diamonds"), "price ~ cut + color + carat + carat:depth"
    ours = hb.LinearRegression(formula).fit(table).anova()
    peer = sm.stats.anova_lm(smf.ols(formula, table.to_pandas()).fit())
    assert ours["term"].to_list() == ["cut", "color", "carat", "carat:depth", "residual"]
    assert_allclose(ours.drop("term"), peer, rtol=1e-6)


def test_analysis_of_deviance(sample):
    table, terms = sample("car_insurance", 3000), ["veh_value", "area", "gender"]
    model = hb.GLM("poisson", features=terms).fit(table, "numclaims", exposure="exposure")
    X, y, exposure = matrix(model, table), *table["numclaims", "exposure"].to_numpy().T
    fits = [sm.GLM(y, X[:, :n], families.Poisson(), exposure=exposure).fit() for n in (1, 2, 7, 8)]
    falls = -np.diff([fit.deviance for fit in fits])
    ours = model.anova()
    assert ours["df"].to_list() == [1, 5, 1, 2992]
    assert_allclose(ours["deviance"], [*falls, fits[-1].deviance], rtol=1e-6)
    assert_allclose(ours["p_value"][:3], chi2.sf(falls, [1, 5, 1]), rtol=1e-6)
