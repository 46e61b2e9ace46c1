"""The sampler gives the enumerator's answer, within its Monte Carlo error."""

import json
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulate import GRAPH, PATHWAYS, problem, problem_in, without_the_occam_factor

import bayesieve as bs
from bayesieve.inference.kernels.types import Schedule
from bayesieve.inference.sampling import sample as sampling

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")

Z = 4.5  # about 1,200 comparisons here: a right sampler passes all of them 99 times in 100

BINARY, OTHERS = ["logit", "probit"], ["poisson", "negative-binomial", "student", "ordinal", "cox"]
PRIORS = {
    "fixed": bs.FixedSize(2),
    "capped": bs.Uniform(max_size=2),
    "uniform": bs.Uniform(),
    "per-column": bs.Bernoulli([0.1, 0.3, 0.5, 0.7, 0.2, 0.4]),
    "beta-binomial": bs.BetaBinomial(1, 2),
}
SCORES = {
    "none": None,
    "count": bs.PathwayCount(PATHWAYS, strength=-1.0),
    "distance": bs.PathwayDistance(PATHWAYS, GRAPH, strength=1.0),
    "mrf": bs.MRF(GRAPH, strength=0.5),
}


def largest_z(model, exact=None, draws=1500, **options):
    post = bs.sample(model, draws, tune=200, cores=1, random_seed=0, **options)
    assert post.mcse.max() < 0.03, "too imprecise to show anything"
    return bs.compare(post, exact or bs.exact(model))["z"].abs().max()


def combinations():
    """All of them. The quick ones have each family with nearly every prior."""
    choices = ["linear", "interactions", "probit"], PRIORS, SCORES, [False, True]
    for (f, family), (p, prior), (s, score), (g, grouped) in product(*map(enumerate, choices)):
        is_quick = s == (f + p + 2 * g) % len(SCORES) and g == (f + p) % 2
        is_quick &= not (family == "interactions" and grouped and p > 1)  # minutes of quadrature
        yield pytest.param(
            family, prior, score, grouped, marks=() if is_quick else pytest.mark.slow
        )


@pytest.mark.parametrize(("family", "prior", "score", "grouped"), list(combinations()))
def test_every_combination(family, prior, score, grouped):
    X, y, groups = problem(binary=family == "probit")
    options = {
        "prior": PRIORS[prior],
        "knowledge": SCORES[score],
        "groups": groups if grouped else None,
    }
    if family == "probit":
        model = bs.ProbitMixed(X, y, **options)
    else:
        model = bs.Linear(X, y, interactions=family == "interactions", **options)
    assert largest_z(model, draws=None, precision=0.015) < Z


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("prior", ["fixed", "capped", "per-column"])
@pytest.mark.parametrize(
    "moves",
    [
        Schedule(collapsed=20),
        Schedule(collapsed=20, tries=6),
        Schedule(joint=20),
        Schedule(joint=20, tries=6),
        Schedule(collapsed=10, hamiltonian=3),
    ],
    ids=["collapsed", "collapsed-screened", "joint", "joint-screened", "hamiltonian"],
)
@pytest.mark.quick(
    "collapsed-fixed-False",
    "collapsed-screened-per-column-False",
    "joint-per-column-True",
    "joint-screened-per-column-False",
    "hamiltonian-fixed-False",
    "collapsed-fixed-True",
)
def test_each_move_alone(moves, prior, binary):
    X, y, groups = problem(binary=binary)
    model = (bs.ProbitMixed if binary else bs.Linear)(
        X, y, groups=groups, prior=PRIORS[prior], knowledge=SCORES["mrf"], g="n"
    )
    assert largest_z(model, draws=5000, moves=moves) < Z


@pytest.mark.parametrize("g", ["n", "learned"])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("family", ["gaussian", "probit", "logit"])
@pytest.mark.quick("gaussian-True-learned", "probit-False-n", "logit-False-learned")
def test_each_family_with_a_fixed_and_a_learned_g(family, grouped, g):
    X, y, groups = problem(binary=family != "gaussian")
    options = {"family": family, "g": g, "prior": PRIORS["capped"], "knowledge": SCORES["mrf"]}
    assert largest_z(bs.Model(X, y, groups if grouped else None, **options)) < Z


