"""A fitted model: its predictions, explanations, file and exports. It needs NumPy alone."""

from typing import Any

from hornbeam import _core
from hornbeam._model.model import Model


def _unpickle(data: bytes, *fields: Any) -> Model:
    """Pickles of version 0.1.0 call this by name. See `format_1`."""
    return Model(_core.Model.from_bytes(data)[0], *fields)
