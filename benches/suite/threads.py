"""How much of a fit can use many threads, and what too many threads cost.

For the first, a pool of 64 threads runs on one core with first-in, first-out scheduling. No thread
then steals, so the work is divided as for 64 cores while one stack holds all the divisions. `perf`
samples that stack: under d forks, there are about 2^d tasks to run side by side. This needs
`perf`, `chrt` and the right to use them, and it leaves out memory bandwidth and waking threads.
"""

import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from pathlib import Path
from statistics import fmean
from typing import Any

from libraries import OURS
from measuring import apart, show, timed
from workloads import WORKLOADS

POOL = 64
CORES = 16
# Every fork in rayon goes through this function, and both halves run under it.
FORK = "join_context"
# A stack that `perf` could not unwind has neither, and is left out.
ROOTS = ("start_thread", "PyEval")


def training_rows(name: str, data: Path, seed: int) -> tuple[Any, Any]:
    workload = WORKLOADS[name]
    table = workload.table(data, seed)
    return table.X[: -table.n_test], getattr(table, workload.y)[: -table.n_test]


def seconds(options: Namespace, name: str, thread_counts: list[int]) -> list[float]:
    X, y = training_rows(name, options.data, options.seed)
    entries = (WORKLOADS[name].entries(threads)[OURS] for threads in thread_counts)
    return [timed(lambda entry=entry: entry.fit(X, y), long=3)[0] for entry in entries]


def stacks(options: Namespace, name: str) -> list[list[str]]:
    """The frames of each sample of one fit, innermost first."""
    with tempfile.TemporaryDirectory() as folder:
        samples = str(Path(folder, "samples"))
        record = ["perf", "record", "-q", "-F", "400", "-k", "monotonic", "-o", samples]
        record += ["--call-graph", "dwarf,65528", "-m", "8M"]
        fit = [sys.executable, __file__, name, str(options.data), str(options.seed)]
        span = output([*record, "taskset", "-c", "0", "chrt", "--fifo", "1", *fit]).strip()
        script = ["perf", "script", "-i", samples, "--time", span, "-F", "ip,sym", "--no-inline"]
        found = output(script).split("\n\n")
    return [stack.splitlines() for stack in found if any(root in stack for root in ROOTS)]


def output(command: list[str]) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def n_tasks(stack: list[str]) -> int:
    return 2 ** sum(FORK in frame for frame in stack)


def run(options: Namespace) -> list[list[str]]:
    head = ["Fit", "Serial", f"Under {CORES} tasks", f"Most speed-up on {CORES} cores"]
    table = [[*head, f"Time with {CORES} threads", f"With {POOL}"]]
    for name in (name for name in options.workload if WORKLOADS[name].step == "fit"):
        tasks = list(map(n_tasks, stacks(options, name)))
        shares = (fmean(count < least for count in tasks) for least in (2, CORES))
        speed_up = 1 / fmean(1 / min(count, CORES) for count in tasks)
        counts = [options.threads, CORES, POOL]
        base, *crowded = apart(seconds, options, name, counts, cores=options.threads)
        cells = [f"{share:.1%}" for share in shares] + [f"{speed_up:.1f}"]
        table.append([name, *cells, *(f"{each / base:.2f}" for each in crowded)])
        show(*table[-1])
    return table


def fit_under_perf(name: str, data: str, seed: str) -> None:
    """Prints the span of time in which the fits ran."""
    X, y = training_rows(name, Path(data), int(seed))
    entry = WORKLOADS[name].entries(POOL)[OURS]
    entry.fit(X[:1000], y[:1000])  # imports and threads
    start = time.monotonic()
    while time.monotonic() < start + 2:
        entry.fit(X, y)
    print(f"{start:.6f},{time.monotonic():.6f}")


if __name__ == "__main__":
    fit_under_perf(*sys.argv[1:])
