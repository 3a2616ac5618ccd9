"""A real table for each loss, and the four models that are fitted to it."""

import json
import warnings
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import polars as pl
from sklearn import metrics
from sklearn.base import clone
from sklearn.multioutput import MultiOutputClassifier

import hornbeam as hb

RIVALS = ("constant", "plain", "LightGBM")
_QUANTILE, _POWER, _COVERAGE = 0.8, 1.5, 0.8
_LABELS = (("sex", "Female"), ("race", "Black"), ("workclass", "Federal-gov"))


@dataclass(frozen=True)
class Task:
    """`lightgbm` is that library's name for the objective.

    `labels` makes a multi-label task, in which each of these columns is on where it has that value.
    So that the hazards see one target, the labels are further bits of the class in `y`.
    """

    table: str
    objective: str
    lightgbm: str
    target: str | None = None
    settings: dict[str, float] = field(default_factory=dict)
    labels: tuple[tuple[str, str], ...] = ()

    @property
    def name(self) -> str:
        return f"{'labels' if self.labels else self.objective}/{self.table}"

    @property
    def is_positive(self) -> pl.Expr:
        """The rows of class 1, or those whose first label is on."""
        return (pl.col("y") % 2 if self.labels else pl.col("y")) == 1

    @property
    def has_classes(self) -> bool:
        return self.objective == "log_loss"

    @property
    def has_log_link(self) -> bool:
        return self.objective in ("poisson", "gamma", "tweedie")

    def rows(self, data: Path) -> pl.DataFrame:
        """The features, the target `y`, and a weight `w` of 1."""
        rows = _read(data, self.table, self.target, self.has_classes)
        for bit, (name, value) in enumerate(self.labels, 1):
            is_on = pl.col(f"x_{name}").eq_missing(value).cast(pl.Int64)
            rows = rows.with_columns(pl.col("y") + is_on * 2**bit).drop(f"x_{name}")
        return rows

    def _targets(self, rows: pl.DataFrame) -> np.ndarray:
        y = rows["y"].to_numpy()
        return y[:, None] >> np.arange(len(self.labels) + 1) & 1 if self.labels else y

    def loss(self, model: str, train: pl.DataFrame, test: pl.DataFrame) -> float:
        """The test loss of "untuned" or of a rival. It is infinite if the rival refuses."""
        y, weights = self._targets(train), train["w"].to_numpy()
        with warnings.catch_warnings(action="ignore"):
            estimator, X, new = self._prepared(model, train, test)
            try:
                estimator.fit(X, y, sample_weight=None if (weights == 1).all() else weights)
            except (ValueError, lightgbm.basic.LightGBMError):
                if model == "untuned":
                    raise
                return np.inf
            predicted = estimator.predict_proba(new) if self.has_classes else estimator.predict(new)
            return self._score(predicted, np.unique(y), train, test)

    def _prepared(self, model: str, train: pl.DataFrame, test: pl.DataFrame) -> tuple[Any, ...]:
        X, new = train.drop("y", "w"), test.drop("y", "w")
        if model != "LightGBM":
            kind = hb.BoosterClassifier if self.has_classes else hb.BoosterRegressor
            rounds = {"untuned": None, "plain": 100, "constant": 0}[model]
            settings = {"objective": self.objective, "n_estimators": rounds, **self.settings}
            return kind(n_jobs=1, **settings), X, new
        texts = [name for name, kind in X.schema.items() if kind == pl.String]
        frame = pl.concat([X, new]).to_pandas().astype(dict.fromkeys(texts, "category"))
        if self.has_classes:
            estimator = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1)
            estimator = OneForEachLabel(estimator) if self.labels else estimator
        else:
            alpha = _QUANTILE if self.objective == "quantile" else _huber_slope(train)
            estimator = lightgbm.LGBMRegressor(
                objective=self.lightgbm, alpha=alpha, n_jobs=1, verbose=-1
            )
        return estimator, frame[: len(X)], frame[len(X) :]

    def _score(
        self, predicted: Any, classes: Any, train: pl.DataFrame, test: pl.DataFrame
    ) -> float:
        y, weights = self._targets(test), test["w"].to_numpy()
        if not np.isfinite(predicted).all():
            return np.inf
        if self.labels:
            own = np.maximum(np.where(y, predicted, 1 - predicted), 1e-15)
            return float(np.average(-np.log(own).mean(axis=1), weights=weights))
        if self.has_classes:
            is_seen = np.isin(y, classes)
            own = predicted[is_seen, np.searchsorted(classes, y[is_seen])]
            return float(np.average(-np.log(np.maximum(own, 1e-15)), weights=weights[is_seen]))
        if self.has_log_link:
            power = {"poisson": 1, "gamma": 2, "tweedie": _POWER}[self.objective]
            means = np.maximum(predicted, 1e-100)
            return metrics.mean_tweedie_deviance(y, means, sample_weight=weights, power=power)
        errors, slope = y - predicted, _huber_slope(train)
        if self.objective == "squared_error":
            return float(np.sqrt(np.average(errors**2, weights=weights)))
        bounded = np.minimum(np.abs(errors), slope)
        losses = {
            "absolute_error": np.abs(errors),
            "huber": bounded * (np.abs(errors) - bounded / 2),
            "quantile": np.maximum(_QUANTILE * errors, (_QUANTILE - 1) * errors),
        }
        return float(np.average(losses[self.objective], weights=weights))


