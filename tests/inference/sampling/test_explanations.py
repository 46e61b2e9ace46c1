"""The search finds explanations several columns apart, the jumps weigh them, the stop is honest."""

from dataclasses import replace

import hard_cases
import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulate import GRAPH, problem

import bayesieve as bs
from bayesieve.inference.enumeration.weigh import weigh
from bayesieve.inference.kernels.types import Explanations, Schedule
from bayesieve.inference.sampling import sample as sampling
from bayesieve.inference.sampling.chain import Chain, concatenate
from bayesieve.inference.sampling.diagnostics import frequencies
from bayesieve.inference.sampling.pilot import first_search
from bayesieve.inference.sampling.rivals import doubts
from bayesieve.inference.sampling.run import Run
from bayesieve.inference.sampling.search.evidence import LaplaceEvidence
from bayesieve.inference.sampling.search.explanations import search
from bayesieve.inference.sampling.target import tilted, to_target

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")

Z = 4.5
NO_JUMPS = Schedule(collapsed=16, tries=5)


def found_by_the_search(model):
    return [set(subset.tolist()) for subset in first_search(to_target(model)).subsets()]


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("kind", hard_cases.KINDS)
def test_the_search_finds_what_was_built_in(kind, binary):
    model, explanations = hard_cases.build(
        kind, "probit" if binary else "gaussian", grouped=True, seed=0
    )
    found = found_by_the_search(model)
    assert set(explanations[0]) in found or kind in ("rivals with twins", "rivals at a fixed size")
    if "rival" in kind:
        covered = [set().union(*explanations[:8]), set().union(*explanations[-8:])]
        sides = covered if "twins" in kind else map(set, explanations)
        assert all(any(len(side & one) >= 3 for one in found) for side in sides)


@pytest.mark.parametrize("kind", ["total hides parts", "rival triples", "rivals at a fixed size"])
def test_a_default_run_is_right(kind):
    outcome = hard_cases.outcome(kind, "gaussian", grouped=True, seed=0, time_limit=None)
    assert outcome["error"] < hard_cases.TOLERANCE and not outcome["warned"]


def test_the_search_sees_through_a_factor_of_many_levels():
    rng = np.random.default_rng(0)
    X, levels = rng.normal(size=(300, 600)), np.arange(300) % 60
    y = X[:, :30].sum(axis=1) + 4 * rng.normal(size=60)[levels] + 0.4 * rng.normal(size=300)
    assert set(range(30)) <= found_by_the_search(bs.Linear(X, y, groups=levels))[0]


def test_the_search_respects_the_prior():
    model, _ = hard_cases.build("total hides parts", "gaussian", False, 0)
    assert found_by_the_search(model.replace(prior=bs.Uniform(2)))[0] >= {4}
    unlikely = bs.Bernoulli(np.where(np.arange(200) < 4, 1e-12, 0.01))
    assert found_by_the_search(model.replace(prior=unlikely))[0] == {4}


@pytest.mark.parametrize("family", ["gaussian", "probit", "logit"])
def test_the_searchs_evidence_is_near_the_enumerators(family):
    X, y, groups = problem(n=200, binary=family != "gaussian")
    model = bs.Model(X, y, groups, family=family, prior=bs.FixedSize(2))
    chain = Chain.start(np.random.default_rng(0), target := to_target(model), 0)
    chain.draw(target, "default", 20)
    subsets = np.array([[0, 2], [0, 1], [2, 3], [4, 5]])
    ours = np.array(
        [LaplaceEvidence(target, chain.state)(subset).log_density for subset in subsets]
    )
    exact = np.log(weigh(model, subsets)[0])
    assert np.ptp(exact) > 5 and np.ptp(ours - exact) < 0.15 * np.ptp(exact)


@given(st.integers(0, 2**32), st.integers(4, 30), st.integers(1, 40), st.booleans())
def test_the_search_takes_any_small_problem(seed, n, p, binary):
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(n, p)) * rng.normal(size=p) if seed % 2 else rng.normal(size=(n, p))
    y = np.arange(n) % 2 if binary else X[:, 0] + rng.normal(size=n) * (seed % 3 > 0) + X[:, -1]
    if np.ptp(y):
        model = bs.Model(X, y, np.arange(n) % 3, family="logit" if binary else "gaussian")
        found = first_search(to_target(model))
        assert np.isfinite(found.log_mass).all() and (found.chances.sum(axis=2) < 1 + 1e-9).all()


