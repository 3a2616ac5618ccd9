"""What ten times the rows cost, in time and in the memory that a fit adds at its peak."""

import re
from argparse import Namespace
from pathlib import Path

from libraries import OURS, Entries, adaboost, boosters, families, forests, gradient_boosting, trees
from measuring import apart, show, timed
from tables import Shape, generate

MOST_GROWTH = 12


def fits(threads: int) -> dict[str, tuple[Entries, int]]:
    """Each with the smaller number of rows."""
    return {
        "booster": (boosters(20, 8, threads), 100_000),
        "booster, more rows": (boosters(20, 8, threads), 1_000_000),
        "forest": (forests(10, 12, threads), 100_000),
        "tree": (trees(12, threads), 100_000),
        "AdaBoost": (adaboost(20, threads), 100_000),
        "gradient boosting": (gradient_boosting(10, 4, threads), 100_000),
        "logistic": (families(True, Shape(), threads)["logistic"].entries, 100_000),
    }


def kilobytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def cost(options: Namespace, name: str, rows: int) -> tuple[float, float]:
    """Seconds and megabytes."""
    entry = fits(options.threads)[name][0][OURS]
    table = generate(Shape(columns=28), rows, options.seed)
    X, y = table.X[:rows], table.classes[:rows]
    entry.fit(X[:1000], y[:1000])  # imports and threads
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak to the present size
    before = kilobytes("VmRSS")
    entry.fit(X, y)
    added = (kilobytes("VmHWM") - before) * 1024 / 1e6
    return timed(lambda: entry.fit(X, y), long=3)[0], added


def run(options: Namespace) -> list[list[str]]:
    table = [["Fit, on 28 columns", "Rows", "Seconds", "Time, at 10×", "MB", "Memory, at 10×"]]
    for name, (_, rows) in fits(options.threads).items():
        few, many = (
            apart(cost, options, name, n, cores=options.threads) for n in (rows, 10 * rows)
        )
        growth = (after / before for before, after in zip(few, many, strict=True))
        time, memory = (f"{g:.1f}" if g <= MOST_GROWTH else f"**{g:.1f}**" for g in growth)
        table.append([name, f"{rows:,}", f"{few[0]:.2g}", time, f"{few[1]:.0f}", memory])
        show(*table[-1])
    return table
