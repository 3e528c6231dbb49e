"""Reference measures in exact fractions, computed from the rows without any library code."""

import math
import random
from fractions import Fraction

MEASURES = [
    "precision",
    "recall",
    "f1",
    "fbeta",
    "jaccard",
    "fowlkes_mallows",
    "goodness",
    "specificity",
]
BETA = {"fbeta": {"beta": 2}, "goodness": {"beta": 2}}


def generate_labels(seed, row_count, labels="abcd", extra="z", weights=(1,), abstain=0.0):
    """Return random (y_true, y_pred, weight) rows. The `extra` labels occur only in `y_pred`."""
    rng = random.Random(seed)
    rows = []
    for _ in range(row_count):
        y_true = rng.choice(labels)
        y_pred = y_true if rng.random() < 0.5 else rng.choice([*labels, *extra])
        if rng.random() < abstain:
            y_pred = None
        rows.append((y_true, y_pred, rng.choice(weights)))
    return rows


def compute_confusion_cells(rows, label):
    """Return tp, fp, fn and tn for `label`."""
    tp = fp = fn = tn = Fraction(0)
    for y_true, y_pred, weight in rows:
        if y_true == label and y_pred == label:
            tp += Fraction(weight)
        elif y_pred == label:
            fp += Fraction(weight)
        elif y_true == label:
            fn += Fraction(weight)
        else:
            tn += Fraction(weight)
    return tp, fp, fn, tn


def compute_counts(rows):
    """Return (tp, fp, support) for each label that occurs in a row with a nonzero weight."""
    labels = {label for y_true, y_pred, weight in rows if weight for label in (y_true, y_pred)}
    counts = {}
    for label in labels - {None}:
        tp, fp, fn, _ = compute_confusion_cells(rows, label)
        counts[label] = (float(tp), float(fp), float(tp + fn))
    return counts


def compute_measure(measure, tp, fp, fn, tn, zero_division):
    def divide(numerator, denominator):
        return numerator / denominator if denominator else zero_division

    precision = divide(tp, tp + fp)
    recall = divide(tp, tp + fn)
    values = {
        "precision": precision,
        "recall": recall,
        "f1": divide(2 * tp, 2 * tp + fn + fp),
        "fbeta": divide(5 * tp, 5 * tp + 4 * fn + fp),
        "jaccard": divide(tp, tp + fp + fn),
        "fowlkes_mallows": math.sqrt(precision * recall),
        "goodness": (2 * precision + recall) / 3,
        "specificity": divide(tn, tn + fp),
    }
    return float(values[measure])


def select_labels(rows, average, over):
    if isinstance(over, list):
        return over
    labels = {y_true for y_true, _, _ in rows}
    if over == "seen" or average == "micro":
        labels |= {y_pred for _, y_pred, _ in rows if y_pred is not None}
    return sorted(labels)


def compute_score(rows, measure, average, over="truth", zero_division=0.0):
    labels = select_labels(rows, average, over)
    cells = {label: compute_confusion_cells(rows, label) for label in labels}
    if average == "micro":
        pooled_cells = map(sum, zip(*cells.values()))
        return compute_measure(measure, *pooled_cells, zero_division)
    values = {label: compute_measure(measure, *cells[label], zero_division) for label in labels}
    if average == "none":
        return values
    weights = {
        label: tp + fn if average == "weighted" else 1
        for label, (tp, _, fn, _) in cells.items()
        if not math.isnan(values[label])
    }
    total_weight = sum(weights.values())
    if not total_weight:
        return zero_division
    return float(sum(values[label] * weight for label, weight in weights.items()) / total_weight)
