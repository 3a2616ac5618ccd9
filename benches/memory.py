"""Measure the peak memory that a fit adds, beside the size of its float32 input. Linux only.

python benches/memory.py [ROWS] [COLUMNS]
"""

import re
import sys
from pathlib import Path

import numpy as np

from hornbeam import BoosterClassifier


def megabytes(field: str) -> float:
    match = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert match is not None
    return int(match[1]) * 1024 / 1e6


def main(rows: int = 1_000_000, columns: int = 28) -> None:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns), dtype=np.float32)
    y = (np.sin(2 * X[:, 0]) * X[:, 1] + X[:, -1] + rng.logistic(size=rows) > 0).astype(np.int64)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak to the present size
    before = megabytes("VmRSS")
    BoosterClassifier(n_estimators=100, max_depth=8, learning_rate=0.1).fit(X, y)
    print(f"input {X.nbytes / 1e6:.0f} MB, added at the peak {megabytes('VmHWM') - before:.0f} MB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
