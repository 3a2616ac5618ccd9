"""Reads batches into the core's spool, and bins them into shards once all have been seen."""

import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.limits import check_class_count
from hornbeam._base.progress import Report, progress_bar
from hornbeam._base.record import encode
from hornbeam._input import ParsedInput, PerRow
from hornbeam._input.batches import count_rows
from hornbeam._input.class_weight import class_factors, exact_totals
from hornbeam._input.frames import Frame, as_frame
from hornbeam._input.free_text import text_in_pages
from hornbeam._input.ids import common_in_pages
from hornbeam._input.leaks import copies_of_target, refuse_copies, sole_value
from hornbeam._input.multilabel import label_names, read_labels, refuse_class_weights
from hornbeam._input.per_row import count_codes, map_columns, series_name, sources_of
from hornbeam._input.problem import Examples, examples_of, no_exposure
from hornbeam._input.reading import learn_rows, named_columns, targets_by_value
from hornbeam._input.revisions import (
    Declared,
    Revisions,
    constrained_features,
    declared_order,
    may_hold_ids,
    revise,
    revise_like,
)
from hornbeam._input.selection import positions
from hornbeam._input.sparse import is_sparse
from hornbeam._input.stacked import require_columns, require_form, require_same_kind, width_of
from hornbeam._shards.peers import gather
from hornbeam._shards.plan import BinningPlan
from hornbeam._shards.raw_batches import RawBatch, RawBatches
from hornbeam._shards.source import BatchSource, Selection, no_rows
from hornbeam._shards.stored import StoredRows
from hornbeam._shards.summary import ClassSummary, NumberSummary, RunAndRow, Summary, extremes_of
from hornbeam._validation.keys import RowKeys

_T = TypeVar("_T")

# A block stores every column, so a wider sparse matrix would grow beyond all proportion.
WIDEST_SPARSE = 4096
# A longer Enum is a list of names rather than a scale, and is not worth storing.
_LONGEST_ORDER = 255
_SAMPLED_ROWS = 256
# The rest of the limit is for the batches in flight, the sketches and the blocks being binned.
SPOOL_SHARE = 0.25


