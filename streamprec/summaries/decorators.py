"""Marks the methods of a summary that are measures, and calls them by name."""

from collections.abc import Callable
from functools import cache
from inspect import signature
from typing import Any, cast

from streamprec.inputs.labels import Label, format_value
from streamprec.inputs.name_suggestions import suggest_name
from streamprec.metrics.signatures import AveragedQuery, BetaQuery
from streamprec.summaries.locking import lock_for_read


def mark_measure[Method: Callable[..., object]](method: Method) -> Method:
    """Let `score` call a method that takes the lock itself."""
    vars(method)["is_measure"] = True
    return method


def measure[Method: Callable[..., object]](method: Method) -> Method:
    """Lock a method, and let `score` call it. Scaling all weights must not change its result."""
    return mark_measure(lock_for_read(method))


def averaged_measure(method: Callable[..., object]) -> AveragedQuery[float, dict[Label, float]]:
    return cast(AveragedQuery[float, dict[Label, float]], mark_measure(method))


def beta_measure(method: Callable[..., object]) -> BetaQuery[float, dict[Label, float]]:
    return cast(BetaQuery[float, dict[Label, float]], mark_measure(method))


@cache
def list_measures(summary_type: type) -> tuple[str, ...]:
    members = (item for base in reversed(summary_type.__mro__) for item in vars(base).items())
    return tuple({name: None for name, member in members if hasattr(member, "is_measure")})


def read_measure_arguments(
    summary_type: type, name: str, args: tuple[object, ...], keywords: dict[str, Any]
) -> tuple[object, ...]:
    """Validate the arguments of `score`. A measure with no average accepts and drops "auto"."""
    if name not in list_measures(summary_type):
        advice = suggest_name(name, list_measures(summary_type))
        raise ValueError(f"There is no measure {format_value(name)}. {advice}")
    if _has_positional_parameters(summary_type, name):
        return args
    average = keywords.pop("average", args[0] if args else "auto")
    if average != "auto":
        raise ValueError(f"{name} takes no average, but got {format_value(average)}. Leave it out.")
    return args[1:]


@cache
def _has_positional_parameters(summary_type: type, name: str) -> bool:
    parameters = list(signature(getattr(summary_type, name)).parameters.values())[1:]
    return any(parameter.kind is not parameter.KEYWORD_ONLY for parameter in parameters)
