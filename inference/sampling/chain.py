"""One Markov chain. `bs.sample` and the PyMC step method both run it."""

import copy
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from bayesieve.inference.kernels import laplace, sweep
from bayesieve.inference.kernels.tabled import corrected, gaussian
from bayesieve.inference.kernels.tabled.levels import Tables
from bayesieve.inference.kernels.types import Explanations, Proposal, Schedule, State, Target, Trace
from bayesieve.inference.results.draws import Draws
from bayesieve.inference.sampling import deadline, tuning
from bayesieve.inference.sampling.moves import (
    Moves,
    holding_the_subset,
    parts_needed,
    schedule,
)
from bayesieve.inference.sampling.search.evidence import Mode
from bayesieve.inference.sampling.search.explanations import none_known, search
from bayesieve.inference.sampling.tables import Expansion, tables_of
from bayesieve.inference.sampling.target import base_prior, terms_of
from bayesieve.models.checks import Array, Floats, InputError, Ints
from bayesieve.models.projection import blocks

_REVIEW = 0.25
"""After this share of tuning a chain searches from where it is. Its proposals can still forget."""

_FAR_BETTER = 5.0
"""A chain moves to an explanation that beats its own by this much log density."""

_BATCH_ACCEPTANCE, _BATCH_LEARNING, _NO_BATCH = 0.6, 0.2, 1.5
"""What the length of a batch of tabled moves aims at, and how fast. At this length they end."""

_LARGEST_START_WITH_PRODUCTS = 3
"""Near a saturated fit the evidence is flat, and a chain would be slow to find its way down."""

_ROWS_PER_STARTING_COLUMN = 4
"""For the same reason, without products."""