class OneForEachLabel(MultiOutputClassifier):
    """LightGBM has no multi-label objective."""

    def predict_proba(self, X: Any) -> np.ndarray:
        shares = [
            each.predict_proba(X)[:, : len(each.classes_)] @ each.classes_
            for each in self.estimators_
        ]
        # A label of one class is kept from certainty, as in hornbeam.
        return np.clip(np.column_stack(shares), 1e-6, 1 - 1e-6)


class SurvivalTask(Task):
    """A censored row's `y` is negative. The loss is the integrated Brier score."""

    @property
    def has_log_link(self) -> bool:
        return True

    def rows(self, data: Path) -> pl.DataFrame:
        info = json.loads((data / "survival" / "index.json").read_text())[self.table]
        time, event = info["target"], info["event"]
        y = (pl.col(time) + 0.5) * (2 * pl.col(event).cast(pl.Float64) - 1)
        features = pl.exclude(time, event, "test").name.prefix("x_")
        table = pl.read_parquet(data / "survival" / f"{self.table}.parquet")
        return table.select(features, y=y, w=1.0)

    def loss(self, model: str, train: pl.DataFrame, test: pl.DataFrame) -> float:
        # LightGBM has no survival model.
        if model == "LightGBM":
            return np.inf
        if (train["y"] < 0).all():
            return np.nan
        rounds = {"untuned": None, "plain": 100, "constant": 0}[model]
        estimator = hb.BoosterSurvival(objective=self.objective, n_estimators=rounds, n_jobs=1)
        train, test = (
            rows.with_columns(y=abs(pl.col("y")), ended=pl.col("y") > 0) for rows in (train, test)
        )
        with warnings.catch_warnings(action="ignore"):
            try:
                estimator.fit(train, "y", "w", event="ended")
            except ValueError:
                if model == "untuned":
                    raise
                return np.inf
            return estimator.integrated_brier_score(test, "y", "w", event="ended")


class IntervalScore(Task):
    """The interval score (Gneiting and Raftery, 2007). LightGBM's quantiles are conformalised."""

    def loss(self, model: str, train: pl.DataFrame, test: pl.DataFrame) -> float:
        (low, high), y = self._bounds(model, train, test), test["y"].to_numpy()
        misses = np.maximum(low - y, 0) + np.maximum(y - high, 0)
        return float(np.average(high - low + 2 / (1 - _COVERAGE) * misses, weights=test["w"]))

    @property
    def name(self) -> str:
        return f"intervals/{self.table}"

    def _bounds(self, model: str, train: pl.DataFrame, test: pl.DataFrame) -> Any:
        y, weights = train["y"].to_numpy(), train["w"].to_numpy()
        with warnings.catch_warnings(action="ignore"):
            estimator, X, new = self._prepared(model, train, test)
            if model != "LightGBM":
                estimator.set_params(intervals=True)
                try:
                    estimator.fit(X, y, sample_weight=None if (weights == 1).all() else weights)
                except ValueError:
                    if model == "untuned":
                        raise
                    return -np.inf, np.inf
                return estimator.predict_interval(new, _COVERAGE).T
            is_held, fitted = np.random.default_rng(0).permutation(len(y)) % 5 == 0, []
            for alpha in (0.5 - _COVERAGE / 2, 0.5 + _COVERAGE / 2):
                own = clone(estimator).set_params(objective="quantile", alpha=alpha)
                fitted.append(own.fit(X[~is_held], y[~is_held], weights[~is_held]))
            low, high = (each.predict(X) for each in fitted)
            misses = np.maximum(low - y, y - high)[is_held]
            margin = np.quantile(misses, _COVERAGE, weights=weights[is_held], method="inverted_cdf")
            return fitted[0].predict(new) - margin, fitted[1].predict(new) + margin


class Misses(IntervalScore):
    """The share of targets outside the interval. Every rival has a quarter more than is nominal."""

    def loss(self, model: str, train: pl.DataFrame, test: pl.DataFrame) -> float:
        if model != "untuned":
            return 1.25 * (1 - _COVERAGE)
        (low, high), y = self._bounds(model, train, test), test["y"].to_numpy()
        return float(np.average((y < low) | (high < y), weights=test["w"]))

    @property
    def name(self) -> str:
        return f"misses/{self.table}"


def _huber_slope(train: pl.DataFrame) -> float:
    return float((train["y"] - train["y"].median()).abs().median()) or 1.0


@cache
def _read(data: Path, name: str, target: str | None, has_classes: bool) -> pl.DataFrame:
    info = json.loads((data / "datasets.json").read_text())[name]
    y = pl.col(target or info["target"])
    y = (y.rank("dense") - 1).cast(pl.Int64) if has_classes else y.cast(pl.Float64)
    features = pl.col(info["features"]).name.prefix("x_")
    return pl.read_parquet(data / f"{name}.parquet").select(features, y=y, w=1.0)


TASKS = [
    Task("california", "squared_error", "regression"),
    Task("diamonds", "absolute_error", "regression_l1"),
    Task("california", "huber", "huber"),
    Task("california", "quantile", "quantile", settings={"quantile_alpha": _QUANTILE}),
    Task("car_insurance", "poisson", "poisson"),
    Task("diamonds", "gamma", "gamma"),
    Task("car_insurance", "tweedie", "tweedie", target="claimcst0"),
    Task("adult", "log_loss", "binary"),
    Task("magic", "log_loss", "binary"),
    Task("covertype", "log_loss", "multiclass"),
    SurvivalTask("flchain", "cox", ""),
    SurvivalTask("support2", "aft", ""),
    Task("adult", "log_loss", "binary", labels=_LABELS),
    IntervalScore("california", "squared_error", "quantile"),
    Misses("california", "squared_error", "quantile"),
]
