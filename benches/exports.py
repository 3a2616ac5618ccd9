"""Check and time the exports of the untuned booster, on every public table without free text.

    python benches/exports.py DATA_FOLDER [NAME ...] [--effort quick] [--cache FOLDER]

Each model goes to ONNX, and a quick one to DuckDB, SQLite and PostgreSQL too. An error is the
greatest difference from our own prediction, relative where that exceeds 1, on test rows with
missing and unseen values. Times are processor seconds on one thread. The exit status is 1 if a
bound is missed. Needs the tests' dependencies, and PostgreSQL's programs in HORNBEAM_POSTGRES.
"""

import argparse
import json
import pickle
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

import hornbeam as hb

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support_convert import responses, run_onnx
from support_sql import postgres_server, run_duckdb, run_postgres, run_sqlite

MOST_ERROR, MOST_SECONDS, TIMED_ROWS, CHECKED_ROWS = 1e-6, 10, 100_000, 500
ESTIMATORS = {
    "binary": hb.BoosterClassifier,
    "multiclass": hb.BoosterClassifier,
    "regression": hb.BoosterRegressor,
    "poisson": partial(hb.BoosterRegressor, objective="poisson"),
    "ranking": hb.BoosterRanker,
}
# The arguments of `fit`, by the key that names their column in a description.
ROLES = {"time": "time", "exposure": "exposure", "group": "groups"}


def tables(folder):
    """Each table's name, description, training rows and test rows."""
    for index in [folder / "datasets.json", folder / "arena/index.json", folder / "raw/index.json"]:
        for name, spec in json.loads(index.read_text()).items():
            if spec.get("text"):
                continue
            table = pl.read_parquet(index.with_name(f"{name}.parquet"))
            if "features" in spec:
                others = [spec[role] for role in ("target", *ROLES) if role in spec]
                table = table.select(*spec["features"], *others, test=pl.col("fold") == 0)
            yield name, spec, *(table.filter(test=each).drop("test") for each in (False, True))


def fitted(spec, train, effort, path):
    if not path.exists():
        model = ESTIMATORS[spec["task"]](effort=effort, n_jobs=1, verbose=False)
        columns = {argument: spec[role] for role, argument in ROLES.items() if spec.get(role)}
        model.fit(train, spec["target"], **columns)
        path.write_bytes(pickle.dumps(model))
    return pickle.loads(path.read_bytes())


def spoiled(rows, features, count):
    """A sample in which about a tenth of the features' cells are missing or unseen."""
    rng, rows = np.random.default_rng(0), rows.sample(count, with_replacement=True, seed=0)

    def spoil(name):
        column, draws = pl.col(name), pl.Series(rng.random(count))
        if rows[name].dtype == pl.String:
            column = pl.when(draws > 0.95).then(pl.lit("never seen")).otherwise(column)
        elif rows[name].dtype.is_numeric():
            column = pl.when(draws > 0.95).then(987_654).otherwise(column)
        return pl.when(draws > 0.05).then(column).alias(name)

    return rows.with_columns(map(spoil, features))


def error(found, expected):
    return np.max(np.abs(found.reshape(expected.shape) - expected) / np.maximum(1, abs(expected)))


def errors(model, spec, rows, databases, folder):
    expected = responses(model, rows)
    per_row = {"exposure": rows.select(spec["exposure"]).to_numpy()} if "exposure" in spec else {}
    found = {"ONNX": run_onnx(model, rows, folder, **per_row)[-1]}
    for dialect, run in databases.items():
        result = run(model.to_sql("t", dialect), rows, "t")
        found[dialect] = result[:, int(hasattr(model, "classes_")) :].to_numpy()
    return {name: error(values, expected) for name, values in found.items()}


def duckdb_seconds(query, rows):
    """From the query's text to a table of its results, with the planning."""
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.from_arrow(rows.to_arrow()).create("t")
        start = time.process_time()
        connection.execute(f"CREATE TABLE scored AS {query}")
        return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the fitted models")
    options, has_missed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as scratch, postgres_server() as server:
        runners = {
            "duckdb": run_duckdb,
            "sqlite": run_sqlite,
            "postgres": partial(run_postgres, server),
        }
        databases = runners if options.effort == "quick" else {}
        for name, spec, train, test in tables(options.folder):
            if options.names and name not in options.names:
                continue
            path = (options.cache or Path(scratch)) / f"{name}-{options.effort}.pickle"
            model = fitted(spec, train, options.effort, path)
            sample = partial(spoiled, test, model.feature_names_in_)
            found = errors(model, spec, sample(CHECKED_ROWS), databases, Path(scratch))
            has_missed |= not all(each <= MOST_ERROR for each in found.values())
            line = f"{name:22}" + "".join(f" {key} {each:.0e}" for key, each in found.items())
            if databases:
                seconds = duckdb_seconds(model.to_sql("t"), sample(TIMED_ROWS))
                has_missed |= seconds > MOST_SECONDS
                line += f", {TIMED_ROWS:,} rows in DuckDB {seconds:.1f} s"
            print(line, flush=True)
    sys.exit(int(has_missed))


if __name__ == "__main__":
    main()
