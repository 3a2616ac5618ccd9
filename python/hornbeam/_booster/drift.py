"""`trend` and `recency`: two ways for a fit to follow a target that changes with time.

Both use only the basic operations of arithmetic, which give the same bits on every machine.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.settings import Integer, Real
from hornbeam._booster.features import FeatureLookup, column_of
from hornbeam._input.problem import Examples

Line = Mapping[str, Any]

# The steps of a trend between its start and its end. As many again follow the end.
_STEPS = 64
# No training row is on a later step, but SHAP values need every node to have some cover.
_LATER_COVER = 1e-6
# The oldest rows count as if they were this far from the start to the end.
_OLDEST = 0.1


@dataclass(frozen=True)
class _OverTime:
    """A dict of a date column, a start and an end in seconds since 1970, and its own numbers."""

    own: Mapping[str, Real | Integer]

    def check(self, name: str, value: object) -> dict[str, Any]:
        numbers = {"start": Real(), "end": Real(), **self.own}
        if not isinstance(value, Mapping) or value.keys() != {"column", *numbers}:
            keys = ", ".join(map(repr, ["column", *numbers]))
            raise TypeError(f"{name} must be a dict with the keys {keys}, not {value!r}.")
        checked = {key: kind.check(f"{name}'s {key}", value[key]) for key, kind in numbers.items()}
        if checked["start"] >= checked["end"]:
            raise ValueError(f"{name} must start before its end, but is {value!r}.")
        return {"column": column_of(name, value["column"]), **checked}


TREND = _OverTime({"level": Real(), "rise": Real()})
RECENCY = _OverTime({"power": Integer(1, 16)})


def _date_feature(name: str, line: Line, features: FeatureLookup) -> int:
    (feature,) = features.find([line["column"]], name)
    if feature not in features.dates:
        raise ValueError(f"{name} names the column {line['column']!r}, which holds no dates.")
    return feature


def progress(line: Line, times: NDArray[np.float64]) -> NDArray[np.float64]:
    """From 0 at the start to 1 at the end. A missing time counts as the end."""
    shares = (times - line["start"]) / (line["end"] - line["start"])
    return np.asarray(np.clip(np.nan_to_num(shares, nan=1.0), 0, 1))


def weighted_by_recency(rows: Examples, recency: Line, features: FeatureLookup) -> Examples:
    """Rows that are spread evenly over time keep about their total weight."""
    times = rows.table.values(_date_feature("recency", recency, features))
    shares = _OLDEST + (1 - _OLDEST) * progress(recency, times)
    weights = (recency["power"] + 1) * (1 - _OLDEST) * rows.every_weight
    for _ in range(recency["power"]):
        weights = weights * shares
    return rows._replace(weights=weights)


def trend_model(trend: Line, features: FeatureLookup, link: str, n_rows: int) -> _core.Model:
    """One tree of small steps, so that whatever reads trees can read a trend.

    After the end it flattens, and never adds more than its whole rise again.
    """
    shares = np.arange(1, _STEPS + 1) / _STEPS
    edges = np.concatenate([shares, 1 + shares[:-1] / (1 - shares[:-1])])
    heights = (np.arange(2 * _STEPS) + 0.5) / _STEPS - 0.5
    steps = {
        "feature": _date_feature("trend", trend, features),
        "edges": (trend["start"] + edges * (trend["end"] - trend["start"])).tolist(),
        "scores": (trend["level"] + heights * trend["rise"]).tolist(),
        "covers": [n_rows / _STEPS] * _STEPS + [_LATER_COVER] * _STEPS,
        "missing": _STEPS - 1,
    }
    return _core.staircase(json.dumps(steps), features.schema, json.dumps(link))
