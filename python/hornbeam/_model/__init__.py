"""A fitted model: its predictions, explanations, file and exports. It needs NumPy alone."""

# Pickles of version 0.1.0 call `hornbeam._model._unpickle`.
from hornbeam._model.model import Model, _unpickle

__all__ = ["Model", "_unpickle"]