def other_families():
    """Each with every base prior and every score, of which the quick tests take one."""
    for (f, family), (p, prior), grouped in product(*map(enumerate, (OTHERS, PRIORS)), (0, 1)):
        score, is_quick = list(SCORES)[(f + p + grouped) % 4], p == f % 2 and not grouped
        marks = () if is_quick else pytest.mark.slow
        yield pytest.param(family, prior, score, grouped, marks=marks)


@pytest.mark.parametrize(("family", "prior", "score", "grouped"), list(other_families()))
def test_the_other_families(family, prior, score, grouped):
    X, y, groups = problem_in(family)
    options = {"family": family, "prior": PRIORS[prior], "knowledge": SCORES[score]}
    model = bs.Model(X, y, groups if grouped else None, **options)
    assert largest_z(model, bs.exact(model, precision=3e-3)) < Z


# Joint moves only shift the always-in coefficients to make room for a column, so a sweep needs
# one Hamiltonian step to reach them. Beside 26 effects, which are too many to move with β, the
# moves of effects.py do that, and they alone draw the effects.
WITHOUT_A_LATENT = {
    "joint": (3, Schedule(gibbs=False, joint=20, hamiltonian=1)),
    "joint-screened": (3, Schedule(gibbs=False, joint=20, hamiltonian=1, tries=6)),
    "hamiltonian": (3, Schedule(gibbs=False, joint=4, hamiltonian=4)),
    "rescale": (3, Schedule(gibbs=False, joint=10, hamiltonian=1, rescale=5)),
    "large factor": (26, Schedule(gibbs=False, joint=20)),
    "large factor, rescaled": (26, Schedule(gibbs=False, joint=10, rescale=5)),
}


@cache
def enumerated(family, levels):
    # With two rows a level, the effects stand in for a dispersion, and bs.exact refuses.
    n = 260 if (family, levels) == ("negative-binomial", 26) else 52
    X, y, _ = problem(n=n, binary=True) if family in BINARY else problem_in(family, n)
    groups = np.arange(n) % levels
    model = bs.Model(
        X[list("bcde")], y, groups, family=family, prior=bs.Uniform(2), variance_prior=(3, 2)
    )
    return bs.exact(model, precision=3e-3)


@pytest.mark.parametrize("family", [*BINARY, *OTHERS])
@pytest.mark.parametrize("name", WITHOUT_A_LATENT)
@pytest.mark.quick(
    "joint-logit",
    "joint-screened-probit",
    "hamiltonian-logit",
    "rescale-logit",
    "large factor-logit",
    "large factor, rescaled-logit",
)
def test_each_move_alone_without_a_latent(name, family):
    levels, moves = WITHOUT_A_LATENT[name]
    exact = enumerated(family, levels)
    assert sampling.to_target(exact.model).factors.companion.item() == (levels == 3)
    assert largest_z(exact.model, exact, draws=3000, moves=moves) < Z


@pytest.mark.parametrize("interactions", [False, True])
@pytest.mark.quick("False")
def test_redraws_alone(interactions):
    X, y, groups = problem(n=12)
    options = {"interactions": interactions, "groups": groups, "knowledge": SCORES["mrf"]}
    model = bs.Linear(X, y, prior=PRIORS["per-column"], **options)
    assert largest_z(model, moves=Schedule(sweeps=10, redraw=1.0)) < Z


@pytest.mark.slow
def test_saturated_subsets_are_found_past_a_strong_signal():
    X, y, _ = problem()
    X = X.join(problem(seed=1)[0].add_suffix("2"))
    assert largest_z(bs.Linear(X, y + 0.5 * X["a"], interactions=True, prior=bs.Uniform())) < Z


@pytest.mark.parametrize("r", [2, 4, 6])
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.quick("False-2", "False-4")
def test_published_moves_alone(r, binary):
    X, y, groups = problem(binary=binary)
    X = X.assign(g=X["a"] ** 2, h=X["b"] ** 2)
    model = (bs.ProbitMixed if binary else bs.Linear)(X, y, groups=groups, prior=bs.FixedSize(3))
    assert largest_z(model, draws=1000 * r**2, moves=bs.PublishedMoves(r, repeats=20)) < Z


