"""Sets the untuned booster beside a constant, a plain booster and LightGBM on hazardous tables.

    python benches/hazards DATA_FOLDER [--only TEXT ...] [--seeds 3] [--jobs 2] [--cache FOLDER]

A cell is one hazard or two, laid over a real table, under one loss. Its figure is the untuned
booster's mean test loss over the seeds, divided by the lowest of the three rivals' means. It prints
a row for each set of hazards, and fails if any cell is above 1.03.
"""

import argparse
import itertools
import sys
from pathlib import Path

import joblib
import numpy as np
from hazards import POPULATION, TRAINING, lay
from tasks import RIVALS, TASKS, Task

BOUND = 1.03
# Each of these meets each of the others.
PAIRED = (
    *("few cells", "500 levels", "heavy tail", "50 rows", "15 positives", "mistyped"),
    *("event counts", "copies", "oversampled", "row number", "uneven weights", "tiny weights"),
)
FURTHER_PAIRS = [
    ("few cells", "counted"),
    ("few cells", "bootstrap"),
    ("few cells", "survey weights"),
    ("copied id", "copies"),
    ("copied id", "oversampled"),
    ("copies", "text id"),
    ("no signal", "20 rows"),
    ("no signal", "join"),
    ("200 rows", "3 positives"),
    ("200 rows", "noise columns"),
    ("200 rows", "copied id", "copies"),
]
# A fit of a few rows is noisy and cheap, so it gets this many times the seeds.
MORE_SEEDS = 4


def loss(model: str, names: tuple[str, ...], task: Task, data: Path, seed: int) -> float:
    case = lay(names, task, task.rows(data), seed)
    return np.nan if case is None else task.loss(model, case.train, case.test)


def cell(names: tuple[str, ...], task: Task, args: argparse.Namespace) -> tuple[float, str]:
    """The figure, and the rival that it is measured against."""
    n_seeds = args.seeds * (MORE_SEEDS if any(name.endswith(" rows") for name in names) else 1)
    seeds = range(args.first_seed, args.first_seed + n_seeds)
    remembered = joblib.Memory(args.cache, verbose=0).cache(loss)
    ours = np.array([loss("untuned", names, task, args.data, seed) for seed in seeds])
    if np.isnan(ours).all():
        return np.nan, ""
    theirs = {
        rival: np.nanmean([remembered(rival, names, task, args.data, seed) for seed in seeds])
        for rival in RIVALS
    }
    best = min(theirs, key=theirs.__getitem__)
    return np.nanmean(ours) / theirs[best], best


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="text in the hazards' names")
    parser.add_argument("--loss", nargs="+", default=[""], help="text in the tasks' names")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--cache", help="a folder in which to keep the rivals' losses")
    args = parser.parse_args()

    alone = [(name,) for name in ("clean", *POPULATION, *TRAINING)]
    grid = [*alone, *itertools.combinations(PAIRED, 2), *FURTHER_PAIRS]
    grid = [names for names in grid if any(text in f"<{' + '.join(names)}>" for text in args.only)]
    tasks = [task for task in TASKS if any(text in task.name for text in args.loss)]
    print(f"{'':36}", *(f"{task.name[:3]}/{task.table[:3]}" for task in tasks))
    figures = []
    with joblib.Parallel(args.jobs) as parallel:
        for names in grid:
            cells = parallel(joblib.delayed(cell)(names, task, args) for task in tasks)
            # A miss is marked with the first letter of the rival that it is behind.
            texts = (f"{ratio:6.3f}{rival[0] if ratio > BOUND else ' '}" for ratio, rival in cells)
            print(f"{' + '.join(names):36}", *(t.replace("nan", "  -") for t in texts), flush=True)
            figures += [ratio for ratio, _ in cells if not np.isnan(ratio)]
    n_missed = sum(ratio > BOUND for ratio in figures)
    print(
        f"{len(figures)} cells: geometric mean {np.exp(np.mean(np.log(figures))):.3f}, "
        f"worst {max(figures):.3f}, {n_missed} above {BOUND}"
    )
    return int(n_missed > 0)


if __name__ == "__main__":
    sys.exit(main())
