"""SHAP values: over many rows, and adding up to one row's output."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba_array
from matplotlib.offsetbox import AnnotationBbox, HPacker, TextArea
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from hornbeam import _core
from hornbeam._base.settings import Integer
from hornbeam._input import read_evaluation
from hornbeam._input.raw import take_rows
from hornbeam._input.vectors import is_instance
from hornbeam._model.model import Model
from hornbeam._review.scored import sample_rows
from hornbeam.plot._features import Feature, Floats, feature_at, rereadable
from hornbeam.plot._style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    PALE,
    RED,
    bar_axes,
    colour,
    legend,
    name_axis,
)
from hornbeam.plot._subject import choose_output, model_of, output_names, raw_scale
from hornbeam.plot._text import ROUNDING, literal, number, shorten

_LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [BLUE, "#9A6FB0", "#F08A00"])
_SWARM_BINS = 80
_KEY_LETTERS = 66
# None of these is on the scale from low to high.
_LEVEL_COLOURS = (GREEN, "#882255", "#999933", INK, "#EE6677")


def shap_summary(
    model: object,
    X: object,
    *,
    output: object = None,
    max_features: int = 15,
    max_rows: int = 2000,
    ax: Axes | None = None,
) -> Axes:
    """Draw each row's SHAP value for each feature, the most influential features on top.

    A dot's colour is the rank of the feature's value. A category's five most influential levels
    have colours of their own, which are named above its dots. Other levels and missing values are
    grey. With more than two classes or several outputs, and no `output`, each feature gets a bar
    of its mean absolute SHAP values instead.

    Parameters
    ----------
    model : fitted estimator or Model
    X : array or table
    output : class label or int, optional
        The class, or the position of a regression's output. Of two classes, the second by default.
    max_features : int, default=15
        The most features to draw.
    max_rows : int, default=2000
        Of more rows than this, a random sample is explained.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    fitted, most = model_of(model), Integer(1).check("max_features", max_features)
    X = rereadable(X)
    sample = sample_rows(_table(fitted, X).n_rows, Integer(1).check("max_rows", max_rows))
    X = take_rows(X, sample)
    values = _explain(model, X)
    if output is None and values.shape[2] > (
        1 if fitted._classes is None or fitted._is_multilabel else 2
    ):
        return _stacked_bars(fitted, np.abs(values).mean(axis=0), most, ax)
    column, sign = _column(fitted, output, default=-1)
    values = sign * values[:, :, column]
    order = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:most].tolist()
    features, table = [feature_at(fitted._schema, at) for at in order], _table(fitted, X)

    room = 0.12 * any(feature.labels for feature in features)
    ax = bar_axes(ax, [feature.name for feature in features], width=6.0, room=room)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=1)
    scale = ScalarMappable(Normalize(0, 1), _LOW_TO_HIGH.with_extremes(bad=PALE))
    for row, feature in enumerate(features):
        own, inputs = values[:, feature.position], table.values(feature.position)
        offsets = _swarm(own, float(np.ptp(values[:, order])))
        if feature.labels is None:
            colours = scale.to_rgba(_ranks(inputs))
        else:
            colours, offsets = _mark_levels(ax, row, feature, inputs, own), 0.1 + 0.7 * offsets
        ax.scatter(own, row + offsets, s=11, color=colours, linewidths=0)
    bar = ax.figure.colorbar(scale, ax=ax, aspect=30, fraction=0.04)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label("feature value", labelpad=-14)
    bar.outline.set_visible(False)
    name_axis(ax.xaxis, f"SHAP value: effect on the {_scale(fitted, column, sign)}")
    return ax


