"""The state of a `Grouped`: the names and the types of its keys, and its segments."""

from collections.abc import Sequence
from types import NoneType
from typing import Self

from streamprec.counts.commit import Commit, prepare_attributes
from streamprec.inputs.columns import Column
from streamprec.inputs.keys import (
    Key,
    KeyNames,
    KeyNormalizer,
    check_key_length,
    create_key_selector,
    get_key_length,
    get_key_names,
    get_key_types,
    read_key,
    read_keys,
)
from streamprec.inputs.labels import format_value
from streamprec.inputs.settings import Settings
from streamprec.reporting.query import Query, QueryResults
from streamprec.scopes.all_time_state import AllTimeState
from streamprec.scopes.fading import FadingState
from streamprec.scopes.partitioned_state import KeyedBatch, PartitionedState
from streamprec.scopes.periodic_state import PeriodicState
from streamprec.scopes.state import check_mergeable, format_title
from streamprec.serialization.json_format import StateDict
from streamprec.summaries.base import BaseAccumulator, BaseState
from streamprec.summaries.state_protocol import SummaryState

type Segments = AllTimeState | PeriodicState | FadingState

ALL_TIME_KIND = "all_time"


class GroupedState(BaseState):
    """`segments` has the counts. For a timed template it is that scope, so all share one clock."""

    def __init__(self, owner_type: type[BaseAccumulator], segments: Segments, by: KeyNames) -> None:
        self.owner_type, self.segments, self.by = owner_type, segments, by
        self.settings = segments.settings
        self.untimed_store = None if segments.is_timed else segments.store
        self.normalizer = KeyNormalizer()
        self._register_keys(list(segments.store.get_keys()))

    def create_empty(self, settings: Settings | None = None) -> Self:
        return type(self)(self.owner_type, self.segments.create_empty(settings), self.by)

    def is_empty(self) -> bool:
        return self.segments.is_empty()

    @property
    def title(self) -> str:
        return format_title(self.kind_name, [], self.segments.title)

    @property
    def summary_type(self) -> type[BaseAccumulator]:
        return self.segments.summary_type

    @property
    def is_timed(self) -> bool:
        return self.segments.is_timed

    @property
    def late(self) -> float:
        return self.segments.late

    @property
    def key_names(self) -> KeyNames:
        return self.by

    def _register_keys(self, keys: list[Key]) -> bool:
        """Validate the keys' lengths, and return whether two keys could have the same text."""
        types = set(map(type, keys))
        all_key_types = set(map(get_key_types, keys)) if tuple in types else types
        for key_types in all_key_types:
            check_key_length(key_types, self.by)
        return self.normalizer.register_types(all_key_types)

    def normalize_keys(self, keys: list[Key]) -> list[Key]:
        """Validate new keys, and return those under which they are counted."""
        if not self._register_keys(keys):
            return keys
        return list(
            map(self.normalizer.normalize_keys(keys, self.segments.store).__getitem__, keys)
        )

    def normalize_batch(self, batch: KeyedBatch) -> KeyedBatch:
        keys = self.normalize_column(batch.keys)
        return batch if keys is batch.keys else batch._replace(keys=keys)

    def normalize_column(self, keys: Column) -> Column:
        values = self.normalize_keys(keys.values or [])
        return keys if values is keys.values else read_keys(Column(keys.codes, values))

    def find_key(self, key: object) -> Key:
        """Return the key that a lookup refers to, without registering it."""
        key, store = read_key(key), self.segments.store
        if self.normalizer.key_types <= {get_key_types(key)} or store.has_key(key):
            return key
        return self.normalizer.normalize_keys([key], store, is_lookup=True)[key]

    def select_key_names(self, by: KeyNames) -> Self:
        """Return a copy whose keys have only the components named in `by`, in that order."""
        segments = self.segments.rename_keys(create_key_selector(self.by, by))
        return type(self)(self.owner_type, segments, by)

    def aggregate_partitions(self) -> SummaryState:
        return self.segments.aggregate_partitions()

    def get_summary(self) -> SummaryState:
        return self.segments.get_summary()

    def evaluate_partitions(self, queries: Sequence[Query]) -> QueryResults:
        return self.segments.evaluate_by_key_and_period(queries)

    def check_arguments(self, other: Self) -> None:
        check_mergeable(self.segments, other.segments, self.title, other.title)
        if self.by is not None and other.by is not None:
            if set(get_key_names(self.by)) != set(get_key_names(other.by)):
                raise ValueError(
                    f"Cannot merge segments by {format_value(other.by)} into segments by "
                    f"{format_value(self.by)}. rollup() each side to the keys that they share."
                )
            return
        for key_types in self.normalizer.key_types | other.normalizer.key_types:
            check_key_length(key_types, other.by if self.by is None else self.by)
        lengths, other_lengths = (
            set(map(get_key_length, state.normalizer.key_types - {NoneType}))
            for state in (self, other)
        )
        if lengths and other_lengths and lengths.isdisjoint(other_lengths):
            raise ValueError("Cannot merge: the two sides' keys have different numbers of parts.")

    def validate_merge(self, other: Self) -> None:
        target: PartitionedState = self.segments  # `check_arguments` compared their types.
        target.validate_merge(other.segments)

    def prepare_merge(self, other: Self) -> Commit:
        commit: Commit = []
        if self.by is None:
            commit = prepare_attributes(self, by=other.by)
        elif other.by not in (None, self.by):
            other = other.select_key_names(self.by)
        segments, had_keys = other.segments, bool(self.normalizer.key_types)
        if self.normalizer.register_types(other.normalizer.key_types) and had_keys:
            aliases = self.normalizer.normalize_keys(segments.store.get_keys(), self.segments.store)
            if any(key is not normalized for key, normalized in aliases.items()):
                segments = segments.rename_keys(aliases.__getitem__)
        target: PartitionedState = self.segments
        return commit + target.prepare_merge(segments)

    def serialize(self) -> StateDict:
        by = list(self.by) if isinstance(self.by, tuple) else self.by
        kind = self.segments.owner_type.kind if self.is_timed else ALL_TIME_KIND
        segments = {"kind": kind, "state": self.segments.serialize()}
        return {"parameters": {"by": by}, "template": segments}
