"""The model without any selected column, with its own parameters and variances at their best."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from bayesieve.inference.results.draws import Draws
from bayesieve.inference.results.subset_fit import SubsetFitter
from bayesieve.models.checks import Floats
from bayesieve.models.families.base import Family, Parameters
from bayesieve.models.model import Regression

_NONE = np.empty(0, np.intp)

_ROUNDS = 3
"""Of turns between the variances and the family's parameters, which hardly depend on each other."""

_REACH, _CLOSE_ENOUGH = 12.0, 0.05
"""In the log of a variance: how far its search goes from the posterior's, and where it ends."""


def named(family: Family, logs: Floats) -> Parameters:
    """From the logarithms of its own parameters and then of any σ, along the last axis."""
    names = (*family.parameters, "sigma") if family.has_sigma else family.parameters
    return {name: np.exp(logs[..., at, None]) for at, name in enumerate(names)}


def log_prior_of_logs(family: Family, logs: Floats) -> Floats:
    """The prior density of those logarithms. That of σ is flat."""
    jacobian = logs[..., : len(family.parameters)].sum(axis=-1, keepdims=True)
    return np.asarray((family.log_prior(named(family, logs)) + jacobian)[..., 0])


@dataclass(frozen=True, eq=False)
class NullFit:
    """Its mode. The random effects are those of `fitter.Z`, and so standard normal a priori."""

    fitter: SubsetFitter
    logs: Floats  # see `named`
    fixed: Floats  # the coefficients of `fitter.fixed`
    effects: Floats

    @classmethod
    def of(cls, model: Regression, draws: Draws) -> NullFit:
        """`draws` are from the posterior, and say where to start."""
        typical = replace(
            draws.take(slice(1)),
            covariance=draws.covariance.mean(axis=0, keepdims=True),
            sigma=np.median(draws.sigma, keepdims=True),
            parameters=np.median(draws.parameters, axis=0, keepdims=True),
        )
        for _ in range(_ROUNDS):
            typical = _with_best_variances(model, typical)
            if model.family.is_conjugate:  # σ is integrated out
                break
            typical = cls._at(model, typical)._with_best_parameters(typical)
        return cls._at(model, typical)

    @classmethod
    def _at(cls, model: Regression, typical: Draws) -> NullFit:
        fitter = SubsetFitter(model, typical)
        fixed, effects = np.split(fitter.fit(_NONE).mode, [fitter.fixed.shape[1]])
        values = np.append(typical.parameters, typical.sigma[: int(model.family.has_sigma)])
        return cls(
            fitter, np.log(values), fixed * fitter.sigma / np.sqrt(fitter.fixed_precision), effects
        )

    @property
    def eta(self) -> Floats:
        """The linear predictor, without the offset."""
        random = 0 if self.fitter.Z is None else self.fitter.Z @ self.effects
        return np.asarray(self.fitter.fixed @ self.fixed + random)

    def height(self, logs: Floats) -> float:
        """The log posterior density of other parameters, with the coefficients held."""
        family, fitter = self.fitter.family, self.fitter
        parameters = named(family, logs)
        narrowing = fitter.sigma / float(np.squeeze(parameters.get("sigma", 1.0)))
        prior = log_prior_of_logs(family, logs) - narrowing**2 * (self.effects @ self.effects) / 2
        return float(fitter.likelihood.total(self.eta, parameters) + prior)

    def _with_best_parameters(self, typical: Draws) -> Draws:
        if not len(self.logs):
            return typical
        bounds = np.add.outer(self.logs, [-_REACH, _REACH]).tolist()

        def depth(logs: Floats) -> float:
            return -self.height(logs)

        best = np.exp(minimize(depth, self.logs, bounds=bounds).x)
        own, sigma = np.split(best, [typical.parameters.shape[1]])
        return replace(typical, parameters=own[None], sigma=sigma if len(sigma) else typical.sigma)


def _with_best_variances(model: Regression, typical: Draws) -> Draws:
    """Each factor's covariance in turn is scaled to where its posterior is highest."""
    sizes = [covariance.size for _, covariance in typical.by_factor(model)]
    for number in range(len(sizes)):
        is_own = np.repeat(np.arange(len(sizes)), sizes) == number
        best = minimize_scalar(
            _depth,
            bounds=(-_REACH, _REACH),
            args=(model, typical, number, is_own),
            options={"xatol": _CLOSE_ENOUGH},
        )
        typical = replace(typical, covariance=typical.covariance * np.exp(best.x * is_own))
    return typical


def _depth(shift: float, model: Regression, typical: Draws, number: int, is_own: Floats) -> float:
    """Minus the log posterior density, with one factor's covariance exp(shift) times as large."""
    scaled = replace(typical, covariance=typical.covariance * np.exp(shift * is_own))
    freedom, scale = model.factors[number].wishart
    covariance = scaled.by_factor(model)[number][1].reshape(scale.shape)
    prior = -(freedom * len(scale) * shift + np.trace(np.linalg.solve(covariance, scale))) / 2
    return -float(SubsetFitter(model, scaled).fit(_NONE).log_evidence + prior)
