"""Caps the few targets or weights that lie so far out that a fit would learn little else."""

import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from hornbeam import _core
from hornbeam._booster.binned_sample import NO_CAPS, RowSample, draw_sample
from hornbeam._booster.job import Job
from hornbeam._booster.objectives import Loss
from hornbeam._booster.settings import stored_bins
from hornbeam._input.problem import RowSet

# Distinct values from one end inwards, each with its number of rows. The low end's are negated.
_End = list[tuple[float, int]]
_Bounds = tuple[float, float]

# More distinct values than this are a tail, not outliers. One value in many rows is a sentinel.
_MOST_VALUES = 10
_ROWS_FOR_A_SENTINEL, _VARIED_FOR_A_SENTINEL = 20, 3
# A value counts as one outlier in so many rows, to allow for copies.
_ROWS_OF_AN_OUTLIER = 3
_ROWS_FOR_AN_OUTLIER, _ROWS_FOR_A_VAST_OUTLIER = 15, 3
# Gaps between outliers and the other targets, as multiples of the range of those others.
_LEAST_GAP, _LEAST_GAP_OF_SENTINELS, _VAST_GAP = 3, 8, 100
# An isolated weight is this many times the next, and outweighs all the others twice over.
_LEAST_WEIGHT_RATIO = 10_000
# Extreme targets are signal if they cluster in a feature with a p-value below this.
_COINCIDENCE = 0.001
# A sample has all of so many outliers, and otherwise its share of them.
_MOST_GATHERED = 1000


def cap_outliers(loss: Loss, job: Job) -> Loss:
    """Clip each outlier to the most extreme ordinary value, and warn of its row."""
    problem = loss.problem
    objective = job.given.get("objective")
    weights, *ends = _extremes(problem.training, job)
    # A ranker's queries each have a scale of their own, and so may a custom loss's targets.
    # Cox's loss reads only the order of the times.
    if problem.training.groups is not None or callable(objective) or objective == "cox":
        ends = []
    if loss.is_survival:
        # Only the time can be an outlier.
        ends[2:] = [end[:1] for end in ends[2:]]
    training, n_rows = problem.training, _count(problem.training, job)
    options = [list(_isolating(*pair, n_rows)) for pair in zip(ends[::2], ends[1::2], strict=True)]
    gathered = [next(bounds for bounds, n in each if n <= _MOST_GATHERED) for each in options]
    caps = {"targets": gathered, "weight": _weight_cap(weights, n_rows)}
    capped: list[list[Any]] = []
    if caps["weight"] is not None or any(len(each) > 1 for each in options):
        sample = draw_sample(problem, stored_bins(job.given), job.threads, job.cluster.peers, caps)
        check = _Check(sample, has_log_link=loss.properties["link"] == "Log")
        caps["targets"] = [check.choose(at, each) for at, each in enumerate(options)]
        if capped := _report(sample, caps):
            training = training.capped(caps)
    evaluation = [_capped_set(rows, at, caps, job) for at, rows in enumerate(problem.evaluation)]
    problem = replace(problem, training=training, evaluation=evaluation)
    return replace(loss, problem=problem, caps=capped)


def _count(rows: RowSet, job: Job) -> int:
    return _core.count_weighted(rows.native, job.threads, job.cluster.peers)


def _extremes(rows: RowSet, job: Job) -> list[_End]:
    return _core.extremes(rows.native, _MOST_VALUES + 1, job.threads, job.cluster.peers)


def _isolating(high: _End, low: _End, n_rows: int) -> Iterator[tuple[_Bounds, int]]:
    """Each bound with only isolated values beyond it, and their rows. The last clips nothing."""
    # Among rows that are nearly all zero, the few others are the whole signal.
    n_varied = n_rows - max(count for _, count in high + low)
    pairs = itertools.product(range(len(high)), range(len(low)))
    for n_high, n_low in sorted(pairs, key=sum, reverse=True):
        width = high[n_high][0] + low[n_low][0]
        gaps = [end[n - 1][0] - end[n][0] for end, n in ((high, n_high), (low, n_low)) if n]
        n_beyond = sum(count for _, count in high[:n_high] + low[:n_low])
        least, most = _LEAST_GAP, n_varied / _ROWS_FOR_AN_OUTLIER
        if len(gaps) == 1 == n_high + n_low and gaps[0] > _VAST_GAP * width:
            most = max(most, n_varied / _ROWS_FOR_A_VAST_OUTLIER)
        if n_beyond > _ROWS_OF_AN_OUTLIER * (n_high + n_low):
            least = _LEAST_GAP_OF_SENTINELS
            most = min(n_rows / _ROWS_FOR_A_SENTINEL, n_varied / _VARIED_FOR_A_SENTINEL)
        if not gaps or (width > 0 and min(gaps) > least * width and n_beyond <= most):
            yield (-low[n_low][0], high[n_high][0]), n_beyond


def _weight_cap(weights: _End, n_rows: int) -> float | None:
    ratio, most = max(_LEAST_WEIGHT_RATIO, 2 * n_rows), n_rows // _ROWS_FOR_AN_OUTLIER
    n_heavy, cap = 0, None
    for (heavy, count), (lighter, _) in itertools.pairwise(weights):
        n_heavy += count
        if heavy >= ratio * lighter and n_heavy <= min(most, _MOST_VALUES):
            cap = lighter
    return cap


