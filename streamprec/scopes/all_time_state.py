"""The segments of a `Grouped` whose template has no clock to share: one partition per key."""

from collections.abc import Sequence
from typing import Self, cast

import numpy as np

from streamprec.counts.commit import Commit
from streamprec.inputs.columns import Column, concatenate_columns, factorize
from streamprec.inputs.keys import Key, read_key
from streamprec.inputs.weights import UNIT_WEIGHT, read_weight
from streamprec.metrics.averaging_policy import AveragingPolicy
from streamprec.reporting.query import Query, QueryResults, Values, to_list
from streamprec.scopes.dict_store import DictPartitionStore
from streamprec.scopes.partition_store import AnyStore
from streamprec.scopes.partitioned_state import KeyedBatch, PartitionedState
from streamprec.scopes.periodic_state import PeriodicState
from streamprec.scopes.state import ScopeState
from streamprec.summaries.state_protocol import State, SummaryState


class AllTimeState(PartitionedState):
    @property
    def title(self) -> str:
        return self.template.title

    @property
    def has_periods(self) -> bool:
        return isinstance(self.template, PeriodicState) and self.template.has_periods

    def create_untimed_error(self) -> TypeError:
        return TypeError(
            "This scope is not time-based, so it takes no t. Leave t out, or use a TimeWindow, "
            "or a Fading or History of a timedelta."
        )

    def add_keyed_row(self, key: Key, y_true: object, y_pred: object, w: float, t: object) -> None:
        if t is not None:
            raise self.create_untimed_error()
        if w is UNIT_WEIGHT or (w := read_weight(w)):
            self.store.add_row(key, 0, y_true, y_pred, w)

    def subtract_keyed_row(
        self, key: Key, y_true: object, y_pred: object, w: float, t: object
    ) -> None:
        if t is not None:
            raise self.create_untimed_error()
        if w := read_weight(w):
            self.store.subtract_row(read_key(key), 0, y_true, y_pred, w)

    def validate_keyed_batch(self, batch: KeyedBatch) -> KeyedBatch:
        return KeyedBatch(batch.keys, self.validate_batch(batch.rows))

    def prepare_keyed_batch(self, batch: KeyedBatch) -> Commit:
        return self.store.prepare_batch(batch.keys, None, batch.rows)

    def prepare_advance(self, t: object) -> Commit:
        raise self.create_untimed_error()

    def prepare_merge(self, other: Self) -> Commit:
        store: AnyStore = self.store
        return store.prepare_merge(other.store)

    def get_merge_error(self) -> str | None:
        return self.template.get_merge_error() if isinstance(self.template, ScopeState) else None

    def is_empty(self) -> bool:
        return not self.store.get_keys()

    def select_key(self, key: Key) -> State:
        state = self.store.copy_partition(key, 0)
        if state is None:
            raise KeyError(key)
        return state

    def aggregate_partitions(self) -> SummaryState:
        # All keys of all time are no slice, but the result of `Grouped.last` is.
        is_slice = isinstance(self.template, ScopeState) or "is_slice" in self.parameters
        return self.store.aggregate().with_policy(AveragingPolicy(is_slice, is_in_scope=True))

    def get_summary(self) -> SummaryState:
        # A scope drops rows by itself, so a running total of several would be stale.
        has_scopes = isinstance(self.template, ScopeState)
        return self.aggregate_partitions() if has_scopes else self.store.get_total()

    def sum_periods(self, queries: Sequence[Query]) -> AnyStore:
        return self.store

    def evaluate_by_key_and_period(self, queries: Sequence[Query]) -> QueryResults:
        if not self.has_periods:  # Otherwise each key has its own count-based `History`.
            return self.evaluate_by_key(queries)
        histories = get_histories_by_key(self)
        keys = Column(*factorize(list(histories)))
        results = [history.evaluate_partitions(queries) for history in histories.values()]
        if not results:
            return QueryResults({"key": keys, "period": keys}, [[] for _ in queries])
        periods = [result.index_columns["period"] for result in results]
        rows = np.arange(len(results)).repeat(list(map(len, periods)))
        columns: list[Values] = [
            [value for result in results for value in to_list(result.columns[i])]
            for i in range(len(queries))
        ]
        return QueryResults({"key": keys[rows], "period": concatenate_columns(*periods)}, columns)


def get_histories_by_key(segments: PartitionedState) -> dict[Key, PeriodicState]:
    """Return each key's own count-based history, sorted by key, for reading only."""
    partitions = cast(DictPartitionStore, segments.store).sort_partitions()
    return {key: cast(PeriodicState, history) for key, _, history in partitions}
