"""Turns the arguments of `fit` into the rows that a learner trains and evaluates on."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._input import ParsedInput, PerRow, read_evaluation
from hornbeam._input.eval_sets import PerSet, evaluation_arguments, naming_set
from hornbeam._input.multilabel import label_names, label_strata, read_labels
from hornbeam._input.per_row import ColumnNames, sources_of, split_columns

UNKNOWN_TO_START = "init_model lacks. Drop those rows, or fit afresh"


class RowSet(Protocol):
    """What the booster asks of a set of rows, whether they are in memory or in shards."""

    @property
    def native(self) -> Any:
        """The object that the core's learners take."""

    @property
    def schema(self) -> _core.Schema: ...
    @property
    def n_rows(self) -> int: ...
    @property
    def groups(self) -> NDArray[np.uint32] | None: ...
    @property
    def n_targets(self) -> int: ...
    @property
    def n_offsets(self) -> int: ...
    @property
    def has_exposure(self) -> bool: ...

    def without_exposure(self) -> "RowSet":
        """The same rows, with the exposure's logarithm added to the offsets."""

    def first_below(self, allows_zero: bool) -> int | None:
        """The first row with a negative target or, unless it is allowed, a zero."""

    def counted_targets(self) -> NDArray[Any]:
        """The targets that have weight, or their extremes."""

    def outcomes(self) -> tuple[NDArray[Any], NDArray[np.float64] | None]:
        """Every row's target and weight."""

    def capped(self, caps: Mapping[str, Any]) -> "RowSet":
        """With each target within its pair of `caps["targets"]`, and no weight above "weight"."""

    def digests(self, threads: int) -> list[str]:
        """Hashes by which a checkpoint recognises the same rows."""


class Examples(NamedTuple):
    """Rows in the form that the core's learners take. They ignore a row of weight zero.

    Only the booster reads `offsets` (on the link scale, the exposure's logarithm included) and
    `groups` (query numbers), and takes targets or offsets of several columns, in Fortran order.
    Its derived columns read `clusters` and `times`: the user's groups and time, as ranks.
    `units` and `counts` describe repeated rows: see `_validation.repeats`.
    """

    table: _core.Table
    targets: NDArray[np.float64] | NDArray[np.uint16]
    weights: NDArray[np.float64] | None
    exposure: NDArray[np.float64] | None = None
    offsets: NDArray[np.float64] | None = None
    groups: NDArray[np.uint32] | None = None
    clusters: NDArray[np.uint32] | None = None
    times: NDArray[np.uint32] | None = None
    # These follow from the fields above.
    units: NDArray[np.uint32] | None = None
    counts: NDArray[np.float64] | None = None
    uncapped_weights: NDArray[np.float64] | None = None

    @classmethod
    def of_flat(
        cls,
        table: _core.Table,
        targets: NDArray[np.float64],
        weights: NDArray[np.float64] | None,
        offsets: NDArray[np.float64] | None,
        are_classes: bool,
    ) -> "Examples":
        """From the core's arrays, in which one column follows another."""

        def shaped(values: NDArray[np.float64]) -> NDArray[np.float64]:
            return values if len(values) == table.n_rows else values.reshape(-1, table.n_rows).T

        own = targets.astype(np.uint16) if are_classes else shaped(targets)
        return cls(table, own, weights, offsets=None if offsets is None else shaped(offsets))

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    @property
    def n_weighted(self) -> int:
        """The number of rows that count, since those of weight zero do not."""
        return self.n_rows if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def every_weight(self) -> NDArray[np.float64]:
        return np.ones(self.n_rows) if self.weights is None else self.weights

    @property
    def native(self) -> "Examples":
        return self

    @property
    def schema(self) -> _core.Schema:
        return self.table.schema

    @property
    def n_targets(self) -> int:
        return int(self.targets.size) // self.table.n_rows

    @property
    def n_offsets(self) -> int:
        return 0 if self.offsets is None else int(self.offsets.size) // self.table.n_rows

    @property
    def has_exposure(self) -> bool:
        return self.exposure is not None

    def without_exposure(self) -> "Examples":
        if self.exposure is None:
            return self
        is_exposed, weights = self.exposure > 0, self.weights
        # With no exposure the target is zero whatever the rate, so the row says nothing.
        if not is_exposed.all():
            weights = np.where(is_exposed, 1.0 if weights is None else weights, 0.0)
        logs = _core.logarithms(np.where(is_exposed, self.exposure, 1.0))
        offsets = logs if self.offsets is None else np.asfortranarray((self.offsets.T + logs).T)
        return self._replace(weights=weights, exposure=None, offsets=offsets)

    def first_below(self, allows_zero: bool) -> int | None:
        faults = np.nonzero(self.targets < 0 if allows_zero else self.targets <= 0)[0]
        return int(faults[0]) if len(faults) else None

    def counted_targets(self) -> NDArray[Any]:
        return self.targets if self.weights is None else self.targets[self.weights > 0]

    def outcomes(self) -> tuple[NDArray[Any], NDArray[np.float64] | None]:
        return self.targets, self.weights

    def capped(self, caps: Mapping[str, Any]) -> "Examples":
        rows = self
        if caps["targets"]:
            low, high = np.transpose(caps["targets"])
            rows = rows._replace(targets=np.asfortranarray(np.clip(self.targets, low, high)))
        if caps["weight"] is not None and self.weights is not None:
            weights = np.minimum(self.weights, caps["weight"])
            rows = rows._replace(weights=weights, counts=None, uncapped_weights=self.weights)
        return rows

    def digests(self, threads: int) -> list[str]:
        given: tuple[Any, ...] = self[1 : self._fields.index("units")]
        arrays = [None if each is None else np.ravel(each, "F") for each in given]
        hashes = ["" if each is None else hashlib.sha256(each.data).hexdigest() for each in arrays]
        return [str(self.table.digest(threads)), *hashes]


