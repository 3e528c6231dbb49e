"""Declares a summary's query on the scopes.

At run time each declaration is a plain method. The protocols tell a type checker which scopes have
the method, and how each scope nests its result.
"""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, Concatenate, Never, Protocol, overload

from streamprec.inputs.keys import Key
from streamprec.inputs.labels import Label
from streamprec.metrics.signatures import BetaQuery
from streamprec.summaries.class_count_summary import ClassCountSummary
from streamprec.summaries.comparison import Comparison
from streamprec.summaries.top_k import TopK


class Flat[S](Protocol):
    """A scope with one summary, such as `Window[S]`."""

    def snapshot(self) -> S: ...


type Keyed[S] = Mapping[Key, S] | Mapping[Key, Flat[S]]
"""A scope with a summary for each key or period, such as `History[S]` or `Grouped[Window[S]]`."""

type Nested[S] = Mapping[Key, Mapping[Key, S]]
"""`Grouped[History[S]]`."""

type ByKey[Result] = dict[Key, Result]


class ForwardedMethod[S, **P, Result, Other](Protocol):
    """A method of the summary `S`. The summary `Other` has it too, with an unchecked signature."""

    @overload
    def __get__(self, scope: Flat[S], owner: type, /) -> Callable[P, Result]: ...
    @overload
    def __get__(self, scope: Keyed[S], owner: type, /) -> Callable[P, ByKey[Result]]: ...
    @overload
    def __get__(self, scope: Nested[S], owner: type, /) -> Callable[P, ByKey[ByKey[Result]]]: ...
    @overload
    def __get__(
        self, scope: Flat[Other] | Keyed[Other] | Nested[Other], owner: type, /
    ) -> Callable[..., Any]: ...


type NoLevel = BetaQuery[float, dict[Label, float]]
type OneLevel = BetaQuery[ByKey[float], ByKey[dict[Label, float]]]
type TwoLevels = BetaQuery[ByKey[ByKey[float]], ByKey[ByKey[dict[Label, float]]]]


class ForwardedAverage(Protocol):
    """An averaged measure. A `ParamSpec` cannot carry its overloads, so it has its own protocol."""

    @overload
    def __get__(self, scope: Flat[ClassCountSummary], owner: type, /) -> NoLevel: ...
    @overload
    def __get__(
        self, scope: Keyed[ClassCountSummary] | Flat[Comparison], owner: type, /
    ) -> OneLevel: ...
    @overload
    def __get__(
        self, scope: Nested[ClassCountSummary] | Keyed[Comparison], owner: type, /
    ) -> TwoLevels: ...
    @overload
    def __get__(
        self, scope: Nested[Comparison] | Flat[TopK] | Keyed[TopK] | Nested[TopK], owner: type, /
    ) -> Callable[..., Any]: ...


class QueryTarget(Protocol):
    def _run_query(
        self, name: str, is_measure: bool, args: tuple[object, ...], keywords: dict[str, object]
    ) -> object: ...


def _create_forwarder(method: Callable[..., object]) -> Any:
    name, is_measure = method.__name__, hasattr(method, "is_measure")

    @wraps(method)
    def run_query(self: QueryTarget, *args: object, **keywords: object) -> object:
        return self._run_query(name, is_measure, args, keywords)

    return run_query


@overload
def forward_method[S, **P, Result](
    method: Callable[Concatenate[S, P], Result],
) -> ForwardedMethod[S, P, Result, Never]: ...
@overload
def forward_method[S, **P, Result, Other](
    method: Callable[Concatenate[S, P], Result], *, also: type[Other]
) -> ForwardedMethod[S, P, Result, Other]: ...
def forward_method(method: Callable[..., object], *, also: object = None) -> Any:
    return _create_forwarder(method)


def forward_average(method: Callable[..., object]) -> ForwardedAverage:
    forwarder: ForwardedAverage = _create_forwarder(method)
    return forwarder
