"""The `score` command: counts the logs one chunk at a time."""

import csv
import sys
from argparse import Namespace
from tempfile import TemporaryDirectory

import pyarrow as pa
from tqdm import tqdm

from streamprec.cli.counter import LogCounter
from streamprec.cli.files import CODECS, RestartError, find_logs
from streamprec.cli.headers import ColumnSpecs
from streamprec.cli.log_reader import Chunk, LogReader
from streamprec.cli.numbers import AmbiguousNumbers
from streamprec.cli.output import escape_unprintable
from streamprec.cli.rows import InferredTypes
from streamprec.inputs.labels import format_value
from streamprec.summaries.base import BaseAccumulator

PROGRESS_DELAY_SECONDS = 0.5
_INPUT_ERRORS = (ValueError, TypeError, OSError, csv.Error, pa.ArrowException)


def score_logs(options: Namespace) -> BaseAccumulator:
    """Count the logs, and restart whenever an inferred type or file format changes."""
    inferred_types = InferredTypes(options)
    printed_messages: set[str] = set()
    with TemporaryDirectory(prefix="streamprec-") as temporary_directory:
        logs = find_logs(options.files, options.format, temporary_directory)
        reader = LogReader(logs, _build_column_specs(options), options.sep or ",\t;|")
        while True:
            try:
                return _count_logs(reader, LogCounter(options, inferred_types), printed_messages)
            except RestartError:
                continue


def _build_column_specs(options: Namespace) -> ColumnSpecs:
    specs: ColumnSpecs = {"truth": ("--true", options.true)}
    prediction_names = [] if options.score else options.pred or [None]
    specs |= {f"pred{i}": ("--pred", name) for i, name in enumerate(prediction_names)}
    specs |= {f"key{i}": ("--by", name) for i, name in enumerate(options.by)}
    for role in ("score", "weight", "time"):
        if (name := getattr(options, role)) is not None:
            specs[role] = (f"--{role}", name)
    return specs


def _count_logs(
    reader: LogReader, counter: LogCounter, printed_messages: set[str]
) -> BaseAccumulator:
    logs = reader.logs
    with tqdm(
        unit=" rows", unit_scale=True, leave=False, disable=None, delay=PROGRESS_DELAY_SECONDS
    ) as progress_bar:
        for log in logs:
            try:
                ambiguous_numbers = AmbiguousNumbers()
                for chunk in reader.read_chunks(log):
                    _print_detected_columns(chunk, reader.roles, printed_messages)
                    progress_bar.update(len(chunk.columns["truth"]))
                    ambiguous_numbers.update(chunk)
                    counter.add_chunk(chunk, log.name)
                    reader.distinct_count = counter.distinct_count
                ambiguous_numbers.check_resolved()
            except UnicodeError:
                raise ValueError(
                    f"{log.name!r}: The file is not UTF-8 text or Parquet. The name of a "
                    f"compressed text file must end in one of {', '.join(CODECS)}."
                ) from None
            except _INPUT_ERRORS as error:
                raise ValueError(f"{log.name!r}: {error}") from None
    suffix = " and the other files" if len(logs) > 1 else ""
    return counter.get_result(f"{logs[0].name!r}{suffix}")


def _print_detected_columns(chunk: Chunk, specs: ColumnSpecs, printed_messages: set[str]) -> None:
    detected = [
        f"{option} {format_value(chunk.names[role])}"
        for role, (option, name) in specs.items()
        if name is None
    ]
    message = f"streamprec: using {' '.join(detected)}"
    if detected and message not in printed_messages:
        printed_messages.add(message)
        tqdm.write(escape_unprintable(message, sys.stderr), sys.stderr)
