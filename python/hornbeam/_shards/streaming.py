"""Decides whether a source that comes in batches is gathered in memory or spilled to shards."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from hornbeam._base.progress import progress_bar
from hornbeam._input.batches import Batch, count_bytes, count_rows
from hornbeam._input.frames import Frame, as_frame
from hornbeam._input.per_row import each_column, split_columns
from hornbeam._input.reading import named_columns, read_arguments
from hornbeam._input.vectors import to_numpy
from hornbeam._shards.plan import BinningPlan
from hornbeam._shards.size import Size
from hornbeam._shards.source import BatchSource
from hornbeam._shards.spooling import Writer
from hornbeam._shards.stored import StoredRows

# What a fit in memory holds for each row: its codes, its place in a node, scores and derivatives.
_BYTES_FOR_A_FEATURE, _BYTES_FOR_A_ROW, _BYTES_FOR_AN_OUTPUT = 2, 32, 32
# Only this share of the limit is gathered, so that a fit that then spills stays within it.
GATHERED_SHARE = 0.5
_ROWS_TO_COUNT_CLASSES = 50_000

Gathered = tuple[object, dict[str, object]]


@dataclass(frozen=True)
class Reader:
    memory_limit: int
    threads: int
    verbose: object

    def read(
        self,
        X: object,
        per_row: Mapping[str, object],
        plan: BinningPlan,
        obstacle: str | None,
    ) -> Gathered | StoredRows:
        """The source as one table with its per-row arguments, or else as temporary shards.

        `obstacle` says why this fit could not use shards, if it could not. A fit that derives
        columns holds a sample in memory, so a source no larger than that is gathered anyway.
        """
        source, held = BatchSource.open(X, per_row, plan.wide, plan.selection), deque[Batch]()
        room = self.memory_limit * (1 if obstacle else GATHERED_SHARE)
        with progress_bar(self.verbose, "Reading", "row") as report:
            size, must_gather = Size(), plan.keeps_values
            while (must_gather or room >= 0) and (batch := next(source.batches, None)) is not None:
                held.append(batch)
                later = Size(count_rows(batch.X))
                if size.features is None:
                    later = Size.of(batch.X, later.n_rows, per_row, plan)
                size = size.then(later)
                must_gather = plan.keeps_values and not size.is_large
                room -= footprint(batch)
                if report is not None:
                    report(size.n_rows, 0)
            if must_gather:
                return replace(source, batches=iter(held)).joined()
            if room >= 0:
                gathered, n_rows = replace(source, batches=iter(held)).joined(), size.n_rows
                n_outputs = 1 if obstacle or not n_rows else _outputs(gathered, n_rows, plan)
                if n_rows * (n_outputs - 1) * _BYTES_FOR_AN_OUTPUT <= room:
                    return gathered
                del gathered
            if obstacle:
                raise ValueError(
                    f"the source does not fit in memory_limit, which is {self.memory_limit:,} "
                    f"bytes, and {obstacle}, or raise memory_limit."
                )
            del batch
            writer = Writer(plan, self.memory_limit, self.threads, temporary=True)
            writer.take(replace(source, batches=_resumed(held, source)), report=report)
            return writer.finish()

    def spill(self, X: object, per_row: Mapping[str, object], plan: BinningPlan) -> StoredRows:
        """The source as temporary shards, whatever its size."""
        writer = Writer(plan, self.memory_limit, self.threads, temporary=True)
        return writer.write(X, per_row, self.verbose)


def _resumed(held: deque[Batch], source: BatchSource) -> Iterator[Batch]:
    while held:
        yield held.popleft()
    yield from source.batches


def footprint(batch: Batch) -> int:
    """The bytes that a fit in memory, with one output, would need for this batch."""
    X = batch.X
    n_rows = count_rows(X)
    n_cells = int(n_rows * X.table.shape[1] if isinstance(X, Frame) else X.size)
    row_bytes = _BYTES_FOR_A_ROW + _BYTES_FOR_AN_OUTPUT
    return count_bytes(X) + n_cells * _BYTES_FOR_A_FEATURE + n_rows * row_bytes


def _outputs(gathered: Gathered, n_rows: int, plan: BinningPlan) -> int:
    """The number of targets, or about the number of classes."""
    X, per_row = gathered
    target, frame = {"y": per_row["y"]}, as_frame(X)
    target = split_columns(X, target, plan.wide)
    if (n_targets := len(list(each_column(target)))) > 1 or not plan.classify:
        return n_targets
    names = named_columns(target, frame)
    if frame is not None:
        frame.load(names)
    vector = read_arguments(target, frame, n_rows)["y"].vector
    n_classes = len(set(to_numpy(vector[:: 1 + n_rows // _ROWS_TO_COUNT_CLASSES]).tolist()))
    return n_classes if n_classes > 2 else 1
