"""Functions that the booster calls after each round."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Callback = Callable[[int, dict[str, dict[str, float]]], object]


class Callbacks:
    """One function of the round and its metrics, or a list of them."""

    def check(self, name: str, value: Any) -> list[Callback]:
        callbacks = list(value) if isinstance(value, list | tuple) else [value]
        for each in callbacks:
            if not _takes_two_arguments(each):
                raise TypeError(f"{name} must hold functions of (round, metrics), not {each!r}.")
        return callbacks


def _takes_two_arguments(function: Any) -> bool:
    try:
        inspect.signature(function).bind(0, {})
    except TypeError:
        return False
    except ValueError:  # A compiled function need not declare its arguments.
        pass
    return True


def by_name(metrics: Sequence[str], sets: Sequence[Sequence[Any]]) -> dict[str, dict[str, Any]]:
    """Key values that are listed by evaluation set and metric as `evals_result_` does."""
    return {
        f"validation_{position}": dict(zip(metrics, values, strict=True))
        for position, values in enumerate(sets)
    }


def logger(period: int) -> Callback:
    """A callback that prints the metrics of every so many rounds."""

    def log(round_: int, metrics: dict[str, dict[str, float]]) -> None:
        if round_ % period == 0:
            cells = (f"{on}-{k}:{v:.5f}" for on, own in metrics.items() for k, v in own.items())
            print(f"[{round_}]", *cells, sep="\t", flush=True)

    return log


def ask_to_stop(
    callbacks: Sequence[Callback], round_: int, metrics: Sequence[str], latest: list[list[float]]
) -> bool:
    """Call every callback. Only True stops, and not, say, the count that `file.write` returns."""
    answers = [callback(round_, by_name(metrics, latest)) for callback in callbacks]
    return any(answer is True or answer is np.True_ for answer in answers)
