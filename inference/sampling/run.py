"""A run of several chains, as a value: to extend it and to resume it are the same step."""

import copy
import json
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from bayesieve.inference.draws import Draws
from bayesieve.inference.kernels.types import Target
from bayesieve.inference.sampling.chain import Chain, concatenate
from bayesieve.inference.sampling.moves import Moves
from bayesieve.inference.sampling.target import tilted
from bayesieve.inference.workers import Map
from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.knowledge import ScoreTable


@dataclass(frozen=True, eq=False)
class Job:
    """What every task of a run reads."""

    target: Target
    scores: tuple[ScoreTable, ...]
    g: float | str
    moves: Moves
    keep_latent: bool = False


@dataclass(frozen=True, eq=False)
class Strand:
    """One chain, and the draws that it has kept."""

    chain: Chain
    draws: Draws | None = None
    latent: Floats | None = None


type Tilt = tuple[int, float] | None
"""The chosen source and its strength."""


def _segment(job: Job, task: tuple[Chain, Tilt, int, int]) -> Strand:
    chain, tilt, count, thin = task
    chain = copy.deepcopy(chain)  # a task may be interrupted, or run twice
    target = tilted(job.target, job.scores[tilt[0]], tilt[1]) if tilt else job.target
    if not job.keep_latent:
        return Strand(chain, chain.draw(target, job.moves, count, thin))
    single = [
        (chain.draw(target, job.moves, 1, thin), chain.state.latent.copy()) for _ in range(count)
    ]
    return Strand(
        chain, concatenate([draw for draw, _ in single]), np.array([L for _, L in single])
    )


@dataclass(frozen=True, eq=False)
class Run:
    """Chains of equal length. A kept draw is `thin` plain draws after the one before it."""

    strands: tuple[Strand, ...]
    knowledge: list[dict[str, Any]]
    curves: dict[str, Array]
    thin: int = 1

    @property
    def untuned(self) -> int:
        """The tuning draws still to come."""
        return self.strands[0].chain.tune - self.strands[0].chain.tuned

    @property
    def kept(self) -> int:
        """The draws of each chain."""
        return 0 if self.strands[0].draws is None else len(self.strands[0].draws.g)

    def draws(self) -> Draws:
        """All draws, chain after chain."""
        return concatenate([strand.draws for strand in self.strands if strand.draws]).trimmed()

    def subsets(self) -> Ints:
        """(chains, draws, slots)."""
        return self.draws().subset.reshape(len(self.strands), self.kept, -1)

    def extended(self, spread: Map[Job], count: int) -> "Run":
        """The run after `count` more draws. Tuning draws are not kept."""
        chosen = [(i, row["strength"]) for i, row in enumerate(self.knowledge) if row["chosen"]]
        count = min(count, self.untuned or count)
        tasks = [(s.chain, chosen[0] if chosen else None, count, self.thin) for s in self.strands]
        strands = []
        for old, new in zip(self.strands, list(spread(_segment, tasks)), strict=True):
            if self.untuned:
                new = Strand(new.chain)
            elif old.draws is not None and new.draws is not None:
                latent = (
                    None if old.latent is None else np.vstack([old.latent, np.array(new.latent)])
                )
                new = Strand(new.chain, concatenate([old.draws, new.draws]), latent)
            strands.append(new)
        return replace(self, strands=tuple(strands))

    def sliced(self, which: slice) -> "Run":
        """Some of each chain's draws."""
        strands = tuple(
            Strand(
                s.chain,
                s.draws and s.draws.take(which),
                None if s.latent is None else s.latent[which],
            )
            for s in self.strands
        )
        return replace(self, strands=strands, thin=self.thin * (which.step or 1))

    def to_arrays(self) -> dict[str, Array]:
        """The run as plain arrays, for a checkpoint."""
        scalars = json.dumps([len(self.strands), self.knowledge, self.thin])
        arrays = {"scalars": np.array(scalars)} | self.curves
        for number, strand in enumerate(self.strands):
            own = strand.chain.to_arrays() | (vars(strand.draws) if strand.draws else {})
            own |= {} if strand.latent is None else {"latent": strand.latent}
            arrays |= {f"{number}:{name}": values for name, values in own.items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "Run":
        """The inverse of `to_arrays`."""

        def strand(prefix: str) -> Strand:
            own = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
            draws = Draws(*(own[field.name] for field in fields(Draws))) if "g" in own else None
            return Strand(Chain.from_arrays(own), draws, own.get("latent"))

        chains, knowledge, thin = json.loads(str(arrays["scalars"]))
        curves = {name: values for name, values in arrays.items() if name.startswith("curve_")}
        return cls(tuple(strand(f"{number}:") for number in range(chains)), knowledge, curves, thin)
