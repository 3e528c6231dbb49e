"""A partition store for any template: a dict of states."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Self, cast

import numpy as np

from streamprec.counts.cells import encode_partitions
from streamprec.counts.commit import Commit, apply_commit
from streamprec.counts.compaction import compact_chunks
from streamprec.inputs.arrays import Array
from streamprec.inputs.columns import Column, factorize, find_run_starts
from streamprec.inputs.keys import Key, read_key
from streamprec.inputs.labels import sort_labels
from streamprec.inputs.saved_arrays import read_integers
from streamprec.reporting.query import Query, Values
from streamprec.scopes.partition_store import (
    KeyMapping,
    PartitionResults,
    PartitionStore,
    PeriodMapping,
)
from streamprec.serialization.json_format import StateDict
from streamprec.summaries.state_protocol import AnyBatch, State, SummaryState

type Shard = dict[tuple[Key, int], State]


class DictPartitionStore(PartitionStore[State]):
    """A partition is a summary; or in a `Grouped`, possibly a scope on the key's own rows."""

    def __init__(self, template: State) -> None:
        super().__init__(template)
        # Shards that are yet to be added. They are immutable, so copies share them, which keeps
        # `sum` linear. While there are any, `_periods` is empty.
        self._pending_merges: list[Shard] = []

    def _get_partitions(self) -> dict[int, dict[Key, State]]:
        if self._pending_merges:
            periods: dict[int, dict[Key, State]] = {}
            for (key, period), state in self._sum_shards(self._pending_merges, True).items():
                if self._first_period is None or period >= self._first_period:
                    periods.setdefault(period, {})[key] = state
            self._periods, self._pending_merges = periods, []
        return self._periods

    def _sum_shards(self, shards: Sequence[Shard], copy_all: bool = False) -> Shard:
        sums: Shard = {}
        copied = set()
        for shard in shards:
            for name, state in shard.items():
                if name in sums:
                    if name not in copied:
                        sums[name] = self._copy_state(sums[name])
                        copied.add(name)
                    _add_state(sums[name], state)
                elif copy_all:
                    sums[name] = self._copy_state(state)
                    copied.add(name)
                else:
                    sums[name] = state
        return sums

    def _copy_state(self, state: State) -> State:
        clone = self.template.create_empty()  # With this store's settings, not the shard's.
        _add_state(clone, state)
        return clone

    def iter_partitions(self) -> Iterator[tuple[Key, int, State]]:
        for period, states in self._get_partitions().items():
            for key, state in states.items():
                yield key, period, state

    def sort_partitions(self) -> list[tuple[Key, int, State]]:
        ranks = {key: rank for rank, key in enumerate(sort_labels(self.get_keys()))}
        return sorted(self.iter_partitions(), key=lambda item: (ranks[item[0]], item[1]))

    def _find(self, key: Key, period: int) -> State | None:
        states = self._get_partitions().get(period)
        return states.get(key) if states else None

    def add_validated_row(
        self, key: Key, period: int, truth: object, pred: object, weight: float
    ) -> None:
        total, self._cached_total = self._cached_total, None  # An interrupt leaves it cleared.
        states = (self._get_partitions() if self._pending_merges else self._periods).get(period)
        state = states.get(key) if states else None
        if state is None:
            state = self.template.create_empty()
            state.add_row(truth, pred, weight)
            self._insert(key, period, state)
        else:
            state.add_row(truth, pred, weight)
        if total is not None:
            total.add_row(truth, pred, weight)
            self._cached_total = total

    def _subtract_counts(
        self, key: Key, period: int, y_true: object, y_pred: object, weight: float
    ) -> None:
        state = self._find(key, period) or self.template.create_empty()
        state.subtract_row(y_true, y_pred, weight)

    def _remove_if_empty(self, key: Key, period: int) -> None:
        if (state := self._find(key, period)) and state.is_empty():
            self._remove(key, period)

    def _prepare_changes(
        self, changes: Iterable[tuple[Key, int, Callable[[State], Commit]]]
    ) -> Commit:
        """Combine the commits of some distinct partitions, and insert those that are new."""
        periods, self._cached_total = self._get_partitions(), None
        new_states: dict[int, dict[Key, State]] = {}
        commit: Commit = []
        for key, period, prepare in changes:
            state = periods[period].get(key) if period in periods else None
            if state is None:
                state = new_states.setdefault(period, {})[key] = self.template.create_empty()
                apply_commit(prepare(state))
            else:
                commit += prepare(state)
        for period, states in new_states.items():
            if period in periods:
                commit.append((periods[period].update, states))
            else:
                commit.append((periods.update, {period: states}))
        return commit

    def prepare_batch(self, keys: Column, periods: Array | None, batch: AnyBatch) -> Commit:
        names = keys.values or []
        codes, count, decode = encode_partitions(keys.codes, len(names), periods)
        if count > 1:
            codes, order = _sort_codes(codes, count)
            batch = batch[order]
        starts = find_run_starts(codes)
        distinct = codes[starts].astype(np.intp)
        key_codes, partition_periods = (column.tolist() for column in decode(distinct))
        stops = [*starts[1:].tolist(), None]
        total = self._cached_total
        commit = self._prepare_changes(
            (names[code], period, partial(_prepare_rows, batch=batch[start:stop]))
            for code, period, start, stop in zip(
                key_codes, partition_periods, starts.tolist(), stops
            )
        )
        return commit + self._prepare_total(total, batch)

    def prepare_merge(self, other: Self, first_period: int | None = None) -> Commit:
        self._cached_total = None
        if self._periods:
            return self._prepare_changes(
                (key, period, partial(_prepare_addition, other=state))
                for key, period, state in other.iter_partitions()
                if first_period is None or period >= first_period
            )
        shards = other._pending_merges or [
            {(key, period): state.copy() for key, period, state in other.iter_partitions()}
        ]
        pending = compact_chunks([*self._pending_merges, *filter(None, shards)], self._sum_shards)
        return [(setattr, self, "_pending_merges", pending)]

    def scale(self, factor: float, min_weight: float) -> DictPartitionStore:
        """Return a copy with every weight multiplied, without what is then below `min_weight`."""
        result = DictPartitionStore(self.template)
        for key, period, state in self.iter_partitions():
            summary = cast(SummaryState, state).copy()
            summary.scale_counts(factor, min_weight)
            if not (min_weight and summary.is_empty()):
                result._insert(key, period, summary)
        return result

    def get_total(self) -> SummaryState:
        periods = self._get_partitions() if self._pending_merges else self._periods
        if len(periods) == 1 and len(states := periods.get(0, {})) == 1 and None in states:
            return states[None].aggregate_partitions()  # A single summary is its own sum.
        return super().get_total()

    def copy_partition(self, key: Key, period: int) -> State | None:
        state = self._find(key, period)
        return None if state is None else state.copy()

    def get_keys(self) -> Collection[Key]:
        periods = list(self._get_partitions().values())
        return periods[0].keys() if len(periods) == 1 else set().union(*periods)

    def has_key(self, key: Key) -> bool:
        return any(key in states for states in self._get_partitions().values())

    def get_periods(self) -> Collection[int]:
        return self._get_partitions().keys()

    def select_key(self, key: Key) -> Self:
        result = type(self)(self.template)
        for period, states in self._get_partitions().items():
            if key in states:
                result._insert(None, period, states[key].copy())
        return result

    def select_periods(self, periods: range) -> Self:
        result, partitions = type(self)(self.template), self._get_partitions()
        for period in self._find_periods(periods):
            for key, state in partitions[period].items():
                result._insert(key, period, state.copy())
        return result

    def regroup(self, map_key: KeyMapping, map_period: PeriodMapping) -> Self:
        result = type(self)(self.template)
        for key, period, state in self.iter_partitions():
            new_key, new_period = map_key(key), map_period(period)
            if existing := result._find(new_key, new_period):
                _add_state(existing, state)
            else:
                result._insert(new_key, new_period, self._copy_state(state))
        return result

    def aggregate(self, periods: range | None = None) -> SummaryState:
        total = self.template.create_empty().aggregate_partitions()
        for _, period, state in self.iter_partitions():
            if periods is None or period in periods:
                _add_state(total, state.aggregate_partitions())
        return total

    def evaluate(self, queries: Sequence[Query]) -> PartitionResults:
        partitions = self.sort_partitions()
        keys = Column(*factorize([key for key, _, _ in partitions]))
        periods = np.array([period for _, period, _ in partitions], np.int64)
        summaries = [state.aggregate_partitions() for _, _, state in partitions]
        columns: list[Values] = [[summary.evaluate(q) for summary in summaries] for q in queries]
        return PartitionResults(keys, periods, columns)

    def dump_state(self) -> StateDict:
        partitions = self.sort_partitions()
        return {
            "keys": [key for key, _, _ in partitions],
            "periods": [period for _, period, _ in partitions],
            "parts": [state.dump_state() for _, _, state in partitions],
        }

    def load_state(self, state: StateDict) -> None:
        keys, periods = map(read_key, state["keys"]), read_integers(state["periods"]).tolist()
        for key, period, saved in zip(keys, periods, state["parts"], strict=True):
            if self._find(key, period):
                raise ValueError(f"It has the key {key!r} twice in the period {period}.")
            partition = self.template.create_empty()
            partition.load_state(saved)
            self.template.validate_merge(partition)
            self._insert(key, period, partition)


def _sort_codes(codes: Array, code_count: int) -> tuple[Array, Array]:
    """Return the sorted `codes` and their stable argsort, which keeps a partition's row order."""
    # Sorting the codes with the row index in their low bits is faster than an argsort.
    index_bits = len(codes).bit_length()
    packed: Array = codes.astype(np.uint32 if code_count << index_bits <= 1 << 32 else np.uint64)
    packed <<= index_bits
    packed |= np.arange(len(codes), dtype=packed.dtype)
    packed.sort()
    sorted_codes = packed >> index_bits
    packed &= (1 << index_bits) - 1
    return sorted_codes, packed.astype(np.intp)


def _add_state(state: State, other: State) -> None:
    state.validate_merge(other)
    state.merge_counts(other)


def _prepare_rows(state: State, batch: AnyBatch) -> Commit:
    return state.prepare_batch(batch)


def _prepare_addition(state: State, other: State) -> Commit:
    state.validate_merge(other)
    return state.prepare_merge(other)
