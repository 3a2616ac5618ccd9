"""Runs a Polars query whose result is needed whole."""

from typing import Any

from hornbeam._base.memory import free_memory, megabytes
from hornbeam._input.vectors import is_instance

# A smaller result is not worth asking the system about.
_UNCHECKED_BYTES = 1 << 24
# About what Polars reads ahead. It aborts the process if it cannot have that.
_READ_AHEAD_BYTES = 1 << 28


def collected(X: Any) -> Any:
    """The result of a LazyFrame, or a `MemoryError` before it fills memory. Else `X` itself."""
    if not is_instance(X, "polars", "LazyFrame"):
        return X
    import polars as pl

    tables, n_bytes = [], 0
    for table in X.collect_batches():
        tables.append(table)
        n_bytes += table.estimated_size()
        if n_bytes > _UNCHECKED_BYTES and (free := free_memory()) < min(
            2 * n_bytes, _READ_AHEAD_BYTES
        ):
            n_rows = sum(map(len, tables))
            del tables, table
            raise MemoryError(
                f"the LazyFrame does not fit in memory: its first {n_rows:,} rows take "
                f"{megabytes(n_bytes)}, and this process can get only {megabytes(free)} more. "
                "Pass fewer rows or columns. BoosterClassifier and BoosterRegressor can train on "
                "it without collecting it."
            )
    return pl.concat(tables, rechunk=False, parallel=False) if tables else X.clear().collect()
