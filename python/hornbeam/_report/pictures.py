"""A report's pictures, each as an image that a page can hold."""

import base64
import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import matplotlib
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hornbeam import plot
from hornbeam._metrics.survival import inexact
from hornbeam._review.effects import effect_grid
from hornbeam._review.scored import Floats, Scored
from hornbeam._review.subject import quantile_levels
from hornbeam.plot import _scores
from hornbeam.plot._effect import draw_effect
from hornbeam.plot._residuals import MOST_DOTS, draw_coverage, draw_residuals
from hornbeam.plot._scores import MOST_CURVES, SIZE, choose_outputs
from hornbeam.plot._survival import draw_survival

_SURVIVAL_ROWS, _MOST_OUTPUTS, _MOST_BARS = 10_000, 3, 15
_SETTINGS = {
    # Text stays text, so the browser finds a font for any script.
    "svg.fonttype": "none",
    # The same rows give the same file.
    "svg.hashsalt": "hornbeam",
    "font.size": 9,
    "legend.framealpha": 0.7,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 9),
    "axes.spines.top": False,
    "axes.spines.right": False,
}


class Picture(NamedTuple):
    title: str
    caption: str
    address: str


def _picture(
    title: str, caption: str, draw: Callable[[Axes], object], size: tuple[float, float] = SIZE
) -> Picture:
    # From Matplotlib's defaults, since a user's dark style would not suit the page.
    with matplotlib.style.context(["default", _SETTINGS]):
        figure, image = Figure(size, layout="constrained"), io.BytesIO()
        draw(figure.add_subplot())
        blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(image, format="svg", dpi=150, metadata=blank)
    address = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    return Picture(title, caption, address)


def of_fit(rows: Scored, bounds: Floats | None) -> Iterator[Picture]:
    """The pictures of how well the predictions match the targets."""

    def of(title: str, caption: str, draw: _scores.Draw, outputs: list[int]) -> Picture:
        return _picture(title, caption, lambda ax: draw(rows, outputs, ax, True))

    on_line = "Points on the dotted line mean that predictions can be taken at face value. "
    on_line += "Each is a bin of the predictions, with its 95% interval."
    lifted = "The mean target among the highest predictions, as a multiple of the overall mean."
    if rows.task == "ranking":
        caption = "A constant leaves each query's rows in a random order."
        yield of("NDCG by depth", caption, _scores.draw_ndcg, [0])
    elif rows.task == "survival":
        yield from _of_survival(rows)
    elif rows.task == "regression":
        dots = f"The dots are a sample of {MOST_DOTS:,} rows. " * (len(rows) > MOST_DOTS)
        is_mean = not quantile_levels(rows.estimator)
        caption = (
            dots + "The line is the mean of all rows" + ", and should keep near zero" * is_mean
        )
        for at in range(min(len(rows.outputs), _MOST_OUTPUTS)):
            yield of("Residuals", f"{caption}.", draw_residuals, [at])
            if is_mean:
                yield of("Calibration", on_line, _scores.draw_calibration, [at])
        if "exposure" in rows.needed and rows.y.min() >= 0:
            yield of("Lift", lifted, _scores.draw_lift, [0])
        if bounds is not None:
            caption = "Each line should keep near its dotted level, from low predictions to high."
            yield _picture("Interval coverage", caption, partial(draw_coverage, rows, bounds))
    else:
        outputs = choose_outputs(rows, None)
        some = f" It shows the {MOST_CURVES} commonest classes." * (len(rows.outputs) > MOST_CURVES)
        yield of("Calibration", on_line + some, _scores.draw_calibration, outputs)
        caption = "As the threshold falls, the cases found against the false alarms raised."
        yield of("ROC", caption + some, _scores.draw_roc, outputs)
        caption = "The share of flagged rows that are right, against the share of cases found."
        yield of("Precision and recall", caption + some, _scores.draw_precision_recall, outputs)
        yield of("Lift", lifted + some, _scores.draw_lift, outputs)


def _of_survival(rows: Scored) -> Iterator[Picture]:
    if inexact(rows.y):
        return
    few = rows.sample(_SURVIVAL_ROWS)
    caption = (
        "The rows are divided by predicted risk. Curves that lie far apart show that the model "
        "tells rows apart, and pairs that lie together that its chances can be trusted."
    )
    caption += f" It shows a sample of {len(few):,} rows." * (len(few) < len(rows))
    draw = partial(draw_survival, few)
    yield _picture("Predicted survival beside Kaplan\N{EN DASH}Meier", caption, draw, (7.5, 4.4))


def of_importance(shares: pl.DataFrame, caption: str) -> Picture:
    height = 0.9 + 0.24 * min(len(shares), _MOST_BARS)

    def draw(ax: Axes) -> None:
        plot.importance(shares, max_features=_MOST_BARS, ax=ax)

    return _picture("Importance", caption, draw, (7.5, height))


def of_effects(rows: Scored, features: list[int]) -> Iterator[Picture]:
    outputs = choose_outputs(rows, None)
    for at in features:
        assert rows.table is not None
        if len(effect_grid(rows.table, at)):
            draw = partial(draw_effect, at, rows, outputs, may_grow=True)
            yield _picture(rows.table.schema.names[at], "", draw, (SIZE[0], 2.8))
