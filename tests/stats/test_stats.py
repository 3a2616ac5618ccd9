"""`hornbeam.stats` against values worked by hand, SciPy, statsmodels and the library's models."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.stats
from statsmodels.stats.contingency_tables import Table2x2
from statsmodels.stats.weightstats import CompareMeans

import hornbeam as hb
from hornbeam import stats

TABLE = [[23, 117], [6, 210]]
RNG = np.random.default_rng(0)
A, B, C = RNG.normal(0, 1, 12), RNG.normal(1, 2, 17), RNG.normal(2, 1, 12)


def test_odds_and_log_odds():
    assert stats.odds(0.2) == 0.25
    assert stats.logit(0.8) == pytest.approx(math.log(4))
    assert stats.odds([[0, 0.5], [0.75, 1]]).tolist() == [[0, 1], [3, math.inf]]
    assert stats.logit([0, 0.5, 1]).tolist() == [-math.inf, 0, math.inf]
    assert stats.odds([]).shape == (0,)


def test_the_odds_ratio_example():
    result = stats.odds_ratio(TABLE)
    assert (round(result.estimate, 2), round(result.log_estimate, 2)) == (6.88, 1.93)
    assert result.std_error == pytest.approx(math.sqrt(1 / 23 + 1 / 117 + 1 / 6 + 1 / 210))
    assert result.fisher_p == pytest.approx(scipy.stats.fisher_exact(TABLE).pvalue)
    assert result.chi_square_p == pytest.approx(scipy.stats.chi2_contingency(TABLE).pvalue)


@pytest.mark.parametrize("table", np.random.default_rng(1).integers(1, 60, (5, 2, 2)).tolist())
def test_odds_ratios_match_statsmodels(table):
    result, peer = stats.odds_ratio(table, level=0.9, continuity=False), Table2x2(np.array(table))
    assert result.estimate == pytest.approx(peer.oddsratio)
    assert (result.lower, result.upper) == pytest.approx(peer.oddsratio_confint(0.1))
    assert result.wald_p == pytest.approx(peer.oddsratio_pvalue())
    assert result.chi_square_p == pytest.approx(peer.test_nominal_association().pvalue)


def test_a_zero_cell_has_an_exact_interval_and_no_wald_test():
    none, every = stats.odds_ratio([[0, 5], [5, 0]]), stats.odds_ratio([[5, 0], [0, 5]])
    assert (none.estimate, none.log_estimate, none.lower) == (0, -math.inf, 0)
    assert every.estimate == every.upper == math.inf
    assert every.fisher_p == pytest.approx(2 / math.comb(10, 5))
    # At the limit, a table this extreme has a chance of 2.5%.
    assert scipy.stats.nchypergeom_fisher.pmf(5, 10, 5, 5, every.lower) == pytest.approx(0.025)
    assert math.isnan(none.wald_p) and math.isnan(every.wald_p)


def test_the_normal_divides_by_n():
    fit = stats.fit_distribution([2, 4, 4, 4, 5, 5, 7, 9])
    assert (fit.mean, fit.variance) == (5, 32 / 8)
    assert fit.log_likelihood == pytest.approx(-4 * math.log(2 * math.pi * 4) - 4)
    assert fit.aic == pytest.approx(4 - 2 * fit.log_likelihood)
    assert fit.distribution.cdf(5) == 0.5


@pytest.mark.parametrize(
    ("name", "values", "log_density"),
    [
        ("normal", A, scipy.stats.norm.logpdf),
        ("lognormal", np.exp(C), lambda x, m, s: scipy.stats.norm.logpdf(np.log(x), m, s) - C),
        ("exponential", np.exp(A), lambda x, rate: np.log(rate) - rate * x),
        ("gamma", np.exp(A), lambda x, shape, scale: scipy.stats.gamma.logpdf(x, shape, 0, scale)),
        ("poisson", np.floor(np.exp(A)), scipy.stats.poisson.logpmf),
        ("bernoulli", A > 0, lambda x, p: np.log(np.where(x, p, 1 - p))),
    ],
)
def test_a_fit_is_at_the_peak_of_its_likelihood(name, values, log_density):
    fit = stats.fit_distribution(values, name)
    best = np.array(list(fit.parameters.values()))
    assert fit.log_likelihood == pytest.approx(log_density(values, *best).sum())
    for nudge in np.vstack([np.diag(best), -np.diag(best)]) / 1000:
        assert log_density(values, *(best + nudge)).sum() < fit.log_likelihood


def test_no_events_give_a_rate_of_zero():
    assert stats.fit_distribution([0, 0, 0], "poisson")[:4] == ({"rate": 0}, 0, 0, 0)


@pytest.mark.parametrize("pooled", [True, False])
def test_two_samples_match_statsmodels(pooled):
    result = stats.t_test(A, B, equal_variance=pooled, null=0.3, level=0.9)
    peer, spread = CompareMeans.from_data(A, B), "pooled" if pooled else "unequal"
    assert result.estimate == pytest.approx(A.mean() - B.mean())
    expected = peer.ttest_ind(usevar=spread, value=0.3)
    assert (result.statistic, result.p_value, result.df) == pytest.approx(expected)
    assert (result.lower, result.upper) == pytest.approx(peer.tconfint_diff(0.1, usevar=spread))


def test_one_sample_and_pairs():
    result = stats.t_test([1, 2, 6], null=1)
    assert (result.estimate, result.df) == (3, 2)
    assert result.statistic == pytest.approx(2 / math.sqrt(7 / 3))
    paired = stats.t_test(A, C, paired=True, alternative="less")
    assert paired.p_value == pytest.approx(scipy.stats.ttest_rel(A, C, alternative="less").pvalue)
    assert paired.lower == -math.inf


@pytest.mark.parametrize("constant", [[5], [5, 5]])
def test_one_of_two_samples_may_be_constant(constant):
    n = len(constant)
    expected = 3 / math.sqrt(2 / (n + 1) * (1 / n + 1 / 3))
    assert stats.t_test(constant, [1, 2, 3]).statistic == pytest.approx(expected)


def test_anova_by_hand():
    result = stats.anova([1, 2, 3], [2, 3, 4], [6, 7, 8])
    assert result == pytest.approx((21, (1 + 21 / 3) ** -3, 2, 6, 42, 6))
    assert stats.anova([6, 1, 2, 7, 2, 3, 3, 4, 8], by=list("cabcababc")) == pytest.approx(result)


def test_the_t_test_and_anova_are_the_linear_model():
    table = pl.DataFrame({"y": np.r_[A, B, C], "group": np.repeat(list("abc"), [12, 17, 12])})
    model, result = hb.LinearRegression().fit(table, "y"), stats.anova(A, B, C)
    assert (result.statistic, result.p_value) == pytest.approx(
        (model.f_statistic_, model.f_p_value_)
    )
    two = table.filter(pl.col("group") != "c")
    slope = hb.LinearRegression().fit(two, "y").summary().row(1, named=True)
    test = stats.t_test(two["y"], by=two["group"])
    assert (-test.statistic, test.p_value) == pytest.approx((slope["statistic"], slope["p_value"]))


def test_impurity_by_hand():
    assert stats.impurity([1, 3]) == 1 - 1 / 16 - 9 / 16
    assert stats.impurity([1, 1, 2, 0], "entropy") == pytest.approx(1.5)
    assert stats.impurity([0.25, 0.75], "error") == 0.25
    assert stats.impurity([7] * 5) == pytest.approx(1 - 1 / 5)
    assert stats.information_gain([[4, 0], [0, 4]]) == 1
    assert stats.information_gain([[3, 1], [1, 3]], "gini") == 0.5 - 0.375
    assert stats.information_gain([[1, 2], [3, 6]]) == pytest.approx(0)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "error"])
def test_impurities_are_those_of_a_tree(criterion):
    tree = hb.DecisionTreeClassifier(criterion=criterion, min_samples_leaf=1, cp=0)
    nodes = tree.fit([[0]] * 4 + [[1]] * 6, list("aaababbbbb")).trees_to_frame()
    expected = [stats.impurity(counts, criterion) for counts in ([4, 6], [3, 1], [1, 5])]
    assert nodes["impurity"].to_list() == pytest.approx(expected)


@pytest.mark.parametrize("form", [list, tuple, pl.Series, pd.Series, pa.array])
def test_every_form_of_a_column_gives_the_same(form):
    a, b, p = A.tolist(), B.tolist(), [0.1, 0.7]
    assert stats.t_test(form(a), form(b)) == stats.t_test(A, B)
    assert stats.anova(form(a + b), by=form(["a"] * 12 + ["b"] * 17)) == stats.anova(A, B)
    assert stats.fit_distribution(form(a)).mean == A.mean()
    assert stats.odds(form(p)).tolist() == stats.odds(np.array(p)).tolist()
    assert stats.impurity(form([1, 3])) == 0.375


@pytest.mark.parametrize("form", [pl.DataFrame, pl.LazyFrame, pd.DataFrame, pa.table])
def test_every_form_of_a_table_gives_the_same(form):
    assert stats.odds_ratio(form({"ill": [23, 6], "well": [117, 210]})) == stats.odds_ratio(TABLE)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stats.odds(1.5), "from 0 to 1, but holds 1.5"),
        (lambda: stats.logit([0.5, None]), "probability has 1 missing value.*row 1"),
        (lambda: stats.odds_ratio([[1, -2], [3, 4]]), "column 1 of table has 1 negative"),
        (lambda: stats.odds_ratio([[1, 2], [None, 4]]), "column 0 of table has 1 missing"),
        (lambda: stats.odds_ratio([[1, 2, 3], [4, 5, 6]]), "2 rows of 2 counts"),
        (lambda: stats.odds_ratio([1, 2, 3, 4]), "rows of counts"),
        (lambda: stats.odds_ratio([[0.1, 0.2], [0.3, 0.4]]), "whole numbers"),
        (lambda: stats.odds_ratio([[0, 2], [0, 4]]), "column of zeros"),
        (lambda: stats.odds_ratio(TABLE, level=95), "level must be below 1"),
        (lambda: stats.fit_distribution([]), "values is empty"),
        (lambda: stats.fit_distribution([1, math.inf]), "infinite"),
        (lambda: stats.fit_distribution([3, 3]), "no maximum"),
        (lambda: stats.fit_distribution([1, 0], "gamma"), "above 0, but row 1"),
        (lambda: stats.fit_distribution([0, 0], "exponential"), "not all 0"),
        (lambda: stats.fit_distribution([1, 2], "cauchy"), "must be one of"),
        (lambda: stats.t_test(A, []), "second is empty"),
        (lambda: stats.t_test(pl.Series("dose", [1, None])), "'dose' has 1 missing"),
        (lambda: stats.t_test(["a", "b"]), "must be numeric"),
        (lambda: stats.t_test([1, 1], [2, 2]), "No sample varies"),
        (lambda: stats.t_test(A, B, paired=True), "12 and 17 values"),
        (lambda: stats.t_test(A, [1], equal_variance=False), "two values in each"),
        (lambda: stats.t_test([1, 2, 3], by=list("abc")), "two labels, but holds 3"),
        (lambda: stats.anova(A), "two groups or more"),
        (lambda: stats.anova(A, [], B), "sample 1 is empty"),
        (lambda: stats.anova(A, B, by=A), "divides one sample"),
        (lambda: stats.anova(A, by=["a"]), "1 labels for 12 values"),
        (lambda: stats.anova([1, 2], by=["a", None]), "by has 1 missing"),
        (lambda: stats.impurity([0, 0]), "empty node"),
        (lambda: stats.impurity([2, -1]), "negative"),
        (lambda: stats.information_gain([[1, 2], [0, 0]]), "row 1 of children is an empty child"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_sample_is_not_a_column_name():
    with pytest.raises(TypeError, match="first must be a list"):
        stats.t_test("height")
