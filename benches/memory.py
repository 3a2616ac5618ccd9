"""Measure the peak memory that a fit adds, beside the size of its float32 input. Linux only.

python benches/memory.py [ROWS] [COLUMNS]
python benches/memory.py sparse [ROWS] [COLUMNS] [ROUNDS]

The sparse matrix has 20 entries a row, and its figure is the peak of the whole process.
"""

import re
import sys
import time
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from hornbeam import BoosterClassifier


def megabytes(field: str) -> float:
    match = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert match is not None
    return int(match[1]) * 1024 / 1e6


def dense(rows: int = 1_000_000, columns: int = 28) -> None:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns), dtype=np.float32)
    y = (np.sin(2 * X[:, 0]) * X[:, 1] + X[:, -1] + rng.logistic(size=rows) > 0).astype(np.int64)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak to the present size
    before = megabytes("VmRSS")
    BoosterClassifier(n_estimators=100, max_depth=8, learning_rate=0.1).fit(X, y)
    print(f"input {X.nbytes / 1e6:.0f} MB, added at the peak {megabytes('VmHWM') - before:.0f} MB")


def sparse(rows: int = 1_000_000, columns: int = 1_000_000, rounds: int = 10) -> None:
    rng, per_row = np.random.default_rng(0), 20
    # One entry in each band of columns. The first band is narrow, so that there is a signal.
    bounds = np.r_[0, np.linspace(50, columns, per_row)].astype(np.int32)
    indices = rng.integers(bounds[:-1], bounds[1:], size=(rows, per_row), dtype=np.int32)
    values = rng.standard_normal((rows, per_row), dtype=np.float32)
    y = rng.normal(size=50)[indices[:, 0]] * values[:, 0] + rng.logistic(size=rows) > 0
    starts = per_row * np.arange(rows + 1, dtype=np.int32)
    X = csr_array((values.ravel(), indices.ravel(), starts), shape=(rows, columns))
    start = time.perf_counter()
    BoosterClassifier(n_estimators=rounds, max_depth=6, learning_rate=0.1).fit(X, y)
    print(
        f"input {(values.nbytes + indices.nbytes) / 1e6:.0f} MB, {rounds} rounds in "
        f"{time.perf_counter() - start:.1f} s, process at the peak {megabytes('VmHWM'):.0f} MB"
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["sparse"]:
        sparse(*map(int, sys.argv[2:]))
    else:
        dense(*map(int, sys.argv[1:]))