@dataclass
class Chain:
    """Everything that decides a chain's next draws. `draw` changes it in place."""

    rng: np.random.Generator
    state: State
    proposal: Proposal
    explanations: Explanations
    expansion: Expansion
    tallies: tuning.Tallies
    tune: int
    tuned: int = 0
    held_until: int = 0  # the subset stays put until then, while the rest catches up with it
    intercept_centre: float = 0.0  # the state's α is measured from here

    @classmethod
    def start(
        cls,
        rng: np.random.Generator,
        target: Target,
        tune: int,
        explanations: Explanations | None = None,
        expansion: Expansion | None = None,
    ) -> Chain:
        """A chain at a subset of its own, drawn from the base prior.

        Without `explanations`, it scouts for them itself while it tunes.
        """
        terms, factors, response = terms_of(target), target.factors, target.family.data[0]
        most = min(terms.most_columns(target.prior.largest), len(target.offset))
        subset, first = np.full(most + 1, -1), terms.columns(_dispersed(rng, target))
        subset[: len(first)] = first
        state = State(
            subset=subset,
            size=np.array([len(first)]),
            beta=np.zeros(len(subset)),
            nuisance=np.zeros(factors.effects[-1]),
            covariance=factors.scale / np.repeat(factors.freedom, np.diff(factors.entries)),
            noise=np.array([response.var() if target.learns_noise else 1.0]),
            g=np.array([target.slab.first]),
            parameters=np.ones(target.family.parameters),
            latent=response.copy(),
        )
        proposal, tallies = tuning.untuned(target, state), tuning.Tallies.empty(target)
        known, centre = explanations or none_known(), target.intercept_centre
        expansion = expansion or Expansion.of(target)
        return cls(rng, state, proposal, known, expansion, tallies, tune, intercept_centre=centre)

    def fork(self) -> Chain:
        """A copy that can draw on its own. It shares the arrays that drawing never writes to."""
        tallies = copy.deepcopy(self.tallies) if self.tuned < self.tune else self.tallies
        return replace(self, rng=copy.deepcopy(self.rng), state=self.state.copy(), tallies=tallies)

    def place(self, draw: Draws) -> None:
        """Move to the position of one draw."""
        state, size = self.state, int((draw.subset >= 0).sum())
        state.subset[:size], state.beta[:size] = draw.subset[0, :size], draw.beta[0, :size]
        nuisance = np.append(draw.fixed, draw.effects)
        nuisance[:1] -= self.intercept_centre
        state.nuisance[len(state.nuisance) - len(nuisance) :] = nuisance  # past any phantom
        state.size[:], state.covariance[:] = size, draw.covariance[0]
        state.noise[:], state.g[:] = draw.sigma**2, draw.g
        state.parameters[:] = draw.parameters[0]

    @property
    def subset(self) -> Ints:
        """The columns that it holds now."""
        return self.state.subset[: self.state.size[0]].copy()

    def draw(self, target: Target, moves: Moves, count: int, thin: int = 1) -> Draws:
        """The next draws.

        The first `tune` draws of a chain also learn its proposals. How draws are divided among
        calls changes nothing.
        """
        parts = []
        period = tuning.period(target, self.tune)
        while count:
            deadline.check()
            learning = self.tuned < self.tune
            length = blocks(count, len(self.state.subset))[0].stop
            has_tables = len(self.expansion.weights) > 0
            tabled = has_tables and (learning or self.expansion.batch > _NO_BATCH)
            plan = schedule(moves, target, self.proposal.size, learning, tabled)
            tables = tables_of(target, self.expansion) if has_tables and plan.tabled else None
            if learning:
                length = min(length, period - self.tuned % period, self.tune - self.tuned)
            if learning and self.tuned < self.held_until:
                plan = holding_the_subset(plan)
            trace = self._advance(target, tables, plan._replace(sweeps=plan.sweeps * thin), length)
            parts.append(_sorted(trace))
            count -= length
            if learning:
                self.tuned += length
            if learning and not plan.published:
                self._learn(target, tables, trace, period)
        return concatenate(parts)

    def draw_paced(self, target: Target, moves: Moves, count: int) -> Draws:
        """The same draws, in calls so short that Ctrl-C and a deadline are seen."""
        pieces = deadline.paced(count)
        return concatenate([self.draw(target, moves, some.stop - some.start) for some in pieces])

    def _advance(self, target: Target, tables: Tables | None, plan: Schedule, length: int) -> Trace:
        state, fixed = self.state, int(target.factors.effects[0])
        trace = Trace(
            subset=np.full((length, len(state.subset)), -1, np.int32),
            beta=np.zeros((length, len(state.beta))),
            fixed=np.zeros((length, fixed)),
            effects=np.zeros((length, len(state.nuisance) - fixed)),
            covariance=np.zeros((length, len(state.covariance))),
            sigma=np.zeros(length),
            g=np.zeros(length),
            parameters=np.zeros((length, len(state.parameters))),
            acceptance=np.full(length, np.nan),
        )
        if tables is not None and target.family.quadratic:
            factors = target.factors if len(target.factors.codes) else None
            arguments = self.proposal, self.explanations, plan, state, trace, factors
            gaussian.advance(self.rng, target, tables, *arguments)
        elif tables is not None and plan.tabled:
            self._sweep_with_batches(target, tables, plan, trace)
        else:
            self._sweep(target, plan, trace)
        if not np.isfinite(state.nuisance.sum() + state.beta[: state.size[0]].sum()):
            raise InputError(
                "The sampler met numbers beyond floating point. Put the response and any random "
                "slopes on a moderate scale, and centre them."
            )
        trace.fixed[:, :1] += self.intercept_centre
        return trace._replace(fixed=trace.fixed[:, target.phantoms :])

    def _sweep(self, target: Target, plan: Schedule, trace: Trace) -> None:
        known, parts = self.explanations, parts_needed(target, plan)
        sweep.advance(self.rng, target, self.proposal, known, plan, self.state, trace, *parts)

    def _sweep_with_batches(
        self, target: Target, tables: Tables, plan: Schedule, trace: Trace
    ) -> None:
        """Before each sweep its tabled moves, whose batches tuning makes as long as pays."""
        spare = self.state.copy()
        for draw in range(len(trace.g)):
            own = Trace._make(part[draw : draw + 1] for part in trace)
            for _ in range(plan.sweeps):
                batch = self.expansion.batch
                arguments = self.proposal, self.explanations, plan, self.state, spare
                rate = corrected.batches(self.rng, target, tables, *arguments, round(batch))
                if self.tuned < self.tune:
                    batch *= math.exp(_BATCH_LEARNING * (rate - _BATCH_ACCEPTANCE))
                    batch = min(max(batch, 1.0), float(plan.tabled))
                    self.expansion = self.expansion._replace(batch=batch)
                own.subset[:], own.beta[:] = -1, 0
                self._sweep(target, plan._replace(sweeps=1, collapsed_jumps=0), own)

    def _learn(self, target: Target, tables: Tables | None, trace: Trace, period: int) -> None:
        tallies = self.tallies
        np.add.at(tallies.visits, terms_of(target).held(trace.subset[trace.subset >= 0]), 1.0)
        for acceptance in trace.acceptance:  # one by one, so that calls round alike
            tallies.draws[0] += 1
            tallies.acceptance[:] += 0 if math.isnan(acceptance) else (acceptance, 1)
        if self.tuned == math.ceil(_REVIEW * self.tune / period) * period and self._review(target):
            self.held_until = self.tuned + period
        if self.tuned % period == 0:
            arguments = self.rng, target, self.state, self.proposal, tallies, tables
            self.proposal = tuning.update(*arguments, is_last=self.tuned + period > self.tune)

    def retuned(self, target: Target, visits: Floats, count: int) -> Chain:
        """A copy for which `count` more draws were tuning. `visits` are their shares by column."""
        chain = replace(self.fork(), tallies=copy.deepcopy(self.tallies))
        chain.tune = chain.tuned = self.tune + count
        chain.tallies.visits[:], chain.tallies.draws[:] = count * visits, count
        tables = tables_of(target, self.expansion) if len(self.expansion.weights) else None
        arguments = chain.state, chain.proposal, chain.tallies, tables
        chain.proposal = tuning.update(chain.rng, target, *arguments, is_last=True)
        return chain

    def _review(self, target: Target) -> bool:
        """Search from here. Returns whether the chain moved to a far better explanation."""
        known, unsearched = [self.explanations], not len(self.explanations.log_mass)
        found = search(target, self.state, known, [self.subset], scout=unsearched)
        own, *others = found.fits
        is_news = own is found.reached[0] and not _is_among(own, self.explanations)
        leads = all(own.log_density > other.log_density + _FAR_BETTER for other in others)
        if is_news and leads and not unsearched:  # the scouts missed it, and so its rivals too
            found = search(target, self.state, known, [self.subset])
        self.explanations = found.for_jumps()
        if found.fits[0].log_density < found.reached[0].log_density + _FAR_BETTER:
            return False
        self._move_to(target, found.fits[0])
        return True

    def _move_to(self, target: Target, fit: Mode) -> None:
        """Take the explanation's columns, and as many of the present ones as the prior needs."""
        terms, size = terms_of(target), max(len(fit.terms), target.prior.smallest)
        spare = np.setdiff1d(terms.held(self.subset), fit.terms)
        held = terms.first_independent(target.table.__getitem__, np.append(fit.terms, spare), size)
        if len(held) == size:
            subset = terms.columns(held)
            for mine, fitted in zip(self.state, fit.state, strict=True):
                mine[:] = fitted
            g, zero = self.state.g[0], np.empty(0)
            mode = laplace.approximate(target, self.state, subset, g, zero)[0].mode
            laplace.place(target, self.state, subset, mode)

    def to_arrays(self) -> dict[str, Array]:
        """The chain as plain arrays, for a checkpoint."""
        scalars = [self.tune, self.tuned, self.held_until, self.intercept_centre]
        # Some generators hold arrays.
        text = json.dumps([self.rng.bit_generator.state, *scalars], default=np.ndarray.tolist)
        return {"scalars": np.array(text)} | {
            f"{type(part).__name__}.{name}": np.asarray(value)
            for part in (self.state, self.proposal, self.explanations, self.expansion, self.tallies)
            for name, value in part._asdict().items()
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], rng: np.random.Generator) -> Chain:
        """The inverse of `to_arrays`. `rng` only shows what kind of generator the chain has."""

        def part(kind: Any) -> Any:
            values = (arrays[f"{kind.__name__}.{name}"] for name in kind._fields)
            return kind(*(value if value.ndim else value.item() for value in values))

        rng = copy.deepcopy(rng)
        rng.bit_generator.state, *scalars = json.loads(str(arrays["scalars"]))
        parts = map(part, (State, Proposal, Explanations, Expansion, tuning.Tallies))
        return cls(rng, *parts, *scalars)