def arbitrary_explanations(rng):
    """Tables that no search would give: any must leave the posterior as it is."""
    options = np.array([[rng.permutation(6)[:3] for _ in range(3)] for _ in range(3)])
    options[:, :, 0] = [[0, 2, -1], [1, 3, 4], [5, -1, -1]]
    options[:, :, 1:][options[:, :, 1:] == options[:, :, :1]] = -1
    options[options[:, :, 0] < 0] = -1
    chances = rng.dirichlet([3, 1, 1, 0.5], (3, 3))[:, :, :3] * (options >= 0)
    return Explanations(options, chances, np.zeros(3), rng.normal(size=3), rng.normal(size=3) / 2)


def z_after_jumps_alone(family, prior, plan):
    """Exact draws, each moved by jumps alone, must still be exact draws."""
    X, y, groups = problem(binary=family != "gaussian")
    model = bs.Model(
        X, y, groups, family=family, prior=prior, knowledge=bs.MRF(GRAPH, strength=0.5)
    )
    exact, rng = bs.exact(model, precision=2e-3), np.random.default_rng(0)
    target, before = tilted(to_target(model), model.scores[0], 0.5), exact._drawn(3000)
    chain, after = Chain.start(rng, target, 0, arbitrary_explanations(rng)), []
    for number in range(len(before.g)):
        chain.place(before.take([number]))
        after.append(chain.draw(target, plan, 1))
    subsets = concatenate(after).subset
    assert (subsets[:, 0] != before.subset[:, 0]).mean() > 0.1, "too few jumps to show anything"
    error = np.hypot(np.sqrt(exact.pip * (1 - exact.pip) / len(subsets)), exact.mcse)
    return ((frequencies(subsets, 6) - exact.pip) / error).abs().max()


@pytest.mark.parametrize(
    "prior", [bs.FixedSize(3), bs.Uniform(2), bs.Uniform()], ids=["fixed", "capped", "free"]
)
@pytest.mark.parametrize(
    ("family", "plan"),
    [
        ("gaussian", Schedule(sweeps=3, collapsed_jumps=20)),
        ("gaussian", Schedule(sweeps=3, joint_jumps=20)),
        ("logit", Schedule(gibbs=False, joint_jumps=60)),
    ],
    ids=["collapsed", "joint", "joint-logit"],
)
@pytest.mark.quick("collapsed-fixed", "joint-capped", "joint-logit-free")
def test_jumps_alone_keep_the_posterior(family, plan, prior):
    assert z_after_jumps_alone(family, prior, plan) < Z


def without_relocation(monkeypatch):
    monkeypatch.setattr(Chain, "_move_to", lambda *_: None)


def test_an_unvisited_explanation_is_named_and_is_in_the_error(monkeypatch):
    without_relocation(monkeypatch)
    model, _ = hard_cases.build("three that matter only together", "gaussian", False, 0)
    with pytest.warns(bs.BayesieveWarning, match=r"rival explanation \(0, 1, 2.*roughly 1\."):
        post = bs.sample(model, 300, 100, moves=NO_JUMPS, random_seed=0)
    assert post.pip[:3].max() < 0.1 and post.mcse[:3].min() > 0.8
    assert bs.compare(post)["z"].min() < -10


def test_a_run_does_not_stop_before_it_has_crossed_between_rivals(monkeypatch):
    model, _ = hard_cases.build("well hidden rivals", "gaussian", False, 0)
    extended = Run.extended

    def for_a_while(self, spread, count):
        if self.kept > 2000:
            raise KeyboardInterrupt
        return extended(self, spread, count)

    monkeypatch.setattr(Run, "extended", for_a_while)
    post = bs.sample(model, chains=2, precision=0.05, moves=NO_JUMPS, random_seed=0)
    right = hard_cases.right_answer(*hard_cases.build("well hidden rivals", "gaussian", False, 0))
    assert post.info["stopped"] == "interrupt" and any("rival" in text for text in post.warnings)
    assert ((post.pip - right).abs() < 3 * post.mcse + 0.01)[right.index].all()


