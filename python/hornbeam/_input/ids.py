"""Tells a column of ids from a category, by how many rows have each label."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._input.parsing import NEARLY_ALL, TextTally

# Fewer labels than this are too few to tell ids from the levels of a tiny table.
_FEWEST_IDS = 16
# A label among ids, such as "guest", keeps its level if it has this many rows and this share.
_COMMON_ROWS, _COMMON_SHARE = 10, 0.01


def common_among_ids(counts: NDArray[np.uint64]) -> list[int] | None:
    """The levels that a column of ids keeps. None if it does not hold ids."""
    n_present = int(counts.sum())
    is_common = _is_common(counts, n_present)
    if not _are_ids(int(np.count_nonzero(counts == 1)), n_present - int(counts[is_common].sum())):
        return None
    return list(np.flatnonzero(is_common).tolist())


def common_in_pages(pages: Iterable[_core.Profile], *, may_parse: bool) -> list[Any] | None:
    """Like `common_among_ids`, but takes the labels a page at a time, and returns labels.

    It is None too if the text may be numbers or dates, which takes all the labels to decide.
    """
    n_singletons, n_present, tally = 0, 0, TextTally()
    common: dict[Any, int] = {}
    for page in pages:
        schema, [(_, counts)] = page.schema, page.counts
        n_singletons, n_present = (
            n_singletons + int(np.count_nonzero(counts == 1)),
            n_present + page.n_rows,
        )
        # The threshold only rises, so a label that is below it now is never common.
        codes = np.flatnonzero(_is_common(counts, n_present)).tolist()
        common.update(zip(schema.labels(0, codes) or [], counts[codes].tolist(), strict=True))
        if may_parse and schema.kinds == ["text"]:
            tally.add(schema, 0, counts)
    common = {label: count for label, count in common.items() if _is_common(count, n_present)}
    are_ids = _are_ids(n_singletons, n_present - sum(common.values()))
    return list(common) if are_ids and not tally.may_be_values else None


def _is_common(counts: Any, n_present: int) -> Any:
    return counts >= max(_COMMON_ROWS, _COMMON_SHARE * n_present)


def _are_ids(n_singletons: int, n_uncommon_rows: int) -> bool:
    """Whether, common labels and nulls aside, nearly every row has its own level."""
    return n_singletons >= max(_FEWEST_IDS, NEARLY_ALL * n_uncommon_rows)
