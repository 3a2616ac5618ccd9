"""Writes a model's description as one query.

The query is a chain of stages. Each computes some columns from those of the stage before it, and
passes on those that later stages need. Expressions are put together as text, since a syntax tree
of a large model would take minutes to build.
"""

import functools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, assert_never

import numpy as np
from numpy.typing import NDArray

from hornbeam._model.convert.dialects import DIALECTS, Dialect
from hornbeam._model.convert.formula import (
    Description,
    Formula,
    Input,
    Table,
    Trees,
    in_order,
    plain_labels,
    refusal,
)
from hornbeam._model.convert.sql_trees import cases

# SQLite has the tightest limits: 127 arguments, 64 tables in a join, a depth of 1,000 in a sum,
# and a parser's stack of 100 entries.
_MOST_TERMS = 100
_MOST_JOINS = 60
_MOST_NESTED = 8
# DuckDB plans a sum in a time that grows with its depth times its size, so it gets short sums of
# trees as columns.
_MOST_TREES = 6
# A larger table is quicker to join than to search with CASE.
_MOST_CASES = 64
_SIGNS = {"subtract": "-", "multiply": "*", "divide": "/"}


class _Value(NamedTuple):
    """An expression, the stages' columns that it reads, and how deeply it nests."""

    text: str
    reads: frozenset["_Column"] = frozenset()
    depth: int = 0


@dataclass(eq=False)
class _Column:
    name: str
    text: str
    stage: int
    last_read: int = 0


def to_sql(
    description: Description, table: str | Sequence[str], dialect: str, keep: str | Sequence[str]
) -> str:
    """One `SELECT` that gives the `keep` columns of `table`, and then the predictions."""
    if dialect not in DIALECTS:
        raise ValueError(
            f"dialect must be one of {', '.join(map(repr, DIALECTS))}, not {dialect!r}."
        )
    path = _names("table", table.split(".") if isinstance(table, str) else table)
    if not path or not all(path):
        raise ValueError(f"table must be a name such as 'orders' or 'shop.orders', not {table!r}.")
    kept = _names("keep", [keep] if isinstance(keep, str) else keep)
    _, responses, classes, merits, is_multilabel, extras = description
    roots = [*responses, *([] if merits is responses else merits), *extras.values()]
    query = _Query(DIALECTS[dialect](), roots)
    outputs = [(name, query.source(name)) for name in kept]
    if classes is not None:
        if is_multilabel:
            pairs = zip(classes, responses, strict=True)
            outputs += [(f"prediction_{label}", query.is_on(each)) for label, each in pairs]
        else:
            outputs.append(("prediction", query.decision(merits, classes)))
        names = [f"probability_{label}" for label in classes]
    elif len(responses) > 1:
        names = [f"prediction_{at}" for at in range(len(responses))]
    else:
        names = ["prediction"]
    outputs += zip(names, map(query.value, responses), strict=True)
    outputs += [(name, query.value(formula)) for name, formula in extras.items()]
    for name, count in Counter(name for name, _ in outputs).items():
        if count > 1:
            raise ValueError(
                f"the query would give two columns named {name!r}. Keep it only once, or "
                "rename it in a view."
            )
    return query.text(path, outputs)


def _names(argument: str, given: object) -> list[str]:
    if not isinstance(given, list | tuple) or not all(isinstance(each, str) for each in given):
        raise TypeError(f"{argument} must be a name or a list of names, not {given!r}.")
    return list(given)


