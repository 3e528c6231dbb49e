"""The base classes of every summary, scope and ledger, and of their states."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import product
from typing import IO, TYPE_CHECKING, Any, ClassVar, Self

from streamprec.counts.commit import Commit, apply_commit, prepare_attributes
from streamprec.inputs.keys import KeyNames
from streamprec.inputs.settings import Settings
from streamprec.metrics.intervals import resolve_level
from streamprec.reporting.label_names import Names
from streamprec.reporting.query import Query, QueryResults
from streamprec.reporting.segment_report import SegmentReport
from streamprec.reporting.tables import (
    Evaluator,
    build_table,
    convert_to_frame,
    convert_to_report,
    flatten_tables,
)
from streamprec.serialization.files import Path, write_text
from streamprec.serialization.json_format import VERSION, StateDict, write_json
from streamprec.serialization.loading import KINDS, upgrade_state
from streamprec.summaries.locking import IDLE, create_lock, lock_for_read, lock_for_write, lock_pair
from streamprec.summaries.report_columns import add_intervals, select_measures

if TYPE_CHECKING:
    from streamprec.summaries.state_protocol import SummaryState


class BaseState(ABC):
    """The counts of an accumulator, and how they merge. It has no lock: its owner has."""

    owner_type: type[BaseAccumulator]
    """The public class."""

    settings: Settings

    @abstractmethod
    def create_empty(self, settings: Settings | None = None) -> Self:
        """Return an empty state with the same arguments, or with other settings."""

    @abstractmethod
    def is_empty(self) -> bool: ...

    @abstractmethod
    def serialize(self) -> StateDict:
        """Return the arguments and the counts as plain data that shares nothing mutable."""

    @abstractmethod
    def aggregate_partitions(self) -> SummaryState:
        """Return one summary of all that is in scope."""

    @abstractmethod
    def evaluate_partitions(self, queries: Sequence[Query]) -> QueryResults: ...

    def get_summary(self) -> SummaryState:
        """Return the summary of what is in scope, for reading only."""
        return self.aggregate_partitions()

    def check_arguments(self, other: Self) -> None:  # noqa: B027
        """Raise if no counts or settings could make a merge right."""

    def validate_merge(self, other: Self) -> None:  # noqa: B027
        """Raise if the other's labels are incompatible with these, or else register them."""

    # A subclass overrides one of the next two. `merge_counts` is simpler to write, but the default
    # `prepare_merge` makes it atomic by copying the whole state.

    def merge_counts(self, other: Self) -> None:
        apply_commit(self.prepare_merge(other))

    def prepare_merge(self, other: Self) -> Commit:
        result = self.copy()
        result.merge_counts(other)
        return self.prepare_replacement(result)

    def prepare_checked_merge(self, other: Self) -> Commit:
        """Prepare a merge of two independent states, or raise if they are incompatible."""
        self.check_arguments(other)
        settings, other_settings = self.settings, other.settings
        if settings is not other_settings:  # An empty side with default settings agrees with any.
            if settings.is_default and not other_settings.is_default and self.is_empty():
                result = self.create_empty(other_settings)
                apply_commit(result.prepare_checked_merge(other))
                return self.prepare_replacement(result)
            if not (other_settings.is_default and (settings.is_default or other.is_empty())):
                settings.check_compatible(other_settings)
        self.validate_merge(other)
        return self.prepare_merge(other)

    def prepare_replacement(self, temporary: Self) -> Commit:
        return prepare_attributes(self, **vars(temporary))

    def copy(self) -> Self:
        clone = self.create_empty()
        clone.validate_merge(self)
        clone.merge_counts(self)
        return clone

    def wrap(self) -> Any:
        """Return an instance of the public class that shares this state."""
        owner = object.__new__(self.owner_type)
        owner._set_state(self)
        return owner

    @property
    def kind_name(self) -> str:
        """The name of the public class that registered this kind, which ignores subclasses."""
        return KINDS[self.owner_type.kind].__name__

    @property
    def title(self) -> str:
        """The constructor's call, for `repr` and errors."""
        return self.kind_name

    @property
    def summary_type(self) -> type[BaseAccumulator]:
        """The public class of the summary: this one's, or its template's."""
        return self.owner_type

    @property
    def is_timed(self) -> bool:
        """Whether its rows need timestamps."""
        return False

    @property
    def late(self) -> float:
        return 0.0

    @property
    def key_names(self) -> KeyNames:
        return None

    def build_report(
        self, evaluate: Evaluator, average: str, intervals: bool = False, level: float | None = None
    ) -> SegmentReport:
        """Score each partition as "auto" scores their sum, so that every row means the same."""
        overall, level = self.aggregate_partitions(), resolve_level(intervals, level)
        defaults = add_intervals(overall, overall.get_default_queries(average, False), level)
        totals = build_table(overall.evaluate_partitions, defaults, details=True).to_rows()
        late = {"late": self.late} if self.late else {}
        table = build_table(evaluate, defaults, details=True)
        return convert_to_report(table, totals.get(None, {}) | late, defaults, level)


