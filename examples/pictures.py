"""Draw the README's pictures of the penguins into docs/images."""

from pathlib import Path

import polars as pl

import hornbeam as hb

here = Path(__file__).resolve().parent
images = here.parent / "docs" / "images"
images.mkdir(parents=True, exist_ok=True)
penguins = pl.read_csv(here / "penguins.csv")

tree = hb.DecisionTreeClassifier().fit(penguins, "species")
hb.plot.tree(tree).figure.savefig(images / "penguins-tree.png", dpi=160)

weighed = penguins.drop_nulls("body_mass_g")
booster = hb.BoosterRegressor(n_estimators=100, learning_rate=0.05, max_depth=3)
ax = hb.plot.shap_summary(booster.fit(weighed, "body_mass_g"), weighed)
ax.set_xlabel("SHAP value: grams of body mass")
ax.figure.savefig(images / "penguins-shap.png", dpi=110)
