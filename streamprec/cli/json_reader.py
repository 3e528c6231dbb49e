"""Reads JSON Lines, or an array of JSON objects, as batches of values."""

import json
import math
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from io import BytesIO
from itertools import dropwhile, islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from streamprec.cli.files import MAX_CELL_LENGTH, Log, RestartError
from streamprec.cli.headers import fold_case, match_columns
from streamprec.inputs.labels import canonicalize, format_value

type Record = dict[str, object]
type RawBatch = pa.RecordBatch | list[list[object]]

_MIN_INEXACT_INTEGER = 2**53
_KEY_SAMPLE_ROWS = 1000


def _parse_float(text: str) -> object:
    """Keep every digit of an integer that is written with a fraction or an exponent."""
    number = float(text)
    return canonicalize(Decimal(text)) if _MIN_INEXACT_INTEGER <= abs(number) < math.inf else number


_DECODER = json.JSONDecoder(parse_float=_parse_float)


def read_first_records(log: Log, head: list[str]) -> list[tuple[str, Record]]:
    """Return the objects in the first lines, or all of an array's, each with its location."""
    if _is_json_array(head):
        with log.open_text() as file:
            items = _DECODER.decode(file.read())
        return [_validate_record(f"Item {i}", item) for i, item in enumerate(items, 1)]
    if _parse_line(next(filter(str.strip, head))) is None:
        _check_not_indented(log)
    return list(_parse_lines(head))


def _check_not_indented(log: Log) -> None:
    """Raise if the log starts with a valid object that spans several lines."""
    with log.open_text() as file:
        text = file.read(MAX_CELL_LENGTH).lstrip()
    try:
        document, end = _DECODER.raw_decode(text)
    except ValueError, RecursionError:
        return
    if not text[end:].strip():
        check_rows_are_not_nested([document])
    raise ValueError(f"The objects are not one per line. {_format_jq_advice('.')}")


def check_rows_are_not_nested(records: list[Record]) -> None:
    """Raise if the only object of a log holds a list of objects."""
    if len(records) == 1 and (keys := _find_nested_rows(records[0])):
        jq_filter = "." + "".join(f"[{json.dumps(key)}]" for key in keys) + "[]"
        raise ValueError(
            f"The rows are nested under the key {format_value(keys[-1])}. "
            f"{_format_jq_advice(jq_filter)}"
        )


def _find_nested_rows(document: object) -> list[str]:
    """Return the keys that lead to the longest list of objects, or [] if there is none."""
    row_counts: dict[tuple[str, ...], int] = {}
    pending: list[tuple[tuple[str, ...], object]] = [((), document)]
    while pending:
        keys, value = pending.pop()
        if isinstance(value, dict):
            pending += (((*keys, key), item) for key, item in value.items())
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            row_counts[keys] = len(value)
    return list(max(row_counts, key=row_counts.__getitem__, default=()))


def _format_jq_advice(jq_filter: str) -> str:
    command = f"jq -c {shlex.quote(jq_filter)} FILE | streamprec score - --format jsonl"
    return f"Convert it to JSON Lines: {command}"


def _is_json_array(head: list[str]) -> bool:
    return "".join(head).lstrip().startswith("[")


def _parse_lines(lines: Iterable[str]) -> Iterator[tuple[str, Record]]:
    return (
        _validate_record(f"Line {i}", _parse_line(x)) for i, x in enumerate(lines, 1) if x.strip()
    )


def _validate_record(location: str, record: object) -> tuple[str, Record]:
    if not isinstance(record, dict):
        raise ValueError(
            f"{location} is not one JSON object. Write one object per line, or an array of them."
        )
    return location, record


def _parse_line(line: str) -> object:
    try:
        return _DECODER.decode(line)
    except ValueError, RecursionError:
        return None


