"""The public base classes of the scopes, which declare the queries of every built-in summary."""

from abc import abstractmethod
from collections.abc import ItemsView, Mapping, ValuesView
from typing import Any, ClassVar, cast

from streamprec.inputs.arrays import Floats
from streamprec.inputs.keys import Key
from streamprec.inputs.labels import Label, format_value
from streamprec.metrics.averaging_policy import IN_SCOPE
from streamprec.reporting.layout import format_weight
from streamprec.reporting.query import Query, materialize_iterators
from streamprec.scopes.query_forwarding import Flat, Keyed, Nested, forward_average, forward_method
from streamprec.scopes.state import ScopeState
from streamprec.serialization.json_format import StateDict
from streamprec.serialization.loading import unpack_state
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.base import BaseAccumulator, BaseState, get_state
from streamprec.summaries.class_count_summary import ClassCountSummary
from streamprec.summaries.class_curves import ClassCurves
from streamprec.summaries.comparison import Comparison
from streamprec.summaries.confusion import Confusion
from streamprec.summaries.curve import Curve
from streamprec.summaries.decorators import list_measures, read_measure_arguments
from streamprec.summaries.locking import READING, create_status_error, lock_for_read
from streamprec.summaries.state_protocol import State, SummaryState
from streamprec.summaries.summary import Summary


class Scope(BaseAccumulator):
    __slots__ = ("_cached_summary",)

    state_type: ClassVar[type[ScopeState]]

    precision = forward_average(Accumulator.precision)
    recall = forward_average(Accumulator.recall)
    f1 = forward_average(Accumulator.f1)
    fbeta = forward_average(Accumulator.fbeta)
    jaccard = forward_average(Accumulator.jaccard)
    fowlkes_mallows = forward_average(Accumulator.fowlkes_mallows)
    goodness = forward_average(Accumulator.goodness)
    specificity = forward_average(Accumulator.specificity)
    accuracy = forward_method(ClassCountSummary.accuracy, also=Summary)
    balanced_accuracy = forward_method(Accumulator.balanced_accuracy, also=Comparison)
    geometric_mean = forward_method(Accumulator.geometric_mean, also=Comparison)
    kappa = forward_method(Accumulator.kappa, also=Comparison)
    mcc = forward_method(Accumulator.mcc, also=Comparison)
    counts = forward_method(ClassCountSummary.counts, also=Comparison)
    interval = forward_method(Comparison.interval, also=Summary)
    matrix = forward_method(Confusion.matrix)
    most_confused = forward_method(Confusion.most_confused)
    points = forward_method(Curve.points)
    roc_points = forward_method(Curve.roc_points)
    average_precision = forward_method(Curve.average_precision, also=ClassCurves)
    roc_auc = forward_method(Curve.roc_auc, also=ClassCurves)
    log_loss = forward_method(Curve.log_loss)
    brier = forward_method(Curve.brier)
    calibration = forward_method(Curve.calibration)
    calibration_error = forward_method(Curve.calibration_error)
    precision_at_recall = forward_method(Curve.precision_at_recall)
    recall_at_precision = forward_method(Curve.recall_at_precision)
    best_threshold = forward_method(Curve.best_threshold)
    minimize_cost = forward_method(Curve.minimize_cost)
    at = forward_method(Curve.at)
    mcnemar = forward_method(Comparison.mcnemar)
    difference = forward_method(Comparison.difference)
    kappa_t = forward_method(Comparison.kappa_t)
    kappa_m = forward_method(Comparison.kappa_m)

    @abstractmethod
    def _run_query(
        self, name: str, is_measure: bool, args: tuple[object, ...], keywords: dict[str, object]
    ) -> object: ...

    def _set_state(self, state: BaseState) -> None:
        super()._set_state(state)
        self._cached_summary: tuple[SummaryState | None, object] = None, None

    def _create_state(self, template: State, **parameters: object) -> None:
        self._set_state(self.state_type(type(self), template, parameters))

    def _deserialize(self, saved: StateDict) -> None:
        template = self._read_template(unpack_state(saved["template"]), {})
        state = self.state_type(type(self), template, dict(saved["parameters"]))
        state.load_state(saved)
        self._set_state(state)

    def _read_template(self, template: object, settings: Mapping[str, Any]) -> State:
        if isinstance(template, Scope) and not settings:
            raise TypeError(
                f"A {type(self).__name__} cannot hold a {template._state.kind_name}: its template "
                "must be a summary. Only Grouped holds other scopes, as in "
                "Grouped(template=Window(100))."
            )
        return read_template(template, settings)

    # Properties describe all the keys and periods together.

    @property
    def total(self) -> float:
        """The weight of the rows in scope."""
        total: float = self._read_property("total")
        return total

    @property
    def classes(self) -> list[Label]:
        """The declared classes, or else every label that has counts, sorted."""
        classes: list[Label] = self._read_property("classes")
        return classes

    @property
    def abstained(self) -> Any:
        """The weight of the rows that had no prediction; in a `Comparison`, by model."""
        return self._read_property("abstained")

    @property
    def skipped(self) -> float:
        """The weight of the rows that `ignore` dropped."""
        skipped: float = self._read_property("skipped")
        return skipped

    @property
    def thresholds(self) -> Floats:
        """The threshold of each point of a `Curve`."""
        thresholds: Floats = self._read_property("thresholds")
        return thresholds

    @property
    def models(self) -> list[str]:
        """The names of a `Comparison`'s models."""
        models: list[str] = self._read_property("models")
        return models

    @lock_for_read
    def _read_property(self, name: str) -> Any:
        state = self._state
        if not hasattr(state.summary_type, name):
            raise AttributeError(self._describe_missing_query(name))
        summary = state.get_summary()
        return summary.total if name == "total" else getattr(summary.wrap(), name)

    def _describe_missing_query(self, name: str) -> str:
        summary_type = self._state.summary_type
        return (
            f"This {self._state.kind_name} holds a {summary_type.__name__}, which has no {name}. "
            f"Call score(name) with one of: {', '.join(list_measures(summary_type))}."
        )

    def _describe_late(self) -> str:
        return f"; late {format_weight(self._state.late)}" if self._state.late else ""


