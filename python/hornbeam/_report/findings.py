"""The few sentences at the top of a report, which say what a reviewer should look at."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from hornbeam._review.account import counted, listed
from hornbeam._review.scored import Scored


class Finding(NamedTuple):
    is_warning: bool
    text: str


def number(value: float | None, digits: int = 4) -> str:
    if value is None:
        return "\N{EN DASH}"
    is_whole = 10 ** (digits - 1) <= abs(value) < 1e15
    text = f"{value:,.0f}" if is_whole else f"{value:#.{digits}g}" if value else "0"
    return text.replace("-", "−")


def percent(share: float | None) -> str:
    if share is None:
        return number(None)
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}".replace("-", "−")


def findings(
    rows: Scored,
    metrics: pl.DataFrame,
    coverage: pl.DataFrame | None,
    segments: pl.DataFrame,
    drift: pl.DataFrame,
) -> Iterator[Finding]:
    yield _against_constant(
        *metrics["metric", "value", "constant", "gain_lower", "gain_upper"].row(0)
    )
    if rows.n_refused:
        refused = counted(rows.n_refused, "row")
        yield Finding(
            True,
            f"A linear model cannot predict unseen levels, so every figure leaves out {refused}.",
        )
    if coverage is not None:
        _, held, _, upper, _ = coverage.row(by_predicate=pl.col("nominal") == 0.8)
        is_short = upper is not None and upper < 0.8
        verdict = ", which is too few" * is_short
        yield Finding(is_short, f"The 80% intervals hold {percent(held)} of the targets{verdict}.")
    if biased := segments.filter("biased")["column"].unique(maintain_order=True).to_list():
        yield Finding(
            True, f"Predictions are off, by more than chance, in some segments of {listed(biased)}."
        )
    elif segments["actual"].is_not_null().any():
        yield Finding(False, "No segment's predictions are off by more than chance.")
    is_unseen = pl.col("kind") == "unseen"
    if unseen := drift.filter(is_unseen, "drifted")["feature"].to_list():
        yield Finding(True, f"There are levels that training never saw in {listed(unseen)}.")
    if unsure := drift.filter(is_unseen, ~pl.col("drifted"))["feature"].to_list():
        text = f"Some levels of {listed(unsure)} are unseen, or were dropped on saving as unused."
        yield Finding(True, text)
    checked = drift.filter(~is_unseen)
    if moved := checked.filter("drifted")["feature"].to_list():
        yield Finding(True, f"Values have drifted from training in {listed(moved)}.")
    elif len(checked):
        yield Finding(
            False,
            f"No drift was found in the {counted(len(checked), 'feature')} that could be checked.",
        )


def _against_constant(
    name: str, value: float | None, constant: float | None, lower: float | None, upper: float | None
) -> Finding:
    figures = f"{name} is {number(value)}, against the constant's {number(constant)}"
    if lower is not None and lower > 0:
        return Finding(False, f"The model is better than a constant: its {figures}.")
    if upper is not None and upper < 0:
        return Finding(True, f"The model is worse than a constant: its {figures}.")
    return Finding(
        True, f"These rows do not show the model to be better than a constant: its {figures}."
    )
