"""The logs that the `score` command reads: their formats, compression and partitions."""

import os
import shutil
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path
from typing import TextIO
from urllib.parse import unquote

import pyarrow as pa

from streamprec.cli.paths import check_no_table_files, check_no_temporary_paths, expand_pattern
from streamprec.serialization.files import check_no_duplicates, is_hidden_name

MAX_CELL_LENGTH = 1 << 26
_CHUNK_CHARACTERS = 1 << 20

_FORMATS = dict.fromkeys((".parquet", ".pq", ".parq"), "parquet")
_FORMATS |= dict.fromkeys((".jsonl", ".ndjson", ".json"), "json")
_FORMATS |= dict.fromkeys((".csv", ".tsv"), "csv")
# Arrow's gzip codec also reads the zlib streams that Hadoop names .deflate.
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".deflate": "gzip"}


@dataclass
class Log:
    name: str
    path: str
    format: str
    compression: str | None
    partitions: dict[str, str]
    """The columns that directory names define, as in day=2030-01-01."""

    discovered_partitions: list[str]
    """The names of the partitions that are not written in the path argument."""

    needs_python_parser: bool = False
    """Whether Arrow cannot parse it, so that Python's parser must read it or report the error."""

    has_backslash_escapes: bool = False

    def _open_stream(self) -> pa.NativeFile:
        return pa.input_stream(self.path, self.compression)

    def open_text(self) -> TextIO:
        return TextIOWrapper(self._open_stream(), encoding="utf-8-sig", newline="")

    def read_chunks(self) -> Iterator[str]:
        """Yield the text in chunks of complete lines."""
        with self.open_text() as file:
            while chunk := file.read(_CHUNK_CHARACTERS):
                yield chunk + file.readline()

    def open_after_lines(self, lines: list[str]) -> pa.NativeFile:
        """Return a stream positioned after the BOM and the leading `lines`."""
        with self._open_stream() as stream:
            has_bom = stream.read(len(BOM_UTF8)) == BOM_UTF8
        stream = self._open_stream()
        stream.read(len("".join(lines).encode("utf-8-sig" if has_bom else "utf-8")))
        return stream

    def is_empty(self) -> bool:
        """Return whether it has no bytes after decompression."""
        try:
            with self._open_stream() as stream:
                return not stream.read(1)
        except OSError:  # Reported, with the file's name, when its rows are read.
            return False


class RestartError(Exception):
    """An inferred type or file format has changed, so counting must restart from the first log."""


def find_logs(
    patterns: list[str], format_option: str | None, temporary_directory: str
) -> list[Log]:
    if patterns.count("-") > 1:
        raise ValueError("Standard input is named twice. Name it once.")
    check_no_temporary_paths(patterns)
    logs: list[Log] = []
    for index, pattern in enumerate(patterns):
        names = [pattern] if pattern == "-" else expand_pattern(pattern)
        pattern_logs: list[Log] = []
        for name in names:
            if name != pattern and not os.path.getsize(name):  # Also a FIFO, which would block.
                continue
            path = name
            if name == "-" or not os.path.isfile(name):  # A pipe, which may need a second read.
                path = os.path.join(temporary_directory, f"{index}-{len(pattern_logs)}")
                with open(0 if name == "-" else name, "rb") as pipe, open(path, "wb") as copy:
                    shutil.copyfileobj(pipe, copy)
            log = _create_log(name, path, pattern, format_option)
            # Empty JSON Lines are valid, and the shell expands job/* to _SUCCESS too.
            is_optional = name != pattern or log.format == "json" or is_hidden_name(Path(name).name)
            if not (is_optional and log.is_empty()):
                pattern_logs.append(log)
        if not pattern_logs and names != [pattern]:
            raise ValueError(f"There is no log in {pattern!r}.")
        logs += pattern_logs
    if not logs:
        raise ValueError(f"{patterns[0]!r}: The file is empty.")
    if patterns != [logs[0].name]:  # An explicitly named single file may be inside a table.
        check_no_table_files([log.name for log in logs if log.name == log.path])
    check_no_duplicates(log.path for log in logs)
    return logs


def _create_log(name: str, path: str, pattern: str, format_option: str | None) -> Log:
    stem, suffix = os.path.splitext(name.lower())
    compression = CODECS.get(suffix)
    if compression:
        suffix = os.path.splitext(stem)[1]
    file_format = _FORMATS.get(f".{format_option}" if format_option else suffix)
    if file_format is None:  # Hive and Trino write Parquet files with no extension.
        with open(path, "rb") as file:
            file_format = "parquet" if file.read(4) == b"PAR1" else "csv"
    partitions = _parse_partitions(os.path.dirname(name))
    explicit_partitions = _parse_partitions(pattern).items()
    discovered = [
        key for key, value in partitions.items() if (key, value) not in explicit_partitions
    ]
    return Log(name, path, file_format, compression, partitions, discovered)


def _parse_partitions(directory: str) -> dict[str, str]:
    pairs = (component.split("=", 1) for component in Path(directory).parts if "=" in component)
    return {unquote(key): unquote(value) for key, value in pairs}
