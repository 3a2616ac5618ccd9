import os
import sys
from pathlib import Path

import pytest
from support import FAMILIES, MODES, ROOT

# The tests that log models must report to no one.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


@pytest.fixture(autouse=True)
def no_figure_outlives_its_test():
    """pyplot's current figure belongs to the process, and the next test would draw on it."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(params=FAMILIES, ids=lambda family: family.estimator.__name__)
def family(request):
    return request.param


@pytest.fixture(params=MODES)
def mode(request):
    return MODES[request.param]


@pytest.fixture(scope="session")
def real_data():
    """The folder of large public tables, which the repository does not hold."""
    folder = Path(os.environ.get("HORNBEAM_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "datasets.json").exists():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"no real data in {folder}; set HORNBEAM_DATA")
    return folder
