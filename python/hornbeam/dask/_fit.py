"""Checks a fit on the client, before any work starts on the cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from distributed import Client, get_client

from hornbeam._base.progress import progress_bar
from hornbeam._booster.estimators import BoosterClassifier, BoosterRegressor
from hornbeam._booster.survival import BoosterSurvival, with_target
from hornbeam._input.eval_sets import PerSet, evaluation_entries, naming_set, set_arguments
from hornbeam._model import file
from hornbeam._model.model import Model
from hornbeam.dask._observer import Observer
from hornbeam.dask._partitions import (
    Files,
    Partitions,
    check_distributed,
    names_columns,
    parquet_paths,
    partition,
)
from hornbeam.dask._supervisor import refusal, supervise
from hornbeam.dask._work import Instructions

_Estimator = TypeVar("_Estimator", BoosterClassifier, BoosterRegressor, BoosterSurvival)

# The least time between the snapshots that the client gets. At 0 it gets one for every round.
SNAPSHOT_SECONDS = 5.0


def fit(
    estimator: _Estimator,
    source: object,
    y: object = None,
    sample_weight: object = None,
    *,
    event: str | None = None,
    earliest: str | None = None,
    client: Client | None = None,
    eval_set: object = None,
    sample_weight_eval_set: Sequence[object] | None = None,
    offset_eval_set: Sequence[object] | None = None,
    exposure_eval_set: Sequence[object] | None = None,
    groups: object = None,
    time: object = None,
    offset: object = None,
    exposure: object = None,
    init_model: object = None,
) -> _Estimator:
    """Train a booster on a cluster. If a worker dies, its rows are read again and training goes on.

    The model is the one that `estimator.fit` gives on the partitions' rows, in order. If the
    booster tunes itself or derives columns, a small source is gathered and fitted in this process.

    Parameters
    ----------
    estimator : BoosterClassifier, BoosterRegressor or BoosterSurvival
        Its `n_jobs` and `memory_limit` apply to each worker, and are by default that worker's
        threads and 40% of its memory. Its callbacks and progress bar run in this process.
    source : Dask DataFrame, Dask array or list of Parquet paths
        Every worker must be able to open the paths.
    y : str, list of str or Dask collection
        The target: a column's name, or a collection with the partitions of `source`.
    sample_weight, offset, exposure : str or Dask collection, optional
        As in the estimator's `fit`.
    groups, time : str or Dask collection, optional
        The same.
    event, earliest : str, optional
        For `BoosterSurvival`, the names of those columns. With arrays, make them columns of `y`.
    client : distributed.Client, optional
        By default, the current one. All its running workers take part.
    eval_set : list, optional
        As in the estimator's `fit`. Each table is a source as above, or one in this process.
    sample_weight_eval_set, offset_eval_set, exposure_eval_set : list, optional
        One for each evaluation set.
    init_model : estimator, Model or path, optional
        A model that was fitted on the same rows, after whose rounds this fit adds its own.

    Returns
    -------
    estimator
        The same object, fitted. It no longer needs the cluster.

    Raises
    ------
    RuntimeError
        If no worker is left, workers keep dying, or scattered rows are lost.
    """
    if not isinstance(estimator, BoosterClassifier | BoosterRegressor | BoosterSurvival):
        raise TypeError(
            "only BoosterClassifier, BoosterRegressor and BoosterSurvival train on a cluster, not "
            f"{type(estimator).__name__}. Fit it on a table in one process."
        )
    check_distributed(source)
    if y is None:
        raise ValueError("fit requires y. Give the target's column name, or a Dask collection.")
    more: list[str] = [name for name in (event, earliest) if name is not None]
    if more:
        is_named = all(isinstance(name, str) for name in (y, event, *more))
        if not (is_named and isinstance(estimator, BoosterSurvival)):
            raise TypeError(
                "event and earliest apply to BoosterSurvival, and name columns as y must. With "
                "arrays, give a y with the columns time, event and perhaps earliest."
            )
        y = [y, *more]
    per_row: dict[str, object] = {
        "y": y,
        "sample_weight": sample_weight,
        "groups": groups,
        "time": time,
        "offset": offset,
        "exposure": exposure,
    }
    per_set: dict[str, object] = {"sample_weight": sample_weight_eval_set}
    per_set |= {"offset": offset_eval_set, "exposure": exposure_eval_set}
    sets = [partition(source, per_row)]
    sets += _evaluation_sets(eval_set, per_set, per_row, event, earliest)

    job, has_sets = estimator._job(), len(sets) > 1
    estimator._start_from(job, init_model)
    obstacle = estimator._obstacle(job.given) or _obstacle_to_workers(job.given)
    if obstacle is not None and not job.needs_values:
        raise refusal(obstacle)
    binning = estimator._binning_plan(job, time, has_sets)
    given = dict(job.given)
    callbacks = given.pop("callbacks", [])
    bare = type(estimator)(**estimator.get_params(deep=False) | {"callbacks": None})
    remote = replace(job, given=given, verbose=False)
    instructions = Instructions(bare, remote, binning, bool(callbacks), SNAPSHOT_SECONDS, obstacle)

    client = _checked_client(client)
    with progress_bar(estimator.verbose, type(estimator).__name__, "round") as bar:
        result = supervise(client, instructions, sets, Observer(callbacks, bar))
    if not isinstance(result, list):
        record = file.loads(*result)
        return estimator._keep(Model(**record["model"]), record["results"])
    (X, per_row), *eval_sets = result
    pairs = [(table, own["y"]) for table, own in eval_sets]
    per_set = {name: [own.get(name) for _, own in eval_sets] for name in per_set}
    return estimator._fit_table(job, X, per_row, pairs, per_set)


def _evaluation_sets(
    eval_set: object,
    per_set: PerSet,
    per_row: Mapping[str, Any],
    event: str | None,
    earliest: str | None,
) -> list[Partitions | Files]:
    given = {name: value for name, value in per_row.items() if value is not None}
    named = {name: value if names_columns(value) else None for name, value in given.items()}
    sets = []
    for position, (entry, own) in enumerate(evaluation_entries(eval_set, per_set)):
        # A list of two paths is no (X, y) pair.
        is_paths = isinstance(entry, list) and parquet_paths(entry) is not None
        if event and not is_paths and isinstance(entry, list | tuple) and names_columns(entry[1:]):
            entry = with_target(entry, event, earliest)
        X, arguments = set_arguments(position, None if is_paths else entry, own, named)
        with naming_set(position):
            sets.append(partition(entry if is_paths else X, arguments))
    return sets


def _obstacle_to_workers(given: Mapping[str, Any]) -> str | None:
    if any(map(callable, given.get("eval_metric", []))):
        return "an eval_metric that is a function needs every row in memory. Use a built-in one"
    return None


def _checked_client(client: object) -> Client:
    if client is None:
        try:
            client = get_client()
        except ValueError:
            raise ValueError("there is no Dask cluster. Pass client=Client(...).") from None
    if not isinstance(client, Client):
        raise TypeError(f"client must be a distributed.Client, not {type(client).__name__}.")
    if client.asynchronous:
        raise TypeError("fit blocks, so it needs a client made without asynchronous=True.")
    if client.status != "running":
        raise ValueError(f"the client is {client.status}. Connect a new one.")
    return client
