"""Turns a formula into a design.

Formulaic only splits the formula into terms. Their arithmetic is translated here, and never run as
Python, so neither a formula nor a file that holds one can run code.
"""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hornbeam._input.selection import unknown_column
from hornbeam._linear import arithmetic
from hornbeam._linear.arithmetic import FUNCTIONS, OPERATORS, Expression
from hornbeam._linear.design import Design, Factor, Term, level_orders
from hornbeam._linear.features import Features

_MOST_DEGREES = 20


@dataclass(frozen=True)
class _Part:
    """A factor as it was written. Its expression has ["column", name] for each feature."""

    text: str
    expression: Expression = field(compare=False)


@dataclass(frozen=True)
class Formula:
    """A parsed formula, whose terms are in order of their number of factors."""

    response: str | None
    has_intercept: bool
    terms: list[list[_Part]]

    @classmethod
    def parse(cls, text: object, available: Sequence[str]) -> "Formula":
        """`available` holds the columns that a full stop stands for, unless one is the response."""
        if not isinstance(text, str):
            raise TypeError(f"formula must be a string such as 'y ~ a * b', not {text!r}.")
        left, right = _split(text, available)
        if left and [[f.eval_method.value for f in term.factors] for term in left] != [["lookup"]]:
            raise ValueError(
                f"the response of formula {text!r} must be one column's name. To transform it, "
                "add a column to X, or use a GLM's link."
            )
        terms = [[_part(f) for f in term.factors] for term in right if str(term) != "1"]
        return cls(left[0].factors[0].expr if left else None, len(terms) < len(right), terms)

    @property
    def columns(self) -> list[str]:
        """Those that the terms read."""
        found = (name for term in self.terms for part in term for name in _columns(part.expression))
        return list(dict.fromkeys(found))

    @property
    def categories(self) -> list[str]:
        """The columns that are marked by `C`."""
        expressions = (part.expression for term in self.terms for part in term)
        return list(dict.fromkeys(each[1][1] for each in expressions if each[0] == "C"))

    def design(
        self, features: Features, baseline: object, has_intercept: bool, numeric: Sequence[str]
    ) -> Design:
        """Code categories by R's rule. `numeric` columns are categories only within `C`."""
        orders, schema = level_orders(features, baseline), features.schema
        names, kinds = schema.names, schema.kinds
        terms: list[Term] = []
        has_constant = has_intercept
        for count, term in enumerate(self.terms):
            factors = []
            for part in term:
                expression = _resolve(part.expression, names)
                is_marked = expression[0] == "C"
                kind, feature, *_ = expression[1] if is_marked else expression
                is_category = kind == "feature" and feature in orders
                if is_category and not is_marked and kinds[feature] != "text":
                    is_category = names[feature] not in numeric
                if not is_category:
                    factors.append(_numbers(part, expression, features))
                    continue
                # A category needs no column for its baseline if an earlier term spans the rest.
                rest = set(term) - {part}
                is_spanned = any(rest <= set(each) for each in self.terms[:count])
                levels = orders[feature][1 if (is_spanned if rest else has_constant) else 0 :]
                factors.append(Factor(part.text, category=feature, levels=levels))
                has_constant |= not rest
            terms.append(factors)
        return Design(schema, terms)


def _split(text: str, available: Sequence[str]) -> tuple[list[Any], list[Any]]:
    try:
        import formulaic
    except ImportError as error:
        raise ImportError("formula= needs formulaic: pip install 'hornbeam[formula]'.") from error
    if power := re.search(r"(?:^|[~+])\s*(\w+)\s*(?:\*\*|\^)\s*(\d+)", _outside_brackets(text)):
        raise ValueError(
            f"in a formula, a power crosses terms, so that of {power[1]} alone does nothing. "
            f"Write I({power[1]}**{power[2]})."
        )
    try:
        context = {"__formulaic_variables_available__": list(available)}
        parsed: Any = formulaic.Formula.from_spec(text, context=context)
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        raise ValueError(f"formula {text!r} cannot be read: {error}") from None
    left, right = getattr(parsed, "lhs", []), getattr(parsed, "rhs", parsed)
    if isinstance(left, tuple) or not isinstance(right, formulaic.SimpleFormula):
        raise ValueError(f"formula {text!r} has several parts. Give one, such as 'y ~ a * b'.")
    return list(left), list(right)


