"""The booster and the ranker: their settings, their losses and their calls to the core."""