def _mark_levels(ax: Axes, row: int, feature: Feature, codes: Floats, values: Floats) -> Floats:
    """Name the most influential levels in the order of their effects, and colour each dot."""
    levels, places, counts = np.unique(codes, return_inverse=True, return_counts=True)
    sizes = np.where(np.isnan(levels), 0, np.bincount(places, np.abs(values)))
    named = np.argsort(-sizes, kind="stable")[: min(len(_LEVEL_COLOURS), np.count_nonzero(sizes))]
    named = named[np.argsort((np.bincount(places, values) / counts)[named], kind="stable")]
    colours, names = to_rgba_array([PALE] * len(levels)), []
    texts = [feature.text(level) for level in levels[named]]
    most = max(n for n in range(1, 41) if sum(min(len(text), n) for text in texts) <= _KEY_LETTERS)
    for level, name, own in zip(named, texts, _LEVEL_COLOURS, strict=False):
        colours[level] = to_rgba_array(own)
        text = f"● {shorten(name, most)}"
        names.append(TextArea(text, textprops={"color": own, "size": "x-small", **literal(text)}))
    if names:
        key, place = HPacker(children=[*names], sep=6), ax.get_yaxis_transform()
        ax.add_artist(AnnotationBbox(key, (0.5, row - 0.36), xycoords=place, frameon=False))
    return np.asarray(colours[places])


def shap_waterfall(
    model: object,
    X: object,
    row: int = 0,
    *,
    output: object = None,
    max_features: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Show how one row's SHAP values lead from the expected value to the model's output.

    Where the steps are on another scale, both ends also show the probability or the prediction.

    Parameters
    ----------
    model : fitted estimator or Model
    X : array, table, or one row
        One row is a dict, a pandas Series or a flat array.
    row : int, default=0
        The position of the row in `X`.
    output : class label or int, optional
        The class, or the position of a regression's output. By default the second of two
        classes, the most probable of more, or the first output.
    max_features : int, default=10
        The most features to draw. The others, and any without effect, share one bar.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    fitted, most = model_of(model), Integer(1).check("max_features", max_features)
    X = rereadable(_as_rows(X))
    n_rows = _table(fitted, X).n_rows
    X = take_rows(X, np.array([Integer(-n_rows, n_rows - 1).check("row", row) % n_rows]))
    [values], expected = _explain(model, X), np.atleast_1d(fitted.expected_value_)
    likeliest = 1 if len(expected) == 2 else int((expected + values.sum(axis=0)).argmax())
    ends = fitted._native.respond(np.array([expected, expected + values.sum(axis=0)]))
    column, sign = _column(fitted, output, default=0 if fitted._classes is None else likeliest)
    values, start = sign * values[:, column], sign * float(expected[column])

    order, table = np.argsort(-np.abs(values), kind="stable"), _table(fitted, X)
    most = min(most, int(np.count_nonzero(values)))
    names, steps = [], values[order[:most]]
    for at in order[:most].tolist():
        feature = feature_at(fitted._schema, at)
        value = feature.text(table.values(at)[0], 5)
        names.append(f"{shorten(feature.name, 40)} = {shorten(value, 28)}")
    if n_others := len(order[most:]):
        names.append(f"{n_others:,} other feature{'s' * (n_others > 1)}")
        steps = np.append(steps, values[order[most:]].sum())
    ax = bar_axes(ax, ["expected value", *names, "output"])
    _draw_steps(ax, start, steps, _responses(fitted, ends, column, sign))
    name_axis(ax.xaxis, _scale(fitted, column, sign))
    return ax


def _responses(model: Model, ends: Floats, column: int, sign: int) -> list[str]:
    """What the start and the end of a waterfall come to, if that is not the raw score itself."""
    if _core.link_name(model._native) in ("Identity", "Shares", "Sorted", "Hinge"):
        return ["", ""]
    if model._classes is None:
        name = "rate" if "exposure" in model._needs else "prediction"
        return [f"\n{name} {number(value, 4)}" for value in ends[:, column]]
    # Two classes share one score.
    at = int(sign > 0) if ends.shape[1] > model._native.n_outputs else column
    return [f"\nprobability {number(100 * value)}%" for value in ends[:, at]]


def _draw_steps(ax: Axes, start: float, steps: Floats, notes: list[str]) -> None:
    """Fill the rows from the top: the start, a bar for each step, and the end."""
    levels, rows = start + np.concatenate([[0], np.cumsum(steps)]), np.arange(len(steps) + 2)
    first, last = (0.0 if abs(end) < ROUNDING * np.ptp(levels) else end for end in levels[[0, -1]])
    fills = [RED if step > 0 else BLUE for step in steps]
    ax.barh(rows[1:-1], steps, 0.65, left=levels[:-1], color=fills)
    ax.vlines(levels, rows[:-1], rows[1:], color=GREY, linewidth=0.8, zorder=0.9)
    ax.scatter(levels[[0, -1]], rows[[0, -1]], color=[PALE, INK], zorder=3)
    texts = [
        number(first, 4) + notes[0],
        *(number(step, signed=True) for step in steps),
        number(last, 4) + notes[1],
    ]
    ends = [start, *np.maximum(levels[:-1], levels[1:]), levels[-1]]
    for row, text, end in zip(rows, texts, ends, strict=True):
        ax.annotate(text, (end, row), (6, 0), textcoords="offset points", va="center", size="small")
    span = np.ptp(levels) or max(abs(start), 1.0)
    ax.set_xlim(levels.min() - 0.05 * span, levels.max() + (0.45 if notes[0] else 0.25) * span)
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))


