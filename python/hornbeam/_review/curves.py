"""The points of the pictures: rows in order of their prediction, or in bins of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from hornbeam._metrics.quantiles import weighted_quantiles
from hornbeam._review.scored import Floats, Rows, Scored

_BINS = 10


@dataclass(frozen=True, eq=False)
class Ordered:
    """Rows from the highest score down. Equal scores are one step, so their order cannot count."""

    scores: Floats
    actual: Floats
    # What each row adds to the rows that are reached: 1, or its exposure.
    sizes: Floats

    @classmethod
    def of(cls, rows: Scored, output: int) -> "Ordered":
        return cls(rows.predicted[:, output] / rows.exposure, rows.actual[:, output], rows.exposure)

    @cached_property
    def _steps(self) -> tuple[Floats, Rows]:
        return np.unique(-self.scores, return_inverse=True)

    @property
    def thresholds(self) -> Floats:
        return -self._steps[0]

    def totals(self, weights: Floats) -> tuple[Floats, Floats]:
        """The size and the sum of the targets above each step, starting from none."""
        reached, found = (
            np.append(0.0, np.bincount(self._steps[1], weights * each).cumsum())
            for each in (self.sizes, self.actual)
        )
        return reached, found

    def roc(self, weights: Floats) -> tuple[Floats, Floats]:
        reached, found = self.totals(weights)
        return divide(reached - found, reached[-1] - found[-1]), divide(found, found[-1])

    def auc(self, weights: Floats) -> float:
        false, true = self.roc(weights)
        return float(np.diff(false) @ (true[1:] + true[:-1]) / 2)

    def average_precision(self, weights: Floats) -> float:
        reached, found = self.totals(weights)
        precision = np.nan_to_num(divide(found, reached))
        return float(divide(np.diff(found) @ precision[1:], found[-1]))


def divide(top: Floats | float, bottom: Floats | float) -> Floats:
    """NaN where there is nothing to divide by."""
    return np.asarray(top / np.where(bottom == 0, np.nan, bottom))


def quantile_bins(values: Floats, most: int = _BINS, weights: Floats | None = None) -> Rows:
    """Each value's bin. Bins are of about equal size, and equal values stay together."""
    # A value that fills a bin or more gets its own, so that it cannot swallow the rarer ones.
    edges, repeats = np.unique(
        weighted_quantiles(values, weights, np.arange(most + 1) / most), return_counts=True
    )
    starts = np.union1d(edges[:-1], edges[repeats > 1])
    starts = np.union1d(starts, np.nextafter(edges[repeats > 1], np.inf))
    return np.unique(np.searchsorted(starts, values, "right"), return_inverse=True)[1]


def binned_means(rows: Scored, output: int) -> tuple[Floats, Floats, Floats, Floats]:
    """By bin of the prediction: its mean, the target's, and a 95% interval for the latter."""
    weights, sizes, actual = rows.weights, rows.exposure, rows.actual[:, output]
    scores = rows.predicted[:, output] / sizes
    # Bins of equal size would put all the rows of a rare class in the last. So a row takes more of
    # its bin's room the higher its probability is.
    room = None if rows.task == "regression" else scores + (scores.mean() or 1)
    bins = quantile_bins(scores, weights=room)
    totals = np.bincount(bins, weights * sizes)
    predicted = np.bincount(bins, weights * rows.predicted[:, output]) / totals
    means = np.bincount(bins, weights * actual) / totals
    if rows.task == "regression":
        squares = np.bincount(bins, (weights * (actual - means[bins] * sizes)) ** 2)
        half = 1.96 * np.sqrt(squares) / totals
        return predicted, means, means - half, means + half
    # Wilson's interval, which has a width even where a bin holds one class.
    z2_over_n = 1.96**2 * np.bincount(bins, weights**2) / totals**2
    centre = (means + z2_over_n / 2) / (1 + z2_over_n)
    variances = np.maximum(means * (1 - means), 0)
    half = np.sqrt(z2_over_n * variances + z2_over_n**2 / 4) / (1 + z2_over_n)
    return predicted, means, centre - half, centre + half


def threshold_table(rows: Scored) -> pl.DataFrame:
    """What acting on the rows at or above each threshold would do, for the second class."""
    ordered = Ordered.of(rows, 1)
    reached, found = ordered.totals(rows.weights)
    # With a rare class the round thresholds flag nothing, so those of some top shares are added.
    tops = np.quantile(ordered.scores, [0.5, 0.75, 0.9, 0.95, 0.99])
    wanted = np.union1d([0.1, 0.25, 0.5, 0.75, 0.9], [float(f"{each:.2g}") for each in tops])
    wanted = wanted[(wanted > 0) & (wanted < 1)]
    steps = np.searchsorted(-ordered.thresholds, -wanted, "right")
    flagged, hits = reached[steps], found[steps]
    columns = {
        "threshold": wanted,
        "flagged": flagged / reached[-1],
        "precision": divide(hits, flagged),
        "recall": divide(hits, found[-1]),
        "false_positive_rate": divide(flagged - hits, reached[-1] - found[-1]),
        "f1": divide(2 * hits, flagged + found[-1]),
        "lift": divide(divide(hits, flagged), found[-1] / reached[-1]),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def class_table(rows: Scored) -> pl.DataFrame:
    """How well each class or label is told from the rest."""
    weights, records = rows.weights, []
    for at, name in enumerate(rows.outputs):
        ordered = Ordered.of(rows, at)
        flagged = rows.decided == at if rows.task == "classification" else ordered.scores > 0.5
        hits = weights @ (flagged * ordered.actual)
        precision, recall = (float(divide(hits, weights @ x)) for x in (flagged, ordered.actual))
        areas = ordered.auc(weights), ordered.average_precision(weights)
        records.append((name, int(ordered.actual.sum()), precision, recall, *areas))
    names = ["class", "rows", "precision", "recall", "auc", "average_precision"]
    return pl.DataFrame(records, names, orient="row").fill_nan(None)