@pytest.mark.parametrize(("moves", "draws"), [("default", 3000), (bs.PublishedMoves(2, 30), 30000)])
@pytest.mark.quick("default-3000")
def test_both_sets_of_moves_on_the_reference_case(moves, draws):
    reference = json.loads((Path(__file__).parents[2] / "data/probit_breast_er.json").read_text())
    X, y, study = bs.datasets.breast_er()
    model = bs.ProbitMixed(
        X[reference["columns"]], y, study, prior=bs.FixedSize(3), g=50, variance_prior=(2, 3)
    )
    assert largest_z(model, draws=draws, moves=moves) < Z


@pytest.mark.parametrize("interactions", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("g", ["hyper-g", "zellner-siow"])
def test_mixtures_of_g(g, grouped, interactions):
    X, y, groups = problem()
    options = {"g": g, "interactions": interactions, "groups": groups if grouped else None}
    assert largest_z(bs.Linear(X, y, prior=bs.Uniform(3), **options)) < Z


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("family", ["linear", "interactions", "probit"])
@pytest.mark.quick("probit-False", "interactions-True", "linear-True", "linear-False")
def test_covariates_with_and_without_an_intercept(family, intercept):
    X, y, groups = problem(binary=family == "probit")
    covariates = pd.DataFrame({"age": X["a"] + X["b"] ** 2, "site": groups.astype(str)})
    options = {"covariates": covariates, "intercept": intercept, "prior": bs.Uniform(3)}
    options["check_centring"] = False
    if family == "probit":
        model = bs.ProbitMixed(X, y, **options)
    else:
        model = bs.Linear(X, y, interactions=family == "interactions", **options)
    assert largest_z(model) < Z


@pytest.mark.parametrize("binary", [False, True])
def test_twins_sums_and_constants(binary):
    X, y, _ = problem(binary=binary)
    X = X[["a", "b", "c"]].assign(twin=X["a"], total=X["b"] + X["c"], constant=3.0)
    model = (bs.ProbitMixed if binary else bs.Linear)(X, y, prior=bs.Uniform())
    assert largest_z(model) < Z
    assert bs.sample(model, 200, random_seed=0).pip["constant"] == 0


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    assert largest_z(bs.Linear(rng.normal(size=(8, 20)), rng.normal(size=8))) < Z


@pytest.mark.parametrize("mutations", [False, True])
def test_more_products_than_rows(mutations):
    X, y, _ = problem(n=12)
    model = bs.Linear(X > 0.5 if mutations else X, y, interactions=True, prior=bs.Uniform(4))
    assert largest_z(model) < Z


def test_a_dropped_factor_of_one_plus_g_is_caught(monkeypatch):
    X, y, groups = problem(binary=True)
    model = bs.ProbitMixed(X, y, groups, prior=bs.Uniform(3), g="n")
    broken = without_the_occam_factor(sampling.to_target(model), model.g)
    monkeypatch.setattr(sampling, "to_target", lambda model: broken)
    assert largest_z(model) > Z


@pytest.mark.parametrize("family", ["linear", "interactions", "probit", "logit"])
@pytest.mark.quick("linear", "interactions")
def test_coefficients_and_predictions(family):
    X, y, groups = problem(n=40, binary=family in ("probit", "logit"))
    X = X * [1, 10, 0.1, 1, 1, 1] + 5
    if family in ("probit", "logit"):
        model = bs.Model(X, y, groups, family=family, prior=bs.Uniform(3))
    else:
        interactions = family == "interactions"
        model = bs.Linear(X, y, groups=groups, prior=bs.Uniform(3), interactions=interactions)
    post, exact = bs.sample(model, 4000, random_seed=0), bs.exact(model)
    error = Z * np.sqrt(1 / post.summary()["ess"].min() + 1 / 4000)  # in posterior sds
    sampled, right = post.summary().loc[X.columns], exact.summary().loc[X.columns]
    assert ((sampled["coef_mean"] - right["coef_mean"]).abs() < error * right["coef_sd"]).all()
    for known in (groups[:5], None):
        ours, theirs = (fit.predict_interval(X[:5], known) for fit in (post, exact))
        sd = (theirs["upper"] - theirs["lower"]) / 3.92
        assert ((ours["mean"] - theirs["mean"]).abs() < error * sd).all()
        # A 2.5% quantile is 2.7 times as uncertain as a mean.
        assert ((ours - theirs).abs().max(axis=1) < 2.7 * error * sd).all()


@pytest.mark.parametrize("g", ["hyper-g", "zellner-siow"])
def test_an_exact_fit_under_a_mixture_of_g(g):
    for seed in range(4):
        X, _, _ = problem(n=60, seed=seed)
        post = bs.sample(bs.Linear(X, X["a"] + X["b"], g=g), 200, random_seed=0)
        np.testing.assert_allclose(post.pip, [1, 1, 0, 0, 0, 0], atol=0.01)


@pytest.mark.parametrize("kind", ["difference", "sum", "binary", "fixed size", "product"])
def test_two_columns_that_matter_only_together(kind):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(200, 3000)), rng.normal(size=200)
    if kind == "product":
        model = bs.Linear(X, X[:, 7] * X[:, 900] + noise, interactions=True, prior=bs.Uniform(2))
    else:
        y = X[:, 900] + noise / 2
        X[:, 900] = (X[:, 7] + 0.1 * X[:, 900]) * (-1 if kind == "sum" else 1)
        prior = bs.FixedSize(3) if kind == "fixed size" else None
        model = bs.ProbitMixed(X, y > 0) if kind == "binary" else bs.Linear(X, y, prior=prior)
    assert bs.sample(model, 100, tune=200, random_seed=0).pip[[7, 900]].min() > 0.99


