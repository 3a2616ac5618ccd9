"""Gathers the lazy evaluation sets of training rows that are in memory, if they fit there too."""

from hornbeam._input import ParsedInput
from hornbeam._input.batches import batches_of_query
from hornbeam._input.eval_sets import PerSet, evaluation_entries, naming_set, set_arguments
from hornbeam._input.frames import as_frame
from hornbeam._input.per_row import sources_of, split_columns
from hornbeam._input.reading import named_columns
from hornbeam._input.vectors import is_instance
from hornbeam._shards.streaming import footprint


def gather_sets(
    rows: ParsedInput, eval_set: object, per_set: PerSet, room: float
) -> list[object] | None:
    """`eval_set` with its queries run, or None as soon as they take more than `room` bytes."""
    schema, sources = rows.table.schema, sources_of(rows.per_row)
    gathered: list[object] = []
    for position, (entry, own) in enumerate(evaluation_entries(eval_set, per_set)):
        X, *rest = entry if isinstance(entry, list | tuple) and entry else [entry]
        query = as_frame(X) if is_instance(X, "polars", "LazyFrame") else None
        # A missing feature is reported where the set is read.
        if query is None or (schema.named and not all(name in query for name in schema.names)):
            gathered.append(entry)
            continue
        import polars as pl

        # A ranker's set has groups too.
        _, per_row = set_arguments(position, (X, rest[0]) if rest else entry, own, sources)
        groups = rest[1] if len(rest) > 1 else sources.get("groups")
        if isinstance(groups, str) and groups in query:
            per_row["groups"] = groups
        tables = []
        with naming_set(position):
            taken = named_columns(split_columns(query, per_row, ["offset", "y"]), query)
            names = [*schema.names, *taken] if schema.named else query.names
            for batch in batches_of_query(query, names):
                tables.append(batch.X.table)
                if (room := room - footprint(batch)) < 0:
                    return None
        table = pl.concat(tables, rechunk=False, parallel=False)
        gathered.append((table, *rest) if rest else table)
    return gathered


def sets_too_large(memory_limit: int, obstacle: str) -> MemoryError:
    return MemoryError(
        f"the lazy eval_set takes more than memory_limit, which is {memory_limit:,} bytes, and "
        f"{obstacle}, raise memory_limit, or evaluate on fewer rows, as with .gather_every(10)."
    )
