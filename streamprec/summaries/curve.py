"""The summary of a true label and a score per row, which has every threshold at once."""

import math
from collections.abc import Iterable
from typing import Any, Literal, Never

import numpy as np

from streamprec.counts.cells import Cells
from streamprec.inputs.arrays import Floats, read_real
from streamprec.inputs.curve_settings import DEFAULT_POSITIVE, MAX_POINTS, CurveSettings
from streamprec.inputs.labels import Label, format_value
from streamprec.inputs.name_suggestions import check_keywords
from streamprec.inputs.scores import to_ranks, to_scores
from streamprec.inputs.settings import Settings
from streamprec.inputs.weights import UNIT_WEIGHT
from streamprec.metrics import curves
from streamprec.metrics.averaging_policy import IN_SCOPE
from streamprec.metrics.intervals import Interval
from streamprec.metrics.signatures import CurveMeasure, LabelMeasure
from streamprec.reporting.query import Query
from streamprec.summaries.accumulator import Accumulator, AccumulatorState
from streamprec.summaries.cell_queries import evaluate_cells
from streamprec.summaries.curve_state import CurveState
from streamprec.summaries.decorators import measure
from streamprec.summaries.locking import lock_for_read
from streamprec.summaries.summary import Summary

_MAX_BINS = 1_000_000


