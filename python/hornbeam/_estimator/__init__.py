"""What the estimators share: their base classes, staged prediction, saving and loading."""
