"""How much work a search and its final fit may take."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    """What an effort allows.

    Attributes
    ----------
    rounds : int
        Those of all the members of the final fit together.
    most_members, mixed : int
        So many members are chosen among the candidates, and any further ones repeat them.
    fewest_folds, first_folds, most_folds : int
        Every trial runs on the first folds. A short one goes on to the others.
    candidates : tuple of str
        The names of those that may be tried.
    fineness : int
        Every trial takes at least so many steps for each usual one.
    least_share : float
        The share of its rounds that the final fit keeps on large data, however noisy that is.
    growth : float
        The number of training rows for each row that the search sees.
    signal_to_noise : float
        The loss that the best trial takes off the constant's, over the loss that it leaves.
    """

    rounds: int
    most_members: int
    mixed: int
    fewest_folds: int
    first_folds: int
    most_folds: int
    candidates: tuple[str, ...]
    fineness: int = 1
    least_share: float = 1.0
    growth: float = 1.0
    signal_to_noise: float = math.inf

    @property
    def stretch(self) -> float:
        """More rows bear a greater total rate before they overfit."""
        return math.sqrt(self.growth)

    @property
    def full_rounds(self) -> float:
        """Small steps and many members mostly average out noise, of which more rows have less."""
        return self.rounds * max(1 / math.sqrt(self.stretch), 0.4)

    @property
    def final_rounds(self) -> float:
        """Where the loss is mostly noise that no model removes, small steps gain little of it."""
        share = max(self.signal_to_noise, 1 / self.growth, self.least_share)
        return self.full_rounds * min(share, 1)


_ALWAYS = ("symmetric", "cautious", "plain", "shared", "shallow", "apart")
_USUAL = (*_ALWAYS, "deep", "forest", "greedy")
BUDGETS = {
    "quick": Budget(100, 1, 1, 1, 1, 1, _ALWAYS),
    "normal": Budget(1000, 4, 4, 1, 2, 10, _USUAL, least_share=0.3),
    "best": Budget(10_000, 12, 6, 5, 5, 10, (*_USUAL, "random", "additive"), fineness=3),
}
