"""The statistics that go with trees and linear models: odds, tests, distributions and impurity."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.special
import scipy.stats
from numpy.typing import NDArray

from hornbeam._input import PerRow
from hornbeam._input.frames import as_frame, is_series
from hornbeam._input.per_row import read_per_row
from hornbeam._input.vectors import as_array
from hornbeam._settings import Flag, Real, words

__all__ = [
    "Anova",
    "FittedDistribution",
    "OddsRatio",
    "TTest",
    "anova",
    "fit_distribution",
    "impurity",
    "information_gain",
    "logit",
    "odds",
    "odds_ratio",
    "t_test",
]

_Floats = NDArray[np.float64]


class OddsRatio(NamedTuple):
    """The result of `odds_ratio`. `std_error` is that of `log_estimate`."""

    estimate: float
    log_estimate: float
    lower: float
    upper: float
    fisher_p: float
    chi_square_p: float
    wald_p: float
    std_error: float


class FittedDistribution(NamedTuple):
    """The result of `fit_distribution`. `distribution` is SciPy's, with `cdf`, `ppf` and so on."""

    parameters: dict[str, float]
    mean: float
    variance: float
    log_likelihood: float
    aic: float
    distribution: Any


class TTest(NamedTuple):
    """The result of `t_test`. `estimate` is the mean, or the first mean less the second."""

    estimate: float
    statistic: float
    df: float
    p_value: float
    lower: float
    upper: float


class Anova(NamedTuple):
    """The result of `anova`: F, its p-value, and the sums of squares behind it."""

    statistic: float
    p_value: float
    df_between: int
    df_within: int
    ss_between: float
    ss_within: float


def odds(probability: object) -> Any:
    """Turn probabilities into odds, p / (1 − p). A probability of 1 has infinite odds.

    Parameters
    ----------
    probability : number, array or series

    Returns
    -------
    float, or ndarray of the same shape

    Examples
    --------
    >>> from hornbeam import stats
    >>> stats.odds(0.75)
    3.0
    """
    p = _probabilities(probability)
    with np.errstate(divide="ignore"):
        return _plain(p / (1 - p))


def logit(probability: object) -> Any:
    """Turn probabilities into log odds. Those of 0 and 1 are infinite.

    Parameters
    ----------
    probability : number, array or series

    Returns
    -------
    float, or ndarray of the same shape

    Examples
    --------
    >>> from hornbeam import stats
    >>> stats.logit([0.5, 0.75]).round(3).tolist()
    [0.0, 1.099]
    """
    return _plain(scipy.special.logit(_probabilities(probability)))


def odds_ratio(table: object, *, level: float = 0.95, continuity: bool = True) -> OddsRatio:
    """Compare the odds in the first row of a 2 × 2 table with those in the second.

    Parameters
    ----------
    table : array or table of shape (2, 2)
        Counts [[a, b], [c, d]], whose odds ratio is (a / b) / (c / d).
    level : float, default 0.95
        The confidence of the interval.
    continuity : bool, default True
        Whether the chi-square test has Yates's correction, as in R and SciPy.

    Returns
    -------
    OddsRatio
        The tests are two-sided, and the interval is Wald's. With a zero cell the estimate is 0 or
        infinite and Wald's test does not exist: `wald_p` is NaN, and the interval is the exact one.

    Examples
    --------
    >>> from hornbeam import stats
    >>> result = stats.odds_ratio([[23, 117], [6, 210]])
    >>> round(result.estimate, 2), round(result.log_estimate, 2)
    (6.88, 1.93)
    """
    counts, level = _count_table(table, "table"), _level(level)
    if counts.shape != (2, 2):
        raise ValueError(f"table must have 2 rows of 2 counts, but has the shape {counts.shape}.")
    if (counts % 1).any():
        raise ValueError("table holds fractions, but the tests need counts. Pass whole numbers.")
    if not (counts.any(axis=0).all() and counts.any(axis=1).all()):
        raise ValueError(
            "table has a row or a column of zeros, so its odds ratio is 0 / 0. "
            "Both groups and both outcomes must occur."
        )
    (a, b), (c, d) = counts
    with np.errstate(divide="ignore"):
        estimate, error = a * d / (b * c), math.sqrt((1 / counts).sum())
        log = np.log(estimate)
    whole = counts.astype(np.int64)
    if counts.all():
        lower, upper = np.exp(scipy.stats.norm.interval(level, log, error))
        wald_p = 2 * scipy.stats.norm.sf(abs(log) / error)
    else:
        lower, upper = scipy.stats.contingency.odds_ratio(whole).confidence_interval(level)
        wald_p = math.nan
    fisher = scipy.stats.fisher_exact(whole)
    chi_square = scipy.stats.chi2_contingency(counts, Flag().check("continuity", continuity))
    fields = estimate, log, lower, upper, fisher.pvalue, chi_square.pvalue, wald_p, error
    return OddsRatio(*map(float, fields))


