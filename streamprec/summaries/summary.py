"""The public methods of every summary. They parse, lock, and delegate to its state."""

from inspect import signature
from typing import Any, ClassVar, Self

from streamprec.counts.commit import Commit
from streamprec.inputs.settings import Settings
from streamprec.inputs.weights import UNIT_WEIGHT, read_weight
from streamprec.metrics.averaging_policy import STANDALONE, AveragingPolicy
from streamprec.serialization.json_format import StateDict
from streamprec.serialization.loading import KINDS
from streamprec.summaries.base import BaseAccumulator
from streamprec.summaries.decorators import read_measure_arguments
from streamprec.summaries.locking import (
    IDLE,
    WRITING,
    create_status_error,
    lock_for_read,
    lock_for_write,
    lock_pair,
)
from streamprec.summaries.state_protocol import AnyBatch, SummaryState


class Summary[Measure: str = str](BaseAccumulator):
    """A subclass names its `state_type` and adds its queries. `Measure` has their names."""

    __slots__ = ()

    state_type: ClassVar[type[SummaryState]]
    _state: SummaryState

    def __init__(self) -> None:
        self._create_state(Settings())

    @classmethod
    def from_predictions(
        cls, y_true: object, y_pred: object, w: object = None, **keywords: Any
    ) -> Self:
        """Count one batch in a new summary. `keywords` are the constructor's and `update_many`'s.

        >>> Confusion.from_predictions([0, 1, -100], [0, 0, 1], ignore=[-100]).matrix().tolist()
        [[1.0, 0.0], [1.0, 0.0]]
        >>> Accumulator.from_predictions([0, 1], [0.6, 0.9], threshold=0.5).precision()
        0.5
        """
        names = keywords.keys() & signature(cls.update_many).parameters
        options = {name: keywords.pop(name) for name in names}
        summary = cls(**keywords)
        summary.update_many(y_true, y_pred, w, **options)
        return summary

    def _create_state(self, settings: Settings) -> None:
        self._set_state(self.state_type(type(self), settings, STANDALONE))

    def _deserialize(self, saved: StateDict) -> None:
        # Not `self.__init__`, since a subclass may have other parameters.
        KINDS[self.kind].__init__(self, **saved["settings"])
        policy = AveragingPolicy(bool(saved["is_slice"]), is_in_scope=False)
        self._state.with_policy(policy).load_state(saved)

    def update(self, y_true: object, y_pred: object, w: float = UNIT_WEIGHT) -> None:
        """Count one row, `w` times.

        >>> tags = Multilabel()
        >>> tags.update({"a", "b"}, {"b", "c"})
        >>> tags.total
        1.0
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

    def update_many(self, y_true: object, y_pred: object, w: object = None) -> None:
        """Count a batch, all or nothing. `w` is one weight per row, or one for all.

        >>> tags = Multilabel()
        >>> tags.update_many([{"a"}, {"b"}], [{"a"}, set()], w=[3, 1])
        >>> tags.recall("micro")
        0.75
        """
        self._commit_batch(self._state.parse_batch(y_true, y_pred, w).drop_zero_weights())

    @lock_for_write
    def _commit_batch(self, batch: AnyBatch) -> Commit:
        return self._state.prepare_batch(batch) if batch.row_count else []

    def revert(self, y_true: object, y_pred: object, w: float = UNIT_WEIGHT) -> None:
        """Undo one `update`, as when a label is corrected. An empty class is removed.

        >>> acc = Accumulator()
        >>> acc.update("cat", "dog")
        >>> acc.revert("cat", "dog")
        >>> acc.classes
        []
        """
        if w is UNIT_WEIGHT or (w := read_weight(w)):
            with self._lock:
                if self._status:
                    raise create_status_error(self._status)
                try:
                    self._status = WRITING
                    self._state.subtract_row(y_true, y_pred, w)
                finally:
                    self._status = IDLE

    @property
    @lock_for_read
    def total(self) -> float:
        """The weight of the rows counted, abstentions included.

        >>> Accumulator.from_counts({"cat": (3, 0, 4)}).total
        4.0
        """
        return self._state.total

    def score(self, measure: Measure, *args: object, **kw: object) -> Any:
        """Return any measure by its method's name, with that method's arguments.

        >>> acc = Accumulator.from_counts({"cat": (3, 1, 3), "dog": (1, 0, 2)})
        >>> acc.score("recall", "macro"), acc.score("accuracy")
        (0.75, 0.8)
        """
        args = read_measure_arguments(self.__class__, measure, args, kw)
        return getattr(self, measure)(*args, **kw)

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, Summary) and isinstance(other, KINDS[self.kind])):
            return NotImplemented
        return lock_pair(self, other, lambda: self._compare_counts(other))

    @lock_for_read
    def _compare_counts(self, other: Self) -> bool:
        return self._state.has_equal_counts(other._state)

    @lock_for_read
    def __repr__(self) -> str:
        return f"<{self._state.title}: {self._state.describe()}>"


type AnySummary = Summary[Any]
