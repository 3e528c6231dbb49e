"""Formats a result as a table or as JSON, and plots it."""

from argparse import Namespace
from datetime import datetime
from json import JSONEncoder
from typing import Any, Literal, TextIO

from streamprec.cli.measures import compute_differences, describe_query, resolve_measure
from streamprec.reporting.layout import format_weight
from streamprec.reporting.report import Report
from streamprec.reporting.segment_report import SegmentReport
from streamprec.scopes.exports import build_period_report, get_main_measure, is_history
from streamprec.scopes.grouped import Grouped, get_scope_state
from streamprec.scopes.history import History
from streamprec.summaries.base import BaseAccumulator, get_state
from streamprec.summaries.class_count_summary import ClassCountSummary
from streamprec.summaries.comparison import Comparison
from streamprec.summaries.confusion import Confusion
from streamprec.summaries.curve import Curve


def format_text(result: Any, options: Namespace) -> str:
    intervals = options.intervals
    if isinstance(result, Grouped | History):
        sections = [str(result.report(intervals=intervals)), format_text(result.overall(), options)]
        if isinstance(result, Grouped) and is_history(result):
            sections.insert(0, str(build_period_report(result, intervals)))
        return "\n\n".join(sections)
    if issubclass(get_state(result).summary_type, ClassCountSummary):
        return str(result.report(intervals=intervals))
    if issubclass(get_state(result).summary_type, Comparison):
        lines = [str(result.report(intervals=intervals))]
        if intervals:
            query = resolve_measure(result, options)
            for row in compute_differences(result, query):
                p_value = result.mcnemar(row.model, row.against)
                lines.append(
                    f"{row.format_sentence(query)}; McNemar's p for accuracy {p_value:.2g}"
                )
        return "\n".join(lines)
    return ", ".join(_format_score(name, value) for name, value in result.scores().items())


def _format_score(name: str, value: float) -> str:
    if name in ("total", "late"):
        return f"{name} {format_weight(value)}"
    title = "ROC AUC" if name == "roc_auc" else name.replace("_", " ")
    return f"{title} {value:.3f}"


def _list_differences(result: Comparison, options: Namespace) -> list[dict[str, object]]:
    query = resolve_measure(result, options)
    return [
        row._asdict()
        | {"measure": describe_query(query), "p": result.mcnemar(row.model, row.against)}
        for row in compute_differences(result, query)
    ]


def format_json(result: BaseAccumulator, options: Namespace) -> str:
    """Return JSON with one line per key and per list item. `indent=` is much slower."""
    summary = {"kind": result.kind, **_build_document(result, options)}
    # JSON escapes a tab inside a string, so a literal tab is always this separator.
    encode = JSONEncoder(default=_encode_unsupported, separators=(",\t", ": ")).encode

    def encode_item(key: str, value: object) -> str:
        text = encode(value if key == "classes" else _replace_nan(value))  # Classes have no NaN.
        if isinstance(value, list) and value:
            text = "[\n    " + text[1:-1].replace("},\t{", "},\n    {") + "\n  ]"
        return f"  {encode(key)}: " + text.replace("\t", " ")

    lines = map(encode_item, summary, summary.values())
    return "{\n" + ",\n".join(lines) + "\n}"


def _build_document(result: Any, options: Namespace) -> dict[str, object]:
    """Return the JSON document. Labels and keys are values, since JSON keys must be strings."""
    intervals = options.intervals
    if isinstance(result, Grouped | History):
        partitions = (
            {"segments": _list_report_rows(result.report(intervals=intervals))}
            if isinstance(result, Grouped)
            else {}
        )
        if is_history(result):
            partitions["periods"] = _list_report_rows(build_period_report(result, intervals))
        return _build_document(result.overall(), options) | partitions | {"late": result.late}
    if issubclass(get_state(result).summary_type, Comparison):
        tests = {"differences": _list_differences(result, options)} if intervals else {}
        return {
            "models": _list_report_rows(result.report(intervals=intervals)),
            "total": result.total,
            **tests,
        }
    if not issubclass(get_state(result).summary_type, ClassCountSummary):
        return dict(result.scores())
    report: Report = result.report(intervals=intervals)
    return report.build_document(report.list_rows(label=report.labels))


def _list_report_rows(report: SegmentReport) -> list[dict[str, object]]:
    key_names = report.noun.replace("segment", "key").replace("period", "start").split(", ")
    return [
        dict(zip(key_names, name if len(key_names) > 1 else [name])) | row
        for name, row in report.segments.items()
    ]


def _replace_nan(value: object) -> object:
    """Replace NaN, which is not valid JSON, with None."""
    if isinstance(value, dict):
        return {
            name: x if type(x) is float and x == x else _replace_nan(x) for name, x in value.items()
        }
    if isinstance(value, list):
        return list(map(_replace_nan, value))
    return None if value != value else value


def _encode_unsupported(value: object) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)


def save_plot(result: Any, path: str) -> None:
    from streamprec import plot  # The import error explains how to install matplotlib.

    if is_history(result):
        axes = [plot.over_time(result)]
    else:
        overall = result.overall() if isinstance(result, Grouped) else result
        overall = overall if get_scope_state(overall) is None else overall.snapshot()
        if isinstance(overall, Comparison):
            axes = plot.create_axes_row(overall.models)
            for ax, name in zip(axes, overall):
                plot.class_bars(overall[name], "f1", ax=ax)
        elif isinstance(overall, Curve):
            axes = [plot.pr_curve(overall)]
        elif isinstance(overall, Confusion):
            axes = [plot.confusion_map(overall)]
        else:
            level: Literal["auto"] | None = (
                "auto" if isinstance(overall, ClassCountSummary) else None
            )
            axes = [
                plot.class_bars(overall, get_main_measure(overall, per_class=True), level=level)
            ]
    figure: Any = axes[0].figure
    figure.savefig(path)


def escape_unprintable(text: str, stream: TextIO | None = None) -> str:
    """Escape control characters, and characters that the encoding of `stream` lacks."""
    escaped = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return escaped.encode(encoding, "backslashreplace").decode(encoding)
