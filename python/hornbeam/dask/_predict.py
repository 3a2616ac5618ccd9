"""Predictions as lazy Dask collections."""

import copy
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import polars as pl
from dask.delayed import delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from distributed import Client, get_worker
from numpy.typing import NDArray

from hornbeam._base.threads import resolve_threads
from hornbeam._model.expression.expressible import Expressible
from hornbeam._model.expression.query import check_method
from hornbeam._model.expression.signature import Signature
from hornbeam._model.intervals import BOUNDS
from hornbeam._model.model import Model
from hornbeam.dask._partitions import (
    Files,
    align,
    check_distributed,
    count_rows,
    is_frame,
    on_top_of,
    partition,
    scan,
)


def predict(
    model: object,
    source: Any,
    method: str = "predict",
    *,
    client: Client | None = None,
    offset: object = None,
    exposure: object = None,
) -> Any:
    """Predict each partition where it lies. Nothing is predicted until the result is computed.

    Parameters
    ----------
    model : estimator or Model
        Any fitted hornbeam model. Fitting it again does not change the result.
    source : Dask DataFrame, Dask array or list of Parquet paths
    method : {"predict", "predict_proba", "predict_raw", "decision_function", "shap_values"}
        A model with intervals also has "predict_interval", which gives those of 80%.
    client : distributed.Client, optional
        The model is sent to its cluster now, once. Without it the model is a part of the result's
        graph, which any scheduler can run.
    offset, exposure : str, number or Dask collection, optional
        For a model fitted with them. By default, the columns that were named in `fit`.

    Returns
    -------
    Dask Series, DataFrame or array
        It has the partitions of `source`. A DataFrame gives a Series with its index, or a DataFrame
        with a column for each class, output or feature. Other sources give an array, and so do
        the SHAP values of several outputs.
    """
    if not isinstance(model, Expressible):
        raise TypeError(f"model must be a hornbeam estimator or Model, not {type(model).__name__}.")
    check_distributed(source)
    signature = model._signature()
    per_row = {"offset": offset, "exposure": exposure}
    check_method(signature, method, per_row)
    axes = _axes(signature, method)
    labels = signature.classes if method == "predict" else None
    dtype = np.float64 if labels is None else np.int64 if signature.is_multilabel else labels.dtype
    empty = np.empty((0, *map(len, axes)), dtype)

    predictor = _Predictor(model, method, empty)
    key = f"hornbeam_model-{uuid.uuid4().hex}"
    # As a task, not scattered, it survives the loss of its worker.
    shared = delayed(_same)(predictor, dask_key_name=key)
    if client is not None:
        shared = client.persist(shared, optimize_graph=False)
    if is_frame(source) and len(axes) < 2:
        return _as_frame(shared, source, per_row, method, axes, empty)
    return _as_array(shared, source, per_row, empty)


class _Predictor:
    def __init__(self, model: Any, method: str, empty: NDArray[Any]) -> None:
        self._method, self._empty = method, empty
        # Dask runs a task on each thread of a worker, so by default each takes one.
        self._n_jobs = getattr(model, "n_jobs", None) or 1
        if isinstance(model, Model) or not hasattr(model, method):
            self._model = getattr(model, "model_", model)
        else:
            self._model = copy.copy(model)
            if hasattr(model, "callbacks"):
                self._model.callbacks = None  # They may hold what cannot be pickled.

    def predict(self, X: Any, **per_row: object) -> NDArray[Any]:
        if isinstance(X, str):
            X = scan(X) if count_rows(X) else self._empty
        is_empty = not isinstance(X, pl.LazyFrame) and X.shape[0] == 0
        return self._empty if is_empty else self._bound()(X, **per_row)

    def _bound(self) -> Callable[..., NDArray[Any]]:
        threads = resolve_threads(self._n_jobs, _worker_threads())
        if isinstance(self._model, Model):
            return partial(getattr(self._model, self._method), n_jobs=threads)
        # Workers with different numbers of threads may share a process, and so this object.
        own = copy.copy(self._model)
        own.n_jobs = threads
        return partial(getattr(own, self._method))


def _worker_threads() -> int | None:
    try:
        return get_worker().state.nthreads
    except ValueError:
        return None


def _same(predictor: _Predictor) -> _Predictor:
    return predictor


def _axes(signature: Signature, method: str) -> list[Sequence[Any]]:
    """The labels along each axis after the rows."""
    axes: list[Sequence[Any]] = []
    classes = signature.classes
    if method == "shap_values":
        axes.append(signature.names or [f"x{at}" for at in range(signature.n_features or 0)])
    if method == "predict_interval":
        axes.append(BOUNDS)
    if classes is None and signature.n_outputs > 1:
        axes.append([f"output_{at}" for at in range(signature.n_outputs)])
    has_several = method == "predict_proba" or signature.n_outputs > 1
    if classes is not None and (method != "predict" or signature.is_multilabel) and has_several:
        axes.append(list(classes))
    return axes


def _as_array(shared: Any, source: Any, per_row: Mapping[str, object], empty: NDArray[Any]) -> Any:
    partitions = partition(source, per_row, may_repartition=False)
    if isinstance(partitions, Files):
        graphs, parts = [], [{"X": path, **partitions.per_row} for path in partitions.paths]
    else:
        graphs, parts = [partitions.graph], partitions.parts
    name = f"hornbeam_predict-{uuid.uuid4().hex}"
    keys = [(name, position, *[0] * (empty.ndim - 1)) for position in range(len(parts))]
    tasks = {
        key: Task(key, _Predictor.predict, TaskRef(shared.key), **part)
        for key, part in zip(keys, parts, strict=True)
    }
    inputs = HighLevelGraph.merge(
        HighLevelGraph.from_collections(shared.key, dict(shared.dask)), *graphs
    )
    lengths = source.chunks[0] if isinstance(source, da.Array) else (np.nan,) * len(parts)
    chunks = (lengths, *((size,) for size in empty.shape[1:]))
    return da.Array(on_top_of(inputs, name, tasks), name, chunks, meta=empty)


def _as_frame(
    shared: Any,
    source: Any,
    per_row: Mapping[str, object],
    method: str,
    axes: list[Sequence[Any]],
    empty: NDArray[Any],
) -> Any:
    import dask.dataframe as dd

    constants, divided = align(source, per_row)
    columns = [
        dd.from_dask_array(each, index=source.index) if isinstance(each, da.Array) else each
        for each in divided.values()
    ]
    framer = _Framer(method, axes, constants, list(divided))
    meta = framer.frame(empty, source._meta.index)
    return source.map_partitions(framer, shared, *columns, meta=meta, enforce_metadata=False)


@dataclass(frozen=True)
class _Framer:
    """Predicts a pandas partition, under its index."""

    method: str
    axes: list[Sequence[Any]]
    constants: Mapping[str, object]
    names: Sequence[str]

    def __call__(self, X: Any, predictor: _Predictor, *columns: object) -> Any:
        per_row = dict(zip(self.names, columns, strict=True))
        return self.frame(predictor.predict(X, **self.constants, **per_row), X.index)

    def frame(self, values: NDArray[Any], index: object) -> Any:
        import pandas as pd

        if self.axes:
            return pd.DataFrame(values, index, self.axes[0])
        # Left to infer, pandas would type an empty partition's labels unlike the others.
        dtype = object if values.dtype.kind in "OSTU" else None
        return pd.Series(values, index, dtype, self.method)
