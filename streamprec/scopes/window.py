"""A sliding window of the last `size` rows."""

from collections.abc import Sequence
from operator import index
from typing import Any, Self, SupportsIndex, Unpack, overload

from streamprec.counts.commit import Commit, apply_commit
from streamprec.inputs.labels import format_value
from streamprec.inputs.saved_arrays import read_counts
from streamprec.inputs.settings import SettingsKeywords
from streamprec.inputs.weights import UNIT_WEIGHT, read_weight
from streamprec.scopes.base import SingleSummaryScope
from streamprec.scopes.state import ScopeState
from streamprec.serialization.json_format import StateDict
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.locking import IDLE, WRITING, create_status_error, lock_for_write
from streamprec.summaries.state_protocol import AnyBatch, SummaryState
from streamprec.summaries.summary import AnySummary

_MIN_BULK_LENGTH = 3 * 8
_MAX_WEIGHT_RATIO = 1e6
"""When a weight this many times the smallest leaves, a rebuild removes its rounding error."""


class WindowState(ScopeState):
    """Updates only append to `log`. A query brings the summary up to date."""

    template: SummaryState

    def reset_state(self) -> None:
        self.size = size = index(self.parameters["size"])
        if size < 1:
            raise ValueError(f"size must be at least 1, not {size}.")
        self.log: list[Any] = []  # Flat, to save memory: truth, prediction, weight, truth...
        self._capacity = 3 * (2 * size + 128)
        self._max_replay_length = 3 * (48 + size // 12)  # With more new rows, a rebuild is faster.
        self._summary: SummaryState | None = None
        self._summary_end = 0  # The summary has the window that ends at this index of the log.
        self._min_weight, self._has_rounding = 1.0, False

    def add_row(self, y_true: object, y_pred: object, weight: float) -> None:
        truth, pred = self.template.validate_row(y_true, y_pred)
        self.log += truth, pred, weight
        if len(self.log) > self._capacity:
            self._trim_log()

    def prepare_batch(self, batch: AnyBatch) -> Commit:
        if batch.row_count > self.size:
            batch = batch[-self.size :]
        rows: list[object] = [None] * (3 * batch.row_count)
        rows[0::3], rows[1::3], rows[2::3] = batch.to_lists()
        if len(self.log) + len(rows) > self._capacity:
            self._trim_log()
        return [(self.log.extend, rows)]

    def prepare_unvalidated_batch(self, batch: AnyBatch) -> Commit:
        if not batch.row_count:
            return []
        return self.prepare_batch(self.template.validate_tail(batch, self.size))

    def subtract_row(self, y_true: object, y_pred: object, weight: float) -> None:
        raise TypeError(
            "A Window cannot revert: it drops rows by itself. Use a TimeWindow or History."
        )

    def _trim_log(self) -> None:
        # Rebuilding the summary removes unused labels and floating-point error.
        self._summary = None
        del self.log[: -3 * self.size]

    def get_summary(self) -> SummaryState:
        log, summary, new = self.log, self._summary, self._summary_end
        end = len(log)
        if new == end and summary is not None:
            return summary
        self._summary = None  # After an interrupt, the next query rebuilds it.
        if summary is None or not summary.is_lossless():
            return self._rebuild_summary()
        old = new - 3 * self.size
        if end - new >= _MIN_BULK_LENGTH:
            if self._replace_rows(summary, old, new):
                new = end
            elif end - new > self._max_replay_length:
                return self._rebuild_summary()
        while new < end:
            weight = log[new + 2]
            if weight != 1.0:
                self._has_rounding = True
                if weight < self._min_weight:
                    self._min_weight = weight
            if old >= 0:
                if self._has_rounding and log[old + 2] > _MAX_WEIGHT_RATIO * self._min_weight:
                    return self._rebuild_summary()
                summary.subtract_row(log[old], log[old + 1], log[old + 2])
            summary.add_row(log[new], log[new + 1], weight)
            old, new = old + 3, new + 3
        self._summary, self._summary_end = summary, end
        return summary

    get_unscaled_summary = get_summary

    def _replace_rows(self, summary: SummaryState, old: int, new: int) -> bool:
        """Replace the rows from the index `old` of the log by those from `new`, if that is fast."""
        log, row_count = self.log, (len(self.log) - new) // 3
        if (
            self._has_rounding
            or 3 * row_count > self.size
            or log[new + 2 :: 3].count(1.0) < row_count
        ):
            return False
        start, stop = max(old, 0), max(old + 3 * row_count, 0)
        old_rows = log[start:stop:3], log[start + 1 : stop : 3]
        return summary.replace_rows(old_rows, (log[new::3], log[new + 1 :: 3]))

    def _rebuild_summary(self) -> SummaryState:
        truths, predictions, weights = self._get_columns()
        summary = self.template.create_empty()
        if truths:
            summary.add_batch(summary.parse_batch(truths, predictions, weights))
        self._min_weight, self._has_rounding = min([1.0, *(weights or ())]), weights is not None
        self._summary, self._summary_end = summary, len(self.log)
        return summary

    def _get_columns(self) -> tuple[Sequence[object], Sequence[object], list[float] | None]:
        start = max(len(self.log) - 3 * self.size, 0)
        truths, predictions, weights = (self.log[start + i :: 3] for i in range(3))
        return truths, predictions, None if weights.count(1.0) == len(weights) else weights

    def aggregate_partitions(self) -> SummaryState:
        summary = self.get_summary()
        return (self._rebuild_summary() if self._has_rounding else summary).copy()

    def is_empty(self) -> bool:
        return not self.log

    def get_merge_error(self) -> str:
        return (
            "Windows cannot merge: two shards share no order, so no rows are the last. "
            "Add up their snapshot()s, or use TimeWindow."
        )

    def merge_counts(self, other: Self) -> None:
        self.log += other.log[-3 * self.size :]  # Only `copy` merges, into an empty window.

    def dump_state(self) -> StateDict:
        return dict(zip(("truths", "predictions", "weights"), self._get_columns()))

    def load_state(self, state: StateDict) -> None:
        truths, weights = state["truths"], state["weights"]
        if len(truths) > self.size:
            raise ValueError(
                f"State contains {len(truths)} rows; expected at most size={self.size}."
            )
        weights = None if weights is None else read_counts(weights, len(truths))
        batch = self.parse_batch(truths, state["predictions"], weights).drop_zero_weights()
        apply_commit(self.prepare_unvalidated_batch(batch))


class Window[S: AnySummary](SingleSummaryScope[S], kind="window"):
    """Scores exactly the last `size` rows, with a copy of `template`.

    By default that is an `Accumulator`, whose settings it takes.

    >>> window = Window(3)
    >>> window.update_many([0, 0, 1, 1], [1, 0, 1, 0])
    >>> window.total, window.precision("macro")
    (3.0, 0.75)
    >>> Window(1000, template=Curve()).score("roc_auc")
    nan
    """

    __slots__ = ()

    state_type = WindowState
    _state: WindowState

    @overload
    def __init__(
        self: Window[Accumulator],
        size: int,
        *,
        template: None = None,
        **settings: Unpack[SettingsKeywords],
    ) -> None: ...
    @overload
    def __init__(self, size: int, *, template: S) -> None: ...
    def __init__(self, size: int, *, template: S | None = None, **settings: object) -> None:
        if isinstance(size, bool) or not isinstance(size, SupportsIndex):
            raise TypeError(
                f"size must be an integer number of rows, not {format_value(size)}. "
                "For a span of time use TimeWindow."
            )
        self._create_state(self._read_template(template, settings), size=index(size))

    @property
    def size(self) -> int:
        """How many rows the window holds once it is full."""
        return self._state.size

    def update(self, y_true: object, y_pred: object, w: float = UNIT_WEIGHT) -> None:
        """Count one row and drop the oldest. Any weight above 0 counts as one row of `size`.

        >>> window = Window(1)
        >>> window.update("cat", "dog", w=1e18)
        >>> window.update("cat", "cat", w=0.1)
        >>> window.total
        0.1
        """
        if w is UNIT_WEIGHT or (w := read_weight(w)):
            with self._lock:
                if self._status:
                    raise create_status_error(self._status)
                try:
                    self._status = WRITING
                    self._state.add_row(y_true, y_pred, w)
                finally:
                    self._status = IDLE

    def update_many(
        self, y_true: object, y_pred: object, w: object = None, **options: object
    ) -> None:
        """Count a batch in order, all or nothing.

        >>> window = Window(2)
        >>> window.update_many([0, 1, 1], [1, 1, 1])
        >>> window.accuracy()
        1.0
        """
        self._commit_batch(
            self._state.parse_batch(y_true, y_pred, w, **options).drop_zero_weights()
        )

    @lock_for_write
    def _commit_batch(self, batch: AnyBatch) -> Commit:
        return self._state.prepare_unvalidated_batch(batch)