@dataclass(frozen=True)
class _Check:
    """Looks for what would make an isolated target an ordinary one."""

    sample: RowSample
    has_log_link: bool

    def choose(self, target: int, options: Sequence[tuple[_Bounds, int]]) -> _Bounds:
        values = _column(self.sample.rows.targets, target)

        def holds(bounds: _Bounds) -> bool:
            ends = [(values < bounds[0], -1), (values > bounds[1], 1)]
            return all(self._are_outliers(target, *end) for end in ends if end[0].any())

        return next(bounds for bounds, _ in options if holds(bounds))

    def _are_outliers(self, target: int, is_beyond: NDArray[np.bool_], sign: int) -> bool:
        rows = self.sample.rows
        if rows.offsets is not None:
            values, offsets = _column(rows.targets, target), _column(rows.offsets, target)
            if self.has_log_link:
                values = _core.logarithms(np.maximum(values, np.finfo(float).tiny))
            rates = sign * (values - offsets)
            if rates[is_beyond].min() <= rates[~is_beyond].max(initial=-np.inf):
                return False
        features = [at for at in range(rows.schema.width) if at not in self.sample.ids]
        columns = [np.nan_to_num(rows.table.values(at), nan=np.inf) for at in features]
        # Copies of a row are no evidence that its features matter.
        places = np.flatnonzero(is_beyond)
        records = np.column_stack([0 * places, *(column[places] for column in columns)])
        places = places[np.unique(records, axis=0, return_index=True)[1]]
        categories = {at for at, count in enumerate(rows.schema.n_levels) if count is not None}
        chances = (
            _chance_of_gathering(column, column[places], at not in categories)
            for at, column in zip(features, columns, strict=True)
        )
        return min(chances, default=1) * len(features) >= _COINCIDENCE


def _chance_of_gathering(values: NDArray[Any], own: NDArray[Any], is_ordered: bool) -> float:
    """The chance that random rows cluster as `own` do: on one value, or at either end."""
    ranks = [
        np.array([np.searchsorted(np.sort(each), own, side) for side in ("left", "right")])
        for each in (values, own)
    ]
    counts = [
        np.array([upto - below, upto, size - below][: 3 if is_ordered else 1])
        for (below, upto), size in zip(ranks, (len(values), len(own)), strict=True)
    ]
    # One of the rows defines the cluster, so only the others count.
    chances = special.bdtrc(counts[1] - 2, len(own) - 1, counts[0] / len(values))
    return float(chances.min() * chances.size)


def _column(values: NDArray[Any], at: int) -> NDArray[Any]:
    return values if values.ndim == 1 else values[:, at]


def _report(sample: RowSample, caps: Mapping[str, Any]) -> list[list[Any]]:
    """Warn of the rows that these caps change, and return `Loss.caps`."""
    rows, changes = sample.rows, []
    for at, (low, high) in enumerate(caps["targets"]):
        values = _column(rows.targets, at)
        changes.append(("target", values, np.clip(values, low, high)))
    if caps["weight"] is not None and rows.weights is not None:
        changes.append(("weight", rows.weights, np.minimum(rows.weights, caps["weight"])))
    notes = [
        f"row {sample.numbers[at]:,} ({name} {old[at]:.6g}, fitted as {new[at]:.6g})"
        for name, old, new in changes
        for at in np.flatnonzero(old != new)
    ]
    if notes:
        more = len(notes) - _MOST_VALUES
        _warn(", ".join(notes[:_MOST_VALUES]) + (f" and {more:,} more" if more > 0 else ""))
    bounds = [*caps["targets"], (0, caps["weight"])]
    return [
        [name, float(low), float(high)]
        for (name, old, new), (low, high) in zip(changes, bounds, strict=False)
        if (old != new).any()
    ]


def _capped_set(rows: RowSet, position: int, caps: Mapping[str, Any], job: Job) -> RowSet:
    """An evaluation set keeps every target that is within the training rows' bounds."""
    ends, bounds, is_changed = _extremes(rows, job)[1:] if caps["targets"] else [], [], False
    n_rows = _count(rows, job)
    for (least, most), high, low in zip(caps["targets"], ends[::2], ends[1::2], strict=False):
        high, low = _beyond(high, most), _beyond(low, -least)
        bounds.append(next(_isolating(high, low, n_rows))[0])
        is_changed |= bounds[-1] != (-low[0][0], high[0][0])
    if not is_changed:
        return rows
    ranges = " and ".join(f"{low:.6g} to {high:.6g}" for low, high in bounds)
    _warn(f"the targets of eval_set[{position}] outside {ranges}")
    return rows.capped({**NO_CAPS, "targets": bounds})


def _beyond(end: _End, bound: float) -> _End:
    further = [each for each in end if each[0] > bound]
    return further if len(further) > _MOST_VALUES else [*further, (bound, 0)]


def _warn(what: str) -> None:
    warnings.warn(
        f"Isolated extreme values were capped for this fit: {what}. Correct them if they are "
        "mistakes, or give cap_outliers=False to fit them as they are.",
        stacklevel=2,
    )
