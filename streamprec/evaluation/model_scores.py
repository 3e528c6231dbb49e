"""Selection of a model's scoring method, and conversion of its output to a summary's input."""

from typing import Any

import numpy as np

from streamprec.inputs.arrays import Array, to_array
from streamprec.inputs.curve_settings import CurveSettings
from streamprec.inputs.labels import Label, canonicalize, format_value
from streamprec.inputs.matrices import LabeledMatrix
from streamprec.inputs.softmax import compute_softmax_log_odds
from streamprec.summaries.base import BaseState
from streamprec.summaries.class_curves import ClassCurves
from streamprec.summaries.curve import Curve
from streamprec.summaries.top_k import TopK

SCORE_METHODS = ("predict_proba", "decision_function")


def select_method(model: object, state: BaseState) -> str:
    """Return the name of the method of `model` whose output `state` counts."""
    suffix = "_one" if hasattr(model, "predict_one") else ""
    if not issubclass(state.summary_type, Curve | ClassCurves | TopK):
        return f"predict{suffix}"
    # A `TopK` takes either. Like scikit-learn's scorer, it prefers the decision function.
    logits = getattr(state.settings, "logits", hasattr(model, "decision_function"))
    return "decision_function" if logits else f"predict_proba{suffix}"


def check_method(model: object, method: str) -> None:
    if method == "decision_function" and _is_one_vs_one(model):
        raise ValueError(
            "With decision_function_shape='ovo', the model scores pairs of classes, but one score "
            "per class is needed. Set decision_function_shape='ovr'."
        )
    if hasattr(model, method):
        return
    advice = "Pass a function from a chunk of rows to their predictions."
    if method == "decision_function":
        advice = "To use its probabilities, remove logits=True."
    elif method == "predict_proba" and hasattr(model, "decision_function"):
        advice = (
            "To read its decision_function as logits, pass logits=True. For calibrated "
            "probabilities, wrap it in CalibratedClassifierCV."
        )
    raise TypeError(f"This {type(model).__name__} has no {method}. {advice}")


def _is_one_vs_one(model: object) -> bool:
    """With three classes, the shape of the scores does not show that they are for pairs."""
    for name in ("best_estimator_", "_final_estimator"):  # A search, and a pipeline.
        if hasattr(model, name):
            return _is_one_vs_one(getattr(model, name))
    is_pairwise = getattr(model, "decision_function_shape", None) == "ovo"
    return is_pairwise and len(get_model_classes(model) or ()) > 2


def get_model_classes(model: object) -> list[Label] | None:
    """Return the class of each column of scores, or None unless `model` has one list of them."""
    classes = getattr(model, "classes_", None)
    if classes is None or np.ndim(classes[0]):
        return None
    return list(map(canonicalize, classes))


def convert_scores(output: Any, model: Any, state: BaseState) -> object:
    """Convert the output of `predict_proba` or `decision_function` for `state`."""
    if isinstance(output, list) and np.ndim(output[0]) == 2:  # A matrix for each of several labels.
        # A label that was constant in training has one column, which may be for the value 0.
        columns = [
            matrix[:, -1] if matrix.shape[1] > 1 else matrix[:, 0] * (model.classes_[index][0] == 1)
            for index, matrix in enumerate(output)
        ]
        return np.column_stack(columns)
    scores, classes = to_array(output), get_model_classes(model)
    if classes and scores.ndim == 2 and scores.shape[1] != len(classes):
        raise ValueError(
            f"The model has {len(classes):,} classes, but gives {scores.shape[1]:,} scores per row."
        )
    if isinstance(state.settings, CurveSettings):
        return _compute_positive_scores(scores, classes, state.settings)
    if classes is None:
        return scores
    if scores.ndim == 1:  # The softmax of these two columns is the sigmoid of the binary decision.
        scores = np.column_stack([scores / -2.0, scores / 2.0])
    # Column indices need no names, so they also match a multilabel y whose columns have others.
    is_indexed = state.settings.classes is None and classes == list(range(len(classes)))
    return scores if is_indexed else LabeledMatrix(scores, classes)


def _compute_positive_scores(
    scores: Array, classes: list[Label] | None, settings: CurveSettings
) -> Array:
    if classes is None:
        if scores.shape[1:] in ((), (1,)):
            return scores
        classes = list(range(scores.shape[1]))
    if (positive := settings.positive) not in classes:
        raise ValueError(
            f"The model has the classes {format_value(classes)}, but not the positive class "
            f"{format_value(positive)}. Name one of them with positive=."
        )
    index = classes.index(positive)
    if scores.ndim == 1:  # A binary decision function scores the second class.
        return scores if index else -scores
    # A multiclass logit is meaningful only relative to the others in its row.
    return compute_softmax_log_odds(scores.T)[index, :] if settings.logits else scores[:, index]


def convert_river_predictions(predictions: list[Any], state: BaseState) -> list[object]:
    """For a `Curve`, select the positive class's probability. An absent class has 0."""
    if not issubclass(state.summary_type, Curve):
        return predictions
    positive = state.settings.positive
    return [row.get(positive, 0.0) for row in predictions]
