"""The kernels' acceptance ratios are ratios of the PyMC model's own density."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from simulate import GRAPH, PATHWAYS, all_subsets, from_prior, problem, without_the_occam_factor

import bayesieve as bs
from bayesieve.inference.kernels.moves import collapsed, joint
from bayesieve.inference.results.draws import Draws
from bayesieve.inference.sampling.chain import Chain
from bayesieve.inference.sampling.pymc.values import to_values
from bayesieve.inference.sampling.target import tilted, to_target

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")


def setting(**options):
    X, y, groups = problem(binary=True)
    model = bs.ProbitMixed(
        X * [1, 5, 0.2, 1, 1, 1], y, groups, g=20, variance_prior=(2, 1), **options
    )
    built, rng, target = model.to_pymc(), np.random.default_rng(0), to_target(model)
    for score in model.scores:
        target = tilted(target, score, score.bounds[0])
    compiled = built.compile_logp(mode="FAST_COMPILE")

    def logp(draw, latent):
        values = {k: v[0] for k, v in to_values(built["subset"].tag.term, draw).items()}
        point = {name: values[name] for name in ("subset", "beta", "intercept", "U_group")}
        return compiled(
            point | {"L": latent, "variance_group_log__": np.log(values["variance_group"])}
        )

    chain = Chain.start(rng, target, 0)
    chain.draw(target, "default", 5)
    return model, target, chain, logp


def collapsed_gaps(model, target, chain, logp):
    """For each subset: the kernel's log target, less PyMC's density with β integrated out."""
    start, gaps = chain.draw(target, "default", 1), []
    latent = chain.state.latent.copy()
    rest = latent - start.fixed[0, 0] - start.effects[0, model.factors[0].codes]
    for subset in all_subsets(model)[0]:
        # β is Gaussian given the rest, so the integral is the density at the mode times a volume.
        design = model.design.matrix(subset)
        precision = (1 + 1 / model.g) * design @ design.T
        mode = np.linalg.solve(precision, design @ rest)
        volume = -0.5 * np.linalg.slogdet(precision / (2 * np.pi))[1]
        volume -= np.log(model.design.projection.length[subset]).sum()
        draw = Draws(subset[None], mode[None], *list(vars(start).values())[2:])
        chain.place(draw)
        work = collapsed.regress(target, chain.state, np.empty((12, 12)))
        gaps.append(collapsed.log_target(target, chain.state, work) - logp(draw, latent) - volume)
    return gaps


@pytest.mark.parametrize(
    "options",
    [
        {"prior": bs.FixedSize(3)},
        {"prior": bs.Bernoulli(np.linspace(0.1, 0.6, 6), max_size=4)},
        {"knowledge": bs.PathwayCount(PATHWAYS, strength=-1.5)},
        {"knowledge": bs.PathwayDistance(PATHWAYS, GRAPH, strength=2)},
        {"knowledge": bs.MRF(GRAPH, strength=0.7)},
    ],
)
def test_collapsed_ratio(options):
    assert np.ptp(collapsed_gaps(*setting(**options))) < 1e-9


def test_collapsed_ratio_catches_a_dropped_factor():
    model, target, chain, logp = setting(prior=bs.Uniform(3))
    assert np.ptp(collapsed_gaps(model, without_the_occam_factor(target, 20), chain, logp)) > 1


def test_joint_ratio():
    model, target, chain, logp = setting(prior=bs.FixedSize(3))
    start, state = chain.draw(target, "default", 1), chain.state
    work = joint.enter(target, chain.proposal, state, np.empty((12, 12)), np.empty((12, 12)))
    last, _ = joint.vacate(target, state, work, 0)
    sign, gaps = 2 * model.response - 1, []
    for column in set(range(6)) - set(work.rows[4:last]):
        for b in (-3.0, 0.5):
            assert joint.put(target, chain.proposal, state, work, last, column)
            joint.set_line(target, work, last)
            newton = joint.newton_step(target, state, work, last)
            joint.move(work.trial, work.base, b, work.line, last + 1)
            ours = joint.likelihood_at(target, state, work.trial) + joint.line_weight(
                work, last, b, newton
            )
            theta, eta, order = work.trial.theta, work.trial.eta, np.argsort(work.rows[4:7])
            slots = work.rows[4:7][order], theta[4:7][order], theta[:1], theta[1:4]
            draw = Draws(*(part[None] for part in slots), *list(vars(start).values())[4:])
            # Any L of the right sign will do: its density is traded for its integral.
            theirs = (
                logp(draw, sign)
                + (stats.norm.logcdf(sign * eta) - stats.norm.logpdf(sign, eta)).sum()
            )
            theirs -= np.log(model.design.projection.length[slots[0]]).sum()
            gaps.append(ours - theirs + stats.norm.logpdf(b, newton[0], newton[1] ** -0.5))
    assert np.ptp(gaps) < 1e-7


def test_the_pymc_density_is_the_slides_density():
    model, _, _, logp = setting(prior=bs.BetaBinomial(1, 2))
    rng, subsets = np.random.default_rng(1), all_subsets(model)
    for _ in range(10):
        draw, eta = from_prior(model, rng, subsets)
        subset, variance = draw.subset[draw.subset >= 0], draw.covariance[0, 0]
        latent, length = (
            np.abs(eta) * (2 * model.response - 1),
            model.design.projection.length[subset],
        )
        centred = (model.X - model.X.mean()).to_numpy()[:, subset]
        expected = (
            stats.betabinom.logpmf(len(subset), 6, 1, 2)
            - stats.binom.logpmf(len(subset), 6, 0.5)
            + 6 * np.log(0.5)
            + stats.norm.logpdf(draw.fixed, 0, 2.5).sum()
            + stats.norm.logpdf(draw.effects, 0, variance**0.5).sum()
            + stats.invgamma.logpdf(variance, 2)
            + np.log(variance)
            + stats.norm.logpdf(latent, eta).sum()
        )
        if len(subset):
            beta, covariance = (
                draw.beta[0, : len(subset)] / length,
                20 * np.linalg.inv(centred.T @ centred),
            )
            expected += stats.multivariate_normal.logpdf(beta, cov=covariance)
        assert logp(draw, latent) == pytest.approx(expected, abs=1e-7)
        assert logp(draw, -latent) == -np.inf


def test_impossible_subsets_have_no_density():
    X, y, _ = problem(binary=True)
    built = bs.ProbitMixed(X.assign(f=X["a"]), y, prior=bs.Uniform(3)).to_pymc()
    logp, point = built.compile_logp(), built.initial_point()
    assert np.isfinite([logp(point), logp(point | {"subset": np.array([0, 4, -1])})]).all()
    for subset in ([0, 5, -1], [1, 1, -1], [2, 1, -1], [-1, 1, 2]):
        assert logp(point | {"subset": np.array(subset)}) == -np.inf


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_prior_predictive_draws_and_the_graph():
    X, y, groups = problem(binary=True)
    effect = bs.RandomEffect(groups, slopes=X["b"], covariance_prior=(9, 3.0))
    model = bs.ProbitMixed(X * 7, y, effect, prior=bs.FixedSize(2), g=20)
    built = model.to_pymc()
    drawn = pm.sample_prior_predictive(1000, model=built, random_seed=0)
    prior = drawn.prior.to_dataset().isel(chain=0)
    centred = (model.X - model.X.mean()).to_numpy()
    fits = [
        centred[:, s] @ b for s, b in zip(prior["subset"].values, prior["beta"].values, strict=True)
    ]
    assert stats.kstest(np.square(fits).sum(axis=1) / 20, stats.chi2(2).cdf).pvalue > 1e-3
    assert (
        stats.kstest(prior["covariance_group"][:, 0, 0], stats.invgamma(4, scale=1.5).cdf).pvalue
        > 1e-3
    )
    assert (drawn.prior_predictive["y"].values[0] == (prior["L"].values > 0)).all()
    assert np.isfinite(list(built.point_logps().values())).all()
    for edge in ("subset -> beta", "beta -> y", "covariance_group -> U_group", "y -> L"):
        assert edge in pm.model_to_graphviz(built).source
