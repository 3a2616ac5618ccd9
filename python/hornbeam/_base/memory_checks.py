"""Raises `MemoryError` before a fit runs out of memory, which in the core would abort the process.

The buffers are estimated beforehand, from peaks that were measured. How large the trees grow
depends on the data, so that is watched while they grow.
"""

import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._base.memory import (
    free_address_space,
    free_memory,
    held_memory,
    idle_heap,
    megabytes,
    return_freed_memory,
    share_heaps,
)
from hornbeam._base.progress import Report

# Asking the system how much is free would slow a smaller fit.
_UNCHECKED_BYTES = 8_000_000
# After a smaller fit, too little is freed to repay giving it back to the system.
_TRIMMED_BYTES = 32_000_000
# The address space that even the smallest fit takes, and what each thread of the core adds.
_START_BYTES, _THREAD_BYTES = 20_000_000, 3_000_000
# A Python thread has a larger stack, and runs a fit of its own.
_WORKER_BYTES = 30_000_000
# glibc reserves a heap of 64 MiB for each thread, and a search has up to three for each core.
_HEAPS_BYTES = 3 * 2**26
_SECONDS_BETWEEN_CHECKS = 0.04
# What a fit may allocate between two checks.
_RESERVE_BYTES = 32_000_000
# Finishing a tree takes about this many times what growing it did, and at most so much a row.
_FINISHING, _DEEPEST_ROW_BYTES = 3, 600
# For each row: an output's score, a derived column, and a growing tree's gradients and nodes.
_OUTPUT_BYTES, _DERIVED_BYTES, _TREE_BYTES = 9, 18, 26
# Up to this many rows a round's trees grow side by side, and a thread begins several together.
_SIDE_BY_SIDE_ROWS, _TREES_SHARING_ROOTS = 1 << 19, 4
# A tree copies a sample of up to this share, if that is few codes for each row of the table.
_MOST_COPIED_SHARE, _MOST_COPIED_CODES, _COPIED_ROW_BYTES = 0.5, 32, 28
# The sample of values from which the bins of a group of features are found.
_SKETCH_ROWS, _SKETCH_FEATURES = 1 << 17, 16
_SAMPLED_ROWS, _SAMPLED_FEATURES = 4096, 64
# The exact finders keep only the other entries of a column that is mostly zero or missing.
_SPARSE_SHARE = 1 / 8

# For each running fit: the process id, the bytes needed, and the bytes in use when it began.
_CLAIMS: dict[object, tuple[int, float, int]] = {}


def check_start(threads: int) -> None:
    """Under `ulimit -v` or `ulimit -d`, the stacks of threads count although they are not used."""
    n_bytes = _START_BYTES + threads * _THREAD_BYTES
    if any(free < n_bytes for free in free_address_space()):
        return_freed_memory()
        # A live block at the heap's end keeps the rest mapped. That serves all but the stacks.
        n_bytes -= _START_BYTES if idle_heap() > _RESERVE_BYTES else 0
    if (free := min(free_address_space(), default=math.inf)) < n_bytes:
        raise MemoryError(
            f"it takes about {megabytes(n_bytes)} to start training with n_jobs={threads}, and "
            f"this process can get only {megabytes(max(free, 0))} more. Lower n_jobs, or raise "
            "the limit that ulimit -v or ulimit -d has set."
        )
    if free < n_bytes + threads * (_WORKER_BYTES + _HEAPS_BYTES):
        share_heaps()


def has_room_for_workers(n_workers: int, threads: int) -> bool:
    """Whether so many fits can run side by side, on `threads` in all."""
    n_bytes = _START_BYTES + n_workers * _WORKER_BYTES + threads * _THREAD_BYTES
    return all(n_bytes <= free for free in free_address_space())


def check_repeats(table: _core.Table) -> None:
    """Require the memory that `find_repeats` takes."""
    _require(table, table.n_rows * 40)


