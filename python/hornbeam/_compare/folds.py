"""The loop over folds and models that `compare` and `cv` share, and its table of scores."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl
from sklearn.base import is_classifier, is_regressor

from hornbeam._base.errors import naming
from hornbeam._compare.candidate import Candidate, FittedCandidate, Predicted
from hornbeam._compare.scorer import MetricScorer
from hornbeam._compare.study import Positions, Study


class Outcome(NamedTuple):
    """One model on one fold. `row` holds its scores and costs, for `score_table`."""

    fitted: FittedCandidate
    validation: Positions
    predicted: Predicted
    row: dict[str, Any]


def are_classifiers(models: Mapping[str, Any]) -> bool:
    kinds: dict[bool, str] = {}
    for name, model in models.items():
        is_estimator = hasattr(model, "__sklearn_tags__") and not isinstance(model, type)
        if not (is_estimator and (is_classifier(model) or is_regressor(model))):
            raise TypeError(
                f"model {name!r} must be a classifier or a regressor with scikit-learn's "
                f"interface, such as BoosterRegressor(), not {model!r}."
            )
        kinds.setdefault(is_classifier(model), name)
    if len(kinds) > 1:
        raise TypeError(
            f"model {kinds[True]!r} is a classifier and {kinds[False]!r} is a regressor, so they "
            "have no loss in common. Compare models of one kind."
        )
    return True in kinds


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
                f"metric {heading!r} is undefined on every fold, because each lacks a class. "
                "Use fewer folds, or another metric."
            )
    return table


def mean_and_std(headings: Iterable[str]) -> Iterator[pl.Expr]:
    for heading in headings:
        yield pl.col(heading).mean()
        yield pl.col(heading).std().alias(f"{heading}_std")
