"""The state of a scope: its arguments, and an empty template that validates every row."""

from collections.abc import Iterable, Sequence
from functools import cache
from inspect import signature
from typing import Any, Self

from streamprec.inputs.name_suggestions import suggest_name
from streamprec.inputs.settings import Settings
from streamprec.reporting.query import Query, QueryResults
from streamprec.serialization.json_format import StateDict
from streamprec.summaries.base import BaseAccumulator, pack_state
from streamprec.summaries.state_protocol import AnyBatch, State, SummaryState

LIMIT_PARAMETERS = "max_clock_skew_us", "max_gap_us"
_NOT_COMPARED = *LIMIT_PARAMETERS, "is_slice"


class ScopeState(State):
    """Validating with one template makes the rules for labels hold across all partitions."""

    def __init__(
        self, owner_type: type[BaseAccumulator], template: State, parameters: StateDict
    ) -> None:
        self.owner_type, self.template, self.parameters = owner_type, template, parameters
        self.settings = template.settings
        self.reset_state()

    def get_unscaled_summary(self) -> SummaryState:
        """Like `get_summary`, for a measure, which does not depend on the unit of the weights."""
        return self.get_summary()

    def get_merge_error(self) -> str | None:
        """Return why it cannot merge, if it depends on the order of its rows."""
        return None

    def format_arguments(self) -> list[str]:
        return list(map(str, self.parameters.values()))

    # A scope seldom overrides the remaining methods.

    def evaluate_partitions(self, queries: Sequence[Query]) -> QueryResults:
        return self.get_summary().evaluate_partitions(queries)

    def create_empty(self, settings: Settings | None = None) -> Self:
        return type(self)(self.owner_type, self.template.create_empty(settings), self.parameters)

    @property
    def summary_template(self) -> SummaryState:
        """The template; or if that is a scope, its template."""
        template = self.template
        assert isinstance(template, ScopeState | SummaryState)
        return template.summary_template if isinstance(template, ScopeState) else template

    @property
    def summary_type(self) -> type[BaseAccumulator]:
        return self.template.summary_type

    @property
    def title(self) -> str:
        return format_title(self.kind_name, self.format_arguments(), self.template.title)

    def validate_row(self, y_true: object, y_pred: object) -> tuple[object, object]:
        return self.template.validate_row(y_true, y_pred)

    def parse_batch(self, y_true: object, y_pred: object, w: object, **options: object) -> AnyBatch:
        if options:
            _check_batch_keywords(type(self.summary_template), options)
        return self.template.parse_batch(y_true, y_pred, w, **options)

    def validate_batch(self, batch: AnyBatch) -> AnyBatch:
        return self.template.validate_batch(batch)

    def validate_merge(self, other: Self) -> None:
        self.template.validate_merge(other.template)

    def get_merge_key(self) -> object:
        """Return the arguments that must be equal in a merge. Limits and `is_slice` need not be."""
        template = self.template
        inner = template.get_merge_key() if isinstance(template, ScopeState) else template.kind_name
        parameters = {n: v for n, v in self.parameters.items() if n not in _NOT_COMPARED}
        return self.owner_type.kind, parameters, inner

    def check_arguments(self, other: Self) -> None:
        check_mergeable(self, other, self.title, other.title)

    def detach(self) -> Any:
        return self.wrap()

    def serialize(self) -> StateDict:
        template = pack_state(self.template.create_empty())
        return {"parameters": dict(self.parameters), "template": template, **self.dump_state()}


def _check_batch_keywords(state_type: type, keywords: Iterable[str]) -> None:
    known = _list_batch_keywords(state_type)
    for name in keywords:
        if name not in known:
            raise TypeError(
                f"update_many has no keyword {name!r} here. {suggest_name(name, known)}"
            )


@cache
def _list_batch_keywords(state_type: type[SummaryState]) -> list[str]:
    return [*list(signature(state_type.parse_batch).parameters)[3:], "t"]


def format_title(name: str, arguments: list[str], template_title: str) -> str:
    if template_title != "Accumulator":
        arguments = [*arguments, template_title]
    return f"{name}({', '.join(arguments)})" if arguments else name


def check_mergeable(state: ScopeState, other: ScopeState, title: str, other_title: str) -> None:
    if error := state.get_merge_error() or other.get_merge_error():
        raise TypeError(error)
    if state.get_merge_key() != other.get_merge_key():
        raise ValueError(
            f"Cannot merge {other_title} into {title}. Build every shard with the same arguments."
        )
