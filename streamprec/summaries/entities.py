"""The summary of a true and a predicted tag sequence per row, counted by entity."""

from collections.abc import Iterable, Mapping
from operator import setitem
from typing import Any, NamedTuple, Never, Self

import numpy as np

from streamprec.counts.commit import Commit, apply_commit
from streamprec.counts.table import FN, FP, TP
from streamprec.inputs.batch import Batch
from streamprec.inputs.labels import Label
from streamprec.inputs.name_suggestions import check_keywords
from streamprec.inputs.saved_arrays import read_counts
from streamprec.inputs.settings import Over
from streamprec.inputs.tags import (
    Scheme,
    TagNames,
    TagRows,
    TagSettings,
    decode_entities,
    read_tag_rows,
)
from streamprec.metrics import intervals, measures
from streamprec.metrics.averaging_policy import STANDALONE, AveragingPolicy
from streamprec.metrics.measures import Formula
from streamprec.metrics.signatures import AVERAGED_MEASURES
from streamprec.reporting.query import Query
from streamprec.serialization.json_format import StateDict
from streamprec.summaries.class_count_state import ClassCountState
from streamprec.summaries.class_count_summary import ClassCountSummary, Score
from streamprec.summaries.state_protocol import RowLists

type TagBatch = Batch[TagRows, TagRows]

_ROW_COUNTER_ID = 3  # Follows TP, FP and FN in the revert tracker's keys.


class EntityCounts(NamedTuple):
    cells: list[tuple[int, str, float]]
    """The nonzero counts, as (TP, FP or FN, entity type, weight)."""

    row_weights: list[float]
    """The weight of the rows with no FP or FN, and of the others."""


def count_entities(batch: TagBatch, scheme: Scheme) -> EntityCounts:
    """Match the true and the predicted entities that have the same span and type."""
    start_indices, end_indices, types = decode_entities(batch.truth, batch.pred, scheme)
    labels, token_count = types.values or [], len(batch.truth.codes)
    # An entity's key encodes its length and type, and is stored at the index of its first token.
    keys = (end_indices - start_indices) * len(labels) + types.codes
    key_by_token = np.zeros(2 * token_count, np.intp)
    key_by_token[start_indices] = keys
    # Subtracting `token_count` maps a true token to its prediction, and the reverse.
    is_unmatched = key_by_token[start_indices - token_count] != keys
    true_count = start_indices.searchsorted(token_count)
    start_indices[true_count:] -= token_count
    row_indices = batch.truth.offsets[1:].searchsorted(start_indices, "right")
    has_error = np.zeros(batch.row_count, np.intp)
    has_error[row_indices[is_unmatched]] = 1

    weights = None if batch.weights is None else batch.weights.astype(float)
    # Each type has four bins: true or predicted, and matched or not. A match counts once.
    bins = 4 * types.codes + is_unmatched
    bins[true_count:] += 2
    entity_weights = None if weights is None else weights.take(row_indices)
    bin_weights = np.bincount(bins, entity_weights, 4 * len(labels))
    cells: list[tuple[int, str, float]] = [
        (outcome, label, weight)
        for label, (tp, fn, _, fp) in zip(labels, bin_weights.reshape(-1, 4).tolist())
        for outcome, weight in ((TP, tp), (FP, fp), (FN, fn))
        if weight
    ]
    return EntityCounts(cells, np.bincount(has_error, weights, 2).astype(float).tolist())