def _outside_brackets(text: str) -> str:
    while (shorter := re.sub(r"`[^`]*`|\([^()]*\)|\{[^{}]*\}", "#", text)) != text:
        text = shorter
    return text


def _part(factor: Any) -> _Part:
    text: str = factor.expr
    if factor.eval_method.value == "lookup":
        return _Part(text, ["column", text])
    quoted: dict[str, str] = {}

    def alias(match: re.Match[str]) -> str:
        quoted[key := f"_quoted_{len(quoted)}_"] = match[1]
        return key

    try:
        match ast.parse(re.sub("`([^`]*)`", alias, text), mode="eval").body:
            case ast.Call(ast.Name("C"), [ast.Name() | ast.Attribute() as column], []):
                return _Part(text, ["C", _translate(column, quoted)])
            case ast.Call(ast.Name("poly"), [inner, ast.Constant(int(degree))], []) | ast.Call(
                ast.Name("poly"), [inner], [ast.keyword("degree", ast.Constant(int(degree)))]
            ) if 1 <= degree <= _MOST_DEGREES:
                expression = ["poly", _translate(inner, quoted), degree]
            case node:
                expression = _translate(node, quoted)
        if _columns(expression):
            return _Part(text, expression)
    except SyntaxError:
        pass
    raise ValueError(
        f"the formula's {text!r} is not supported. A term may use columns, arithmetic, "
        f"comparisons, I(), C(column), poly(x, degree) and {', '.join(FUNCTIONS)}. For the rest "
        "there are baseline=, offset= and exposure=, or add a column to X."
    )


def _translate(node: ast.expr, quoted: dict[str, str]) -> Expression:
    match node:
        case ast.Name() | ast.Attribute():
            return ["column", quoted.get(name := ast.unparse(node), name)]
        case ast.Constant(int(number) | float(number)):
            return ["number", number]
        case ast.UnaryOp(ast.USub(), inner):
            return ["-", ["number", 0], _translate(inner, quoted)]
        # Python reads R's ^ after any arithmetic, so it is a power only where it stands alone.
        case ast.BinOp(ast.Name() | ast.Call() as left, ast.BitXor(), ast.Constant() as right):
            return ["**", _translate(left, quoted), _translate(right, quoted)]
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if (
            type(sign) in OPERATORS
        ):
            return [OPERATORS[type(sign)][0], _translate(left, quoted), _translate(right, quoted)]
        case ast.Call(ast.Name("I"), [inner], []):
            return _translate(inner, quoted)
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np"), name), arguments, []) if (
            name in FUNCTIONS and len(arguments) == FUNCTIONS[name].nin
        ):
            return [name, *(_translate(each, quoted) for each in arguments)]
    raise SyntaxError


def _columns(expression: Expression) -> list[str]:
    if expression[0] == "column":
        return [expression[1]]
    return [name for each in expression if isinstance(each, list) for name in _columns(each)]


def _resolve(expression: Expression, names: list[str]) -> Expression:
    if expression[0] != "column":
        return [_resolve(each, names) if isinstance(each, list) else each for each in expression]
    if expression[1] not in names:
        raise unknown_column("formula", expression[1], names)
    return ["feature", names.index(expression[1])]


def _numbers(part: _Part, expression: Expression, features: Features) -> Factor:
    names, kinds = features.schema.names, features.schema.kinds
    for name in _columns(part.expression):
        if kinds[names.index(name)] == "text":
            raise ValueError(f"the formula's {part.text!r} needs numbers, but {name!r} is text.")
    if expression[0] != "poly":
        return Factor(part.text, [expression])
    _, inner, degree = expression
    values = arithmetic.evaluate(inner, features.values)
    if not np.isfinite(values).all() or len(np.unique(values)) <= degree:
        raise ValueError(
            f"the formula's {part.text!r} needs finite values, more than {degree} of them distinct."
        )
    return Factor(part.text, arithmetic.orthonormal_polynomials(inner, values, degree))
