"""Training and predicting on a Dask cluster.

A booster fitted here is the very model that `fit` gives on the same rows in one process.
"""

try:
    import distributed  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        "hornbeam.dask needs Dask and distributed. Install them with: pip install 'hornbeam[dask]'"
    ) from error

from hornbeam.dask._fit import fit
from hornbeam.dask._predict import predict

__all__ = ["fit", "predict"]
