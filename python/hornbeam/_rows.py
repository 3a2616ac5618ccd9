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

# The `*_eval_set` arguments of `fit`, by the per-row argument that each stands for.
PerSet = Mapping[str, object]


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
    per_set: PerSet,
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
    for X, per_row in evaluation_arguments(rows.per_row, eval_set, per_set):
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


def evaluation_entries(eval_set: object, per_set: PerSet) -> list[tuple[Any, dict[str, object]]]:
    """Each evaluation set as it was given, with the per-row arguments that were given for it."""
    entries: list[tuple[Any, dict[str, object]]] = [(entry, {}) for entry in _as_list(eval_set)]
    for name, values in per_set.items():
        if values is None:
            continue
        if not isinstance(values, list | tuple) or len(values) != len(entries):
            advice = "without weights" if name == "sample_weight" else "that holds the named column"
            raise ValueError(
                f"{name}_eval_set must be a list with one entry for each evaluation set, "
                f"and eval_set has {len(entries)}. Use None for a set {advice}."
            )
        for (_, own), value in zip(entries, values, strict=True):
            if value is not None:
                own[name] = value
    return entries


def evaluation_arguments(
    training: Mapping[str, PerRow], eval_set: object, per_set: PerSet
) -> list[tuple[object, dict[str, object]]]:
    """The table and the per-row arguments of each evaluation set."""
    named = {name: source_of(training, name) for name in training}
    arguments = []
    for position, (entry, own) in enumerate(evaluation_entries(eval_set, per_set)):
        X, y, weights = None, None, None
        if not isinstance(entry, list | tuple):
            X, y, weights = entry, named["y"], named.get("sample_weight")
        elif len(entry) == 2:
            X, y = entry
        if y is None:
            raise ValueError(
                f"eval_set[{position}] has no target. Pass eval_set=[(X, y)], or give fit the "
                "target's column name and pass tables that hold that column."
            )
        for name in NEEDED_AGAIN:
            if name in own and name not in named:
                raise ValueError(
                    f"{name}_eval_set is given, but the training rows have no {name}. "
                    f"Pass {name}= too, or leave it out."
                )
            if name in named and own.setdefault(name, named[name]) is None:
                raise ValueError(
                    f"eval_set[{position}] has no {name}. Pass it in {name}_eval_set, or give fit "
                    f"the name of the {name} column and pass tables that hold that column."
                )
        arguments.append((X, {"y": y, "sample_weight": weights, **own}))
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
