"""The end of a run's time, as the long loops see it on any thread. Compilation is not counted."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from numba.core import event

from bayesieve.inference.running.workers import Map

_PIECE_SECONDS, _PIECE_GROWTH = 0.25, 8
"""Compiled code sees neither Ctrl-C nor the clock, so its calls grow only to this length."""


class OutOfTime(Exception):
    """The deadline has passed, or nobody waits for this work any more."""


class _Clock(event.Listener):  # type: ignore[misc]
    """It stands still while numba compiles a kernel or loads one."""

    def __init__(self) -> None:
        self._lock, self._compiling = threading.Lock(), 0
        self._stopped_at = self._lost = 0.0

    def now(self) -> float:
        with self._lock:
            return (self._stopped_at if self._compiling else time.monotonic()) - self._lost

    def on_start(self, _: object) -> None:
        with self._lock:
            if not self._compiling:
                self._stopped_at = time.monotonic()
            self._compiling += 1

    def on_end(self, _: object) -> None:
        with self._lock:
            if self._compiling == 1:
                self._lost += time.monotonic() - self._stopped_at
            self._compiling = max(0, self._compiling - 1)


_CLOCK = _Clock()
event.register("numba:compiler_lock", _CLOCK)


class Deadline:
    """So many seconds from now."""

    def __init__(self, seconds: float) -> None:
        self._end = _CLOCK.now() + seconds

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return Deadline, (self.left,)  # another machine has another clock

    @property
    def left(self) -> float:
        """Seconds; negative once it has passed."""
        return self._end - _CLOCK.now()

    @contextmanager
    def enforced[Shared](self, map_tasks: Map[Shared]) -> Iterator[Map[Shared]]:
        """`check` sees it within the block and the map's tasks. Tasks end when the block does."""

        def bounded(function: Any, tasks: Iterable[Any]) -> Iterator[Any]:
            return map_tasks(partial(_within, self, function), tasks)

        try:
            with _CURRENT.set(self):
                yield bounded
        finally:
            self._end = -math.inf


_CURRENT: ContextVar[Deadline | None] = ContextVar("deadline", default=None)


def _within(deadline: Deadline, function: Callable[..., Any], *arguments: Any) -> Any:
    with _CURRENT.set(deadline):
        return function(*arguments)


def check() -> None:
    """Raise `OutOfTime` if a deadline is enforced here, and has passed."""
    if (deadline := _CURRENT.get()) is not None and deadline.left < 0:
        raise OutOfTime


def paced(count: int, first: int = 1) -> Iterator[slice]:
    """`count` steps in pieces that each take a moment, with a `check` before each."""
    done, length = 0, first
    while done < count:
        check()
        began, end = _CLOCK.now(), min(done + length, count)
        yield slice(done, end)
        pace = length / max(_CLOCK.now() - began, 1e-6)
        done, length = end, max(1, min(_PIECE_GROWTH * length, int(pace * _PIECE_SECONDS)))
