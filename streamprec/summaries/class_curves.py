"""The summary of a score for each class: a one-vs-rest curve per class."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from operator import setitem
from typing import Any, Literal, Never, Self

import numpy as np

from streamprec.counts.commit import Commit, apply_commit
from streamprec.counts.revert_tracker import RevertTracker, create_revert_error
from streamprec.counts.score_counts import ScoreCounts
from streamprec.inputs.arrays import CANONICAL_TYPES, Floats
from streamprec.inputs.batch import ALL_ROWS, Batch
from streamprec.inputs.class_scores import (
    MAX_POINTS,
    ClassScores,
    ClassSettings,
    TrueClasses,
    read_class_row,
    read_class_rows,
)
from streamprec.inputs.curve_settings import CurveSettings
from streamprec.inputs.labels import Label, canonicalize, format_value
from streamprec.inputs.matrices import read_score_row
from streamprec.inputs.name_suggestions import check_keywords
from streamprec.inputs.saved_arrays import read_counts
from streamprec.inputs.softmax import compute_row_log_odds
from streamprec.metrics import curves
from streamprec.metrics.averages import average_values
from streamprec.metrics.averaging_policy import STANDALONE
from streamprec.metrics.signatures import AreaMeasure, PerClass
from streamprec.reporting.layout import format_weight
from streamprec.reporting.query import Query
from streamprec.reporting.tables import DefaultQueries
from streamprec.serialization.json_format import StateDict
from streamprec.summaries.curve import Curve
from streamprec.summaries.curve_state import CurveState
from streamprec.summaries.decorators import measure
from streamprec.summaries.locking import lock_for_read
from streamprec.summaries.state_protocol import SummaryState
from streamprec.summaries.summary import Summary

type AreaAverage = Literal["auto", "macro", "weighted"] | PerClass
type ClassScoreBatch = Batch[TrueClasses, ClassScores]

MAX_CLASSES = 100_000


class ClassCurvesState(SummaryState):
    settings: ClassSettings

    def reset_state(self) -> None:
        self.curves: dict[Label, ScoreCounts] = {}  # Each has every row, but for ignored cells.
        self.revert_tracker = RevertTracker()
        self.example_label: Label = None
        self._total = [0.0]  # A list, so that the revert tracker can treat it as a counter.

    @property
    def total(self) -> float:
        return self._total[0]

    def _prepare_total(self, added_weight: float) -> Commit:
        return [(setitem, self._total, 0, self._total[0] + added_weight)]

    def get_scores(self, label: Label) -> ScoreCounts:
        """Return a class's scores. For an unknown class, every row so far has an absent score."""
        if label in self.curves:
            return self.curves[label]
        scores = ScoreCounts(self.settings.logits, self.settings.max_points)
        if self.total:
            scores.add_row(self.settings.absent_score, False, self.total)
            scores.points()  # Copies may share it, so it must have no pending rows.
        return scores

    def list_used_classes(self) -> list[Label]:
        if self.settings.ignore_values:  # A curve may lack rows, so `total` cannot rebuild it.
            return self.settings.sort_classes(self.curves if self.total else ())
        absent = self.settings.absent_score
        used = (
            label for label, curve in self.curves.items() if not curve.has_only_negatives_at(absent)
        )
        return self.settings.sort_classes(used)

    def _validate_classes(self, labels: Collection[Label]) -> None:
        new_labels = [label for label in labels if label not in self.curves]
        if len(self.curves) + len(new_labels) > MAX_CLASSES:
            raise ValueError(f"A curve each for over {MAX_CLASSES:,} classes is over the limit.")
        self.example_label = self.settings.check_label_types(new_labels, self.example_label)

    def _add_classes(self, labels: Iterable[Label]) -> None:
        for label in labels:
            if label not in self.curves:
                self.curves[label] = self.get_scores(label)

    def validate_row(self, y_true: object, y_pred: object) -> tuple[object, object]:
        true_labels, scores = read_class_row(y_true, y_pred, self.settings)
        if true_labels is None:
            return self.settings.get_ignored_label(), scores
        self._validate_classes(true_labels.union(scores[0]))
        return true_labels, scores

    def _read_known_row(self, y_true: object, y_pred: object) -> dict[Label, float] | None:
        """Return the scores of a row whose labels all have curves, or None."""
        if type(y_true) not in CANONICAL_TYPES or y_true not in self.curves:
            return None
        if type(y_pred) is not dict:
            if type(y_pred) not in (list, np.ndarray):
                return None
            y_pred = dict(zip(*read_score_row(y_pred, self.settings)))
            if y_true not in y_pred:
                return None
        logits = self.settings.logits
        for label, score in y_pred.items():
            if label not in self.curves or type(score) is not float:
                return None
            if not (score == score if logits else 0.0 <= score <= 1.0):
                return None
        if not self.settings.applies_softmax:
            return y_pred
        return dict(zip(y_pred, compute_row_log_odds(np.array([*y_pred.values()])).tolist()))

    def add_row(self, y_true: object, y_pred: object, weight: float) -> None:
        true_labels: Collection[Label] | None = (y_true,)
        scores, absent = self._read_known_row(y_true, y_pred), self.settings.absent_score
        if scores is None or true_labels is None:
            true_labels, (labels, values) = read_class_row(y_true, y_pred, self.settings)
            if true_labels is None:
                return
            self._validate_classes({*true_labels, *labels})
            self._add_classes([*labels, *true_labels])
            scores = dict(zip(labels, values))
        commit = [
            curve.prepare_row(score, label in true_labels, weight)
            for label, curve in self.curves.items()
            if (score := scores.get(label, absent)) == score
        ]
        apply_commit(commit + self._prepare_total(weight))

    def subtract_row(self, y_true: object, y_pred: object, weight: float) -> None:
        true_labels, (labels, values) = read_class_row(y_true, y_pred, self.settings)
        if true_labels is None:
            return
        if not self.curves.keys() >= true_labels.union(labels):
            raise create_revert_error(y_true, y_pred, weight, 0.0)
        scores, absent = dict(zip(labels, values)), self.settings.absent_score
        commit: Commit = []
        for label, curve in self.curves.items():
            if (score := scores.get(label, absent)) == score:
                commit += curve.prepare_removal(score, label in true_labels, weight, y_true)
        commit += self.revert_tracker.prepare_removal(
            [((), self._total, 0)], y_true, y_pred, weight
        )
        apply_commit(commit)

    def parse_batch(
        self, y_true: object, y_pred: object, w: object, axis: int | None = None
    ) -> ClassScoreBatch:
        return read_class_rows(y_true, y_pred, w, self.settings, axis)

    def validate_batch(self, batch: ClassScoreBatch) -> ClassScoreBatch:
        self._validate_classes(batch.pred.classes)
        return batch

    def prepare_batch(self, batch: ClassScoreBatch) -> Commit:
        is_counted = self.validate_batch(batch).truth.counts
        batch = batch if is_counted.all() else batch[is_counted]
        if not batch.row_count:
            return []
        labels, total = batch.pred.classes, batch.sum_weights()
        self._add_classes(labels)
        weights = None if batch.weights is None else batch.weights.astype(np.float64)
        commit = self._prepare_total(total)
        for label, scores, is_true in zip(labels, batch.pred.cells, batch.truth.cells):
            rows = scores == scores if self.settings.ignore_values else ALL_ROWS
            row_weights = None if weights is None else weights[rows]
            commit += self.curves[label].prepare_batch(
                scores[rows], is_true[rows], row_weights, True
            )
        for label in self.curves.keys() - labels:
            commit.append(self.curves[label].prepare_row(self.settings.absent_score, False, total))
        return commit

    def validate_merge(self, other: Self) -> None:
        if other.example_label is not None:
            self._validate_classes({other.example_label, *other.curves})

    def prepare_merge(self, other: Self) -> Commit:
        self._add_classes(other.curves)
        commit = self._prepare_total(other.total)
        for label, curve in self.curves.items():
            commit += curve.prepare_merge(other.get_scores(label))
        return commit + self.revert_tracker.prepare_merge(other.revert_tracker)

    def scale_counts(self, factor: float, min_weight: float) -> None:
        for curve in self.curves.values():
            curve.scale(factor, min_weight)
        total = self.total * factor
        self._total[0] = total if total >= min_weight else 0.0
        self.curves = {label: self.curves[label] for label in self.list_used_classes()}

    def is_lossless(self) -> bool:
        return all(curve.is_exact() for curve in self.curves.values())

    def dump_state(self) -> StateDict:
        labels = self.list_used_classes()
        curve_states = [self.curves[label].dump_state() for label in labels]
        return {"labels": labels, "total": self.total, "curves": curve_states}

    def load_state(self, state: StateDict) -> None:
        labels = [self.settings.read_class_argument("labels", label) for label in state["labels"]]
        self._validate_classes(labels)
        self._add_classes(labels)
        for curve, curve_state in zip(self.curves.values(), state["curves"], strict=True):
            curve.load_state(curve_state)
        self._total = read_counts([state["total"]]).tolist()

    def get_default_queries(self, average: str, per_class: bool) -> DefaultQueries:
        args = ("none" if per_class else average,)
        scores = {name: Query(name, args) for name in ("average_precision", "roc_auc")}
        return DefaultQueries(scores, "average_precision", levels=("class",) if per_class else ())

    def describe(self) -> str:
        summary: ClassCurves = self.wrap()
        return (
            f"total {format_weight(self.total)}, {len(summary.classes):,} classes, macro AP "
            f"{summary.average_precision():.3f}, macro AUC {summary.roc_auc():.3f}"
        )


