"""The interface of a store that has a summary for each key and period."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any, Final, NamedTuple, Self

from streamprec.counts.commit import Commit
from streamprec.inputs.arrays import Array
from streamprec.inputs.columns import Column
from streamprec.inputs.keys import Key, read_key
from streamprec.reporting.query import Query, Values
from streamprec.serialization.json_format import StateDict
from streamprec.summaries.state_protocol import AnyBatch, State, SummaryState

type KeyMapping = Callable[[Key], Key]
type PeriodMapping = Callable[[Any], Any]
"""It maps a period, or an array of periods."""

MIN_PERIOD: Final = -(2**62)
_MAX_TOTAL_BATCH_ROWS = 10_000
"""A larger batch discards the cached total, since counting it twice could cost more."""


class PartitionResults(NamedTuple):
    """A row for each partition, sorted by key and period, and a column for each query."""

    keys: Column
    periods: Array
    columns: list[Values]


class PartitionStore[Partition](ABC):
    """A scope with no keys uses the key None, and one with no periods the period 0."""

    def __init__(self, template: State) -> None:
        self.template = template
        self._periods: dict[int, dict[Key, Partition]] = {}
        self._first_period: int | None = None  # Earlier ones have expired.
        self._cached_total: SummaryState | None = None

    def add_row(self, key: Key, period: int, y_true: object, y_pred: object, weight: float) -> None:
        if not self.add_known_row(key, period, y_true, y_pred, weight, False):
            key = key if key is None or type(key) is str else read_key(key)
            truth, pred = self.template.validate_row(y_true, y_pred)
            self.add_validated_row(key, period, truth, pred, weight)

    def add_known_row(
        self,
        key: Key,
        period: int,
        y_true: object,
        y_pred: object,
        weight: float,
        is_validated: bool,
    ) -> bool:
        """Count a row in one step if it needs no validation, and return whether it was counted."""
        return False

    @abstractmethod
    def add_validated_row(
        self, key: Key, period: int, truth: object, pred: object, weight: float
    ) -> None: ...

    def subtract_row(
        self, key: Key, period: int, y_true: object, y_pred: object, weight: float
    ) -> None:
        self._cached_total = None
        try:
            self._subtract_counts(key, period, y_true, y_pred, weight)
            self._remove_if_empty(key, period)
        except BaseException:  # An interrupt must not leave an empty partition either.
            self._remove_if_empty(key, period)
            raise

    @abstractmethod
    def _subtract_counts(
        self, key: Key, period: int, y_true: object, y_pred: object, weight: float
    ) -> None: ...

    @abstractmethod
    def _remove_if_empty(self, key: Key, period: int) -> None: ...

    @abstractmethod
    def prepare_batch(self, keys: Column, periods: Array | None, batch: AnyBatch) -> Commit:
        """Prepare to count a validated batch."""

    @abstractmethod
    def prepare_merge(self, other: Self, first_period: int | None = None) -> Commit:
        """Prepare to add the other's partitions from `first_period` on, in time of their size."""

    def prepare_expiry(self, first_period: int) -> Commit:
        """Prepare to drop the earlier periods. Call it after any other `prepare` of the commit."""
        commit: Commit = [(setattr, self, "_first_period", first_period)]
        for period in self._find_expired_periods(first_period):
            commit.append((self._periods.pop, period))
            self._cached_total = None
        return commit

    @abstractmethod
    def copy_partition(self, key: Key, period: int) -> State | None: ...

    @abstractmethod
    def get_keys(self) -> Collection[Key]:
        """Return the keys that have rows."""

    @abstractmethod
    def has_key(self, key: Key) -> bool: ...

    @abstractmethod
    def get_periods(self) -> Collection[int]: ...

    @abstractmethod
    def select_key(self, key: Key) -> Self:
        """Return a copy of one key's partitions, under the key None."""

    @abstractmethod
    def select_periods(self, periods: range) -> Self:
        """Return a copy of the partitions in `periods`, without a scan of the others."""

    @abstractmethod
    def regroup(self, map_key: KeyMapping, map_period: PeriodMapping) -> Self:
        """Return a copy with other keys and periods, adding up the partitions that coincide."""

    @abstractmethod
    def aggregate(self, periods: range | None = None) -> SummaryState:
        """Return a new summary of all partitions, or of those in `periods`."""

    def get_total(self) -> SummaryState:
        """Return their sum for reading. Later rows and small batches keep it up to date."""
        if self._cached_total is None:
            self._cached_total = self.aggregate()
        return self._cached_total

    @abstractmethod
    def evaluate(self, queries: Sequence[Query]) -> PartitionResults: ...

    @abstractmethod
    def dump_state(self) -> StateDict: ...

    @abstractmethod
    def load_state(self, state: StateDict) -> None: ...

    def _prepare_total(self, total: SummaryState | None, batch: AnyBatch) -> Commit:
        """Prepare to count a batch in the cached `total` too, or discard that."""
        if total is None or batch.row_count > _MAX_TOTAL_BATCH_ROWS:
            self._cached_total = None
            return []
        self._cached_total = total
        return total.prepare_batch(batch)

    def _find_expired_periods(self, first_period: int) -> list[int]:
        previous = self._first_period
        return self._find_periods(range(MIN_PERIOD if previous is None else previous, first_period))

    def _find_periods(self, periods: range) -> list[int]:
        """Return the intersection of `periods` and `_periods`, by a loop over the shorter."""
        if periods.stop - periods.start <= len(self._periods):
            return [period for period in periods if period in self._periods]
        return [period for period in self._periods if period in periods]

    def _insert(self, key: Key, period: int, partition: Partition) -> None:
        if period in self._periods:
            self._periods[period][key] = partition
        else:
            self._periods[period] = {key: partition}

    def _remove(self, key: Key, period: int) -> None:
        if len(self._periods[period]) > 1:
            del self._periods[period][key]
        else:
            del self._periods[period]


type AnyStore = PartitionStore[Any]
