"""The result of sampling."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy.sparse import csr_array

from bayesieve.inference.averaging import Average, weighting_of
from bayesieve.inference.results import draws as from_draws
from bayesieve.inference.results.draws import Draws
from bayesieve.inference.results.effect_sizes import Included
from bayesieve.inference.results.pathways import Hits, among_draws
from bayesieve.inference.results.posterior import LEADING, Posterior
from bayesieve.inference.results.prediction import Method
from bayesieve.inference.results.records import record
from bayesieve.inference.results.sources import SourceFit
from bayesieve.inference.sampling import diagnostics
from bayesieve.models.checks import Array, Floats, InputError, Ints, warn
from bayesieve.models.model import Candidates, Regression
from bayesieve.models.projection import Rows

if TYPE_CHECKING:
    import xarray as xr

    from bayesieve.inference.kernels.types import Explanations

_FEWEST_OF_THE_BEST = 30
"""Draws of the best subset, below which a prediction from it alone would be mostly noise."""

type Stop = Literal["precision", "draws", "time_limit", "interrupt"]


@record
@dataclass(frozen=True, kw_only=True)
class SampledRun:
    """How the chains ran, and why they stopped. What `pm.sample` does not tell is None."""

    chains: int
    draws: int  # kept, per chain
    tune: int | None = None
    thin: int | None = None
    seed: int | None = None
    precision: float | None = None
    stopped: Stop


@record
@dataclass(frozen=True, eq=False, kw_only=True)
class Errors:
    """Of each inclusion probability; and the worst among the columns that had to converge."""

    mcse: Floats
    ess: Floats
    r_hat: Floats
    moved: Array
    largest_mcse: float
    largest_r_hat: float


@record
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SampledPosterior(Posterior):
    """A posterior given by Markov chains. `info` says how they ran, and why they stopped."""

    run: SampledRun
    draws: Draws  # chain after chain
    errors: Errors
    explanations: Ints  # that the search found, padded with -1
    curves: tuple[Floats, ...] = ()  # per source: strengths, and the log evidence at each
    average: Average | None = None  # over the knowledge; else the chosen source is the prior's
    latent: Floats | None = None
    probabilities: Floats | None = None  # of inclusion, unless they are the shares of the draws

    @classmethod
    def of(
        cls,
        model: Candidates,
        draws: Draws,
        run: SampledRun,
        sources: tuple[SourceFit, ...],
        explanations: Explanations,
        notes: list[str],
        prior_error: Floats | None = None,
        found: diagnostics.Diagnosis | None = None,
    ) -> SampledPosterior:
        """Diagnose chains that lie end to end, and warn of what is wrong.

        `prior_error` is that of each probability from constants of the prior that were estimated.
        `found` is the draws' diagnosis, if it has been made.
        """
        subsets = model.design.terms.held(draws.subset).reshape(run.chains, run.draws, -1)
        found = found or diagnostics.diagnose(subsets, len(model.columns))
        found = found.with_rivals(subsets, explanations)
        notes = notes + _cut_short(run, found.largest_mcse) + found.warnings(model.columns)
        if prior_error is not None:
            found = replace(found, mcse=np.hypot(found.mcse, prior_error))
            notes += _limited_by_the_prior(run, found.largest_mcse)
        warn(notes)
        return cls(
            model=model,
            warnings=(*model.warnings, *notes),
            sources=sources,
            run=run,
            draws=draws,
            errors=Errors(**{field.name: getattr(found, field.name) for field in fields(Errors)}),
            explanations=explanations.options[:, :, 0],
            probabilities=found.pip,
        )._reviewed()

    @property
    def info(self) -> dict[str, Any]:
        """The run's settings, why it `stopped`, and its largest error and R-hat."""
        errors = self.errors
        worst = {"largest_mcse": errors.largest_mcse, "largest_r_hat": errors.largest_r_hat}
        return vars(self.run) | worst

    @property
    def description(self) -> str:
        """One line on how the result was computed."""
        run, errors = self.run, self.errors
        ending = {
            "precision": f"Stopped at the precision {run.precision}",
            "time_limit": "Stopped at the time limit",
            "interrupt": "Interrupted",
            "draws": "Stopped at the set number of draws",
        }[run.stopped]
        return (
            f"Sampled {run.chains} × {run.draws:,} draws. {ending}: the leading columns have "
            f"errors up to {errors.largest_mcse:.2g} and R-hat up to {errors.largest_r_hat:.3f}."
        )

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws, ready for ArviZ. `included` and `coef` cover the 20 leading columns."""
        return self._tree(for_file=False)

    def _tree(self, for_file: bool) -> xr.DataTree:
        from bayesieve.inference.results.idata import to_idata

        tree = to_idata(
            self.model, self._with_beta, self.run.chains, self._leading(LEADING), for_file
        )
        if self.latent is not None:
            latent = self.latent.reshape(self.run.chains, self.run.draws, -1)
            tree["posterior"].dataset = tree["posterior"].dataset.assign(
                L=(("chain", "draw", "row"), latent)
            )
        return tree

    @cached_property
    def subsets(self) -> Ints:
        """Each draw's candidates, as positions in `model.columns`, padded with -1."""
        return self.model.design.terms.held(self.draws.subset)

    @cached_property
    def _with_beta(self) -> Draws:
        if isinstance(self.model, Regression) and self.model.interactions:
            return from_draws.with_products(self.model, self.draws, self.model.design.training)[0]
        return self.draws

    def _all_draws(self) -> Draws:
        return self.draws

    @property
    def _included(self) -> Included:
        return Included.of(self._with_beta)

    def _pip(self) -> Floats:
        return self._shares() if self.probabilities is None else self.probabilities

    def _shares(self) -> Floats:
        return diagnostics.frequencies(self.subsets, len(self.model.columns))

    def _errors(self) -> dict[str, Array]:
        return {name: getattr(self.errors, name) for name in ("mcse", "ess", "r_hat", "moved")}

    def _coefficients(self) -> tuple[Floats, Floats]:
        return from_draws.coefficient_moments(self.model, self._with_beta)

    def _sizes(self) -> Floats:
        return np.bincount((self.subsets >= 0).sum(axis=1)) / len(self.draws.g)

    def _joint(self, columns: Ints) -> Floats:
        distinct, back = np.unique(columns, return_inverse=True)
        held = diagnostics.indicators(self.subsets, distinct, len(self.model.columns))
        counted = held[:, back].astype(float)
        return np.asarray(counted.T @ counted / len(counted))

    @cached_property
    def _visited(self) -> tuple[Ints, Floats]:
        subsets, counts = np.unique(self.subsets, axis=0, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return subsets[order], counts[order] / counts.sum()

    def _weighted_subsets(self) -> tuple[Ints, Floats]:
        return self._visited

    def _best(self, count: int) -> tuple[Ints, Floats]:
        return self._visited[0][:count], self._visited[1][:count]

    def _draws_for(self, method: Method) -> Draws:
        if method == "average":
            return self.draws
        best = (self.subsets == self._visited[0][0]).all(axis=1)
        if best.sum() < _FEWEST_OF_THE_BEST:
            raise InputError(
                f"No subset stands out: the most visited has {best.sum()} of {len(best):,} draws. "
                'Use method="average", or bs.refit on the columns that you choose.'
            )
        return self.draws.take(best)

    def _predict(self, rows: Rows, method: Method) -> Floats:
        return from_draws.predict_mean(self._regression(), self._draws_for(method), rows)

    def _quantiles(self, rows: Rows, method: Method, levels: Floats) -> Floats:
        return from_draws.predict_quantiles(
            self._regression(), self._draws_for(method), rows, levels
        )

    def _posterior_hits(self, members: csr_array) -> Hits:
        return among_draws(self.subsets, members)

    def _tilted_prior_hits(self, members: csr_array) -> Hits:
        return among_draws(self._prior_subsets, members)

    @cached_property
    def _prior_subsets(self) -> Ints:
        from bayesieve.inference.sampling.prior_subsets import prior_subsets

        return prior_subsets(self.model, weighting_of(self.average, self.sources))

    def _curve(self, source: int) -> tuple[Floats, Floats]:
        strengths, log_evidence = self.curves[source] if self.curves else np.empty((2, 0))
        return strengths, log_evidence


def _limited_by_the_prior(run: SampledRun, mcse: float) -> list[str]:
    if run.stopped != "precision" or run.precision is None or mcse <= run.precision:
        return []
    return [
        f"The errors reach {mcse:.2g}, not the precision {run.precision}: the constants that "
        "average the knowledge are estimates, which longer chains do not improve. Read each "
        "probability with its mcse, or use bs.exact, or one source at a fixed strength=."
    ]


def _cut_short(run: SampledRun, mcse: float) -> list[str]:
    precision, count = run.precision, f"after {run.draws:,} draws a chain"
    if run.stopped == "interrupt":
        return [f"Sampling was interrupted {count}. Read each probability with its mcse."]
    if run.stopped != "time_limit" or (precision and mcse <= precision):
        return []
    goal = f"the precision {precision}" if precision else "the draws asked for"
    return [
        f"The time limit came before {goal}, {count}. Read each probability with its mcse, or "
        "raise time_limit."
    ]
