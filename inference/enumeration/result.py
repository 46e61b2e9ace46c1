"""The result of `bs.exact`."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from bayesieve.inference.averaging import Average, Weighting, weighting_of
from bayesieve.inference.enumeration import set_hits
from bayesieve.inference.enumeration.evidence.closed_form import LinearEvidence, ProductEvidence
from bayesieve.inference.enumeration.evidence.integrator import Integrals, Integrator
from bayesieve.inference.enumeration.evidence.quadrature import Quadrature
from bayesieve.inference.enumeration.inclusion_draws import topped_up
from bayesieve.inference.enumeration.integrals import (
    ListedPosterior,
    fitted_curvature,
    integrator_for,
)
from bayesieve.inference.enumeration.layout import Layout
from bayesieve.inference.enumeration.revisit import Revisit
from bayesieve.inference.enumeration.shards import Enumeration
from bayesieve.inference.enumeration.strength import log_evidence, posterior_sums
from bayesieve.inference.enumeration.tally import Tally
from bayesieve.inference.enumeration.thinning import at_most
from bayesieve.inference.results.draws import Draws, predict_mean, predict_quantiles, with_products
from bayesieve.inference.results.effect_sizes import Included
from bayesieve.inference.results.pathways import Hits
from bayesieve.inference.results.posterior import LEADING, Posterior
from bayesieve.inference.results.prediction import Method
from bayesieve.inference.results.records import record
from bayesieve.inference.results.sources import chosen_tilt
from bayesieve.inference.running.workers import core_count
from bayesieve.models.checks import Array, Floats, InputError, Ints, one_of
from bayesieve.models.model import Regression
from bayesieve.models.projection import Rows

if TYPE_CHECKING:
    import xarray as xr

DRAWS, IDATA_DRAWS, CHAINS = 16_000, 4_000, 4
"""Independent draws for predictions that have no closed form; and for ArviZ, in so many chains."""

_DRAWS_NEAR = 64
"""Enough for the medians of g and of the variances, given one subset."""

_CURVE_POINTS, _CURVE_RANGE = 201, 5.0
"""Of an evidence curve; and how far it reaches either way where the strength is fixed."""


@record
@dataclass(frozen=True)
class ExactRun:
    """How the subsets were enumerated."""

    subsets: int
    random_seed: int
    cores: int
    progressbar: bool
    layout: Layout


@record
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExactPosterior(Posterior):
    """The posterior from enumerating every subset. See `Posterior` for most of its uses.

    Examples
    --------
    >>> cells, graph, _ = bs.datasets.sachs()
    >>> post = bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"], knowledge=bs.MRF(graph)))
    >>> post.with_strength("MRF", 1.0).pip.idxmax()
    'ERK'
    """

    model: Regression
    run: ExactRun
    tallies: tuple[Tally, ...]  # one for each source of knowledge, or a single one
    ledger: Floats  # see `Revisit`
    integrals: Integrals | None  # of every subset, where the evidence has no closed form
    fitted: bool = True  # whether the chosen strength is empirical Bayes's, and not the user's
    average: Average | None = None  # over the knowledge; else the chosen source is the prior's

    @property
    def info(self) -> dict[str, Any]:
        """The number of `subsets`, and the run's settings."""
        return {name: value for name, value in vars(self.run).items() if name != "layout"}

    @property
    def description(self) -> str:
        """One line on how the result was computed."""
        line = f"Exact enumeration of {self.run.subsets:,} subsets"
        if self._variance is None:
            return f"{line}."
        return f"{line}; the largest standard error of a probability is {self.mcse.max():.1e}."

    @property
    def log_evidence(self) -> float:
        """log p(y) under the prior in use.

        The linear model's priors are improper, so there it is relative to the model that has
        only the intercept and the covariates: no selected column, and no random effect. Student's
        are improper too, and Cox's likelihood is partial: compare those within their family only.
        """
        if self.average is not None:
            return posterior_sums(self.tallies, self.average)[0]
        tilt = chosen_tilt(self.sources)
        over_all = log_evidence(self.tallies[tilt.source], np.array([tilt.strength]))[0]
        return float(over_all) - self._log_prior_allowed()

    def _log_prior_allowed(self) -> float:
        """Of the subsets in which every interaction has its main effects."""
        terms, prior = self.model.design.terms, self.model.subset_prior
        if not terms.parents.size:
            return 0.0
        plan = self._revisit.enumeration.plan
        blocks = (plan[number] for number in range(len(plan)))
        logs = [block.log_prior(prior)[0, terms.allows(block.heads)] for block in blocks]
        return float(np.logaddexp.reduce(np.concatenate(logs)))

    @property
    def log_evidence_error(self) -> float:
        """The numerical standard error of `log_evidence`."""
        if self._variance is None:
            return 0.0
        return float(np.sqrt(self._listed.weights**2 @ self._variance))

    @property
    def log_bayes_factor(self) -> float:
        """For the linear model: the log evidence against the same model with no column selected."""
        if not isinstance(self._integrator, Quadrature):
            raise InputError("Only the linear model has log_bayes_factor. Use log_evidence.")
        empty = self._integrator.integrate(np.full((1, 1), -1)).log_evidence[0]
        return self.log_evidence - float(empty if self.model.factors else 0)

    def with_strength(self, source: str | None, strength: float = 0.0) -> ExactPosterior:
        """The posterior under one source of knowledge at one strength, without a refit.

        Parameters
        ----------
        source
            A name from `knowledge`, or None for the base prior alone.
        strength
            λ. It may lie outside the source's range.
        """
        names = [score.name for score in self.model.scores]
        if source is not None and not names:
            raise InputError("This model has no knowledge=, so there is no strength to vary.")
        if not isinstance(strength, Real) or not np.isfinite(strength):
            raise InputError(f"strength must be a finite number, not {strength!r}.")
        fits = [replace(fit, chosen=False, probability=None) for fit in self.sources]
        if source is not None:
            one_of("source", source, names)
            at, strength = names.index(source), float(strength)
            log = float(log_evidence(self.tallies[at], np.array([strength]))[0])
            fits[at] = replace(fits[at], strength=strength, log_evidence=log, chosen=True)
        return replace(self, sources=tuple(fits), fitted=False, average=None)

    @cached_property
    def idata(self) -> xr.DataTree:
        """4,000 independent draws from the exact posterior, as four chains for ArviZ."""
        return self._tree(for_file=False)

    def _tree(self, for_file: bool) -> xr.DataTree:
        from bayesieve.inference.results.idata import to_idata

        draws = self._drawn(IDATA_DRAWS)
        if self.model.interactions:
            # The main effects must be those that go with the products in the other groups.
            draws = with_products(self.model, draws, self.model.design.training.take(slice(1)))[0]
        return to_idata(self.model, draws, CHAINS, self._leading(LEADING), for_file)

    @cached_property
    def _weighting(self) -> Weighting:
        return weighting_of(self.average, self.sources)

    @property
    def _variance(self) -> Floats | None:
        """Of each subset's log evidence, if that is a random estimate."""
        if self.integrals is None or not self.integrals.variance.any():
            return None
        return self.integrals.variance

    @cached_property
    def _revisit(self) -> Revisit:
        kept = None if self.integrals is None else self.integrals.log_evidence
        enumeration = Enumeration.of(self.model, self.run.layout, kept)
        cores = self.run.cores
        if cores > 1:  # a saved result may have moved to a smaller machine
            cores = min(cores, core_count(None))
        return Revisit(enumeration, self.ledger, self._weighting, cores, self.run.progressbar)

    @cached_property
    def _listed(self) -> ListedPosterior:
        return ListedPosterior.of(self._revisit.enumeration, self._weighting)

    @cached_property
    def _integrator(self) -> Integrator:
        return integrator_for(self.model)

    @cached_property
    def _support(self) -> tuple[Ints, Floats]:
        return self._revisit.support(self.run.subsets)

    @cached_property
    def _moments(self) -> Floats:
        """(2, p): the first two moments of the coefficients on `model.design.matrix()`."""
        evidence, p = self._revisit.enumeration.evidence, len(self.model.design.coded)
        if self.integrals is not None:
            weighted = self.integrals.moments * self._listed.weights[:, None, None]
            listed = replace(self._listed, subsets=self._coded(self._listed.subsets))
            return np.array([listed.by_column(weighted[:, power], p) for power in (0, 1)])
        assert isinstance(evidence, LinearEvidence)
        scale = np.linalg.norm(self.model.residual) ** np.array([[1], [2]])
        return np.asarray(scale * self._revisit.average(evidence.moments) * np.ones(p))

    @cached_property
    def _draws(self) -> Draws:
        return self._drawn(DRAWS)

    def _all_draws(self) -> Draws:
        return self._draws

    @cached_property
    def _included(self) -> Included:
        rng = np.random.default_rng([self.run.random_seed, 1])  # not the stream of `_draws`
        pip, (subsets, weights) = self.pip.to_numpy()[self.model.design.owners], self._support
        support = self._coded(subsets), weights
        return topped_up(Included.of(self._draws), pip, support, self._integrator, rng)

    def _coded(self, subsets: Ints) -> Ints:
        """Subsets of the candidates as those of their columns, which is how they are fitted."""
        return self.model.design.terms.columns(subsets)

    def _draws_near(self, subset: Ints) -> Draws:
        subsets = np.tile(self._coded(subset) if len(subset) else -1, (_DRAWS_NEAR, 1))
        return self._integrator.draws(subsets, np.random.default_rng(self.run.random_seed))

    def _drawn(self, count: int, method: Method = "average") -> Draws:
        rng = np.random.default_rng(self.run.random_seed)
        if method == "best":
            return self._integrator.draws(self._coded(self._best(1)[0]).repeat(count, axis=0), rng)
        return self._integrator.draws(self._coded(self._revisit.sample(count, rng)), rng)

    def _pip(self) -> Floats:
        return posterior_sums(self.tallies, self._weighting)[1]

    def _errors(self) -> dict[str, Array]:
        p = len(self.model.columns)
        errors: Floats = np.zeros(p)
        if self._variance is not None:
            curvature = fitted_curvature(self.model, self.tallies, self._weighting)
            curvature = curvature if self.fitted else -np.inf
            errors = self._listed.errors(self._variance, p, curvature)
        return {"mcse": errors, "ess": np.full(p, np.nan), "r_hat": np.full(p, np.nan)}

    def _coefficients(self) -> tuple[Floats, Floats]:
        mean, square = self._moments
        length = self.model.design.projection.length
        return mean / length, np.sqrt(np.maximum(square - mean**2, 0)) / length

    def _sizes(self) -> Floats:
        return posterior_sums(self.tallies, self._weighting)[2]

    def _joint(self, columns: Ints) -> Floats:
        distinct, position = np.unique(columns, return_inverse=True)
        return self._revisit.joint(distinct)[np.ix_(position, position)]

    def _best(self, count: int) -> tuple[Ints, Floats]:
        return self._revisit.best(count)

    def _weighted_subsets(self) -> tuple[Ints, Floats]:
        return self._support

    def _predict(self, rows: Rows, method: Method) -> Floats:
        if not isinstance(self._integrator, Quadrature):
            return predict_mean(self.model, self._draws_for(method), rows)
        return self._linear_mean(self._integrator, rows, method) + rows.offset

    def _linear_mean(self, integrator: Quadrature, rows: Rows, method: Method) -> Floats:
        evidence = self._revisit.enumeration.evidence
        if method == "best":
            return integrator.predict(self._coded(self._best(1)[0]), np.ones(1), rows)
        if not isinstance(evidence, LinearEvidence):
            kept, weights = at_most(self._listed.weights, len(self._listed.weights))
            return integrator.predict(self._coded(self._listed.subsets[kept]), weights, rows)
        fixed: Floats = self.model.design.fixed(rows) @ integrator.fixed_estimate
        if isinstance(evidence, ProductEvidence):
            term = self._revisit.average(partial(evidence.term, rows=rows))
            return fixed + integrator.scale * term
        return np.asarray(fixed + self._moments[0] @ self.model.design.projection.design(rows))

    def _draws_for(self, method: Method) -> Draws:
        return self._draws if method == "average" else self._drawn(DRAWS, method)

    def _quantiles(self, rows: Rows, method: Method, levels: Floats) -> Floats:
        if rows.variance or not isinstance(self._integrator, Quadrature):
            return predict_quantiles(self.model, self._draws_for(method), rows, levels)
        subsets, weights = self._support if method == "average" else self._best(1)
        return (
            self._integrator.quantiles(self._coded(subsets), weights / weights.sum(), rows, levels)
            + rows.offset
        )

    def _posterior_hits(self, members: csr_array) -> Hits:
        hits = set_hits.posterior_hits(self._revisit, members)
        if self._variance is None:
            return Hits(hits, np.zeros(len(hits)))
        return Hits(hits, set_hits.errors(self._listed, self._variance, members, hits))

    def _tilted_prior_hits(self, members: csr_array) -> Hits:
        return Hits(set_hits.prior_hits(self._revisit, members), np.zeros(members.shape[1]))

    def _base_evidence(self) -> float:
        return self.with_strength(None).log_evidence

    def _curve(self, source: int) -> tuple[Floats, Floats]:
        low, high = self.model.scores[source].bounds
        if low == high:
            low, high = min(low, -_CURVE_RANGE), max(high, _CURVE_RANGE)
        grid = np.union1d(np.linspace(low, high, _CURVE_POINTS), self.sources[source].strength)
        return grid, log_evidence(self.tallies[source], grid)
