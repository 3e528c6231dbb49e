"""The state of a `Comparison`: each model's counts, and the joint counts of each two models."""

from collections.abc import Collection, Mapping
from itertools import combinations
from typing import Self

import numpy as np

from streamprec.counts.commit import Commit, apply_commit, prepare_sums
from streamprec.counts.revert_tracker import Cell, RevertTracker
from streamprec.inputs.batch import Batch
from streamprec.inputs.columns import Column, concatenate_columns, sum_by_key
from streamprec.inputs.labels import Label
from streamprec.inputs.model_predictions import (
    ModelPredictions,
    check_model_names,
    read_model_predictions,
    read_model_rows,
)
from streamprec.inputs.saved_arrays import read_counts, read_indices
from streamprec.inputs.thresholds import read_threshold
from streamprec.metrics.averaging_policy import IN_SCOPE, AveragingPolicy
from streamprec.reporting.layout import format_label, format_weight
from streamprec.reporting.query import Query
from streamprec.reporting.tables import DefaultQueries
from streamprec.serialization.json_format import StateDict
from streamprec.summaries.accumulator import Accumulator, AccumulatorState
from streamprec.summaries.state_protocol import SummaryState

type Triples = dict[tuple[Label, Label, Label], float]
"""The weight of each (truth, first model's prediction, second model's prediction)."""

type ModelBatch = Batch[Column, ModelPredictions]

MAX_CLASSES = 1_000_000  # Three class indices fit in 64 bits.


