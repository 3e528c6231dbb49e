"""The command line: score prediction logs, and merge saved states."""

import os
import sys
from argparse import Namespace
from importlib.util import find_spec

from streamprec.cli.arguments import parse_arguments
from streamprec.cli.gate import find_gate_failure
from streamprec.cli.label_checks import describe_similar_keys
from streamprec.cli.output import escape_unprintable, format_json, format_text, save_plot
from streamprec.cli.paths import check_no_temporary_paths, check_output_path, expand_pattern
from streamprec.ledger import Ledger
from streamprec.scopes.grouped import Grouped
from streamprec.scopes.history import History
from streamprec.serialization.loading import load, load_all
from streamprec.summaries.base import BaseAccumulator, get_state
from streamprec.summaries.class_count_summary import ClassCountSummary
from streamprec.summaries.comparison import Comparison

EXIT_INVALID_INPUT = 1
EXIT_GATE_FAILED = 3
EXIT_INTERRUPTED = 130


def main() -> int:
    """Run the command in `sys.argv`, and return its exit code."""
    options = parse_arguments(sys.argv[1:])
    gate_failure = None
    try:
        for option, path in (("--save", options.save), ("--plot", options.plot)):
            if path is not None:
                check_output_path(option, path)
        result = _run_score(options) if options.command == "score" else _run_merge(options)
        displayed = result.overall() if isinstance(result, Ledger) else result
        gate_failure = find_gate_failure(displayed, options)
        if options.json:
            text = format_json(displayed, options)
        else:
            text = escape_unprintable(format_text(displayed, options), sys.stdout)
        if options.save is not None:
            result.save(options.save)
        if options.plot is not None:
            save_plot(displayed, options.plot)
        if isinstance(result, Grouped):
            for message in describe_similar_keys(result):
                _print_message(message)
        print(text, flush=True)
    except BrokenPipeError:  # The consumer, such as `head`, closed the pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, TypeError, OSError, ModuleNotFoundError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename!r}: {error.strerror}."
        _print_message(message)
        return EXIT_INVALID_INPUT
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    if gate_failure is not None:
        _print_message(f"gate failed: {gate_failure}")
        return EXIT_GATE_FAILED
    return 0


def _print_message(message: str) -> None:
    print(f"streamprec: {escape_unprintable(message, sys.stderr)}", file=sys.stderr)


def _run_score(options: Namespace) -> BaseAccumulator:
    if not find_spec("pyarrow"):
        raise ValueError(
            "Reading logs needs the extra 'cli'. In a copy of streamprec's repository, run: "
            'pip install ".[cli]"'
        )
    from streamprec.cli.score import score_logs

    return score_logs(options)


def _run_merge(options: Namespace) -> BaseAccumulator:
    patterns = options.files
    check_no_temporary_paths(patterns)
    paths = [path for pattern in patterns for path in expand_pattern(pattern)]
    # With no paths, `load_all` reports the directory that has no saved state.
    merged: BaseAccumulator = load_all(paths or patterns)
    displayed = merged.overall() if isinstance(merged, Ledger) else merged
    summary_type = get_state(displayed).summary_type
    has_report = issubclass(summary_type, ClassCountSummary | Comparison)
    if options.intervals and not (has_report or isinstance(displayed, Grouped | History)):
        raise ValueError(f"--intervals does not apply to a {summary_type.__name__}.")
    has_gate = options.fail_under is not None or options.fail_if_worse
    if (options.measure or options.average) and not (has_gate or summary_type is Comparison):
        raise ValueError("With one model, --measure and --average require --fail-under.")
    if options.fail_if_worse and isinstance(merged, Comparison):
        baselines = {name for path in paths for name in load(path).models[:1]}
        if len(baselines) > 1:
            raise ValueError(
                f"--fail-if-worse tests against the first model, but the files differ in that: "
                f"{sorted(baselines)}. Score every log with the same order of --pred."
            )
    return merged