def test_chains_share_what_one_of_them_found(monkeypatch):
    model, _ = hard_cases.build("well hidden rivals", "gaussian", False, 0)
    target, both = to_target(model), first_search(to_target(model))
    state = Chain.start(np.random.default_rng(0), target, 0).state
    halves = [search(target, state, starts=[s], scout=False).for_jumps() for s in both.subsets()]
    start = sampling._start

    def each_knowing_one(*arguments):
        run = start(*arguments)
        pairs = zip(run.tracks, halves[:2], strict=True)
        tracks = (replace(t, chain=replace(t.chain, explanations=half)) for t, half in pairs)
        return replace(run, tracks=tuple(tracks))

    monkeypatch.setattr(sampling, "_start", each_knowing_one)
    post = bs.sample(model, chains=2, precision=0.02, random_seed=0, time_limit=20)
    assert not post.warnings and 0.1 < post.pip[0] < 0.9


def drop_in(model, **sampling):
    with pm.Model():
        sigma = pm.HalfNormal("sigma", 10)
        mean = pm.Normal("a", 0, 10) + bs.selection("x", model.X, sigma=sigma)
        pm.Normal("y", mean, sigma, observed=model.y)
        quiet = {"quiet": True, "compute_convergence_checks": False}
        return bs.from_pymc(pm.sample(cores=1, chains=2, random_seed=1, **quiet, **sampling))


@pytest.mark.parametrize(
    "kind", ["rival triples", pytest.param("many signals", marks=pytest.mark.slow)]
)
def test_the_drop_in_term_searches_and_jumps_too(kind):
    model, explanations = hard_cases.build(kind, "gaussian", False, 0)
    post, right = drop_in(model, draws=1000, tune=300), hard_cases.right_answer(model, explanations)
    assert post.mcse[right.index].max() < 0.03
    assert ((post.pip - right) / np.hypot(post.mcse, 0.01)).abs().max() < Z


@pytest.mark.slow
def test_an_untuned_drop_in_term_is_not_wrong_in_silence():
    model, _ = hard_cases.build("three that matter only together", "gaussian", False, 0)
    post = drop_in(model, draws=300, tune=0)
    assert post.pip[0] < 0.1 and post.mcse[0] > 0.5 and "rival" in post.warnings[0]


@pytest.mark.parametrize("seed", range(5))
def test_few_columns_at_a_fixed_size_raise_no_false_alarm(seed):
    X, y, groups = problem(n=40, binary=True, seed=seed)
    post = bs.sample(
        bs.ProbitMixed(X, y, groups, prior=bs.FixedSize(1 + seed % 3)), 1000, 100, random_seed=0
    )
    assert not any("rival" in text for text in post.warnings)


def test_draws_that_hold_half_of_a_rival_have_not_visited_it():
    options = np.array([[[0], [1]], [[-1], [-1]]])
    masses = np.array([10.0, 0.0])
    found = Explanations(options, 1.0 * (options >= 0), masses, masses, np.zeros(2))
    subsets = np.full((4, 2000, 2), -1)
    subsets[:, ::200, 0] = 0
    (doubt,) = doubts(subsets, found, 5)
    assert doubt.entries == 0 and doubt.errors[:2].min() > 0.99


def test_the_published_moves_are_refused_without_a_latent_variable():
    X, y, _ = problem(binary=True)
    with pytest.raises(bs.InputError, match="Gaussian or a probit"):
        bs.sample(bs.Model(X, y, family="logit", prior=bs.FixedSize(2)), moves="published")


def test_a_potential_on_g_is_not_ignored():
    X, y, _ = problem()
    with pm.Model() as model, pytest.raises(bs.InputError, match="may depend on 'x_g'"):
        pm.Normal("y", bs.selection("x", X), 1, observed=y)
        pm.Potential("tighter", -model["x_g"])
        bs.SelectionStep()


def test_the_search_survives_a_prior_that_is_lost_to_rounding():
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(128, 6)), np.arange(128) % 32
    target = to_target(bs.Model(X, X[:, 0] + rng.normal(size=128), groups))
    state = Chain.start(rng, target, 0).state
    state.covariance[:] = 1e20
    assert 0 in search(target, state, starts=[np.array([1])]).fits[0].subset


def test_the_search_climbs_to_one_huge_count_among_many_groups():
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(120, 6)), np.arange(120) % 40
    y = rng.poisson(np.exp(X[:, 0] + 9 * (groups == 0)))
    target = to_target(bs.Model(X, y, groups, family="poisson"))
    state = Chain.start(rng, target, 0).state
    state.covariance[:] = 1.0
    evidence = LaplaceEvidence(target, state)
    with_it, without = evidence(np.array([0])), evidence(np.array([1]))
    assert with_it.log_density > without.log_density > -np.inf
