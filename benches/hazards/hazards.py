"""Ways in which real tables differ from clean ones. Each changes a case, if it applies."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from tasks import Task

N_TEST = 5000


@dataclass(frozen=True)
class Case:
    """`train` is cut to `n_rows` once the hazards of the whole population are laid."""

    task: Task
    rng: np.random.Generator
    train: pl.DataFrame
    test: pl.DataFrame
    n_rows: int = 1500

    def both(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> "Case":
        return replace(self, train=change(self.train), test=change(self.test))

    def training_rows(self, rows: np.ndarray) -> "Case":
        return replace(self, train=self.train[rows])

    @property
    def features(self) -> list[str]:
        return self.train.drop("y", "w").columns

    @property
    def numbers(self) -> list[str]:
        return [name for name in self.features if self.train[name].dtype.is_numeric()]


Hazard = Callable[[Case], Case | None]


# Of the whole population.


def slopes(case: Case, n_levels: int) -> Case:
    """Each store has a slope of its own on a new column."""
    slope = case.rng.normal(size=n_levels)
    scale = case.train["y"].std()

    def with_stores(rows: pl.DataFrame) -> pl.DataFrame:
        store, x = case.rng.integers(n_levels, size=len(rows)), case.rng.normal(size=len(rows))
        y, effect = rows["y"].to_numpy(), slope[store] * x
        if case.task.has_classes:
            y = np.where(effect > 0.3, 1, np.where(effect < -0.3, 0, y))
        else:
            y = y * np.exp(np.tanh(effect)) if case.task.has_log_link else y + scale * effect
        return rows.with_columns(store=np.char.add("s", store.astype(str)), promotion=x, y=y)

    return replace(case.both(with_stores), n_rows=max(case.n_rows, min(20 * n_levels, 14_000)))


def few_cells(case: Case) -> Case:
    """Three columns of up to four levels each, so that equal rows are separate observations."""
    names = sorted(case.numbers, key=lambda name: -abs(_correlation(case.train, name)))[:3]
    breaks = {
        name: sorted({case.train[name].quantile(share) for share in (0.25, 0.5, 0.75)})
        for name in names
    }
    bands = [pl.col(name).cut(breaks[name]).cast(pl.String) for name in names]
    return case.both(lambda rows: rows.select(*bands, "y", "w"))


def _correlation(rows: pl.DataFrame, name: str) -> float:
    return rows.select(pl.corr(name, "y", method="spearman")).item()


def heavy_tail(case: Case) -> Case | None:
    """The target is multiplied by Pareto noise of infinite variance."""
    if case.task.has_classes:
        return None
    return case.both(lambda rows: rows.with_columns(y=pl.col("y") * _pareto(case.rng, len(rows))))


def _pareto(rng: np.random.Generator, size: int) -> np.ndarray:
    return (1 + rng.pareto(1.6, size)) * 0.6 / 1.6


def sentinel_features(case: Case) -> Case:
    """A tenth of every number is -999999, which stands for missing."""

    def spoil(rows: pl.DataFrame) -> pl.DataFrame:
        is_lost = {name: pl.Series(case.rng.random(len(rows)) < 0.1) for name in case.numbers}
        lost = (pl.when(mask).then(-999_999).otherwise(name) for name, mask in is_lost.items())
        return rows.with_columns(each.alias(name) for each, name in zip(lost, is_lost, strict=True))

    return case.both(spoil)


def no_signal(case: Case) -> Case:
    return case.both(lambda rows: rows.with_columns(y=case.rng.permutation(rows["y"].to_numpy())))


def noise_columns(case: Case) -> Case:
    """Twenty numbers and three categories that say nothing."""

    def widen(rows: pl.DataFrame) -> pl.DataFrame:
        noise = {f"noise{at}": case.rng.normal(size=len(rows)) for at in range(20)}
        for n_levels in (10, 100, 600):
            codes = case.rng.integers(n_levels, size=len(rows)).astype(str)
            noise[f"levels{n_levels}"] = np.char.add("n", codes)
        return rows.with_columns(**noise)

    return case.both(widen)


def rescaled(case: Case, factor: float) -> Case | None:
    if case.task.has_classes:
        return None
    return case.both(lambda rows: rows.with_columns(pl.col("y") * factor))


# Of the number of rows.


def few_rows(case: Case, n_rows: int) -> Case:
    return replace(case, n_rows=n_rows)


def rare_class(case: Case, n_positive: int) -> Case | None:
    """Class 1 keeps a few of its rows, and the test rows are weighted to match."""
    is_rare = case.train.select(case.task.is_positive).to_series().to_numpy()
    if not case.task.has_classes or is_rare.sum() <= n_positive:
        return None
    kept = np.flatnonzero(~is_rare | (np.cumsum(is_rare) <= n_positive))
    factor = pl.when(case.task.is_positive).then(n_positive / is_rare.sum()).otherwise(1)
    return replace(case.training_rows(kept), test=case.test.with_columns(pl.col("w") * factor))


# Of the training targets.


def spoilt_targets(case: Case, share: float, factor: float) -> Case | None:
    """At least one row has one wrong value, of `factor` times the largest target."""
    if case.task.has_classes or (factor < 0 and case.task.has_log_link):
        return None
    y = case.train["y"].to_numpy().copy()
    y[: max(round(share * len(y)), 1)] = factor * np.abs(y).max()
    return replace(case, train=case.train.with_columns(y=y))


def wrong_labels(case: Case) -> Case:
    """A tenth of the rows have another row's target."""
    y = case.train["y"].to_numpy()
    mixed = np.where(case.rng.random(len(y)) < 0.1, case.rng.permutation(y), y)
    return replace(case, train=case.train.with_columns(y=mixed))


