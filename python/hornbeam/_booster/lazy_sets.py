"""Gathers the lazy evaluation sets of training rows that are in memory, if they fit there too."""

from collections.abc import Callable

from hornbeam._eval_sets import PerSet, evaluation_entries, naming_set, set_arguments
from hornbeam._input import Rows
from hornbeam._input.batches import batches_of_query
from hornbeam._input.frames import as_frame
from hornbeam._input.rows import named_columns
from hornbeam._input.vectors import is_instance
from hornbeam._several import sources_of, spread
from hornbeam._shards.size import Size
from hornbeam._shards.streaming import GATHERED_SHARE, footprint


def gather_sets(
    rows: Rows,
    eval_set: object,
    per_set: PerSet,
    memory_limit: int,
    may_spill: Callable[[Size], bool] | None,
) -> list[object] | None:
    """`eval_set` with its queries run, or None as soon as they pass their share of the limit.

    Until `may_spill` holds of a set's rows so far, they are gathered whatever the limit.
    """
    room, names = memory_limit * GATHERED_SHARE, rows.table.schema.names
    gathered: list[object] = []
    for position, (entry, own) in enumerate(evaluation_entries(eval_set, per_set)):
        X, per_row = set_arguments(position, entry, own, sources_of(rows.per_row))
        query = as_frame(X) if is_instance(X, "polars", "LazyFrame") else None
        # A missing feature is reported where the set is read.
        if query is None or not all(name in query for name in names):
            gathered.append(entry)
            continue
        import polars as pl

        tables, n_rows = [], 0
        with naming_set(position):
            taken = named_columns(spread(query, per_row, ["offset", "y"]), query)
            for batch in batches_of_query(query, [*names, *taken]):
                tables.append(batch.X.table)
                room, n_rows = room - footprint(batch), n_rows + len(batch.X)
                if room < 0 and (may_spill is None or may_spill(Size(n_rows, n_rows * len(names)))):
                    return None
        table = pl.concat(tables, rechunk=False, parallel=False)
        gathered.append(table if entry is X else (table, entry[1]))
    return gathered
