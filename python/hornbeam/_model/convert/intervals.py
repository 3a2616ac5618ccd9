"""The bounds of a prediction interval as formulas, step for step as `Intervals.quantiles`."""

from hornbeam._model.convert.formula import Formula, apply, clamp, if_less, steps
from hornbeam._model.intervals import BOUNDS, Floats, Intervals


def bounds(
    intervals: Intervals, levels: Floats, prediction: Formula, factor: Formula
) -> dict[str, Formula]:
    knots = intervals.curve[0]
    place = if_less(prediction, knots[0], knots[0], prediction)
    start, height, slope = (steps(place, knots[1:], each) for each in intervals.curve)
    spread = (height + slope * (place - start)) * factor

    def bound(level: float, errors: Floats) -> Formula:
        value = prediction + spread * steps(prediction, intervals.edges, errors)
        if intervals.low is not None:
            value *= steps(prediction, intervals.edges, level > intervals.zeros)
            value = clamp(value, intervals.low, intervals.high or float("inf"))
        return apply("floor", value + 0.5) if intervals.is_whole else value

    pair = map(bound, levels, intervals.errors_at(levels).T)
    return dict(zip(BOUNDS, pair, strict=True))
