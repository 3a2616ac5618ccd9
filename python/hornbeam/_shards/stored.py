"""The `RowSet` for shards. It answers questions about targets from a summary, not a scan."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.record import decode
from hornbeam._input.multilabel import label_order
from hornbeam._input.per_row import UNTRAINED, codes_among
from hornbeam._input.problem import Examples, RowSet
from hornbeam._shards.raw_batches import RawBatches
from hornbeam._shards.source import Selection
from hornbeam._shards.summary import ClassSummary, NumberSummary, Summary


@dataclass(frozen=True)
class StoredRows:
    """`counted` holds the classes that have weight, or the extremes of the numbers that do.

    It is set by `as_numbers` or `as_classes`, one of which comes before any fit. On a cluster,
    `shards` are one worker's, while `n_rows` and `summary` speak for all the workers.
    """

    shards: _core.Shards
    n_rows: int
    summary: Summary
    stores_codes: bool
    class_weight: object
    class_factors: list[float] | None
    selection: Selection
    # The levels of each ordered category of a Dataset, lowest first.
    orders: dict[str, list[Any]]
    counted: NDArray[Any] | None = None
    # The classes that the targets are read as.
    known: NDArray[Any] | None = None
    # The rows as they came, if they were kept, and what is done to them when they are read again.
    raw: RawBatches | None = None
    changes: tuple[Callable[[Examples], Examples], ...] = ()
    # Whether the changes give other weights than the shards have.
    is_reweighed: bool = False
    zones: Mapping[str, str] = field(default_factory=dict)

    groups = None

    @classmethod
    def of(cls, shards: _core.Shards) -> StoredRows:
        record = json.loads(shards.metadata)
        return cls(
            shards,
            record["n_rows"],
            Summary.from_record(record["summary"]),
            record["stores_codes"],
            decode(record["class_weight"]),
            record["class_factors"],
            Selection(**decode(record["selection"])),
            record.get("orders", {}),
        )

    @property
    def classes(self) -> ClassSummary:
        if isinstance(self.summary.classes, str):
            raise ValueError(self.summary.classes)
        return self.summary.classes

    @property
    def labels(self) -> NDArray[Any]:
        """The classes, or the labels of a multi-label target."""
        if self.n_targets == 1:
            return self.classes.labels
        labels = self.summary.labels or "the Dataset is too old to hold labels. Make it again."
        if isinstance(labels, str):
            raise ValueError(labels)
        return np.array(labels, dtype=object if isinstance(labels[0], str) else None)

    @property
    def numbers(self) -> NumberSummary:
        if isinstance(self.summary.numbers, str):
            raise ValueError(self.summary.numbers)
        return self.summary.numbers

    def with_ranks(self, orders: Mapping[int, list[Any]]) -> StoredRows:
        """With the categories at these positions read as ranks, in place of any ranks so far."""
        revisions = [(at, _core.Revision.ranked(levels)) for at, levels in orders.items()]
        return replace(self, shards=self.shards.with_ranks(revisions)) if orders else self

    def as_numbers(self) -> StoredRows:
        return replace(self, counted=np.array(self.numbers.extremes))

    def as_classes(self, known: NDArray[Any], lack: str = UNTRAINED) -> StoredRows:
        """With each target read as its position in `known`."""
        labels = self.labels
        if self.n_targets > 1:
            if list(label_order(labels, known)) != list(range(len(known))):
                raise ValueError(f"y must have its labels in the order {known.tolist()}.")
            return self.as_numbers()
        codes = codes_among(labels, known, "the target", lack)
        stored = np.arange(len(labels)) if self.stores_codes else labels
        values = stored.astype(np.float64)
        if len(np.unique(values)) < len(values):
            raise ValueError(
                "the target's integers are too large for a Dataset to tell them apart as classes. "
                "Convert them to text."
            )
        is_as_stored = self.stores_codes and np.array_equal(codes, stored)
        shards = (
            self.shards
            if is_as_stored
            else self.shards.with_classes(values.tolist(), codes.tolist())
        )
        return replace(self, shards=shards, counted=codes[self.classes.totals > 0], known=known)

    @property
    def schema(self) -> _core.Schema:
        return self.shards.schema

    @property
    def native(self) -> _core.Shards:
        return self.shards

    @property
    def n_targets(self) -> int:
        return self.summary.n_targets

    @property
    def n_offsets(self) -> int:
        return self.summary.n_offsets

    @property
    def has_exposure(self) -> bool:
        return "exposure" in self.summary.sources

    def without_exposure(self) -> StoredRows:
        """The exposure was already added to the offsets as the rows were read."""
        return self

    def first_below(self, allows_zero: bool) -> int | None:
        place = self.numbers.first_negative if allows_zero else self.numbers.first_not_positive
        return None if place is None else place[1]

    def counted_targets(self) -> NDArray[Any]:
        assert self.counted is not None
        return self.counted

    def outcomes(self) -> tuple[NDArray[Any], NDArray[np.float64] | None]:
        targets, weights = self.shards.outcomes()
        return targets.reshape(self.n_targets, -1).T if self.n_targets > 1 else targets, weights

    def capped(self, caps: Mapping[str, Any]) -> StoredRows:
        changes = (*self.changes, lambda rows: rows.capped(caps))
        return replace(self, shards=self.shards.capped(json.dumps(caps)), changes=changes)

    def digests(self, threads: int) -> list[str]:
        return [str(self.shards.digest)]


def is_binned(rows: RowSet) -> bool:
    """Whether nothing is left of the rows' values but their bins."""
    return isinstance(rows, StoredRows) and rows.raw is None