def _is_among(fit: Mode, known: Explanations) -> bool:
    return bool(np.isin(fit.terms, known.options).all())


def _dispersed(rng: np.random.Generator, target: Target) -> Ints:
    """A draw from the base prior, less dependent terms, filled up again if the size is fixed."""
    prior, terms, design = target.prior, terms_of(target), target.table.__getitem__
    p, n = len(prior.by_column), len(target.offset)
    largest = n // _ROWS_PER_STARTING_COLUMN
    if len(target.standardised):
        largest = _LARGEST_START_WITH_PRODUCTS
    largest = max(prior.smallest, min(prior.largest, largest))
    subset = base_prior(target).draw(rng, largest)
    spare = rng.permutation(p) if prior.smallest else np.empty(0, np.int64)
    held = terms.first_independent(design, np.append(subset, spare), len(subset))
    if len(held) < prior.smallest:  # wide terms came first, and left no room
        return terms.first_independent(design, terms.narrowest_first(p), prior.smallest)
    fitting = np.count_nonzero(terms.widths(held).cumsum() <= n // _ROWS_PER_STARTING_COLUMN)
    return held if terms.is_plain else held[: max(prior.smallest, int(fitting))]


def _sorted(trace: Trace) -> Draws:
    """The draws with sorted subsets, and no slots that none of them fills."""
    draws = Draws(**{field.name: getattr(trace, field.name) for field in fields(Draws)}).trimmed()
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
