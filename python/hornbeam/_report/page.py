"""Fills the report's templates. Jinja2 escapes every value, so users' text stays text."""

from typing import Any

try:
    import jinja2
    import matplotlib.style  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        "showing or saving a report needs Jinja2 and Matplotlib. Install them with: "
        "pip install 'hornbeam[report]'. Its frames, such as metrics, work without them."
    ) from error

from hornbeam import _core
from hornbeam._linear.base import LinearEstimator
from hornbeam._linear.unpenalised import MaximumLikelihood
from hornbeam._report import pictures
from hornbeam._report.findings import findings, number, percent
from hornbeam._review.account import counted, listed
from hornbeam._review.drift import DRIFT_ROWS
from hornbeam._review.effects import EFFECT_ROWS, IMPORTANCE_ROWS
from hornbeam._review.scored import Scored
from hornbeam._review.segments import comparison

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("hornbeam._report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"number": number, "percent": percent, "counted": counted, "listed": listed}


def document(rows: Scored, body: str) -> str:
    name = type(rows.estimator).__name__
    return _TEMPLATES.get_template("document.html").render(name=name, body=body)


def body(report: Any) -> str:
    """A `Report` as one element, whose styles touch nothing else in a notebook."""
    rows, estimator = report._rows, report._rows.estimator
    is_linear = isinstance(estimator, LinearEstimator)
    caption = "Each feature's share of the gain of the trees' splits, in training."
    if is_linear:
        caption = "Each feature's share of the standard deviations of the terms, on these rows"
        caption += f" (a sample of {IMPORTANCE_ROWS:,})." if len(rows) > IMPORTANCE_ROWS else "."
    shares, checked = report.importance, report.drift.filter(report.drift["kind"] != "unseen")
    names = [] if rows.table is None else rows.table.schema.names
    return _TEMPLATES.get_template("report.html").render(
        report=report,
        rows=rows,
        name=type(estimator).__name__,
        version=_core.__version__,
        is_linear=is_linear,
        findings=findings(rows, report.metrics, report.coverage, report.segments, report.drift),
        fit=list(pictures.of_fit(rows, report._bounds)),
        importance=None if shares is None else pictures.of_importance(shares, caption),
        effects=list(pictures.of_effects(rows, report._main_features)),
        effect_rows=min(len(rows), EFFECT_ROWS),
        coefficients=_coefficients(estimator),
        segments=report.segments.partition_by("column", maintain_order=True),
        means=comparison(rows)[0],
        drift_rows=min(len(rows), DRIFT_ROWS),
        unchecked=sorted(set(names) - set(checked["feature"])),
    )


def _coefficients(estimator: object) -> list[dict[str, Any]]:
    """The tests of a linear model's coefficients, which a penalty rules out."""
    if isinstance(estimator, MaximumLikelihood) and estimator._record is not None:
        return estimator.summary().to_dicts()
    return []
