"""The kinds of value a setting can take. Each learner declares its settings with these."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np


class Kind(Protocol):
    def check(self, name: str, value: object) -> Any:
        """Return the value in its plain form, or raise an error that names the setting."""


@dataclass(frozen=True)
class Integer:
    """A whole number from `low` to `high`, both included."""

    low: int
    high: int = 2**31 - 1

    def check(self, name: str, value: object) -> int:
        problem = f"{name} must be an integer from {self.low:,} to {self.high:,}, not {value!r}."
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise TypeError(problem)
        if not self.low <= int(value) <= self.high:
            raise ValueError(problem)
        return int(value)


@dataclass(frozen=True)
class Real:
    """A finite number within the bounds that are given."""

    above: float = -math.inf
    at_least: float = -math.inf
    at_most: float = math.inf

    def check(self, name: str, value: object) -> float:
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(self._problem(name, value))
        try:
            number = float(value)
        except OverflowError:
            number = math.inf
        if not (self.above < number < math.inf and self.at_least <= number <= self.at_most):
            raise ValueError(self._problem(name, value))
        return number

    def _problem(self, name: str, value: object) -> str:
        bounds = {"above": self.above, "of at least": self.at_least, "at most": self.at_most}
        limits = " and".join(f" {word} {x:g}" for word, x in bounds.items() if math.isfinite(x))
        return f"{name} must be a finite number{limits}, not {value!r}."


class Marker:
    """A number that stands for a missing value. It may be NaN or infinite."""

    def check(self, name: str, value: object) -> float:
        if isinstance(value, float | np.floating) and not math.isfinite(value):
            return float(value)
        # It is matched in 32 bits.
        return Real(at_least=-3.4028235e38, at_most=3.4028235e38).check(name, value)


class Flag:
    """True or False."""

    def check(self, name: str, value: object) -> bool:
        if not isinstance(value, bool | np.bool_):
            raise TypeError(f"{name} must be True or False, not {value!r}.")
        return bool(value)


@dataclass(frozen=True)
class Choice:
    """One of a few words. `meanings` takes each accepted spelling to the plain one."""

    meanings: Mapping[str, str]

    def check(self, name: str, value: object) -> str:
        if isinstance(value, str) and value in self.meanings:
            return self.meanings[value]
        problem = f"{name} must be one of {', '.join(map(repr, self.meanings))}, not {value!r}."
        raise ValueError(problem) if isinstance(value, str) else TypeError(problem)


def words(*choices: str) -> Choice:
    return Choice({word: word for word in choices})


@dataclass(frozen=True)
class Several:
    """One value of a kind, or a list of them. They keep the spellings they were given in."""

    kind: Kind

    def check(self, name: str, value: object) -> list[Any]:
        values = list(value) if isinstance(value, list | tuple) else [value]
        if not values:
            raise ValueError(f"{name} is empty. Give at least one value, or leave it out.")
        for each in values:
            self.kind.check(name, each)
        return values


@dataclass(frozen=True)
class Setting:
    """What a setting accepts, and what it is when left at None."""

    kind: Kind
    default: object = None


def one_of(*choices: str) -> Setting:
    """A setting of a few words, which is the first by default."""
    return Setting(words(*choices), choices[0])


def given_settings(estimator: object, declared: Mapping[str, Setting]) -> dict[str, Any]:
    """Check the declared settings that are not None, and return them in plain form."""
    return {
        name: setting.kind.check(name, value)
        for name, setting in declared.items()
        if (value := getattr(estimator, name)) is not None
    }


def default_settings(declared: Mapping[str, Setting]) -> dict[str, Any]:
    return {name: setting.default for name, setting in declared.items()}


def resolve_seed(random_state: object) -> int:
    """Turn `random_state` into a seed. None draws from NumPy's global state, as in scikit-learn."""
    if random_state is None:
        return int(np.random.randint(2**31 - 1))  # noqa: NPY002
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    return Integer(0, 2**64 - 1).check("random_state", random_state)
