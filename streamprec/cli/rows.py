"""Converts a chunk of a log to typed labels, keys, weights, scores and timestamps."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from streamprec.cli.label_parsing import TypeInferrer, normalize_cell, parse_number
from streamprec.cli.log_reader import Chunk, is_categorical_role
from streamprec.cli.numbers import parse_integers, read_floats, read_timestamps
from streamprec.inputs.arrays import Array, find_min_max
from streamprec.inputs.columns import Column, read_column
from streamprec.inputs.labels import Label, canonicalize, format_value
from streamprec.inputs.weights import MAX_WEIGHT


class Rows:
    """The rows of a chunk with nonzero weight.

    `cells` has their unparsed labels and keys, except that a column of integers stays an array.
    """

    def __init__(self, chunk: Chunk) -> None:
        _check_scalar_columns(chunk)
        self.chunk = chunk
        self.weights: Array | None = None
        self._selection: Array | slice = slice(None)
        if "weight" in chunk.columns:
            requirement = "A weight must be a finite number of 0 or more"
            weights = self.read_floats("weight", 0.0, MAX_WEIGHT, requirement)
            if not weights.all():
                self._selection = weights.nonzero()[0]
            self.weights = weights[self._selection]
        roles = list(filter(is_categorical_role, chunk.columns))
        with ThreadPoolExecutor() as executor:  # Arrow's kernels release the GIL.
            self.cells = dict(zip(roles, executor.map(self._read_cells, roles)))

    def _read_cells(self, role: str) -> Column:
        cells = self.chunk.columns[role]
        is_plain_text = role in self.chunk.untyped_roles and isinstance(cells, pa.StringArray)
        integers = parse_integers(cells) if is_plain_text else None
        column = read_column(cells if integers is None else integers, role)[self._selection]
        return column if column.values is None and len(column) else Column(*column.factorize())

    def get_original_cells(self, role: str) -> Column:
        """Return `cells[role]` with a list of values, which are text if the file has text."""
        column = self.cells[role]
        if column.values is not None:
            return column
        return column.map_values(str if role in self.chunk.untyped_roles else int)

    def read_floats(self, role: str, minimum: float, maximum: float, requirement: str) -> Array:
        name = self.chunk.names[role]
        numbers = read_floats(self.chunk.columns[role], name, role in self.chunk.untyped_roles)
        invalid = numbers[~((numbers >= minimum) & (numbers <= maximum))]
        if len(invalid):
            raise ValueError(
                f"{requirement}, but the column {format_value(name)} has '{invalid[0]:g}'."
            )
        return numbers[self._selection]

    def read_timestamps(self) -> pa.Array | list[object]:
        cells, rows = self.chunk.columns["time"], self._selection
        if not isinstance(rows, slice):
            cells = Column(rows, cells).tolist() if isinstance(cells, list) else cells.take(rows)
        return read_timestamps(cells, self.chunk.names["time"])


def _check_scalar_columns(chunk: Chunk) -> None:
    for role, column in chunk.columns.items():
        if isinstance(column, list):
            is_nested = not {list, dict}.isdisjoint(map(type, column))
        else:
            storage_type = getattr(column.type, "storage_type", column.type)  # Of an extension.
            is_nested = pa.types.is_nested(storage_type)
        if is_nested:
            raise ValueError(
                f"The column {format_value(chunk.names[role])} holds lists or objects, but the "
                "command takes one value per row. Name another column, or write the log with one "
                "row per prediction and a single label or score in each cell."
            )


class InferredTypes:
    """The inferred types of the labels and keys. They persist when counting restarts."""

    def __init__(self, options: Namespace) -> None:
        self._ignored = set(map(normalize_cell, options.ignore))
        # A text positive class makes `none` a text label, even in a log with no positive rows.
        positive = normalize_cell(options.positive or "") if options.score else ""
        has_text_positive = bool(positive) and parse_number(positive) is None
        allows_null_markers = not has_text_positive or "" in self._ignored
        self.labels = TypeInferrer(allows_fractions=True, allows_null_markers=allows_null_markers)
        self.labels.update(options.classes or (), is_untyped=True)
        self._keys = {
            f"key{index}": TypeInferrer(allows_fractions=False, allows_null_markers=False)
            for index in range(len(options.by))
        }
        self.negative: Label = None  # The prediction for a score below the threshold.

    def update(self, rows: Rows) -> bool:
        """Infer the types from `rows`, and return whether any type changed."""
        inferrers = [self.labels, *self._keys.values()]
        previous = [inferrer.is_text for inferrer in inferrers]
        for role, column in self._select_scored_cells(rows).items():
            inferrer = self._keys.get(role, self.labels)
            if column.values is None:  # Only the range of integers affects the type.
                inferrer.update(find_min_max(column.codes), is_untyped=False)
            else:
                inferrer.update(column.values, role in rows.chunk.untyped_roles)
        return previous != [inferrer.is_text for inferrer in inferrers]

    def _select_scored_cells(self, rows: Rows) -> dict[str, Column]:
        """Return columns whose `values` omit ignored labels and the predictions of ignored rows."""
        cells = dict(rows.cells)
        if self._ignored:
            originals = {role: rows.get_original_cells(role) for role in cells.keys() - self._keys}
            truth = originals["truth"]
            is_scored_truth = np.array(list(map(self._is_scored, truth.values or ())), bool)
            for role, column in originals.items():
                _, labels = column[is_scored_truth[truth.codes]].factorize()
                labels = list(filter(self._is_scored, labels))
                cells[role] = Column(np.arange(len(labels)), labels)
        return cells

    def _is_scored(self, value: object) -> bool:
        return not isinstance(value, str) or normalize_cell(value) not in self._ignored

    def parse_columns(self, rows: Rows, role_prefix: str) -> list[Column]:
        """Return the columns whose role starts with `role_prefix`, with their inferred types."""
        return [self._parse_column(rows, r) for r in rows.cells if r.startswith(role_prefix)]

    def _parse_column(self, rows: Rows, role: str) -> Column:
        inferrer = self._keys.get(role, self.labels)
        if rows.cells[role].values is None and not inferrer.is_text:
            return rows.cells[role]
        column = rows.get_original_cells(role)
        parse = inferrer.parse_cell if role in rows.chunk.untyped_roles else canonicalize
        return Column(column.codes, list(map(parse, column.values or ())))
