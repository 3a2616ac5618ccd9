"""Decides what each column is, once all of its rows have been seen.

Rows in memory, in a spool and on a cluster all come here with the same profile.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hornbeam import _core
from hornbeam._input.frames import Frame, differing_orders
from hornbeam._input.free_text import common_strings, holds_text
from hornbeam._input.ids import common_among_ids
from hornbeam._input.parsing import is_blank, parse_levels, parse_levels_as
from hornbeam._input.selection import positions
from hornbeam._input.zones import zone_names

Revisions = list[tuple[int, _core.Revision]]


@dataclass(frozen=True)
class Declared:
    """What the user's types and settings say of the features, by position.

    Attributes
    ----------
    categories : list of int
        Those that are categories whatever their labels look like.
    orders : list of (int, list)
        The ordered categories under a monotone constraint, each with its levels, lowest first.
    texts, maybe_texts : list of int
        Those that are read as text, and those that are if their strings look like it.
    zones : dict
        By name, the time zone of each date that has one.
    """

    categories: Sequence[int] = ()
    orders: Sequence[tuple[int, list[Any]]] = ()
    texts: Sequence[int] = ()
    maybe_texts: Sequence[int] = ()
    zones: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls, frame: Frame, schema: _core.Schema, marked: Collection[int], monotone: object
    ) -> Declared:
        """`marked` holds the features in `categorical_features`. The frame is loaded."""
        names, kinds = schema.names, schema.kinds
        texts = [at for at, kind in enumerate(kinds) if kind == "text"]
        orders: list[tuple[int, list[Any]]] = []
        for at in constrained_features(frame, names, monotone):
            if levels := declared_order(frame, names[at], kinds[at]):
                orders.append((at, levels))
        categories = [at for at in texts if at in marked or frame.is_category(names[at])]
        return cls(categories, orders, zones=zone_names(frame, schema))

    def merged(self, other: Declared, names: Sequence[str]) -> Declared:
        """Combined with what another batch or worker declared."""
        orders = dict(self.orders)
        for at, levels in other.orders:
            if orders.setdefault(at, levels) != levels:
                raise differing_orders(names[at])
        return Declared(
            sorted({*self.categories, *other.categories}),
            sorted(orders.items()),
            sorted({*self.texts, *other.texts}),
            sorted({*self.maybe_texts, *other.maybe_texts}),
            {**other.zones, **self.zones},
        )


def declared_order(frame: Frame, name: str, kind: str) -> list[Any]:
    """An ordered category's levels as the schema labels them, lowest first. Others have none."""
    as_label = {"text": str, "integer category": int}.get(kind)
    return [] if as_label is None else list(map(as_label, frame.declared_levels(name)))


def constrained_features(frame: Frame, names: Sequence[str], monotone: Any) -> list[int]:
    """`monotone` has a direction for some columns of the frame, or for each of its features."""
    if not isinstance(monotone, Mapping):
        return [at for at, direction in enumerate((monotone or [])[: len(names)]) if direction]
    columns = [column for column, direction in monotone.items() if direction]
    chosen = {frame.names[at] for at in positions(columns, frame.keys, "monotone_constraints")}
    return [at for at, name in enumerate(names) if name in chosen]


def revise(
    profile: _core.Profile,
    declared: Declared,
    *,
    for_trees: bool = True,
    known_ids: Mapping[int, Collection[object]] | None = None,
) -> Revisions:
    """The changes to training rows. A linear model keeps every level, and refuses a null.

    `known_ids` has the common labels of each feature that was found to hold ids or text before the
    profile was made, which therefore lacks the other labels.
    """
    schema, orders, n_rows = profile.schema, dict(declared.orders), profile.n_rows
    revisions = [(at, _core.Revision.empty()) for at in profile.empty if for_trees]
    kinds, categories = schema.kinds, set(declared.categories)
    for at, counts in profile.counts:
        revision, kept = _core.Revision.ranked(orders[at]) if at in orders else None, None
        if known_ids and at in known_ids:
            labels, common = schema.labels(at) or [], set(known_ids[at])
            kept = [code for code, label in enumerate(labels) if label in common]
        if at in declared.texts:
            levels = common_strings(counts) if kept is None else kept
            revision, kept = _core.Revision.free_text(levels), None
        elif kept is None:
            if revision is None and kinds[at] == "text" and at not in categories:
                revision = parse_levels(schema, at, counts)
            if revision is None and for_trees and is_blank(schema, at, counts, n_rows):
                revision = _core.Revision.ids([], has_other=False)
            if revision is None and at in declared.maybe_texts and holds_text(profile, at):
                revision = _core.Revision.free_text(common_strings(counts))
            if revision is None and for_trees and may_hold_ids(len(schema)):
                kept = common_among_ids(counts)
        if kept is not None:
            # With nulls the ids share a level, for having an id at all may say something.
            revision = _core.Revision.ids(kept, int(counts.sum()) < n_rows)
        if revision is not None:
            revisions.append((at, revision))
    return revisions


def may_hold_ids(n_features: int) -> bool:
    """A model's only feature is never dropped as an id, since nothing would be left."""
    return n_features > 1


def revise_like(profile: _core.Profile, training: _core.Schema) -> Revisions:
    """The changes to an evaluation set, whose text is parsed wherever the training rows' was."""
    schema, kinds, fitted = profile.schema, profile.schema.kinds, training.kinds
    return [
        (at, parse_levels_as(fitted[at], schema, at))
        for at, origin in training.origins.items()
        if origin == "text" and kinds[at : at + 1] == ["text"]
    ]
