"""A source of rows in batches, with the per-row arguments that go with each."""

from collections.abc import Collection, Iterator, Mapping, Sized
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeGuard

from hornbeam._input.batches import Batch, batches_of, batches_of_query, count_rows
from hornbeam._input.frames import Frame, as_frame
from hornbeam._input.per_row import Columns, each_column, map_columns, read_per_row, split_columns
from hornbeam._input.reading import named_columns
from hornbeam._input.selection import choose_features
from hornbeam._input.stacked import require_columns, stack, stack_values
from hornbeam._input.vectors import is_instance
from hornbeam._input.zones import FirstZones

UNEVEN_TARGETS = "y has more columns in some batches than in others. Give it one shape."
OTHER_LABELS = "y has other columns in some batches, or in another order. Give it one form."


@dataclass(frozen=True)
class Selection:
    """The settings that choose among the columns."""

    features: object = None
    ignore: object = None
    categorical_features: object = None


@dataclass(frozen=True)
class BatchSource:
    """`per_row` holds column names, or values for the rows of all batches. `wide` names those of
    its arguments that may have several columns.
    """

    batches: Iterator[Batch]
    per_row: Mapping[str, object]
    wide: Collection[str]

    @classmethod
    def open(
        cls, X: object, per_row: Mapping[str, object], wide: Collection[str], selection: Selection
    ) -> "BatchSource":
        """Nothing is read yet. A lazy query will run once, for the columns that are used."""
        batches = batches_of(X)
        if is_instance(X, "polars", "LazyFrame") and (query := as_frame(X)) is not None:
            taken = named_columns(split_columns(query, per_row, wide), query)
            names = choose_features(query, selection.features, selection.ignore, taken)
            batches = batches_of_query(query, [*names, *taken])
        zones = FirstZones()
        batches = (batch._replace(X=zones.applied(batch.X)) for batch in batches)
        return cls(_with_one_target(batches, per_row.get("y")), per_row, wide)

    def pieces(self) -> Iterator[tuple[Any, dict[str, object], int]]:
        """Each batch that has rows, with its own per-row arguments and its first row."""
        whole, start = None, 0
        for X, y in self.batches:
            if (n_rows := count_rows(X)) == 0:
                continue
            whole = whole or split_columns(X, self.per_row, self.wide)
            own = {
                name: map_columns(partial(_cut, name, start, start + n_rows), value)
                for name, value in whole.items()
            }
            if isinstance(X, Frame) and start:
                require_columns(X, [v for _, v in each_column(own) if isinstance(v, str)], start)
            yield X, own | self._paired(X, y), start
            start += n_rows
        for name, value in each_column(whole or {}):
            if has_length(value) and len(value) != start:
                raise _unequal(name, value, f"{start:,}")

    def joined(self) -> tuple[object, dict[str, object]]:
        """All the batches as one table, and its per-row arguments."""
        batches = list(self.batches)
        batches = [batch for batch in batches if count_rows(batch.X)] or batches[:1]
        if not batches:
            raise no_rows()
        X = stack([batch.X for batch in batches])
        if batches[0].y is None:
            return X, dict(self.per_row)
        return X, {**self.per_row, "y": self._joined_targets(batches)}

    def _joined_targets(self, batches: list[Batch]) -> object:
        parts, titles, start = [], set(), 0
        for X, y in batches:
            target = read_per_row("y", self._paired(X, y)["y"], count_rows(X))
            parts.append(target.starting_at(start).columns)
            titles.add(target.titles)
            start += count_rows(X)
        if len(set(map(len, parts))) > 1:
            raise ValueError(UNEVEN_TARGETS)
        if len(titles) > 1 and "labels" in self.wide:
            raise ValueError(OTHER_LABELS)
        targets = [stack_values(column) for column in zip(*parts, strict=True)]
        return targets[0] if len(targets) == 1 else Columns.titled(targets, titles.pop())

    def _paired(self, X: object, y: object) -> dict[str, object]:
        return {} if y is None else split_columns(X, {"y": y}, self.wide)


def _with_one_target(batches: Iterator[Batch], y: object) -> Iterator[Batch]:
    for batch in batches:
        if batch.y is not None and y is not None:
            raise ValueError("the source gives (X, y) pairs, and y is given too. Leave y out.")
        if batch.y is None and y is None:
            raise ValueError(
                "the target y is None. Give its column name, or a source in which every batch is "
                "an (X, y) pair."
            )
        yield batch


def no_rows() -> ValueError:
    return ValueError("the source has 0 sample(s) while a minimum of 1 is required.")


def has_length(value: object) -> TypeGuard[Any]:
    """Whether a per-row argument holds values, and is not a column's name or one number."""
    is_sized = isinstance(value, Sized) and getattr(value, "ndim", 1) > 0
    return is_sized and not isinstance(value, str)


def _cut(name: str, start: int, stop: int, value: Any) -> object:
    if not has_length(value):
        return value
    if len(value) < stop:
        raise _unequal(name, value, f"at least {stop:,}")
    return getattr(value, "iloc", value)[start:stop]


def _unequal(name: str, value: Any, n_rows: str) -> ValueError:
    return ValueError(
        f"Found inconsistent numbers of samples: X has {n_rows} rows, but {name} has "
        f"{len(value):,}."
    )
