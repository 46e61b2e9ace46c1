"""Baragatti's move on γ, with β integrated out."""

import math

import numpy as np

from bayesieve.inference.kernels.compile import kernel
from bayesieve.inference.kernels.moves.collapsed import (
    Collapsed,
    log_target,
    move_to_end,
    put,
    restore_slot,
    save_slot,
)
from bayesieve.inference.kernels.moves.slots import contains
from bayesieve.inference.kernels.types import State, Target


@kernel
def published_moves(
    rng: np.random.Generator, target: Target, state: State, work: Collapsed, moves: int, swap: int
) -> None:
    """Baragatti's move: `swap` selected columns for as many others, all chosen uniformly."""
    size, p = state.size[0], target.columns
    base, saved, entering = size - swap, np.empty((swap, size + 3)), np.empty(swap, np.int64)
    density = log_target(target, state, work)
    # Where two subsets are equally probable every move is accepted, and an even number of moves
    # would always end where it began. So half of the sweeps make one move fewer.
    if rng.random() < 0.5:
        moves -= 1
    for _ in range(moves):
        for t in range(swap):
            move_to_end(state, work, size, int(rng.random() * (size - t)))
            column = state.subset[0]
            while contains(state.subset[:size], column) or contains(entering[:t], column):
                column = int(rng.random() * p)
            entering[t] = column
        for t in range(swap):
            save_slot(state, work, base + t, saved[t])
        independent = True
        for t in range(swap):
            independent = independent and put(target, state, work, base + t, entering[t])
        new_density = log_target(target, state, work) if independent else -math.inf
        if density - new_density < rng.standard_exponential():
            density = new_density
        else:
            for t in range(swap):
                restore_slot(state, work, base + t, saved[t])
