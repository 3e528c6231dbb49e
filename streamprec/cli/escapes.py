r"""Delimited text that escapes a quote as \", as Spark does, and not as "".

Arrow's `escape_char` cannot read it: Spark escapes only inside quoted cells, so Arrow would drop
the backslash of an unquoted C:\data. Such a file is converted to RFC 4180 before it is parsed.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from tempfile import TemporaryDirectory

from streamprec.cli.files import MAX_CELL_LENGTH, Log

# Patterns for the text between the quotes of a cell.
_DOUBLED_CONTENT = r'(?:[^"]++|"")*+'
_ESCAPED_CONTENT = r'(?:[^"\\]++|\\[\s\S])*+'
_ESCAPED_CELL = re.compile(f'"({_ESCAPED_CONTENT})"')


class _QuotingError(ValueError):
    pass


def detect_backslash_escapes(logs: list[Log], separators: str) -> bool:
    """Mark the logs that are well-formed only with backslash escapes. Return whether any is."""
    directories = {os.path.dirname(log.name) for log in logs if _needs_escapes(log, separators)}
    for log in logs:
        # A file of the same job may be valid in both dialects, and must give the same labels.
        if os.path.dirname(log.name) in directories:
            log.has_backslash_escapes = _is_well_formed(log, _ESCAPED_CONTENT, separators)
    return bool(directories)


@contextmanager
def convert_backslash_escapes(log: Log, separators: str) -> Iterator[Log]:
    """Provide `log`, or a temporary RFC 4180 copy if it has backslash escapes."""
    if not log.has_backslash_escapes:
        yield log
        return
    with TemporaryDirectory(prefix="streamprec-", ignore_cleanup_errors=True) as directory:
        copy = replace(log, path=os.path.join(directory, "log"), compression=None)
        with open(copy.path, "w", encoding="utf-8", newline="") as file:
            for chunk in _split_between_cells(log, _ESCAPED_CONTENT, separators):
                file.write(_ESCAPED_CELL.sub(_convert_cell, chunk))
        try:
            yield copy
        finally:
            log.needs_python_parser = copy.needs_python_parser


def _convert_cell(cell: re.Match[str]) -> str:
    return "\\".join(fragment.replace('\\"', '""') for fragment in cell[0].split("\\\\"))


def _needs_escapes(log: Log, separators: str) -> bool:
    try:
        has_escaped_quote = any('\\"' in chunk for chunk in log.read_chunks())
    except OSError, UnicodeError:  # Reported, with the file's name, when its rows are read.
        return False
    return (
        has_escaped_quote
        and not _is_well_formed(log, _DOUBLED_CONTENT, separators)
        and _is_well_formed(log, _ESCAPED_CONTENT, separators)
    )


def _is_well_formed(log: Log, content_pattern: str, separators: str) -> bool:
    try:
        for _ in _split_between_cells(log, content_pattern, separators):
            pass
    except _QuotingError, OSError, UnicodeError:
        return False
    return True


def _split_between_cells(log: Log, content_pattern: str, separators: str) -> Iterator[str]:
    """Yield the text in chunks that end outside quotes. Raise at an invalid quote."""
    delimiters = re.escape(separators) + r"\r\n"
    open_cell = f'(?<![^{delimiters} ])"{content_pattern}'
    grammar = re.compile(f'((?:[^"]++|{open_cell}"(?= *(?![^{delimiters}])))*+)({open_cell})?')
    unclosed = ""
    for chunk in log.read_chunks():
        match = grammar.fullmatch(unclosed + chunk)
        if match is None or len(unclosed) > MAX_CELL_LENGTH:
            raise _QuotingError("A quote neither opens nor closes a cell.")
        yield match[1]
        unclosed = match[2] or ""
    if unclosed:
        raise _QuotingError("The last quoted cell is not closed.")
