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
    growth : float
        The number of training rows for each row that the search sees.
    """

    rounds: int
    most_members: int
    mixed: int
    fewest_folds: int
    first_folds: int
    most_folds: int
    candidates: tuple[str, ...]
    fineness: int = 1
    growth: float = 1.0

    @property
    def stretch(self) -> float:
        """More rows bear a greater total rate before they overfit."""
        return math.sqrt(self.growth)

    @property
    def final_rounds(self) -> float:
        """Small steps and many members mostly average out noise, of which more rows have less."""
        return self.rounds * max(1 / math.sqrt(self.stretch), 0.4)


_ALWAYS = ("symmetric", "cautious", "plain", "shared", "shallow", "apart")
BUDGETS = {
    "quick": Budget(100, 1, 1, 1, 1, 1, _ALWAYS),
    "normal": Budget(1000, 4, 4, 1, 2, 10, (*_ALWAYS, "deep", "forest")),
    "best": Budget(10_000, 12, 6, 5, 5, 10, (*_ALWAYS, "deep", "forest", "random", "additive"), 3),
}
