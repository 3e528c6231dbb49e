"""The state of a `Curve`: the weight of each score, for the positive class and for the rest."""

import math
from typing import Self

import numpy as np

from streamprec.counts.commit import Commit, apply_commit, prepare_attributes
from streamprec.counts.points import Points, bound_auc_error
from streamprec.counts.precision_bounds import bound_average_precision_error
from streamprec.counts.score_counts import ScoreCounts
from streamprec.inputs.arrays import Array, find_min_max
from streamprec.inputs.batch import Batch
from streamprec.inputs.columns import Column
from streamprec.inputs.curve_settings import CurveSettings
from streamprec.inputs.labels import Label, format_value
from streamprec.inputs.scores import check_scores, read_score, read_score_batch, to_ranks
from streamprec.metrics import curves, intervals
from streamprec.reporting.layout import format_label, format_weight
from streamprec.reporting.query import Query
from streamprec.reporting.tables import DefaultQueries
from streamprec.serialization import version1
from streamprec.serialization.json_format import StateDict
from streamprec.summaries.state_protocol import SummaryState

type ScoreBatch = Batch[Column, Array]

_MAX_CACHED_LABELS = 256


class CurveState(SummaryState):
    settings: CurveSettings

    def reset_state(self) -> None:
        logits = self.settings.logits
        self.scores = ScoreCounts(logits, self.settings.max_points)
        self.seen_labels: list[Label] = []
        self.is_version_1 = False
        # The canonical form of each validated label, and whether it is the positive class.
        self._label_cache: dict[Label, tuple[Label, bool]] = {}
        self._min_score, self._max_score = (-math.inf, math.inf) if logits else (0.0, 1.0)

    @property
    def total(self) -> float:
        return float(self.scores.points().weights.sum())

    def get_points(self) -> Points:
        """Return the points for a query that needs the positive class."""
        positive, labels = self.settings.positive, self.seen_labels
        if len(labels) > 1 and positive not in labels and not self.policy.is_slice:
            raise ValueError(
                f"The truth has the classes {format_value(labels)}, but not the positive class "
                f"{format_value(positive)}. Name the class that the scores are for with positive=."
            )
        return self.scores.points()

    def _cache_label(self, label: Label) -> None:
        if len(self._label_cache) < _MAX_CACHED_LABELS:
            self._label_cache[label] = label, label == self.settings.positive

    def _read_row(self, y_true: object, score: object) -> tuple[Label, bool, float]:
        """Return the label, or None to skip the row; whether it is positive; and the score."""
        try:
            label, is_positive = self._label_cache[y_true]
        except KeyError, TypeError:
            settings = self.settings
            label = settings.resolve_class(y_true)
            if label is None:
                settings.check_truth(y_true)
                return None, False, 0.0
            score, is_positive = read_score(score, settings.logits), label == settings.positive
            self.seen_labels = settings.merge_seen_labels(self.seen_labels, [label])
            self._cache_label(label)
        if type(score) is not float or not self._min_score <= score <= self._max_score:
            score = read_score(score, self.settings.logits)
        return label, is_positive, score

    def validate_row(self, y_true: object, y_pred: object) -> tuple[Label, float]:
        label, _, score = self._read_row(y_true, y_pred)
        return (self.settings.get_ignored_label(), 0.0) if label is None else (label, score)

    def add_row(self, y_true: object, y_pred: object, weight: float) -> None:
        label, is_positive, score = self._read_row(y_true, y_pred)
        if label is not None:
            self.scores.add_row(score, is_positive, weight)

    def subtract_row(self, y_true: object, y_pred: object, weight: float) -> None:
        labels = self.seen_labels
        label, is_positive, score = self._read_row(y_true, y_pred)
        if self.seen_labels is not labels:  # A revert must not register a new label.
            self.seen_labels, self._label_cache = labels, {}
        if label is not None:
            apply_commit(self.scores.prepare_removal(score, is_positive, weight, y_true))
            if not (self.policy.is_in_scope or self.scores.has_weight(is_positive)):
                remaining = [x for x in labels if (x == self.settings.positive) != is_positive]
                self.seen_labels, self._label_cache = remaining, {}

    def parse_batch(self, y_true: object, y_pred: object, w: object) -> ScoreBatch:
        return read_score_batch(y_true, y_pred, w, self.settings.logits)

    def validate_batch(self, batch: ScoreBatch) -> ScoreBatch:
        settings, scores = self.settings, batch.pred
        codes, values = _factorize_truth(batch.truth)
        labels = settings.resolve_classes(values)
        if None in labels:
            settings.check_truths(Column(codes, values))
            is_skipped = np.array([label is None for label in labels]).take(codes)
            scores = np.where(is_skipped, 0.0, scores)
        check_scores(scores, settings.logits)
        if not self._label_cache.keys() >= set(labels):
            self.seen_labels = settings.merge_seen_labels(self.seen_labels, labels)
            for label in labels[: _MAX_CACHED_LABELS - len(self._label_cache)]:
                if label is not None:
                    self._cache_label(label)
        if None in labels:
            labels = [settings.get_ignored_label() if label is None else label for label in labels]
        return Batch(Column(codes, labels), scores, batch.weights)

    def prepare_batch(self, batch: ScoreBatch) -> Commit:
        batch, settings = self.validate_batch(batch), self.settings
        labels = batch.truth.values or []
        if not settings.ignore.isdisjoint(labels):
            batch = batch[np.array([x not in settings.ignore for x in labels])[batch.truth.codes]]
        codes, flags = batch.truth.codes, [label == settings.positive for label in labels]
        is_positive = codes == flags.index(True) if sum(flags) == 1 else np.array(flags).take(codes)
        return self.scores.prepare_batch(batch.pred, is_positive, batch.weights)

    def validate_merge(self, other: Self) -> None:
        if other.seen_labels != self.seen_labels:
            self.seen_labels = self.settings.merge_seen_labels(self.seen_labels, other.seen_labels)

    def prepare_merge(self, other: Self) -> Commit:
        origin = prepare_attributes(self, is_version_1=self.is_version_1 or other.is_version_1)
        return self.scores.prepare_merge(other.scores) + origin

    def scale_counts(self, factor: float, min_weight: float) -> None:
        self.scores.scale(factor, min_weight)

    def is_empty(self) -> bool:
        return not (self.scores.has_weight(0) or self.scores.has_weight(1))

    def is_lossless(self) -> bool:
        return self.scores.is_exact()

    def has_equal_counts(self, other: Self) -> bool:
        columns = (state.scores.dump_state().values() for state in (self, other))
        return all(map(np.array_equal, *columns))

    def dump_state(self) -> StateDict:
        origin = {"labels": self.seen_labels.copy(), "is_version_1": self.is_version_1}
        return {**origin, **self.scores.dump_state()}

    def load_state(self, state: StateDict) -> None:
        labels = self.settings.resolve_classes(state["labels"])
        self.seen_labels = self.settings.merge_seen_labels([], labels)
        self.is_version_1 = bool(state["is_version_1"])
        self.scores.load_state(state)

    def compute_interval(
        self, measure: str, average: str | None, level: float, **keywords: object
    ) -> intervals.Interval:
        """Return the interval of the ROC AUC, or raise `NoFormulaError` for another measure."""
        if measure != "roc_auc":
            raise intervals.NoFormulaError(
                f"There is no interval for {format_value(measure)} of a Curve, only for 'roc_auc'."
            )
        z, weights = intervals.get_normal_quantile(level), self.get_points().weights
        intervals.check_integer_counts(weights)
        return curves.compute_auc_interval(weights, z)

    def get_default_queries(self, average: str, per_class: bool) -> DefaultQueries:
        defaults = super().get_default_queries(average, per_class)
        return defaults._replace(scores={**defaults.scores, "roc_auc": Query("roc_auc")})

    def describe(self) -> str:
        points = self.scores.points()
        weights, accuracy = points.weights, "exact"
        if self.is_version_1 or not points.is_exact():
            rank_ranges = self._get_rank_ranges(points)
            # The factor keeps rounding from lowering a bound.
            ap_bound = 1.05 * bound_average_precision_error(weights, *rank_ranges)
            auc_bound = 1.05 * bound_auc_error(points, *rank_ranges)
            accuracy = f"AP within {ap_bound:.1e}, AUC within {auc_bound:.1e}"
        return (
            f"total {format_weight(weights.sum())}, {format_weight(weights[1].sum())} of the class "
            f"{format_label(self.settings.positive)}, AP {curves.average_precision(weights):.3f}, "
            f"AUC {curves.roc_auc(weights):.3f}; {accuracy}"
        )

    def _get_rank_ranges(self, points: Points) -> tuple[Array, Array]:
        """Return the lowest and the highest rank that the scores of each point may have had."""
        lower_ranks, logits = points.get_lower_ranks(), self.settings.logits
        if not self.is_version_1:
            return lower_ranks, points.upper_ranks
        starts = to_ranks(version1.get_thresholds(logits), logits)
        ends = np.append(starts[1:] - 1, np.iinfo(np.int64).max)
        first, last = (
            starts.searchsorted(x, "right") - 1 for x in (lower_ranks, points.upper_ranks)
        )
        return starts[first.clip(0)], ends[last]


def _factorize_truth(truth: Column) -> tuple[Array, list[Label]]:
    """Return `truth.factorize()`. Codes of 0 and 1 become bytes, which a scope reorders faster."""
    if len(truth.codes) and find_min_max(truth.codes) == (0, 1):
        return truth.codes.astype(np.uint8), [0, 1] if truth.values is None else truth.values[:2]
    return truth.factorize()
