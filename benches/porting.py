"""Times scripts for XGBoost and LightGBM under their own import and under ours."""

import argparse
import contextlib
import io
import sys
import time
import warnings
from importlib import import_module
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support_porting import SCRIPTS


def measure(script, module, n_rows, clock):
    library = import_module(module)
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        start = clock()
        loss = script(library, n_rows)
    return clock() - start, loss


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000, help="a multiple of 20")
    parser.add_argument("--cpu", action="store_true", help="CPU time, in place of the clock's")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    print(f"{'script':42} {'theirs, s':>9} {'ours, s':>9} {'speed-up':>9} {'loss':>8}")
    for name, script in SCRIPTS.items():
        library = name.split("_")[0]
        # The first run also makes the data.
        _, (ours, loss), (theirs, their_loss) = (
            measure(script, module, options.rows, clock)
            for module in (f"hornbeam.{library}", f"hornbeam.{library}", library)
        )
        change = loss / their_loss - 1
        print(f"{name:42} {theirs:9.2f} {ours:9.2f} {theirs / ours:9.2f} {change:+8.2%}")


if __name__ == "__main__":
    main()
