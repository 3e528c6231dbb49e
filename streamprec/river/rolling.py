"""A guard against river's `Rolling`, which forwards every attribute to the metric inside it."""

import sys
from collections.abc import Callable
from functools import update_wrapper
from types import MethodType
from typing import cast

from river.utils.rolling import BaseRolling


class _HiddenFromRolling:
    def __init__(self, method: Callable[..., object]) -> None:
        self._method = method
        update_wrapper(cast(Callable[..., object], self), method)

    def __get__(self, metric: object, owner: type) -> Callable[..., object]:
        # A metric has no reference to its wrapper, so only the calling frame identifies one.
        if sys._getframe(1).f_code is BaseRolling.__getattr__.__code__:
            raise AttributeError(
                f"A rolling metric has no {self._method.__name__}: those rows would never leave "
                "its window. Call update for each row, or use template=Window(n) instead."
            )
        return self._method if metric is None else MethodType(self._method, metric)


def hide_from_rolling[Method: Callable[..., object]](method: Method) -> Method:
    """Hide a method that adds rows from any `Rolling` or `TimeRolling` around the metric."""
    return cast(Method, _HiddenFromRolling(method))
