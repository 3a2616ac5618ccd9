"""The tables, and the forms in which they are passed."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

TEST_ROWS = 5000


@dataclass(frozen=True)
class Shape:
    """`most_rows` keeps a large table of this shape within a few hundred megabytes."""

    columns: int = 20
    classes: int = 2
    depth: int | None = None
    missing: float = 0.0
    is_sorted: bool = False
    levels: int = 0
    density: float = 1.0
    most_rows: int | None = None


SHAPES = {
    "usual": Shape(),
    "3 columns": Shape(columns=3),
    "5,000 columns": Shape(columns=5000, most_rows=10_000),
    "100 classes": Shape(classes=100, most_rows=50_000),
    "depth 14": Shape(depth=14),
    "half missing": Shape(missing=0.5),
    "sorted": Shape(is_sorted=True),
    "100,000 levels": Shape(columns=8, levels=100_000),
    "sparse": Shape(columns=400, density=0.03),
}


@dataclass(frozen=True)
class Table:
    """The last `n_test` rows are held out. `score` is the target of a regression."""

    X: Any
    score: Any
    classes: Any
    n_test: int = TEST_ROWS

    @property
    def grades(self) -> Any:
        """Relevance for a ranker, or counts."""
        return np.clip(np.rint(self.score + 1), 0, 4).astype(np.int64)


def public(folder: Path, name: str, seed: int) -> Table:
    """A table of classes, of which a sixth is held out."""
    frame = pl.read_parquet(folder / f"{name}.parquet")
    if name.startswith("arena/"):
        target = json.loads((folder / "arena/index.json").read_text())[Path(name).name]["target"]
        # Some peers refuse the hundreds of levels of a diagnosis.
        kept = frame.drop("test", target, pl.selectors.starts_with("diag_"))
        texts = kept.select(pl.selectors.string()).columns
        about = {"target": target, "features": kept.columns, "categorical": texts}
    else:
        about = json.loads((folder / "datasets.json").read_text())[name]
    frame = frame[np.random.default_rng(seed).permutation(frame.height)]
    X = frame.select(about["features"])
    X = X.with_columns(pl.col(about["categorical"]).cast(pl.String).fill_null("?"))
    X = X.cast({column: pl.Enum(X[column].unique().sort()) for column in about["categorical"]})
    return Table(X, None, frame[about["target"]].rank("dense").to_numpy() - 1, frame.height // 6)


def wordlike(size: tuple[int, int], density: float, rng: np.random.Generator) -> Any:
    """Small counts. A column is the rarer the later it comes, as words are by rank."""
    rows = np.arange(size[0]).repeat(round(density * size[1]))
    columns = np.expm1(rng.random(len(rows)) * np.log1p(size[1] / 10)) * 10
    counts = rng.geometric(0.4, len(rows)).astype(np.float32)
    return sparse.csr_matrix((counts, (rows, columns.astype(np.int64))), size)


@lru_cache(1)
def generate(shape: Shape, n_rows: int, seed: int) -> Table:
    rng, n_rows = np.random.default_rng(seed), n_rows + TEST_ROWS
    size = (n_rows, shape.columns)
    if shape.density < 1:
        X = wordlike(size, shape.density, rng)
        signal = X[:, :100].toarray() / 2
    else:
        X = rng.standard_normal(size, dtype=np.float32)
        X[:, 1::3] **= 3
        if shape.is_sorted:
            X[:-TEST_ROWS, ::2] = np.sort(X[:-TEST_ROWS, ::2], axis=0)
            X[-TEST_ROWS:] = X[rng.integers(0, n_rows - TEST_ROWS, TEST_ROWS)]
        signal = X[:, :12]
    bent = np.tanh(signal)
    score = bent @ rng.normal(size=bent.shape[1]) + 2 * bent[:, 0] * bent[:, 1] + (bent[:, 2] > 0.3)
    if shape.missing:
        X[rng.random(size, dtype=np.float32) < shape.missing] = np.nan
    if shape.levels:
        codes = (shape.levels * rng.random(n_rows) ** 2).astype(np.int64)
        score = score + rng.normal(size=shape.levels)[codes]
        X = pl.DataFrame(X).with_columns(level=pl.Series(codes).cast(pl.String))
    score = score / score.std() + 0.5 * rng.standard_normal(n_rows)
    edges = np.quantile(score[:-TEST_ROWS], np.arange(1, shape.classes) / shape.classes)
    return Table(X, score, np.searchsorted(edges, score))


def as_pandas(X: Any) -> Any:
    frame = pl.DataFrame(X).to_pandas()
    texts = frame.select_dtypes(exclude=["number", "bool"])
    return frame.assign(
        **{name: texts[name].astype("category").cat.as_unordered() for name in texts}
    )


FORMS: dict[str, Callable[[Any], Any]] = {
    "C32": lambda X: X,
    "C64": lambda X: X.astype(np.float64),
    "F32": np.asfortranarray,
    "F64": lambda X: np.asfortranarray(X, np.float64),
    "Polars": pl.DataFrame,
    "lazy": lambda X: pl.DataFrame(X).lazy(),
    "pandas": as_pandas,
    "CSR": sparse.csr_matrix,
    "CSC": sparse.csc_matrix,
}


def forms_of(name: str) -> list[str]:
    """The first is the one in which every peer is tried."""
    by_shape = {"usual": list(FORMS)[:7], "sparse": ["CSR", "CSC"]}
    return by_shape.get(name, ["pandas", "Polars"] if SHAPES[name].levels else ["C32"])