def test_results_of_different_models_are_not_compared():
    X, y, _ = problem()
    with pytest.raises(bs.InputError, match=r"differ in their .*response"):
        bs.compare(bs.sample(bs.Linear(X, y), 50), bs.exact(bs.ProbitMixed(X, y > 0)))


@pytest.mark.parametrize(("binary", "data"), [(False, 0), (True, 3)])
@pytest.mark.quick("False-0")
def test_a_strong_column_and_its_twins_trade_places_freely(binary, data):
    """Beside the strong column only half of a twin is left, but in its place all of it is."""
    rng = np.random.default_rng(data)
    X = np.sqrt(0.3) * rng.standard_normal((500, 1000))
    shared = np.sqrt(0.7) * rng.standard_normal((500, 1))
    X[:, :20] += shared
    y = 0.3 * shared[:, 0] + 0.25 * X[:, 0] + rng.standard_normal(500)
    model = bs.ProbitMixed(X, y > 0, g="n") if binary else bs.Linear(X, y, g="n")
    leader = bs.sample(model, 2000, random_seed=0).summary().iloc[0]
    assert 0.8 < leader.pip < 0.99
    assert leader.ess > 1500


@pytest.mark.quick("poisson")
@pytest.mark.parametrize("family", ["poisson", "negative-binomial"])
def test_a_rare_column_with_large_counts_can_enter(family):
    """From without it, Newton's first step goes far beyond its coefficient."""
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(600) < 3, rng.normal(size=(600, 2))])
    y = np.append([2, 3, 2], rng.poisson(np.exp(-3.5 + 0.4 * X[3:, 1])))
    model = bs.Model(X, y, family=family, g=100)
    moves = Schedule(gibbs=False, joint=10, hamiltonian=1)
    assert largest_z(model, bs.exact(model, precision=3e-3), moves=moves) < Z


@pytest.mark.quick("20")
@pytest.mark.parametrize("moves", [20, 30, 70])
def test_slots_in_turn_at_size_thirty(moves):
    """Whether a sweep has less than a round of them, one round, or more."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 33)) + rng.normal(size=(80, 1))
    y = X @ np.linspace(0, 0.6, 33) + rng.normal(size=80)
    model = bs.Linear(X, y, prior=bs.FixedSize(30), g=20)
    post = bs.sample(model, 4000, tune=200, moves=Schedule(joint=moves, tries=4), random_seed=0)
    held = np.array([(post.subsets == j).any(axis=1) for j in range(33)])
    batches, exact = held.reshape(33, 40, -1).mean(axis=2), bs.exact(model).pip.to_numpy()
    errors = np.maximum(batches.std(axis=1, ddof=1) / np.sqrt(40), 3 / len(post.subsets))
    assert errors.max() < 0.02 and (np.abs(held.mean(axis=1) - exact) < Z * errors).all()
