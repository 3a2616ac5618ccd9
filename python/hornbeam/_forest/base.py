"""What both forests share: growing the trees, and what is kept of their training rows."""

import json
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from hornbeam import _core
from hornbeam._base.limits import MOST_DEPTH
from hornbeam._base.memory_checks import guard_forest
from hornbeam._base.progress import progress_bar
from hornbeam._base.settings import Choice, Integer, resolve_seed
from hornbeam._base.threads import resolve_threads
from hornbeam._estimator.ensemble import Ensemble, out_of_bag_results, rows_not_saved
from hornbeam._estimator.trees import ColumnSelection, Seed, TreeEstimator
from hornbeam._estimator.unsplit import check_node_sizes
from hornbeam._forest.features import ForestFit, resolve_max_features, search_max_features
from hornbeam._forest.intervals import later_intervals
from hornbeam._input import read_evaluation, read_training
from hornbeam._input.class_weight import ClassWeight, weigh_classes
from hornbeam._input.eval_sets import PerSet
from hornbeam._input.frames import as_frame
from hornbeam._input.problem import Examples
from hornbeam._model.model import Model, model_of
from hornbeam._validation.repeats import find_repeats

if TYPE_CHECKING:
    import polars as pl

_DEPTH = Integer(1, MOST_DEPTH)


@dataclass(eq=False, repr=False)
class _Parameters:
    n_estimators: int = 500
    _: KW_ONLY
    min_samples_leaf: int = 1
    max_depth: int | None = None
    min_samples_split: int = 2
    bootstrap: bool = True
    max_samples: int | float | None = None
    tree_weights: str = "equal"
    oob_score: bool = False
    features: ColumnSelection = None
    ignore: ColumnSelection = None
    categorical_features: ColumnSelection = None
    n_jobs: int | None = None
    random_state: Seed = 0
    verbose: bool | None = None