class Curve(Summary[CurveMeasure], kind="curve"):
    """Counts (truth, score) pairs for `positive` against the rest, to choose a threshold later.

    Parameters
    ----------
    positive
        The class that the scores are for. Left at 1, it allows one other class.
    logits
        Whether scores may be any numbers, rather than probabilities.
    ignore
        True labels whose rows are dropped.
    max_points
        The maximum number of exact scores. Beyond that it puts neighbours in bins, but never
        so that the ROC AUC could move by more than 0.0002, or the average precision by 0.001.

    >>> curve = Curve()
    >>> curve.update_many([1, 0, 1, 0], [0.9, 0.8, 0.7, 0.1])
    >>> round(curve.average_precision(), 3), curve.roc_auc()
    (0.833, 0.75)
    >>> curve
    <Curve: total 4, 2 of the class 1, AP 0.833, AUC 0.750; exact>
    """

    __slots__ = ()

    state_type = CurveState
    _state: CurveState

    def __init__(
        self,
        *,
        positive: Label = DEFAULT_POSITIVE,
        logits: bool = False,
        ignore: Iterable[Label] = (),
        max_points: int = MAX_POINTS,
        **unknown: Never,
    ) -> None:
        check_keywords(unknown, ("positive", "logits", "ignore", "max_points"))
        self._create_state(CurveSettings(positive, logits, ignore, max_points))

    def update(self, y_true: Label, score: object, w: float = UNIT_WEIGHT) -> None:
        """Count one pair.

        >>> curve = Curve(positive="spam")
        >>> curve.update("spam", 0.83)
        >>> curve.total
        1.0
        """
        super().update(y_true, score, w)

    def update_many(self, y_true: object, scores: object, w: object = None) -> None:
        """Count a batch, all or nothing. From `predict_proba`, pass the positive class's column.

        >>> curve = Curve(logits=True)
        >>> curve.update_many([True, False], [2.5, -4.0])
        >>> curve.roc_auc()
        1.0
        """
        super().update_many(y_true, scores, w)

    def revert(self, y_true: Label, score: object, w: float = UNIT_WEIGHT) -> None:
        """Undo one `update`. A curve that has put scores in bins keeps its bins.

        >>> curve = Curve()
        >>> curve.update_many([0, 1], [0.9, 0.4])
        >>> curve.revert(0, 0.9)
        >>> curve.average_precision()
        1.0
        """
        super().revert(y_true, score, w)

    @property
    @lock_for_read
    def thresholds(self) -> Floats:
        """The threshold of each point, ascending. While the curve is exact, the distinct scores.

        >>> curve = Curve()
        >>> curve.update_many([1, 0, 0], [0.9, 0.5, 0.5])
        >>> curve.thresholds.tolist()
        [0.5, 0.9]
        """
        points = self._state.scores.points()
        ranks = points.get_lower_ranks()
        np.maximum(
            ranks[1:], points.upper_ranks[:-1] + 1, out=ranks[1:]
        )  # A bin may span finer ones.
        return to_scores(ranks, self._state.settings.logits)

    @lock_for_read
    def points(self) -> tuple[Floats, Floats, Floats]:
        """Return the precision, recall and threshold of each point, highest threshold first.

        >>> curve = Curve()
        >>> curve.update_many([1, 0], [0.9, 0.5])
        >>> precision, recall, _ = curve.points()
        >>> precision.tolist(), recall.tolist()
        ([1.0, 0.5], [1.0, 1.0])
        """
        precision, recall = curves.compute_precision_recall(self._state.get_points().weights)
        return precision, recall, self.thresholds[::-1]

    @lock_for_read
    def roc_points(self) -> tuple[Floats, Floats, Floats]:
        """Return the false positive rate, true positive rate and threshold of each point, from 0.

        >>> curve = Curve()
        >>> curve.update_many([1, 0], [0.9, 0.5])
        >>> [column.tolist() for column in curve.roc_points()]
        [[0.0, 0.0, 1.0], [0.0, 1.0, 1.0], [inf, 0.9, 0.5]]
        """
        counts = np.insert(
            curves.accumulate_counts(self._state.get_points().weights), 0, 0.0, axis=1
        )
        false_rate, true_rate = (row / (row[-1] or math.nan) for row in counts)
        return false_rate, true_rate, np.append(math.inf, self.thresholds[::-1])

    @measure
    def average_precision(self) -> float:
        """Return the mean precision over the positives; NaN if there are none.

        >>> curve = Curve()
        >>> curve.update_many([0, 1], [0.9, 0.2])
        >>> curve.average_precision()
        0.5
        """
        return curves.average_precision(self._state.get_points().weights)

    @measure
    def roc_auc(self) -> float:
        """Return the probability that a positive outscores a negative; NaN without both.

        >>> curve = Curve()
        >>> curve.update_many([0, 1], [0.5, 0.5])
        >>> curve.roc_auc()
        0.5
        """
        return curves.roc_auc(self._state.get_points().weights)

    @lock_for_read
    def interval(self, measure: Literal["roc_auc"], *, level: float = 0.95) -> Interval:
        """Return a confidence interval `(low, high)` for the ROC AUC, by DeLong's method.

        Rows are taken to be independent, and each weight to be a number of identical rows.

        >>> curve = Curve()
        >>> curve.update_many([1, 1, 0, 0], [0.9, 0.2, 0.9, 0.2], w=[80, 20, 10, 90])
        >>> [round(bound, 3) for bound in curve.interval("roc_auc")]
        [0.794, 0.893]
        """
        return self._state.compute_interval(measure, "auto", level)

    @measure
    def log_loss(self) -> float:
        """Return the mean of -log(the probability given to the truth), which is at most 36.

        >>> curve = Curve()
        >>> curve.update(1, 0.5)
        >>> round(curve.log_loss(), 3)
        0.693
        """
        return curves.log_loss(*self._get_probabilities())

    @measure
    def brier(self) -> float:
        """Return the mean squared distance from the probability to the truth, as 0 or 1.

        >>> curve = Curve()
        >>> curve.update(1, 0.5)
        >>> curve.brier()
        0.25
        """
        return curves.brier(*self._get_probabilities())

    @lock_for_read
    def calibration(self, bins: int = 10) -> tuple[Floats, Floats, Floats]:
        """Return the mean probability, positive rate and weight of each bin that has rows.

        >>> curve = Curve()
        >>> curve.update_many([0, 1, 1], [0.25, 0.25, 1.0])
        >>> [column.tolist() for column in curve.calibration(bins=2)]
        [[0.25, 1.0], [0.5, 1.0], [2.0, 1.0]]
        """
        if not isinstance(bins, int | np.integer) or not 1 <= bins <= _MAX_BINS:
            raise ValueError(
                f"bins must be an integer from 1 to {_MAX_BINS:,}, not {format_value(bins)}."
            )
        return curves.calibration(*self._get_probabilities(), bins)

    @measure
    def calibration_error(self, *, bins: int = 10) -> float:
        """Return the expected calibration error over the bins of `calibration`; NaN if empty.

        >>> curve = Curve()
        >>> curve.update_many([0, 1, 1, 1], [0.25, 0.25, 1.0, 1.0])
        >>> curve.calibration_error(bins=2)
        0.125
        """
        return curves.calibration_error(*self.calibration(bins))

    def _get_probabilities(self) -> tuple[Floats, Floats]:
        """Return the weights of the points, and the probabilities at their centres."""
        points, logits = self._state.get_points(), self._state.settings.logits
        lower_ranks = points.get_lower_ranks()
        centres = to_scores(lower_ranks + ((points.upper_ranks - lower_ranks) >> 1), logits)
        return points.weights, curves.compute_probabilities(centres, logits)

    @measure
    def precision_at_recall(self, recall: float) -> tuple[float, float]:
        """Return the best `(precision, threshold)` with at least that recall, else (0.0, inf).

        >>> curve = Curve(logits=True)
        >>> curve.update_many([1, 0, 1], [3, 2, 1])
        >>> curve.precision_at_recall(0.5)
        (1.0, 3.0)
        """
        precisions, recalls, thresholds = self.points()
        minimum = _read_fraction(recall, "recall")
        return curves.find_best_point(precisions, recalls, minimum, thresholds)

    @measure
    def recall_at_precision(self, precision: float) -> tuple[float, float]:
        """Return the best `(recall, threshold)` with at least that precision, else (0.0, inf).

        >>> curve = Curve(logits=True)
        >>> curve.update_many([1, 0, 1], [3, 2, 1])
        >>> curve.recall_at_precision(0.6)
        (1.0, 1.0)
        """
        precisions, recalls, thresholds = self.points()
        minimum = _read_fraction(precision, "precision")
        return curves.find_best_point(recalls, precisions, minimum, thresholds)

    @measure
    def best_threshold(
        self, measure: LabelMeasure = "f1", *args: Any, **keywords: Any
    ) -> tuple[float, float]:
        """Return the highest `(value, threshold)` of any measure of `at`; (0.0, inf) if empty.

        >>> curve = Curve()
        >>> curve.update_many([1, 1, 0], [0.9, 0.4, 0.3])
        >>> curve.best_threshold("f1")
        (1.0, 0.4)
        """
        template = AccumulatorState(Accumulator, Settings([False, True], True), IN_SCOPE)
        if not isinstance(template.wrap().score(measure, *args, **keywords), float):
            raise ValueError("best_threshold needs one number, not one for each class.")
        fp, tp = curves.accumulate_counts(self._state.get_points().weights)
        if not len(tp):
            return 0.0, math.inf
        fn, tn = tp[-1] - tp, fp[-1] - fp
        # A table with a partition for each threshold, which has the classes False and True.
        table = np.array([(tn, tp), (fn, fp), (fp, fn)]).transpose(0, 2, 1).reshape(3, -1)
        period, label = np.divmod(np.arange(table.shape[1]), 2)
        cells = Cells([None], [None, False, True], np.zeros_like(label), period, label + 1, table)
        query = Query(measure, args, keywords)
        values = np.array(evaluate_cells(cells.select_active(None), template, [query])[0])
        return curves.find_best_point(values, values, -math.inf, self.thresholds[::-1])

    @measure
    def minimize_cost(self, *, fp_cost: float, fn_cost: float) -> tuple[float, float]:
        """Return the lowest mean cost per row, and the highest threshold that has it.

        The threshold inf predicts no positive. An empty curve gives (nan, inf).

        >>> curve = Curve()
        >>> curve.update_many([0, 1, 0, 0], [0.9, 0.5, 0.3, 0.1])
        >>> curve.minimize_cost(fp_cost=5, fn_cost=100), curve.minimize_cost(fp_cost=5, fn_cost=1)
        ((1.25, 0.5), (0.25, inf))
        """
        error_costs = _read_cost(fp_cost, "fp_cost"), _read_cost(fn_cost, "fn_cost")
        costs = curves.compute_mean_costs(self._state.get_points().weights, *error_costs)
        thresholds = np.append(math.inf, self.thresholds[::-1])
        if math.inf in thresholds[1:2]:  # No threshold excludes a logit of inf.
            costs[0] = math.inf
        index = costs.argmin()
        return costs.item(index), thresholds.item(index)

    @lock_for_read
    def at(self, threshold: float) -> tuple[Accumulator, float]:
        """Return the counts of "score >= threshold", and the threshold that they are exact for.

        That is the one given, unless it splits a bin: then the whole bin counts. The accumulator's
        classes are False and True, and True stands for `positive`.

        >>> curve = Curve()
        >>> curve.update_many([1, 0, 1], [0.9, 0.5, 0.2])
        >>> acc, threshold = curve.at(0.5)
        >>> acc.precision(), threshold
        (0.5, 0.5)
        """
        points, logits = self._state.get_points(), self._state.settings.logits
        value = read_real(threshold, "threshold")
        if math.isnan(value) or not (logits or 0.0 <= value <= 1.0 or value == math.inf):
            raise ValueError(f"threshold must be from 0 to 1, as the scores are, not {value}.")
        first = len(points)
        if logits or value <= 1.0:
            first = int(points.upper_ranks.searchsorted(to_ranks(np.array([value]), logits))[0])
        if first < len(points) and points.shifts[first]:
            value = min(value, self.thresholds.item(first))
        (tn, fn), (fp, tp) = (side.sum(axis=1) for side in np.split(points.weights, [first], 1))
        counts = Accumulator(classes=[False, True], positive=True)
        counts.update_many([False, False, True, True], [False, True, False, True], [tn, fp, fn, tp])
        return counts, value


def _read_cost(value: object, name: str) -> float:
    cost = read_real(value, name)
    if not 0.0 <= cost < math.inf:
        raise ValueError(f"{name} must be finite and at least 0, not {format_value(value)}.")
    return cost


def _read_fraction(value: object, name: str) -> float:
    fraction = read_real(value, name)
    if not 0.0 <= fraction <= 1.0:
        raise ValueError(f"{name} must be from 0 to 1, such as 0.99, not {format_value(value)}.")
    return fraction
