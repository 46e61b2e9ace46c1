"""Geweke's test: alternating y | θ with the sampler's θ | y must leave the prior as it is."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from simulate import (
    all_subsets,
    from_prior,
    general_effects,
    problem,
    response,
    without_the_occam_factor,
)

import bayesieve as bs
from bayesieve.inference.kernels.density import linear_predictor
from bayesieve.inference.kernels.types import Schedule
from bayesieve.inference.sampling.chain import Chain, concatenate
from bayesieve.inference.sampling.diagnostics import indicators
from bayesieve.inference.sampling.target import family_kernel, to_target
from bayesieve.models.families import as_family

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")

Z = 4.5


def statistics(model, draws):
    held, squares = indicators(draws.subset, np.arange(6), 6), (draws.beta**2).sum(axis=1)
    nuisance = np.hstack([draws.fixed, draws.effects[:, [0, 1, -1]]])
    spreads = np.tanh(draws.covariance)
    mixed = np.tanh(draws.beta.sum(axis=1) * draws.fixed[:, 0])
    of_g = [np.log(draws.g), np.log1p(squares / draws.g)] if model.slab.is_learned else []
    return np.column_stack(
        [held, np.log1p(squares), *of_g, mixed, nuisance, np.abs(nuisance), spreads]
    )


def largest_z(model, moves, plant=lambda target: target, gaussian=False, steps=12_000):
    rng, subsets = np.random.default_rng(0), all_subsets(model)
    prior = statistics(
        model, concatenate([from_prior(model, rng, subsets)[0] for _ in range(4000)])
    )
    target, family = to_target(model), as_family("gaussian") if gaussian else model.family
    # With σ held at 1 and a proper prior on α, the Gaussian family has a prior to keep as well.
    target = plant(target._replace(family=family_kernel(family, model.response)))
    chain, draws = Chain.start(rng, target, 100), []
    chain.draw(target, moves, 100)
    chain.place(from_prior(model, rng, subsets)[0])
    for _ in range(steps):
        y = response(family.name, linear_predictor(target, chain.state), rng)
        target.family.data[0] = chain.state.latent[:] = y  # a sweep starts by drawing L
        draws.append(chain.draw(target, moves, 1))
    visited = statistics(model, concatenate(draws))
    errors = np.hypot(array_stats.mcse(visited.T[:, None]), prior.std(axis=0) / len(prior) ** 0.5)
    return np.abs((visited.mean(axis=0) - prior.mean(axis=0)) / errors).max()


def simple(prior):
    X, y, groups = problem(n=9, binary=True)
    return bs.ProbitMixed(X, y, groups, prior=prior, g=6, variance_prior=(6, 3), intercept_sd=0.8)


@pytest.mark.parametrize(
    ("prior", "moves"),
    [
        (bs.FixedSize(2), bs.PublishedMoves(2, 10)),
        (bs.FixedSize(2), "default"),
        (bs.BetaBinomial(1, 2, max_size=4), Schedule(joint=10, hamiltonian=2, tries=3)),
    ],
)
@pytest.mark.quick("prior1-default")
def test_the_prior_is_kept(prior, moves):
    assert largest_z(simple(prior), moves) < Z


@pytest.mark.parametrize("gaussian", [False, True])
@pytest.mark.slow
def test_the_prior_is_kept_with_slopes_crossed_factors_and_a_users_z(gaussian):
    X, y, _ = problem(n=26, binary=True)
    model = bs.ProbitMixed(
        X,
        y,
        general_effects(26),
        prior=bs.Uniform(3),
        g=4,
        covariates=X["a"] ** 2,
        intercept_sd=0.3,
    )
    assert list(to_target(model).factors.companion) == [True, False, True]
    assert largest_z(model, "default", gaussian=gaussian, steps=20_000) < Z


@pytest.mark.parametrize(
    "plant",
    [
        lambda t: without_the_occam_factor(t, 6),
        lambda t: t._replace(factors=t.factors._replace(freedom=t.factors.freedom - 2)),
    ],
    ids=["no (1+g) factor", "the variance's shape off by one"],
)
@pytest.mark.quick("the variance's shape off by one")
def test_a_planted_bug_fails(plant):
    assert largest_z(simple(bs.Uniform(4)), "default", plant, steps=4000) > Z


def general(family):
    """A learned g, slopes, a factor too large to move with β, a user's Z and a covariate."""
    X, y, _ = problem(n=26, binary=True)
    options = {"prior": bs.Uniform(3), "covariates": X["a"] ** 2, "intercept_sd": 0.3}
    return bs.Model(X, y, general_effects(26), family=family, g="learned", **options)


@pytest.mark.parametrize(
    ("family", "moves"),
    [
        ("logit", "default"),
        ("probit", "default"),
        ("probit", Schedule(gibbs=False, joint=10, hamiltonian=1, rescale=1, tries=3)),
    ],
)
@pytest.mark.slow
def test_the_prior_is_kept_with_a_learned_g(family, moves):
    assert largest_z(general(family), moves, steps=20_000) < Z


def without_the_jacobian_of_log_g(target):
    log_g = target.slab.step * np.arange(len(target.slab.log_density))
    return target._replace(slab=target.slab._replace(log_density=target.slab.log_density - log_g))


def with_the_large_factors_shape_off_by_one(target):
    freedom = target.factors.freedom - 2 * ~target.factors.companion
    return target._replace(factors=target.factors._replace(freedom=freedom))


def with_the_probit_link(target):
    return target._replace(family=family_kernel(as_family("probit"), target.family.data))


@pytest.mark.slow
@pytest.mark.parametrize(
    "plant",
    [without_the_jacobian_of_log_g, with_the_large_factors_shape_off_by_one, with_the_probit_link],
)
def test_a_planted_bug_fails_in_the_logit_family(plant):
    assert largest_z(general("logit"), "default", plant, steps=4000) > Z