def booster_bytes(
    table: _core.Table, n_outputs: int, settings: Mapping[str, Any], threads: int
) -> float:
    n_rows = table.n_rows
    for_derived = n_rows * len(settings["derived_columns"] or []) * _DERIVED_BYTES
    threads = threads if n_rows <= _SIDE_BY_SIDE_ROWS else 0
    if settings["tree_method"] == "exact":
        return for_derived + _check_sorted(table, n_outputs, min(max(threads, 1), n_outputs))
    code_bytes = 2 if (settings["max_bin"] or 0) <= 256 else 4
    row_bytes = sum(
        _member_row_bytes({**settings, **own}, n_outputs, table.schema.width, threads)
        for own in settings["members"] or [{}]
    )
    return for_derived + _binned_bytes(table, code_bytes, row_bytes)


def _member_row_bytes(
    settings: Mapping[str, Any], n_outputs: int, n_features: int, threads: int
) -> float:
    """What one booster holds for each row. `threads` is zero if its trees take turns."""
    for_scores = _OUTPUT_BYTES * n_outputs
    if settings["multi_strategy"] == "multi_output_tree":
        return for_scores + _TREE_BYTES * n_outputs
    per_thread = _TREES_SHARING_ROOTS if settings["colsample_bytree"] == 1 else 1
    n_trees = min(max(threads * per_thread, 1), n_outputs)
    share: float = settings["subsample"]
    by_gradient = share < 1 and settings["sampling_method"] == "gradient_based"
    for_importances = by_gradient * _OUTPUT_BYTES * (n_outputs if threads else 1)
    tree_bytes: float = _TREE_BYTES
    if share <= _MOST_COPIED_SHARE and share * n_features <= _MOST_COPIED_CODES:
        # Sampling by gradient first differentiates all the rows.
        tree_bytes *= 1 if by_gradient else share
        tree_bytes += share * (_COPIED_ROW_BYTES + 2 * n_features)
    return float(for_scores + for_importances + n_trees * tree_bytes)


def _binned_bytes(table: _core.Table, code_bytes: int, row_bytes: float) -> float:
    """The larger of what finding the bins takes, and what training on them does."""
    n_sketched = min(table.n_rows, _SKETCH_ROWS) * min(table.schema.width, _SKETCH_FEATURES)
    for_training = table.n_values * code_bytes + table.n_rows * row_bytes
    return max(for_training, 8 * min(n_sketched, table.n_values))


def check_plain_booster(table: _core.Table, n_outputs: int) -> None:
    """Require the least that a fit on all the rows takes, before time is spent on a sample."""
    _require(table, _binned_bytes(table, 2, _TREE_BYTES + _OUTPUT_BYTES * n_outputs))


def screening_bytes(table: _core.Table, n_outputs: int) -> float:
    """The memory that screening derived columns takes."""
    return table.n_rows * (70 + 2 * _OUTPUT_BYTES * n_outputs) + 4 * table.n_values


@contextmanager
def claim(table: _core.Table, n_bytes: float) -> Iterator[None]:
    """Require `n_bytes`, on top of what fits on other threads have claimed but not yet used."""
    key, process = object(), os.getpid()
    try:
        if n_bytes > _UNCHECKED_BYTES:
            held = held_memory()
            _CLAIMS[key] = process, n_bytes, held
            # A forked child inherits the claims, but not the threads that made them.
            claims = [each[1:] for each in _CLAIMS.copy().values() if each[0] == process]
            needs, held_before = zip(*claims, strict=True)
            _require(table, max(n_bytes, sum(needs) - (held - min(held_before))))
        yield
    finally:
        _CLAIMS.pop(key, None)
        if n_bytes > _TRIMMED_BYTES:
            return_freed_memory()


def guard_sorted(
    report: Report | None, table: _core.Table, *, n_outputs: int = 1, n_trees: int = 1
) -> Report:
    """Check a fit by the sorted finder, and watch it. `n_trees` grow at the same time."""
    return MemoryWatch(report, _check_sorted(table, n_outputs, n_trees), table.n_rows, n_trees)


def guard_forest(report: Report | None, table: _core.Table, n_trees: int) -> Report:
    """Check that a forest's buffers fit in memory, and watch its trees grow."""
    return MemoryWatch(report, _check_ranked(table, 30 + 50 * n_trees, 8, 8), table.n_rows, n_trees)


