"""What `report` returns."""

import os
from functools import cached_property

import numpy as np
import polars as pl

from hornbeam import _core
from hornbeam._review.account import account
from hornbeam._review.coverage import coverage_table, interval_bounds
from hornbeam._review.curves import class_table, threshold_table
from hornbeam._review.drift import drift_table
from hornbeam._review.effects import importances
from hornbeam._review.metrics import metric_table, metrics_of
from hornbeam._review.scored import Floats, Scored
from hornbeam._review.segments import segment_table
from hornbeam._review.subject import scalar_features

_MAIN_FEATURES = 6


class Report:
    """A review of a fitted estimator on rows that it has not seen.

    The frames other than `metrics` are computed when they are first read. One that does not apply
    to the model is None.

    Attributes
    ----------
    metrics : polars.DataFrame
        For each `metric`, the model's `value` with its 95% interval from `lower` to `upper`, and
        the value of the best `constant`. `gain` is by how much the model is better than that, and
        has an interval from `gain_lower` to `gain_upper`.
    description : dict
        In words, what the model is, and what its fit chose, derived, ignored and capped.
    """

    def __init__(self, rows: Scored) -> None:
        self._rows, self._metrics = rows, metrics_of(rows)
        self.metrics = metric_table(rows, self._metrics)
        self.description = account(rows.estimator)

    @cached_property
    def thresholds(self) -> pl.DataFrame | None:
        """With two classes, what comes of flagging the rows at or above each probability."""
        return threshold_table(self._rows) if self._rows.is_binary else None

    @cached_property
    def classes(self) -> pl.DataFrame | None:
        """The precision, recall, AUC and average precision of each class or label."""
        return class_table(self._rows) if self._rows.has_classes else None

    @cached_property
    def coverage(self) -> pl.DataFrame | None:
        """The share of targets within the prediction intervals of each `nominal` coverage."""
        return None if self._bounds is None else coverage_table(self._rows, self._bounds)

    @cached_property
    def importance(self) -> pl.DataFrame | None:
        """Each feature's `share` of the gain, or of the spread of a linear model's terms."""
        if (table := self._rows.table) is None:
            return None
        order = np.argsort(-self._shares, kind="stable")
        names = pl.Series(table.schema.names).gather(order)
        return pl.DataFrame({"feature": names, "share": self._shares[order]})

    @cached_property
    def segments(self) -> pl.DataFrame:
        """The `actual` and `predicted` means, and the first metric, in parts of the rows."""
        return segment_table(self._rows, self._main_features, self._metrics[0])

    @cached_property
    def drift(self) -> pl.DataFrame:
        """Unseen levels, and each feature's clearest change from `training` to `now`."""
        return drift_table(self._rows)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file, which holds its pictures and uses no network and no script.

        Parameters
        ----------
        path : str or path
            A file that is already there is replaced only once the new one is whole.

        Raises
        ------
        ImportError
            If the `report` extra, which is Jinja2 and Matplotlib, is not installed.
        """
        from hornbeam._report.page import document

        _core.write_file(os.fsdecode(path), document(self._rows, self._body).encode())

    def _repr_html_(self) -> str:
        return self._body

    def __repr__(self) -> str:
        name = type(self._rows.estimator).__name__
        return f"Report of {name} on {len(self._rows):,} rows\n{self.metrics}"

    @cached_property
    def _body(self) -> str:
        from hornbeam._report.page import body

        return body(self)

    @cached_property
    def _bounds(self) -> Floats | None:
        return interval_bounds(self._rows)

    @cached_property
    def _shares(self) -> Floats:
        return importances(self._rows)

    @cached_property
    def _main_features(self) -> list[int]:
        """The most important of those that have one value in a row."""
        if (table := self._rows.table) is None:
            return []
        scalars = set(scalar_features(table.schema))
        order = np.argsort(-self._shares, kind="stable")[: np.count_nonzero(self._shares)].tolist()
        return [at for at in order if at in scalars][:_MAIN_FEATURES]
