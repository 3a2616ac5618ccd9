"""From each feature's contribution to a row, to the few that raise its prediction most."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.errors import first_few
from hornbeam._base.settings import Integer
from hornbeam._input.frames import Frame
from hornbeam._input.lists import LIST_KINDS
from hornbeam._input.vectors import to_numpy
from hornbeam._model.display import decode

_Floats = NDArray[np.float64]
_Positions = NDArray[np.intp]

# A contribution below this share of its row's largest is rounding error.
_ROUNDING = 1e-12


def output_position(classes: NDArray[Any] | None, n_outputs: int, given: object, name: str) -> int:
    """The position of a class given by its label, or of a regression's output."""
    if classes is None:
        return Integer(0, n_outputs - 1).check(name, given)
    for position, label in enumerate(classes):
        if label == given or str(label) == given:
            return position
    listed = first_few([str(label) for label in classes])
    raise ValueError(f"{name} must be one of the model's classes ({listed}), not {given!r}.")


def toward(
    values: _Floats,
    label: object,
    classes: NDArray[Any] | None,
    predicted: Callable[[], NDArray[Any]] | None,
    softmax_scores: _Floats | None,
) -> _Floats:
    """Of contributions of shape (rows, features, outputs), those to the output that `label` names.

    `predicted` gives each row's class, where a row has exactly one. `softmax_scores` are the rows'
    scores, where the classes compete through them.
    """
    n_rows, _, n_outputs = values.shape
    is_binary = predicted is not None and classes is not None and len(classes) == 2
    if label is not None:
        chosen = np.full(n_rows, output_position(classes, n_outputs, label, "label"))
    elif is_binary or n_outputs == 1:
        chosen = np.full(n_rows, int(is_binary))
    elif predicted is not None:
        chosen = predicted()
    else:
        what = "its position" if classes is None else "one of classes_"
        raise ValueError(f"the model has {n_outputs} outputs. Choose one with label=, as {what}.")
    if is_binary and n_outputs == 1:
        return np.where(chosen[:, None] == 1, values[:, :, 0], -values[:, :, 0])
    rows = np.arange(n_rows)
    own: _Floats = values[rows, :, chosen]
    if softmax_scores is not None:
        # A feature that raises the rival classes' scores by more lowers this one's probability.
        rivals = np.where(np.arange(n_outputs) == chosen[:, None], -np.inf, softmax_scores)
        rivals = np.exp(rivals - rivals.max(axis=1, keepdims=True))
        own[own <= np.einsum("rfo,ro->rf", values, rivals / rivals.sum(axis=1)[:, None])] = 0
    return own


def ranked(
    values: _Floats, top: int, names: Sequence[str], texts: Callable[[int, _Positions], pl.Series]
) -> pl.DataFrame:
    """The frame of reasons. `texts` gives one feature's values in some rows."""
    order = np.argsort(-values, axis=1, kind="stable")[:, :top]
    largest = np.take_along_axis(values, order, axis=1)
    rows, ranks = np.nonzero(largest > _ROUNDING * np.abs(values).max(axis=1, initial=0)[:, None])
    features = order[rows, ranks]
    by_feature = np.argsort(features, kind="stable")
    distinct, starts = np.unique(features[by_feature], return_index=True)
    groups = zip(distinct.tolist(), np.split(rows[by_feature], starts[1:]), strict=False)
    shown = pl.concat([pl.Series(dtype=pl.String), *(texts(*group) for group in groups)])
    return pl.DataFrame(
        {
            "row": rows,
            "rank": ranks + 1,
            "feature": pl.Series(names, dtype=pl.String).gather(features),
            "value": shown.gather(np.argsort(by_feature)),
            "contribution": largest[rows, ranks],
        }
    )


def value_texts(table: _core.Table, source: object) -> Callable[[int, _Positions], pl.Series]:
    """What gives a feature's values as text. `source` is what the table was read from."""
    schema = table.schema
    names, kinds = schema.names, schema.kinds

    def texts(feature: int, rows: _Positions) -> pl.Series:
        name, kind = names[feature], kinds[feature]
        if kind in LIST_KINDS:
            return pl.Series([None] * len(rows), dtype=pl.String)
        values = decode(schema, feature, kind, table.values(feature)[rows])
        if kind == "numeric":
            return values.cast(pl.String).str.strip_suffix(".0")
        shown = values.dt.to_string("iso") if values.dtype.is_temporal() else values.cast(pl.String)
        has_labels = schema.labels(feature) is not None
        if has_labels and shown.has_nulls() and isinstance(source, Frame) and name in source:
            # The table has no code for free text or for a level that the model does not know.
            source.load([name])
            unknown = shown.is_null().arg_true().to_numpy()
            given = np.ma.asarray(to_numpy(source.vector(name)))[rows[unknown]].tolist()
            known = [None if each is None or each != each else str(each) for each in given]
            shown.scatter(unknown, pl.Series(known, dtype=pl.String))
        return shown

    return texts
