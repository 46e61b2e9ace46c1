"""The normal approximation to the posterior of θ and of a family's own parameters.

ψ holds the logs of those parameters, with log σ last if the family has a σ. The prior of θ is in
units of σ. So θ is held in units of the σ at the mode, where `MarginalPrior` applies as it stands.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from bayesieve.inference.enumeration.evidence.marginal_prior import MarginalPrior
from bayesieve.models.checks import Floats, InputError
from bayesieve.models.families.base import Family, Parameters
from bayesieve.models.model import Regression

_MOST_STEPS, _CONVERGED = 200, 1e-2
"""Of Newton's method, and the squared step, in standard deviations, at which it stops."""

_NEAR = 4.0
"""A longer squared step is far from the mode. While θ is far, ψ waits: a joint step can diverge."""

_NUDGE, _LONGEST_STEP, _LEAST_CURVATURE = 0.01, 1.0, 0.2
"""In ψ: for its derivatives, for one step, and about what the priors give where data are silent."""


class Mode(NamedTuple):
    """For S subsets of one size, with d coefficients and m parameters."""

    theta: Floats  # (S, d)
    logs: Floats  # (S, m): ψ
    covariance: Floats  # (S, d + m, d + m)
    precision: Floats  # (S, d, d): the prior's, as EM expects it
    unit: Floats  # (S,): of θ


def parameter_names(family: Family) -> tuple[str, ...]:
    """Of ψ's entries."""
    return (*family.parameters, "sigma") if family.has_sigma else family.parameters


def named(family: Family, logs: Floats) -> Parameters:
    """(..., 1) each, from (..., m) values of ψ."""
    return {name: np.exp(logs[..., [at]]) for at, name in enumerate(parameter_names(family))}


def log_prior_of_logs(family: Family, logs: Floats) -> Floats:
    """The log density of ψ, along the last axis. That of log σ is flat."""
    jacobian = logs[..., : len(family.parameters)].sum(axis=-1, keepdims=True)
    return np.asarray(family.log_prior(named(family, logs)) + jacobian)[..., 0]


def damping(family: Family, change: Floats) -> Floats:
    """(S, 1): how much to take of a Newton step that would make this (S, n) change to η."""
    return 1 / np.maximum(np.abs(change).max(axis=1, keepdims=True) / family.longest_step, 1)


def find_mode(model: Regression, prior: MarginalPrior, design: Floats) -> Mode:
    """For an (S, d, n) design: Newton's method, with EM for g and the variances."""
    family, (S, d, _) = model.family, design.shape
    theta: Floats = np.zeros((S, d))
    logs: Floats = np.zeros((S, len(parameter_names(family))))
    precision, unit, scaled = prior.first(S, d), np.ones(S), design
    if family.has_sigma:
        logs[:, -1] = np.log(np.linalg.norm(model.residual) / np.sqrt(model.design.freedom))
    for _ in range(_MOST_STEPS):
        if family.has_sigma:
            theta *= (unit / np.exp(logs[:, -1]))[:, None]
            unit = np.exp(logs[:, -1])
            scaled = design * unit[:, None, None]
        eta = np.vecmat(theta, scaled)
        gradient, information = model.likelihood.expansion(scaled, eta, named(family, logs))
        gradient -= np.matvec(precision, theta)
        covariance: Floats = np.linalg.inv(information + precision)
        mode = Mode(theta, logs, covariance, precision, unit)
        if logs.size:
            alone = np.matvec(covariance, gradient)
            is_far = (alone * gradient).sum(axis=1) > _NEAR
            gradient, covariance = _with_parameters(model, scaled, eta, mode, gradient)
        step = np.matvec(covariance, gradient)
        distance = np.vecdot(step, gradient).max()
        if logs.size:
            step[is_far, :d], step[is_far, d:] = alone[is_far], 0.0
            step /= np.maximum(np.abs(step[:, d:]).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
        if family.longest_step < np.inf:
            step *= damping(family, np.vecmat(step[:, :d], scaled))
        theta, logs = theta + step[:, :d], logs + step[:, d:]
        if distance < _CONVERGED:
            break
        prior.refit(precision, theta, covariance[:, :d, :d])
    if not distance < _NEAR:  # points drawn elsewhere would give the subset no weight at all
        raise InputError(
            f"bs.exact cannot find the peak of the {family.name} likelihood for one of the "
            "subsets, so it cannot weigh it. Huge effects or extreme rows do that. Use bs.sample."
        )
    return Mode(theta, logs, covariance, precision, unit)


def _with_parameters(
    model: Regression, design: Floats, eta: Floats, mode: Mode, gradient: Floats
) -> tuple[Floats, Floats]:
    """The gradient and the covariance over θ and ψ together, by finite differences in ψ."""
    family, likelihood, (S, m) = model.family, model.likelihood, mode.logs.shape
    nudges = _NUDGE * np.eye(m)

    def height(nudge: Floats) -> Floats:
        logs = mode.logs + nudge
        return likelihood.total(eta, named(family, logs)) + log_prior_of_logs(family, logs)

    def change(nudge: Floats) -> Floats:
        """(2, S, n): of the rows' slopes and curvatures, per unit of the nudge."""
        up = likelihood.derivatives(eta, named(family, mode.logs + nudge))
        down = likelihood.derivatives(eta, named(family, mode.logs - nudge))
        return np.asarray(np.subtract(up, down) / (2 * _NUDGE))

    here = height(np.zeros(m))[:, None]
    above, below = (np.column_stack([height(sign * one) for one in nudges]) for sign in (1, -1))
    rise, curvature = (above - below) / (2 * _NUDGE), np.zeros((S, m, m))
    curvature[:, range(m), range(m)] = (2 * here - above - below) / _NUDGE**2
    for a, b in combinations(range(m), 2):
        both = above[:, a] + above[:, b] - here[:, 0] - height(nudges[a] + nudges[b])
        curvature[:, a, b] = curvature[:, b, a] = both / _NUDGE**2
    of_slopes, of_curves = np.stack([change(one) for one in nudges], axis=-1)
    cross = -design @ of_slopes
    # θ is integrated out, not fitted: many random effects would otherwise hide a dispersion.
    rise -= np.vecmat((design * (mode.covariance @ design)).sum(axis=1), of_curves) / 2
    if family.has_sigma:  # the prior of β and U depends on σ; this is its expected log
        pull = np.matvec(mode.precision, mode.theta)
        squares = np.vecdot(pull, mode.theta)
        shrunk = np.einsum("sab,sba->s", mode.precision, mode.covariance)
        rise[:, -1] += squares + shrunk - (design.shape[1] - len(model.design.fixed_names))
        curvature[:, -1, -1] += 2 * squares
        cross[:, :, -1] -= 2 * pull
    follows = -mode.covariance @ cross  # how θ's mode moves with ψ
    values, axes = np.linalg.eigh(curvature + cross.mT @ follows)
    own = axes / np.maximum(np.abs(values), _LEAST_CURVATURE)[:, None] @ axes.mT
    shared = follows @ own
    covariance = np.block([[mode.covariance + shared @ follows.mT, shared], [shared.mT, own]])
    return np.hstack([gradient, rise]), covariance
