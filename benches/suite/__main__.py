"""Time hornbeam beside its peers, for docs/internals/performance.md. Linux only.

    python benches/suite DATA [--table NAME ...] [--write] [filters]

DATA is the folder of public tables. Bold marks a missed target, and the exit status is then 1.
It needs xgboost, lightgbm, catboost, hessboost, scikit-learn-intelex, shap, pandas and pyarrow.
"""

import argparse
import re
import sys
from pathlib import Path

import growth
import interfaces
import targets
import threads
from libraries import families
from measuring import line
from tables import FORMS, SHAPES, Shape
from workloads import WORKLOADS

PAGE = Path(__file__).parents[2] / "docs" / "internals" / "performance.md"
TABLES = {"targets": targets, "interfaces": interfaces, "growth": growth, "threads": threads}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the targets on the page")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="of the workloads' generated rows")
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 1_000_000])
    filters = {"table": TABLES, "workload": WORKLOADS, "family": families(False, Shape(), 1)}
    for name, choices in (filters | {"shape": SHAPES, "form": FORMS}).items():
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=list(choices))
    return parser.parse_args()


def write(targets: str) -> None:
    place = re.compile(r"(?<=<!-- targets -->\n\n)(\|.*\n)+")
    text, count = place.subn(lambda _: f"{targets}\n", PAGE.read_text(encoding="utf-8"))
    if count != 1:
        raise SystemExit(f"{PAGE} has no place for the targets")
    PAGE.write_text(text, encoding="utf-8")


def main() -> bool:
    options, is_short = parse(), False
    for name in options.table:
        head, *rows = TABLES[name].run(options)
        table = "\n".join(map(line, [head, ["---"] * len(head), *rows]))
        print(table, end="\n\n", flush=True)
        is_short |= "**" in table
        if options.write and name == "targets":
            write(table)
    return is_short


if __name__ == "__main__":
    sys.exit(main())
