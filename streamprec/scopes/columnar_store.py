"""A partition store for an `Accumulator`'s counts, which may have millions of partitions."""

from collections.abc import Collection, Iterable, Sequence
from typing import Self

import numpy as np

from streamprec.counts.cells import NO_CELLS, Cells, count_cells, gather_cells, sum_cells
from streamprec.counts.commit import Commit, apply_commit, prepare_attributes
from streamprec.counts.compaction import compact_chunks
from streamprec.counts.revert_tracker import Cell, RevertTracker
from streamprec.counts.table import FN, FP, TP, CountTable
from streamprec.inputs.arrays import Array
from streamprec.inputs.batch import Batch
from streamprec.inputs.columns import Column, find_run_starts, sort_distinct
from streamprec.inputs.keys import Key, read_key
from streamprec.inputs.labels import Label, sort_labels
from streamprec.inputs.saved_arrays import read_counts, read_indices, read_integers
from streamprec.reporting.query import Query, Values
from streamprec.scopes.partition_store import (
    KeyMapping,
    PartitionResults,
    PartitionStore,
    PeriodMapping,
)
from streamprec.serialization.json_format import StateDict
from streamprec.summaries.accumulator import AccumulatorState
from streamprec.summaries.cell_queries import add_cells, evaluate_cells

_MAX_UNCOMPACTED = 32
_MAX_UNTRIMMED_CELLS = 1024
_MAX_EXACT_WEIGHT = 1e9
"""Integer weights up to this can be subtracted from a sum with no rounding error."""


