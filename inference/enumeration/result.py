"""The result of `bs.exact`."""

from __future__ import annotations

from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from bayesieve.inference.draws import Draws, predict_mean, predict_quantiles, with_products
from bayesieve.inference.enumeration.integrals import Listing, fitted_curvature, integrator
from bayesieve.inference.enumeration.job import Job
from bayesieve.inference.enumeration.linear import LinearEvidence, ProductEvidence
from bayesieve.inference.enumeration.probit import Importance
from bayesieve.inference.enumeration.quadrature import Quadrature
from bayesieve.inference.enumeration.revisit import Revisit
from bayesieve.inference.enumeration.strength import Tilt, log_evidence
from bayesieve.inference.enumeration.tally import Tally
from bayesieve.inference.enumeration.thinning import at_most
from bayesieve.inference.posterior import LEADING, Method, Posterior
from bayesieve.inference.workers import core_count
from bayesieve.models.base import Regression
from bayesieve.models.checks import Array, Floats, InputError, Ints, one_of
from bayesieve.models.design import Rows
from bayesieve.models.linear import Linear

if TYPE_CHECKING:
    import xarray as xr

DRAWS, IDATA_DRAWS, CHAINS = 16_000, 4_000, 4


class ExactPosterior(Posterior):
    """The posterior from enumerating every subset. See `Posterior` for most of its uses.

    Examples
    --------
    >>> cells, graph, _ = bs.datasets.sachs()
    >>> post = bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"], knowledge=bs.MRF(graph)))
    >>> post.log_evidence >= post.with_strength(None).log_evidence
    True
    """

    model: Regression

    @property
    def description(self) -> str:
        """One line on how the result was computed."""
        line = f"Exact enumeration of {self.info['subsets']:,} subsets"
        if isinstance(self.model, Linear):
            return f"{line}."
        return f"{line}; the largest standard error of a probability is {self.mcse.max():.1e}."

    @property
    def log_evidence(self) -> float:
        """log p(y) under the prior in use.

        The linear model's priors are improper, so there it is relative to the model that has
        only the intercept and the covariates: no selected column, and no random effect.
        """
        return float(log_evidence(self._tally, np.array([self._tilt.strength]))[0])

    @property
    def log_evidence_error(self) -> float:
        """The numerical standard error of `log_evidence`."""
        if isinstance(self.model, Linear):
            return 0.0
        return float(np.sqrt(self._listing.weights**2 @ self.arrays["variance"]))

    @property
    def log_bayes_factor(self) -> float:
        """For the linear model: the log evidence against the same model with no column selected."""
        if not isinstance(self._integrator, Quadrature):
            raise InputError("Only the linear model has log_bayes_factor. Use log_evidence.")
        empty = self._integrator.integrate(np.full((1, 1), -1))["log_evidence"][0]
        return self.log_evidence - float(empty if self.model.factors else 0)

    def with_strength(self, source: str | None, strength: float = 0.0) -> ExactPosterior:
        """The posterior under another source of knowledge or strength, without a refit.

        Parameters
        ----------
        source
            A name from `knowledge`, or None for the base prior alone.
        strength
            λ. It may lie outside the range that empirical Bayes searched.
        """
        names = [score.name for score in self.model.scores]
        if source is not None and not names:
            raise InputError("This model has no knowledge=, so there is no strength to vary.")
        if not isinstance(strength, Real) or not np.isfinite(strength):
            raise InputError(f"strength must be a finite number, not {strength!r}.")
        rows, tilt = [row | {"chosen": False} for row in self.info["knowledge"]], Tilt()
        if source is not None:
            one_of("source", source, names)
            tilt = Tilt(names.index(source), float(strength))
            log = log_evidence(Tally.read(self.arrays, tilt.source), np.array([tilt.strength]))[0]
            rows[tilt.source] |= {
                "strength": tilt.strength,
                "log_evidence": float(log),
                "chosen": True,
            }
        info = self.info | {"knowledge": rows, "fitted": False}
        return ExactPosterior(self.model, self.arrays, info, self.warnings)

    @cached_property
    def idata(self) -> xr.DataTree:
        """4,000 independent draws from the exact posterior, as four chains for ArviZ."""
        from bayesieve.inference.idata import to_idata

        draws = self._drawn(IDATA_DRAWS)
        if isinstance(self.model, Linear) and self.model.interactions:
            # The main effects must be those that go with the products in the other groups.
            draws = with_products(self.model, draws, self.model.training.take(slice(1)))[0]
        return to_idata(self.model, draws, CHAINS, self._leading(LEADING))

    @cached_property
    def _tilt(self) -> Tilt:
        rows = enumerate(self.info["knowledge"])
        return next(
            (Tilt(source, row["strength"]) for source, row in rows if row["chosen"]), Tilt()
        )

    @cached_property
    def _tally(self) -> Tally:
        return Tally.read(self.arrays, self._tilt.source)

    @cached_property
    def _revisit(self) -> Revisit:
        job, cores = Job.of(self.model, self.arrays), self.info.get("cores", 1)
        cores = min(cores, core_count(None)) if cores > 1 else 1  # a saved result may have moved
        return Revisit(
            job, self.arrays["ledger"], self._tilt, cores, self.info.get("progressbar", False)
        )

    @cached_property
    def _listing(self) -> Listing:
        return Listing.of(self._revisit.job, self._tilt)

    @cached_property
    def _integrator(self) -> Quadrature | Importance:
        return integrator(self.model)

    @cached_property
    def _support(self) -> tuple[Ints, Floats]:
        return self._revisit.support(self.info["subsets"])

    @cached_property
    def _moments(self) -> Floats:
        """(2, p): the first two moments of the coefficients on `model.design()`."""
        evidence, p = self._revisit.job.evidence, len(self.model.columns)
        if not isinstance(evidence, LinearEvidence):
            weighted = self.arrays["moments"] * self._listing.weights[:, None, None]
            return np.array([self._listing.by_column(weighted[:, power], p) for power in (0, 1)])
        scale = np.linalg.norm(evidence.model.residual) ** np.array([[1], [2]])
        return np.asarray(scale * self._revisit.average(evidence.moments) * np.ones(p))

    @cached_property
    def _draws(self) -> Draws:
        return self._drawn(DRAWS)

    def _all_draws(self) -> Draws:
        return self._draws

    def _drawn(self, count: int, method: Method = "average") -> Draws:
        rng = np.random.default_rng(self.info["random_seed"])
        if method == "best":
            return self._integrator.draws(self._best(1)[0].repeat(count, axis=0), rng)
        return self._integrator.draws(self._revisit.sample(count, rng), rng)

    def _pip(self) -> Floats:
        return self._tally.weights(self._tilt.strength) @ self._tally.by_column

    def _errors(self) -> dict[str, Array]:
        p = len(self.model.columns)
        errors: Floats = np.zeros(p)
        if not isinstance(self.model, Linear):
            curvature = fitted_curvature(self.model, self._tally, self._tilt)
            curvature = curvature if self.info["fitted"] else -np.inf
            errors = self._listing.errors(self.arrays["variance"], p, curvature)
        return {"mcse": errors, "ess": np.full(p, np.nan), "r_hat": np.full(p, np.nan)}

    def _coefficients(self) -> tuple[Floats, Floats]:
        (mean, square), length = self._moments, self.model.projection.length
        return mean / length, np.sqrt(np.maximum(square - mean**2, 0)) / length

    def _sizes(self) -> Floats:
        return self._tally.weights(self._tilt.strength) @ self._tally.by_size

    def _joint(self, columns: Ints) -> Floats:
        distinct, position = np.unique(columns, return_inverse=True)
        return self._revisit.joint(distinct)[np.ix_(position, position)]

    def _best(self, count: int) -> tuple[Ints, Floats]:
        return self._revisit.best(count)

    def _weighted_subsets(self) -> tuple[Ints, Floats]:
        return self._support

    def _predict(self, rows: Rows, method: Method) -> Floats:
        integrator, evidence = self._integrator, self._revisit.job.evidence
        if not isinstance(integrator, Quadrature):
            return predict_mean(self.model, self._draws_for(method), rows)
        if method == "best":
            return integrator.predict(self._best(1)[0], np.ones(1), rows)
        if not isinstance(evidence, LinearEvidence):
            kept, weights = at_most(self._listing.weights, len(self._listing.weights))
            return integrator.predict(self._listing.subsets[kept], weights, rows)
        fixed: Floats = self.model.fixed_design(rows) @ integrator.fixed_estimate
        if isinstance(evidence, ProductEvidence):
            term = self._revisit.average(partial(evidence.term, rows=rows))
            return fixed + integrator.scale * term
        return np.asarray(fixed + self._moments[0] @ self.model.projection.design(rows))

    def _draws_for(self, method: Method) -> Draws:
        return self._draws if method == "average" else self._drawn(DRAWS, method)

    def _quantiles(self, rows: Rows, method: Method, levels: Floats) -> Floats:
        if not isinstance(self._integrator, Quadrature):
            return predict_quantiles(self.model, self._draws_for(method), rows, levels)
        subsets, weights = self._support if method == "average" else self._best(1)
        return self._integrator.quantiles(subsets, weights / weights.sum(), rows, levels)

    def _base_evidence(self) -> float:
        return self.with_strength(None).log_evidence

    def _curve(self, source: int) -> tuple[Floats, Floats]:
        low, high = self.model.scores[source].bounds
        if low == high:
            low, high = min(low, -5.0), max(high, 5.0)
        grid = np.union1d(np.linspace(low, high, 201), self.info["knowledge"][source]["strength"])
        return grid, log_evidence(Tally.read(self.arrays, source), grid)
