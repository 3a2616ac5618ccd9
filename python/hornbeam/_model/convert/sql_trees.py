"""Trees as SQL expressions."""

from collections.abc import Callable, Sequence

import numpy as np

from hornbeam._model.convert.dialects import Dialect
from hornbeam._model.convert.formula import Trees

_AT_LEAST, _MEMBER = 2, 6
# SQLite's parser has a stack of 100 entries, and each CASE within a CASE takes six.
_MOST_NESTED = 8
# Each depth doubles an array of leaves.
_MOST_BITS = 10

# A position, and whether that is among the leaves.
_Child = tuple[int, int]


def cases(
    trees: Trees, columns: Sequence[str], dialect: Dialect, share: Callable[[str], str]
) -> list[list[str]]:
    """For each total, an expression for each of its trees. A category's column holds integers.

    `share` names an expression that many trees may need, so that it is computed once.
    """
    lists = {name: values.tolist() for name, values in trees.attributes.items()}
    modes, leaves, real = lists["nodes_modes"], lists["leaf_weights"], dialect.real
    if_true: list[_Child] = list(
        zip(lists["nodes_truenodeids"], lists["nodes_trueleafs"], strict=True)
    )
    if_false: list[_Child] = list(
        zip(lists["nodes_falsenodeids"], lists["nodes_falseleafs"], strict=True)
    )
    members = trees.attributes["membership_values"]
    pieces = np.split(members, np.flatnonzero(np.isnan(members)) + 1)
    sets = dict(zip(np.flatnonzero(np.equal(modes, _MEMBER)).tolist(), pieces, strict=False))
    # Children follow their parents.
    sizes = [0] * len(modes)

    def size(child: _Child) -> int:
        return 0 if child[1] else sizes[child[0]]

    for at in reversed(range(len(modes))):
        sizes[at] = 1 + size(if_true[at]) + size(if_false[at])

    def condition(at: int, outcome: bool) -> str:
        column = columns[lists["nodes_featureids"][at]]
        if modes[at] == _MEMBER:
            # A character for each level. DuckDB would turn each long IN into a join.
            levels = sets[at][:-1].astype(np.intp)
            marks = "".join(np.where(np.bincount(levels), "1", "0"))
            return f"substr('{marks}', {column} + 1, 1) {'=' if outcome else '<>'} '1'"
        sign = ">=" if (modes[at] == _AT_LEAST) == outcome else "<"
        test = f"{column} {sign} {real(lists['nodes_splits'][at])}"
        takes_missing = lists["nodes_missing_value_tracks_true"][at] == outcome
        return f"({test} OR {column} IS NULL)" if takes_missing else test

    def branches(child: _Child, depth: int) -> list[tuple[list[str], str]]:
        """Conditions and results, of which the first that holds counts. The last has none."""
        found = []
        while not child[1]:
            at = child[0]
            # Only the smaller side is nested, so that a deep tree is mostly one long CASE.
            outcome = size(if_true[at]) <= size(if_false[at])
            inner, child = (if_true[at], if_false[at])[:: 1 if outcome else -1]
            test = condition(at, outcome)
            if depth < _MOST_NESTED:
                found.append(([test], case(inner, depth + 1)))
            else:
                found += [([test, *tests], result) for tests, result in branches(inner, depth)]
        return [*found, ([], real(leaves[child[0]]))]

    def case(child: _Child, depth: int) -> str:
        *tested, (_, last) = branches(child, depth)
        whens = "".join(f"WHEN {' AND '.join(tests)} THEN {result} " for tests, result in tested)
        return f"CASE {whens}ELSE {last} END" if tested else last

    def indexed(root: int) -> str | None:
        """A symmetric tree as an array of leaves, with a bit of the index from each depth."""
        level: list[_Child] = [(root, 0)]
        bits: list[str] = []
        while tests := {condition(at, True) for at, is_leaf in level if not is_leaf}:
            if len(tests) > 1 or len(bits) == _MOST_BITS:
                return None
            # The first bit also adds 1, from which arrays count.
            bit = f"(({tests.pop()}) IS TRUE)::INT2"
            bits.append(share(f"{bit} * {len(level)}" if bits else f"{bit} + 1"))
            level = [c if c[1] else side[c[0]] for side in (if_false, if_true) for c in level]
        return f"{dialect.array([leaves[at] for at, _ in level])}[{' + '.join(bits)}]"

    totals: list[list[str]] = [[] for _ in range(trees.n_totals)]
    for root in lists["tree_roots"]:
        leaf = (root, 0)
        while not leaf[1]:
            leaf = if_true[leaf[0]]
        text = indexed(root) if dialect.is_vectorised else None
        totals[lists["leaf_targetids"][leaf[0]]].append(text or case((root, 0), 1))
    return totals
