"""The commands, their options and their help."""

import csv
import math
import re
from argparse import (
    Action,
    ArgumentError,
    ArgumentParser,
    ArgumentTypeError,
    Namespace,
    RawDescriptionHelpFormatter,
)
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NoReturn, get_args

from streamprec.cli.measures import AREA_MEASURES, LABEL_MEASURES
from streamprec.cli.output import escape_unprintable
from streamprec.metrics.signatures import AVERAGED_MEASURES
from streamprec.scopes.calendar_grid import CalendarUnit, get_calendar_grid

_EXAMPLES = """\
examples:
  streamprec score monday.csv tuesday.csv.gz
  streamprec score log.parquet --true species --pred output --by region
  streamprec score logs/ --score p_fraud --time created --every 1h --plot hours.png
  streamprec score logs/ --time created --every month --tz Europe/Berlin --intervals
  streamprec score part-7.jsonl --positive spam --save part-7.json
  streamprec score log.csv --measure recall --average macro --fail-under 0.9
  streamprec score log.csv --pred old --pred new --measure f1 --fail-if-worse
  streamprec merge part-*.json --json

exit codes: 0 success, 1 invalid file or file contents, 2 usage error, 3 gate failed
"""
_SIGNED_VALUE_OPTIONS = ("--positive", "--classes", "--ignore", "--threshold")
_PERIODS = "day, week, month, quarter, or a duration such as 30s, 15m, 1h, 1d or 1w"
_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class _StoreOnce(Action):
    """Store an option's value, and raise on a second one, which argparse would overwrite."""

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, value: object, option: str | None = None
    ) -> None:
        previous = getattr(namespace, self.dest)
        if previous is not None:
            raise ArgumentError(self, f"given twice, as '{previous}' and '{value}'; give it once")
        setattr(namespace, self.dest, value)


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _StoreOnce)

    def error(self, message: str) -> NoReturn:
        super().error(escape_unprintable(message))


