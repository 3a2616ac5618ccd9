"""Sorts `eval_set` and its companions into a table and per-row arguments for each set."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from hornbeam._base.errors import naming
from hornbeam._input import PerRow
from hornbeam._input.frames import is_dataset, refuse_dataset
from hornbeam._input.offsets import NEEDED_AGAIN
from hornbeam._input.per_row import ColumnNames, sources_of

# The `*_eval_set` arguments of `fit`, by the per-row argument that each stands for.
PerSet = Mapping[str, object]


def naming_set(position: int) -> AbstractContextManager[None]:
    return naming(f"eval_set[{position}]")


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
    entries, named = evaluation_entries(eval_set, per_set), sources_of(training)
    return [set_arguments(position, *each, named) for position, each in enumerate(entries)]


def set_arguments(
    position: int, entry: Any, own: dict[str, object], named: Mapping[str, ColumnNames]
) -> tuple[object, dict[str, object]]:
    """One set's table and per-row arguments. `named` has the columns that training used."""
    refuse_dataset(entry)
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
    return X, {"y": y, "sample_weight": weights, **own}


def _as_list(eval_set: object) -> list[object]:
    """Accept one table or one `(X, y)` pair in place of a list of one."""
    if eval_set is None:
        return []
    if not isinstance(eval_set, list | tuple):
        return [eval_set]
    is_pair = isinstance(eval_set, tuple) and len(eval_set) == 2
    if is_pair and not isinstance(eval_set[0], tuple) and not is_dataset(eval_set[0]):
        return [eval_set]
    return list(eval_set)
