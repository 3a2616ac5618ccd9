"""Tests of means: Student's t and the one-way analysis of variance."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy.stats

from hornbeam._base.settings import Flag, Real, words
from hornbeam.stats._arguments import Floats, check_level, read_column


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
    lower, upper = np.add(test.confidence_interval(check_level(level)), null)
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


def _samples(given: Mapping[str, object], by: object) -> list[Floats]:
    samples = [read_column(values, name).numbers() for name, values in given.items()]
    if by is None:
        return samples
    if len(samples) != 1:
        raise ValueError(f"by divides one sample into groups, but {len(samples)} are given.")
    labels = read_column(by, "by")
    if len(labels) != len(samples[0]):
        raise ValueError(f"by has {len(labels):,} labels for {len(samples[0]):,} values.")
    labels.refuse_missing()
    _, codes, sizes = np.unique(labels.values, return_inverse=True, return_counts=True)
    return np.split(samples[0][np.argsort(codes, kind="stable")], np.cumsum(sizes)[:-1])


def _refuse_constant(samples: Sequence[Floats]) -> None:
    if not any(np.ptp(each) for each in samples):
        raise ValueError(
            "No sample varies, so there is no noise to judge a mean against. "
            "Some sample needs two different values."
        )
