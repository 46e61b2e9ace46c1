"""A run of several chains, as a value: to extend it and to resume it are the same step."""

import json
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from bayesieve.inference.averaging import Average, Weighting, weighting_of
from bayesieve.inference.kernels.types import Target
from bayesieve.inference.results.draws import Draws
from bayesieve.inference.results.sources import SourceFit
from bayesieve.inference.running.workers import Map
from bayesieve.inference.sampling.chain import Chain, concatenate
from bayesieve.inference.sampling.conditional import Estimator
from bayesieve.inference.sampling.diagnostics import Diagnosis
from bayesieve.inference.sampling.moves import Moves
from bayesieve.inference.sampling.search.explanations import SearchResult, search
from bayesieve.inference.sampling.target import averaged, joined_tables, tilted
from bayesieve.models.checks import Array, Floats, Ints
from bayesieve.models.knowledge import ScoreTable

FEWEST_DRAWS = 20
"""Per chain. Fewer cannot be diagnosed."""

_LATEST_OF_TUNING = 100
"""Draws per chain that stand in for kept ones if the time runs out first."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All that decides a run's draws, beside the model. A checkpoint is tied to all of it."""

    seed: str | None  # what the generator started from
    to_a_precision: bool  # such a run is thinned as it grows
    tune: int
    chains: int
    moves: Moves
    keep_latent: bool


@dataclass(frozen=True, eq=False)
class Problem:
    """What every task of a run reads."""

    target: Target
    scores: tuple[ScoreTable, ...]
    settings: Settings

    def under(self, weighting: Weighting) -> Target:
        """The target with the knowledge in its prior."""
        if not self.scores:
            return self.target
        if isinstance(weighting, Average):
            return averaged(self.target, self.scores, self._tables, weighting)
        return tilted(self.target, self.scores[weighting.source], weighting.strength)

    @cached_property
    def estimator(self) -> Estimator:
        """One for all checks of a run."""
        return Estimator()

    @cached_property
    def _tables(self) -> Array:
        return joined_tables(self.scores)


@dataclass(frozen=True, eq=False)
class Track:
    """One chain, and the draws that it has kept."""

    chain: Chain
    draws: Draws | None = None
    latent: Floats | None = None

    def sliced(self, which: slice) -> Track:
        """With some of its draws."""
        draws = None if self.draws is None else self.draws.take(which)
        latent = None if self.latent is None else self.latent[which]
        return Track(self.chain, draws, latent)

    def after(self, old: Track) -> Track:
        """With the draws that came before its own."""
        if old.draws is None or self.draws is None:
            return Track(self.chain, old.draws, old.latent) if self.draws is None else self
        latent = None
        if old.latent is not None and self.latent is not None:
            latent = np.vstack([old.latent, self.latent])
        return Track(self.chain, concatenate([old.draws, self.draws]), latent)

    def __len__(self) -> int:
        return 0 if self.draws is None else len(self.draws.g)


class _Task(NamedTuple):
    chain: Chain
    weighting: Weighting
    draws: int
    thin: int


def _joined(earlier: tuple[Track, ...], later: tuple[Track, ...]) -> tuple[Track, ...]:
    return tuple(map(Track.after, later, earlier, strict=True)) if earlier else later


def _segment(problem: Problem, task: _Task) -> Track:
    chain = task.chain.fork()  # a task may be interrupted, or run twice
    target, moves = problem.under(task.weighting), problem.settings.moves
    if not problem.settings.keep_latent:
        return Track(chain, chain.draw(target, moves, task.draws, task.thin))
    draws, latents = [], []
    for _ in range(task.draws):
        draws.append(chain.draw(target, moves, 1, task.thin))
        latents.append(chain.state.latent.copy())
    return Track(chain, concatenate(draws), np.array(latents))