class SingleSummaryScope[S](Scope):
    """A scope whose queries return what its summary's do."""

    __slots__ = ()

    _state: ScopeState

    def _run_query(
        self, name: str, is_measure: bool, args: tuple[object, ...], keywords: dict[str, object]
    ) -> object:
        with self._lock:
            if (status := self._status) > READING:
                raise create_status_error(status)
            try:
                self._status = READING
                state = (
                    self._state.get_unscaled_summary() if is_measure else self._state.get_summary()
                )
                cached_state, summary = self._cached_summary
                if cached_state is not state:
                    summary = state.wrap()
                    self._cached_summary = state, summary
                method = getattr(summary, name, None)
                if method is None:
                    raise TypeError(self._describe_missing_query(name))
                if len(args) == 1 and not keywords:
                    return method(args[0])  # The usual call, which is twice as fast without stars.
                return method(*args, **keywords)
            finally:
                self._status = status

    def score[Measure: str](
        self: Flat[Summary[Measure]], measure: Measure, *args: object, **kw: object
    ) -> Any:
        """Return any measure of its summary by name, with that method's arguments.

        >>> window = Window(2)
        >>> window.update_many([0, 1, 1], [0, 1, 0])
        >>> window.score("accuracy")
        0.5
        """
        assert isinstance(self, Scope)
        args = read_measure_arguments(self._state.summary_type, measure, args, kw)
        return self._run_query(measure, True, args, kw)

    @lock_for_read
    def snapshot(self) -> S:
        """Return what is in scope now as an independent summary, of the template's kind.

        >>> window = Window(2)
        >>> window.update_many("a b c".split(), "a b b".split())
        >>> window.snapshot().classes
        ['b', 'c']
        """
        summary: S = self._state.aggregate_partitions().detach()
        return summary

    @lock_for_read
    def report(self, *args: object, **keywords: object) -> Any:
        """Return the summary's report, with the weight of the late rows if there are any."""
        report: Any = self._run_query("report", False, args, keywords)
        return report.with_totals({"late": self._state.late} if self._state.late else {})

    def __eq__(self, other: object) -> bool:
        if isinstance(other, SingleSummaryScope):
            other = other.snapshot()
        return self.snapshot() == other if isinstance(other, Summary) else NotImplemented

    @lock_for_read
    def __repr__(self) -> str:
        return (
            f"<{self._state.title}: {self._state.get_summary().describe()}{self._describe_late()}>"
        )


