"""Parsing of rows with a score per class, and one true class or a set of true classes."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from streamprec.inputs.arrays import (
    Array,
    Indices,
    check_length,
    get_library_name,
    get_shape,
    stack_rows,
    to_array,
    to_vector,
)
from streamprec.inputs.batch import ALL_ROWS, Batch
from streamprec.inputs.columns import Column
from streamprec.inputs.curve_settings import check_same_settings, read_logits, read_max_points
from streamprec.inputs.label_sets import (
    find_ignored_cells,
    read_flags,
    read_ignore_values,
    read_label_set,
)
from streamprec.inputs.labels import Label, canonicalize, sort_labels
from streamprec.inputs.matrices import ScoreMatrix, create_column_error, read_score_row
from streamprec.inputs.scores import check_scores, read_score
from streamprec.inputs.settings import Settings
from streamprec.inputs.softmax import compute_row_log_odds, compute_softmax_log_odds

MAX_POINTS = 4096

Scores = tuple[tuple[Label, ...], tuple[float, ...]]
"""The sorted classes of a validated row and their scores, without the absent scores.

NaN marks a cell that `ignore_values` leaves out.
"""


class _NamedScores(NamedTuple):
    """One row of a score matrix, with the class of each column."""

    names: Sequence[Label]
    scores: list[float]


class ClassSettings(Settings):
    SCORES_HINT = "Pass the true label first, and the scores second."

    def __init__(
        self,
        classes: Iterable[Label] | None,
        ignore: Iterable[Label],
        logits: bool,
        max_points: int,
        raw_logits: bool,
        ignore_values: Iterable[Label],
    ) -> None:
        super().__init__(classes, None, ignore)
        self.ignore_values = read_ignore_values(ignore_values)
        self.logits = read_logits(logits)
        self.max_points = read_max_points(max_points)
        self.absent_score = -math.inf if logits else 0.0
        # Only a state of format version 2 ranks the raw logits of a multiclass row.
        self.ranks_raw_logits = logits and raw_logits
        self.applies_softmax = logits and not raw_logits

    def to_keywords(self) -> dict[str, Any]:
        keywords = super().to_keywords()
        del keywords["positive"], keywords["over"]
        keywords.update(logits=self.logits, max_points=self.max_points)
        if self.ignore_values:
            keywords["ignore_values"] = sort_labels(self.ignore_values)
        if self.ranks_raw_logits:
            keywords["_raw_logits"] = True
        return keywords

    @property
    def is_default(self) -> bool:
        return (
            self.is_unrestricted
            and not (self.logits or self.ignore_values)
            and self.max_points == MAX_POINTS
        )

    def check_compatible(self, other: Settings) -> None:
        super().check_compatible(other)
        check_same_settings(self, other, ("logits", "max_points", "ignore_values"))
        if isinstance(other, ClassSettings) and self.ranks_raw_logits != other.ranks_raw_logits:
            raise ValueError(
                "Cannot merge: with logits=True, a state of format version 2 ranks raw logits, and "
                "a newer one ranks their softmax. Count the older rows again in a new ClassCurves."
            )


class ClassMatrix:
    """One side of a batch, as an array of shape (class, row)."""

    def __init__(self, classes: tuple[Label, ...], cells: Array) -> None:
        self.classes = classes
        self.cells = cells

    def __len__(self) -> int:
        return int(self.cells.shape[1])


class TrueClasses(ClassMatrix):
    """Indicators of the true classes. `counts` is a mask that is False for ignored rows."""

    def __init__(
        self, classes: tuple[Label, ...], cells: Array, counts: Array, ignored_label: Label
    ) -> None:
        super().__init__(classes, cells)
        self.counts = counts
        self._ignored_label = ignored_label

    def __getitem__(self, rows: Array | slice) -> TrueClasses:
        return TrueClasses(
            self.classes, self.cells[:, rows], self.counts[rows], self._ignored_label
        )

    def tolist(self) -> list[frozenset[Label] | Label]:
        return [
            frozenset(compress(self.classes, flags)) if is_counted else self._ignored_label
            for flags, is_counted in zip(self.cells.T.tolist(), self.counts)
        ]


class ClassScores(ClassMatrix):
    def __init__(self, classes: tuple[Label, ...], cells: Array, absent: float) -> None:
        super().__init__(classes, cells)
        self._absent = absent

    def __getitem__(self, rows: Array | slice) -> ClassScores:
        return ClassScores(self.classes, self.cells[:, rows], self._absent)

    def tolist(self) -> list[Scores]:
        class_indices = {label: index for index, label in enumerate(self.classes)}
        classes = tuple(sort_labels(class_indices))
        rows = self.cells[[class_indices[label] for label in classes]].T.tolist()
        return [_drop_absent_scores(classes, row, self._absent) for row in rows]


def _drop_absent_scores(classes: tuple[Label, ...], scores: list[float], absent: float) -> Scores:
    if absent not in scores:
        return classes, tuple(scores)
    is_present = [score != absent for score in scores]
    return tuple(compress(classes, is_present)), tuple(compress(scores, is_present))


def read_class_row(
    y_true: object, y_pred: Any, settings: ClassSettings
) -> tuple[frozenset[Label] | None, Scores]:
    """Return the set of true classes of a row, or None if it is ignored, and its scores.

    The result is a multilabel row, so parsing it again does not apply the softmax twice.
    """
    is_multilabel = isinstance(y_true, Set | Mapping | list) or len(get_shape(y_true)) == 1
    if not is_multilabel and settings.resolve_class(y_true) is None:
        settings.check_truth(y_true)
        return None, ((), ())
    is_validated = type(y_pred) is tuple and len(y_pred) == 2 and type(y_pred[0]) is tuple
    has_names = is_validated or type(y_pred) is _NamedScores
    names, scores = y_pred if has_names else read_score_row(y_pred, settings)

    true_labels: Iterable[Label] = [y_true]
    ignored: Iterable[Label] = ()
    if isinstance(y_true, Set | Mapping):
        if settings.ignore_values and isinstance(y_true, Mapping):
            ignored = [x for x in y_true if canonicalize(y_true[x]) in settings.ignore_values]
            y_true = {**y_true, **dict.fromkeys(ignored, False)}
        true_labels = read_label_set(y_true, is_truth=True)
    elif is_multilabel:
        flags, is_ignored = _read_truth_flags(to_array(y_true), settings)
        check_length("y_pred", len(scores), len(flags))
        has_true_names = settings.classes is not None or get_library_name(y_true) == "pandas"
        is_aligned = isinstance(y_pred, Mapping) or not has_true_names
        true_names = names if is_aligned else read_score_row(y_true, settings)[0]
        true_labels, ignored = compress(true_names, flags), compress(true_names, is_ignored)
    if is_validated and settings.ignore_values:
        ignored = [name for name, score in zip(names, scores) if score != score]
    ignored_classes = frozenset(map(settings.resolve_class, ignored)) - {None}
    true_classes = frozenset(map(settings.resolve_class, true_labels)) - {None}
    is_dense = not (is_validated or y_pred is None or isinstance(y_pred, Mapping))
    if is_dense and (unscored := true_classes.difference(names)):
        raise create_column_error(next(iter(unscored)), names, len(scores))

    if settings.applies_softmax and not is_multilabel:
        logits = np.array([read_score(score, logits=True) for score in scores])
        scores = compute_row_log_odds(logits).tolist()
    score_by_class = {
        label: read_score(score, settings.logits)
        for label, score in zip(map(settings.resolve_class, names), scores, strict=True)
        if label is not None and label not in ignored_classes
    } | dict.fromkeys(ignored_classes, math.nan)
    classes = tuple(sort_labels(score_by_class))
    scores = [score_by_class[label] for label in classes]
    return true_classes, _drop_absent_scores(classes, scores, settings.absent_score)


def read_class_rows(
    y_true: object, y_pred: object, w: object, settings: ClassSettings, axis: int | None
) -> Batch[TrueClasses, ClassScores]:
    y_true, y_pred = stack_rows(y_true), stack_rows(y_pred)
    if len(get_shape(y_pred)) < 2:
        return _read_row_by_row(y_true, y_pred, w, settings)
    matrix = ScoreMatrix(y_pred, settings, axis)
    names = range(matrix.width) if matrix.names is None else matrix.names
    if type(y_true) is list and y_true and isinstance(y_true[0], Set | Mapping):
        rows = [_NamedScores(names, row) for row in _to_class_major(matrix).T.tolist()]
        return _read_row_by_row(y_true, rows, w, settings)

    batch: Batch[Array, Array] | Batch[Column, Indices]
    is_multilabel = get_shape(y_true) == get_shape(y_pred)
    if is_multilabel:
        truth = ScoreMatrix(y_true, settings, axis)
        cells = _to_class_major(truth)
        if settings.classes is not None or None not in (truth.names, matrix.names):
            cells = _align_flags(cells, truth.names or range(truth.width), names)
        flags, is_ignored = _read_truth_flags(cells, settings)
        is_counted = np.ones(flags.shape[1], np.bool_)
        batch = Batch(is_counted, is_counted, None).with_weights(w, matrix.shape)
    else:
        batch = matrix.pair_with_labels(y_true, w, allow_integers=True)
        flags = batch.pred == np.arange(matrix.width)[:, None]
        codes, values = batch.truth.factorize()
        settings.check_truths(batch.drop_zero_weights().truth)
        is_value_counted = [canonicalize(value) not in settings.ignore for value in values]
        is_counted = np.array(is_value_counted, bool).take(codes)

    scores = _to_class_major(matrix)
    if settings.ignore or batch.weights is not None:
        is_unused = ~is_counted if batch.weights is None else ~is_counted | (batch.weights == 0)
        scores[:, is_unused] = 0  # Padding may contain invalid scores.
    if settings.applies_softmax and not is_multilabel:
        check_scores(scores, logits=True)
        scores = compute_softmax_log_odds(scores)  # It includes the columns of ignored classes.
    classes = tuple(settings.resolve_classes(list(names)))
    has_ignored_cells = is_multilabel and settings.ignore_values
    if has_ignored_cells:
        scores[is_ignored] = 0
    is_class = np.array([label is not None for label in classes]) if None in classes else ALL_ROWS
    check_scores(scores[is_class], settings.logits)
    if has_ignored_cells:
        scores = np.where(is_ignored, np.nan, scores)
    flags, scores = flags[is_class], scores[is_class]
    classes = tuple(label for label in classes if label is not None)
    return batch.with_sides(
        TrueClasses(classes, flags, is_counted, settings.get_ignored_label()),
        ClassScores(classes, scores, settings.absent_score),
    )


def _read_truth_flags(cells: Array, settings: ClassSettings) -> tuple[Array, Array]:
    """Return the flags of the true classes, and of the cells that `ignore_values` leaves out."""
    is_ignored = find_ignored_cells(cells, settings.ignore_values)
    known_cells = np.where(is_ignored, False, cells) if settings.ignore_values else cells
    return read_flags(known_cells), is_ignored


def _to_class_major(matrix: ScoreMatrix) -> Array:
    """Copy `matrix` into an array of shape (class, row)."""
    cells: Array = np.empty((matrix.width, 0))
    for rows, chunk in matrix.iter_chunks():
        if rows.start == 0:
            cells = np.empty((matrix.width, math.prod(matrix.shape)), chunk.dtype)
        cells[:, rows] = chunk
    return cells


def _align_flags(flags: Array, true_names: Sequence[Label], score_names: Sequence[Label]) -> Array:
    """Reorder the first axis of `flags` from `true_names` to `score_names`."""
    if true_names == score_names:
        return flags
    if unscored := set(true_names).difference(score_names):
        raise create_column_error(next(iter(unscored)), score_names, len(score_names))
    class_indices = {name: index for index, name in enumerate(true_names)}
    return flags[[class_indices[name] for name in score_names]]


def _read_row_by_row(
    y_true: object, y_pred: object, w: object, settings: ClassSettings
) -> Batch[TrueClasses, ClassScores]:
    truths = list(to_array(y_true)) if len(get_shape(y_true)) > 1 else to_vector(y_true, "y_true")
    predictions = to_vector(y_pred, "y_pred")
    check_length("y_pred", len(predictions), len(truths))
    is_counted = np.zeros(len(truths), np.bool_)
    batch = Batch(is_counted, is_counted, None).with_weights(w)
    weights = [True] * batch.row_count if batch.weights is None else batch.weights.tolist()
    rows = [
        read_class_row(truth, pred, settings) if weight else (None, ((), ()))
        for truth, pred, weight in zip(truths, predictions, weights)
    ]
    labels = (label for truth, (names, _) in rows for label in (*names, *(truth or ())))
    classes = tuple(dict.fromkeys(labels))
    class_indices = {label: index for index, label in enumerate(classes)}
    flags = np.zeros((len(classes), batch.row_count), np.bool_)
    scores = np.full(flags.shape, settings.absent_score)
    for row_index, (truth, (names, row_scores)) in enumerate(rows):
        is_counted[row_index] = truth is not None
        flags[[class_indices[label] for label in truth or ()], row_index] = True
        scores[[class_indices[label] for label in names], row_index] = row_scores
    return batch.with_sides(
        TrueClasses(classes, flags, is_counted, settings.get_ignored_label()),
        ClassScores(classes, scores, settings.absent_score),
    )
