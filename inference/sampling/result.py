"""The result of sampling."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from bayesieve.inference import draws as from_draws
from bayesieve.inference.draws import Draws
from bayesieve.inference.posterior import LEADING, Method, Posterior
from bayesieve.inference.sampling import diagnostics
from bayesieve.models.base import Candidates, Regression
from bayesieve.models.checks import Array, Floats, InputError, Ints, warn
from bayesieve.models.design import Rows
from bayesieve.models.linear import Linear

if TYPE_CHECKING:
    import xarray as xr

    from bayesieve.inference.kernels.types import Explanations

_DIAGNOSED, _DIAGNOSED_DRAWS = 100, 10**7
"""Beside the watched columns, ArviZ diagnoses the leading ones: this many, or this many draws."""

_ERRORS = ("mcse", "ess", "r_hat", "moved")


@dataclass(frozen=True, eq=False, repr=False)
class SampledPosterior(Posterior):
    """A posterior given by Markov chains. `info` says how they ran, and why they stopped."""

    @classmethod
    def of(
        cls,
        model: Candidates,
        draws: Draws,
        info: dict[str, Any],
        extra: dict[str, Array],
        notes: list[str],
        explanations: Explanations,
    ) -> SampledPosterior:
        """Diagnose `info["chains"]` chains that lie end to end, and warn of what is wrong."""
        p, subsets = len(model.columns), draws.subset.reshape(info["chains"], info["draws"], -1)
        count = min(_DIAGNOSED, _DIAGNOSED_DRAWS // len(draws.g))
        found = diagnostics.diagnose(subsets, p, count).with_rivals(subsets, explanations)
        notes = notes + _cut_short(info, found.largest_mcse) + found.warnings(model.columns)
        warn(notes)
        r_hat = min(found.largest_r_hat, 1e9)
        info = info | {"largest_mcse": found.largest_mcse, "largest_r_hat": r_hat}
        errors = {name: getattr(found, name) for name in _ERRORS}
        errors["explanations"] = explanations.options[:, :, 0]
        return cls(model, vars(draws) | errors | extra, info, (*model.warnings, *notes))

    @property
    def description(self) -> str:
        """One line on how the result was computed."""
        info = self.info
        ending = {
            "precision": f"Stopped at the precision {info.get('precision')}",
            "time_limit": "Stopped at the time limit",
            "interrupt": "Interrupted",
            "draws": "Stopped at the set number of draws",
        }[info["stopped"]]
        return (
            f"Sampled {info['chains']} × {info['draws']:,} draws. {ending}: the leading columns "
            f"have errors up to {info['largest_mcse']:.2g} and R-hat up to "
            f"{info['largest_r_hat']:.3f}."
        )

    @cached_property
    def draws(self) -> Draws:
        """All draws, chain after chain."""
        return Draws(*(self.arrays[field.name] for field in fields(Draws)))

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws, ready for ArviZ. `included` and `coef` cover the 20 leading columns."""
        from bayesieve.inference.idata import to_idata

        chains = self.info["chains"]
        tree = to_idata(self.model, self._with_beta, chains, self._leading(LEADING))
        if "latent" in self.arrays:
            latent = self.arrays["latent"].reshape(chains, self.info["draws"], -1)
            tree["posterior"].dataset = tree["posterior"].dataset.assign(
                L=(("chain", "draw", "row"), latent)
            )
        return tree

    @cached_property
    def _with_beta(self) -> Draws:
        if isinstance(self.model, Linear) and self.model.interactions:
            return from_draws.with_products(self.model, self.draws, self.model.training)[0]
        return self.draws

    def _pip(self) -> Floats:
        return diagnostics.frequencies(self.draws.subset, len(self.model.columns))

    def _errors(self) -> dict[str, Array]:
        return {name: self.arrays[name] for name in _ERRORS}

    def _coefficients(self) -> tuple[Floats, Floats]:
        return from_draws.coefficient_moments(self.model, self._with_beta)

    def _sizes(self) -> Floats:
        return np.bincount((self.draws.subset >= 0).sum(axis=1)) / len(self.draws.g)

    def _joint(self, columns: Ints) -> Floats:
        distinct, back = np.unique(columns, return_inverse=True)
        held = diagnostics.indicators(self.draws.subset, distinct, len(self.model.columns))
        counted = held[:, back].astype(float)
        return np.asarray(counted.T @ counted / len(counted))

    @cached_property
    def _visited(self) -> tuple[Ints, Floats]:
        subsets, counts = np.unique(self.draws.subset, axis=0, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return subsets[order], counts[order] / counts.sum()

    def _weighted_subsets(self) -> tuple[Ints, Floats]:
        return self._visited

    def _best(self, count: int) -> tuple[Ints, Floats]:
        return self._visited[0][:count], self._visited[1][:count]

    def _averaged(self, method: Method) -> tuple[Regression, Draws]:
        model = cast(Regression, self.model)
        if method == "average":
            return model, self.draws
        best = (self.draws.subset == self._visited[0][0]).all(axis=1)
        if best.sum() < 30:
            raise InputError(
                f"No subset stands out: the most visited has {best.sum()} of {len(best):,} draws. "
                'Use method="average", or bs.refit on the columns that you choose.'
            )
        return model, self.draws.take(best)

    def _predict(self, rows: Rows, method: Method) -> Floats:
        return from_draws.predict_mean(*self._averaged(method), rows)

    def _quantiles(self, rows: Rows, method: Method, levels: Floats) -> Floats:
        return from_draws.predict_quantiles(*self._averaged(method), rows, levels)

    def _curve(self, source: int) -> tuple[Floats, Floats]:
        strengths, log_evidence = self.arrays.get(f"curve_{source}", np.empty((2, 0)))
        return strengths, log_evidence


def _cut_short(info: dict[str, Any], mcse: float) -> list[str]:
    precision, count = info.get("precision"), f"after {info['draws']:,} draws a chain"
    if info["stopped"] == "interrupt":
        return [f"Sampling was interrupted {count}. Read each probability with its mcse."]
    if info["stopped"] != "time_limit" or (precision and mcse <= precision):
        return []
    goal = f"the precision {precision}" if precision else "the draws asked for"
    return [
        f"The time limit came before {goal}, {count}. Read each probability with its mcse, or "
        "raise time_limit."
    ]
