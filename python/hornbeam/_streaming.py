"""Decides whether a source that comes in batches is gathered in memory or spilled to shards."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from hornbeam._input.batches import Batch, count_bytes, count_rows
from hornbeam._input.frames import Frame
from hornbeam._progress import progress_bar
from hornbeam._source import Source
from hornbeam._spooling import Recipe, Writer
from hornbeam._stored import Stored

# A fit in memory holds, for each row, its features' codes, and scores, gradients and so on.
_BYTES_FOR_A_FEATURE, _BYTES_FOR_A_ROW = 2, 64
# Batches that were gathered in vain must not set the peak of a fit that then spills.
_GATHERED_SHARE = 0.5

Gathered = tuple[object, dict[str, object]]


@dataclass(frozen=True)
class Reader:
    memory_limit: int
    threads: int
    verbose: object

    def read(
        self, X: object, per_row: Mapping[str, object], recipe: Recipe, obstacle: str | None = None
    ) -> Gathered | Stored:
        """The source as one table with its per-row arguments, or else as temporary shards.

        `obstacle` says why this fit could not use shards, if it could not.
        """
        writer = Writer(recipe, self.memory_limit, self.threads, temporary=True)
        source, held = writer.open(X, per_row), deque[Batch]()
        room = self.memory_limit * (1 if obstacle else _GATHERED_SHARE)
        with progress_bar(self.verbose, "Reading", "row") as report:
            n_rows = 0
            for batch in source.batches:
                held.append(batch)
                n_rows += count_rows(batch.X)
                if (room := room - _footprint(batch)) < 0:
                    break
                if report is not None:
                    report(n_rows, 0)
            else:
                return replace(source, batches=iter(held)).joined()
            if obstacle:
                raise ValueError(
                    f"the source does not fit in memory_limit, which is {self.memory_limit:,} "
                    f"bytes, and {obstacle}, or raise memory_limit."
                )
            del batch
            writer.take(replace(source, batches=_resumed(held, source)), report=report)
            return writer.finish()


def _resumed(held: deque[Batch], source: Source) -> Iterator[Batch]:
    while held:
        yield held.popleft()
    yield from source.batches


def _footprint(batch: Batch) -> int:
    X = batch.X
    n_rows = count_rows(X)
    n_cells = n_rows * X.table.shape[1] if isinstance(X, Frame) else X.size
    return count_bytes(X) + int(n_cells) * _BYTES_FOR_A_FEATURE + n_rows * _BYTES_FOR_A_ROW
