"""Reads delimited text as record batches of strings, and validates its row boundaries."""

import csv
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain, islice, repeat, takewhile

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamprec.cli.files import Log, RestartError
from streamprec.cli.headers import Header, fold_case
from streamprec.inputs.labels import format_value

_BLOCK_BYTES = 1 << 20
_PREFETCH_BLOCK_COUNT = 8
_PADDING = " \t\xa0\ufeff"
_DICTIONARY_TYPE = pa.dictionary(pa.int32(), pa.string())
_MAX_DICTIONARY_HEAD_VALUES = 200


def read_delimited(
    log: Log,
    head: list[str],
    header: Header,
    label_indices: list[int],
    truth_index: int | None,
    on_backslash: Callable[[], None],
) -> Iterator[pa.RecordBatch]:
    """Yield batches with every column.

    `truth_index` is None if a partition supplies the true label. A row of empty cells is then kept.
    """
    key_index = truth_index if truth_index is not None else next(iter(label_indices), 0)
    # Arrow builds a dictionary for each block, which saves time only if few values are distinct.
    max_splits = max(label_indices, default=0) + 1
    head_rows = [line.split(header.separator, max_splits) for line in head[header.line_count :]]
    is_encoded = all(
        len({row[i] for row in head_rows if i < len(row)}) <= _MAX_DICTIONARY_HEAD_VALUES
        for i in label_indices
    )
    column_types = {
        str(i): _DICTIONARY_TYPE if is_encoded and i in label_indices else pa.string()
        for i in range(len(header.names))
    }
    if log.needs_python_parser:
        batches = _read_with_python(log, header, column_types, keeps_empty_rows=truth_index is None)
    else:
        batches = _read_with_arrow(log, head, header, column_types)
    for batch in batches:
        columns = [getattr(column, "dictionary", column) for column in batch.columns]
        column_bytes = list(map(_get_bytes, columns))
        if any(b"\\" in data for data in column_bytes):
            on_backslash()
        _check_no_quoted_rows(batch, column_bytes, header, key_index)
        if _may_have_header_or_empty_cell(columns[key_index], header.names[key_index]):
            if _find_rows(batch, header.names, key_index).true_count:
                raise ValueError(
                    "The header appears again in the rows. Pass concatenated logs separately."
                )
            is_empty = _find_rows(batch, [""] * len(header.names), key_index)
            if truth_index is not None and is_empty.true_count:
                batch = batch.filter(pc.invert(is_empty))
        yield batch


def _may_have_header_or_empty_cell(cells: pa.Array, name: str) -> bool:
    """Return False if no cell can be `name` or empty, much faster than `_find_rows` can."""
    text = _get_bytes(cells).decode()
    may_have_empty = not pc.min(pc.binary_length(cells)).as_py()
    if not may_have_empty and any(character in text for character in _PADDING):
        # A cell that starts with ASCII padding sorts before "!".
        may_have_empty = not text.isascii() or pc.min(cells).as_py() < "!"
    if not may_have_empty and fold_case(name) not in fold_case(text):
        return False
    distinct = cells.unique()
    return len(distinct) >= 1000 or any(
        fold_case(cell).strip('\ufeff"') in ("", fold_case(name)) for cell in distinct.to_pylist()
    )


def _get_bytes(column: pa.Array) -> bytes:
    data = column.buffers()[2]
    return b"" if data is None else bytes(data.to_pybytes())


def _read_with_arrow(
    log: Log, head: list[str], header: Header, column_types: dict[str, pa.DataType]
) -> Iterator[pa.RecordBatch]:
    options = (
        pa.csv.ReadOptions(block_size=_BLOCK_BYTES, column_names=list(column_types)),
        pa.csv.ParseOptions(delimiter=header.separator, newlines_in_values=True),
        pa.csv.ConvertOptions(column_types=column_types),
    )
    try:
        last_cell = ""
        reader = pa.csv.open_csv(log.open_after_lines(head[: header.line_count]), *options)
        for batch in _prefetch_batches(reader):
            if len(batch):
                last_cell = batch[-1][-1].as_py()
            yield batch
        # A line break in the last cell may mean an unclosed quote, which Arrow accepts.
        if not re.search("[\r\n]", last_cell):
            return
    except pa.ArrowInvalid, OSError:
        pass
    log.needs_python_parser = True
    raise RestartError


