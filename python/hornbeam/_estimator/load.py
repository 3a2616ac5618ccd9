"""Rebuilds a saved estimator."""

import os
from typing import Any

from hornbeam._estimator.base import Estimator, setting_names
from hornbeam._model import file
from hornbeam._model.model import public


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that `save` wrote. No pickle is involved, and no code in the file runs.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        Fitted, with its settings and results. `n_jobs`, `memory_limit` and `verbose` are at their
        defaults.

    Raises
    ------
    ValueError
        If the file is damaged, comes from a newer version, or holds a bare `Model`.

    Examples
    --------
    >>> import hornbeam as hb
    >>> hb.BoosterRegressor(n_estimators=5).fit([[0], [1]], [0, 1]).save("model.hornbeam")
    >>> hb.load("model.hornbeam")
    BoosterRegressor(n_estimators=5)
    """
    record, where = file.read(path), repr(os.fspath(path))
    match record:
        case {"holds": "tree model"}:
            raise ValueError(f"{where} holds a model but no estimator. Open it with Model.load.")
        case {"holds": "checkpoint"}:
            raise ValueError(
                f"{where} is a checkpoint. Resume its fit, or open it with Model.load."
            )
        case {"class": str(name), "settings": dict(settings), "results": dict()}:
            family = _family_named(name)
        case _:
            raise ValueError(f"{where} is damaged: its record of the estimator is incomplete.")
    if unknown := sorted(settings.keys() - setting_names(family), key=str) if family else [name]:
        raise ValueError(
            f"{where} uses {unknown[0]!r}, which this version of hornbeam does not have. "
            "Upgrade hornbeam, or open the model alone with Model.load."
        )
    with file.checking(path):
        return restore(record)


def restore(record: file.Record) -> Any:
    """The estimator that `Estimator._describe` described."""
    family = _family_named(record["class"])
    if family is None or family._holds != record["holds"]:
        raise ValueError(f"it does not hold what a {record['class']} saves.")
    estimator = family(**record["settings"])
    estimator._restore(record)
    return estimator


def _family_named(name: str) -> Any:
    found = public(name)
    return found if isinstance(found, type) and issubclass(found, Estimator) else None
