"""The state of the summaries that count tp, fp and fn for each class."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from streamprec.counts.commit import Commit, apply_commit, prepare_attributes
from streamprec.counts.counters import Counters
from streamprec.counts.revert_tracker import RevertTracker
from streamprec.counts.table import find_nonzero_columns
from streamprec.inputs.arrays import Indices
from streamprec.inputs.labels import Label
from streamprec.inputs.settings import AveragedClasses, Over
from streamprec.metrics import averages, intervals, measures
from streamprec.metrics.averaging_policy import (
    STANDALONE,
    resolve_averaged_classes,
    resolve_positive_label,
)
from streamprec.metrics.cusum import check_ratio_name
from streamprec.metrics.signatures import AVERAGED_MEASURES
from streamprec.reporting.layout import format_label, format_weight
from streamprec.reporting.query import Query
from streamprec.reporting.report import MEASURES
from streamprec.reporting.tables import TOTAL, DefaultQueries
from streamprec.serialization.json_format import StateDict
from streamprec.summaries.state_protocol import SummaryState


class ClassCountState(SummaryState):
    INTERVAL_AVERAGES: ClassVar[tuple[str, ...]] = ("macro", "micro")
    """The averages that have a confidence interval."""

    UNSCORED_WEIGHTS: ClassVar[tuple[str, ...]] = ()

    def reset_state(self) -> None:
        self.counters = Counters(self.settings)
        self.revert_tracker = RevertTracker()

    def sum_outcomes(self) -> tuple[float, float]:
        """Return the weight of the correct and of the incorrect rows."""
        return self.counters.sum_outcomes()

    @property
    def total(self) -> float:
        return sum(self.sum_outcomes())

    def is_empty(self) -> bool:
        return self.counters.is_empty()

    def validate_merge(self, other: Self) -> None:
        if self.policy.is_in_scope:  # Otherwise the merge validates the labels as it looks them up.
            counters, example = self.counters, other.counters.example_label
            if example is not None:
                counters.example_label = counters.check_label_types([example])
            counters.add_labels(self.settings.resolve_classes(other.counters.get_binary_labels()))

    def prepare_merge(self, other: Self) -> Commit:
        commit = self.counters.prepare_table(other.counters.to_count_table())
        return commit + self.revert_tracker.prepare_merge(other.revert_tracker)

    def prepare_replacement(self, temporary: Self) -> Commit:
        return self.prepare_counters(temporary.counters) + super().prepare_replacement(temporary)

    def prepare_counters(self, counters: Counters) -> Commit:
        """Prepare to replace the counters. An unlocked update that has the old ones retries."""
        emptied = prepare_attributes(self.counters, tp=[], fn=[])
        return [*emptied, (setattr, self, "counters", counters)]

    def scale_counts(self, factor: float, min_weight: float) -> None:
        self.counters.scale(factor, min_weight)
        self.revert_tracker = RevertTracker()
        used = find_nonzero_columns(self.counters.table)
        if len(self.counters.labels) > 2 * len(used) + 16:
            self.select_classes(used)

    def select_classes(self, indices: Indices) -> None:
        """Remove every class but those at `indices`."""
        apply_commit(self.prepare_counters(self.counters.select(indices)[0]))

    def remove_empty_classes(self) -> None:
        """After a revert, free the classes with no counts: occasionally, and once all are empty."""
        tracker, size = self.revert_tracker, len(self.counters.labels)
        if tracker.should_compact(size) or (tracker.emptied_count >= size - 1 and self.is_empty()):
            tracker.emptied_count = 0
            self.select_classes(find_nonzero_columns(self.counters.table))

    def limit_label_cache(self) -> None:
        """Bound the labels of a template, which validates a scope's rows and counts none."""
        counters = self.counters
        if len(counters.labels) > (4096 if type(counters.example_label) in (int, str) else 256):
            emptied = Counters(self.settings)
            emptied.example_label = counters.example_label
            emptied.add_labels(counters.get_binary_labels())
            self.counters = emptied

    def dump_state(self) -> StateDict:
        return {"counts": self.counters.dump_state(), "undo": self.revert_tracker.dump_state()}

    def load_state(self, state: StateDict) -> None:
        self.counters.load_state(state["counts"])
        self.revert_tracker.load_state(state["undo"])

    # Queries that reports, plots and alarms evaluate.

    def resolve_positive(self, average: str | None, positive: Label) -> Label:
        return resolve_positive_label(self.counters, self.policy, average, positive)

    def resolve_classes(self, over: Over | None) -> AveragedClasses:
        return resolve_averaged_classes(self.counters, self.policy, over)

    def list_averages(self, classes: AveragedClasses) -> tuple[str, ...]:
        return ("macro", "weighted", "micro")

    def check_independent_rows(self, average: str | None) -> None:
        """Raise unless an interval may treat the counts as numbers of independent rows."""
        intervals.check_integer_counts(self.counters.class_table)

    def compute_interval(self, measure: str, average: str | None, level: float, **kw: Any) -> Any:
        """Return an interval that has a closed form, or raise `NoFormulaError`."""
        counters = self.counters
        z, classes = intervals.get_normal_quantile(level), self.resolve_classes(kw.get("over"))
        self.check_independent_rows("none" if measure == "accuracy" else average)
        if measure == "accuracy":
            correct, incorrect = self.sum_outcomes()
            return intervals.compute_ratio_interval(correct, correct + incorrect, z)
        if measure in AVERAGED_MEASURES and average in ("auto", "binary"):
            label = self.resolve_positive(average, kw.get("positive"))
            if label is not None:
                bounds = intervals.compute_class_intervals(
                    measure, counters, (label,), z, self.total
                )
                return bounds[label]
            average = "macro"
        if average in ("none", None):
            return intervals.compute_class_intervals(measure, counters, classes, z, self.total)
        zero_division = kw.get("zero_division", 0.0)
        return intervals.compute_average_interval(
            measure, counters, average, classes, z, zero_division
        )

    def count_ratio(
        self, measure: str, average: str = "auto", positive: Label = None
    ) -> tuple[float, float]:
        """Return the successes and the trials of precision, recall, specificity or accuracy."""
        check_ratio_name(measure)
        self.check_independent_rows("none")
        correct, incorrect = self.sum_outcomes()
        total = correct + incorrect
        if measure == "accuracy" and positive is None:
            return correct, total
        self.wrap().recall(average, positive=positive)  # Validates the arguments.
        label = self.resolve_positive(average, positive) if average in ("auto", "binary") else None
        # Micro specificity counts each row once for every class but its own.
        is_micro_ratio = average == "micro" and self.INTERVAL_AVERAGES and measure != "specificity"
        if label is None and not is_micro_ratio:
            raise ValueError("This is no single ratio of rows. Pass positive= for one class.")
        tp, fp, fn = averages.pool_counts(self.counters, "seen" if label is None else (label,))
        if measure == "accuracy":
            return total - fp - fn, total
        formula: measures.Formula = getattr(measures, measure)
        return formula(tp, fp, fn, total)

    def has_several_true_classes(self) -> bool:
        return len(self.counters.list_seen_classes(as_truth=True)) > 1

    def is_agreement_defined(self, measure: str) -> bool:
        """Return whether the denominator of "kappa" or "mcc" is above 0."""
        if measure == "kappa":
            return self.has_several_true_classes() or self.sum_outcomes()[1] > 0
        tp, fp, _ = self.counters.class_table
        predicted_class_count = np.count_nonzero(tp + fp) + bool(self.counters.abstained)
        return self.has_several_true_classes() and bool(predicted_class_count > 1)

    def get_class_counts(self, name: str) -> dict[Label, float]:
        return {label: getattr(counts, name) for label, counts in self.wrap().counts().items()}

    def get_default_queries(self, average: str, per_class: bool) -> DefaultQueries:
        accuracy = {"accuracy": Query("accuracy")}
        if per_class:
            keywords = {"over": "seen", "zero_division": math.nan}
            scores = {name: Query(name, ("none",), keywords) for name in MEASURES}
            tp, fp, support = (
                {name: Query("get_class_counts", (name,), is_internal=True)}
                for name in ("tp", "fp", "support")
            )
            return DefaultQueries(scores | accuracy, "f1", "", TOTAL | support, tp | fp, ("class",))
        scores = {name: self.resolve_query(name, average, {}) for name in MEASURES}
        label = scores["f1"].keywords.get("positive")
        if label is None:
            description = f"{scores['f1'].args[0]} average"
        else:
            description = f"the class {format_label(label)}"
        details = {name: Query(name) for name in self.UNSCORED_WEIGHTS}
        return DefaultQueries(scores | accuracy, "f1", description, TOTAL, details)

    def resolve_query(
        self, measure: str, average: str | None, keywords: Mapping[str, object]
    ) -> Query:
        if measure not in AVERAGED_MEASURES or average not in ("auto", "binary"):
            return super().resolve_query(measure, average, keywords)
        positive = keywords.get("positive")
        try:
            label = resolve_positive_label(self.counters, STANDALONE, average, positive)
        except ValueError:
            if average == "binary" or positive is not None:
                raise
            label = None
        if label is None or self.resolve_positive("auto", label) is None:
            return Query(measure, ("macro",), keywords)
        return Query(measure, ("auto",), {"zero_division": math.nan, **keywords, "positive": label})

    def describe_auto(self) -> str:
        counters = self.counters
        try:
            label = self.resolve_positive("auto", None)
        except ValueError:
            return "needs positive= or an average"
        if label is None:
            has_classes = counters.list_seen_classes()
            return "is the macro average" if has_classes else "has no class to score yet"
        index = counters.label_indices.get(label)
        is_seen = index and (counters.tp[index] or counters.fp[index] or counters.fn[index])
        suffix = "" if is_seen else ", which has no counts yet"
        return f"scores the class {format_label(label)}{suffix}"

    def describe(self) -> str:
        class_count = len(self.counters.list_seen_classes())
        noun = "class" if class_count == 1 else "classes"
        return (
            f"total {format_weight(self.total)}, {class_count:,} {noun}, "
            f"accuracy {self.wrap().accuracy():.3f}; 'auto' {self.describe_auto()}"
        )
