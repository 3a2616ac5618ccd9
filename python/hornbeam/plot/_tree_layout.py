"""Places a binary tree's nodes side by side, as close as their widths allow."""

from collections.abc import Mapping


def centres(
    lefts: Mapping[int, int], widths: Mapping[int, float], gap: float, least_fork: float
) -> dict[int, float]:
    """Each node's centre, with the root at 0 and every parent midway between its children.

    `lefts` holds each split's left child, which has a higher number. The right child is the next.
    As in Reingold and Tilford's method, two subtrees are pushed together until their outlines
    are `gap` apart at some depth.
    """
    # A subtree's lowest and highest reach at each of its depths, from its root's centre.
    outlines: dict[int, list[tuple[float, float]]] = {}
    half_forks = {}
    for node in sorted(widths, reverse=True):
        outline = [(-widths[node] / 2, widths[node] / 2)]
        if node in lefts:
            left, right = outlines.pop(lefts[node]), outlines.pop(lefts[node] + 1)
            needed = max(high - low for (_, high), (low, _) in zip(left, right, strict=False))
            half = half_forks[node] = max(needed + gap, least_fork) / 2
            for depth in range(max(len(left), len(right))):
                low = left[depth][0] - half if depth < len(left) else right[depth][0] + half
                high = right[depth][1] + half if depth < len(right) else left[depth][1] - half
                outline.append((low, high))
        outlines[node] = outline
    placed = {0: 0.0}
    for node in sorted(lefts):
        placed[lefts[node]] = placed[node] - half_forks[node]
        placed[lefts[node] + 1] = placed[node] + half_forks[node]
    return placed
