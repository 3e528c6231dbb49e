"""Thread safety and signal safety.

Every public method holds `_lock`. The lock is reentrant, because queries call other queries, so it
does not stop a signal handler, which runs on the thread that it interrupts. `_status` does: a read
may start inside another read, and any other nested call raises `RuntimeError`.

The methods that run once per row contain the statements of the decorators below, because a wrapper
would double their time. Only `Accumulator.update` may skip the lock; its comment explains how.
"""

import sys
from _thread import RLock
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Concatenate, Final, Protocol, cast

from streamprec.counts.commit import Commit, apply_commit, create_reentry_error

HAS_GIL: Final = sys._is_gil_enabled()

# Every status but IDLE is larger than any index, which `Accumulator.update` relies on.
IDLE: Final = 0
READING: Final = 1 << 27
WRITING: Final = 2 << 27
INCONSISTENT: Final = 3 << 27
"""A step of a commit raised, for example `MemoryError`, after earlier steps had run."""


class _InterruptSafeLock(RLock):  # type: ignore[misc]
    """Python 3.14 can raise `KeyboardInterrupt` between a C `__enter__` and its `with` block."""

    def __enter__(self) -> None:  # type: ignore[override]
        try:
            self.acquire()
        except BaseException:
            with suppress(RuntimeError):  # The interrupt came before the lock was acquired.
                self.release()
            raise


class Lockable(Protocol):
    _lock: RLock
    _status: int


def create_lock() -> RLock:
    return RLock() if sys.version_info >= (3, 15) else _InterruptSafeLock()


def create_status_error(status: int) -> RuntimeError:
    if status == INCONSISTENT:
        return RuntimeError(
            "An earlier update failed while its counts were being stored, so they are "
            "inconsistent. Load a saved state, or start again with a new object."
        )
    return create_reentry_error()


def lock_for_read[Method: Callable[..., object]](method: Method) -> Method:
    """Call `method` while holding `self._lock`."""

    @wraps(method)
    def call_with_read_lock(self: Lockable, *args: object, **kwargs: object) -> object:
        with self._lock:
            status = self._status
            if status > READING:
                raise create_status_error(status)
            try:
                self._status = READING
                return method(self, *args, **kwargs) if args or kwargs else method(self)
            finally:
                self._status = status

    return cast(Method, call_with_read_lock)


def lock_for_write[Target: Lockable, **P](
    prepare: Callable[Concatenate[Target, P], Commit | None],
) -> Callable[Concatenate[Target, P], None]:
    """Call `prepare` while holding `self._lock`, and apply the commit that it returns, if any."""

    @wraps(prepare)
    def call_with_write_lock(self: Target, /, *args: P.args, **kwargs: P.kwargs) -> None:
        with self._lock:
            if self._status:
                raise create_status_error(self._status)
            try:
                self._status = WRITING
                if commit := prepare(self, *args, **kwargs):
                    begin = setattr, self, "_status", INCONSISTENT
                    apply_commit([begin, *commit, (setattr, self, "_status", IDLE)])
            finally:
                if self._status == WRITING:
                    self._status = IDLE

    return call_with_write_lock


def lock_pair[Result](target: Lockable, source: Lockable, function: Callable[[], Result]) -> Result:
    """Call `function`, a locking method of `target`, while `source` is locked for reading."""
    # One order for all threads, so that two opposite merges cannot deadlock.
    first, second = (target, source) if id(target) < id(source) else (source, target)
    with first._lock, second._lock:
        return _call_while_reading(source, function)


@lock_for_read
def _call_while_reading[Result](source: Lockable, function: Callable[[], Result]) -> Result:
    return function()