@dataclass(frozen=True)
class Problem:
    """Everything a fit was given to learn from.

    `classes` is None for regression, and names the columns of a multi-label target. `sources` has
    the columns that each argument was read from.
    """

    training: RowSet
    evaluation: Sequence[RowSet]
    classes: NDArray[Any] | None
    sources: Mapping[str, ColumnNames]
    label_types: Mapping[str, str] = field(default_factory=dict, kw_only=True)

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def n_targets(self) -> int:
        return self.training.n_targets

    @property
    def is_multilabel(self) -> bool:
        return self.classes is not None and self.n_targets > 1

    @property
    def n_codes(self) -> int:
        """The number of classes, if each row's target is the position of one. Otherwise 0."""
        return 0 if self.is_multilabel else self.n_classes

    def strata(self, rows: Examples) -> NDArray[Any] | None:
        """The classes by which a classifier's rows are divided evenly."""
        if self.is_multilabel:
            return label_strata(rows.targets, rows.weights)
        return rows.targets if self.n_classes else None

    @property
    def n_outputs(self) -> int:
        """The number of raw scores for a row. Two classes share one."""
        return self.n_classes if self.n_classes > 2 else self.n_targets


@dataclass(frozen=True)
class TableProblem(Problem):
    """A problem whose rows are all in memory."""

    training: Examples
    evaluation: list[Examples]
    per_row: Mapping[str, PerRow]
    columns: list[str] | None = None

    def check_counts(self, is_poisson: bool) -> None:
        """Refuse a negative Poisson target, and an exposure with any other criterion."""
        if is_poisson:
            self.per_row["y"].amounts()
        elif "exposure" in self.per_row:
            raise ValueError(
                "exposure applies only to counts. Set criterion='poisson', or leave it out."
            )


def read_problem(
    rows: ParsedInput,
    eval_set: object,
    per_set: PerSet,
    *,
    classify: bool,
    threads: int,
    known: NDArray[Any] | None = None,
) -> TableProblem:
    """`known` holds the classes of a model that is continued."""
    target = rows.per_row["y"]
    classes: NDArray[Any] | None
    targets: NDArray[Any]
    if classify and target.others:
        classes = label_names(target) if known is None else known
        targets = read_labels(target, classes)
    elif known is None:
        classes, targets = target.classes() if classify else (None, target.numbers())
    else:
        classes, targets = known, target.codes_in(known, UNKNOWN_TO_START)
    training, evaluation = examples_of(rows, targets), []
    for position, (X, per_row) in enumerate(evaluation_arguments(rows.per_row, eval_set, per_set)):
        with naming_set(position):
            evaluation.append(read_eval_set(X, per_row, training, classes, threads))
    sources, types = sources_of(rows.per_row), rows.label_types
    return TableProblem(
        training, evaluation, classes, sources, rows.per_row, rows.columns, label_types=types
    )


def read_eval_set(
    X: object,
    per_row: Mapping[str, object],
    training: RowSet,
    classes: NDArray[Any] | None,
    threads: int,
) -> Examples:
    """Read one evaluation set."""
    per_row = split_columns(X, per_row, ["offset", "y"] if training.n_targets > 1 else ["offset"])
    held = read_evaluation(X, per_row, training.schema, threads=threads)
    target = held.per_row["y"]
    if classes is not None and training.n_targets > 1:
        return examples_of(held, read_labels(target, classes))
    truth = target.numbers() if classes is None else target.codes_in(classes)
    check_target_count(truth.shape, training.n_targets)
    return examples_of(held, truth)


def check_target_count(shape: tuple[int, ...], n_targets: int) -> None:
    if (shape[1:] or (1,)) != (n_targets,):
        raise ValueError(
            f"y has the shape {shape}, but the training rows have {n_targets} targets."
        )


def no_exposure(label: str = "") -> ValueError:
    return ValueError(f"{label}exposure is 0 in every row. Give some row an exposure.")


def examples_of(rows: ParsedInput, targets: NDArray[np.float64] | NDArray[np.uint16]) -> Examples:
    given = rows.per_row
    weights = given["sample_weight"].weights() if "sample_weight" in given else None
    exposure = given["exposure"].amounts() if "exposure" in given else None
    offsets = given["offset"].numbers() if "offset" in given else None
    if exposure is not None:
        check_exposure(given["exposure"], exposure, targets)
    return Examples(rows.table, targets, weights, exposure, offsets)


def check_exposure(given: PerRow, exposure: NDArray[np.float64], targets: NDArray[Any]) -> None:
    if len(impossible := np.nonzero((exposure == 0) & (targets.T > 0))[-1]):
        raise ValueError(
            f"{given.label} is 0 in row {given.row(impossible[0]):,}, "
            "where the target is positive. Drop such rows, or give them an exposure."
        )