class _Family(NamedTuple):
    """`fit` gives the estimates in the order of `names`, and `freeze` takes them so."""

    names: tuple[str, ...]
    fit: Callable[[_Floats], Sequence[float]]
    freeze: Callable[..., Any]
    support: str = "numbers"
    holds: Callable[[_Floats], NDArray[np.bool_]] = np.isfinite


_FAMILIES = {
    "normal": _Family(("mean", "std"), scipy.stats.norm.fit, scipy.stats.norm),
    "lognormal": _Family(
        ("log_mean", "log_std"),
        lambda x: scipy.stats.norm.fit(np.log(x)),
        lambda mean, std: scipy.stats.lognorm(std, scale=math.exp(mean)),
        "values above 0",
        lambda x: x > 0,
    ),
    "exponential": _Family(
        ("rate",),
        lambda x: [1 / x.mean()],
        lambda rate: scipy.stats.expon(scale=1 / rate),
        "values of at least 0, and not all 0",
        lambda x: (x >= 0) & x.any(),
    ),
    "gamma": _Family(
        ("shape", "scale"),
        lambda x: scipy.stats.gamma.fit(x, floc=0)[::2],
        lambda shape, scale: scipy.stats.gamma(shape, scale=scale),
        "values above 0",
        lambda x: x > 0,
    ),
    "poisson": _Family(
        ("rate",),
        lambda x: [x.mean()],
        scipy.stats.poisson,
        "whole numbers of at least 0",
        lambda x: (x >= 0) & (x % 1 == 0),
    ),
    "bernoulli": _Family(
        ("probability",),
        lambda x: [x.mean()],
        scipy.stats.bernoulli,
        "values of 0 or 1",
        lambda x: (x == 0) | (x == 1),
    ),
}


def fit_distribution(values: object, distribution: str = "normal") -> FittedDistribution:
    """Fit a distribution by maximum likelihood. So the normal's variance divides by n.

    Parameters
    ----------
    values : list, array or series
    distribution : {"normal", "lognormal", "exponential", "gamma", "poisson", "bernoulli"}

    Returns
    -------
    FittedDistribution

    Examples
    --------
    >>> from hornbeam import stats
    >>> stats.fit_distribution([2, 4, 4, 4, 5, 5, 7, 9]).parameters
    {'mean': 5.0, 'std': 2.0}
    """
    family = _FAMILIES[words(*_FAMILIES).check("distribution", distribution)]
    x = _column(values, "values").numbers()
    if len(outside := np.flatnonzero(~family.holds(x))):
        raise ValueError(
            f"The {distribution} distribution needs {family.support}, but row {outside[0]:,} of "
            f"values is {x[outside[0]]:g}. Choose another distribution."
        )
    if len(family.names) > 1 and np.ptp(x) == 0:
        raise ValueError(
            f"Every value is {x[0]:g}, so the {distribution} likelihood has no maximum. "
            "Pass at least two different values."
        )
    parameters = dict(zip(family.names, map(float, family.fit(x)), strict=True))
    fitted = family.freeze(*parameters.values())
    log_density = fitted.logpmf if hasattr(fitted.dist, "logpmf") else fitted.logpdf
    likelihood = float(log_density(x).sum())
    with np.errstate(divide="ignore", invalid="ignore"):  # SciPy computes the skewness as well.
        mean, variance = map(float, fitted.stats())
    aic = 2 * (len(parameters) - likelihood)
    return FittedDistribution(parameters, mean, variance, likelihood, aic, fitted)


