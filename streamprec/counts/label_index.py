"""Map labels to class indices. A label is validated only once, when it is registered."""

from collections.abc import Iterable, Sequence
from itertools import count, filterfalse, repeat
from operator import setitem

import numpy as np

from streamprec.counts.commit import Commit, apply_commit
from streamprec.counts.table import MISSING_INDEX
from streamprec.inputs.arrays import SHORT_LIST_LENGTH, Array, Indices, find_min_max
from streamprec.inputs.batch import ALL_ROWS, Batch
from streamprec.inputs.columns import Column, sort_distinct
from streamprec.inputs.labels import MAX_CLASSES, Label, check_class_count, format_value
from streamprec.inputs.settings import Settings

UNKNOWN_INDEX = -1

_EMPTY_CACHE = np.full(1, UNKNOWN_INDEX)
_NO_INDICES: tuple[list[int], Indices] = [], _EMPTY_CACHE[:0]
_ZERO = np.array(0, np.intp)
_MIN_VECTORIZED_ROWS = 2048


class LabelIndex:
    """Assigns each class an index, in insertion order. A call that raises changes nothing.

    A new label is added to `labels` before `index_by_label`, so an interrupt is harmless.
    """

    __slots__ = (
        "_cache_offset",
        "_integer_cache",
        "_sorted_indices",
        "capacity",
        "example_label",
        "has_bools",
        "index_by_label",
        "labels",
        "settings",
    )

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.capacity = 1  # The number of class indices that a subclass has allocated.
        self.labels: list[Label] = [None]
        # A prefix of `label_indices`: the integers of a long batch are added lazily.
        self.index_by_label: dict[Label, int] = {None: MISSING_INDEX}
        self._sorted_indices: tuple[list[int], Indices] = _NO_INDICES
        self.example_label = self.settings.get_example_label()
        # Whether a class is stored as True or False. A later 1 or 0 must then replace that label.
        self.has_bools = False
        # The class index of each integer label from `_cache_offset` on. Both ends stay
        # UNKNOWN_INDEX, which a clipped lookup returns for labels that are out of range.
        self._integer_cache: Indices = _EMPTY_CACHE
        self._cache_offset: Indices = _ZERO  # An array, so that subtraction widens narrow dtypes.

    @property
    def label_indices(self) -> dict[Label, int]:
        known, size = self.index_by_label, len(self.index_by_label)
        if size < len(self.labels):
            known.update(zip(self.labels[size:], count(size)))
        return known

    def get_sorted_indices(self) -> tuple[list[int], Indices]:
        """Return the class indices in display order, as a list and as an array."""
        if len(self._sorted_indices[0]) != len(self.labels) - 1:
            indices = self.find_indices(self.settings.sort_classes(self.labels[1:]))
            self._sorted_indices = indices.tolist(), indices
        return self._sorted_indices

    def register_pair(self, y_true: Label, y_pred: Label) -> tuple[int, int]:
        """Return a pair's class indices, registering new labels; `MISSING_INDEX` if skipped."""
        try:
            true_index = self.index_by_label[y_true]
            pred_index = true_index if y_pred is y_true else self.index_by_label[y_pred]
            if true_index and (not self.has_bools or type(y_true) is bool is type(y_pred)):
                return true_index, pred_index
        except KeyError, TypeError:
            pass
        return self.register_new_pair(y_true, y_pred)

    def register_new_pair(self, y_true: Label, y_pred: Label) -> tuple[int, int]:
        """The slow path of `register_pair`, for a pair that needs validation."""
        known, labels = self.index_by_label, self.labels
        size = len(labels)
        if (
            type(y_true) is type(y_pred) is type(self.example_label) in (int, str)
            and self.settings.is_unrestricted
            and not self.has_bools
            and len(known) == size < MAX_CLASSES
        ):
            if size + 2 > self.capacity:
                new_count = (y_true not in known) + (y_true != y_pred and y_pred not in known)
                self._reserve(size + new_count)
            for label in (y_true, y_pred):  # The conditions above make both valid.
                if label not in known:
                    labels.append(label)
                    known[label] = size
                    size += 1
            return known[y_true], known[y_pred]
        y_true, y_pred = self.resolve_pair(y_true, y_pred)
        if self.has_bools or y_true not in known or y_pred not in known:
            self.add_labels((y_true, y_pred))
        return known[y_true], known[y_pred]

    def find(self, y_true: Label, y_pred: Label) -> tuple[int | None, int | None]:
        """Like `register_pair`, but return None for a new class instead of registering it."""
        try:
            if true_index := self.index_by_label[y_true]:
                return true_index, self.index_by_label[y_pred]
        except KeyError, TypeError:
            pass
        truth, pred = self.resolve_pair(y_true, y_pred)
        return self.label_indices.get(truth), self.label_indices.get(pred)

    def resolve_pair(self, y_true: object, y_pred: object) -> tuple[Label, Label]:
        """Validate a pair and return its classes, which are both None if it is skipped."""
        truth = self.settings.resolve_class(y_true)
        if truth is None:
            self.settings.check_truth(y_true)
            return None, None
        return truth, self.settings.resolve_class(y_pred)

    def register_batch(self, batch: Batch) -> tuple[Indices, Indices]:
        """Like `register_pair`, for every row of `batch`."""
        truth, pred = self._look_up_column(batch.truth), self._look_up_column(batch.pred)
        if not batch.row_count:
            return truth, pred
        if truth[truth.argmin()] > MISSING_INDEX and pred[pred.argmin()] > UNKNOWN_INDEX:
            return truth, pred
        if self._register_integers((batch.truth, truth), (batch.pred, pred)):
            return truth, pred
        new_truths = _UnmatchedRows(batch.truth, truth <= MISSING_INDEX, self.settings)
        if None in new_truths.labels:
            for value, label in zip(new_truths.values, new_truths.labels, strict=True):
                if label is None:
                    self.settings.check_truth(value)
            is_skipped = np.array([label is None for label in new_truths.labels])
            pred[new_truths.rows[is_skipped[new_truths.codes]]] = MISSING_INDEX
        new_predictions = _UnmatchedRows(batch.pred, pred == UNKNOWN_INDEX, self.settings)
        self.add_labels(new_truths.labels + new_predictions.labels)
        self._fill_indices(truth, new_truths)
        self._fill_indices(pred, new_predictions)
        return truth, pred

    def register_column(self, column: Column) -> Indices:
        """Return the class indices of unpaired labels; `MISSING_INDEX` if missing or ignored."""
        indices = self._look_up_column(column)
        has_unknown = len(indices) and indices[indices.argmin()] == UNKNOWN_INDEX
        if has_unknown and not self._register_integers((column, indices)):
            unmatched = _UnmatchedRows(column, indices == UNKNOWN_INDEX, self.settings)
            self.add_labels(unmatched.labels)
            self._fill_indices(indices, unmatched)
        return indices

    def find_indices(self, labels: Sequence[Label]) -> Indices:
        """Return the class index of each label, or `UNKNOWN_INDEX` if it is not registered."""
        try:
            return np.fromiter(map(self.label_indices.__getitem__, labels), np.intp, len(labels))
        except KeyError:
            indices = map(self.label_indices.get, labels, repeat(UNKNOWN_INDEX))
            return np.fromiter(indices, np.intp, len(labels))

    def add_labels(self, labels: list[Label] | tuple[Label, ...]) -> None:
        """Register the new classes in `labels`, which must come from `Settings.resolve_class`."""
        new_labels = list(filterfalse(self.label_indices.__contains__, dict.fromkeys(labels)))
        check_class_count(len(self.labels) - 1 + len(new_labels))
        self.example_label = self.check_label_types(new_labels)
        if new_labels:
            size = len(self.labels)
            self._reserve(size + len(new_labels))
            if self.settings.classes is None:
                self.has_bools = self.has_bools or bool in map(type, new_labels)
            self.labels += new_labels
            self.index_by_label.update(zip(new_labels, count(size)))
        if self.has_bools:
            self._replace_bools(labels)

    def _register_integers(self, *lookups: tuple[Column, Indices]) -> bool:
        """Register the unknown labels of long integer columns, and fill in their class indices.

        Return False and change nothing if the settings or the labels prevent this vectorized path.
        """
        if not self.settings.is_unrestricted or self.has_bools:
            return False
        if self.example_label is not None and type(self.example_label) is not int:
            return False
        for column, _ in lookups:
            if column.values is not None or len(column) < _MIN_VECTORIZED_ROWS:
                return False
        size = len(self.labels)
        unknown_rows = [
            ALL_ROWS if size == 1 else (indices == UNKNOWN_INDEX).nonzero()[0]
            for _, indices in lookups
        ]
        unknown_labels = [column.codes[rows] for (column, _), rows in zip(lookups, unknown_rows)]
        distinct = sort_distinct(*unknown_labels).astype(np.int64, copy=False)
        if max(-distinct.item(0), distinct.item(-1)) >= self._get_cache_bound(len(distinct)):
            return False
        labels = distinct.tolist()
        if len(self.index_by_label) > 1 and not self.index_by_label.keys().isdisjoint(labels):
            return False
        check_class_count(size - 1 + len(labels))
        self._reserve(size + len(labels))
        if self.example_label is None:
            self.example_label = labels[0]
        # One commit: until the dict has these labels, only the cache prevents duplicate indices.
        commit = self._prepare_cache(distinct, np.arange(size, size + len(labels)), len(labels))
        apply_commit([(self.labels.extend, labels), *commit])
        for (_, indices), rows, integers in zip(lookups, unknown_rows, unknown_labels):
            indices[rows] = self._look_up_integers(integers)
        return True

    def check_label_types(self, labels: Sequence[Label]) -> Label:
        """Raise on mixed label types. Return the example label for the next check."""
        return self.settings.check_label_types(labels, self.example_label)

    def _reserve(self, capacity: int) -> None:
        """Allocate storage for `capacity` class indices. A subclass with counts overrides this."""

    def _replace_bools(self, labels: Iterable[Label]) -> None:
        """Replace the stored False or True by 0 or 1, if `labels` has that integer."""
        for label in labels:
            if type(label) is int and 0 <= label <= 1:
                self.labels[self.label_indices[label]] = label
        self.has_bools = bool in map(type, self.get_binary_labels())

    def get_binary_labels(self) -> list[Label]:
        """Return the stored labels of the classes 0 and 1, for those that are registered."""
        return [self.labels[self.label_indices[n]] for n in (0, 1) if n in self.label_indices]

    def load_labels(self, labels: list[Label]) -> None:
        """Register saved labels in an empty index, with the class indices 1, 2, 3..."""
        classes = self.settings.resolve_classes(labels)
        if not isinstance(labels, list) or len({None, *classes}) != len(labels) + 1:
            raise ValueError(f"labels must list distinct classes; got {format_value(labels)}.")
        self.add_labels(classes)

    def map_to_positions(self, labels: list[Label]) -> Indices:
        """Map each class index to its position in `labels`, from 1, or to `MISSING_INDEX`."""
        positions = np.zeros(len(self.labels) + 1, np.intp)  # The last item is for UNKNOWN_INDEX.
        positions[self.find_indices(labels)] = np.arange(1, len(labels) + 1)
        return positions[:-1]

    def _look_up_column(self, column: Column) -> Indices:
        """Return each row's class index, or `UNKNOWN_INDEX` if its value needs validation."""
        codes, values = column.codes, column.values
        if values is None:
            is_short = 0 < len(codes) < SHORT_LIST_LENGTH
            if is_short and abs(codes.item(0)) > self._get_cache_bound() and not self.has_bools:
                return self.find_indices(codes.tolist())  # The cache omits sparse labels.
            return self._look_up_integers(codes)
        if len(values) > len(codes) + SHORT_LIST_LENGTH:  # A few rows out of a larger batch.
            codes, values = column.factorize()
        if not self.has_bools or set(map(type, values)) <= {bool, type(None)}:
            try:
                return self.find_indices(values).take(codes)
            except TypeError:  # An unhashable value, which validation unwraps or rejects.
                pass
        return np.full(len(codes), UNKNOWN_INDEX)

    def _look_up_integers(self, integers: Array) -> Indices:
        indices: Indices = self._integer_cache.take(integers - self._cache_offset, mode="clip")
        return indices

    def _get_cache_bound(self, new_count: int = 0) -> int:
        """Return the bound on `abs(label)` that keeps the cache linear in the class count."""
        return 1024 + 32 * (len(self.labels) + new_count)

    def _fill_indices(self, indices: Indices, unmatched: _UnmatchedRows) -> None:
        if unmatched.labels:
            new_indices = self.find_indices(unmatched.labels)
            indices[unmatched.rows] = new_indices.take(unmatched.codes)
            if unmatched.is_integer:
                apply_commit(self._prepare_cache(np.array(unmatched.values, np.int64), new_indices))

    def _prepare_cache(self, integers: Array, indices: Indices, new_count: int = 0) -> Commit:
        bound = self._get_cache_bound(new_count)
        low, high = find_min_max(integers)
        if max(-low, high) >= bound:
            mask = (-bound < integers) & (integers < bound)
            return self._prepare_cache(integers[mask], indices[mask]) if mask.any() else []
        old_cache, old_start = self._integer_cache, int(self._cache_offset)
        old_stop = old_start + len(old_cache)
        if low <= old_start or high >= old_stop - 1:
            start, stop = min(old_start, 2 * low - 1), max(old_stop, high + abs(high) // 2 + 2)
            cache = np.full(stop - start, UNKNOWN_INDEX)
            cache[old_start - start : old_stop - start] = old_cache
            self._integer_cache, self._cache_offset = cache, np.array(start, np.intp)
        return [(setitem, self._integer_cache, integers - self._cache_offset, indices)]


class _UnmatchedRows:
    """The rows of a column that the lookup did not match, with their values validated."""

    __slots__ = ("codes", "is_integer", "labels", "rows", "values")

    def __init__(self, column: Column, is_unmatched: Array, settings: Settings) -> None:
        self.rows = is_unmatched.nonzero()[0]
        self.codes, self.values = column[self.rows].factorize()
        self.labels = settings.resolve_classes(self.values)
        self.is_integer = column.values is None