class EntitiesState(ClassCountState):
    INTERVAL_AVERAGES = ()

    settings: TagSettings

    def reset_state(self) -> None:
        super().reset_state()
        self._row_weights = [0.0, 0.0]  # As in `EntityCounts`.

    def with_policy(self, policy: AveragingPolicy) -> Self:
        # The averages cover the types that were only predicted, as in a slice.
        return super().with_policy(policy._replace(is_slice=True))

    def parse_batch(self, y_true: object, y_pred: object, w: object) -> TagBatch:
        # Tags are validated here, before a scope drops rows, so an error has the caller's index.
        return Batch(*read_tag_rows(y_true, y_pred, self.settings), None).with_weights(w)

    def validate_batch(self, batch: TagBatch) -> TagBatch:
        return batch

    def validate_row(self, y_true: object, y_pred: object) -> tuple[object, object]:
        truth, pred = read_tag_rows([y_true], [y_pred], self.settings)
        return truth.tolist()[0], pred.tolist()[0]

    def add_row(self, y_true: object, y_pred: object, weight: float) -> None:
        batch = self.parse_batch([y_true], [y_pred], None)
        batch.weights = np.array([weight])
        self.add_batch(batch)

    def prepare_batch(self, batch: TagBatch) -> Commit:
        cells, row_weights = count_entities(batch, self.settings.scheme)
        counters = self.counters
        counters.add_labels([label for _, label, _ in cells])
        table, indices = (counters.tp, counters.fp, counters.fn), counters.label_indices
        return self._prepare_row_weights(row_weights) + [
            (setitem, table[outcome], indices[label], table[outcome][indices[label]] + weight)
            for outcome, label, weight in cells
        ]

    def replace_rows(self, old_rows: RowLists, new_rows: RowLists) -> bool:
        for rows, weight in ((old_rows, -1.0), (new_rows, 1.0)):
            if rows[0]:
                batch = self.parse_batch(*rows, None)
                batch.weights = np.full(batch.row_count, weight)
                self.add_batch(batch)
        return True

    def subtract_row(self, y_true: object, y_pred: object, weight: float) -> None:
        batch = self.parse_batch([y_true], [y_pred], None)
        cells, row_weights = count_entities(batch, self.settings.scheme)
        has_error = int(row_weights[1])
        result = self.copy()  # Keeps the subtractions atomic: each has its own weight.
        tracker, counters = result.revert_tracker, result.counters
        row_cell = (_ROW_COUNTER_ID, has_error), result._row_weights, has_error
        tracker.take([row_cell], y_true, y_pred, weight)
        table = counters.tp, counters.fp, counters.fn
        for outcome, label, count in cells:
            cell = (outcome, label), table[outcome], counters.label_indices.get(label)
            tracker.take([cell], y_true, y_pred, weight * count)
        apply_commit(self.prepare_replacement(result))

    def prepare_merge(self, other: Self) -> Commit:
        return super().prepare_merge(other) + self._prepare_row_weights(other._row_weights)

    def _prepare_row_weights(self, added_weights: list[float]) -> Commit:
        sums = [weight + added for weight, added in zip(self._row_weights, added_weights)]
        return [(setattr, self, "_row_weights", sums)]

    def sum_outcomes(self) -> tuple[float, float]:
        correct, incorrect = self._row_weights
        return correct, incorrect

    def is_empty(self) -> bool:
        return not self.total

    def scale_counts(self, factor: float, min_weight: float) -> None:
        super().scale_counts(factor, min_weight)
        scaled = (weight * factor for weight in self._row_weights)
        self._row_weights = [weight if weight >= min_weight else 0.0 for weight in scaled]

    def has_equal_counts(self, other: Self) -> bool:
        return self.counters == other.counters and self._row_weights == other._row_weights

    def dump_state(self) -> StateDict:
        correct, incorrect = self._row_weights
        return {**super().dump_state(), "rows": {"correct": correct, "incorrect": incorrect}}

    def load_state(self, state: StateDict) -> None:
        super().load_state(state)
        rows = state["rows"]
        self._row_weights = read_counts([rows["correct"], rows["incorrect"]]).tolist()

    def resolve_positive(self, average: str | None, positive: Label) -> Label:
        return None

    def resolve_query(
        self, measure: str, average: str | None, keywords: Mapping[str, object]
    ) -> Query:
        if measure in AVERAGED_MEASURES:
            return Query(measure, ("micro" if average == "auto" else average,), keywords)
        return super().resolve_query(measure, average, keywords)

    def describe_auto(self) -> str:
        return "is the micro average"

    def check_independent_rows(self, average: str | None) -> None:
        raise ValueError(
            "The entities of a row are not independent, so Entities has intervals and alarms only "
            "for accuracy, the fraction of rows whose entities all match."
        )

    def count_ratio(
        self, measure: str, average: str = "auto", positive: Label = None
    ) -> tuple[float, float]:
        if measure != "accuracy" or positive is not None:
            self.check_independent_rows(average)
        intervals.check_integer_counts(np.array(self._row_weights))
        return self._row_weights[0], self.total

    def compute_interval(self, measure: str, average: str | None, level: float, **kw: Any) -> Any:
        z = intervals.get_normal_quantile(level)
        return intervals.compute_ratio_interval(*self.count_ratio(measure), z)


class Entities(ClassCountSummary, kind="entities"):
    """Scores rows that have a true and a predicted tag sequence, by entity, as in NER.

    A predicted entity is correct if its span and its type are. It has the averaged measures but
    specificity, with "auto" as "micro". `total` counts rows, and `accuracy` is the fraction of
    rows whose entities all match.

    Parameters
    ----------
    scheme
        "IOB2", "IOBES" or "BILOU", in which a malformed span is no entity. By default tags are
        read as conlleval does: a tag that cannot continue an entity starts one.
    names
        The tag of each id, such as a model's `id2label`. A batch may then be (batch, token) ids,
        and `y_pred` may be (batch, token, tag) logits.
    ignore
        The true values of the tokens to drop from both sequences, such as -100. For a
        value in `names`, list either the name or the id.
    classes, over
        As in `Accumulator`, with entity types as the classes.

    >>> entities = Entities(scheme="IOB2")
    >>> entities.update(["B-PER", "I-PER", "O", "B-LOC"], ["B-PER", "O", "O", "B-LOC"])
    >>> entities.f1(), entities.f1("none")
    (0.5, {'LOC': 1.0, 'PER': 0.0})
    """

    __slots__ = ()

    state_type = EntitiesState
    _state: EntitiesState

    def __init__(
        self,
        *,
        scheme: Scheme = None,
        names: TagNames = None,
        classes: Iterable[str] | None = None,
        ignore: Iterable[Label] = (),
        over: Over | None = None,
        **unknown: Never,
    ) -> None:
        check_keywords(unknown, ("scheme", "names", "classes", "ignore", "over"))
        self._create_state(TagSettings(scheme, names, classes, ignore, over))
        self._state.with_policy(STANDALONE)

    def _score(
        self, formula: Formula, average: str | None, positive: Label, over: Over | None, zero: float
    ) -> Score:
        if average == "binary" or positive is not None:
            raise ValueError("Entities has no positive class. For one type, pass over=[type].")
        if formula is measures.specificity:
            raise ValueError("Entities counts no true negatives, so it has no specificity.")
        return super()._score(formula, "micro" if average == "auto" else average, None, over, zero)
