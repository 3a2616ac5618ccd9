"""How features become the columns of a linear model."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hornbeam import _core
from hornbeam._input.selection import unknown_column
from hornbeam._input.sparse import is_sparse
from hornbeam._linear.arithmetic import Expression, evaluate
from hornbeam._linear.columns import Columns, Floats, Positions
from hornbeam._linear.features import Features, refuse_non_finite


class Factor(NamedTuple):
    """One of the things that a term multiplies: a category, or some computed numbers."""

    name: str
    # One for each column.
    expressions: Sequence[Expression] = ()
    category: int | None = None
    # The codes of the category's levels that have a column.
    levels: Sequence[int] = ()

    @property
    def width(self) -> int:
        return len(self.expressions) + len(self.levels)

    def labels(self, schema: _core.Schema) -> list[str]:
        if self.category is not None:
            labels = schema.labels(self.category) or []
            return [f"{self.name}[{labels[code]}]" for code in self.levels]
        numbered = [f"{self.name}[{at + 1}]" for at in range(self.width)]
        return [self.name] if self.width == 1 else numbered


def _factor(name: str, expressions: list[Expression], category: int | None, levels: Any) -> Factor:
    return Factor(name, expressions, category, np.asarray(levels).tolist())


# A numeric feature as it is, by its position, or a product of factors.
Term = int | list[Factor]


@dataclass(frozen=True)
class Design:
    """The terms of a model. The intercept is not among them."""

    schema: _core.Schema
    terms: list[Term]

    @classmethod
    def learn(
        cls, features: Features, *, baseline: object = None, n_whole: int | None = 0
    ) -> "Design":
        """A term for each feature.

        The first `n_whole` categories, or all if it is None, have a column for every level. The
        others have none for their baseline.
        """
        schema = features.schema
        orders = level_orders(features, baseline)
        names = schema.names if orders else []
        terms: list[Term] = list(range(len(schema)))
        for count, (feature, order) in enumerate(orders.items()):
            levels = order if n_whole is None or count < n_whole else order[1:]
            terms[feature] = [Factor(names[feature], category=feature, levels=levels)]
        return cls(schema, terms)

    @classmethod
    def from_record(cls, schema: _core.Schema, record: list[Any] | None) -> "Design":
        """Rebuild a design from its `record`, as JSON gives it back."""
        if record is None:
            return cls(schema, list(range(len(schema))))
        return cls(schema, [t if isinstance(t, int) else [_factor(*f) for f in t] for t in record])

    @property
    def record(self) -> list[Any] | None:
        """The terms as plain data, or None if each feature is a term as it is."""
        if self._plain[0] == range(len(self.schema)):
            return None
        # As an array, a long list of levels stays out of the JSON.
        return [
            t if isinstance(t, int) else [[*f[:3], np.array(f.levels, np.uint32)] for f in t]
            for t in self.terms
        ]

    @cached_property
    def widths(self) -> list[int]:
        """The number of columns of each term."""
        return [1] * len(self.terms) if self._is_plain else list(map(_width, self.terms))

    @cached_property
    def is_numeric(self) -> bool:
        """Whether the columns are exactly those of a matrix of the features."""
        return self._plain[0] == range(len(self.schema)) and set(self.schema.kinds) == {"numeric"}

    @property
    def features(self) -> list[int]:
        """Those that some term reads. A formula may leave others unread, whatever they hold."""
        return sorted({at for term in self.terms for at in features_of(term)})

    @property
    def term_names(self) -> list[str]:
        names = self.schema.names
        return [names[t] if isinstance(t, int) else ":".join(f.name for f in t) for t in self.terms]

    @property
    def names(self) -> list[str]:
        """The name of each column. In an interaction, the first factor changes fastest."""
        features, names = self.schema.names, []
        for term in self.terms:
            if isinstance(term, int):
                names.append(features[term])
            else:
                labels = [factor.labels(self.schema) for factor in reversed(term)]
                names += [":".join(reversed(each)) for each in product(*labels)]
        return names

    def columns(self, features: Features, *, as_given: bool = False) -> Columns:
        """Compute the columns. A missing or infinite value, or an unknown level, is an error."""
        plain, plain_at = self._plain
        numbers = features.numbers(plain, as_given=as_given and self._is_plain)
        if self._is_plain and not is_sparse(numbers):
            return Columns(numbers, None, plain_at, plain_at[:0])
        if self._is_plain and plain:
            return Columns(np.empty((features.n_rows, 0)), numbers, plain_at[:0], plain_at)
        made = self._made(features)
        if not plain:
            return made
        if is_sparse(numbers):
            both = numbers if made.sparse is None else sparse.hstack([numbers, made.sparse], "csr")
            return replace(made, sparse=both, sparse_at=np.concatenate([plain_at, made.sparse_at]))
        both = np.hstack([numbers, made.dense]) if len(made.dense_at) else numbers
        return Columns(both, made.sparse, np.concatenate([plain_at, made.dense_at]), made.sparse_at)

    def times(self, features: Features, coefficients: Floats, threads: int | None) -> Floats:
        """The product of the columns with a matrix that has a row for each."""
        plain, plain_at = self._plain
        if self._is_plain:
            return features.times(plain, coefficients, threads)
        product = features.times(plain, coefficients[plain_at], threads)
        product += self._made(features).times(coefficients)
        return product

    @cached_property
    def _plain(self) -> tuple[Sequence[int], Positions]:
        """The features that are terms as they are, and the places of their columns."""
        every = range(len(self.terms))
        if self.terms == list(every):
            return every, np.arange(len(every))
        starts = accumulate(map(_width, self.terms), initial=0)
        plain = {at: t for at, t in zip(starts, self.terms, strict=False) if isinstance(t, int)}
        return list(plain.values()), np.array(list(plain), np.intp)

    @cached_property
    def _is_plain(self) -> bool:
        return len(self._plain[0]) == len(self.terms)

    def _made(self, features: Features) -> Columns:
        """The columns of the other terms."""
        computed: dict[int, Floats] = {}
        entries: list[tuple[Positions, Floats]] = []
        indicators_at: list[int] = []
        starts = accumulate(self.widths, initial=0)
        for term, start, width in zip(self.terms, starts, self.widths, strict=False):
            if isinstance(term, int):
                continue
            places, products = _multiply(term, features)
            if places is None:
                computed |= {start + shift: values for shift, values in products}
            elif width:
                entries += [(places + (len(indicators_at) + s), values) for s, values in products]
                indicators_at += range(start, start + width)
        return Columns(
            np.array(list(computed.values())).reshape(len(computed), features.n_rows).T,
            _from_entries(entries, features.n_rows, len(indicators_at)) if entries else None,
            np.array(list(computed), np.intp),
            np.array(indicators_at, np.intp),
        )


def level_orders(features: Features, baseline: object) -> dict[int, list[int]]:
    """The codes of each category's levels, by the category's position. The baseline is first."""
    schema = features.schema
    categories = [at for at, count in enumerate(schema.n_levels) if count is not None]
    orders = {feature: features.level_order(feature) for feature in categories}
    if baseline is None:
        return orders
    if not isinstance(baseline, Mapping):
        raise TypeError(f"baseline must be a dict from column to level, not {baseline!r}.")
    names = schema.names
    for column, level in baseline.items():
        name = f"x{column}" if not schema.named and not isinstance(column, str) else str(column)
        if name not in names:
            raise unknown_column("baseline", name, names)
        feature = names.index(name)
        labels: list[Any] | None = schema.labels(feature)
        if labels is None:
            raise ValueError(
                f"baseline names the column {name!r}, which is not a category. List it in "
                "categorical_features."
            )
        if level not in labels:
            raise ValueError(
                f"baseline gives {name!r} the level {level!r}, which no row has. Its levels "
                f"include {labels[:10]}."
            )
        first = labels.index(level)
        orders[feature] = [first, *(code for code in orders[feature] if code != first)]
    return orders


def features_of(term: Term) -> tuple[int, ...]:
    """The features that a term reads, in increasing order."""
    if isinstance(term, int):
        return (term,)
    read = [at for factor in term for each in factor.expressions for at in _read_by(each)]
    read += [factor.category for factor in term if factor.category is not None]
    return tuple(sorted(set(read)))


def _read_by(expression: Any) -> Iterator[int]:
    match expression:
        case ["feature", int(position)]:
            yield position
        case [str(), *inner]:
            for each in inner:
                yield from _read_by(each)


def _width(term: Term) -> int:
    return 1 if isinstance(term, int) else math.prod(factor.width for factor in term)


def _multiply(
    term: list[Factor], features: Features
) -> tuple[Positions | None, list[tuple[int, Floats]]]:
    """Each row's column by its levels, and for each product of numbers a shift and the values."""
    places, products, stride = None, [(0, np.ones(features.n_rows))], 1
    for factor in term:
        if factor.category is None:
            columns = [evaluate(each, features.values) for each in factor.expressions]
            with np.errstate(all="ignore"):
                products = [
                    (shift + at * stride, values * column)
                    for at, column in enumerate(columns)
                    for shift, values in products
                ]
            for _, values in products:
                refuse_non_finite(values, f"the formula's {factor.name!r}")
        else:
            column_of = np.full(len(features.schema.labels(factor.category) or []), -1)
            column_of[list(factor.levels)] = np.arange(factor.width)
            own = column_of[features.codes(factor.category)]
            products = [(shift, values * (own >= 0)) for shift, values in products]
            places = np.maximum(own, 0) * stride + (0 if places is None else places)
        stride *= factor.width
    return places, products


def _from_entries(entries: list[tuple[Positions, Floats]], n_rows: int, n_columns: int) -> Any:
    """A CSR array, from lists that each give every row one column and one value."""
    places, values = (np.column_stack(each).ravel() for each in zip(*entries, strict=True))
    starts = np.arange(n_rows + 1) * len(entries)
    matrix = sparse.csr_array((values, places, starts), shape=(n_rows, n_columns))
    matrix.eliminate_zeros()
    return matrix
