"""What is checked of targets, in a form that merges across batches and workers in any order."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._base.limits import check_class_count
from hornbeam._base.record import decode, encode
from hornbeam._input.per_row import ColumnNames
from hornbeam._input.stacked import require_same_kind
from hornbeam._shards.source import OTHER_LABELS, UNEVEN_TARGETS

# [key of a run, row within it]. A run is one source's or one partition's rows.
RunAndRow = list[int]


@dataclass(frozen=True)
class ClassSummary:
    """Sorted labels, with the row count of each, and a total that is 0 only if it has no weight."""

    labels: NDArray[Any]
    counts: NDArray[np.int64]
    totals: NDArray[Any]

    def merged(self, other: "ClassSummary") -> "ClassSummary":
        require_same_kind(self.labels, other.labels, "the target")
        labels, codes = np.unique(np.concatenate([self.labels, other.labels]), return_inverse=True)
        totals = np.zeros(len(labels), dtype=object)
        np.add.at(totals, codes, np.concatenate([self.totals, other.totals]))
        counts = np.zeros(len(labels), dtype=np.int64)
        np.add.at(counts, codes, np.concatenate([self.counts, other.counts]))
        return ClassSummary(labels, counts, totals)


@dataclass(frozen=True)
class NumberSummary:
    """`extremes` are those of the targets with weight."""

    extremes: list[float]
    first_negative: RunAndRow | None
    first_not_positive: RunAndRow | None

    def merged(self, other: "NumberSummary") -> "NumberSummary":
        return NumberSummary(
            extremes_of(np.array(self.extremes + other.extremes)),
            _earlier(self.first_negative, other.first_negative),
            _earlier(self.first_not_positive, other.first_not_positive),
        )


@dataclass(frozen=True)
class Summary:
    """What is known of the targets and columns of one batch, or of several merged.

    Attributes
    ----------
    columns : list or None
        The labels of all the columns of the first batch, if it is a table.
    sources : dict
        The columns that each per-row argument was read from.
    classes, numbers
        The targets summarised as each kind, or the error message if they cannot be read as it.
    copies : list of [str, str or None, str or None]
        The features that equal a target given by value, each with that target's own name and its
        `sole_value`.
    has_weight, has_exposure : bool
        Whether any row has weight: as given, and after dropping those without exposure.
    label_types : dict
        The integer types of the first batch's categories: see `Model._label_types`.
    labels : list, str or None
        The names or positions of several target columns, or else why they are not labels.
    """

    columns: list[object] | None
    sources: dict[str, ColumnNames]
    n_targets: int
    n_offsets: int
    classes: ClassSummary | str
    numbers: NumberSummary | str
    copies: list[list[Any]]
    has_weight: bool
    has_exposure: bool
    label_types: dict[str, str] = field(default_factory=dict)
    labels: list[Any] | str | None = None

    def merged(self, other: "Summary") -> "Summary":
        if (self.n_targets, self.sources) != (other.n_targets, other.sources):
            raise ValueError(UNEVEN_TARGETS)
        classes = _merged(self.classes, other.classes)
        if isinstance(classes, ClassSummary):
            try:
                check_class_count(len(classes.labels), "the target")
            except ValueError as error:
                classes = str(error)
        labels = self.labels
        if labels != other.labels and not isinstance(labels, str):
            labels = other.labels if isinstance(other.labels, str) else OTHER_LABELS
        copied = {feature: sole for feature, _, sole in other.copies}
        return replace(
            self,
            classes=classes,
            labels=labels,
            numbers=_merged(self.numbers, other.numbers),
            copies=[
                [feature, name, sole if sole == copied[feature] else None]
                for feature, name, sole in self.copies
                if feature in copied
            ],
            has_weight=self.has_weight or other.has_weight,
            has_exposure=self.has_exposure or other.has_exposure,
        )

    def record(self) -> object:
        """In JSON's types."""
        # Left out if empty, since the first format lacks them.
        fields = [(k, v) for k, v in vars(self).items() if v or k not in ("label_types", "labels")]
        return encode(
            {k: vars(v) if isinstance(v, ClassSummary | NumberSummary) else v for k, v in fields}
        )

    @classmethod
    def from_record(cls, record: object) -> "Summary":
        fields = decode(record)
        for name, kind in (("classes", ClassSummary), ("numbers", NumberSummary)):
            if not isinstance(fields[name], str):
                fields[name] = kind(**fields[name])
        return cls(**fields)


def extremes_of(values: NDArray[Any]) -> list[float]:
    """The least, the nearest to 0 and the greatest, which tell what a metric can be used on."""
    values = values.astype(np.float64, copy=False).ravel()
    places = (values.argmin(), np.abs(values).argmin(), values.argmax()) if len(values) else ()
    return [float(values[at]) for at in places]


def _earlier(first: RunAndRow | None, second: RunAndRow | None) -> RunAndRow | None:
    return min(filter(None, (first, second)), default=None)


def _merged(first: Any, second: Any) -> Any:
    """If either part is an error message, so is the result."""
    reasons = [each for each in (first, second) if isinstance(each, str)]
    return reasons[0] if reasons else first.merged(second)