class ClassCurves(Summary[AreaMeasure], kind="class_curves"):
    """Keeps a `Curve` of each class against the rest, of up to `max_points` each.

    A row's scores are a vector, or a {label: score} in which an absent label scores 0. Its truth is
    a label; or a set of them, or 0/1 flags in the shape of the scores. `classes` and `ignore` are
    as in `Accumulator`. With `logits=True` the scores are any numbers: a row with one true label
    is ranked by their softmax, and a row with a set or flags by each class's own logit.
    `ignore_values` is as in `Multilabel`.

    >>> curves = ClassCurves(classes=["cat", "dog"])
    >>> curves.update_many(["cat", "dog", "dog"], [[0.6, 0.4], [0.7, 0.3], [0.1, 0.9]])
    >>> curves.roc_auc("macro"), curves["cat"].average_precision()
    (0.5, 0.5)
    """

    __slots__ = ()

    state_type = ClassCurvesState
    _state: ClassCurvesState

    def __init__(
        self,
        *,
        classes: Iterable[Label] | None = None,
        ignore: Iterable[Label] = (),
        logits: bool = False,
        max_points: int = MAX_POINTS,
        ignore_values: Iterable[Label] = (),
        **unknown: Never,
    ) -> None:
        raw_logits = bool(unknown.pop("_raw_logits", False))  # Only saved states pass it.
        check_keywords(unknown, ("classes", "ignore", "logits", "max_points", "ignore_values"))
        self._create_state(
            ClassSettings(classes, ignore, logits, max_points, raw_logits, ignore_values)
        )

    def update_many(
        self, y_true: object, y_pred: object, w: object = None, *, axis: int | None = None
    ) -> None:
        """Count a batch of scores, all or nothing. `axis` is that of the classes.

        >>> tags = ClassCurves()
        >>> tags.update_many([[1, 1], [0, 1], [0, 0]], [[0.8, 0.6], [0.3, 0.2], [0.1, 0.4]])
        >>> tags.roc_auc("none")
        {0: 1.0, 1: 0.5}
        """
        self._commit_batch(self._state.parse_batch(y_true, y_pred, w, axis).drop_zero_weights())

    @property
    @lock_for_read
    def classes(self) -> list[Label]:
        """The declared classes, or else those that have a true row or a score above 0, sorted.

        >>> ClassCurves(classes=["b", "a"]).classes
        ['b', 'a']
        """
        return list(self._state.settings.classes or self._state.list_used_classes())

    @measure
    def average_precision(self, average: AreaAverage = "macro") -> Any:
        """Return the classes' average precision under "macro", "weighted" or "none".

        A mean leaves out the classes that have no true rows, whose area is NaN.

        >>> curves = ClassCurves()
        >>> curves.update_many([0, 0], [[0.6, 0.4], [0.7, 0.3]])
        >>> curves.average_precision("none"), curves.average_precision("macro")
        ({0: 1.0, 1: nan}, 1.0)
        """
        return self._average_areas(curves.average_precision, average)

    @measure
    def roc_auc(self, average: AreaAverage = "macro") -> Any:
        """Return the classes' ROC AUC against the rest, under "macro", "weighted" or "none".

        >>> curves = ClassCurves()
        >>> curves.update_many([0, 1], [[0.6, 0.4], [0.2, 0.8]])
        >>> curves.roc_auc("weighted")
        1.0
        """
        return self._average_areas(curves.roc_auc, average)

    def _average_areas(
        self, compute_area: Callable[[Floats], float], average: AreaAverage
    ) -> float | dict[Label, float]:
        if average not in ("auto", "macro", "weighted", "none", None):
            raise ValueError(
                f"There is no average {format_value(average)} here. Choose from: macro, weighted, "
                "none."
            )
        weights = {label: self._state.get_scores(label).points().weights for label in self.classes}
        areas = {label: compute_area(points) for label, points in weights.items()}
        if average in ("none", None):
            return areas
        supports = np.array([points[1].sum() for points in weights.values()])
        values = np.array(list(areas.values()))
        return average_values(values, supports if average == "weighted" else None, math.nan)

    @lock_for_read
    def __getitem__(self, label: Label) -> Curve:
        positive, settings = canonicalize(label), self._state.settings
        if positive not in self._state.curves and positive not in settings.class_indices:
            raise KeyError(label)
        curve_settings = CurveSettings(positive, settings.logits, (), settings.max_points)
        state = CurveState(Curve, curve_settings, STANDALONE)
        state.scores.merge(self._state.get_scores(positive))
        curve: Curve = state.wrap()
        return curve

    def __iter__(self) -> Iterator[Label]:
        return iter(self.classes)