def _check_sorted(table: _core.Table, n_outputs: int, n_trees: int) -> float:
    """Each tree divides a copy of the columns."""
    row_bytes = 30 + 30 * n_trees + _OUTPUT_BYTES * n_outputs
    return _check_ranked(table, row_bytes, 16 + 9 * n_trees, 0)


def _check_ranked(
    table: _core.Table, row_bytes: int, value_bytes: int, distinct_bytes: int
) -> float:
    """Require the memory for ranking each feature's values, and return its estimate in bytes."""
    for_rows = table.n_rows * row_bytes
    n_bytes: float = for_rows + table.n_values * (value_bytes + distinct_bytes)
    if lacks_memory(n_bytes):
        # That was the worst case. The values may repeat, or be mostly zero.
        n_cells = table.n_rows * table.schema.width
        kept, distinct = np.minimum(_sampled_shares(table) * n_cells, table.n_values)
        n_bytes = for_rows + kept * value_bytes + distinct * distinct_bytes
        _require(table, n_bytes)
    return n_bytes


def _sampled_shares(table: _core.Table) -> Any:
    """The share of the values that the exact finders store, and the share that are distinct."""
    n_features, shares = table.schema.width, []
    for at in range(0, n_features, 1 + n_features // _SAMPLED_FEATURES):
        start = at * max(table.n_rows - _SAMPLED_ROWS, 0) // n_features
        values = table.values(at, start, start + _SAMPLED_ROWS)
        share = min(np.mean(values != 0), np.mean(~np.isnan(values)))
        shares.append(
            (share if share <= _SPARSE_SHARE else 1, len(np.unique(values)) / len(values))
        )
    return np.array(shares).mean(axis=0)


def lacks_memory(n_bytes: float) -> bool:
    return n_bytes > _UNCHECKED_BYTES and n_bytes > free_memory()


def _require(table: _core.Table, n_bytes: float) -> None:
    require_for(table.n_rows, table.schema.width, n_bytes)


def require_for(n_rows: int, n_features: int, n_bytes: float) -> None:
    if lacks_memory(n_bytes):
        free = free_memory()
        raise MemoryError(
            f"it takes about {megabytes(n_bytes)} to train on {n_rows:,} rows of "
            f"{n_features:,} features, and this process can get only {megabytes(free)} "
            "more. Pass fewer rows or columns, lower n_jobs, or give a booster a LazyFrame or "
            "batches, which it trains on within memory_limit."
        )


class MemoryWatch:
    """A `Report` that passes progress on, and stops a fit that is about to use up the memory.

    What it takes beyond `buffer_bytes` is put down to its trees, of which `n_trees` grow at the
    same time. `n_rows` is given if they may be deep, and bounds what finishing them takes.
    """

    def __init__(
        self, report: Report | None, buffer_bytes: float = 0, n_rows: int = 0, n_trees: int = 1
    ) -> None:
        self._report, self._buffer_bytes, self._n_trees = report, buffer_bytes, n_trees
        self._most_to_finish = n_rows * n_trees * _DEEPEST_ROW_BYTES
        self._checked_at = time.monotonic()
        # A small fit may be over before the first check.
        self._first_held = held_memory() if buffer_bytes > _UNCHECKED_BYTES else 0

    def __call__(self, done: int, total: int) -> None:
        if self._report is not None:
            self._report(done, total)
        if time.monotonic() - self._checked_at > _SECONDS_BETWEEN_CHECKS and not 0 < total <= done:
            self._checked_at = time.monotonic()
            self._check(done, total)

    def _check(self, done: int, total: int) -> None:
        held = held_memory()
        self._first_held = self._first_held or held
        if (grown := held - self._first_held) < _UNCHECKED_BYTES:
            return
        in_progress = (grown - self._buffer_bytes) * self._n_trees / (done + self._n_trees)
        reserve = max(_RESERVE_BYTES, min(_FINISHING * in_progress, self._most_to_finish))
        if (free := free_memory()) < reserve:
            progress = f" after {done:,} of {total:,} trees or rounds" if total > 1 else ""
            raise MemoryError(
                f"training has taken {megabytes(grown)}{progress}, and this process can get only "
                f"{megabytes(free)} more. Pass fewer rows, or grow fewer or smaller trees: lower "
                "n_estimators or max_depth."
            )
