"""Kaplan and Meier's estimate of survival, and the integrated Brier score."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._base.baseline import Baseline
from hornbeam._input.durations import unpack
from hornbeam._input.problem import RowSet
from hornbeam._metrics.custom import Scorer
from hornbeam._metrics.quantiles import weighted_quantiles
from hornbeam._validation.repeats import ordered_sum

_Floats = NDArray[np.float64]

# The Brier score is integrated between these quantiles of the times, as the ends have few rows.
_SPAN, _N_TIMES = (0.1, 0.9), 50


def kaplan_meier(
    targets: _Floats, weights: _Floats | None, *, of_censoring: bool = False
) -> tuple[_Floats, _Floats]:
    """The distinct times, and the chance of no event up to and including each.

    For the chance of not being censored, the events at a time are taken to come first.
    """
    times, is_event, _ = unpack(targets)
    weights = np.ones(len(times)) if weights is None else weights
    distinct, places = np.unique(times, return_inverse=True)
    events, censored = (np.bincount(places, weights * own) for own in (is_event, ~is_event))
    later = np.append(np.cumsum((events + censored)[:0:-1])[::-1], 0)
    lost, left = (censored, later) if of_censoring else (events, later + censored)
    return distinct, np.cumprod(np.divide(left, left + lost, np.ones(len(left)), where=lost > 0))


def brier_times(targets: _Floats, weights: _Floats | None) -> _Floats:
    ends = weighted_quantiles(unpack(targets)[0], weights, _SPAN)
    return np.linspace(ends[0], ends[1], _N_TIMES)


def integrated_brier(
    survival: _Floats, times: _Floats, targets: _Floats, weights: _Floats | None
) -> float:
    """The mean squared error of `survival`, with a column for each of evenly spaced `times`."""
    weights = np.ones(len(targets)) if weights is None else weights
    scores = [ordered_sum(weights * own) for own in brier_errors(survival, times, targets, weights)]
    trapezia = np.add(scores[:-1], scores[1:]) / 2
    return ordered_sum(trapezia) / len(trapezia) / ordered_sum(weights)


def brier_errors(
    survival: _Floats, times: _Floats, targets: _Floats, weights: _Floats
) -> Iterator[_Floats]:
    """For each time, the rows' squared errors.

    A row whose state is known counts also for those censored before it (Graf and others, 1999).
    """
    observed, is_event, _ = unpack(targets)
    steps, chances = kaplan_meier(targets, weights, of_censoring=True)
    factors = np.append(1, np.divide(1, chances, np.zeros(len(chances)), where=chances > 0))
    of_event = is_event * factors[np.searchsorted(steps, observed, "left")]
    of_survivor = factors[np.searchsorted(steps, times, "right")]
    for time, factor, own in zip(times, of_survivor, survival.T, strict=True):
        yield np.where(observed > time, factor * (1 - own) ** 2, of_event * own**2)


def brier_scorer(rows: RowSet, settings: Mapping[str, Any]) -> Scorer:
    """Scores an evaluation set's risks between rounds. Cox's baseline is then that of the set."""
    targets, weights = rows.outcomes()
    times = brier_times(targets, weights)

    def score(risks: _Floats) -> float:
        if scale := settings["aft_loss_distribution_scale"]:
            baseline = Baseline(settings["aft_loss_distribution"], scale)
        else:
            baseline = Baseline.of_cox(risks, targets, weights)
        return integrated_brier(baseline.survival(risks, times), times, targets, weights)

    return score


def no_pair(targets: _Floats) -> str | None:
    """Why Harrell's C is undefined on these targets, if it is."""
    times, is_event, starts = unpack(targets)
    first, is_exact = times[is_event].min(initial=np.inf), is_event & (starts == times)
    if ((starts > first) | (~is_exact & (starts == first))).any():
        return None
    return "no row is known to have outlasted another's event"


def inexact(targets: _Floats) -> str | None:
    """Why a metric of exact times is undefined on these targets, if it is."""
    times, _, starts = unpack(targets)
    return "it needs the exact time of each event" if (starts < times).any() else None


def aft_record(settings: Mapping[str, Any]) -> dict[str, object]:
    """The core's form of the likelihood of accelerated failure time."""
    aft = {
        "distribution": settings.get("aft_loss_distribution") or "normal",
        "scale": settings["aft_loss_distribution_scale"],
        "predicts_time": settings.get("objective") == "xgboost_aft",
    }
    return {"mean": {"aft": aft}}
