"""One Markov chain. `bs.sample` and the PyMC step method both run it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from bayesieve.inference.draws import Draws
from bayesieve.inference.kernels import sweep
from bayesieve.inference.kernels.types import Proposal, Schedule, State, Target, Trace
from bayesieve.inference.sampling import tuning
from bayesieve.inference.sampling.moves import Moves, schedule
from bayesieve.inference.sampling.pairs import try_a_pair
from bayesieve.models.checks import Array, InputError, Ints
from bayesieve.models.design import blocks, first_independent
from bayesieve.models.priors import SubsetPrior


@dataclass
class Chain:
    """Everything that decides a chain's next draws. `draw` changes it in place."""

    rng: np.random.Generator
    state: State
    proposal: Proposal
    tallies: tuning.Tallies
    tune: int
    tuned: int = 0

    @classmethod
    def start(cls, rng: np.random.Generator, target: Target, g: float | str, tune: int) -> "Chain":
        """A chain at a subset of its own, drawn from the base prior."""
        (p, n), factors = target.rough.shape, target.factors
        subset, first = np.full(target.prior.largest + 1, -1), _dispersed(rng, target)
        subset[: len(first)] = first
        state = State(
            subset=subset,
            size=np.array([len(first)]),
            beta=np.zeros(len(subset)),
            nuisance=np.zeros(factors.effects[-1]),
            covariance=factors.scale / np.repeat(factors.freedom, np.diff(factors.entries)),
            noise=np.array([target.response.var() if target.learns_noise else 1.0]),
            g=np.array([float(n) if isinstance(g, str) else g]),
            latent=target.response.copy(),
        )
        tallies = tuning.Tallies.empty(p, n)
        return cls(rng, state, tuning.untuned(target, len(first)), tallies, tune)

    def place(self, draw: Draws) -> None:
        """Move to the position of one draw."""
        state, size = self.state, int((draw.subset >= 0).sum())
        state.subset[:size], state.beta[:size] = draw.subset[0, :size], draw.beta[0, :size]
        state.nuisance[:] = np.append(draw.fixed, draw.effects)
        state.size[:], state.covariance[:] = size, draw.covariance[0]
        state.noise[:], state.g[:] = draw.sigma**2, draw.g

    def draw(self, target: Target, moves: Moves, count: int, thin: int = 1) -> Draws:
        """The next draws.

        The first `tune` draws of a chain also learn its proposals. How draws are divided among
        calls changes nothing.
        """
        parts = []
        period = -(-self.tune // tuning.UPDATES)
        while count:
            learning = self.tuned < self.tune
            length = blocks(count, len(self.state.subset))[0].stop
            if learning:
                length = min(length, period - self.tuned % period, self.tune - self.tuned)
            plan = schedule(moves, target, self.proposal.size, learning)
            trace = self._advance(target, plan._replace(sweeps=plan.sweeps * thin), length)
            parts.append(_sorted(trace))
            count -= length
            if learning and not plan.published:
                self._learn(target, trace, period)
            self.tuned += length * learning
        return concatenate(parts)

    def _advance(self, target: Target, plan: Schedule, length: int) -> Trace:
        state, fixed = self.state, int(target.factors.effects[0])
        widths = len(state.beta), fixed, len(state.nuisance) - fixed, len(state.covariance)
        beta, alpha, effects, covariance = (np.zeros((length, width)) for width in widths)
        subset, (sigma, g) = np.full(beta.shape, -1, np.int32), np.zeros((2, length))
        trace = Trace(subset, beta, alpha, effects, covariance, sigma, g, np.zeros((length, 2)))
        sweep.advance(self.rng, target, self.proposal, plan, state, trace)
        if not np.isfinite(state.nuisance.sum() + state.beta[: state.size[0]].sum()):
            raise InputError(
                "The sampler met numbers beyond floating point. Put the response and any random "
                "slopes on a moderate scale, and centre them."
            )
        return trace

    def _learn(self, target: Target, trace: Trace, period: int) -> None:
        counts = self.tallies.counts
        np.add.at(self.tallies.visits, trace.subset[trace.subset >= 0], 1.0)
        for acceptance in trace.accepted[:, 1]:  # one by one, so that calls round alike
            counts += [1, 0, 1, acceptance]
        if (self.tuned + len(trace.g)) % period == 0:
            self.proposal = tuning.update(self.rng, target, self.state, self.proposal, self.tallies)
        if self.tuned + len(trace.g) == period * tuning.UPDATES // 4:
            try_a_pair(self.rng, target, self.state)

    def to_arrays(self) -> dict[str, Array]:
        """The chain as plain arrays, for a checkpoint."""
        scalars = [self.rng.bit_generator.state, self.tune, self.tuned]
        return {"scalars": np.array(json.dumps(scalars))} | {
            f"{type(part).__name__}.{name}": np.asarray(value)
            for part in (self.state, self.proposal, self.tallies)
            for name, value in part._asdict().items()
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "Chain":
        """The inverse of `to_arrays`."""

        def part(kind: Any) -> Any:
            values = (arrays[f"{kind.__name__}.{name}"] for name in kind._fields)
            return kind(*(value if value.ndim else value.item() for value in values))

        rng = np.random.default_rng()
        rng.bit_generator.state, *scalars = json.loads(str(arrays["scalars"]))
        return cls(rng, part(State), part(Proposal), part(tuning.Tallies), *scalars)


def _dispersed(rng: np.random.Generator, target: Target) -> Ints:
    """A draw from the base prior, less dependent columns, filled up again if the size is fixed."""
    prior, (p, n) = target.prior, target.rough.shape
    # Near a saturated fit the evidence is flat, and a chain would be slow to find its way down.
    largest = max(prior.smallest, min(prior.largest, 3 if len(target.standardised) else n // 4))
    subset = SubsetPrior(prior.by_size, prior.by_column).draw(rng, largest)
    spare = rng.permutation(p if prior.smallest else 0)
    return first_independent(target.table.__getitem__, np.append(subset, spare), len(subset))


def _sorted(trace: Trace) -> Draws:
    """The draws with sorted subsets, and no slots that none of them fills."""
    draws = Draws(*trace[:7]).trimmed()
    order = np.argsort(draws.subset.astype(np.uint32), axis=1)  # padding goes last
    subset = np.take_along_axis(draws.subset, order, axis=1)
    return replace(draws, subset=subset, beta=np.take_along_axis(draws.beta, order, axis=1))


def concatenate(parts: Sequence[Draws]) -> Draws:
    """Draws end to end, padded to the most slots."""
    if len(parts) == 1:
        return parts[0]
    slots = max(part.subset.shape[1] for part in parts)

    def joined(name: str) -> Array:
        arrays = [getattr(part, name) for part in parts]
        if name in ("subset", "beta"):
            padding = -1 if name == "subset" else 0
            arrays = [
                np.pad(array, ((0, 0), (0, slots - array.shape[1])), constant_values=padding)
                for array in arrays
            ]
        return np.concatenate(arrays)

    return Draws(*(joined(field.name) for field in fields(Draws)))
