"""Numbers and dates that a reader left as text. Polars does the parsing."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._input.vectors import Vector, as_column, as_series, to_numbers

if TYPE_CHECKING:
    import polars as pl

_Mask = NDArray[np.bool_]

NEARLY_ALL = 0.9
# So few labels, such as the bands "5%" and "10%", lose little by staying a category.
_FEW_LABELS = 12
# Past this share of the labels, those like "V57" or "3+" are part of a code, and not typos.
_TYPO_SHARE = 0.02
# Whole numbers that all have one width, of at least this, are taken for postcodes and the like.
_CODE_WIDTH = 5
_SAMPLED_LABELS = 16
_PLAIN, _PADDED = r"^[0-9]+$", r"^0\d"
# What files write for a missing value. However common, these do not count against a column.
_MISSING_MARKS = r"(?i)^(|na|n/a|#n/a|<na>|nan|nat|null|none|\\n|\?|\.|-+)$"

_CURRENCY_CODE = "USD|EUR|GBP|CHF|JPY|CAD|AUD|INR"
_CURRENCY = rf"([A-Z]{{0,2}}\p{{Sc}}|{_CURRENCY_CODE})"
_FIGURE = (
    r"(\d*[.,]?\d+|\d{1,3}(,\d{2,3})*,\d{3}(\.\d+)?|\d{1,3}(\.\d{3})+(,\d+)?"
    r"|\d{1,3}([\s'\u2019]\d{3})+([.,]\d+)?)"
)
# A unit of one letter needs a space before it, or "12m" could be a code.
_UNIT = r"\s[gmls]|[mck]m|[mk]g|ml|ms|lbs?|oz|ft|mph|km/h|kWh?|[kKMG]B|\u00b0[CF]?"
_AMOUNT = rf"^[-+\u2212(]?({_CURRENCY}\s*)?[-+\u2212(]?{_FIGURE}\s*(%|{_CURRENCY}|{_UNIT})?[-)]?$"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_OTHER_DATE = (
    r"^(\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d|\d\d-\d\d-\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ,]+\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}})([ ,T].*)?$"
)
# A label that could be any of the above starts like this.
_VALUE_PREFIX = re.compile(rf"\W*({_CURRENCY_CODE}|[A-Z]{{1,2}}\$|{_MONTH} )?\W*\d")
_ISO_FORMATS = (
    "%Y-%m-%d",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%dT%H:%M",
    "%+",
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y-%m-%dT%H:%M%#z",
)


def _to_datetimes(texts: pl.Series) -> pl.Series:
    import polars as pl

    # Polars would read "03-04-20" as the year 3.
    texts = texts.str.strip_chars().str.extract(r"^(\d{4}[-/]\d.*)$")
    texts = texts.str.replace_all("/", "-", literal=True).str.replace(" ", "T", literal=True)
    counts = pl.repeat(None, len(texts), dtype=pl.Int64, eager=True)
    for layout in _ISO_FORMATS:
        if counts.null_count() > texts.null_count():
            parsed = texts.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
            counts = counts.fill_null(parsed.to_physical())
    return counts.cast(pl.Datetime("us"))


@dataclass(frozen=True)
class _Notation:
    """`ambiguous` matches the spellings of such values whose meaning only the user knows."""

    parse: Callable[[pl.Series], pl.Series]
    ambiguous: str
    what: str
    advice: str

    def read(self, texts: pl.Series) -> tuple[pl.Series, _Mask, _Mask]:
        """The values, which of the texts gave one, and which of the rest are ambiguous."""
        values = self.parse(texts)
        is_read = values.is_not_null().to_numpy()
        return values, is_read, ~is_read & _matches(texts, self.ambiguous)

    def refusal(self, name: str, example: str) -> ValueError:
        return ValueError(
            f"column {name!r} holds {self.what} as text, such as {example!r}, in a spelling that "
            f"hornbeam does not guess at. {self.advice}. If they are labels, list the column in "
            "categorical_features, or leave it out with ignore=."
        )


_NOTATIONS = {
    "numeric": _Notation(
        to_numbers,
        _AMOUNT,
        "amounts",
        "Convert it to numbers: remove the symbols and the thousands separators, and write the "
        "decimal mark as a point",
    ),
    "datetime": _Notation(
        _to_datetimes,
        _OTHER_DATE,
        "dates",
        "Convert it to dates with its format, as in str.to_date('%d/%m/%Y')",
    ),
}


def parse_levels(
    schema: _core.Schema, feature: int, counts: NDArray[np.uint64]
) -> _core.Revision | None:
    """A text feature as numbers or datetimes, if that is what it holds. `counts` are by level."""
    if not _may_hold_values(schema, feature, counts):
        return None
    labels = [str(label) for label in schema.labels(feature) or []]
    if _are_digits(labels):
        return None
    import polars as pl

    texts = pl.Series(values=labels, dtype=pl.String).str.strip_chars()
    is_present = ~_matches(texts, _MISSING_MARKS)
    do_recur = np.count_nonzero(counts == 1) <= (1 - NEARLY_ALL) * counts[is_present].sum()
    for kind, notation in _NOTATIONS.items():
        values, is_read, is_ambiguous = notation.read(texts)
        if not _is_nearly_all(_totals(is_read | is_ambiguous, is_present, counts)):
            continue
        if is_ambiguous.any():
            if do_recur and is_present.sum() <= _FEW_LABELS:
                return None
            raise notation.refusal(schema.names[feature], labels[is_ambiguous.argmax()])
        if kind == "numeric" and _are_codes(texts, is_read, do_recur):
            return None
        return _revision(values, kind)
    return None


class TextTally:
    """Takes labels a page at a time, and tells whether `parse_levels` would leave them as text."""

    def __init__(self) -> None:
        self._are_digits = True
        # Whether the labels that read as numbers are all plain digits, and some start with a zero.
        self._are_plain, self._are_padded = True, False
        self._totals = np.zeros((len(_NOTATIONS), 2, 2), dtype=np.uint64)

    def add(self, schema: _core.Schema, feature: int, counts: NDArray[np.uint64]) -> None:
        import polars as pl

        labels = [str(label) for label in schema.labels(feature) or []]
        self._are_digits &= _are_digits(labels)
        texts = pl.Series(values=labels, dtype=pl.String).str.strip_chars()
        is_present = ~_matches(texts, _MISSING_MARKS)
        for totals, (kind, notation) in zip(self._totals, _NOTATIONS.items(), strict=True):
            _, is_read, is_ambiguous = notation.read(texts)
            if kind == "numeric":
                self._are_plain &= bool(
                    _matches(texts.filter(is_read | is_ambiguous), _PLAIN).all()
                )
                self._are_padded |= bool(_matches(texts.filter(is_read), _PADDED).any())
            totals += _totals(is_read | is_ambiguous, is_present, counts)

    @property
    def may_be_values(self) -> bool:
        are_codes = self._are_plain and self._are_padded and _is_nearly_all(self._totals[0])
        return not (self._are_digits or are_codes) and any(map(_is_nearly_all, self._totals))


def parse_levels_as(kind: str, schema: _core.Schema, feature: int) -> _core.Revision:
    """Parse a text feature as the `kind` that the training rows gave it."""
    import polars as pl

    labels = pl.Series(values=schema.labels(feature), dtype=pl.String)
    return _revision(parse_as(kind, labels, schema.names[feature]), kind)


def parse_as(kind: str, text: Vector, name: str) -> pl.Series:
    """New rows of a feature that was parsed in training. Words are missing, as they were there."""
    import polars as pl

    notation, texts = _NOTATIONS[kind], as_series(text).cast(pl.String)
    values = notation.parse(texts)
    if values.null_count() > texts.null_count():
        strays = texts.filter(values.is_null()).str.strip_chars()
        if len(ambiguous := strays.filter(strays.str.contains(notation.ambiguous))):
            raise notation.refusal(name, ambiguous[0])
    return values


def as_datetimes(text: Vector) -> pl.Series | None:
    """Text as datetimes, if it holds nothing but ISO dates and marks for a missing value."""
    import polars as pl

    texts = as_series(text).cast(pl.String)
    values = _to_datetimes(texts)
    strays = texts.filter(values.is_null()).drop_nulls().str.strip_chars()
    return values if _matches(strays, _MISSING_MARKS).all() else None


def is_blank(schema: _core.Schema, feature: int, counts: NDArray[np.uint64], n_rows: int) -> bool:
    """Whether every row holds the same mark for a missing value, as an empty CSV column may."""
    labels = schema.labels(feature) if len(counts) == 1 and counts[0] == n_rows else None
    return bool(labels and re.match(_MISSING_MARKS, str(labels[0]).strip()))


def _may_hold_values(schema: _core.Schema, feature: int, counts: NDArray[np.uint64]) -> bool:
    """Whether a sample of the labels has any like a number or date. Most text stops here."""
    codes = list(range(0, len(counts), 1 + len(counts) // _SAMPLED_LABELS))
    if len(codes) < len(counts):
        codes += np.argsort(counts, kind="stable")[-_SAMPLED_LABELS:].tolist()
    return any(_VALUE_PREFIX.match(str(label)) for label in schema.labels(feature, codes) or [])


def _are_digits(labels: list[str]) -> bool:
    """A CSV reader would have parsed plain digits, so text was intended. -1 means "unknown"."""
    return all(label.isdigit() or label == "-1" for label in labels)


def _totals(is_value: _Mask, is_present: _Mask, counts: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The (rows, labels) that read as values, and the (rows, labels) that are not missing."""
    masks = (is_value, is_present)
    return np.array([[int(counts[mask].sum()), int(mask.sum())] for mask in masks], dtype=np.uint64)


def _is_nearly_all(totals: NDArray[np.uint64]) -> bool:
    """Whether nearly all rows or labels are values. One word for "unknown" may fill many rows."""
    values, counted = totals
    return bool(values.any() and (values >= NEARLY_ALL * counted).any())


def _are_codes(texts: pl.Series, is_number: _Mask, do_recur: bool) -> bool:
    numbers = texts.filter(is_number)
    if _matches(numbers, _PLAIN).all():
        if _matches(numbers, _PADDED).any():
            return True
        widths = numbers.str.len_bytes().to_numpy()
        if do_recur and widths.min() == widths.max() >= _CODE_WIDTH:
            return True
    n_mixed = np.count_nonzero(~is_number & _matches(texts, r"\d"))
    return bool(do_recur and n_mixed > _TYPO_SHARE * len(texts))


def _matches(texts: pl.Series, pattern: str) -> _Mask:
    return texts.str.contains(pattern).to_numpy()


def _revision(values: pl.Series, kind: str) -> _core.Revision:
    # The core converts them, so that they equal a typed column's to the last bit.
    as_read = _core.Table.learn([as_column(values)], None, [], 1).values(0)
    return _core.Revision.parsed(as_read, kind == "datetime")
