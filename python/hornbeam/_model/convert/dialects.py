"""How each database spells names, values and the reading of a column."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from hornbeam._model.convert.formula import refusal

try:
    from sqlglot import exp
    from sqlglot.dialects.dialect import Dialect as Grammar
except ModuleNotFoundError as error:
    raise ImportError("to_sql needs the sql extra: pip install 'hornbeam[sql]'.") from error


class Dialect:
    """What most databases share. sqlglot quotes all that came from the user."""

    name: ClassVar[str]
    most_columns: ClassVar[float] = math.inf
    # Ends a subquery, so that the planner does not copy its expressions to each place of use.
    fence: ClassVar[str] = ""
    greatest: ClassVar[str] = "GREATEST"
    brackets: ClassVar[str] = "[]"
    # Whether it works on many rows at once, so that arithmetic is quicker than branches.
    is_vectorised: ClassVar[bool] = False

    def __init__(self) -> None:
        self._generator = Grammar.get_or_raise(self.name).generator()

    def identifier(self, name: str) -> str:
        return self._generator.generate(exp.to_identifier(_checked(name), quoted=True))

    def literal(self, value: object) -> str:
        if isinstance(value, str):
            return self._generator.generate(exp.Literal.string(_checked(value)))
        return self.real(value) if isinstance(value, float) else str(value).upper()

    def real(self, value: float) -> str:
        text = "NULL" if math.isnan(value) else f"'{float(value)!r}'"
        return f"{text}::float8"

    def array(self, values: Sequence[Any]) -> str:
        if not isinstance(values[0], float):
            return f"ARRAY[{', '.join(map(self.literal, values))}]"
        # As one string, which is far quicker to plan than a constant for each value.
        items = ",".join("NULL" if math.isnan(value) else repr(value) for value in values)
        return f"('{self.brackets[0]}{items}{self.brackets[1]}'::float8[])"

    def table(self, columns: Mapping[str, Sequence[Any]]) -> str:
        """A query that gives these columns."""
        items = (f"unnest({self.array(values)}) AS {name}" for name, values in columns.items())
        return f"SELECT {', '.join(items)}"

    def nan_as_null(self, value: str) -> str:
        return f"NULLIF({value}, 'NaN'::float8)"

    def read(self, column: str, kind: str) -> str:
        """A column of the user's, as the model takes it."""
        if kind in ("text", "integer"):
            return f"CAST({column} AS {'TEXT' if kind == 'text' else 'BIGINT'})"
        if kind in ("datetime", "duration", "time"):
            return self.seconds(column, kind)
        return self.nan_as_null(self.number(column))

    def number(self, column: str) -> str:
        return f"CAST({column} AS DOUBLE PRECISION)"

    def seconds(self, column: str, kind: str) -> str:
        return f"CAST(EXTRACT(EPOCH FROM {column}) AS DOUBLE PRECISION)"

    def element(self, column: str, at: int) -> str:
        return f"{column}[{at + 1}]"


class DuckDB(Dialect):
    name = "duckdb"
    is_vectorised = True

    def real(self, value: float) -> str:
        if not math.isfinite(value):
            return super().real(value)
        # Without an exponent it would be a decimal. A cast would take longer to plan.
        text = repr(float(value))
        return text if "e" in text else f"{text}e0"


class Postgres(Dialect):
    name = "postgres"
    most_columns = 1664
    fence = " OFFSET 0"
    brackets = "{}"

    def identifier(self, name: str) -> str:
        if len(name.encode()) > 63:
            raise refusal(f"PostgreSQL would cut the name {name!r} to 63 bytes. Shorten it.")
        return super().identifier(name)

    def number(self, column: str) -> str:
        # A Boolean has no cast to a real. Every type has one to text, which loses no digit.
        text = f"{column}::text"
        return (
            f"CASE pg_typeof({column}) WHEN 'boolean'::regtype THEN {text}::boolean::int::float8 "
            f"WHEN 'real'::regtype THEN {text}::real::float8 ELSE {text}::float8 END"
        )


class SQLite(Dialect):
    name = "sqlite"
    most_columns = 2000
    fence = " LIMIT -1 OFFSET 0"
    greatest = "MAX"

    def real(self, value: float) -> str:
        if math.isfinite(value):
            # Its parser can round the shortest spelling to a neighbour, so spare digits are given.
            return f"{value:.1f}" if value == int(value) and abs(value) < 1e15 else f"{value:.17e}"
        return "NULL" if math.isnan(value) else "9e999" if value > 0 else "-9e999"

    def table(self, columns: Mapping[str, Sequence[Any]]) -> str:
        rows = (", ".join(map(self.literal, row)) for row in zip(*columns.values(), strict=True))
        values = ", ".join(f"({row})" for row in rows)
        return f"WITH listed({', '.join(columns)}) AS (VALUES {values}) SELECT * FROM listed"

    def nan_as_null(self, value: str) -> str:
        return value

    def number(self, column: str) -> str:
        # A plain cast would read text such as 'NA' as zero.
        return f"CASE WHEN CAST({column} AS NUMERIC) = {column} THEN CAST({column} AS REAL) END"

    def seconds(self, column: str, kind: str) -> str:
        # SQLite puts a time of day on the first day of 2000.
        start = 946_684_800 if kind == "time" else 0
        fraction = f"(strftime('%f', {column}) - strftime('%S', {column}))"
        return f"COALESCE({self.number(column)}, strftime('%s', {column}) - {start} + {fraction})"

    def element(self, column: str, at: int) -> str:
        return f"json_extract({column}, '$[{at}]')"


DIALECTS = {each.name: each for each in (DuckDB, Postgres, SQLite)}


def _checked(text: str) -> str:
    if "\0" in text:
        raise refusal(f"SQL cannot hold the NUL character in {text!r}. Replace it before the fit.")
    return text
