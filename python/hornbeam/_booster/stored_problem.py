"""Checks an estimator against the shards that it is to train on, and reads its evaluation sets."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.limits import check_are_classes
from hornbeam._booster.job import Job
from hornbeam._booster.lazy_sets import sets_too_large
from hornbeam._booster.objectives import properties_of
from hornbeam._booster.settings import stored_bins
from hornbeam._input.class_weight import class_factors
from hornbeam._input.eval_sets import PerSet, evaluation_entries, naming_set, set_arguments
from hornbeam._input.frames import Frame
from hornbeam._input.multilabel import refuse_class_weights
from hornbeam._input.offsets import NEEDED_AGAIN
from hornbeam._input.problem import (
    UNKNOWN_TO_START,
    Problem,
    RowSet,
    check_target_count,
    read_eval_set,
)
from hornbeam._input.revisions import constrained_features
from hornbeam._input.selection import choose_features, positions
from hornbeam._input.vectors import is_instance
from hornbeam._metrics.builtin import SURVIVAL_OBJECTIVES, Task, needs_every_row
from hornbeam._shards.dataset import Dataset
from hornbeam._shards.plan import BinningPlan
from hornbeam._shards.source import Selection
from hornbeam._shards.stored import StoredRows

# For a metric that takes every row: targets, weights and scores, with their copies and order.
_BYTES_FOR_A_ROW, _BYTES_FOR_A_SCORE = 32, 24
# Any memory limit allows this much, which is no more than one block of rows takes.
_ALLOWED_BYTES = 8_000_000


def obstacle_to_shards(given: Mapping[str, Any]) -> str | None:
    """Why these settings need their rows in memory, and the way out, if they do."""
    if given.get("tree_method") == "exact":
        return "tree_method='exact' needs every row in memory. Use 'hist' or 'approx'"
    if (objective := given.get("objective")) and properties_of(objective)["scope"] == "whole_set":
        if callable(objective):
            return "an objective that is a function needs every row in memory. Use a built-in one"
        return f"objective={objective!r} needs every row in memory. Choose another"
    return None


def obstacle_to_bins(job: Job) -> str | None:
    """Why a Dataset, which has no values but only their bins, cannot serve this fit."""
    for name in ("text_features", "trend", "recency"):
        if job.given.get(name):
            return f"{name} needs values, where a Dataset has only bins. Leave it out"
    if job.earlier is None:
        return None
    sources, schema = _core.derived_sources(job.earlier._native), job.earlier._schema
    n_levels, origins = schema.n_levels, schema.origins
    if any(n_levels[at] is None or origins.get(at) == "free text" for at in sources):
        return (
            "init_model has derived columns that need values, where a Dataset has only bins. Fit "
            "it on the Dataset"
        )
    return None


def constrained_orders(rows: StoredRows, monotone: object) -> dict[int, list[Any]]:
    """The levels of each ordered category of a Dataset that has a constraint, by position."""
    if not rows.orders:
        return {}
    schema = rows.schema
    names, n_levels = schema.names, schema.n_levels
    return {
        at: rows.orders[names[at]]
        for at in constrained_features(Frame(None, rows.summary.columns or []), names, monotone)
        # A category that was taken for an id column has lost its levels.
        if names[at] in rows.orders and n_levels[at] and at not in schema.origins
    }


def read_stored_problem(
    rows: StoredRows,
    eval_set: object,
    per_set: PerSet,
    *,
    classify: bool,
    orders: Mapping[int, list[Any]],
    job: Job,
) -> Problem:
    """The levels of `rows` are ranked by `orders` already. Those of the sets are ranked here."""
    known, reader = job.known_classes, job.reader
    if classify and known is None and rows.n_targets == 1:
        check_are_classes(rows.classes.labels, rows.classes.counts, "the target")
    classes = None if not classify else rows.labels if known is None else known
    training = rows.as_numbers() if classes is None else rows.as_classes(classes, UNKNOWN_TO_START)
    evaluation: list[RowSet] = []
    for position, (entry, own) in enumerate(evaluation_entries(eval_set, per_set)):
        if isinstance(entry, Dataset):
            with naming_set(position):
                eval_rows = entry._stored
                # A set with other features cannot be ranked. `_checked_set` refuses it.
                if eval_rows.schema.names == rows.schema.names:
                    eval_rows = eval_rows.with_ranks(orders)
                evaluation.append(_checked_set(eval_rows, own, rows, classes))
            continue
        X, per_row = set_arguments(position, entry, own, rows.summary.sources)
        with naming_set(position):
            if is_instance(X, "polars", "LazyFrame"):
                plan = BinningPlan.like(rows)
                plan = replace(
                    plan, by_position=not rows.schema.named, keeps_values=job.needs_values
                )
                eval_rows = reader.spill(X, per_row, plan)
                _check_room_for_metrics(eval_rows, classes, job)
                evaluation.append(_checked_set(eval_rows, {}, rows, classes))
            else:
                evaluation.append(read_eval_set(X, per_row, training, classes, reader.threads))
    summary = rows.summary
    return Problem(training, evaluation, classes, summary.sources, label_types=summary.label_types)


def _check_room_for_metrics(eval_rows: StoredRows, classes: NDArray[Any] | None, job: Job) -> None:
    task: Task = "regression" if classes is None else "classification"
    task = "survival" if job.given.get("objective") in SURVIVAL_OBJECTIVES else task
    n_scores = len(classes) if classes is not None and len(classes) > 2 else eval_rows.n_targets
    n_bytes = eval_rows.n_rows * (_BYTES_FOR_A_ROW + n_scores * _BYTES_FOR_A_SCORE)
    is_over = n_bytes > max(job.memory_limit, _ALLOWED_BYTES)
    for position, metric in enumerate(job.given.get("eval_metric", [])):
        if is_over and needs_every_row(metric, task, job.given):
            raise sets_too_large(
                job.memory_limit,
                f"eval_metric[{position}] needs its {eval_rows.n_rows:,} scores in memory at once, "
                f"which takes about {n_bytes:,} bytes. Use a built-in metric that is a mean",
            )


def _checked_set(
    eval_rows: StoredRows,
    own: Mapping[str, object],
    training: StoredRows,
    classes: NDArray[Any] | None,
) -> StoredRows:
    for name in own:
        raise ValueError(f"it is a Dataset, so pass {name}= to it, and None in {name}_eval_set.")
    if not eval_rows.shards.has_bins_of(training.shards):
        raise ValueError(
            "its bins are not those of the training rows. Make it with reference=, the training "
            "Dataset."
        )
    for name in NEEDED_AGAIN:
        if (name in eval_rows.summary.sources) != (name in training.summary.sources):
            raise ValueError(f"only one of it and the training rows has an {name}. Give both one.")
    if eval_rows.class_factors is not None:
        raise ValueError(
            "it has class weights, which apply only to training rows. Make another Dataset of "
            "these rows with reference=."
        )
    check_target_count((eval_rows.n_rows, eval_rows.n_targets), training.n_targets)
    return eval_rows.as_numbers() if classes is None else eval_rows.as_classes(classes)


def check_bins(rows: StoredRows, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given settings, with the Dataset's `max_bin` if they have none."""
    stored, is_approx = rows.shards.max_bin, given.get("tree_method") == "approx"
    if not is_approx and "max_bin" not in given:
        return dict(given) if stored == stored_bins(given) else {**given, "max_bin": stored}
    if (needed := stored_bins(given)) == stored:
        return dict(given)
    if is_approx:
        raise ValueError(
            f"tree_method='approx' chooses its cuts among {needed:,} stored bins, but the Dataset "
            f"has max_bin={stored}. Pass max_bin={needed} to the Dataset."
        )
    raise ValueError(
        f"max_bin is {needed}, but the Dataset has max_bin={stored}. Leave it out of the "
        f"estimator, or pass max_bin={needed} to the Dataset."
    )


