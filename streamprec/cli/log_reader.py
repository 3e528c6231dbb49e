"""Reads a log of any format as chunks that have one column per role."""

import csv
import os
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, groupby, islice
from typing import NamedTuple

import pyarrow as pa

from streamprec.cli.delimited import read_delimited
from streamprec.cli.escapes import convert_backslash_escapes, detect_backslash_escapes
from streamprec.cli.files import MAX_CELL_LENGTH, Log, RestartError
from streamprec.cli.headers import (
    ColumnSpecs,
    Header,
    check_truth_is_not_prediction,
    find_columns,
    find_header,
    match_columns,
)
from streamprec.cli.json_reader import (
    RawBatch,
    check_rows_are_not_nested,
    collect_keys,
    read_first_records,
    read_records,
    search_keys,
)
from streamprec.cli.label_parsing import parse_number
from streamprec.frames.batches import CHUNK_ROW_COUNT, group_batches
from streamprec.inputs.labels import format_value
from streamprec.serialization.json_format import is_saved_state

_HEAD_LINE_COUNT = 1000
_MIN_ROWS_PER_VALUE = 16
_MAX_GROUPS_PER_CHUNK = 8


class Chunk(NamedTuple):
    columns: dict[str, pa.Array | list[object]]
    """The values of each role."""

    names: dict[str, str]
    untyped_roles: set[str]
    """The roles whose values are unparsed text, from delimited files or directory names."""

    separator: str


class _Source(NamedTuple):
    """An open log. Its `batches` have the columns of the roles in `names`, in that order."""

    names: dict[str, str]
    batches: Iterable[RawBatch]
    separator: str = ""


