"""Reads the models of XGBoost and LightGBM, neither of which need be installed."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core

Classes = NDArray[Any] | None


def read_xgboost(
    source: Any, all_rounds: bool | None
) -> tuple[_core.Model, Classes, dict[str, str]]:
    """The trees, class labels and categories' types of a file, a Booster or an estimator."""
    booster = source
    if hasattr(source, "get_booster"):
        booster, all_rounds = source.get_booster(), bool(all_rounds)
        if source.missing is not None and not np.isnan(source.missing):
            raise ValueError(
                f"cannot import an estimator with missing={source.missing!r}: its trees do not "
                "keep that value. Import its get_booster(), and replace the value by NaN."
            )
    save = getattr(booster, "save_raw", None)
    data = _read(source, "XGBoost") if save is None else bytes(save("ubj"))
    keeps_all = None if all_rounds is None else bool(all_rounds)
    with _naming(source):
        core, label_types = _core.from_xgboost(data, keeps_all, _is_regressor(source, booster))
    return core, _classes(source, core), label_types


def read_lightgbm(
    source: Any, category_columns: Sequence[str] | str | None
) -> tuple[_core.Model, Classes]:
    """The trees and class labels of a file, a Booster or an estimator."""
    booster = source.booster_ if hasattr(type(source), "booster_") else source
    save = getattr(booster, "model_to_string", None)
    data = _read(source, "LightGBM") if save is None else save().encode()
    columns = [category_columns] if isinstance(category_columns, str) else category_columns
    names = None if columns is None else [str(column) for column in columns]
    with _naming(source):
        core, doubt = _core.from_lightgbm(data, names, _is_regressor(source, booster))
    if doubt:
        warnings.warn(doubt, stacklevel=3)
    return core, _classes(source, core)


def _is_regressor(source: object, booster: object) -> bool:
    """Rankers count, since they too predict numbers."""
    return source is not booster and not hasattr(source, "predict_proba")


def _read(path: object, library: str) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(
            f"expected a path, or a Booster or fitted estimator of {library}, "
            f"not {type(path).__module__}.{type(path).__name__}."
        )
    with open(path, "rb") as file:
        return file.read()


@contextmanager
def _naming(source: object) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        name = repr(os.fspath(source)) if isinstance(source, str | os.PathLike) else "the model"
        raise ValueError(f"cannot import {name}: {error}.") from None


def _classes(source: object, core: _core.Model) -> Classes:
    if core.n_classes is None:
        return None
    # A file holds no labels: its classes are 0, 1 and so on.
    labels = np.asarray(getattr(source, "classes_", ()))
    return labels if len(labels) == core.n_classes else np.arange(core.n_classes)