def _stacked_bars(model: Model, means: Floats, most: int, ax: Axes | None) -> Axes:
    order, is_new = np.argsort(-means.sum(axis=1), kind="stable")[:most], ax is None
    names, outputs = model._schema.names, output_names(model)
    ax = bar_axes(ax, [names[at] for at in order])
    starts = np.cumsum(means[order], axis=1) - means[order]
    for at in range(len(outputs)):
        ax.barh(range(len(order)), means[order, at], 0.65, left=starts[:, at], color=colour(at))
    ax.use_sticky_edges = False
    ax.set_xlim(left=0)
    ax.set_xlabel("mean absolute SHAP value")
    legend(ax, [Patch(color=colour(at)) for at in range(len(outputs))], outputs, beside=is_new)
    return ax


def _explain(model: Any, X: object) -> Floats:
    """The SHAP values, of shape (rows, features, outputs)."""
    return np.atleast_3d(model.shap_values(X))


def _column(model: Model, output: object, default: int) -> tuple[int, int]:
    """The raw score that explains an output, and its sign: two classes may share one score."""
    n_outputs = model._native.n_outputs
    if output is None:
        return default % n_outputs, 1
    chosen = choose_output(model, output)
    return (0, 2 * chosen - 1) if model._native.n_classes == 2 > n_outputs else (chosen, 1)


def _scale(model: Model, column: int, sign: int) -> str:
    return raw_scale(model, column) if sign > 0 else f"log odds of {model.classes_[0]}"


def _table(model: Model, X: object) -> _core.Table:
    return read_evaluation(X, {}, model._schema, threads=1).table


def _as_rows(X: Any) -> Any:
    if is_instance(X, "pandas", "Series"):
        X = X.to_dict()
    if isinstance(X, Mapping):
        return pl.DataFrame({str(name): [value] for name, value in X.items()})
    is_flat = isinstance(X, list | tuple | np.ndarray) and len(X) and np.ndim(X[0]) == 0
    return [list(X)] if is_flat else X


def _ranks(values: Floats) -> Floats:
    """From 0 for the least value to 1 for the greatest, and NaN where it is missing."""
    ranks = pl.Series(values, nan_to_null=True).rank().to_numpy()
    if np.isnan(ranks).all():
        return ranks
    low, high = np.nanmin(ranks), np.nanmax(ranks)
    return np.asarray((ranks - low) / (high - low) if high > low else ranks - low + 0.5)


def _swarm(values: Floats, span: float) -> Floats:
    """Vertical offsets that fan out the dots with nearly the same value."""
    bins = np.floor((values - values.min()) / (span or 1.0) * _SWARM_BINS).astype(np.intp)
    # Shuffled, so that the order of the rows draws no pattern.
    order = np.lexsort((np.random.default_rng(0).random(len(bins)), bins))
    places = np.empty(len(bins))
    places[order] = np.arange(len(bins)) - np.searchsorted(bins[order], bins[order])
    offsets = np.ceil(places / 2) * np.where(places % 2, 1, -1)
    return np.asarray(offsets * 0.38 / max(offsets.max(), 5))