class PartitionedScope[Partition](Scope, Mapping[Key, Partition]):
    """A scope whose queries return a dict, with a result for each key or period."""

    __slots__ = ()

    @lock_for_read
    def _run_query(
        self, name: str, is_measure: bool, args: tuple[object, ...], keywords: dict[str, object]
    ) -> object:
        if not hasattr(self._state.summary_type, name):
            raise TypeError(self._describe_missing_query(name))
        query = Query(name, args, materialize_iterators(keywords))
        self._create_empty_summary().evaluate(query)  # Validates the arguments, whatever the data.
        return self._state.evaluate_partitions([query]).to_dict()

    @abstractmethod
    def _create_empty_summary(self) -> SummaryState: ...

    @abstractmethod
    def _score_cumulatively(self, query: Query) -> object: ...

    def score[Measure: str](
        self: Keyed[Summary[Measure]] | Nested[Summary[Measure]],
        measure: Measure,
        *args: object,
        cumulative: bool = False,
        **kw: object,
    ) -> dict[Key, Any]:
        """Return a measure for each key and period; with `cumulative`, up to each period's end.

        >>> history = History(1, positive=1)
        >>> history.update_many([1, 0], [1, 1])
        >>> history.score("precision"), history.score("precision", cumulative=True)
        ({0: 1.0, 1: 0.0}, {0: 1.0, 1: 0.5})
        """
        assert isinstance(self, PartitionedScope)
        args = read_measure_arguments(self._state.summary_type, measure, args, kw)
        scores: object
        if cumulative:
            scores = self._score_cumulatively(Query(measure, args, materialize_iterators(kw)))
        else:
            scores = self._run_query(measure, True, args, kw)
        return cast(dict[Key, Any], scores)

    @lock_for_read
    def _copy_partitions(self) -> dict[Key, Partition]:
        return {key: self[key] for key in self}

    def items(self) -> ItemsView[Key, Partition]:
        """Return each key or period with a copy of its partition, as a consistent snapshot."""
        return self._copy_partitions().items()

    def values(self) -> ValuesView[Partition]:
        """Return a copy of each partition, as a consistent snapshot."""
        return self._copy_partitions().values()

    def _describe(self, noun: str) -> str:
        overall = self._state.aggregate_partitions()
        overall.detach()
        description = overall.describe()
        return f"<{self._state.title}: {len(self):,} {noun}, {description}{self._describe_late()}>"


def read_template(template: object, settings: Mapping[str, Any]) -> State:
    """Return an empty state of `template`, or by default of an `Accumulator` with `settings`."""
    if template is None:
        template = Accumulator(**settings)
    elif settings:
        is_accumulator = isinstance(template, BaseAccumulator)
        name = type(template).__name__ if is_accumulator else "Curve"
        raise TypeError(
            "With a template, settings belong to the template, as in "
            f"template={name}({next(iter(settings))}=...)."
        )
    state = get_state(template) if isinstance(template, BaseAccumulator) else None
    if isinstance(state, SummaryState):
        return state.create_empty().with_policy(IN_SCOPE)
    if isinstance(state, ScopeState):
        return state.create_empty()
    example = f"{template.__name__}()" if isinstance(template, type) else "Curve()"
    raise TypeError(f"template must be a summary, such as {example}, not {format_value(template)}.")
