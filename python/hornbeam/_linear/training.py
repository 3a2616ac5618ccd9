"""Reads a linear model's training rows.

A model declares its settings and writes `fit`: `_read_training`, then its solver, then `_keep_fit`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from hornbeam._input import ParsedInput, PerRow, read_training
from hornbeam._input.frames import Frame, refuse_dataset
from hornbeam._input.offsets import NEEDED_AGAIN, check_offset_columns
from hornbeam._input.per_row import sources_of, split_columns
from hornbeam._input.problem import examples_of, no_exposure
from hornbeam._input.queries import collected
from hornbeam._input.sparse import is_sparse
from hornbeam._input.vectors import is_instance, is_plain_number
from hornbeam._linear.base import LinearEstimator
from hornbeam._linear.columns import Columns, Floats
from hornbeam._linear.design import Design
from hornbeam._linear.features import Features, named_in, one_source
from hornbeam._linear.moments import draw_sample
from hornbeam._linear.rounding import without_rounding

# With fewer values than this, reading on one thread takes less time than counting the cores.
_FEW_VALUES = 1 << 16


@dataclass
class Training:
    """Every row that `fit` was given, those of weight zero included."""

    design: Design
    features: Features
    # Numbers, or positions in `classes`.
    targets: NDArray[Any]
    weights: Floats | None
    # With the exposure's logarithm. Of shape (rows,), or (rows, classes) beyond two classes.
    offsets: Floats | None
    classes: NDArray[Any] | None
    per_row: Mapping[str, PerRow]
    # `Columns.totals`, noted when the columns are computed.
    totals: Floats | None = None

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    def columns(self, *, as_given: bool = False) -> Columns:
        """Compute the design's columns. `.matrix()` makes them one dense or sparse array."""
        columns = self.design.columns(self.features, as_given=as_given)
        self.totals = columns.totals(self.weights)
        return without_rounding(columns, self.weights)


class Trainable(LinearEstimator):
    """The first and last steps of every `fit`: reading the rows, and keeping the result."""

    def _read_training(
        self, X: object, per_row: Mapping[str, object], *, classes: NDArray[Any] | None = None
    ) -> Training:
        """Read rows, with a column for every level. `classes` may hold more than the rows do."""
        rows, features = self._read_rows(X, per_row, self.features, self.categorical_features)
        return self._read_problem(Design.learn(features, n_whole=None), features, rows, classes)

    def _read_more(self, X: object, per_row: Mapping[str, object]) -> Training:
        """Read further training rows, with the design and the classes of the fit so far."""
        source = one_source(X)
        self._require_target(per_row["y"])
        per_row = split_columns(source, per_row, ["offset"])
        rows = self._read_scored(source, per_row)
        features = Features(rows.table, source, named_in(per_row))
        return self._read_problem(self._design, features, rows, self._classes)

    def _read_rows(
        self, X: Any, per_row: Mapping[str, object], features: object, categorical: object
    ) -> tuple[ParsedInput, Features]:
        refuse_dataset(X)
        self._require_target(per_row["y"])
        # Where every column is read, narrowing a query would only slow it.
        is_whole = (
            features is None and self.ignore is None and is_instance(X, "polars", "LazyFrame")
        )
        source = one_source(collected(X) if is_whole else X)
        per_row = split_columns(source, per_row, ["offset"])
        rows = read_training(
            source,
            per_row,
            features=features,
            ignore=self.ignore,
            categorical_features=categorical,
            for_trees=False,
            threads=1 if _holds_few_labels(source, categorical) else self._threads,
        )
        return rows, Features(rows.table, source, named_in(per_row))

    def _read_problem(
        self, design: Design, features: Features, rows: ParsedInput, classes: NDArray[Any] | None
    ) -> Training:
        target, n_classes = rows.per_row["y"], 0
        y: NDArray[Any]
        if not isinstance(self, ClassifierMixin):
            classes, y = None, target.numbers()
        else:
            classes, y = (
                target.classes() if classes is None else (classes, target.codes_in(classes))
            )
            if (n_classes := len(classes)) < 2:
                raise ValueError(
                    f"{target.label} has only one class, {classes.tolist()[0]!r}, but "
                    f"{type(self).__name__} needs at least two."
                )
        read = examples_of(rows, y).without_exposure()
        if read.weights is not None and not read.weights.any():
            raise no_exposure()
        if read.offsets is not None:
            check_offset_columns(read.n_offsets, n_classes if n_classes > 2 else 1, n_classes)
        return Training(design, features, y, read.weights, read.offsets, classes, rows.per_row)

    def _keep_fit(
        self, training: Training, coef: Floats, intercept: object, results: Mapping[str, object]
    ) -> Self:
        """Become fitted in one step, so that a fit that fails or is interrupted changes nothing.

        `coef` has a row for each score: one, or one for each class where there are more than two.
        """
        sources = sources_of(training.per_row)
        needs = {name: sources[name] for name in NEEDED_AGAIN if name in sources}
        sample = draw_sample(training.features, training.weights)
        results = {**results, "sample": sample, "_totals": training.totals}
        return self._become(training.design, training.classes, needs, coef, intercept, results)


def _holds_few_labels(X: Any, categorical: object) -> bool:
    if isinstance(X, Frame):
        return (
            not is_instance(X.table, "polars", "LazyFrame") and len(X) * len(X.names) < _FEW_VALUES
        )
    is_numbers = is_sparse(X) or (isinstance(X, np.ndarray) and is_plain_number(X.dtype))
    return is_numbers and categorical is None
