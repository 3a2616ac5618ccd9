"""The model that a plot is of, and its outputs."""

from hornbeam import _core
from hornbeam._estimator.trees import TreeEstimator
from hornbeam._model.model import Model
from hornbeam._model.reasons import output_position

_RAW_SCALES = {
    "Logistic": "log odds",
    "Labels": "log odds",
    "Logit": "log odds",
    "OneAgainstRest": "log odds",
    "Softmax": "raw score",
    "Hinge": "raw score",
    "Log": "log of the prediction",
}


def model_of(subject: object) -> Model:
    """The trees of a fitted estimator, or the model itself."""
    if isinstance(subject, TreeEstimator):
        return subject._model
    if not isinstance(subject, Model):
        raise TypeError(
            "model must be one of hornbeam's fitted tree estimators or a hornbeam.Model, "
            f"not {type(subject).__name__}."
        )
    return subject


def class_names(model: Model) -> list[str]:
    """The classes as text. A regression has none."""
    return [] if model._classes is None else [str(label) for label in model._classes]


def output_names(model: Model) -> list[str]:
    """A name for each raw score. The one score of two classes is that of the second."""
    n_outputs = model._native.n_outputs
    return class_names(model)[-n_outputs:] or [f"output {at}" for at in range(n_outputs)]


def choose_output(model: Model, output: object) -> int:
    """The position of a class given by its label, or of a regression's output."""
    return output_position(model._classes, model._native.n_outputs, output, "output")


def raw_scale(model: Model, output: int) -> str:
    """What one of the raw scores measures."""
    is_classifier = model._classes is not None
    plain = "probability" if is_classifier else "prediction"
    scale = _RAW_SCALES.get(_core.link_name(model._native), plain)
    if is_classifier or model._native.n_outputs > 1:
        return f"{scale} of {output_names(model)[output]}"
    return scale