def t_test(
    first: object,
    second: object = None,
    *,
    by: object = None,
    paired: bool = False,
    equal_variance: bool = True,
    null: float = 0.0,
    alternative: str = "two-sided",
    level: float = 0.95,
) -> TTest:
    """Test a mean, or the difference between two, by Student's t.

    Parameters
    ----------
    first, second : list, array or series
        One sample, or two.
    by : list, array or series, optional
        In place of `second`: one of two labels for each value. The label that sorts first marks
        the first sample.
    paired : bool, default False
        Whether the samples match row by row, so that their differences are tested.
    equal_variance : bool, default True
        Whether two samples share one variance, as in a linear model. False is Welch's test.
    null : float, default 0
        The mean or the difference under the null hypothesis.
    alternative : {"two-sided", "less", "greater"}
    level : float, default 0.95
        The confidence of the interval.

    Returns
    -------
    TTest

    Examples
    --------
    >>> from hornbeam import stats
    >>> result = stats.t_test([5, 6, 7], [1, 2, 3])
    >>> result.estimate, round(result.statistic, 3), round(result.p_value, 3)
    (4.0, 4.899, 0.008)
    """
    given = {"first": first} if second is None else {"first": first, "second": second}
    samples, null = _samples(given, by), Real().check("null", null)
    pooled = Flag().check("equal_variance", equal_variance)
    words("two-sided", "less", "greater").check("alternative", alternative)
    if by is not None and len(samples) != 2:
        raise ValueError(f"by must hold two labels, but holds {len(samples)}. For more, use anova.")
    if Flag().check("paired", paired):
        if len(samples) != 2 or len(samples[0]) != len(samples[1]):
            sizes = " and ".join(f"{len(each):,}" for each in samples)
            raise ValueError(f"paired needs two samples of one length, but got {sizes} values.")
        samples = [samples[0] - samples[1]]
    _refuse_constant(samples)
    if not pooled and min(map(len, samples)) < 2:
        raise ValueError("Welch's test needs two values in each sample. Pass equal_variance=True.")

    estimate = samples[0].mean() - sum(each.mean() for each in samples[1:])
    with warnings.catch_warnings():
        if not all(np.ptp(each) for each in samples):
            # SciPy takes one constant sample beside a varying one for a loss of precision.
            warnings.filterwarnings("ignore", "Precision loss", RuntimeWarning)
        if len(samples) == 1:
            test = scipy.stats.ttest_1samp(samples[0] - null, 0, alternative=alternative)
        else:
            test = scipy.stats.ttest_ind(
                samples[0] - null, samples[1], equal_var=pooled, alternative=alternative
            )
    lower, upper = np.add(test.confidence_interval(_level(level)), null)
    return TTest(*map(float, (estimate, test.statistic, test.df, test.pvalue, lower, upper)))


def anova(*samples: object, by: object = None) -> Anova:
    """Test whether several groups have one mean, by one-way analysis of variance.

    For several factors or covariates, use `LinearRegression.anova`.

    Parameters
    ----------
    *samples : list, array or series
        The values of each group. With `by`, all the values as one sample.
    by : list, array or series, optional
        The group of each value.

    Returns
    -------
    Anova

    Examples
    --------
    >>> from hornbeam import stats
    >>> result = stats.anova([1, 2, 3], [2, 3, 4], [6, 7, 8])
    >>> result.ss_between, result.ss_within, round(result.statistic, 3)
    (42.0, 6.0, 21.0)
    """
    groups = _samples({f"sample {at}": each for at, each in enumerate(samples)}, by)
    if len(groups) < 2:
        raise ValueError(
            f"anova needs two groups or more, but has {len(groups)}. Pass a sample for each "
            "group, or one sample and its groups as by=."
        )
    _refuse_constant(groups)
    test, everything = scipy.stats.f_oneway(*groups), np.concatenate(groups)
    mean = everything.mean()
    return Anova(
        float(test.statistic),
        float(test.pvalue),
        len(groups) - 1,
        len(everything) - len(groups),
        math.fsum(len(group) * (group.mean() - mean) ** 2 for group in groups),
        math.fsum(len(group) * group.var() for group in groups),
    )


_IMPURITIES: dict[str, Callable[[_Floats], Any]] = {
    "gini": lambda shares: 1 - np.sum(shares**2),
    "entropy": lambda shares: scipy.stats.entropy(shares, base=2),
    "error": lambda shares: 1 - shares.max(),
}


