"""The measures of scores in a `Scorer`, with the conventions of scikit-learn's scorers."""

import sys
from collections.abc import Iterable, Mapping

import numpy as np

from streamprec.evaluation.model_scores import get_model_classes
from streamprec.evaluation.predictions import PredictionBatch
from streamprec.inputs.arrays import get_column_names, get_shape, to_array
from streamprec.inputs.class_scores import ClassSettings, read_class_rows
from streamprec.inputs.column_names import name_columns
from streamprec.inputs.labels import format_value
from streamprec.inputs.matrices import LabeledMatrix, ScoreMatrix, is_flat
from streamprec.inputs.settings import Settings
from streamprec.metrics import curves
from streamprec.summaries.base import BaseState
from streamprec.summaries.class_curves import ClassCurves
from streamprec.summaries.curve import Curve
from streamprec.summaries.curve_state import CurveState
from streamprec.summaries.summary import AnySummary

SCORE_MEASURES = (
    "roc_auc",
    "average_precision",
    "neg_log_loss",
    "neg_brier",
    "neg_calibration_error",
)
MULTICLASS_LOSSES = ("log_loss", "brier")


def select_score_template(
    measure: str, average: str | None, keywords: Mapping[str, object], model: object, y: object
) -> tuple[AnySummary, dict[str, object]]:
    """Return the summary for a measure of scores, and the settings that the model implies."""
    classes, is_multilabel = get_model_classes(model) or [], not is_flat(get_target_shape(y))
    is_multiclass = len(classes) > 2 and not is_multilabel
    if "positive" in keywords:
        is_per_class = bool(average)  # `ClassCurves` then rejects `positive`.
    elif measure == "roc_auc" and len(classes) == 2 and not is_multilabel:
        is_per_class = "classes" in keywords  # Even "roc_auc_ovr" ranks only the second column.
    elif measure in MULTICLASS_LOSSES:
        # Also for two classes, because `sum_multiclass_loss` is faster than a `Curve`.
        is_per_class = bool(classes) or is_multilabel
    else:
        is_per_class = bool(average) or is_multiclass or is_multilabel
    needs_positive = measure == "calibration_error" or (measure == "roc_auc" and is_multiclass)
    if needs_positive and is_per_class and not average:
        advice = " For the mean over the classes, pass the average 'macro' or 'weighted'."
        raise ValueError(
            f"{measure} scores one class, but the model has {format_value(classes)}. Name one with "
            f"positive=.{advice if measure == 'roc_auc' else ''}"
        )
    # scikit-learn's "roc_auc" and "average_precision" prefer the decision function, and its
    # "roc_auc_ovr" uses probabilities. It has no scorer for one of three or more classes.
    if measure == "roc_auc":
        prefers_decision = not (is_multiclass or (average and hasattr(model, "predict_proba")))
    else:
        prefers_decision = measure == "average_precision" and (is_per_class or not is_multiclass)
    logits = prefers_decision and hasattr(model, "decision_function")
    # The rows of a fold fit in memory, so no score is binned.
    settings: dict[str, object] = {"logits": logits, "max_points": sys.maxsize}
    if is_per_class:
        return ClassCurves(), settings
    if measure != "average_precision":  # Its default positive class is 1, as its pos_label is.
        settings["positive"] = classes[-1] if classes else 1
    return Curve(), settings


def binarize_truth(batch: PredictionBatch, settings: Settings) -> PredictionBatch:
    """Convert true labels to a multilabel matrix, for which `ClassCurves` applies no softmax."""
    y_true, y_pred, w = batch
    if not is_flat(get_target_shape(y_true)):
        return batch
    matrix = ScoreMatrix(y_pred, settings, axis=1)
    rows = matrix.pair_with_labels(y_true, w)
    settings.check_truths(rows.drop_zero_weights().truth)
    codes, labels = rows.truth.factorize()
    is_counted = np.array([label is not None for label in settings.resolve_classes(labels)])[codes]
    flags = rows.pred[:, np.newaxis] == np.arange(matrix.width)
    weights = rows.weights
    if not is_counted.all():
        weights = is_counted * (1.0 if weights is None else weights)
    return LabeledMatrix(flags, list(matrix.names or range(matrix.width))), y_pred, weights


def check_binary_truth(state: BaseState) -> None:
    """Raise if a curve whose positive class was inferred has counted a third class."""
    if isinstance(state, CurveState) and len(state.seen_labels) > 2:
        raise ValueError(
            f"y has the classes {format_value(state.seen_labels)}, but the scores are for two. If "
            "one is padding, pass ignore=[label]. For one class against the rest, pass positive=."
        )


def get_target_shape(y: object) -> tuple[int, ...]:
    if isinstance(y, list | tuple) and y and isinstance(y[0], list | tuple | np.ndarray):
        return len(y), *np.shape(y[0])
    return get_shape(y)


def reverse_columns(batch: PredictionBatch, settings: Settings) -> PredictionBatch:
    """Make a `TopK` give ties to the last of three or more classes, as scikit-learn does."""
    y_true, y_pred, weights = batch
    scores = to_array(y_pred)
    if (width := scores.shape[1]) > 2:
        columns = name_columns(width, get_column_names(y_pred), settings) or list(range(width))
        y_pred = LabeledMatrix(scores[:, ::-1], columns[::-1])
    return y_true, y_pred, weights


def sum_multiclass_loss(
    measure: str, settings: ClassSettings, batches: Iterable[PredictionBatch]
) -> tuple[float, float]:
    """Return the weighted sum of the rows' losses, and their weight. No curve needs sorting."""
    loss_sum = total = 0.0
    for y_true, y_pred, w in batches:
        batch = read_class_rows(y_true, y_pred, w, settings, None)
        weights = batch.truth.counts * (1.0 if batch.weights is None else batch.weights)
        is_true, probabilities = batch.truth.cells, batch.pred.cells.astype(np.float64, copy=False)
        if settings.logits:
            probabilities = curves.compute_probabilities(probabilities, logits=True)[1]
        if measure == "log_loss":
            if not is_flat(get_target_shape(y_true)) or (is_true.sum(axis=0) > 1).any():
                raise ValueError(
                    "neg_log_loss needs one true class per row, but y is multilabel. Use "
                    "Scorer('neg_brier'), or for a one-hot y, pass y.argmax(1)."
                )
            losses = curves.compute_log_losses((probabilities * is_true).sum(axis=0))
        else:
            sum_columns = np.nansum if settings.ignore_values else np.sum
            losses = sum_columns(np.square(probabilities - is_true), axis=0)
            # With two classes, scikit-learn halves it to equal the binary Brier score.
            losses /= 2 if len(is_true) < 3 else 1
        loss_sum, total = loss_sum + float(losses @ weights), total + float(weights.sum())
    return loss_sum, total
