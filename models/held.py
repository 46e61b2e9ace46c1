"""Holding back bayesieve's own warnings, in one thread only.

`warnings.catch_warnings` swaps the filters of the whole process. Two threads that use it at once
restore each other's filters, and can leave every later warning switched off.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

HELD: ContextVar[list[str] | None] = ContextVar("held_warnings", default=None)
"""Where `checks.warn` puts its messages, in place of issuing them."""


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Collect the warnings that this thread would have issued."""
    messages: list[str] = []
    token = HELD.set(messages)
    try:
        yield messages
    finally:
        HELD.reset(token)
