"""Errors, warnings and the small checks of arguments that all public functions share."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Array = NDArray[Any]

_OWN_FOLDERS = tuple(
    str(root / name)
    for root in (Path(__file__).parents[1], Path(__file__).parents[2])
    for name in ("bayesieve", "models", "inference")
)

_HELD: ContextVar[list[str] | None] = ContextVar("held_warnings", default=None)
"""Where `warn` puts its messages inside `held_warnings`."""


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the remedy."""


class BayesieveWarning(UserWarning):
    """Something about the data or the fit that changes how the result should be read."""


def warn(messages: Iterable[str]) -> None:
    """Issue each message as a warning that points at the caller's own line."""
    if (held := _HELD.get()) is not None:
        held.extend(messages)
        return
    for message in messages:
        warnings.warn(message, BayesieveWarning, skip_file_prefixes=_OWN_FOLDERS)


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Collect the warnings that this thread would have issued.

    `warnings.catch_warnings` swaps the filters of the whole process. Two threads that use it at
    once restore each other's filters, and can leave every later warning switched off.
    """
    messages: list[str] = []
    token = _HELD.set(messages)
    try:
        yield messages
    finally:
        _HELD.reset(token)


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items for a message, and a count of the rest."""
    every = [item.item() if isinstance(item, np.generic) else item for item in items]
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(map(repr, every[:most])) + rest


def positive_number(name: str, value: object) -> float:
    """`value` as a float, if it is finite and above zero."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def whole_number(name: str, value: object, least: int) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def probability(name: str, value: object) -> float:
    """`value` as a float, if it lies strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must lie between 0 and 1, not {value!r}.")
    return float(value)


def one_of(name: str, value: object, choices: Iterable[str]) -> None:
    """Refuse a `value` that is not among `choices`."""
    if value not in (allowed := list(choices)):
        raise InputError(f"{name} must be one of {listing(allowed)}, not {value!r}.")


def tails(level: object) -> Floats:
    """The two quantiles at the ends of a central interval."""
    tail = (1 - probability("level", level)) / 2
    return np.array([tail, 1 - tail])
