"""What forests and bagging share: their sampling, weighting and out-of-bag settings and results."""

import copy
import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hornbeam._base.limits import MOST_ESTIMATORS
from hornbeam._base.settings import Flag, Integer, Real, words
from hornbeam._input import PerRow
from hornbeam._validation.repeats import (
    FEW_UNITS,
    Repeats,
    count_units,
    joined_by_copies,
    weights_without_copies,
)

Floats = NDArray[np.float64]

# The core draws no observation more often than this, on average.
_MOST_DRAWS = 3


def count_or_share(name: str, value: object, total: int, unit: str) -> int:
    """An integer is a count. A float is a share of `total`, rounded down but never to 0."""
    if isinstance(value, numbers.Integral):
        if (count := Integer(1).check(name, value)) > total:
            raise ValueError(
                f"{name} is {count:,}, but there are only {total:,} {unit}. "
                "Lower it, or give a share such as 0.5."
            )
        return count
    # 0.29 × 100 falls just short of 29.
    return max(1, int(Real(above=0, at_most=1).check(name, value) * total + 1e-9))


@dataclass(frozen=True)
class Plan:
    """The checked settings of an ensemble. `sampling` is in the form that the core takes.

    The members draw by `weights`, `groups` and `observations`, which have an entry for each row.
    """

    n_members: int
    sampling: dict[str, Any]
    weights: Floats | None
    groups: NDArray[np.uint32] | None
    weighting: str
    hard_voting: bool
    oob_score: bool
    leaves_rows_out: bool
    observations: Floats | None = None

    def for_repeats(self, repeats: Repeats) -> "Plan":
        """Draw observations in place of rows."""
        rows = repeats.rows._replace(weights=self.weights)
        are_plain = rows.units is None and rows.counts is None
        if are_plain or not self.leaves_rows_out or count_units(rows) < FEW_UNITS:
            return self
        weights = np.ones(rows.n_rows) if self.weights is None else self.weights
        sampling, live = dict(self.sampling), weights > 0
        if self.groups is not None:
            joined = joined_by_copies(self.groups.astype(np.intp), rows.units).astype(np.uint32)
            before, after = (len(np.unique(each[live])) for each in (self.groups, joined))
            sampling["draws"] = max(1, sampling["draws"] * after // before)
            return replace(self, sampling=sampling, groups=joined)
        if rows.units is not None:
            sizes = np.unique(rows.units[live], return_counts=True)[1]
            # A few copies leave the draws as they were, and copies of every row add none.
            usual, full = int(np.median(sizes)), len(sizes)
            if sampling["replace"]:
                full = int(np.minimum(sizes, _MOST_DRAWS * usual).sum()) // usual
            sampling["draws"] = max(1, sampling["draws"] * full // int(sizes.sum()))
        # Equal records in a cell of several may be rounded targets, which should fill a leaf.
        if repeats.grain != "record":
            weights = weights_without_copies(rows)
        sampling["weighing"] = "DrawCopies"
        return replace(
            self, sampling=sampling, weights=weights, groups=rows.units, observations=rows.counts
        )

    def rows_for(self, n_observations: int) -> int:
        """The rows that usually hold this many observations."""
        if self.observations is None or self.weights is None:
            return n_observations
        return math.ceil(n_observations / np.median(self.observations[self.weights > 0]))

    def require_rows_left_out(self, setting: str) -> None:
        if not self.leaves_rows_out:
            raise ValueError(
                f"{setting} needs rows that are out of bag, and with bootstrap=False every row is "
                "drawn. Set bootstrap=True, or max_samples below 1.0."
            )


class Ensemble:
    """The base of an estimator that averages members, each fitted to its own draw of the rows."""

    n_estimators: int
    bootstrap: bool
    max_samples: int | float | None
    tree_weights: str
    oob_score: bool
    tree_weights_: Floats
    _out_of_bag: Mapping[str, Any] | None

    @property
    def oob_prediction_(self) -> Floats:
        """Each row's value, or class probabilities, from the members that did not draw it."""
        return np.asarray(self._oob("prediction"))

    @property
    def oob_curve_(self) -> Floats:
        """The out-of-bag error of the first member, of the first two, and so on."""
        return np.asarray(self._oob("curve"))

    @property
    def oob_error_(self) -> float:
        """The out-of-bag share of wrong classes, or mean squared error."""
        return float(self.oob_curve_[-1])

    @property
    def oob_score_(self) -> float:
        """The out-of-bag accuracy, or R²."""
        return float(self._oob("score"))

    def _oob(self, name: str) -> Any:
        if (results := vars(self).get("_out_of_bag")) is None:
            raise AttributeError("out-of-bag results exist only after a fit with oob_score=True.")
        if name not in results:
            raise AttributeError(rows_not_saved(f"oob_{name}_"))
        return results[name]

    def _without_training_rows(self) -> Self:
        """A shallow copy that knows nothing of single rows."""
        other = copy.copy(self)
        if self._out_of_bag is not None:
            other._out_of_bag = {name: self._out_of_bag[name] for name in ("curve", "score")}
        return other

    def _plan(
        self,
        seed: int,
        n_rows: int,
        weights: Floats | None,
        groups: PerRow | None,
        n_evaluation_sets: int,
    ) -> Plan:
        live = np.ones(n_rows, dtype=np.bool_) if weights is None else weights > 0
        codes, n_units = None, int(np.count_nonzero(live))
        if groups is not None:
            groups.refuse_missing()
            codes = np.unique(groups.values, return_inverse=True)[1].astype(np.uint32)
            n_units = len(np.unique(codes[live]))
        draws = n_units
        if self.max_samples is not None:
            unit = "rows to draw" if groups is None else "groups to draw"
            draws = count_or_share("max_samples", self.max_samples, n_units, unit)
        with_replacement = Flag().check("bootstrap", self.bootstrap)
        weighting = words("equal", "accuracy", "optimized").check("tree_weights", self.tree_weights)
        voting = words("soft", "hard").check("voting", vars(self).get("voting", "soft"))
        plan = Plan(
            n_members=Integer(1, MOST_ESTIMATORS).check("n_estimators", self.n_estimators),
            sampling={"seed": seed, "draws": draws, "replace": with_replacement},
            weights=weights,
            groups=codes,
            weighting=weighting,
            hard_voting=voting == "hard",
            oob_score=Flag().check("oob_score", self.oob_score),
            leaves_rows_out=with_replacement or draws < n_units,
        )
        if plan.oob_score:
            plan.require_rows_left_out("oob_score=True")
        if weighting != "equal" and not n_evaluation_sets:
            plan.require_rows_left_out(f"tree_weights={weighting!r} without an eval_set")
        if weighting == "equal" and n_evaluation_sets:
            raise ValueError(
                "eval_set serves only to weigh the members, and tree_weights is 'equal'. "
                "Set it to 'accuracy' or 'optimized', or leave eval_set out."
            )
        return plan


def rows_not_saved(what: str) -> str:
    return (
        f"{what} needs the record of the training rows, which this model was saved without. "
        "Fit it again, and call save(path, training_rows=True)."
    )


def out_of_bag_results(
    scores: tuple[Floats, Floats] | None, targets: NDArray[Any], weights: Floats | None
) -> dict[str, Any] | None:
    """Shape the core's flat predictions, and add scikit-learn's score."""
    if scores is None:
        return None
    prediction, curve = scores
    if targets.dtype.kind != "f":
        score = 1 - curve[-1]
        return {"prediction": prediction.reshape(len(targets), -1), "curve": curve, "score": score}
    weights = np.where(np.isnan(prediction), 0.0, 1.0 if weights is None else weights)

    def mean(values: Floats) -> Any:
        # The order of a running sum, unlike that of a sum, is the same on every machine.
        return np.cumsum(weights * values)[-1] / np.cumsum(weights)[-1]

    with np.errstate(all="ignore"):
        score = 1 - curve[-1] / mean(np.square(targets - mean(targets)))
    return {"prediction": prediction, "curve": curve, "score": score}
