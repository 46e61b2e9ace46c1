"""The stepwise search over columns, by AIC or BIC."""

from collections.abc import Callable
from typing import NamedTuple

from bayesieve.inference.refit.maximum import Maximum


class Step(NamedTuple):
    """One model on the way."""

    columns: list[int]
    criterion: float


def search(
    fit: Callable[[list[int], Maximum | None], Maximum | None], columns: list[int], penalty: float
) -> list[Step]:
    """From no column, take the one addition or removal that most lowers the criterion.

    `fit` gives None for dependent columns. Returns each model on the way, with its criterion.
    """
    path: list[Step] = []
    moves: list[list[int]] = [[]]
    current, tried = None, set()
    while True:
        # A model that was tried before has lost to one that is no better than the current one.
        fits = [(move, fit(move, current)) for move in moves if frozenset(move) not in tried]
        tried |= set(map(frozenset, moves))
        scored = [(best.criterion(penalty), move, best) for move, best in fits if best]
        if not scored:
            return path
        value, chosen, current = min(scored, key=lambda entry: entry[0])
        if path and value >= path[-1].criterion:
            return path
        path.append(Step(chosen, value))
        moves = [
            [c for c in chosen if c != column] if column in chosen else [*chosen, column]
            for column in columns
        ]