class Writer:
    """Spools one process's batches, and then bins them into shards.

    Without `directories` the shards stay in memory, unless they are `temporary`: nameless files,
    in `directories` or else in the system's temporary directory.
    """

    def __init__(
        self,
        plan: BinningPlan,
        memory_limit: int,
        threads: int,
        *,
        directories: Sequence[str] | None = None,
        temporary: bool = False,
        overwrite: bool = False,
    ) -> None:
        if directories is not None and not temporary:
            _core.Shards.check_vacant(directories, overwrite)
        self._plan, self._threads = plan, threads
        self._place = directories, temporary, overwrite
        self._spool = _core.Spool(directories, int(memory_limit * SPOOL_SHARE))
        self._raw = RawBatches(next(iter(directories or []), None)) if plan.keeps_values else None
        self._runs: dict[int, int] = {}
        self._summary: Summary | None = None
        self._declared = Declared()
        # By feature. Empty for one whose batches differ.
        self._orders: dict[str, list[Any]] = {}
        # What the first batch settles for the rest.
        self._selection = plan.selection
        self._monotone, self._texts = plan.monotone, plan.texts
        self._width: int | None = None
        self._lengths: dict[str, int] | None = None
        self._stores_codes = bool(plan.classify)
        # The labels in order of their provisional codes.
        self._seen: NDArray[Any] | None = None

    def write(self, X: object, per_row: Mapping[str, object], verbose: object) -> StoredRows:
        """Read the only source, and finish."""
        with progress_bar(verbose, "Reading", "row") as report:
            self.take(self.open(X, per_row), report=report)
            return self.finish()

    def open(self, X: object, per_row: Mapping[str, object]) -> BatchSource:
        return BatchSource.open(X, per_row, self._plan.wide, self._selection)

    def take(self, source: BatchSource, key: int = 0, report: Report | None = None) -> None:
        """Read a whole source as the run `key`. Runs follow one another in order of key."""
        self._spool.start_run(key)
        self._runs[key] = 0
        for X, per_row, start in source.pieces():
            self._push(X, per_row, [key, start])
            self._runs[key] = start + count_rows(X)
            if report is not None:
                report(self._runs[key], 0)

    def finish(self, peers: _core.Peers | None = None) -> StoredRows:
        """Bin the rows. All of `peers` call this, even those that read nothing."""
        summary, runs = self._gathered(peers)
        _check_whole(summary, sum(runs.values()), self._plan.classify)
        plan, factors, codes = self._plan, None, None
        self._stores_codes &= summary.n_targets == 1
        if isinstance(classes := summary.classes, ClassSummary):
            factors = class_factors(
                classes.labels, lambda: classes.totals, plan.class_weight, plan.scale_pos_weight
            )
            if self._stores_codes:
                seen = classes.labels[:0] if self._seen is None else self._seen
                codes = np.searchsorted(classes.labels, seen).tolist()
        first_rows = dict(zip(runs, itertools.accumulate(runs.values(), initial=0), strict=False))
        record = {
            "summary": _numbered(summary, first_rows).record(),
            "n_rows": sum(runs.values()),
            "stores_codes": self._stores_codes,
            "class_weight": encode(plan.class_weight),
            "class_factors": None if factors is None else factors.tolist(),
            "selection": encode(vars(plan.selection)),
        }
        if orders := {name: levels for name, levels in self._orders.items() if levels}:
            record["orders"] = orders
        directories, temporary, overwrite = self._place
        shards = self._spool.finish(
            max_bin=plan.max_bin,
            threads=self._threads,
            class_codes=codes,
            class_factors=None if factors is None else factors.tolist(),
            reference=None if plan.reference is None else plan.reference.shards,
            base=None,
            revisions=self._revisions(peers),
            directories=directories,
            temporary=temporary,
            overwrite=overwrite,
            metadata=json.dumps(record),
            peers=peers,
        )
        if self._raw is not None:
            self._raw.first_rows = first_rows
        return replace(StoredRows.of(shards), raw=self._raw, zones=self._declared.zones)

    def _revisions(self, peers: _core.Peers | None) -> Revisions:
        spool, threads, reference = self._spool, self._threads, self._plan.reference
        n_pages = spool.count_pages(threads, peers)
        if reference is not None:
            origins = reference.schema.origins
            for at, count in enumerate(n_pages):
                if count and origins.get(at) != "text":
                    spool.keep_known(at, reference.shards, threads)
            return revise_like(spool.profile(threads, peers), reference.schema)
        parts = gather(self._declared, peers)
        common, texts = self._drop_rare_labels(n_pages, parts, peers)
        profile = spool.profile(threads, peers)
        declared = reduce(lambda ours, theirs: ours.merged(theirs, profile.schema.names), parts)
        self._declared = replace(declared, texts=[*declared.texts, *texts])
        return revise(profile, self._declared, known_ids=common)

    def _drop_rare_labels(
        self, n_pages: Sequence[int], declared: Sequence[Declared], peers: _core.Peers | None
    ) -> tuple[dict[int, list[Any]], list[int]]:
        """Find text and ids among the features with too many labels for memory.

        Return the common labels of each, which are all that it keeps, and those that are text.
        """
        spool, threads, found, texts = self._spool, self._threads, {}, []
        ranked = {at for part in declared for at, _ in part.orders}

        def pages(at: int) -> Iterator[_core.Profile]:
            count = n_pages[at]
            return (spool.page(at, (page, count), threads, peers) for page in range(count))

        for at in (at for at, count in enumerate(n_pages) if count and at not in ranked):
            kept, is_named = None, any(at in part.texts for part in declared)
            may_parse = not any(at in part.categories for part in declared)
            if is_named or any(at in part.maybe_texts for part in declared):
                kept = text_in_pages(pages(at), is_named=is_named, may_parse=may_parse)
                texts += [] if kept is None else [at]
            if kept is None and may_hold_ids(len(n_pages)):
                kept = common_in_pages(pages(at), may_parse=may_parse)
            if kept is not None:
                spool.keep_labels(at, kept, threads)
                found[at] = kept
        return found, texts

    def _gathered(self, peers: _core.Peers | None) -> tuple[Summary, dict[int, int]]:
        """The summary of every worker's rows, and the size of every run in order of key."""
        own: list[Any] = [sorted(self._runs.items()), self._summary and self._summary.record()]
        parts = gather(own, peers)
        parts = sorted(parts, key=lambda part: [run for run in part[0] if run[1]][:1])
        summaries = [Summary.from_record(record) for _, record in parts if record is not None]
        if not summaries:
            raise no_rows()
        return reduce(Summary.merged, summaries), dict(sorted(r for runs, _ in parts for r in runs))

    def _push(self, X: Any, per_row: dict[str, object], place: RunAndRow) -> None:
        if self._plan.by_position:
            X, per_row = _as_array(X, per_row)
        rows = self._learn(X, per_row, place[1])
        classes, numbers = self._targets(rows)
        if self._summary is None:
            self._stores_codes = isinstance(numbers, str)
        targets = classes if self._stores_codes else numbers
        if isinstance(targets, str):
            raise ValueError(targets)
        given = examples_of(rows, self._coded(*targets) if isinstance(targets, tuple) else targets)
        stored = given.without_exposure()
        summary = Summary(
            columns=[_plain(key) for key in X.keys] if isinstance(X, Frame) else None,
            sources=sources_of(rows.per_row),
            n_targets=given.n_targets,
            n_offsets=given.n_offsets,
            classes=classes if isinstance(classes, str) else self._count(*classes, stored.weights),
            numbers=numbers if isinstance(numbers, str) else _numbers(stored, place),
            copies=self._copies(X, rows, per_row),
            has_weight=given.weights is None or bool(given.weights.any()),
            has_exposure=stored.weights is None or bool(stored.weights.any()),
            label_types=rows.label_types,
            labels=_attempt(rows.per_row["y"], _labels) if given.n_targets > 1 else None,
        )
        self._summary = summary if self._summary is None else self._summary.merged(summary)
        weights = stored.weights
        if weights is None and given.exposure is not None:
            # A later batch may need weights, to give 0 to a row without exposure.
            weights = np.ones(rows.table.n_rows)
        self._spool.push(rows.table, stored.targets, weights, stored.offsets, self._threads)
        if self._raw is not None:
            batch = RawBatch(X, classes, numbers, weights, stored.offsets, RowKeys.of(rows.per_row))
            self._raw.add(place[0], place[1], batch)

    def _learn(self, X: Any, per_row: dict[str, object], start: int) -> ParsedInput:
        if is_sparse(X) and X.shape[-1] > WIDEST_SPARSE:
            raise ValueError(
                f"X is a sparse matrix of {X.shape[-1]:,} columns, and shards hold at most "
                f"{WIDEST_SPARSE:,} of them, because they store every zero. Pass the whole matrix "
                "to fit, which keeps it sparse."
            )
        is_first, selection = self._summary is None, self._selection
        if is_first:
            self._width = width_of(X)
        else:
            require_form(X, self._width, start)
            if isinstance(X, Frame) and isinstance(selection.features, list):
                require_columns(X, selection.features, start)
        reference = self._plan.reference
        if reference is not None and reference.schema.named != isinstance(X, Frame):
            form = "tables" if reference.schema.named else "arrays"
            raise ValueError(f"the training rows were read from {form}. Pass {form} here too.")
        like = None if reference is None else reference.schema
        chosen = selection.features, selection.ignore, selection.categorical_features
        kept, missing = self._plan.kept, self._plan.missing
        rows = learn_rows(X, per_row, *chosen, self._monotone, self._threads, like, kept, missing)
        rows = rows.with_texts(as_frame(X), self._texts, selection.categorical_features)
        self._check_lists(rows.table.schema, start)
        self._declared = self._declared.merged(rows.declared, rows.table.schema.names)
        if self._plan.notes_orders and isinstance(X, Frame):
            self._note_orders(X, rows.table.schema)
        if is_first and isinstance(X, Frame):
            # Later batches may order their columns differently, so positions become names.
            names = rows.table.schema.names
            marked = positions(selection.categorical_features, X.keys, "categorical_features")
            self._selection = Selection(
                names, None, [X.names[at] for at in marked if X.names[at] in names]
            )
            self._texts = self._texts and [names[at] for at in rows.declared.texts]
            constrained = set(constrained_features(X, names, self._monotone))
            self._monotone = [at in constrained for at in range(len(names))]
        placed = {name: each.starting_at(start) for name, each in rows.per_row.items()}
        return replace(rows, per_row=placed)

    def _check_lists(self, schema: _core.Schema, start: int) -> None:
        """Each batch must give the same parts, and the commonest tags are not known in time."""
        lengths = {}
        for at, (first, end) in schema.lists.items():
            name = schema.names[at]
            if schema.kinds[at] == "tags":
                raise ValueError(
                    f"column {name!r} holds tags, which need every row in memory. Fit on a table, "
                    "raise memory_limit, or give each tag a column of its own."
                )
            lengths[name] = end - first
        known = self._lengths = lengths if self._lengths is None else self._lengths
        for name in known | lengths:
            if (own := lengths.get(name, 0)) != known.get(name, 0):
                raise ValueError(
                    f"column {name!r} has lists of length {own} in the batch that starts at row "
                    f"{start:,}, but of {known.get(name, 0)} in the first. Cast it to one "
                    "Array type."
                )

    def _note_orders(self, frame: Frame, schema: _core.Schema) -> None:
        for name, kind in zip(schema.names, schema.kinds, strict=True):
            if self._orders.get(name) != [] and (levels := declared_order(frame, name, kind)):
                is_same = self._orders.get(name, levels) == levels
                self._orders[name] = levels if is_same and len(levels) <= _LONGEST_ORDER else []

    def _targets(
        self, rows: ParsedInput
    ) -> tuple[tuple[NDArray[Any], NDArray[np.uint16]] | str, NDArray[np.float64] | str]:
        """The targets read as classes and as numbers. A reading that fails is its error message."""
        target, plan, classify = rows.per_row["y"], self._plan, self._plan.classify
        target.refuse_missing()
        if classify and target.others:
            refuse_class_weights(plan.class_weight, plan.scale_pos_weight)
            labels = read_labels(target, label_names(target))
            return "y has several columns in some batches.", labels
        if classify:
            return target.classes(), "the Dataset was made for a classifier. Use one."
        if classify is not None:
            return "the Dataset was made for a regressor. Use one.", target.numbers()
        if target.others or "exposure" in rows.per_row:
            why = "an exposure" if "exposure" in rows.per_row else "several targets"
            return f"the Dataset has {why}. Use a regressor.", target.numbers()
        # Text and times can only be classes. A fault in numbers is one for both kinds.
        if _is_numeric(target):
            known = None if self._summary is None else self._summary.classes
            return known if isinstance(known, str) else _attempt(target, _classes), target.numbers()
        return target.classes(), _attempt(target, PerRow.numbers)

    def _coded(self, labels: NDArray[Any], codes: NDArray[np.uint16]) -> NDArray[np.uint16]:
        """Map a batch's class codes to provisional ones, numbered as the labels first appear."""
        seen = labels[:0] if self._seen is None else self._seen
        require_same_kind(seen, labels, "the target")
        both = np.concatenate([seen, labels])
        _, firsts, ranks = np.unique(both, return_index=True, return_inverse=True)
        order = np.sort(firsts)
        self._seen = both[order]
        check_class_count(len(order), "the target")
        provisional = np.searchsorted(order, firsts[ranks[len(seen) :]])
        return np.asarray(provisional, np.uint16)[codes]

    def _count(
        self, labels: NDArray[Any], codes: NDArray[np.uint16], weights: NDArray[np.float64] | None
    ) -> ClassSummary:
        counts = count_codes(codes, len(labels))
        if weights is not None and self._plan.class_weight is None:
            # Only class weights need the sums themselves, and counting is much quicker.
            codes, weights = codes[weights > 0], None
        return ClassSummary(labels, counts, exact_totals(codes, weights, len(labels)))

    def _copies(self, X: Any, rows: ParsedInput, per_row: Mapping[str, object]) -> list[list[Any]]:
        if not isinstance(X, Frame) or self._plan.reference is not None:
            return []
        earlier = None if self._summary is None else self._summary.copies
        suspects = rows.table.schema.names if earlier is None else [name for name, *_ in earlier]
        return [
            [feature, series_name(per_row["y"]), sole_value(target)]
            for target in targets_by_value(rows)
            for feature in copies_of_target(X, suspects, target)
        ]


