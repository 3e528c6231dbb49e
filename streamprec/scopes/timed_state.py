"""The state of a scope that owns a `Timeline`, which counts either time or rows."""

from abc import abstractmethod
from typing import ClassVar, Self

import numpy as np

from streamprec.counts.commit import Commit, apply_commit
from streamprec.inputs.keys import Key, read_key
from streamprec.inputs.times import read_timestamp
from streamprec.inputs.timestamp_checks import read_wall_clock, select_timestamps
from streamprec.inputs.weights import UNIT_WEIGHT, read_weight
from streamprec.scopes.partition_store import AnyStore
from streamprec.scopes.partitioned_state import KeyedBatch, PartitionedState, create_null_keys
from streamprec.scopes.timeline import Timeline
from streamprec.serialization.json_format import StateDict
from streamprec.summaries.state_protocol import AnyBatch


class TimedState(PartitionedState):
    LENGTH_PARAMETER: ClassVar[str]
    SUM_METHOD: ClassVar[str]

    @abstractmethod
    def create_timeline(self) -> Timeline:
        """Validate `parameters`, and return their timeline."""

    @abstractmethod
    def prepare_clock(self, now: int, timestamp_type: str | None) -> Commit:
        """Prepare to move the clock forward, and to drop the rows that expire."""

    @abstractmethod
    def add_timed_row(
        self, key: Key, time: int, truth: object, pred: object, weight: float
    ) -> None:
        """Move the clock to a validated row if that is later, and count the row."""

    @abstractmethod
    def prepare_store_merge(self, source: Self, store: AnyStore, now: int) -> Commit:
        """Prepare to move the clock to `now`, and to add a store that has the source's clock."""

    def reset_state(self) -> None:
        super().reset_state()
        self.timeline = self.create_timeline()

    @property
    def is_timed(self) -> bool:
        return self.timeline.is_timed

    @property
    def late(self) -> float:
        return self.timeline.late

    def is_empty(self) -> bool:
        return self.timeline.timestamp_type is None and not self.timeline.now

    def create_untimed_error(self) -> TypeError:
        return TypeError(
            f"{self.title} is count-based, so it takes no time. Leave t out, or make "
            f"{self.LENGTH_PARAMETER} a timedelta."
        )

    def get_merge_error(self) -> str | None:
        if self.is_timed:
            return None
        return (
            f"{self.title} is count-based, so it cannot merge: two shards share no order. Add up "
            f"their {self.SUM_METHOD}()s, or make {self.LENGTH_PARAMETER} a timedelta."
        )

    def add_keyed_row(self, key: Key, y_true: object, y_pred: object, w: float, t: object) -> None:
        if w is not UNIT_WEIGHT and not (w := read_weight(w)):
            return
        timeline = self.timeline
        if not timeline.is_timed:
            if t is not None:
                raise self.create_untimed_error()
            truth, pred = self.template.validate_row(y_true, y_pred)
            self.add_timed_row(None, timeline.now + 1, truth, pred, w)
            return
        (time, timestamp_type), now, limits = (
            read_timestamp(t),
            timeline.read_clock(),
            timeline.limits,
        )
        if timestamp_type is not timeline.timestamp_type:
            timeline.check_timestamp_type(timestamp_type)
        key = key if key is None else read_key(key)
        if limits and now is not None and not 0 <= time - now <= limits.resolution:
            timeline.check_timestamps([time], timestamp_type, limits, read_wall_clock(), now)
        truth, pred = self.template.validate_row(y_true, y_pred)
        if now is None:
            apply_commit(self.prepare_clock(time, timestamp_type))
        self.add_timed_row(key, time, truth, pred, w)

    def prepare_batch(self, batch: AnyBatch) -> Commit:
        return self.prepare_keyed_batch(self._number_rows(batch))

    def _number_rows(self, rows: AnyBatch) -> KeyedBatch:
        first_row = self.timeline.now + 1
        row_numbers = np.arange(first_row, first_row + rows.row_count)
        return KeyedBatch(create_null_keys(rows.row_count), rows, row_numbers)

    def validate_keyed_batch(self, batch: KeyedBatch) -> KeyedBatch:
        timeline, (keys, rows, times, timestamp_type) = self.timeline, batch
        if timestamp_type is None:
            return self._number_rows(self.validate_batch(rows))
        timeline.check_timestamp_type(timestamp_type)
        if limits := timeline.limits:
            wall_clock, now = read_wall_clock(), timeline.read_clock()
            timestamps = select_timestamps(times, timestamp_type, limits, wall_clock)
            timeline.check_timestamps(timestamps, timestamp_type, limits, wall_clock, now)
        return KeyedBatch(keys, self.validate_batch(rows), times, timestamp_type)

    def add_table_rows(self, batch: KeyedBatch) -> None:
        """Count rows that have no order, so none is late. The caller checks the timestamps."""
        self.timeline.check_timestamp_type(batch.timestamp_type)
        late, rows = self.late, self.validate_batch(batch.rows)
        apply_commit(self.prepare_keyed_batch(batch._replace(rows=rows)))
        self.timeline.late = late

    def prepare_advance(self, t: object) -> Commit:
        if not self.is_timed:
            raise self.create_untimed_error()
        time, timestamp_type = read_timestamp(t)
        self.timeline.check_timestamp_type(timestamp_type)
        return self.prepare_clock(self.timeline.get_later_time(time), timestamp_type)

    def validate_merge(self, other: Self) -> None:
        self.timeline.validate_merge(other.timeline)
        super().validate_merge(other)

    def prepare_merge(self, other: Self) -> Commit:
        late = setattr, self.timeline, "late", self.late + other.late
        return [*self._prepare_import(other, other.store), late]

    def _prepare_import(self, source: Self, store: AnyStore) -> Commit:
        source_now = source.timeline.read_clock()
        if source_now is None:
            return []
        return self.prepare_store_merge(source, store, self.timeline.get_later_time(source_now))

    def import_store(self, source: Self, store: AnyStore) -> Self:
        """Fill an empty state with a store made from the source's, and take the source's clock."""
        self.validate_merge(source)
        apply_commit(self._prepare_import(source, store))
        return self

    def select_key(self, key: Key) -> Self:
        return self.create_empty().import_store(self, self.store.select_key(key))

    def dump_state(self) -> StateDict:
        return self.timeline.dump_state() | super().dump_state()

    def load_state(self, state: StateDict) -> None:
        now, timestamp_type = self.timeline.read_state(state)
        if now is not None:
            apply_commit(self.prepare_clock(now, timestamp_type))
        super().load_state(state)
        for key, time, y_true, y_pred, weight in state.get("uncounted_rows", ()):  # From version 2.
            apply_commit(self.prepare_clock(self.timeline.get_later_time(time), timestamp_type))
            if weight:
                truth, pred = self.validate_row(y_true, y_pred)
                self.add_timed_row(read_key(key), time, truth, pred, weight)
        if self.is_timed and self.timeline.is_started != bool(timestamp_type):
            raise ValueError("Its clock has only one of 'now' and 'style'.")
