"""Odds, log odds and the odds ratio."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.special
import scipy.stats

from hornbeam._base.settings import Flag
from hornbeam._input.frames import is_series
from hornbeam._input.vectors import as_array
from hornbeam.stats._arguments import Floats, check_level, read_column, read_counts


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
    counts, level = read_counts(table, "table"), check_level(level)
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


def _probabilities(given: Any) -> Floats:
    values = given if is_series(given) else as_array(given, "probability")
    shape = (len(values),) if is_series(given) else values.shape
    if 0 in shape:
        return np.zeros(shape)
    p = read_column(values if len(shape) == 1 else values.reshape(-1), "probability").numbers()
    if len(outside := p[(p < 0) | (p > 1)]):
        raise ValueError(f"probability must be from 0 to 1, but holds {outside[0]:g}.")
    return p.reshape(shape)


def _plain(values: Any) -> Any:
    return values if np.ndim(values) else float(values)
