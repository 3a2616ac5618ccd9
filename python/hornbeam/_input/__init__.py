"""Reads arrays and tables into the core's columns.

Polars, pandas and scikit-learn are imported only when the input calls for them.
"""

from hornbeam._input.per_row import PerRow
from hornbeam._input.reading import (
    ParsedInput,
    read_evaluation,
    read_prediction,
    read_prediction_with,
    read_training,
)

__all__ = [
    "ParsedInput",
    "PerRow",
    "read_evaluation",
    "read_prediction",
    "read_prediction_with",
    "read_training",
]