def impurity(counts: object, criterion: str = "gini") -> float:
    """Measure how mixed the classes of a node are.

    Parameters
    ----------
    counts : list, array or series
        The count, weight or share of each class. These are not the rows' labels.
    criterion : {"gini", "entropy", "error"}
        1 − Σp², −Σp·log₂p, or 1 − max p.

    Returns
    -------
    float

    Examples
    --------
    >>> from hornbeam import stats
    >>> stats.impurity([3, 1]), stats.impurity([2, 2], "entropy")
    (0.375, 1.0)
    """
    measure = _IMPURITIES[words(*_IMPURITIES).check("criterion", criterion)]
    amounts = _column(counts, "counts").amounts()
    if not amounts.any():
        raise ValueError("counts are all 0, and an empty node has no impurity. Count some rows.")
    return float(measure(amounts / amounts.sum()))


def information_gain(children: object, criterion: str = "entropy") -> float:
    """Subtract the size-weighted impurity of a split's children from their parent's.

    Parameters
    ----------
    children : array or table of shape (n_children, n_classes)
        The count of each class in each child. The parent is their sum.
    criterion : {"entropy", "gini", "error"}

    Returns
    -------
    float

    Examples
    --------
    >>> from hornbeam import stats
    >>> round(stats.information_gain([[2, 3], [4, 0], [3, 2]]), 3)
    0.247
    """
    counts = _count_table(children, "children")
    sizes = counts.sum(axis=1)
    if not sizes.all():
        raise ValueError(f"row {sizes.argmin()} of children is an empty child. Leave it out.")
    after = np.average([impurity(child, criterion) for child in counts], weights=sizes)
    # Every impurity is concave, so a gain below zero is rounding.
    return max(0.0, impurity(counts.sum(axis=0), criterion) - float(after))


def _column(values: Any, name: str) -> PerRow:
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise TypeError(f"{name} must be a list, an array or a series, not {values!r}.")
    if len(values) == 0:
        raise ValueError(f"{name} is empty. Pass at least one value.")
    return read_per_row(name, values, len(values))


def _samples(given: Mapping[str, object], by: object) -> list[_Floats]:
    samples = [_column(values, name).numbers() for name, values in given.items()]
    if by is None:
        return samples
    if len(samples) != 1:
        raise ValueError(f"by divides one sample into groups, but {len(samples)} are given.")
    labels = _column(by, "by")
    if len(labels) != len(samples[0]):
        raise ValueError(f"by has {len(labels):,} labels for {len(samples[0]):,} values.")
    labels.refuse_missing()
    _, codes, sizes = np.unique(labels.values, return_inverse=True, return_counts=True)
    return np.split(samples[0][np.argsort(codes, kind="stable")], np.cumsum(sizes)[:-1])


def _refuse_constant(samples: Sequence[_Floats]) -> None:
    if not any(np.ptp(each) for each in samples):
        raise ValueError(
            "No sample varies, so there is no noise to judge a mean against. "
            "Some sample needs two different values."
        )


def _count_table(table: object, name: str) -> _Floats:
    if (frame := as_frame(table)) is not None:
        frame.load(frame.names)
        columns = [PerRow(frame.vector(each), f"column {each!r} of {name}") for each in frame.names]
    else:
        array = as_array(table, name)
        by_column = list(array.T) if array.ndim == 2 else []
        columns = [_column(each, f"column {at} of {name}") for at, each in enumerate(by_column)]
    if not columns or len(columns[0]) == 0:
        raise ValueError(f"{name} must be rows of counts, such as [[23, 117], [6, 210]].")
    return np.column_stack([column.amounts() for column in columns])


def _probabilities(given: Any) -> _Floats:
    values = given if is_series(given) else as_array(given, "probability")
    shape = (len(values),) if is_series(given) else values.shape
    if 0 in shape:
        return np.zeros(shape)
    p = _column(values if len(shape) == 1 else values.reshape(-1), "probability").numbers()
    if len(outside := p[(p < 0) | (p > 1)]):
        raise ValueError(f"probability must be from 0 to 1, but holds {outside[0]:g}.")
    return p.reshape(shape)


def _plain(values: Any) -> Any:
    return values if np.ndim(values) else float(values)


def _level(level: object) -> float:
    checked = Real(above=0).check("level", level)
    if checked >= 1:
        raise ValueError(f"level must be below 1, such as 0.95, not {level!r}.")
    return checked
