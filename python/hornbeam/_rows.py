"""Turns the arguments of `fit` into the rows that a learner trains and evaluates on."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._input import PerRow, Rows, read_evaluation
from hornbeam._model import NEEDED_AGAIN, Model
from hornbeam._several import gather, source_of, spread


class Labelled(NamedTuple):
    """Rows in the form that the core's learners take. They ignore a row of weight zero.

    Only the booster reads `offsets` (on the link scale, the exposure's logarithm included) and
    `groups` (query numbers), and takes targets or offsets of several columns, in Fortran order.
    """

    table: _core.Table
    targets: NDArray[np.float64] | NDArray[np.uint16]
    weights: NDArray[np.float64] | None
    exposure: NDArray[np.float64] | None = None
    offsets: NDArray[np.float64] | None = None
    groups: NDArray[np.uint32] | None = None


@dataclass(frozen=True)
class Problem:
    """Everything a fit was given to learn from. `classes` is None for regression."""

    training: Labelled
    evaluation: list[Labelled]
    classes: NDArray[Any] | None
    per_row: Mapping[str, PerRow]

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def n_targets(self) -> int:
        return int(self.training.targets.size) // self.training.table.n_rows

    def model(self, core: _core.Model) -> Model:
        """A learner's trees, with these labels and the arguments that prediction needs again."""
        needs = {
            name: source_of(self.per_row, name) for name in NEEDED_AGAIN if name in self.per_row
        }
        return Model(core, self.classes, needs)

    def check_counts(self, is_poisson: bool) -> None:
        """Refuse a negative Poisson target, and an exposure with any other criterion."""
        if is_poisson:
            self.per_row["y"].amounts()
        elif "exposure" in self.per_row:
            raise ValueError(
                "exposure applies only to counts. Set criterion='poisson', or leave it out."
            )


def read_problem(
    rows: Rows,
    eval_set: object,
    eval_weights: object,
    *,
    classify: bool,
    threads: int,
    known: NDArray[Any] | None = None,
) -> Problem:
    """`known` holds the classes of a model that is continued."""
    target = rows.per_row["y"]
    classes, targets = target.classes() if classify else (None, gather(rows.per_row, "y"))
    if known is not None:
        classes, targets = (
            known,
            target.codes_in(known, "init_model lacks. Drop those rows, or fit afresh"),
        )
    evaluation: list[Labelled] = []
    for X, per_row in _evaluation_arguments(rows, eval_set, eval_weights):
        with naming_set(len(evaluation)):
            per_row = spread(X, per_row, ["offset", "y"] if targets.ndim > 1 else ["offset"])
            held = read_evaluation(X, per_row, rows.table.schema, threads=threads)
            y = held.per_row["y"]
            truth = gather(held.per_row, "y") if classes is None else y.codes_in(classes)
            if truth.shape[1:] != targets.shape[1:]:
                raise ValueError(
                    f"y has the shape {truth.shape}, but the training rows have "
                    f"{targets.shape[1]} targets."
                )
            evaluation.append(_labelled(held, truth))
    return Problem(_labelled(rows, targets), evaluation, classes, rows.per_row)


@contextmanager
def naming_set(position: int) -> Iterator[None]:
    """Say which evaluation set a fault in the input belongs to."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"eval_set[{position}]: {error}") from error


def _labelled(rows: Rows, targets: NDArray[np.float64] | NDArray[np.uint16]) -> Labelled:
    given = rows.per_row
    weights = given["sample_weight"].weights() if "sample_weight" in given else None
    exposure = given["exposure"].amounts() if "exposure" in given else None
    offsets = gather(given, "offset") if "offset" in given else None
    if exposure is not None and len(
        impossible := np.nonzero((exposure == 0) & (targets.T > 0))[-1]
    ):
        raise ValueError(
            f"{given['exposure'].label} is 0 in row {impossible[0]:,}, where the target is "
            "positive. Drop such rows, or give them an exposure."
        )
    return Labelled(rows.table, targets, weights, exposure, offsets)


def evaluation_entries(eval_set: object, eval_weights: object) -> list[tuple[Any, object]]:
    """Each evaluation set as it was given, with its weights."""
    sets = _as_list(eval_set)
    if eval_weights is None:
        eval_weights = [None] * len(sets)
    if not isinstance(eval_weights, list | tuple) or len(eval_weights) != len(sets):
        raise ValueError(
            "sample_weight_eval_set must be a list with one entry for each evaluation set, "
            f"and eval_set has {len(sets)}. Use None for a set without weights."
        )
    return list(zip(sets, eval_weights, strict=True))


def _evaluation_arguments(
    training: Rows, eval_set: object, eval_weights: object
) -> list[tuple[object, dict[str, object]]]:
    """The table and the per-row arguments of each evaluation set."""
    sets = evaluation_entries(eval_set, eval_weights)
    named = {name: source_of(training.per_row, name) for name in training.per_row}
    needs = {name: named[name] for name in NEEDED_AGAIN if name in named}
    for name, column in needs.items():
        if sets and column is None:
            raise ValueError(
                f"eval_set has no {name}. Give fit the name of the {name} column, and pass "
                "tables that hold that column."
            )
    arguments = []
    for position, (entry, weights) in enumerate(sets):
        if not isinstance(entry, list | tuple):
            X, y = entry, named["y"]
            weights = named.get("sample_weight") if weights is None else weights
        elif len(entry) == 2:
            X, y = entry
        else:
            X = y = None
        if y is None:
            raise ValueError(
                f"eval_set[{position}] has no target. Pass eval_set=[(X, y)], or give fit the "
                "target's column name and pass tables that hold that column."
            )
        arguments.append((X, {"y": y, "sample_weight": weights, **needs}))
    return arguments


def _as_list(eval_set: object) -> list[object]:
    """Accept one table or one `(X, y)` pair in place of a list of one."""
    if eval_set is None:
        return []
    if not isinstance(eval_set, list | tuple):
        return [eval_set]
    if isinstance(eval_set, tuple) and len(eval_set) == 2 and not isinstance(eval_set[0], tuple):
        return [eval_set]
    return list(eval_set)
