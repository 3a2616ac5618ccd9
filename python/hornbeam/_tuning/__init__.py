"""The booster that tunes itself: quick trials choose settings, and one plain fit uses them."""

from hornbeam._tuning.large import is_large
from hornbeam._tuning.recipe import tune

__all__ = ["is_large", "tune"]