class ComparisonState(SummaryState):
    def reset_state(self) -> None:
        self.models: dict[str, AccumulatorState] = {}
        self.pairs: dict[tuple[str, str], Triples] = {}  # The two names are in sorted order.
        self.validator = AccumulatorState(Accumulator, self.settings, IN_SCOPE)
        self.revert_tracker = RevertTracker()

    def create_model(self) -> AccumulatorState:
        return AccumulatorState(Accumulator, self.settings, self.policy)

    def _get_first_model(self) -> AccumulatorState:
        return next(iter(self.models.values()), None) or self.create_model()

    def _add_models(self, names: Collection[str]) -> None:
        if not self.models:
            models = {name: self.create_model() for name in names}
            self.models, self.pairs = models, {pair: {} for pair in combinations(sorted(names), 2)}

    def with_policy(self, policy: AveragingPolicy) -> Self:
        for model in self.models.values():
            model.with_policy(policy)
        return super().with_policy(policy)

    @property
    def total(self) -> float:
        return self._get_first_model().total

    def is_empty(self) -> bool:
        return self._get_first_model().is_empty()

    def _resolve_row(self, y_true: object, y_pred: object) -> tuple[Label, dict[str, Label]]:
        predictions, settings = read_model_predictions(y_pred), self.settings
        if predictions.keys() != self.models.keys():
            check_model_names(predictions, list(self.models))
        truth, names = settings.resolve_class(y_true), self.models or predictions
        if truth is None:
            settings.check_truth(y_true)
            return settings.get_ignored_label(), dict.fromkeys(names)
        return truth, {name: settings.resolve_class(predictions[name]) for name in names}

    def _read_known_row(self, y_true: object, y_pred: object) -> dict[str, Label] | None:
        """Return the predictions if all of the row's labels were validated before, or None."""
        counters = self.validator.counters
        row = read_model_predictions(y_pred) if type(y_pred) is tuple else y_pred
        if type(row) is not dict or row.keys() != self.models.keys() or not row:
            return None
        known, label_type = counters.index_by_label, type(y_true)
        if not (
            label_type is bool if counters.has_bools else label_type is int or label_type is str
        ):
            return None
        for label in row.values():
            if label is not None and (type(label) is not label_type or label not in known):
                return None
        return row if y_true in known else None

    def _read_new_row(self, y_true: object, y_pred: object) -> tuple[Label, dict[str, Label]]:
        truth, predictions = self._resolve_row(y_true, y_pred)
        if truth not in self.settings.ignore:
            self.validator.counters.add_labels([truth, *predictions.values()])
            self.validator.limit_label_cache()
        self._add_models(predictions)
        return truth, predictions

    def validate_row(self, y_true: object, y_pred: object) -> tuple[object, object]:
        if (predictions := self._read_known_row(y_true, y_pred)) is None:
            y_true, predictions = self._read_new_row(y_true, y_pred)
        return y_true, tuple([(name, predictions[name]) for name in self.models])

    def add_row(self, y_true: object, y_pred: object, weight: float) -> None:
        if (predictions := self._read_known_row(y_true, y_pred)) is None:
            y_true, predictions = self._read_new_row(y_true, y_pred)
        commit: Commit = []
        for name, model in self.models.items():
            commit += model.counters.prepare_row(y_true, predictions[name], weight)
        if y_true not in self.settings.ignore:
            for (first, second), triples in self.pairs.items():
                triple = y_true, predictions[first], predictions[second]
                commit.append((triples.update, {triple: triples.get(triple, 0.0) + weight}))
        apply_commit(commit)

    def subtract_row(self, y_true: object, y_pred: object, weight: float) -> None:
        truth, predictions = self._resolve_row(y_true, y_pred)
        cells: list[Cell] = []
        if truth not in self.settings.ignore:
            for (first, second), triples in self.pairs.items():
                triple = truth, predictions[first], predictions[second]
                cells.append(
                    ((first, second, *triple), triples, triple if triple in triples else None)
                )
        commit = self.revert_tracker.prepare_removal(cells, y_true, y_pred, weight)
        for name, label in predictions.items():
            model = self.models.get(name) or self.create_model()
            commit += model.prepare_subtraction(truth, label, weight)
        apply_commit(commit)
        for _, triples, key in cells:
            if key is not None and not triples[key]:
                del triples[key]
        for model in self.models.values():
            model.remove_empty_classes()

    def parse_batch(
        self,
        y_true: object,
        y_pred: object,
        w: object,
        axis: int | None = None,
        threshold: float | None = None,
        logits: bool = False,
    ) -> ModelBatch:
        return read_model_rows(
            y_true, y_pred, w, self.settings, axis, read_threshold(threshold, logits)
        )

    def validate_batch(self, batch: ModelBatch) -> ModelBatch:
        columns, row_count = batch.pred.columns, batch.row_count
        check_model_names(columns, list(self.models))
        names = list(self.models or columns)
        # As one batch of pairs, either every model's rows are valid or none are.
        truth = batch.truth[np.tile(np.arange(row_count), len(names))]
        pred = concatenate_columns(*(columns[name] for name in names))
        validated = self.validator.validate_batch(Batch(truth, pred, None))
        if len(validated.pred.values or ()) > MAX_CLASSES:
            raise ValueError(f"A Comparison takes up to {MAX_CLASSES:,} classes.")
        self._add_models(names)
        columns = {
            name: validated.pred[i * row_count :][:row_count] for i, name in enumerate(names)
        }
        return Batch(validated.truth[:row_count], ModelPredictions(columns), batch.weights)

    def prepare_batch(self, batch: ModelBatch) -> Commit:
        batch = self.validate_batch(batch)
        commit: Commit = []
        for name, column in batch.pred.columns.items():
            commit += self.models[name].prepare_batch(Batch(batch.truth, column, batch.weights))
        if self.settings.ignore:
            batch = batch[batch.truth.codes.nonzero()[0]]
        labels, columns = [None, *(batch.truth.values or [])[1:]], batch.pred.columns
        size = len(labels)
        for (first, second), triples in self.pairs.items():
            codes = (batch.truth.codes * size + columns[first].codes) * size + columns[second].codes
            codes, weights = sum_by_key(codes, batch.weights)
            sides = (Column(side, labels).tolist() for side in np.unravel_index(codes, (size,) * 3))
            commit += prepare_sums(triples, zip(zip(*sides), weights.tolist()))
        return commit

    def validate_merge(self, other: Self) -> None:
        if other.models:
            check_model_names(other.models, list(self.models))
            self.validator.validate_merge(other.validator)
            self._add_models(other.models)

    def prepare_merge(self, other: Self) -> Commit:
        commit = self.revert_tracker.prepare_merge(other.revert_tracker)
        for name, model in other.models.items():
            commit += self.models[name].prepare_merge(model)
        for pair, triples in other.pairs.items():
            commit += prepare_sums(self.pairs[pair], triples.items())
        return commit

    def scale_counts(self, factor: float, min_weight: float) -> None:
        for model in self.models.values():
            model.scale_counts(factor, min_weight)
        for pair, triples in self.pairs.items():
            scaled = ((triple, weight * factor) for triple, weight in triples.items())
            self.pairs[pair] = {triple: w for triple, w in scaled if w and w >= min_weight}

    def has_equal_counts(self, other: Self) -> bool:
        if self.is_empty() or other.is_empty():
            return self.is_empty() == other.is_empty()
        if self.models.keys() != other.models.keys() or self.pairs != other.pairs:
            return False
        return all(
            model.has_equal_counts(other.models[name]) for name, model in self.models.items()
        )

    def dump_state(self) -> StateDict:
        used = {label for triples in self.pairs.values() for triple in triples for label in triple}
        labels = self.settings.sort_classes(map(self.settings.resolve_class, used - {None}))
        positions = {label: i for i, label in enumerate([None, *labels])}

        def dump_triples(triples: Triples) -> StateDict:
            rows = sorted((*map(positions.get, triple), w) for triple, w in triples.items())
            return dict(zip(("truth", "one", "other", "weights"), np.array(rows).reshape(-1, 4).T))

        models = {} if self.is_empty() else self.models
        return {
            "keys": list(models),
            "models": [model.dump_state() for model in models.values()],
            "labels": labels,
            "pairs": [dump_triples(triples) for triples in self.pairs.values() if models],
        }

    def load_state(self, state: StateDict) -> None:
        check_model_names(state["keys"], [])
        self._add_models(state["keys"])
        for model, saved in zip(self.models.values(), state["models"], strict=True):
            model.load_state(saved)
            self.validator.validate_merge(model)
        labels = [None, *self.settings.resolve_classes(state["labels"])]
        for triples, saved in zip(self.pairs.values(), state["pairs"], strict=True):
            weights = read_counts(saved["weights"])
            sides = (
                Column(read_indices(saved[name], len(weights), len(labels)), labels).tolist()
                for name in ("truth", "one", "other")
            )
            apply_commit(prepare_sums(triples, zip(zip(*sides), weights.tolist())))

    def evaluate_models(self, query: Query) -> dict[str, object]:
        if not self.models:
            self.create_model().evaluate(query)  # Validates the arguments.
        return {name: model.evaluate(query) for name, model in self.models.items()}

    def evaluate(self, query: Query) -> object:
        return self.evaluate_models(query) if query.is_internal else super().evaluate(query)

    def get_default_queries(self, average: str, per_class: bool) -> DefaultQueries:
        defaults = self._get_first_model().get_default_queries(average, per_class)
        if not per_class:
            weights = {**defaults.weights, "abstained": Query("abstained")}
            defaults = defaults._replace(weights=weights, details={})
        return defaults._replace(levels=("model", *defaults.levels))

    def resolve_query(
        self, measure: str, average: str | None, keywords: Mapping[str, object]
    ) -> Query:
        return self._get_first_model().resolve_query(measure, average, keywords)

    def describe(self) -> str:
        accuracies = self.evaluate_models(Query("accuracy"))
        scores = ", ".join(
            f"{format_label(name)} {value:.3f}" for name, value in accuracies.items()
        )
        return f"total {format_weight(self.total)}" + (f"; accuracy of {scores}" if scores else "")
