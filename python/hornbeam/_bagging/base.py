"""What both kinds of bagging share: fitting the members, and averaging their votes."""

import copy
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import starmap
from typing import Any, ClassVar, Self

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags, get_tags

from hornbeam import _core
from hornbeam._bagging.members import (
    Voter,
    as_table,
    check_template,
    fit_member,
    prepare,
    takes_weights,
    with_normalised_numbers,
)
from hornbeam._base.progress import Canceller, progress_bar
from hornbeam._base.settings import resolve_seed
from hornbeam._base.threads import resolve_threads
from hornbeam._estimator.base import Estimator, saved_settings
from hornbeam._estimator.ensemble import Ensemble, Floats, out_of_bag_results
from hornbeam._estimator.load import restore
from hornbeam._estimator.trees import ColumnSelection, Seed, TreeEstimator
from hornbeam._input.eval_sets import evaluation_arguments
from hornbeam._input.frames import as_frame, refuse_dataset
from hornbeam._input.leaks import refuse_leak
from hornbeam._input.per_row import series_name
from hornbeam._input.problem import Examples
from hornbeam._input.raw import RawInput, read_raw
from hornbeam._input.reading import named_columns
from hornbeam._input.selection import choose_features, positions, refuse_selection
from hornbeam._model.expression.expressible import Expressible
from hornbeam._model.expression.signature import Signature
from hornbeam._model.file import Record
from hornbeam._validation.repeats import find_repeats

# Fewer rows are predicted sooner than joblib can hand out the work, which takes 10 ms.
_FEW_ROWS, _FEW_ROWS_FOR_TREES = 256, 16_384


@dataclass(eq=False, repr=False)
class _Parameters:
    estimator: Any = None
    n_estimators: int = 100
    _: KW_ONLY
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


