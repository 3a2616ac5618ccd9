"""Turns `cv` into folds: the splitter's for a number, and else the user's own, checked."""

import numbers
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._base.limits import MOST_FOLDS
from hornbeam._base.settings import Integer
from hornbeam._input.problem import TableProblem
from hornbeam._validation.repeats import with_repeats
from hornbeam._validation.splitter import Fold, Positions, Splitter, groups_and_time

_KINDS = "cv must be a number of folds, a splitter, or a list of (training, validation) rows"
_ADVICE = "Leave it out, or leave out cv."


def make_folds(
    cv: object, problem: TableProblem, seed: int, threads: int | None = None
) -> list[Fold]:
    """Every fold has rows of positive weight on both sides."""
    rows = problem.training
    is_live = rows.every_weight > 0
    if isinstance(cv, numbers.Number):
        count = Integer(2, MOST_FOLDS).check("cv", cv)
        if is_live.sum() < 2:
            raise ValueError(
                "cv needs two rows of positive weight, but X has 1 sample. Leave cv out."
            )
        folds = Splitter(with_repeats(problem, threads), seed, _ADVICE).folds(count)
    else:
        folds = list(_given_folds(cv, problem, is_live))
    if not folds:
        raise ValueError(
            "cv leaves no fold with rows both to train on and to validate on. Give other splits, "
            "groups or time, or leave cv out."
        )
    return folds


def _given_folds(cv: Any, problem: TableProblem, is_live: NDArray[np.bool_]) -> Iterator[Fold]:
    if isinstance(cv, str | bytes) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise TypeError(f"{_KINDS}, not {cv!r}.")
    order = np.arange(len(is_live))
    groups, time = groups_and_time(problem, order, _ADVICE)
    if hasattr(cv, "split"):
        # A splitter knows time only as the order of the rows.
        order = order if time is None else np.argsort(time, kind="stable")
        labels = None if groups is None else problem.per_row["groups"].values[order]
        cv = cv.split(np.zeros((len(order), 1)), problem.training.targets[order], labels)
    for position, split in enumerate(cv):
        name = f"split {position} of cv"
        kept, held = (order[side] for side in _sides(split, len(order), name))
        kept, held = kept[is_live[kept]], held[is_live[held]]
        if len(kept) == 0 or len(held) == 0:
            continue
        if np.isin(held, kept).any():
            raise ValueError(f"{name} validates on rows that it trains on. Keep the two apart.")
        if groups is not None and np.isin(groups[held], groups[kept]).any():
            raise ValueError(
                f"{name} has a group on both sides. Use a number of folds, or a group splitter."
            )
        if time is not None and time[held].min() < time[kept].max():
            raise ValueError(
                f"{name} validates on rows that come before its training rows. Use a number of "
                "folds, or a time series splitter."
            )
        yield Fold.of(kept, held)


def _sides(split: Any, n_rows: int, name: str) -> Iterator[Positions]:
    try:
        training, held = map(np.asarray, split)
    except (TypeError, ValueError):
        raise TypeError(f"{_KINDS}, but {name} is not such a pair.") from None
    for side in (training, held):
        if side.dtype.kind == "b" and side.shape == (n_rows,):
            yield np.flatnonzero(side)
        elif side.ndim == 1 and (
            len(side) == 0 or (side.dtype.kind in "iu" and 0 <= side.min() <= side.max() < n_rows)
        ):
            yield side.astype(np.intp)
        else:
            raise ValueError(
                f"{name} must hold row numbers from 0 to {n_rows - 1:,}, or masks of all the rows."
            )
