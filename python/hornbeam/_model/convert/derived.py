"""Derived columns as formulas. Each matches `src/data/derived` bit for bit."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hornbeam._model.convert.formula import (
    WHOLE_LIMIT,
    Formula,
    apply,
    clamp,
    if_less,
    if_missing,
    lookup,
    ratio,
    refusal,
    steps,
    total,
)

_DAY = 86_400
# The Gregorian calendar repeats every 400 years.
_ERA_DAYS = 146_097
# A zone's offsets cover these eras, counted from 1970. A date beyond them moves into them.
_ERAS = (-2, 1)


class Features(Protocol):
    names: list[str]

    def number(self, at: int) -> Formula: ...
    def coded(self, at: int, codes: Sequence[float], missing: float) -> Formula: ...


def derive(item: tuple[Any, ...], features: Features) -> list[Formula]:
    """The columns of one of the core's items."""
    number: Callable[[int], Formula] = features.number
    match item:
        case "ratio", a, b:
            column = ratio(number(a), number(b))
        case "product", a, b:
            column = number(a) * number(b)
        case "difference", a, b:
            column = number(a) - number(b)
        case "linear", terms:
            column = total(
                if_missing(number(at), 0, (clamp(number(at), low, high) - centre) * weight)
                for at, low, high, centre, weight in terms
            )
        case "calendar", at, part, (changes, offsets):
            column = _calendar(number(at), part, changes, offsets)
        case "lookup", digits, keys, values, default:
            key, keys = _key(digits, features), keys.astype(np.float64)
            columns = values.reshape(len(keys), len(default)).T
            return [lookup(key, keys, v, d, d) for v, d in zip(columns, default, strict=True)]
        case "text", at:
            raise refusal(
                f"it reads the words of column {features.names[at]!r}, and no standard "
                "operator splits text in the same way. Fit with text_features=[], and without "
                "'text' in derived_columns."
            )
        case _:
            raise AssertionError(f"no formula for {item[0]!r}")
    return [apply("nan_as_missing", column)]


def _key(digits: list[Any], features: Features) -> Formula:
    stride = math.prod(radix for _, radix, _, _ in digits)
    if stride > WHOLE_LIMIT:
        names = ", ".join(repr(features.names[at]) for at, *_ in digits)
        raise refusal(
            f"the statistics of {names} have more than 2**53 combinations. Fit with a list of "
            "derived_columns that leaves them out."
        )
    terms = []
    for at, radix, edges, codes in digits:
        if edges is None:
            digit = features.coded(at, codes, radix - 1)
        else:
            value = features.number(at)
            digit = if_missing(value, radix - 1, steps(value, edges, np.arange(radix - 1)))
        stride //= radix
        terms.append(digit * stride)
    return total(terms)


def _calendar(instant: Formula, part: str, changes: list[int], offsets: list[int]) -> Formula:
    seconds = apply("floor", instant)
    era = seconds // (_ERA_DAYS * _DAY)
    near = seconds - (era - clamp(era, *_ERAS)) * (_ERA_DAYS * _DAY)
    local = seconds + steps(near, changes, offsets)
    if part == "time of day":
        return local % _DAY / 3600
    if part == "hour":
        return local % _DAY // 3600
    days = local // _DAY
    if part == "weekday":
        # 1970 began on a Thursday.
        return (days + 3) % 7 + 1
    day_of_era = days % _ERA_DAYS
    firsts = _days_to(np.datetime64("1970") + np.arange(401).astype("m8[Y]"))
    if part == "year":
        return days // _ERA_DAYS * 400 + steps(day_of_era, firsts[1:-1], 1970 + np.arange(400))
    day = day_of_era - steps(day_of_era, firsts[1:-1], firsts[:-1])
    if part == "day of year":
        return day + 1
    # Every year is counted as a leap year, by skipping 29 February where there is none.
    skipped = steps(day_of_era, firsts[1:-1], 366 - np.diff(firsts))
    day = if_less(day, 59, day, day + skipped)
    months = _days_to(np.datetime64("1972-01") + np.arange(12).astype("m8[M]")) - firsts[2]
    if part == "day of month":
        return day - steps(day, months[1:], months - 1)
    assert part == "month", f"no formula for {part!r}"
    # Adding 0 × the day keeps a missing date missing.
    return steps(day, months[1:], 1 + np.arange(12)) + day * 0


def _days_to(dates: NDArray[np.datetime64]) -> NDArray[np.int64]:
    return dates.astype("datetime64[D]").astype(np.int64)