class _Forest(_Parameters, Ensemble, TreeEstimator):
    _results = ("max_features_", "tree_weights_", "_out_of_bag", "_training")
    _converted = (*TreeEstimator._converted, "_record")
    _criteria: ClassVar[Choice]
    _usual_max_features: ClassVar[str | float]

    criterion: str
    max_features: int | float | str | None
    max_features_: int
    # None after loading a file that was saved without `training_rows`.
    _record: _core.ForestRecord | None

    def oob_permutation_importance(self, X: object, y: object) -> "pl.DataFrame":
        """Measure how much each tree's out-of-bag error rises when a feature is shuffled.

        Parameters
        ----------
        X : array or table
            The training rows, in the same order. Their weights, groups and exposure are remembered.
        y : array or str
            The training target.

        Returns
        -------
        polars.DataFrame
            A row for each `feature`, in the order of the features. `importance` is the rise in the
            share of wrong classes or in the mean squared error, averaged over the trees by their
            weights. `std_error` is its standard error over the trees.
        """
        import polars as pl

        model, threads = self._model, resolve_threads(self.n_jobs)
        record = self._record_for("oob_permutation_importance")
        if y is None:
            raise ValueError("y is None. Give the training target's values, or its column name.")
        core = _with_training_levels(model, X, threads)
        rows = read_evaluation(X, {"y": y}, core.schema, threads=threads)
        target, classes = rows.per_row["y"], model._classes
        targets = target.numbers() if classes is None else target.codes_in(classes)
        rises = record.permutation_rises(
            core,
            (self.tree_weights_ * model.n_trees).tolist(),
            Examples(rows.table, targets, None),
            threads,
        )
        scored = ~np.isnan(rises[:, 0])
        if not scored.any():
            raise ValueError(
                "no tree has a row out of bag. Fit with bootstrap=True, or max_samples below 1.0."
            )
        rises, weights = rises[scored], self.tree_weights_[scored, None]
        weights = weights / weights.sum()
        importance = (weights * rises).sum(axis=0)
        error = np.sqrt(np.square(weights * (rises - importance)).sum(axis=0))
        names = model._schema.names
        return pl.DataFrame({"feature": names, "importance": importance, "std_error": error})

    def _fit(
        self,
        X: object,
        per_row: dict[str, object],
        eval_set: object,
        per_set: PerSet,
        class_weight: ClassWeight = None,
    ) -> Self:
        depth = self.max_depth
        growth: dict[str, Any] = {
            "criterion": self._criteria.check("criterion", self.criterion),
            "max_depth": None if depth is None else _DEPTH.check("max_depth", depth),
            "min_samples_split": Integer(2).check("min_samples_split", self.min_samples_split),
            "min_samples_leaf": Integer(1).check("min_samples_leaf", self.min_samples_leaf),
        }
        seed, threads = resolve_seed(self.random_state), resolve_threads(self.n_jobs)
        with progress_bar(self.verbose, type(self).__name__, "tree") as report:
            problem = self._read(X, per_row, eval_set, per_set, threads)
            problem.check_counts(growth["criterion"] == "poisson")
            # Before the class weights, which would be mistaken for counts of repeated rows.
            repeats = find_repeats(problem.training, threads)
            problem = weigh_classes(problem, class_weight)
            rows, groups = problem.training, problem.per_row.get("groups")
            plan = self._plan(
                seed, len(rows.targets), rows.weights, groups, len(problem.evaluation)
            ).for_repeats(repeats)
            rows, units = rows._replace(weights=plan.weights), (plan.groups, plan.observations)
            guard = guard_forest(report, rows.table, min(threads, plan.n_members))
            validation = problem.evaluation[-1] if problem.evaluation else None
            searches = isinstance(self.max_features, str) and self.max_features == "oob"
            settings = growth | {
                "min_samples_split": max(2, plan.rows_for(growth["min_samples_split"])),
                "min_samples_leaf": plan.rows_for(growth["min_samples_leaf"]),
                "n_classes": problem.n_classes,
                "n_estimators": plan.n_members,
                "sampling": plan.sampling,
                "hard_voting": plan.hard_voting,
                "tree_weights": plan.weighting,
                "oob_score": plan.oob_score or searches,
            }

            def train(count: int) -> ForestFit:
                encoded = json.dumps(settings | {"max_features": count})
                parts = _core.fit_forest(encoded, rows, units, validation, threads, guard)
                return ForestFit(count, *parts)

            n_features = rows.table.schema.width
            if searches:
                plan.require_rows_left_out("max_features='oob'")
                usual = resolve_max_features(self._usual_max_features, n_features)
                fit = search_max_features(train, usual, n_features)
            else:
                fit = train(resolve_max_features(self.max_features, n_features))

        check_node_sizes(fit.model, rows, growth)
        results = {
            "max_features_": fit.max_features,
            "tree_weights_": fit.tree_weights,
            "_out_of_bag": out_of_bag_results(fit.scores, rows.targets, rows.weights),
            "_training": fit.record,
        }
        intervals = None
        if not problem.n_classes and plan.leaves_rows_out:
            intervals = later_intervals(fit, rows, plan, growth["criterion"] == "poisson")
        return self._keep(model_of(problem, fit.model, intervals), results, problem.columns)

    def _keep(
        self, model: Model, results: Mapping[str, object], columns: list[str] | None = None
    ) -> Self:
        record = results["_training"]
        if isinstance(record, bytes):
            record = _core.ForestRecord(record)
        has_weights = getattr(results["tree_weights_"], "shape", ()) == (model.n_trees,)
        if not (has_weights and isinstance(record, _core.ForestRecord | None)):
            raise ValueError("the saved forest is damaged: its results do not match its trees.")
        kept = {name: results[name] for name in self._results if name != "_training"}
        self.__dict__.update(kept, _record=record, model_=model, _columns=columns)
        return self

    def _record_for(self, method: str) -> _core.ForestRecord:
        if self._record is None:
            raise ValueError(rows_not_saved(method))
        return self._record

    def _without_training_rows(self) -> Self:
        other = super()._without_training_rows()
        other._record = None
        return other

    @property
    def _training(self) -> bytes | None:
        """The record as it is saved."""
        return None if self._record is None else self._record.to_bytes()


def _with_training_levels(model: Model, X: object, threads: int) -> _core.Model:
    """The record knows its rows by their levels' codes, and saving may have dropped levels."""
    schema = model._schema
    if 0 not in schema.n_levels and "trimmed" not in schema.origins.values():
        return model._native
    names = schema.names if schema.named and as_frame(X) is not None else None
    marked = [names[at] if names else at for at, n in enumerate(schema.n_levels) if n is not None]
    rows = read_training(X, {}, features=names, categorical_features=marked, threads=threads)
    return model._native.widened(rows.table.schema)
