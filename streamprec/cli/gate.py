"""The quality gate: checks a result against --fail-under and --fail-if-worse."""

import math
from argparse import Namespace
from collections.abc import Iterator

import numpy as np

from streamprec.cli.label_parsing import parse_number
from streamprec.cli.measures import compute_differences, describe_query, resolve_measure
from streamprec.inputs.labels import Label
from streamprec.metrics.signatures import AVERAGED_MEASURES
from streamprec.reporting.layout import format_label
from streamprec.reporting.query import Query
from streamprec.reporting.tables import Evaluator, build_table
from streamprec.scopes.exports import is_history
from streamprec.scopes.grouped_state import GroupedState
from streamprec.summaries.accumulator import Accumulator
from streamprec.summaries.base import BaseAccumulator, get_state
from streamprec.summaries.class_count_summary import ClassCountSummary
from streamprec.summaries.comparison import Comparison
from streamprec.summaries.curve import Curve
from streamprec.summaries.state_protocol import SummaryState

_ROUNDING_TOLERANCE = 1e-12  # A mean of scores that all equal the limit may round below it.
_MEANS_OF_RECALL = ("balanced_accuracy", "geometric_mean")
_AGREEMENT_MEASURES = ("kappa", "mcc")


def find_gate_failure(result: BaseAccumulator, options: Namespace) -> str | None:
    """Return one line that describes the first failed check, or None if every check passes."""
    if options.fail_under is None and not options.fail_if_worse:
        return None
    overall_state = get_state(result).aggregate_partitions()
    overall = overall_state.copy().detach()
    _check_gate_applies(result, overall, options)
    query, limit = resolve_measure(overall, options), options.fail_under
    requirement = "--fail-if-worse" if limit is None else f"--fail-under {limit}"
    if not overall.total:
        return f"{query.name} is undefined, since no rows were scored ({requirement})."
    baseline = overall.models[0] if options.fail_if_worse else None
    failures = []
    for index, value in _evaluate_rows(result, overall_state, query):
        is_limited = limit is not None and not (baseline and index["model"] == baseline)
        if math.isnan(value):
            problem = "undefined"
        elif is_limited and value < limit - _ROUNDING_TOLERANCE:
            problem = f"{f'{value:.3f}' if round(value, 3) < limit else value}, below the limit"
        else:
            continue
        failures.append(
            f"{describe_query(query)}{_describe_row(index)} is {problem} ({requirement})"
        )
    if options.fail_if_worse:
        failures += [
            f"{row.format_sentence(query)}; the 95% interval is below 0 (--fail-if-worse)"
            for row in compute_differences(overall, query)
            if row.high < 0
        ]
    if len(failures) > 1:
        return f"{failures[0]}. In all, {len(failures):,} checks failed."
    return f"{failures[0]}." if failures else None


def _check_gate_applies(
    result: BaseAccumulator, overall: BaseAccumulator, options: Namespace
) -> None:
    if not isinstance(overall, ClassCountSummary | Comparison | Curve):
        raise ValueError(f"The gate does not apply to the kind {overall.kind!r}.")
    has_several_models = isinstance(result, Comparison) and len(result.models) != 1
    if options.fail_if_worse and not has_several_models:
        raise ValueError("--fail-if-worse requires several models, without segments or periods.")
    is_auto = options.measure in (None, *AVERAGED_MEASURES) and options.average in (None, "auto")
    if is_auto and not isinstance(overall, Curve) and _is_auto_ambiguous(overall):
        raise ValueError(
            "The gate cannot tell which class to score. Score the logs with --positive, or choose "
            "an --average such as macro."
        )


def _is_auto_ambiguous(overall: ClassCountSummary | Comparison) -> bool:
    """Return whether the table shows a macro average for what may be a binary problem."""
    if not overall.total:
        return False
    summary = overall[overall.models[0]] if isinstance(overall, Comparison) else overall
    try:
        summary.f1()
    except ValueError:
        return True
    # One invalid cell among 0 and 1 makes the labels text, and adds a third class.
    has_text_one = any(isinstance(x, str) and parse_number(x) == 1 for x in summary.classes)
    return has_text_one and get_state(summary).settings.positive is None


def _evaluate_rows(
    result: BaseAccumulator, overall: SummaryState, query: Query
) -> Iterator[tuple[dict[str, Label], float]]:
    """Yield the index and score of the overall rows, then the segments, then the periods."""
    state = get_state(result)
    evaluators: list[Evaluator] = [overall.evaluate_partitions]
    if isinstance(state, GroupedState):
        evaluators.append(state.segments.evaluate_by_key)
    if is_history(result):
        evaluators.append(state.evaluate_partitions)
    # A mean counts a class with 0/0 as 0, as the table does. It is undefined if every class is.
    strict_query = query
    if query.name in AVERAGED_MEASURES:
        strict_query = query._replace(keywords={**query.keywords, "zero_division": math.nan})
    scores = {"value": query, "strict": strict_query}
    # A mean over a single true class says nothing about the class that is missing.
    is_class_mean = query.args == ("macro",) or query.name in _MEANS_OF_RECALL
    if is_class_mean and issubclass(state.summary_type, Accumulator | Comparison):
        scores["is_defined"] = Query("has_several_true_classes", is_internal=True)
    elif query.name in _AGREEMENT_MEASURES:  # They give 0 for 0/0.
        scores["is_defined"] = Query("is_agreement_defined", (query.name,), is_internal=True)
    defaults = overall.get_default_queries("auto", False)._replace(scores=scores)
    for evaluate in evaluators:
        table = build_table(evaluate, defaults)
        values = table.values["value"]
        values[np.isnan(table.values["strict"])] = np.nan
        if "is_defined" in scores:
            values[table.values["is_defined"] == 0] = np.nan
        columns = [column.tolist() for column in table.index.values()]
        for value, *names in zip(values.tolist(), *columns):
            yield dict(zip(table.index, names)), value


def _describe_row(index: dict[str, Label]) -> str:
    names = [f"{name.replace('key', 'segment')} {format_label(x)}" for name, x in index.items()]
    return f" of {', '.join(names)}" if names else ""
