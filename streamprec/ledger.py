"""Idempotent merging: each shard counts once, however often it is delivered."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from operator import index
from typing import Any, Self, SupportsIndex

from streamprec.counts.commit import Commit
from streamprec.inputs.keys import Key, KeyNames, read_key
from streamprec.inputs.labels import format_value, sort_labels
from streamprec.inputs.settings import Settings
from streamprec.reporting.query import Query, QueryResults
from streamprec.serialization.json_format import StateDict
from streamprec.serialization.loading import unpack_state
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.base import (
    BaseAccumulator,
    BaseState,
    check_same_kind,
    get_state,
    pack_state,
)
from streamprec.summaries.locking import lock_for_read, lock_for_write, lock_pair
from streamprec.summaries.state_protocol import SummaryState

type Runs = dict[Key, list[int]]
"""Each source's batch ids, as the sorted bounds of their runs: start, stop, start, stop..."""


class LedgerState(BaseState):
    settings = Settings()

    def __init__(
        self, owner_type: type[BaseAccumulator], runs: Runs, total: BaseState | None
    ) -> None:
        self.owner_type, self.runs, self.total = owner_type, runs, total

    def create_empty(self, settings: Settings | None = None) -> Self:
        return type(self)(self.owner_type, {}, None)

    def copy(self) -> Self:
        total = None if self.total is None else self.total.copy()
        return type(self)(self.owner_type, self.runs.copy(), total)  # Each list is immutable.

    def is_empty(self) -> bool:
        return not self.runs

    def get_total(self) -> BaseState:
        return self.total or get_state(Accumulator())

    def aggregate_partitions(self) -> SummaryState:
        return self.get_total().aggregate_partitions()

    def evaluate_partitions(self, queries: Sequence[Query]) -> QueryResults:
        return self.get_total().evaluate_partitions(queries)

    @property
    def late(self) -> float:
        return self.get_total().late

    @property
    def key_names(self) -> KeyNames:
        return self.get_total().key_names

    def prepare_shard(self, shard: BaseState, new_runs: Runs) -> Commit:
        # Merging into an empty state raises for the kinds that cannot merge.
        total = self.total or shard.create_empty()
        check_same_kind(total, shard.wrap())
        runs = {source: self.runs.get(source, []).copy() for source in new_runs}
        for source, start, stop in _list_runs(new_runs):
            _insert_run(runs[source], start, stop)
        commit = total.prepare_checked_merge(shard)
        return [*commit, (setattr, self, "total", total), (self.runs.update, runs)]

    def prepare_merge(self, other: Self) -> Commit:
        for source, start, stop in _list_runs(other.runs):
            bounds = self.runs.get(source, [])
            position = bisect_right(bounds, start)
            if position % 2 or (position < len(bounds) and bounds[position] < stop):
                batch_id = start if position % 2 else bounds[position]
                raise ValueError(
                    f"Cannot merge: both ledgers counted batch {batch_id} of "
                    f"{format_value(source)}, so it would count twice. Send each shard to one "
                    "ledger."
                )
        return self.prepare_shard(other.total, other.runs) if other.total else []

    def serialize(self) -> StateDict:
        sources = sort_labels(self.runs)
        return {
            "keys": sources,
            "runs": [self.runs[source].copy() for source in sources],
            "total": None if self.total is None else pack_state(self.total),
        }


class Ledger(BaseAccumulator, kind="ledger"):
    """Adds up shards, and remembers which: a retried or replayed one is not counted again.

    >>> shard = Accumulator.from_counts({"cat": (90, 0, 100)})
    >>> ledger = Ledger()
    >>> ledger.add("worker-3", 17, shard), ledger.add("worker-3", 17, shard)
    (True, False)
    >>> ledger.overall().total, ("worker-3", 17) in ledger
    (100.0, True)
    """

    __slots__ = ()

    _state: LedgerState

    def __init__(self) -> None:
        self._set_state(LedgerState(type(self), {}, None))

    def _deserialize(self, saved: StateDict) -> None:
        runs = [list(map(_read_batch_id, bounds)) for bounds in saved["runs"]]
        if any(len(bounds) % 2 or any(a >= b for a, b in pairwise(bounds)) for bounds in runs):
            raise ValueError("Its runs of batch ids are not ascending pairs of start and stop.")
        total = get_state(unpack_state(saved["total"])) if runs else None
        sources = map(read_key, saved["keys"])
        self._set_state(LedgerState(type(self), dict(zip(sources, runs, strict=True)), total))

    def add(self, source: Key, batch_id: int, shard: BaseAccumulator) -> bool:
        """Merge in a shard unless its (source, id) was counted, and tell whether it was new."""
        source, batch_id = read_key(source), _read_batch_id(batch_id)
        if not isinstance(shard, BaseAccumulator) or isinstance(shard, Ledger):
            raise TypeError(f"A shard must be an accumulator, not {format_value(shard)}.")
        return lock_pair(self, shard, partial(self._add_if_new, source, batch_id, shard))

    def _add_if_new(self, source: Key, batch_id: int, shard: BaseAccumulator) -> bool:
        if (source, batch_id) in self:
            return False
        self._commit_shard(get_state(shard), {source: [batch_id, batch_id + 1]})
        return True

    @lock_for_write
    def _commit_shard(self, shard: BaseState, new_runs: Runs) -> Commit:
        return self._state.prepare_shard(shard, new_runs)

    @lock_for_read
    def overall(self) -> Any:
        """Return a copy of the sum, of the shards' own kind; with no shards, an `Accumulator`."""
        return self._state.get_total().copy().wrap()

    @lock_for_read
    def latest(self, source: Key) -> int | None:
        """Return the highest id counted from a source, or None if there is none.

        >>> ledger = Ledger()
        >>> ledger.add("worker-3", 17, Accumulator()), ledger.latest("worker-3")
        (True, 17)
        """
        bounds = self._state.runs.get(read_key(source))
        return bounds[-1] - 1 if bounds else None

    @lock_for_read
    def __contains__(self, entry: tuple[Key, int]) -> bool:
        source, batch_id = entry
        bounds = self._state.runs.get(read_key(source), ())
        return bisect_right(bounds, _read_batch_id(batch_id)) % 2 == 1

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Ledger):
            return NotImplemented
        left, right = self.copy(), other.copy()
        return left._state.runs == right._state.runs and left.overall() == right.overall()

    @lock_for_read
    def __repr__(self) -> str:
        runs = self._state.runs
        shard_count = sum(stop - start for _, start, stop in _list_runs(runs))
        return f"<Ledger: {shard_count:,} shards from {len(runs):,} sources, {self.overall()!r}>"


def _read_batch_id(batch_id: object) -> int:
    if isinstance(batch_id, bool) or not isinstance(batch_id, SupportsIndex):
        raise TypeError(
            f"batch_id must be an integer, not {format_value(batch_id)}. Put names in source."
        )
    return index(batch_id)


def _list_runs(runs: Runs) -> list[tuple[Key, int, int]]:
    return [
        (source, start, stop)
        for source, bounds in runs.items()
        for start, stop in zip(bounds[::2], bounds[1::2])
    ]


def _insert_run(bounds: list[int], start: int, stop: int) -> None:
    """Insert a run that overlaps no other, and join it to those that it touches."""
    position = bisect_right(bounds, start)
    bounds[position:position] = start, stop
    if position + 2 < len(bounds) and bounds[position + 2] == stop:
        del bounds[position + 1 : position + 3]
    if position and bounds[position - 1] == start:
        del bounds[position - 1 : position + 1]
