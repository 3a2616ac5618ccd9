"""Links, and the distributions of a generalised linear model (McCullagh and Nelder, 1989)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from hornbeam._base.settings import Real, words
from hornbeam._linear.columns import Floats
from hornbeam._linear.probabilities import logistic_terms

# Probabilities stay this far from 0 and 1, so that no variance is zero.
_EDGE = float(np.finfo(np.float64).eps)
# A mean under the log link stays this far from 0.
_TINY = 1e-100


class Link(NamedTuple):
    """Ties a mean to a score, which is linear in the columns."""

    name: str
    score: Callable[[Floats], Floats]
    mean: Callable[[Floats], Floats]
    # The mean's derivative, from the score and the mean.
    slope: Callable[[Floats, Floats], Floats]


LINKS = {
    link.name: link
    for link in (
        Link("identity", lambda m: m, lambda s: s, lambda s, m: np.ones_like(s)),
        Link("log", np.log, np.exp, lambda s, m: m),
        Link("logit", special.logit, special.expit, lambda s, m: m * (1 - m)),
        Link(
            "probit",
            special.ndtri,
            special.ndtr,
            lambda s, m: np.maximum(np.exp(-s * s / 2) / math.sqrt(2 * math.pi), _EDGE),
        ),
        Link(
            "cloglog",
            lambda m: np.log(-np.log1p(-m)),
            lambda s: -np.expm1(-np.exp(np.minimum(s, 700))),
            lambda s, m: np.maximum(np.exp(s - np.exp(np.minimum(s, 700))), _EDGE),
        ),
        Link("inverse", np.reciprocal, np.reciprocal, lambda s, m: -m * m),
        Link("sqrt", np.sqrt, np.square, lambda s, m: 2 * s),
    )
}

_POWERS = {"gaussian": 0.0, "binomial": None, "poisson": 1.0, "gamma": 2.0, "tweedie": 1.5}
# The first is the default.
_BINOMIAL_LINKS = ("logit", "probit", "cloglog", "log", "identity")
_GAUSSIAN_LINKS = ("identity", "log", "inverse", "sqrt")
_POSITIVE_LINKS = ("log", "identity", "inverse", "sqrt")


@dataclass(frozen=True)
class Family:
    """A distribution with a link. The variance is the mean to `power`, or None for the binomial."""

    name: str
    link: Link
    power: float | None

    @classmethod
    def named(cls, family: object, link: object = None, power: object = None) -> "Family":
        """Check the three settings."""
        name = words(*_POWERS).check("family", family)
        links = {"binomial": _BINOMIAL_LINKS, "gaussian": _GAUSSIAN_LINKS}.get(
            name, _POSITIVE_LINKS
        )
        chosen = links[0] if link is None else words(*links).check(f"link of a {name} model", link)
        if power is None:
            return cls(name, LINKS[chosen], _POWERS[name])
        if name != "tweedie":
            raise ValueError(f"power applies only to family='tweedie', not {name!r}. Leave it out.")
        return cls(name, LINKS[chosen], Real(at_least=1).check("power", power))

    @property
    def has_dispersion(self) -> bool:
        """Whether the variance has a factor to estimate."""
        return self.name not in ("binomial", "poisson")

    @property
    def is_linear(self) -> bool:
        return self.power == 0 and self.link.name == "identity"

    @property
    def is_canonical(self) -> bool:
        """Whether this is logistic or Poisson regression, with no other link."""
        return (self.power, self.link.name) in ((None, "logit"), (1, "log"))

    @cached_property
    def has_edge(self) -> bool:
        """Whether some finite scores give no possible mean."""
        with np.errstate(all="ignore"):
            return bool(np.isnan(self.means(np.array([-2.0, 2.0]))).any())

    def check_targets(self, y: Floats, weights: Floats | None, label: str) -> None:
        """A row without weight may hold anything."""
        if self.power is None:
            is_wrong, allowed = (
                (y < 0) | (y > 1),
                "from 0 to 1 (for counts, weigh shares by trials)",
            )
        elif self.power >= 2:
            is_wrong, allowed = y <= 0, "above 0"
        else:
            is_wrong, allowed = (y < 0) & (self.power > 0), "of at least 0"
        if weights is not None:
            is_wrong &= weights > 0
        if is_wrong.any():
            row = int(is_wrong.argmax())
            raise ValueError(
                f"{label} is {y[row]:g} in row {row:,}, but the {self.name} family needs values "
                f"{allowed}. Drop such rows, or choose another family."
            )

    def means(self, scores: Floats) -> Floats:
        """The means for fitting: NaN where the distribution has no such mean."""
        means = self.link.mean(scores)
        if self.power is None:
            if self.link.name in ("log", "identity"):
                means = np.where((means < 0) | (means > 1), np.nan, means)
            return np.clip(means, _EDGE, 1 - _EDGE)
        if self.link.name == "sqrt" or (self.power > 0 and self.link.name != "log"):
            return np.where(scores > 0, means, np.nan)
        return np.maximum(means, _TINY) if self.link.name == "log" else means

    def variance(self, means: Floats) -> Floats:
        return means * (1 - means) if self.power is None else means**self.power

    def deviances(self, y: Floats, means: Floats) -> Floats:
        """Each row's deviance, at weight 1."""
        power = self.power
        if power == 0:
            return (y - means) ** 2
        if power is None:
            return 2 * (_times_log_ratio(y, means) + _times_log_ratio(1 - y, 1 - means))
        if power == 1:
            return 2 * (_times_log_ratio(y, means) - (y - means))
        if power == 2:
            return 2 * ((y - means) / means - np.log(y / means))
        own = y ** (2 - power) / ((1 - power) * (2 - power))
        return 2 * (own + means ** (1 - power) * (means / (2 - power) - y / (1 - power)))

    def fixed_part(self, y: Floats) -> Floats:
        """The logarithms that the deviance needs at every step, of the target alone."""
        if self.is_canonical and self.power == 1:
            return np.asarray(np.log(y + (y == 0)))
        if self.link.name == "logit" and ((y > 0) & (y < 1)).any():
            return np.asarray(special.xlogy(y, y) + special.xlogy(1 - y, 1 - y))
        return np.broadcast_to(0.0, len(y))

    def assess(self, y: Floats, scores: Floats, fixed: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's deviance, followed by what `working` gives. `fixed` is `fixed_part(y)`."""
        if self.link.name == "logit":
            return logistic_terms(y, scores, fixed)
        if self.is_canonical:
            means = np.exp(scores)
            misses = y - means
            return 2 * (y * (fixed - scores) - misses), misses, means
        means = self.means(scores)
        return self.deviances(y, means), *self.working(y, scores, means)

    def working(self, y: Floats, scores: Floats, means: Floats) -> tuple[Floats, Floats]:
        """Each row's slope of the log-likelihood in its score, and its working weight."""
        slopes = self.link.slope(scores, means)
        ratios = slopes / self.variance(means)
        return (y - means) * ratios, slopes * ratios


def _times_log_ratio(y: Floats, means: Floats) -> Floats:
    # Where y is zero, so is the product, whatever the logarithm.
    return np.asarray(y * np.log((y + (y == 0)) / means))