class LogReader:
    """Reads `logs`, and shares the detected keys, header and escape style between them."""

    def __init__(self, logs: list[Log], roles: ColumnSpecs, separators: str) -> None:
        self.logs = logs
        self.roles = roles
        self.distinct_count = 0  # Of the labels or keys so far. The caller updates it.
        self._separators = separators
        self._are_escapes_detected = False
        self._unconfirmed_header: list[str] | None = None
        self._search_keys = cache(self._search_json_logs)
        self._json_logs: dict[str | None, list[Log]] = {}  # By directory. None maps to all.
        for log in logs:
            if log.format == "json":
                for directory in (None, os.path.dirname(log.name)):
                    self._json_logs.setdefault(directory, []).append(log)

    def read_chunks(self, log: Log) -> Iterator[Chunk]:
        openers = {"parquet": self._open_parquet, "json": self._open_json, "csv": self._open_csv}
        with convert_backslash_escapes(log, self._separators) as readable_log:
            names, batches, separator = openers[log.format](readable_log)
            partition_names = {
                role: name for role, name in self._find_partitions(log).items() if role not in names
            }
            untyped_roles = {*partition_names, *(names if separator else ())}
            for batch in self._concatenate_batches(batches):
                columns = dict(zip(names, batch if isinstance(batch, list) else batch.columns))
                row_count = len(batch[0] if isinstance(batch, list) else batch)
                for role, name in partition_names.items():
                    value = log.partitions[name].replace("__HIVE_DEFAULT_PARTITION__", "")
                    columns[role] = pa.repeat(value, row_count)
                yield Chunk(columns, names | partition_names, untyped_roles, separator)

    def _concatenate_batches(self, batches: Iterable[RawBatch]) -> Iterator[RawBatch]:
        """Each distinct value costs Python time in each chunk, so more values get larger chunks."""
        for batch_type, run in groupby(batches, type):
            if batch_type is list:
                yield from run
                continue
            groups = group_batches(run)
            for pending in groups:
                extra_count = _MIN_ROWS_PER_VALUE * self.distinct_count // CHUNK_ROW_COUNT
                pending.extend(chain(*islice(groups, min(extra_count, _MAX_GROUPS_PER_CHUNK - 1))))
                yield pa.concat_batches(pending) if len(pending) > 1 else pending[0]

    def _find_partitions(self, log: Log) -> dict[str, str]:
        """Return, by role, the partition that applies if the file has no such column."""
        partition_names = {}
        for role, (option, column_name) in self.roles.items():
            # In runs/target=churn/log.csv, `target` names a run, unless --true selects it.
            names = log.discovered_partitions if column_name is None else list(log.partitions)
            if len(indices := match_columns(names, option, column_name)) == 1:
                partition_names[role] = names[indices[0]]
        return partition_names

    def _get_file_roles(self, partition_names: dict[str, str]) -> ColumnSpecs:
        return {role: spec for role, spec in self.roles.items() if role not in partition_names}

    def _find_file_columns(self, log: Log, names: list[str]) -> dict[str, int]:
        """Return the index in `names` of each role's column, except for the roles of partitions."""
        partition_names = {
            role: name
            for role, name in self._find_partitions(log).items()
            if not match_columns(names, *self.roles[role])
        }
        check_truth_is_not_prediction(partition_names)
        return find_columns(names, self._get_file_roles(partition_names), list(log.partitions))

    def _open_parquet(self, log: Log) -> _Source:
        from pyarrow.parquet import ParquetFile

        metadata = ParquetFile(pa.OSFile(log.path))
        column_names = metadata.schema_arrow.names
        leaf_paths = {column.path for column in metadata.schema}  # Excludes nested columns.
        names = {
            role: column_names[i] for role, i in self._find_file_columns(log, column_names).items()
        }
        file = ParquetFile(
            pa.OSFile(log.path),
            read_dictionary=[
                n for role, n in names.items() if is_categorical_role(role) and n in leaf_paths
            ],
            pre_buffer=False,
            page_checksum_verification=True,
        )
        batches = file.iter_batches(CHUNK_ROW_COUNT, columns=list(set(names.values())))
        return _Source(names, (_cast_views(b.select(list(names.values()))) for b in batches))

    def _open_json(self, log: Log) -> _Source:
        head = _read_head(log)
        first_records = read_first_records(log, head)
        keys, has_case_variants = collect_keys(first_records)
        log.needs_python_parser |= has_case_variants
        # Spark omits the keys of nulls, so the leading rows, or an entire file, can lack one.
        partition_names = self._find_partitions(log)
        absent_keys, known_keys = [], []
        for role, spec in self.roles.items():
            if not match_columns(keys, *spec):
                directory = os.path.dirname(log.name) if role in partition_names else None
                other_keys = self._search_keys(role, directory)
                absent_keys += [other_keys[i] for i in match_columns(other_keys, *spec)]
                known_keys += other_keys
        all_keys = list(dict.fromkeys(keys + absent_keys))
        required = self._get_file_roles(partition_names)
        if not all(match_columns(all_keys, *spec) for spec in required.values()):
            check_rows_are_not_nested([record for _, record in first_records])
        names = {role: all_keys[i] for role, i in self._find_file_columns(log, all_keys).items()}
        log.needs_python_parser |= bool(absent_keys)
        # If this file has a key that the others lack, the absent key may have been renamed.
        expected_keys = [*known_keys, *names.values()] if absent_keys else keys
        return _Source(
            names, read_records(log, head, first_records, expected_keys, list(names.values()))
        )

    def _search_json_logs(self, role: str, directory: str | None) -> list[str]:
        """Return the keys of some rows that have the column for `role`, if any log has such rows.

        With a `directory`, whose name can supply the column, search only the start of its logs.
        """
        for log in self._json_logs[directory]:
            if keys := search_keys(log, *self.roles[role], is_exhaustive=directory is None):
                return keys
        return []

    def _open_csv(self, log: Log) -> _Source:
        head = _read_head(log)
        if log.needs_python_parser or "\\" in "".join(head):
            self._detect_escapes()
        partition_names = self._find_partitions(log)
        required = self._get_file_roles(partition_names)
        header = find_header(head, required, self._separators)
        indices = self._find_file_columns(log, header.names)
        if not required and len(indices) < len(self.roles):
            self._check_is_header(header)
        label_indices = [i for role, i in indices.items() if is_categorical_role(role)]
        batches = read_delimited(
            log, head, header, label_indices, indices.get("truth"), self._detect_escapes
        )
        names = {role: header.names[i].strip() for role, i in indices.items()}
        selected = (batch.select(list(indices.values())) for batch in batches)
        return _Source(names, selected, header.separator)

    def _detect_escapes(self) -> None:
        """Examine all the logs at once, so that counting restarts at most once."""
        if not self._are_escapes_detected:
            self._are_escapes_detected = True
            delimited_logs = [log for log in self.logs if log.format == "csv"]
            if detect_backslash_escapes(delimited_logs, self._separators):
                raise RestartError

    def _check_is_header(self, header: Header) -> None:
        """Raise if a header that matches no required column name may be a data row."""
        self._unconfirmed_header = self._unconfirmed_header or header.names
        has_number = any(parse_number(name.strip()) is not None for name in header.names)
        if has_number or header.names != self._unconfirmed_header:
            raise ValueError(
                f"The first line, {format_value(header.names)}, may be a row and not a header. "
                "Give every file the same header; in Spark, write with header=True."
            )


def _read_head(log: Log) -> list[str]:
    csv.field_size_limit(MAX_CELL_LENGTH)
    with log.open_text() as file:
        head = list(islice(file, _HEAD_LINE_COUNT))
    if not any(map(str.strip, head)):
        raise ValueError("The file is empty.")
    if "\0" in head[0]:
        raise UnicodeError
    if is_saved_state(head[0].encode()):
        raise ValueError("The file is a saved state, not a log. Use: streamprec merge")
    return head


def _cast_views(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Cast `string_view` columns, which most of Arrow's kernels do not take, to `string`."""
    for index, field in enumerate(batch.schema):
        if pa.types.is_string_view(field.type):
            batch = batch.set_column(index, field.name, batch[index].cast(pa.string()))
    return batch


def is_categorical_role(role: str) -> bool:
    return role.startswith(("truth", "pred", "key"))
