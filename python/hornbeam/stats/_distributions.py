"""Distributions fitted by maximum likelihood."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.stats
from numpy.typing import NDArray

from hornbeam._base.settings import words
from hornbeam.stats._arguments import Floats, read_column


class FittedDistribution(NamedTuple):
    """The result of `fit_distribution`. `distribution` is SciPy's, with `cdf`, `ppf` and so on."""

    parameters: dict[str, float]
    mean: float
    variance: float
    log_likelihood: float
    aic: float
    distribution: Any


class _Family(NamedTuple):
    """`fit` gives the estimates in the order of `names`, and `freeze` takes them so."""

    names: tuple[str, ...]
    fit: Callable[[Floats], Sequence[float]]
    freeze: Callable[..., Any]
    support: str = "numbers"
    holds: Callable[[Floats], NDArray[np.bool_]] = np.isfinite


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
    x = read_column(values, "values").numbers()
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
