"""The loop over folds and models that `compare` and `cv` share, and its table of scores."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl
from sklearn.base import is_classifier, is_regressor
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline

from hornbeam._base.errors import naming
from hornbeam._compare.candidate import Candidate, FittedCandidate, Predicted
from hornbeam._compare.scorer import MetricScorer
from hornbeam._compare.study import Positions, Study
from hornbeam._metrics.builtin import Task

_KINDS = {"classification": "classifier", "regression": "regressor", "survival": "survival model"}


class Outcome(NamedTuple):
    """One model on one fold. `row` holds its scores and costs, for `score_table`."""

    fitted: FittedCandidate
    validation: Positions
    predicted: Predicted
    row: dict[str, Any]


def task_of(models: Mapping[str, Any]) -> Task:
    tasks: dict[Task, str] = {}
    for name, model in models.items():
        if (task := _task_of(model)) is None:
            raise TypeError(
                f"model {name!r} must be a classifier or a regressor with scikit-learn's "
                f"interface, such as BoosterRegressor(), or a survival model, not {model!r}."
            )
        tasks.setdefault(task, name)
    if len(tasks) > 1:
        first, second, *_ = (f"{tasks[task]!r} is a {_KINDS[task]}" for task in sorted(tasks))
        raise TypeError(
            f"model {first} and {second}, so they have no loss in common. Compare models of one "
            "kind."
        )
    return next(iter(tasks))


def _task_of(model: Any) -> Task | None:
    if isinstance(model, type) or not hasattr(model, "__sklearn_tags__"):
        return None
    last = model[-1] if isinstance(model, Pipeline) else model
    last = last.estimator if isinstance(last, BaseSearchCV) else last
    # scikit-survival's models have `predict_survival_function`.
    if hasattr(last, "predict_survival") or hasattr(last, "predict_survival_function"):
        return "survival"
    return (
        "classification" if is_classifier(model) else "regression" if is_regressor(model) else None
    )


def run_folds(
    models: Mapping[str, Any],
    study: Study,
    folds: Sequence[tuple[Positions, Positions]],
    scorers: Mapping[str, MetricScorer],
    also: Iterable[str] = (),
) -> Iterator[Outcome]:
    """Each model predicts by the methods that the metrics need, and by those in `also`."""
    methods = sorted({*also, *(scorer.method for scorer in scorers.values())})
    candidates: dict[str, Candidate] = {}
    for name, model in models.items():
        with naming(f"model {name!r}"):
            candidates[name] = Candidate(model, study, methods)
    # Fold by fold, so that a model that cannot be fitted is found before the others have finished.
    for fold, (training, validation) in enumerate(folds):
        for name, candidate in candidates.items():
            with naming(f"model {name!r}, in fold {fold}"):
                fitted = candidate.fit(training)
                predicted, costs = fitted.predict(validation)
                scores = {
                    heading: scorer.score(predicted[scorer.method], validation)
                    for heading, scorer in scorers.items()
                }
            row = {"model": name, "fold": fold, **scores, **costs}
            yield Outcome(fitted, validation, predicted, row)


def score_table(rows: Sequence[dict[str, Any]], headings: Iterable[str]) -> pl.DataFrame:
    """A score that is undefined for one model on a fold is null there for all of them."""
    table = pl.DataFrame(rows, infer_schema_length=None)
    for heading in headings:
        score = pl.col(heading)
        table = table.with_columns(pl.when(score.is_not_nan().all().over("fold")).then(score))
        if table[heading].is_null().all():
            raise ValueError(
                f"metric {heading!r} is undefined on every fold, because each lacks a class or an "
                "event. Use fewer folds, or another metric."
            )
    return table


def mean_and_std(headings: Iterable[str]) -> Iterator[pl.Expr]:
    for heading in headings:
        yield pl.col(heading).mean()
        yield pl.col(heading).std().alias(f"{heading}_std")
