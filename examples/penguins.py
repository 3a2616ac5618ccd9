"""Tell three species of penguin apart, from a table with text columns and missing values."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from sklearn.metrics import accuracy_score, log_loss

import hornbeam as hb

penguins = pl.read_csv(Path(__file__).with_name("penguins.csv"))
is_test = pl.int_range(pl.len()) % 4 == 0
train, test = penguins.filter(~is_test), penguins.filter(is_test)

model = hb.BoosterClassifier().fit(train, "species")

print(f"Trained on {train.height} penguins, and chose {model.settings_['n_estimators']} rounds.")
print(
    f"Accuracy on {test.height} others: {accuracy_score(test['species'], model.predict(test)):.3f}"
)
print(f"Log loss: {log_loss(test['species'], model.predict_proba(test)):.3f}")

print("Share of the gain:")
importances = zip(model.feature_importances_, model.feature_names_in_, strict=True)
for share, name in sorted(importances, reverse=True):
    print(f"  {name:18} {share:.3f}")

with TemporaryDirectory() as folder:
    path = Path(folder, "penguins.hornbeam")
    model.save(path)
    species = hb.Model.load(path).predict(test.head(1))[0]
    print(f"Saved in {path.stat().st_size:,} bytes. Reloaded, it calls the first one {species}.")