class _Bagging(_Parameters, Ensemble, Expressible, Estimator):
    _holds = "bagged ensemble"
    _fitted_if = "estimators_"
    _results = ("tree_weights_", "_out_of_bag", "_names", "_n_features", "_classes", "_hard_voting")
    _default_member: ClassVar[type]

    estimators_: list[Any]
    _names: list[str] | None
    _n_features: int | None
    _classes: NDArray[Any] | None
    _hard_voting: bool

    def fit(
        self,
        X: object,
        y: object = None,
        sample_weight: object = None,
        *,
        groups: object = None,
        eval_set: object = None,
        sample_weight_eval_set: Sequence[object] | None = None,
    ) -> Self:
        """Fit the members.

        With a table, `y`, `sample_weight` and `groups` may each be a column name, and that column
        is then not a feature.

        Parameters
        ----------
        X : array, table or list
            Whatever the estimator takes.
        y : array or str
            The target.
        sample_weight : array or str, optional
            Rows are drawn in proportion to their weights. A row of weight 0 never is.
        groups : array or str, optional
            Members draw whole groups in place of rows.
        eval_set : list, optional
            `(X, y)` pairs, or tables that hold the columns named here. The last weighs the members.
        sample_weight_eval_set : list, optional
            Weights, a column name or None for each evaluation set.

        Returns
        -------
        self
        """
        owner = type(self).__name__
        refuse_dataset(X)
        self._require_target(y)
        template = check_template(self._template, is_classifier(self))
        seed, threads = resolve_seed(self.random_state), resolve_threads(self.n_jobs)
        per_row = {"y": y, "sample_weight": sample_weight, "groups": groups}
        rows, categorical = self._read_training(X, per_row)
        if rows.n_rows == 0:
            raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
        target, weights = rows.per_row["y"], rows.weights
        classes, targets = target.classes() if is_classifier(self) else (None, target.numbers())
        sets = evaluation_arguments(
            rows.per_row, eval_set, {"sample_weight": sample_weight_eval_set}
        )
        held = read_raw(*sets[-1], rows.names, owner) if sets else rows
        truth = held.targets(classes) if sets else targets.astype(np.float64)
        plan = self._plan(seed, rows.n_rows, weights, rows.per_row.get("groups"), len(sets))
        template = prepare(template, categorical)
        if (table := as_table(rows, template, threads)) is not None:
            repeats = find_repeats(Examples(table, targets, weights), threads)
            if not takes_weights(template):
                # It would need a row for each counted observation.
                repeats = repeats._replace(rows=repeats.rows._replace(counts=None))
            plan = plan.for_repeats(repeats)
        bootstrap = _core.Bootstrap(
            json.dumps(plan.sampling), rows.n_rows, plan.weights, plan.groups, plan.observations
        )
        labels = targets if classes is None else classes[targets.astype(np.intp)]
        if weights is not None and not plan.leaves_rows_out and not takes_weights(template):
            raise ValueError(
                f"{type(template).__name__}.fit takes no sample_weight, and with bootstrap=False "
                "every row is drawn once. Set bootstrap=True, or leave the weights out."
            )
        # The default tree ignores the scale of its weights, and scaling them would break ties.
        draw_weight = 1.0 if self.estimator is None else bootstrap.draw_weight
        member_rows = rows
        if table is not None and isinstance(template, TreeEstimator):
            member_rows = with_normalised_numbers(rows, table)
        fit = partial(fit_member, template, member_rows, labels, draw_weight)
        voter, numbers = Voter(classes, plan.hard_voting), range(plan.n_members)

        members = []
        with progress_bar(self.verbose, owner, "member") as report, Canceller() as canceller:
            draws = ((bootstrap.weights(at), bootstrap.seed(at)) for at in numbers)
            for member in self._map(partial(canceller.run, fit), draws):
                members.append(member)
                if report is not None:
                    report(len(members), plan.n_members)

        def votes_on(sample: RawInput, chosen: Iterable[NDArray[Any]]) -> list[Any]:
            tasks = ((member, sample, own) for member, own in zip(members, chosen, strict=True))
            return list(self._map(voter.votes_on_rows, tasks))

        out_of_bag = weighed = []
        if plan.oob_score or (plan.weighting != "equal" and not sets):
            left_out = (bootstrap.out_of_bag(at).astype(np.intp) for at in numbers)
            out_of_bag = weighed = votes_on(rows, left_out)
        if sets:
            weighed = votes_on(held, (np.arange(held.n_rows) for _ in numbers))
        shares, scores = np.full(plan.n_members, 1 / plan.n_members), None
        if plan.weighting != "equal":
            held_out = (weighed, truth, held.weights, voter.n_classes)
            shares = _core.weigh_members(held_out, json.dumps(plan.weighting), threads)
        if plan.oob_score:
            held_out = (out_of_bag, targets.astype(np.float64), weights, voter.n_classes)
            scores = _core.score_members(held_out, shares.tolist(), threads)

        self.__dict__.update(
            estimators_=members,
            tree_weights_=shares,
            _out_of_bag=out_of_bag_results(scores, targets, weights),
            _names=rows.names,
            _n_features=rows.n_features,
            _classes=classes,
            _hard_voting=plan.hard_voting,
        )
        return self

    def score(self, X: object, y: object, sample_weight: object = None) -> float:
        """Compute a classifier's accuracy, or a regressor's R².

        Parameters
        ----------
        X : array, table or list
        y, sample_weight : array or str
            Values, or the name of a column of `X`.

        Returns
        -------
        float
        """
        return self._score(X, y, sample_weight)

    def predict(self, X: object) -> NDArray[Any]:
        """Predict the members' weighted mean, or the class with the largest share.

        Parameters
        ----------
        X : array, table, list or dict
            A table is matched to the features by column name. A dict is one row.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        means = self._average(X)
        return means[:, 0] if self._classes is None else self._classes[means.argmax(axis=1)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self._template, BaseEstimator):
            tags.input_tags = get_tags(self._template).input_tags
        return tags

    @property
    def _template(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        return self._default_member(
            cp=0, min_samples_split=2, min_samples_leaf=1, max_depth=None, guard_levels=True
        )

    def _signature(self) -> Signature:
        self._check_fitted()
        frozen = copy.copy(self)

        def on_frames(name: str) -> Callable[[Any], Any]:
            # Members that were fitted on an array may not take a table.
            return lambda X: getattr(frozen, name)(X if frozen._names else X.to_numpy())

        names = ["predict"] if self._classes is None else ["predict", "predict_proba"]
        methods = {name: on_frames(name) for name in names}
        return Signature(self._names, self._n_features, self._classes, 1, {}, methods)

    def _read_truth(self, X: Any, per_row: dict[str, object]) -> tuple[Any, dict[str, object]]:
        rows = self._read(X, per_row)
        return rows.X, {"y": rows.per_row["y"].values, "sample_weight": rows.weights}

    def _read_training(
        self, X: object, per_row: Mapping[str, object]
    ) -> tuple[RawInput, Sequence[str | int]]:
        """The rows, and the categorical features by name, or for an array by position."""
        frame, owner = as_frame(X), type(self).__name__
        taken = named_columns(per_row, frame)
        marked = partial(positions, self.categorical_features, setting="categorical_features")
        if frame is None:
            refuse_selection(self.features, self.ignore)
            rows = read_raw(X, per_row, None, owner)
            return rows, marked(range(rows.n_features or 0))
        if not (names := choose_features(frame, self.features, self.ignore, taken)):
            raise ValueError("X has 0 feature(s) while a minimum of 1 is required.")
        rows = read_raw(frame, per_row, names, owner)
        if rows.per_row["y"].column is None:
            refuse_leak(frame, names, rows.per_row["y"], series_name(per_row["y"]))
        return rows, [frame.names[at] for at in marked(frame.keys) if frame.names[at] in names]

    def _read(self, X: object, per_row: Mapping[str, object]) -> RawInput:
        self._check_fitted()
        rows = read_raw(X, per_row, self._names, type(self).__name__)
        if None not in (rows.n_features, self._n_features) and rows.n_features != self._n_features:
            raise ValueError(
                f"X has {rows.n_features} features, but {type(self).__name__} is expecting "
                f"{self._n_features} features as input."
            )
        return rows

    def _map(self, task: Callable[..., Any], arguments: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        """Results come in the order of the arguments, whichever is done first."""
        threads = resolve_threads(self.n_jobs)
        # Not scikit-learn's wrapper, whose threads race to rewrite the process's warning filters.
        run = Parallel(threads, prefer="threads", return_as="generator")
        yield from run(delayed(task)(*each) for each in arguments)

    def _average(self, X: object) -> Floats:
        rows, voter = self._read(X, {}), Voter(self._classes, self._hard_voting)
        sums = np.zeros((rows.n_rows, voter.width))
        if rows.n_rows == 0:
            return sums
        # With equal weights each is then 1, and ties between votes stay exact.
        weights = self.tree_weights_ / self.tree_weights_.max()
        tasks = ((member, rows.X) for member in self.estimators_)
        few = _FEW_ROWS_FOR_TREES if isinstance(self.estimators_[0], TreeEstimator) else _FEW_ROWS
        votes = starmap(voter.vote, tasks) if rows.n_rows < few else self._map(voter.vote, tasks)
        for vote, weight in zip(votes, weights, strict=True):
            sums += weight * vote
        return np.asarray(sums / np.cumsum(weights)[-1])

    def _describe(self, training_rows: bool) -> Record:
        if not all(isinstance(member, TreeEstimator) for member in self.estimators_):
            raise TypeError(
                f"cannot save bagging of {type(self.estimator).__name__}: only hornbeam's tree "
                "models have a file format. Use pickle."
            )
        record = super()._describe(training_rows)
        template = record["settings"].pop("estimator")
        return record | {
            "template": None if template is None else saved_settings(template),
            "members": [member._describe(training_rows) for member in self.estimators_],
        }

    def _restore(self, record: Record) -> None:
        super()._restore(record)
        self.estimators_ = [restore(member) for member in record["members"]]
        family, template = type(self.estimators_[0]), record["template"]
        self.estimator = None if template is None else family(**template)