def collect_keys(records: list[tuple[str, Record]]) -> tuple[list[str], bool]:
    """Return the keys of `records`, and whether a key's letter case varies between rows."""
    keys: dict[str, None] = {}
    folded_keys: set[str] = set()
    has_case_variants = False
    for _, record in records:
        for key in (key for key in record if key not in keys):
            if (
                fold_case(key) in folded_keys
                and list(map(fold_case, record)).count(fold_case(key)) == 1
            ):
                has_case_variants = True
            else:
                keys[key] = None
        folded_keys.update(map(fold_case, record))
    return list(keys), has_case_variants


def search_keys(log: Log, option: str, column_name: str | None, is_exhaustive: bool) -> list[str]:
    """Return the keys of the rows from the first one that has the column for `option`, or []."""

    def lacks_column(record: object) -> bool:
        return not (isinstance(record, dict) and match_columns(list(record), option, column_name))

    # A corrupt file is reported, with its name, when its rows are read.
    with suppress(OSError, UnicodeError):
        for chunk in islice(log.read_chunks(), None if is_exhaustive else 1):
            with suppress(pa.ArrowException):  # Arrow rules a chunk out ten times as fast.
                if not match_columns(_infer_schema(chunk).names, option, column_name):
                    continue
            records = dropwhile(lacks_column, map(_parse_line, chunk.split("\n")))
            sample = [("", r) for r in islice(records, _KEY_SAMPLE_ROWS) if isinstance(r, dict)]
            if sample:
                return collect_keys(sample)[0]
    return []


def _infer_schema(text: str) -> pa.Schema:
    return pa.json.read_json(BytesIO(text.encode())).schema


def read_records(
    log: Log,
    head: list[str],
    first_records: list[tuple[str, Record]],
    keys: list[str],
    names: list[str],
) -> Iterator[RawBatch]:
    """Yield the columns `names`. A row that lacks one may have no key outside `keys`."""
    if log.needs_python_parser or _is_json_array(head):
        with log.open_text() as file:
            records = first_records if _is_json_array(head) else _parse_lines(file)
            rows = (_select_values(location, record, keys, names) for location, record in records)
            while batch := list(islice(rows, 1 << 16)):
                # With no `names`, a placeholder column carries the row count.
                yield list(map(list, zip(*batch))) or [batch]
        return
    with suppress(pa.ArrowException, OSError):
        inferred = _infer_schema("".join(head))
        schema = pa.schema(
            f.with_type(pa.string()) if pa.types.is_timestamp(f.type) else f for f in inferred
        )
        options = pa.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
        for table in pa.json.open_json(log.open_after_lines([]), parse_options=options):
            table.validate(full=True)
            batch = table.select(names)
            if any(map(_may_have_rounded_integers, batch.columns)):
                break
            yield batch
        else:
            return
    log.needs_python_parser = True
    raise RestartError


def _may_have_rounded_integers(column: pa.Array) -> bool:
    """Arrow reads integers as float64 if one exceeds int64, or if the column also has a float."""
    is_float = pa.types.is_floating(column.type)
    return is_float and (pc.max(pc.abs(column)).as_py() or 0) >= _MIN_INEXACT_INTEGER


def _select_values(
    location: str, record: Record, keys: list[str], names: list[str]
) -> list[object]:
    try:
        return list(map(record.__getitem__, names))
    except KeyError:
        unexpected = {fold_case(key): value for key, value in record.items() if key not in keys}
    missing_names = [
        name for name in names if name not in record and fold_case(name) not in unexpected
    ]
    if missing_names and (new_keys := unexpected.keys() - set(map(fold_case, keys))):
        raise ValueError(
            f"{location} lacks {format_value(missing_names[0])}, and has the new key "
            f"{format_value(min(new_keys))}. If a key was renamed, give it one name in every row. "
            "If the value is missing, write null; in Spark, set ignoreNullFields=False."
        )
    return [record.get(name, unexpected.get(fold_case(name))) for name in names]
