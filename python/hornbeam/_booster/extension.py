"""Gives derived columns and start scores to rows that the core cannot give them to itself.

Those are the rows in shards, and those of a table too large to fit the columns on all of it.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._booster.subsample import Subsample
from hornbeam._input.problem import Examples, RowSet
from hornbeam._shards.blocks import NO_KEYS, Binner, Block, blocks_of
from hornbeam._shards.stored import StoredRows, is_binned


class Extension:
    """The sets of one fit, of which the first is the training rows. `record` is its settings.

    `sample` is drawn from the training rows. Without one, they are few and in memory.
    """

    def __init__(
        self,
        record: Mapping[str, Any],
        sets: Sequence[RowSet],
        sample: Subsample | None,
        binner: Binner,
    ) -> None:
        self._sets, self._sample, self._binner = sets, sample, binner
        self._stored = [rows for rows in sets if isinstance(rows, StoredRows)]
        self.derivation = None
        if record["derived_columns"] and (self._stored or sample):
            self.derivation = _derive(record, sets[0], sample, binner)

    def natives(self, max_bin: int) -> list[Any]:
        """The sets with their derived columns, as the core takes them."""
        sets, stored, binner = self._sets, self._stored, self._binner
        is_stale = any(rows.is_reweighed or rows.shards.max_bin != max_bin for rows in stored)
        if self.derivation is None and not is_stale:
            return [rows.native for rows in sets]
        # Sets in shards take their bins from the training rows, so these go to shards too.
        base = sets[0].native if is_binned(sets[0]) else None
        first = binner.bin(self._blocks(0), max_bin, base=base) if stored else None

        def native(at: int) -> Any:
            if isinstance(sets[at], Examples):
                return next(self._blocks(at)).rows
            return binner.bin(self._blocks(at), max_bin, reference=first) if at else first

        return list(map(native, range(len(sets))))

    def start_scores(
        self, start: _core.Model | None
    ) -> tuple[int, list[NDArray[np.float64]]] | None:
        """The number of its trees, and its raw scores for each set in shards.

        It is None where the core can find them from the bins.
        """
        if start is None or not self._stored:
            return None
        if any(map(is_binned, self._stored)) and not _core.derived_sources(start):
            return None
        model = start if self.derivation is None else self.derivation.adapt(start)

        def scores(at: int) -> NDArray[np.float64]:
            blocks = [] if isinstance(self._sets[at], Examples) else self._blocks(at)
            raws = (model.predict_raw(each.rows.table, self._binner.threads) for each in blocks)
            return np.concatenate([np.empty(0), *raws], axis=None)

        return start.n_trees, list(map(scores, range(len(self._sets))))

    def _blocks(self, at: int) -> Iterator[Block]:
        sample, derivation = None if at else self._sample, self.derivation
        keys = sample.keys if sample else NO_KEYS
        for block in blocks_of(self._sets[at], self._binner.threads, keys):
            table = block.rows.table
            if derivation is not None and at:
                table = derivation.extend(table)
            elif derivation is not None:
                slots = sample.slots(block) if sample else np.empty(0, np.uint8)
                table = derivation.training_table(table, block.first_row, slots)
            yield block._replace(rows=block.rows._replace(table=table))


def _derive(
    record: Mapping[str, Any], training: RowSet, sample: Subsample | None, binner: Binner
) -> _core.Derivation:
    settings, threads = json.dumps(record), binner.threads
    if sample is None:
        assert isinstance(training, Examples)
        numbers = np.arange(training.n_rows, dtype=np.uint64)
        return _core.Derivation(settings, training, numbers, None, True, threads)
    # The rare levels of a Dataset may share a bin, so its counts are not those of any level.
    counts_rows, slots = not is_binned(training), (len(sample.edges) + 1, sample.n_folds)
    rows = sample.problem.training
    derivation = _core.Derivation(settings, rows, sample.numbers, slots, counts_rows, threads)
    if derivation.is_tallying:
        for block in blocks_of(training, threads, sample.keys):
            derivation.add(block.rows, sample.slots(block))
    derivation.finish(binner.peers)
    return derivation
