"""The public methods of the scopes that have a clock."""

from streamprec.counts.commit import Commit
from streamprec.inputs.times import Duration, Time
from streamprec.inputs.timestamp_checks import MAX_CLOCK_SKEW, MAX_GAP, read_limit
from streamprec.inputs.weights import UNIT_WEIGHT
from streamprec.scopes.base import Scope
from streamprec.scopes.partitioned_state import KeyedBatch
from streamprec.scopes.timed_state import TimedState
from streamprec.summaries.locking import (
    IDLE,
    WRITING,
    create_status_error,
    lock_for_read,
    lock_for_write,
)


class TimedScope(Scope):
    __slots__ = ()

    _state: TimedState

    def update(
        self, y_true: object, y_pred: object, w: float = UNIT_WEIGHT, *, t: Time | None = None
    ) -> None:
        """Count one row. If time-based, pass `t`: a datetime or seconds, possibly out of order.

        >>> from datetime import datetime, timedelta
        >>> window = TimeWindow(timedelta(hours=1))
        >>> window.update("cat", "cat", t=datetime(2030, 1, 1, 12, 30))
        >>> window.total
        1.0
        """
        with self._lock:
            if self._status:
                raise create_status_error(self._status)
            try:
                self._status = WRITING
                self._state.add_keyed_row(None, y_true, y_pred, w, t)
            finally:
                self._status = IDLE

    def update_many(
        self,
        y_true: object,
        y_pred: object,
        w: object = None,
        *,
        t: object = None,
        **options: object,
    ) -> None:
        """Count a batch in order, all or nothing. `t` is one time per row, or one for all.

        >>> from datetime import timedelta
        >>> window = TimeWindow(timedelta(seconds=60))
        >>> window.update_many([0, 1, 1], [1, 1, 1], t=[0, 70, 75])
        >>> window.total
        2.0
        """
        rows = self._state.parse_batch(y_true, y_pred, w, **options)
        if batch := self._state.parse_keyed_batch(None, rows, t):
            self._commit_batch(batch)

    @lock_for_write
    def _commit_batch(self, batch: KeyedBatch) -> Commit:
        return self._state.prepare_keyed_batch(self._state.validate_keyed_batch(batch))

    def revert(
        self, y_true: object, y_pred: object, w: float = UNIT_WEIGHT, *, t: Time | None = None
    ) -> None:
        """Undo the `update` of a row at time `t`, unless it has expired. A `Fading` raises.

        >>> from datetime import timedelta
        >>> window = TimeWindow(timedelta(hours=1))
        >>> window.update("fine", "fine", t=0)
        >>> window.revert("fine", "fine", t=0)  # A chargeback shows that it was a fraud.
        >>> window.update("fraud", "fine", t=0)
        >>> window.total, window.accuracy()
        (1.0, 0.0)
        """
        self._commit_revert(y_true, y_pred, w, t)

    @lock_for_write
    def _commit_revert(self, y_true: object, y_pred: object, w: float, t: Time | None) -> None:
        self._state.subtract_keyed_row(None, y_true, y_pred, w, t)

    def advance(self, t: Time) -> None:
        """Move the clock forward to `t` without a row, so that rows expire while it is idle.

        >>> from datetime import timedelta
        >>> window = TimeWindow(timedelta(seconds=60))
        >>> window.update("cat", "cat", t=0)
        >>> window.advance(60)
        >>> window.total
        0.0
        """
        self._commit_advance(t)

    @lock_for_write
    def _commit_advance(self, t: Time) -> Commit:
        return self._state.prepare_advance(t)

    @property
    @lock_for_read
    def late(self) -> float:
        """The weight of the rows that were dropped, because their period had already expired.

        >>> from datetime import timedelta
        >>> window = TimeWindow(timedelta(minutes=1))
        >>> window.update_many([1, 1], [1, 1], t=[500, 3])
        >>> window.total, window.late
        (1.0, 1.0)
        """
        return self._state.late


def read_limits(
    max_clock_skew: Duration | None, max_gap: Duration | None, is_timed: bool
) -> dict[str, int | None]:
    """Return a constructor's two limits as saved parameters."""
    if is_timed:
        return {
            "max_clock_skew_us": read_limit(max_clock_skew, "max_clock_skew"),
            "max_gap_us": read_limit(max_gap, "max_gap"),
        }
    if max_clock_skew is not MAX_CLOCK_SKEW or max_gap is not MAX_GAP:
        raise TypeError(
            "max_clock_skew and max_gap limit timestamps, but this scope is count-based. Leave "
            "them out, or make its first argument a timedelta."
        )
    return {}
