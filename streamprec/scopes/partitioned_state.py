"""The state that counts rows by key, in a partition store. A `Grouped` gives it the keys."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from streamprec.counts.commit import Commit
from streamprec.inputs.arrays import Array
from streamprec.inputs.columns import Column
from streamprec.inputs.keys import Key, read_keys
from streamprec.inputs.times import read_timestamps
from streamprec.reporting.query import Query, QueryResults
from streamprec.scopes.columnar_store import ColumnarPartitionStore
from streamprec.scopes.dict_store import DictPartitionStore
from streamprec.scopes.partition_store import AnyStore, KeyMapping
from streamprec.scopes.state import ScopeState
from streamprec.serialization.json_format import StateDict
from streamprec.summaries.accumulator import Accumulator, AccumulatorState
from streamprec.summaries.state_protocol import AnyBatch, State

_NO_TIMES = np.zeros(0, np.int64)


class KeyedBatch(NamedTuple):
    """Parsed rows whose weights are above 0. `times` is in microseconds, or row numbers."""

    keys: Column
    rows: AnyBatch
    times: Array = _NO_TIMES
    timestamp_type: str | None = None


class PartitionedState(ScopeState):
    """The base of `AllTimeState`, and through `TimedState` of `PeriodicState` and `FadingState`."""

    @abstractmethod
    def create_untimed_error(self) -> TypeError:
        """Return the error for a timestamp that it cannot use."""

    @abstractmethod
    def add_keyed_row(self, key: Key, y_true: object, y_pred: object, w: float, t: object) -> None:
        """Count a row whose key, weight and timestamp are not yet validated."""

    @abstractmethod
    def subtract_keyed_row(
        self, key: Key, y_true: object, y_pred: object, w: float, t: object
    ) -> None: ...

    @abstractmethod
    def validate_keyed_batch(self, batch: KeyedBatch) -> KeyedBatch: ...

    @abstractmethod
    def prepare_keyed_batch(self, batch: KeyedBatch) -> Commit:
        """Prepare to count a validated batch, and to move any clock to its latest row."""

    @abstractmethod
    def select_key(self, key: Key) -> State:
        """Return a copy of one key's rows, as a state of the `Grouped`'s template."""

    @abstractmethod
    def sum_periods(self, queries: Sequence[Query]) -> AnyStore:
        """Return a store with one partition for each key, on which `queries` are valid."""

    @property
    def has_periods(self) -> bool:
        """Whether its results are by period."""
        return False

    def reset_state(self) -> None:
        self.store: ColumnarPartitionStore | DictPartitionStore
        template = self.template
        # A subclass without a kind of its own loads as an Accumulator, so it needs the same store.
        if type(template) is AccumulatorState and template.owner_type.kind == Accumulator.kind:
            self.store = ColumnarPartitionStore(template)
        else:
            self.store = DictPartitionStore(template)

    def parse_keyed_batch(
        self, keys: Column | None, batch: AnyBatch, t: object
    ) -> KeyedBatch | None:
        """Return the rows that have a weight above 0, or None if there are none."""
        selected = batch.find_weighted_rows()
        rows = batch[selected]
        if not rows.row_count:
            return None
        row_keys = create_null_keys(rows.row_count) if keys is None else read_keys(keys[selected])
        if self.is_timed:
            times, timestamp_type = read_timestamps(batch.flatten_like_rows(t), batch.row_count)
            return KeyedBatch(
                row_keys, rows, batch.broadcast_to_rows(times, "t")[selected], timestamp_type
            )
        if t is not None:
            raise self.create_untimed_error()
        return KeyedBatch(row_keys, rows)

    def add_row(self, y_true: object, y_pred: object, weight: float) -> None:
        self.add_keyed_row(None, y_true, y_pred, weight, None)

    def subtract_row(self, y_true: object, y_pred: object, weight: float) -> None:
        self.subtract_keyed_row(None, y_true, y_pred, weight, None)

    def rename_keys(self, map_key: KeyMapping) -> Self:
        """Return a copy with other keys. The partitions that get the same key add up."""
        clone = self.copy()
        clone.store = clone.store.regroup(map_key, lambda period: period)
        return clone

    def evaluate_by_key(self, queries: Sequence[Query]) -> QueryResults:
        """Evaluate the queries on the sum of each key's periods."""
        keys, _, columns = self.sum_periods(queries).evaluate(queries)
        return QueryResults({"key": keys}, columns)

    def evaluate_by_key_and_period(self, queries: Sequence[Query]) -> QueryResults:
        """Do the same for each period of each key, if it `has_periods`."""
        return self.evaluate_by_key(queries)

    def dump_state(self) -> StateDict:
        return {"parts": self.store.dump_state()}

    def load_state(self, state: StateDict) -> None:
        self.store.load_state(state["parts"])


def create_null_keys(row_count: int) -> Column:
    return Column(np.zeros(row_count, np.intp), [None])
