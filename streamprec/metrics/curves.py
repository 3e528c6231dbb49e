"""Measures of a curve. `weights` has a row of negatives and one of positives, by rising score."""

import math

import numpy as np

from streamprec.counts.summation import sum_products
from streamprec.inputs.arrays import Floats
from streamprec.metrics import measures
from streamprec.metrics.intervals import Interval, compute_ratio_interval
from streamprec.metrics.measures import divide

_EPSILON = float(np.finfo(np.float64).eps)
_MIN_ROWS_FOR_DELONG = 20


def accumulate_counts(weights: Floats) -> Floats:
    """Return the fp and the tp of a threshold at each point, the highest first."""
    counts: Floats = weights[:, ::-1].cumsum(axis=1)
    return counts


def compute_precision_recall(weights: Floats) -> tuple[Floats, Floats]:
    fp, tp = accumulate_counts(weights)
    counts = tp, fp, tp[-1:] - tp, 0.0
    return divide(*measures.precision(*counts), 0.0), divide(*measures.recall(*counts), 0.0)


def average_precision(weights: Floats) -> float:
    negatives, positives = weights[0, ::-1], weights[1, ::-1]
    steps = (positives > 0.0).nonzero()[0]  # The recall changes only at these points.
    if not len(steps):
        return math.nan
    increments = positives[steps]
    tp, fp = np.add.accumulate(increments), np.add.accumulate(negatives)[steps]
    numerator, denominator = measures.precision(tp, fp, 0.0, 0.0)
    return min(sum_products(increments, numerator / denominator) / tp.item(-1), 1.0)


def roc_auc(weights: Floats) -> float:
    negatives, positives = weights[0], weights[1]
    cumulative, positive_total = np.add.accumulate(negatives), float(np.add.reduce(positives))
    if not (positive_total and cumulative.item(-1)):
        return math.nan
    pair_weight = positive_total * cumulative.item(-1)
    if not 1e-200 < pair_weight < 1e200:  # Normalize, to avoid overflow and underflow.
        return roc_auc(np.array([negatives / cumulative[-1], positives / positive_total]))
    tied_weight = sum_products(positives, negatives)
    return min((sum_products(positives, cumulative) - tied_weight / 2.0) / pair_weight, 1.0)


def compute_auc_interval(weights: Floats, z: float) -> Interval:
    """Return DeLong's interval for the ROC AUC, on the logit scale. `weights` are row counts."""
    auc, minority_count = roc_auc(weights), float(weights.sum(axis=1).min())
    if not minority_count:
        return 0.0, 1.0
    misranked_rows = minority_count * min(auc, 1.0 - auc)
    is_estimable = minority_count >= _MIN_ROWS_FOR_DELONG and misranked_rows >= 1.0
    if not (is_estimable and (variance := _compute_delong_variance(weights, auc))):
        # DeLong's estimate is unreliable or 0. For any distribution of the scores, the variance
        # is at most auc * (1 - auc) / minority_count, which is that of a proportion.
        return compute_ratio_interval(auc * minority_count, minority_count, z)
    radius = z * math.sqrt(variance) / (auc * (1.0 - auc))
    odds_ratio = math.exp(-radius)
    low = auc * odds_ratio / (auc * odds_ratio + 1.0 - auc)
    return low, auc / (auc + (1.0 - auc) * odds_ratio)


def _compute_delong_variance(weights: Floats, auc: float) -> float:
    totals = weights.sum(axis=1, keepdims=True)
    # The fraction of each class that scores below each point. A tie counts half.
    negatives_below, positives_below = (weights.cumsum(axis=1) - weights / 2.0) / totals
    deviations = np.array([1.0 - positives_below, negatives_below]) - auc
    return float(np.vdot(deviations**2, weights / (totals * (totals - 1.0))))


def compute_probabilities(scores: Floats, logits: bool) -> Floats:
    """Return the probability that each score gives to the negative and to the positive class."""
    if not logits:
        return np.array([1.0 - scores, scores])
    with np.errstate(over="ignore", under="ignore"):
        probabilities: Floats = 1.0 / (1.0 + np.exp([scores, -scores]))
    return probabilities


def compute_log_losses(probabilities: Floats) -> Floats:
    return -np.log(np.clip(probabilities, _EPSILON, 1.0 - _EPSILON))


def log_loss(weights: Floats, probabilities: Floats) -> float:
    return _compute_weighted_mean(compute_log_losses(probabilities), weights)


def brier(weights: Floats, probabilities: Floats) -> float:
    return _compute_weighted_mean(probabilities[::-1] ** 2, weights)


def calibration(weights: Floats, probabilities: Floats, bins: int) -> tuple[Floats, Floats, Floats]:
    bin_indices = np.linspace(0.0, 1.0, bins + 1)[1:-1].searchsorted(probabilities[1])
    point_weights = weights[0] + weights[1]
    total = np.bincount(bin_indices, point_weights)
    expected = np.bincount(bin_indices, point_weights * probabilities[1])
    observed = np.bincount(bin_indices, weights[1])
    used = total.nonzero()[0]
    return expected[used] / total[used], observed[used] / total[used], total[used].astype(float)


def calibration_error(predicted: Floats, observed: Floats, bin_weights: Floats) -> float:
    return _compute_weighted_mean(np.abs(predicted - observed), bin_weights)


def compute_mean_costs(weights: Floats, fp_cost: float, fn_cost: float) -> Floats:
    """Return the cost per row of predicting no positive, then of each threshold, highest first."""
    fp = np.append(0.0, weights[0, ::-1].cumsum())
    fn = np.append(0.0, weights[1].cumsum())[::-1]
    costs: Floats = (fp_cost * fp + fn_cost * fn) / (weights.sum() or math.nan)
    return costs


def find_best_point(
    objective: Floats, constraint: Floats, minimum: float, thresholds: Floats
) -> tuple[float, float]:
    """Maximize `objective` where `constraint >= minimum`. Ties go to the higher `constraint`."""
    feasible = (constraint >= minimum).nonzero()[0]
    if not len(feasible):
        return 0.0, math.inf
    tied = feasible[objective[feasible] == objective[feasible].max()]
    point = tied[constraint[tied].argmax()]
    return objective.item(point), thresholds.item(point)


def _compute_weighted_mean(values: Floats, weights: Floats) -> float:
    total = weights.sum()
    return float(np.vdot(values, weights / total)) if total else math.nan
