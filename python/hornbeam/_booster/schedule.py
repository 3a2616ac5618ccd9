"""A learning rate that changes from round to round."""

from typing import Any

from hornbeam._base.settings import Real
from hornbeam._booster.features import is_collection

_RATE = Real(above=0)


class Rate:
    """One rate, a list with one for each round, or a function of the round."""

    def check(self, name: str, value: Any) -> Any:
        if callable(value):
            return value
        if is_collection(value):
            return [_RATE.check(name, each) for each in value]
        return _RATE.check(name, value)


def is_schedule(rate: object) -> bool:
    return callable(rate) or isinstance(rate, list)


def listed_rates(schedule: Any, first: int, n_rounds: int) -> list[float]:
    """The rate of each new round. A function counts the rounds from `first`, as callbacks do."""
    if callable(schedule):
        rounds = range(first, first + n_rounds)
        return [_RATE.check(f"learning_rate({at})", schedule(at)) for at in rounds]
    if len(schedule) < n_rounds:
        raise ValueError(
            f"learning_rate lists {len(schedule):,} rates for {n_rounds:,} rounds. "
            "Give one for each round."
        )
    return list(schedule[:n_rounds])
