"""The prior that averages over the sources of knowledge, their strengths, and no knowledge.

    P(γ) = base(γ) · Σ_k w_k exp(λ_k f_k(γ)) / Z_k,    Z_k = E[exp(λ_k f_k)] under the base prior.

The weights w depend on the base prior and the scores, never on y. They were chosen so that random
knowledge seldom matters and right knowledge keeps most of its gain: see benchmarks/knowledge.py.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from bayesieve.inference.results.records import record
from bayesieve.inference.results.sources import SourceFit, Tilt, chosen_tilt
from bayesieve.models.checks import Floats, Ints
from bayesieve.models.knowledge import ScoreTable
from bayesieve.models.priors import SubsetPrior

_NO_KNOWLEDGE = 1 / 3
"""Its prior probability. Less lets random pathways move the answer; more wastes right ones."""

_EXPECTED_SIGN = 4.0
"""The prior odds that knowledge works the way in which it is usually meant, and not against it."""

_CELLS = 16
"""Strengths on each side of 0. They lie closer near 0, where a large network has all its effect."""

_RISE_PER_COLUMN = 2.0
"""A strength fades as it lifts the prior's mean score by this much per expected column.

Such a strength says that many columns matter, and no longer which. With a learned g, large subsets
fit weak data about as well as small ones, so a random network would lift every probability.
"""


@record
@dataclass(frozen=True, eq=False)
class Average:
    """The K terms of the sum, in the order of their sources. The first is that of no knowledge."""

    source: Ints  # (K,): the score's position
    strength: Floats  # (K,)
    log_weight: Floats  # (K,): log(w / Z)
    jackknife: Floats | None = None  # (replicates, K): the same, where Z is an estimate

    @property
    def sources(self) -> list[int]:
        """The positions of the scores that the prior reads."""
        return list(range(self.source[-1] + 1))

    def log_terms(self, source: int, scores: Floats) -> Floats:
        """(scores, terms): one source's terms at these values of its score."""
        own = self.source == source
        return np.asarray(self.log_weight[own] + np.outer(scores, self.strength[own]))

    def log_factor(self, source: int, scores: Floats) -> Floats:
        """The log of their sum. The factors of all sources add up to P(γ) / base(γ)."""
        return np.asarray(np.logaddexp.reduce(self.log_terms(source, scores), axis=1))

    def probabilities(self, scores: Sequence[Floats], log_masses: Sequence[Floats]) -> Floats:
        """Each source's posterior probability. What they leave of 1 is that of no knowledge.

        For each source it takes values of the score, and the log of base prior × evidence at each.
        """
        terms = [
            logsumexp(self.log_terms(source, scores[source]) + log_masses[source][:, None], axis=0)
            for source in self.sources
        ]
        return np.bincount(self.source[1:], softmax(np.concatenate(terms))[1:])


type Weighting = Tilt | Average
"""How knowledge enters the prior."""


def weighting_of(average: Average | None, sources: Sequence[SourceFit]) -> Weighting:
    """The average if there is one, and else the chosen source at its strength."""
    return chosen_tilt(sources) if average is None else average


def log_ratio(weighting: Weighting, scores: Sequence[Floats]) -> Floats:
    """log P(γ) / base(γ), given the subsets' score under each of `weighting.sources`."""
    factors = map(weighting.log_factor, weighting.sources, scores, strict=True)
    return np.asarray(np.logaddexp.reduce(list(factors)))


class ScorePrior(NamedTuple):
    """The distribution of one score under the base prior."""

    values: Floats
    log_probability: Floats
    reach: tuple[float, float]  # the strengths between which it gives Z


def average_over(
    scores: Sequence[ScoreTable], priors: Sequence[ScorePrior], base: SubsetPrior
) -> Average:
    """The average in which the sources are equally probable."""
    sources = [np.zeros(1, int)]
    strengths: list[Floats] = [np.zeros(1)]
    log_weights = [np.log([_NO_KNOWLEDGE])]
    log_share = np.log((1 - _NO_KNOWLEDGE) / len(scores))
    for source, (score, prior) in enumerate(zip(scores, priors, strict=True)):
        own, log_chances = _strength_prior(score, prior, _RISE_PER_COLUMN * base.mean_size())
        log_constants = logsumexp(prior.log_probability + np.outer(own, prior.values), axis=1)
        sources.append(np.full(len(own), source))
        strengths.append(own)
        log_weights.append(log_share + log_chances - log_constants)
    return Average(np.concatenate(sources), np.concatenate(strengths), np.concatenate(log_weights))


def _strength_prior(
    score: ScoreTable, prior: ScorePrior, fading_rise: float
) -> tuple[Floats, Floats]:
    """Strengths, and their log probabilities given the source.

    The density is proportional to |λ|, since no knowledge stands for the weak ones already. What
    fades goes to the other strengths of its sign. So does what is out of reach, but only for the
    expected sign: the other would spend it just short of running away, on large subsets.
    """
    if prior.reach[0] == prior.reach[1]:
        return np.array(prior.reach[:1]), np.zeros(1)
    strengths, log_chances = [], []
    for sign in (-1, 1):
        near, far = np.sort(np.maximum(sign * np.array(prior.reach), 0))
        if near == far:
            continue
        edges = near + (far - near) * np.linspace(0, 1, _CELLS + 1) ** 2
        own = sign * (edges[:-1] + edges[1:]) / 2
        logs = np.log(np.diff(edges**2)) - (_rise(prior, own) / fading_rise) ** 2
        share = far**2 - near**2
        if sign == score.expected_sign:
            share = _EXPECTED_SIGN * np.ptp(np.maximum(sign * np.array(score.bounds), 0) ** 2)
        strengths.append(own)
        log_chances.append(np.log(share) + logs - logsumexp(logs))
    logs = np.concatenate(log_chances)
    return np.concatenate(strengths), logs - logsumexp(logs)


def _rise(prior: ScorePrior, strengths: Floats) -> Floats:
    """How far each strength lifts the prior's mean score; 0 if it lowers it."""
    tilted = softmax(prior.log_probability + np.outer(strengths, prior.values), axis=1)
    return np.maximum((tilted - softmax(prior.log_probability)) @ prior.values, 0)