class _Query:
    def __init__(self, dialect: Dialect, roots: Sequence[Formula]) -> None:
        self._dialect = dialect
        self._columns: list[_Column] = []
        self._joins: defaultdict[int, list[str]] = defaultdict(list)
        self._values: dict[Formula, _Value] = {}
        self._cases: dict[Trees, list[list[str]]] = {}
        formulas = in_order(roots)
        self._uses = Counter([*roots, *(each for f in formulas for each in f.operands)])
        # Lookups in the same keys share a join.
        self._lookups: defaultdict[object, list[Formula]] = defaultdict(list)
        for formula in formulas:
            if formula.operation == "lookup":
                self._lookups[formula.operands, id(formula.detail.keys)].append(formula)
        for formula in formulas:
            self.value(formula)

    def source(self, name: str, read: Callable[[str], str] = str) -> _Value:
        # SQLite would take an unknown name for a string, unless it is qualified.
        return self._store(_Value(read(f"s.{self._dialect.identifier(name)}"), depth=1))

    def value(self, formula: Formula) -> _Value:
        if formula not in self._values:
            value = self._write(formula)
            is_stored = self._uses[formula] > 1 or value.depth >= _MOST_NESTED
            self._values[formula] = self._store(value) if is_stored else value
        return self._values[formula]

    def is_on(self, probability: Formula) -> _Value:
        value = self._stored(probability)
        return _joined(f"CASE WHEN {value.text} > 0.5 THEN 1 ELSE 0 END", [value])

    def decision(self, merits: Sequence[Formula], classes: NDArray[Any]) -> _Value:
        values = list(map(self._stored, merits))
        labels = map(self._dialect.literal, plain_labels(classes).tolist())
        best = self._greatest(values)
        whens = " ".join(
            f"WHEN {v.text} THEN {label}" for v, label in zip(values, labels, strict=True)
        )
        return _joined(f"CASE {best.text} {whens} END", values)

    def text(self, table: Sequence[str], outputs: Sequence[tuple[str, _Value]]) -> str:
        quote, order = self._dialect.identifier, []
        if self._joins:
            # A join may shuffle the rows.
            order.append(self._store(_Value("row_number() OVER ()", depth=1)))
        n_stages = max((column.stage for column in self._columns), default=0)
        for value in [*order, *(value for _, value in outputs)]:
            _mark_read(value, n_stages + 1)
        source, stages = ".".join(map(quote, table)), []
        for stage in range(1, n_stages + 1):
            items = [
                f"{column.text} AS {column.name}" if column.stage == stage else column.name
                for column in self._columns
                if column.stage <= stage < column.last_read
            ]
            select = self._select(items or ["1 AS one"], source) + "".join(
                self._joins.get(stage, [])
            )
            source = f"hornbeam_stage_{stage}"
            stages.append(f"{source} AS (\n{select}{self._dialect.fence}\n)")
        select = self._select([f"{value.text} AS {quote(name)}" for name, value in outputs], source)
        start = "WITH " + ",\n".join(stages) + "\n" if stages else ""
        return start + select + "".join(f"\nORDER BY s.{value.text}" for value in order)

    def _select(self, items: list[str], source: str) -> str:
        if len(items) > self._dialect.most_columns:
            raise refusal(
                f"its query needs {len(items):,} columns at once, and {self._dialect.name} allows "
                f"{self._dialect.most_columns:,}. Fit on fewer features, or use dialect='duckdb'."
            )
        return "SELECT\n  " + ",\n  ".join(items) + f"\nFROM {source} AS s"

    def _store(self, value: _Value, stage: int | None = None) -> _Value:
        """The value as a column, unless it is a column or a constant already."""
        if value.depth == 0:
            return value
        column = _Column(f"c{len(self._columns)}", value.text, stage or _first_stage(value))
        _mark_read(value, column.stage)
        self._columns.append(column)
        return _Value(column.name, frozenset([column]))

    def _stored(self, formula: Formula) -> _Value:
        self._values[formula] = self._store(self.value(formula))
        return self._values[formula]

    def _write(self, formula: Formula) -> _Value:
        operation, operands, detail = formula.operation, formula.operands, formula.detail
        real = self._dialect.real

        def fill(template: str) -> _Value:
            values = list(map(self.value, operands))
            return _joined(template.format(*(value.text for value in values)), values)

        match operation:
            case "constant":
                return _Value(real(detail))
            case "input":
                return self._read(detail, 0)
            case "element":
                return self._read(*detail)
            case "abs" | "cos" | "floor" | "sin" | "sqrt":
                return fill(operation + "({})")
            case "log":
                return fill("ln({})")
            case "power":
                return fill("power({}, {})")
            case "exp":
                # PostgreSQL raises an error where a result overflows or underflows.
                self._stored(operands[0])
                limits = (
                    f"WHEN {{0}} < -700 THEN {real(0)} WHEN {{0}} > 709.78 THEN {real(math.inf)}"
                )
                return fill(f"CASE {limits} ELSE exp({{0}}) END")
            case "subtract" | "multiply" | "divide":
                return fill(f"({{}} {_SIGNS[operation]} {{}})")
            case "sum":
                values = list(map(self.value, operands))
                return _joined(_sum([value.text for value in values]), values)
            case "greatest":
                return self._greatest(list(map(self._stored, operands)))
            case "if_less":
                return fill("CASE WHEN {} < {} THEN {} ELSE {} END")
            case "if_missing":
                return fill("CASE WHEN {} IS NULL THEN {} ELSE {} END")
            case "nan_as_missing":
                return fill(self._dialect.nan_as_null("{}"))
            case "lookup":
                return self._look_up(formula)
            case "steps":
                value = self._stored(operands[0])
                return self._store(_joined(self._steps(value.text, *detail), [value]))
            case "trees":
                return self._total(operands, *detail)
            case "quantile":
                return self._quantile(list(map(self._stored, operands)), *detail)
        assert_never(operation)

    def _read(self, given: Input, at: int) -> _Value:
        dialect = self._dialect

        def read(column: str) -> str:
            is_list = given.kind == "embedding"
            return dialect.read(dialect.element(column, at) if is_list else column, given.kind)

        return self.source(given.columns[at] if given.columns else given.name, read)

    def _greatest(self, values: Sequence[_Value]) -> _Value:
        def call(texts: Sequence[str]) -> str:
            return f"{self._dialect.greatest}({', '.join(texts)})" if len(texts) > 1 else texts[0]

        return _joined(_in_groups([value.text for value in values], call, _MOST_TERMS), values)

    def _look_up(self, formula: Formula) -> _Value:
        key, real = self._stored(formula.operands[0]), self._dialect.real
        keys = formula.detail.keys.tolist()

        def choose(table: Table, found: str) -> _Value:
            other, missing = map(real, table.values[-2:])
            absent = f"CASE WHEN {key.text} IS NULL THEN {missing} ELSE {other} END"
            return _joined(found.format(other if other == missing else absent), [key])

        if len(keys) <= _MOST_CASES:
            pairs = zip(
                map(self._dialect.literal, keys), map(real, formula.detail.values), strict=False
            )
            whens = "".join(f"WHEN {label} THEN {value} " for label, value in pairs)
            rest = choose(formula.detail, "{}")
            return _joined(f"CASE {key.text} {whens}ELSE {rest.text} END", [rest]) if keys else rest
        stage = max(_first_stage(key), 2)
        while len(self._joins[stage]) >= _MOST_JOINS:
            stage += 1
        group = self._lookups[formula.operands, id(formula.detail.keys)]
        name, fields = f"t{len(self._joins[stage])}", [f"v{at}" for at in range(len(group))]
        columns = {
            f: each.detail.values[:-2].tolist() for f, each in zip(fields, group, strict=True)
        }
        table = self._dialect.table({"k": keys} | columns)
        self._joins[stage].append(f"\nLEFT JOIN ({table}) AS {name} ON {name}.k = {key.text}")
        for each, field in zip(group, fields, strict=True):
            found = f"CASE WHEN {name}.k IS NULL THEN {{}} ELSE {name}.{field} END"
            self._values[each] = self._store(choose(each.detail, found), stage)
        return self._values[formula]

    def _steps(self, value: str, edges: NDArray[np.float64], heights: NDArray[np.float64]) -> str:
        real = self._dialect.real
        if not len(edges):
            return real(heights[0])
        # A search of up to eight ways, which nests less deeply than a binary one.
        size = math.ceil(len(heights) / 8)
        starts = range(0, len(heights), size)
        *parts, last = (
            self._steps(value, edges[s : s + size - 1], heights[s : s + size]) for s in starts
        )
        pairs = zip(edges[size - 1 :: size], parts, strict=True)
        whens = "".join(f"WHEN {value} < {real(edge)} THEN {part} " for edge, part in pairs)
        return f"CASE {whens}ELSE {last} END"

    def _total(self, operands: Sequence[Formula], trees: Trees, at: int) -> _Value:
        if trees not in self._cases:
            values = list(map(self._stored, operands))
            for place in trees.categories:
                code = values[place]
                values[place] = self._store(_joined(f"CAST({code.text} AS INTEGER)", [code]))
            share = functools.cache(lambda text: self._store_text(text).text)
            self._cases[trees] = cases(trees, [each.text for each in values], self._dialect, share)
        terms = self._cases[trees][at] or [self._dialect.real(0)]
        if self._dialect.is_vectorised:
            groups = (
                terms[start : start + _MOST_TREES] for start in range(0, len(terms), _MOST_TREES)
            )
            terms = [self._store_text("\n    + ".join(group)).text for group in groups]
        return self._store_text(_sum(terms, "\n    + ", _MOST_TREES))

    def _store_text(self, text: str) -> _Value:
        """A column for an expression in other columns, which holds none of the user's text."""
        reads = frozenset(self._columns[int(at)] for at in re.findall(r"\bc(\d+)", text))
        return self._store(_Value(text, reads, 1))

    def _quantile(self, values: list[_Value], weights: NDArray[np.float64], level: float) -> _Value:
        real = self._dialect.real
        rows = ", ".join(f"({v.text}, {real(w)})" for v, w in zip(values, weights, strict=True))
        passed = "SELECT v, sum(w) OVER (ORDER BY v) AS passed FROM listed"
        least = f"SELECT min(v) FROM ({passed}) AS sums WHERE passed >= {real(level)}"
        return self._store(_joined(f"(WITH listed(v, w) AS (VALUES {rows}) {least})", values))


def _joined(text: str, parts: Sequence[_Value]) -> _Value:
    reads = frozenset[_Column]().union(*(part.reads for part in parts))
    return _Value(text, reads, 1 + max(part.depth for part in parts))


def _first_stage(value: _Value) -> int:
    return 1 + max((column.stage for column in value.reads), default=0)


def _mark_read(value: _Value, stage: int) -> None:
    for column in value.reads:
        column.last_read = max(column.last_read, stage)


def _sum(terms: Sequence[str], sign: str = " + ", size: int = _MOST_TERMS) -> str:
    return _in_groups(terms, lambda group: f"({sign.join(group)})", size)


def _in_groups(terms: Sequence[str], combine: Callable[[Sequence[str]], str], size: int) -> str:
    while len(terms) > size:
        terms = [combine(terms[at : at + size]) for at in range(0, len(terms), size)]
    return combine(terms)
