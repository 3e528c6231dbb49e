"""The protocol between a summary and the scopes. A scope uses nothing else of its template."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from streamprec.counts.commit import Commit, apply_commit
from streamprec.inputs.batch import Batch, read_batch
from streamprec.inputs.columns import Column
from streamprec.inputs.settings import Settings
from streamprec.metrics.averaging_policy import DETACHED_SLICE, STANDALONE, AveragingPolicy
from streamprec.reporting.layout import format_weight
from streamprec.reporting.query import Query, QueryResults
from streamprec.reporting.tables import DefaultQueries
from streamprec.serialization.json_format import StateDict
from streamprec.summaries.base import BaseAccumulator, BaseState
from streamprec.summaries.decorators import list_measures

type AnyBatch = Batch[Any, Any]
"""Each kind of summary has its own types for the two sides of a batch."""

type RowLists = tuple[list[Any], list[Any]]
"""The true values and the predictions of some rows."""


class State(BaseState):
    """A state that counts rows: a summary's, or a scope's. Either can be a template."""

    @abstractmethod
    def reset_state(self) -> None:
        """Create the empty counts."""

    @abstractmethod
    def validate_row(self, y_true: object, y_pred: object) -> tuple[object, object]:
        """Raise for an invalid row, or return it as immutable values that `add_row` accepts."""

    @abstractmethod
    def add_row(self, y_true: object, y_pred: object, weight: float) -> None:
        """Count a row in one step, or raise and change nothing. `weight` is above 0."""

    @abstractmethod
    def subtract_row(self, y_true: object, y_pred: object, weight: float) -> None:
        """Remove a row, or raise and change nothing."""

    @abstractmethod
    def parse_batch(self, y_true: object, y_pred: object, w: object) -> AnyBatch:
        """Convert the containers of a batch, without reading its rows or the counts."""

    @abstractmethod
    def validate_batch(self, batch: AnyBatch) -> AnyBatch:
        """Do what `validate_row` does, for every row."""

    # As with merges, a subclass overrides one of the next two. The weights are above 0.

    def add_batch(self, batch: AnyBatch) -> None:
        apply_commit(self.prepare_batch(batch))

    def prepare_batch(self, batch: AnyBatch) -> Commit:
        result = self.copy()
        result.add_batch(batch)
        return self.prepare_replacement(result)

    @abstractmethod
    def dump_state(self) -> StateDict:
        """Return the counts as plain data."""

    @abstractmethod
    def load_state(self, state: StateDict) -> None:
        """Fill an empty state from the result of `dump_state`."""

    @abstractmethod
    def detach(self) -> Any:
        """Return the public object for a copy that a scope hands to its user."""


class SummaryState(State):
    """A new summary implements the abstract methods and `merge_counts`. The rest have defaults."""

    def __init__(
        self, owner_type: type[BaseAccumulator], settings: Settings, policy: AveragingPolicy
    ) -> None:
        self.owner_type, self.settings, self.policy = owner_type, settings, policy
        self.reset_state()

    @property
    @abstractmethod
    def total(self) -> float:
        """The weight of the rows counted."""

    @abstractmethod
    def scale_counts(self, factor: float, min_weight: float) -> None:
        """Multiply every weight by `factor`, and remove what is then below `min_weight`."""

    def parse_batch(self, y_true: object, y_pred: object, w: object) -> AnyBatch:
        return read_batch(y_true, y_pred, w)

    def validate_batch(self, batch: AnyBatch) -> AnyBatch:
        truths, predictions, _ = batch.to_lists()
        rows = list(map(self.validate_row, truths, predictions))
        truth, pred = (Column(np.arange(len(rows)), [row[i] for row in rows]) for i in (0, 1))
        return Batch(truth, pred, batch.weights)

    def validate_tail(self, batch: AnyBatch, row_count: int) -> AnyBatch:
        """Validate a whole batch, and return at least its last `row_count` rows."""
        return self.validate_batch(batch)

    def prepare_batch(self, batch: AnyBatch) -> Commit:
        result = self.copy()
        for row in zip(*result.validate_batch(batch).to_lists()):
            result.add_row(*row)
        return self.prepare_replacement(result)

    def replace_rows(self, old_rows: RowLists, new_rows: RowLists) -> bool:
        """Subtract and add validated rows of weight 1, or return False if a loop is as fast."""
        return False

    def is_empty(self) -> bool:
        return not self.total

    def is_lossless(self) -> bool:
        """Return whether subtracting rows gives what counting only the others would."""
        return True

    def has_equal_counts(self, other: Self) -> bool:
        return _are_equal(self.dump_state(), other.dump_state())

    def describe(self) -> str:
        return f"total {format_weight(self.total)}"

    def get_default_queries(self, average: str, per_class: bool) -> DefaultQueries:
        """Return the scores that represent it, or any partition of it, in a table."""
        if average != "auto" or per_class:
            raise ValueError(f"A {self.title} has no classes to average, or to show separately.")
        name = list_measures(self.owner_type)[0]
        return DefaultQueries({name: Query(name)}, name)

    def resolve_query(
        self, measure: str, average: str | None, keywords: Mapping[str, object]
    ) -> Query:
        """Return a query that means for any partition what this one means for these counts."""
        return Query(measure, () if average == "auto" else (average,), keywords)

    # The scopes call the remaining methods, and a summary seldom overrides them.

    def create_empty(self, settings: Settings | None = None) -> Self:
        return type(self)(self.owner_type, settings or self.settings, self.policy)

    def with_policy(self, policy: AveragingPolicy) -> Self:
        self.policy = policy
        return self

    def detach(self) -> Any:
        return self.with_policy(DETACHED_SLICE if self.policy.is_slice else STANDALONE).wrap()

    def evaluate(self, query: Query) -> Any:
        return query.evaluate(self if query.is_internal else self.wrap())

    def aggregate_partitions(self) -> Self:
        return self

    def evaluate_partitions(self, queries: Sequence[Query]) -> QueryResults:
        state = self
        if not self.policy.is_in_scope:
            state = self.copy().with_policy(AveragingPolicy(self.policy.is_slice, is_in_scope=True))
        return QueryResults({}, [[state.evaluate(query)] for query in queries])

    def serialize(self) -> StateDict:
        settings = {} if self.settings.is_default else self.settings.to_keywords()
        return {"settings": settings, "is_slice": self.policy.is_slice, **self.dump_state()}


def _are_equal(left: object, right: Any) -> bool:
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_are_equal(left[k], right[k]) for k in left)
    if isinstance(left, list) and left and isinstance(left[0], dict):
        return len(left) == len(right) and all(map(_are_equal, left, right))
    return np.array_equal(left, right) if isinstance(left, np.ndarray) else bool(left == right)
