"""A source's batches as they came, kept in a nameless file for a fit that derives columns."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam._input.frames import Frame
from hornbeam._input.raw import is_arrow
from hornbeam._validation.keys import RowKeys


class RawBatch(NamedTuple):
    """`classes` are sorted labels and each row's position among them.

    Either reading of the targets is an error message if it does not apply.
    """

    X: Any
    classes: tuple[NDArray[Any], NDArray[np.uint16]] | str
    numbers: NDArray[np.float64] | str
    weights: NDArray[np.float64] | None
    offsets: NDArray[np.float64] | None
    keys: RowKeys


class RawBatches:
    """`first_rows` has the first row of each run, once all workers have read theirs."""

    def __init__(self, directory: str | None) -> None:
        self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        # The run, the row in it, and the place in the file.
        self._places: list[tuple[int, int, int]] = []
        self.first_rows: Mapping[int, int] = {}

    def add(self, run: int, start: int, batch: RawBatch) -> None:
        if isinstance(X := batch.X, Frame):
            # A slice of an Arrow table would be pickled with all that it was cut from.
            table = X.table.take(np.arange(len(X))) if is_arrow(X.table) else X.table
            batch = batch._replace(X=Frame(table, X.keys))
        self._places.append((run, start, self._file.tell()))
        pickle.dump(batch, self._file, pickle.HIGHEST_PROTOCOL)

    def __iter__(self) -> Iterator[tuple[int, RawBatch]]:
        """Each with its first row, in that order."""
        for run, start, place in sorted(self._places):
            self._file.seek(place)
            yield self.first_rows[run] + start, pickle.load(self._file)
