"""A summary and a scope written from docs/architecture.md. The conformance suite runs them too."""

from collections import Counter

from streamprec.inputs.weights import read_weight
from streamprec.scopes.base import SingleSummaryScope
from streamprec.scopes.state import ScopeState
from streamprec.summaries.decorators import measure
from streamprec.summaries.locking import lock_for_write
from streamprec.summaries.state_protocol import SummaryState
from streamprec.summaries.summary import Summary


class GapsState(SummaryState):
    def reset_state(self):
        self.weights = Counter()

    def validate_row(self, y_true, y_pred):
        if not (isinstance(y_true, int) and isinstance(y_pred, int)):
            raise TypeError("A grade must be an integer.")
        return y_true, y_pred

    def add_row(self, y_true, y_pred, weight):
        truth, pred = self.validate_row(y_true, y_pred)
        self.weights[abs(truth - pred)] += weight

    def subtract_row(self, y_true, y_pred, weight):
        gap = abs(y_true - y_pred)
        if self.weights[gap] < weight - 1e-9:
            raise ValueError("Cannot revert what was not counted.")
        self.weights[gap] -= weight
        self.scale_counts(1.0, 1e-9)

    def merge_counts(self, other):
        self.weights.update(other.weights)

    def scale_counts(self, factor, min_weight):
        scaled = {gap: weight * factor for gap, weight in self.weights.items()}
        self.weights = Counter({gap: w for gap, w in scaled.items() if w >= min_weight})

    def dump_state(self):
        gaps = sorted(self.weights)
        return {"gaps": gaps, "weights": [self.weights[gap] for gap in gaps]}

    def load_state(self, state):
        self.weights.update(dict(zip(state["gaps"], map(float, state["weights"]))))

    @property
    def total(self):
        return sum(self.weights.values())


class Gaps(Summary, kind="gaps"):
    """The distance between the true and the predicted grade, for ordinal classes."""

    state_type = GapsState

    @measure
    def mean_gap(self):
        state = self._state
        return sum(gap * weight for gap, weight in state.weights.items()) / (state.total or 1)


class FirstState(ScopeState):
    def reset_state(self):
        self.summary, self.free_row_count = self.template.create_empty(), self.parameters["size"]

    def add_row(self, y_true, y_pred, weight):
        truth, pred = self.validate_row(y_true, y_pred)
        if self.free_row_count:
            self.summary.add_row(truth, pred, weight)
            self.free_row_count -= 1

    def add_batch(self, batch):
        if (kept := batch[: self.free_row_count]).row_count:
            self.summary.add_batch(kept)
            self.free_row_count -= kept.row_count

    def subtract_row(self, y_true, y_pred, weight):
        raise TypeError("The first rows cannot be reverted.")

    def aggregate_partitions(self):
        return self.summary.copy()

    def is_empty(self):
        return self.summary.is_empty()

    def get_merge_error(self):
        return "Two shards share no order, so no rows are the first."

    def merge_counts(self, other):
        self.summary, self.free_row_count = other.summary.copy(), other.free_row_count

    def dump_state(self):
        return {"free_row_count": self.free_row_count, "summary": self.summary.dump_state()}

    def load_state(self, state):
        self.free_row_count = state["free_row_count"]
        self.summary.load_state(state["summary"])
        self.template.validate_merge(self.summary)


class First(SingleSummaryScope, kind="first"):
    """Scores the first `size` rows, as a baseline for later ones."""

    state_type = FirstState

    def __init__(self, size, *, template=None, **settings):
        self._create_state(self._read_template(template, settings), size=size)

    @lock_for_write
    def update(self, y_true, y_pred, w=1.0):
        if weight := read_weight(w):
            self._state.add_row(y_true, y_pred, weight)

    @lock_for_write
    def update_many(self, y_true, y_pred, w=None):
        state = self._state
        batch = state.parse_batch(y_true, y_pred, w).drop_zero_weights()
        return state.prepare_batch(state.validate_batch(batch)) if batch.row_count else None