def sorted_by_target(case: Case) -> Case:
    return replace(case, train=case.train.sort("y"))


# Repeated rows.


def copies(case: Case) -> Case:
    return case.training_rows(np.tile(np.arange(len(case.train)), 3))


def bootstrap(case: Case) -> Case:
    return case.training_rows(case.rng.integers(len(case.train), size=len(case.train)))


def join(case: Case) -> Case:
    """Each row meets one or more rows of another table, none of whose columns is kept."""
    n_rows = len(case.train)
    return case.training_rows(np.repeat(np.arange(n_rows), case.rng.geometric(0.4, n_rows)))


def oversampled(case: Case) -> Case:
    """Class 1, or the top tenth, is there eight times. The test rows are weighted to match."""
    top = pl.col("y") == 1 if case.task.has_classes else pl.col("y") > case.train["y"].quantile(0.9)
    times = 1 + 7 * case.train.select(top).to_series().to_numpy()
    test = case.test.with_columns(pl.col("w") * (1 + 7 * top))
    return replace(case.training_rows(np.repeat(np.arange(len(times)), times)), test=test)


def event_counts(case: Case) -> Case | None:
    """Each row becomes twenty trials, with a weighted row for each of the two outcomes."""
    if not case.task.has_classes or case.train["y"].max() > 1:
        return None

    def count(rows: pl.DataFrame) -> pl.DataFrame:
        events = case.rng.binomial(20, 0.1 + 0.3 * rows["y"].to_numpy())
        outcomes = [(1, events), (0, 20 - events)]
        parts = [rows.with_columns(y=pl.lit(y), w=pl.col("w") * n) for y, n in outcomes]
        return pl.concat(parts).filter(pl.col("w") > 0)

    return case.both(count)


def counted(case: Case) -> Case:
    """Equal rows are merged, and counted by their weights."""
    merged = case.train.group_by(*case.features, "y", maintain_order=True).agg(pl.col("w").sum())
    return replace(case, train=merged.select(case.train.columns))


# Ids.


def ids(case: Case, as_text: bool) -> Case:
    """The test rows have ids of their own."""

    def numbered(rows: pl.DataFrame, first: int) -> pl.DataFrame:
        number = first + pl.lit(case.rng.permutation(len(rows)))
        return rows.with_columns(
            pl.format("r{}", number).alias("ref") if as_text else number.alias("id")
        )

    return replace(case, train=numbered(case.train, 0), test=numbered(case.test, len(case.train)))


# Weights.


def weighted(case: Case, draw: Callable[[np.random.Generator, int], np.ndarray]) -> Case:
    weights = draw(case.rng, len(case.train))
    return replace(case, train=case.train.with_columns(pl.col("w") * weights))


def downsampled(case: Case) -> Case:
    """A fifth of the rows at or below the median target are kept, at five times the weight."""
    is_low = (case.train["y"] <= case.train["y"].median()).to_numpy()
    heavier = case.train.with_columns(pl.col("w") * np.where(is_low, 5, 1))
    return replace(case, train=heavier.filter(~is_low | (case.rng.random(len(is_low)) < 0.2)))


POPULATION: dict[str, Hazard] = {
    "few cells": few_cells,
    **{f"{n} levels": partial(slopes, n_levels=n) for n in (50, 500, 5000)},
    "heavy tail": heavy_tail,
    "sentinel features": sentinel_features,
    "no signal": no_signal,
    "noise columns": noise_columns,
    "tiny target": partial(rescaled, factor=1e-9),
    "huge target": partial(rescaled, factor=1e9),
    **{f"{n} rows": partial(few_rows, n_rows=n) for n in (20, 50, 200)},
}
# They are laid in this order.
TRAINING: dict[str, Hazard] = {
    **{f"{n} positives": partial(rare_class, n_positive=n) for n in (3, 15)},
    "mistyped": partial(spoilt_targets, share=0, factor=1000),
    "sentinel targets": partial(spoilt_targets, share=0.004, factor=-20),
    "many sentinels": partial(spoilt_targets, share=0.02, factor=20),
    "wrong labels": wrong_labels,
    "sorted": sorted_by_target,
    "copied id": partial(ids, as_text=True),
    "event counts": event_counts,
    "copies": copies,
    "bootstrap": bootstrap,
    "join": join,
    "oversampled": oversampled,
    "counted": counted,
    "text id": partial(ids, as_text=True),
    "row number": partial(ids, as_text=False),
    "uneven weights": partial(weighted, draw=lambda rng, n: rng.lognormal(0, 1.5, n)),
    "survey weights": partial(weighted, draw=lambda rng, n: rng.integers(100, 3000, n)),
    "tiny weights": partial(weighted, draw=lambda _, n: np.full(n, 1 / n)),
    "one huge weight": partial(weighted, draw=lambda _, n: np.r_[1e9, np.ones(n - 1)]),
    "downsampled": downsampled,
}


def lay(names: tuple[str, ...], task: Task, rows: pl.DataFrame, seed: int) -> Case | None:
    """Draw training and test rows from a table, with these hazards."""
    rng = np.random.default_rng(seed)
    rows = rows[rng.permutation(len(rows))[: N_TEST + 14_000]]
    case: Case | None = Case(task, rng, rows[N_TEST:], rows[:N_TEST])
    for hazards in (POPULATION, TRAINING):
        for name in (name for name in hazards if name in names):
            case = case and hazards[name](case)
        if hazards is POPULATION and case is not None:
            case = replace(case, train=case.train[: case.n_rows])
    # Without two targets there is nothing to compare.
    return case if case is not None and case.train["y"].n_unique() > 1 else None
