"""LambdaMART (Burges, 2010): the booster, trained to order the rows of each query."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from hornbeam import _core
from hornbeam._base.settings import Integer, default_settings
from hornbeam._base.threads import resolve_threads
from hornbeam._booster.base import _Booster
from hornbeam._booster.job import Job
from hornbeam._booster.objectives import RANKING_SETTINGS, Loss
from hornbeam._booster.queries import (
    materialised,
    query_numbers,
    read_groups,
    row_weights,
)
from hornbeam._booster.settings import SHARED
from hornbeam._input import ParsedInput, PerRow, read_evaluation
from hornbeam._input.eval_sets import PerSet, evaluation_entries, naming_set
from hornbeam._input.frames import refuse_dataset
from hornbeam._input.problem import Examples, Problem, TableProblem
from hornbeam._metrics.builtin import exponent_fault, metric_setting, ndcg_record
from hornbeam._shards.source import has_length


@dataclass(kw_only=True, eq=False, repr=False)
class BoosterRanker(_Booster):
    """Boosted trees that order the rows of each query by relevance.

    It has the settings and attributes of `BoosterRegressor`, apart from those of its losses, and
    likewise tunes itself unless you give `n_estimators`.

    Parameters
    ----------
    objective : {"ndcg", "pairwise"}, optional
        A pair of rows counts by the change in NDCG if they swapped, which is the default, or all
        pairs count alike. XGBoost's "rank:ndcg" and "rank:pairwise" mean the same.
    lambdarank_num_pair_per_sample : int, optional
        A pair counts only if one of its rows is in this many first places, 32 by default.
    ndcg_exp_gain : bool, optional
        Whether a row's gain is 2^relevance - 1, which is the default, or its relevance.
    eval_metric : str, callable or list of them, optional
        "ndcg" or "map", perhaps of the first k places as in "ndcg@10", or a function of one query's
        relevances and scores. By default, NDCG of the places that the pairs are drawn from.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, relevance, queries = [[1], [2], [5], [3], [4]], [0, 1, 2, 0, 1], list("aabbb")
    >>> model = hb.BoosterRanker().fit(X, relevance, groups=queries)
    >>> model.score(X, relevance, groups=queries)
    1.0
    """

    _declared = SHARED | RANKING_SETTINGS | {"eval_metric": metric_setting("ranking")}
    __metadata_request__fit: ClassVar = {"groups": True}
    __metadata_request__score: ClassVar = {"groups": True}

    lambdarank_num_pair_per_sample: int | None = None
    ndcg_exp_gain: bool | None = None

    def fit(  # type: ignore[override]
        self,
        X: object,
        y: object = None,
        sample_weight: object = None,
        *,
        groups: object = None,
        eval_set: object = None,
        sample_weight_eval_set: Sequence[object] | None = None,
        offset_eval_set: Sequence[object] | None = None,
        time: object = None,
        offset: object = None,
        init_model: object = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: int | timedelta | None = None,
    ) -> Self:
        """Train the ranker.

        Parameters
        ----------
        X : array or table
            The rows, in any order.
        y : array or str
            Each row's relevance, at least 0. Higher is better.
        sample_weight : array, str or dict, optional
            A weight for each row, or for each query in sorted order, or by query.
        groups : array or str
            Each row's query.
        eval_set : list, optional
            `(X, y, groups)` triples, or tables that hold the columns named here.
        sample_weight_eval_set : list, optional
            Weights or None for each evaluation set, in any form that `sample_weight` takes.
        time, offset, offset_eval_set, init_model, checkpoint, checkpoint_every : optional
            As in `BoosterRegressor.fit`.

        Returns
        -------
        self
        """
        refuse_dataset(X)
        _require(groups, "fit")
        if has_length(sample_weight):
            X = materialised(X)
            sample_weight = row_weights(sample_weight, read_groups(X, groups))
        is_lone = (
            isinstance(eval_set, tuple)
            and len(eval_set) == 3
            and not isinstance(eval_set[0], tuple)
        )
        return super().fit(
            X,
            y,
            sample_weight,
            eval_set=[eval_set] if is_lone else eval_set,
            sample_weight_eval_set=sample_weight_eval_set,
            offset_eval_set=offset_eval_set,
            groups=groups,
            time=time,
            offset=offset,
            init_model=init_model,
            checkpoint=checkpoint,
            checkpoint_every=checkpoint_every,
        )

    def predict(self, X: object, *, offset: object = None) -> NDArray[np.float64]:
        """Score each row. Within a query, a higher score goes first.

        Parameters
        ----------
        X : array or table
            A table is matched to the features by column name.
        offset : array, number or str, optional
            For a model fitted with an offset: what is added to each row's score. By default, the
            column of `X` that was named in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._model.predict(X, offset=offset, **self._run_options)

    def score(
        self,
        X: object,
        y: object,
        sample_weight: object = None,
        *,
        groups: object = None,
        k: int | None = None,
        offset: object = None,
    ) -> float:
        """Compute the mean NDCG of the queries.

        Parameters
        ----------
        X, y, sample_weight, groups
            As in `fit`.
        k : int, optional
            How many places count. By default, all.
        offset : array, number or str, optional
            As in `predict`.

        Returns
        -------
        float
        """
        _require(groups, "score")
        top = None if k is None else Integer(1).check("k", k)
        X, threads = materialised(X), resolve_threads(self.n_jobs)
        queries = read_groups(X, groups)
        scores = np.ascontiguousarray(self.predict(X, offset=offset))
        per_row = {"y": y, "sample_weight": row_weights(sample_weight, queries), "groups": groups}
        read = read_evaluation(X, per_row, self._model._schema, threads=threads).per_row
        relevance = read["y"].amounts()
        check_gains(relevance, self.settings_)
        return _core.score_lists(
            json.dumps(ndcg_record(self.settings_, top)),
            scores,
            relevance,
            read["sample_weight"].weights() if "sample_weight" in read else None,
            query_numbers(queries),
            threads,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.positive_only = True
        return tags

    def _read_problem(
        self, rows: ParsedInput, eval_set: object, per_set: PerSet, classes: Any, threads: int
    ) -> TableProblem:
        named = rows.per_row["groups"].column
        sets: list[object] = []
        weights, queries = [], []
        for entry, own in evaluation_entries(eval_set, per_set):
            X, *given = entry if isinstance(entry, list | tuple) else [entry]
            with naming_set(len(sets)):
                groups = given.pop() if len(given) == 2 else named
                if groups is None:
                    raise ValueError(
                        "it has no groups. Pass (X, y, groups), or give fit the name of the groups "
                        "column and pass tables that hold that column."
                    )
                X = materialised(X)
                queries.append(read_groups(X, groups))
                weights.append(row_weights(own.get("sample_weight"), queries[-1]))
            sets.append((X, *given) if given else X)

        problem = super()._read_problem(
            rows, sets, {**per_set, "sample_weight": weights}, classes, threads
        )
        evaluation = []
        for position, (eval_rows, own_queries) in enumerate(
            zip(problem.evaluation, queries, strict=True)
        ):
            with naming_set(position):
                evaluation.append(_in_queries(eval_rows, own_queries))
        training = _in_queries(problem.training, rows.per_row["groups"])
        return replace(problem, training=training, evaluation=evaluation)

    def _obstacle(self, given: Mapping[str, Any]) -> str | None:
        return "ranking needs every row in memory. Train on fewer queries"

    def _loss(self, job: Job, problem: Problem) -> Loss:
        given = job.given
        pairs = {
            name: given.get(name, usual)
            for name, usual in default_settings(RANKING_SETTINGS).items()
        }
        if pairs["objective"] == "ndcg":
            check_gains(problem.training.outcomes()[0], pairs)
        loss = super()._loss(replace(job, given=pairs | given), problem)
        metric = f"ndcg@{pairs['lambdarank_num_pair_per_sample']}"
        base_score = 0.0 if job.earlier is None else job.earlier._native.base_scores[0]
        defaults = loss.defaults | {"base_score": base_score}
        return replace(loss, defaults=defaults, properties=loss.properties | {"metric": metric})


def _require(groups: object, method: str) -> None:
    if groups is None:
        raise ValueError(
            f"BoosterRanker.{method} needs groups: each row's query, or the name of that column."
        )


def _in_queries(rows: Examples, groups: PerRow) -> Examples:
    if len(negative := np.flatnonzero(rows.targets < 0)):
        raise ValueError(
            f"the relevance is negative in row {negative[0]:,}. Shift it so that its least is 0."
        )
    return rows._replace(groups=query_numbers(groups))


def check_gains(relevance: NDArray[Any], settings: Mapping[str, Any]) -> None:
    if fault := exponent_fault(relevance, settings):
        raise ValueError(f"NDCG is undefined: {fault}.")