class BaseAccumulator(ABC):
    """Its slots make an assignment such as `acc.positive = 1`, which has no effect, an error."""

    __slots__ = ("__weakref__", "_lock", "_state", "_status")

    kind: ClassVar[str]
    """The name of the class in saved states."""

    _state: BaseState

    def __init_subclass__(cls, kind: str | None = None) -> None:
        super().__init_subclass__()
        if kind is not None:
            cls.kind, KINDS[kind] = kind, cls

    def _set_state(self, state: BaseState) -> None:
        self._lock, self._status, self._state = create_lock(), IDLE, state

    @abstractmethod
    def _deserialize(self, saved: StateDict) -> None:
        """Initialize from the result of `serialize`, which may be damaged and is not shared."""

    @lock_for_read
    def copy(self) -> Self:
        """Return an independent copy.

        >>> acc = Accumulator()
        >>> acc.copy().update(1, 1)
        >>> acc.total
        0.0
        """
        clone: Self = self._state.copy().wrap()
        return clone

    def merge(self, *others: Self) -> Self:
        """Add the counts of other shards to this one, all or nothing, and return it.

        >>> eu, us = Accumulator(), Accumulator()
        >>> eu.update("cat", "cat")
        >>> us.update("dog", "cat")
        >>> (eu + us).precision("none"), eu.merge(us).total
        ({'cat': 0.5, 'dog': 0.0}, 2.0)
        """
        for other in others:
            check_same_kind(self._state, other)
        if others:
            shard = others[0].copy() if len(others) > 1 or others[0] is self else others[0]
            for other in others[1:]:
                lock_pair(shard, other, partial(shard._commit_merge, other))
            lock_pair(self, shard, partial(self._commit_merge, shard))
        return self

    @lock_for_write
    def _commit_merge(self, other: Self) -> Commit:
        return self._state.prepare_checked_merge(other._state)

    def reset(self) -> None:
        """Clear every count and keep the settings.

        >>> acc = Accumulator.from_counts({"cat": (3, 0, 4)})
        >>> acc.reset()
        >>> acc.total
        0.0
        """
        self._commit_reset()

    @lock_for_write
    def _commit_reset(self) -> Commit:
        return self._state.prepare_replacement(self._state.create_empty())

    def __copy__(self) -> Self:
        return self.copy()

    def __iadd__(self, other: Self) -> Self:
        return self.merge(other)

    def __add__(self, other: Self) -> Self:
        return self.copy().merge(other)

    def __radd__(self, other: int) -> Self:
        return self.copy() if type(other) is int and other == 0 else NotImplemented

    @lock_for_read
    def scores(
        self,
        prefix: str = "",
        *,
        average: str = "auto",
        per_class: bool = False,
        names: Names = None,
    ) -> dict[str, float]:
        """Return the main scores as a flat dict, for a logger. An undefined one is NaN.

        The scores of all that is in scope come first, and then any key's, period's or model's.
        `per_class=True` adds each class's, under its label or its entry in `names`. The dict's keys
        are distinct, and valid in MLflow if `prefix` is.

        >>> acc = Accumulator.from_counts({1: (3, 1, 3), 0: (0, 0, 1)})
        >>> acc.scores("val/")["val/precision"]
        0.75
        >>> acc.scores(per_class=True, names=["ham", "spam"])["class/spam/recall"]
        1.0
        """
        if names is not None and not per_class:
            raise ValueError("names= names the classes, so it needs per_class=True.")
        state, overall = self._state, self._state.aggregate_partitions()
        queries = [overall.get_default_queries(average, per_class=False)]
        if per_class:
            queries.append(overall.get_default_queries("auto", per_class=True))
        sources = [state] if state is overall else [overall, state]
        tables = [
            build_table(source.evaluate_partitions, defaults)
            for source, defaults in product(sources, queries)
        ]
        late = {f"{prefix}late": state.late} if state.late else {}
        return flatten_tables(tables, prefix, names) | late

    @lock_for_read
    def to_frame(
        self,
        per_class: bool = False,
        backend: object = "pandas",
        *,
        average: str = "auto",
        measures: Iterable[str] | None = None,
        intervals: bool = False,
        level: float | None = None,
    ) -> Any:
        """Return the scores as a pandas, Polars or Arrow frame. An undefined one is missing.

        It has a row for each key, period and model, where those apply, and if asked for each class.
        `measures` replaces the main scores. `intervals=True`, or a `level`, adds the columns
        "{score}_low" and "{score}_high": for each main score that has a closed-form interval, or
        else for each of `measures`, which raises if one of those has no interval.

        >>> grouped = Grouped(by="shop")
        >>> grouped.update_many(["a", "a", "b"], [1, 0, 1], [1, 1, 1])
        >>> grouped.to_frame()
          shop  precision  recall        f1  accuracy  total
        0    a        0.5     1.0  0.666667       0.5    2.0
        1    b        1.0     1.0  1.000000       1.0    1.0
        >>> list(grouped.to_frame(measures=["specificity"], intervals=True))
        ['shop', 'specificity', 'specificity_low', 'specificity_high', 'total']
        """
        state, overall = self._state, self._state.aggregate_partitions()
        defaults = overall.get_default_queries(average, per_class or average == "none")
        if measures is not None:
            defaults = select_measures(overall, defaults, measures)
        level = resolve_level(intervals, level)
        defaults = add_intervals(overall, defaults, level, is_required=measures is not None)
        table = build_table(state.evaluate_partitions, defaults)
        return convert_to_frame(table, state.key_names, backend)

    def to_json(self) -> str:
        """Return the whole state as JSON text, which `from_json` reads.

        >>> acc = Accumulator.from_counts({"cat": (3, 0, 4)})
        >>> from_json(acc.to_json()) == acc
        True
        """
        return write_json(self.kind, self.__getstate__()[1])

    def save(self, path: Path | IO[Any]) -> None:
        """Write the state to an open file, or atomically to a path.

        >>> Accumulator.from_counts({"cat": (3, 0, 4)}).save("scores.json")
        >>> load("scores.json").total
        4.0
        """
        write_text(path, self.to_json())

    @lock_for_read
    def __getstate__(self) -> tuple[int, StateDict]:
        return VERSION, self._state.serialize()

    def __setstate__(self, pickled: tuple[int, StateDict]) -> None:
        self._deserialize(upgrade_state(self.kind, *pickled))


def get_state(accumulator: BaseAccumulator) -> BaseState:
    """Return the state. Read its counts only in a copy, or under the lock."""
    return accumulator._state


def pack_state(state: BaseState) -> StateDict:
    """Return a serialized state with its kind, to nest in another."""
    return {"kind": state.owner_type.kind, "state": state.serialize()}


def check_same_kind(state: BaseState, other: object) -> None:
    other_state = other._state if isinstance(other, BaseAccumulator) else None
    if other_state is None or other_state.owner_type.kind != state.owner_type.kind:
        name = type(other).__name__ if other_state is None else other_state.kind_name
        raise TypeError(
            f"Cannot merge {name} into {state.kind_name}. Merge shards of one kind; a list goes "
            "in as merge(*shards), a window as snapshot()."
        )