def parse_arguments(argv: Sequence[str]) -> Namespace:
    parser = _Parser(
        prog="streamprec",
        description="Precision, recall and F1 from prediction logs and saved shards.",
        epilog=_EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(dest="command", required=True, title="commands")

    summary = "score prediction logs of any size"
    score = commands.add_parser("score", help=summary, description=f"{summary.capitalize()}.")
    add = score.add_argument
    add("files", nargs="+", metavar="PATH", help="a log, a directory, a quoted glob, or -")
    add("--true", metavar="COL", help="the column of true labels (default: detected by name)")
    add("--pred", metavar="COL", action="append", default=[], help="predictions; repeat to compare")
    add("--score", metavar="COL", help="a column of scores for the positive class, for a curve")
    add("--threshold", metavar="X", type=float, help="predict positive where score >= X")
    add("--logits", action="store_true", help="the scores are logits, not probabilities")
    add("--time", metavar="COL", help="a column of timestamps, for a score per period")
    add("--every", metavar="PERIOD", type=_parse_period, help=f"{_PERIODS} (default: a day)")
    add("--tz", metavar="ZONE", type=_parse_zone, help="the time zone of calendar periods")
    add("--over", choices=["truth", "seen"], help="seen: also average classes only ever predicted")
    add("--sep", metavar="CHAR", type=_parse_separator, help="the delimiter (default: , tab ; |)")
    add("--format", choices=["csv", "tsv", "jsonl", "json", "parquet"], help="default: by suffix")
    add("--weight", metavar="COL", help="a column of weights or counts")
    add("--by", metavar="COL", action="append", default=[], help="score each segment; may repeat")
    add("--positive", metavar="L", help="the class to score against the rest")
    add("--classes", metavar="L,...", type=_parse_labels, help="the only labels allowed, in order")
    add(
        "--ignore",
        metavar="L,...",
        type=_parse_labels,
        action="extend",
        default=[],
        help="skip the rows with these true labels; '' skips those with none",
    )

    summary = "merge saved states, or show one"
    merge = commands.add_parser("merge", help=summary, description=f"{summary.capitalize()}.")
    merge.add_argument("files", nargs="+", metavar="STATE", help="state files or directories")

    for command in (score, merge):
        command.add_argument("--save", metavar="STATE", help="also save the counts, to merge later")
        command.add_argument("--json", action="store_true", help="print JSON instead of a table")
        command.add_argument("--intervals", action="store_true", help="add 95%% intervals")
        command.add_argument("--plot", metavar="FILE", help="save a plot, as .png, .svg or .pdf")
        _add_gate_options(command)
    options = parser.parse_args(_attach_option_values(argv))
    _check_gate_options(options, commands.choices[options.command])
    if options.command == "score":
        _check_score_options(options, score)
        options.every = options.every or ("day" if options.tz else timedelta(days=1))
    return options


def _add_gate_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("quality gate (exit code 3 if it fails)").add_argument
    add(
        "--measure",
        metavar="NAME",
        type=_parse_measure,
        help=f"{', '.join(LABEL_MEASURES)} (default: f1); "
        f"for a curve, {' (default) or '.join(AREA_MEASURES)}",
    )
    add("--average", choices=["auto", "macro", "weighted", "micro"], help="default: auto")
    add(
        "--fail-under",
        metavar="X",
        type=float,
        help="fail if the measure is below X or undefined, for any model, segment or period",
    )
    add(
        "--fail-if-worse",
        action="store_true",
        help="fail if a model is significantly worse than the first (paired 95%% interval)",
    )


def _check_gate_options(options: Namespace, parser: ArgumentParser) -> None:
    limit = options.fail_under
    if limit is not None and not 0 <= limit <= 1:
        parser.error(f"--fail-under must be from 0 to 1, such as 0.9; got {limit:g}")
    prints_differences = options.intervals and (options.command == "merge" or len(options.pred) > 1)
    is_measure_used = limit is not None or options.fail_if_worse or prints_differences
    if (options.measure or options.average) and not is_measure_used:
        parser.error(
            "--measure and --average require --fail-under, --fail-if-worse, "
            "or --intervals with several --pred"
        )
    if options.average and options.measure not in (None, *AVERAGED_MEASURES):
        parser.error(f"--measure {options.measure} takes no --average")


def _check_score_options(options: Namespace, parser: ArgumentParser) -> None:
    has_threshold = options.threshold is not None
    if options.score and options.pred:
        parser.error("give --score or --pred, not both")
    if not options.score and (has_threshold or options.logits):
        parser.error("--threshold and --logits require --score")
    if has_threshold and math.isnan(options.threshold):
        parser.error("--threshold must not be NaN")
    if (options.every or options.tz) and not options.time:
        parser.error(f"{'--every' if options.every else '--tz'} requires --time")
    if options.tz and isinstance(options.every, timedelta):
        parser.error(
            "--tz requires --every day, week, month or quarter; "
            "a duration such as 1d has a fixed length and is aligned to UTC"
        )
    if options.score and not has_threshold and (options.over or options.intervals):
        parser.error("with --score, --over and --intervals require --threshold")
    if len(set(options.pred)) < len(options.pred):
        parser.error("--pred names a column twice")
    is_curve = options.score and not has_threshold
    if is_curve and (options.average or options.measure in LABEL_MEASURES):
        parser.error(
            "with --score, --average and the measures of labels require --threshold; "
            f"a curve has {' and '.join(AREA_MEASURES)}"
        )
    if options.measure in AREA_MEASURES and not is_curve:
        parser.error(f"--measure {options.measure} requires --score, without --threshold")
    if options.fail_if_worse and len(options.pred) < 2:
        parser.error("--fail-if-worse requires several --pred, with the baseline first")
    if options.fail_if_worse and (options.by or options.time):
        parser.error("--fail-if-worse compares whole logs; remove --by and --time")


def _parse_measure(text: str) -> str:
    if text in ("log_loss", "brier"):
        raise ArgumentTypeError(
            f"{text} is a loss, but the gate requires a measure for which higher is better"
        )
    if text not in (names := (*LABEL_MEASURES, *AREA_MEASURES)):
        raise ArgumentTypeError(f"{text!r} is not one of {', '.join(names)}")
    return text


def _parse_zone(text: str) -> str:
    try:
        get_calendar_grid("day", text)
    except ValueError as error:
        raise ArgumentTypeError(str(error).removeprefix("tz=")) from None
    return text


def _parse_period(text: str) -> timedelta | str:
    if text in get_args(CalendarUnit.__value__):
        return text
    match = re.fullmatch(r"([1-9]\d{0,5}) ?(s|min|m|h|d|w)", text.strip())
    if not match:
        raise ArgumentTypeError(f"{text!r} is not {_PERIODS}")
    return timedelta(seconds=int(match[1]) * _SECONDS_PER_UNIT[match[2][0]])


def _parse_separator(text: str) -> str:
    character = "\t" if text in ("tab", r"\t") else text
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise ArgumentTypeError(f"{text!r} is not one ASCII character, or tab")
    return character


def _parse_labels(text: str) -> list[str]:
    return next(csv.reader([text.replace("\n", " ")], skipinitialspace=True)) or [""]


def _attach_option_values(argv: Sequence[str]) -> list[str]:
    """Rewrite `--classes -1,1` as `--classes=-1,1`, since argparse parses -1,1 as an option."""
    attached: list[str] = []
    for argument in argv:
        if attached and attached[-1] in _SIGNED_VALUE_OPTIONS and not argument.startswith("--"):
            attached[-1] += f"={argument}"
        else:
            attached.append(argument)
    return attached