class ColumnarPartitionStore(PartitionStore[dict[Label, list[float]]]):
    """Stores batches and merges as sorted runs of `Cells`, and pairs as {label: [tp, fp, fn]}.

    A partition is the sum of both. Copies share their runs, so a shared run is read-only.
    """

    template: AccumulatorState
    _cached_total: AccumulatorState | None

    def __init__(self, template: AccumulatorState) -> None:
        super().__init__(template)
        self._runs: list[Cells] = []
        self._uncompacted_count = 0
        self._cached_cells: Cells | None = NO_CELLS
        self._revert_tracker = RevertTracker()
        self._is_total_exact, self._total_capacity = False, 0
        self._last_subtracted_labels: tuple[Label, ...] = ()

    def add_known_row(
        self,
        key: Key,
        period: int,
        y_true: object,
        y_pred: object,
        weight: float,
        is_validated: bool,
    ) -> bool:
        try:  # A key and labels that have cells were validated before.
            cells = self._periods[period][key]
            true_cell = cells[y_true]
            pred_cell = true_cell if y_pred is y_true else cells[y_pred]
        except KeyError, TypeError:
            return False
        if (
            y_true is None
            or (self.template.counters.has_bools and not type(y_true) is bool is type(y_pred))
        ) and not is_validated:
            return False
        self._cached_cells = None
        if true_cell is pred_cell:
            true_cell[TP] += weight
        else:
            true_cell[FN] += weight
            pred_cell[FP] += weight
        if self._cached_total is not None:
            total, self._cached_total = self._cached_total, None  # An interrupt leaves it cleared.
            truth = self.template.settings.get_ignored_label() if y_true is None else y_true
            total.counters.add_row(truth, y_pred, weight)
            if weight != 1.0 and (weight % 1.0 or weight > _MAX_EXACT_WEIGHT):
                self._is_total_exact = False
            self._cached_total = total
        return True

    def add_validated_row(
        self, key: Key, period: int, truth: object, pred: object, weight: float
    ) -> None:
        if pred is None and truth in self.template.settings.ignore:
            truth = None
        self._create_cells(key, period, truth, pred)
        self.add_known_row(key, period, truth, pred, weight, True)

    def _create_cells(self, key: Key, period: int, truth: Label, pred: Label) -> None:
        partitions = self._periods.get(period)
        cells = partitions.get(key, {}) if partitions else {}
        for label in (truth, pred):
            if label not in cells:
                cells[label] = [0.0, 0.0, 0.0]
        self._insert(key, period, cells)

    def _subtract_counts(
        self, key: Key, period: int, y_true: object, y_pred: object, weight: float
    ) -> None:
        truth, pred = self._last_subtracted_labels = self.template.counters.resolve_pair(
            y_true, y_pred
        )
        self._cached_cells = None
        self._create_cells(key, period, truth, pred)
        rows = {truth: TP} if truth == pred else {truth: FN, pred: FP}
        counters: list[Cell] = [
            ((key, period, label, row), self._move_out_of_runs(key, period, label), row)
            for label, row in rows.items()
        ]
        self._revert_tracker.take(counters, y_true, y_pred, weight)

    def _remove_if_empty(self, key: Key, period: int) -> None:
        cells = self._periods.get(period, {}).get(key)
        if cells is not None:
            for label in self._last_subtracted_labels:
                if label in cells and not any(cells[label]):
                    del cells[label]
            if not cells:
                self._remove(key, period)

    def _move_out_of_runs(self, key: Key, period: int, label: Label) -> list[float]:
        """Move all of a cell's counts to its list, and return that."""
        cell = self._periods[period][key][label]
        for run_index, run in enumerate(self._compact_runs()):
            column = run.find(key, period, label)
            if column is not None:
                if not run.table.flags.writeable:
                    self._runs[run_index] = run = run[:]
                    run.table = run.table.copy()
                cell[:], run.table[:, column] = (run.table[:, column] + cell).tolist(), 0.0
        return cell

    def prepare_batch(self, keys: Column, periods: Array | None, batch: Batch) -> Commit:
        commit = self._prepare_runs([count_cells(keys, periods, batch)])
        self._is_total_exact = False  # So that an expiry in the same commit discards the total.
        return commit + self._prepare_total(self._cached_total, batch)

    def add_table(self, keys: Column, counts: CountTable) -> None:
        """Add counts that an engine has grouped. Column i of `counts` has the key at index i."""
        counters = self.template.counters
        indices = counters.register_column(counts.labels)
        periods = np.zeros(len(indices), np.int64)
        self._add_cells(
            Cells(keys.values or [], counters.labels, keys.codes, periods, indices, counts.table)
        )
        self.template.limit_label_cache()

    def _add_cells(self, cells: Cells) -> None:
        self._cached_total = None
        apply_commit(self._prepare_runs([sum_cells([cells])]))

    def prepare_merge(self, other: Self, first_period: int | None = None) -> Commit:
        runs, self._cached_total = other._compact_runs(), None
        if other._periods:
            runs = [*runs, sum_cells([other._gather_rows(other._periods)])]
        for run in runs:
            run.table.flags.writeable = False
        return self._prepare_runs(runs) + self._revert_tracker.prepare_merge(other._revert_tracker)

    def _prepare_runs(self, new_runs: list[Cells]) -> Commit:
        runs = [*self._runs, *filter(len, new_runs)]
        count = self._uncompacted_count + sum(1 + len(run) // 4096 for run in new_runs)
        if count > _MAX_UNCOMPACTED:  # Small runs are cheaper to add up many at a time.
            runs, count = list(filter(len, compact_chunks(runs, self._sum_runs))), 0
        return prepare_attributes(self, _runs=runs, _uncompacted_count=count, _cached_cells=None)

    def _compact_runs(self) -> list[Cells]:
        if self._uncompacted_count:
            runs = list(filter(len, compact_chunks(self._runs, self._sum_runs)))
            self._runs, self._uncompacted_count = runs, 0
        return self._runs

    def _sum_runs(self, runs: Sequence[Cells]) -> Cells:
        return sum_cells([run.select_active(self._first_period) for run in runs])

    def _gather_rows(self, periods: Iterable[int]) -> Cells:
        """Return the counts of the single rows in `periods` as unsorted cells."""
        return gather_cells(
            [(key, p, cells) for p in periods for key, cells in self._periods[p].items()]
        )

    def _get_cells(self) -> Cells:
        """Return every cell, with the labels in the form that the template has."""
        if self._cached_cells is None:
            if len(self._runs) > 1:
                runs = list(filter(len, [self._sum_runs(self._runs)]))
                self._runs, self._uncompacted_count = runs, 0
            if self._periods:
                cells = self._sum_runs([*self._runs, self._gather_rows(self._periods)])
            else:
                cells = (self._runs[0] if self._runs else NO_CELLS).select_active(
                    self._first_period
                )[:]
            cells.labels = self._normalize_bools(cells.labels)
            self._cached_cells = cells
        return self._cached_cells

    def _normalize_bools(self, labels: list[Label]) -> list[Label]:
        """Replace False and True by 0 and 1, if any partition has had those."""
        if bool not in map(type, labels):
            return labels
        canonical = {label: label for label in self.template.counters.get_binary_labels()}
        return [canonical.get(label, label) for label in labels]

    def prepare_expiry(self, first_period: int) -> Commit:
        total, self._cached_cells = self._cached_total, None
        commit = super().prepare_expiry(first_period)
        if peaks := self._revert_tracker.peaks:
            peaks = {name: peak for name, peak in peaks.items() if name[1] >= first_period}
            commit.append((setattr, self._revert_tracker, "peaks", peaks))
        if self._runs and any(run.period_range[0] < first_period for run in self._runs):
            self._cached_total = None
            self._runs = list(filter(len, map(self._trim_run, self._runs)))
        elif total is not None and self._cached_total is None and self._is_total_exact:
            for period in self._find_expired_periods(first_period):
                for cells in self._periods[period].values():
                    total.counters.subtract_cells(cells)
            if len(total.counters.labels) <= self._total_capacity:
                commit.append((setattr, self, "_cached_total", total))
        return commit

    def _trim_run(self, run: Cells) -> Cells:
        """Drop the cells that had already expired, if they span a run, or half of a long one."""
        (oldest, newest), first = run.period_range, self._first_period
        if first is None or first - oldest <= newest - first:
            return run
        if newest < first:
            return NO_CELLS
        return run.select_active(first) if len(run) > _MAX_UNTRIMMED_CELLS else run

    def get_total(self) -> AccumulatorState:
        if self._cached_total is None:
            table, total = self._get_cells().table, self.aggregate()
            is_integral = not (table % 1.0).any()
            self._is_total_exact = is_integral and float(table.max(initial=0)) <= _MAX_EXACT_WEIGHT
            self._total_capacity = 2 * len(total.counters.labels) + 16
            self._cached_total = total
        return self._cached_total

    def copy_partition(self, key: Key, period: int) -> AccumulatorState | None:
        state = self.template.create_empty()
        counters = state.counters
        if period in self._periods and (cells := self._periods[period].get(key)):
            counters.load_cells(cells)
        for run in self._compact_runs():
            if len(chunk := run[run.find_range(key, period)].select_active(self._first_period)):
                add_cells(state, chunk)
        if counters.has_bools:
            counters.add_labels(self._normalize_bools(counters.get_binary_labels()))
        return None if len(counters.labels) == 1 and counters.is_empty() else state

    def _get_active_runs(self) -> list[Cells]:
        return [run.select_active(self._first_period) for run in self._compact_runs()]

    def get_keys(self) -> Collection[Key]:
        row_keys = [by_key.keys() for by_key in self._periods.values()]
        if len(row_keys) == 1 and not self._runs:
            return row_keys[0]
        runs = self._get_active_runs()
        run_keys = (Column(run.key[find_run_starts(run.key)], run.keys).tolist() for run in runs)
        return set().union(*row_keys, *run_keys)

    def has_key(self, key: Key) -> bool:
        if any(key in by_key for by_key in self._periods.values()):
            return True
        chunks = (run[run.find_range(key)] for run in self._compact_runs())
        return any(len(chunk.select_active(self._first_period)) for chunk in chunks)

    def get_periods(self) -> Collection[int]:
        run_periods = (sort_distinct(run.period).tolist() for run in self._get_active_runs())
        return set(self._periods).union(*run_periods)

    def select_key(self, key: Key) -> Self:
        chunks = [run[run.find_range(key)] for run in self._compact_runs()]
        periods = self._periods.items()
        chunks.append(
            gather_cells([(key, p, by_key[key]) for p, by_key in periods if key in by_key])
        )
        cells = self._sum_runs(chunks)
        cells.keys = [None]
        return self._create_store(cells)

    def select_periods(self, periods: range) -> Self:
        chunks = [run.select_periods(periods) for run in self._compact_runs()]
        chunks.append(self._gather_rows(self._find_periods(periods)))
        return self._create_store(self._sum_runs(chunks))

    def regroup(self, map_key: KeyMapping, map_period: PeriodMapping) -> Self:
        cells = self._get_cells()[:]
        cells.keys, cells.period = list(map(map_key, cells.keys)), map_period(cells.period)
        return self._create_store(sum_cells([cells]))

    def _create_store(self, cells: Cells) -> Self:
        store = type(self)(self.template)
        apply_commit(store._prepare_runs([cells]))
        return store

    def aggregate(self, periods: range | None = None) -> AccumulatorState:
        cells = self._get_cells()
        if periods is not None:
            cells = cells[(periods.start <= cells.period) & (cells.period < periods.stop)]
        return add_cells(self.template.create_empty(), cells.select_active(None).sum_by_label())

    def evaluate(self, queries: Sequence[Query]) -> PartitionResults:
        cells = self._get_cells()
        keys, starts = sort_labels(cells.keys), cells.partition_starts
        key_ranks = np.argsort([cells.key_indices[key] for key in keys]).take(cells.key[starts])
        order = key_ranks.argsort(kind="stable")
        columns: list[Values] = [
            values.take(order) if isinstance(values, np.ndarray) else Column(order, values).tolist()
            for values in evaluate_cells(cells, self.template, queries, self.aggregate)
        ]
        return PartitionResults(
            Column(key_ranks[order], keys), cells.period[starts[order]], columns
        )

    def dump_state(self) -> StateDict:
        cells = sum_cells([self._get_cells()])
        keys, labels = (
            sort_labels(cells.keys),
            self.template.settings.sort_classes(cells.labels[1:]),
        )
        key_ranks = np.argsort([cells.key_indices[key] for key in keys]).take(cells.key)
        label_indices = [0, *(cells.label_indices[label] for label in labels)]
        label_ranks = np.argsort(label_indices).take(cells.label_index)
        order = np.lexsort((label_ranks, cells.period, key_ranks))
        index = {
            "key": key_ranks[order],
            "period": cells.period[order],
            "label": label_ranks[order],
        }
        counts = dict(zip(("tp", "fp", "fn"), cells.table[:, order]))
        return {"keys": keys, "labels": labels, **index, **counts}

    def load_state(self, state: StateDict) -> None:
        scratch = self.template.create_empty()
        scratch.counters.load_labels(state["labels"])
        self.template.validate_merge(scratch)
        keys, labels = list(map(read_key, state["keys"])), scratch.counters.labels
        periods = read_integers(state["period"])
        key_indices = read_indices(state["key"], len(periods), len(keys))
        label_indices = read_indices(state["label"], len(periods), len(labels))
        table = np.array([read_counts(state[row], len(periods)) for row in ("tp", "fp", "fn")])
        self._add_cells(Cells(keys, labels, key_indices, periods, label_indices, table))
