"""Builds the expression of `expr`: the columns that go in, and the typed column that comes out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
from numpy.typing import NDArray

from hornbeam._base.errors import first_few
from hornbeam._model.expression.signature import Signature
from hornbeam._model.intervals import BOUNDS, central_levels

# The methods that an offset or exposure is no part of.
_UNADJUSTED = ("predict_raw", "shap_values")

_Convert = Callable[[NDArray[Any]], pl.Series]


def express(
    signature: Signature,
    method: str,
    label: object,
    columns: Sequence[str | pl.Expr] | None,
    given: Mapping[str, object],
    coverage: float | None = None,
) -> pl.Expr:
    check_method(signature, method, given)
    predict = signature.methods[method]
    if coverage is not None:
        if method != "predict_interval":
            raise ValueError("coverage applies only to method='predict_interval'. Leave it out.")
        central_levels(coverage)
        predict = partial(predict, coverage=coverage)
    inputs = _features(signature, columns)
    names = signature.names or [f"x{position}" for position in range(len(inputs))]
    arguments = {}
    for name, parts in _arguments(signature, method, given).items():
        arguments[name] = slice(len(inputs), len(inputs) + len(parts))
        inputs += parts
    convert, dtype = _output(signature, method, label, names)
    batch = _Batch(predict, names, arguments, convert, dtype)
    # Numbered, because one column may serve twice.
    rows = pl.struct(each.alias(str(position)) for position, each in enumerate(inputs))
    return rows.map_batches(batch, dtype, is_elementwise=True).alias(method)


def check_method(signature: Signature, method: str, given: Mapping[str, object]) -> None:
    """Refuse a method that the model lacks, and a per-row argument that the method lacks."""
    if not isinstance(method, str) or method not in signature.methods:
        known = ", ".join(map(repr, signature.methods))
        raise ValueError(f"method must be one of {known} for this model, not {method!r}.")
    for name, value in given.items():
        if value is not None and (method in _UNADJUSTED or name not in signature.needs):
            raise ValueError(f"this model's {method} takes no {name}. Leave {name}= out.")


@dataclass(frozen=True, eq=False)
class _Batch:
    """Predicts a struct of the features and then the arguments."""

    predict: Callable[..., NDArray[Any]]
    names: Sequence[str]
    arguments: Mapping[str, slice]
    convert: _Convert
    dtype: pl.DataType

    def __call__(self, rows: pl.Series) -> pl.Series:
        if rows.is_empty():
            return pl.Series(dtype=self.dtype)
        columns = rows.struct.unnest().get_columns()
        features = pl.DataFrame(dict(zip(self.names, columns, strict=False)))
        arguments = {
            name: parts[0].alias("") if len(parts := columns[at]) == 1 else pl.DataFrame(parts)
            for name, at in self.arguments.items()
        }
        return self.convert(self.predict(features, **arguments))


def _features(signature: Signature, columns: Sequence[str | pl.Expr] | None) -> list[pl.Expr]:
    if columns is None:
        if signature.names is None:
            raise ValueError(
                "the model was fitted without column names. Pass columns=, with a name or an "
                "expression for each feature, in order."
            )
        columns = signature.names
    listed = [columns] if isinstance(columns, str | pl.Expr) else list(columns)
    if signature.n_features not in (None, len(listed)):
        raise ValueError(
            f"columns has {len(listed)} entries, but the model has {signature.n_features} "
            "features. Give one for each, in order."
        )
    return [_column(each, "columns") for each in listed]


def _arguments(
    signature: Signature, method: str, given: Mapping[str, Any]
) -> dict[str, list[pl.Expr]]:
    needs = {} if method in _UNADJUSTED else signature.needs
    arguments = {}
    for name, value in given.items():
        if name not in needs:
            continue
        source = needs[name] if value is None else value
        if source is None:
            raise ValueError(
                f"the model was fitted with an {name}, and needs it to predict. Pass {name}=, as "
                "a column's name, an expression or a number."
            )
        if isinstance(source, Real):
            count = signature.n_outputs if name == "offset" else 1
            arguments[name] = [pl.lit(float(source))] * count
        else:
            parts = source if isinstance(source, list | tuple) else [source]
            arguments[name] = [_column(part, name) for part in parts]
    return arguments


def _column(column: object, argument: str) -> pl.Expr:
    if isinstance(column, pl.Expr):
        return column
    if not isinstance(column, str):
        raise TypeError(
            f"{argument} takes column names or Polars expressions, not {type(column).__name__}."
        )
    if column == "*" or (column.startswith("^") and column.endswith("$")):
        # Polars reads such a name as a pattern, so this is the pattern that matches it alone.
        escaped = "".join(f"\\x{{{ord(character):x}}}" for character in column)
        return cs.matches(f"^{escaped}$").as_expr()
    return pl.col(column)


def _output(
    signature: Signature, method: str, label: object, names: Sequence[str]
) -> tuple[_Convert, pl.DataType]:
    """How the method's array becomes a series, and that series' type."""
    classes = signature.classes
    if method == "predict" and classes is not None and not signature.is_multilabel:
        if label is not None:
            raise ValueError("predict gives a class. Use label= with method='predict_proba'.")
        dtype = _labels(None, classes).dtype
        return partial(_labels, dtype), dtype

    # Each axis after the rows is a level of struct. The last axis, of outputs, is the outermost.
    axes = {"shap_values": [list(names)], "predict_interval": [list(BOUNDS)]}.get(method, [])
    position = None
    if method == "predict_proba" or signature.n_outputs > 1:
        outputs = np.arange(signature.n_outputs) if classes is None else classes
        labels = _labels(None, outputs).to_list()
        if label is None:
            axes.append([f"output_{each}" if classes is None else str(each) for each in labels])
        else:
            position = _position(label, outputs, labels)
    elif label is not None and method == "predict_interval":
        axes, position = [], _position(label, np.array(BOUNDS), list(BOUNDS))
    elif label is not None:
        raise ValueError(f"this model's {method} has one output. Leave label= out.")
    nested: pl.DataType = (
        pl.Int64() if method == "predict" and classes is not None else pl.Float64()
    )
    for fields in axes:
        nested = pl.Struct(dict.fromkeys(fields, nested))
    return partial(_numbers, axes, position), nested


def _position(label: Any, outputs: NDArray[Any], labels: list[object]) -> int:
    if np.ndim(label) == 0:
        for position, forms in enumerate(zip(outputs, labels, strict=True)):
            if any(form == label for form in forms):
                return position
    raise ValueError(f"label must be one of {first_few(labels)}, not {label!r}.")


def _labels(dtype: pl.DataType | None, labels: NDArray[Any]) -> pl.Series:
    if labels.dtype.kind in "OSTU":
        return pl.Series(values=labels.tolist(), dtype=dtype)
    if labels.dtype.kind in "mM" and np.datetime_data(labels.dtype)[0] == "s":
        # Polars has no unit as coarse.
        labels = labels.astype(f"{labels.dtype.kind}8[ms]")
    return pl.Series(values=labels.astype(labels.dtype.newbyteorder("="), copy=False))


def _numbers(axes: list[list[str]], position: int | None, values: NDArray[Any]) -> pl.Series:
    if position is not None:
        values = values[..., position]
    if not axes:
        return pl.Series(values=values, dtype=pl.Int64 if values.dtype.kind == "i" else pl.Float64)
    fields = {name: _numbers(axes[:-1], at, values) for at, name in enumerate(axes[-1])}
    return pl.DataFrame(fields).to_struct()
