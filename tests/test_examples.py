"""Every example that a reader might copy runs."""

import doctest
import re
import runpy
import shutil

import polars as pl
import pytest
from support import ROOT

import hornbeam as hb

PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# The files that the guides tell a reader to download, and our copies of their columns.
DOWNLOADS = {
    "bike-sharing-dataset.csv": "raw/bike_sharing",
    "coffee_analysis.csv": "raw/coffee_ratings",
    "cs-training.csv": "arena/give_me_credit",
    "diamonds.csv": "diamonds",
    "rotterdam.csv": "survival/rotterdam",
}


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def blocks(page):
    return PYTHON_BLOCK.findall(page.read_text(encoding="utf-8"))


# MLflow and shap warn of their own code.
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:shap")
@pytest.mark.filterwarnings("ignore::DeprecationWarning:mlflow")
@pytest.mark.filterwarnings("ignore:.*Any type hint is inferred:UserWarning")
@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, request, tmp_path):
    code = "\n".join(blocks(page))
    for name, copy in DOWNLOADS.items():
        if f'"{name}"' in code:
            folder = request.getfixturevalue("real_data")
            pl.read_parquet(folder / f"{copy}.parquet").write_csv(name)
    is_guide = page.parent.name == "guides"
    if is_guide:
        shutil.rmtree("examples")  # Its reader may have no clone.
    exec(compile(code, page.name, "exec"), {})
    if is_guide:
        shown = re.findall(r"\]\(images/(.+?)\)", page.read_text(encoding="utf-8"))
        assert set(shown) == {path.name for path in tmp_path.glob("*.png")}


@pytest.mark.parametrize("name", [name for name in hb.__all__ if not name.startswith("_")])
def test_docstring_examples(name):
    runner, subject = doctest.DocTestRunner(), getattr(hb, name)
    # The finder passes over what a package takes from its own modules.
    parts = [getattr(subject, each) for each in getattr(subject, "__all__", ())]
    for part in [subject, *parts]:
        for test in doctest.DocTestFinder().find(part, globs={}):
            runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0


def test_penguins(capsys):
    runpy.run_path("examples/penguins.py")
    accuracy = re.search(r"Accuracy on 86 others: (\S+)", capsys.readouterr().out)
    assert float(accuracy[1]) > 0.93


def test_car_insurance(monkeypatch):
    monkeypatch.setattr("sys.argv", ["car_insurance.py"])
    example = runpy.run_path("examples/car_insurance.py")
    loss = dict(example["comparison"]["model", "loss"].iter_rows())
    # The planted interaction is what the trees can find and the GLM cannot.
    assert max(loss["booster"], loss["pruned tree"]) < loss["GLM"] < loss["flat rate"]

    example["simulate"](2000).write_parquet("policies.parquet")
    monkeypatch.setattr("sys.argv", ["car_insurance.py", "policies.parquet"])
    assert runpy.run_path("examples/car_insurance.py")["table"].height == 2000
