"""Goes through rows a block at a time, wherever they are, and bins such blocks into shards."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._input import read_prediction
from hornbeam._input.per_row import UNTRAINED, codes_among
from hornbeam._input.problem import Examples, RowSet
from hornbeam._shards.raw_batches import RawBatch
from hornbeam._shards.spooling import SPOOL_SHARE
from hornbeam._shards.stored import StoredRows
from hornbeam._validation.keys import RowKeys

NO_KEYS = RowKeys()


class Block(NamedTuple):
    first_row: int
    rows: Examples
    keys: RowKeys

    @property
    def numbers(self) -> NDArray[np.uint64]:
        return np.arange(self.first_row, self.first_row + self.rows.n_rows, dtype=np.uint64)


def blocks_of(rows: RowSet, threads: int, keys: RowKeys = NO_KEYS) -> Iterator[Block]:
    """This worker's rows, in order. A table in memory is one block, with `keys`.

    In a Dataset each value only stands for its bin.
    """
    if isinstance(rows, Examples):
        yield Block(0, rows, keys)
        return
    assert isinstance(rows, StoredRows)
    if rows.raw is None:
        yield from (_binned(rows, index) for index in range(rows.shards.n_blocks))
        return
    for first_row, batch in rows.raw:
        yield Block(first_row, _read_again(rows, batch, threads), batch.keys)


def _read_again(rows: StoredRows, batch: RawBatch, threads: int) -> Examples:
    weights = batch.weights
    targets: NDArray[Any] | str = batch.numbers
    if rows.known is not None:
        assert not isinstance(batch.classes, str)
        labels, codes = batch.classes
        targets = codes_among(labels, rows.known, "the target", UNTRAINED)[codes]
        if rows.class_factors is not None:
            own = np.searchsorted(rows.classes.labels, labels)
            factors = np.array(rows.class_factors)[own][codes]
            weights = factors if weights is None else factors * weights
    assert not isinstance(targets, str)
    table = read_prediction(batch.X, rows.schema, threads=threads, warn=False)
    read = Examples(table, targets, weights, offsets=batch.offsets)
    for change in rows.changes:
        read = change(read)
    return read


def _binned(rows: StoredRows, index: int) -> Block:
    first_row, table, (targets, weights, offsets) = rows.shards.block(index)
    binned = Examples.of_flat(table, targets, weights, offsets, rows.known is not None)
    return Block(first_row, binned, NO_KEYS)


@dataclass(frozen=True)
class Binner:
    """Where, and within what, temporary shards are made. All of `peers` make the same calls."""

    memory_limit: int
    threads: int
    directory: str | None
    peers: _core.Peers | None

    def bin(
        self,
        blocks: Iterable[Block],
        max_bin: int,
        *,
        reference: _core.Shards | None = None,
        base: _core.Shards | None = None,
    ) -> _core.Shards:
        """With the bins of `reference`, or with those of `base` for the features that it has."""
        directories = None if self.directory is None else [self.directory]
        spool, end = _core.Spool(directories, int(self.memory_limit * SPOOL_SHARE)), 0
        for first_row, rows, _ in blocks:
            if first_row != end:
                spool.start_run(first_row)
            spool.push(rows.table, rows.targets, rows.weights, rows.offsets, self.threads)
            end = first_row + rows.n_rows
        return spool.finish(
            max_bin=max_bin,
            threads=self.threads,
            class_codes=None,
            class_factors=None,
            reference=reference,
            base=base,
            revisions=[],
            directories=directories,
            temporary=True,
            overwrite=False,
            metadata="",
            peers=self.peers,
        )
