"""Refuses a fit whose settings left no tree any split to try, and so would predict a constant."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._input.problem import RowSet

# On fewer rows than this the defaults may rightly allow no split, and a constant is a fair model.
_FEWEST_ROWS = 20
# Nor can a split be asked of classes that together weigh less than this many average rows.
_FEWEST_IN_OTHER_CLASSES = 2.5


def check_node_sizes(model: _core.Model, rows: RowSet, settings: Mapping[str, Any]) -> None:
    """For the learners whose limits count rows."""
    if (roots := _lone_roots(model, rows)) is None:
        return
    most = int(roots["rows"].max())
    for name, factor in (("min_samples_leaf", 2), ("min_samples_split", 1)):
        if (needed := factor * settings.get(name, 0)) > most:
            raise ValueError(
                f"{name}={settings[name]} allows no split: one needs {needed:,} rows, and a tree "
                f"has at most {most:,}. Lower {name}. It counts rows, whatever their weights."
            )


def check_child_weight(model: _core.Model, rows: RowSet, settings: Mapping[str, Any]) -> None:
    """For the booster, whose limit is on the Hessians."""
    if (roots := _lone_roots(model, rows)) is None or _is_one_class(model, roots["rows"].max()):
        return
    # In ranking the Hessians grow with the queries, so a lone query is a tiny input.
    if rows.groups is not None and rows.groups.min() == rows.groups.max():
        return
    least = min((settings | own)["min_child_weight"] for own in settings["members"] or [{}])
    if 0 < (most := float(roots["cover"].max())) < 2 * least:
        raise ValueError(
            f"min_child_weight={least:g} allows no split: each side needs that much weighted "
            f"Hessian, and all the rows together have {most:.3g}. Lower min_child_weight, and "
            "reg_lambda with it, or scale sample_weight up."
        )


def _lone_roots(model: _core.Model, rows: RowSet) -> dict[str, NDArray[Any]] | None:
    """The nodes of a model that has no split, unless its rows are reason enough for that."""
    if not 0 < model.n_nodes == model.n_trees:
        return None
    roots, targets = _core.node_table(model, 0, model.n_trees), rows.counted_targets()
    is_constant = np.all(targets == targets[:1])
    return None if is_constant or roots["rows"].max() < _FEWEST_ROWS else roots


def _is_one_class(model: _core.Model, n_rows: int) -> bool:
    """Whether a constant classifier's rows are all but entirely of one class, by weight."""
    if model.n_classes is None:
        return False
    shares = model.respond(np.array([_core.expected_values(model, 1)]))
    is_multilabel = _core.link_name(model) == "Labels"
    others = np.minimum(shares, 1 - shares).max() if is_multilabel else 1 - shares.max()
    return bool(others * n_rows < _FEWEST_IN_OTHER_CLASSES)
