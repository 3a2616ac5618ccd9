"""XGBoost's fitted model."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._model.model import Model
from hornbeam._porting.results import contributions, split_totals, squeezed
from hornbeam._porting.settings import check_honoured, refusal
from hornbeam._porting.training import Array, n_rounds, only_rounds
from hornbeam.xgboost._data import DMatrix
from hornbeam.xgboost._file import loss_of, read_loss, read_text, with_entries
from hornbeam.xgboost._settings import as_dict

_IMPORTANCES = ("weight", "gain", "cover", "total_gain", "total_cover")
# What early stopping adds to a Booster, and to the attributes in its file.
_BEST = {"best_iteration": int, "best_score": float}


class Booster:
    """The trees that `train` returns, or that a file of XGBoost's holds.

    After early stopping it has `best_iteration` and `best_score`, and keeps the later rounds.
    """

    _model: Model | None
    _params: dict[str, Any]
    # The objective that the trees were last fitted under, and its own settings.
    _loss: dict[str, Any]
    best_iteration: int
    best_score: float

    def __init__(self, params: Any = None, cache: Any = None, model_file: Any = None) -> None:
        self._params, self._loss, self._model = {}, {}, None
        if model_file is not None:
            self.load_model(model_file)
        self._params = as_dict(params)

    @property
    def model_(self) -> Model:
        """The trees as a `hornbeam.Model`."""
        if self._model is None:
            raise ValueError(
                "this Booster has no trees yet. It gets them when training ends, so a callback "
                "cannot read them, or from load_model."
            )
        return self._model

    @property
    def feature_names(self) -> list[str] | None:
        """The names of the features, if they have any."""
        schema = self.model_._schema
        return schema.names if schema.named else None

    def num_boosted_rounds(self) -> int:
        """Count the rounds."""
        return n_rounds(self.model_)

    def num_features(self) -> int:
        """Count the features."""
        return self.model_.n_features_in_

    def predict(
        self,
        data: DMatrix,
        *,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        iteration_range: tuple[int, int] = (0, 0),
        strict_shape: bool = False,
        **others: Any,
    ) -> Array:
        """Predict values, probabilities, raw scores, leaves or SHAP values, in 32 bits."""
        unusual = {"approx_contribs": (False,), "pred_interactions": (False,)}
        check_honoured(others, ("validate_features", "training"), unusual)
        if not isinstance(data, DMatrix):
            raise TypeError("data must be a DMatrix. For an array or a table, use inplace_predict.")
        model, rows = self._rounds(*iteration_range), data._rows()
        n_jobs = n if (n := int(self._params.get("n_jobs", 0))) > 0 else None
        found: Array
        if pred_leaf:
            found = model.apply(rows.X, n_jobs=n_jobs)
            if strict_shape:
                found = found.reshape(len(found), n_rounds(model), -1, 1)
        else:
            found = model.predict_raw(rows.X, n_jobs=n_jobs).reshape(-1, model._native.n_outputs)
            if rows.margin is not None:
                found = found - model._native.base_scores + rows.margin.reshape(found.shape)
            if pred_contribs:
                found = contributions(model, rows.X, found, n_jobs)
            elif not output_margin:
                # Of two classes, this keeps the second.
                found = model._native.respond(found)[:, -found.shape[1] :]
                if self._loss["objective"] == "multi:softmax":
                    found = found.argmax(axis=1, keepdims=True)
        return (found if strict_shape else squeezed(found)).astype(np.float32)

    def inplace_predict(
        self,
        data: Any,
        *,
        predict_type: str = "value",
        missing: float = np.nan,
        base_margin: Any = None,
        **options: Any,
    ) -> Array:
        """Predict from an array or a table. `predict_type` is "value" or "margin"."""
        check_honoured({"predict_type": predict_type}, (), {"predict_type": ("value", "margin")})
        rows = DMatrix(data, missing=missing, base_margin=base_margin)
        return self.predict(rows, output_margin=predict_type == "margin", **options)

    def get_score(self, *, importance_type: str = "weight") -> dict[str, float]:
        """Return the importance of each feature that is split on."""
        counts, scores = split_totals(self.model_, None), self._importances(importance_type)
        names = self.feature_names or [f"f{at}" for at in range(len(counts))]
        return {names[at]: float(scores[at]) for at in np.flatnonzero(counts)}

    def get_fscore(self) -> dict[str, float]:
        """Count the splits on each feature."""
        return self.get_score()

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Write XGBoost's format: JSON if the name ends in `.json`, and otherwise UBJSON."""
        is_json = os.fspath(fname).endswith(".json")
        _core.write_file(os.fspath(fname), bytes(self.save_raw("json" if is_json else "ubj")))

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        """Return what `save_model` would write, as "json" or "ubj"."""
        check_honoured({"raw_format": raw_format}, (), {"raw_format": ("ubj", "json")})
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, f"model.{raw_format}")
            self.model_.to_xgboost(path, allow_rounding=True)
            data = path.read_bytes()
        best = {k: v for k, v in vars(self).items() if k in _BEST}
        return bytearray(with_entries(data, raw_format == "json", self._loss, best))

    def load_model(self, fname: str | os.PathLike[str] | bytes | bytearray) -> None:
        """Read XGBoost's format, from a file or from bytes."""
        data = bytes(fname) if isinstance(fname, bytes | bytearray) else Path(fname).read_bytes()
        core, label_types = _core.from_xgboost(data, True, False)
        classes = None if core.n_classes is None else np.arange(core.n_classes)
        self._model = Model(core, classes, label_types=label_types)
        self._loss, replaced = read_loss(data), loss_of(self._params)
        self._params = {k: v for k, v in self._params.items() if k not in replaced}
        for name, kind in _BEST.items():
            vars(self).pop(name, None)
            if (value := read_text(data, name)) is not None:
                setattr(self, name, kind(value))

    def __getitem__(self, rounds: int | slice) -> "Booster":
        chosen = range(self.num_boosted_rounds())[rounds]
        chosen = range(chosen, chosen + 1) if isinstance(chosen, int) else chosen
        if chosen.step != 1:
            raise refusal("a slice with a step", "Take consecutive rounds.")
        part = Booster(self._params)
        part._model = only_rounds(self.model_, chosen.start, chosen.stop)
        part._loss = self._loss
        return part

    def _continued_with(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The parameters of further rounds. Another objective does not inherit this one's."""
        params = self._params | dict(given)
        if params.get("objective") in (None, self._loss["objective"]):
            return self._loss | params
        return {k: v for k, v in self._loss.items() if k == "num_class"} | params

    def _rounds(self, start: int, stop: int) -> Model:
        total = self.num_boosted_rounds()
        if not 0 <= start <= (stop or total) <= total:
            raise ValueError(f"iteration_range must lie within (0, {total}), not {(start, stop)}.")
        return only_rounds(self.model_, start, stop or total)

    def _importances(self, kind: str) -> Array:
        if kind not in _IMPORTANCES:
            raise ValueError(f"importance_type must be one of {_IMPORTANCES}, not {kind!r}.")
        counts = split_totals(self.model_, None)
        if kind == "weight":
            return counts
        totals = split_totals(self.model_, kind.removeprefix("total_"))
        return totals if kind.startswith("total_") else totals / np.maximum(counts, 1)