def check_class_weights(rows: StoredRows, class_weight: object, scale_pos_weight: float) -> None:
    """Refuse class weights that differ from the Dataset's. An estimator may give none."""
    if class_weight is None and scale_pos_weight == 1:
        return
    if rows.n_targets > 1:
        refuse_class_weights(class_weight, scale_pos_weight)
    classes = rows.classes
    factors = class_factors(classes.labels, lambda: classes.totals, class_weight, scale_pos_weight)
    if factors is not None and factors.tolist() != rows.class_factors:
        name, wanted = "class_weight", class_weight
        if scale_pos_weight != 1:
            name = "scale_pos_weight"
            wanted = dict(zip(classes.labels.tolist(), factors.tolist(), strict=True))
        raise ValueError(
            f"{name} shapes the bins, and the Dataset was made with "
            f"class_weight={rows.class_weight!r}. Pass class_weight={wanted!r} to the Dataset."
        )


def check_selection(rows: StoredRows, own: Selection) -> None:
    """Refuse a choice of columns that differs from the Dataset's. An estimator may give none."""
    for name, value in vars(own).items():
        if value is not None and not _agrees(rows, name, own):
            raise ValueError(
                f"{name}={value!r} does not choose the columns that the Dataset was made with. "
                f"Pass {name}= to the Dataset, and leave it out of the estimator."
            )


def _agrees(rows: StoredRows, setting: str, own: Selection) -> bool:
    schema, columns = rows.schema, rows.summary.columns
    frame = Frame(None, schema.names if columns is None else columns)
    if setting == "categorical_features":
        made, wanted = (
            {frame.names[at] for at in positions(each.categorical_features, frame.keys, setting)}
            for each in (rows.selection, own)
        )
        kinds = zip(schema.names, schema.kinds, strict=True)
        return all(
            (name in wanted) == (name in made)
            for name, kind in kinds
            if kind == "numeric" or (kind == "integer category" and name in made)
        )
    sources = [each if isinstance(each, list) else [each] for each in rows.summary.sources.values()]
    taken = {name for names in sources for name in names if name is not None}
    features, ignore = (
        getattr(rows.selection if getattr(own, name) is None else own, name)
        for name in ("features", "ignore")
    )
    return choose_features(frame, features, ignore, taken) == schema.names
