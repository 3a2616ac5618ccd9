"""A multi-label target: a column of 0 and 1 for each label, of which a row may have any number."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._base.errors import first_few
from hornbeam._input.per_row import PerRow
from hornbeam._input.vectors import is_text


def label_names(target: PerRow) -> NDArray[Any]:
    """The columns' names, or else their positions. pandas calls unnamed columns by position."""
    names, positions = target.titles or target.names, np.arange(len(target.columns))
    is_unnamed = names is None or list(names) == positions.astype(str).tolist()
    return positions if is_unnamed else np.array(names, dtype=object)


def read_labels(target: PerRow, known: NDArray[Any]) -> NDArray[np.float64]:
    """Of shape (rows, labels) in Fortran order, with the columns in the order of `known`."""
    columns = target.columns
    return np.array([_indicator(columns[at]) for at in label_order(label_names(target), known)]).T


def label_order(own: NDArray[Any], known: NDArray[Any]) -> Sequence[int]:
    """Where each of the `known` labels is among `own`: by name if both have names."""
    if len(own) != len(known):
        raise ValueError(
            f"y needs a column for each of the {len(known):,} labels, but has {len(own):,}."
        )
    if own.dtype.kind != "O" or known.dtype.kind != "O":
        return range(len(known))
    places = {name: at for at, name in enumerate(own)}
    if len(places) < len(own):
        raise ValueError("y names a column twice. List each label once.")
    if absent := [name for name in known if name not in places]:
        raise ValueError(f"y lacks the label {absent[0]!r}. It has {first_few(list(own))}.")
    return [places[name] for name in known]


def _indicator(column: PerRow) -> NDArray[np.float64]:
    column.refuse_missing()
    values = column.values
    is_number = not is_text(column.vector) and values.dtype.kind in "fiub"
    faults = np.flatnonzero((values != 0) & (values != 1)) if is_number else np.arange(len(values))
    if len(faults):
        raise ValueError(
            f"{column.label} holds {values[faults[:1]].tolist()[0]!r} in row "
            f"{column.row(faults[0]):,}, but a classifier takes several columns only as labels, "
            "which are 0 or 1. Convert them, or fit a model for each column."
        )
    return values.astype(np.float64)


def refuse_class_weights(class_weight: object, scale_pos_weight: float) -> None:
    """Both weigh a whole row by its one class."""
    if class_weight is not None or scale_pos_weight != 1:
        name = "scale_pos_weight" if class_weight is None else "class_weight"
        raise ValueError(
            f"{name} does not apply to a multi-label target, whose rows have no single class. "
            "Use sample_weight, or compare predict_proba with a lower threshold for a rare label."
        )


def label_strata(targets: NDArray[Any], weights: NDArray[np.float64] | None) -> NDArray[np.uint16]:
    """A class to stratify by: the label in whose state, on or off, the row is most unusual."""
    counted = targets if weights is None else targets[weights > 0]
    n_on = counted.sum(axis=0)
    is_rarely_on = 2 * n_on <= len(counted)
    strata = np.zeros(len(targets), np.uint16)
    rarest_last = np.argsort(-np.minimum(n_on, len(counted) - n_on), kind="stable")
    for stratum, label in enumerate(rarest_last[-np.iinfo(np.uint16).max :], 1):
        strata[targets[:, label] == is_rarely_on[label]] = stratum
    return strata
