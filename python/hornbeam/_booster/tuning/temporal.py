"""Chooses what to make of dates, by quick fits that each predict a later period."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._booster.derived import Recipe, fault_of, from_recipes
from hornbeam._booster.drift import Line, progress
from hornbeam._booster.objectives import plus_offsets, prepare_loss
from hornbeam._booster.trainer import Trainer
from hornbeam._booster.tuning.candidates import Settings, candidates_for
from hornbeam._booster.tuning.constant import constant_settings, observation_hessian
from hornbeam._input.problem import Examples
from hornbeam._validation.repeats import ordered_sum

_DAY = 86_400.0
_CYCLES = {
    "time_of_day": _DAY,
    "weekday": 7 * _DAY,
    "day_of_year": 365.25 * _DAY,
    "day_of_month": 30.4375 * _DAY,
}
# Within one cycle, a part only tells the time, and sends later rows back to the earliest.
_FEWEST_CYCLES = 1.5
_FEWEST_ROWS = 50
_MOST_DATES = 6
# Each backtest trains on the rows up to one of these shares, and predicts those up to the next.
_CUTS = (0.4, 0.6, 0.8, 1.0)
# The share of the dates at each end that may be placeholders, such as the year 9999.
_TAIL = 0.005
_PILOT = {
    "n_estimators": 50,
    "early_stopping_rounds": 6,
    "learning_rate": 0.4,
    "max_depth": 6,
    "max_bin": 127,
}
# Too small to tell a row's date from its other features, which would hide the trend.
_TREND_PILOT = {"n_estimators": 15, "early_stopping_rounds": None, "max_depth": 4}
_TREND_PASSES = 3
_RECENCY_POWER = 2
# The share of the loss that a derived column must save, and that any other change must.
_GAIN, _CLEAR_GAIN = 0.003, 0.015
# Over the root of the number of rows, this is about what chance saves.
_CHANCE_GAIN = 0.3


# Changes to taking dates as plain numbers: kinds of derived column, "hidden" for a time that trees
# do not split on, "log" for a log link, "trend" and "recency".
Plan = frozenset[str]


@dataclass(frozen=True)
class Choice:
    """`settings` are as if the user had given them, and `derived` goes to every booster.

    `earlier_trend` has not seen the rows on which the rest of the search validates.
    """

    settings: Settings = field(default_factory=dict)
    derived: list[list[Any]] = field(default_factory=list)
    unused: list[str | int] = field(default_factory=list)
    earlier_trend: Line | None = None

    def for_trials(self, trainer: Trainer, given: Mapping[str, Any]) -> Trainer:
        trainer = trainer.following({**given, "trend": self.earlier_trend or given.get("trend")})
        if unused := trainer.features.find(self.unused, "unused_features"):
            trainer = replace(trainer, fixed={**trainer.fixed, "unused_features": unused})
        return replace(trainer, always_derived=self.derived)

    def added_to(self, settings: Settings) -> Settings:
        """The settings of the final fit, from those that the trials chose."""

        def extended(own: Settings) -> Settings:
            return own | {"derived_columns": self.derived + own.get("derived_columns", [])}

        if self.derived:
            settings = extended(settings)
            if members := settings.get("members"):
                settings["members"] = [
                    extended(x) if "derived_columns" in x else x for x in members
                ]
        return settings | {"unused_features": self.unused} if self.unused else settings


def choose(trainer: Trainer, given: Mapping[str, Any]) -> Choice:
    """Try one change after another, and keep those that predict later rows better."""
    rows = trainer.loss.problem.training
    if not isinstance(rows, Examples) or rows.groups is not None or given.get("unused_features"):
        return Choice()
    dates = {at: _known(rows, at) for at in trainer.features.dates}
    dates = {at: times for at, times in dates.items() if len(times) >= _FEWEST_ROWS}
    order = sorted(dates, key=lambda at: (at != trainer.time_feature, -len(dates[at])))
    dates = {at: dates[at] for at in order[:_MOST_DATES] if np.ptp(_span(dates[at]))}
    if not dates:
        return Choice()
    backtests = _Backtests(replace(trainer, caches={}), given, dates)
    if not backtests.folds:
        return Choice()
    trainer.announce("reading the calendar")
    return backtests.choice(_best_plan(backtests))


def _best_plan(backtests: "_Backtests") -> Plan:
    possible, plan = backtests.possible, frozenset[str]()
    for change in ("difference", "time_of_day", "weekday"):
        plan = backtests.better(plan, plan | (possible & {change}))
    # These may gain only together: trees that see the time follow the seasons by it, and the
    # seasons of a growing target recur only beside a trend on the log scale.
    joint, seasons = plan, {"day_of_year", "hidden"} if "day_of_year" in possible else set()
    for changes in seasons, {"trend"}, {"log"}:
        joint |= possible & changes
        plan = backtests.better(plan, joint)
    for change in ("log", "trend", "day_of_year", "hidden", "day_of_month", "recency"):
        plan = backtests.better(plan - {change}, plan | (possible & {change}))
    return plan


def _drift_changes(
    trainer: Trainer, given: Mapping[str, Any], rows: Examples, clock: int
) -> set[str]:
    """The ways to follow a drift that this fit allows."""
    loss, directions = trainer.loss, trainer.fixed["monotone_constraints"]
    starts_freely = trainer.start is None and not given.keys() & {"base_score", "trend"}
    is_single = starts_freely and loss.properties["n_outputs"] == 1
    is_amount = not loss.problem.n_classes and all(
        each.first_below(allows_zero=True) is None for each in [rows, *loss.problem.evaluation]
    )
    # Steps and offsets are in the units of the raw scores, which a log link would change.
    is_free = not given.keys() & {"objective", "max_delta_step"} and rows.offsets is None
    has_mean = loss.function is None and loss.properties["link"] in ("Identity", "Log", "Logistic")
    allowed = {
        "hidden": True,
        "log": is_single and is_amount and is_free,
        "trend": is_single
        and has_mean
        and not loss.is_survival
        and not (directions and directions[clock]),
        "recency": "recency" not in given,
    }
    return {change for change, is_allowed in allowed.items() if is_allowed}


def _known(rows: Examples, feature: int) -> NDArray[np.float64]:
    """The dates of the rows that have weight, in order."""
    times = rows.table.values(feature)[rows.every_weight > 0]
    return np.sort(times[np.isfinite(times)])


def _span(times: NDArray[np.float64]) -> tuple[float, float]:
    skipped = int(_TAIL * len(times))
    return float(times[skipped]), float(times[-1 - skipped])


def _date_columns(
    trainer: Trainer, dates: Mapping[int, NDArray[np.float64]]
) -> dict[str, list[list[Any]]]:
    """By kind. Those of a kind are tried together, so that more dates do not take more fits."""

    def recurs(times: NDArray[np.float64], cycle: float) -> bool:
        # With summer time, local midnights fall at two times of the day in UTC.
        return np.ptp(_span(times)) >= _FEWEST_CYCLES * cycle and len(np.unique(times % cycle)) > 2

    def is_allowed(recipe: Recipe) -> bool:
        return fault_of(recipe, trainer.features, trainer.fixed, trainer.is_timed) is None

    kinds: dict[str, list[Recipe]] = {
        part: [{"calendar": [at, part]} for at in dates if recurs(dates[at], cycle)]
        for part, cycle in _CYCLES.items()
    }
    kinds["difference"] = [{"difference": list(pair)} for pair in itertools.combinations(dates, 2)]
    allowed = {kind: list(filter(is_allowed, recipes)) for kind, recipes in kinds.items()}
    return {kind: from_recipes(own, trainer.features) for kind, own in allowed.items() if own}


def with_objective(trainer: Trainer, settings: Mapping[str, Any]) -> Trainer:
    """For the objective that was chosen, if any was."""
    if "objective" not in settings:
        return trainer
    return replace(trainer, loss=prepare_loss(settings, trainer.loss.problem))


def refitted_trend(trainer: Trainer, settings: Settings, rows: Examples) -> Line | None:
    """The trend of these settings as the search would fit it to these rows, if they span time."""
    (clock,) = trainer.features.find([settings["trend"]["column"]], "trend")
    if not len(known := _known(rows, clock)) or not np.ptp(_span(known)):
        return None
    given = {name: value for name, value in settings.items() if name not in ("trend", "recency")}
    given["derived_columns"] = [x for x in given.get("derived_columns", []) if x[0] == "calendar"]
    return _Backtests(trainer.on(rows), given, {clock: known})._trend(frozenset(), rows)


class _Backtests:
    """Rolling backtests in the order of the first of `dates`, which has each one's values."""

    def __init__(
        self, trainer: Trainer, given: Mapping[str, Any], dates: Mapping[int, NDArray[np.float64]]
    ) -> None:
        clock, known = next(iter(dates.items()))
        rows = trainer.loss.problem.training
        assert isinstance(rows, Examples)
        self.trainer, self.given, self.clock, self.rows = trainer, given, clock, rows
        self._label = trainer.features.labels[clock]
        self._metric = given.get("eval_metric", [trainer.loss.properties["metric"]])[-1:]
        self._losses: dict[tuple[Plan, int], float] = {}
        self._hessians: dict[bool, float] = {}
        self._chance = _CHANCE_GAIN / math.sqrt(len(known))
        self._columns = {} if "derived_columns" in given else _date_columns(trainer, dates)
        self.possible = set(self._columns)
        if clock == trainer.time_feature:
            self.possible |= _drift_changes(trainer, given, rows, clock)
        times, weights = rows.table.values(clock), rows.every_weight
        # A row without a date is never later than a cut, so it is always trained on.
        are_later = [times > known[int(cut * len(known)) - 1] for cut in _CUTS]
        folds = [
            (rows._replace(weights=weights * ~own), rows._replace(weights=weights * (own & ~after)))
            for own, after in itertools.pairwise(are_later)
        ]
        self.folds = [
            (earlier, later)
            for earlier, later in folds
            if later.counted_targets().size
            and np.ptp(_span(_known(earlier, clock)))
            and len(np.unique(earlier.counted_targets())) > 1
            and trainer.can_score(given, later)
        ]

    def better(self, plain: Plan, other: Plan) -> Plan:
        """`other` only if it gains in the last backtest, in most, and enough in their mean.

        A later backtest counts for more, since it is more like the final fit.
        """
        if other == plain:
            return plain
        gains: list[float] = []
        for at in reversed(range(len(self.folds))):
            old, new = self._loss(plain, at), self._loss(other, at)
            gains.append((old - new) / (max(abs(old), abs(new)) or 1))
            if not gains[0] > 0 or 2 * sum(not gain > 0 for gain in gains) >= len(self.folds):
                return plain
        least = _GAIN if other - plain <= self._columns.keys() else _CLEAR_GAIN
        return other if fmean(gains, range(len(gains), 0, -1)) > least + self._chance else plain

    def choice(self, plan: Plan) -> Choice:
        has_holdout = "trend" in plan and not self.trainer.loss.problem.evaluation
        earlier = self._trend(plan, self.folds[-1][0]) if has_holdout else None
        return Choice(
            self._settings(plan, self.rows), self._derived(plan), self._unused(plan), earlier
        )

    def _loss(self, plan: Plan, at: int) -> float:
        if (plan, at) not in self._losses:
            earlier, later = self.folds[at]
            settings = self._pilot(plan) | self._settings(plan, earlier)
            trainer = self._trainer(plan).on(earlier).following(settings)
            run = trainer.train(settings, trainer.loss.problem.training, [later])
            self._losses[plan, at] = min(run.losses)
        return self._losses[plan, at]

    def _derived(self, plan: Plan) -> list[list[Any]]:
        return [each for kind, own in self._columns.items() if kind in plan for each in own]

    def _unused(self, plan: Plan) -> list[str | int]:
        return [self._label] if "hidden" in plan else []

    def _objective(self, plan: Plan) -> Settings:
        metrics = self.given.get("eval_metric", self._metric)
        return {"objective": "poisson", "eval_metric": metrics} if "log" in plan else {}

    def _trainer(self, plan: Plan) -> Trainer:
        return with_objective(self.trainer, self._objective(plan))

    def _pilot(self, plan: Plan) -> Settings:
        given = {**self.given, **self._objective(plan)}
        if (is_log := "log" in plan) not in self._hessians:
            hessian = observation_hessian(self._trainer(plan), given, self.rows)
            self._hessians[is_log] = hessian
        hessian = self._hessians[is_log]
        features, size = self.trainer.features, (self.rows.n_weighted, self.rows.schema.width)
        left_out = [features.labels[at] for at in features.unfit_for_pilots]
        return {
            **constant_settings(given, "trend", "recency"),
            **_PILOT,
            "grow_policy": candidates_for({}, size, 0, hessian)[0].settings["grow_policy"],
            "reg_lambda": 5 * hessian,
            "min_child_weight": 0.0,
            "eval_metric": self._metric,
            "derived_columns": self._derived(plan) or self.given.get("derived_columns"),
            "unused_features": self._unused(plan) + left_out,
        }

    def _settings(self, plan: Plan, rows: Examples) -> Settings:
        settings = self._objective(plan)
        if "recency" in plan:
            settings["recency"] = self._line(rows) | {"power": _RECENCY_POWER}
        if "trend" in plan:
            settings["trend"] = self._trend(plan, rows)
        return settings

    def _line(self, rows: Examples) -> Settings:
        start, end = _span(_known(rows, self.clock))
        return {"column": self._label, "start": start, "end": end}

    def _trend(self, plan: Plan, rows: Examples) -> Line:
        """Backfitting: trees that cannot see the time, then a Newton step for the line, in turn."""
        pilot = self._pilot(plan | {"hidden"}) | _TREND_PILOT
        line, weights, trend = self._line(rows), rows.every_weight, None
        shares = progress(line, rows.table.values(self.clock))
        for _ in range(_TREND_PASSES):
            trainer = self._trainer(plan).following({"trend": trend})
            model = trainer.train(pilot, rows, []).model
            raw = model.predict_raw(rows.table, trainer.threads)
            means = model.respond(plus_offsets(raw, rows))[:, -1]
            link = trainer.loss.properties["link"]
            slopes = {"Log": means, "Logistic": means * (1 - means)}.get(link, 1.0)
            hessians = weights * slopes
            centred = shares - ordered_sum(hessians * shares) / ordered_sum(hessians)
            step = ordered_sum(weights * (rows.targets - means) * centred)
            step /= ordered_sum(hessians * centred * centred)
            rise = step + (trend["rise"] if trend else 0)
            detrended = raw[:, 0] - rise * (shares - 0.5)
            level = ordered_sum(weights * detrended) / ordered_sum(weights)
            trend = line | {"level": level, "rise": rise}
        assert trend is not None
        return trend
