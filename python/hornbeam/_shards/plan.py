"""What is settled about a source's shards before any of it is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hornbeam import _core
from hornbeam._shards.source import Selection
from hornbeam._shards.stored import StoredRows


@dataclass(frozen=True)
class BinningPlan:
    """How rows become shards. `classify` is None if either kind of estimator may use them."""

    selection: Selection
    max_bin: int
    classify: bool | None = None
    class_weight: object = None
    scale_pos_weight: float = 1
    reference: StoredRows | None = None
    # The checked `monotone_constraints`, under which an ordered category is binned as a number.
    monotone: object = None
    # Whether to note the order of each ordered category, for constraints that are not yet known.
    notes_orders: bool = False
    # Whether a lazy query's features are matched by position, as those of arrays are.
    by_position: bool = False
    # Whether the batches are kept as they came too, so that columns can be derived from them.
    keeps_values: bool = False
    # As `text_features`, `kept` and `missing` in `read_training`.
    texts: Sequence[object] | None = ()
    kept: Sequence[str] = ()
    missing: float | None = None

    @property
    def wide(self) -> list[str]:
        """The per-row arguments that may have several columns."""
        return ["offset", "labels" if self.classify else "y"]

    @classmethod
    def like(cls, reference: StoredRows) -> "BinningPlan":
        """The plan for an evaluation set, which takes its features and bins from `reference`."""
        selection, summary = _selection_like(reference.schema), reference.summary
        classify = reference.stores_codes or (False if isinstance(summary.classes, str) else None)
        plan = cls(selection, reference.shards.max_bin, classify, reference=reference)
        return replace(
            plan, keeps_values=reference.raw is not None, missing=reference.schema.missing
        )


def _selection_like(schema: _core.Schema) -> Selection:
    coded = [at for at, kind in enumerate(schema.kinds) if kind == "integer category"]
    coded += [at for at, origin in schema.origins.items() if origin == "ranked integers"]
    if schema.named:
        return Selection(schema.names, None, [schema.names[at] for at in coded])
    return Selection(categorical_features=coded)
