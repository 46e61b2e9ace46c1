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
from bayesieve.inference.sampling.search.explanations import Findings, search
from bayesieve.inference.sampling.target import tilted
from bayesieve.inference.workers import Map
from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.knowledge import ScoreTable

type Tilt = tuple[int, float] | None
"""The chosen source and its strength."""


def chosen(knowledge: list[dict[str, Any]]) -> Tilt:
    """From the rows of `Posterior.knowledge`."""
    return next(((i, row["strength"]) for i, row in enumerate(knowledge) if row["chosen"]), None)


@dataclass(frozen=True, eq=False)
class Problem:
    """What every task of a run reads."""

    target: Target
    scores: tuple[ScoreTable, ...]
    g: float | str
    moves: Moves
    keep_latent: bool = False

    def under(self, tilt: Tilt) -> Target:
        """The target under the chosen knowledge."""
        return tilted(self.target, self.scores[tilt[0]], tilt[1]) if tilt else self.target


@dataclass(frozen=True, eq=False)
class Record:
    """One chain, and the draws that it has kept."""

    chain: Chain
    draws: Draws | None = None
    latent: Floats | None = None


def _segment(problem: Problem, task: tuple[Chain, Tilt, int, int]) -> Record:
    chain, tilt, count, thin = task
    chain = copy.deepcopy(chain)  # a task may be interrupted, or run twice
    target = problem.under(tilt)
    if not problem.keep_latent:
        return Record(chain, chain.draw(target, problem.moves, count, thin))
    single = [
        (chain.draw(target, problem.moves, 1, thin), chain.state.latent.copy())
        for _ in range(count)
    ]
    return Record(
        chain, concatenate([draw for draw, _ in single]), np.array([L for _, L in single])
    )


@dataclass(frozen=True, eq=False)
class Run:
    """Chains of equal length. A kept draw is `thin` plain draws after the one before it."""

    records: tuple[Record, ...]
    knowledge: list[dict[str, Any]]
    curves: dict[str, Array]
    thin: int = 1

    @property
    def untuned(self) -> int:
        """The tuning draws still to come."""
        return self.records[0].chain.tune - self.records[0].chain.tuned

    @property
    def kept(self) -> int:
        """The draws of each chain."""
        return 0 if self.records[0].draws is None else len(self.records[0].draws.g)

    def draws(self) -> Draws:
        """All draws, chain after chain."""
        return concatenate([record.draws for record in self.records if record.draws]).trimmed()

    def subsets(self) -> Ints:
        """(chains, draws, slots)."""
        return self.draws().subset.reshape(len(self.records), self.kept, -1)

    def extended(self, spread: Map[Problem], count: int) -> "Run":
        """The run after `count` more draws. Tuning draws are not kept."""
        count = min(count, self.untuned or count)
        tasks = [(s.chain, chosen(self.knowledge), count, self.thin) for s in self.records]
        records = []
        for old, new in zip(self.records, list(spread(_segment, tasks)), strict=True):
            if self.untuned:
                new = Record(new.chain)
            elif old.draws is not None and new.draws is not None:
                latent = (
                    None if old.latent is None else np.vstack([old.latent, np.array(new.latent)])
                )
                new = Record(new.chain, concatenate([old.draws, new.draws]), latent)
            records.append(new)
        return replace(self, records=tuple(records))

    def searched(self, problem: Problem) -> Findings:
        """All chains' explanations, and those that the chains are in now, on one scale."""
        chains, target = (
            [record.chain for record in self.records],
            problem.under(chosen(self.knowledge)),
        )
        known, starts = [chain.explanations for chain in chains], [chain.subset for chain in chains]
        return search(target, chains[0].state, known, starts, scout=False)

    def pooled(self, problem: Problem) -> "Run":
        """The run in which every chain knows what any of them has found."""
        lists = {
            frozenset(map(bytes, record.chain.explanations.subsets())) for record in self.records
        }
        if len(lists) == 1:
            return self
        found = self.searched(problem).for_jumps()
        records = (replace(r, chain=replace(r.chain, explanations=found)) for r in self.records)
        return replace(self, records=tuple(records))

    def sliced(self, which: slice) -> "Run":
        """Some of each chain's draws."""
        records = tuple(
            Record(
                s.chain,
                s.draws and s.draws.take(which),
                None if s.latent is None else s.latent[which],
            )
            for s in self.records
        )
        return replace(self, records=records, thin=self.thin * (which.step or 1))

    def to_arrays(self) -> dict[str, Array]:
        """The run as plain arrays, for a checkpoint."""
        scalars = json.dumps([len(self.records), self.knowledge, self.thin])
        arrays = {"scalars": np.array(scalars)} | self.curves
        for number, record in enumerate(self.records):
            own = record.chain.to_arrays() | (vars(record.draws) if record.draws else {})
            own |= {} if record.latent is None else {"latent": record.latent}
            arrays |= {f"{number}:{name}": values for name, values in own.items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], rng: np.random.Generator) -> "Run":
        """The inverse of `to_arrays`."""

        def record(prefix: str) -> Record:
            own = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
            draws = Draws(*(own[field.name] for field in fields(Draws))) if "g" in own else None
            return Record(Chain.from_arrays(own, rng), draws, own.get("latent"))

        chains, knowledge, thin = json.loads(str(arrays["scalars"]))
        curves = {name: values for name, values in arrays.items() if name.startswith("curve_")}
        return cls(tuple(record(f"{number}:") for number in range(chains)), knowledge, curves, thin)
