"""Trees as SQL expressions."""

from collections.abc import Callable, Sequence

import numpy as np

from hornbeam._model.convert.dialects import Dialect
from hornbeam._model.convert.formula import Trees

# TreeEnsemble's BRANCH_GTE and BRANCH_MEMBER.
_AT_LEAST, _MEMBER = 2, 6
# SQLite's parser has a stack of 100 entries, and each CASE within a CASE takes six.
_MOST_NESTED = 8
# Each depth doubles an array of leaves.
_MOST_BITS = 10
# The levels that fit in a signed 64-bit mask.
_MASK_BITS = 63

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
            levels = sets[at][:-1].astype(np.intp)
            if dialect.is_vectorised and np.all(levels < _MASK_BITS):
                bit = share(
                    f"CASE WHEN {column} < {_MASK_BITS} THEN 1::INT8 << {column} ELSE 0 END"
                )
                mask = sum(1 << level for level in set(levels.tolist()))
                return f"{bit} & {mask} {'<>' if outcome else '='} 0"
            # A character for each level. DuckDB would turn each long IN into a join.
            marks = "".join(np.where(np.bincount(levels), "1", "0"))
            return f"substr('{marks}', {column} + 1, 1) {'=' if outcome else '<>'} '1'"
        is_above, split = (modes[at] == _AT_LEAST) == outcome, lists["nodes_splits"][at]
        comparison = f"{'>=' if is_above else '<'} {real(split)}"
        if lists["nodes_missing_value_tracks_true"][at] != outcome:
            return f"{column} {comparison}"
        if dialect.is_vectorised and split > -np.inf:
            # An infinity that passes the test stands for NULL, which saves a second test.
            filled = share(f"coalesce({column}, {real(np.inf if is_above else -np.inf)})")
            return f"{filled} {comparison}"
        return f"({column} {comparison} OR {column} IS NULL)"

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
        path: list[str] = []
        while tests := {condition(at, True) for at, is_leaf in level if not is_leaf}:
            if len(tests) > 1 or len(path) == _MOST_BITS:
                return None
            path += tests
            level = [c if c[1] else side[c[0]] for c in level for side in (if_false, if_true)]
        # In one order for all trees, a test tends to be the same bit, so that more are shared.
        order = np.argsort(path)
        values = np.reshape([leaves[at] for at, _ in level], (2,) * len(path)).transpose(order)
        kind = "UTINYINT" if len(path) < 8 else "INT2"
        flags = [share(f"(({path[at]}) IS TRUE)::{kind}") for at in order[::-1]]
        # The lowest bit also adds 1, from which arrays count. An OR is quicker than a sum.
        index = share(f"{flags[0]} + 1")
        if higher := [share(f"{flag} * {2 << at}") for at, flag in enumerate(flags[1:])]:
            index += f" + ({' | '.join(higher)})"
        return f"{dialect.array(values.ravel().tolist())}[{index}]"

    totals: list[list[str]] = [[] for _ in range(trees.n_totals)]
    for root in lists["tree_roots"]:
        leaf = (root, 0)
        while not leaf[1]:
            leaf = if_true[leaf[0]]
        text = indexed(root) if dialect.is_vectorised else None
        totals[lists["leaf_targetids"][leaf[0]]].append(text or case((root, 0), 1))
    return totals
