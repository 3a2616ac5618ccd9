"""Runs a query over a Polars frame in each of the real databases."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import duckdb
import polars as pl
import psycopg
import pytest

POSTGRES_TYPES = {
    pl.Boolean: "boolean",
    pl.Float32: "real",
    pl.Float64: "float8",
    pl.Date: "date",
    pl.Datetime: "timestamptz",
    pl.Duration: "interval",
    pl.Time: "time",
    pl.Array: "float8[]",
}


@contextlib.contextmanager
def postgres_server():
    """A connection to a new server, which listens only on a socket in a temporary folder."""
    initdb = shutil.which("initdb", path=os.environ.get("HORNBEAM_POSTGRES"))
    if initdb is None:
        reason = "PostgreSQL's initdb is neither in HORNBEAM_POSTGRES nor on the path"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    # Not pytest's folder, whose path can be too long for a socket and is closed to other users.
    with tempfile.TemporaryDirectory() as folder:
        # PostgreSQL refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        run("initdb", "--username=test", "--auth=trust", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-k {folder} -c listen_addresses= -c fsync=off -c jit=off -c timezone=UTC"
        run("pg_ctl", "start", "--wait", "--log", f"{folder}/log", "-o", options)
        try:
            with psycopg.connect(host=folder, user="test", dbname="postgres") as connection:
                yield connection
        finally:
            run("pg_ctl", "stop", "--wait", "--mode=immediate")


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def as_frame(cursor):
    names = [each[0] for each in cursor.description]
    return pl.DataFrame(cursor.fetchall(), names, orient="row", infer_schema_length=None)


def run_duckdb(query, rows, name):
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register("given", rows.to_arrow())
        connection.execute(f"CREATE TABLE {quoted(name)} AS FROM given")
        return as_frame(connection.execute(query))


def run_sqlite(query, rows, name):
    rows = rows.with_columns(
        pl.col(pl.Date, pl.Datetime, pl.Time).dt.to_string("iso"),
        pl.col(pl.Duration).dt.total_seconds(),
    )
    cells = [[json.dumps(x) if isinstance(x, list) else x for x in row] for row in rows.rows()]
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE {quoted(name)} ({', '.join(map(quoted, rows.columns))})")
        marks = ", ".join("?" * rows.width)
        connection.executemany(f"INSERT INTO {quoted(name)} VALUES ({marks})", cells)
        return as_frame(connection.execute(query))


def run_postgres(connection, query, rows, name):
    def type_of(dtype):
        return POSTGRES_TYPES.get(dtype.base_type(), "bigint" if dtype.is_integer() else "text")

    columns = ", ".join(f"{quoted(each)} {type_of(dtype)}" for each, dtype in rows.schema.items())
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE {quoted(name)} ({columns})")
        with cursor.copy(f"COPY {quoted(name)} FROM STDIN") as copy:
            for row in rows.rows():
                copy.write_row(row)
        return as_frame(cursor.execute(query))