def _prefetch_batches(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """Parse ahead in a thread while the caller counts. Arrow releases the GIL."""
    with ThreadPoolExecutor(1) as executor:
        batches = executor.map(next, repeat(reader), repeat(None), buffersize=_PREFETCH_BLOCK_COUNT)
        yield from takewhile(lambda batch: batch is not None, batches)


def _read_with_python(
    log: Log, header: Header, column_types: dict[str, pa.DataType], keeps_empty_rows: bool
) -> Iterator[pa.RecordBatch]:
    column_count = len(column_types)
    rows: list[list[str]] = []
    batch_bytes = 0

    def build_batch() -> pa.RecordBatch:
        columns = list(map(pa.array, zip(*rows), column_types.values()))
        return pa.record_batch(columns, list(column_types))

    with log.open_text() as file:
        # The sentinel line is parsed as a separate row only if every quote is closed.
        lines = chain(islice(file, header.line_count, None), ["\n", "end"])
        reader = csv.reader(
            lines, delimiter=header.separator, skipinitialspace=header.separator != " "
        )
        row: list[str] = []
        line_number, next_line_number = 0, header.line_count + 1
        for next_row in reader:
            if any(map(str.strip, row)) or (keeps_empty_rows and len(row) == column_count):
                if len(row) != column_count:
                    comparison = "more" if len(row) > column_count else "fewer"
                    raise ValueError(
                        f"Line {line_number} has {comparison} cells than the header: "
                        f"{format_value(row)}."
                    )
                rows.append(row)
                batch_bytes += sum(map(len, row)) + 50 * column_count
            if batch_bytes > 8 * _BLOCK_BYTES:
                yield build_batch()
                rows, batch_bytes = [], 0
            row, line_number = next_row, next_line_number
            next_line_number = header.line_count + reader.line_num + 1
    if row != ["end"]:
        raise ValueError(f"Line {line_number} has a quote that does not close its cell.")
    if rows:
        yield build_batch()


def _check_no_quoted_rows(
    batch: pa.RecordBatch, column_bytes: list[bytes], header: Header, key_index: int
) -> None:
    """Raise if a multiline cell may be several rows, enclosed by two unescaped literal quotes."""
    column_count = len(header.names)
    if not 1 < column_count <= 500:
        return
    separator = f"\\x{{{ord(header.separator):x}}}"
    list_labels = cache(lambda: batch[key_index].unique().to_pylist())
    field = f"[^{separator}\\r\\n]*"
    for index, (column, data) in enumerate(zip(batch.columns, column_bytes)):
        if not (b"\n" in data or b"\r" in data):
            continue
        cells = getattr(column, "dictionary", column)
        first, middle, last = (
            f"{field}(?:{separator}{field}){{{separator_count}}}"
            for separator_count in (column_count - 1 - index, column_count - 1, index)
        )
        pattern = f"^{first}[\\r\\n]+(?:{middle}[\\r\\n]+)*{last}$"
        for cell in cells.filter(pc.match_substring_regex(cells, pattern)).to_pylist():
            rows = [line.split(header.separator) for line in re.split("[\r\n]+", cell)]
            label = rows[-1][key_index] if key_index <= index else rows[0][key_index - index]
            # Free text has commas, but rarely tabs, and rarely a known label at `key_index`.
            if header.separator == "\t" or label in list_labels():
                raise ValueError(
                    f"The cell {format_value(cell)} could also be several rows, if its two quotes "
                    "are literal characters. Save the file with its quotes escaped."
                )


def _find_rows(batch: pa.RecordBatch, texts: list[str], key_index: int) -> pa.Array:
    """Return a mask of the rows whose cells equal `texts`. Column `key_index` is tested first."""

    def match_cells(column: pa.Array, text: str) -> pa.Array:
        encoded = column.dictionary_encode()
        # The parser keeps the quotes of a cell that starts with padding or a BOM.
        quoted = f'^[{_PADDING}]+"(.*)"[{_PADDING}]*$'
        cells = pc.replace_substring_regex(encoded.dictionary, quoted, r"\1")
        cells = pc.utf8_lower(pc.utf8_trim(cells, _PADDING))
        return pc.equal(cells, text.strip().lower()).take(encoded.indices)

    mask = match_cells(batch[key_index], texts[key_index])
    if mask.true_count:
        for column, text in zip(batch.columns, texts):
            mask = pc.and_(mask, match_cells(column, text))
    return mask
