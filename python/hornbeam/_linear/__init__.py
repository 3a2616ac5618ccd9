"""Linear models: least squares, generalised linear models, penalties and gradient descent."""
