"""Checks that there is memory for the labels of a table, before the core numbers them."""

from collections.abc import Collection, Sequence

from hornbeam._base.memory_checks import lacks_memory, require_for
from hornbeam._input.vectors import Vector, is_text, to_numpy

_CODE_BYTES, _LABEL_BYTES = 4, 130
_SAMPLED_ROWS = 8192


def check_labels(features: Sequence[Vector], declared: Collection[int]) -> None:
    """`declared` holds the positions of those that are categories whatever their type."""
    if (n_rows := len(features[0])) < _SAMPLED_ROWS:
        return
    columns = [each for at, each in enumerate(features) if at in declared or is_text(each)]
    if lacks_memory(n_rows * len(columns) * (_CODE_BYTES + _LABEL_BYTES)):
        # That was the worst case, of a label for each row.
        n_bytes = sum(n_rows * _CODE_BYTES + _count_labels(each) * _LABEL_BYTES for each in columns)
        require_for(n_rows, len(features), n_bytes)


def _count_labels(column: Vector) -> float:
    """Estimate the distinct labels from a sample's repeats. Common labels make it too low."""
    sample = to_numpy(column[:: 1 + len(column) // _SAMPLED_ROWS]).tolist()
    n_repeats = len(sample) - len(set(sample))
    return min(len(column), len(sample) ** 2 / (2 * n_repeats + 1))