@dataclass(frozen=True, eq=False)
class Run:
    """Chains of equal length. A kept draw is `thin` plain draws after the one before it."""

    tracks: tuple[Track, ...]
    sources: tuple[SourceFit, ...]
    curves: tuple[Floats, ...]  # per source: strengths, and the log evidence at each
    average: Average | None
    thin: int = 1
    # For a run that is cut short. No later draw depends on these, and no checkpoint holds them.
    in_tuning: tuple[Track, ...] = ()  # the latest tuning draws
    dropped: tuple[Track, ...] = ()  # the draws that `retuned` gave up

    @property
    def weighting(self) -> Weighting:
        """How the knowledge enters the prior."""
        return weighting_of(self.average, self.sources)

    @property
    def untuned(self) -> int:
        """The tuning draws still to come."""
        return self.tracks[0].chain.tune - self.tracks[0].chain.tuned

    @property
    def kept(self) -> int:
        """The draws of each chain."""
        return len(self.tracks[0])

    def draws(self) -> Draws:
        """All draws, chain after chain."""
        return concatenate([track.draws for track in self.tracks if track.draws]).trimmed()

    def latent(self) -> Floats | None:
        """All draws of L, if they are kept."""
        parts = [track.latent for track in self.tracks if track.latent is not None]
        return np.vstack(parts) if parts else None

    def subsets(self) -> Ints:
        """(chains, draws, slots)."""
        return self.draws().subset.reshape(len(self.tracks), self.kept, -1)

    def extended(self, map_tasks: Map[Problem], count: int) -> Run:
        """The run after `count` more draws. Tuning draws are not kept."""
        count = min(count, self.untuned or count)
        tasks = [_Task(track.chain, self.weighting, count, self.thin) for track in self.tracks]
        new = tuple(map_tasks(_segment, tasks))
        if self.untuned:
            latest = slice(-_LATEST_OF_TUNING, None)
            in_tuning = tuple(track.sliced(latest) for track in _joined(self.in_tuning, new))
            return replace(self, tracks=tuple(Track(t.chain) for t in new), in_tuning=in_tuning)
        tracks = _joined(self.tracks, new)
        kept = len(tracks[0])
        return replace(
            self,
            tracks=tracks,
            in_tuning=self.in_tuning if kept < FEWEST_DRAWS else (),
            dropped=self.dropped if self.dropped and kept < len(self.dropped[0]) else (),
        )

    @cached_property
    def _found(self) -> dict[str, Any]:
        """The last check's work, which the result needs again."""
        return {}

    def diagnosed(self, problem: Problem) -> Diagnosis:
        """The estimates, and how good they are."""
        if "diagnosis" not in self._found:
            target = problem.under(self.weighting)
            chains = len(self.tracks)
            self._found["diagnosis"] = problem.estimator.diagnosis(target, self.draws(), chains)
        return cast(Diagnosis, self._found["diagnosis"])

    def searched(self, problem: Problem) -> SearchResult:
        """All chains' explanations, and those that the chains are in now, on one scale."""
        if "search" in self._found:
            return cast(SearchResult, self._found["search"])
        chains = [track.chain for track in self.tracks]
        target = problem.under(self.weighting)
        known = [chain.explanations for chain in chains]
        starts = [chain.subset for chain in chains]
        self._found["search"] = found = search(target, chains[0].state, known, starts, scout=False)
        return found

    def pooled(self, problem: Problem) -> Run:
        """The run in which every chain knows what any of them has found."""
        lists = {frozenset(map(bytes, track.chain.explanations.subsets())) for track in self.tracks}
        if len(lists) == 1:
            return self
        found = self.searched(problem).for_jumps()
        tracks = (replace(r, chain=replace(r.chain, explanations=found)) for r in self.tracks)
        return replace(self, tracks=tuple(tracks))

    def retuned(self, problem: Problem) -> Run:
        """The run without its draws, in which every chain has learned from all of them."""
        target, visits = problem.under(self.weighting), self.diagnosed(problem).pip
        found = self.searched(problem).for_jumps()
        chains = (track.chain.retuned(target, visits, self.kept) for track in self.tracks)
        tracks = tuple(Track(replace(chain, explanations=found)) for chain in chains)
        return replace(self, tracks=tracks, dropped=_joined(self.tracks, tracks))

    def salvaged(self) -> Run:
        """The run with the draws that `retuned` gave up, until it has made as many again."""
        return self._after(self.dropped) if self.dropped else self

    def with_tuning_draws(self) -> Run:
        """The run with its latest tuning draws, for want of any better."""
        return self._after(self.in_tuning) if self.in_tuning else self

    def _after(self, earlier: tuple[Track, ...]) -> Run:
        return replace(self, tracks=_joined(earlier, self.tracks), in_tuning=(), dropped=())

    def sliced(self, which: slice) -> Run:
        """Some of each chain's draws."""
        tracks = tuple(track.sliced(which) for track in self.tracks)
        return replace(self, tracks=tracks, thin=self.thin * (which.step or 1))

    def to_arrays(self) -> dict[str, Array]:
        """The run as plain arrays, for a checkpoint."""
        scalars = json.dumps([len(self.tracks), list(map(vars, self.sources)), self.thin])
        arrays = {"scalars": np.array(scalars)}
        arrays |= {f"curve_{source}": curve for source, curve in enumerate(self.curves)}
        if self.average is not None:
            arrays |= {f"average_{name}": values for name, values in vars(self.average).items()}
        for number, track in enumerate(self.tracks):
            own = track.chain.to_arrays() | (vars(track.draws) if track.draws else {})
            own |= {} if track.latent is None else {"latent": track.latent}
            arrays |= {f"{number}:{name}": values for name, values in own.items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], rng: np.random.Generator) -> Run:
        """The inverse of `to_arrays`."""

        def track(prefix: str) -> Track:
            own = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
            draws = Draws(*(own[field.name] for field in fields(Draws))) if "g" in own else None
            return Track(Chain.from_arrays(own, rng), draws, own.get("latent"))

        chains, sources, thin = json.loads(str(arrays["scalars"]))
        average = None
        if "average_source" in arrays:
            average = Average(*(arrays[f"average_{field.name}"] for field in fields(Average)))
        return cls(
            tracks=tuple(track(f"{number}:") for number in range(chains)),
            sources=tuple(SourceFit(**source) for source in sources),
            curves=tuple(arrays[f"curve_{source}"] for source in range(len(sources))),
            average=average,
            thin=thin,
        )
