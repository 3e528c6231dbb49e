"""Conversion of scores to predictions: positive where `score >= threshold`."""

import math
from typing import NamedTuple

import numpy as np

from streamprec.inputs.arrays import Array, find_min_max, read_real
from streamprec.inputs.batch import Batch
from streamprec.inputs.columns import Column
from streamprec.inputs.curve_settings import read_logits
from streamprec.inputs.labels import Label, canonicalize, format_value
from streamprec.inputs.scores import read_score_batch
from streamprec.inputs.settings import Settings


class Threshold(NamedTuple):
    """`value` is in the unit of the scores: a probability, or with `logits` any number."""

    value: float
    logits: bool

    def apply(self, scores: Array, is_unused: Array | bool = False) -> Array:
        """Return the flags of the positive scores. Those in the mask `is_unused` may be invalid."""
        low, high = (-math.inf, math.inf) if self.logits else (0.0, 1.0)
        minimum, maximum = find_min_max(scores) if scores.size else (low, high)
        if not low <= minimum <= maximum <= high:
            is_invalid = ~(((scores >= low) & (scores <= high)) | is_unused)
            if is_invalid.any():
                index = np.unravel_index(is_invalid.argmax(), scores.shape)
                raise _create_score_error(int(index[0]), scores[index])
        # A Python float would be rounded to the dtype of the scores, unlike in `Curve.at`.
        return scores >= np.float64(self.value)


def _create_score_error(row: int, score: float) -> ValueError:
    if math.isnan(score):
        return ValueError(f"Row {row} has a NaN or missing score. Drop it, or give it a score.")
    return ValueError(
        f"Row {row} has the score {score!s}, which is not a probability from 0 to 1. For logits, "
        "pass logits=True; in update_many, the threshold is then a logit too, such as 0."
    )


def read_threshold(threshold: object, logits: object) -> Threshold | None:
    if threshold is None:
        if read_logits(logits):
            raise TypeError("logits=True describes the scores for threshold=, such as threshold=0.")
        return None
    value, are_logits = read_real(threshold, "threshold"), read_logits(logits)
    if math.isnan(value) or not (are_logits or 0.0 <= value <= 1.0 or value == math.inf):
        raise ValueError(
            f"threshold must be a probability from 0 to 1, not {format_value(threshold)}. For "
            "logits, pass logits=True."
        )
    return Threshold(value, are_logits)


def _get_binary_classes(settings: Settings) -> tuple[Label, Label]:
    """Return the class that is predicted below a threshold, and the class at or above it."""
    positive, classes = settings.positive, settings.classes or (0, 1)
    if positive is None and (0 in classes or -1 in classes):  # Of 1 and 2, it may well be 2.
        positive = 1
    if len(classes) != 2 or positive not in classes:
        raise ValueError(
            "threshold needs two classes and the one that the scores are for, but the classes are "
            f"{format_value(list(classes))} and positive is {format_value(settings.positive)}. "
            "Pass both to the constructor, as in classes=['ham', 'spam'], positive='spam'. For a "
            "score per class, leave threshold out, or use Multilabel."
        )
    return (classes[1], classes[0]) if positive == classes[0] else (classes[0], classes[1])


def read_thresholded_batch(
    y_true: object, scores: object, w: object, settings: Settings, threshold: Threshold
) -> Batch:
    """Return a flat batch of label pairs, from the scores of the positive class."""
    classes: list[Label] = list(_get_binary_classes(settings))
    batch = read_score_batch(y_true, scores, w, threshold.logits)
    truth, is_unused = batch.truth, False if batch.weights is None else batch.weights == 0
    if not (classes == [0, 1] and _has_binary_integers(truth)):
        codes, values = truth.factorize()
        labels = list(map(canonicalize, values))
        is_ignored = np.array([label in settings.ignore for label in labels], bool).take(codes)
        is_unused = is_ignored | is_unused
        is_unknown = np.array([label not in (*classes, None) for label in labels], bool)
        if (is_invalid := is_unknown.take(codes) & ~is_unused).any():
            row = is_invalid.argmax()
            raise ValueError(
                f"Row {row} has the true label {format_value(labels[codes[row]])}, but threshold "
                f"predicts only {format_value(classes)}. Pass classes= and positive= to the "
                "constructor, or ignore= if it marks padding."
            )
        if settings.classes is None and bool in map(type, labels):
            classes = list(map(bool, classes))
    codes = threshold.apply(batch.pred, is_unused).view(np.uint8)
    has_integer_classes = truth.values is None and classes == [0, 1]
    return batch.with_sides(truth, Column(codes, None if has_integer_classes else classes))


def _has_binary_integers(column: Column) -> bool:
    return column.values is None and 0 <= np.bitwise_or.reduce(column.codes) <= 1