def _as_array(batch: Frame, per_row: Mapping[str, object]) -> tuple[Any, dict[str, object]]:
    """A Polars batch's features, and its per-row arguments as values."""
    table = batch.table

    def by_value(column: object) -> object:
        return table[column] if isinstance(column, str) else column

    values = {name: map_columns(by_value, value) for name, value in per_row.items()}
    return table.drop(named_columns(per_row, batch)).to_numpy(), values


def _is_numeric(target: PerRow) -> bool:
    return replace(target, vector=target.vector[:1]).values.dtype.kind in "fiub"


def _classes(target: PerRow) -> tuple[NDArray[Any], NDArray[np.uint16]]:
    # The first rows expose most continuous targets, which saves sorting them all.
    replace(target, vector=target.vector[:_SAMPLED_ROWS]).classes()
    return target.classes()


def _labels(target: PerRow) -> list[Any]:
    read_labels(target, names := label_names(target))
    return list(names.tolist())


def _attempt(target: PerRow, read: Callable[[PerRow], _T]) -> _T | str:
    try:
        return read(target)
    except ValueError as error:
        return str(error)


def _numbers(rows: Examples, place: RunAndRow) -> NumberSummary:
    key, start = place
    negative, not_positive = (
        None if row is None else [key, start + row] for row in map(rows.first_below, (True, False))
    )
    return NumberSummary(extremes_of(rows.counted_targets()), negative, not_positive)


def _numbered(summary: Summary, first_rows: Mapping[int, int]) -> Summary:
    """Turn each (run, row) in the summary into a row number of the whole source, in run 0."""
    if isinstance(numbers := summary.numbers, str):
        return summary
    negative, not_positive = (
        place and [0, first_rows[place[0]] + place[1]]
        for place in (numbers.first_negative, numbers.first_not_positive)
    )
    return replace(summary, numbers=NumberSummary(numbers.extremes, negative, not_positive))


def _check_whole(summary: Summary, n_rows: int, classify: bool | None) -> None:
    """The checks that need every batch to have been seen."""
    for feature, target_name, sole in summary.copies:
        refuse_copies([feature], target_name, n_rows, sole)
    needs_classes = (classify and summary.n_targets == 1) or isinstance(summary.numbers, str)
    if isinstance(summary.classes, str) and needs_classes:
        raise ValueError(summary.classes)
    if not summary.has_weight:
        raise ValueError("sample_weight is zero in every row. Give some row a positive weight.")
    if not summary.has_exposure:
        raise no_exposure()


def _plain(key: object) -> object:
    """A pandas column's label may be anything, and only an integer differs from its text."""
    return int(key) if isinstance(key, int | np.integer) else str(key)
