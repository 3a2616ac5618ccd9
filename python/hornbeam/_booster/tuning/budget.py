"""How much work a search and its final fit may take."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    """`rounds` are those of all members together.

    `growth` is the number of training rows for each row that the search sees.
    """

    rounds: int = 1000
    most_members: int = 4
    growth: float = 1.0

    @property
    def stretch(self) -> float:
        """More rows bear a greater total rate before they overfit."""
        return math.sqrt(self.growth)

    @property
    def final_rounds(self) -> float:
        """Small steps and many members mostly average out noise, of which more rows have less."""
        return self.rounds * max(1 / math.sqrt(self.stretch), 0.4)
